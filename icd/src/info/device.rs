//! Device queries of the core specification.

use std::ffi::CString;
use std::sync::LazyLock;

use ochre_compiler_interface::family;
use ochre_compiler_interface::features::{self, Feature};
use ochre_icd_macros::entry_point;
use ochre_runtime::device::Gpu;
use ochre_runtime::error::Result;
use ochre_runtime::{limits, settings};

use super::{Answer, extensions, platform};
use crate::api::{self, queue, svm};
use crate::cl::*;
use crate::handle;

const FLOAT_CONFIG: cl_device_fp_config = CL_FP_DENORM
    | CL_FP_INF_NAN
    | CL_FP_ROUND_TO_NEAREST
    | CL_FP_ROUND_TO_ZERO
    | CL_FP_ROUND_TO_INF
    | CL_FP_FMA;
const LANGUAGE_VERSIONS: [[u32; 3]; 6] =
    [[1, 0, 0], [1, 1, 0], [1, 2, 0], [2, 0, 0], [3, 0, 0], [3, 1, 0]];
/// Images and samplers are plain arguments, so only the room for arguments limits their number.
const MAX_POINTER_ARGUMENTS: cl_uint = 128;

#[entry_point(clGetDeviceInfo)]
pub fn query(device: cl_device_id, name: cl_device_info) -> Result<Answer> {
    let device = handle::device(device)?;
    // Applications ask these of every device while choosing one, so they start nothing.
    Ok(match name {
        CL_DEVICE_TYPE => Answer::ulong(api::platform::type_of(device)),
        CL_DEVICE_NAME => Answer::text(device.name()?),
        CL_DEVICE_VENDOR => Answer::text(platform::AMD),
        CL_DEVICE_VENDOR_ID => Answer::uint(0x1002),
        CL_DEVICE_PLATFORM => Answer::size(handle::platform().expose_provenance()),
        CL_DEVICE_PROFILE => Answer::text("FULL_PROFILE"),
        CL_DEVICE_VERSION => Answer::text(platform::opencl_version()),
        CL_DEVICE_NUMERIC_VERSION => Answer::version(platform::OPENCL_VERSION),
        CL_DRIVER_VERSION => Answer::text(platform::driver_version()),
        CL_DEVICE_AVAILABLE => Answer::boolean(device.gpu().is_ok_and(|gpu| !gpu.is_lost())),
        _ => {
            let gpu = device.gpu()?;
            let groups = [
                compute,
                language,
                spirv,
                memory,
                images,
                pipes_and_queues,
                absent,
                extensions::query,
            ];
            return groups
                .iter()
                .find_map(|group| group(gpu, name))
                .map_or_else(|| Answer::unknown(name), Ok);
        }
    })
}

fn compute(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    let wave_size = gpu.properties.wave_size as usize;
    let group_size = settings::get().max_work_group_size;
    let has_sub_groups = gpu.has("__opencl_c_subgroups");
    Some(match name {
        CL_DEVICE_MAX_COMPUTE_UNITS => Answer::uint(
            (gpu.properties.compute_units / extensions::units_per_processor(gpu)).max(1),
        ),
        CL_DEVICE_MAX_CLOCK_FREQUENCY => Answer::uint(gpu.properties.clock_mhz),
        CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => Answer::uint(3),
        CL_DEVICE_MAX_WORK_ITEM_SIZES => Answer::list(&[limits::MAX_WORK_GROUP_SIZE; 3]),
        CL_DEVICE_MAX_WORK_GROUP_SIZE => Answer::size(group_size),
        CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => Answer::size(wave_size),
        CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT => Answer::boolean(true),
        CL_DEVICE_MAX_NUM_SUB_GROUPS => {
            Answer::uint(if has_sub_groups { group_size.div_ceil(wave_size) } else { 0 } as u32)
        }
        CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS => Answer::boolean(has_sub_groups),
        CL_DEVICE_EXECUTION_CAPABILITIES => Answer::ulong(CL_EXEC_KERNEL),
        CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => Answer::ulong(queue::SUPPORTED_FLAGS),
        CL_DEVICE_PROFILING_TIMER_RESOLUTION => {
            Answer::size(gpu.clock_resolution().as_nanos() as usize)
        }
        CL_DEVICE_MAX_PARAMETER_SIZE => Answer::size(limits::MAX_PARAMETER_SIZE),
        CL_DEVICE_PRINTF_BUFFER_SIZE => Answer::size(limits::PRINTF_BUFFER_SIZE),
        CL_DEVICE_PREFERRED_INTEROP_USER_SYNC => Answer::boolean(true),
        CL_DEVICE_REFERENCE_COUNT => Answer::uint(1),
        CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED => Answer::text("v0000-01-01-00"),
        _ => return None,
    })
}

