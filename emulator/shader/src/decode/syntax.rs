//! Parses the disassembler's text into a mnemonic, operands and modifiers.

use smallvec::SmallVec;

use super::aliases::canonical;
use crate::Generation;
use crate::ir::register;
use crate::{GROUP_APERTURE, PRIVATE_APERTURE};

/// Accumulation registers are decoded as vector registers from this number on.
pub const FIRST_ACCUMULATOR: u16 = 256;

/// The register or the constant that an operand names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Sgpr(u8),
    Vgpr(u16),
    /// An inline integer, which is sign-extended to the operand's width.
    Integer(i64),
    /// An inline float, which takes the operand's format.
    Float(f64),
    /// Bits that follow the instruction.
    Literal(u64),
    Aperture(u64),
    VccIsZero,
    ExecIsZero,
    /// `null` or `off`: reads as zero and ignores writes.
    Null,
    /// Something that is not a value, or a register that a kernel may not use.
    Other,
}

/// An operand with its size and its modifiers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParsedOperand {
    pub value: Operand,
    /// How many registers it spans.
    pub count: u16,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
    /// Whether it is the upper 16 bits of its register.
    pub upper: bool,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub address: u64,
    pub size: u64,
    /// The first dword of the encoding.
    pub word: u32,
    pub text: Box<str>,
    pub operands: SmallVec<[ParsedOperand; 4]>,
    /// The other half of a dual-issue pair.
    pub partner: Option<Box<Instruction>>,
    name: Box<str>,
    mnemonic_length: usize,
    /// Where the last operand starts. The modifiers follow it.
    tail: usize,
}

impl Instruction {
    pub fn parse(text: &str, address: u64, size: u64, word: u32, generation: Generation) -> Self {
        if let Some((first, second)) = text.split_once(" :: ") {
            let [first, second] =
                [first, second].map(|half| Self::parse(half, address, size, word, generation));
            return Self { partner: Some(Box::new(second)), ..first };
        }
        let mnemonic_length = text.find(' ').unwrap_or(text.len());
        let mut operands = SmallVec::new();
        let mut tail = mnemonic_length;
        while let Some(rest) = text.get(tail + 1..) {
            let length = operand_length(rest);
            operands.push(ParsedOperand::parse(&rest[..length]));
            if !rest[length..].starts_with(',') {
                break;
            }
            tail += length + 2;
        }
        let name = canonical(&text[..mnemonic_length], generation);
        Self {
            address,
            size,
            word,
            text: text.into(),
            operands,
            partner: None,
            name,
            mnemonic_length,
            tail: tail.min(text.len()),
        }
    }

    pub fn mnemonic(&self) -> &str {
        &self.text[..self.mnemonic_length]
    }

    /// The mnemonic in RDNA 2's spelling, under which `isa` defines it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_dpp(&self) -> bool {
        self.has("row_mask") || self.has("dpp8")
    }

    pub fn is_sdwa(&self) -> bool {
        self.has("src0_sel")
    }

    /// Whether an atomic returns the old value.
    pub fn returns_old_value(&self) -> bool {
        let is_return = |hint: &str| hint.ends_with("RETURN") || hint.ends_with("_RT");
        self.has("glc") || self.has("sc0") || self.modifier("th").is_some_and(is_return)
    }

    pub fn next_address(&self) -> u64 {
        self.address.wrapping_add(self.size)
    }

    /// The 16-bit field of the SOPP, SOPK and DS encodings.
    pub fn immediate(&self) -> u16 {
        self.word as u16
    }

    /// The value of `key:value` or `key(value)`, or an empty string for a bare `key`.
    pub fn modifier(&self, key: &str) -> Option<&str> {
        self.text[self.tail..].split(' ').find_map(|word| match word.strip_prefix(key)? {
            "" => Some(""),
            rest => rest.strip_prefix(':').or_else(|| rest.strip_prefix('(')?.strip_suffix(')')),
        })
    }

    pub fn has(&self, key: &str) -> bool {
        self.modifier(key).is_some()
    }

    pub fn number(&self, key: &str) -> Option<i64> {
        parse_integer(self.modifier(key)?)
    }

    /// An element of `key:[a,b,c]`.
    pub fn element(&self, key: &str, index: usize) -> Option<i64> {
        parse_integer(self.modifier(key)?.trim_matches(['[', ']']).split(',').nth(index)?)
    }
}

