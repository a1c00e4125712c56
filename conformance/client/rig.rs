use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytemuck::Pod;

use crate::sys::*;
use crate::{
    Argument, Buffer, Context, Device, Kernel, Platform, Program, Queue, Range, UserEvent,
};

/// A context and an in-order queue, with shortcuts for the steps that a test needs but does not
/// test. The shortcuts panic on failure.
pub struct Rig {
    pub device: Device,
    pub context: Context,
    pub queue: Queue,
    log: &'static Mutex<Vec<String>>,
}

impl Default for Rig {
    /// Uses the first device of the first platform.
    fn default() -> Self {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL);
        Self::on(&devices.expect("the platform has a device")[..1])
    }
}

impl Rig {
    /// The context holds all of `devices`, and the queue is on the first.
    pub fn on(devices: &[Device]) -> Self {
        let log = Box::leak(Box::default());
        let context = Context::with_log(devices, log).expect("creating a context");
        let queue = Queue::new(&context, devices[0], 0).expect("creating a queue");
        Self { device: devices[0], context, queue, log }
    }

    #[track_caller]
    pub fn new_queue(&self, properties: cl_command_queue_properties) -> Queue {
        Queue::new(&self.context, self.device, properties).expect("creating a queue")
    }

    /// A user event. Tests call it a gate, because commands wait behind it until it is completed.
    #[track_caller]
    pub fn gate(&self) -> UserEvent {
        UserEvent::new(&self.context).expect("creating a user event")
    }

    /// A program that is not built yet.
    #[track_caller]
    pub fn source(&self, source: impl AsRef<[u8]>) -> Program {
        Program::from_source(&self.context, source).expect("creating a program")
    }

    #[track_caller]
    pub fn program(&self, source: impl AsRef<[u8]>, options: &str) -> Program {
        let program = self.source(source);
        if let Err(error) = program.build(options) {
            panic!("{error}:\n{}", program.log(self.device));
        }
        program
    }

    /// Builds a source that has one kernel.
    #[track_caller]
    pub fn kernel(&self, source: impl AsRef<[u8]>) -> Kernel {
        self.kernel_with(source, "")
    }

    #[track_caller]
    pub fn kernel_with(&self, source: impl AsRef<[u8]>, options: &str) -> Kernel {
        let kernels = self.program(source, options).kernels().expect("creating kernels");
        let [kernel] = kernels.try_into().expect("the source has one kernel");
        kernel
    }

    #[track_caller]
    pub fn upload<T: Pod>(&self, values: &[T]) -> Buffer {
        Buffer::copy_of(&self.context, CL_MEM_READ_WRITE, values).expect("creating a buffer")
    }

    #[track_caller]
    pub fn zeros<T: Pod>(&self, count: usize) -> Buffer {
        self.upload(&vec![T::zeroed(); count])
    }

    #[track_caller]
    pub fn download<T: Pod>(&self, buffer: &Buffer) -> Vec<T> {
        self.queue
            .download(buffer)
            .unwrap_or_else(|error| panic!("reading a buffer: {error} {:?}", self.messages()))
    }

    /// Sets the arguments and enqueues the kernel, without waiting.
    #[track_caller]
    pub fn launch<const N: usize>(
        &self,
        kernel: &Kernel,
        arguments: &[&dyn Argument],
        range: impl Into<Range<N>>,
    ) {
        if let Err(error) = kernel.set_all(arguments) {
            panic!("setting a kernel's arguments: {error} {:?}", self.messages());
        }
        if let Err(error) = self.queue.enqueue().launch(kernel, range) {
            panic!("launching a kernel: {error} {:?}", self.messages());
        }
    }

    /// Launches a kernel whose one argument is a buffer of `count` zeros, and returns what it
    /// leaves there.
    #[track_caller]
    pub fn output<T: Pod, const N: usize>(
        &self,
        kernel: &Kernel,
        count: usize,
        range: impl Into<Range<N>>,
    ) -> Vec<T> {
        let buffer = self.zeros::<T>(count);
        self.launch(kernel, &[&buffer], range);
        self.download(&buffer)
    }

    /// What the context's error callback has been told so far.
    pub fn messages(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    /// Returns the first message that contains `text`. The error callback may run on another
    /// thread, so this waits for it.
    #[track_caller]
    pub fn message_with(&self, text: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(20);
        while Instant::now() < deadline {
            if let Some(message) =
                self.messages().into_iter().find(|message| message.contains(text))
            {
                return message;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        panic!("no message holds {text:?}: {:?}", self.messages());
    }
}