fn language(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    let with = |feature, value: u64| if gpu.has(feature) { value } else { 0 };
    let atomics = CL_DEVICE_ATOMIC_ORDER_RELAXED
        | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP
        | with("__opencl_c_atomic_order_acq_rel", CL_DEVICE_ATOMIC_ORDER_ACQ_REL)
        | with("__opencl_c_atomic_order_seq_cst", CL_DEVICE_ATOMIC_ORDER_SEQ_CST)
        | with("__opencl_c_atomic_scope_device", CL_DEVICE_ATOMIC_SCOPE_DEVICE)
        | with("__opencl_c_atomic_scope_all_devices", CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES);
    Some(match name {
        CL_DEVICE_COMPILER_AVAILABLE | CL_DEVICE_LINKER_AVAILABLE => Answer::boolean(true),
        CL_DEVICE_OPENCL_C_VERSION => Answer::text("OpenCL C 1.2 Ochre"),
        CL_DEVICE_OPENCL_C_NUMERIC_VERSION_KHR => Answer::version([1, 2, 0]),
        CL_DEVICE_OPENCL_C_ALL_VERSIONS => Answer::names_with_versions(
            LANGUAGE_VERSIONS.map(|version| Feature { name: "OpenCL C", version }),
        ),
        CL_DEVICE_OPENCL_C_FEATURES => {
            Answer::names_with_versions(features::language_features(gpu.processor()))
        }
        CL_DEVICE_EXTENSIONS => Answer::names(features::extensions(gpu.processor())),
        CL_DEVICE_EXTENSIONS_WITH_VERSION => {
            Answer::names_with_versions(features::extensions(gpu.processor()))
        }
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR | CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR => {
            Answer::uint(4)
        }
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT | CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT => {
            Answer::uint(2)
        }
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF | CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF => {
            Answer::uint(with("cl_khr_fp16", 2) as u32)
        }
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_INT
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE => Answer::uint(1),
        CL_DEVICE_HALF_FP_CONFIG => Answer::ulong(with("cl_khr_fp16", FLOAT_CONFIG)),
        CL_DEVICE_SINGLE_FP_CONFIG => {
            Answer::ulong(FLOAT_CONFIG | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
        }
        CL_DEVICE_DOUBLE_FP_CONFIG => Answer::ulong(FLOAT_CONFIG),
        CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES => Answer::ulong(atomics),
        CL_DEVICE_ATOMIC_FENCE_CAPABILITIES => Answer::ulong(
            atomics | CL_DEVICE_ATOMIC_ORDER_ACQ_REL | CL_DEVICE_ATOMIC_SCOPE_WORK_ITEM,
        ),
        CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT => {
            Answer::boolean(gpu.has("__opencl_c_work_group_collective_functions"))
        }
        CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT => {
            Answer::boolean(gpu.has("__opencl_c_generic_address_space"))
        }
        CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE | CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE => {
            Answer::ulong(with(
                "__opencl_c_program_scope_global_variables",
                limits::MAX_GLOBAL_VARIABLE_SIZE as u64,
            ))
        }
        _ => return None,
    })
}

fn spirv(_: &Gpu, name: cl_device_info) -> Option<Answer> {
    static INSTRUCTION_SETS: LazyLock<Vec<CString>> =
        LazyLock::new(|| c_strings(ochre_spirv::INSTRUCTION_SETS));
    static EXTENSIONS: LazyLock<Vec<CString>> =
        LazyLock::new(|| c_strings(ochre_spirv::EXTENSIONS));
    let pointers = |names: &[CString]| {
        Answer::list(
            &names.iter().map(|name| name.as_ptr().expose_provenance()).collect::<Vec<_>>(),
        )
    };
    let minors = 0..=ochre_spirv::NEWEST_MINOR_VERSION;
    Some(match name {
        CL_DEVICE_IL_VERSION => Answer::text(
            minors.map(|minor| format!("SPIR-V_1.{minor}")).collect::<Vec<_>>().join(" "),
        ),
        CL_DEVICE_ILS_WITH_VERSION => Answer::names_with_versions(
            minors.map(|minor| Feature { name: "SPIR-V", version: [1, minor, 0] }),
        ),
        CL_DEVICE_SPIRV_EXTENDED_INSTRUCTION_SETS_KHR => pointers(&INSTRUCTION_SETS),
        CL_DEVICE_SPIRV_EXTENSIONS_KHR => pointers(&EXTENSIONS),
        CL_DEVICE_SPIRV_CAPABILITIES_KHR => Answer::list(
            &ochre_spirv::CAPABILITIES
                .iter()
                .map(|capability| *capability as u32)
                .collect::<Vec<_>>(),
        ),
        _ => return None,
    })
}

fn c_strings(names: &[&str]) -> Vec<CString> {
    names.iter().filter_map(|name| CString::new(*name).ok()).collect()
}

fn memory(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    let properties = &gpu.properties;
    Some(match name {
        CL_DEVICE_ADDRESS_BITS => Answer::uint(64),
        CL_DEVICE_ENDIAN_LITTLE => Answer::boolean(true),
        CL_DEVICE_GLOBAL_MEM_SIZE => Answer::size(gpu.global_memory_size()),
        CL_DEVICE_MAX_MEM_ALLOC_SIZE | CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE => {
            Answer::size(gpu.max_allocation())
        }
        CL_DEVICE_MAX_CONSTANT_ARGS => Answer::uint(8),
        CL_DEVICE_GLOBAL_MEM_CACHE_TYPE => Answer::uint(CL_READ_WRITE_CACHE),
        CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE => Answer::uint(properties.cache_line_size.max(64)),
        CL_DEVICE_GLOBAL_MEM_CACHE_SIZE => Answer::ulong(properties.cache_sizes[0].into()),
        CL_DEVICE_LOCAL_MEM_TYPE => Answer::uint(CL_LOCAL),
        CL_DEVICE_LOCAL_MEM_SIZE => Answer::size(gpu.local_memory_size()),
        CL_DEVICE_MEM_BASE_ADDR_ALIGN => Answer::uint(8 * limits::BUFFER_ALIGNMENT as u32),
        CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE => Answer::uint(limits::BUFFER_ALIGNMENT as u32),
        CL_DEVICE_ERROR_CORRECTION_SUPPORT => {
            Answer::boolean(properties.target.contains("sramecc+"))
        }
        CL_DEVICE_HOST_UNIFIED_MEMORY => Answer::boolean(properties.is_apu),
        CL_DEVICE_SVM_CAPABILITIES => Answer::ulong(svm::capabilities(gpu)),
        // Zero means the type's natural alignment.
        CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT
        | CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT
        | CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT => Answer::uint(0),
        _ => return None,
    })
}

fn images(gpu: &Gpu, name: cl_device_info) -> Option<Answer> {
    let size = |limit| Answer::size(if gpu.has("__opencl_c_images") { limit } else { 0 });
    let count = |feature, count| Answer::uint(if gpu.has(feature) { count } else { 0 });
    Some(match name {
        CL_DEVICE_IMAGE_SUPPORT => Answer::boolean(gpu.has("__opencl_c_images")),
        CL_DEVICE_IMAGE2D_MAX_WIDTH | CL_DEVICE_IMAGE2D_MAX_HEIGHT => {
            size(limits::MAX_IMAGE_2D_SIZE)
        }
        CL_DEVICE_IMAGE3D_MAX_WIDTH
        | CL_DEVICE_IMAGE3D_MAX_HEIGHT
        | CL_DEVICE_IMAGE3D_MAX_DEPTH => size(limits::MAX_IMAGE_3D_SIZE),
        CL_DEVICE_IMAGE_MAX_BUFFER_SIZE => size(limits::MAX_IMAGE_BUFFER_PIXELS),
        CL_DEVICE_IMAGE_MAX_ARRAY_SIZE => size(limits::MAX_IMAGE_LAYERS),
        CL_DEVICE_MAX_READ_IMAGE_ARGS | CL_DEVICE_MAX_WRITE_IMAGE_ARGS | CL_DEVICE_MAX_SAMPLERS => {
            count("__opencl_c_images", MAX_POINTER_ARGUMENTS)
        }
        CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS => {
            count("__opencl_c_read_write_images", MAX_POINTER_ARGUMENTS)
        }
        // In pixels. Any alignment works, but texture units then need a copy of the image.
        CL_DEVICE_IMAGE_PITCH_ALIGNMENT | CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT => {
            count("cl_khr_image2d_from_buffer", if gpu.has_texture_units { 256 } else { 1 })
        }
        _ => return None,
    })
}

fn pipes_and_queues(_: &Gpu, name: cl_device_info) -> Option<Answer> {
    Some(match name {
        CL_DEVICE_PIPE_SUPPORT => Answer::boolean(true),
        // A reservation takes no room, so there is no real limit.
        CL_DEVICE_MAX_PIPE_ARGS | CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS => {
            Answer::uint(MAX_POINTER_ARGUMENTS)
        }
        CL_DEVICE_PIPE_MAX_PACKET_SIZE => Answer::uint(limits::MAX_PIPE_PACKET_SIZE),
        CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES => {
            Answer::ulong(CL_DEVICE_QUEUE_SUPPORTED | CL_DEVICE_QUEUE_REPLACEABLE_DEFAULT)
        }
        CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES => Answer::ulong(queue::SUPPORTED_FLAGS),
        CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE => {
            Answer::uint(limits::PREFERRED_DEVICE_QUEUE_SIZE as _)
        }
        CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE => Answer::uint(limits::MAX_DEVICE_QUEUE_SIZE as _),
        CL_DEVICE_MAX_ON_DEVICE_QUEUES => Answer::uint(family::MOST_QUEUES as _),
        CL_DEVICE_MAX_ON_DEVICE_EVENTS => Answer::uint(family::MOST_EVENTS as _),
        _ => return None,
    })
}

/// The answers that say that an optional feature is missing.
fn absent(_: &Gpu, name: cl_device_info) -> Option<Answer> {
    Some(match name {
        CL_DEVICE_PARTITION_MAX_SUB_DEVICES => Answer::uint(0),
        CL_DEVICE_PARTITION_AFFINITY_DOMAIN => Answer::ulong(0),
        CL_DEVICE_PARENT_DEVICE | CL_DEVICE_PARTITION_PROPERTIES | CL_DEVICE_PARTITION_TYPE => {
            Answer::size(0)
        }
        CL_DEVICE_BUILT_IN_KERNELS => Answer::text(""),
        CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION => Answer::none(),
        _ => return None,
    })
}
