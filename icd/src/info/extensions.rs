//! Device queries that extensions add.

use ochre_compiler_interface::Target;
use ochre_runtime::device::Gpu;
use ochre_runtime::{installation, limits, settings};
use opencl_sys::*;

use super::Answer;
use crate::api::{mutable_dispatch, queue};
use crate::handle;

const LOCAL_MEMORY_BANKS: cl_uint = 32;
/// Bits in one memory channel, and the bytes that go to it in a row.
const CHANNEL_BITS: cl_uint = 32;
const CHANNEL_INTERLEAVE: cl_uint = 256;
const TOPOLOGY_TYPE_PCIE_AMD: u8 = 1;
const CL_DEVICE_MAX_REAL_TIME_COMPUTE_QUEUES_AMD: cl_device_info = 0x404D;
const CL_DEVICE_MAX_REAL_TIME_COMPUTE_UNITS_AMD: cl_device_info = 0x404E;
const CL_DEVICE_NUM_P2P_DEVICES_AMD: cl_device_info = 0x4088;
const CL_DEVICE_P2P_DEVICES_AMD: cl_device_info = 0x4089;
const CL_DEVICE_SINGLE_FP_ATOMIC_CAPABILITIES_EXT: cl_device_info = 0x4231;
const CL_DEVICE_DOUBLE_FP_ATOMIC_CAPABILITIES_EXT: cl_device_info = 0x4232;
const CL_DEVICE_HALF_FP_ATOMIC_CAPABILITIES_EXT: cl_device_info = 0x4233;

/// From gfx10, a work-group runs on a pair of compute units, and AMD's driver counts the pairs.
pub(super) fn units_per_processor(gpu: &Gpu) -> u32 {
    if gpu.version[0] >= 10 { 2 } else { 1 }
}

/// The devices with which this one can copy directly.
fn peers_of(gpu: &Gpu) -> Vec<&'static Gpu> {
    let gpus = handle::devices().filter_map(|device| device.gpu().ok());
    gpus.filter(|other| gpu.is_peer_of(other)).collect()
}

pub(super) fn query(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    type Group = fn(&Gpu, cl_device_info) -> Option<Answer>;
    let groups: [(&str, Group); 10] = [
        ("cl_intel_unified_shared_memory", unified_memory),
        ("cl_khr_command_buffer", command_buffer),
        ("cl_amd_device_attribute_query", amd_attributes),
        ("cl_khr_device_uuid", uuid),
        ("cl_khr_kernel_clock", kernel_clock),
        ("cl_khr_pci_bus_info", pci_bus),
        ("cl_khr_integer_dot_product", dot_product),
        ("cl_ext_float_atomics", float_atomics),
        ("cl_ext_cxx_for_opencl", cxx),
        ("cl_intel_required_subgroup_size", sub_group_sizes),
    ];
    groups.iter().find_map(|(extension, group)| group(gpu, name).filter(|_| gpu.has(extension)))
}

/// The bus, device and function.
fn pci_address(gpu: &Gpu) -> [u8; 3] {
    let [_, _, bus, slot] = gpu.properties.pci_location.to_be_bytes();
    [bus, slot >> 3, slot & 7]
}

