//! `cl_khr_gl_sharing` and `cl_khr_gl_event`.

use ochre_icd_macros::entry_point;
use ochre_runtime::command::{Command, Handover};
use ochre_runtime::error::Result;
use ochre_runtime::memory::gl::{ContextName, Source};
use ochre_runtime::memory::{Context, Memory};
use ochre_runtime::scheduler::Event;
use opencl_sys::*;
use std::ffi::c_void;

use super::context::Wishes;
use super::enqueue::Enqueue;
use crate::handle;
use crate::info::Answer;
use crate::raw::{self, Properties};

/// From the values of a context's properties.
pub fn context_name(
    context: Option<u64>,
    glx: Option<u64>,
    egl: Option<u64>,
) -> Result<Option<ContextName>> {
    let given = |value: Option<u64>| value.map(|value| value as usize).filter(|value| *value != 0);
    Ok(match (given(context), given(glx), given(egl)) {
        (_, Some(_), Some(_)) => {
            refuse!(CL_INVALID_OPERATION, "there is a display of both GLX and EGL")
        }
        (None, ..) => None,
        (Some(context), Some(display), None) => Some(ContextName::Glx(display, context)),
        (Some(context), None, Some(display)) => Some(ContextName::Egl(display, context)),
        (Some(_), None, None) => {
            refuse!(
                CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR,
                "the OpenGL context comes without its display"
            )
        }
    })
}

/// The bytes are copied, so every device can share with every OpenGL context.
#[entry_point(clGetGLContextInfoKHR)]
pub unsafe fn query_context(
    properties: *const cl_context_properties,
    name: cl_uint,
) -> Result<Answer> {
    // SAFETY: `properties` is null or a property list.
    let wishes = Wishes::read(&unsafe { Properties::read(properties.cast()) })?;
    let Some(context) = wishes.gl else {
        refuse!(CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR, "the properties name no OpenGL context")
    };
    // SAFETY: the application's display is open.
    unsafe { context.check() }?;
    let devices = handle::devices().map(|device| handle::of_device(device).expose_provenance());
    Ok(Answer::list(&match name {
        CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR => devices.take(1).collect::<Vec<_>>(),
        CL_DEVICES_FOR_GL_CONTEXT_KHR => devices.collect(),
        _ => return Answer::unknown(name),
    }))
}

fn share(context: cl_context, flags: cl_mem_flags, source: Source) -> Result<cl_mem> {
    let context = handle::get::<Context>(context)?;
    context.sharing()?;
    ensure!(
        [0, CL_MEM_READ_WRITE, CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY].contains(&flags),
        CL_INVALID_VALUE,
        "an OpenGL object cannot have the flags {flags:#x}"
    );
    Ok(handle::publish(Memory::from_gl(&context, flags, source)?))
}

#[entry_point(clCreateFromGLBuffer)]
pub fn share_buffer(context: cl_context, flags: cl_mem_flags, name: cl_uint) -> Result<cl_mem> {
    share(context, flags, Source::Buffer(name))
}

#[entry_point(clCreateFromGLTexture)]
#[entry_point(clCreateFromGLTexture2D)]
#[entry_point(clCreateFromGLTexture3D)]
pub fn share_texture(
    context: cl_context,
    flags: cl_mem_flags,
    target: cl_uint,
    level: cl_int,
    name: cl_uint,
) -> Result<cl_mem> {
    share(context, flags, Source::Texture { name, target, level })
}

#[entry_point(clCreateFromGLRenderbuffer)]
pub fn share_renderbuffer(
    context: cl_context,
    flags: cl_mem_flags,
    name: cl_uint,
) -> Result<cl_mem> {
    share(context, flags, Source::Renderbuffer(name))
}

#[entry_point(clGetGLObjectInfo, works_without_memory)]
pub unsafe fn query_object(
    memory: cl_mem,
    kind_ret: *mut cl_uint,
    name_ret: *mut cl_uint,
) -> Result<()> {
    let object = handle::get::<Memory>(memory)?.as_gl()?.object;
    let (Source::Buffer(name) | Source::Texture { name, .. } | Source::Renderbuffer(name)) =
        object.source;
    // SAFETY: both are null or have room.
    unsafe {
        raw::give(kind_ret, object.kind);
        raw::give(name_ret, name);
    }
    Ok(())
}

#[entry_point(clGetGLTextureInfo)]
pub fn query_texture(memory: cl_mem, name: cl_uint) -> Result<Answer> {
    let Source::Texture { target, level, .. } =
        handle::get::<Memory>(memory)?.as_gl()?.object.source
    else {
        refuse!(CL_INVALID_GL_OBJECT, "the memory object is not an OpenGL texture")
    };
    Ok(match name {
        CL_GL_TEXTURE_TARGET => Answer::uint(target),
        CL_GL_MIPMAP_LEVEL => Answer::list(&[level]),
        _ => return Answer::unknown(name),
    })
}

#[entry_point(clEnqueueAcquireGLObjects)]
pub unsafe fn acquire(call: Enqueue, count: cl_uint, memories: *const cl_mem) -> Result<()> {
    // SAFETY: `memories` is null or has `count` entries.
    hand_over(&call, Handover::Acquire, unsafe { raw::optional_list(count, memories) })
}

#[entry_point(clEnqueueReleaseGLObjects)]
pub unsafe fn release(call: Enqueue, count: cl_uint, memories: *const cl_mem) -> Result<()> {
    // SAFETY: `memories` is null or has `count` entries.
    hand_over(&call, Handover::Release, unsafe { raw::optional_list(count, memories) })
}

/// `cl_khr_gl_event` orders both against the OpenGL context that is current on this thread.
fn hand_over(call: &Enqueue, handover: Handover, memories: Option<&[cl_mem]>) -> Result<()> {
    let sharing = call.queue.context.sharing()?;
    let Some(memories) = memories else {
        refuse!(CL_INVALID_VALUE, "the list of memory objects does not match its length")
    };
    let memories: Vec<_> =
        memories.iter().map(|memory| call.memory(*memory)).collect::<Result<_>>()?;
    sharing.group.check(false)?;
    let is_implicit = !sharing.is_synchronized_by_user && sharing.group.has_current_context();
    let command_type = match handover {
        Handover::Acquire => CL_COMMAND_ACQUIRE_GL_OBJECTS,
        Handover::Release => CL_COMMAND_RELEASE_GL_OBJECTS,
    };
    if is_implicit && handover == Handover::Acquire {
        sharing.group.finish_current_context();
    }
    call.submit_with(command_type, CL_FALSE, |submission| {
        let event = Command::hand_over(call.device(), handover, &memories, |command| {
            call.queue.enqueue(command, submission)
        })?;
        if is_implicit && handover == Handover::Release {
            event.wait_unless_held_by_user();
        }
        Ok(event)
    })
}

#[entry_point(clCreateEventFromGLsyncKHR)]
pub fn event_from_fence(context: cl_context, fence: *mut c_void) -> Result<cl_event> {
    let context = handle::get::<Context>(context)?;
    Ok(handle::publish(Event::from_gl_fence(&context, fence.expose_provenance())?))
}
