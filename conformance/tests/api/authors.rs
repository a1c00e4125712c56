//! What kernel authors bring: assembly, LLVM IR, and binaries from stock Clang.

use crate::support::*;

const SQUARES: &str = include_str!("../../../examples/squares.cl");
/// This kernel needs no built-in library, so stock Clang can link it.
const FREESTANDING: &str =
    "kernel void k(global uint *out) { out[__builtin_amdgcn_workitem_id_x()] = 7; }";
const STOCK_LIBCLC: &str =
    "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/amdgcn-amd-amdhsa.bc";

fn load(rig: &Rig, binary: &[u8]) -> Result<Program> {
    let program = Program::from_binary(&rig.context, rig.device, binary)?;
    program.build("")?;
    Ok(program)
}

/// Runs 32 work-items of kernel `k`, and checks the word that each writes.
#[track_caller]
fn assert_writes(rig: &Rig, program: &Program, expected: impl Fn(u32) -> u32) {
    let got: Vec<u32> = rig.output(&program.kernel("k").unwrap(), 32, Range::new([32]).local([32]));
    same(&got, &(0..32).map(expected).collect::<Vec<_>>());
}

/// The examples' assembly is for one processor, whichever the other tests run on.
fn on_gfx1030(body: fn(Rig)) {
    in_child(|| body(Rig::default()));
    Child::default().gpus("gfx1030").run();
}

#[test]
fn inline_assembly_and_builtins_run_with_either_selector() {
    on_gfx1030(|rig| {
        for options in ["", "-fglobal-isel", "-mwavefrontsize64 -g"] {
            assert_writes(
                &rig,
                &rig.program(include_str!("../../../examples/inline_assembly.cl"), options),
                |i| i + (i ^ 1),
            );
        }
    });
}

#[test]
fn kernel_in_assembly_builds_as_editors_save_it() {
    on_gfx1030(|rig| {
        let text = include_str!("../../../examples/triples.s");
        assert_writes(&rig, &rig.program(text, ""), |i| 3 * i);
        assert_writes(
            &rig,
            &rig.program(format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")), "-g"),
            |i| 3 * i,
        );
    });
}

#[test]
fn ir_gets_builtins_and_math_intrinsics() {
    let rig = Rig::default();
    let program = load(&rig, include_bytes!("../../../examples/powers.ll")).unwrap();
    assert_writes(&rig, &program, |i| 2f64.powf(f64::from(i) / 2.0).round() as u32);
    for flags in ["-O0 -emit-llvm -c", "-O3 -emit-llvm -S"] {
        let program = load(&rig, &stock_clang(&processor(&rig), SQUARES, flags)).unwrap();
        assert_writes(&rig, &program, |i| (31 - i).pow(2));
    }
}

#[test]
fn ir_with_an_inlined_restrict_builds() {
    let rig = Rig::default();
    let source = "void fill(global uint *restrict to, global uint *restrict from) {
            *to = *from + 7; to[64] = *from;
        }
        kernel void k(global uint *out) {
            fill(out + get_local_id(0), out + 32 + get_local_id(0));
        }";
    let ir = stock_clang(&processor(&rig), source, "-O2 -emit-llvm -S");
    assert!(String::from_utf8_lossy(&ir).contains("llvm.experimental.noalias.scope.decl"));
    let kernel = load(&rig, &ir).unwrap().kernel("k").unwrap();
    assert_eq!(rig.output::<u32, 1>(&kernel, 96, Range::new([32]).local([32]))[..32], [7; 32]);
}

#[test]
fn code_objects_of_each_version_load_linked_or_not() {
    let rig = Rig::default();
    for (version, linking) in [(4, "-O2"), (5, "-O2"), (6, "-O2"), (4, "-c"), (6, "-c")] {
        let binary = stock_clang(
            &processor(&rig),
            FREESTANDING,
            &format!("-mcode-object-version={version} {linking}"),
        );
        assert_writes(&rig, &load(&rig, &binary).unwrap(), |_| 7);
    }
}