fn amd_attributes(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    let (properties, [major, minor, _]) = (&gpu.properties, gpu.version);
    Some(match name {
        CL_DEVICE_BOARD_NAME_AMD => Answer::text(&properties.product_name),
        CL_DEVICE_PCIE_ID_AMD => Answer::uint(properties.chip_id),
        CL_DEVICE_TOPOLOGY_AMD => {
            let mut topology = [0; 24];
            topology[0] = TOPOLOGY_TYPE_PCIE_AMD;
            topology[21..].copy_from_slice(&pci_address(gpu));
            Answer::list(&topology)
        }
        CL_DEVICE_GFXIP_MAJOR_AMD => Answer::uint(major),
        CL_DEVICE_GFXIP_MINOR_AMD => Answer::uint(minor),
        CL_DEVICE_WAVEFRONT_WIDTH_AMD => Answer::uint(properties.wave_size),
        CL_DEVICE_SIMD_PER_COMPUTE_UNIT_AMD => {
            Answer::uint(properties.simds_per_compute_unit * units_per_processor(gpu))
        }
        CL_DEVICE_SIMD_WIDTH_AMD => Answer::uint(if major >= 10 { 32 } else { 16 }),
        CL_DEVICE_SIMD_INSTRUCTION_WIDTH_AMD => Answer::uint(1),
        CL_DEVICE_NUM_P2P_DEVICES_AMD => Answer::uint(peers_of(gpu).len() as u32),
        CL_DEVICE_P2P_DEVICES_AMD => Answer::devices(&peers_of(gpu)),
        CL_DEVICE_GLOBAL_FREE_MEMORY_AMD => {
            let free = gpu.free_memory();
            Answer::OneOrTwoSizes([free, free.min(gpu.max_allocation())].map(|bytes| bytes >> 10))
        }
        CL_DEVICE_GLOBAL_MEM_CHANNELS_AMD => {
            Answer::uint(properties.memory_bus_bits / CHANNEL_BITS)
        }
        CL_DEVICE_GLOBAL_MEM_CHANNEL_BANKS_AMD => Answer::uint(4),
        CL_DEVICE_GLOBAL_MEM_CHANNEL_BANK_WIDTH_AMD => Answer::uint(CHANNEL_INTERLEAVE),
        CL_DEVICE_LOCAL_MEM_SIZE_PER_COMPUTE_UNIT_AMD => {
            Answer::uint(gpu.local_memory_size() as u32)
        }
        CL_DEVICE_LOCAL_MEM_BANKS_AMD => Answer::uint(LOCAL_MEMORY_BANKS),
        CL_DEVICE_THREAD_TRACE_SUPPORTED_AMD => Answer::boolean(false),
        CL_DEVICE_AVAILABLE_ASYNC_QUEUES_AMD => Answer::uint(limits::RINGS_PER_PRIORITY as u32),
        CL_DEVICE_MAX_REAL_TIME_COMPUTE_QUEUES_AMD | CL_DEVICE_MAX_REAL_TIME_COMPUTE_UNITS_AMD => {
            Answer::uint(0)
        }
        CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_AMD => {
            Answer::size(settings::get().max_work_group_size)
        }
        CL_DEVICE_MAX_WORK_GROUP_SIZE_AMD => Answer::size(limits::MAX_WORK_GROUP_SIZE),
        // The size of the scalar cache.
        CL_DEVICE_PREFERRED_CONSTANT_BUFFER_SIZE_AMD => Answer::size(16 << 10),
        CL_DEVICE_PROFILING_TIMER_OFFSET_AMD => {
            let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
            Answer::ulong((since_epoch.as_nanos() as u64).saturating_sub(gpu.now()))
        }
        _ => return None,
    })
}

fn uuid(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    Some(match name {
        // The PCI address, as Mesa gives it, so that a device can be matched with its Vulkan and
        // OpenGL selves.
        CL_DEVICE_UUID_KHR => {
            let [bus, device, function] = pci_address(gpu).map(u32::from);
            Answer::list(&[gpu.properties.pci_domain, bus, device, function])
        }
        CL_DRIVER_UUID_KHR => {
            let id = b"Ochre"
                .iter()
                .chain(installation::compiler_build_id().unwrap_or_default())
                .copied();
            Answer::Bytes(id.chain(std::iter::repeat(0)).take(CL_UUID_SIZE_KHR).collect())
        }
        CL_DEVICE_LUID_VALID_KHR => Answer::boolean(false),
        CL_DEVICE_LUID_KHR => Answer::list(&[0u8; CL_LUID_SIZE_KHR]),
        CL_DEVICE_NODE_MASK_KHR => Answer::uint(0),
        _ => return None,
    })
}

fn command_buffer(_: &Gpu, name: cl_device_info) -> Option<Answer> {
    Some(Answer::ulong(match name {
        CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR => {
            CL_COMMAND_BUFFER_CAPABILITY_KERNEL_PRINTF_KHR
                | CL_COMMAND_BUFFER_CAPABILITY_DEVICE_SIDE_ENQUEUE_KHR
                | CL_COMMAND_BUFFER_CAPABILITY_SIMULTANEOUS_USE_KHR
        }
        CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR => mutable_dispatch::ALL_FIELDS,
        CL_DEVICE_COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR => queue::SUPPORTED_FLAGS,
        CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR => 0,
        _ => return None,
    }))
}

