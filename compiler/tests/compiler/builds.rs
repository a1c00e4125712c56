//! What comes out of a build: the code object's metadata, the log and the dependencies.

use std::fs;

use ochre_compiler_interface::{Action, Failure, Target, binary};

use crate::support::*;

/// Holds 64 values at once.
const MANY_REGISTERS: &str = "kernel void k(volatile global int *p) {
    int v[64];
    for (int i = 0; i < 64; i++) v[i] = p[i * 256 + get_local_id(0)];
    for (int i = 0; i < 64; i++) p[i * 256 + get_local_id(0)] = v[63 - i];
}";

fn compile(source: &str, options: &str) -> Vec<u8> {
    product(run(
        GPU,
        options,
        Action::Compile { source: source.as_bytes().to_vec().into(), headers: Vec::new() },
    ))
}

fn link(objects: &[Vec<u8>]) -> Action {
    Action::Link { inputs: objects.iter().map(|object| object.clone().into()).collect() }
}

#[test]
fn every_processor_gets_a_sealed_version_5_code_object() {
    let source = kernel(
        "barrier(CLK_LOCAL_MEM_FENCE); p[get_global_id(0)] = exp((float)x); printf(\"%d\", x);",
    );
    for id in Target::processors()
        .filter(|name| !name.starts_with("gfx6"))
        .chain(["gfx90a:sramecc+:xnack-"])
    {
        let executable =
            product(run(id, "", Action::Build { source: source.clone().into_bytes().into() }));
        let found = binary::inspect(&executable).unwrap();
        assert!(found.sealed && found.check_target(id).is_ok(), "{id}: {found:?}");
        assert_eq!(executable[8], 3, "{id}");
    }
    fails_with(run("gfx9999", "", link(&[])), "does not know the processor 'gfx9999'");
}

