//! The extensions and language features that the device offers. Both the device's queries and the
//! compiler's macros come from this table, so they cannot disagree.

/// The major and minor version of OpenCL, and of the newest OpenCL C.
pub const OPENCL_VERSION: [u32; 2] = [3, 1];

/// The largest global variable. It is bounded because code reaches its variables by 32-bit offsets.
pub const MAX_GLOBAL_VARIABLE_SIZE: usize = 256 << 20;

/// What kernels are compiled for unless they or an option ask for more, as with AMD's driver.
pub const DEFAULT_WORK_GROUP_SIZE: usize = 256;
pub const MAX_WORK_GROUP_SIZE: usize = 1024;

/// An OpenCL extension, or an optional feature of OpenCL C.
#[derive(Clone, Copy, Debug)]
pub struct Feature {
    pub name: &'static str,
    /// Major, minor and patch version.
    pub version: [u32; 3],
}

const fn extension(name: &'static str) -> Feature {
    Feature { name, version: [1, 0, 0] }
}

const fn language(name: &'static str) -> Feature {
    Feature { name, version: [3, 0, 0] }
}

/// `cl_intel_subgroups` is left out on purpose. OpenCV and CLBlast take it to mean that a sub-group
/// has 8 work-items, and would compute wrong results.
const EXTENSIONS: &[Feature] = &[
    extension("cl_amd_assembly_program"),
    extension("cl_amd_copy_buffer_p2p"),
    extension("cl_amd_device_attribute_query"),
    extension("cl_amd_media_ops"),
    extension("cl_amd_media_ops2"),
    Feature { name: "cl_ext_buffer_device_address", version: [1, 0, 2] },
    extension("cl_ext_cxx_for_opencl"),
    extension("cl_ext_float_atomics"),
    extension("cl_ext_immutable_memory_objects"),
    extension("cl_intel_required_subgroup_size"),
    Feature { name: "cl_intel_unified_shared_memory", version: [1, 1, 0] },
    extension("cl_khr_3d_image_writes"),
    extension("cl_khr_byte_addressable_store"),
    Feature { name: "cl_khr_command_buffer", version: [0, 9, 8] },
    Feature { name: "cl_khr_command_buffer_mutable_dispatch", version: [0, 9, 5] },
    extension("cl_khr_create_command_queue"),
    extension("cl_khr_depth_images"),
    extension("cl_khr_device_uuid"),
    extension("cl_khr_expect_assume"),
    extension("cl_khr_extended_bit_ops"),
    extension("cl_khr_extended_versioning"),
    extension("cl_khr_fp16"),
    extension("cl_khr_fp64"),
    extension("cl_khr_gl_event"),
    extension("cl_khr_gl_sharing"),
    extension("cl_khr_global_int32_base_atomics"),
    extension("cl_khr_global_int32_extended_atomics"),
    extension("cl_khr_icd"),
    extension("cl_khr_il_program"),
    extension("cl_khr_image2d_from_buffer"),
    extension("cl_khr_int64_base_atomics"),
    extension("cl_khr_int64_extended_atomics"),
    Feature { name: "cl_khr_integer_dot_product", version: [2, 0, 0] },
    extension("cl_khr_kernel_clock"),
    extension("cl_khr_local_int32_base_atomics"),
    extension("cl_khr_local_int32_extended_atomics"),
    extension("cl_khr_pci_bus_info"),
    extension("cl_khr_priority_hints"),
    extension("cl_khr_spirv_linkonce_odr"),
    extension("cl_khr_spirv_no_integer_wrap_decoration"),
    extension("cl_khr_spirv_queries"),
    extension("cl_khr_subgroup_ballot"),
    extension("cl_khr_subgroup_clustered_reduce"),
    extension("cl_khr_subgroup_extended_types"),
    extension("cl_khr_subgroup_non_uniform_arithmetic"),
    extension("cl_khr_subgroup_non_uniform_vote"),
    extension("cl_khr_subgroup_rotate"),
    extension("cl_khr_subgroup_shuffle"),
    extension("cl_khr_subgroup_shuffle_relative"),
    extension("cl_khr_subgroups"),
    extension("cl_khr_suggested_local_work_size"),
];

const LANGUAGE_FEATURES: &[Feature] = &[
    language("__opencl_c_3d_image_writes"),
    language("__opencl_c_atomic_order_acq_rel"),
    language("__opencl_c_atomic_order_seq_cst"),
    language("__opencl_c_atomic_scope_all_devices"),
    language("__opencl_c_atomic_scope_device"),
    language("__opencl_c_device_enqueue"),
    language("__opencl_c_ext_fp16_global_atomic_add"),
    language("__opencl_c_ext_fp16_global_atomic_load_store"),
    language("__opencl_c_ext_fp16_global_atomic_min_max"),
    language("__opencl_c_ext_fp16_local_atomic_add"),
    language("__opencl_c_ext_fp16_local_atomic_load_store"),
    language("__opencl_c_ext_fp16_local_atomic_min_max"),
    language("__opencl_c_ext_fp32_global_atomic_add"),
    language("__opencl_c_ext_fp32_global_atomic_min_max"),
    language("__opencl_c_ext_fp32_local_atomic_add"),
    language("__opencl_c_ext_fp32_local_atomic_min_max"),
    language("__opencl_c_ext_fp64_global_atomic_add"),
    language("__opencl_c_ext_fp64_global_atomic_min_max"),
    language("__opencl_c_ext_fp64_local_atomic_add"),
    language("__opencl_c_ext_fp64_local_atomic_min_max"),
    language("__opencl_c_fp64"),
    language("__opencl_c_generic_address_space"),
    language("__opencl_c_images"),
    language("__opencl_c_int64"),
    language("__opencl_c_integer_dot_product_input_4x8bit"),
    language("__opencl_c_integer_dot_product_input_4x8bit_packed"),
    language("__opencl_c_kernel_clock_scope_device"),
    language("__opencl_c_kernel_clock_scope_sub_group"),
    language("__opencl_c_kernel_clock_scope_work_group"),
    language("__opencl_c_pipes"),
    language("__opencl_c_program_scope_global_variables"),
    language("__opencl_c_read_write_images"),
    language("__opencl_c_subgroups"),
    language("__opencl_c_work_group_collective_functions"),
];

/// The extensions of a device with this processor (`gfx1030`).
pub fn extensions(_processor: &str) -> impl Iterator<Item = Feature> {
    EXTENSIONS.iter().copied()
}

/// The optional features of OpenCL C 3.0 on this processor.
pub fn language_features(_processor: &str) -> impl Iterator<Item = Feature> {
    LANGUAGE_FEATURES.iter().copied()
}

/// Whether the processor has the extension or language feature of this name.
pub fn has(processor: &str, name: &str) -> bool {
    extensions(processor).chain(language_features(processor)).any(|feature| feature.name == name)
}
