//! Seeded random instructions, addresses and programs. The tiers must agree with each other and
//! with the host.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::bench::{Bench, CodeObject, FAMILIES, Random};
use crate::decode::{Decoder, Instruction, Operand};
use crate::host::Vectors;
use crate::ir::register::VCC;
use crate::{Fault, FaultKind, Generation, Processor};

/// One random encoding of each mnemonic that turns up, if `wanted`.
fn sample_instructions(
    processor: &Processor,
    lanes: usize,
    tries: usize,
    wanted: impl Fn(&Instruction) -> bool,
) -> BTreeMap<String, (Instruction, Vec<u32>)> {
    let (mut random, mut decoder) = (Random(lanes as u64), Decoder::new(processor, lanes));
    let mut found = BTreeMap::new();
    for _ in 0..tries {
        let mut words = [random.next(), random.next(), random.awkward()].map(|bits| bits as u32);
        // Long encodings decode only if the fields that they do not use are zero.
        words[1] &= [u32::MAX, 0x7ff_ffff, 0x3_ffff, 0x1ff, 0x3f3f_3fff][random.below(5)];
        words[0] = match random.below(8) {
            0..3 => {
                (if processor.generation < Generation::Gfx10 { 0xd000_0000 } else { 0xd400_0000 })
                    | words[0] & [0x3ff_ffff, 0x3ff_00ff, 0x3ff_80ff][random.below(3)]
            }
            3 => 0xbe80_0000 | words[0] & 0x7f_7fff,
            4 => words[0] & 0x7fff_fe00 | [0xf9, 0xfa, 0xe9][random.below(3)],
            _ => words[0],
        };
        if let Some(instruction) = decoder.decode(bytemuck::cast_slice(&words), 0).filter(&wanted) {
            let words = words[..instruction.size as usize / 4].to_vec();
            found.entry(instruction.mnemonic().to_owned()).or_insert((instruction, words));
        }
    }
    found
}

/// The registers of an operand, by name.
fn registers(instruction: &Instruction, index: usize) -> impl Iterator<Item = String> + use<> {
    let operand = instruction.parsed_operand(index);
    (0..operand.count).filter_map(move |part| match operand.value {
        Operand::Vgpr(first) => Some(format!("v{}", first + part)),
        Operand::Sgpr(VCC) => Some(["vcc_lo", "vcc_hi"][usize::from(part)].into()),
        Operand::Sgpr(first) => Some(format!("s{}", u16::from(first) + part)),
        _ => None,
    })
}

/// Whether it only computes, from registers that the harness below leaves free.
fn is_arithmetic(instruction: &Instruction) -> bool {
    let others = [
        "waitcnt",
        "atc",
        "atomic",
        "dcache",
        "load",
        "store",
        "pc_",
        "branch",
        "reg_",
        "movrel",
        "swaprel",
        "interp",
        "call",
        "time",
        "subvector",
        "rfe",
    ];
    let is_free = |(index, operand): (usize, &crate::decode::ParsedOperand)| match operand.value {
        Operand::Vgpr(first) => first >= 8 && first + operand.count <= 256,
        Operand::Sgpr(first) => (8..=VCC).contains(&first),
        Operand::Other => false,
        _ => index > 0,
    };
    let name = instruction.mnemonic();
    (name.starts_with("v_") || name.starts_with("s_") && instruction.operands.len() > 1)
        && !others.iter().any(|other| name.contains(other))
        && !instruction.text.contains("/*")
        && instruction.operands.iter().enumerate().all(is_free)
}

const RESULTS_PER_INSTRUCTION: usize = 6;

