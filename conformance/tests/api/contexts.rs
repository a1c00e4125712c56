//! Creating, querying and destroying contexts.

use std::sync::mpsc::channel;

use crate::image_commands::{RGBA8, describe, new_image};
use crate::support::*;

fn with_properties(properties: &[isize]) -> Result<Context> {
    let context = create!(clCreateContextFromType(
        properties.as_ptr(),
        CL_DEVICE_TYPE_DEFAULT,
        None,
        null_mut()
    ))?;
    // SAFETY: the new reference is ours.
    Ok(unsafe { Context::from_raw(context) })
}

#[test]
fn context_reports_its_devices_and_properties() {
    let properties = [CL_CONTEXT_PLATFORM, Platform::first().raw() as isize, 0];
    let context = with_properties(&properties).unwrap();
    assert_eq!(context.info(CL_CONTEXT_PROPERTIES).unwrap().values::<isize>(), properties);
    assert_eq!(context.info(CL_CONTEXT_NUM_DEVICES).unwrap().value::<u32>(), 1);
    let rig = Rig::default();
    assert_eq!(context.info(CL_CONTEXT_DEVICES).unwrap().handle(), rig.device.raw());
    assert!(rig.context.info(CL_CONTEXT_PROPERTIES).unwrap().values::<isize>().is_empty());
}

#[test]
fn duplicate_devices_are_ignored() {
    let device = Rig::default().device;
    assert_eq!(
        Context::new(&[device; 3]).unwrap().info(CL_CONTEXT_NUM_DEVICES).unwrap().value::<u32>(),
        1
    );
}

#[test]
fn bad_contexts_are_refused() {
    let device = Rig::default().device.raw();
    let platform = Platform::first().raw() as isize;
    refused(with_properties(&[CL_CONTEXT_PLATFORM, platform, 0x7777, 1, 0]), CL_INVALID_PROPERTY);
    refused(
        with_properties(&[CL_CONTEXT_PLATFORM, platform, CL_CONTEXT_PLATFORM, platform, 0]),
        CL_INVALID_PROPERTY,
    );
    let properties = [CL_CONTEXT_PLATFORM, platform, 0];
    let properties = properties.as_ptr();
    refused(create!(clCreateContext(properties, 0, &device, None, null_mut())), CL_INVALID_VALUE);
    refused(create!(clCreateContext(properties, 1, null(), None, null_mut())), CL_INVALID_VALUE);
    refused(create!(clCreateContext(properties, 1, &device, None, device)), CL_INVALID_VALUE);
    refused(
        create!(clCreateContext(properties, 2, [device, null_mut()].as_ptr(), None, null_mut())),
        CL_INVALID_DEVICE,
    );
    refused(
        create!(clCreateContextFromType(properties, CL_DEVICE_TYPE_CUSTOM, None, null_mut())),
        CL_DEVICE_NOT_FOUND,
    );
}

#[test]
fn objects_keep_their_context_alive_and_destructors_run_last_first() {
    let Rig { context, queue, .. } = Rig::default();
    let (sender, destroyed) = channel();
    for number in 0..3 {
        let sender = sender.clone();
        context.on_destruction(move || sender.send(number).unwrap()).unwrap();
    }
    let buffer = Buffer::copy_of(&context, 0, &[5u32]).unwrap();
    drop(context);
    assert_eq!(queue.download::<u32>(&buffer).unwrap(), [5]);
    drop(queue);
    assert!(destroyed.try_recv().is_err());
    drop(buffer);
    assert_eq!([(); 3].map(|()| received(&destroyed)), [2, 1, 0]);
}

#[test]
fn refusal_reaches_the_error_callback_with_its_cause() {
    let rig = Rig::default();
    refused(rig.program(INCREMENT, "").kernel("no_such_kernel"), CL_INVALID_KERNEL_NAME);
    rig.message_with("no_such_kernel");
}

#[test]
fn objects_of_another_context_are_refused() {
    let (rig, other) = (Rig::default(), Rig::default());
    let ours = rig.zeros::<u32>(4);
    let theirs = other.zeros::<u32>(4);
    let gate = other.gate();
    gate.complete();
    refused(rig.queue.download::<u32>(&theirs), CL_INVALID_CONTEXT);
    refused(rig.queue.enqueue().copy((&ours, 0), (&theirs, 0), 4), CL_INVALID_CONTEXT);
    refused(rig.queue.enqueue().fill(&theirs, &[0u8], 0, 4), CL_INVALID_CONTEXT);
    refused(rig.queue.enqueue().migrate(&theirs, 0), CL_INVALID_CONTEXT);
    refused(rig.queue.after(&[]).map(&theirs, CL_MAP_READ, 0, 4), CL_INVALID_CONTEXT);
    refused(rig.queue.after(&[&gate]).marker(), CL_INVALID_CONTEXT);
    refused(
        Event::wait_for_all(&[&rig.queue.after(&[]).marker().unwrap(), &gate]),
        CL_INVALID_CONTEXT,
    );
    let kernel = other.kernel(INCREMENT);
    kernel.set(0, &theirs).unwrap();
    refused(rig.queue.enqueue().launch(&kernel, 1), CL_INVALID_CONTEXT);
}

#[test]
fn arguments_headers_and_objects_of_another_context_get_the_code_of_opencl_3_1() {
    let (rig, other) = (Rig::default(), Rig::default());
    let kernel = rig.kernel("kernel void k(global int *p, image2d_t image, sampler_t sampler) {}");
    let image = new_image(&other, 0, &RGBA8, &describe(CL_MEM_OBJECT_IMAGE2D, [1; 3]), &[]);
    let sampler = create!(clCreateSamplerWithProperties(other.context.raw(), null())).unwrap();
    refused(kernel.set(0, &other.zeros::<u32>(1)), CL_INVALID_CONTEXT);
    refused(kernel.set(1, &image.unwrap()), CL_INVALID_CONTEXT);
    refused(kernel.set(2, &Value(sampler.addr())), CL_INVALID_CONTEXT);
    call!(clReleaseSampler(sampler)).unwrap();

    let foreign = other.source(INCREMENT);
    refused(rig.source(INCREMENT).compile("", &[("foreign.h", &foreign)]), CL_INVALID_CONTEXT);
    foreign.compile("", &[]).unwrap();
    refused(Program::link(&rig.context, "", &[&foreign]), CL_INVALID_CONTEXT);
}
