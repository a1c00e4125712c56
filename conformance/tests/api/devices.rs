//! Platforms, devices and their queries.

use crate::support::*;

fn names_with_versions(info: Info) -> Vec<String> {
    let name = |entry: &[u8; 68]| {
        std::ffi::CStr::from_bytes_until_nul(&entry[4..]).unwrap().to_str().unwrap().into()
    };
    info.values::<u8>().as_chunks().0.iter().map(name).collect()
}

#[test]
fn platform_is_a_full_profile_icd() {
    let platform = Platform::first();
    let text = |name| platform.info(name).unwrap().text();
    assert_eq!(text(CL_PLATFORM_NAME), "Ochre");
    assert_eq!(text(CL_PLATFORM_PROFILE), "FULL_PROFILE");
    let version = platform.info(CL_PLATFORM_NUMERIC_VERSION).unwrap().value::<u32>();
    assert!(text(CL_PLATFORM_VERSION).starts_with(&format!("OpenCL 3.{} ", version >> 12 & 0x3ff)));
    assert_eq!(version >> 22, 3);
    let extensions =
        names_with_versions(platform.info(CL_PLATFORM_EXTENSIONS_WITH_VERSION).unwrap());
    assert_eq!(text(CL_PLATFORM_EXTENSIONS).split_whitespace().collect::<Vec<_>>(), extensions);
    assert!(extensions.iter().any(|name| name == "cl_khr_icd"));
    refused(platform.info(CL_DEVICE_NAME), CL_INVALID_VALUE);
}

#[test]
fn devices_are_listed_by_type() {
    let platform = Platform::first();
    let device = platform.devices(CL_DEVICE_TYPE_ALL).unwrap()[0];
    assert_eq!(platform.devices(CL_DEVICE_TYPE_DEFAULT).unwrap(), [device]);
    assert!(
        platform.devices(device.info(CL_DEVICE_TYPE).unwrap().value()).unwrap().contains(&device)
    );
    refused(platform.devices(CL_DEVICE_TYPE_ACCELERATOR), CL_DEVICE_NOT_FOUND);
    refused(platform.devices(0), CL_INVALID_DEVICE_TYPE);
    refused(platform.devices(1 << 20), CL_INVALID_DEVICE_TYPE);
    let mut handle = null_mut();
    refused(
        call!(clGetDeviceIDs(platform.raw(), CL_DEVICE_TYPE_ALL, 0, &mut handle, null_mut())),
        CL_INVALID_VALUE,
    );
    refused(
        call!(clGetDeviceIDs(platform.raw(), CL_DEVICE_TYPE_ALL, 1, null_mut(), null_mut())),
        CL_INVALID_VALUE,
    );
}

#[test]
fn every_core_device_query_is_answered() {
    let device = Rig::default().device;
    // Within this range, 0x1033 belongs to `cl_khr_fp16`, and 0x105f is not a core query.
    let core =
        (CL_DEVICE_TYPE..=CL_DEVICE_PIPE_SUPPORT).filter(|name| ![0x1033, 0x105f].contains(name));
    let unassigned = 0x106a..=0x106e;
    for name in core.filter(|name| !unassigned.contains(name)) {
        assert_eq!(device.info(name).map(drop), Ok(()), "query {name:#x}");
    }
    refused(device.info(0), CL_INVALID_VALUE);
}

#[test]
fn limits_reach_the_full_profile() {
    let device = Rig::default().device;
    let wide = |name| device.info(name).unwrap().value::<u64>();
    let narrow = |name| device.info(name).unwrap().value::<u32>();
    let least_allocation = (wide(CL_DEVICE_GLOBAL_MEM_SIZE) / 4).clamp(32 << 20, 1 << 30);
    assert!(
        (least_allocation..=wide(CL_DEVICE_GLOBAL_MEM_SIZE))
            .contains(&wide(CL_DEVICE_MAX_MEM_ALLOC_SIZE))
    );
    assert!(wide(CL_DEVICE_MAX_PARAMETER_SIZE) >= 1024);
    assert!(wide(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE) >= 64 << 10);
    assert!(wide(CL_DEVICE_LOCAL_MEM_SIZE) >= 32 << 10);
    assert!(wide(CL_DEVICE_PRINTF_BUFFER_SIZE) >= 1 << 20);
    assert!(narrow(CL_DEVICE_MAX_CONSTANT_ARGS) >= 8);
    assert!(narrow(CL_DEVICE_MEM_BASE_ADDR_ALIGN) >= 1024);
    assert_eq!(device.info(CL_DEVICE_MAX_WORK_ITEM_SIZES).unwrap().values::<usize>().len(), 3);
    let required = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
    assert_eq!(wide(CL_DEVICE_SINGLE_FP_CONFIG) & required, required);
    assert_ne!(wide(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES) & CL_QUEUE_PROFILING_ENABLE, 0);
    assert_eq!(
        [CL_DEVICE_AVAILABLE, CL_DEVICE_COMPILER_AVAILABLE, CL_DEVICE_LINKER_AVAILABLE].map(narrow),
        [1; 3]
    );
}

