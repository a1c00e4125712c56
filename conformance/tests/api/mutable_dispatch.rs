//! `cl_khr_command_buffer_mutable_dispatch`.

use std::ffi::c_void;

use crate::support::*;

const ADD: &str = "kernel void k(global int *p, int n) { p[get_global_id(0)] += n; }";

struct Recorded {
    commands: CommandBuffer,
    launch: *mut c_void,
}

impl Recorded {
    /// One launch of two work-items.
    fn new(rig: &Rig, kernel: &Kernel, fields: u64) -> Self {
        let commands =
            CommandBuffer::with_flags(&rig.queue, CL_COMMAND_BUFFER_MUTABLE_KHR).unwrap();
        let properties = [CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR, fields, 0];
        let mut launch = null_mut();
        call!(clCommandNDRangeKernelKHR(
            commands.raw(),
            null_mut(),
            properties.as_ptr(),
            kernel.raw(),
            1,
            null(),
            &2,
            null(),
            0,
            null(),
            null_mut(),
            &mut launch
        ))
        .unwrap();
        commands.finalize().unwrap();
        Self { commands, launch }
    }

    fn update(&self, arguments: &[(u32, &dyn Argument)], offset: Option<usize>) -> Result<()> {
        let describe = |&(arg_index, argument): &(u32, &dyn Argument)| {
            let (arg_size, arg_value) = argument.size_and_value();
            cl_mutable_dispatch_arg_khr { arg_index, arg_size, arg_value }
        };
        let arguments: Vec<_> = arguments.iter().map(describe).collect();
        let change = cl_mutable_dispatch_config_khr {
            command: self.launch,
            num_args: arguments.len() as u32,
            arg_list: if arguments.is_empty() { null() } else { arguments.as_ptr() },
            global_work_offset: offset.as_ref().map_or(null(), std::ptr::from_ref),
            // SAFETY: zeros leave the other fields unchanged.
            ..unsafe { std::mem::zeroed() }
        };
        call!(clUpdateMutableCommandsKHR(self.commands.raw(), 1, &0, &(&raw const change).cast()))
    }
}

#[test]
fn an_update_changes_only_later_replays() {
    let rig = Rig::default();
    let (kernel, values, gate) = (rig.kernel(ADD), rig.zeros::<i32>(4), rig.gate());
    kernel.set_all(&[&values, &1]).unwrap();
    let recorded = Recorded::new(&rig, &kernel, 31);
    recorded.commands.replay(rig.queue.after(&[&gate])).unwrap();
    kernel.set(1, &99).unwrap();
    recorded.update(&[], Some(1)).unwrap();
    recorded.commands.replay(rig.queue.enqueue()).unwrap();
    recorded.update(&[(1, &10)], None).unwrap();
    recorded.commands.replay(rig.queue.enqueue()).unwrap();
    gate.complete();
    assert_eq!(rig.download::<i32>(&values), [1, 12, 11, 0]);
}

#[test]
fn arguments_may_come_later_and_a_bad_update_changes_nothing() {
    let rig = Rig::default();
    let values = rig.zeros::<i32>(2);
    let recorded = Recorded::new(&rig, &rig.kernel(ADD), CL_MUTABLE_DISPATCH_ARGUMENTS_KHR);
    recorded.update(&[(0, &values)], None).unwrap();
    refused(recorded.commands.replay(rig.queue.enqueue()), CL_INVALID_OPERATION);
    recorded.update(&[(1, &5)], None).unwrap();
    refused(recorded.update(&[(1, &6), (2, &6)], None), CL_INVALID_ARG_INDEX);
    refused(recorded.update(&[(1, &7)], Some(1)), CL_INVALID_OPERATION);
    recorded.commands.replay(rig.queue.enqueue()).unwrap();
    assert_eq!(rig.download::<i32>(&values), [5, 5]);
}
