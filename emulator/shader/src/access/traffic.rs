//! A counted launch's record of its accesses to memory on the far side of the bus.

use std::mem;
use std::ops::Range;

use super::Footprint;
use crate::{Route, Side, Touched};

/// Memory crosses the bus in whole lines of this size.
const LINE: u64 = 64;

/// What a launch did to the memory of the host, or to that of its GPU's peers.
pub struct Traffic {
    pub side: Side,
    /// The bytes that were read past the L2 cache.
    pub read: u64,
    /// The bytes that were written past the L2 cache.
    pub written: u64,
    /// The lines that went through the L2 cache. Their cost depends on what it held already.
    pub cached: Vec<Touched>,
}

#[derive(Default)]
struct SideLog {
    read: u64,
    written: u64,
    cached: Footprint,
    /// The uncached lines that scalar loads read. The scalar cache keeps them for the dispatch.
    scalar: Footprint,
}

#[derive(Default)]
pub struct TrafficLog {
    host: SideLog,
    peer: SideLog,
    /// The uncached lines that the current instruction has paid for. Its lanes share them.
    paid: Vec<u64>,
}

impl TrafficLog {
    pub fn start_instruction(&mut self) {
        self.paid.clear();
    }

    pub fn add(&mut self, route: Route, bytes: Range<u64>, written: bool, is_scalar: bool) {
        let log = match route.side {
            Side::Local => return,
            Side::Host => &mut self.host,
            Side::Peer => &mut self.peer,
        };
        let lines = bytes.start / LINE * LINE..bytes.end.next_multiple_of(LINE);
        if route.is_cached {
            return log.cached.add(lines, written);
        }
        if is_scalar {
            return log.scalar.add(lines, false);
        }
        for line in lines.step_by(LINE as usize) {
            if !self.paid.contains(&line) {
                self.paid.push(line);
                *if written { &mut log.written } else { &mut log.read } += LINE;
            }
        }
    }

    /// Moves all of `other`'s accesses into this log.
    pub fn absorb(&mut self, other: &mut Self) {
        for (log, other) in [(&mut self.host, &mut other.host), (&mut self.peer, &mut other.peer)] {
            log.read += mem::take(&mut other.read);
            log.written += mem::take(&mut other.written);
            log.cached.absorb(&mut other.cached);
            log.scalar.absorb(&mut other.scalar);
        }
    }

    pub fn traffic(&mut self) -> [Traffic; 2] {
        [(Side::Host, &mut self.host), (Side::Peer, &mut self.peer)].map(|(side, log)| {
            let scalar: u64 = log.scalar.touched().iter().map(|lines| lines.size).sum();
            let cached = log.cached.touched();
            Traffic { side, read: log.read + scalar, written: log.written, cached }
        })
    }
}
