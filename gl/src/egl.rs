//! A context of our own, through EGL.

use std::ffi::c_char;
use std::ptr;
use std::sync::LazyLock;

use crate::api::{Functions, Gl};
use crate::group::{Handles, WindowSystem};
use crate::{Pointer, Result};

const NONE: i32 = 0x3038;
const CONFIG_ID: i32 = 0x3028;
const CLIENT_TYPE: i32 = 0x3097;
const OPENGL_ES: i32 = 0x30A0;
const MAJOR_VERSION: i32 = 0x3098;
const MINOR_VERSION: i32 = 0x30FB;
const RESET_NOTIFICATION: i32 = 0x31BD;
const RESET_NOTIFICATION_OF_ES: i32 = 0x3138;
const LOSE_CONTEXT_ON_RESET: i32 = 0x31BF;

functions!(EglFunctions {
    eglBindAPI(i32) -> u32;
    eglChooseConfig(Pointer, *const i32, *mut Pointer, i32, *mut i32) -> u32;
    eglCreateContext(Pointer, Pointer, Pointer, *const i32) -> Pointer;
    eglDestroyContext(Pointer, Pointer) -> u32;
    eglGetCurrentContext() -> Pointer;
    eglGetError() -> i32;
    eglGetProcAddress(*const c_char) -> Pointer;
    eglMakeCurrent(Pointer, Pointer, Pointer, Pointer) -> u32;
    eglQueryContext(Pointer, Pointer, i32, *mut i32) -> u32;
    eglReleaseThread() -> u32;
});

pub struct Egl {
    egl: EglFunctions,
    gl: Functions,
}

impl Egl {
    pub fn get() -> Result<&'static Self> {
        // SAFETY: both look-ups give the function of the name, from a library that stays loaded.
        static LOADED: LazyLock<Result<Egl>> = LazyLock::new(|| unsafe {
            let egl = EglFunctions::load(crate::open("libEGL.so.1")?)?;
            let gl = Functions::load(|name| (egl.eglGetProcAddress)(name.as_ptr()))?;
            Ok(Egl { egl, gl })
        });
        LOADED.as_ref().map_err(Clone::clone)
    }

    fn query(&self, handles: Handles, attribute: i32) -> Option<i32> {
        let mut value = 0;
        // SAFETY: EGL checks its handles, and there is room for the value.
        let is_known = unsafe {
            (self.egl.eglQueryContext)(handles.display(), handles.context(), attribute, &mut value)
        };
        (is_known != 0).then_some(value)
    }
}

impl WindowSystem for Egl {
    fn functions(&self) -> &Functions {
        &self.gl
    }

    fn has_current_context(&self) -> bool {
        // SAFETY: it can be called at any time.
        !unsafe { (self.egl.eglGetCurrentContext)() }.is_null()
    }

    fn is_thread_safe(&self) -> bool {
        true
    }

    unsafe fn exists(&self, context: Handles) -> bool {
        self.query(context, CLIENT_TYPE).is_some()
    }

    unsafe fn enter_beside(&'static self, other: Handles) -> Result<(Handles, Gl)> {
        let (egl, display, none) = (&self.egl, other.display(), ptr::null_mut());
        let api = self.query(other, CLIENT_TYPE).unwrap_or_default();
        let is_embedded = api == OPENGL_ES;
        let (minor, notification) =
            if is_embedded { (1, RESET_NOTIFICATION_OF_ES) } else { (2, RESET_NOTIFICATION) };
        // SAFETY: EGL checks its handles, each list ends with `NONE`, and there is room for one
        // configuration. The context stays current until `leave`.
        unsafe {
            let (mut configuration, mut count) = (none, 0);
            if let Some(id @ 1..) = self.query(other, CONFIG_ID) {
                let wanted = [CONFIG_ID, id, NONE];
                (egl.eglChooseConfig)(display, wanted.as_ptr(), &mut configuration, 1, &mut count);
            }
            (egl.eglBindAPI)(api);
            // Contexts that share must agree on resets, and EGL does not tell what the other chose.
            for reset in [NONE, notification] {
                let wanted =
                    [MAJOR_VERSION, 3, MINOR_VERSION, minor, reset, LOSE_CONTEXT_ON_RESET, NONE];
                let own = (egl.eglCreateContext)(
                    display,
                    configuration,
                    other.context(),
                    wanted.as_ptr(),
                );
                if own.is_null() {
                    continue;
                }
                if (egl.eglMakeCurrent)(display, none, none, own) != 0 {
                    return Ok((Handles::new(display, own), Gl::new(&self.gl, is_embedded)));
                }
                (egl.eglDestroyContext)(display, own);
            }
            refuse!(
                CL_INVALID_OPERATION,
                "EGL gave no context of OpenGL 3.2 or OpenGL ES 3.1 to share with: error {:#x}",
                (egl.eglGetError)()
            )
        }
    }

    unsafe fn leave(&self, own: Handles) {
        // SAFETY: EGL checks its handles, even after the display has been terminated.
        unsafe {
            (self.egl.eglDestroyContext)(own.display(), own.context());
            (self.egl.eglReleaseThread)();
        }
    }
}
