//! Runs a program on Ochre or on AMD's OpenCL 7, over the same ROCr 7 and the same emulated GPU.

use std::ffi::OsStr;
use std::process::Command;

use ochre_conformance::stage::{Peers, Stage};

use crate::Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Ochre,
    Amd,
}

pub const DRIVERS: [Driver; 2] = [Driver::Ochre, Driver::Amd];

/// The peers, if they have ROCm 7. Otherwise this says that the group is skipped.
pub fn peers(options: &Options, group: &str) -> Option<Peers> {
    let peers = options.peers.as_deref().map(Peers::new).filter(|it| it.with_rocm7().exists());
    if peers.is_none() {
        println!("Skipped: {group} needs PEERS=DIR, with ROCm 7.");
    }
    peers
}

impl Driver {
    /// Starts `program`, which must itself go through [`Peers::with_rocm7`] to reach the driver.
    pub fn script(
        self,
        options: &Options,
        peers: &Peers,
        gpus: Option<&str>,
        program: impl AsRef<OsStr>,
    ) -> Command {
        let mut command = Stage::new(&options.stage).run(gpus, &["--rocr"], program);
        if self == Self::Amd {
            command.env("OCL_ICD_VENDORS", peers.amd_7_vendors());
        }
        command
    }

    /// Starts this program again, with `--measure NAME`.
    pub fn measure(
        self,
        options: &Options,
        peers: &Peers,
        gpus: Option<&str>,
        name: &str,
    ) -> Result<Command, String> {
        let mut command = self.script(options, peers, gpus, peers.with_rocm7());
        command.arg(std::env::current_exe().map_err(|error| error.to_string())?);
        command.args(["--measure", name]);
        Ok(command)
    }
}

/// The geometric mean of some ratios, as a table shows it.
pub fn mean(ratios: impl Iterator<Item = f64>) -> String {
    let (sum, count) =
        ratios.fold((0.0, 0.0), |(sum, count), ratio| (sum + ratio.ln(), count + 1.0));
    if count > 0.0 { format!("{:.2}×", f64::exp(sum / count)) } else { String::new() }
}
