//! Code object readers, executables and their symbols.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_void};
use std::slice;
use std::sync::Arc;

use ochre_hsa_abi::*;
use parking_lot::Mutex;

use super::agents::Agent;
use super::blocks::Purpose;
use super::image::ElfImage;
use super::pools::Pool;
use super::runtime::Runtime;
use super::{Out, Status, from_c, list, require};
use crate::device::Gpu;

#[derive(Default)]
pub struct Executables(Mutex<Table>);

#[derive(Default)]
struct Table {
    last_handle: u64,
    /// The address and size of the client's bytes. As in ROCr they are not copied.
    readers: HashMap<u64, (usize, usize)>,
    executables: HashMap<u64, Executable>,
    symbols: HashMap<u64, Symbol>,
}

#[derive(Default)]
struct Executable {
    is_frozen: bool,
    /// Each loaded code object's GPU and address.
    loaded: Vec<(&'static Gpu, u64)>,
    symbols: Vec<u64>,
    /// The symbols' handles, by their agent's node and their name.
    names: HashMap<(u32, Vec<u8>), u64>,
}

struct Symbol {
    name: Vec<u8>,
    gpu: &'static Gpu,
    address: u64,
    size: u64,
    kernel: Option<kernel_descriptor_t>,
}

impl Executables {
    pub(super) fn clear(&self) {
        let mut table = self.0.lock();
        *table = Table { last_handle: table.last_handle, ..Table::default() };
    }
}

impl Table {
    fn new_handle(&mut self) -> u64 {
        self.last_handle += 1;
        self.last_handle
    }

    fn executable(&mut self, executable: hsa_executable_t) -> Status<&mut Executable> {
        self.executables.get_mut(&executable.handle).ok_or(HSA_STATUS_ERROR_INVALID_EXECUTABLE)
    }
}

fn table() -> Status<parking_lot::MutexGuard<'static, Table>> {
    Ok(Runtime::get()?.executables.0.lock())
}

