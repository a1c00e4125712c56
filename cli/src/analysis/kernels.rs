//! The kernels that a journal names, and their code.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ochre_compiler_interface::listing::{Instruction, Line, Listing};
use ochre_compiler_interface::{Action, Target, binary};
use ochre_hsa::code_object;

use crate::Result;
use crate::compile::LoggingCompiler;

/// The same kernel in any process.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelId {
    pub name: String,
    /// The file of its code object.
    pub code: String,
}

pub struct Kernels {
    folder: PathBuf,
    /// By process and the descriptor's address, each with the address of its code object.
    loaded: HashMap<(u32, u64), (KernelId, u64)>,
    compiler: Option<LoggingCompiler>,
}

/// Machine code with its source lines.
#[derive(Default)]
pub struct Disassembly {
    /// In order of address.
    instructions: Vec<Instruction>,
    sources: HashMap<String, Vec<String>>,
}

impl Kernels {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), loaded: HashMap::new(), compiler: None }
    }

    pub fn add(&mut self, key: (u32, u64), name: String, code: String, base: u64) {
        self.loaded.insert(key, (KernelId { name, code }, base));
    }

    /// `None` for the kernels with which drivers copy and fill memory.
    pub fn find(&self, process: u32, kernel: u64) -> Option<(KernelId, u64)> {
        self.loaded.get(&(process, kernel)).cloned()
    }

    fn read(&self, kernel: &KernelId) -> Result<(Vec<u8>, Target)> {
        let bytes = std::fs::read(self.folder.join(&kernel.code))?;
        let target = binary::inspect(&bytes)?.target.ok_or("the code is for no GPU")?;
        Ok((bytes, target))
    }

    pub fn metadata(&self, kernel: &KernelId) -> Result<(code_object::Kernel, Target)> {
        let (bytes, target) = self.read(kernel)?;
        let mut kernels = code_object::read(&bytes)?.kernels.into_iter();
        Ok((kernels.find(|it| it.name == kernel.name).ok_or("the kernel is missing")?, target))
    }

    pub fn disassemble(&mut self, kernel: &KernelId) -> Result<Disassembly> {
        let (bytes, target) = self.read(kernel)?;
        let compiler = match &self.compiler {
            Some(compiler) => compiler,
            None => self.compiler.insert(LoggingCompiler::load()?),
        };
        let answer = compiler.run(target, &[], Action::Disassemble { executable: bytes.into() })?;
        let listing = Listing::from_bytes(&answer.ok_or("the code cannot be disassembled")?)?;
        let lines = |text: String| text.lines().map(|line| line.trim().into()).collect();
        Ok(Disassembly {
            instructions: listing.functions.into_iter().flat_map(|it| it.instructions).collect(),
            sources: listing.sources.into_iter().map(|(file, text)| (file, lines(text))).collect(),
        })
    }
}

impl Disassembly {
    /// The instructions before an offset in the code object, and those from there on.
    pub fn split_at(&self, offset: u64) -> (&[Instruction], &[Instruction]) {
        self.instructions.split_at(self.instructions.partition_point(|it| it.address < offset))
    }

    pub fn text_of(&self, line: &Line) -> Option<&str> {
        Some(self.sources.get(&line.file)?.get((line.number as usize).checked_sub(1)?)?)
    }
}
