//! Every built-in that a program can name has a definition.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use ochre_compiler_interface::features;
use serde_json::Value;

/// The symbols of the functions that Clang's header and ours declare for a device with these
/// features.
fn declared(standard: &str, features: &[&str]) -> BTreeSet<String> {
    let mut clang = Command::new("clang-22")
        .args(["-cc1", "-triple", "amdgcn-amd-amdhsa", "-x", "cl", "-ast-dump=json"])
        .args(["-include", "opencl-c.h"])
        .arg(format!("-cl-std={standard}"))
        .arg(format!("-cl-ext=-all,+{}", features.join(",+")))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    clang.stdin.take().unwrap().write_all(ochre_builtins::EXTENSION_HEADER.as_bytes()).unwrap();
    let output = clang.wait_with_output().unwrap();
    assert!(output.status.success());
    let unit: Value = serde_json::from_slice(&output.stdout).unwrap();
    let functions =
        unit["inner"].as_array().unwrap().iter().filter(|node| node["kind"] == "FunctionDecl");
    functions.map(|function| function["mangledName"].as_str().unwrap().to_owned()).collect()
}

fn assert_defined(standard: &str, features: &[&str]) {
    let mut symbols = declared(standard, features);
    assert!(symbols.len() > 9000, "Clang declared only {} functions", symbols.len());
    // The compiler lowers printf itself.
    symbols.retain(|symbol| symbol != "printf" && ochre_builtins::find(symbol).is_none());
    assert!(
        symbols.is_empty(),
        "{} built-ins of {standard} are missing: {symbols:?}",
        symbols.len()
    );
}

fn advertised() -> Vec<&'static str> {
    features::extensions("gfx1030")
        .chain(features::language_features("gfx1030"))
        .map(|feature| feature.name)
        .collect()
}

#[test]
fn opencl_c_1_2_is_complete() {
    assert_defined("CL1.2", &advertised());
}

#[test]
fn opencl_c_3_0_is_complete() {
    assert_defined("CL3.0", &advertised());
}

#[test]
fn other_names_are_not_found() {
    for symbol in ["", "main", "_Z3sin", "_Z3sinff", "~"] {
        assert_eq!(ochre_builtins::find(symbol), None);
    }
}
