//! Agents and their instruction sets.

use std::ffi::c_void;
use std::iter;

use ochre_hsa_abi::*;

use super::queues::{MAX_QUEUES, SMALLEST_RING, largest_ring};
use super::runtime::Runtime;
use super::textures::has_images;
use super::{Out, Status, iterate};
use crate::device::{Arrangement, Board, Gpu, scheduler};

/// A handle is one of these bases plus a small number. The bases differ so that a handle of the
/// wrong kind is refused.
const FIRST_AGENT: u64 = 0xa6e0_0000;
const FIRST_ISA: u64 = 0x15a0_0000;
const LARGEST_WORKGROUP: u16 = 1024;
const LARGEST_GRID: hsa_dim3_t =
    hsa_dim3_t { x: i32::MAX as u32, y: u16::MAX as u32, z: u16::MAX as u32 };

#[derive(Clone, Copy)]
pub enum Agent {
    Cpu,
    Gpu(&'static Gpu),
}

impl Agent {
    pub fn from_node(runtime: &Runtime, node: u64) -> Option<Self> {
        match node.checked_sub(1) {
            None => Some(Self::Cpu),
            Some(index) => runtime.gpus.get(index as usize).copied().map(Self::Gpu),
        }
    }

    pub fn from_handle(runtime: &Runtime, agent: hsa_agent_t) -> Status<Self> {
        Self::from_node(runtime, agent.handle.wrapping_sub(FIRST_AGENT))
            .ok_or(HSA_STATUS_ERROR_INVALID_AGENT)
    }

    pub fn node(self) -> u32 {
        self.gpu().map_or(0, |gpu| gpu.board.node())
    }

    pub fn handle(self) -> hsa_agent_t {
        hsa_agent_t { handle: FIRST_AGENT + u64::from(self.node()) }
    }

    pub fn gpu(self) -> Option<&'static Gpu> {
        match self {
            Self::Cpu => None,
            Self::Gpu(gpu) => Some(gpu),
        }
    }

    pub fn gpu_from_handle(runtime: &Runtime, agent: hsa_agent_t) -> Status<&'static Gpu> {
        Self::from_handle(runtime, agent)?.gpu().ok_or(HSA_STATUS_ERROR_INVALID_AGENT)
    }
}

/// # Safety
/// `callback` must be safe to call with `data`.
pub unsafe fn hsa_iterate_agents(
    callback: hsa_iterate_callback_t<hsa_agent_t>,
    data: *mut c_void,
) -> Status {
    let agents = iter::once(Agent::Cpu).chain(Runtime::get()?.gpus.iter().copied().map(Agent::Gpu));
    // SAFETY: `callback` is safe to call with `data`.
    unsafe { iterate(agents.map(Agent::handle), callback, data) }
}

/// # Safety
/// `value` must be null, or have room for the attribute.
pub unsafe fn hsa_agent_get_info(
    agent: hsa_agent_t,
    attribute: hsa_agent_info_t,
    value: *mut c_void,
) -> Status {
    let runtime = Runtime::get()?;
    // SAFETY: `value` is null or has room for the attribute.
    let out = unsafe { Out::new(value) }?;
    let agent = Agent::from_handle(runtime, agent)?;
    match attribute {
        HSA_AGENT_INFO_NODE | HSA_AMD_AGENT_INFO_DRIVER_NODE_ID => out.put(agent.node()),
        HSA_AGENT_INFO_MACHINE_MODEL => out.put(HSA_MACHINE_MODEL_LARGE),
        HSA_AGENT_INFO_DEFAULT_FLOAT_ROUNDING_MODE
        | HSA_AGENT_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => {
            out.put(HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR)
        }
        HSA_AGENT_INFO_QUEUE_TYPE => out.put(HSA_QUEUE_TYPE_MULTI),
        HSA_AGENT_INFO_EXTENSIONS => out.put(extensions(agent.gpu().is_some())),
        HSA_AGENT_INFO_VERSION_MAJOR | HSA_AGENT_INFO_VERSION_MINOR => out.put(1u16),
        HSA_AMD_AGENT_INFO_CACHELINE_SIZE => out.put(Board::CACHE_LINE_BYTES),
        HSA_AMD_AGENT_INFO_DOMAIN | HSA_AMD_AGENT_INFO_ASIC_REVISION => out.put(0u32),
        _ => match agent {
            Agent::Cpu => cpu_info(attribute, out),
            Agent::Gpu(gpu) => gpu_info(runtime, gpu, attribute, out),
        },
    }
}

