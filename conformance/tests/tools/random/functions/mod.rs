//! Hunts for miscompiles with many small random functions, judged by the host's arithmetic.

mod evaluate;
mod generate;
mod operators;
mod reduce;
mod source;
mod tree;
mod types;

use std::array::from_fn;
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;
use ochre_conformance::sys::CL_COMPLETE;
use ochre_conformance::{Buffer, Program, Range, Rig};

use evaluate::Inputs;
pub use generate::function;
pub use source::program;
pub use tree::Function;
use tree::{GROUP_SIZE, MAX_RESULTS, RECORD_SIZE, RESULT_SIZE};
use types::{Class, Type};

const GROUPS: usize = 16;
const ITEMS: usize = GROUPS * GROUP_SIZE;
const TIME_LIMIT: Duration = Duration::from_secs(60);

type Record = [u8; RECORD_SIZE];

/// Makes a record of input. Half of its numbers are at the edge of some type's range.
fn record(rng: &mut Rng) -> Record {
    let mut bytes = Vec::new();
    while bytes.len() < RECORD_SIZE {
        let size = [1, 2, 4, 4, 4, 8][rng.usize(..6)].min(1 << bytes.len().trailing_zeros().min(3));
        let bits = size as u32 * 8;
        let number = match rng.u8(..8) {
            0 | 1 => [0, 1, u64::MAX, 1 << (bits - 1), (1 << (bits - 1)) - 1][rng.usize(..5)],
            2 | 3 if size > 1 => Type::scalar(Class::Real, bits)
                .round(generate::EDGE_REALS[rng.usize(..generate::EDGE_REALS.len())]),
            4 => (rng.i64(..) >> rng.u32(40..64)) as u64,
            _ => rng.u64(..),
        };
        bytes.extend(&number.to_le_bytes()[..size]);
    }
    from_fn(|at| bytes[at])
}

/// Runs functions on one device. The inputs never change, so a seed alone repeats a failure.
pub struct Hunter<'a> {
    rig: &'a Rig,
    options: String,
    items: Vec<Record>,
    groups: Vec<Record>,
    /// The kernels' arguments: the results, the items' records and the groups' records.
    buffers: [Buffer; 3],
}

impl<'a> Hunter<'a> {
    pub fn new(rig: &'a Rig, options: &str) -> Self {
        let rng = &mut Rng::with_seed(0);
        let [items, groups] =
            [ITEMS, GROUPS].map(|count| (0..count).map(|_| record(rng)).collect::<Vec<_>>());
        let buffers = [
            rig.zeros::<u8>(ITEMS * MAX_RESULTS * RESULT_SIZE),
            rig.upload(&items),
            rig.upload(&groups),
        ];
        Self { rig, options: format!("-w {options}"), items, groups, buffers }
    }

    /// Says for each function what is wrong with it, if anything. The functions are built as one
    /// program, which is split up if it does not build.
    pub fn faults(&self, functions: &[Function]) -> Vec<Option<String>> {
        let program = self.rig.source(program(functions));
        match (program.build(&self.options), functions) {
            (Ok(()), _) => functions
                .iter()
                .enumerate()
                .map(|(at, function)| self.fault(&program, at, function))
                .collect(),
            (Err(_), [_]) => {
                vec![Some(format!("it does not build: {}", program.log(self.rig.device)))]
            }
            (Err(_), _) => functions
                .chunks(functions.len().div_ceil(4))
                .flat_map(|some| self.faults(some))
                .collect(),
        }
    }

    /// Shrinks a failing function. Returns the source that is left, and what is wrong with that.
    pub fn reduce(&self, function: Function) -> (String, Option<String>) {
        let reduced =
            [reduce::reduce(function, |some| self.faults(some).iter().position(Option::is_some))];
        (program(&reduced), self.faults(&reduced).remove(0))
    }

    /// Waits for a function's kernel, and ends the process if it hangs or faults. OpenCL cannot
    /// stop a kernel, and a fault loses the device.
    fn finish(&self, function: &Function) {
        let (done, is_done) = mpsc::channel();
        let marker = self.rig.queue.after(&[]).marker().expect("the queue takes a marker");
        marker
            .on(CL_COMPLETE, move |status| _ = done.send(status))
            .expect("the marker takes a callback");
        // A fault may have lost the device already, and then the marker fails too.
        let _ = self.rig.queue.flush();
        if is_done.recv_timeout(TIME_LIMIT) != Ok(CL_COMPLETE) {
            println!(
                "/* This faults or does not end on {}. */\n{}",
                self.rig.device.name(),
                program(std::slice::from_ref(function))
            );
            std::process::exit(1);
        }
    }

    fn fault(&self, program: &Program, position: usize, function: &Function) -> Option<String> {
        let kernel = program.kernel(&format!("k{position}")).expect("each function is a kernel");
        let [out, items, groups] = &self.buffers;
        self.rig.launch(&kernel, &[out, items, groups], Range::new([ITEMS]).local([GROUP_SIZE]));
        self.finish(function);
        let outputs = self.rig.download::<[[u8; RESULT_SIZE]; MAX_RESULTS]>(out);
        outputs
            .iter()
            .enumerate()
            .find_map(|(item, slots)| self.wrong_result(function, item, slots))
    }

    /// Describes the first result of one work-item that differs from the host's.
    fn wrong_result(
        &self,
        function: &Function,
        item: usize,
        slots: &[[u8; RESULT_SIZE]],
    ) -> Option<String> {
        let inputs = Inputs {
            item: &self.items[item],
            group: &self.groups[item / GROUP_SIZE],
            local_id: (item % GROUP_SIZE) as u64,
        };
        let expected = evaluate::results(function, &inputs)?;
        for (slot, (result, want)) in function.results.iter().zip(expected).enumerate() {
            let Some(component) = first_difference(result.ty, want, &slots[slot]) else { continue };
            let got = Type { class: Class::Unsigned, ..result.ty }.read(&slots[slot])[component]?;
            let words = |record: &Record| bytemuck::cast::<_, [u32; RECORD_SIZE / 4]>(*record);
            return Some(format!(
                "result {slot}.s{component} of item {item} is {got:#x}, not {:#x}, \
                 with item = {:x?} and group = {:x?}",
                want[component]?,
                words(inputs.item),
                words(inputs.group)
            ));
        }
        None
    }
}

/// The first component that differs. Unspecified components are skipped, and all NaNs are equal.
fn first_difference(ty: Type, want: types::Value, bytes: &[u8]) -> Option<usize> {
    let got = Type { class: Class::Unsigned, ..ty }.read(bytes);
    let differ = |(got, want)| got != want && !(ty.is_nan(got) && ty.is_nan(want));
    (0..ty.components).find(|&at| got[at].zip(want[at]).is_some_and(differ))
}
