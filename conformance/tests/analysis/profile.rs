//! The profile's ranking, its counts, and the sizes in a trace.

use serde_json::{Value, json};

use crate::support::*;

const TRANSPOSES: &str = "examples/transposes.cl";

fn worst_line<'a>(kernel: &'a Value, count: &str) -> &'a Value {
    items(&kernel["lines"]).iter().max_by_key(|line| line[count].as_u64()).unwrap()
}

#[test]
fn three_transposes_are_ranked_and_their_guilty_lines_named() {
    for (gpu, flags) in [("gfx1030", &["--profile"][..]), ("gfx906", &["--profile", "--rocr"])] {
        let run = run_kernels(gpu, flags, TRANSPOSES, "all", "");
        let [naive, tiled, padded] = items(&run.json["kernels"]) else { panic!("{}", run.stderr) };
        let names = [naive, tiled, padded].map(|kernel| &kernel["name"]);
        assert_eq!(names, ["naive", "tiled", "padded"], "{}", run.stderr);

        // The matrix has 4,096 words, or 256 lines of 64 bytes.
        let store = &naive["lines"][0];
        assert_eq!(store["text"], "out[x * n + y] = value;");
        assert_eq!(store["fewest_transactions"], 256);
        assert_eq!(store["transactions"], if gpu == "gfx1030" { 2048 } else { 1024 });
        assert_eq!(tiled["work"]["transactions"], 512);
        // Each 32 lanes read four banks, eight words deep.
        let column = worst_line(tiled, "bank_conflicts");
        assert_eq!(column["text"], "int value = tile[x][y];");
        assert_eq!(column["bank_conflicts"], 4096 / 32 * 7);
        assert!(padded["work"]["bank_conflicts"].as_u64().unwrap() <= 4096 / 32);

        let sizes = json!({
            "global_size": [64, 64], "local_size": [16, 16], "local_bytes": 1024, "launches": 1,
        });
        assert_eq!(tiled["sizes"], json!([sizes]));
        assert_eq!(tiled["work"]["active_lanes"], tiled["work"]["lanes"]);
        contains(&run.stderr, "<source>:9");
        assert_eq!(run.status, 0);
    }
}

#[test]
fn idle_lanes_are_counted() {
    let file = "examples/mistakes.cl";
    let run = run_kernels("gfx1030", &["--profile"], file, "race_between_groups", "");
    let line = worst_line(&run.json["kernels"][0], "transactions");
    contains(line["text"].as_str().unwrap(), "*total += 1");
    assert_eq!(line["lanes"], 32 * line["active_lanes"].as_u64().unwrap());
}

#[test]
fn a_trace_has_each_launchs_sizes() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = ["--profile", "--trace", file.path().to_str().unwrap()];
    run_kernels("gfx1030", &flags, TRANSPOSES, "tiled", "");
    let trace = std::fs::read_to_string(file).unwrap();
    let events: Value = serde_json::from_str(&format!("{trace}{{}}]")).unwrap();
    let launch = items(&events).iter().find(|event| event["name"] == "tiled").unwrap();
    let sizes = json!({"global_size": [64, 64], "local_size": [16, 16], "local_bytes": 1024});
    assert_eq!(launch["args"], sizes);
}
