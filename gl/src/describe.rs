//! Finds out what an OpenGL object holds, and refuses one that OpenCL cannot share.

use crate::Result;
use crate::api::*;
use crate::formats::Format;
use opencl_sys::{
    CL_GL_OBJECT_BUFFER, CL_GL_OBJECT_RENDERBUFFER, CL_GL_OBJECT_TEXTURE_BUFFER,
    CL_GL_OBJECT_TEXTURE1D, CL_GL_OBJECT_TEXTURE1D_ARRAY, CL_GL_OBJECT_TEXTURE2D,
    CL_GL_OBJECT_TEXTURE2D_ARRAY, CL_GL_OBJECT_TEXTURE3D,
};

const BUFFER_SIZE: u32 = 0x8764;
const TEXTURE_SIZES: [u32; 3] = [0x1000, 0x1001, 0x8071];
const TEXTURE_INTERNAL_FORMAT: u32 = 0x1003;
const TEXTURE_BORDER: u32 = 0x1005;
const TEXTURE_MIN_FILTER: u32 = 0x2801;
const TEXTURE_BASE_LEVEL: u32 = 0x813C;
const TEXTURE_MAX_LEVEL: u32 = 0x813D;
const TEXTURE_IMMUTABLE_FORMAT: u32 = 0x912F;
const TEXTURE_BUFFER_DATA_STORE: u32 = 0x8C2D;
const TEXTURE_BUFFER_OFFSET: u32 = 0x919D;
const TEXTURE_BUFFER_SIZE: u32 = 0x919E;
/// The width, height, internal format and samples.
const RENDERBUFFER_PARAMETERS: [u32; 4] = [0x8D42, 0x8D43, 0x8D44, 0x8CAB];

/// An object as the application names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Buffer(u32),
    Texture { name: u32, target: u32, level: i32 },
    Renderbuffer(u32),
}

/// The pixels of a texture or renderbuffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content {
    pub format: Format,
    /// As OpenGL gives it, so the layers of a 1D array are its height. Unused axes are 1.
    pub size: [usize; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    pub source: Source,
    /// The `cl_gl_object_type`.
    pub kind: u32,
    /// `None` for a buffer.
    pub pixels: Option<Content>,
    /// With no padding.
    pub bytes: usize,
    /// The buffer that holds the bytes, if one does, and where in it they start.
    pub(crate) store: Option<(u32, usize)>,
}

impl Object {
    fn image(source: Source, kind: u32, internal_format: i32, size: [usize; 3]) -> Result<Self> {
        let Some(format) = Format::of(internal_format as u32) else {
            refuse!(
                CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
                "OpenGL's internal format {internal_format:#x} has no twin in OpenCL"
            )
        };
        let bytes = size.iter().product::<usize>() * format.pixel_size;
        Ok(Self { source, kind, pixels: Some(Content { format, size }), bytes, store: None })
    }
}

impl Gl {
    pub fn describe(&self, source: Source) -> Result<Object> {
        let object = match source {
            Source::Buffer(name) => self.buffer_size(name).map(|bytes| Object {
                source,
                kind: CL_GL_OBJECT_BUFFER,
                pixels: None,
                bytes,
                store: Some((name, 0)),
            }),
            Source::Texture { name, target, level } => self.describe_texture(name, target, level),
            Source::Renderbuffer(name) => self.describe_renderbuffer(name),
        };
        // A query that this version of OpenGL lacks has given 0, which suits each of them.
        self.take_error();
        object
    }

    fn buffer_size(&self, name: u32) -> Result<usize> {
        let mut size = 0;
        // SAFETY: our context is current, and there is room for the size.
        unsafe {
            if (self.functions.glIsBuffer)(name) == 0 {
                refuse!(CL_INVALID_GL_OBJECT, "{name} is not an OpenGL buffer");
            }
            let _bound = self.bind(COPY_READ_BUFFER, name);
            (self.functions.glGetBufferParameteri64v)(COPY_READ_BUFFER, BUFFER_SIZE, &mut size);
        }
        if size <= 0 {
            refuse!(CL_INVALID_GL_OBJECT, "OpenGL buffer {name} has no data store");
        }
        Ok(size as usize)
    }

