//! Kernel objects and the arguments set on them.

mod family;
mod grid;
mod images;
mod launch;
mod reach;

use std::sync::{Arc, Weak};

use opencl_sys::CL_MEM_WRITE_ONLY;
use smallvec::SmallVec;

pub(crate) use family::Family;
pub use grid::Grid;
pub(crate) use launch::{DispatchAddresses, Launch};
pub(crate) use reach::{Reach, Target};

use crate::attachment::Attachment;
use crate::device::Device;
use crate::error::Result;
use crate::lock::{Mutex, Rank};
use crate::memory::{self, Backing, Context, DeviceQueue, Memory};
use crate::program::{ImageAccess, KernelCode, Parameter, ParameterKind, Program};

pub struct Sampler {
    /// As `ochre_compiler_interface::image::sampler_bits` defines them.
    pub bits: u64,
    pub attachment: Attachment,
    pub context: Arc<Context>,
}

/// A value for a kernel's parameter.
pub enum Argument<'a> {
    Bytes(&'a [u8]),
    Memory(&'a Arc<Memory>),
    /// Any address: it is an error only to follow a bad one.
    Address(usize),
    /// A size in bytes.
    Local(usize),
    Sampler(&'a Sampler),
    Queue(&'a Arc<DeviceQueue>),
}

/// What a parameter holds besides its bytes. A kernel object does not keep memory alive.
#[derive(Clone)]
enum Binding {
    Unset,
    Bytes,
    Memory(Weak<Memory>),
    /// An address in or near an SVM or USM allocation.
    Pointer(usize, Weak<Backing>),
    /// A device address in a buffer.
    Inside(Weak<Memory>),
    Local(usize),
    Queue(Weak<DeviceQueue>),
}

#[derive(Clone)]
struct Arguments {
    /// The start of the kernarg segment, up to the last declared argument.
    bytes: SmallVec<[u8; 96]>,
    bindings: Box<[Binding]>,
    /// Buffers that the kernel reaches through addresses that it finds in memory.
    indirect: Vec<Weak<Memory>>,
}

pub struct Kernel {
    /// One for each device that the program is built on, all with the same parameters.
    codes: Vec<Arc<KernelCode>>,
    arguments: Mutex<Arguments>,
    pub attachment: Attachment,
    pub program: Arc<Program>,
}

impl Kernel {
    pub fn new(program: &Arc<Program>, name: &str) -> Result<Arc<Self>> {
        Ok(Self::of_attached(program, program.attach_kernel(name)?))
    }

    /// The kernels that construct a newly built program's variables, each for one device.
    pub(crate) fn initializers(program: &Arc<Program>) -> Vec<Arc<Self>> {
        let codes = program.attach_initializers().into_iter();
        codes.map(|code| Self::of_attached(program, vec![code])).collect()
    }

    fn of_attached(program: &Arc<Program>, codes: Vec<Arc<KernelCode>>) -> Arc<Self> {
        let parameters = &codes[0].parameters;
        let size =
            parameters.iter().map(|parameter| parameter.offset + parameter.size).max().unwrap_or(0);
        let arguments = Arguments {
            bytes: smallvec::smallvec![0; size],
            bindings: vec![Binding::Unset; parameters.len()].into(),
            indirect: Vec::new(),
        };
        Arc::new(Self {
            codes,
            arguments: Mutex::new(Rank::KernelArguments, arguments),
            attachment: Attachment::default(),
            program: program.clone(),
        })
    }

    /// Another kernel object with the same arguments.
    pub fn duplicate(&self) -> Result<Arc<Self>> {
        let copy = Self::new(&self.program, self.name())?;
        let arguments = self.arguments.lock().clone();
        *copy.arguments.lock() = arguments;
        Ok(copy)
    }

    pub fn name(&self) -> &str {
        &self.codes[0].metadata.name
    }

    pub fn codes(&self) -> &[Arc<KernelCode>] {
        &self.codes
    }

    pub fn code_on(&self, device: &Device) -> Option<&Arc<KernelCode>> {
        self.codes.iter().find(|code| std::ptr::eq(code.gpu.device(), device))
    }

    pub fn parameter(&self, index: usize) -> Result<&Parameter> {
        let parameters = &self.codes[0].parameters;
        let missing = || {
            error!(
                CL_INVALID_ARG_INDEX,
                "`{}` has {} arguments, so none is number {index}",
                self.name(),
                parameters.len()
            )
        };
        parameters.get(index).ok_or_else(missing)
    }

    pub fn set_argument(&self, index: usize, argument: Argument<'_>) -> Result<()> {
        let parameter = self.parameter(index)?;
        let context = &self.program.context;
        let word;
        let (binding, bytes) = match (parameter.kind, argument) {
            (ParameterKind::Value, Argument::Bytes(bytes)) if bytes.len() == parameter.size => {
                (Binding::Bytes, bytes)
            }
            (ParameterKind::Local, Argument::Local(size)) => (Binding::Local(size), &[][..]),
            (
                ParameterKind::Buffer | ParameterKind::Image(_) | ParameterKind::Pipe(_),
                Argument::Memory(memory),
            ) => {
                self.check_memory(index, parameter, memory)?;
                (Binding::Memory(Arc::downgrade(memory)), &[][..])
            }
            (ParameterKind::Buffer, Argument::Address(address)) => {
                word = address.to_le_bytes();
                (self.binding_of(address), &word[..])
            }
            (ParameterKind::Sampler, Argument::Sampler(sampler)) => {
                ensure!(
                    Arc::ptr_eq(&sampler.context, context),
                    CL_INVALID_CONTEXT,
                    "the sampler is from another context"
                );
                word = sampler.bits.to_le_bytes();
                (Binding::Bytes, &word[..])
            }
            (ParameterKind::Queue, Argument::Queue(queue)) => {
                let is_local = Arc::ptr_eq(&queue.context, context);
                ensure!(is_local, CL_INVALID_DEVICE_QUEUE, "the queue is from another context");
                (Binding::Queue(Arc::downgrade(queue)), &[][..])
            }
            (kind, _) => refuse!(
                CL_INVALID_ARG_VALUE,
                "argument {index} of `{}` is of kind {kind:?}",
                self.name()
            ),
        };
        let mut arguments = self.arguments.lock();
        arguments.bytes[parameter.offset..][..bytes.len()].copy_from_slice(bytes);
        arguments.bindings[index] = binding;
        Ok(())
    }

    /// Finds the memory that an address belongs to, so that launches can keep it alive.
    fn binding_of(&self, address: usize) -> Binding {
        let context = &self.program.context;
        if address == 0 {
            Binding::Bytes
        } else if let Some(buffer) = context.address_space.buffer_at(address)
            && context.allocation_at(address).is_none()
        {
            Binding::Inside(Arc::downgrade(&buffer))
        } else if let Some(allocation) = context.allocation_near(address) {
            Binding::Pointer(address, Arc::downgrade(&allocation.backing))
        } else {
            Binding::Bytes
        }
    }

    /// Names the buffers that launches use without having them as arguments, by an address in each.
    pub fn set_indirect_buffers(&self, addresses: impl Iterator<Item = usize>) {
        let buffers =
            addresses.filter_map(|address| self.program.context.address_space.buffer_at(address));
        let indirect = buffers.map(|buffer| Arc::downgrade(&buffer)).collect();
        self.arguments.lock().indirect = indirect;
    }

    fn check_memory(&self, index: usize, parameter: &Parameter, memory: &Memory) -> Result<()> {
        let (name, is_ours) = (self.name(), Arc::ptr_eq(&memory.context, &self.program.context));
        ensure!(
            is_ours,
            CL_INVALID_CONTEXT,
            "argument {index} of `{name}` is from another context"
        );
        match (parameter.kind, &memory.image) {
            (ParameterKind::Image(access), Some(image)) => {
                let is_alike = parameter.image_kind.is_none_or(|kind| kind == image.kind);
                ensure!(
                    is_alike,
                    CL_INVALID_MEM_OBJECT,
                    "argument {index} of `{name}` takes another type of image"
                );
                let is_allowed = (access == ImageAccess::Write
                    || memory.flags & CL_MEM_WRITE_ONLY == 0)
                    && (access == ImageAccess::Read || memory::kernels_may_write(memory.flags));
                ensure!(
                    is_allowed,
                    CL_INVALID_ARG_VALUE,
                    "the image's flags forbid what argument {index} of `{name}` does"
                );
            }
            (ParameterKind::Image(_), None) => {
                refuse!(CL_INVALID_MEM_OBJECT, "argument {index} of `{name}` takes an image")
            }
            (ParameterKind::Pipe(_), _) => {
                let is_pipe = memory.pipe.is_some();
                ensure!(
                    is_pipe,
                    CL_INVALID_MEM_OBJECT,
                    "argument {index} of `{name}` takes a pipe"
                );
            }
            _ if !memory.is_buffer() => {
                refuse!(CL_INVALID_MEM_OBJECT, "argument {index} of `{name}` takes a buffer")
            }
            _ if memory::is_immutable(memory.flags) => {
                let code = &self.codes[0];
                let is_const = code.declared_arguments().nth(index).is_some_and(|it| it.is_const);
                ensure!(
                    is_const || !code.may_write[index],
                    CL_INVALID_ARG_VALUE,
                    "the buffer is immutable, and argument {index} of `{name}` is not const"
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn lacks_arguments(&self) -> bool {
        self.arguments.lock().bindings.iter().any(|binding| matches!(binding, Binding::Unset))
    }

    /// The kernel's own local memory and that of the arguments set so far.
    pub fn local_memory_size(&self, code: &KernelCode) -> usize {
        launch::place_locals(code, &self.arguments.lock().bindings, |_, _| {})
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.program.detach_kernel();
    }
}
