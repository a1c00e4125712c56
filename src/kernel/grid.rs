//! The shape of a launch, and the choice of a work-group size when the application gives none.

use crate::error::Result;
use crate::limits::{self, MOST_GROUPS_IN_Y_OR_Z};
use crate::program::KernelCode;

/// A launch's shape as the application gives it. Unused dimensions have an offset of 0 and sizes of
/// 1.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub dimensions: usize,
    pub offset: [usize; 3],
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
}

/// A shape that fits a dispatch packet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub dimensions: u16,
    pub offset: [u64; 3],
    pub global: [u32; 3],
    pub local: [u16; 3],
}

impl Shape {
    /// Counts a partial group too.
    fn groups(&self, axis: usize) -> u32 {
        self.global[axis].div_ceil(self.local[axis].into())
    }

    /// Takes linear ids apart, an axis at a time. A partial group has fewer items on some axes.
    pub fn ids_of(&self, mut group: u32, mut local: u32) -> (Vec<u64>, Vec<u64>) {
        let on_axis = |axis: usize| {
            let (full, group_id) = (u32::from(self.local[axis]), group % self.groups(axis));
            let size = full.min(self.global[axis] - group_id * full);
            let position = group_id * full + local % size;
            (group, local) = (group / self.groups(axis), local / size);
            (self.offset[axis] + u64::from(position), u64::from(group_id))
        };
        (0..self.dimensions.into()).map(on_axis).unzip()
    }

    /// The first group of each piece, for a GPU that needs the range split.
    pub fn piece_starts(self) -> impl Iterator<Item = [u32; 3]> {
        let starts = move |axis| (0..self.groups(axis)).step_by(MOST_GROUPS_IN_Y_OR_Z);
        starts(2).flat_map(move |z| starts(1).map(move |y| [0, y, z]))
    }

    /// The work-items of the piece that starts with this group.
    pub fn piece_size(&self, first_group: [u32; 3]) -> [u32; 3] {
        let size = |axis: usize| {
            let local = u32::from(self.local[axis]);
            let rest = self.global[axis] - first_group[axis] * local;
            rest.min(MOST_GROUPS_IN_Y_OR_Z as u32 * local)
        };
        [self.global[0], size(1), size(2)]
    }
}

impl KernelCode {
    /// Whether the range has more groups in Y or Z than one dispatch can have. From gfx12 on, those
    /// two ids have 16 bits each.
    pub(super) fn must_split(&self, shape: &Shape) -> bool {
        self.gpu.version[0] >= 12
            && shape.groups(1).max(shape.groups(2)) as usize > MOST_GROUPS_IN_Y_OR_Z
    }

    /// `None` for an empty grid.
    pub(super) fn shape(&self, grid: &Grid) -> Result<Option<Shape>> {
        let Grid { offset, global, .. } = *grid;
        // The size and id built-ins compute in 32 bits.
        let fits = global.iter().all(|size| u32::try_from(*size).is_ok());
        ensure!(
            fits,
            CL_INVALID_GLOBAL_WORK_SIZE,
            "the global size {global:?} exceeds {} in a dimension",
            u32::MAX
        );
        let fits =
            offset.iter().zip(global).all(|(offset, size)| offset.checked_add(size).is_some());
        ensure!(
            fits,
            CL_INVALID_GLOBAL_OFFSET,
            "the global offset {offset:?} and size {global:?} overflow size_t"
        );
        if global.contains(&0) {
            return Ok(None);
        }
        let local = grid.local.unwrap_or_else(|| self.suggest_group_size(grid));
        self.check_group_size(local, global)?;
        let shape = Shape {
            dimensions: grid.dimensions as u16,
            offset: offset.map(|offset| offset as u64),
            global: global.map(|size| size as u32),
            local: local.map(|size| size as u16),
        };
        ensure!(
            self.loaded.knows_own_arguments || !self.must_split(&shape),
            CL_INVALID_GLOBAL_WORK_SIZE,
            "the range has more than {MOST_GROUPS_IN_Y_OR_Z} groups in Y or Z, so this GPU must \
             run it in pieces, which the machine code of `{}` cannot do; build it from source",
            self.metadata.name
        );
        Ok(Some(shape))
    }

