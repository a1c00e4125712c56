//! Random graphs of commands, on several queues and devices, against a model that runs them one
//! after another.
//!
//! The commands are transfers, kernels, kernels that print and replays of command buffers, on
//! buffers, SVM and USM. Each waits for the earlier ones that touch the same blocks of memory,
//! unless its queue already implies that order. Any schedule that honours the graph must then give
//! the model's result, print the model's lines and destroy every object that was released.
//!
//! A seed names a graph. `MODEL_SEEDS=1000..5000` runs other seeds than the default ones.

mod action;
mod graph;
mod memory;

use std::ops::Range;

use graph::{Graph, Waiting};

use crate::support::*;
use crate::two_gpus::PAIRS;

/// Few enough for a child process to stay within its time limit.
const SEEDS_PER_CHILD: u64 = 100;

fn seeds_in(variable: &str) -> Option<Range<u64>> {
    let text = std::env::var(variable).ok()?;
    let (first, end) = text.split_once("..").expect("seeds are written FIRST..END");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

/// Runs the graphs in child processes, since it must see what they print. The seeds take turns at
/// the ways of waiting. With no `gpus`, a child has those of this process.
fn check_graphs(gpus: Option<&str>, ways: &[Waiting], default_seeds: Range<u64>) {
    in_child(|| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        let devices = if gpus.is_some() { &devices } else { &devices[..1] };
        for seed in seeds_in("MODEL_SEEDS").unwrap() {
            let waiting = ways[seed as usize % ways.len()];
            eprintln!("seed {seed}, {waiting:?}");
            fail_if_this_hangs();
            Graph::build(devices, seed, waiting).check();
        }
    });
    let seeds = seeds_in("MODEL_SEEDS").unwrap_or(default_seeds);
    for first in seeds.clone().step_by(SEEDS_PER_CHILD as usize) {
        let end = seeds.end.min(first + SEEDS_PER_CHILD);
        let child = Child::default().env("MODEL_SEEDS", format!("{first}..{end}"));
        match gpus {
            Some(gpus) => child.gpus(gpus).run(),
            None => child.run(),
        };
    }
}

#[test]
fn random_graphs_on_one_gpu_with_finish() {
    check_graphs(None, &[Waiting::Finish], 0..30);
}

#[test]
fn random_graphs_on_one_gpu_with_polling() {
    check_graphs(None, &[Waiting::Poll], 30..60);
}

#[test]
fn random_graphs_on_one_gpu_with_another_queue_waiting() {
    check_graphs(None, &[Waiting::OtherQueue], 60..90);
}

#[test]
fn random_graphs_on_one_gpu_with_nobody_waiting() {
    check_graphs(None, &[Waiting::Never], 90..120);
}

#[test]
fn random_graphs_on_two_gpus() {
    let ways = [Waiting::Finish, Waiting::Poll, Waiting::OtherQueue, Waiting::Never];
    for pair in PAIRS {
        eprintln!("on {pair}");
        check_graphs(Some(pair), &ways, 120..152);
    }
}
