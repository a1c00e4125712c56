//! Images and formatted buffers, with descriptors that are written out for each generation.

use super::bench::{Bench, CodeObject};
use crate::Generation::{self, *};

const PROCESSORS: [(&str, usize); 6] = [
    ("gfx803", 64),
    ("gfx906", 64),
    ("gfx1030", 32),
    ("gfx1030", 64),
    ("gfx1100", 32),
    ("gfx1201", 32),
];

/// Each kernel gets an image, a sampler and a buffer, and one vector for each work-item.
const SOURCE: &str = r#"
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define VECTOR(T, N) typedef T T##N __attribute__((ext_vector_type(N)));
VECTOR(uint, 8) VECTOR(float, 4) VECTOR(half, 4)
#define NAMED(name) __asm("llvm.amdgcn." name)
#define SAMPLER uint8, uint4, bool, int, int
float4 load(int, int, int, int, uint8, int, int) NAMED("image.load.2darray.v4f32.i32.v8i32");
half4 load16(int, int, int, int, uint8, int, int) NAMED("image.load.2darray.v4f16.i32.v8i32");
void store(float4, int, int, int, int, uint8, int, int)
    NAMED("image.store.2darray.v4f32.i32.v8i32");
void store16(half4, int, int, int, int, uint8, int, int)
    NAMED("image.store.2darray.v4f16.i32.v8i32");
float4 sample(int, float, float, float, SAMPLER)
    NAMED("image.sample.lz.2darray.v4f32.f32.v8i32.v4i32");
float4 size(int, int, uint8, int, int) NAMED("image.getresinfo.2darray.v4f32.i32.v8i32");
float4 fetch(uint4, int, int, int, int) NAMED("struct.buffer.load.format.v4f32");
void put16(half4, uint4, int, int, int, int) NAMED("struct.buffer.store.format.v4f16");
#define KERNEL(name, ...) kernel void name(constant uint16 *d, global float4 *data) { \
    uint8 image = d->lo; uint4 sampler = d->hi.lo, buffer = d->hi.hi; \
    float4 v = data[GID]; __VA_ARGS__; data[GID] = v; }
#define AT 15, GID % 4, GID / 4 % 4, GID / 16, image, 0, 0
#define TO(type, value) __builtin_convertvector(value, type)
KERNEL(loads, v = load(AT))
KERNEL(loads16, v = TO(float4, load16(AT)))
KERNEL(stores, store(v, AT))
KERNEL(stores16, store16(TO(half4, v), AT))
KERNEL(samples, v = sample(15, v.z, v.y, v.x, image, sampler, false, 0, 0))
KERNEL(sizes, v = size(15, 0, image, 0, 0))
KERNEL(fetches, v = fetch(buffer, GID, 0, 0, 0))
KERNEL(puts16, put16(TO(half4, v), buffer, GID, 0, 0, 0))
"#;

/// DATA_FORMAT and NUM_FORMAT, then FORMAT on gfx10 and from gfx11 on.
type FormatCodes = [u32; 4];
const UNORM8: FormatCodes = [10, 0, 56, 42];
const SRGB8: FormatCodes = [10, 9, 130, 66];
const FLOAT: FormatCodes = [4, 7, 22, 22];

const RGBA: u32 = 0o7654;
const BGRA: u32 = 0o7456;
const RED: u32 = 0o1004;

/// The image has two layers of 4 × 3 texels, each of four bytes. Its rows are 256 bytes apart.
fn image(generation: Generation, address: u64, codes: FormatCodes, swizzle: u32) -> [u32; 8] {
    let [data, number, gfx10, gfx11] = codes;
    let [format, size, tiling, depth, layers] = match generation {
        Gfx8 => [data << 20 | number << 26, 3 | 2 << 14, 8 << 20, 1 | 63 << 13, 1 << 13],
        Gfx9 => [data << 20 | number << 26, 3 | 2 << 14, 0, 1 | 63 << 13, 0],
        Gfx10 => [gfx10 << 20 | 3 << 30, 2 << 14, 0, 1, 0],
        Gfx11 => [gfx11 << 20 | 3 << 30, 2 << 14, 0, 1, 0],
        Gfx12 => [gfx11 << 17 | 3 << 30, 2 << 14, 0, 1, 0],
    };
    let (low, high) = ((address >> 8) as u32, (address >> 40) as u32);
    [low, high | format, size, swizzle | tiling | 13 << 28, depth, layers, 0, 0]
}

struct Unit<'a> {
    bench: Bench<'a>,
    generation: Generation,
    /// The image, the sampler and the buffer.
    descriptors: [u32; 16],
    address: u64,
}

