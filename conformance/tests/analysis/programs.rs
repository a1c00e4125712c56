//! The ways in which applications make, keep and launch programs.

use std::path::Path;

use ochre_conformance::child::in_child;
use ochre_conformance::sys::*;
use ochre_conformance::{Buffer, CommandBuffer, Program, Queue, Range, Rig};
use serde_json::json;

use crate::support::*;

const OVERRUN: &str = "kernel void k(global int *out) {\n out[get_global_id(0) + 1] = 7;\n}";

/// Runs the current test's `in_child` part under an analysis.
fn run_self(flag: &str, environment: &[(&str, &Path)]) -> Run {
    let thread = std::thread::current();
    run("gfx1030", &[flag], std::env::current_exe().unwrap(), |command| {
        command.args(["--exact", "--nocapture", thread.name().unwrap()]);
        command.env("OCHRE_TEST_CHILD", "1").envs(environment.iter().copied())
    })
}

fn launch(rig: &Rig, program: &Program) -> Vec<i32> {
    rig.output(&program.kernel("k").unwrap(), 4, 4)
}

#[test]
fn a_stored_binary_is_the_ordinary_one_and_is_checked_when_it_comes_back() {
    in_child(|| {
        let (rig, path) = (Rig::default(), std::env::var_os("STORED").unwrap());
        let Ok(stored) = std::fs::read(&path) else {
            return std::fs::write(path, &rig.program(OVERRUN, "").binaries().unwrap()[0]).unwrap();
        };
        let program = Program::from_binary(&rig.context, rig.device, &stored).unwrap();
        program.build("").unwrap();
        assert_eq!(launch(&rig, &program), [0, 7, 7, 7]);
    });
    let folder = tempfile::tempdir().unwrap();
    let stored = folder.path().join("stored");
    let with_cache =
        |cache| run_self("--check", &[("STORED", &stored), ("OCHRE_CACHE_DIR", cache)]);
    assert_eq!(with_cache(folder.path()).status, 0);
    let ordinary = Rig::default().program(OVERRUN, "").binaries().unwrap();
    assert!(std::fs::read(&stored).unwrap() == ordinary[0]);
    assert_eq!(with_cache(folder.path()).json["mistakes"][0]["places"][0]["line"], 2);

    let unknown = with_cache(Path::new("off"));
    assert_eq!((unknown.status, &unknown.json["checked_launches"]), (0, &json!(0)));
    contains(&unknown.stderr, "`k` was not checked, because it came as machine code");
}

#[test]
fn linked_programs_and_recorded_launches_are_checked_and_their_counts_added() {
    in_child(|| {
        let rig = Rig::default();
        let parts = [
            "void set(global int *p) {\n\n p[1] = 7; }",
            "void set(global int *); kernel void k(global int *out) { set(out + get_global_id(0)); }",
        ]
        .map(|source| rig.source(source));
        for part in &parts {
            part.compile("", &[]).unwrap();
        }
        let program = Program::link(&rig.context, "", &[&parts[0], &parts[1]]).unwrap();
        let (kernel, out) = (program.kernel("k").unwrap(), rig.zeros::<i32>(4));
        kernel.set_all(&[&out]).unwrap();
        let recorded = CommandBuffer::new(&rig.queue).unwrap();
        recorded.launch(&[], &kernel, 4).unwrap();
        recorded.finalize().unwrap();
        for _ in 0..3 {
            recorded.replay(rig.queue.enqueue()).unwrap();
            rig.queue.finish().unwrap();
        }
    });
    let run = run_self("--check", &[("OCHRE_CACHE_DIR", Path::new("off"))]);
    let [mistake] = items(&run.json["mistakes"]) else { panic!("{}", run.stderr) };
    assert_eq!([&mistake["count"], &mistake["places"][0]["line"]], [3, 3]);
}

#[test]
fn a_work_item_is_named_rightly_in_a_partial_group_with_an_offset() {
    in_child(|| {
        let rig = Rig::default();
        let source = "kernel void k(global int *out) {
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0) == 109 && get_global_id(1) == 205] = 1;
        }";
        let range = Range::new([10, 7]).local([8, 4]).offset([100, 200]);
        assert_eq!(rig.output::<i32, 2>(&rig.kernel_with(source, "-cl-std=CL3.0"), 1, range), [1]);
    });
    let run = run_self("--check", &[]);
    let [mistake] = items(&run.json["mistakes"]) else { panic!("{}", run.stderr) };
    assert_eq!(mistake["places"][0]["work_item"], json!([109, 205]));
    assert_eq!(mistake["places"][0]["work_group"], json!([1, 1]));
}

