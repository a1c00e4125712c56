//! Puts what a checked launch found into the terms of its source.

use ochre_analysis::buffer::{BadAccess, Finding, NEVER_WRITTEN, WorkItem};
use ochre_analysis::journal::{Mistake, MistakeKind, Place};
use ochre_analysis::sites::{FIRST_VARIABLE, NULL_OBJECT, Site, Table, UNKNOWN_OBJECT};

use crate::kernel::{Launch, Target};
use crate::memory::quarantine;

pub(super) struct Narrator<'a> {
    pub launch: &'a Launch,
    pub table: &'a Table,
}

/// What an access went to.
struct Object {
    name: Option<String>,
    /// Such as "argument `out`, a buffer of 64 bytes".
    description: String,
    is_freed: bool,
}

impl Object {
    fn nameless(description: impl Into<String>) -> Self {
        Self { name: None, description: description.into(), is_freed: false }
    }
}

fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

impl Narrator<'_> {
    fn place(&self, site: &Site, item: WorkItem) -> Place {
        let (work_item, work_group) = self.launch.ids_of(item.group, item.local);
        Place { site: site.clone(), work_item, work_group }
    }

    fn mistake(
        &self,
        kind: MistakeKind,
        object: Option<String>,
        message: String,
        places: Vec<Place>,
        count: u64,
    ) -> Mistake {
        let kernel = Some(self.launch.code.metadata.name.clone());
        Mistake { kind, kernel, object, message, places, count }
    }

    /// `size` is a variable's, if that is known.
    fn object(&self, number: u32, size: Option<u64>) -> Object {
        let number = number & !NEVER_WRITTEN;
        let variable = number.checked_sub(FIRST_VARIABLE);
        if let Some(variable) = variable.and_then(|index| self.table.variables.get(index as usize))
        {
            let size = size.map_or(String::new(), |size| format!(", which has {}", bytes(size)));
            if variable.name.is_empty() {
                return Object::nameless(format!("a {} variable{size}", variable.space));
            }
            let description = format!("{} variable `{}`{size}", variable.space, variable.name);
            return Object { name: Some(variable.name.clone()), description, is_freed: false };
        }
        let Some(reach) = self.launch.reaches.get(number as usize) else {
            return Object::nameless(if number == NULL_OBJECT {
                "a null pointer"
            } else {
                "memory"
            });
        };
        let declared = self.launch.code.declared_arguments().nth(number as usize);
        let name = declared.and_then(|argument| argument.name.clone());
        let name = name.unwrap_or_else(|| number.to_string());
        let size = bytes(reach.addresses.end - reach.addresses.start);
        let access = if reach.is_writable { "a" } else { "a read-only" };
        let target = match reach.target {
            Target::Buffer => format!("{access} buffer of {size}"),
            Target::SubBuffer => format!("{access} sub-buffer of {size}"),
            Target::Allocation => format!("{access} shared allocation of {size}"),
            Target::Freed => format!("a freed allocation of {size}"),
            Target::Local => format!("{size} of local memory"),
            Target::Null => "a null pointer".into(),
            Target::Stray | Target::Other => "which points to no allocation".into(),
        };
        let description = format!("argument `{name}`, {target}");
        Object { name: Some(name), description, is_freed: reach.target == Target::Freed }
    }

    /// For a pointer of unknown origin: the memory that the address is in or just past, and the
    /// offset there.
    fn object_at(&self, address: u64) -> Option<(Object, i64)> {
        const NEAR: u64 = 256;
        if let Some(freed) = quarantine::freed_at(address) {
            let description = format!("a freed allocation of {}", bytes(freed.end - freed.start));
            let object = Object { is_freed: true, ..Object::nameless(description) };
            return Some((object, (address - freed.start) as i64));
        }
        let arguments = self.launch.reaches.iter().zip(0..).filter(|(reach, _)| reach.is_global());
        let arguments = arguments.map(|(reach, index)| (reach.addresses.clone(), Some(index)));
        let others = self.launch.context.address_space.reachable().into_iter();
        let (range, index) = (others.map(|(range, _)| (range, None)).chain(arguments))
            .filter(|(range, _)| (range.start..range.end + NEAR).contains(&address))
            .max_by_key(|(range, _)| range.start)?;
        let object = match index {
            Some(index) => self.object(index, None),
            None => {
                Object::nameless(format!("an allocation of {}", bytes(range.end - range.start)))
            }
        };
        Some((object, (address - range.start) as i64))
    }

    pub fn bad_access(&self, site: &Site, access: &BadAccess, count: u64) -> Mistake {
        let what = format!("{} of {}", site.action, bytes(access.size.into()));
        let places = vec![self.place(site, access.item)];
        let located = match access.object {
            UNKNOWN_OBJECT => self.object_at(access.offset as u64),
            known => Some((self.object(known, Some(access.object_size)), access.offset)),
        };
        let Some((object, offset)) = located else {
            let message = format!("{what} at {:#x}, which is in no allocation", access.offset);
            return self.mistake(MistakeKind::OutOfBounds, None, message, places, count);
        };
        let end = u64::try_from(offset).map(|offset| offset + u64::from(access.size));
        let kind = if object.is_freed {
            MistakeKind::UseAfterFree
        } else if end.is_ok_and(|end| end <= access.object_size) && site.action.ends_with("write") {
            MistakeKind::ReadOnly
        } else {
            MistakeKind::OutOfBounds
        };
        let message = format!("{what} at offset {offset} of {}", object.description);
        self.mistake(kind, object.name, message, places, count)
    }

    /// `None` if the kernel has overwritten the finding with junk.
    pub fn finding(&self, finding: &Finding) -> Option<Mistake> {
        let site = self.table.sites.get(finding.site as usize)?;
        let mut places = vec![self.place(site, finding.item)];
        if finding.kind == Finding::PARTIAL_BARRIER {
            let (absent, _) =
                self.launch.ids_of(finding.other_item.group, finding.other_item.local);
            let message = format!(
                "only {} of the work-group's items reach this barrier; \
                 work-item {absent:?} does not",
                finding.offset
            );
            return Some(self.mistake(
                MistakeKind::PartialBarrier,
                None,
                message,
                places,
                finding.count,
            ));
        }
        let located = match finding.object {
            UNKNOWN_OBJECT if finding.is_local != 0 => {
                Some((Object::nameless("local memory"), (finding.address as u32).into()))
            }
            UNKNOWN_OBJECT => self.object_at(finding.address),
            known => Some((self.object(known, None), finding.offset.into())),
        };
        let (name, location) = match located {
            Some((object, offset)) => {
                (object.name, format!("offset {offset} of {}", object.description))
            }
            None => (None, format!("{:#x}", finding.address)),
        };
        if finding.kind == Finding::UNWRITTEN_READ {
            let message = format!("nothing has written to {location}");
            return Some(self.mistake(
                MistakeKind::UnwrittenRead,
                name,
                message,
                places,
                finding.count,
            ));
        }
        let other_site = self.table.sites.get(finding.other_site as usize)?;
        places.push(self.place(other_site, finding.other_item));
        let wave = |item: WorkItem| item.local / self.launch.code.metadata.wave_size;
        let between = if finding.item.group != finding.other_item.group {
            "between work-groups"
        } else if wave(finding.item) != wave(finding.other_item) {
            "between waves"
        } else {
            "within a wave"
        };
        let message = format!("{between}, at {location}");
        Some(self.mistake(MistakeKind::Race, name, message, places, finding.count))
    }
}
