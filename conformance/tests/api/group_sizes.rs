//! The sizes that kernels require of their sub-groups, and work-groups beyond the default.

use crate::spirv::{PREAMBLE, built, run_tool};
use crate::support::*;

fn sub_group_query(rig: &Rig, kernel: &Kernel, name: u32) -> usize {
    let (mut answer, device) = (usize::MAX, rig.device.raw());
    let place = (&raw mut answer).cast();
    call!(clGetKernelSubGroupInfo(kernel.raw(), device, name, 0, null(), 8, place, null_mut()))
        .unwrap();
    answer
}

fn sub_group_sizes(rig: &Rig) -> Vec<usize> {
    rig.device.info(CL_DEVICE_SUB_GROUP_SIZES_INTEL).unwrap().values()
}

#[test]
fn kernels_of_each_sub_group_size_share_functions_and_variables() {
    let rig = Rig::default();
    let sizes = sub_group_sizes(&rig);
    assert!(rig.device.has_extension("cl_intel_required_subgroup_size") && sizes.contains(&64));
    let mut source = String::from(
        "global uint launches;
        __attribute__((noinline)) uint lanes(void) { return sub_group_reduce_add(1u); }
        void work(global uint *out) {
            uint earlier = work_group_broadcast(get_local_id(0) ? 0 : launches++, 0);
            out[get_local_id(0)] = 1000 * earlier + lanes();
        }
        kernel void any(global uint *out) { work(out); }",
    );
    for size in &sizes {
        source += &format!(
            "__attribute__((intel_reqd_sub_group_size({size})))
            kernel void k{size}(global uint *out) {{ work(out); }}"
        );
    }
    for options in ["", "-cl-opt-disable -g", "-mwavefrontsize64"] {
        let binary = rig.program(&source, &format!("-cl-std=CL3.0 {options}")).binaries().unwrap();
        let program = Program::from_binary(&rig.context, rig.device, &binary[0]).unwrap();
        let program = built(&rig, program);
        let default = if options.contains("64") { 64 } else { sizes[0] };
        let required = sizes.iter().map(|&size| (format!("k{size}"), size, size));
        for (earlier, (name, size, reported)) in
            required.chain([("any".into(), default, 0)]).enumerate()
        {
            let kernel = program.kernel(&name).unwrap();
            let got = rig.output::<u32, 1>(&kernel, 128, Range::new([128]).local([128]));
            assert_eq!(got, [(1000 * earlier + size) as u32; 128], "{name} with {options:?}");
            let query = CL_KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL;
            assert_eq!(sub_group_query(&rig, &kernel, query), reported);
        }
    }
}

#[test]
fn a_sub_group_size_that_the_gpu_lacks_fails_the_build() {
    let source = "__attribute__((intel_reqd_sub_group_size(16))) kernel void narrow() {}";
    let log = failed_build(&Rig::default(), source, "");
    assert!(log.contains("'narrow' requires sub-groups of 16") && log.contains("64"), "{log}");
}

#[test]
fn a_required_number_of_sub_groups_is_chosen_and_checked() {
    let rig = Rig::default();
    let requiring = |count: u32| {
        let text = format!(
            "OpCapability SubgroupDispatch\n{PREAMBLE}
            OpExecutionMode %k SubgroupSize 64
            OpExecutionMode %k SubgroupsPerWorkgroup {count}
            OpDecorate %count BuiltIn NumSubgroups
            %void = OpTypeVoid\n%int = OpTypeInt 32 0
            %global = OpTypePointer CrossWorkgroup %int\n%input = OpTypePointer Input %int
            %count = OpVariable %input Input\n%signature = OpTypeFunction %void %global
            %k = OpFunction %void None %signature\n%out = OpFunctionParameter %global
            %entry = OpLabel
            %number = OpLoad %int %count\nOpStore %out %number\nOpReturn\nOpFunctionEnd"
        );
        Program::from_il(&rig.context, &run_tool("spirv-as", &[], &text)).unwrap()
    };
    refused(requiring(17).build(""), CL_BUILD_PROGRAM_FAILURE);
    let kernel = built(&rig, requiring(5)).kernel("k").unwrap();
    assert_eq!(sub_group_query(&rig, &kernel, CL_KERNEL_COMPILE_NUM_SUB_GROUPS), 5);
    assert_eq!(rig.output::<u32, 1>(&kernel, 1, 640), [5]);
    assert_eq!(rig.output::<u32, 1>(&kernel, 1, Range::new([257]).local([257])), [5]);
    let out = rig.zeros::<u32>(1);
    kernel.set(0, &out).unwrap();
    let too_few = rig.queue.enqueue().launch(&kernel, Range::new([256]).local([256]));
    refused(too_few, CL_INVALID_WORK_GROUP_SIZE);
    rig.message_with("`k` requires 5 sub-groups of 64");
}

const REVERSE: &str = "kernel void k(global uint *out) {
    local uint ids[1024];
    ids[get_local_id(0)] = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_local_id(0)] = ids[get_local_size(0) - 1 - get_local_id(0)];
}";

#[test]
fn the_refusal_of_a_large_group_names_the_setting() {
    let rig = Rig::default();
    let (kernel, out) = (rig.kernel(REVERSE), rig.zeros::<u32>(512));
    kernel.set(0, &out).unwrap();
    let launch = rig.queue.enqueue().launch(&kernel, Range::new([512]).local([512]));
    refused(launch, CL_INVALID_WORK_GROUP_SIZE);
    rig.message_with("set GPU_MAX_WORKGROUP_SIZE=512");
}

#[test]
fn the_setting_allows_large_groups_as_far_as_the_hardware_does() {
    // The cache now holds this source, built for the default size.
    Rig::default().kernel(REVERSE);
    isolated(&[("GPU_MAX_WORKGROUP_SIZE", "4096")], || {
        let rig = Rig::default();
        assert_eq!(rig.device.info(CL_DEVICE_MAX_WORK_GROUP_SIZE).unwrap().value::<usize>(), 1024);
        // Applications' own caches go by this.
        assert!(rig.device.info(CL_DRIVER_VERSION).unwrap().text().contains("groups of 1024"));
        let got =
            rig.output::<u32, 1>(&rig.kernel(REVERSE), 1024, Range::new([1024]).local([1024]));
        same(&got, &(0..1024).rev().collect::<Vec<_>>());
    });
}
