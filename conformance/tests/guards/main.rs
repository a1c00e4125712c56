//! Each of the compiler's guards has a kernel that is right with it and wrong without it.
//!
//! If one is right without its guard under a later LLVM, the guard can go.

mod cases;

use std::collections::BTreeSet;

use cases::{CASES, Case, Text};
use ochre_conformance::child::{Child, in_child};
use ochre_conformance::{Program, Range, Rig};

/// `ALL` reads an input that is the same for every work-item, so it can stay in a scalar register.
/// `OWN` reads from the work-item's own word onwards, so it needs a vector register.
const PRELUDE: &str = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    #define ALL(type, index) ((global const type *)in)[index]
    #define OWN(type, index) ((global const type *)(in + get_local_id(0)))[index]
    #define OUT(type, index) ((global type *)out)[index]
    #define KERNEL kernel void k(global uint *restrict out, global const uint *restrict in)\n";

fn create(rig: &Rig, text: &Text) -> Program {
    match text {
        Text::Body(body) => rig.source(format!("{PRELUDE} KERNEL {{ {body} }}")),
        Text::Program(source) => rig.source(format!("{PRELUDE}{source}")),
        Text::Ir(ir) => {
            let ir = format!("target triple = \"amdgcn-amd-amdhsa\"\n{ir}");
            Program::from_binary(&rig.context, rig.device, ir.as_bytes()).unwrap()
        }
    }
}

/// The words that the kernel writes, or else why it did not build or run.
fn run(rig: &Rig, case: &Case, options: &str) -> Result<Vec<u32>, String> {
    let program = create(rig, &case.text);
    program
        .build(&format!("-w {} {options}", case.options))
        .map_err(|_| program.log(rig.device))?;
    let mut input = case.input.to_vec();
    input.resize(1024, 0);
    let (out, input) = (rig.zeros::<u32>(1024), rig.upload(&input));
    rig.launch(
        &program.kernel("k").unwrap(),
        &[&out, &input],
        Range::new([case.items]).local([case.items]),
    );
    let words = rig.queue.download(&out).map_err(|error| format!("{error:?}"))?;
    Ok(words[..case.expected.len()].to_vec())
}

#[test]
fn each_guard_turns_a_wrong_result_into_the_right_one() {
    in_child(|| {
        let case = &CASES[std::env::var("CASE").unwrap().parse::<usize>().unwrap()];
        let (rig, right) = (Rig::default(), Ok(case.expected.to_vec()));
        let guarded = run(&rig, case, "");
        if guarded != right {
            println!("with {}: {guarded:x?}, not {right:x?}", case.guard);
        }
        if run(&rig, case, &format!("-fno-guard={}", case.guard)) == right {
            println!("right without {}", case.guard);
        }
    });
    // Wrong code may fault and lose the device, so each case runs in its own process.
    let faults = |(number, case): (usize, &Case)| {
        Child::default().gpus(case.gpu).env("CASE", number.to_string()).run().stdout
    };
    let faults: String = CASES.iter().enumerate().map(faults).collect();
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn every_guard_has_a_case() {
    let rig = Rig::default();
    let program = rig.source("");
    assert!(program.build("-fno-guard=unheard-of").is_err());
    let log = program.log(rig.device);
    let listed: BTreeSet<_> =
        log.trim_end().rsplit_once(": ").expect("the log lists the guards").1.split(", ").collect();
    // The emulator has no gfx950, so the compiler's own tests read that guard's assembly.
    assert_eq!(listed, CASES.iter().map(|case| case.guard).chain(["bit-operation"]).collect());
}
