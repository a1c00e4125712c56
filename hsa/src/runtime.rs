//! The loaded library: its functions, its clock and its fault reports.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use std::{fmt, ptr};

use bytemuck::Pod;
use ochre_hsa_abi::*;

use crate::Agent;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    status: hsa_status_t,
    message: String,
}

impl Error {
    pub fn is_out_of_memory(&self) -> bool {
        matches!(
            self.status,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES | HSA_STATUS_ERROR_INVALID_ALLOCATION
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<libloading::Error> for Error {
    fn from(error: libloading::Error) -> Self {
        let message = std::error::Error::source(&error)
            .map_or_else(|| error.to_string(), ToString::to_string);
        Self { status: HSA_STATUS_ERROR_NOT_INITIALIZED, message }
    }
}

macro_rules! function_table {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(dead_code, reason = "the emulator shares the list, and serves other clients too")]
        pub(crate) struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument: $type),*) $(-> $result)?,)*
        }

        impl Functions {
            fn find(library: &libloading::Library) -> Result<Self> {
                // SAFETY: each signature is held against AMD's headers by a test of the ABI crate.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* }) }
            }
        }
    };
}
for_each_hsa_function!(function_table);

/// Calls an HSA function that returns a status. The caller supplies the `unsafe` block.
macro_rules! call {
    ($runtime:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $runtime.check(stringify!($name), ($runtime.functions.$name)($($argument),*))
    };
}
pub(crate) use call;

/// A report that a GPU has stopped for good.
#[derive(Clone, Debug)]
pub struct Fault {
    pub agent: Agent,
    /// Where a memory fault happened. Hardware gives only the page.
    pub address: Option<u64>,
    /// Whether the whole GPU was reset, which every process hears of, whatever caused it.
    pub is_reset: bool,
    pub description: String,
}

/// An initialised HSA runtime. Once it is in use it is never shut down: threads and exit handlers
/// may use it to the very end.
pub struct Runtime {
    pub(crate) functions: Functions,
    ticks_per_second: u64,
}

impl Runtime {
    /// Checks that `library` is an HSA runtime that could be started, without starting it.
    pub fn probe(library: &OsStr) -> Result<()> {
        Self::open(library).map(drop)
    }

    fn open(library: &OsStr) -> Result<Functions> {
        // SAFETY: the library is an HSA runtime, whose initialisers are sound. It is never
        // unloaded.
        let library = ManuallyDrop::new(unsafe { libloading::Library::new(library) }?);
        Functions::find(&library)
    }

    pub fn start(library: &OsStr) -> Result<&'static Self> {
        let mut runtime = Self { functions: Self::open(library)?, ticks_per_second: 0 };
        // SAFETY: initialisation is counted, so another user of the library in this process is not
        // disturbed.
        unsafe { call!(runtime, hsa_init()) }?;
        runtime.ticks_per_second = runtime.system_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY)?.max(1);
        Ok(Box::leak(Box::new(runtime)))
    }

    /// Gives up a runtime that is of no use.
    ///
    /// # Safety
    /// Neither the runtime nor anything that came from it may be used afterwards.
    pub unsafe fn shut_down(&self) {
        // SAFETY: this undoes the one `hsa_init` of `start`.
        unsafe { (self.functions.hsa_shut_down)() };
    }

    pub(crate) fn check(&self, function: &str, status: hsa_status_t) -> Result<()> {
        match status {
            HSA_STATUS_SUCCESS => Ok(()),
            _ => Err(Error {
                status,
                message: format!("{function} failed: {}", self.describe(status)),
            }),
        }
    }

    pub(crate) fn describe(&self, status: hsa_status_t) -> String {
        let mut text = ptr::null();
        // SAFETY: on success the runtime points `text` at a static C string.
        unsafe {
            if (self.functions.hsa_status_string)(status, &mut text) == HSA_STATUS_SUCCESS
                && !text.is_null()
            {
                return CStr::from_ptr(text).to_string_lossy().into_owned();
            }
        }
        format!("HSA status {status:#x}")
    }

    fn system_info(&self, attribute: hsa_system_info_t) -> Result<u64> {
        // SAFETY: `query` offers more room than any system attribute needs.
        query(|value| unsafe { call!(self, hsa_system_get_info(attribute, value)) })
    }

    /// Nanoseconds on the clock that dispatch times use.
    pub fn now(&self) -> u64 {
        self.nanoseconds(self.system_info(HSA_SYSTEM_INFO_TIMESTAMP).unwrap_or(0))
    }

    pub fn clock_resolution(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds(1).max(1))
    }

    pub(crate) fn nanoseconds(&self, ticks: u64) -> u64 {
        (u128::from(ticks) * 1_000_000_000 / u128::from(self.ticks_per_second)) as u64
    }

    pub(crate) fn ticks(&self, time: Duration) -> u64 {
        (time.as_nanos() * u128::from(self.ticks_per_second) / 1_000_000_000) as u64
    }

    /// Reports memory faults and GPU resets to `handler`, on the runtime's thread, where it must
    /// not block.
    ///
    /// The handler says whether the fault was its own. AMD's runtime aborts on a fault that nobody
    /// claims.
    pub fn on_fault(
        &'static self,
        handler: impl Fn(Fault) -> bool + Send + Sync + 'static,
    ) -> Result<()> {
        type Listener = (&'static Runtime, Box<dyn Fn(Fault) -> bool + Send + Sync>);

        unsafe extern "C" fn deliver(
            event: *const hsa_amd_event_t,
            listener: *mut c_void,
        ) -> hsa_status_t {
            // SAFETY: the listener was leaked below, and the event is valid for this call.
            let ((runtime, handler), event) = unsafe { (&*listener.cast::<Listener>(), &*event) };
            let claim = || read_fault(runtime, event).is_some_and(handler);
            match catch_unwind(AssertUnwindSafe(claim)) {
                Ok(false) => HSA_STATUS_ERROR,
                _ => HSA_STATUS_SUCCESS,
            }
        }

        let listener: *mut Listener = Box::into_raw(Box::new((self, Box::new(handler))));
        // SAFETY: the listener lives for ever, as the registration does.
        unsafe {
            call!(self, hsa_amd_register_system_event_handler(Some(deliver), listener.cast()))
        }
    }
}

