//! Counts the results of each suite, and compares them with the list of expected failures.

use ochre_conformance::table::markdown;

use crate::job::{Outcome, suite_of};
use crate::journal::Journal;

const EXPECTED_FAILURES: &str = include_str!("expected-failures.txt");

const COLUMNS: [&str; 7] =
    ["Suite", "Passed", "Failed", "Expected to fail", "Skipped", "Not run", "Seconds"];

/// A line of the list is a name, or `NAME with OUTSIDER` for a failure that needs another party's
/// software: a producer of SPIR-V, or `amd` for AMD's driver.
fn is_expected_to_fail(name: &str, outsider: Option<&str>) -> bool {
    let applies = |named: &str| outsider.is_some_and(|outsider| outsider.starts_with(named));
    let mut conditions = EXPECTED_FAILURES.lines().filter_map(|line| line.strip_prefix(name));
    conditions.any(|rest| rest.is_empty() || rest.strip_prefix(" with ").is_some_and(applies))
}

/// One row of the table, which counts the tests in `names`.
fn line(title: &str, names: &[String], journal: &Journal, outsider: Option<&str>) -> Vec<String> {
    let mut counts = [0usize; 5];
    for name in names {
        counts[match journal.latest(name).map(|entry| entry.outcome) {
            Some(Outcome::Passed) => 0,
            Some(Outcome::Failed) if is_expected_to_fail(name, outsider) => 2,
            Some(Outcome::Failed | Outcome::TimedOut) => 1,
            Some(Outcome::Skipped) => 3,
            None => 4,
        }] += 1;
    }
    let seconds = names
        .iter()
        .filter_map(|name| journal.latest(name))
        .fold(0.0, |sum, entry| sum + entry.seconds);
    [title.into()]
        .into_iter()
        .chain(counts.map(|count| count.to_string()))
        .chain([format!("{seconds:.0}")])
        .collect()
}

/// The report on the tests in `names`, which are sorted, and whether all ran with the expected
/// result.
pub fn report(names: &[String], journal: &Journal, outsider: Option<&str>) -> (String, bool) {
    let mut lines = vec![COLUMNS.map(String::from).to_vec()];
    let suites = names.chunk_by(|a, b| suite_of(a) == suite_of(b));
    lines.extend(suites.map(|suite| line(suite_of(&suite[0]), suite, journal, outsider)));
    lines.push(line("all", names, journal, outsider));

    let surprise = |name: &String| {
        let log = journal.log(name);
        match (journal.latest(name)?.outcome, is_expected_to_fail(name, outsider)) {
            (Outcome::Failed, false) => Some(format!("Failed: {name} ({})\n", log.display())),
            (Outcome::TimedOut, _) => Some(format!("Timed out: {name} ({})\n", log.display())),
            (Outcome::Passed, true) => {
                Some(format!("Passed, though listed as an expected failure: {name}\n"))
            }
            _ => None,
        }
    };
    let surprises: String = names.iter().filter_map(surprise).collect();
    let complete = names.iter().all(|name| journal.latest(name).is_some());
    (format!("{surprises}\n{}", markdown(&lines)), complete && surprises.is_empty())
}
