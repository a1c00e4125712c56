//! Programs, and the state of their build on each device.

mod build;
mod cache;
mod code;
mod compiler;
mod il;
mod module;
mod twin;

use std::sync::Arc;

use ochre_compiler_interface::{Action, Failure, Header};
use opencl_sys::*;

pub use build::{BinaryKind, Build, BuildStatus};
pub(crate) use code::Hidden;
pub use code::{ImageAccess, KernelCode, Parameter, ParameterKind};
use il::Il;
use module::Module;

use crate::attachment::Attachment;
use crate::device::{Device, Gpu};
use crate::error::{Error, Result};
use crate::lock::Mutex;
use crate::memory::Context;
use crate::settings;

enum Origin {
    Source(Vec<u8>),
    Il(Il),
    Binary,
    Link,
}

struct State {
    builds: Vec<Build>,
    /// The number of kernel objects. A program that has any cannot be built again.
    kernels: usize,
}

pub struct Program {
    origin: Origin,
    gpus: Vec<&'static Gpu>,
    state: Mutex<State>,
    pub attachment: Attachment,
    pub context: Arc<Context>,
}

/// The codes with which one kind of build fails.
struct Step {
    name: &'static str,
    invalid_options: i32,
    failure: i32,
}

const BUILD: Step = Step {
    name: "build",
    invalid_options: CL_INVALID_BUILD_OPTIONS,
    failure: CL_BUILD_PROGRAM_FAILURE,
};
const COMPILE: Step = Step {
    name: "compile",
    invalid_options: CL_INVALID_COMPILER_OPTIONS,
    failure: CL_COMPILE_PROGRAM_FAILURE,
};
const LINK: Step = Step {
    name: "link",
    invalid_options: CL_INVALID_LINKER_OPTIONS,
    failure: CL_LINK_PROGRAM_FAILURE,
};

