//! Prefetches memory for later waves.
//!
//! A GPU hides a load's latency by running other waves. The host runs one wave at a time, and a
//! wave's code is too long for out-of-order execution to reach the next wave's loads. A *stream* is
//! an access whose lanes form one row, and which the next wave usually continues.

use std::mem::offset_of;

use super::block::BlockWriter;
use super::memory::AccessAttempt;
use super::text::{I32, I64, LlvmValue};
use crate::access::{Shape, Window};
use crate::ir::{High, Id, Op};

/// How many waves ahead streams are prefetched, and indices are read. The second is smaller, so
/// that indices are in the cache by the time that they are read.
const STREAM_DISTANCE: usize = 16;
const INDEX_DISTANCE: usize = 3;
/// A smaller table is in the host's cache already.
const LARGE_TABLE: u64 = 1 << 21;

impl BlockWriter<'_, '_> {
    fn prefetch(&mut self, pointer: LlvmValue) {
        self.writer
            .llvm
            .statement(format_args!("call void @llvm.prefetch({pointer}, i32 0, i32 3, i32 1)"));
    }

    /// Prefetches further along a stream.
    pub fn prefetch_stream(&mut self, attempt: AccessAttempt, shape: Shape, first: LlvmValue) {
        let span = shape.row * shape.stride as usize;
        if attempt.is_shared() && shape.row == self.writer.target.lanes {
            for line in (0..span).step_by(64) {
                let ahead = self.writer.llvm.field(first, STREAM_DISTANCE * span.max(128) + line);
                self.prefetch(ahead);
            }
        }
    }

    /// Notes where a later wave's dwords probably are, in case they are used as a gather's indices.
    /// If they are not, LLVM removes this code.
    pub fn note_stream(&mut self, attempt: AccessAttempt, shape: Shape, address: LlvmValue) {
        let (lanes, mut conditions) = (self.writer.target.lanes, Vec::new());
        if attempt.is_shared()
            && attempt.access.size() == 4
            && shape == (Shape { row: lanes, stride: 4 })
        {
            let ahead = self.writer.llvm.with("add", address, (INDEX_DISTANCE * 4 * lanes) as u64);
            let host = self.translate(attempt, ahead, 4 * lanes, &mut conditions);
            let dummy = self.dummy_memory();
            let host = self.writer.llvm.select(conditions[0], host, dummy);
            self.known.streams.push((attempt.id, host));
        }
    }

    /// If a varying value is computed from just one stream, returns the loaded node and the address
    /// of a later wave's dwords.
    fn stream_behind(&self, id: Id, depth: u32) -> Option<(Id, LlvmValue)> {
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
    pub fn prefetch_gather(&mut self, attempt: AccessAttempt) {
        let (access, body) = (attempt.access, &self.block.body);
        let is_simple = attempt.is_shared() && !matches!(access.high, High::Varying(_));
        let Some((loaded, ahead)) = self.stream_behind(access.index, 6).filter(|_| is_simple)
        else {
            return;
        };
        let known = self.known.clone();
        let size = self.writer.llvm.load(
            I64,
            self.writer.context,
            attempt.window() + offset_of!(Window, size),
        );
        let is_large = self.writer.llvm.compare("icmp ugt", size, I64.constant(LARGE_TABLE));
        let [fetch, done] = [(); 2].map(|()| self.writer.llvm.label());
        self.writer.llvm.branch(is_large, fetch, done);
        self.writer.llvm.start(fetch);
        for position in
            (loaded.index()..=access.index.index()).filter(|&position| body.nodes[position].varying)
        {
            self.known.values[position] = None;
        }
        let (ty, count) = (I32.times(self.writer.chunk), self.writer.chunk_count());
        self.known.values[loaded.index()] = Some(self.writer.load_chunks(ty, count, ahead, 0));
        let (indices, base) = (self.get(access.index), self.scalar(access.base));
        let table = self.translate(attempt, base, 1, &mut Vec::new());
        self.writer.store_chunks(&indices, self.writer.spare, 0);
        for lane in 0..self.writer.target.lanes {
            let llvm = &mut self.writer.llvm;
            let pointer = llvm.field(self.writer.spare, 4 * lane);
            let index = llvm.reload(I32, pointer);
            let index =
                llvm.cast(if access.high == High::Sign { "sext" } else { "zext" }, index, I64);
            let offset = llvm.with("mul", index, access.scale);
            let element = llvm.offset(table, offset);
            self.prefetch(element);
        }
        self.writer.llvm.jump(done);
        self.writer.llvm.start(done);
        self.known = known;
    }
}
