//! A context of our own, through GLX.

use std::ffi::{c_char, c_ulong};
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::api::{Functions, Gl};
use crate::group::{self, Handles, WindowSystem};
use crate::{Pointer, Result};

const SCREEN: i32 = 0x800C;
const FBCONFIG_ID: i32 = 0x8013;
const MAJOR_VERSION: i32 = 0x2091;
const MINOR_VERSION: i32 = 0x2092;
const RESET_NOTIFICATION: i32 = 0x8256;
const LOSE_CONTEXT_ON_RESET: i32 = 0x8252;

/// The start of an `XErrorEvent`.
#[repr(C)]
pub struct ErrorEvent {
    kind: i32,
    display: Pointer,
    resource: c_ulong,
    request: c_ulong,
}

type ErrorHandler = Option<unsafe extern "C" fn(Pointer, *const ErrorEvent) -> i32>;
type CloseHandler = extern "C" fn(Pointer, Pointer) -> i32;

functions!(XFunctions {
    // The result starts with the extension's number.
    XAddExtension(Pointer) -> *const i32;
    XESetCloseDisplay(Pointer, i32, CloseHandler) -> Pointer;
    XFree(Pointer) -> i32;
    XNextRequest(Pointer) -> c_ulong;
    XSetErrorHandler(ErrorHandler) -> ErrorHandler;
    XSync(Pointer, i32) -> i32;
});

functions!(Loader {
    glXGetProcAddressARB(*const c_char) -> Pointer;
});

functions!(GlxFunctions {
    glXChooseFBConfig(Pointer, i32, *const i32, *mut i32) -> *mut Pointer;
    glXCreateContextAttribsARB(Pointer, Pointer, Pointer, i32, *const i32) -> Pointer;
    glXDestroyContext(Pointer, Pointer);
    glXGetCurrentContext() -> Pointer;
    glXMakeContextCurrent(Pointer, c_ulong, c_ulong, Pointer) -> i32;
    glXQueryContext(Pointer, Pointer, i32, *mut i32) -> i32;
});

pub struct Glx {
    x: XFunctions,
    glx: GlxFunctions,
    gl: Functions,
    /// The open displays that will tell us when they close.
    watched: Mutex<Vec<usize>>,
}

/// While errors are ignored: the display, its first request of ours, and the application's handler.
static IGNORED_DISPLAY: AtomicUsize = AtomicUsize::new(0);
static FIRST_IGNORED: AtomicU64 = AtomicU64::new(0);
static APPLICATION_HANDLER: Mutex<ErrorHandler> = Mutex::new(None);

/// # Safety
/// Xlib calls it, with an error event.
unsafe extern "C" fn on_error(display: Pointer, event: *const ErrorEvent) -> i32 {
    // SAFETY: `event` is an error event, and the application's handler takes the same arguments.
    unsafe {
        let is_ours = display.addr() == IGNORED_DISPLAY.load(SeqCst)
            && (*event).request >= FIRST_IGNORED.load(SeqCst);
        let handler = APPLICATION_HANDLER.lock().filter(|_| !is_ours);
        handler.map_or(0, |handler| handler(display, event))
    }
}

/// Closing a display frees what its contexts need, so ours must go first.
extern "C" fn on_close(display: Pointer, _extension: Pointer) -> i32 {
    group::stop_all_on(display.addr());
    if let Ok(glx) = Glx::get() {
        glx.watched.lock().retain(|watched| *watched != display.addr());
    }
    0
}

