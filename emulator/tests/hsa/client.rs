//! A thin HSA client that does only what it is told, mistakes included.

use std::ffi::{CString, c_char, c_int, c_void};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{ptr, slice, thread};

use ochre_hsa_abi::*;

pub const NONE: hsa_fence_scope_t = HSA_FENCE_SCOPE_NONE;
pub const AGENT: hsa_fence_scope_t = HSA_FENCE_SCOPE_AGENT;
pub const SYSTEM: hsa_fence_scope_t = HSA_FENCE_SCOPE_SYSTEM;
pub const NO_SIGNAL: hsa_signal_t = hsa_signal_t { handle: 0 };
/// The work-group size of every kernel, and the number of words in a buffer.
pub const WORDS: usize = 64;
pub const BYTES: usize = 4 * WORDS;

macro_rules! table {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(dead_code, reason = "loading every function checks that it is exported")]
        pub struct Functions { $(pub $name: unsafe extern "C" fn($($type),*) $(-> $result)?,)* }

        fn load(library: &libloading::Library) -> Functions {
            // SAFETY: the signatures are those of AMD's headers.
            unsafe { Functions { $($name: *library.get(stringify!($name)).unwrap(),)* } }
        }
    };
}
for_each_hsa_function!(table);

/// Calls an HSA function.
macro_rules! hsa {
    ($client:expr, $name:ident($($argument:expr),*)) => {{
        // SAFETY: the tests pass valid pointers. Their deliberate mistakes can harm only their own
        // process.
        unsafe { ($client.functions.$name)($($argument),*) }
    }};
}

/// Calls an HSA function that must succeed.
macro_rules! ok {
    ($($call:tt)*) => { assert_eq!(hsa!($($call)*), HSA_STATUS_SUCCESS) };
}
pub(crate) use {hsa, ok};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Memory { address: u64, reason: u32 },
    Queue(hsa_status_t),
    Reset(hsa_agent_t),
}

static FAILURE: Mutex<Option<Failure>> = Mutex::new(None);

extern "C" fn on_queue_error(status: hsa_status_t, _: *mut hsa_queue_t, _: *mut c_void) {
    FAILURE.lock().unwrap().get_or_insert(Failure::Queue(status));
}

/// # Safety
/// `event` must point to the event of a memory fault or a reset. The emulated GPU raises no other.
unsafe extern "C" fn on_system_event(
    event: *const hsa_amd_event_t,
    _: *mut c_void,
) -> hsa_status_t {
    // SAFETY: `event` points to one of the two kinds of event, and its type says which.
    let failure = unsafe {
        if (*event).event_type == HSA_AMD_GPU_HW_EXCEPTION_EVENT {
            Failure::Reset((*event).info.hw_exception.agent)
        } else {
            let fault = (*event).info.memory_fault;
            Failure::Memory { address: fault.virtual_address, reason: fault.fault_reason_mask }
        }
    };
    FAILURE.lock().unwrap().get_or_insert(failure);
    HSA_STATUS_SUCCESS
}

fn collect<T>(iterate: impl FnOnce(hsa_iterate_callback_t<T>, *mut c_void)) -> Vec<T> {
    /// # Safety
    /// `items` must point to a `Vec<T>` that nothing else is using.
    unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> hsa_status_t {
        // SAFETY: `items` points to a `Vec<T>` that nothing else is using.
        unsafe { &mut *items.cast::<Vec<T>>() }.push(item);
        HSA_STATUS_SUCCESS
    }
    let mut items = Vec::new();
    iterate(Some(push::<T>), (&raw mut items).cast());
    items
}

