//! Loads, stores and atomics.

use smallvec::SmallVec;

use super::kind::{Class, DataKind, ParsedName};
use super::{Wave, texture};
use crate::Generation;
use crate::access::PRIVATE_MEMORY;
use crate::decode::{Instruction, Operand};
use crate::ir::register::{FLAT_SCRATCH, M0};
use crate::ir::{Action, Atomic, BufferOperands, High, MemoryAccess, Op, Space, Type, Value};

/// How data is laid out in memory and in registers.
#[derive(Clone, Copy)]
struct Format {
    bytes: u8,
    signed: bool,
    /// For the `d16` forms, the bit at which the register's affected half starts.
    half: Option<i64>,
}

impl Format {
    fn parse(text: &str) -> Option<Self> {
        let half = text.contains("d16").then(|| if text.contains("d16_hi") { 16 } else { 0 });
        let element = text.split('_').find(|word| !matches!(*word, "d16" | "hi"))?;
        let bytes = match element {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 1,
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 2,
            "dword" | "b32" => 4,
            "dwordx2" | "b64" => 8,
            "dwordx3" | "b96" => 12,
            "dwordx4" | "b128" => 16,
            "dwordx8" | "b256" => 32,
            "dwordx16" | "b512" => 64,
            _ => return None,
        };
        let signed = matches!(element, "sbyte" | "sshort" | "i8" | "i16");
        Some(Self { bytes, signed, half })
    }

    fn parts(self) -> u8 {
        self.bytes.div_ceil(4)
    }
}

/// Describes a load of one dword by the active lanes. Callers change the fields that differ.
pub fn dword_load<'a>(
    wave: &Wave<'a>,
    instruction: &Instruction,
    space: Space,
    index: Value<'a>,
) -> MemoryAccess<Value<'a>> {
    MemoryAccess {
        action: Action::Load,
        space,
        part_size: 4,
        parts: 1,
        mask: wave.exec,
        base: wave.constant64(0),
        index,
        high: High::Zero,
        scale: 1,
        private_base: None,
        buffer: None,
        texture: None,
        data: SmallVec::new(),
        pc: instruction.address,
    }
}

fn dwords<'a>(wave: &Wave<'a>, operand: Operand, count: u8) -> SmallVec<[Value<'a>; 4]> {
    (0..count.into()).map(|index| wave.dword(operand, index)).collect()
}

fn set_dwords<'a>(wave: &Wave<'a>, operand: Operand, values: impl IntoIterator<Item = Value<'a>>) {
    for (value, index) in values.into_iter().zip(0..) {
        wave.set_dword(operand, index, value);
    }
}

fn load<'a>(
    wave: &Wave<'a>,
    at: MemoryAccess<Value<'a>>,
    format: Format,
    destination: Operand,
) -> Vec<Value<'a>> {
    let mut values = wave.graph.access(&MemoryAccess {
        part_size: format.bytes.min(4),
        parts: format.parts(),
        ..at
    });
    if format.signed {
        values[0] = values[0].field(0, 8 * u32::from(format.bytes), true);
    }
    if let Some(start) = format.half {
        values[0] = wave.dword(destination, 0) & !(0xffff << start) | (values[0] & 0xffff) << start;
    }
    values
}

fn store<'a>(wave: &Wave<'a>, at: MemoryAccess<Value<'a>>, format: Format, source: Operand) {
    let mut data = dwords(wave, source, format.parts());
    data[0] = data[0] >> format.half.unwrap_or(0);
    let (part_size, parts) = (format.bytes.min(4), format.parts());
    wave.graph.access(&MemoryAccess { action: Action::Store, part_size, parts, data, ..at });
}

fn atomic<'a>(
    wave: &Wave<'a>,
    at: MemoryAccess<Value<'a>>,
    operation: Atomic,
    parts: u8,
    data: &[Value<'a>],
) -> Vec<Value<'a>> {
    wave.graph.access(&MemoryAccess {
        action: Action::Atomic(operation),
        parts,
        data: data.into(),
        ..at
    })
}

/// `s_ttracedata`. A kernel with too few registers for a probe means something else by it.
pub fn probe(wave: &Wave, instruction: &Instruction) {
    const OPERANDS: u8 = ochre_analysis::probe::operand::COUNT as u8;
    if wave.target.vector_registers >= OPERANDS.into() {
        wave.graph.access(&MemoryAccess {
            action: Action::Probe,
            parts: 0,
            base: wave.sgpr(M0).zero_extend(),
            data: dwords(wave, Operand::Vgpr(0), OPERANDS),
            ..dword_load(wave, instruction, Space::Global, wave.constant(0))
        });
    }
}

