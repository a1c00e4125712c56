//! `cl_khr_command_buffer_mutable_dispatch`: recorded launches that can be changed.

use std::collections::HashMap;
use std::ptr;
use std::sync::Arc;

use ochre_icd_macros::entry_point;
use ochre_runtime::command::Command;
use ochre_runtime::error::Result;
use ochre_runtime::kernel::{Grid, Kernel};
use ochre_runtime::scheduler::{CommandBuffer, MutableCommand, Recipe};

use super::enqueue::Enqueue;
use super::{kernel, launch};
use crate::cl::*;
use crate::handle::{self, Handle};
use crate::info::Answer;
use crate::raw::{self, Properties};

const GLOBAL_OFFSET: u64 = 1 << 0;
const GLOBAL_SIZE: u64 = 1 << 1;
const LOCAL_SIZE: u64 = 1 << 2;
const ARGUMENTS: u64 = 1 << 3;
const EXECUTION_INFO: u64 = 1 << 4;
pub const ALL_FIELDS: u64 = GLOBAL_OFFSET | GLOBAL_SIZE | LOCAL_SIZE | ARGUMENTS | EXECUTION_INFO;

/// `cl_mutable_dispatch_arg_khr` and `cl_mutable_dispatch_exec_info_khr`.
#[repr(C)]
struct Setting {
    name: cl_uint,
    size: usize,
    value: *const c_void,
}

/// `cl_mutable_dispatch_config_khr`.
#[repr(C)]
struct Change {
    command: Handle,
    argument_count: cl_uint,
    pointer_count: cl_uint,
    info_count: cl_uint,
    dimensions: cl_uint,
    arguments: *const Setting,
    pointers: *const Setting,
    infos: *const Setting,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
}

/// Whether the value of a property for assertions promises that no update adds work-groups.
pub fn keeps_group_counts(assertions: Option<u64>) -> Result<bool> {
    let bits = assertions.unwrap_or(0);
    ensure!(bits <= 1, CL_INVALID_VALUE, "{bits:#x} has unknown assertions");
    Ok(bits == 1)
}

#[entry_point(clCommandNDRangeKernelKHR)]
pub unsafe fn record(
    buffer: Handle,
    queue: cl_command_queue,
    properties: *const u64,
    kernel: cl_kernel,
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: cl_uint,
    awaited: *const cl_uint,
    sync_point_ret: *mut cl_uint,
    mutable_ret: *mut Handle,
) -> Result<()> {
    // SAFETY: `awaited` is null or has `count` entries, and `sync_point_ret` is null or has room.
    let call = unsafe {
        Enqueue::recorded(
            buffer,
            queue,
            ptr::null(),
            count,
            awaited,
            sync_point_ret,
            ptr::null_mut(),
        )
    }?;
    let (buffer, kernel) = (handle::get::<CommandBuffer>(buffer)?, handle::get::<Kernel>(kernel)?);
    // SAFETY: `properties` is null or a property list, and the sizes are null or have `dimensions`
    // values.
    let (properties, grid) =
        unsafe { (Properties::read(properties), launch::grid(dimensions, offset, global, local)?) };
    let [fields, assertions] = properties.values(
        [CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR as _, CL_MUTABLE_DISPATCH_ASSERTS_KHR as _],
        CL_INVALID_VALUE,
    )?;
    let fields = fields.unwrap_or(ALL_FIELDS);
    ensure!(fields & !ALL_FIELDS == 0, CL_INVALID_VALUE, "{fields:#x} has unknown fields");
    let is_counted = keeps_group_counts(assertions)? || buffer.options.keeps_group_counts;
    ensure!(
        !is_counted || grid.local.is_some(),
        CL_INVALID_VALUE,
        "an assertion about the number of work-groups needs a local size"
    );
    if mutable_ret.is_null() {
        let command = Command::launch(call.device(), &kernel, &grid)?;
        return call.submit(CL_COMMAND_NDRANGE_KERNEL, command);
    }
    let may_lack_arguments = buffer.options.is_mutable && fields & ARGUMENTS != 0;
    // SAFETY: `awaited` is null or has `count` entries.
    let awaited = unsafe { raw::optional_list(count, awaited) }.unwrap_or_default();
    let (sync_point, command) =
        buffer.record_mutable((kernel, grid), fields, may_lack_arguments, awaited)?;
    // SAFETY: both are null or have room.
    unsafe {
        raw::give(sync_point_ret, sync_point);
        raw::give(mutable_ret, handle::lend_with(&command, properties));
    }
    Ok(())
}