#[test]
fn concurrent_builds_give_the_bytes_of_a_lone_one() {
    let build = |number: usize| {
        product(build(&kernel("*p = sin((float)x) * N;"), &format!("-DN={number}")))
    };
    let together: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|number| scope.spawn(move || build(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(together == (0..8).map(build).collect::<Vec<_>>());
}

#[test]
fn kernels_ask_only_for_hidden_arguments_that_they_need() {
    let source = "void say(int x) { printf(\"%d\", x); }
        kernel void loud(void) { say(get_global_id(0)); }
        kernel void quiet(global int *p) { p[get_global_id(0)] = 1; }";
    for options in ["", "-cl-opt-disable"] {
        for kernel in kernels(build(source, options)) {
            let has = |part| kernel.arguments.iter().any(|argument| argument.kind.contains(part));
            assert_eq!(has("printf"), kernel.name == "loud", "{}", kernel.name);
            assert!(!["hostcall", "heap", "multigrid", "queue", "completion"].into_iter().any(has));
        }
    }
}

#[test]
fn options_steer_the_code_generator() {
    let with = |options| kernels(build(MANY_REGISTERS, options)).remove(0);
    let (free, capped) = (with(""), with("-mmax-vgprs=32"));
    assert!(free.vgprs > 64 && free.vgpr_spills == 0 && free.wave_size == 32, "{free:?}");
    assert!(capped.vgprs <= 32 && capped.vgpr_spills > 0, "{capped:?}");
    assert!(with("-mwaves-per-simd=16").vgprs <= 64);
    assert_eq!(with("-mwavefrontsize64").wave_size, 64);
    let divide = kernel("p[get_local_id(0)] /= x;");
    assert_ne!(assembly(GPU, &divide, "-fglobal-isel"), assembly(GPU, &divide, ""));
    assert!(build(&divide, "-fglobal-isel").log.contains("less reliable"));
    assert!(assembly(GPU, &divide, "-mcumode").contains(".amdhsa_workgroup_processor_mode 0"));
    assert!(assembly(GPU, &divide, "").contains(".amdhsa_float_denorm_mode_32 3"));
    assert!(
        assembly(GPU, &divide, "-cl-denorms-are-zero").contains(".amdhsa_float_denorm_mode_32 0")
    );
    assert_eq!(
        run("gfx906", "-mno-wavefrontsize64", link(&[])).binary,
        Err(Failure::InvalidOptions)
    );
}

#[test]
fn a_loop_whose_counter_folds_is_unrolled() {
    let series =
        kernel("double sum = 0; for (int i = 1; i <= 64; i++) sum = sum * x + i; *p = sum;");
    assert!(!assembly(GPU, &series, "").contains("s_cbranch"));
}

#[test]
fn before_gfx9_no_function_is_called() {
    let helper =
        "__attribute__((noinline)) int f(local int *l, int *p) { return *(*l ? (int *)l : p); }";
    let source =
        helper.to_owned() + &kernel("local int l; l = x; *p = f(&l, p) + tgamma((double)x);");
    for options in ["-cl-std=CL2.0", "-cl-std=CL2.0 -cl-opt-disable"] {
        assert!(!assembly("gfx803", &source, options).contains("s_swappc"));
        assert!(assembly("gfx900", &source, options).contains("s_swappc"));
    }
}

#[test]
fn warnings_of_the_optimiser_can_be_hidden() {
    let source = kernel("#pragma clang loop unroll(full)\nwhile (p[x]) x = p[x];\n*p = x;");
    assert!(build(&source, "").log.contains("warning: loop not unrolled"));
    assert_eq!(build(&source, "-w").log, "");
}

#[test]
fn an_object_keeps_its_options_until_it_is_linked() {
    let helper = "inline int twice(int x) { return 2 * x; }\n";
    let wide = compile(&format!("{helper}{MANY_REGISTERS}"), "-mwavefrontsize64 -mmax-vgprs=32");
    let linked = kernels(run(GPU, "", link(&[wide.clone(), compile(helper, "-mwavefrontsize64")])));
    assert!(linked[0].wave_size == 64 && linked[0].vgprs <= 32, "{linked:?}");
    fails_with(
        run(GPU, "", link(&[wide.clone(), compile("void f(void) {}", "")])),
        "for different wave sizes",
    );
    fails_with(run("gfx1100", "", link(&[wide])), "is for gfx1030, but the device is gfx1100");
}

#[test]
fn errors_after_the_front_end_point_at_the_source() {
    let bad_assembly = kernel("__asm volatile(\"s_nop 0\\n\"\n\"v_nonsense v0\");");
    fails_with(build(&bad_assembly, ""), "<source>:3:2: error: invalid instruction\nv_nonsense v0");
    fails_with(
        run(GPU, "", link(&[compile(&bad_assembly, "")])),
        "<source>:3:2: error: invalid instruction",
    );
    fails_with(
        build(&kernel("__asm volatile(\"s_nop %0\" :: \"i\"(x));"), ""),
        "<source>:2:16: error: invalid operand",
    );
    fails_with(build(&kernel("*p = __builtin_amdgcn_permlane64(x);"), ""), "<source>:2:6: error:");
    fails_with(
        build(&format!("\nint f(int);{}", kernel("*p = f(x);")), ""),
        "<source>:2:5: error: function 'f' is used",
    );
    fails_with(
        build(".text\nv_nonsense\n.amdhsa_kernel k\n", ""),
        "<source>:2:1: error: invalid instruction",
    );
}

#[test]
fn dependencies_cover_what_was_read_and_what_was_missed() {
    let root = tempfile::tempdir().unwrap();
    let (early, late) = (root.path().join("not there yet"), root.path());
    fs::write(late.join("a.h"), "#pragma once\nint once = 0;").unwrap();
    let options = format!("-I \"{}\" -I {}", early.display(), late.display());
    let response = build(&kernel("#include \"a.h\"\n#include \"./a.h\""), &options);
    let is_fresh = || response.dependencies.iter().all(|dependency| dependency.is_unchanged());
    assert!(response.binary.is_ok() && response.cacheable && is_fresh(), "{}", response.log);
    fs::create_dir(&early).unwrap();
    assert!(is_fresh());
    fs::write(early.join("a.h"), "").unwrap();
    assert!(!is_fresh());

    assert_eq!(build(&kernel(""), "").dependencies, []);
    assert!(!build(&kernel("*p = __TIME__[7];"), "").cacheable);
}

#[test]
fn save_temps_keeps_each_stage() {
    let folder = tempfile::tempdir().unwrap();
    let response = build(
        &kernel("*p = VALUE;"),
        &format!("-DVALUE=4321 -save-temps={}/my", folder.path().display()),
    );
    assert!(!response.cacheable);
    let file = |ending: &str| {
        let mut paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        fs::read(
            paths
                .find(|path| path.to_str().unwrap().ends_with(&format!("_{GPU}.{ending}")))
                .unwrap(),
        )
        .unwrap()
    };
    for (ending, text) in
        [("i", "*p = 4321;"), ("ll", "alloca"), ("opt.ll", "store i32 4321"), ("s", "0x10e1")]
    {
        assert!(String::from_utf8(file(ending)).unwrap().contains(text), "{ending}");
    }
    let assembled = kernels(run(GPU, "", Action::Build { source: file("s").into() }));
    assert_eq!(assembled[0].name, "k");
    assert!(file("hsaco") == product(response));
}

#[test]
fn gfx950_does_logic_without_its_ternary_instruction() {
    let source = kernel("p += get_local_id(0); *p = (p[1] ^ p[2]) & (p[1] | p[3]);");
    assert!(!assembly("gfx950", &source, "").contains("v_bitop3"));
    assert!(assembly("gfx950", &source, "-fno-guard=bit-operation").contains("v_bitop3"));
}

fn dynamic_symbols(kind: &str) -> String {
    let mut nm = std::process::Command::new("nm");
    let symbols = nm
        .args(["-D", kind, "--format=just-symbols", "--without-symbol-versions"])
        .arg(library_path());
    String::from_utf8(symbols.output().unwrap().stdout).unwrap()
}

#[test]
fn the_library_neither_allocates_from_the_process_nor_ends_it() {
    let imports = dynamic_symbols("--undefined-only");
    assert!(imports.lines().any(|symbol| symbol == "mmap"));
    let allocators = "malloc calloc realloc reallocarray free aligned_alloc \
                      posix_memalign memalign valloc strdup strndup";
    for symbol in
        allocators.split(' ').chain(["exit", "_Exit", "__cxa_atexit", "__cxa_thread_atexit_impl"])
    {
        assert!(imports.lines().all(|import| import != symbol), "{symbol}");
    }
}

#[test]
fn the_library_shares_no_symbol_with_another_llvm() {
    assert_eq!(dynamic_symbols("--defined-only"), "ochre_compiler_run_job\n");
}