impl Program {
    fn new(
        context: &Arc<Context>,
        origin: Origin,
        builds: impl IntoIterator<Item = (&'static Gpu, Build)>,
    ) -> Arc<Self> {
        let (gpus, builds) = builds.into_iter().unzip();
        let state = Mutex::leaf(State { builds, kernels: 0 });
        Arc::new(Self {
            origin,
            gpus,
            state,
            attachment: Attachment::default(),
            context: context.clone(),
        })
    }

    pub fn with_source(context: &Arc<Context>, source: Vec<u8>) -> Arc<Self> {
        Self::new(
            context,
            Origin::Source(source),
            context.gpus().iter().map(|gpu| (*gpu, Build::default())),
        )
    }

    pub fn with_il(context: &Arc<Context>, bytes: &[u8]) -> Result<Arc<Self>> {
        Ok(Self::new(
            context,
            Origin::Il(Il::new(bytes)?),
            context.gpus().iter().map(|gpu| (*gpu, Build::default())),
        ))
    }

    pub fn with_binaries(context: &Arc<Context>, builds: Vec<(&'static Gpu, Build)>) -> Arc<Self> {
        Self::new(context, Origin::Binary, builds)
    }

    pub fn source(&self) -> Option<&[u8]> {
        match &self.origin {
            Origin::Source(source) => Some(source),
            _ => None,
        }
    }

    pub fn il(&self) -> Option<&Il> {
        match &self.origin {
            Origin::Il(il) => Some(il),
            _ => None,
        }
    }

    /// Binaries always describe their arguments. For source, the specification wants that asked
    /// for.
    pub fn offers_argument_info(&self) -> bool {
        let asks = |options: &[u8]| {
            options.split(u8::is_ascii_whitespace).any(|option| option == b"-cl-kernel-arg-info")
        };
        self.source().is_none()
            || self.state.lock().builds.iter().any(|build| asks(&build.options))
            || settings::get()
                .extra_build_options
                .iter()
                .any(|options| asks(options.as_encoded_bytes()))
    }

    pub fn gpus(&self) -> &[&'static Gpu] {
        &self.gpus
    }

    fn index_of(&self, device: &Device) -> Result<usize> {
        let index = self.gpus.iter().position(|gpu| std::ptr::eq(gpu.device(), device));
        index.ok_or_else(|| error!(CL_INVALID_DEVICE, "the device is not one of the program's"))
    }

    /// The indices of these devices, once each, or of all if none is named.
    fn select(&self, devices: &[&Device]) -> Result<Vec<usize>> {
        let named =
            devices.iter().map(|device| self.index_of(device)).collect::<Result<Vec<_>>>()?;
        Ok((0..self.gpus.len()).filter(|index| named.is_empty() || named.contains(index)).collect())
    }

    pub fn build_on(&self, device: &Device) -> Result<Build> {
        let index = self.index_of(device)?;
        Ok(self.state.lock().builds[index].clone())
    }

    /// In the order of [`Self::gpus`].
    pub fn builds(&self) -> Vec<Build> {
        self.state.lock().builds.clone()
    }

    pub fn build(&self, devices: &[&Device], options: &[u8]) -> Result<()> {
        let selected = self.select(devices)?;
        ensure!(
            !matches!(self.origin, Origin::Link),
            CL_INVALID_OPERATION,
            "a linked program cannot be built again"
        );
        self.run(&BUILD, &selected, options, |_, before| match &self.origin {
            Origin::Source(source) => Some(Action::Build { source: source.clone().into() }),
            Origin::Il(il) => Some(il.action(true)),
            _ if before.kind == BinaryKind::Executable => None,
            _ => Some(Action::Finish { binary: before.binary.to_vec().into() }),
        })
    }

    /// Each header is the name by which it is included, and its text.
    pub fn compile(
        &self,
        devices: &[&Device],
        options: &[u8],
        headers: &[(&[u8], &[u8])],
    ) -> Result<()> {
        let selected = self.select(devices)?;
        if let Some(il) = self.il() {
            return self.run(&COMPILE, &selected, options, |_, _| Some(il.action(false)));
        }
        let Some(source) = self.source() else {
            refuse!(CL_INVALID_OPERATION, "the program has no source to compile")
        };
        let header = |(name, text): &(&[u8], &[u8])| Header {
            name: name.to_vec().into(),
            text: text.to_vec().into(),
        };
        self.run(&COMPILE, &selected, options, |_, _| {
            Some(Action::Compile {
                source: source.to_vec().into(),
                headers: headers.iter().map(header).collect(),
            })
        })
    }

    /// A link that fails still gives a program, which holds the log.
    pub fn link(
        context: &Arc<Context>,
        devices: &[&Device],
        options: &[u8],
        inputs: &[Arc<Program>],
    ) -> Result<(Arc<Self>, Result<()>)> {
        let are_local = inputs.iter().all(|input| Arc::ptr_eq(&input.context, context));
        ensure!(are_local, CL_INVALID_CONTEXT, "an input program is from another context");
        let named =
            devices.iter().map(|device| context.index_of(device)).collect::<Result<Vec<_>>>()?;
        let gpus = context
            .gpus()
            .iter()
            .enumerate()
            .filter(|(index, _)| named.is_empty() || named.contains(index));
        let program =
            Self::new(context, Origin::Link, gpus.map(|(_, gpu)| (*gpu, Build::default())));
        let binaries = program
            .gpus
            .iter()
            .map(|gpu| linkable_binaries(inputs, gpu))
            .collect::<Result<Vec<_>>>()?;
        let selected: Vec<_> =
            (0..binaries.len()).filter(|index| !binaries[*index].is_empty()).collect();
        ensure!(
            !selected.is_empty(),
            CL_INVALID_OPERATION,
            "no input program is a compiled object or a library"
        );
        let outcome = program.run(&LINK, &selected, options, |index, _| {
            Some(Action::Link {
                inputs: binaries[index].iter().map(|binary| binary.to_vec().into()).collect(),
            })
        });
        Ok((program, outcome))
    }

    /// Takes each selected device through the compiler, or straight to the loader where there is no
    /// action.
    fn run(
        &self,
        step: &Step,
        selected: &[usize],
        options: &[u8],
        action: impl Fn(usize, &Build) -> Option<Action>,
    ) -> Result<()> {
        let before = self.begin(selected)?;
        let mut outcome = Ok(());
        let mut session = compiler::Session::new(options);
        for &index in selected {
            let gpu = self.gpus[index];
            let (log, binary) = match action(index, &before[index]) {
                Some(action) => session.run(step.name, gpu, action),
                None => (Arc::default(), Ok(before[index].binary.clone())),
            };
            let mut build = Build {
                status: BuildStatus::Error,
                options: options.into(),
                log,
                ..Build::default()
            };
            if matches!(self.origin, Origin::Binary) {
                (build.binary, build.kind) = (before[index].binary.clone(), before[index].kind);
            }
            let result = match binary {
                Ok(binary) => step.accept(&mut build, gpu, binary),
                Err(failure) => Err(step.error(failure, &build.log)),
            };
            self.state.lock().builds[index] = build;
            outcome = outcome.and(result);
        }
        outcome
    }

    /// Marks the selected builds as in progress, and returns all builds as they were before.
    fn begin(&self, selected: &[usize]) -> Result<Vec<Build>> {
        let mut state = self.state.lock();
        let is_building =
            selected.iter().any(|&index| state.builds[index].status == BuildStatus::InProgress);
        ensure!(!is_building, CL_INVALID_OPERATION, "another thread is building the program");
        ensure!(
            state.kernels == 0,
            CL_INVALID_OPERATION,
            "the program still has {} kernel objects",
            state.kernels
        );
        let before = state.builds.clone();
        for &index in selected {
            state.builds[index].status = BuildStatus::InProgress;
            state.builds[index].module = None;
        }
        Ok(before)
    }

    fn modules(state: &State) -> Result<impl Iterator<Item = &Arc<Module>>> {
        let mut modules = state.builds.iter().filter_map(|build| build.module.as_ref()).peekable();
        ensure!(
            modules.peek().is_some(),
            CL_INVALID_PROGRAM_EXECUTABLE,
            "the program has not been built successfully"
        );
        Ok(modules)
    }

    pub fn kernel_names(&self) -> Result<Vec<String>> {
        let state = self.state.lock();
        let first = Self::modules(&state)?.take(1);
        Ok(first
            .flat_map(|module| &module.kernels)
            .map(|kernel| kernel.metadata.name.clone())
            .collect())
    }

    /// Finds a kernel on every device that is built, and forbids builds until
    /// [`Self::detach_kernel`].
    pub(crate) fn attach_kernel(&self, name: &str) -> Result<Vec<Arc<KernelCode>>> {
        let mut state = self.state.lock();
        let found: Vec<_> = Self::modules(&state)?.map(|module| module.kernel(name)).collect();
        let Some(first) = found.iter().flatten().next() else {
            refuse!(CL_INVALID_KERNEL_NAME, "the program has no kernel named `{name}`");
        };
        let is_alike =
            found.iter().all(|code| code.is_some_and(|code| code.parameters == first.parameters));
        ensure!(
            is_alike,
            CL_INVALID_KERNEL_DEFINITION,
            "`{name}` does not have the same arguments on every device"
        );
        let codes = found.into_iter().flatten().cloned().collect();
        state.kernels += 1;
        Ok(codes)
    }

    /// The kernels that must run once before any other, on the devices that were just built. Each
    /// is attached as by [`Self::attach_kernel`].
    pub(crate) fn attach_initializers(&self) -> Vec<Arc<KernelCode>> {
        let mut state = self.state.lock();
        let modules = state.builds.iter().filter_map(|build| build.module.as_ref());
        let codes: Vec<_> =
            modules.flat_map(|module| module.take_initializers()).cloned().collect();
        state.kernels += codes.len();
        codes
    }

    pub(crate) fn detach_kernel(&self) {
        self.state.lock().kernels -= 1;
    }
}

/// The inputs' binaries for one device: all of them, or none if no input has one.
fn linkable_binaries(inputs: &[Arc<Program>], gpu: &Gpu) -> Result<Vec<Arc<[u8]>>> {
    let builds: Vec<_> =
        inputs.iter().filter_map(|input| input.build_on(gpu.device()).ok()).collect();
    let is_building = builds.iter().any(|build| build.status == BuildStatus::InProgress);
    ensure!(!is_building, CL_INVALID_OPERATION, "another thread is compiling an input program");
    let linkable = builds
        .into_iter()
        .filter(|build| matches!(build.kind, BinaryKind::Object | BinaryKind::Library));
    let binaries: Vec<_> = linkable.map(|build| build.binary).collect();
    ensure!(
        binaries.is_empty() || binaries.len() == inputs.len(),
        CL_INVALID_OPERATION,
        "only some of the input programs are compiled objects or libraries"
    );
    Ok(binaries)
}

impl Step {
    /// Gives the build its binary. If that cannot be loaded, the log says why.
    fn accept(&self, build: &mut Build, gpu: &'static Gpu, binary: Arc<[u8]>) -> Result<()> {
        let Err(cause) = build.accept(gpu, binary) else { return Ok(()) };
        build.log = format!("{}error: {cause}\n", build.log).into();
        let code = if cause.code == CL_OUT_OF_RESOURCES { cause.code } else { self.failure };
        Err(Error { code, ..cause })
    }

    fn error(&self, failure: Failure, log: &str) -> Error {
        let code = match failure {
            Failure::InvalidOptions => self.invalid_options,
            Failure::InvalidBinary if self.failure == CL_BUILD_PROGRAM_FAILURE => CL_INVALID_BINARY,
            Failure::InvalidBinary | Failure::Program => self.failure,
        };
        let cause = log
            .lines()
            .find(|line| line.contains("error"))
            .or(log.lines().next())
            .unwrap_or("see the log");
        Error { code, message: format!("the {} failed: {cause}", self.name) }
    }
}
