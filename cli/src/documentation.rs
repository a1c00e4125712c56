//! Writes the man pages and shell completions that `make` stages.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Result;

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "ochre"),
    (Shell::Fish, "fish/vendor_completions.d", "ochre.fish"),
    (Shell::Zsh, "zsh/site-functions", "_ochre"),
];

/// Write the man pages and shell completions
#[derive(clap::Args)]
pub struct Arguments {
    /// The `share` folder to write under
    share: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let folder = |name: &str| {
        let path = arguments.share.join(name);
        fs::create_dir_all(&path).map(|()| path)
    };
    clap_mangen::generate_to(crate::Arguments::command(), folder("man/man1")?)?;
    for (shell, name, file) in COMPLETIONS {
        let mut file = File::create(folder(name)?.join(file))?;
        clap_complete::generate(shell, &mut crate::Arguments::command(), "ochre", &mut file);
    }
    Ok(ExitCode::SUCCESS)
}
