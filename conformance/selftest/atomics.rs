//! Checks of atomics in each kind of memory. PCI Express carries only add, swap and
//! compare-and-swap, and some links carry none.

use std::sync::atomic::{AtomicU32, Ordering};

use ochre_conformance::sys::*;
use ochre_conformance::{Range, Rig};

use crate::memory::{self, Memory};
use crate::{Check, Coverage};

pub const CHECKS: &[Check] = &[
    Check::new("int-atomics", integers),
    Check::new("float-atomics", floats),
    Check::new("host-atomics", beside_the_host),
];

const ITEMS: i32 = 1024;
const GROUP: i32 = 64;

fn integers(rig: &Rig) -> Coverage {
    for name in ["int", "uint", "long", "ulong"] {
        contend(rig, name, true, true);
    }
    Coverage::Checked
}

fn floats(rig: &Rig) -> Coverage {
    if !rig.device.has_extension("cl_ext_float_atomics") {
        return Coverage::Needs("float atomics");
    }
    for (name, has_compare_exchange) in [("half", false), ("float", true), ("double", true)] {
        contend(rig, name, has_compare_exchange, false);
    }
    Coverage::Checked
}

fn contend(rig: &Rig, name: &str, has_compare_exchange: bool, has_bits: bool) {
    let options = format!(
        "-cl-std=CL3.0 -DT={name} -DITEMS={ITEMS} -DHAS_COMPARE_EXCHANGE={} -DHAS_BITS={}",
        u8::from(has_compare_exchange),
        u8::from(has_bits)
    );
    let program = rig.program(include_str!("atomics.cl"), &options);
    let [start, finish] = ["start", "finish"].map(|name| program.kernel(name).expect("a kernel"));

    // These are in the order of the kernel's cells.
    let mut expected = vec![ITEMS, ITEMS, 1, ITEMS, (1..=ITEMS).sum()];
    expected.push(if has_compare_exchange { ITEMS / GROUP } else { 0 });
    expected.extend(if has_bits { [ITEMS - 1, ITEMS, ITEMS] } else { [0, 2 * ITEMS - 1, 0] });

    for (kind, cells) in memory::each_kind(rig, 8 * expected.len()) {
        for scope in ["on_device", "on_all_devices"] {
            let Ok(contend) = program.kernel(scope) else { continue };
            let results = rig.zeros::<i32>(expected.len());
            for kernel in [&contend, &finish] {
                kernel.set(1, &results).expect("setting an argument");
            }
            for (kernel, items) in [(&start, 1), (&contend, ITEMS), (&finish, 1)] {
                cells.give_to(kernel);
                let range = Range::new([items as usize]).local([items.min(GROUP) as usize]);
                rig.queue.enqueue().launch(kernel, range).expect("launching a kernel");
            }
            assert_eq!(rig.download::<i32>(&results), expected, "{name} in {kind}, {scope}");
        }
    }
}

/// The host and a kernel change the same words at once, and neither may lose a change.
fn beside_the_host(rig: &Rig) -> Coverage {
    if !memory::has(rig, CL_DEVICE_SVM_CAPABILITIES, CL_DEVICE_SVM_ATOMICS) {
        return Coverage::Needs("SVM with atomics");
    }
    let source = "kernel void contend(global atomic_uint *p) {
        atomic_fetch_add_explicit(p, 1, memory_order_relaxed, memory_scope_all_devices);
        atomic_fetch_xor_explicit(
            p + 1, get_global_id(0) + 1, memory_order_relaxed, memory_scope_all_devices);
    }";
    let kernel = rig.kernel_with(source, "-cl-std=CL3.0");
    let start = memory::allocate_svm(rig, CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, 8);
    // SAFETY: the allocation has two words, and is never freed.
    let [sum, bits] = unsafe { &*start.cast::<[AtomicU32; 2]>() };
    sum.store(0, Ordering::SeqCst);
    bits.store(0, Ordering::SeqCst);
    Memory::Svm(start).give_to(&kernel);
    let launch = rig.queue.after(&[]).launch(&kernel, ITEMS as usize).expect("launching a kernel");
    rig.queue.flush().expect("flushing the queue");
    // The numbers from 1 to a power of two leave only that power when they are combined by xor.
    let (mut expected_sum, mut expected_bits) = (ITEMS as u32, ITEMS as u32);
    while launch.status() > CL_COMPLETE {
        expected_sum += 1;
        expected_bits ^= expected_sum;
        sum.fetch_add(1, Ordering::Relaxed);
        bits.fetch_xor(expected_sum, Ordering::Relaxed);
        std::thread::yield_now();
    }
    launch.wait().expect("waiting for the kernel");
    let got = [sum, bits].map(|word| word.load(Ordering::SeqCst));
    assert_eq!(got, [expected_sum, expected_bits]);
    Coverage::Checked
}
