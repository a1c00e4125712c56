//! Runs jobs side by side, and shows progress.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::Options;
use crate::job::{Job, Outcome};
use crate::journal::Journal;

/// When stderr is not a terminal, a test that passes is reported at most this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);

struct Progress<'a> {
    waiting: std::vec::IntoIter<Job>,
    journal: &'a mut Journal,
    total: usize,
    done: usize,
    last_line: Instant,
}

impl Progress<'_> {
    fn finish(&mut self, name: String, outcome: Outcome, time: Duration) -> io::Result<()> {
        self.done += 1;
        let line = format!(
            "[{}/{}] {outcome:?} in {:.1} s: {name}",
            self.done,
            self.total,
            time.as_secs_f32()
        );
        let failed = matches!(outcome, Outcome::Failed | Outcome::TimedOut);
        if io::stderr().is_terminal() {
            let stays_on_screen = failed || self.done == self.total;
            eprint!("\r\x1b[K{line}{}", if stays_on_screen { "\n" } else { "" });
        } else if failed || self.last_line.elapsed() > PROGRESS_INTERVAL {
            eprintln!("{line}");
            self.last_line = Instant::now();
        }
        if outcome == Outcome::Passed {
            std::fs::remove_file(self.journal.log(&name))?;
        }
        self.journal.record(name, outcome, time.as_secs_f32())
    }
}

pub fn run(options: &Options, jobs: Vec<Job>, journal: &mut Journal) -> io::Result<()> {
    let started = Instant::now();
    let timeout = Duration::from_secs(options.timeout);
    let budget = options.budget.map_or(Duration::MAX, Duration::from_secs);
    // The run has a kernel cache of its own, so that no result rests on an earlier build and the
    // user's cache stays as it is.
    let cache = tempfile::tempdir()?;
    let progress = Mutex::new(Progress {
        total: jobs.len(),
        waiting: jobs.into_iter(),
        journal,
        done: 0,
        last_line: started,
    });
    let next = || {
        let mut progress = progress.lock().unwrap();
        let job = progress.waiting.next().filter(|_| started.elapsed() < budget)?;
        Some((progress.journal.log(&job.name), job))
    };
    let work = || -> io::Result<()> {
        while let Some((log, mut job)) = next() {
            let (name, start) = (job.name.clone(), Instant::now());
            let limit = timeout.min(budget.saturating_sub(started.elapsed()));
            job.command.env("XDG_CACHE_HOME", cache.path()).env_remove("OCHRE_CACHE_DIR");
            let outcome = job.run(limit, &log)?;
            // A test that the budget cut short has no result, and runs again next time.
            if outcome != Outcome::TimedOut || limit == timeout {
                progress.lock().unwrap().finish(name, outcome, start.elapsed())?;
            }
        }
        Ok(())
    };
    let threads = options.jobs_at_once()?;
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        for worker in workers {
            worker.join().expect("a worker does not panic")?;
        }
        Ok(())
    })
}
