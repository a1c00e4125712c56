//! Starts programs on a staged Ochre, and on the peers that it is compared with.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// A tree with `bin/ochre` and `lib/ochre/`, wherever it has been copied to.
pub struct Stage(PathBuf);

impl Stage {
    pub fn new(root: &Path) -> Self {
        Self(absolute(root))
    }

    pub fn ochre(&self) -> Command {
        Command::new(self.0.join("bin/ochre"))
    }

    /// `ochre run FLAGS -- PROGRAM`.
    pub fn run(&self, gpus: Option<&str>, flags: &[&str], program: impl AsRef<OsStr>) -> Command {
        let mut command = self.ochre();
        command
            .args(["run", "--quiet"])
            .args(gpus.iter().flat_map(|gpus| ["--gpu", gpus]))
            .args(flags);
        command.arg("--").arg(program).env_remove("OCL_ICD_VENDORS");
        command
    }
}

/// A folder of other drivers and HSA runtimes, laid out as docs/benchmarks.md describes.
pub struct Peers(PathBuf);

impl Peers {
    pub fn new(root: &Path) -> Self {
        Self(absolute(root))
    }

    /// Starts a program on Debian 13's libraries, which include ROCr 6.1.
    pub fn with_rocm(&self) -> PathBuf {
        self.0.join("with-rocm")
    }

    /// Starts a program on the libraries of ROCm 7, which include its ROCr.
    pub fn with_rocm7(&self) -> PathBuf {
        self.0.join("with-rocm7")
    }

    pub fn amd_7_vendors(&self) -> PathBuf {
        self.0.join("rocm7/etc/OpenCL/vendors")
    }

    /// The sources of applications' kernels.
    pub fn kernels(&self) -> PathBuf {
        self.0.join("kernels")
    }

    pub fn pocl_vendors(&self) -> PathBuf {
        self.0.join("pocl7/etc/OpenCL/vendors")
    }

    /// The folder of ROCr 6.3 and of the newer C++ library that it needs.
    pub fn rocr_6_3(&self) -> PathBuf {
        self.0.join("rocr63/lib")
    }
}