#[test]
fn a_kernel_that_makes_host_calls_is_refused() {
    let source = "ulong __ockl_hostcall_internal(void) {
            return ((constant ulong *)__builtin_amdgcn_implicitarg_ptr())[10];
        }
        kernel void k(global ulong *out) { *out = __ockl_hostcall_internal(); }";
    for level in ["-O2", "-O0"] {
        let rig = Rig::default();
        let program = load(&rig, &stock_clang(&processor(&rig), source, level)).unwrap();
        let (kernel, out) = (program.kernel("k").unwrap(), rig.zeros::<u64>(1));
        kernel.set_all(&[&out]).unwrap();
        refused(rig.queue.enqueue().launch(&kernel, Range::new([1])), CL_INVALID_OPERATION);
        rig.message_with("host calls");
    }
    // Without optimisation, the metadata lists the argument for host calls in every kernel.
    let rig = Rig::default();
    let unoptimised = stock_clang(&processor(&rig), FREESTANDING, "-O0");
    assert_writes(&rig, &load(&rig, &unoptimised).unwrap(), |_| 7);
}

#[test]
fn code_for_another_gpu_or_with_stock_libclc_is_refused() {
    let rig = Rig::default();
    let assert_refused = |binary: &[u8], reason: &str| {
        let rig = Rig::default();
        refused(load(&rig, binary), CL_INVALID_BINARY);
        rig.message_with(reason);
    };
    for form in ["-O2", "-O2 -c", "-O2 -emit-llvm -c", "-O0"] {
        assert_refused(&stock_clang("gfx701", FREESTANDING, form), "is for gfx701");
        assert_refused(
            &stock_clang(&processor(&rig), SQUARES, &format!("{STOCK_LIBCLC} {form}")),
            "stock libclc",
        );
    }
}

#[test]
fn printf_takes_strings_and_formats_that_only_the_kernel_knows() {
    let printed = isolated(&[], || {
        let rig = Rig::default();
        let source = r#"kernel void k(global int *p) {
            char own[] = {'a' + *p, 'b', 0};
            printf("<%s|%5s|", *p ? "no" : "yes", own);
            printf(*p ? "%d" : "%d:%s>", 12, "\\n");
        }"#;
        assert_eq!(answer(&rig, &rig.program(source, "-w")), 0);
    });
    assert!(printed.stdout.contains(r"<yes|   ab|12:\n>"), "{}", printed.stdout);
}

/// Stock LLVM 22 miscompiles this for the GPUs that pack their work-item ids.
#[test]
fn values_survive_where_three_paths_meet() {
    in_child(|| {
        let source = "#define ROW(of, y) ((y) * get_##of##_size(0) + get_##of##_id(0))
            #define PLANE(of) (get_##of##_id(2) * get_##of##_size(1) + get_##of##_id(1))
            kernel void k(global int *agrees) {
                size_t in_grid, in_group;
                switch (get_work_dim()) {
                    case 1: in_grid = get_global_id(0), in_group = get_local_id(0); break;
                    case 2: in_grid = ROW(global, get_global_id(1)),
                        in_group = ROW(local, get_local_id(1)); break;
                    default: in_grid = ROW(global, PLANE(global)),
                        in_group = ROW(local, PLANE(local));
                }
                agrees[get_global_linear_id()] =
                    in_grid == get_global_linear_id() && in_group == get_local_linear_id();
            }";
        let rig = Rig::default();
        let kernel = rig.kernel_with(source, "-cl-std=CL2.0");
        same(&rig.output::<i32, 3>(&kernel, 64, Range::new([4, 4, 4]).local([2, 2, 2])), &[1; 64]);
    });
    // The oldest HSA runtime does not know gfx1100.
    Child::default()
        .gpus(if ochre_conformance::child::under_rocr() { "gfx90a" } else { "gfx1100" })
        .run();
}

#[test]
fn code_object_v3_runs_even_with_the_flags_of_a_later_version() {
    const FLAGS: std::ops::Range<usize> = 48..52;
    in_child(|| {
        let rig = Rig::default();
        // Clang 22 no longer writes this version.
        let processor = format!("-mcpu={}", processor(&rig));
        let flags = ["--target=amdgcn-amd-amdhsa", "-nogpulib", "-mcode-object-version=3"];
        let flags = [&flags[..], &[&processor, "-O2", "-c", "-xcl"]].concat();
        let object = crate::spirv::run_tool("clang-15", &flags, FREESTANDING);
        let program = load(&rig, &object).unwrap();
        assert_writes(&rig, &program, |_| 7);

        // Miners copy these from a program that the driver has built.
        let mut linked = program.binaries().unwrap().remove(0);
        assert_eq!(linked[8], 1, "it is still of version 3");
        linked[FLAGS].copy_from_slice(&rig.program(FREESTANDING, "").binaries().unwrap()[0][FLAGS]);
        assert_writes(&rig, &load(&rig, &linked).unwrap(), |_| 7);
    });
    for gpu in ["gfx906", "gfx1010", "gfx1030"] {
        Child::default().gpus(gpu).run();
    }
}
