//! What the parts of `ochre run --check` and `ochre run --profile` agree on.
//!
//! The compiler adds code to a checked kernel, and lists its [`sites`]. That code tests bounds
//! against a [`buffer`] that the runtime fills, and tells the emulator of its accesses through
//! [`probe`]s. The runtime and the emulator add what they learn to the [`journal`], which the
//! `ochre` command reads.

pub mod buffer;
pub mod journal;
pub mod probe;
pub mod sites;

use std::env::var_os;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

/// The variable that holds the time limit for one launch, in seconds.
pub const TIME_LIMIT_VARIABLE: &str = "OCHRE_TIME_LIMIT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Analysis {
    Check,
    Profile,
}

impl Analysis {
    pub const ALL: [Self; 2] = [Self::Check, Self::Profile];

    /// The variable that turns it on. Its value is the folder of the journal.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Check => "OCHRE_CHECK_FOLDER",
            Self::Profile => "OCHRE_PROFILE_FOLDER",
        }
    }

    /// The option that has the compiler build a program for it.
    pub fn build_option(self) -> &'static str {
        match self {
            Self::Check => "-fanalysis=check",
            Self::Profile => "-fanalysis=profile",
        }
    }

    /// The one that this process runs under.
    pub fn current() -> Option<Self> {
        Some(settings()?.analysis)
    }
}

/// What `ochre run` has asked of this process.
pub struct Settings {
    pub analysis: Analysis,
    /// It lasts as long as the run, and all of the run's processes share it.
    pub folder: PathBuf,
    pub time_limit: Option<Duration>,
}

/// `None` in an ordinary run.
pub fn settings() -> Option<&'static Settings> {
    static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
        let time_limit = || {
            let seconds = var_os(TIME_LIMIT_VARIABLE)?.to_str()?.parse().ok()?;
            Duration::try_from_secs_f64(seconds).ok()
        };
        Analysis::ALL.into_iter().find_map(|analysis| {
            let folder = var_os(analysis.variable()).filter(|folder| !folder.is_empty())?.into();
            Some(Settings { analysis, folder, time_limit: time_limit() })
        })
    });
    SETTINGS.as_ref()
}
