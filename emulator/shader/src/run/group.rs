//! Runs one work-group, whose waves take turns on one thread.

use std::sync::Arc;

use super::context::{Exit, WaveContext, WaveFault};
use super::wave::WaveRunner;
use crate::access::{PRIVATE_MEMORY, Window};
use crate::code::{BlockId, Kernel};
use crate::host::Storage;
use crate::interpret::Area;
use crate::ir::Register;
use crate::ir::register::{EXEC, FLAT_SCRATCH, GROUP_ID_X, GROUP_ID_YZ, KERNEL_ENTRY, MODE, SCC};
use crate::jit::CALL_SPACE;
use crate::{Dispatch, Fault, FaultKind, FaultLocation};

const MAX_GROUP_SIZE: u64 = 1024;
/// The largest size that the hardware's scratch register can hold.
const MAX_PRIVATE_BYTES_PER_WAVE: usize = 8191 << 10;
const LOCAL_GRANULE: usize = 512;
const PRIVATE_GRANULE: usize = 1024;
/// As a float this is a NaN, and as half of an address it is unmapped.
const JUNK: u32 = 0xffc5_a5a5;

/// What all the work-groups of a launch share.
pub struct Grid {
    pub kernel: Arc<Kernel>,

    /// The number of work-groups on each axis.
    counts: [u32; 3],
    size: [u32; 3],
    group_size: [u32; 3],
    pub waves_per_group: usize,
    user_data: [u32; 16],
    frame_size: usize,
    local_size: usize,
    /// The bytes of private memory for each wave.
    pub private_size: usize,
}

impl Grid {
    pub fn new(kernel: Arc<Kernel>, dispatch: &Dispatch) -> Result<Self, FaultKind> {
        let target = kernel.target;
        let size = dispatch.grid_size;
        let group_size = dispatch.workgroup_size.map(u32::from);
        let items: u64 = group_size.iter().map(|&length| u64::from(length)).product();
        let private_size = if kernel.descriptor.has_private_memory {
            dispatch.private_segment_size as usize
        } else {
            0
        };
        let private_size =
            (private_size.next_multiple_of(4) * target.lanes).next_multiple_of(PRIVATE_GRANULE);
        let invalid = |reason| Err(FaultKind::InvalidDispatch(reason));
        if !(1..=MAX_GROUP_SIZE).contains(&items) {
            return invalid(format!(
                "a work-group of {group_size:?} is empty or has over {MAX_GROUP_SIZE} work-items"
            ));
        }
        if dispatch.group_segment_size > target.processor.group_segment_size {
            return invalid(format!(
                "{} bytes of local memory is more than there is",
                dispatch.group_segment_size
            ));
        }
        if private_size > MAX_PRIVATE_BYTES_PER_WAVE {
            return invalid(format!(
                "{} bytes of private memory is more than a lane can have",
                dispatch.private_segment_size
            ));
        }
        Ok(Self {
            counts: [0, 1, 2].map(|axis| size[axis].div_ceil(group_size[axis])),
            size,
            group_size,
            waves_per_group: (items as usize).div_ceil(target.lanes),
            user_data: kernel.descriptor.user_data(dispatch),
            frame_size: Register::Vector(target.vector_registers).offset(target.lanes),
            local_size: (dispatch.group_segment_size as usize).next_multiple_of(LOCAL_GRANULE),
            private_size,
            kernel,
        })
    }

    /// The count saturates, as a grid that large would never finish anyway.
    pub fn group_count(&self) -> u64 {
        self.counts.iter().fold(1, |count: u64, &length| count.saturating_mul(length.into()))
    }

