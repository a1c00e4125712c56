//! The shapes of a launch, and what the work-item functions say about them.

use crate::support::*;

/// Each work-item writes 29 numbers: the results of seven functions for each of four dimensions,
/// of which the last is out of range, and then `get_work_dim()`.
const IDENTITIES: &str = "kernel void k(global ulong *out) {
    size_t item = 0;
    for (int d = 2; d >= 0; d--)
        item = item * get_global_size(d) + get_global_id(d) - get_global_offset(d);
    out += item * 29;
    for (uint d = 0; d < 4; d++) {
        *out++ = get_global_id(d), *out++ = get_global_size(d), *out++ = get_global_offset(d);
        *out++ = get_local_id(d), *out++ = get_local_size(d),
        *out++ = get_group_id(d), *out++ = get_num_groups(d);
    }
    *out = get_work_dim();
}";

fn check_identities<const N: usize>(
    rig: &Rig,
    kernel: &Kernel,
    [global, local, offset]: [[usize; N]; 3],
) {
    let items: usize = global.iter().product();
    let got =
        rig.output::<usize, N>(kernel, items * 29, Range::new(global).local(local).offset(offset));
    for (item, got) in got.chunks(29).enumerate() {
        let (mut rest, mut expected) = (item, Vec::new());
        for axis in 0..4 {
            let (size, group, offset) =
                if axis < N { (global[axis], local[axis], offset[axis]) } else { (1, 1, 0) };
            let id = rest % size;
            expected.extend([
                id + offset,
                size,
                offset,
                id % group,
                group,
                id / group,
                size / group,
            ]);
            rest /= size;
        }
        expected.push(N);
        assert_eq!(got, expected, "work-item {item} of {global:?} in groups of {local:?}");
    }
}

#[test]
fn work_item_functions_describe_the_launch() {
    let rig = Rig::default();
    let kernel = rig.kernel(IDENTITIES);
    check_identities(&rig, &kernel, [[1], [1], [0]]);
    check_identities(&rig, &kernel, [[768], [256], [5]]);
    check_identities(&rig, &kernel, [[99], [33], [1 << 40]]);
    check_identities(&rig, &kernel, [[14, 15], [7, 5], [100, 200]]);
    check_identities(&rig, &kernel, [[6, 4, 15], [3, 4, 5], [1, 2, 3]]);
    check_identities(&rig, &kernel, [[1, 1, 128], [1, 1, 64], [0; 3]]);
}

#[test]
fn chosen_group_size_divides_any_range() {
    let rig = Rig::default();
    let kernel = rig.kernel(IDENTITIES);
    for global in [[1, 1, 1], [257, 1, 1], [1000, 3, 1], [1, 1009, 1], [30, 7, 11], [2, 2, 300]] {
        let got = rig.output::<usize, 3>(
            &kernel,
            global.iter().product::<usize>() * 29,
            Range::new(global),
        );
        let local = [got[4], got[11], got[18]];
        assert!(got.chunks(29).all(|item| [item[4], item[11], item[18]] == local), "{global:?}");
        check_identities(&rig, &kernel, [global, local, [0; 3]]);
    }
}

#[test]
fn every_item_of_a_large_range_runs_once() {
    let rig = Rig::default();
    same(&rig.output::<u32, 1>(&rig.kernel(INCREMENT), 1 << 21, 1 << 21), &vec![1; 1 << 21]);
}

#[test]
fn empty_range_runs_nothing_and_keeps_its_place() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    let buffer = rig.zeros::<u32>(4);
    let gate = rig.gate();
    kernel.set(0, &buffer).unwrap();
    let launch = rig.queue.after(&[&gate]).launch(&kernel, Range::new([4, 0])).unwrap();
    assert!(launch.status() > CL_COMPLETE);
    gate.complete();
    launch.wait().unwrap();
    enqueue!(rig.queue, clEnqueueTask(kernel.raw())).unwrap();
    assert_eq!(rig.download::<u32>(&buffer), [1, 0, 0, 0]);
}

#[test]
fn bad_ranges_are_refused() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    let buffer = rig.zeros::<u32>(4);
    kernel.set(0, &buffer).unwrap();
    let largest =
        kernel.group_info(rig.device, CL_KERNEL_WORK_GROUP_SIZE).unwrap().value::<usize>();
    let queue = || rig.queue.enqueue();
    refused(queue().launch(&kernel, Range::new([])), CL_INVALID_WORK_DIMENSION);
    refused(queue().launch(&kernel, Range::new([1; 4])), CL_INVALID_WORK_DIMENSION);
    refused(queue().launch(&kernel, Range::new([10]).local([4])), CL_INVALID_WORK_GROUP_SIZE);
    refused(queue().launch(&kernel, Range::new([4]).local([0])), CL_INVALID_WORK_GROUP_SIZE);
    refused(
        queue().launch(&kernel, Range::new([largest, 2]).local([largest, 2])),
        CL_INVALID_WORK_GROUP_SIZE,
    );
    refused(
        queue().launch(&kernel, Range::new([4]).offset([usize::MAX - 1])),
        CL_INVALID_GLOBAL_OFFSET,
    );
    refused(
        queue().launch(&kernel, Range::new([(1 << 32) + 4]).local([4])),
        CL_INVALID_GLOBAL_WORK_SIZE,
    );
    assert_eq!(rig.download::<u32>(&buffer), [0; 4]);
}

#[test]
fn required_group_size_is_enforced_and_may_be_the_devices_largest() {
    let rig = Rig::default();
    let largest = rig.device.info(CL_DEVICE_MAX_WORK_GROUP_SIZE).unwrap().value::<usize>();
    let kernel = rig.kernel(format!(
        "kernel __attribute__((reqd_work_group_size({largest}, 1, 1))) void k(global uint *out) {{
            local uint ids[{largest}];
            ids[get_local_id(0)] = get_local_id(0);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_local_id(0)] = ids[{largest} - 1 - get_local_id(0)];
        }}"
    ));
    let buffer = rig.zeros::<u32>(largest);
    let range = Range::new([largest]);
    rig.launch(&kernel, &[&buffer], range.local([largest]));
    same(&rig.download::<u32>(&buffer), &(0..largest as u32).rev().collect::<Vec<_>>());
    refused(
        rig.queue.enqueue().launch(&kernel, range.local([largest / 2])),
        CL_INVALID_WORK_GROUP_SIZE,
    );
}
