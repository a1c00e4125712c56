//! Programs from SPIR-V, made by Clang or written by hand.

use std::process::Command;

use crate::support::*;

const START: &str = "OpCapability Addresses\nOpCapability Kernel\nOpCapability Linkage\nOpCapability Int64
    OpMemoryModel Physical64 OpenCL\nOpEntryPoint Kernel %k \"k\"\n";

/// What a program writes to its standard output, given a file with this text.
fn made_by(program: &str, arguments: &[&str], text: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let output = Command::new(program).args(arguments).arg(file.path()).args(["-o", "-"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn compiled(source: &str) -> Vec<u8> {
    made_by("clang-22", &["--target=spirv64", "-cl-std=CL2.0", "-xcl", "-c"], source)
}

fn from_il(rig: &Rig, il: &[u8]) -> Result<Program> {
    let handle = create!(clCreateProgramWithIL(rig.context.raw(), il.as_ptr().cast(), il.len()))?;
    // SAFETY: the new program's one reference is ours.
    Ok(unsafe { Program::from_raw(handle) })
}

#[track_caller]
fn built(rig: &Rig, program: Program) -> Program {
    assert_eq!(program.build(""), Ok(()), "{}", program.log(rig.device));
    program
}

#[test]
fn kernels_give_the_same_results_as_from_source() {
    let rig = Rig::default();
    for body in [
        "local int l[32]; l[i] = i * i; barrier(CLK_LOCAL_MEM_FENCE); r = l[31 - i] + get_local_size(0);",
        "for (int n = i + 1; n != 1; r++) switch (n % 4) { case 0: case 2: n /= 2; break; default: n = 3 * n + 1; }",
        "Pair pair = {i, (float4)(1, 2, 3, i)}; r = weigh(pair, table + i % 3) + pair.c;",
        "float whole, part = fract(i / 3.0f, &whole); r = convert_int_sat_rte(1e3f * pow(whole, 9) + 10 * part);",
        "uchar4 v = add_sat((uchar4)(i * 9), (uchar4)(0, 1, 100, 255)); r = as_int(v.wzyx) ^ rotate(i, 30) ^ clz(i);",
        "int own[8] = {1, 2, 3}; vstore4((int4)i, 1, own); r = own[i % 8] + vload3(0, own).z + (long)(i * 1e10) % 1001;",
        "local int n; n = 0; barrier(CLK_LOCAL_MEM_FENCE); atomic_max(&n, i % 7); barrier(CLK_LOCAL_MEM_FENCE); r = n;",
        "r = work_group_scan_inclusive_add(i) + sub_group_reduce_min(5 - i) + work_group_any(i == 3);",
    ] {
        let source = format!(
            "typedef struct {{ char c; float4 v; }} Pair;
            constant int table[] = {{10, -20, 30}};
            float weigh(Pair pair, constant int *weight) {{ return pair.c++ + pair.v.w * *weight; }}
            kernel void k(global int *out) {{ int i = get_global_id(0), r = 0; {body} out[i] = r; }}"
        );
        let results =
            |program: Program| rig.output::<i32, 1>(&program.kernel("k").unwrap(), 32, Range::new([32]).local([32]));
        let expected = results(rig.program(&source, "-cl-std=CL2.0"));
        assert_eq!(results(built(&rig, from_il(&rig, &compiled(&source)).unwrap())), expected, "{body}");
    }
}

#[test]
fn specialisation_reaches_array_lengths_and_operations() {
    let text = "OpDecorate %n SpecId 7
        %void = OpTypeVoid\n%int = OpTypeInt 32 0\n%out_type = OpTypePointer CrossWorkgroup %int
        %n = OpSpecConstant %int 2\n%minus_five = OpConstant %int 4294967291
        %length = OpSpecConstantOp %int IMul %n %n
        %modulus = OpSpecConstantOp %int SMod %minus_five %length
        %array = OpTypeArray %int %length\n%pointer = OpTypePointer Function %array
        %signature = OpTypeFunction %void %out_type
        %k = OpFunction %void None %signature\n%out = OpFunctionParameter %out_type\n%entry = OpLabel
        %variable = OpVariable %pointer Function
        %bytes = OpSizeOf %int %variable\n%sum = OpIAdd %int %bytes %modulus
        OpStore %out %sum\nOpReturn\nOpFunctionEnd";
    let (rig, il) = (Rig::default(), made_by("spirv-as", &[], &format!("{START}{text}")));
    assert_eq!(answer(&rig, &built(&rig, from_il(&rig, &il).unwrap())), 16 + 3);

    let program = from_il(&rig, &il).unwrap();
    let set = |id, size| call!(clSetProgramSpecializationConstant(program.raw(), id, size, [3u32, 0].as_ptr().cast()));
    refused(set(8, 4), CL_INVALID_SPEC_ID);
    refused(set(7, 8), CL_INVALID_VALUE);
    set(7, 4).unwrap();
    assert_eq!(answer(&rig, &built(&rig, program)), 36 + 4);
}

#[test]
fn objects_link_with_opencl_c_both_ways() {
    let rig = Rig::default();
    let caller = "int add(private int *, local int *, char);
        kernel void k(global int *out) { int own = 40; local int l; l = 5; *out = add(&own, &l, -3); }";
    let callee = "int add(private int *own, local int *l, char c) { return *own + *l + c; }";
    for (in_spirv, in_c) in [(caller, callee), (callee, caller)] {
        let objects = [from_il(&rig, &compiled(in_spirv)).unwrap(), rig.source(in_c)];
        objects.iter().for_each(|object| object.compile("", &[]).unwrap());
        assert_eq!(answer(&rig, &Program::link(&rig.context, "", &objects.each_ref()).unwrap()), 42);
    }
}

#[test]
fn junk_and_missing_capabilities_are_refused() {
    let rig = Rig::default();
    let il = compiled(INCREMENT);
    for bad in [&il[..il.len() - 4], &il[..21], INCREMENT.as_bytes()] {
        refused(from_il(&rig, bad), CL_INVALID_VALUE);
    }
    refused(from_il(&rig, &made_by("spirv-as", &[], &format!("OpCapability Pipes\n{START}"))), CL_INVALID_VALUE);
    rig.message_with("Pipes");
}
