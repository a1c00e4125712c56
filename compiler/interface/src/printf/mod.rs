//! The `printf` buffer, and its rendering. Stored binaries depend on this layout.
//!
//! A buffer is a [`Header`] followed by records. A record is a format's `u32` id followed by its
//! arguments, each padded to four bytes. LLVM's own lowering uses the same layout, so code from
//! AMD's compiler can print too. Ochre adds the argument size [`VARIABLE_SIZE`], for strings whose
//! length is known only when the kernel runs.

mod conversion;

use std::collections::HashMap;
use std::fmt::Write;

use bytemuck::{Pod, Zeroable};

pub use conversion::{Conversion, FormatPiece, pieces};

/// The size of an argument that is text up to a zero byte.
pub const VARIABLE_SIZE: u32 = 0;

/// The start of the buffer in `hidden_printf_buffer`. The rest needs no clearing.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Header {
    /// The bytes that kernels have asked for. If that is more than `capacity`, some records were
    /// dropped, and an id of 0 follows the last one that fitted.
    pub used: u32,
    /// Bytes after the header.
    pub capacity: u32,
}

impl Header {
    /// The header of an empty buffer of `size` bytes in all.
    pub fn new(size: usize) -> Self {
        Self { used: 0, capacity: (size - size_of::<Self>()) as u32 }
    }

    pub fn overflowed(&self) -> bool {
        self.used > self.capacity
    }
}

/// One call of `printf`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format {
    pub argument_sizes: Vec<u32>,
    /// When this is empty and the first argument has a variable size, that argument is the format.
    pub text: Vec<u8>,
}

impl Format {
    /// The entry for `amdhsa.printf`: `ID:COUNT:SIZE:…:TEXT`.
    pub fn to_metadata(&self, id: u32) -> String {
        let mut entry = format!("{id}:{}:", self.argument_sizes.len());
        entry.extend(self.argument_sizes.iter().map(|size| format!("{size}:")));
        for &byte in &self.text {
            match byte {
                b'\n' => entry.push_str("\\n"),
                b' '..=b'~' if !b":\\".contains(&byte) => entry.push(byte.into()),
                _ => write!(entry, "\\x{byte:02x}").expect("a string takes any text"),
            }
        }
        entry
    }

    fn from_metadata(entry: &str) -> Option<(u32, Self)> {
        let mut rest = entry;
        let mut number = || {
            let (digits, after) = rest.split_once(':')?;
            rest = after;
            digits.parse::<u32>().ok()
        };
        let id = number()?;
        let argument_sizes = (0..number()?).map(|_| number()).collect::<Option<_>>()?;
        Some((id, Self { argument_sizes, text: unescape(rest.as_bytes()) }))
    }
}

fn unescape(mut rest: &[u8]) -> Vec<u8> {
    let hex = |digit: u8| char::from(digit).to_digit(16).unwrap_or_default() as u8;
    let mut text = Vec::with_capacity(rest.len());
    loop {
        let (byte, length) = match *rest {
            [] => return text,
            [b'\\', b'a', ..] => (7, 2),
            [b'\\', b'b', ..] => (8, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'v', ..] => (11, 2),
            [b'\\', b'f', ..] => (12, 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b'7', b'2', ..] => (b':', 3),
            [b'\\', b'x', high, low, ..] => (hex(high) << 4 | hex(low), 4),
            [byte, ..] => (byte, 1),
        };
        text.push(byte);
        rest = &rest[length..];
    }
}

/// A program's formats.
#[derive(Clone, Debug, Default)]
pub struct Formats(HashMap<u32, Format>);

impl Formats {
    /// Reads a code object's `amdhsa.printf` strings, leaving out any that is malformed.
    pub fn new(metadata: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(
            metadata
                .into_iter()
                .filter_map(|entry| Format::from_metadata(entry.as_ref()))
                .collect(),
        )
    }

    /// The text that a buffer holds. `buffer` starts with the header. The text ends at the first
    /// record that cannot be read.
    pub fn render(&self, buffer: &[u8]) -> Vec<u8> {
        let mut output = Vec::new();
        let Some((header, records)) = buffer.split_at_checked(size_of::<Header>()) else {
            return output;
        };
        let header: Header = bytemuck::pod_read_unaligned(header);
        let mut records = &records[..records.len().min(header.used.min(header.capacity) as usize)];
        conversion::in_c_locale(|| {
            while !records.is_empty() {
                if self.render_record(&mut records, &mut output).is_none() {
                    break;
                }
            }
        });
        output
    }

    /// Prints the first record and moves past it. Gives `None` if it is unknown or cut short.
    fn render_record(&self, records: &mut &[u8], output: &mut Vec<u8>) -> Option<()> {
        let id = u32::from_le_bytes(take(records, 4)?.try_into().ok()?);
        let format = self.0.get(&id)?;
        let arguments = format.argument_sizes.iter().map(|&size| take(records, size));
        let mut arguments = arguments.collect::<Option<Vec<_>>>()?.into_iter();
        let text = match (&format.text[..], &format.argument_sizes[..]) {
            ([], [VARIABLE_SIZE, ..]) => until_zero(arguments.next()?),
            (text, _) => text,
        };
        for piece in pieces(text) {
            match piece {
                FormatPiece::Text(text) => output.extend_from_slice(text),
                FormatPiece::Conversion(conversion) => {
                    conversion.render(arguments.next().unwrap_or_default(), output)
                }
            }
        }
        Some(())
    }
}

fn take<'a>(records: &mut &'a [u8], size: u32) -> Option<&'a [u8]> {
    let size = if size == VARIABLE_SIZE { until_zero(records).len() + 1 } else { size as usize };
    Some(&records.split_off(..size.next_multiple_of(4))?[..size])
}

fn until_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
