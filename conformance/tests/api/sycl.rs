//! The SPIR-V that DPC++ makes from SYCL, and the calls of its runtime.

use ochre_conformance::spirv::Producer;

use crate::pointers::{allocate_on_device, free, read_words};
use crate::spirv::{PREAMBLE, built, run_tool};
use crate::support::*;

const ITEMS: usize = 128;

/// Runs one group on a body that sets `r` from `i`, its id, and from `in`, which counts up from
/// 1000. `reference` takes an id and the size of a sub-group.
#[track_caller]
fn assert_computes(declaration: &str, body: &str, reference: impl Fn(usize, usize) -> usize) {
    let source = format!(
        "__attribute__((overloadable, convergent)) {declaration};
        kernel void k(global uint *out, global uint *in) {{
            uint i = get_local_id(0), r = 0, first = i - get_sub_group_local_id();
            {body}
            out[i] = r;
        }}"
    );
    let il = Producer::Translator.compile(&source, "-cl-std=CL2.0").unwrap();
    let rig = Rig::default();
    for options in ["", "-mwavefrontsize64"] {
        let program = Program::from_il(&rig.context, &il).unwrap();
        assert_eq!(program.build(options), Ok(()), "{}", program.log(rig.device));
        let kernel = program.kernel("k").unwrap();
        let multiple = kernel.group_info(rig.device, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE);
        let wave = multiple.unwrap().value();
        let out = rig.zeros::<u32>(ITEMS);
        let input = rig.upload(&(1000..2000).collect::<Vec<u32>>());
        rig.launch(&kernel, &[&out, &input], Range::new([ITEMS]).local([ITEMS]));
        let expected: Vec<_> = (0..ITEMS).map(|id| reference(id, wave) as u32).collect();
        assert_eq!(rig.download::<u32>(&out), expected, "{body} with {options:?}");
    }
}

#[test]
fn intels_shuffles_move_values_between_lanes() {
    assert_computes(
        "ulong intel_sub_group_shuffle(ulong, uint)",
        "r = intel_sub_group_shuffle((ulong)i << 32, i * 7 % get_max_sub_group_size()) >> 32;",
        |id, wave| id / wave * wave + id * 7 % wave,
    );
    assert_computes(
        "float2 intel_sub_group_shuffle_xor(float2, uint)",
        "r = intel_sub_group_shuffle_xor((float2)(0, i), 5).y;",
        |id, _| id ^ 5,
    );
    assert_computes(
        "uint intel_sub_group_shuffle_down(uint, uint, uint)",
        "r = intel_sub_group_shuffle_down(i, 1000 + i, i % 3);",
        |id, wave| if id % wave + id % 3 < wave { id + id % 3 } else { 1000 + id + id % 3 - wave },
    );
    assert_computes(
        "ushort intel_sub_group_shuffle_up(ushort, ushort, uint)",
        "r = intel_sub_group_shuffle_up(1000 + i, i, 9);",
        |id, wave| if id % wave >= 9 { id - 9 } else { 1000 + id + wave - 9 },
    );
}

#[test]
fn intels_blocks_are_interleaved_by_lane() {
    assert_computes(
        "uint4 intel_sub_group_block_read4(const global uint *)",
        "r = intel_sub_group_block_read4(in + first).w;",
        |id, wave| 1000 + id + 3 * wave,
    );
    assert_computes(
        "void intel_sub_group_block_write_us2(global ushort *, ushort2)",
        "intel_sub_group_block_write_us2((global ushort *)(in + first), (ushort2)(0, i));
        barrier(CLK_GLOBAL_MEM_FENCE);
        r = ((global ushort *)(in + first))[get_max_sub_group_size() + i - first];",
        |id, _| id,
    );
}