fn unified_memory(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    let in_host_memory =
        CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL | CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ACCESS_INTEL;
    let atomics = CL_UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL
        | CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ATOMIC_ACCESS_INTEL;
    Some(Answer::ulong(match name {
        CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL => {
            CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL | CL_UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL
        }
        CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL
        | CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL
        | CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL => {
            in_host_memory | if gpu.has_host_atomics() { atomics } else { 0 }
        }
        CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL => 0,
        _ => return None,
    }))
}

fn kernel_clock(_: &Gpu, name: cl_device_info) -> Option<Answer> {
    let scopes = CL_DEVICE_KERNEL_CLOCK_SCOPE_DEVICE_KHR
        | CL_DEVICE_KERNEL_CLOCK_SCOPE_WORK_GROUP_KHR
        | CL_DEVICE_KERNEL_CLOCK_SCOPE_SUB_GROUP_KHR;
    (name == CL_DEVICE_KERNEL_CLOCK_CAPABILITIES_KHR).then(|| Answer::ulong(scopes))
}

fn pci_bus(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    let [bus, device, function] = pci_address(gpu).map(u32::from);
    (name == CL_DEVICE_PCI_BUS_INFO_KHR)
        .then(|| Answer::list(&[gpu.properties.pci_domain, bus, device, function]))
}

#[allow(non_upper_case_globals, reason = "the specification's names")]
fn dot_product(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    Some(match name {
        CL_DEVICE_INTEGER_DOT_PRODUCT_CAPABILITIES_KHR => Answer::ulong(
            CL_DEVICE_INTEGER_DOT_PRODUCT_INPUT_4x8BIT_PACKED_KHR
                | CL_DEVICE_INTEGER_DOT_PRODUCT_INPUT_4x8BIT_KHR,
        ),
        CL_DEVICE_INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_8BIT_KHR
        | CL_DEVICE_INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_4x8BIT_PACKED_KHR => {
            let is_native = matches!(
                gpu.version,
                [9, 0, 6 | 8 | 10] | [9, 4 | 5, _] | [10, 1, 1 | 2] | [10, 3, _] | [(11..), _, _]
            );
            // Signed, unsigned and mixed; then the same with saturation.
            Answer::list(
                &[is_native, is_native, false, is_native, is_native, false].map(cl_bool::from),
            )
        }
        _ => return None,
    })
}

fn float_atomics(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    let width = match name {
        CL_DEVICE_HALF_FP_ATOMIC_CAPABILITIES_EXT => 16,
        CL_DEVICE_SINGLE_FP_ATOMIC_CAPABILITIES_EXT => 32,
        CL_DEVICE_DOUBLE_FP_ATOMIC_CAPABILITIES_EXT => 64,
        _ => return None,
    };
    // Each with its bit in `cl_device_fp_atomic_capabilities_ext`.
    let operations = [
        ("global_atomic_load_store", 1 << 0),
        ("global_atomic_add", 1 << 1),
        ("global_atomic_min_max", 1 << 2),
        ("local_atomic_load_store", 1 << 16),
        ("local_atomic_add", 1 << 17),
        ("local_atomic_min_max", 1 << 18),
    ];
    let offered = operations
        .iter()
        .filter(|(operation, _)| gpu.has(&format!("__opencl_c_ext_fp{width}_{operation}")));
    Some(Answer::ulong(offered.map(|(_, capability)| capability).sum()))
}

/// This is the version that plain `-cl-std=CLC++` chooses. 2021 would not fit in a `cl_version`.
fn cxx(_: &Gpu, name: cl_device_info) -> Option<Answer> {
    (name == CL_DEVICE_CXX_FOR_OPENCL_NUMERIC_VERSION_EXT).then(|| Answer::version([1, 0, 0]))
}

fn sub_group_sizes(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    if name != CL_DEVICE_SUB_GROUP_SIZES_INTEL {
        return None;
    }
    let sizes = gpu.processor().parse::<Target>().ok()?.wave_sizes();
    Some(Answer::list(&sizes.iter().map(|&size| size as usize).collect::<Vec<_>>()))
}
