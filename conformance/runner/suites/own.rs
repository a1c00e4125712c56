//! The project's own tests that are too long, or need too much, for `make test`.

use std::process::Command;

use ochre_conformance::stage::{Peers, Stage};

use super::{left_out, listing};
use crate::job::{Evidence, Job, Outcome, by_exit_status};
use crate::{Options, Result};

/// The API tests under the newer HSA runtimes among the peers.
pub fn api_jobs(options: &Options) -> Result<Vec<Job>> {
    let Some(peers) = options.peers.as_deref().map(Peers::new) else {
        return left_out("the API tests under ROCr 6.1, 6.3 and 7", "PEERS=DIR");
    };
    let listing = listing(Command::new(&options.api_tests).arg("--list"))?;
    let mut jobs = Vec::new();
    for test in listing.lines().filter_map(|line| line.strip_suffix(": test")) {
        let mut under_6_1 = options.on_ochre(&["--rocr"], peers.with_rocm());
        under_6_1.arg(&options.api_tests);
        let mut under_7 = options.on_ochre(&["--rocr"], peers.with_rocm7());
        under_7.arg(&options.api_tests);
        let mut under_6_3 = options.on_ochre(&["--rocr"], &options.api_tests);
        under_6_3.env("LD_LIBRARY_PATH", peers.rocr_6_3());
        let mut with_hmm =
            Stage::new(&options.stage).run(Some("gfx1030:hmm"), &["--rocr"], peers.with_rocm7());
        with_hmm.arg(&options.api_tests);
        for (version, mut command) in
            [("6.1", under_6_1), ("6.3", under_6_3), ("7", under_7), ("7-hmm", with_hmm)]
        {
            // The soname leads to the peer's library, even if this machine has one in /opt/rocm.
            command.args(["--exact", test]).env("OCHRE_HSA_RUNTIME", "libhsa-runtime64.so.1");
            jobs.push(Job {
                name: format!("api/rocr-{version}/{test}"),
                command,
                report_variable: None,
                judge: judge_api_test,
            });
        }
    }
    Ok(jobs)
}

/// The test program also succeeds when its one test is ignored.
fn judge_api_test(evidence: &Evidence) -> Outcome {
    match by_exit_status(evidence) {
        Outcome::Passed if evidence.log.contains("test result: ok. 0 passed") => Outcome::Skipped,
        outcome => outcome,
    }
}

pub fn soak_jobs(options: &Options) -> Result<Vec<Job>> {
    let command = options.on_ochre(&[], std::env::current_exe()?.with_file_name("ochre-soak"));
    Ok(vec![Job {
        name: "soak/launches".into(),
        command,
        report_variable: None,
        judge: by_exit_status,
    }])
}

/// Each family gets three jobs: random kernels in launches so small that the emulator interprets
/// them, the same in launches so large that it compiles them, and small random functions.
pub fn random_jobs(options: &Options) -> Result<Vec<Job>> {
    let program = std::env::current_exe()?.with_file_name("ochre-random");
    let mut jobs = Vec::new();
    for gpu in ["gfx803", "gfx900", "gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        for (tier, arguments) in [
            ("small", "--count 300"),
            ("large", "--count 30 --groups 8000"),
            ("functions", "--functions 5000"),
        ] {
            let mut command = Stage::new(&options.stage).run(Some(gpu), &[], &program);
            command.args(arguments.split(' '));
            jobs.push(Job {
                name: format!("random/{gpu}/{tier}"),
                command,
                report_variable: None,
                judge: by_exit_status,
            });
        }
    }
    Ok(jobs)
}
