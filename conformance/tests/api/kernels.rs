//! Kernel objects: their queries and arguments.

use crate::support::*;

const MIXED: &str = "kernel __attribute__((reqd_work_group_size(8, 2, 1)))
    void mixed(global volatile int *out, constant float4 *restrict table,
        local uchar *scratch, const uint count) {
        local int own[100];
        own[get_local_id(0)] = scratch[get_local_id(1)] = table[0].x;
        barrier(CLK_LOCAL_MEM_FENCE);
        *out = own[count] + scratch[count];
    }";

#[test]
fn kernel_describes_itself() {
    let rig = Rig::default();
    let kernel = rig.kernel(MIXED);
    assert_eq!(kernel.info(CL_KERNEL_FUNCTION_NAME).unwrap().text(), "mixed");
    assert_eq!(kernel.info(CL_KERNEL_NUM_ARGS).unwrap().value::<u32>(), 4);
    assert_eq!(kernel.info(CL_KERNEL_CONTEXT).unwrap().handle(), rig.context.raw());
    assert_eq!(
        kernel.info(CL_KERNEL_ATTRIBUTES).unwrap().text().replace(' ', ""),
        "reqd_work_group_size(8,2,1)"
    );
    let group = |name| kernel.group_info(rig.device, name).unwrap();
    assert_eq!(group(CL_KERNEL_COMPILE_WORK_GROUP_SIZE).values::<usize>(), [8, 2, 1]);
    assert!(group(CL_KERNEL_WORK_GROUP_SIZE).value::<usize>() >= 16);
    let own = group(CL_KERNEL_LOCAL_MEM_SIZE).value::<u64>();
    assert!(own >= 400);
    kernel.set(2, &Local(1000)).unwrap();
    assert!(group(CL_KERNEL_LOCAL_MEM_SIZE).value::<u64>() >= own + 1000);
    refused(kernel.group_info(rig.device, CL_KERNEL_GLOBAL_WORK_SIZE), CL_INVALID_VALUE);
}

#[test]
fn kernel_describes_its_arguments() {
    let kernel = Rig::default().kernel_with(MIXED, "-cl-kernel-arg-info");
    let constant_and_restrict = CL_KERNEL_ARG_TYPE_CONST | CL_KERNEL_ARG_TYPE_RESTRICT;
    for (index, (name, kind, space, qualifiers)) in (0..).zip([
        ("out", "int*", CL_KERNEL_ARG_ADDRESS_GLOBAL, CL_KERNEL_ARG_TYPE_VOLATILE),
        ("table", "float4*", CL_KERNEL_ARG_ADDRESS_CONSTANT, constant_and_restrict),
        ("scratch", "uchar*", CL_KERNEL_ARG_ADDRESS_LOCAL, CL_KERNEL_ARG_TYPE_NONE),
        ("count", "uint", CL_KERNEL_ARG_ADDRESS_PRIVATE, CL_KERNEL_ARG_TYPE_NONE),
    ]) {
        let info = |query| kernel.argument_info(index, query).unwrap();
        assert_eq!(
            [info(CL_KERNEL_ARG_NAME).text(), info(CL_KERNEL_ARG_TYPE_NAME).text()],
            [name, kind]
        );
        assert_eq!(info(CL_KERNEL_ARG_ADDRESS_QUALIFIER).value::<u32>(), space, "{name}");
        assert_eq!(
            info(CL_KERNEL_ARG_TYPE_QUALIFIER).value::<u64>(),
            u64::from(qualifiers),
            "{name}"
        );
        assert_eq!(info(CL_KERNEL_ARG_ACCESS_QUALIFIER).value::<u32>(), CL_KERNEL_ARG_ACCESS_NONE);
    }
    refused(kernel.argument_info(4, CL_KERNEL_ARG_NAME), CL_INVALID_ARG_INDEX);
}

#[test]
fn bad_arguments_are_refused() {
    let rig = Rig::default();
    let kernel = rig.kernel(MIXED);
    let buffer = rig.zeros::<u32>(4);
    refused(kernel.set(4, &1u32), CL_INVALID_ARG_INDEX);
    refused(kernel.set(0, &1u32), CL_INVALID_ARG_SIZE);
    refused(kernel.set(2, &buffer), CL_INVALID_ARG_VALUE);
    refused(kernel.set(3, &1u64), CL_INVALID_ARG_SIZE);
    refused(kernel.set(3, &1u16), CL_INVALID_ARG_SIZE);
    refused(kernel.set(3, &Local(4)), CL_INVALID_ARG_VALUE);
    kernel.set_all(&[&buffer, &buffer, &Local(4)]).unwrap();
    refused(
        rig.queue.enqueue().launch(&kernel, Range::new([8, 2]).local([8, 2])),
        CL_INVALID_KERNEL_ARGS,
    );
}

