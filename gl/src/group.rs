//! The thread that has our context, and the jobs that others give it.

use std::ptr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use ochre_hsa::HostSpan;
use parking_lot::Mutex;

use crate::api::{Functions, Gl};
use crate::egl::Egl;
use crate::glx::Glx;
use crate::{Object, Pointer, Result, Source, exit};

/// A GL driver may compile shaders for a copy.
const STACK_SIZE: usize = 8 << 20;

/// The application's context, by the addresses of its display and itself.
#[derive(Clone, Copy)]
pub enum ContextName {
    Glx(usize, usize),
    Egl(usize, usize),
}

/// A display and one of its contexts.
#[derive(Clone, Copy)]
pub(crate) struct Handles([usize; 2]);

impl Handles {
    pub fn new(display: Pointer, context: Pointer) -> Self {
        Self([display, context].map(Pointer::expose_provenance))
    }

    pub fn display(self) -> Pointer {
        ptr::with_exposed_provenance_mut(self.0[0])
    }

    pub fn context(self) -> Pointer {
        ptr::with_exposed_provenance_mut(self.0[1])
    }
}

/// GLX or EGL. Each unsafe function needs a display that is open, if it is one of X.
pub(crate) trait WindowSystem: Sync {
    fn functions(&self) -> &Functions;
    /// On this thread.
    fn has_current_context(&self) -> bool;
    /// Whether any thread may use a display at any time.
    fn is_thread_safe(&self) -> bool;
    unsafe fn exists(&self, context: Handles) -> bool;
    /// Makes a context that shares the other's objects, and makes it current on this thread.
    unsafe fn enter_beside(&'static self, other: Handles) -> Result<(Handles, Gl)>;
    /// Destroys that context.
    unsafe fn leave(&self, own: Handles);
}

impl ContextName {
    fn open(self) -> Result<(&'static dyn WindowSystem, Handles)> {
        Ok(match self {
            Self::Glx(display, context) => (Glx::get()?, Handles([display, context])),
            Self::Egl(display, context) => (Egl::get()?, Handles([display, context])),
        })
    }

    /// # Safety
    /// A display of X is open.
    pub unsafe fn check(self) -> Result<()> {
        let (system, handles) = self.open()?;
        // SAFETY: a display of X is open.
        if handles.0.contains(&0) || !unsafe { system.exists(handles) } {
            refuse!(
                CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR,
                "{:?} is no OpenGL context of the display {:?}",
                handles.context(),
                handles.display()
            );
        }
        Ok(())
    }
}

type Job = Box<dyn FnOnce(&Gl) + Send>;

struct Thread {
    jobs: Sender<Job>,
    /// The thread drops its end when it has destroyed its context.
    ended: Receiver<Result<()>>,
}

/// `None` once the thread has been stopped.
type SharedThread = Arc<Mutex<Option<Thread>>>;

/// Returns when the thread has destroyed its context, whoever told it to.
fn stop(thread: &SharedThread) {
    let mut thread = thread.lock();
    if let Some(Thread { jobs, ended }) = thread.take() {
        drop(jobs);
        let _ = ended.recv();
    }
}

/// The objects that one of the application's contexts can use.
pub struct ShareGroup {
    system: &'static dyn WindowSystem,
    application: Handles,
    thread: SharedThread,
}

/// Each thread with its display. A thread stays here until its group's drop has stopped it, since
/// that drop may run in the background while the application closes the display.
static THREADS: Mutex<Vec<(usize, SharedThread)>> = Mutex::new(Vec::new());

/// Returns when no context of ours is left on the display.
pub(crate) fn stop_all_on(display: usize) {
    let threads = THREADS.lock().clone();
    threads.iter().filter(|(owner, _)| *owner == display).for_each(|(_, thread)| stop(thread));
}

fn gone<T>() -> Result<T> {
    refuse!(CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR, "the OpenGL context or its display is gone")
}

impl ShareGroup {
    /// # Safety
    /// A display of X is open.
    pub unsafe fn join(name: ContextName) -> Result<Arc<Self>> {
        // SAFETY: a display of X is open.
        unsafe { name.check() }?;
        let (system, application) = name.open()?;
        let ((jobs, inbox), (report, ended)) = (mpsc::channel::<Job>(), mpsc::channel());
        // SAFETY: this call waits until the context is made, and a display that closes later waits
        // until the thread has left.
        let work = move || match unsafe { system.enter_beside(application) } {
            Ok((own, gl)) => {
                let _ = report.send(Ok(()));
                for job in inbox {
                    exit::unless_begun(|| job(&gl));
                }
                // SAFETY: as above.
                if !exit::unless_begun(|| unsafe { system.leave(own) }) {
                    // Even ending the thread would call the GL library, for its current context.
                    drop(report);
                    loop {
                        std::thread::park();
                    }
                }
            }
            Err(error) => drop(report.send(Err(error))),
        };
        if let Err(cause) = ochre_guest::thread::spawn("gl", STACK_SIZE, work) {
            refuse!(CL_OUT_OF_HOST_MEMORY, "a thread could not be started: {cause}");
        }
        ended.recv().unwrap_or_else(|_| gone())?;
        exit::watch();
        let thread = Arc::new(Mutex::new(Some(Thread { jobs, ended })));
        THREADS.lock().push((application.0[0], thread.clone()));
        Ok(Arc::new(Self { system, application, thread }))
    }

