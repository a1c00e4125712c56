//! Memory objects that stand for OpenGL's. They are ordinary ones, whose bytes are copied in when
//! they are acquired and out when they are released.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use ochre_gl::{ContextName, ShareGroup, Source};
use opencl_sys::*;

use super::visibility::LastWrite;
use super::{
    Backing, Context, Extent, Format, Image, ImageKind, InitialContent, Layout, Memory, Owner,
    Region,
};
use crate::device::Placement;
use crate::error::{Error, Result};

/// What a context that was created from an OpenGL context has.
pub struct Sharing {
    pub group: Arc<ShareGroup>,
    /// Whether the application has promised to order OpenGL's work and OpenCL's itself.
    pub is_synchronized_by_user: bool,
}

pub struct GlObject {
    pub object: ochre_gl::Object,
    /// Host memory between OpenGL and the device, where the bytes lie without padding.
    pub(crate) staging: Region,
    /// These two follow the order of the enqueue calls.
    pub(crate) is_acquired: AtomicBool,
    pub(crate) is_written: AtomicBool,
}

impl From<ochre_gl::Error> for Error {
    fn from(ochre_gl::Error { code, message }: ochre_gl::Error) -> Self {
        Self { code, message }
    }
}

impl Context {
    pub fn sharing(&self) -> Result<&Sharing> {
        let missing = || error!(CL_INVALID_CONTEXT, "the context was not created from OpenGL's");
        self.gl.as_ref().ok_or_else(missing)
    }
}

fn image_of(object: &ochre_gl::Object) -> Option<Image> {
    let ochre_gl::Content { format, size: [width, height, depth] } = object.pixels?;
    let (kind, size) = match object.kind {
        CL_GL_OBJECT_TEXTURE1D => (ImageKind::Line, [width, 1, 1]),
        CL_GL_OBJECT_TEXTURE_BUFFER => (ImageKind::LineBuffer, [width, 1, 1]),
        CL_GL_OBJECT_TEXTURE1D_ARRAY => (ImageKind::LineArray, [width, 1, height]),
        CL_GL_OBJECT_TEXTURE2D_ARRAY => (ImageKind::PlaneArray, [width, height, depth]),
        CL_GL_OBJECT_TEXTURE3D => (ImageKind::Volume, [width, height, depth]),
        _ => (ImageKind::Plane, [width, height, 1]),
    };
    let format = Format { order: format.order, data_type: format.data_type };
    Some(Image { kind, format, size, row_pitch: 0, slice_pitch: 0, declared_pitches: [0; 2] })
}

impl Memory {
    pub fn from_gl(context: &Arc<Context>, flags: u64, source: Source) -> Result<Arc<Self>> {
        let object = context.sharing()?.group.describe(source)?;
        let mut memory = match image_of(&object) {
            None => {
                Self::new_buffer(context, flags, object.bytes, InitialContent::Undefined, false)
            }
            Some(image) => {
                let image = image.checked(context, flags & CL_MEM_READ_ONLY == 0);
                let image = image.map_err(|error| match error.code {
                    CL_IMAGE_FORMAT_NOT_SUPPORTED => {
                        error!(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, "{error}")
                    }
                    _ => error,
                })?;
                Self::new_image(context, flags, image, InitialContent::Undefined)
            }
        }?;
        let gpu = context.gpus()[0];
        let block = gpu.allocate(Placement::HostCached, object.bytes)?;
        let staging = Backing::for_pointer(context, gpu, block, object.bytes, LastWrite::new());
        let layout = Layout::packed(0, memory.whole()?.1);
        let staging = Region { owner: Owner::Pointer(Arc::new(staging)), layout };
        let shared =
            GlObject { object, staging, is_acquired: false.into(), is_written: false.into() };
        Arc::get_mut(&mut memory).expect("nobody else has it yet").gl = Some(Box::new(shared));
        Ok(memory)
    }

    pub fn as_gl(&self) -> Result<&GlObject> {
        let missing =
            || error!(CL_INVALID_GL_OBJECT, "the memory object is not shared with OpenGL");
        self.gl.as_deref().ok_or_else(missing)
    }

    pub(crate) fn whole(self: &Arc<Self>) -> Result<(Region, Extent)> {
        let (layout, extent) = match &self.image {
            Some(image) => (image.layout(), image.extent()),
            None => (Layout::linear(0), Extent::linear(self.size)),
        };
        Ok((Region::new(self.clone(), layout, extent)?, extent))
    }

    /// Refuses a command on bytes that are OpenGL's at present, and notes one that changes them.
    pub fn admit_use(&self, writes: bool) -> Result<()> {
        let Some(shared) = &self.gl else {
            return self.parent.as_ref().map_or(Ok(()), |parent| parent.admit_use(writes));
        };
        ensure!(
            shared.is_acquired.load(Relaxed),
            CL_INVALID_GL_OBJECT,
            "the command uses an OpenGL object that clEnqueueAcquireGLObjects has not acquired"
        );
        shared.is_written.fetch_or(writes, Relaxed);
        Ok(())
    }
}
