//! Read-modify-write operations.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use half::{bf16, f16};

use super::lanes_of;
use crate::ir::Atomic;
use crate::{FaultKind, Route, Side};

/// Checks that an atomic would reach its memory. The L2 cache performs those in local memory and in
/// the host's coarse-grained memory. The others cross PCIe, which has only three operations. Even a
/// subtraction or an increment is lost there.
pub fn check_route(operation: Atomic, route: Route, address: u64) -> Result<(), FaultKind> {
    let memory = match route.side {
        Side::Host if !route.is_cached => "fine-grained host memory",
        Side::Peer => "another GPU's memory",
        Side::Host | Side::Local => return Ok(()),
    };
    let limit = match operation {
        _ if !route.has_atomics => "this link carries no atomics",
        Atomic::Add | Atomic::Swap | Atomic::CompareSwap => return Ok(()),
        _ => "PCIe carries only add, swap and compare-and-swap",
    };
    Err(FaultKind::UncarriedAtomic(format!(
        "an atomic {operation:?} at {address:#x} is in {memory}, and {limit}"
    )))
}

/// Returns the new value of a location of 32 bits or, if `wide`, 64. The result may have junk in
/// the bits above that.
#[inline(always)]
fn combine(operation: Atomic, wide: bool, old: u64, [a, b]: [u64; 2]) -> u64 {
    let signed = |bits: u64| if wide { bits as i64 } else { (bits as i32).into() };
    let float =
        |bits: u64| if wide { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() };
    let replace_if = |condition| if condition { a } else { old };
    let replaces = |ordering| {
        !float(a).is_nan() && (float(old).is_nan() || float(a).total_cmp(&float(old)) == ordering)
    };
    let halves = |add: fn(u16, u16) -> u16| {
        let sum = |start: u32| u64::from(add((old >> start) as u16, (a >> start) as u16)) << start;
        sum(0) | sum(16)
    };
    match operation {
        Atomic::Swap => a,
        Atomic::CompareSwap => replace_if(old == b),
        Atomic::Add => old.wrapping_add(a),
        Atomic::Sub => old.wrapping_sub(a),
        Atomic::ReverseSub => a.wrapping_sub(old),
        Atomic::ClampedSub => old.saturating_sub(a),
        Atomic::ConditionalSub => old.checked_sub(a).unwrap_or(old),
        Atomic::MinSigned => replace_if(signed(a) < signed(old)),
        Atomic::MaxSigned => replace_if(signed(a) > signed(old)),
        Atomic::MinUnsigned => old.min(a),
        Atomic::MaxUnsigned => old.max(a),
        Atomic::And => old & a,
        Atomic::Or => old | a,
        Atomic::Xor => old ^ a,
        Atomic::MaskOr => old & !a | b,
        Atomic::Increment if old >= a => 0,
        Atomic::Increment => old + 1,
        Atomic::Decrement if old == 0 || old > a => a,
        Atomic::Decrement => old - 1,
        Atomic::Wrap => old.checked_sub(a).unwrap_or(old.wrapping_add(b)),
        Atomic::FloatAdd if wide => (float(old) + float(a)).to_bits(),
        Atomic::FloatAdd => ((float(old) + float(a)) as f32).to_bits().into(),
        Atomic::PackedHalfAdd => halves(|a, b| (f16::from_bits(a) + f16::from_bits(b)).to_bits()),
        Atomic::PackedBf16Add => halves(|a, b| (bf16::from_bits(a) + bf16::from_bits(b)).to_bits()),
        Atomic::FloatMin => replace_if(replaces(std::cmp::Ordering::Less)),
        Atomic::FloatMax => replace_if(replaces(std::cmp::Ordering::Greater)),
        Atomic::FloatCompareSwap => replace_if(float(old) == float(b)),
    }
}

/// Applies the operation for each lane in the mask `lanes`, in order, and returns the final value.
/// `seen` gets the value that each lane found.
pub fn combine_lanes<const N: usize>(
    operation: Atomic,
    wide: bool,
    mut value: u64,
    lanes: u64,
    operands: &[[u64; N]; 2],
    seen: &mut [u64; N],
) -> u64 {
    let bits = if wide { u64::MAX } else { u32::MAX.into() };
    // The commonest operations get a loop each, so that the `match` in `combine` is outside the
    // loop.
    macro_rules! take_turns {
        ($($common:ident)*) => {
            match operation {
                $(Atomic::$common => take_turns!(@ Atomic::$common),)*
                _ => take_turns!(@ operation),
            }
        };
        (@ $operation:expr) => {
            for lane in lanes_of(lanes).map(|lane| lane % N) {
                seen[lane] = value;
                let of_lane = [operands[0][lane], operands[1][lane]];
                value = combine($operation, wide, value, of_lane) & bits;
            }
        };
    }
    take_turns!(Swap CompareSwap Add Sub And Or Xor);
    value
}

/// Replaces the value at `host` with `change(value)`, and returns the old value. Only `shared`
/// memory needs a host atomic.
///
/// # Safety
/// `host` must be valid and aligned for the width. Unless it is `shared`, no other thread may be
/// using it.
#[inline(always)]
pub unsafe fn update(
    host: *mut u8,
    wide: bool,
    shared: bool,
    mut change: impl FnMut(u64) -> u64,
) -> u64 {
    // SAFETY: `host` is valid and aligned, and the plain accesses are to memory that is not shared.
    unsafe {
        match (wide, shared) {
            (true, true) => {
                let (Ok(old) | Err(old)) =
                    AtomicU64::from_ptr(host.cast())
                        .fetch_update(SeqCst, SeqCst, |old| Some(change(old)));
                old
            }
            (false, true) => {
                let change = |old: u32| Some(change(old.into()) as u32);
                let (Ok(old) | Err(old)) =
                    AtomicU32::from_ptr(host.cast()).fetch_update(SeqCst, SeqCst, change);
                old.into()
            }
            (true, false) => host.cast::<u64>().replace(change(host.cast::<u64>().read())),
            (false, false) => {
                host.cast::<u32>().replace(change(host.cast::<u32>().read().into()) as u32).into()
            }
        }
    }
}