#[test]
fn a_work_group_combines_values_in_every_way() {
    assert_computes(
        "uint work_group_scan_exclusive_mul(uint)",
        "r = work_group_scan_exclusive_mul(i % 16 ? 1 : 3);",
        |id, _| 3usize.pow(id.div_ceil(16) as u32),
    );
    assert_computes(
        "float work_group_reduce_mul(float)",
        "r = work_group_reduce_mul(i % 32 ? 1 : 2);",
        |_, _| 16,
    );
    assert_computes(
        "uint work_group_scan_inclusive_xor(uint)",
        "r = work_group_scan_inclusive_xor(i * i);",
        |id, _| (0..=id).fold(0, |all, id| all ^ (id * id)),
    );
    assert_computes(
        "int work_group_scan_exclusive_logical_and(int)",
        "r = work_group_scan_exclusive_logical_and(i != 70) != 0;",
        |id, _| (id <= 70).into(),
    );
    assert_computes(
        "uchar work_group_reduce_add(uchar)",
        "r = work_group_reduce_add((uchar)i);",
        |_, _| (0..ITEMS).sum::<usize>() % 256,
    );
}

#[test]
fn hints_are_dropped_and_llvms_intrinsics_are_supplied() {
    let text = format!(
        r#"OpCapability MemoryAccessAliasingINTEL
        OpCapability FPFastMathModeINTEL
        OpCapability OptNoneINTEL
        OpCapability UnstructuredLoopControlsINTEL
        {PREAMBLE}
        %domain = OpAliasDomainDeclINTEL
        %scope = OpAliasScopeDeclINTEL %domain
        %scopes = OpAliasScopeListDeclINTEL %scope
        OpDecorate %is_class LinkageAttributes "llvm.is.fpclass.f32" Import
        %void = OpTypeVoid
        %bool = OpTypeBool
        %int = OpTypeInt 32 0
        %float = OpTypeFloat 32
        %global = OpTypePointer CrossWorkgroup %int
        %private = OpTypePointer Function %int
        %signature = OpTypeFunction %void %global
        %test = OpTypeFunction %bool %float %int
        %four = OpConstant %int 4
        %plus_zero = OpConstant %int 64
        %is_class = OpFunction %bool None %test
        %number = OpFunctionParameter %float
        %classes = OpFunctionParameter %int
        OpFunctionEnd
        %k = OpFunction %void OptNoneINTEL %signature
        %out = OpFunctionParameter %global
        %entry = OpLabel
        %variable = OpVariable %private Function
        %bits = OpLoad %int %out Aligned|NoAliasINTELMask 4 %scopes
        %value = OpBitcast %float %bits
        %is_zero = OpFunctionCall %bool %is_class %value %plus_zero
        %result = OpSelect %int %is_zero %plus_zero %four
        OpStore %variable %result
        OpCopyMemorySized %out %variable %four Aligned|AliasScopeINTELMask 4 %scopes
        OpLoopControlINTEL 1
        OpBranch %end
        %end = OpLabel
        OpReturn
        OpFunctionEnd"#
    );
    let rig = Rig::default();
    let program = Program::from_il(&rig.context, &run_tool("spirv-as", &[], &text)).unwrap();
    assert_eq!(answer(&rig, &built(&rig, program)), 64);
}

#[test]
fn a_buffer_is_read_into_a_device_allocation_and_written_from_one() {
    let rig = Rig::default();
    for count in [24, 300_000] {
        let (words, size) = ((0..count as u32).collect::<Vec<_>>(), 4 * count);
        let (from, to) = (rig.upload(&words), rig.zeros::<u32>(count));
        let pointer = allocate_on_device(&rig, rig.device, size).unwrap();
        enqueue!(rig.queue, clEnqueueReadBuffer(from.raw(), CL_FALSE, 0, size, pointer)).unwrap();
        enqueue!(rig.queue, clEnqueueWriteBuffer(to.raw(), CL_FALSE, 0, size, pointer)).unwrap();
        same(&read_words(&rig.queue, pointer, count), &words);
        same(&rig.download::<u32>(&to), &words);
        free(&rig, pointer).unwrap();
    }
}