/// Runs an instruction on random registers and EXEC, and stores its results in the `number`th part
/// of the output.
fn harness(
    instruction: &Instruction,
    words: &[u32],
    number: usize,
    lanes: usize,
    random: &mut Random,
) -> String {
    let (exec, width) = if lanes == 64 { ("exec", 64) } else { ("exec_lo", 32) };
    let mut code = String::new();
    let inputs = (0..instruction.operands.len()).flat_map(|index| registers(instruction, index));
    for register in inputs.chain(["vcc_lo", "vcc_hi", "exec_lo", "exec_hi"].map(String::from)) {
        match register.as_bytes() {
            [b'v', b'0'..=b'9', ..] => {
                write!(code, "v_mov_b32 {register}, v{};", 2 + random.below(5))
            }
            _ => write!(code, "s_xor_b32 {register}, s2, {:#x};", random.awkward() as u32),
        }
        .unwrap();
    }
    for word in words {
        write!(code, ".long {word:#x};").unwrap();
    }
    write!(code, "s_mov_b32 s3, exec_lo; s_mov_b{width} {exec}, -1;").unwrap();
    code.push_str("v_mov_b32 v1, src_scc; v_xor_b32 v1, s3, v1;");
    let outputs = registers(instruction, 0).chain(registers(instruction, 1).take(1));
    for (register, slot) in
        ["v1".to_owned()].into_iter().chain(outputs).zip(number * RESULTS_PER_INSTRUCTION..)
    {
        write!(
            code,
            "v_mov_b32 v1, {register}; v_add_nc_u32 v7, {}, v0; global_store_dword v7, v1, s[6:7];",
            slot * 256
        )
        .unwrap();
    }
    code
}

/// NaNs may differ in their payloads, as they do between GPUs.
fn agree(mnemonic: &str, a: u32, b: u32) -> bool {
    let halves_agree = |shift: u32| {
        let [a, b] = [a, b].map(|value| value >> shift & 0xffff);
        a == b || (a & 0x7fff).min(b & 0x7fff) > 0x7c00
    };
    a == b
        || mnemonic.contains("f16") && halves_agree(0) && halves_agree(16)
        || mnemonic.contains("f32") && f32::from_bits(a).is_nan() && f32::from_bits(b).is_nan()
}

#[test]
fn every_arithmetic_instruction_is_modelled_and_compiles_to_the_same_results() {
    for (lanes, host, share) in
        [(32, Vectors::detect(), 1), (64, Vectors::detect().min(Vectors::Avx2), 5)]
    {
        let processor = Processor::named("gfx1030").unwrap();
        let sample = sample_instructions(processor, lanes, 150_000, is_arithmetic);
        assert!(sample.len() > 700, "only {} mnemonics", sample.len());
        let sample: Vec<_> = sample.into_values().step_by(share).collect();
        let mut random = Random(7);
        let body = |batch: &[(Instruction, Vec<u32>)]| {
            let start = "s_load_dwordx4 s[4:7], s[0:1]; v_lshlrev_b32 v1, 5, v0;
                v_lshlrev_b32 v0, 2, v0; s_waitcnt 0;
                global_load_dwordx4 v[2:5], v1, s[4:5];
                global_load_dword v6, v1, s[4:5] offset:16; s_waitcnt 0;";
            let each = batch
                .iter()
                .enumerate()
                .map(|(number, (found, words))| harness(found, words, number, lanes, &mut random));
            start.to_owned() + &each.collect::<String>()
        };
        let code = CodeObject::assemble(
            processor.name,
            lanes,
            &sample.chunks(32).map(body).collect::<Vec<_>>(),
        );
        let input: Vec<u64> = (0..256).map(|_| random.awkward()).collect();
        let mut bench = Bench::new(&code);
        bench.core.host = host;
        for (number, batch) in sample.chunks(32).enumerate() {
            let count = batch.len() * RESULTS_PER_INSTRUCTION * 64;
            let [interpreted, compiled] = [false, true].map(|compiles| {
                let arguments = [bench.buffer(&input), bench.buffer(&vec![0_u32; count])];
                bench.compiles = compiles;
                bench
                    .run(&format!("k{number}"), 64, &arguments)
                    .unwrap_or_else(|fault| panic!("{fault}"));
                bench.read::<u32>(arguments[1], count)
            });
            for (index, (&a, &b)) in interpreted.iter().zip(&compiled).enumerate() {
                let instruction = &batch[index / 64 / RESULTS_PER_INSTRUCTION].0;
                let is_nan = |results: &[u32]| {
                    results
                        .get(index + 64 * (index / 64 % 2))
                        .is_some_and(|high| high << 1 >= 0xffe0_0000)
                };
                let wide_nans = instruction.mnemonic().contains("f64")
                    && is_nan(&interpreted)
                    && is_nan(&compiled);
                assert!(
                    wide_nans || agree(instruction.mnemonic(), a, b),
                    "{}: {a:#x} or {b:#x} at {index}",
                    instruction.text
                );
            }
        }
    }
}

