//! The OpenGL functions and constants that are used. All are in OpenGL 3.2 and in OpenGL ES 3.1,
//! but for `glGetTexImage` and the functions for 1D textures.

use std::ffi::c_void;

use crate::{Pointer, Result};

functions!(Functions {
    glBindBuffer(u32, u32);
    glBindFramebuffer(u32, u32);
    glBindRenderbuffer(u32, u32);
    glBindTexture(u32, u32);
    glBlitFramebuffer(i32, i32, i32, i32, i32, i32, i32, i32, u32, u32);
    glBufferData(u32, isize, *const c_void, u32);
    glCopyBufferSubData(u32, u32, isize, isize, isize);
    glFinish();
    glFramebufferRenderbuffer(u32, u32, u32, u32);
    glFramebufferTexture2D(u32, u32, u32, u32, i32);
    glFramebufferTextureLayer(u32, u32, u32, i32, i32);
    glGenBuffers(i32, *mut u32);
    glGenFramebuffers(i32, *mut u32);
    glGenTextures(i32, *mut u32);
    glDeleteBuffers(i32, *const u32);
    glDeleteTextures(i32, *const u32);
    glGetBufferParameteri64v(u32, u32, *mut i64);
    glGetError() -> u32;
    glGetRenderbufferParameteriv(u32, u32, *mut i32);
    glGetTexImage(u32, i32, u32, u32, Pointer);
    glGetTexLevelParameteriv(u32, i32, u32, *mut i32);
    glGetTexParameteriv(u32, u32, *mut i32);
    glIsBuffer(u32) -> u8;
    glIsRenderbuffer(u32) -> u8;
    glIsSync(Pointer) -> u8;
    glIsTexture(u32) -> u8;
    glMapBufferRange(u32, isize, isize, u32) -> Pointer;
    glPixelStorei(u32, i32);
    glReadPixels(i32, i32, i32, i32, u32, u32, Pointer);
    glTexImage2D(u32, i32, i32, i32, i32, i32, u32, u32, *const c_void);
    glTexSubImage1D(u32, i32, i32, i32, u32, u32, *const c_void);
    glTexSubImage2D(u32, i32, i32, i32, i32, i32, u32, u32, *const c_void);
    glTexSubImage3D(u32, i32, i32, i32, i32, i32, i32, i32, u32, u32, *const c_void);
    glUnmapBuffer(u32) -> u8;
    glWaitSync(Pointer, u32, u64);
});

pub const TEXTURE_1D: u32 = 0x0DE0;
pub const TEXTURE_2D: u32 = 0x0DE1;
pub const TEXTURE_3D: u32 = 0x806F;
pub const TEXTURE_RECTANGLE: u32 = 0x84F5;
pub const TEXTURE_CUBE_MAP: u32 = 0x8513;
pub const FIRST_CUBE_FACE: u32 = 0x8515;
pub const LAST_CUBE_FACE: u32 = 0x851A;
pub const TEXTURE_1D_ARRAY: u32 = 0x8C18;
pub const TEXTURE_2D_ARRAY: u32 = 0x8C1A;
pub const TEXTURE_BUFFER: u32 = 0x8C2A;
pub const RENDERBUFFER: u32 = 0x8D41;
pub const COPY_READ_BUFFER: u32 = 0x8F36;
pub const COPY_WRITE_BUFFER: u32 = 0x8F37;
pub const READ_FRAMEBUFFER: u32 = 0x8CA8;
pub const DRAW_FRAMEBUFFER: u32 = 0x8CA9;
pub const COLOR_ATTACHMENT: u32 = 0x8CE0;
pub const NEAREST: u32 = 0x2600;
pub const LINEAR: u32 = 0x2601;
const UNPACK_ALIGNMENT: u32 = 0x0CF5;
const PACK_ALIGNMENT: u32 = 0x0D05;
const OUT_OF_MEMORY: u32 = 0x0505;

/// Our own context. It cannot leave the thread on which it is current, and that is all that makes
/// a call safe, unless the call takes a pointer.
pub struct Gl {
    pub functions: &'static Functions,
    pub is_embedded: bool,
    thread: std::marker::PhantomData<Pointer>,
}

impl Gl {
    /// # Safety
    /// A new context is current on this thread, for as long as the result lives.
    pub unsafe fn new(functions: &'static Functions, is_embedded: bool) -> Self {
        // SAFETY: a context is current, and there is room for each name.
        unsafe {
            (functions.glPixelStorei)(PACK_ALIGNMENT, 1);
            (functions.glPixelStorei)(UNPACK_ALIGNMENT, 1);
            for target in [READ_FRAMEBUFFER, DRAW_FRAMEBUFFER] {
                let mut framebuffer = 0;
                (functions.glGenFramebuffers)(1, &mut framebuffer);
                (functions.glBindFramebuffer)(target, framebuffer);
            }
        }
        Self { functions, is_embedded, thread: std::marker::PhantomData }
    }

    /// Takes the error of the calls since the last time. 0 is none.
    pub fn take_error(&self) -> u32 {
        // SAFETY: our context is current.
        unsafe { (self.functions.glGetError)() }
    }

    pub fn check(&self, action: &str) -> Result<()> {
        match self.take_error() {
            0 => Ok(()),
            OUT_OF_MEMORY => refuse!(CL_OUT_OF_RESOURCES, "OpenGL has no memory to {action}"),
            error => refuse!(CL_INVALID_GL_OBJECT, "OpenGL refused to {action}: error {error:#x}"),
        }
    }

    /// Binds an object until the result is dropped. A lasting binding would keep the object alive,
    /// and OpenGL shows another context's changes only to a new one.
    pub fn bind(&self, target: u32, name: u32) -> Binding<'_> {
        self.set_binding(target, name);
        Binding { gl: self, target }
    }

    fn set_binding(&self, target: u32, name: u32) {
        let (bind, target) = match target {
            COPY_READ_BUFFER | COPY_WRITE_BUFFER => (self.functions.glBindBuffer, target),
            RENDERBUFFER => (self.functions.glBindRenderbuffer, target),
            _ => (self.functions.glBindTexture, whole_texture(target)),
        };
        // SAFETY: our context is current.
        unsafe { bind(target, name) }
    }

    pub fn finish(&self) {
        // SAFETY: our context is current.
        unsafe { (self.functions.glFinish)() }
    }
}

/// A cube map's faces are targets for pixels, and only the whole is one for anything else.
pub fn whole_texture(target: u32) -> u32 {
    if (FIRST_CUBE_FACE..=LAST_CUBE_FACE).contains(&target) { TEXTURE_CUBE_MAP } else { target }
}

pub struct Binding<'a> {
    gl: &'a Gl,
    target: u32,
}

impl Drop for Binding<'_> {
    fn drop(&mut self) {
        self.gl.set_binding(self.target, 0);
    }
}