    fn check_group_size(&self, local: [usize; 3], global: [usize; 3]) -> Result<()> {
        let name = &self.metadata.name;
        if let Some(required) = self.required_group_size() {
            ensure!(
                local == required,
                CL_INVALID_WORK_GROUP_SIZE,
                "`{name}` requires a local size of {required:?}, not {local:?}"
            );
        }
        let (most, total) =
            (self.max_group_size(), local.into_iter().fold(1, usize::saturating_mul));
        if let Some(count) = self.required_sub_groups.count {
            let wave = self.metadata.wave_size as usize;
            ensure!(
                total.div_ceil(wave) == count as usize,
                CL_INVALID_WORK_GROUP_SIZE,
                "`{name}` requires {count} sub-groups of {wave}, and the local size is {local:?}"
            );
        }
        let longest = limits::MAX_WORK_GROUP_SIZE;
        ensure!(
            local.iter().all(|size| *size <= longest),
            CL_INVALID_WORK_ITEM_SIZE,
            "the local size {local:?} exceeds {longest} in a dimension"
        );
        ensure!(
            (1..=most).contains(&total),
            CL_INVALID_WORK_GROUP_SIZE,
            "the local size {local:?} makes {total} work-items, \
             and `{name}` was compiled for 1 to {most}{}",
            if (most..=longest).contains(&total) {
                format!("; to build programs for more, set GPU_MAX_WORKGROUP_SIZE={total}")
            } else {
                String::new()
            }
        );
        ensure!(
            self.allows_partial_groups()
                || (0..3).all(|axis| global[axis].is_multiple_of(local[axis])),
            CL_INVALID_WORK_GROUP_SIZE,
            "the local size {local:?} does not divide the global size {global:?}, as `{name}` needs"
        );
        Ok(())
    }

    /// The size that a launch of this grid gets when it names none.
    fn suggest_group_size(&self, grid: &Grid) -> [usize; 3] {
        let count = self.required_sub_groups.count;
        let of_sub_groups =
            count.map(|count| [count as usize * self.metadata.wave_size as usize, 1, 1]);
        self.required_group_size().or(of_sub_groups).unwrap_or_else(|| {
            let most = self.max_group_size().min(limits::DEFAULT_WORK_GROUP_SIZE);
            choose_group(
                grid.global,
                most,
                self.metadata.wave_size as usize,
                self.allows_partial_groups(),
            )
        })
    }
}

/// Fills waves along x first, where neighbouring work-items usually touch neighbouring memory.
fn choose_group(global: [usize; 3], most: usize, wave: usize, allows_partial: bool) -> [usize; 3] {
    // Leaving room for rows makes tiles, whose stencils share cache lines.
    let widest = if global[1] >= 4 && global[0].is_multiple_of(2 * wave) {
        most.min(2 * wave)
    } else {
        most
    };
    let mut group = [divisor(global[0], widest, wave), 1, 1];
    if allows_partial && group[0] < wave.min(global[0]) {
        group[0] = widest.min(global[0]);
    }
    group[1] = divisor(global[1], most / group[0], 1);
    group[2] = divisor(global[2], most / (group[0] * group[1]), 1);
    group
}

/// The largest divisor up to `most`, preferring multiples of `step`.
fn divisor(size: usize, most: usize, step: usize) -> usize {
    let divides = |candidate: &usize| size.is_multiple_of(*candidate);
    let most = most.min(size);
    let whole_steps = (1..=most / step).rev().map(|count| count * step).find(divides);
    whole_steps.or_else(|| (1..=most).rev().find(divides)).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn groups_fill_whole_waves() {
        assert_eq!(choose_group([1 << 20, 1, 1], 256, 32, false), [256, 1, 1]);
        assert_eq!(choose_group([96 * 25, 1, 1], 256, 32, false), [160, 1, 1]);
        assert_eq!(choose_group([1920, 1080, 1], 256, 32, false), [64, 4, 1]);
        assert_eq!(choose_group([1, 4096, 1], 256, 32, false), [1, 256, 1]);
        assert_eq!(choose_group([65537, 1, 1], 256, 32, true), [256, 1, 1]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_chosen_group_is_always_valid(
            global in [1..5000usize, 1..300, 1..20],
            most in 1..=256usize,
            partial: bool,
        ) {
            let group = choose_group(global, most, 32, partial);
            prop_assert!((1..=most).contains(&group.iter().product()));
            for (group, global) in group.into_iter().zip(global) {
                prop_assert!(group <= global && (partial || global % group == 0));
            }
        }
    }
}