#[test]
fn junk_is_refused_or_run_but_never_crashes() {
    let is_straight = |found: &Instruction| {
        !["branch", "pc_", "call"].iter().any(|jump| found.text.contains(jump))
    };
    for (processor, lanes) in FAMILIES {
        let sample =
            sample_instructions(Processor::named(processor).unwrap(), lanes, 40_000, is_straight);
        let body = |(_, words): &(Instruction, Vec<u32>)| {
            words.iter().map(|word| format!(".long {word};")).collect::<String>()
        };
        // Each is run from its own entry, so that a fault hides no other.
        let bodies: Vec<_> =
            sample.values().map(|found| format!(".p2align 8; {} s_endpgm;", body(found))).collect();
        let code = CodeObject::assemble(processor, lanes, &[bodies.concat()]);
        let mut bench = Bench::new(&code);
        let mut dispatch = bench.dispatch("k0", 40, &[]);
        let address = dispatch.kernel_object;
        let mut descriptor = bench.read::<u64>(dispatch.kernel_object, 8);
        let entry = address.wrapping_add(descriptor[2]);
        for (mnemonic, number) in sample.keys().zip(0..) {
            dispatch.kernel_object = 0x1000 + 64 * number;
            descriptor[2] = entry + 256 * number - dispatch.kernel_object;
            bench.map_at(dispatch.kernel_object, &descriptor, false);
            if let Err(Fault { kind: FaultKind::Unmodelled(text), .. }) = bench.submit(&dispatch) {
                assert!(text.starts_with(mnemonic), "{mnemonic}: {text}");
            }
        }
    }
}

/// Where each of 128 work-items goes in a table of 2048 elements, or `u32::MAX` for nowhere.
fn places(random: &mut Random) -> Vec<u32> {
    let row = [8, 16, 32, 64][random.below(4)];
    let step = [0, 1, 1, 1, 2, 3][random.below(6)];
    let spacing = random.below(100);
    let start = [0, 2047 - (127 / row * spacing + (row - 1) * step)][random.below(2)];
    let skips = [0, random.awkward()][random.below(2)];
    let scatters = random.below(4) == 0;
    let place = |item: usize| match (skips >> (item % 64) & 1, scatters) {
        (1, _) => u32::MAX,
        (_, true) => (item * 389 % 2048) as u32,
        _ => (start + item / row * spacing + item % row * step) as u32,
    };
    (0..128).map(place).collect()
}

