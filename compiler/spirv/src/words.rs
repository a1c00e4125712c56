//! The binary form: a header, then instructions of 32-bit words.

use spirv::{MAGIC_NUMBER, Op};

use crate::{Error, Result};

pub type Id = u32;

const HEADER_WORDS: usize = 5;

/// The module's words in the host's order, header included.
pub fn read(bytes: &[u8]) -> Result<Vec<u32>> {
    let (words, rest) = bytes.as_chunks();
    let decode = match words.first().copied().map(u32::from_le_bytes) {
        Some(MAGIC_NUMBER) => u32::from_le_bytes,
        Some(magic) if magic.swap_bytes() == MAGIC_NUMBER => u32::from_be_bytes,
        _ => refuse!("it does not start with SPIR-V's magic number"),
    };
    if words.len() < HEADER_WORDS || !rest.is_empty() {
        refuse!("it is cut short");
    }
    Ok(words.iter().copied().map(decode).collect())
}

/// Calls `visit` on each instruction, and names the instruction in any error.
pub fn for_each_instruction<'a>(
    words: &'a [u32],
    mut visit: impl FnMut(Op, Operands<'a>) -> Result<()>,
) -> Result<()> {
    let mut position = HEADER_WORDS;
    while let Some(&first) = words.get(position) {
        let (count, opcode) = (first as usize >> 16, first & 0xffff);
        let Some(op) = Op::from_u32(opcode) else {
            refuse!("word {position} has the unknown opcode {opcode}")
        };
        let operands = words.get(position + 1..position + count).ok_or_else(too_short);
        let outcome = operands.and_then(|operands| visit(op, Operands(operands)));
        outcome.map_err(|fault| Error(format!("Op{op:?} at word {position}: {fault}")))?;
        position += count;
    }
    Ok(())
}

fn too_short() -> Error {
    Error("it has too few words".into())
}

/// The operands that have not been read yet.
#[derive(Clone, Copy)]
pub struct Operands<'a>(pub &'a [u32]);

impl Operands<'_> {
    pub fn word(&mut self) -> Result<u32> {
        self.optional().ok_or_else(too_short)
    }

    pub fn optional(&mut self) -> Option<u32> {
        self.0.split_off_first().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads a literal number of a type with this many bits.
    pub fn literal(&mut self, bits: u32) -> Result<u64> {
        let low = u64::from(self.word()?);
        Ok(if bits > 32 {
            low | u64::from(self.word()?) << 32
        } else {
            low & (u64::MAX >> (64 - bits))
        })
    }

    pub fn string(&mut self) -> Result<String> {
        let bytes: Vec<_> = self
            .0
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .take_while(|&byte| byte != 0)
            .collect();
        self.0 = self.0.get(bytes.len() / 4 + 1..).ok_or_else(too_short)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    pub fn enumerant<T>(&mut self, from_word: fn(u32) -> Option<T>) -> Result<T> {
        let word = self.word()?;
        let kind = std::any::type_name::<T>().trim_start_matches("spirv::");
        from_word(word).ok_or_else(|| Error(format!("{word} is no known {kind}")))
    }
}
