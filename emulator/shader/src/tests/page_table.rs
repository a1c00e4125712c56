//! The page table against a plain array of pages.

use super::bench::Random;
use crate::{AccessKind, AddressSpace, Mapping, Route};

const PAGE: u64 = 4096;
const PAGES: u64 = 24;

#[test]
fn a_mapping_replaces_only_what_it_covers() {
    let mut random = Random(1);
    for _ in 0..200 {
        let (memory, mut expected) = (AddressSpace::default(), [None; PAGES as usize]);
        for turn in 1..8 {
            let first = random.next() % PAGES;
            let count = 1 + random.next() % (PAGES - first).min(8);
            let (host, writable) = (turn << 20, random.next().is_multiple_of(2));
            let (address, size, epoch) = (first * PAGE, count * PAGE, memory.epoch());
            let (route, owner) = (Route::LOCAL, None);
            // SAFETY: nothing reads or writes through this page table.
            unsafe {
                memory.map_over(Mapping { address, size, host: host as _, writable, route, owner })
            };

            let mut has_replaced = false;
            for page in 0..count {
                let entry = (host + page * PAGE, writable);
                has_replaced |= expected[(first + page) as usize].replace(entry).is_some();
            }
            assert_eq!(memory.epoch() != epoch, has_replaced);
            let found: [_; PAGES as usize] = std::array::from_fn(|page| {
                let address = page as u64 * PAGE;
                let mapping = memory.find(address, AccessKind::Read).ok()?;
                Some((mapping.host as u64 + address - mapping.address, mapping.writable))
            });
            assert_eq!(found, expected);
        }
    }
}
