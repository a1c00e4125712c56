//! The file through which a run's processes report to the `ochre` command.
//!
//! Each record is one appended line of JSON, so processes can share the file and a crash loses
//! nothing. A kernel is known by its process and the address of its descriptor.

use std::fs::File;

use serde::{Deserialize, Serialize};

use crate::sites::Site;

pub const FILE_NAME: &str = "journal";

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub process: u32,
    pub entry: Entry,
}

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// Comes before a kernel's first launch. `code` is the name of its code object in the journal's
    /// folder, and `base` is where that is loaded.
    Kernel {
        kernel: u64,
        name: String,
        code: String,
        base: u64,
    },
    Launch(Launch),
    Transfer {
        verb: String,
        bytes: u64,
        nanoseconds: u64,
    },
    /// What the emulator counted in one dispatch. It comes before the launch's own entry.
    Counts {
        kernel: u64,
        counts: Counts,
    },
    /// The emulator stopped a dispatch at the time limit.
    Stopped {
        kernel: u64,
        waves: Vec<StoppedWaves>,
    },
    Mistake(Box<Mistake>),
    /// A device was lost, for this reason.
    Loss(String),
    /// Something that makes the report less than complete.
    Gap(String),
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub kernel: u64,
    pub is_checked: bool,
    pub global_size: Vec<u32>,
    pub local_size: Vec<u32>,
    pub local_bytes: u32,
    pub nanoseconds: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Counts {
    /// Straight runs of code, each by its address and its number of instructions.
    pub blocks: Vec<((u64, u32), BlockCounts)>,
    /// By the address of the instruction.
    pub accesses: Vec<(u64, AccessCounts)>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct BlockCounts {
    pub runs: u64,
    /// The sum over those runs.
    pub active_lanes: u64,
}

impl std::ops::AddAssign for BlockCounts {
    fn add_assign(&mut self, other: Self) {
        self.runs += other.runs;
        self.active_lanes += other.active_lanes;
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct AccessCounts {
    /// The cache lines that each execution touched, summed.
    pub transactions: u64,
    /// The same, had each execution's bytes been consecutive and aligned.
    pub fewest_transactions: u64,
    /// The extra cycles that local memory took, because lanes wanted different words of one bank.
    pub bank_conflicts: u64,
}

impl std::ops::AddAssign for AccessCounts {
    fn add_assign(&mut self, other: Self) {
        self.transactions += other.transactions;
        self.fewest_transactions += other.fewest_transactions;
        self.bank_conflicts += other.bank_conflicts;
    }
}

/// The unfinished waves that are at one address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoppedWaves {
    pub address: u64,
    /// If so, the barrier is the instruction before that address.
    pub are_at_barrier: bool,
    pub count: u64,
    /// The work-group and the local id of the first wave's first work-item.
    pub group: [u32; 3],
    pub local_id: [u32; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MistakeKind {
    OutOfBounds,
    ReadOnly,
    UseAfterFree,
    Race,
    UnwrittenRead,
    PartialBarrier,
    TimeLimit,
    DeviceLost,
}

/// One mistake at one place. This is also the JSON that users get.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mistake {
    pub kind: MistakeKind,
    pub kernel: Option<String>,
    /// The argument or the variable.
    pub object: Option<String>,
    /// Describes the first time that it was made.
    pub message: String,
    /// Two for a race, with the later access first.
    pub places: Vec<Place>,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    #[serde(flatten)]
    pub site: Site,
    /// A global id.
    pub work_item: Vec<u64>,
    pub work_group: Vec<u64>,
}

impl Record {
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(line)
    }
}

/// Does nothing in an ordinary run.
pub fn write(entry: Entry) {
    let Some(settings) = crate::settings() else { return };
    let record = Record { process: std::process::id(), entry };
    let mut line = serde_json::to_vec(&record).expect("plain data serialises");
    line.push(b'\n');
    // The file is opened each time, because an application may close descriptors that it does not
    // own. It is gone if this process has outlived the run.
    let written = File::options()
        .append(true)
        .open(settings.folder.join(FILE_NAME))
        .and_then(|file| ochre_guest::file::append(&file, &line));
    if let Err(cause) = written {
        static WARNED: std::sync::Once = std::sync::Once::new();
        let warning = format!("ochre: part of the report is lost: {cause}\n");
        WARNED.call_once(|| {
            _ = std::io::Write::write_all(&mut std::io::stderr(), warning.as_bytes())
        });
    }
}
