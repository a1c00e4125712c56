//! Acquiring and releasing OpenGL's objects.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Command, JobThread, Label, PieceRunner};
use crate::error::Result;
use crate::memory::blit::Source;
use crate::memory::{ContextDevice, Memory, Owner, Use};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handover {
    Acquire,
    Release,
}

impl Command {
    /// Makes the command, and has `enqueue` submit it. Only then have the objects changed hands.
    ///
    /// An acquire copies every object in, even one that kernels only write, since they may write
    /// only a part. A release copies back those that a command has written since.
    pub fn hand_over<T>(
        device: ContextDevice<'_>,
        handover: Handover,
        memories: &[Arc<Memory>],
        enqueue: impl FnOnce(Self) -> Result<T>,
    ) -> Result<T> {
        let acquires = handover == Handover::Acquire;
        let mut copied = Vec::new();
        for memory in memories {
            let shared = memory.as_gl()?;
            let is_acquired = shared.is_acquired.load(Relaxed);
            ensure!(
                acquires || is_acquired,
                CL_INVALID_GL_OBJECT,
                "an OpenGL object is released that has not been acquired"
            );
            if if acquires { !is_acquired } else { shared.is_written.load(Relaxed) } {
                memory.backing.allocate_on(device.index)?;
                copied.push(memory.clone());
            }
        }
        let submitted = enqueue(Self::copy_shared(device, handover, copied))?;
        for shared in memories.iter().filter_map(|memory| memory.as_gl().ok()) {
            shared.is_acquired.store(acquires, Relaxed);
            shared.is_written.fetch_and(acquires, Relaxed);
        }
        Ok(submitted)
    }

    fn copy_shared(
        device: ContextDevice<'_>,
        handover: Handover,
        memories: Vec<Arc<Memory>>,
    ) -> Self {
        if memories.is_empty() {
            return Self::marker();
        }
        let acquires = handover == Handover::Acquire;
        let whole = |memory: &Arc<Memory>| Use {
            needs_content: !acquires,
            ..Use::whole(Owner::Object(memory.clone()), acquires)
        };
        let uses = memories.iter().map(whole).collect();
        let bytes = memories.iter().filter_map(|it| Some(it.as_gl().ok()?.object.bytes)).sum();
        let label = Label::Bytes(if acquires { "acquire" } else { "release" }, bytes);
        let (index, gpu) = (device.index, device.gpu);
        let job = Self::on_host(label, JobThread::Separate, move |ring| {
            memories.iter().try_for_each(|memory| {
                let device = ContextDevice { context: &memory.context, index, gpu };
                copy(device, handover, memory, ring)
            })
        });
        Self { uses, ..job }
    }

    /// Refuses it if it uses an OpenGL object that has not been acquired.
    pub(crate) fn admit_shared_uses(&self) -> Result<()> {
        self.uses().try_for_each(|used| match &used.owner {
            Owner::Object(memory) => memory.admit_use(used.writer.is_some()),
            Owner::Pointer(_) => Ok(()),
        })
    }
}

fn copy(
    device: ContextDevice<'_>,
    handover: Handover,
    memory: &Arc<Memory>,
    ring: &dyn PieceRunner,
) -> Result<()> {
    let (group, shared) = (&device.context.sharing()?.group, memory.as_gl()?);
    let (staging, (own, extent)) = (&shared.staging, memory.whole()?);
    let bytes = staging.backing().host_span(device.index).expect("staging is in host memory");
    let (from, to) = if handover == Handover::Acquire { (staging, &own) } else { (&own, staging) };
    let source = Source::Memory(from.on_device(device.index));
    let mut blit = Command::blit("copy", device, source, to, extent)?;
    blit.uses.push(Use::reading(from, extent));
    if handover == Handover::Acquire {
        let writing = staging.backing().begin_outside_write();
        group.read(shared.object, bytes)?;
        drop(writing);
        ring.run(&mut std::iter::once(blit))
    } else {
        ring.run(&mut std::iter::once(blit))?;
        Ok(group.write(shared.object, bytes)?)
    }
}