#[test]
fn accesses_of_any_shape_are_right_whatever_shape_they_were_compiled_for() {
    let types = [("uchar", 1), ("ushort", 2), ("uint", 4), ("ulong", 8), ("uint4", 16)];
    let kernel = |(ty, _): (&str, usize)| {
        format!(
            "kernel void {ty}_(global int *places, global {ty} *table,
                               global {ty} *out, global {ty} *scattered) {{
                local {ty} shared[2048]; {ty} own[16];
                for (uint i = LID; i < 2048; i += 64) shared[i] = 0;
                for (uint i = 0; i < 16; i++) own[i] = table[i];
                BARRIER;
                int place = places[GID];
                if (place >= 0)
                    scattered[place] = shared[place] = table[place],
                    own[place % 16] += table[place];
                BARRIER;
                if (place >= 0) out[GID] = shared[place] ^ own[place % 16];
            }}"
        )
    };
    let mut random = Random(3);
    let table: Vec<u8> = (0..2048 * 16).map(|_| random.next() as u8).collect();
    for (lanes, host) in [
        (32, Vectors::detect()),
        (64, Vectors::detect()),
        (32, Vectors::detect().min(Vectors::Avx2)),
    ] {
        let code = CodeObject::compile("gfx1030", lanes, &[], &types.map(kernel).concat());
        for (ty, size) in types.repeat(3) {
            let mut bench = Bench::new(&code);
            bench.core.host = host;
            let table = &table[..2048 * size];
            let table_address = bench.buffer(table);
            let first = places(&mut random);
            for round in 0..12 {
                let places = if round < 3 { first.clone() } else { places(&mut random) };
                let [out, scattered] =
                    [128, 2048].map(|count| bench.buffer(&vec![0_u8; count * size]));
                let arguments = [bench.buffer(&places), table_address, out, scattered];
                bench.compiles = round >= 2;
                bench.run(&format!("{ty}_"), 128, &arguments).unwrap();
                let mut expected_out = vec![0; 128 * size];
                let mut expected_scattered = vec![0; 2048 * size];
                for (item, place) in places
                    .iter()
                    .map(|&place| place as usize)
                    .enumerate()
                    .filter(|(_, place)| *place < 2048)
                {
                    expected_scattered[place * size..][..size]
                        .copy_from_slice(&table[place * size..][..size]);
                    let unit = if size == 16 { 4 } else { size };
                    for start in (0..size).step_by(unit) {
                        let [own, far] = [place % 16, place].map(|place| {
                            table[place * size + start..][..unit]
                                .iter()
                                .rev()
                                .fold(0, |value, &byte| value << 8 | u64::from(byte))
                        });
                        expected_out[item * size + start..][..unit]
                            .copy_from_slice(&(own.wrapping_add(far) ^ far).to_le_bytes()[..unit]);
                    }
                }
                let is_right = bench.read::<u8>(out, 128 * size) == expected_out
                    && bench.read::<u8>(scattered, 2048 * size) == expected_scattered;
                assert!(is_right, "{ty} on {host:?}, round {round}: {places:?} after {first:?}");
            }
        }
    }
}

#[test]
fn compiled_atomics_in_local_memory_match_the_interpreter() {
    let operations = [
        "add_rtn_u32",
        "sub_rtn_u32",
        "and_rtn_b32",
        "or_rtn_b32",
        "xor_rtn_b32",
        "min_rtn_i32",
        "min_rtn_u32",
        "max_rtn_i32",
        "max_rtn_u32",
    ];
    // The random bits choose EXEC, the operand and the address, which may be out of range.
    let atomic = |operation| {
        format!(
            "ds_{operation} v5, v3, v2; s_waitcnt 0; v_mad_u32_u24 v4, v4, 3, v5; v_add_nc_u32 v2, v2, v5;"
        )
    };
    let body = |reach: u32, exec: &str| {
        format!(
            "s_load_dwordx4 s[4:7], s[0:1]; v_lshlrev_b32 v1, 2, v0; s_waitcnt 0;
            global_load_dword v2, v1, s[4:5]; s_load_dwordx2 s[8:9], s[4:5]; s_waitcnt 0;
            ds_write_b32 v1, v2; v_and_b32 v3, {reach}, v2; v_mov_b32 v4, 0;
            s_mov_b64 s[10:11], exec; s_and_b64 exec, exec, {exec}; {}
            s_mov_b64 exec, s[10:11]; ds_read_b32 v5, v1; s_waitcnt 0; v_xor_b32 v4, v4, v5;
            global_store_dword v1, v4, s[6:7]",
            operations.map(atomic).concat()
        )
    };
    let bodies = [body(0x3c, "-1"), body(0x7c, "s[8:9]"), body(0x101c, "s[8:9]")];
    let mut random = Random(13);
    for (lanes, host) in [(32, Vectors::detect()), (64, Vectors::detect().min(Vectors::Avx2))] {
        let code = CodeObject::assemble("gfx1030", lanes, &bodies);
        let mut bench = Bench::new(&code);
        bench.core.host = host;
        let input: Vec<u32> = (0..64).map(|_| random.next() as u32).collect();
        for kernel in ["k0", "k1", "k2"] {
            let [interpreted, compiled] = [false, true].map(|compiles| {
                bench.compiles = compiles;
                bench.map::<u32, u32>(kernel, &input, lanes)
            });
            assert_eq!(interpreted, compiled, "{kernel} in waves of {lanes}");
        }
    }
}