/// # Safety
/// `bytes` must be null, or point to `size` bytes that outlive the reader. `reader` must be null or
/// valid to write.
pub unsafe fn hsa_code_object_reader_create_from_memory(
    bytes: *const c_void,
    size: usize,
    reader: *mut hsa_code_object_reader_t,
) -> Status {
    let mut table = table()?;
    // SAFETY: `reader` is null or valid to write.
    let out = unsafe { Out::new(reader) }?;
    require(!bytes.is_null() && size > 0, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let handle = table.new_handle();
    table.readers.insert(handle, (bytes as usize, size));
    out.set(hsa_code_object_reader_t { handle })
}

pub fn hsa_code_object_reader_destroy(reader: hsa_code_object_reader_t) -> Status {
    require(
        table()?.readers.remove(&reader.handle).is_some(),
        HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER,
    )
}

/// # Safety
/// `executable` must be null or valid to write.
pub unsafe fn hsa_executable_create_alt(
    profile: hsa_profile_t,
    rounding_mode: hsa_default_float_rounding_mode_t,
    _options: *const c_char,
    executable: *mut hsa_executable_t,
) -> Status {
    let mut table = table()?;
    // SAFETY: `executable` is null or valid to write.
    let out = unsafe { Out::new(executable) }?;
    let is_valid =
        profile <= HSA_PROFILE_FULL && rounding_mode <= HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR;
    require(is_valid, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let handle = table.new_handle();
    table.executables.insert(handle, Executable::default());
    out.set(hsa_executable_t { handle })
}

/// # Safety
/// The reader's bytes must still be valid. `loaded` must be null or valid to write.
pub unsafe fn hsa_executable_load_agent_code_object(
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    reader: hsa_code_object_reader_t,
    _options: *const c_char,
    loaded: *mut hsa_loaded_code_object_t,
) -> Status {
    let (runtime, mut table) = (Runtime::get()?, table()?);
    require(!table.executable(executable)?.is_frozen, HSA_STATUS_ERROR_FROZEN_EXECUTABLE)?;
    let &(bytes, size) =
        table.readers.get(&reader.handle).ok_or(HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER)?;
    let gpu = Agent::gpu_from_handle(runtime, agent)?;
    // SAFETY: the reader's bytes are still valid.
    let image = ElfImage::parse(unsafe { list(bytes as *const u8, size) }?, &gpu.board)?;

    let purpose = Purpose::Code(Arc::new(image.code_map()));
    let base = runtime.blocks.allocate(runtime, Pool::Vram(gpu), image.size, purpose)?;
    let host = runtime.blocks.locate(base, image.size).ok_or(HSA_STATUS_ERROR)?.host;
    // SAFETY: the block is new, and no GPU can reach it before the executable is frozen.
    let memory = unsafe { slice::from_raw_parts_mut(host as *mut u8, image.size as usize) };
    if let Err(status) = image.load(memory, base) {
        runtime.blocks.remove(runtime, base);
        return Err(status);
    }
    table.executable(executable)?.loaded.push((gpu, base));

    for export in image.exports() {
        let descriptor = memory[export.offset as usize..].get(..size_of::<kernel_descriptor_t>());
        let kernel =
            descriptor.filter(|_| export.name.ends_with(b".kd")).map(bytemuck::pod_read_unaligned);
        let handle = table.new_handle();
        let executable = table.executable(executable)?;
        executable.symbols.push(handle);
        executable.names.insert((gpu.board.node(), export.name.clone()), handle);
        let symbol = Symbol {
            name: export.name,
            gpu,
            address: base + export.offset,
            size: export.size,
            kernel,
        };
        table.symbols.insert(handle, symbol);
    }
    // SAFETY: `loaded` is null or valid to write.
    if let Ok(out) = unsafe { Out::new(loaded) } {
        out.set(hsa_loaded_code_object_t { handle: base })?;
    }
    Ok(())
}

pub fn hsa_executable_freeze(executable: hsa_executable_t, _options: *const c_char) -> Status {
    let (runtime, mut table) = (Runtime::get()?, table()?);
    let executable = table.executable(executable)?;
    require(!executable.is_frozen, HSA_STATUS_ERROR_FROZEN_EXECUTABLE)?;
    executable.is_frozen = true;
    for &(gpu, base) in &executable.loaded {
        gpu.core.invalidate_code();
        runtime.blocks.set_access(runtime, base, &[])?;
    }
    Ok(())
}

pub fn hsa_executable_destroy(executable: hsa_executable_t) -> Status {
    let (runtime, mut table) = (Runtime::get()?, table()?);
    let executable =
        table.executables.remove(&executable.handle).ok_or(HSA_STATUS_ERROR_INVALID_EXECUTABLE)?;
    for symbol in &executable.symbols {
        table.symbols.remove(symbol);
    }
    for &(_, base) in &executable.loaded {
        runtime.blocks.remove(runtime, base);
    }
    Ok(())
}

/// # Safety
/// Unless they are null, `name` must be a C string, `agent` valid to read and `symbol` valid to
/// write.
pub unsafe fn hsa_executable_get_symbol_by_name(
    executable: hsa_executable_t,
    name: *const c_char,
    agent: *const hsa_agent_t,
    symbol: *mut hsa_executable_symbol_t,
) -> Status {
    let (runtime, mut table) = (Runtime::get()?, table()?);
    require(!name.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    // SAFETY: `name` is a C string, and `symbol` and `agent` are null or valid.
    let (out, name, agent) =
        unsafe { (Out::new(symbol)?, CStr::from_ptr(name).to_bytes(), agent.as_ref()) };
    let node =
        agent.and_then(|&agent| Agent::from_handle(runtime, agent).ok()).map_or(0, Agent::node);
    let handle = table.executable(executable)?.names.get(&(node, name.into()));
    out.set(hsa_executable_symbol_t {
        handle: *handle.ok_or(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME)?,
    })
}

/// # Safety
/// `callback` must be safe to call with `data`.
pub unsafe fn hsa_executable_iterate_symbols(
    executable: hsa_executable_t,
    callback: hsa_symbol_callback_t,
    data: *mut c_void,
) -> Status {
    let symbols = table()?.executable(executable)?.symbols.clone();
    let callback = callback.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    for handle in symbols {
        // SAFETY: `callback` is safe to call with `data`.
        from_c(unsafe { callback(executable, hsa_executable_symbol_t { handle }, data) })?;
    }
    Ok(())
}

/// # Safety
/// `value` must be null, or have room for the attribute.
pub unsafe fn hsa_executable_symbol_get_info(
    symbol: hsa_executable_symbol_t,
    attribute: hsa_executable_symbol_info_t,
    value: *mut c_void,
) -> Status {
    let table = table()?;
    // SAFETY: `value` is null or has room for the attribute.
    let out = unsafe { Out::new(value) }?;
    let symbol =
        table.symbols.get(&symbol.handle).ok_or(HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL)?;
    match (attribute, &symbol.kernel) {
        (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, Some(_)) => out.put(HSA_SYMBOL_KIND_KERNEL),
        (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, None) => out.put(HSA_SYMBOL_KIND_VARIABLE),
        (HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, _) => out.put(symbol.name.len() as u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_NAME, _) => out.put_bytes(&symbol.name),
        (HSA_EXECUTABLE_SYMBOL_INFO_AGENT, _) => out.put(Agent::Gpu(symbol.gpu).handle()),
        (HSA_EXECUTABLE_SYMBOL_INFO_LINKAGE, _) => out.put(HSA_SYMBOL_LINKAGE_PROGRAM),
        (HSA_EXECUTABLE_SYMBOL_INFO_IS_DEFINITION, _) => out.put(true),
        (
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS | HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
            _,
        ) => out.put(symbol.address),
        (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE, None) => out.put(symbol.size as u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE, Some(kernel)) => {
            out.put(kernel.kernarg_size)
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT, Some(_)) => out.put(16u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE, Some(kernel)) => {
            out.put(kernel.group_segment_fixed_size)
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE, Some(kernel)) => {
            out.put(kernel.private_segment_fixed_size)
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK, Some(kernel)) => {
            out.put(kernel.kernel_code_properties & KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK != 0)
        }
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}
