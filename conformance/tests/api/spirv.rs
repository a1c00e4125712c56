//! Programs from SPIR-V, made by Clang or written by hand.

use std::process::Command;

use ochre_conformance::spirv::Producer;

use crate::support::*;

pub const PREAMBLE: &str =
    "OpCapability Addresses\nOpCapability Kernel\nOpCapability Linkage\nOpCapability Int64
    OpMemoryModel Physical64 OpenCL\nOpEntryPoint Kernel %k \"k\"\n";

/// Runs a program on a file with this text, and returns its standard output.
pub fn run_tool(program: &str, arguments: &[&str], text: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let output =
        Command::new(program).args(arguments).arg(file.path()).args(["-o", "-"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn compiled(source: &str) -> Vec<u8> {
    Producer::Clang.compile(source, "-cl-std=CL2.0").unwrap()
}

fn from_il(rig: &Rig, il: &[u8]) -> Result<Program> {
    Program::from_il(&rig.context, il)
}

#[track_caller]
pub fn built(rig: &Rig, program: Program) -> Program {
    assert_eq!(program.build(""), Ok(()), "{}", program.log(rig.device));
    program
}

#[test]
fn kernels_give_the_same_results_as_from_source() {
    let rig = Rig::default();
    for body in [
        "local int l[32]; l[i] = i * i; barrier(CLK_LOCAL_MEM_FENCE);
         r = l[31 - i] + get_local_size(0);",
        "for (int n = i + 1; n != 1; r++)
             switch (n % 4) { case 0: case 2: n /= 2; break; default: n = 3 * n + 1; }",
        "Pair pair = {i, (float4)(1, 2, 3, i)}; r = weigh(pair, table + i % 3) + pair.c;",
        "float whole, part = fract(i / 3.0f, &whole);
         r = convert_int_sat_rte(1e3f * pow(whole, 9) + 10 * part);",
        "uchar4 v = add_sat((uchar4)(i * 9), (uchar4)(0, 1, 100, 255));
         r = as_int(v.wzyx) ^ rotate(i, 30) ^ clz(i);",
        "int own[8] = {1, 2, 3}; vstore4((int4)i, 1, own);
         r = own[i % 8] + vload3(0, own).z + (long)(i * 1e10) % 1001;",
        "local int n; n = 0; barrier(CLK_LOCAL_MEM_FENCE);
         atomic_max(&n, i % 7); barrier(CLK_LOCAL_MEM_FENCE); r = n;",
        "r = work_group_scan_inclusive_add(i) + sub_group_reduce_min(5 - i)
             + work_group_any(i == 3);",
    ] {
        let source = format!(
            "typedef struct {{ char c; float4 v; }} Pair;
            constant int table[] = {{10, -20, 30}};
            float weigh(Pair pair, constant int *weight) {{ return pair.c++ + pair.v.w * *weight; }}
            kernel void k(global int *out) {{
                int i = get_global_id(0), r = 0; {body} out[i] = r;
            }}"
        );
        let results = |program: Program| {
            rig.output::<i32, 1>(&program.kernel("k").unwrap(), 32, Range::new([32]).local([32]))
        };
        let expected = results(rig.program(&source, "-cl-std=CL2.0"));
        assert_eq!(
            results(built(&rig, from_il(&rig, &compiled(&source)).unwrap())),
            expected,
            "{body}"
        );
    }
}

#[test]
fn the_translators_habits_give_the_same_results() {
    let rig = Rig::default();
    for body in [
        // The loop's exit comes before its body.
        "r = i; for (int round = 0; round < 1000; round++) r = (r ^ r >> 15) * 12345 + round;",
        "r = get_global_size(i - 2) * 1000 + get_global_id(i - 2) + 10 * get_num_groups(i % 5);",
        "for (uint step = 77 * i + 1; step > 0; step /= 2) r = 3 * r + step;",
        "r = dot((float3)(i, 2, 3), (float3)(4, i, 6)) + dot((double4)i, (double4)(1, 2, 3, 4));",
    ] {
        let source = format!(
            "kernel void k(global int *out) {{
                int i = get_global_id(0); uint r = 0; {body} out[i] = r;
            }}"
        );
        let results = |program: Program| {
            rig.output::<i32, 1>(&program.kernel("k").unwrap(), 32, Range::new([32]).local([16]))
        };
        let il = Producer::Translator.compile(&source, "").unwrap();
        assert_eq!(
            results(built(&rig, from_il(&rig, &il).unwrap())),
            results(rig.program(&source, "")),
            "{body}"
        );
    }
}

#[test]
fn dot_products_follow_their_signs() {
    let left = [200u8, 3, 255, 128];
    let right = [7u8, 250, 255, 127];
    let dot = |signs: [bool; 2]| {
        let widen = |byte: u8, signed| if signed { i32::from(byte as i8) } else { byte.into() };
        left.iter().zip(right).map(|(&a, b)| widen(a, signs[0]) * widen(b, signs[1])).sum::<i32>()
    };
    let rig = Rig::default();
    for (instruction, expected) in [
        ("OpUDot %int %a %b PackedVectorFormat4x8Bit", dot([false, false])),
        ("OpSDot %int %a %b PackedVectorFormat4x8Bit", dot([true, true])),
        ("OpSUDot %int %va %vb", dot([true, false])),
        ("OpUDotAccSat %int %va %vb %minus_nine", -1),
        ("OpSDotAccSat %int %va %vb %minus_nine", dot([true, true]) - 9),
        ("OpSDotAccSat %int %a %b %least PackedVectorFormat4x8Bit", i32::MIN),
        ("OpSUDotAccSat %int %a %b %least PackedVectorFormat4x8Bit", i32::MIN),
    ] {
        let [a, b] = [left, right].map(u32::from_le_bytes);
        let text = format!(
            "OpCapability Int8\nOpCapability DotProduct\nOpCapability DotProductInput4x8Bit
            OpCapability DotProductInput4x8BitPacked\n{PREAMBLE}
            %void = OpTypeVoid\n%int = OpTypeInt 32 0\n%char = OpTypeInt 8 0
            %char4 = OpTypeVector %char 4
            %pointer = OpTypePointer CrossWorkgroup %int\n%signature = OpTypeFunction %void %pointer
            %a = OpConstant %int {a}\n%b = OpConstant %int {b}
            %minus_nine = OpConstant %int 4294967287\n%least = OpConstant %int 2147483648
            %k = OpFunction %void None %signature\n%out = OpFunctionParameter %pointer
            %entry = OpLabel
            %va = OpBitcast %char4 %a\n%vb = OpBitcast %char4 %b\n%result = {instruction}
            OpStore %out %result\nOpReturn\nOpFunctionEnd"
        );
        let program = built(&rig, from_il(&rig, &run_tool("spirv-as", &[], &text)).unwrap());
        assert_eq!(answer(&rig, &program), expected, "{instruction}");
    }
}

#[test]
fn a_structure_that_the_languages_pass_differently_is_refused() {
    let rig = Rig::default();
    let pair = "typedef struct { int a, b; } Pair;";
    let caller = format!(
        "{pair} int add(Pair); kernel void k(global int *out) {{ *out = add((Pair){{*out, 2}}); }}"
    );
    let callee = format!("{pair} int add(Pair pair) {{ return pair.a + pair.b; }}");
    for (in_spirv, in_c) in [(&caller, &callee), (&callee, &caller)] {
        let objects = [from_il(&rig, &compiled(in_spirv)).unwrap(), rig.source(in_c)];
        for object in objects.iter() {
            object.compile("", &[]).unwrap();
        }
        refused(Program::link(&rig.context, "", &objects.each_ref()), CL_LINK_PROGRAM_FAILURE);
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
        %k = OpFunction %void None %signature\n%out = OpFunctionParameter %out_type
        %entry = OpLabel
        %variable = OpVariable %pointer Function
        %bytes = OpSizeOf %int %variable\n%sum = OpIAdd %int %bytes %modulus
        OpStore %out %sum\nOpReturn\nOpFunctionEnd";
    let rig = Rig::default();
    let il = run_tool("spirv-as", &[], &format!("{PREAMBLE}{text}"));
    assert_eq!(answer(&rig, &built(&rig, from_il(&rig, &il).unwrap())), 16 + 3);

    let program = from_il(&rig, &il).unwrap();
    let set = |id, size| {
        call!(clSetProgramSpecializationConstant(
            program.raw(),
            id,
            size,
            [3u32, 0].as_ptr().cast()
        ))
    };
    refused(set(8, 4), CL_INVALID_SPEC_ID);
    refused(set(7, 8), CL_INVALID_VALUE);
    set(7, 4).unwrap();
    assert_eq!(answer(&rig, &built(&rig, program)), 36 + 4);
}

#[test]
fn objects_link_with_opencl_c_both_ways() {
    let rig = Rig::default();
    let caller = "int add(private int *, local int *, char);
        kernel void k(global int *out) {
            int own = 40; local int l; l = 5; *out = add(&own, &l, -3);
        }";
    let callee = "int add(private int *own, local int *l, char c) { return *own + *l + c; }";
    for (in_spirv, in_c) in [(caller, callee), (callee, caller)] {
        let objects = [from_il(&rig, &compiled(in_spirv)).unwrap(), rig.source(in_c)];
        for object in objects.iter() {
            object.compile("", &[]).unwrap();
        }
        assert_eq!(
            answer(&rig, &Program::link(&rig.context, "", &objects.each_ref()).unwrap()),
            42
        );
    }
}

#[test]
fn junk_and_missing_capabilities_are_refused() {
    let rig = Rig::default();
    let il = compiled(INCREMENT);
    for bad in [&il[..il.len() - 4], &il[..21], INCREMENT.as_bytes()] {
        refused(from_il(&rig, bad), CL_INVALID_VALUE);
    }
    refused(
        from_il(&rig, &run_tool("spirv-as", &[], &format!("OpCapability Shader\n{PREAMBLE}"))),
        CL_INVALID_VALUE,
    );
    rig.message_with("Shader");
}

#[test]
fn contraction_stays_off_in_an_imported_function() {
    let rig = Rig::default();
    let compile = |il: Vec<u8>| {
        let program = from_il(&rig, &il).unwrap();
        program.compile("", &[]).unwrap();
        program
    };
    let assemble = |text: &str| compile(run_tool("spirv-as", &["--target-env", "spv1.0"], text));
    let types = "%float = OpTypeFloat 32  %unary = OpTypeFunction %float %float";
    let library = assemble(&format!(
        "{} OpDecorate %error LinkageAttributes \"error\" Export
        {types}  %rounded = OpConstant %float 0x1.002p0
        %error = OpFunction %float None %unary  %x = OpFunctionParameter %float  %start = OpLabel
        %square = OpFMul %float %x %x  %rest = OpFSub %float %square %rounded
        OpReturnValue %rest  OpFunctionEnd",
        PREAMBLE.split("OpEntryPoint").next().unwrap()
    ));
    let error_with = |mode: &str| {
        let caller = assemble(&format!(
            "{PREAMBLE} {mode} OpDecorate %error LinkageAttributes \"error\" Import
            {types}  %void = OpTypeVoid  %pointer = OpTypePointer CrossWorkgroup %float
            %signature = OpTypeFunction %void %pointer
            %error = OpFunction %float None %unary  %x = OpFunctionParameter %float  OpFunctionEnd
            %k = OpFunction %void None %signature  %p = OpFunctionParameter %pointer
            %start = OpLabel
            %value = OpLoad %float %p  %result = OpFunctionCall %float %error %value
            OpStore %p %result  OpReturn  OpFunctionEnd"
        ));
        let program = Program::link(&rig.context, "", &[&caller, &library]).unwrap();
        let buffer = rig.upload(&[1.0 + 2f32.powi(-12)]);
        rig.launch(&program.kernel("k").unwrap(), &[&buffer], 1);
        rig.download::<f32>(&buffer)[0]
    };
    assert_eq!(
        [error_with("OpExecutionMode %k ContractionOff"), error_with("")],
        [0.0, 2f32.powi(-24)]
    );
}
