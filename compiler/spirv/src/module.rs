//! The translator's state, and the instructions that stand outside functions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use spirv::{Decoration, ExecutionMode, LinkageType, Op, StorageClass};

use crate::body::Body;
use crate::functions::is_unoptimised;
use crate::types::{Type, Value, address_space, pointer_in};
use crate::words::{self, Id, Operands};
use crate::{INSTRUCTION_SETS, Result, TranslationOptions};

/// A module-level value that LLVM cannot express as a constant. Each function that uses it computes
/// it in its entry block.
#[derive(Clone)]
pub enum Deferred<'a> {
    /// An `OpSpecConstantOp` that LLVM has no constant expression for.
    Operation(Op, Type, Operands<'a>),
    BuiltIn(Type, spirv::BuiltIn),
}

pub struct Translator<'a> {
    pub options: &'a TranslationOptions<'a>,
    pub types: HashMap<Id, Type>,
    /// Constants and variables.
    pub globals: HashMap<Id, Value>,
    pub deferred: HashMap<Id, Deferred<'a>>,
    pub names: HashMap<Id, String>,
    /// The kernels whose functions have not been translated yet, each with its names.
    pub entry_points: BTreeMap<Id, Vec<String>>,
    pub kernel_names: HashSet<String>,
    pub modes: HashMap<(Id, ExecutionMode), Operands<'a>>,
    pub may_contract: bool,
    /// Whether to obey `DontInline`. That is false for a module that was built at `-O0`.
    pub heeds_dont_inline: bool,
    /// The function being translated.
    pub body: Body<'a>,
    /// The declaration of each function of the built-in library that is called, by name.
    pub library: BTreeMap<String, String>,
    /// The names of the functions that the module itself imports or exports.
    pub linked: HashSet<String>,
    /// The instruction being translated, for the comment on each line.
    pub op: Op,
    decorations: HashMap<Id, Vec<Operands<'a>>>,
    opencl_sets: HashSet<Id>,
    counter: usize,
    text: String,
}

/// A string or a name in LLVM's syntax.
pub fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

impl<'a> Translator<'a> {
    pub fn new(options: &'a TranslationOptions) -> Self {
        Self {
            options,
            types: HashMap::new(),
            globals: HashMap::new(),
            deferred: HashMap::new(),
            names: HashMap::new(),
            entry_points: BTreeMap::new(),
            kernel_names: HashSet::new(),
            modes: HashMap::new(),
            may_contract: true,
            heeds_dont_inline: true,
            body: Body::default(),
            library: BTreeMap::new(),
            linked: HashSet::new(),
            op: Op::Nop,
            decorations: HashMap::new(),
            opencl_sets: HashSet::new(),
            counter: 0,
            text: String::new(),
        }
    }

    pub fn translate(mut self, words: &'a [u32]) -> Result<String> {
        self.heeds_dont_inline = !is_unoptimised(words)?;
        words::for_each_instruction(words, |op, operands| self.instruction(op, operands))?;
        if let Some(name) = self.entry_points.values().flatten().next() {
            refuse!("the entry point '{name}' has no function");
        }
        let library = self.library.iter().filter(|(name, _)| !self.linked.contains(*name));
        Ok(library.fold(self.text, |text, (_, declaration)| text + declaration + "\n"))
    }

    /// Adds a line, or a whole function, to the module.
    pub fn declare(&mut self, text: String) {
        writeln!(self.text, "{text} ; Op{:?}", self.op).expect("a string takes any text");
    }

    pub fn fresh_number(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }

    /// The operands of each decoration of this kind.
    pub fn decorations(&self, id: Id, kind: Decoration) -> impl Iterator<Item = Operands<'a>> {
        let all = self.decorations.get(&id).into_iter().flatten();
        all.filter_map(move |operands| Some(Operands(operands.0.strip_prefix(&[kind as u32])?)))
    }

    pub fn decoration(&self, id: Id, kind: Decoration) -> Option<Operands<'a>> {
        self.decorations(id, kind).next()
    }

    pub fn linkage(&self, id: Id) -> Result<Option<(String, LinkageType)>> {
        let read = |mut operands: Operands| {
            Ok((operands.string()?, operands.enumerant(LinkageType::from_u32)?))
        };
        self.decoration(id, Decoration::LinkageAttributes).map(read).transpose()
    }

    /// The name of the LLVM intrinsic that a function stands for. DPC++ imports those that SPIR-V
    /// has no instruction for.
    pub fn intrinsic(&self, function: Id) -> Result<Option<String>> {
        Ok(match self.linkage(function)? {
            Some((name, LinkageType::Import)) if name.starts_with("llvm.") => Some(name),
            _ => None,
        })
    }

    /// The text `, align N` if the object has an alignment, and otherwise nothing. Only the lowest
    /// set bit of the number counts, because Clang 22 writes 128 as -128.
    pub fn alignment(&self, id: Id) -> Result<String> {
        let bytes = match self.decoration(id, Decoration::AlignmentId) {
            Some(mut operands) => self.constant(operands.word()?)?.number(),
            None => self
                .decoration(id, Decoration::Alignment)
                .and_then(|mut operands| operands.optional())
                .map(u64::from),
        };
        Ok(bytes
            .filter(|&bytes| bytes > 0)
            .map_or(String::new(), |bytes| format!(", align {}", 1u64 << bytes.trailing_zeros())))
    }

    pub fn is_opencl_set(&self, id: Id) -> bool {
        self.opencl_sets.contains(&id)
    }

    fn instruction(&mut self, op: Op, mut operands: Operands<'a>) -> Result<()> {
        self.op = op;
        match op {
            Op::Capability | Op::Extension | Op::MemoryModel | Op::Nop | Op::DecorationGroup => {}
            Op::MemberDecorate
            | Op::MemberDecorateString
            | Op::GroupMemberDecorate
            | Op::DecorateString => {}
            Op::AliasDomainDeclINTEL | Op::AliasScopeDeclINTEL | Op::AliasScopeListDeclINTEL => {}
            Op::Name => {
                self.names.insert(operands.word()?, operands.string()?);
            }
            _ if op.is_debug() => {}
            Op::ExtInstImport => self.import_set(operands.word()?, &operands.string()?)?,
            Op::ExtInst if operands.0.get(2).is_some_and(|&set| !self.is_opencl_set(set)) => {}
            Op::EntryPoint => {
                let (_model, function) = (operands.word()?, operands.word()?);
                let name = operands.string()?;
                self.kernel_names.insert(name.clone());
                self.entry_points.entry(function).or_default().push(name);
            }
            Op::ExecutionMode | Op::ExecutionModeId => {
                let (function, mode) =
                    (operands.word()?, operands.enumerant(ExecutionMode::from_u32)?);
                // Kernels share their functions, so if one forbids contraction, all do.
                self.may_contract &= mode != ExecutionMode::ContractionOff;
                self.modes.insert((function, mode), operands);
            }
            Op::Decorate | Op::DecorateId => {
                let target = operands.word()?;
                self.decorations.entry(target).or_default().push(operands);
            }
            Op::GroupDecorate => {
                let group = self.decorations.get(&operands.word()?).cloned().unwrap_or_default();
                for &target in operands.0 {
                    self.decorations.entry(target).or_default().extend(&group);
                }
            }
            Op::Function => self.begin_function(operands)?,
            _ if self.body.is_open() => self.in_order(op, operands)?,
            _ if op.is_type() => self.define_type(op, operands)?,
            Op::Variable => self.define_variable(operands)?,
            _ => self.define_constant(op, operands)?,
        }
        Ok(())
    }

    fn import_set(&mut self, id: Id, name: &str) -> Result<()> {
        if INSTRUCTION_SETS.contains(&name) {
            self.opencl_sets.insert(id);
        } else if !(name.starts_with("NonSemantic.")
            || name.contains("DebugInfo")
            || name == "SPIRV.debug")
        {
            refuse!("the device lacks the instruction set '{name}'");
        }
        Ok(())
    }

    fn define_variable(&mut self, mut operands: Operands) -> Result<()> {
        let (ty, id, _class) =
            (self.type_of(operands.word()?)?, operands.word()?, operands.word()?);
        if let Some(mut built_in) = self.decoration(id, Decoration::BuiltIn) {
            self.deferred
                .insert(id, Deferred::BuiltIn(ty, built_in.enumerant(spirv::BuiltIn::from_u32)?));
            return Ok(());
        }
        let (class, content) = (ty.pointer()?.0, self.pointee(&ty)?);
        let initializer = match (class, operands.optional()) {
            (StorageClass::Workgroup, _) => "undef".into(),
            (StorageClass::CrossWorkgroup | StorageClass::UniformConstant, Some(value)) => {
                self.constant(value)?.text
            }
            (StorageClass::CrossWorkgroup | StorageClass::UniformConstant, None) => {
                "zeroinitializer".into()
            }
            _ => refuse!("a variable outside a function cannot be {class:?}"),
        };
        let (name, linkage, initializer) = match self.linkage(id)? {
            Some((name, LinkageType::Import)) => (quoted(&name), "external", ""),
            Some((name, LinkageType::Export)) => (quoted(&name), "hidden", &*initializer),
            Some((name, LinkageType::LinkOnceODR)) => {
                (quoted(&name), "weak_odr hidden", &*initializer)
            }
            None => (format!("spirv.{id}"), "internal", &*initializer),
        };
        let is_constant = class == StorageClass::UniformConstant
            || self.decoration(id, Decoration::Constant).is_some();
        let (kind, space) = (if is_constant { "constant" } else { "global" }, address_space(class));
        self.declare(format!(
            "@{name} = {linkage} addrspace({space}) {kind} {content} {initializer}{}",
            self.alignment(id)?
        ));
        let address = match class {
            StorageClass::Workgroup => {
                format!("addrspacecast ({} @{name} to ptr)", pointer_in(space))
            }
            _ => format!("@{name}"),
        };
        self.globals.insert(id, ty.constant(address));
        Ok(())
    }
}