/// Statements on the variables `v[0]` to `v[5]` and `w`, with branches and loops that diverge.
fn statements(random: &mut Random, depth: u32) -> String {
    let statement = |_| {
        let [a, b, c] = [(); 3].map(|()| format!("v[{}]", random.below(6)));
        let operator = ["+", "-", "*", "^", "|", "&"][random.below(6)];
        let bit = 1 << random.below(5);
        let mut inner = || statements(&mut Random(random.next()), depth.saturating_sub(1));
        let (first, second) = if depth > 0 { (inner(), inner()) } else { Default::default() };
        match random.below(if depth > 0 { 9 } else { 5 }) {
            0 | 1 => format!("{a} = ({b} {operator} {c}) + GID;"),
            2 => format!("w = w * 3 {operator} (ulong){b} << ({c} & 63), {a} ^= w >> 29;"),
            3 => format!("{a} += in[{b} % 256];"),
            4 => format!("d = d * 0.5 + {b} % 1024, {a} += (uint)d;"),
            5 => format!("if ({a} & {bit}) {{ {first} }} else {{ {second} }}"),
            6 => format!("if ((GROUP + {bit}) % 3 && {a} > {b}) {{ {first} }}"),
            _ => format!(
                "for (uint i = {a} % 5; i > 0; i--) {{ {first} if ({b} & {bit}) break; {second} }}"
            ),
        }
    };
    (0..3).map(statement).collect()
}

#[test]
fn divergent_programs_give_one_result_however_they_are_built_and_run() {
    let mut random = Random(11);
    let kernel = |number| {
        format!(
            "kernel void k{number}(global uint *in, global uint *out) {{
                uint v[6] = {{in[GID], GID, in[GROUP], 3, in[255 - GID], LID}};
                ulong w = GID; double d = 1;
                {}
                out[GID] = v[0] + 3 * v[1] + 5 * v[2] + 7 * v[3] + 11 * v[4] + 13 * v[5]
                    + (w >> 20) + (uint)d;
            }}",
            statements(&mut random, 2)
        )
    };
    let source: String = (0..4).map(kernel).collect();
    let input: Vec<u32> = (0..256).map(|_| random.next() as u32).collect();
    let results = |processor, lanes, level, compiles| {
        let code = CodeObject::compile(processor, lanes, &[level], &source);
        let mut bench = Bench::new(&code);
        let mut all = || {
            (0..4)
                .map(|number| bench.map(&format!("k{number}"), &input, 250))
                .collect::<Vec<Vec<u32>>>()
        };
        let interpreted = all();
        bench.compiles = compiles;
        for (number, expected) in interpreted.iter().enumerate() {
            assert_eq!(
                &bench.map::<u32, u32>(&format!("k{number}"), &input, 250),
                expected,
                "compiled k{number}"
            );
        }
        interpreted
    };
    let plain = results("gfx1030", 32, "-O0", false);
    for (processor, lanes) in FAMILIES {
        assert_eq!(
            results(processor, lanes, "-O2", matches!(processor, "gfx1030" | "gfx1201")),
            plain,
            "{processor}"
        );
    }
}
