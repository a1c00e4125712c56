//! Turns each call of `printf` into code that writes a record for the host to print.

use std::collections::HashSet;

use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::targets::TargetData;
use inkwell::types::{FunctionType, PointerType};
use inkwell::values::{
    BasicMetadataValueEnum, BasicValueEnum, FunctionValue, InstructionValue, IntValue,
    PointerValue, ValueKind,
};
use ochre_compiler_interface::Failure;
use ochre_compiler_interface::printf::{Format, FormatPiece, VARIABLE_SIZE, pieces};

use crate::backend::Backend;
use crate::job::Job;
use crate::llvm::{
    FunctionExt, ModuleExt, call_arguments, called_function, constant_string, is_indirect_call,
    space,
};
use crate::report::Outcome;

/// LLVM copies this list to `amdhsa.printf`.
const FORMATS: &str = "llvm.printf.fmts";
const ALLOCATE: &str = "__printf_alloc";

/// Replaces every call. If there are any, returns the names of the kernels that never print.
pub fn lower<'a>(job: &'a Job, module: &Module<'a>, backend: &Backend) -> Outcome<Vec<Vec<u8>>> {
    let context = job.llvm.context();
    let declared = |name| {
        module.get_function(name).filter(|function| function.as_global_value().is_declaration())
    };
    if let Some(printf) = declared("printf") {
        let rewriter = CallRewriter {
            context,
            module,
            builder: context.create_builder(),
            layout: backend.data_layout(),
        };
        let calls: Vec<_> =
            module.instructions().filter(|&call| called_function(call) == Some(printf)).collect();
        for call in calls {
            rewriter
                .replace(call)
                .map_err(|fault| job.report.fail(Failure::Program, format!("printf: {fault}")))?;
        }
    }
    let Some(allocate) = declared(ALLOCATE) else { return Ok(Vec::new()) };
    let silent = kernels_that_never_call(module, allocate);
    job.llvm.link(module, support(job, backend))?;
    Ok(silent)
}

/// The functions of `printf.ll`, as a module to link.
pub fn support<'a>(job: &'a Job, backend: &Backend) -> Module<'a> {
    let support =
        job.llvm.parse(include_bytes!("printf.ll"), c"printf.ll").expect("our own IR is valid");
    backend.set_target(&support);
    support
}

fn kernels_that_never_call<'a>(module: &Module<'a>, allocate: FunctionValue<'a>) -> Vec<Vec<u8>> {
    let order = super::calls::callees_first(module).unwrap_or_default();
    let mut printers = HashSet::from([allocate]);
    for &function in &order {
        let prints = |call| {
            is_indirect_call(call) || called_function(call).is_some_and(|f| printers.contains(&f))
        };
        if function.instructions().any(prints) {
            printers.insert(function);
        }
    }
    let silent =
        order.into_iter().filter(|function| function.is_kernel() && !printers.contains(function));
    silent.map(|kernel| kernel.get_name().to_bytes().to_vec()).collect()
}

/// An argument that goes into the record.
struct Field<'a> {
    value: BasicValueEnum<'a>,
    size: u32,
}

struct CallRewriter<'a, 'm> {
    context: &'a Context,
    module: &'m Module<'a>,
    builder: Builder<'a>,
    layout: TargetData,
}

