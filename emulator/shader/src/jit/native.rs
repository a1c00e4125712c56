//! Loads an object file into executable memory.

use std::ptr::NonNull;

use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionKind};

pub type Error = Box<dyn std::error::Error>;

/// The one symbol that code may use without defining it. It is an array of addresses in this
/// process, so the object file itself holds none.
pub const TABLE: &str = "addresses";

/// One compiled function, in a mapping of its own.
pub struct NativeCode {
    memory: NonNull<u8>,
    size: usize,
    entry: usize,
}

// SAFETY: it owns its memory, which never changes.
unsafe impl Send for NativeCode {}

impl NativeCode {
    pub fn load(object: &[u8], table: &[usize]) -> Result<Self, Error> {
        let file = object::File::parse(object)?;
        let is_loaded = |section: &object::Section| {
            matches!(section.kind(), SectionKind::Text | SectionKind::ReadOnlyData)
        };
        let mut image = bytemuck::cast_slice::<_, u8>(table).to_vec();
        let mut starts = vec![None; file.sections().count() + 1];
        for section in file.sections().filter(is_loaded) {
            image.resize(image.len().next_multiple_of(64), 0);
            starts[section.index().0] = Some(image.len());
            image.extend(section.data()?);
        }
        let locate = |symbol: object::Symbol| -> Result<usize, Error> {
            if symbol.name() == Ok(TABLE) {
                return Ok(0);
            }
            let start = symbol.section_index().and_then(|section| starts[section.0]);
            Ok(start.ok_or_else(|| format!("the code needs {:?}", symbol.name()))?
                + symbol.address() as usize)
        };
        for (section, start) in file
            .sections()
            .filter_map(|section| starts[section.index().0].map(|start| (section, start)))
        {
            for (offset, relocation) in section.relocations() {
                let (RelocationTarget::Symbol(symbol), RelocationKind::Relative, 32) =
                    (relocation.target(), relocation.kind(), relocation.size())
                else {
                    return Err(format!("unexpected {relocation:?}").into());
                };
                let position = start + offset as usize;
                let distance = locate(file.symbol_by_index(symbol)?)? as i64 + relocation.addend()
                    - position as i64;
                image[position..][..4].copy_from_slice(&(distance as i32).to_le_bytes());
            }
        }
        let is_function = |symbol: &object::Symbol| symbol.is_global() && symbol.is_definition();
        let entry = locate(file.symbols().find(is_function).ok_or("there is no function")?)?;
        Ok(Self::map(&image, entry)?)
    }

    fn map(image: &[u8], entry: usize) -> std::io::Result<Self> {
        let (size, flags) = (image.len(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new and has room for the image.
        unsafe {
            let memory = libc::mmap(
                std::ptr::null_mut(),
                size,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            );
            let memory = NonNull::new(memory).filter(|_| memory != libc::MAP_FAILED);
            let code = Self {
                memory: memory.ok_or_else(std::io::Error::last_os_error)?.cast(),
                size,
                entry,
            };
            code.memory.as_ptr().copy_from(image.as_ptr(), size);
            match libc::mprotect(
                code.memory.as_ptr().cast(),
                size,
                libc::PROT_READ | libc::PROT_EXEC,
            ) {
                0 => Ok(code),
                _ => Err(std::io::Error::last_os_error()),
            }
        }
    }

    pub fn entry(&self) -> *mut u8 {
        self.memory.as_ptr().wrapping_add(self.entry)
    }
}

impl Drop for NativeCode {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its routine, which is being dropped, is not running.
        unsafe { libc::munmap(self.memory.as_ptr().cast(), self.size) };
    }
}