/// The counter that runs at 100 MHz.
pub fn real_time<'a>(wave: &Wave<'a>) -> Value<'a> {
    wave.graph.unique(Op::Clock, Type::B64, false, &[])
}

/// The shader's clock, which runs at 2 GHz.
pub fn shader_clock<'a>(wave: &Wave<'a>) -> Value<'a> {
    real_time(wave) * 20
}

pub fn scalar<'a>(wave: &Wave<'a>, instruction: &Instruction, name: &str) -> Option<()> {
    let destination = instruction.operand(0);
    if let "memtime" | "memrealtime" = name {
        wave.write(
            destination,
            if name == "memtime" { shader_clock(wave) } else { real_time(wave) },
        );
        return Some(());
    }
    let (family, format) = name.split_once("load_")?;
    let format = Format::parse(format)?;
    let parts = format.parts();
    let offset = match instruction.operand(2) {
        Operand::Integer(offset) => wave.constant64(offset as u64),
        operand => wave.uniform(operand, Type::B32).zero_extend(),
    } + instruction.number("offset").unwrap_or(0);
    let fetch = |address: Value<'a>, parts, mask| {
        let at = dword_load(wave, instruction, Space::Global, wave.constant(0));
        wave.graph.access(&MemoryAccess {
            action: Action::ScalarLoad,
            parts,
            mask,
            base: address & !3,
            ..at
        })
    };
    let base = wave.uniform(instruction.operand(1), Type::B64);
    let values: Vec<_> = match family {
        "" => fetch(base + offset, parts, wave.exec.like(1)),
        "buffer_" => {
            let stride = base.field(48, 14, false).max_unsigned(1);
            let size = stride * wave.dword(instruction.operand(1), 2);
            let part = |part| {
                let offset = offset + 4 * i64::from(part);
                let in_range = offset.less_unsigned(size);
                let mask = in_range.select(wave.exec.like(1), 0);
                in_range.select(fetch(base.field(0, 48, false) + offset, 1, mask)[0], 0)
            };
            (0..parts).map(part).collect()
        }
        _ => return None,
    };
    if format.bytes < 4 {
        let shifted = values[0] >> ((base + offset).low() << 3);
        wave.write(destination, shifted.field(0, 8 * u32::from(format.bytes), format.signed));
    } else {
        set_dwords(wave, destination, values);
    }
    Some(())
}

pub fn local<'a>(wave: &Wave<'a>, instruction: &Instruction, name: &str) -> Option<()> {
    if instruction.has("gds") || name.contains("_src2_") {
        return None;
    }
    let (stem, format) = name.split_once('_').unwrap_or((name, ""));
    let offset = i64::from(instruction.immediate());
    let at = |address: Value<'a>| dword_load(wave, instruction, Space::Local, address);
    let address = |position| wave.dword(instruction.operand(position), 0);
    let first = instruction.operand(0);
    // The forms with a 2 in their name reach two addresses, whose offsets count elements.
    let pair = |position, format: Format| {
        let unit = i64::from(format.bytes) * if stem.ends_with("st64") { 64 } else { 1 };
        [offset & 0xff, offset >> 8].map(|offset| at(address(position) + offset * unit))
    };
    let by_lane = || at((wave.lane_id() << 2) + ((wave.sgpr(M0) & 0xffff) + offset));
    match (stem, format) {
        ("nop", _) => {}
        ("read", "addtid_b32") => {
            set_dwords(wave, first, load(wave, by_lane(), Format::parse("b32")?, first))
        }
        ("write", "addtid_b32") => store(wave, by_lane(), Format::parse("b32")?, first),
        ("read", _) => set_dwords(
            wave,
            first,
            load(wave, at(address(1) + offset), Format::parse(format)?, first),
        ),
        ("write", _) => {
            store(wave, at(address(0) + offset), Format::parse(format)?, instruction.operand(1))
        }
        ("read2" | "read2st64", _) => {
            let format = Format::parse(format)?;
            set_dwords(
                wave,
                first,
                pair(1, format).map(|at| load(wave, at, format, first)).concat(),
            );
        }
        ("write2" | "write2st64", _) => {
            let format = Format::parse(format)?;
            for (at, data) in pair(0, format).into_iter().zip(1..) {
                store(wave, at, format, instruction.operand(data));
            }
        }
        ("wrxchg2" | "wrxchg2st64", _) => {
            let format = Format::parse(format.strip_prefix("rtn_")?)?;
            let swap = |(at, data)| {
                atomic(
                    wave,
                    at,
                    Atomic::Swap,
                    format.parts(),
                    &dwords(wave, instruction.operand(data), format.parts()),
                )
            };
            set_dwords(
                wave,
                first,
                pair(1, format).into_iter().zip(2..).flat_map(swap).collect::<Vec<_>>(),
            );
        }
        ("append" | "consume", "") => {
            // The first active lane adds or subtracts the number of active lanes.
            let counter = MemoryAccess {
                mask: wave.exec & (wave.exec.like(0) - wave.exec),
                ..at((wave.sgpr(M0) & 0xffff) + offset)
            };
            let operation = if stem == "append" { Atomic::Add } else { Atomic::Sub };
            let old = atomic(wave, counter, operation, 1, &[wave.exec.count_ones().low()])[0];
            wave.write(first, old.read_lane(wave.exec.trailing_zeros().low()));
        }
        _ => {
            let returns = name.contains("_rtn_");
            let (operation, parts) = atomic_of(&name.replace("_rtn_", "_"))?;
            let position = usize::from(returns);
            let mut sources: Vec<_> =
                instruction.operands.get(position + 1..)?.iter().map(|data| data.value).collect();
            if stem == "cmpst" {
                sources.reverse();
            }
            let data: Vec<_> =
                sources.into_iter().flat_map(|operand| dwords(wave, operand, parts)).collect();
            let old = atomic(wave, at(address(position) + offset), operation, parts, &data);
            set_dwords(wave, if returns { first } else { Operand::Null }, old);
        }
    }
    Some(())
}