    /// Refuses once the application's context has been destroyed. Its objects live on in any other
    /// that shared them, so a thread with a current context is given the benefit of the doubt.
    ///
    /// Only a call that `is_rare` risks a display that may be unsafe for threads.
    pub fn check(&self, is_rare: bool) -> Result<()> {
        let thread = self.thread.lock();
        let can_ask =
            !self.system.has_current_context() && (is_rare || self.system.is_thread_safe());
        // SAFETY: the display cannot close while the thread is there and locked.
        if thread.is_none() || (can_ask && !unsafe { self.system.exists(self.application) }) {
            return gone();
        }
        Ok(())
    }

    pub fn has_current_context(&self) -> bool {
        self.system.has_current_context()
    }

    /// Waits for what this thread has asked of OpenGL so far.
    pub fn finish_current_context(&self) {
        if self.has_current_context() {
            // SAFETY: a context is current, and this changes none of its state.
            unsafe { (self.system.functions().glFinish)() }
        }
    }

    /// Returns only when the job has run or been dropped.
    fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Gl) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = mpsc::channel();
        match &*self.thread.lock() {
            Some(thread) => drop(thread.jobs.send(Box::new(move |gl| drop(answer.send(job(gl)))))),
            None => return gone(),
        }
        answered.recv().unwrap_or_else(|_| gone())
    }

    fn run_on(
        &self,
        object: Object,
        bytes: HostSpan<'_>,
        copy: fn(&Gl, &Object, HostSpan<'_>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: only the lifetime changes, and `run` does not return while the job can still run.
        let bytes = unsafe { std::mem::transmute::<HostSpan<'_>, HostSpan<'static>>(bytes) };
        self.run(move |gl| copy(gl, &object, bytes))
    }

    pub fn describe(&self, source: Source) -> Result<Object> {
        self.check(true)?;
        self.finish_current_context();
        self.run(move |gl| {
            let object = gl.describe(source)?;
            gl.check_complete(source).map(|()| object)
        })
    }

    pub fn read(&self, object: Object, to: HostSpan<'_>) -> Result<()> {
        self.run_on(object, to, Gl::read)
    }

    pub fn write(&self, object: Object, from: HostSpan<'_>) -> Result<()> {
        self.run_on(object, from, Gl::write)
    }

    /// Has [`Self::finish`] and later copies wait for a fence, which may be deleted at once.
    pub fn follow(&self, fence: usize) -> Result<()> {
        self.check(false)?;
        self.run(move |gl| {
            let fence = ptr::with_exposed_provenance_mut(fence);
            // SAFETY: our context is current, and OpenGL checks the fence.
            unsafe {
                if (gl.functions.glIsSync)(fence) == 0 {
                    refuse!(CL_INVALID_GL_OBJECT, "{fence:?} is not an OpenGL sync object");
                }
                (gl.functions.glWaitSync)(fence, 0, u64::MAX);
            }
            Ok(())
        })
    }

    pub fn finish(&self) -> Result<()> {
        self.run(|gl| {
            gl.finish();
            Ok(())
        })
    }
}

impl Drop for ShareGroup {
    fn drop(&mut self) {
        stop(&self.thread);
        THREADS.lock().retain(|(_, thread)| !Arc::ptr_eq(thread, &self.thread));
    }
}