/// Waits for something that the GPU or the runtime does in its own time.
#[track_caller]
pub fn eventually<T>(mut test: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = test() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "still waiting");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Finds one of the emulator's own functions, as a program that did not load the library would.
///
/// # Safety
/// `F` must be the function's type.
pub unsafe fn emulator_function<F: Copy>(name: &str) -> F {
    use libloading::os::unix::{Library, RTLD_NOW};
    let name_of_library = Some("libochre_emulator.so");
    // SAFETY: the library is loaded already and is never unloaded. `F` is the function's type.
    unsafe {
        *Library::open(name_of_library, RTLD_NOW | libc::RTLD_NOLOAD).unwrap().get(name).unwrap()
    }
}

/// Host-visible memory, as words.
pub fn words(address: u64, count: usize) -> &'static [AtomicU32] {
    // SAFETY: the tests pass host-visible memory that they do not free while they use it.
    unsafe { slice::from_raw_parts(address as *const AtomicU32, count) }
}

pub fn read(address: u64, count: usize) -> Vec<u32> {
    words(address, count).iter().map(|word| word.load(Ordering::SeqCst)).collect()
}

pub fn write(address: u64, values: &[u32]) {
    for (word, &value) in words(address, values.len()).iter().zip(values) {
        word.store(value, Ordering::SeqCst);
    }
}

/// The test kernels, compiled once for all the processes that need them.
pub fn code_object(processor: &str) -> Vec<u8> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hsa/kernels.cl");
    let built = crate::test_program().metadata().unwrap().modified().unwrap();
    let stamp = built.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs();
    let path = format!("{}/hsa-kernels-{processor}-{stamp}", env!("CARGO_TARGET_TMPDIR"));
    std::fs::read(&path).unwrap_or_else(|_| {
        let options =
            "-target amdgcn-amd-amdhsa -mcode-object-version=5 -nogpulib -cl-std=CL2.0 -O2 -g -w";
        // Several processes may get here at once, so the shared name is only ever given to a
        // finished file.
        let output =
            tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap().into_temp_path();
        let mut clang = Command::new("clang-22");
        clang
            .args(options.split(' '))
            .arg(format!("-mcpu={processor}"))
            .args([source, "-o"])
            .arg(&output);
        assert!(clang.status().unwrap().success());
        output.persist(&path).unwrap();
        std::fs::read(&path).unwrap()
    })
}

#[derive(Clone, Copy)]
pub enum Memory {
    Fine,
    Kernarg,
    Coarse,
    /// Of the GPU with this index.
    Vram(usize),
}

pub struct Client {
    pub functions: Functions,
    pub cpu: hsa_agent_t,
    pub gpus: Vec<hsa_agent_t>,
    executable: OnceLock<hsa_executable_t>,
}