#[test]
fn values_of_every_size_arrive_intact() {
    let rig = Rig::default();
    let kernel = rig.kernel(
        "typedef struct { char tag; long wide; short tail[3]; } Record;
        kernel void k(char a, global long *out, short b, Record c, uchar3 d, double e,
            int16 f, float g, uchar h) {
            long all[] = {a, b, c.tag, c.wide, c.tail[2], d.z, e, f.s0, f.sf, g, h};
            for (int i = 0; i < 11; i++) out[i] = all[i];
        }",
    );
    let out = rig.zeros::<i64>(11);
    let record = Value([3i64, -1 << 40, 5 << 32]);
    let triple = Value([0u8, 0, 6, 0]);
    let wide = Value(std::array::from_fn::<_, 16, _>(|lane| lane as i32 + 8));
    rig.launch(&kernel, &[&-1i8, &out, &-2i16, &record, &triple, &7f64, &wide, &9f32, &250u8], 1);
    assert_eq!(rig.download::<i64>(&out), [-1, -2, 3, -1 << 40, 5, 6, 7, 8, 23, 9, 250]);
}

#[test]
fn arguments_may_fill_the_advertised_size() {
    let rig = Rig::default();
    let count = rig.device.info(CL_DEVICE_MAX_PARAMETER_SIZE).unwrap().value::<u64>() / 8 - 1;
    let parameters: String = (0..count).map(|index| format!(", ulong a{index}")).collect();
    let stores: String = (0..count).map(|index| format!("out[{index}] = a{index};")).collect();
    let kernel = rig.kernel(format!("kernel void k(global ulong *out{parameters}) {{ {stores} }}"));
    let values: Vec<_> = (0..count).map(|index| !index).collect();
    for (index, value) in (1..).zip(&values) {
        kernel.set(index, value).unwrap();
    }
    same(&rig.output(&kernel, values.len(), 1), &values);
}

#[test]
fn null_buffer_arrives_as_a_null_pointer() {
    let rig = Rig::default();
    let kernel = rig.kernel(
        "kernel void k(global int *out, global int *a, constant int *b) { *out = !a + !b; }",
    );
    kernel.set(1, &Value(0usize)).unwrap();
    kernel.set(2, &Local(size_of::<cl_mem>())).unwrap();
    assert_eq!(rig.output::<i32, 1>(&kernel, 1, 1), [2]);
}

#[test]
fn launch_keeps_the_arguments_that_it_was_enqueued_with() {
    let rig = Rig::default();
    let kernel = rig.kernel(APPEND);
    let buffer = rig.zeros::<u32>(1);
    let gate = rig.gate();
    rig.queue.after(&[&gate]).marker().unwrap();
    for digit in 1..=5u32 {
        rig.launch(&kernel, &[&buffer, &digit], 1);
    }
    kernel.set_all(&[&rig.zeros::<u32>(1), &0u32]).unwrap();
    gate.complete();
    assert_eq!(rig.download::<u32>(&buffer), [appended(1..=5)]);
}

#[test]
fn duplicate_starts_with_the_same_arguments_and_goes_its_own_way() {
    let rig = Rig::default();
    let kernel = rig.kernel(APPEND);
    let buffer = rig.zeros::<u32>(1);
    kernel.set_all(&[&buffer, &1u32]).unwrap();
    let duplicate = kernel.duplicate().unwrap();
    kernel.set(1, &2u32).unwrap();
    for kernel in [&kernel, &duplicate] {
        rig.queue.enqueue().launch(kernel, 1).unwrap();
    }
    assert_eq!(rig.download::<u32>(&buffer), [appended([2, 1])]);
}

#[test]
fn local_arguments_are_aligned_and_apart() {
    let rig = Rig::default();
    let kernel = rig.kernel(
        "kernel void k(global int *out, local volatile char *a,
             local volatile long16 *b, local volatile short *c) {
            local volatile char own[3];
            own[2] = 1, a[0] = 2, a[4] = 3, b[0] = (long16)4, c[0] = 5;
            out[0] = own[2], out[1] = a[0], out[2] = a[4],
            out[3] = b[0].s0 + b[0].sf, out[4] = c[0];
            out[5] = (size_t)b % sizeof *b;
        }",
    );
    let out = rig.zeros::<i32>(6);
    rig.launch(&kernel, &[&out, &Local(5), &Local(128), &Local(2)], 1);
    assert_eq!(rig.download::<i32>(&out), [1, 2, 3, 8, 5, 0]);
}

#[test]
fn all_local_memory_is_usable_and_more_is_refused() {
    let rig = Rig::default();
    let size = rig.device.info(CL_DEVICE_LOCAL_MEM_SIZE).unwrap().value::<usize>();
    let kernel = rig.kernel(
        "kernel void k(global uint *out, local uint *all, uint count) {
            for (uint i = get_local_id(0); i < count; i += 64) all[i] = i;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_local_id(0)] = all[count - 1 - get_local_id(0)];
        }",
    );
    let out = rig.zeros::<u32>(64);
    let count = size as u32 / 4;
    let range = Range::new([64]).local([64]);
    rig.launch(&kernel, &[&out, &Local(size), &count], range);
    same(&rig.download::<u32>(&out), &(count - 64..count).rev().collect::<Vec<_>>());
    for too_much in [size + 1, 1 << 32, usize::MAX] {
        // Either call may be the one that refuses.
        let launch = || {
            kernel.set(1, &Local(too_much))?;
            rig.queue.enqueue().launch(&kernel, range)
        };
        refused(launch(), CL_OUT_OF_RESOURCES);
    }
}
