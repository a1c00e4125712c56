//! How compiled code hands a rare or awkward step to the interpreter.
//!
//! Operands and results pass through the temporaries. The call preserves every host register, so
//! the code around it need not spill any.

use std::arch::naked_asm;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;

use crate::host::Vectors;
use crate::interpret::Step;
use crate::isa::Target;
use crate::run::WaveContext;

/// Room for the operands and results of any one step.
pub const CALL_SPACE: usize = 8192;

/// Roughly the nanoseconds that a call takes.
const COST: i64 = 100;

pub struct InterpreterCall {
    pub step: Step,
    pub target: Target,
}

/// Runs the step, and returns zero if it faulted.
///
/// # Safety
/// As for [`Step::run`].
unsafe extern "C" fn serve(context: &mut WaveContext, call: &InterpreterCall) -> u32 {
    context.fuel -= COST;
    if let Step::Access(access) = &call.step
        && context.sampler.spend(COST)
    {
        access.site.misses.fetch_add(1, Relaxed);
    }
    // SAFETY: the context is the running wave's, and the step's slots hold its inputs.
    unsafe { call.step.run(&call.target, context) }.into()
}

macro_rules! thunk {
    (
        $name:ident,
        $vector:literal,
        $numbers:literal,
        $save_masks:literal,
        $restore_masks:literal
    ) => {
        /// Calls `serve`, and changes no register but the result's.
        ///
        /// # Safety
        /// It must be called with `serve`'s arguments and under its contract, on a host that has
        /// these vector registers.
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".irp r, rbp,rcx,rdx,rsi,rdi,r8,r9,r10,r11", "push \\r", ".endr",
                "mov rbp, rsp",
                "sub rsp, 2112",
                "and rsp, -64",
                concat!(".irp n, ", $numbers),
                concat!("vmovaps [rsp + 64 * \\n], ", $vector, "\\n"), ".endr",
                ".irp n, 0,1,2,3,4,5,6,7", $save_masks, ".endr",
                "vzeroupper",
                "call {serve}",
                ".irp n, 0,1,2,3,4,5,6,7", $restore_masks, ".endr",
                concat!(".irp n, ", $numbers),
                concat!("vmovaps ", $vector, "\\n, [rsp + 64 * \\n]"), ".endr",
                "mov rsp, rbp",
                ".irp r, r11,r10,r9,r8,rdi,rsi,rdx,rcx,rbp", "pop \\r", ".endr",
                "ret",
                serve = sym serve,
            )
        }
    };
}

thunk!(with_avx2, "ymm", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "", "");
thunk!(
    with_avx512,
    "zmm",
    "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
    "kmovq [rsp + 2048 + 8 * \\n], k\\n",
    "kmovq k\\n, [rsp + 2048 + 8 * \\n]"
);

/// The addresses that compiled code needs: the function to call with a context and an
/// [`InterpreterCall`], and then each of those.
pub fn address_table(host: Vectors, calls: &[Pin<Box<InterpreterCall>>]) -> Vec<usize> {
    let thunk: unsafe extern "C" fn() =
        if host == Vectors::Avx512 { with_avx512 } else { with_avx2 };
    let calls = calls.iter().map(|call| std::ptr::from_ref(&**call).expose_provenance());
    [thunk as usize].into_iter().chain(calls).collect()
}