/// A bit for each extension.
pub(super) fn extensions(with_images: bool) -> [u8; 128] {
    std::array::from_fn(|byte| u8::from(with_images && byte == 0) << HSA_EXTENSION_IMAGES)
}

fn cpu_info(attribute: hsa_agent_info_t, out: Out<c_void>) -> Status {
    match attribute {
        HSA_AGENT_INFO_NAME | HSA_AGENT_INFO_VENDOR_NAME | HSA_AMD_AGENT_INFO_PRODUCT_NAME => {
            out.put_name("CPU")
        }
        HSA_AGENT_INFO_DEVICE => out.put(HSA_DEVICE_TYPE_CPU),
        HSA_AGENT_INFO_PROFILE => out.put(HSA_PROFILE_FULL),
        HSA_AGENT_INFO_FEATURE
        | HSA_AGENT_INFO_WAVEFRONT_SIZE
        | HSA_AGENT_INFO_QUEUES_MAX
        | HSA_AGENT_INFO_QUEUE_MIN_SIZE
        | HSA_AGENT_INFO_QUEUE_MAX_SIZE
        | HSA_AMD_AGENT_INFO_CHIP_ID
        | HSA_AMD_AGENT_INFO_BDFID => out.put(0u32),
        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT => out.put(scheduler::threads() as u32),
        HSA_AMD_AGENT_INFO_UUID => out.put(*b"CPU-XX\0"),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn gpu_info(runtime: &Runtime, gpu: &Gpu, attribute: hsa_agent_info_t, out: Out<c_void>) -> Status {
    let (board, processor) = (&gpu.board, gpu.board.processor);
    match attribute {
        HSA_AGENT_INFO_NAME => out.put_name(processor.name),
        HSA_AGENT_INFO_VENDOR_NAME => out.put_name("AMD"),
        HSA_AGENT_INFO_FEATURE => out.put(HSA_AGENT_FEATURE_KERNEL_DISPATCH),
        HSA_AGENT_INFO_DEVICE => out.put(HSA_DEVICE_TYPE_GPU),
        HSA_AGENT_INFO_PROFILE => out.put(HSA_PROFILE_BASE),
        HSA_AGENT_INFO_FAST_F16_OPERATION => out.put(true),
        HSA_AGENT_INFO_WAVEFRONT_SIZE => out.put(processor.wave_size),
        HSA_AGENT_INFO_WORKGROUP_MAX_DIM => out.put([LARGEST_WORKGROUP; 3]),
        HSA_AGENT_INFO_WORKGROUP_MAX_SIZE => out.put(u32::from(LARGEST_WORKGROUP)),
        HSA_AGENT_INFO_GRID_MAX_DIM => out.put(LARGEST_GRID),
        HSA_AGENT_INFO_GRID_MAX_SIZE => out.put(u32::MAX),
        HSA_AGENT_INFO_FBARRIER_MAX_SIZE => out.put(32u32),
        HSA_AGENT_INFO_QUEUES_MAX => out.put(MAX_QUEUES),
        HSA_AGENT_INFO_QUEUE_MIN_SIZE => out.put(SMALLEST_RING),
        HSA_AGENT_INFO_QUEUE_MAX_SIZE => out.put(largest_ring(gpu)),
        HSA_AGENT_INFO_CACHE_SIZE => out.put([Board::CACHE_BYTES, [0; 2]]),
        HSA_AGENT_INFO_ISA => out.put(isa(gpu)),
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES => {
            out.put(if has_images(processor) { 64u32 } else { 0 })
        }
        HSA_AMD_AGENT_INFO_CHIP_ID => out.put(board.device_id()),
        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT
        | HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT => out.put(board.compute_units()),
        HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY => out.put(Board::CLOCK_MHZ),
        HSA_AMD_AGENT_INFO_BDFID => out.put(board.location()),
        HSA_AMD_AGENT_INFO_MEMORY_WIDTH => out.put(Board::MEMORY_BUS_BITS),
        HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY => out.put(Board::MEMORY_CLOCK_MHZ),
        HSA_AMD_AGENT_INFO_PRODUCT_NAME => out.put_name(&board.product_name()),
        HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU => {
            out.put(processor.simds_per_compute_unit * processor.waves_per_simd)
        }
        HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU => out.put(processor.simds_per_compute_unit),
        HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES
        | HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE
        | HSA_AMD_AGENT_INFO_NUM_XCC => out.put(1u32),
        HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES | HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS => {
            out.put(false)
        }
        HSA_AMD_AGENT_INFO_UUID => {
            out.put_bytes(format!("GPU-{:016x}\0", board.unique_id()).as_bytes())
        }
        HSA_AMD_AGENT_INFO_MEMORY_AVAIL => out.put(runtime.blocks.free_vram(gpu)),
        HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY => out.put(Board::WALL_CLOCK_HZ),
        HSA_AMD_AGENT_INFO_NUM_SDMA_ENG => out.put(2u32),
        HSA_AMD_AGENT_INFO_DRIVER_UID => out.put(board.gpu_id()),
        HSA_AMD_AGENT_INFO_NEAREST_CPU => out.put(Agent::Cpu.handle()),
        HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES => out.put(
            u64::from(board.arrangement == Arrangement::Apu)
                << HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU,
        ),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn isa(gpu: &Gpu) -> hsa_isa_t {
    hsa_isa_t { handle: FIRST_ISA + gpu.board.index as u64 }
}

/// # Safety
/// `callback` must be safe to call with `data`.
pub unsafe fn hsa_agent_iterate_isas(
    agent: hsa_agent_t,
    callback: hsa_iterate_callback_t<hsa_isa_t>,
    data: *mut c_void,
) -> Status {
    let gpu = Agent::from_handle(Runtime::get()?, agent)?.gpu();
    // SAFETY: `callback` is safe to call with `data`.
    unsafe { iterate(gpu.map(isa), callback, data) }
}

/// # Safety
/// `value` must be null, or have room for the attribute.
pub unsafe fn hsa_isa_get_info_alt(
    isa: hsa_isa_t,
    attribute: hsa_isa_info_t,
    value: *mut c_void,
) -> Status {
    let gpu = Runtime::get()?.gpus.get(isa.handle.wrapping_sub(FIRST_ISA) as usize);
    let name = gpu.ok_or(HSA_STATUS_ERROR_INVALID_ISA)?.board.isa_name() + "\0";
    // SAFETY: `value` is null or has room for the attribute.
    let out = unsafe { Out::new(value) }?;
    match attribute {
        // The specification leaves the terminator out, and ROCr counts it.
        HSA_ISA_INFO_NAME_LENGTH => out.put(name.len() as u32),
        HSA_ISA_INFO_NAME => out.put_bytes(name.as_bytes()),
        HSA_ISA_INFO_MACHINE_MODELS => out.put([false, true]),
        HSA_ISA_INFO_PROFILES => out.put([true, false]),
        HSA_ISA_INFO_DEFAULT_FLOAT_ROUNDING_MODES
        | HSA_ISA_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => out.put([false, false, true]),
        HSA_ISA_INFO_FAST_F16_OPERATION => out.put(true),
        HSA_ISA_INFO_WORKGROUP_MAX_DIM => out.put([LARGEST_WORKGROUP; 3]),
        HSA_ISA_INFO_WORKGROUP_MAX_SIZE => out.put(u32::from(LARGEST_WORKGROUP)),
        HSA_ISA_INFO_GRID_MAX_DIM => out.put(LARGEST_GRID),
        HSA_ISA_INFO_GRID_MAX_SIZE => out.put(u64::MAX),
        HSA_ISA_INFO_FBARRIER_MAX_SIZE => out.put(32u32),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}