    fn describe_renderbuffer(&self, name: u32) -> Result<Object> {
        // SAFETY: our context is current.
        if unsafe { (self.functions.glIsRenderbuffer)(name) } == 0 {
            refuse!(CL_INVALID_GL_OBJECT, "{name} is not an OpenGL renderbuffer");
        }
        let _bound = self.bind(RENDERBUFFER, name);
        let [width, height, format, samples] = RENDERBUFFER_PARAMETERS.map(|parameter| {
            let mut value = 0;
            // SAFETY: our context is current, and each of these parameters is one number.
            unsafe {
                (self.functions.glGetRenderbufferParameteriv)(RENDERBUFFER, parameter, &mut value)
            };
            value
        });
        if width <= 0 || height <= 0 {
            refuse!(CL_INVALID_GL_OBJECT, "OpenGL renderbuffer {name} has no storage");
        }
        if samples > 0 {
            refuse!(CL_INVALID_OPERATION, "OpenGL renderbuffer {name} is multisampled");
        }
        let size = [width as usize, height as usize, 1];
        Object::image(Source::Renderbuffer(name), CL_GL_OBJECT_RENDERBUFFER, format, size)
    }

    fn texture_parameter(&self, target: u32, parameter: u32) -> i32 {
        let mut value = 0;
        // SAFETY: our context is current, and each parameter that we ask for is one number.
        unsafe {
            (self.functions.glGetTexParameteriv)(whole_texture(target), parameter, &mut value)
        };
        value
    }

    fn level_parameter(&self, target: u32, level: i32, parameter: u32) -> i32 {
        let mut value = 0;
        // SAFETY: our context is current, and each parameter that we ask for is one number.
        unsafe { (self.functions.glGetTexLevelParameteriv)(target, level, parameter, &mut value) };
        value
    }

    /// The size and the internal format.
    fn level(&self, target: u32, level: i32) -> ([usize; 3], i32) {
        let size =
            TEXTURE_SIZES.map(|axis| self.level_parameter(target, level, axis).max(0) as usize);
        (size, self.level_parameter(target, level, TEXTURE_INTERNAL_FORMAT))
    }

    fn describe_texture(&self, name: u32, target: u32, level: i32) -> Result<Object> {
        let source = Source::Texture { name, target, level };
        let (kind, _) = kind_of(target)?;
        // SAFETY: our context is current.
        if unsafe { (self.functions.glIsTexture)(name) } == 0 {
            refuse!(CL_INVALID_GL_OBJECT, "{name} is not an OpenGL texture");
        }
        self.take_error();
        let _bound = self.bind(target, name);
        if self.take_error() != 0 {
            refuse!(
                CL_INVALID_GL_OBJECT,
                "OpenGL texture {name} has another target than {target:#x}"
            );
        }
        if level < 0 || (level > 0 && target == TEXTURE_BUFFER) {
            refuse!(CL_INVALID_MIP_LEVEL, "OpenGL texture {name} cannot have a level {level}");
        }
        let (size, format) = self.level(target, level);
        if target == TEXTURE_BUFFER {
            return self.describe_buffer_texture(source, format);
        }
        if size.contains(&0) {
            self.check_level(name, target, level)?;
            refuse!(CL_INVALID_GL_OBJECT, "level {level} of OpenGL texture {name} is not defined");
        }
        if self.level_parameter(target, level, TEXTURE_BORDER) > 0 {
            refuse!(CL_INVALID_OPERATION, "OpenGL texture {name} has a border");
        }
        Object::image(source, kind, format, size)
    }

    fn describe_buffer_texture(&self, source: Source, format: i32) -> Result<Object> {
        let [buffer, offset, size] =
            [TEXTURE_BUFFER_DATA_STORE, TEXTURE_BUFFER_OFFSET, TEXTURE_BUFFER_SIZE].map(
                |parameter| self.level_parameter(TEXTURE_BUFFER, 0, parameter).max(0) as usize,
            );
        let rest = self.buffer_size(buffer as u32)?.saturating_sub(offset);
        let bytes = if size == 0 { rest } else { size.min(rest) };
        let pixel_size = Format::of(format as u32).map_or(1, |format| format.pixel_size);
        let size = [bytes / pixel_size, 1, 1];
        let object = Object::image(source, CL_GL_OBJECT_TEXTURE_BUFFER, format, size)?;
        Ok(Object { store: Some((buffer as u32, offset)), ..object })
    }

