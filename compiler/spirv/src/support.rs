//! What Ochre accepts, and the check that a module stays within it.

use std::collections::{BTreeMap, HashMap};

use spirv::Capability::{self, *};
use spirv::{AddressingModel, Decoration, MemoryModel, Op};

use crate::{Result, words};

/// Ochre takes SPIR-V from 1.0 up to this minor version.
pub const NEWEST_MINOR_VERSION: u32 = 6;

pub const CAPABILITIES: &[Capability] = &[
    Addresses,
    AtomicFloat16AddEXT,
    AtomicFloat16MinMaxEXT,
    AtomicFloat32AddEXT,
    AtomicFloat32MinMaxEXT,
    AtomicFloat64AddEXT,
    AtomicFloat64MinMaxEXT,
    BitInstructions,
    DeviceEnqueue,
    DotProduct,
    DotProductInput4x8Bit,
    DotProductInput4x8BitPacked,
    ExpectAssumeKHR,
    Float16,
    Float16Buffer,
    Float64,
    GenericPointer,
    GroupNonUniform,
    GroupNonUniformArithmetic,
    GroupNonUniformBallot,
    GroupNonUniformClustered,
    GroupNonUniformRotateKHR,
    GroupNonUniformShuffle,
    GroupNonUniformShuffleRelative,
    GroupNonUniformVote,
    GroupUniformArithmeticKHR,
    Groups,
    Image1D,
    ImageBasic,
    ImageBuffer,
    ImageReadWrite,
    Int16,
    Int64,
    Int64Atomics,
    Int8,
    Kernel,
    Linkage,
    LiteralSampler,
    Pipes,
    Sampled1D,
    SampledBuffer,
    ShaderClockKHR,
    SubgroupBufferBlockIOINTEL,
    SubgroupDispatch,
    SubgroupShuffleINTEL,
    UniformDecoration,
    Vector16,
    // These only bring hints, which the translator drops.
    CacheControlsINTEL,
    FPFastMathModeINTEL,
    FPGALoopControlsALTERA,
    KernelAttributesINTEL,
    MemoryAccessAliasingINTEL,
    OptNoneEXT,
    RegisterLimitsINTEL,
    RuntimeAlignedAttributeALTERA,
    SubgroupBufferPrefetchINTEL,
    UnstructuredLoopControlsINTEL,
];

pub const EXTENSIONS: &[&str] = &[
    "SPV_EXT_optnone",
    "SPV_EXT_shader_atomic_float16_add",
    "SPV_EXT_shader_atomic_float_add",
    "SPV_EXT_shader_atomic_float_min_max",
    "SPV_INTEL_cache_controls",
    "SPV_INTEL_fp_fast_math_mode",
    "SPV_INTEL_fpga_loop_controls",
    "SPV_INTEL_kernel_attributes",
    "SPV_INTEL_maximum_registers",
    "SPV_INTEL_memory_access_aliasing",
    "SPV_INTEL_optnone",
    "SPV_INTEL_runtime_aligned",
    "SPV_INTEL_subgroup_buffer_prefetch",
    "SPV_INTEL_subgroups",
    "SPV_INTEL_unstructured_loop_controls",
    "SPV_KHR_bit_instructions",
    "SPV_KHR_expect_assume",
    "SPV_KHR_integer_dot_product",
    "SPV_KHR_linkonce_odr",
    "SPV_KHR_no_integer_wrap_decoration",
    "SPV_KHR_non_semantic_info",
    "SPV_KHR_shader_clock",
    "SPV_KHR_subgroup_rotate",
    "SPV_KHR_uniform_group_instructions",
];

/// Debug information, under any of its names, is accepted too, and dropped.
pub const INSTRUCTION_SETS: &[&str] = &["OpenCL.std"];

pub struct Summary {
    /// The size in bytes of each specialisation constant, by its id.
    pub constant_sizes: BTreeMap<u32, usize>,
}

/// Checks what can be known without translating: the framing, the version, the capabilities and the
/// memory model.
pub fn check(bytes: &[u8]) -> Result<Summary> {
    let words = words::read(bytes)?;
    let [_, minor, major, _] = words[1].to_le_bytes();
    if major != 1 || u32::from(minor) > NEWEST_MINOR_VERSION {
        refuse!("it is version {major}.{minor}, and Ochre takes 1.0 to 1.{NEWEST_MINOR_VERSION}");
    }
    let (mut widths, mut constant_ids, mut constant_sizes) =
        (HashMap::new(), HashMap::new(), BTreeMap::new());
    let (mut has_memory_model, mut in_function) = (false, false);
    words::for_each_instruction(&words, |op, mut operands| {
        match op {
            Op::Capability => match operands.enumerant(Capability::from_u32)? {
                capability if CAPABILITIES.contains(&capability) => {}
                capability => refuse!("the device lacks the capability {capability:?}"),
            },
            Op::MemoryModel => {
                let addressing = operands.enumerant(AddressingModel::from_u32)?;
                let memory = operands.enumerant(MemoryModel::from_u32)?;
                if (addressing, memory) != (AddressingModel::Physical64, MemoryModel::OpenCL) {
                    refuse!("it is {addressing:?} {memory:?}, and the device is Physical64 OpenCL");
                }
                has_memory_model = true;
            }
            Op::Decorate => {
                if let [target, decoration, id] = *operands.0
                    && decoration == Decoration::SpecId as u32
                {
                    constant_ids.insert(target, id);
                }
            }
            Op::TypeInt | Op::TypeFloat => {
                widths.insert(operands.word()?, operands.word()?);
            }
            Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse => {
                let size = widths.get(&operands.word()?).map_or(1, |&bits| bits as usize / 8);
                if let Some(&id) = constant_ids.get(&operands.word()?) {
                    constant_sizes.insert(id, size);
                }
            }
            Op::Function | Op::FunctionEnd => in_function = op == Op::Function,
            _ => {}
        }
        Ok(())
    })?;
    if !has_memory_model || in_function {
        refuse!("it is cut short");
    }
    Ok(Summary { constant_sizes })
}