/// Enough work for the JIT to take over, and for work-groups to move between threads.
#[test]
fn a_long_launch_reports_its_one_race_and_nothing_else() {
    in_child(|| {
        let rig = Rig::default();
        let source = "kernel void k(global int *out) {
            local int tile[256];
            int me = get_local_id(0), value = me;
            for (int round = 0; round < 4000; round++) {
                tile[me] = value;
                barrier(CLK_LOCAL_MEM_FENCE);
                value = tile[255 - me] + 1;
                if (round != 3998 || get_group_id(0) != 7) barrier(CLK_LOCAL_MEM_FENCE);
            }
            out[get_global_id(0)] = value;
        }";
        let out = rig.output::<i32, 1>(&rig.kernel(source), 2048, Range::new([2048]).local([256]));
        assert_eq!(out[5], 4005);
    });
    let run = run_self("--check", &[]);
    let [mistake] = items(&run.json["mistakes"]) else { panic!("{}", run.stderr) };
    assert_eq!(mistake["count"], 256);
    assert_eq!(mistake["places"][0]["work_group"], json!([7]));
}

#[test]
fn a_lost_device_is_a_mistake() {
    in_child(|| {
        let rig = Rig::default();
        let kernel = rig.kernel("kernel void k(global int *out) { out[1] = 1; __builtin_trap(); }");
        let out = rig.zeros::<i32>(1);
        kernel.set_all(&[&out]).unwrap();
        let outcome = rig.queue.enqueue().launch(&kernel, 1).and_then(|_| rig.queue.finish());
        assert!(outcome.is_err());
    });
    let run = run_self("--check", &[]);
    assert_eq!(run.status, 1, "{}", run.stderr);
    contains(&run.stderr, "ochre: device-lost");
    contains(&run.stderr, "ochre: out-of-bounds");
}

#[test]
fn a_profile_counts_each_transfer_once() {
    const WORDS: usize = 5 << 20;
    in_child(|| {
        let rig = Rig::default();
        for words in [4, WORDS] {
            let buffer = ochre_conformance::Buffer::new(&rig.context, CL_MEM_READ_WRITE, 4 * words);
            assert_eq!(rig.download::<u32>(&buffer.unwrap()).len(), words);
        }
    });
    let run = run_self("--profile", &[]);
    let [read] = items(&run.json["transfers"]) else { panic!("{}", run.stderr) };
    assert_eq!(read["kind"], "read");
    assert_eq!([&read["count"], &read["bytes"]], [2, 4 * (4 + WORDS)]);
}

#[test]
fn blocks_and_pipes_are_checked_and_raise_no_false_alarm() {
    in_child(|| {
        let rig = Rig::default();
        let kernel = rig.kernel_with(
            "kernel void k(global int *out, write_only pipe int to, read_only pipe int from) {
                int id = get_global_id(0);
                write_pipe(to, &id);
                clk_event_t event;
                enqueue_kernel(get_default_queue(), 1, ndrange_1D(1), 0, NULL, &event, ^{
                    read_pipe(from, out + id + 1);
                });
                release_event(event);
            }",
            "-cl-std=CL2.0",
        );
        let _queue =
            Queue::on_device(&rig.context, rig.device, CL_QUEUE_ON_DEVICE_DEFAULT, 1 << 16);
        let (pipe, out) = (Buffer::pipe(&rig.context, 4, 70).unwrap(), rig.zeros::<i32>(70));
        rig.launch(&kernel, &[&out, &pipe, &pipe], 70);
        rig.queue.finish().unwrap();
    });
    let run = run_self("--check", &[]);
    assert_eq!(run.json["checked_launches"], 71, "{}", run.stderr);
    let [mistake] = items(&run.json["mistakes"]) else { panic!("{}", run.stderr) };
    assert_eq!((&mistake["kind"], &mistake["count"]), (&json!("out-of-bounds"), &json!(1)));
    assert_eq!(mistake["places"][0]["line"], 6);
}