impl Client {
    pub fn start() -> &'static Self {
        // SAFETY: an HSA runtime's constructors are harmless.
        let library =
            unsafe { libloading::Library::new(std::env::var_os("OCHRE_HSA_RUNTIME").unwrap()) }
                .unwrap();
        let functions = load(Box::leak(Box::new(library)));
        let mut client = Self {
            functions,
            cpu: Default::default(),
            gpus: Vec::new(),
            executable: OnceLock::new(),
        };
        ok!(client, hsa_init());
        ok!(client, hsa_amd_register_system_event_handler(Some(on_system_event), ptr::null_mut()));
        client.gpus = collect(|push, data| ok!(client, hsa_iterate_agents(push, data)));
        client.cpu = client.gpus.remove(0);
        Box::leak(Box::new(client))
    }

    pub fn failure(&self) -> Failure {
        eventually(|| *FAILURE.lock().unwrap())
    }

    pub fn agent_info<T: Default>(&self, agent: hsa_agent_t, attribute: hsa_agent_info_t) -> T {
        let mut value = T::default();
        ok!(self, hsa_agent_get_info(agent, attribute, (&raw mut value).cast()));
        value
    }

    pub fn processor(&self, gpu: usize) -> String {
        let name: [[u8; 32]; 2] = self.agent_info(self.gpus[gpu], HSA_AGENT_INFO_NAME);
        String::from_utf8_lossy(&name[0]).trim_end_matches('\0').into()
    }

    pub fn pool(&self, memory: Memory) -> hsa_amd_memory_pool_t {
        let fine = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
        let coarse = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
        let (agent, wanted) = match memory {
            Memory::Fine => (self.cpu, fine),
            Memory::Kernarg => (self.cpu, fine | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT),
            Memory::Coarse => (self.cpu, coarse),
            Memory::Vram(gpu) => (self.gpus[gpu], coarse),
        };
        let pools =
            collect(|push, data| ok!(self, hsa_amd_agent_iterate_memory_pools(agent, push, data)));
        let has_flags = |&pool: &hsa_amd_memory_pool_t| {
            let mut flags = 0u32;
            ok!(
                self,
                hsa_amd_memory_pool_get_info(
                    pool,
                    HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS,
                    (&raw mut flags).cast()
                )
            );
            flags == wanted
        };
        pools.into_iter().find(has_flags).unwrap()
    }

    /// Memory that only its owner can reach.
    pub fn allocate_private(&self, memory: Memory, size: usize) -> u64 {
        let mut pointer = ptr::null_mut();
        let (pool, place) = (self.pool(memory), &raw mut pointer);
        ok!(self, hsa_amd_memory_pool_allocate(pool, size, 0, place));
        pointer as u64
    }

    pub fn allow(&self, agents: &[hsa_agent_t], address: u64) {
        ok!(
            self,
            hsa_amd_agents_allow_access(
                agents.len() as u32,
                agents.as_ptr(),
                ptr::null(),
                address as _
            )
        );
    }

    /// Host memory is opened to every GPU.
    pub fn allocate(&self, memory: Memory, size: usize) -> u64 {
        let address = self.allocate_private(memory, size);
        if !matches!(memory, Memory::Vram(_)) {
            self.allow(&self.gpus, address);
        }
        address
    }

    /// Host memory with every word set to `value`.
    pub fn buffer(&self, memory: Memory, value: u32) -> u64 {
        let address = self.allocate(memory, BYTES);
        write(address, &[value; WORDS]);
        address
    }

    pub fn lock(&self, host: u64, size: usize) -> u64 {
        let mut pointer = ptr::null_mut();
        ok!(self, hsa_amd_memory_lock(host as _, size, ptr::null_mut(), 0, &mut pointer));
        pointer as u64
    }

    pub fn signal(&self, value: i64) -> hsa_signal_t {
        let mut signal = NO_SIGNAL;
        ok!(self, hsa_signal_create(value, 0, ptr::null(), &mut signal));
        signal
    }

    pub fn load(&self, signal: hsa_signal_t) -> i64 {
        hsa!(self, hsa_signal_load_scacquire(signal))
    }

    pub fn store(&self, signal: hsa_signal_t, value: i64) {
        hsa!(self, hsa_signal_store_screlease(signal, value));
    }

    pub fn wait_once(&self, signal: hsa_signal_t, ticks: u64) -> i64 {
        hsa!(
            self,
            hsa_signal_wait_scacquire(
                signal,
                HSA_SIGNAL_CONDITION_EQ,
                0,
                ticks,
                HSA_WAIT_STATE_BLOCKED
            )
        )
    }

    #[track_caller]
    pub fn wait(&self, signal: hsa_signal_t) {
        eventually(|| {
            assert_eq!(*FAILURE.lock().unwrap(), None);
            (self.wait_once(signal, 100_000_000) == 0).then_some(())
        });
    }

    /// Starts a DMA copy on the first GPU, and returns its completion signal.
    pub fn copy(&self, to: u64, from: u64, size: usize, after: &[hsa_signal_t]) -> hsa_signal_t {
        self.copy_between((self.gpus[0], to), (self.cpu, from), size, after)
    }

    /// Like `copy`, on the engine that the two agents select.
    pub fn copy_between(
        &self,
        (receiver, to): (hsa_agent_t, u64),
        (sender, from): (hsa_agent_t, u64),
        size: usize,
        after: &[hsa_signal_t],
    ) -> hsa_signal_t {
        let (done, count) = (self.signal(1), after.len() as u32);
        let after = if after.is_empty() { ptr::null() } else { after.as_ptr() };
        ok!(
            self,
            hsa_amd_memory_async_copy(
                to as _, receiver, from as _, sender, size, count, after, done
            )
        );
        done
    }

    /// Loads a code object into a new executable, for the GPUs with these indices.
    pub fn load_code(
        &self,
        objects: &[(usize, Vec<u8>)],
    ) -> Result<hsa_executable_t, hsa_status_t> {
        let (mut executable, mut reader) = Default::default();
        let (executable_place, reader_place) = (&raw mut executable, &raw mut reader);
        let rounding = HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT;
        ok!(
            self,
            hsa_executable_create_alt(HSA_PROFILE_BASE, rounding, ptr::null(), executable_place)
        );
        for (gpu, bytes) in objects {
            let (gpu, bytes) = (self.gpus[*gpu], bytes.clone().leak());
            ok!(
                self,
                hsa_code_object_reader_create_from_memory(
                    bytes.as_ptr().cast(),
                    bytes.len(),
                    reader_place
                )
            );
            match hsa!(
                self,
                hsa_executable_load_agent_code_object(
                    executable,
                    gpu,
                    reader,
                    ptr::null(),
                    ptr::null_mut()
                )
            ) {
                HSA_STATUS_SUCCESS => {}
                status => return Err(status),
            }
        }
        ok!(self, hsa_executable_freeze(executable, ptr::null()));
        Ok(executable)
    }

    pub fn executable(&self) -> hsa_executable_t {
        let object = |gpu| (gpu, code_object(&self.processor(gpu)));
        *self.executable.get_or_init(|| {
            self.load_code(&Vec::from_iter((0..self.gpus.len()).map(object))).unwrap()
        })
    }

    pub fn queue(&'static self, gpu: usize) -> Queue {
        self.queue_of_type(gpu, HSA_QUEUE_TYPE_MULTI)
    }

    pub fn queue_of_type(&'static self, gpu: usize, kind: hsa_queue_type_t) -> Queue {
        let mut raw = ptr::null_mut();
        let (agent, place) = (self.gpus[gpu], &raw mut raw);
        ok!(
            self,
            hsa_queue_create(
                agent,
                64,
                kind,
                Some(on_queue_error),
                ptr::null_mut(),
                u32::MAX,
                u32::MAX,
                place
            )
        );
        // SAFETY: the queue was just made.
        let (ring, doorbell) = unsafe { ((*raw).base_address as u64, (*raw).doorbell_signal) };
        Queue { client: self, agent, raw, ring, doorbell }
    }
}