    /// Prepares a context for this grid's work-groups.
    pub fn enter(&self, context: &mut WaveContext) {
        context.translator.enter(&self.kernel.memory);
        context.reserve_temporaries(CALL_SPACE);
        context.initial.fill(if self.kernel.target.strict { JUNK } else { 0 });
        let enabled = self.kernel.descriptor.user_data_length();
        context.initial[..enabled].copy_from_slice(&self.user_data[..enabled]);
        context.initial[usize::from(MODE)] = self.kernel.descriptor.mode;
        context.initial[usize::from(SCC)] &= 1;
        let entry = self.kernel.target.entry;
        context.initial[usize::from(KERNEL_ENTRY)..][..2]
            .copy_from_slice(&[entry as u32, (entry >> 32) as u32]);
        if self.kernel.target.processor.sets_flat_scratch() {
            context.initial[usize::from(FLAT_SCRATCH) + 1] = (PRIVATE_MEMORY >> 32) as u32;
        }
        let initial = context.initial.as_mut_ptr().cast();
        context.areas.set(Area::Initial, initial);
    }
}

#[derive(Clone, Copy)]
struct RunningWave {
    /// Its position in the work-group.
    number: u16,
    /// Which of the work-group's frames and private areas it uses.
    frame: u16,
    block_id: BlockId,
    is_at_barrier: bool,
}

/// Where a work-group's frames and its private memory start.
#[derive(Clone, Copy)]
struct WaveStorage {
    frames: *mut u8,
    private: *mut u8,
}

impl RunningWave {
    /// Runs the wave until it ends, faults or gives way.
    ///
    /// # Safety
    /// As for [`Group::run`]. `storage` must be from the group that the wave belongs to.
    #[inline(always)]
    unsafe fn take_turn(
        &mut self,
        storage: WaveStorage,
        grid: &Grid,
        runner: &mut WaveRunner,
        context: &mut WaveContext,
    ) -> Exit {
        let offset = usize::from(self.frame) * grid.private_size;
        let host = storage.private.wrapping_add(offset);
        context.private =
            Window { start: PRIVATE_MEMORY + offset as u64, size: grid.private_size as u64, host };
        context.areas.set(
            Area::Frame,
            storage.frames.wrapping_add(usize::from(self.frame) * grid.frame_size),
        );
        // SAFETY: the context now describes this wave.
        let exit = unsafe { runner.run(&grid.kernel, &mut self.block_id, context) };
        self.is_at_barrier = exit == Exit::BARRIER;
        exit
    }
}

/// What the work-item ids of a work-group's waves depend on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct IdLayout {
    /// The work-group's size, which is smaller at the edge of the grid.
    extent: [u32; 3],
    lanes: usize,
    /// Whether all three ids arrive in one register.
    is_packed: bool,
}

#[derive(Default)]
pub struct Group {
    /// Its position in the order that work-groups start in.
    pub number: u64,
    id: [u32; 3],
    /// The layout that `work_item_ids` was computed for.
    layout: IdLayout,
    /// The work-items' ids, wave by wave and then axis by axis.
    work_item_ids: Vec<u32>,
    items: usize,
    wave_count: u16,
    full_waves: u16,
    started: u16,
    /// The waves that have started and not ended, and the position of the next to have a turn.
    unfinished: Vec<RunningWave>,
    turn: usize,
    frames: Storage,
    local: Storage,
    private: Storage,
}

impl Group {
    /// Makes room for the grid's work-groups.
    pub fn reserve(&mut self, grid: &Grid) -> Result<(), FaultKind> {
        let reserved = self.frames.reserve(grid.frame_size * grid.waves_per_group)
            && self.local.reserve(grid.local_size)
            && self.private.reserve(grid.private_size * grid.waves_per_group);
        if !reserved {
            return Err(FaultKind::InvalidDispatch(
                "the host has no memory for a work-group".into(),
            ));
        }
        Ok(())
    }