impl<'a> CallRewriter<'a, '_> {
    fn replace(&self, call: InstructionValue<'a>) -> Result<(), BuilderError> {
        let arguments = call_arguments(call);
        let literal = arguments.first().and_then(|&format| constant_string(format));
        let fields = self.fields(literal.as_deref(), &arguments);
        let sizes = fields.iter().map(|field| field.size).collect();
        let format = Format { argument_sizes: sizes, text: literal.unwrap_or_default() };

        let id = self.module.get_global_metadata_size(FORMATS) + 1;
        let entry = self
            .context
            .metadata_node(&[self.context.metadata_string(&format.to_metadata(id)).into()]);
        self.module.add_global_metadata(FORMATS, &entry).expect("it is a node");

        let function = self.define(id, &fields)?;
        self.builder.position_before(&call);
        let values: Vec<_> = fields.iter().map(|field| field.value.into()).collect();
        let result =
            self.builder.build_call(function, &values, "")?.try_as_basic_value().unwrap_basic();
        let result = result.into_int_value().as_instruction().expect("a call is an instruction");
        result.set_debug_location(call.get_debug_location());
        call.replace_all_uses_with(&result);
        call.erase_from_basic_block();
        Ok(())
    }

    fn fields(&self, literal: Option<&[u8]>, arguments: &[BasicValueEnum<'a>]) -> Vec<Field<'a>> {
        let field = |&value: &BasicValueEnum<'a>, is_string: bool| {
            let fixed = self.layout.get_abi_size(&value.get_type()).max(1) as u32;
            Field {
                value,
                size: if is_string && value.is_pointer_value() { VARIABLE_SIZE } else { fixed },
            }
        };
        let Some(format) = literal else {
            // The format is not known until the kernel runs, so it is copied like any string. Any
            // argument that points to constant memory is taken for a string too.
            let is_constant =
                |value: &BasicValueEnum| value.get_type() == self.pointer(space::CONSTANT).into();
            let each = arguments.iter().enumerate();
            return each
                .map(|(index, value)| field(value, index == 0 || is_constant(value)))
                .collect();
        };
        let wants_string = pieces(format).filter_map(|piece| match piece {
            FormatPiece::Conversion(conversion) => Some(conversion.is_string()),
            FormatPiece::Text(_) => None,
        });
        arguments[1..]
            .iter()
            .zip(wants_string)
            .map(|(value, is_string)| field(value, is_string))
            .collect()
    }

    /// Defines a function that takes the fields, writes the record, and returns 0, or -1 if there
    /// was no room.
    fn define(&self, id: u32, fields: &[Field<'a>]) -> Result<FunctionValue<'a>, BuilderError> {
        let (builder, int) = (&self.builder, self.context.i32_type());
        let types: Vec<_> = fields.iter().map(|field| field.value.get_type().into()).collect();
        let function = self.module.add_function(
            "__ochre_printf",
            int.fn_type(&types, false),
            Some(Linkage::Internal),
        );
        let [entry, write, full] =
            [""; 3].map(|name| self.context.append_basic_block(function, name));
        builder.position_at_end(entry);
        builder.unset_current_debug_location();

        let id = Field { value: int.const_int(id.into(), false).into(), size: 4 };
        let parameters =
            function.get_param_iter().zip(fields).map(|(value, field)| Field { value, ..*field });
        let fields: Vec<_> = [id].into_iter().chain(parameters).collect();
        let sizes =
            fields.iter().map(|field| self.measure(field)).collect::<Result<Vec<_>, _>>()?;
        let total = sizes
            .iter()
            .try_fold(int.const_zero(), |total, &size| builder.build_int_add(total, size, ""))?;
        let signature = self.pointer(space::GLOBAL).fn_type(&[int.into()], false);
        let mut cursor =
            self.call(ALLOCATE, signature, &[total.into()])?.unwrap_basic().into_pointer_value();
        builder.build_conditional_branch(builder.build_is_null(cursor, "")?, full, write)?;

        builder.position_at_end(write);
        for (field, size) in fields.iter().zip(sizes) {
            self.store(field, size, cursor)?;
            // SAFETY: the index is one integer into bytes, which is well formed whatever its value.
            cursor = unsafe { builder.build_gep(self.context.i8_type(), cursor, &[size], "") }?;
        }
        builder.build_return(Some(&int.const_zero()))?;
        builder.position_at_end(full);
        builder.build_return(Some(&int.const_all_ones()))?;
        Ok(function)
    }

    fn measure(&self, field: &Field<'a>) -> Result<IntValue<'a>, BuilderError> {
        let int = self.context.i32_type();
        if field.size != VARIABLE_SIZE {
            return Ok(int.const_int(field.size.next_multiple_of(4).into(), false));
        }
        let signature = int.fn_type(&[self.pointer(space::FLAT).into()], false);
        Ok(self
            .call("__ochre_printf_measure", signature, &[self.flat(field)?.into()])?
            .unwrap_basic()
            .into_int_value())
    }

    fn store(
        &self,
        field: &Field<'a>,
        size: IntValue<'a>,
        place: PointerValue<'a>,
    ) -> Result<(), BuilderError> {
        if field.size == VARIABLE_SIZE {
            let types = [
                self.pointer(space::GLOBAL).into(),
                self.pointer(space::FLAT).into(),
                size.get_type().into(),
            ];
            let signature = self.context.void_type().fn_type(&types, false);
            self.call(
                "__ochre_printf_copy",
                signature,
                &[place.into(), self.flat(field)?.into(), size.into()],
            )?;
        } else {
            self.builder
                .build_store(place, field.value)?
                .set_alignment(4)
                .expect("a store has an alignment");
        }
        Ok(())
    }

    fn flat(&self, field: &Field<'a>) -> Result<PointerValue<'a>, BuilderError> {
        self.builder.build_pointer_cast(
            field.value.into_pointer_value(),
            self.pointer(space::FLAT),
            "",
        )
    }

    fn pointer(&self, space: u16) -> PointerType<'a> {
        self.context.ptr_type(space.into())
    }

    /// Calls a function of `printf.ll`, and returns its result if it has one.
    fn call(
        &self,
        name: &str,
        signature: FunctionType<'a>,
        arguments: &[BasicMetadataValueEnum<'a>],
    ) -> Result<ValueKind<'a>, BuilderError> {
        let function = self
            .module
            .get_function(name)
            .unwrap_or_else(|| self.module.add_function(name, signature, None));
        Ok(self.builder.build_call(function, arguments, "")?.try_as_basic_value())
    }
}
