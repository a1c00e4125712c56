//! Separate compilation and linking.

use crate::support::*;

const CALLER: &str =
    "int twice(int); extern constant int base; kernel void k(global int *p) { *p = twice(base); }";
const TWICE: &str = "static int own(int x) { return x + x; } int twice(int x) { return own(x); }";
const BASE: &str = "static int own(int x) { return x; }
    constant int base = 21; int same(int x) { return own(x); }";

fn object(rig: &Rig, source: &str) -> Program {
    let program = rig.source(source);
    program.compile("", &[]).unwrap();
    program
}

fn binary_type(rig: &Rig, program: &Program) -> u32 {
    program.build_info(rig.device, CL_PROGRAM_BINARY_TYPE).unwrap().value()
}

#[test]
fn objects_link_into_an_executable() {
    let rig = Rig::default();
    let objects = [CALLER, TWICE, BASE].map(|source| object(&rig, source));
    assert_eq!(binary_type(&rig, &objects[0]), CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT);
    refused(objects[0].kernel("k"), CL_INVALID_PROGRAM_EXECUTABLE);
    let program =
        Program::link(&rig.context, "-cl-fast-relaxed-math", &objects.each_ref()).unwrap();
    assert_eq!(binary_type(&rig, &program), CL_PROGRAM_BINARY_TYPE_EXECUTABLE);
    assert_eq!(answer(&rig, &program), 42);
}

#[test]
fn objects_and_libraries_survive_as_binaries() {
    let rig = Rig::default();
    let reload = |program: Program| {
        Program::from_binary(&rig.context, rig.device, &program.binaries().unwrap()[0])
    };
    let parts = [TWICE, BASE].map(|source| object(&rig, source));
    let library =
        reload(Program::link(&rig.context, "-create-library", &parts.each_ref()).unwrap()).unwrap();
    let caller = reload(object(&rig, CALLER)).unwrap();
    assert_eq!(binary_type(&rig, &library), CL_PROGRAM_BINARY_TYPE_LIBRARY);
    assert_eq!(binary_type(&rig, &caller), CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT);
    assert_eq!(answer(&rig, &Program::link(&rig.context, "", &[&caller, &library]).unwrap()), 42);
}

#[test]
fn embedded_headers_are_found_by_name_and_the_first_wins() {
    let rig = Rig::default();
    let outer = rig.source("#include \"deep/inner.h\"\n#define OUTER (INNER + 1)");
    for value in [10, 20] {
        let inner = rig.source(format!("#define INNER {value}"));
        let shadowed = rig.source("#error shadowed");
        let program =
            rig.source("#include <outer.h>\nkernel void k(global int *p) { *p = OUTER; }");
        program
            .compile(
                "",
                &[("outer.h", &outer), ("deep/inner.h", &inner), ("deep/inner.h", &shadowed)],
            )
            .unwrap();
        assert_eq!(answer(&rig, &Program::link(&rig.context, "", &[&program]).unwrap()), value + 1);
    }
}

#[test]
fn kernel_may_call_a_kernel_of_another_object() {
    let rig = Rig::default();
    let caller = object(
        &rig,
        "kernel void increment(global uint *); kernel void k(global uint *p) { increment(p); }",
    );
    assert_eq!(
        answer(
            &rig,
            &Program::link(&rig.context, "", &[&caller, &object(&rig, INCREMENT)]).unwrap()
        ),
        1
    );
}

#[test]
fn bad_compiles_and_links_are_refused() {
    let rig = Rig::default();
    let link = |options, inputs: &[&Program]| Program::link(&rig.context, options, inputs);
    let [caller, twice, base] = [CALLER, TWICE, BASE].map(|source| object(&rig, source));
    refused(link("", &[&caller, &base]), CL_LINK_PROGRAM_FAILURE);
    refused(link("", &[&caller, &twice, &base, &twice]), CL_LINK_PROGRAM_FAILURE);
    refused(link("-no-such-option", &[&twice]), CL_INVALID_LINKER_OPTIONS);
    refused(link("", &[]), CL_INVALID_VALUE);
    refused(link("", &[&twice, &rig.source(BASE)]), CL_INVALID_OPERATION);
    refused(rig.source("?").compile("", &[]), CL_COMPILE_PROGRAM_FAILURE);
    refused(rig.source(TWICE).compile("-no-such-option", &[]), CL_INVALID_COMPILER_OPTIONS);
    let sourceless =
        Program::from_binary(&rig.context, rig.device, &twice.binaries().unwrap()[0]).unwrap();
    refused(sourceless.compile("", &[]), CL_INVALID_OPERATION);
}