#[entry_point(clUpdateMutableCommandsKHR)]
pub unsafe fn update(
    buffer: Handle,
    count: cl_uint,
    kinds: *const cl_uint,
    changes: *const *const c_void,
) -> Result<()> {
    let buffer = handle::get::<CommandBuffer>(buffer)?;
    buffer.check_updatable()?;
    // SAFETY: both lists are null or have `count` entries.
    let lists = unsafe { (raw::optional_list(count, kinds), raw::optional_list(count, changes)) };
    let (Some(kinds), Some(changes)) = lists else {
        refuse!(CL_INVALID_VALUE, "the lists of changes do not match their length, {count}")
    };
    // A command may be named more than once.
    let mut updated = HashMap::new();
    for (&kind, &change) in kinds.iter().zip(changes) {
        let is_known = kind == CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR;
        ensure!(is_known, CL_INVALID_VALUE, "{kind} is no type of change");
        // SAFETY: a change of this type is null or a `cl_mutable_dispatch_config_khr`.
        let Some(change) = (unsafe { change.cast::<Change>().as_ref() }) else {
            refuse!(CL_INVALID_VALUE, "a change is null")
        };
        let command = handle::get::<MutableCommand>(change.command)?;
        ensure!(
            command.buffer.as_ptr() == Arc::as_ptr(&buffer),
            CL_INVALID_MUTABLE_COMMAND_KHR,
            "a command is from another command buffer"
        );
        let before = updated.remove(&change.command).map_or_else(|| command.recipe(), |(_, it)| it);
        // SAFETY: the change's lists are as the specification demands.
        let after = unsafe { change.apply(&before, command.fields) }?;
        updated.insert(change.command, (command, after));
    }
    buffer.update(updated.into_values().collect())
}

impl Change {
    /// # Safety
    /// Each of its lists is null or has the entries that its count says.
    unsafe fn apply(&self, before: &Recipe, allowed: u64) -> Result<Recipe> {
        for (field, name, is_changed) in [
            (GLOBAL_OFFSET, "global offset", !self.offset.is_null()),
            (GLOBAL_SIZE, "global size", !self.global.is_null()),
            (LOCAL_SIZE, "local size", !self.local.is_null()),
            (ARGUMENTS, "arguments", self.argument_count > 0 || self.pointer_count > 0),
            (EXECUTION_INFO, "execution information", self.info_count > 0),
        ] {
            ensure!(
                !is_changed || allowed & field != 0,
                CL_INVALID_OPERATION,
                "the command was recorded without the right to change its {name}"
            );
        }
        let kernel = before.kernel.duplicate()?;
        // SAFETY: each list is null or has its count of entries, and each setting is as for the
        // call that it stands for.
        unsafe {
            let settings = |count, list| {
                raw::optional_list::<Setting>(count, list).ok_or_else(|| {
                    error!(CL_INVALID_VALUE, "a list does not match its length, {count}")
                })
            };
            for it in settings(self.argument_count, self.arguments)? {
                kernel::set_argument_of(&kernel, it.name, it.size, it.value)?;
            }
            for it in settings(self.pointer_count, self.pointers)? {
                kernel::set_svm_argument_of(&kernel, it.name, it.value)?;
            }
            for it in settings(self.info_count, self.infos)? {
                kernel::set_execution_info_of(&kernel, it.name, it.size, it.value)?;
            }
            Ok(Recipe { kernel, grid: self.grid(before.grid)? })
        }
    }

    /// # Safety
    /// Its sizes are null, or have a value for each of the command's dimensions.
    unsafe fn grid(&self, before: Grid) -> Result<Grid> {
        let dimensions = before.dimensions as cl_uint;
        ensure!(
            [0, dimensions].contains(&self.dimensions),
            CL_INVALID_OPERATION,
            "the command has {dimensions} dimensions, not {}",
            self.dimensions
        );
        // SAFETY: the sizes are null or have `dimensions` values.
        let given = unsafe { launch::grid(dimensions, self.offset, self.global, self.local) }?;
        Ok(Grid {
            offset: if self.offset.is_null() { before.offset } else { given.offset },
            global: if self.global.is_null() { before.global } else { given.global },
            local: given.local.or(before.local),
            ..before
        })
    }
}

#[entry_point(clGetMutableCommandInfoKHR)]
pub fn query(command: Handle, name: cl_uint) -> Result<Answer> {
    let command = handle::get::<MutableCommand>(command)?;
    let (buffer, grid) = (command.buffer.upgrade(), command.recipe().grid);
    let sizes = |sizes: [usize; 3]| Answer::list(&sizes[..grid.dimensions]);
    Ok(match name {
        CL_MUTABLE_COMMAND_COMMAND_QUEUE_KHR => Answer::object(buffer.as_ref().map(|it| &it.queue)),
        CL_MUTABLE_COMMAND_COMMAND_BUFFER_KHR => Answer::object(buffer.as_ref()),
        CL_MUTABLE_COMMAND_COMMAND_TYPE_KHR => Answer::uint(CL_COMMAND_NDRANGE_KERNEL),
        CL_MUTABLE_COMMAND_PROPERTIES_ARRAY_KHR => Answer::properties(&command),
        CL_MUTABLE_DISPATCH_KERNEL_KHR => Answer::object(Some(&command.kernel)),
        CL_MUTABLE_DISPATCH_DIMENSIONS_KHR => Answer::uint(grid.dimensions as cl_uint),
        CL_MUTABLE_DISPATCH_GLOBAL_WORK_OFFSET_KHR => sizes(grid.offset),
        CL_MUTABLE_DISPATCH_GLOBAL_WORK_SIZE_KHR => sizes(grid.global),
        CL_MUTABLE_DISPATCH_LOCAL_WORK_SIZE_KHR => sizes(grid.local.unwrap_or_default()),
        _ => return Answer::unknown(name),
    })
}