/// The operation that the end of a mnemonic names, and the number of dwords that it changes.
fn atomic_of(name: &str) -> Option<(Atomic, u8)> {
    match name {
        "pk_add_f16" => return Some((Atomic::PackedHalfAdd, 1)),
        "pk_add_bf16" => return Some((Atomic::PackedBf16Add, 1)),
        _ => {}
    }
    let ParsedName { stem, source, .. } = ParsedName::parse(name);
    let (stem, kind) =
        stem.strip_suffix("_x2").map_or((stem, source), |stem| (stem, DataKind::B64));
    Some((atomic_named(stem, kind)?, (kind.bits / 32) as u8))
}

fn atomic_named(stem: &str, kind: DataKind) -> Option<Atomic> {
    Some(match (stem, kind.class) {
        _ if !matches!(kind.bits, 32 | 64) => return None,
        ("add", Class::Float) => Atomic::FloatAdd,
        ("min", Class::Float) | ("fmin", _) => Atomic::FloatMin,
        ("max", Class::Float) | ("fmax", _) => Atomic::FloatMax,
        ("cmpst" | "cmpswap", Class::Float) | ("fcmpswap", _) => Atomic::FloatCompareSwap,
        ("min", Class::Signed) | ("smin", _) => Atomic::MinSigned,
        ("max", Class::Signed) | ("smax", _) => Atomic::MaxSigned,
        ("min" | "umin", _) => Atomic::MinUnsigned,
        ("max" | "umax", _) => Atomic::MaxUnsigned,
        ("cmpst" | "cmpswap", _) => Atomic::CompareSwap,
        ("swap" | "wrxchg", _) => Atomic::Swap,
        ("add", _) => Atomic::Add,
        ("sub", _) => Atomic::Sub,
        ("rsub", _) => Atomic::ReverseSub,
        ("csub", _) => Atomic::ClampedSub,
        ("cond_sub", _) => Atomic::ConditionalSub,
        ("and", _) => Atomic::And,
        ("or", _) => Atomic::Or,
        ("xor", _) => Atomic::Xor,
        ("mskor", _) => Atomic::MaskOr,
        ("inc", _) => Atomic::Increment,
        ("dec", _) => Atomic::Decrement,
        ("wrap", _) => Atomic::Wrap,
        _ => return None,
    })
}

