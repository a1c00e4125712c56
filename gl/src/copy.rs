//! Moves an object's bytes between OpenGL and host memory, where they lie without padding.

use std::ptr::{self, NonNull};

use ochre_hsa::HostSpan;

use crate::api::*;
use crate::{Content, Object, Pointer, Result, Source};

const STREAM_DRAW: u32 = 0x88E0;
const STREAM_READ: u32 = 0x88E1;
const MAP_READ: u32 = 1;
const COLOR_BUFFER: u32 = 0x4000;

impl Gl {
    /// The application may have redefined the object, which would then overrun the host's memory.
    fn check_unchanged(&self, object: &Object, bytes: HostSpan<'_>) -> Result<Pointer> {
        if self.describe(object.source)? != *object {
            refuse!(
                CL_INVALID_GL_OBJECT,
                "the OpenGL object has been given another size or format since it was shared"
            );
        }
        Ok(ptr::with_exposed_provenance_mut(bytes.part(0, object.bytes).address()))
    }

    pub fn read(&self, object: &Object, to: HostSpan<'_>) -> Result<()> {
        let memory = self.check_unchanged(object, to)?;
        match (object.store, object.pixels) {
            (Some(store), _) => self.read_buffer(store, to.part(0, object.bytes)),
            // SAFETY: the memory has room for the pixels as they are now.
            (None, Some(pixels)) => unsafe { self.read_pixels(object.source, pixels, memory) },
            (None, None) => {}
        }
        self.check("read the object")
    }

    /// Returns when every context can see the new bytes.
    pub fn write(&self, object: &Object, from: HostSpan<'_>) -> Result<()> {
        let memory = self.check_unchanged(object, from)?;
        // SAFETY: the memory holds all of the object as it is now.
        unsafe {
            match (object.store, object.source, object.pixels) {
                (Some(store), ..) => self.write_buffer(store, memory, object.bytes),
                (None, Source::Texture { name, target, level }, Some(pixels)) => {
                    let _bound = self.bind(target, name);
                    self.write_texture(target, level, pixels, memory);
                }
                (None, Source::Renderbuffer(name), Some(pixels)) => {
                    self.write_renderbuffer(name, pixels, memory);
                }
                _ => {}
            }
        }
        self.finish();
        self.check("write the object")
    }

    /// The application's buffer may be mapped for good, or be closed to the host. A copy between
    /// buffers is allowed all the same, so its bytes pass through one of our own.
    fn with_own_buffer(&self, target: u32, work: impl FnOnce()) {
        let mut name = 0;
        // SAFETY: our context is current, and both calls take one name.
        unsafe {
            (self.functions.glGenBuffers)(1, &mut name);
            let _bound = self.bind(target, name);
            work();
            (self.functions.glDeleteBuffers)(1, &name);
        }
    }

    fn read_buffer(&self, (name, offset): (u32, usize), to: HostSpan<'_>) {
        let (gl, size) = (self.functions, to.len() as isize);
        let _bound = self.bind(COPY_READ_BUFFER, name);
        // SAFETY: our context is current, and the map has `size` bytes until it is undone.
        self.with_own_buffer(COPY_WRITE_BUFFER, || unsafe {
            (gl.glBufferData)(COPY_WRITE_BUFFER, size, ptr::null(), STREAM_READ);
            (gl.glCopyBufferSubData)(COPY_READ_BUFFER, COPY_WRITE_BUFFER, offset as isize, 0, size);
            let mapped = (gl.glMapBufferRange)(COPY_WRITE_BUFFER, 0, size, MAP_READ);
            if let Some(mapped) = NonNull::new(mapped.cast()) {
                to.copy_from(HostSpan::new(mapped, to.len()));
                (gl.glUnmapBuffer)(COPY_WRITE_BUFFER);
            }
        });
    }

    /// # Safety
    /// `from` has `size` bytes.
    unsafe fn write_buffer(&self, (name, offset): (u32, usize), from: Pointer, size: usize) {
        let (gl, size) = (self.functions, size as isize);
        let _bound = self.bind(COPY_WRITE_BUFFER, name);
        // SAFETY: our context is current, and `from` has `size` bytes.
        self.with_own_buffer(COPY_READ_BUFFER, || unsafe {
            (gl.glBufferData)(COPY_READ_BUFFER, size, from, STREAM_DRAW);
            (gl.glCopyBufferSubData)(COPY_READ_BUFFER, COPY_WRITE_BUFFER, 0, offset as isize, size);
        });
    }