fn read_fault(runtime: &'static Runtime, event: &hsa_amd_event_t) -> Option<Fault> {
    let (agent, address, is_reset, description) = match event.event_type {
        HSA_AMD_GPU_MEMORY_FAULT_EVENT => {
            // SAFETY: the event's type selects this member.
            let fault = unsafe { event.info.memory_fault };
            let reason = match fault.fault_reason_mask {
                mask if mask & HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT != 0 => {
                    "nothing is mapped there"
                }
                mask if mask & HSA_AMD_MEMORY_FAULT_READ_ONLY != 0 => "a write to read-only memory",
                mask if mask & HSA_AMD_MEMORY_FAULT_NX != 0 => "the memory is not executable",
                mask if mask & HSA_AMD_MEMORY_FAULT_HOST_ONLY != 0 => {
                    "only the host may use that memory"
                }
                mask if mask & (HSA_AMD_MEMORY_FAULT_DRAMECC | HSA_AMD_MEMORY_FAULT_SRAMECC)
                    != 0 =>
                {
                    "an ECC error"
                }
                mask if mask & HSA_AMD_MEMORY_FAULT_HANG != 0 => "the GPU hung",
                _ => "no reason was given",
            };
            let address = fault.virtual_address;
            // The kernel reports a reset after an ECC error as a memory fault too.
            let resets = HSA_AMD_MEMORY_FAULT_SRAMECC | HSA_AMD_MEMORY_FAULT_HANG;
            let description = format!("memory fault at address {address:#x} ({reason})");
            (fault.agent, Some(address), fault.fault_reason_mask & resets != 0, description)
        }
        HSA_AMD_GPU_HW_EXCEPTION_EVENT => {
            // SAFETY: the event's type selects this member.
            let exception = unsafe { event.info.hw_exception };
            let ecc = exception.reset_cause & HSA_AMD_HW_EXCEPTION_CAUSE_ECC != 0;
            (
                exception.agent,
                None,
                true,
                format!("the GPU was reset after {}", if ecc { "an ECC error" } else { "a hang" }),
            )
        }
        _ => return None,
    };
    Some(Fault { agent: Agent { runtime, handle: agent }, address, is_reset, description })
}

/// Reads an attribute through a roomy, zeroed buffer: some are written wider or narrower than
/// documented.
pub(crate) fn query<T: Pod>(get: impl FnOnce(*mut c_void) -> Result<()>) -> Result<T> {
    let mut room = [0u64; 32];
    get(room.as_mut_ptr().cast())?;
    Ok(bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&room)[..size_of::<T>()]))
}

/// Gathers what one of the `iterate` functions visits.
pub(crate) fn collect<T>(
    iterate: impl FnOnce(hsa_iterate_callback_t<T>, *mut c_void) -> Result<()>,
) -> Result<Vec<T>> {
    unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> hsa_status_t {
        // SAFETY: `items` is the vector below, which nothing else uses during the iteration.
        unsafe { (*items.cast::<Vec<T>>()).push(item) };
        HSA_STATUS_SUCCESS
    }
    let mut items = Vec::new();
    iterate(Some(push::<T>), (&raw mut items).cast())?;
    Ok(items)
}
