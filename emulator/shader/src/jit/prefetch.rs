//! Prefetches memory for later waves.
//!
//! A GPU hides a load's latency by running other waves. The host runs one wave at a time, and a
//! wave's code is too long for out-of-order execution to reach the next wave's loads. A *stream* is
//! an access whose lanes form one row, and which the next wave usually continues.

use std::mem::offset_of;

use super::block::BlockWriter;
use super::memory::Attempt;
use super::text::{I32, I64, Val};
use crate::access::{Shape, Window};
use crate::ir::{High, Id, Op};

/// How many waves ahead streams are prefetched, and indices are read. The second is smaller, so
/// that indices are in the cache by the time that they are read.
const STREAM_DISTANCE: usize = 16;
const INDEX_DISTANCE: usize = 3;
/// A smaller table is in the host's cache already.
const LARGE_TABLE: u64 = 1 << 21;

impl BlockWriter<'_, '_> {
    fn prefetch(&mut self, pointer: Val) {
        self.w
            .f
            .statement(format_args!("call void @llvm.prefetch({pointer}, i32 0, i32 3, i32 1)"));
    }

    /// Prefetches further along a stream.
    pub fn prefetch_stream(&mut self, attempt: Attempt, shape: Shape, first: Val) {
        let span = shape.row * shape.stride as usize;
        if attempt.is_shared() && shape.row == self.w.target.lanes {
            for line in (0..span).step_by(64) {
                let ahead = self.w.f.field(first, STREAM_DISTANCE * span.max(128) + line);
                self.prefetch(ahead);
            }
        }
    }

    /// Notes where a later wave's dwords probably are, in case they are used as a gather's indices.
    /// If they are not, LLVM removes this code.
    pub fn note_stream(&mut self, attempt: Attempt, shape: Shape, address: Val) {
        let (lanes, mut conditions) = (self.w.target.lanes, Vec::new());
        if attempt.is_shared()
            && attempt.access.size() == 4
            && shape == (Shape { row: lanes, stride: 4 })
        {
            let ahead = self.w.f.with("add", address, (INDEX_DISTANCE * 4 * lanes) as u64);
            let (host, harmless) = (
                self.translate(attempt, ahead, 4 * lanes, &mut conditions),
                self.harmless_memory(),
            );
            let host = self.w.f.select(conditions[0], host, harmless);
            self.known.streams.push((attempt.id, host));
        }
    }

    /// If a varying value is computed from just one stream, returns the loaded node and the address
    /// of a later wave's dwords.
    fn stream_behind(&self, id: Id, depth: u32) -> Option<(Id, Val)> {
        let body = &self.block.body;
        let node = body.node(id);
        if let Op::Loaded(_) = node.op {
            return self
                .known
                .streams
                .iter()
                .find(|(access, _)| *access == node.inputs[0])
                .map(|&(_, ahead)| (id, ahead));
        }
        let mut varying = node.inputs().iter().filter(|&&input| body.node(input).op != Op::Splat);
        match (varying.next(), varying.next()) {
            (Some(&only), None) if depth > 0 && node.op.is_lanewise() => {
                self.stream_behind(only, depth - 1)
            }
            _ => None,
        }
    }

    /// For a gather of the form `table[f(stream[i])]`, fetches what a later wave will gather.
    pub fn prefetch_gather(&mut self, attempt: Attempt) {
        let (access, body) = (attempt.access, &self.block.body);
        let is_simple = attempt.is_shared() && !matches!(access.high, High::Varying(_));
        let Some((loaded, ahead)) = self.stream_behind(access.index, 6).filter(|_| is_simple)
        else {
            return;
        };
        let known = self.known.clone();
        let size = self.w.f.load(I64, self.w.context, attempt.window() + offset_of!(Window, size));
        let is_large = self.w.f.compare("icmp ugt", size, I64.constant(LARGE_TABLE));
        let [fetch, done] = [(); 2].map(|()| self.w.f.label());
        self.w.f.branch(is_large, fetch, done);
        self.w.f.start(fetch);
        for position in
            (loaded.index()..=access.index.index()).filter(|&position| body.nodes[position].varying)
        {
            self.known.values[position] = None;
        }
        let (ty, count) = (I32.times(self.w.chunk), self.w.chunk_count());
        self.known.values[loaded.index()] = Some(self.w.load_chunks(ty, count, ahead, 0));
        let (indices, base) = (self.get(access.index), self.scalar(access.base));
        let table = self.translate(attempt, base, 1, &mut Vec::new());
        self.w.store_chunks(&indices, self.w.spare, 0);
        for lane in 0..self.w.target.lanes {
            let f = &mut self.w.f;
            // Loading an index from memory takes one instruction, and extracting it from a vector
            // takes more. `volatile` keeps LLVM from turning the one into the other.
            let place = f.field(self.w.spare, 4 * lane);
            let index = f.value(I32, format_args!("load volatile i32, {place}"));
            let index = f.cast(if access.high == High::Sign { "sext" } else { "zext" }, index, I64);
            let offset = f.with("mul", index, access.scale);
            let element = f.offset(table, offset);
            self.prefetch(element);
        }
        self.w.f.jump(done);
        self.w.f.start(done);
        self.known = known;
    }
}