#[test]
fn device_says_who_made_it_and_claims_no_certificate() {
    let device = Rig::default().device;
    assert_eq!(device.info(CL_DEVICE_VENDOR).unwrap().text(), "Advanced Micro Devices, Inc.");
    assert_eq!(device.info(CL_DEVICE_VENDOR_ID).unwrap().value::<u32>(), 0x1002);
    assert_eq!(device.info(CL_DEVICE_PLATFORM).unwrap().handle(), Platform::first().raw());
    assert_eq!(
        device.info(CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED).unwrap().text(),
        "v0000-01-01-00"
    );
    assert!(device.name().starts_with("gfx"));
}

#[test]
fn advertised_language_features_are_the_compilers_macros() {
    let rig = Rig::default();
    let features = names_with_versions(rig.device.info(CL_DEVICE_OPENCL_C_FEATURES).unwrap());
    let checks: String =
        features.iter().map(|name| format!("#ifndef {name}\n#error {name}\n#endif\n")).collect();
    let source = checks + "kernel void k(global int *p) { *p = __OPENCL_C_VERSION__; }";
    assert_eq!(answer(&rig, &rig.program(source, "-cl-std=CL3.0")), 300);
    let extensions =
        names_with_versions(rig.device.info(CL_DEVICE_EXTENSIONS_WITH_VERSION).unwrap());
    let listed = rig.device.info(CL_DEVICE_EXTENSIONS).unwrap().text();
    assert_eq!(listed.split_whitespace().collect::<Vec<_>>(), extensions);
}

#[test]
fn query_refuses_too_little_room_and_leaves_spare_room_alone() {
    let device = Rig::default().device.raw();
    let (mut room, mut size) = ([0xaau8; 16], 0);
    let place = room.as_mut_ptr().cast();
    refused(
        call!(clGetDeviceInfo(device, CL_DEVICE_ADDRESS_BITS, 3, place, null_mut())),
        CL_INVALID_VALUE,
    );
    call!(clGetDeviceInfo(device, CL_DEVICE_ADDRESS_BITS, 16, place, &mut size)).unwrap();
    assert_eq!((size, &room[..5]), (4, &[64, 0, 0, 0, 0xaa][..]));
}

#[test]
fn root_device_is_neither_counted_nor_divided() {
    let device = Rig::default().device;
    for _ in 0..3 {
        call!(clReleaseDevice(device.raw())).unwrap();
    }
    call!(clRetainDevice(device.raw())).unwrap();
    assert_eq!(device.info(CL_DEVICE_REFERENCE_COUNT).unwrap().value::<u32>(), 1);
    let equally = [CL_DEVICE_PARTITION_EQUALLY, 1, 0];
    let mut count = 0;
    refused(
        call!(clCreateSubDevices(device.raw(), equally.as_ptr(), 0, null_mut(), &mut count)),
        CL_INVALID_VALUE,
    );
}

#[test]
fn absent_features_give_the_specifications_errors() {
    let rig = Rig::default();
    let context = rig.context.raw();
    refused(
        create!(clCreateProgramWithBuiltInKernels(context, 1, &rig.device.raw(), c"k".as_ptr())),
        CL_INVALID_VALUE,
    );
    extern "C" fn nothing(_: *mut std::ffi::c_void) {}
    let native = rig.queue.enqueue().submit(|queue, count, events, event| {
        // SAFETY: the function takes no arguments.
        unsafe {
            clEnqueueNativeKernel(
                queue,
                Some(nothing),
                null_mut(),
                0,
                0,
                null(),
                null(),
                count,
                events,
                event,
            )
        }
    });
    refused(native, CL_INVALID_OPERATION);
    let platform = Platform::first().raw();
    // SAFETY: the name is a C string.
    let unknown = unsafe { clGetExtensionFunctionAddressForPlatform(platform, c"clNone".as_ptr()) };
    assert!(unknown.is_null());
}

/// The whole answer is the total and the largest block, in KiB. Applications written for AMD's
/// driver often leave room for the first alone.
#[test]
fn free_memory_query_fills_room_for_one_value_or_two() {
    let device = Rig::default().device;
    let name = CL_DEVICE_GLOBAL_FREE_MEMORY_AMD;
    assert_eq!(device.info(name).unwrap().values::<usize>().len(), 2);
    let mut room = [usize::MAX; 2];
    let place = room.as_mut_ptr().cast();
    refused(call!(clGetDeviceInfo(device.raw(), name, 4, place, null_mut())), CL_INVALID_VALUE);
    call!(clGetDeviceInfo(device.raw(), name, 8, place, null_mut())).unwrap();
    let total = device.info(CL_DEVICE_GLOBAL_MEM_SIZE).unwrap().value::<usize>();
    assert!((1..=total >> 10).contains(&room[0]), "{room:?}");
    assert_eq!(room[1], usize::MAX);
}
