//! What AMD's driver builds, Ochre builds.

use crate::support::*;

/// Evaluates `expression` in a kernel that has `declarations` above it.
#[track_caller]
fn value_of(rig: &Rig, declarations: &str, expression: &str, options: &str) -> i32 {
    answer(
        rig,
        &rig.program(
            format!("{declarations}\nkernel void k(global int *p) {{ *p = {expression}; }}"),
            options,
        ),
    )
}

#[test]
fn options_of_amds_compilers_are_accepted() {
    let rig = Rig::default();
    for options in [
        "-fno-bin-source -fbin-exe -fno-alias -mfast-fmaf",
        "-x clc -Os",
        "-Wb,-unroll-threshold=100 -sc-opt-level=2",
        "-legacy -frontend=clang -I \"\"",
    ] {
        assert_eq!(value_of(&rig, "", "4", options), 4, "{options}");
    }
    assert_eq!(value_of(&rig, "", "N", "-Wf,-DN=6"), 6);
    refused(rig.source(INCREMENT).build("-fno-such-thing"), CL_INVALID_BUILD_OPTIONS);
}

#[test]
fn quotes_in_a_definition_make_a_string_unless_they_hold_a_space() {
    let rig = Rig::default();
    for (options, size) in
        [(r#"-DX="hello""#, 6), (r#"-D X="a\n""#, 3), (r#"-DX="1 + 2""#, 4), (r#"-DX=\"ab\""#, 3)]
    {
        assert_eq!(value_of(&rig, "", "sizeof(X)", options), size, "{options}");
    }
}

#[test]
fn a_program_may_reuse_the_names_of_built_ins() {
    let rig = Rig::default();
    let overload = "typedef struct { int n; } Box;
        __attribute__((overloadable)) int max(Box a, Box b) { return 100; }";
    assert_eq!(value_of(&rig, overload, "max((Box){}, (Box){}) + max(*p, 5)", ""), 105);
    assert_eq!(
        value_of(&rig, "constant int bit_reverse[] = {0, 2, 1, 3};", "bit_reverse[*p + 1]", ""),
        2
    );
}

#[test]
fn every_advertised_extension_can_be_enabled() {
    let rig = Rig::default();
    let extensions = rig.device.info(CL_DEVICE_EXTENSIONS).unwrap().text();
    let pragmas: String = extensions
        .split_whitespace()
        .map(|name| format!("#pragma OPENCL EXTENSION {name} : enable\n"))
        .collect();
    for version in ["CL1.2", "CL2.0", "CL3.0"] {
        assert_eq!(value_of(&rig, &pragmas, "1", &format!("-Werror -cl-std={version}")), 1);
    }
}

#[test]
fn version_1_1_has_static_functions() {
    assert_eq!(
        value_of(&Rig::default(), "static int two(void) { return 2; }", "two()", "-cl-std=CL1.1"),
        2
    );
}

#[test]
fn the_largest_global_variable_is_a_macro() {
    let rig = Rig::default();
    let size: usize = rig.device.info(CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE).unwrap().value();
    assert_eq!(
        value_of(
            &rig,
            "",
            &format!("CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE == {size}"),
            "-cl-std=CL2.0"
        ),
        1
    );
}

#[test]
fn a_budget_of_registers_that_is_too_small_is_ignored() {
    let rig = Rig::default();
    let source = "__attribute__((amdgpu_num_vgpr(1)))
        kernel void k(global double4 *p) { p[get_global_id(0)] += 1; }";
    assert_eq!(rig.output::<f64, 1>(&rig.kernel(source), 4, 1), [1.0; 4]);
}