pub struct Queue {
    client: &'static Client,
    agent: hsa_agent_t,
    pub raw: *mut hsa_queue_t,
    pub ring: u64,
    pub doorbell: hsa_signal_t,
}

pub type Dispatch = hsa_kernel_dispatch_packet_t;

pub fn fenced(
    packet: Dispatch,
    acquire: hsa_fence_scope_t,
    release: hsa_fence_scope_t,
) -> Dispatch {
    Dispatch {
        header: packet_header(HSA_PACKET_TYPE_KERNEL_DISPATCH, true, acquire, release),
        ..packet
    }
}

pub fn unordered(packet: Dispatch) -> Dispatch {
    Dispatch {
        header: packet_header(HSA_PACKET_TYPE_KERNEL_DISPATCH, false, SYSTEM, SYSTEM),
        ..packet
    }
}

/// An ordered barrier packet with no fences.
pub fn barrier(
    kind: hsa_packet_type_t,
    after: &[hsa_signal_t],
    done: hsa_signal_t,
) -> hsa_barrier_and_packet_t {
    let dep_signal = std::array::from_fn(|slot| after.get(slot).copied().unwrap_or(NO_SIGNAL));
    let header = packet_header(kind, true, NONE, NONE);
    hsa_barrier_and_packet_t { header, dep_signal, completion_signal: done, ..Default::default() }
}