    /// Resets this to be the work-group with this number. If it `follows` the one that this just
    /// was, its id can be found without dividing.
    pub fn start(&mut self, grid: &Grid, number: u64, follows: bool) {
        self.number = number;
        if follows && self.id[0] + 1 < grid.counts[0] {
            self.id[0] += 1;
        } else {
            let [x, y, _] = grid.counts.map(u64::from);
            self.id = [number % x, number / x % y, number / x / y].map(|id| id as u32);
        }
        let extent = [0, 1, 2].map(|axis| {
            grid.group_size[axis].min(grid.size[axis] - self.id[axis] * grid.group_size[axis])
        });
        let target = &grid.kernel.target;
        let layout = IdLayout {
            extent,
            lanes: target.lanes,
            is_packed: target.processor.packs_work_item_ids(),
        };
        if self.layout != layout {
            self.lay_out(layout);
        }
        (self.started, self.turn) = (0, 0);
        self.unfinished.clear();
        if grid.kernel.target.strict {
            // SAFETY: `reserve` made room for the grid's local memory.
            unsafe { fill_with_junk(self.local.start(), grid.local_size) };
        }
    }

    #[cold]
    fn lay_out(&mut self, layout: IdLayout) {
        let IdLayout { extent, lanes, is_packed } = layout;
        self.layout = layout;
        self.items = extent.iter().product::<u32>() as usize;
        self.wave_count = self.items.div_ceil(lanes) as u16;
        self.full_waves = (self.items / lanes) as u16;
        self.work_item_ids.resize(3 * lanes * usize::from(self.wave_count), 0);
        for item in 0..lanes * usize::from(self.wave_count) {
            let ids @ [x, y, z] = work_item_id(extent, item);
            // Packed ids need only the first axis, so the second carries the wave's number to the
            // prologue.
            let ids =
                if is_packed { [x | y << 10 | z << 20, (item / lanes) as u32, 0] } else { ids };
            for (axis, id) in ids.into_iter().enumerate() {
                self.work_item_ids[(item / lanes * 3 + axis) * lanes + item % lanes] = id;
            }
        }
    }

    /// Gives the waves turns until the context's fuel is spent. Returns true if they have all
    /// ended.
    ///
    /// # Safety
    /// `reserve` and `start` must have been called with this grid, and `Grid::enter` with this
    /// context.
    pub unsafe fn run(
        &mut self,
        grid: &Grid,
        runner: &mut WaveRunner,
        context: &mut WaveContext,
    ) -> Result<bool, Fault> {
        context.local = Window { start: 0, size: grid.local_size as u64, host: self.local.start() };
        for (register, id) in grid.kernel.descriptor.group_id_registers.into_iter().zip(self.id) {
            if let Some(register) = register {
                context.initial[usize::from(register)] = id;
            }
        }
        context.initial[usize::from(GROUP_ID_X)] = self.id[0];
        context.initial[usize::from(GROUP_ID_YZ)] = self.id[1] & 0xffff | self.id[2] << 16;
        let storage = WaveStorage { frames: self.frames.start(), private: self.private.start() };
        while self.started < self.wave_count {
            if context.fuel < 0 {
                return Ok(false);
            }
            let mut wave = self.start_wave(grid, context);
            // Compiled code may run some of the following waves too, and counts them off.
            let offered = context.chainable_waves;
            // SAFETY: this group, which owns `storage`, and the context are set up for `grid`.
            let exit = unsafe { wave.take_turn(storage, grid, runner, context) };
            let taken = (offered - std::mem::take(&mut context.chainable_waves)) as u16;
            (self.started, wave.number) = (self.started + taken, wave.number + taken);
            context.fuel -= 16 * i64::from(taken);
            match exit {
                Exit::END => {}
                Exit::BARRIER | Exit::SLEEP => self.unfinished.push(wave),
                _ => return Err(self.describe_fault(wave, context)),
            }
        }
        while !self.unfinished.is_empty() {
            if self.unfinished.iter().all(|wave| wave.is_at_barrier) {
                for wave in &mut self.unfinished {
                    wave.is_at_barrier = false;
                }
            }
            let mut turn = std::mem::take(&mut self.turn);
            while let Some(wave) = self.unfinished.get_mut(turn) {
                if context.fuel < 0 {
                    self.turn = turn;
                    return Ok(false);
                }
                if wave.is_at_barrier {
                    turn += 1;
                    continue;
                }
                // SAFETY: this group, which owns `storage`, and the context are set up for `grid`.
                match unsafe { wave.take_turn(storage, grid, runner, context) } {
                    Exit::BARRIER | Exit::SLEEP => turn += 1,
                    Exit::END => _ = self.unfinished.swap_remove(turn),
                    _ => return Err(self.describe_fault(self.unfinished[turn], context)),
                }
            }
        }
        Ok(true)
    }

