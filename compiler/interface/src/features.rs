//! The one table of what the device offers. Device queries and the compiler's macros both come from it.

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

const EXTENSIONS: &[Feature] = &[
    extension("cl_khr_byte_addressable_store"),
    extension("cl_khr_fp64"),
    extension("cl_khr_global_int32_base_atomics"),
    extension("cl_khr_global_int32_extended_atomics"),
    extension("cl_khr_icd"),
    extension("cl_khr_int64_base_atomics"),
    extension("cl_khr_int64_extended_atomics"),
    extension("cl_khr_local_int32_base_atomics"),
    extension("cl_khr_local_int32_extended_atomics"),
];

const LANGUAGE_FEATURES: &[Feature] = &[language("__opencl_c_fp64"), language("__opencl_c_int64")];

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