impl Unit<'_> {
    /// Makes an image whose texel at (x, y, layer) holds `texel(x + 4 * y + 16 * layer)`.
    fn fill(&mut self, codes: FormatCodes, swizzle: u32, texel: fn(u32) -> u32) {
        let mut memory = [0; 6 * 64];
        for item in (0..32).filter(|&item| is_inside(item)) {
            memory[self.index(item)] = texel(item as u32);
        }
        self.address = self.bench.buffer(&memory);
        self.descriptors[..8].copy_from_slice(&image(
            self.generation,
            self.address,
            codes,
            swizzle,
        ));
    }

    fn index(&self, item: usize) -> usize {
        let row = if self.generation == Gfx12 { 32 } else { 64 };
        item % 4 + item / 4 % 4 * row + item / 16 * 3 * 64
    }

    fn run(&mut self, kernel: &str, input: &[[f32; 4]]) -> Result<Vec<[f32; 4]>, String> {
        let arguments = [self.bench.buffer(&self.descriptors), self.bench.buffer(input)];
        self.bench.run(kernel, input.len(), &arguments).map_err(|fault| fault.to_string())?;
        Ok(self.bench.read(arguments[1], input.len()))
    }

    fn read(&mut self, kernel: &str) -> Vec<[f32; 4]> {
        self.run(kernel, &[[9.0; 4]; 48]).unwrap()
    }
}

fn is_inside(item: usize) -> bool {
    item < 32 && item / 4 % 4 < 3
}

fn unorm(bytes: [u8; 4]) -> [f32; 4] {
    bytes.map(|byte| f32::from(byte) / 255.0)
}

fn colour(item: usize) -> [u8; 4] {
    [item as u8, 100, 200, 255]
}

fn loads_convert_and_swizzle(unit: &mut Unit) {
    unit.fill(UNORM8, BGRA, |item| item << 16 | 0xff00_64c8);
    let expected = (0..48).map(|item| if is_inside(item) { unorm(colour(item)) } else { [0.0; 4] });
    assert_eq!(unit.read("loads"), expected.clone().collect::<Vec<_>>());
    let halves = expected.map(|texel| texel.map(|value| half::f16::from_f32(value).to_f32()));
    assert_eq!(unit.read("loads16"), halves.collect::<Vec<_>>());
    assert_eq!(unit.read("sizes")[0].map(f32::to_bits), [4, 3, 2, 1]);
    unit.fill(SRGB8, RGBA, |_| 0x33ff_bc00);
    let [red, green, blue, alpha] = unit.read("loads")[0];
    assert_eq!([red, blue, alpha], [0.0, 1.0, 0.2]);
    assert!((green - 0.502_886).abs() < 1e-6);
}

fn stores_stay_inside(unit: &mut Unit) {
    let colours: Vec<_> = (0..48).map(|item| unorm(colour(item))).collect();
    for kernel in ["stores", "stores16"] {
        unit.fill(UNORM8, BGRA, |_| 0);
        unit.run(kernel, &colours).unwrap();
        let mut expected = vec![0; 6 * 64];
        for item in (0..32).filter(|&item| is_inside(item)) {
            expected[unit.index(item)] = (item as u32) << 16 | 0xff00_64c8;
        }
        assert_eq!(unit.bench.read::<u32>(unit.address, 6 * 64), expected);
    }
    let linear = unit.read("loads");
    unit.fill(UNORM8, BGRA, |_| 0);
    unit.descriptors[3] |= 1 << 20;
    unit.run("stores", &colours).unwrap();
    assert_eq!(unit.read("loads"), linear);
    assert_ne!(unit.bench.read::<u32>(unit.address, 1), [0xff00_64c8], "the layout is linear");
}

