//! The drivers that are measured, and how to start a process on each.

use std::path::{Path, PathBuf};
use std::process::Command;

use ochre_conformance::stage::{Peers, Stage};
use ochre_conformance::workloads::{Benchmark, host, kernels, transfers};

use crate::{Options, bare_hsa, footprint, long_kernel, out_of_order, recorded, whole_runs};

const SYSTEM_POCL: &str = "/etc/OpenCL/vendors/pocl.icd";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Contender {
    /// Ochre, on its own emulated GPU unless there is a real one
    Ochre,
    /// The system's PoCL
    Pocl,
    /// PoCL 7.1, from the peers
    Pocl7,
    /// Ochre under ROCr 7, from the peers
    OchreRocr,
    /// AMD's OpenCL 7 under the same ROCr
    Amd,
    /// A bare HSA client under the same ROCr
    BareHsa,
    /// The host's memcpy
    Memcpy,
}

impl Contender {
    pub fn title(self) -> &'static str {
        match self {
            Self::Ochre => "Ochre",
            Self::Pocl => "PoCL",
            Self::Pocl7 => "PoCL 7.1",
            Self::OchreRocr => "Ochre, ROCr",
            Self::Amd => "AMD, ROCr",
            Self::BareHsa => "Bare HSA",
            Self::Memcpy => "memcpy",
        }
    }

    /// This contender's way of doing the benchmark, if it has one.
    pub fn benchmark(self, name: &str) -> Option<&'static Benchmark> {
        let lists: &[&[Benchmark]] = match self {
            Self::BareHsa => &[bare_hsa::FLOORS],
            Self::Memcpy => &[transfers::MEMCPY],
            Self::Ochre | Self::OchreRocr => &[
                kernels::KERNELS,
                host::HOST_COSTS,
                footprint::FOOTPRINT,
                long_kernel::LONG_KERNEL,
                out_of_order::OUT_OF_ORDER,
                recorded::RECORDED,
                transfers::TRANSFERS,
            ],
            Self::Pocl | Self::Pocl7 | Self::Amd => {
                &[kernels::KERNELS, host::HOST_COSTS, footprint::FOOTPRINT, transfers::TRANSFERS]
            }
        };
        // The others need a dynamic linker of their own, which a child process would not get.
        let runs_programs = matches!(self, Self::Ochre | Self::Pocl | Self::Pocl7);
        let programs = runs_programs.then_some(whole_runs::WHOLE_RUNS);
        lists.iter().copied().chain(programs).flatten().find(|benchmark| benchmark.name == name)
    }

    /// The command that starts `program` on this contender. The error says why it is not available.
    pub fn command(self, options: &Options, program: &Path) -> Result<Command, &'static str> {
        let stage = Stage::new(&options.stage);
        let peers = || options.peers.as_deref().map(Peers::new).ok_or("needs PEERS=DIR");
        let on_pocl = |vendors: PathBuf| {
            let mut command = Command::new(program);
            command.env("OCL_ICD_VENDORS", vendors);
            command
        };
        let under_rocr = |peers: &Peers| {
            let mut command = stage.run(options.gpu.as_deref(), &["--rocr"], peers.with_rocm7());
            command.arg(program);
            command
        };
        Ok(match self {
            Self::Ochre => stage.run(options.gpu.as_deref(), &[], program),
            Self::Pocl if Path::new(SYSTEM_POCL).exists() => on_pocl(SYSTEM_POCL.into()),
            Self::Pocl => return Err("is not installed"),
            Self::Pocl7 => on_pocl(peers()?.pocl_vendors()),
            Self::OchreRocr | Self::BareHsa => under_rocr(&peers()?),
            Self::Amd => {
                let mut command = under_rocr(&peers()?);
                command.env("OCL_ICD_VENDORS", peers()?.amd_7_vendors());
                command
            }
            Self::Memcpy => Command::new(program),
        })
    }
}
