//! A kernel for each guard, with its input and the right output. `main.rs` defines the macros
//! `ALL`, `OWN`, `OUT` and `KERNEL` that they use.

use Text::{Body, Ir, Program};

pub enum Text {
    /// The statements of the kernel.
    Body(&'static str),
    /// A whole program in OpenCL C.
    Program(&'static str),
    /// A whole program in LLVM IR.
    Ir(&'static str),
}

pub struct Case {
    pub guard: &'static str,
    pub text: Text,
    /// The first words of `in`. The rest are zero.
    pub input: &'static [u32],
    /// The first words of `out`.
    pub expected: &'static [u32],
    pub gpu: &'static str,
    pub options: &'static str,
    pub items: usize,
}

const fn case(
    guard: &'static str,
    text: Text,
    input: &'static [u32],
    expected: &'static [u32],
) -> Case {
    Case { guard, text, input, expected, gpu: "gfx1030", options: "", items: 1 }
}

impl Case {
    const fn on(self, gpu: &'static str) -> Self {
        Self { gpu, ..self }
    }

    const fn options(self, options: &'static str) -> Self {
        Self { options, ..self }
    }

    const fn items(self, items: usize) -> Self {
        Self { items, ..self }
    }
}

const SIGN: u32 = 1 << 31;
const ONE: u32 = 1f32.to_bits();
const NAN: u32 = f32::NAN.to_bits();

pub const CASES: &[Case] = &[
    case(
        "union-padding",
        Program(
            "typedef union { uint3 three; uint four[4]; } Quad;
            Quad count_from(uint n) { return (Quad){.four = {n, n + 1, n + 2, n + 3}}; }
            KERNEL { out[0] = count_from(in[0]).four[3]; }",
        ),
        &[10],
        &[13],
    ),
    case(
        "parameter-address",
        Program(
            "int is_at(int n, private int *p) { return &n == p; }
            KERNEL { int n; out[0] = 5 + is_at(in[0], &n); }",
        ),
        &[],
        &[5],
    )
    .options("-cl-std=CL2.0"),
    case(
        "block-parentheses",
        Body("uint (^next)(uint) = ^(uint n) { return n + 1; }; out[0] = (next)(in[0]);"),
        &[4],
        &[5],
    )
    .options("-cl-std=CL2.0"),
    case("null-queue", Body("out[0] = 1 + (get_default_queue() == CLK_NULL_QUEUE);"), &[], &[2])
        .options("-cl-std=CL2.0"),
    case(
        "chosen-pointer",
        Body(
            "local uint shared; uint own = 3; void *any = &own; shared = 5;
            void *first = in[0] ? any : &shared, *second = in[1] ? any : &shared;
            out[0] = *(uint *)first * 10 + *(uint *)second + 100 * *(uint *)(in[0] ? out : any);",
        ),
        &[0, 1],
        &[353],
    )
    .options("-cl-std=CL2.0"),
    case(
        "counter-width",
        Body("out[0] = 1 + (__builtin_readcyclecounter() < ALL(ulong, 0));"),
        &[],
        &[1],
    ),
    case(
        "division",
        Body("uint quotient = in[0] / in[1]; out[0] = in[1] ? quotient : 9;"),
        &[7, 0],
        &[9],
    ),
    case("division", Body("out[0] = OWN(short, 0) / OWN(short, 1);"), &[0xffff_8000], &[0x8000]),
    case(
        "lockstep",
        Body(
            "local uint shared[32];
            uint id = get_local_id(0), sum = id;
            for (uint step = 1; step < 32; step *= 2) {
                shared[id] = sum;
                sum += shared[id ^ step];
            }
            out[id] = sum;",
        ),
        &[],
        &[31 * 32 / 2; 32],
    )
    .items(32),
    case(
        "lockstep",
        Body(
            "local uint shared;
            uint id = get_local_id(0), sum = OWN(uint, 1);
            for (uint turn = 0; turn < in[0]; turn++) {
                if (id == turn) shared = sum;
                sum += shared;
            }
            out[id] = sum;",
        ),
        &[3, 1, 4, 7, 10],
        &[20, 23, 26, 29],
    )
    .items(32),
    case(
        "conversion",
        Body("out[0] = convert_uchar(ALL(float, 0));"),
        &[400f32.to_bits()],
        &[400 % 256],
    ),
    case(
        "shift",
        Ir("define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in) {
              %n = load i32, ptr addrspace(1) %in
              %count = or i32 %n, 32
              %shifted = shl i32 %n, %count
              %odd = or i32 %shifted, 1
              %bit = and i32 %odd, 1
              store i32 %bit, ptr addrspace(1) %out
              ret void
            }"),
        &[3],
        &[1],
    ),
    case(
        "unset-variable",
        Body(
            "uint ticket;
            if (get_local_id(0) == 0) ticket = atomic_inc(out);
            out[1] = work_group_broadcast(ticket, 0);",
        ),
        &[],
        &[1, 0],
    )
    .options("-cl-std=CL2.0")
    .items(4),
    case(
        "infinity",
        Program(
            "float hit(float t) { if (t < 0) return INFINITY; return t; }
            KERNEL { out[0] = hit(ALL(float, 0)) < 1e30f ? 1 : 2; }",
        ),
        &[SIGN | ONE],
        &[2],
    )
    .options("-cl-fast-relaxed-math"),
    case(
        "own-function",
        Program(
            "__attribute__((overloadable)) float mad(float a, float b, float c) {
                return a - b - c;
            }
            KERNEL { out[0] = mad((float)in[0], (float)in[1], (float)in[2]); }",
        ),
        &[9, 3, 2],
        &[4],
    ),
    case(
        "half-overflow",
        Body("OUT(float, 0) = (half)(in[0] & 0xff0000);"),
        &[0x20000],
        &[f32::INFINITY.to_bits()],
    ),
    case("power", Body("out[0] = isnan(powr(ALL(float, 0), 2.0f));"), &[SIGN | ONE], &[1]),
    case(
        "aperture",
        Program(
            "__attribute__((noinline)) uint is_local(const uint *p) { return to_local(p) != 0; }
            KERNEL {
                local uint shared;
                out[0] = is_local(in[0] ? (uint *)&shared : (uint *)out);
            }",
        ),
        &[1],
        &[1],
    )
    .on("gfx803")
    .options("-cl-std=CL2.0"),
    case(
        "division-24",
        Body(
            "for (uint top = 0xffff00; top <= 0xffffff; top++)
                for (uint sides = 1; sides < 64; sides++) {
                    uint word = (top << 8) + OWN(uint, 0), limit = sides + OWN(uint, 0);
                    out[0] |= (word >> 8) % (limit & 63) >= sides;
                }
            out[1] = 1;",
        ),
        &[],
        &[0, 1],
    ),
    case(
        "recast-select",
        Body(
            "out[0] = as_uint(OWN(ushort2, 0) < OWN(ushort2, 1)
                ? (ushort2)0xff00 : (ushort2)0) >> 30;",
        ),
        &[0, 0x1_0000],
        &[3],
    ),
    case(
        "masked-id",
        Program(
            "__attribute__((reqd_work_group_size(128, 1, 1))) KERNEL {
                uint id = get_local_id(0);
                out[127 - id] = in[id & (id + in[1]) << 6];
            }",
        ),
        &[7],
        &[0, 7, 0, 7],
    )
    .items(128),
    case(
        "loop-entries",
        Body(
            "uint x = OWN(uint, 0), n = 1, steps = 0;
            if (x & 1) goto third;
            first: n += n;
            second: steps++;
            if (n & x & 0xf0 && steps < 9) goto first;
            third: n = (x >> 4) * (x >> 4);
            if (x & 2 && steps < 2) goto second;
            out[0] = steps;",
        ),
        &[0x73],
        &[4],
    ),
    case(
        "back-edges",
        Body(
            "in += 4 * get_local_id(0);
            float4 v = ALL(float4, 0);
            int jumps = 12;
            if (ALL(float, 3) == 0 && jumps-- > 0) goto test;
            flip: v = -v;
            if (ALL(half, 2) > 0 && jumps-- > 0) goto test;
            test: if (ALL(float, 2) < 0 && jumps-- > 0) goto flip;
            if (!(ALL(double, 1) < 0) && jumps-- > 0) goto test;
            OUT(float4, get_local_id(0)) = v;",
        ),
        &[SIGN | ONE, SIGN | ONE, 0, 0x3c00, 0x3c00, ONE, SIGN | ONE, SIGN | ONE],
        &[ONE],
    )
    .items(2),
    case(
        "hoisting",
        Ir("define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in) {
              %id = call i32 @llvm.amdgcn.workitem.id.x()
              %words = load <4 x i32>, ptr addrspace(1) %in
              %is_zero = icmp eq i32 %id, 0
              %is_one = icmp eq i32 %id, 1
              %is_two = icmp eq i32 %id, 2
              br i1 %is_zero, label %left, label %right
            right:
              br i1 %is_one, label %middle, label %last
            left:
              %x = extractelement <4 x i32> %words, i32 0
              br i1 %is_two, label %end, label %middle
            middle:
              %y = extractelement <4 x i32> %words, i32 1
              br label %end
            last:
              %z = extractelement <4 x i32> %words, i32 2
              br label %end
            end:
              %word = phi i32 [%x, %left], [%y, %middle], [%z, %last]
              %place = getelementptr i32, ptr addrspace(1) %out, i32 %id
              store i32 %word, ptr addrspace(1) %place
              ret void
            }"),
        &[10, 20, 30],
        &[20, 20, 30],
    )
    .options("-cl-opt-disable")
    .items(3),
    case(
        "multiply-24",
        Body("OUT(ulong, 0) = (ulong)(OWN(uint, 0) & 0xffffff) * 1000003 + OWN(uint, 1);"),
        &[0xff00_0001, 2],
        &[1000005, 0],
    ),
    case(
        "zero-minus",
        Body("OUT(float, 0) = 1 / (0 - OWN(float, 0));"),
        &[0],
        &[f32::INFINITY.to_bits()],
    ),
    case(
        "half-product",
        Body("vstore_half(OWN(float, 0) * OWN(float, 1), 0, (global half *)out);"),
        &[SIGN, ONE],
        &[0x8000],
    ),
    case(
        "half-zero",
        Body("half2 pair = OWN(half2, 0); pair.x = -0.0h; OUT(half2, 0) = pair;"),
        &[0x3c00_3c00],
        &[0x3c00_8000],
    ),
    case(
        "half-sign",
        Body("OUT(half2, 0) = copysign(OWN(half2, 0), convert_half2(OWN(double2, 1)));"),
        &[0x3c00_3c00, 0, 0, 0, 0, 0x3ff0_8000, 0, 0xbff0_0000],
        &[0xbc00_3c00],
    )
    .on("gfx906"),
    case(
        "chosen-zero",
        Body("double2 x = ALL(double2, 0); OUT(float2, 0) = convert_float2(x < 0 ? x : 0);"),
        &[0, 0, 0, SIGN],
        &[0, 0],
    )
    .on("gfx942"),
    case(
        "sign-mask",
        Body(
            "uint2 n = convert_uint2(OWN(double2, 0));
            OUT(double2, 0) = convert_double2(n != 0 ? OWN(uint2, 1) & 0x7fffffff : n);",
        ),
        &[0, 0x3ff0_0000, SIGN | 1],
        &[0, 0x3ff0_0000, 0, 0],
    )
    .options("-O1"),
    case(
        "count-zeros",
        Body(
            "local ulong words[2];
            words[0] = in[0], words[1] = in[1];
            barrier(CLK_LOCAL_MEM_FENCE);
            out[0] = clz(words[in[2]]);",
        ),
        &[],
        &[64],
    )
    .on("gfx803"),
    case(
        "vector-index",
        Body(
            "uint a[16], id = get_local_id(0), kept = in[16 + id], at = in[0];
            for (int i = 0; i < 16; i++) a[i] = in[i] + id;
            for (uint i = 0; i < in[1]; i++) {
                a[at] ^= kept;
                if (at < 15) a[++at] = 0;
            }
            for (int i = 0; i < 16; i++) out[17 * id + i] = a[i];
            out[17 * id + 16] = kept;",
        ),
        &[15, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 77],
        &[15, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 77, 77],
    ),
    case(
        "byte-dot",
        Body(
            "uint product = (OWN(uint, 0) & 255) * (OWN(uint, 1) & 255);
            out[0] = (product + (product >> 8) + 1) >> 8;",
        ),
        &[255, 200],
        &[200],
    ),
    case(
        "half-dot",
        Body(
            "_Pragma(\"clang fp contract(fast)\") half2 a = OWN(half2, 0), b = OWN(half2, 1);
            OUT(float, 0) = (float)a.x * b.x + ((float)a.y * b.y + OWN(float, 2));",
        ),
        &[0, 0, 1],
        &[1],
    )
    .on("gfx906"),
    case(
        "byte-permute",
        Body("out[0] = OWN(uint, 0) << 8 | OWN(int, 1) >> 24;"),
        &[1, SIGN],
        &[0xffff_ff80],
    ),
    case(
        "carry",
        Body(
            "uint4 x = OWN(uint4, 0);
            uint sum = x.s0 + x.s1, total = sum + (x.s2 + x.s3 < x.s2);
            out[0] = total, out[1] = total < sum;",
        ),
        &[u32::MAX, 5],
        &[4, 0],
    ),
    case(
        "nan-select",
        Body(
            "float x = OWN(float, 0);
            OUT(float, 0) = x < 3.7f || x > 3.7f ? (float)(OWN(uint, 0) & 255) : 3.7f;",
        ),
        &[NAN],
        &[3.7f32.to_bits()],
    ),
    case(
        "negated-median",
        Body(
            "OUT(float, 0) =
                -__builtin_amdgcn_fmed3f(OWN(float, 0), OWN(float, 1), OWN(float, 2));",
        ),
        &[NAN, 2f32.to_bits(), 4f32.to_bits()],
        &[(-2f32).to_bits()],
    ),
    case(
        "vector-negation",
        Body(
            "float4 x = OWN(float4, 0), bounded = !(ALL(float4, 1) < x) ? x : 3.7f;
            OUT(float4, 0) = -(bounded == 0 ? x : bounded);",
        ),
        &[ONE, ONE, ONE, ONE, ONE, ONE, ONE, ONE],
        &[SIGN | ONE; 4],
    ),
    case(
        "divergent-phi",
        Body("out[get_local_id(0)] = sub_group_reduce_add((uchar)(OWN(uint, 0) + 1));"),
        &[1, 2, 3],
        &[70; 64],
    )
    .options("-cl-std=CL3.0 -mwavefrontsize64 -fglobal-isel")
    .items(64),
    case(
        "half-register",
        Body(
            "half signed_one = copysign(OWN(half, 2), ALL(half, 1));
            uint last = 0;
            for (uint count = OWN(uint, 0) % 6, i = 0; i < count && (last = i, true); i++) {}
            OUT(half, 0) = signed_one, out[1] = last;",
        ),
        &[SIGN, 0x3c00],
        &[0xbc00],
    )
    .on("gfx1100")
    .options("-O1 -mwavefrontsize64"),
    case(
        "loop-exit",
        Body(
            "int sum = 0;
            uint last = 0;
            for (uint count = OWN(uint, 0) % 6, i = 0; i < count && (last = i, true); i++)
                sum = (short)(OWN(uint, 0) + last + (sum != 0));
            out[get_local_id(0)] = last, OUT(half, 8 + get_local_id(0)) = sum;",
        ),
        &[3, 5],
        &[2, 4],
    )
    .on("gfx942")
    .items(2),
    case(
        "float-sign",
        Body("OUT(float2, 0) = fmax(as_float2((long)OWN(char, 0)), OWN(float2, 0));"),
        &[SIGN | ONE | 0xcd, ONE],
        &[SIGN | ONE | 0xcd, ONE],
    )
    .on("gfx942"),
    case(
        "indexed-read",
        Body(
            "int a[9];
            for (int i = 0; i < 9; i++) a[i] = ALL(int, i % 8);
            uint at = in[0] % 11;
            OUT(ushort, 0) = OWN(ushort, 0) * (ushort)(char)((at < 9 ? a[at] : 0) + 1);",
        ),
        &[2, 0, 20],
        &[42],
    )
    .on("gfx803"),
    case(
        "bit-test",
        Body(
            "ulong a[2] = {ALL(ulong, 0), ALL(ulong, 1)};
            a[in[6] & 1] = ALL(ulong, 2);
            OUT(ulong, 0) = a[0], OUT(ulong, 1) = a[1];",
        ),
        &[10, 0, 20, 0, 30, 0, 0],
        &[30, 0, 20, 0],
    )
    // That guard also hides this fault here.
    .options("-fno-guard=vector-index"),
    case(
        "short-shift",
        Body("OUT(short2, 0) = OWN(short2, 0) >> (short)8;"),
        &[0x0100_8000],
        &[0x0001_ff80],
    )
    .on("gfx803"),
    case(
        "saturation",
        Body("out[0] = add_sat(OWN(uint, 0), 1000u);"),
        &[u32::MAX - 1],
        &[u32::MAX],
    )
    .on("gfx803"),
    case(
        "branch-mask",
        Body(
            "uchar a[2];
            for (int i = 0; i < 2; i++) a[i] = ALL(uchar, i);
            short x = OWN(short, 0);
            if (x == 0) {
                ushort less = ALL(ushort, 3) < ALL(ushort, 1);
                x = (ushort)(x - less) ^ less;
                uint at = (uint)x % 4;
                if (at < 2) a[at] = 0;
            }
            OUT(short, 6 * get_global_id(0)) = x, OUT(uchar, 4 + 12 * get_global_id(0)) = a[0];",
        ),
        &[0x3f00_0000, 0x003e_ff49],
        &[0xfffe, 0],
    )
    .on("gfx1100")
    .options("-O1 -mwavefrontsize64"),
    case(
        "half-overflow",
        Body("OUT(float, 0) = (half)(float)(in[0] << 26);"),
        &[1],
        &[f32::INFINITY.to_bits()],
    ),
    case(
        "converted-zero",
        Body("OUT(half, 0) = rint((half)(!(OWN(float, 0) < 0) ? OWN(float, 0) : 0));"),
        &[SIGN],
        &[0x8000],
    ),
    case(
        "zero-bounds",
        Body("OUT(float2, 0) = fmin(fmax(OWN(float2, 0), 0.0f), -0.0f);"),
        &[ONE],
        &[SIGN],
    )
    .on("gfx906"),
    case(
        "all-ones",
        Body("OUT(ulong2, 0) = convert_ulong2(OWN(uint2, 0) | (uint2)(63, -1));"),
        &[],
        &[63, 0, u32::MAX, 0],
    )
    .on("gfx906"),
    case(
        "half-register",
        Body(
            "int n = ALL(float, 0) != 0 ? get_local_id(0) >> 8 : 0xf472499c;
            if (n) n = OWN(int, 1) * (char)(n >> 16);
            out[0] = n;",
        ),
        &[0, 2],
        &[2 * 0x72],
    )
    .on("gfx1100"),
    case(
        "all-ones",
        Body("OUT(ulong, 0) = ~(rotate((long)OWN(uchar, 0), 0L) | 1) | OWN(long, 0);"),
        &[0, 5],
        &[0xffff_fffe, u32::MAX],
    )
    .on("gfx1201"),
    case(
        "all-ones",
        Body(
            "int2 low = convert_int2((OWN(ulong2, 0) << 8) / (ulong2)(16, 1));
            OUT(int2, 0) = OWN(int2, 0) | ~(low & 255);",
        ),
        &[0, 5],
        &[u32::MAX; 2],
    )
    .on("gfx1201"),
    case(
        "half-register",
        Body("OUT(half, 0) = trunc(copysign(0.0h, (half)ALL(double, 0)));"),
        &[0, 0xbff0_0000],
        &[0x8000],
    )
    .on("gfx1100"),
    case(
        "byte-select",
        Body(
            "char4 x = OWN(char4, 0);
            OUT(char4, 0) = (x & (char)31) < (char4)(0, 16, 0, 6) ? x : (char4)0;",
        ),
        &[0x003f_f07b],
        &[0],
    )
    .on("gfx803"),
    case(
        "loaded-index",
        Body(
            "uint array[3];
            for (int i = 0; i < 3; i++) array[i] = OWN(uint, i);
            uint first = array[0];
            if (first + in[2] == in[2] && first % 5 < 3) array[first % 5] = first;
            out[0] = array[0];",
        ),
        &[7, 8, 9],
        &[7],
    ),
];