/// The flat, global, scratch and buffer instructions.
pub fn vector(wave: &Wave, instruction: &Instruction, unit: &str, name: &str) -> Option<()> {
    // Cache controls do nothing, as the host's caches are coherent.
    if let "gl0_inv" | "gl1_inv" | "inv" | "invl2" | "wb" | "wbinv" | "wbl2" | "wbinvl1"
    | "wbinvl1_vol" = name
    {
        return Some(());
    }
    let (verb, rest) =
        name.split_once('_').filter(|_| !instruction.has("lds") && !instruction.has("tfe"))?;
    let (rest, by_lane) = rest
        .strip_suffix("_addtid")
        .or(rest.strip_prefix("addtid_"))
        .map_or((rest, false), |rest| (rest, true));
    let returns = verb == "load" || verb == "atomic" && instruction.returns_old_value();
    let (first, data_is_first) = (instruction.operand(0), unit == "buffer" || by_lane);
    let address = usize::from(returns || data_is_first);
    let data = if data_is_first { first } else { instruction.operand(address + 1) };
    let scalar_address = instruction
        .operand(address + usize::from(!by_lane) + usize::from(verb != "load" && !by_lane));
    let offset = instruction.number("offset").unwrap_or(0);
    let at = match unit {
        "buffer" => in_buffer(wave, instruction, offset),
        "scratch" => {
            let index = wave.dword(instruction.operand(address), 0)
                + (wave.uniform(scalar_address, Type::B32) + offset);
            MemoryAccess {
                base: private_base(wave),
                ..dword_load(wave, instruction, Space::Private, index)
            }
        }
        _ => {
            let lanes = instruction.operand(address);
            let linear = if unit == "flat" || scalar_address == Operand::Null {
                wave.graph.linear(wave.dword(lanes, 0), wave.dword(lanes, 1))
            } else {
                let index = if by_lane { wave.lane_id() << 2 } else { wave.dword(lanes, 0) };
                wave.graph
                    .linear(index, index.like(0))
                    .plus(wave.uniform(scalar_address, Type::B64))
            };
            let space = if unit == "flat" { Space::Flat } else { Space::Global };
            MemoryAccess {
                base: linear.base + offset,
                high: linear.high,
                scale: linear.scale,
                private_base: (unit == "flat").then(|| private_base(wave)),
                ..dword_load(wave, instruction, space, linear.index)
            }
        }
    };
    match verb {
        "load" | "store" if rest.contains("format") => {
            texture::formatted_buffer(wave, instruction, at, verb == "store", rest);
        }
        "load" => {
            // These modifiers mark an atomic load. On a GPU the `s_waitcnt` before a sequentially
            // consistent load orders it after earlier stores. The host needs a fence for that.
            if ["glc", "sc1", "scope"].iter().any(|mark| instruction.has(mark))
                && unit != "scratch"
                && unit != "buffer"
            {
                wave.graph.unique(Op::Fence, Type::B32, false, &[]);
            }
            set_dwords(wave, first, load(wave, at, Format::parse(rest)?, first));
        }
        "store" => store(wave, at, Format::parse(rest)?, data),
        "atomic" => {
            let (operation, parts) = atomic_of(rest)?;
            let data = dwords(wave, data, if rest.contains("cmpswap") { 2 * parts } else { parts });
            set_dwords(
                wave,
                if returns { first } else { Operand::Null },
                atomic(wave, at, operation, parts, &data),
            );
        }
        _ => return None,
    }
    Some(())
}

fn private_base<'a>(wave: &Wave<'a>) -> Value<'a> {
    match wave.generation() {
        Generation::Gfx8 => {
            (wave.sgpr(FLAT_SCRATCH + 1).zero_extend() << 8) + PRIVATE_MEMORY as i64
        }
        _ => wave.read(Operand::Sgpr(FLAT_SCRATCH), Type::B64),
    }
}

fn in_buffer<'a>(
    wave: &Wave<'a>,
    instruction: &Instruction,
    offset: i64,
) -> MemoryAccess<Value<'a>> {
    let (lanes, descriptor) = (instruction.operand(1), instruction.operand(2));
    let record = instruction.has("idxen").then(|| wave.dword(lanes, 0));
    let index = if instruction.has("offen") {
        wave.dword(lanes, record.is_some().into())
    } else {
        wave.constant(0)
    };
    let base = wave.uniform(descriptor, Type::B64);
    let mut flags = wave.dword(descriptor, 3);
    if wave.generation() < Generation::Gfx10 {
        // RDNA's descriptor has a field for the kind of range check. Before RDNA, that follows from
        // the swizzle and the stride.
        flags = flags & !(3 << 28)
            | base.high().bit(31).select(2, base.high().field(16, 14, false).eq(0).select(3, 1))
                << 28;
    }
    let format = wave.dword(descriptor, 2).pack(flags);
    let buffer = Some(BufferOperands {
        format,
        scalar_offset: wave.uniform(instruction.operand(3), Type::B32),
        record,
    });
    MemoryAccess { base, buffer, ..dword_load(wave, instruction, Space::Buffer, index + offset) }
}