fn samplers_address_and_filter(unit: &mut Unit) {
    const UNNORMALIZED: u32 = 1 << 15;
    const TRUNCATES: u32 = 1 << 27;
    unit.fill(FLOAT, RED, |item| (item as f32 + 1.0).to_bits());
    // The sampler's first word, whether it blends, the coordinates and the result.
    let cases = [
        (0, false, [1.3, 0.0, 0.0], 2.0),
        (1, false, [1.3, 0.0, 0.0], 3.0),
        (2, false, [1.3, 0.0, 0.6], 20.0),
        (3, false, [-0.3, 0.0, 7.0], 18.0),
        (4, false, [1.3, 0.0, 0.0], 4.0),
        (6, false, [1.3, 0.0, 0.0], 0.0),
        (7, false, [-0.3, 0.0, 0.0], 2.0),
        (UNNORMALIZED, false, [0.999, 1.0, 0.0], 6.0),
        (UNNORMALIZED | TRUNCATES, false, [0.999, 1.0, 0.0], 5.0),
        (UNNORMALIZED, true, [1.0, 1.0, 0.0], 3.5),
        (UNNORMALIZED, true, [0.6, 0.5, 0.0], 1.0 + 26.0 / 256.0),
        (0, true, [0.0, 0.5, 0.0], 6.5),
        (4, true, [9.0, 0.5, 0.0], 4.0),
        (6 | UNNORMALIZED, true, [0.25, 0.5, 0.0], 0.75),
    ];
    for (word, blends, [x, y, layer], red) in cases {
        unit.descriptors[8..12].copy_from_slice(&[word, 0, u32::from(blends) * (5 << 20), 0]);
        let found = unit.run("samples", &[[layer, y, x, 0.0]]).unwrap();
        assert_eq!(found, [[red, 0.0, 0.0, 1.0]], "{word:#x} at {x}, {y}");
    }
}

fn buffers_convert(unit: &mut Unit) {
    let address = unit.bench.buffer(&[0_u32; 48]);
    let (records, format) = match unit.generation {
        Gfx8 => (160, UNORM8[0] << 15),
        Gfx9 => (40, UNORM8[0] << 15),
        Gfx10 => (40, UNORM8[2] << 12),
        _ => (40, UNORM8[3] << 12),
    };
    let words = [address as u32, (address >> 32) as u32 | 4 << 16, records, format | RGBA];
    unit.descriptors[12..].copy_from_slice(&words);
    unit.run("puts16", &(0..48).map(|item| unorm(colour(item))).collect::<Vec<_>>()).unwrap();
    let expected: Vec<_> =
        (0..48).map(|item| if item < 40 { colour(item) } else { [0; 4] }).collect();
    assert_eq!(unit.bench.read::<[u8; 4]>(address, 48), expected);
    assert_eq!(unit.read("fetches"), expected.into_iter().map(unorm).collect::<Vec<_>>());
}

fn bad_descriptors_are_named(unit: &mut Unit) {
    let cases = [
        (0, 1 << 30, "read from unmapped address"),
        (3, 1 << 16, "an image with mipmaps"),
        (3, 1 << 29, "an image descriptor of type 15"),
    ];
    for (word, bits, message) in cases {
        unit.fill(FLOAT, RED, |_| 0);
        unit.descriptors[word] ^= bits;
        let fault = unit.run("loads", &[[0.0; 4]]).unwrap_err();
        assert!(fault.contains(message), "{fault}");
    }
    unit.fill([0; 4], RED, |_| 0);
    let fault = unit.run("loads", &[[0.0; 4]]).unwrap_err();
    assert!(fault.contains("does not model `image_load") && fault.contains("format 0"), "{fault}");
}

#[test]
fn texture_units_work_in_both_tiers() {
    for (processor, lanes) in PROCESSORS {
        let code = CodeObject::compile(processor, lanes, &[], SOURCE);
        for (compiles, strict) in [(false, true), (true, false)] {
            println!("{processor}, compiled: {compiles}");
            let mut bench = Bench::new(&code);
            (bench.compiles, bench.strict) = (compiles, strict);
            let generation = code.processor.generation;
            let mut unit = Unit { bench, generation, descriptors: [0; 16], address: 0 };
            loads_convert_and_swizzle(&mut unit);
            stores_stay_inside(&mut unit);
            samplers_address_and_filter(&mut unit);
            buffers_convert(&mut unit);
            bad_descriptors_are_named(&mut unit);
        }
    }
}

#[test]
fn a_sample_needs_its_own_wait() {
    let sample = "image_sample_lz v[4:7], [v2, v0], s[8:15], s[4:7] dmask:15 dim:SQ_RSRC_IMG_2D";
    for (processor, wrong_wait, counter) in
        [("gfx1030", "s_waitcnt lgkmcnt(0)", "vmcnt"), ("gfx1201", "s_wait_loadcnt 0", "samplecnt")]
    {
        let body = format!("s_mov_b32 exec_lo, 0; {sample}; {wrong_wait}; v_mov_b32 v0, v7");
        let code = CodeObject::assemble(processor, 32, &[body]);
        let mut bench = Bench::new(&code);
        bench.strict = true;
        let fault = bench.run("k0", 32, &[]).unwrap_err().to_string();
        assert!(fault.contains(&format!("uses v7 before a wait on {counter}")), "{fault}");
    }
}
