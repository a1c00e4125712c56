//! What the checker finds, what it leaves alone, and how it reports.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;

const MISTAKES: &str = "examples/mistakes.cl";
const SUBTLE: &str = "conformance/tests/analysis/subtle.cl";
const CORRECT: &str = "conformance/tests/analysis/correct.cl";
const WAVE_SIZES: [&str; 2] = ["-mno-wavefrontsize64", "-mwavefrontsize64"];
const KINDS: [&str; 6] =
    ["out-of-bounds", "read-only", "use-after-free", "race", "unwritten-read", "partial-barrier"];

/// Checks that the report names exactly the lines that the file's comments mark.
#[track_caller]
fn finds_what_is_marked(gpu: &str, flags: &[&str], file: &str, options: &str) -> Run {
    let source = std::fs::read_to_string(in_checkout(file)).unwrap();
    let marks: Vec<_> = (source.lines().zip(1_u64..))
        .filter_map(|(text, line)| {
            let mut words = text.split_once("; // ").or(text.split_once(" // "))?.1.split(' ');
            let kind = words.next().filter(|kind| KINDS.contains(kind))?;
            Some((line, kind, words.next()))
        })
        .collect();
    let run = run_kernels(gpu, &[&["--check"], flags].concat(), file, "all", options);
    let context = format!("{gpu} {flags:?} {options}\n{}", run.stderr);
    let mut found = BTreeSet::new();
    for mistake in items(&run.json["mistakes"]) {
        for place in items(&mistake["places"]) {
            let is_it = |&&(line, kind, object): &&(u64, &str, Option<&str>)| {
                place["line"] == line
                    && mistake["kind"] == kind
                    && object.is_none_or(|object| mistake["object"] == object)
            };
            let mark = marks.iter().find(is_it);
            found.insert(mark.unwrap_or_else(|| panic!("{mistake} is not marked: {context}")));
        }
    }
    let missed: Vec<_> = marks.iter().filter(|mark| !found.contains(mark)).collect();
    assert!(missed.is_empty(), "{missed:?} were missed: {context}");
    assert_eq!(run.json["checked_launches"], source.matches("kernel void").count(), "{context}");
    assert_eq!(run.status, i32::from(!marks.is_empty()), "{context}");
    run
}

#[test]
fn every_kind_of_mistake_is_found_in_both_wave_sizes() {
    for options in WAVE_SIZES {
        finds_what_is_marked("gfx1030", &[], MISTAKES, options);
        finds_what_is_marked("gfx1030", &[], SUBTLE, options);
    }
}

#[test]
fn correct_kernels_get_no_report() {
    for options in WAVE_SIZES {
        let run = finds_what_is_marked("gfx1030", &[], CORRECT, options);
        assert_eq!(run.stdout, "printed\n");
        contains(&run.stderr, "ochre: no mistakes");
    }
}

#[test]
fn checks_work_on_other_families_without_optimisation_in_strict_mode_and_under_rocr() {
    finds_what_is_marked("gfx803", &[], MISTAKES, "");
    finds_what_is_marked("gfx942", &["--strict"], MISTAKES, "");
    finds_what_is_marked("gfx1201", &[], MISTAKES, "-O0");
    finds_what_is_marked("gfx1030", &["--rocr"], MISTAKES, "");
}

#[test]
fn a_report_names_the_place_the_work_item_and_the_byte() {
    let run = run_kernels("gfx1030", &["--check"], MISTAKES, "past_buffer", "");
    let message = "read of 4 bytes at offset 2048 of argument `in`, a buffer of 2048 bytes";
    let place = json!({
        "file": "<source>", "line": 6, "action": "read", "work_item": [511], "work_group": [3],
    });
    let mistake = json!({
        "kind": "out-of-bounds", "kernel": "past_buffer", "object": "in", "message": message,
        "places": [place], "count": 1,
    });
    assert_eq!(run.json, json!({"mistakes": [mistake], "checked_launches": 1, "notes": []}));
    contains(&run.stderr, &format!("out-of-bounds in kernel `past_buffer`, 1 time: {message}"));
    contains(&run.stderr, "<source>:6: read by work-item [511] of work-group [3]");
}

#[test]
fn a_race_says_how_far_apart_its_work_items_are() {
    for (kernel, expected) in [
        ("race_within_wave", "within a wave"),
        ("missing_barrier", "between waves"),
        ("race_between_groups", "between work-groups"),
    ] {
        let run = run_kernels("gfx1030", &["--check"], MISTAKES, kernel, "");
        assert_eq!(items(&run.json["mistakes"]).len(), 1, "{}", run.stderr);
        contains(&run.stderr, expected);
    }
}

#[test]
fn a_file_name_stays_text() {
    let run =
        run_kernels("gfx1030", &["--check"], MISTAKES, "past_svm", "-source-name a\\\"\x1b.cl");
    assert_eq!(run.json["mistakes"][0]["places"][0]["file"], "a\"\x1b.cl");
    assert!(!run.stderr.contains('\x1b'), "{}", run.stderr);
}

#[test]
fn a_kernel_that_does_not_end_is_stopped_with_its_lines() {
    for (options, waiting) in WAVE_SIZES.into_iter().zip(["3 waves", "1 wave"]) {
        let flags = ["--check", "--time-limit", "0.3"];
        let run = run_kernels("gfx1030", &flags, "examples/endless.cl", "all", options);
        let [mistake] = items(&run.json["mistakes"]) else { panic!("{}", run.stderr) };
        assert_eq!([&mistake["kind"], &mistake["kernel"]], ["time-limit", "endless"]);
        contains(&run.stderr, "<source>:6: 1 wave running");
        contains(&run.stderr, &format!("<source>:7: {waiting} at a barrier"));
        assert_ne!(run.status, 0);
    }
}

#[test]
fn the_commands_own_status_comes_first() {
    let shell = |script| run("gfx1030", &["--check"], "sh", |command| command.args(["-c", script]));
    assert_eq!(shell("exit 7").status, 7);
    assert_eq!(shell("kill -KILL $$").status, 137);
    let stopped = shell("kill -TERM $PPID; exec sleep 100");
    assert_eq!((stopped.status, &stopped.json["checked_launches"]), (143, &json!(0)));
    assert_eq!(run("gfx1030", &["--check"], "/no/such/program", |command| command).status, 127);
}

#[test]
fn bad_options_are_refused() {
    for (flags, cause) in [
        (&["--check", "--profile"][..], "cannot be used with"),
        (&["--check", "--time-limit", "0"], "not a number of seconds"),
        (&["--profile", "--time-limit", "1"], "cannot be used with"),
        (&[], "--check|--profile"),
    ] {
        let run = run("gfx1030", flags, "true", |command| command);
        assert_eq!(run.status, 2);
        contains(&run.stderr, cause);
    }
}
