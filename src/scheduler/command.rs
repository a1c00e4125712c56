//! What a queue can be asked to do, and which memory each command touches.

use std::ops::Range;
use std::sync::Arc;

use ochre_hsa::HostSpan;

use super::recording::Replay;
use crate::memory::Storage;
use crate::{Extent, Launch, Layout, Memory, Pattern, Place, Result};

/// The host's end of a read or write.
#[derive(Clone, Copy)]
pub enum HostPlace {
    Application(HostSpan<'static>, Layout),
    /// Where a map shows the other end.
    Mapped,
}

impl HostPlace {
    pub(super) fn resolve(self, device_end: &Place) -> Result<(HostSpan<'_>, Layout)> {
        match self {
            Self::Application(bytes, layout) => Ok((bytes, layout)),
            Self::Mapped => Ok((device_end.memory.storage.host_view()?, device_end.layout)),
        }
    }

    /// The place of a piece that starts at this position.
    pub(super) fn at(self, position: [usize; 3]) -> Self {
        match self {
            Self::Application(bytes, layout) => Self::Application(bytes, layout.at(position)),
            Self::Mapped => Self::Mapped,
        }
    }
}

/// Its large parts are behind pointers, since it is moved many times on its way to a ring.
#[derive(Clone)]
pub enum Command {
    /// Only takes its place in the order.
    Marker,
    Launch(Box<Launch>),
    Copy {
        from: Place,
        to: Place,
        extent: Extent,
    },
    Fill {
        to: Place,
        extent: Extent,
        pattern: Pattern,
    },
    Read {
        from: Place,
        to: HostPlace,
        extent: Extent,
    },
    Write {
        from: HostPlace,
        to: Place,
        extent: Extent,
    },
    /// Hands memory to the host without moving it.
    Map,
    /// Takes back memory that the host wrote in place.
    Unmap,
    Migrate {
        memories: Vec<Arc<Memory>>,
        keeps_content: bool,
    },
    HostCopy {
        from: HostSpan<'static>,
        to: HostSpan<'static>,
    },
    HostFill {
        to: HostSpan<'static>,
        pattern: Pattern,
    },
    /// A copy that the CPU drives, to or from the memory of a device other than the queue's.
    Transfer(Arc<dyn Fn() -> Result<()> + Send + Sync>),
    /// Runs on the callback thread.
    Call(Arc<dyn Fn() + Send + Sync>),
    /// Part of a command buffer.
    Replay(Arc<Replay>),
}

/// A command's use of some storage.
pub(super) struct Use<'a> {
    pub storage: &'a Storage,
    pub range: Range<usize>,
    /// False only when it replaces every byte.
    pub needs_content: bool,
    pub writes: bool,
}

impl<'a> Use<'a> {
    fn source(place: &'a Place, extent: Extent) -> Self {
        Self {
            storage: &place.memory.storage,
            range: place.range(extent),
            needs_content: true,
            writes: false,
        }
    }

    fn target(place: &'a Place, extent: Extent) -> Self {
        let range = place.range(extent);
        Self {
            storage: &place.memory.storage,
            needs_content: range.len() != extent.bytes(),
            range,
            writes: true,
        }
    }

    fn whole(memory: &'a Memory, needs_content: bool, writes: bool) -> Self {
        Self { storage: &memory.storage, range: memory.range(), needs_content, writes }
    }
}

impl Command {
    /// Itself, or the commands that it replays.
    pub(crate) fn parts(&self) -> &[Command] {
        match self {
            Self::Replay(replay) => &replay.commands,
            _ => std::slice::from_ref(self),
        }
    }

    pub(super) fn try_for_each_use(
        &self,
        mut visit: impl FnMut(Use<'_>) -> Result<()>,
    ) -> Result<()> {
        self.parts().iter().try_for_each(|part| part.visit_own_uses(&mut visit))
    }

    fn visit_own_uses(&self, mut visit: impl FnMut(Use<'_>) -> Result<()>) -> Result<()> {
        match self {
            Self::Launch(launch) => launch
                .memories()
                .try_for_each(|(memory, writes)| visit(Use::whole(memory, true, writes))),
            Self::Copy { from, to, extent } => {
                visit(Use::source(from, *extent)).and_then(|()| visit(Use::target(to, *extent)))
            }
            Self::Read { from, extent, .. } => visit(Use::source(from, *extent)),
            Self::Fill { to, extent, .. } | Self::Write { to, extent, .. } => {
                visit(Use::target(to, *extent))
            }
            Self::Migrate { memories, keeps_content } => memories
                .iter()
                .try_for_each(|memory| visit(Use::whole(memory, *keeps_content, !keeps_content))),
            Self::Marker
            | Self::Map
            | Self::Unmap
            | Self::HostCopy { .. }
            | Self::HostFill { .. }
            | Self::Transfer(_)
            | Self::Call(_)
            | Self::Replay(_) => Ok(()),
        }
    }

    pub(super) fn for_each_use(&self, mut visit: impl FnMut(Use<'_>)) {
        let _ = self.try_for_each_use(|used| {
            visit(used);
            Ok(())
        });
    }

    /// Drops a map's copy if the host has the bytes already. Every command that it depends on must
    /// be enqueued.
    pub(super) fn skip_needless_map(&mut self) {
        if matches!(self, Self::Read { from, to: HostPlace::Mapped, .. } if from.memory.storage.host_view_is_current())
        {
            *self = Self::Map;
        }
    }

    /// Whether it moves no bytes, as a copy of an empty range does.
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Copy { extent, .. }
            | Self::Fill { extent, .. }
            | Self::Read { extent, .. }
            | Self::Write { extent, .. } => extent.bytes() == 0,
            _ => false,
        }
    }

    /// Whether its result reaches the host only when it completes, so that nothing may start on the
    /// strength of its having been submitted.
    pub(super) fn ends_on_host(&self) -> bool {
        matches!(self, Self::Read { .. } | Self::Map)
    }

    pub(super) fn prints(&self) -> bool {
        matches!(self, Self::Launch(launch) if launch.prints())
    }

    /// The category and name of its entry in a trace.
    pub(super) fn describe(&self) -> (&'static str, String) {
        let transfer = |verb, bytes: usize| ("copy", format!("{verb} {bytes} bytes"));
        match self {
            Self::Launch(launch) => ("kernel", launch.code().metadata.name.clone()),
            Self::Copy { extent, .. } => transfer("copy", extent.bytes()),
            Self::Fill { extent, .. } => transfer("fill", extent.bytes()),
            Self::Read { extent, .. } => transfer("read", extent.bytes()),
            Self::Write { extent, .. } => transfer("write", extent.bytes()),
            Self::HostCopy { to, .. } => transfer("copy", to.len()),
            Self::HostFill { to, .. } => transfer("fill", to.len()),
            Self::Transfer(_) => ("copy", "transfer".into()),
            Self::Migrate { .. } => ("copy", "migrate".into()),
            Self::Replay(replay) => {
                ("kernel", format!("{} recorded commands", replay.commands.len()))
            }
            Self::Map => ("order", "map".into()),
            Self::Unmap => ("order", "unmap".into()),
            Self::Marker => ("order", "marker".into()),
            Self::Call(_) => ("order", "callback".into()),
        }
    }
}