impl Glx {
    pub fn get() -> Result<&'static Self> {
        // SAFETY: each look-up gives the function of the name, from a library that stays loaded.
        static LOADED: LazyLock<Result<Glx>> = LazyLock::new(|| unsafe {
            let loader = Loader::load(crate::open("libGL.so.1")?)?;
            let find = |name: &std::ffi::CStr| (loader.glXGetProcAddressARB)(name.as_ptr());
            Ok(Glx {
                x: XFunctions::load(crate::open("libX11.so.6")?)?,
                glx: GlxFunctions::load(find)?,
                gl: Functions::load(find)?,
                watched: Mutex::default(),
            })
        });
        LOADED.as_ref().map_err(Clone::clone)
    }

    /// GLX reports a failure as an X error, and Xlib's default handler ends the process.
    ///
    /// # Safety
    /// The display is open.
    unsafe fn ignoring_errors<T>(&self, display: Pointer, work: impl FnOnce() -> T) -> T {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _alone = ONE_AT_A_TIME.lock();
        // SAFETY: the display is open, and the application gets its handler back.
        unsafe {
            (self.x.XSync)(display, 0);
            // An error that GLX finds by itself has the number of the latest request.
            FIRST_IGNORED.store((self.x.XNextRequest)(display) - 1, SeqCst);
            IGNORED_DISPLAY.store(display.addr(), SeqCst);
            let previous = (self.x.XSetErrorHandler)(Some(on_error));
            *APPLICATION_HANDLER.lock() = previous;
            let result = work();
            (self.x.XSync)(display, 0);
            (self.x.XSetErrorHandler)(previous);
            result
        }
    }

    /// # Safety
    /// The display is open, and errors are ignored.
    unsafe fn query(&self, handles: Handles, attribute: i32) -> Option<i32> {
        let mut value = 0;
        // SAFETY: the display is open, GLX checks the context, and there is room for the value.
        let status = unsafe {
            (self.glx.glXQueryContext)(handles.display(), handles.context(), attribute, &mut value)
        };
        (status == 0).then_some(value)
    }

    /// # Safety
    /// The display is open, and errors are ignored.
    unsafe fn create_current(&self, other: Handles) -> Option<Pointer> {
        let (glx, display) = (&self.glx, other.display());
        // SAFETY: the display is open, each list ends with 0, and `found` has `count` entries.
        unsafe {
            let wanted = match self.query(other, FBCONFIG_ID) {
                Some(id @ 1..) => [FBCONFIG_ID, id, 0],
                _ => [0; 3],
            };
            let (screen, mut count) = (self.query(other, SCREEN)?, 0);
            let found = (glx.glXChooseFBConfig)(display, screen, wanted.as_ptr(), &mut count);
            let configuration = if count > 0 { *found } else { ptr::null_mut() };
            (self.x.XFree)(found.cast());
            // Contexts that share must agree on resets, and GLX does not tell what the other chose.
            for reset in [0, RESET_NOTIFICATION].into_iter().filter(|_| count > 0) {
                let wanted = [MAJOR_VERSION, 3, MINOR_VERSION, 2, reset, LOSE_CONTEXT_ON_RESET, 0];
                let create = glx.glXCreateContextAttribsARB;
                let own = create(display, configuration, other.context(), 1, wanted.as_ptr());
                if own.is_null() {
                    continue;
                }
                if (glx.glXMakeContextCurrent)(display, 0, 0, own) != 0 {
                    return Some(own);
                }
                (glx.glXDestroyContext)(display, own);
            }
        }
        None
    }

    /// # Safety
    /// The display is open.
    unsafe fn watch(&self, display: Pointer) {
        let mut watched = self.watched.lock();
        if watched.contains(&display.addr()) {
            return;
        }
        // SAFETY: the display is open. Xlib calls the newest extension's handler first, and so
        // ours before GLX's own.
        unsafe {
            if let Some(&extension) = (self.x.XAddExtension)(display).as_ref() {
                (self.x.XESetCloseDisplay)(display, extension, on_close);
                watched.push(display.addr());
            }
        }
    }
}

impl WindowSystem for Glx {
    fn functions(&self) -> &Functions {
        &self.gl
    }

    fn has_current_context(&self) -> bool {
        // SAFETY: it can be called at any time.
        !unsafe { (self.glx.glXGetCurrentContext)() }.is_null()
    }

    /// Before Xlib 1.8, a display is safe for threads only if the application has asked for that.
    fn is_thread_safe(&self) -> bool {
        false
    }

    unsafe fn exists(&self, context: Handles) -> bool {
        // SAFETY: the display is open.
        unsafe { self.ignoring_errors(context.display(), || self.query(context, SCREEN).is_some()) }
    }

    unsafe fn enter_beside(&'static self, other: Handles) -> Result<(Handles, Gl)> {
        let display = other.display();
        // SAFETY: the display is open, and the context stays current until `leave`.
        unsafe {
            let Some(own) = self.ignoring_errors(display, || self.create_current(other)) else {
                refuse!(CL_INVALID_OPERATION, "GLX gave no context of OpenGL 3.2 to share with");
            };
            self.watch(display);
            Ok((Handles::new(display, own), Gl::new(&self.gl, false)))
        }
    }

    unsafe fn leave(&self, own: Handles) {
        // SAFETY: the display is open, since `on_close` waits for this.
        unsafe {
            self.ignoring_errors(own.display(), || {
                (self.glx.glXMakeContextCurrent)(own.display(), 0, 0, ptr::null_mut());
                (self.glx.glXDestroyContext)(own.display(), own.context());
            });
        }
    }
}