    /// Sets the context up for the next wave. That wave must run at once, because its first block
    /// copies its registers from the context.
    #[inline(always)]
    fn start_wave(&mut self, grid: &Grid, context: &mut WaveContext) -> RunningWave {
        let descriptor = &grid.kernel.descriptor;
        let lanes = self.layout.lanes;
        let number = self.started;
        self.started += 1;
        // If the previous wave has ended, this one reuses its frame, which is still in the host's
        // cache.
        let frame = self.unfinished.len() as u16;
        let exec = u64::MAX >> (64 - lanes.min(self.items - usize::from(number) * lanes));
        context.initial[usize::from(EXEC)..][..2]
            .copy_from_slice(&[exec as u32, (exec >> 32) as u32]);
        if let Some(register) = descriptor.group_info_register {
            context.initial[usize::from(register)] =
                u32::from(number == 0) << 31 | u32::from(self.wave_count);
        }
        let private_offset = u32::from(frame) * grid.private_size as u32;
        match descriptor.private_offset_register {
            Some(register) => context.initial[usize::from(register)] = private_offset,
            None => context.initial[usize::from(FLAT_SCRATCH)] = private_offset,
        }
        let ids = self.work_item_ids.as_mut_ptr().wrapping_add(3 * lanes * usize::from(number));
        context.areas.set(Area::WorkItemIds, ids.cast());
        if grid.kernel.target.strict {
            // SAFETY: `reserve` made room for every wave's frame and private memory.
            unsafe {
                fill_with_junk(
                    self.frames.start().add(usize::from(frame) * grid.frame_size),
                    grid.frame_size,
                );
                fill_with_junk(
                    self.private.start().add(usize::from(frame) * grid.private_size),
                    grid.private_size,
                );
            }
        } else if descriptor.group_info_register.is_none() {
            context.chainable_waves = self.full_waves.saturating_sub(self.started).into();
        }
        RunningWave { number, frame, block_id: Kernel::START, is_at_barrier: false }
    }

    /// Each unfinished wave's next block, whether it is at a barrier, and its first work-item's
    /// group and local id.
    pub fn unfinished_waves(&self) -> impl Iterator<Item = (BlockId, bool, [[u32; 3]; 2])> {
        self.unfinished.iter().map(|wave| {
            let first = usize::from(wave.number) * self.layout.lanes;
            (wave.block_id, wave.is_at_barrier, [self.id, work_item_id(self.layout.extent, first)])
        })
    }

    #[cold]
    fn describe_fault(&self, wave: RunningWave, context: &mut WaveContext) -> Fault {
        let WaveFault { kind, pc, lane } =
            context.fault.take().expect("a wave that faults says why");
        let work_item =
            work_item_id(self.layout.extent, usize::from(wave.number) * self.layout.lanes + lane);
        Fault { kind, location: Some(FaultLocation { pc, workgroup: self.id, work_item }) }
    }
}

fn work_item_id([x, y, _]: [u32; 3], item: usize) -> [u32; 3] {
    let item = item as u32;
    [item % x, item / x % y, item / x / y]
}

/// # Safety
/// `start` must be aligned and valid for `size` bytes.
unsafe fn fill_with_junk(start: *mut u8, size: usize) {
    // SAFETY: `start` is aligned and valid for `size` bytes.
    unsafe { std::slice::from_raw_parts_mut(start.cast::<u32>(), size / 4) }.fill(JUNK);
}
