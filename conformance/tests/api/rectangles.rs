//! Rectangular reads, writes and copies, against byte-by-byte copies on the host.

use std::collections::HashSet;

use fastrand::Rng;

use crate::support::*;

const SIZE: usize = 1 << 15;

fn random_side(random: &mut Rng, region: [usize; 3]) -> Rectangle {
    let origin = [random.usize(..9), random.usize(..4), random.usize(..3)];
    let row_pitch = if random.u8(..4) == 0 { 0 } else { region[0] + random.usize(..20) };
    let slice_pitch = if random.u8(..4) == 0 {
        0
    } else {
        row_pitch.max(region[0]) * (region[1] + random.usize(..3))
    };
    Rectangle { origin, row_pitch, slice_pitch }
}

fn copy_on_host(from: (&[u8], Rectangle), to: (&mut [u8], Rectangle), region: [usize; 3]) {
    for (source, target) in from.1.offsets(region).zip(to.1.offsets(region)) {
        to.0[target] = from.0[source];
    }
}

#[test]
fn random_rectangles_move_exactly_their_bytes() {
    let rig = Rig::default();
    let mut random = Rng::with_seed(6);
    let source = random_bytes(SIZE, 7);
    let source_buffer = rig.upload(&source);
    for round in 0..60 {
        let region =
            [random.usize(1..40) * [1, 4][round % 2], random.usize(1..9), random.usize(1..5)];
        let [from, to] = [(); 2].map(|()| random_side(&mut random, region));
        let mut expected = vec![0u8; SIZE];
        copy_on_host((&source, from), (&mut expected, to), region);

        let mut read = vec![0; SIZE];
        rig.queue
            .enqueue()
            .read_rectangle((&source_buffer, from), (&mut read, to), region)
            .unwrap();
        let [written, copied] = [(); 2].map(|()| rig.zeros::<u8>(SIZE));
        rig.queue.enqueue().write_rectangle((&source, from), (&written, to), region).unwrap();
        rig.queue.enqueue().copy_rectangle((&source_buffer, from), (&copied, to), region).unwrap();
        let results = [read, rig.download(&written), rig.download(&copied)];
        assert_eq!(
            results.map(|got| got == expected),
            [true; 3],
            "{region:?} from {from:?} to {to:?}"
        );
    }
}

#[test]
fn copy_within_a_buffer_is_refused_exactly_when_bytes_overlap() {
    let rig = Rig::default();
    let mut random = Rng::with_seed(8);
    let mut expected = random_bytes(1024, 9);
    let buffer = rig.upload(&expected);
    for _ in 0..400 {
        let region = [random.usize(1..=12), random.usize(1..=5), random.usize(1..=3)];
        let [from, to] = [(); 2].map(|()| Rectangle {
            origin: [random.usize(..20), random.usize(..7), random.usize(..3)],
            row_pitch: 12,
            slice_pitch: 84,
        });
        let read: HashSet<_> = from.offsets(region).collect();
        let overlaps = to.offsets(region).any(|offset| read.contains(&offset));
        let result = rig.queue.enqueue().copy_rectangle((&buffer, from), (&buffer, to), region);
        assert_eq!(
            result.err(),
            overlaps.then_some(Error(CL_MEM_COPY_OVERLAP)),
            "{region:?} from {from:?} to {to:?}"
        );
        if !overlaps {
            copy_on_host((&expected.clone(), from), (&mut expected, to), region);
        }
    }
    same(&rig.download(&buffer), &expected);
}

#[test]
fn bad_rectangles_are_refused() {
    let rig = Rig::default();
    let small = rig.zeros::<u8>(256);
    let large = rig.zeros::<u8>(SIZE);
    let at = |origin| Rectangle { origin, ..Default::default() };
    let pitched = |row_pitch, slice_pitch| Rectangle { origin: [0; 3], row_pitch, slice_pitch };
    for (side, region) in [
        (at([0; 3]), [0, 1, 1]),
        (at([0; 3]), [1, 1, 0]),
        (at([0; 3]), [16, 16, 2]),
        (at([1, 0, 0]), [16, 16, 1]),
        (at([0, 0, 1 << 60]), [4, 4, 1]),
        (at([usize::MAX, 0, 0]), [2, 1, 1]),
        (pitched(3, 0), [4, 2, 1]),
        (pitched(8, 8), [4, 2, 2]),
        (pitched(1 << 63, 0), [4, 3, 1]),
    ] {
        let other = Rectangle::default();
        let results = [
            rig.queue.enqueue().copy_rectangle((&small, side), (&large, other), region),
            rig.queue.enqueue().copy_rectangle((&large, other), (&small, side), region),
            rig.queue.enqueue().read_rectangle((&small, side), (&mut [0; 512], other), region),
            rig.queue.enqueue().write_rectangle((&[0; 512], other), (&small, side), region),
        ];
        assert_eq!(results, [Err(Error(CL_INVALID_VALUE)); 4], "{region:?} of {side:?}");
    }
}