    /// # Safety
    /// `to` has room for the pixels.
    unsafe fn read_pixels(&self, source: Source, Content { format, size }: Content, to: Pointer) {
        let (gl, [width, height, layers]) = (self.functions, size.map(|length| length as i32));
        // SAFETY: our context is current. OpenGL writes all the pixels, or one layer of them.
        unsafe {
            if let Source::Texture { name, target, level } = source
                && !self.is_embedded
            {
                let _bound = self.bind(target, name);
                return (gl.glGetTexImage)(target, level, format.layout, format.component, to);
            }
            // OpenGL ES can read a texture only through a framebuffer.
            for layer in 0..layers {
                self.attach(READ_FRAMEBUFFER, source, layer);
                let start = to.byte_add(layer as usize * size[0] * size[1] * format.pixel_size);
                (gl.glReadPixels)(0, 0, width, height, format.layout, format.component, start);
            }
        }
        self.detach();
    }

    /// Writes the texture that is bound.
    ///
    /// # Safety
    /// `from` holds the pixels.
    unsafe fn write_texture(&self, target: u32, level: i32, pixels: Content, from: Pointer) {
        let (gl, [width, height, depth]) =
            (self.functions, pixels.size.map(|length| length as i32));
        let (layout, component) = (pixels.format.layout, pixels.format.component);
        // SAFETY: our context is current, and `from` holds the pixels.
        unsafe {
            match target {
                TEXTURE_1D => {
                    (gl.glTexSubImage1D)(target, level, 0, width, layout, component, from)
                }
                TEXTURE_3D | TEXTURE_2D_ARRAY => (gl.glTexSubImage3D)(
                    target, level, 0, 0, 0, width, height, depth, layout, component, from,
                ),
                _ => (gl.glTexSubImage2D)(
                    target, level, 0, 0, width, height, layout, component, from,
                ),
            }
        }
    }

    /// Nothing uploads to a renderbuffer, so the pixels pass through a texture of our own.
    ///
    /// # Safety
    /// `from` holds the pixels.
    unsafe fn write_renderbuffer(
        &self,
        name: u32,
        Content { format, size }: Content,
        from: Pointer,
    ) {
        let (gl, [width, height, _]) = (self.functions, size.map(|length| length as i32));
        let (internal, layout, component) =
            (format.internal as i32, format.layout, format.component);
        let mut own = 0;
        // SAFETY: our context is current, `from` holds the pixels, and there is one name.
        unsafe {
            (gl.glGenTextures)(1, &mut own);
            let _bound = self.bind(TEXTURE_2D, own);
            (gl.glTexImage2D)(TEXTURE_2D, 0, internal, width, height, 0, layout, component, from);
            let texture = Source::Texture { name: own, target: TEXTURE_2D, level: 0 };
            self.attach(READ_FRAMEBUFFER, texture, 0);
            self.attach(DRAW_FRAMEBUFFER, Source::Renderbuffer(name), 0);
            (gl.glBlitFramebuffer)(0, 0, width, height, 0, 0, width, height, COLOR_BUFFER, NEAREST);
            self.detach();
            (gl.glDeleteTextures)(1, &own);
        }
    }

    fn attach(&self, framebuffer: u32, source: Source, layer: i32) {
        let gl = self.functions;
        // SAFETY: our context is current.
        unsafe {
            match source {
                Source::Texture { name, target: TEXTURE_3D | TEXTURE_2D_ARRAY, level } => {
                    (gl.glFramebufferTextureLayer)(
                        framebuffer,
                        COLOR_ATTACHMENT,
                        name,
                        level,
                        layer,
                    );
                }
                Source::Texture { name, target, level } => {
                    (gl.glFramebufferTexture2D)(framebuffer, COLOR_ATTACHMENT, target, name, level);
                }
                Source::Renderbuffer(name) => {
                    (gl.glFramebufferRenderbuffer)(
                        framebuffer,
                        COLOR_ATTACHMENT,
                        RENDERBUFFER,
                        name,
                    );
                }
                Source::Buffer(_) => {}
            }
        }
    }

    fn detach(&self) {
        for framebuffer in [READ_FRAMEBUFFER, DRAW_FRAMEBUFFER] {
            self.attach(framebuffer, Source::Renderbuffer(0), 0);
        }
    }
}
