//! Reference counts, and handles that are null, of the wrong kind or released too often.

use crate::support::*;

#[test]
fn retain_and_release_move_the_count() {
    let rig = Rig::default();
    macro_rules! counts {
        ($($object:expr, $query:ident;)*) => {$(
            let object = $object;
            let count = || object.info($query).unwrap().value::<u32>();
            assert_eq!(count(), 1, stringify!($query));
            let second = object.clone();
            assert_eq!(count(), 2, stringify!($query));
            drop(second);
            assert_eq!(count(), 1, stringify!($query));
        )*};
    }
    counts! {
        Context::new(&[rig.device]).unwrap(), CL_CONTEXT_REFERENCE_COUNT;
        rig.new_queue(0), CL_QUEUE_REFERENCE_COUNT;
        rig.zeros::<u8>(1), CL_MEM_REFERENCE_COUNT;
        rig.source(INCREMENT), CL_PROGRAM_REFERENCE_COUNT;
        rig.kernel(INCREMENT), CL_KERNEL_REFERENCE_COUNT;
        rig.gate(), CL_EVENT_REFERENCE_COUNT;
    }
}

#[test]
fn handle_of_another_kind_is_refused() {
    let rig = Rig::default();
    let buffer = rig.zeros::<u8>(1);
    let program = rig.program(INCREMENT, "");
    let gate = rig.gate();
    let kernel = program.kernel("increment").unwrap();
    type Count = unsafe extern "system" fn(*mut std::ffi::c_void) -> cl_int;
    let kinds: [(_, [Count; 2], _); 7] = [
        (rig.device.raw(), [clRetainDevice, clReleaseDevice], CL_INVALID_DEVICE),
        (rig.context.raw(), [clRetainContext, clReleaseContext], CL_INVALID_CONTEXT),
        (rig.queue.raw(), [clRetainCommandQueue, clReleaseCommandQueue], CL_INVALID_COMMAND_QUEUE),
        (buffer.raw(), [clRetainMemObject, clReleaseMemObject], CL_INVALID_MEM_OBJECT),
        (program.raw(), [clRetainProgram, clReleaseProgram], CL_INVALID_PROGRAM),
        (kernel.raw(), [clRetainKernel, clReleaseKernel], CL_INVALID_KERNEL),
        (gate.raw(), [clRetainEvent, clReleaseEvent], CL_INVALID_EVENT),
    ];
    for (own, functions, code) in kinds {
        for wrong in kinds.map(|kind| kind.0).into_iter().filter(|handle| *handle != own) {
            for function in functions {
                refused(call!(function(wrong)), code);
            }
        }
    }
}

#[test]
fn bad_handle_in_a_later_argument_is_refused() {
    let rig = Rig::default();
    let (queue, kernel) = (rig.queue.raw(), rig.kernel(INCREMENT));
    for wrong in [null_mut(), rig.context.raw()] {
        let none = (null(), null_mut());
        refused(
            call!(clEnqueueCopyBuffer(queue, wrong, wrong, 0, 0, 1, 0, none.0, none.1)),
            CL_INVALID_MEM_OBJECT,
        );
        refused(call!(clEnqueueTask(queue, wrong, 0, none.0, none.1)), CL_INVALID_KERNEL);
        refused(
            call!(clEnqueueMarkerWithWaitList(queue, 1, &wrong, none.1)),
            CL_INVALID_EVENT_WAIT_LIST,
        );
        refused(create!(clCreateCommandQueue(rig.context.raw(), wrong, 0)), CL_INVALID_DEVICE);
    }
    refused(kernel.set(0, &Value(queue as usize)), CL_INVALID_MEM_OBJECT);
}

#[test]
fn release_too_many_leaves_an_object_in_use_alive() {
    let rig = Rig::default();
    let parent = rig.upload(&[7u32; 4]);
    let part = parent.sub_buffer(0, 0, 8).unwrap();
    let handle = parent.raw();
    drop(parent);
    refused(call!(clReleaseMemObject(handle)), CL_INVALID_MEM_OBJECT);

    let program = rig.program(INCREMENT, "");
    let kernel = program.kernel("increment").unwrap();
    let handle = program.raw();
    drop(program);
    refused(call!(clReleaseProgram(handle)), CL_INVALID_PROGRAM);

    let Rig { context, queue, .. } = rig;
    let handle = context.raw();
    drop(context);
    refused(call!(clReleaseContext(handle)), CL_INVALID_CONTEXT);

    kernel.set(0, &part).unwrap();
    queue.enqueue().launch(&kernel, 2).unwrap();
    assert_eq!(queue.download::<u32>(&part).unwrap(), [8, 8]);
}

#[test]
fn object_reached_through_a_query_can_be_retained_after_its_last_release() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    let handle = kernel.info(CL_KERNEL_PROGRAM).unwrap().handle();
    call!(clRetainProgram(handle)).unwrap();
    // SAFETY: the reference was just taken.
    let program = unsafe { Program::from_raw(handle) };
    drop(kernel);
    assert_eq!(program.info(CL_PROGRAM_KERNEL_NAMES).unwrap().text(), "increment");
}

#[test]
fn objects_released_while_a_command_needs_them_stay_alive() {
    let rig = Rig::default();
    let (gate, result) = (rig.gate(), rig.zeros::<u32>(256));
    let done = {
        let queue = rig.new_queue(0);
        let kernel = rig.kernel(INCREMENT);
        let buffer = rig.upload(&[4u32; 256]);
        kernel.set(0, &buffer).unwrap();
        queue.after(&[&gate]).launch(&kernel, 256).unwrap();
        queue.after(&[]).copy((&buffer, 0), (&result, 0), 1024).unwrap()
    };
    let _in_their_place = [(); 4].map(|()| rig.upload(&[99u32; 256]));
    gate.complete();
    done.wait().unwrap();
    same(&rig.download::<u32>(&result), &[5; 256]);
}
