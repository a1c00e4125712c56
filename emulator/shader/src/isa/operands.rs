//! A vector ALU instruction's sources and result, with every modifier that the encodings allow.

use super::Wave;
use super::kind::{Class, DataKind};
use super::lanes::{self, Shuffle};
use crate::decode::{Instruction, Operand};
use crate::ir::{Type, Value};
use crate::{FaultKind, Generation};

#[derive(Clone, Copy)]
pub struct Operands<'a, 'w> {
    pub wave: &'w Wave<'a>,
    pub instruction: &'w Instruction,
    /// The position of the first source.
    first: usize,
    /// For a packed instruction, which half of the result is being computed.
    half: Option<usize>,
    shuffle: Option<Shuffle<'a>>,
    is_sdwa: bool,
}

impl<'a, 'w> Operands<'a, 'w> {
    pub fn new(wave: &'w Wave<'a>, instruction: &'w Instruction, first: usize) -> Self {
        let shuffle = instruction.is_dpp().then(|| lanes::data_parallel(wave, instruction));
        Self { wave, instruction, first, half: None, shuffle, is_sdwa: instruction.is_sdwa() }
    }

    pub fn for_half(self, half: usize) -> Self {
        Self { half: Some(half), ..self }
    }

    pub fn operand(&self, source: usize) -> Operand {
        self.instruction.operand(self.first + source)
    }

    pub fn flag(&self, key: &str, source: usize) -> Option<bool> {
        self.instruction.element(key, source).map(|flag| flag != 0)
    }

    pub fn clamps(&self) -> bool {
        self.instruction.has("clamp")
    }

