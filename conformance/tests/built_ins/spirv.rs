//! The tests of groups and images again, with their kernels sent through SPIR-V.

use std::process::Command;

use ochre_conformance::spirv::{Producer, built_only_spirv};

#[track_caller]
fn pass_through(producer: Producer) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    producer.preload_into(command.args(["--nocapture", "groups::", "images::"]));
    let output = command.output().unwrap();
    let text = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .concat();
    assert!(output.status.success() && built_only_spirv(&text), "{text}");
}

#[test]
fn from_the_translator() {
    pass_through(Producer::UnoptimisedTranslator);
}

#[test]
fn from_clang() {
    pass_through(Producer::Clang);
}