impl Queue {
    /// An ordered dispatch of one work-group, with system-scope fences and a completion signal.
    pub fn dispatch(&self, kernel: &str, out: u64, input: u64, value: u32) -> Dispatch {
        let client = self.client;
        let name = CString::new(format!("{kernel}.kd")).unwrap();
        let mut symbol = Default::default();
        let (executable, place) = (client.executable(), &raw mut symbol);
        ok!(
            client,
            hsa_executable_get_symbol_by_name(executable, name.as_ptr(), &self.agent, place)
        );
        let info = |attribute| {
            let mut value = 0u64;
            ok!(client, hsa_executable_symbol_get_info(symbol, attribute, (&raw mut value).cast()));
            value
        };
        let kernarg_address = client.allocate(Memory::Kernarg, 512);
        write(
            kernarg_address,
            &[out as u32, (out >> 32) as u32, input as u32, (input >> 32) as u32, value],
        );
        Dispatch {
            header: packet_header(HSA_PACKET_TYPE_KERNEL_DISPATCH, true, SYSTEM, SYSTEM),
            setup: 1,
            workgroup_size_x: WORDS as u16,
            workgroup_size_y: 1,
            workgroup_size_z: 1,
            grid_size_x: WORDS as u32,
            grid_size_y: 1,
            grid_size_z: 1,
            private_segment_size: info(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE)
                as u32,
            group_segment_size: info(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE) as u32,
            kernel_object: info(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT),
            kernarg_address,
            completion_signal: client.signal(1),
            ..Default::default()
        }
    }

    /// Copies a dispatch's kernargs to an address that the CPU can write, and uses them there.
    pub fn with_kernargs_at(&self, kernarg_address: u64, packet: Dispatch) -> Dispatch {
        write(kernarg_address, &read(packet.kernarg_address, 5));
        Dispatch { kernarg_address, ..packet }
    }

    pub fn read_index(&self) -> u64 {
        hsa!(self.client, hsa_queue_load_read_index_scacquire(self.raw))
    }

    /// Writes a packet, whether or not there is room for it, and returns its index.
    pub fn write(&self, packet: impl bytemuck::Pod) -> u64 {
        let index = hsa!(self.client, hsa_queue_add_write_index_relaxed(self.raw, 1));
        self.write_at(index, packet);
        index
    }

    pub fn write_at(&self, index: u64, packet: impl bytemuck::Pod) {
        let (slot, packet) = (self.ring + index % 64 * 64, bytemuck::cast::<_, [u32; 16]>(packet));
        write(slot + 4, &packet[1..]);
        write(slot, &packet[..1]);
    }

    pub fn submit(&self, packet: impl bytemuck::Pod) {
        let next = hsa!(self.client, hsa_queue_load_write_index_relaxed(self.raw));
        eventually(|| (next - self.read_index() < 64).then_some(()));
        self.client.store(self.doorbell, self.write(packet) as i64);
    }

    #[track_caller]
    pub fn run(&self, packet: Dispatch) {
        self.submit(packet);
        self.client.wait(packet.completion_signal);
    }

    /// Holds up later packets until the returned signal is set to zero.
    pub fn gate(&self) -> hsa_signal_t {
        let gate = self.client.signal(1);
        self.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[gate], NO_SIGNAL));
        gate
    }

    /// Starts a kernel that writes to `out` and runs until the word at the returned address is set.
    pub fn start_spinning(&self, out: u64) -> (Dispatch, u64) {
        let stop = self.client.buffer(Memory::Fine, 0);
        let packet = self.dispatch("spin", out, stop, 0);
        self.submit(packet);
        eventually(|| (read(out, 1) == [1]).then_some(()));
        (packet, stop)
    }
}