    /// A source's whole register or constant.
    fn fetch(&self, source: usize, kind: DataKind) -> Value<'a> {
        let wave = self.wave;
        match (self.operand(source), self.shuffle) {
            (Operand::Vgpr(number), Some(shuffle)) if source == 0 => match kind.bits {
                64 => shuffle.apply(wave, number).pack(shuffle.apply(wave, number + 1)),
                _ => shuffle.apply(wave, number),
            },
            (Operand::Float(value), _) if kind == DataKind::F16 => {
                wave.constant(0).like(value).float_to_half()
            }
            (Operand::Literal(bits), _) if kind.bits == 64 && bits >> 32 == 0 => match kind.class {
                Class::Float => wave.constant64(bits << 32),
                _ => wave.constant(bits as i64).extend(kind.is_signed()),
            },
            (operand, _) => wave.read(operand, kind.ty()),
        }
    }

    /// A source's bits, moved down from the part that was selected, with its sign modifiers
    /// applied. Whatever lies above `kind.bits` is unspecified.
    pub fn bits(&self, source: usize, kind: DataKind) -> Value<'a> {
        let operand = self.instruction.parsed_operand(self.first + source);
        let mut value = self.fetch(source, kind);
        let (upper, negate) = match self.half {
            None => (
                operand.upper || kind.bits == 16 && self.flag("op_sel", source) == Some(true),
                None,
            ),
            Some(0) => (self.flag("op_sel", source) == Some(true), self.flag("neg_lo", source)),
            Some(_) => (self.flag("op_sel_hi", source) != Some(false), self.flag("neg_hi", source)),
        };
        if upper {
            value = if self.half.is_some() && kind.bits == 32 {
                self.wave.dword(operand.value, 1)
            } else {
                value >> 16
            };
        }
        if self.is_sdwa && source < 2 && kind.bits < 64 {
            let (start, width) =
                selection(self.instruction.modifier(["src0_sel", "src1_sel"][source]));
            value = value.field(start, width, operand.sign_extend);
        }
        let sign = 1 << (kind.bits.min(64) - 1);
        if operand.absolute {
            value = value & !sign;
        }
        if operand.negate || negate == Some(true) { value ^ sign } else { value }
    }

    /// A source as a number of `kind.ty()`.
    pub fn get(&self, source: usize, kind: DataKind) -> Value<'a> {
        self.widen(self.bits(source, kind), kind)
    }

    /// The bits of a half, flushed and quieted as arithmetic in the wave's mode would leave them.
    pub fn canonical_half(&self, source: usize) -> Value<'a> {
        let mode = self.wave.mode.get();
        let mut bits = self.bits(source, DataKind::F16) & 0xffff;
        if mode.flushes_inputs(16) {
            bits = flush_half(bits);
        }
        if mode.is_ieee() || self.wave.generation() == Generation::Gfx12 {
            bits = (bits & 0x7fff).less_signed(0x7c01).select(bits, bits | 0x200);
        }
        bits
    }

    /// The result register's old value, for instructions that accumulate.
    pub fn accumulator(&self, kind: DataKind) -> Value<'a> {
        let old = self.wave.read(self.instruction.operand(0), kind.ty());
        let upper = self.half.map_or(kind.bits == 16 && self.writes_upper_half(), |half| half == 1);
        self.widen(if upper { old >> 16 } else { old }, kind)
    }

    pub fn widen(&self, bits: Value<'a>, kind: DataKind) -> Value<'a> {
        let flush = self.wave.mode.get().flushes_inputs(kind.bits);
        match (kind.class, kind.bits) {
            (Class::Float, 16) => if flush { flush_half(bits) } else { bits }.half_to_float(),
            (Class::Float, _) if flush => bits.flush(),
            (_, 32..) => bits,
            _ => bits.field(0, kind.bits, kind.is_signed()),
        }
    }

    /// Turns a number into the bits of a result: scales, clamps, rounds and flushes floats.
    pub fn narrow(&self, mut value: Value<'a>, kind: DataKind) -> Value<'a> {
        if !kind.is_float() {
            return value;
        }
        let mode = self.wave.mode.get();
        if !mode.rounds_to_nearest(kind.bits) {
            self.wave
                .fail(|text| FaultKind::Unmodelled(format!("{text}, in a directed rounding mode")));
        }
        let mut flush = mode.flushes_outputs(kind.bits);
        // Before RDNA 4, the hardware ignores the output modifier in other modes. RDNA 4 always
        // applies it, and then flushes.
        if flush && !mode.is_ieee() || self.wave.generation() == Generation::Gfx12 {
            let divided = self.instruction.number("div").map(|divisor| 1.0 / divisor as f64);
            if let Some(factor) =
                divided.or(self.instruction.number("mul").map(|factor| factor as f64))
            {
                (value, flush) = (value.flush().fma(factor, 0.0), true);
            }
        }
        if self.clamps() {
            let clamped = value.saturate(0.0, 1.0);
            value = if mode.clamps_nan_to_zero() {
                clamped
            } else {
                value.is_nan().select(value, clamped)
            };
        }
        match (kind.bits, flush) {
            (16, true) => flush_half(value.float_to_half()),
            (16, false) => value.float_to_half(),
            (_, true) => value.flush(),
            (_, false) => value,
        }
    }

    pub fn set(&self, value: Value<'a>, kind: DataKind) {
        let bits = self.narrow(value, kind);
        let upper = self.writes_upper_half();
        match kind.bits {
            16 if !self.is_sdwa && (upper || self.keeps_upper_half()) => self.set_half(bits, upper),
            16 => self.set_bits(bits & 0xffff),
            _ => self.set_bits(bits),
        }
    }

    fn writes_upper_half(&self) -> bool {
        self.instruction.parsed_operand(0).upper
            || self.instruction.modifier("op_sel").is_some_and(|flags| flags.ends_with("1]"))
    }

    /// Whether a 16-bit result leaves the rest of its register alone, or clears it.
    fn keeps_upper_half(&self) -> bool {
        let mnemonic = self.instruction.mnemonic();
        match self.wave.generation() {
            Generation::Gfx8 => false,
            // Only the instructions that have `op_sel` keep the other half.
            Generation::Gfx9 => {
                let kinds = [
                    "v_mad_", "v_fma_", "v_div_", "v_min3", "v_max3", "v_med3", "v_add_i",
                    "v_sub_i",
                ];
                kinds.iter().any(|start| mnemonic.starts_with(start))
                    && !mnemonic.contains("legacy")
            }
            _ => matches!(self.instruction.operand(0), Operand::Vgpr(_)),
        }
    }

    /// Writes one half of the result register and keeps the other.
    pub fn set_half(&self, bits: Value<'a>, upper: bool) {
        let old = self.wave.dword(self.instruction.operand(0), 0);
        self.set_bits(if upper {
            old & 0xffff | bits << 16
        } else {
            old & !0xffff | bits & 0xffff
        });
    }

    pub fn set_bits(&self, mut bits: Value<'a>) {
        let destination = self.instruction.operand(0);
        let old = || self.wave.read(destination, bits.ty());
        if self.is_sdwa && bits.ty() == Type::B32 {
            let (start, width) = selection(self.instruction.modifier("dst_sel"));
            let unused = self.instruction.modifier("dst_unused");
            let placed = bits.field(0, width, unused == Some("UNUSED_SEXT")) << i64::from(start);
            let keep = !(((1 << width) - 1) << start);
            bits = if unused == Some("UNUSED_PRESERVE") && width < 32 {
                old() & keep | placed
            } else {
                placed
            };
        } else if let Some(shuffle) =
            self.shuffle.filter(|shuffle| shuffle.enabled.constant().is_none_or(|k| k == 0))
        {
            bits = shuffle.enabled.select(bits, old());
        }
        self.wave.write(destination, bits);
    }

    /// Writes a mask of the lanes where a boolean holds.
    pub fn set_mask(&self, operand: Operand, boolean: Value<'a>) {
        let boolean = self.shuffle.map_or(boolean, |shuffle| boolean & shuffle.enabled);
        self.wave.write(operand, self.wave.mask_of(boolean));
    }
}

/// The first bit and the width of an SDWA selector.
fn selection(selector: Option<&str>) -> (u32, u32) {
    match selector.and_then(|selector| selector.split_once('_')) {
        Some((unit, position)) => {
            let width = if unit == "BYTE" { 8 } else { 16 };
            (position.parse().unwrap_or(0) * width % 32, width)
        }
        None => (0, 32),
    }
}

fn flush_half(bits: Value) -> Value {
    (bits & 0x7c00).eq(0).select(bits & 0x8000, bits)
}