    /// Returns the levels of the bound texture's mipmap, if `level` is one of them.
    fn check_level(&self, name: u32, target: u32, level: i32) -> Result<[i32; 2]> {
        let base = self.texture_parameter(target, TEXTURE_BASE_LEVEL);
        let (size, _) = self.level(target, base);
        if size.contains(&0) {
            refuse!(
                CL_INVALID_GL_OBJECT,
                "OpenGL texture {name} is incomplete: it has no base level"
            );
        }
        let halvings = size[..kind_of(target)?.1].iter().max().map_or(0, |longest| longest.ilog2());
        let last = (base + halvings as i32).min(self.texture_parameter(target, TEXTURE_MAX_LEVEL));
        let first = if self.is_embedded { 0 } else { base };
        if !(first..=last).contains(&level) {
            refuse!(
                CL_INVALID_MIP_LEVEL,
                "OpenGL texture {name} has levels {first} to {last}, not {level}"
            );
        }
        Ok([base, last])
    }

    /// Refuses a texture that OpenGL itself could not sample. It has been described.
    pub fn check_complete(&self, source: Source) -> Result<()> {
        let Source::Texture { name, target, level } = source else { return Ok(()) };
        if target == TEXTURE_BUFFER {
            return Ok(());
        }
        let _bound = self.bind(target, name);
        let [base, mut last] = self.check_level(name, target, level)?;
        let filter = self.texture_parameter(target, TEXTURE_MIN_FILTER) as u32;
        if [NEAREST, LINEAR].contains(&filter)
            || self.texture_parameter(target, TEXTURE_IMMUTABLE_FORMAT) != 0
        {
            last = base;
        }
        let is_cube = whole_texture(target) == TEXTURE_CUBE_MAP;
        let faces = if is_cube { FIRST_CUBE_FACE..=LAST_CUBE_FACE } else { target..=target };
        let (mut size, format) = self.level(target, base);
        for level in base..=last {
            if faces.clone().any(|face| self.level(face, level) != (size, format)) {
                let advice = if level > base {
                    "; a texture without mipmaps needs GL_NEAREST or GL_LINEAR as its \
                     GL_TEXTURE_MIN_FILTER"
                } else {
                    ""
                };
                refuse!(
                    CL_INVALID_GL_OBJECT,
                    "OpenGL texture {name} is incomplete: level {level} is missing or does not \
                     match{advice}"
                );
            }
            size[..kind_of(target)?.1].iter_mut().for_each(|length| *length = (*length / 2).max(1));
        }
        Ok(())
    }
}

/// The `cl_gl_object_type` for a target, and how many of its axes halve from level to level.
fn kind_of(target: u32) -> Result<(u32, usize)> {
    Ok(match target {
        TEXTURE_BUFFER => (CL_GL_OBJECT_TEXTURE_BUFFER, 0),
        TEXTURE_RECTANGLE => (CL_GL_OBJECT_TEXTURE2D, 0),
        TEXTURE_1D => (CL_GL_OBJECT_TEXTURE1D, 1),
        TEXTURE_1D_ARRAY => (CL_GL_OBJECT_TEXTURE1D_ARRAY, 1),
        TEXTURE_2D | FIRST_CUBE_FACE..=LAST_CUBE_FACE => (CL_GL_OBJECT_TEXTURE2D, 2),
        TEXTURE_2D_ARRAY => (CL_GL_OBJECT_TEXTURE2D_ARRAY, 2),
        TEXTURE_3D => (CL_GL_OBJECT_TEXTURE3D, 3),
        _ => refuse!(CL_INVALID_VALUE, "{target:#x} is no texture target that can be shared"),
    })
}