/// The distance to the first comma or space outside parentheses.
fn operand_length(text: &str) -> usize {
    let mut depth = 0;
    let end = text.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0 && matches!(byte, b',' | b' ')
    });
    end.unwrap_or(text.len())
}

fn parse_integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let magnitude = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    Some((magnitude.ok()? as i64).wrapping_mul(sign))
}

impl ParsedOperand {
    fn parse(mut text: &str) -> Self {
        // An image instruction may list its addresses in brackets. Each counts as an operand.
        text = text.trim_start_matches('[');
        let minus =
            text.strip_prefix('-').filter(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
        text = minus.unwrap_or(text);
        let mut unwrap = |open: &str, close: &str| {
            let inner = text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
            text = inner.unwrap_or(text);
            inner.is_some()
        };
        let negate = unwrap("neg(", ")") || minus.is_some();
        let absolute = unwrap("|", "|");
        let sign_extend = unwrap("sext(", ")");
        // This marks a literal that could have been an inline constant.
        unwrap("lit(", ")");
        let upper = unwrap("", ".h");
        unwrap("", ".l");
        let (value, count) = parse_operand(text).unwrap_or((Operand::Other, 1));
        Self { value, count, negate, absolute, sign_extend, upper }
    }
}

fn parse_operand(text: &str) -> Option<(Operand, u16)> {
    let named = match text {
        "vcc" => return Some((Operand::Sgpr(register::VCC), 2)),
        "exec" => return Some((Operand::Sgpr(register::EXEC), 2)),
        "flat_scratch" => return Some((Operand::Sgpr(register::FLAT_SCRATCH), 2)),
        "flat_scratch_lo" => Operand::Sgpr(register::FLAT_SCRATCH),
        "flat_scratch_hi" => Operand::Sgpr(register::FLAT_SCRATCH + 1),
        "ttmp7" => Operand::Sgpr(register::GROUP_ID_YZ),
        "ttmp8" => Operand::Sgpr(register::WAVE_ID),
        "ttmp9" => Operand::Sgpr(register::GROUP_ID_X),
        "vcc_lo" => Operand::Sgpr(register::VCC),
        "vcc_hi" => Operand::Sgpr(register::VCC + 1),
        "exec_lo" => Operand::Sgpr(register::EXEC),
        "exec_hi" => Operand::Sgpr(register::EXEC + 1),
        "m0" => Operand::Sgpr(register::M0),
        "src_scc" => Operand::Sgpr(register::SCC),
        "src_vccz" => Operand::VccIsZero,
        "src_execz" => Operand::ExecIsZero,
        "src_shared_base" => Operand::Aperture(GROUP_APERTURE),
        "src_shared_limit" => Operand::Aperture(GROUP_APERTURE + u64::from(u32::MAX)),
        "src_private_base" => Operand::Aperture(PRIVATE_APERTURE),
        "src_private_limit" => Operand::Aperture(PRIVATE_APERTURE + u64::from(u32::MAX)),
        "null" | "off" => Operand::Null,
        _ if text.starts_with(['s', 'v', 'a']) => return parse_registers(text),
        _ if text.starts_with("0x") => Operand::Literal(parse_integer(text)? as u64),
        // 1/2π is printed with too few digits to tell its 64-bit value.
        _ if text.starts_with("0.159") => Operand::Float(f64::from_bits(0x3fc4_5f30_6dc9_c882)),
        _ if text.contains('.') => Operand::Float(text.parse().ok()?),
        _ => Operand::Integer(parse_integer(text)?),
    };
    Some((named, 1))
}

fn parse_registers(text: &str) -> Option<(Operand, u16)> {
    let numbers = text[1..].trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let (first, last) = (first.parse::<u16>().ok()?, last.parse::<u16>().ok()?);
    let operand = match text.as_bytes()[0] {
        b's' if last < u16::from(register::VCC) => Operand::Sgpr(first as u8),
        b'v' => Operand::Vgpr(first),
        b'a' => Operand::Vgpr(FIRST_ACCUMULATOR + first),
        _ => return None,
    };
    Some((operand, last.checked_sub(first)? + 1))
}
