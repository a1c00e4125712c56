//! Sources that would end or exhaust a plain Clang. Each must give a log, and leave the compiler
//! working.

use crate::support::*;

/// Lines that each define one name by the one before it.
fn tower(first: &str, height: usize, next: impl Fn(usize, usize) -> String) -> String {
    (1..=height).fold(format!("{first}\n"), |text, level| text + &next(level, level - 1) + "\n")
}

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    open.repeat(depth) + inner + &close.repeat(depth)
}

fn assembler(text: &str) -> String {
    kernel(&format!("__asm volatile(\"{text}\");"))
}

#[track_caller]
fn all_fail(cases: &[(String, &str)]) {
    for (source, expected) in cases {
        fails_with(build(source, ""), expected);
    }
    product(build(&kernel("*p = x + 1;"), ""));
}

#[test]
fn absurd_nesting_fails_the_build() {
    let deep = "nested too deeply";
    all_fail(&[
        (kernel(&nested("!", "x;", "", 200_000)), deep),
        (kernel(&nested("(int)", "x;", "", 200_000)), deep),
        (kernel(&nested("if (x) ", ";", "", 200_000)), deep),
        (kernel(&nested("(", "x", ")", 200_000)), deep),
        (kernel(&nested("", "x", " + x", 200_000)), "more than 20,000 operators"),
        (kernel(&nested("", "int a", "[1]", 200_000)), "more than 256 dimensions"),
        (format!("#if {}\n#endif", nested("(", "1", ")", 1_000_000)), deep),
        (assembler(&format!(".long {}", nested("~", "1", "", 1_000_000))), deep),
    ]);
}

#[test]
fn nesting_that_real_programs_have_builds() {
    let table = format!("constant int t[] = {{{}}};", "1 + 1, ".repeat(30_000));
    let body = format!(
        "*p = t[x]{}; {}; {}",
        " + x".repeat(10_000),
        "if (0) x++; else ".repeat(2000),
        "x++;".repeat(25_000)
    );
    product(build(&(table + &kernel(&body)), ""));
}

#[test]
fn endless_growth_fails_the_build() {
    let doubling = tower("#define M0", 60, |this, last| format!("#define M{this} M{last} M{last}"));
    let inlined = tower("void f0(global int *p) { *p += 1; }", 60, |this, last| {
        format!(
            "__attribute__((always_inline)) \
             void f{this}(global int *p) {{ f{last}(p); f{last}(p); }}"
        )
    });
    let memory = "more memory than the compiler's limits";
    all_fail(&[
        (doubling + "M60", "more than 5 million steps"),
        (
            format!("#define B(x) x##x\n#define A(x) B(x)\n{}", nested("A(", "a", ")", 60)),
            "longer than 128 KiB",
        ),
        (inlined + &kernel("f60(p);"), "instructions once inlined"),
        ("constant int a[] = {[1000000000] = 1};".into(), memory),
        (assembler(".incbin \\\"/dev/zero\\\""), memory),
        (assembler(".fill 400000000, 4, 1"), memory),
        (assembler(".rept 100000\\n.rept 100000\\n.set a, 1\\n.endr\\n.endr"), "20 million tokens"),
        (
            "typedef int V __attribute__((ext_vector_type(1000000))); \
             kernel void k(global V *p) { *p *= p[1]; }"
                .into(),
            "more than 1024 elements",
        ),
        ("#include \"/dev/zero\"".into(), "not a regular file"),
    ]);
}

#[test]
fn nested_unrolling_stops_at_a_size() {
    let unrolled =
        |name| format!("\n#pragma unroll 1000\nfor (int {name} = 0; {name} < 1000; {name}++)");
    let response =
        build(&kernel(&format!("{}{} x = x * i ^ j; *p = x;", unrolled("i"), unrolled("j"))), "");
    assert!(response.log.contains("loop not unrolled"), "{}", response.log);
    assert!(product(response).len() < 1 << 20);
}

#[test]
fn a_huge_unroll_count_is_not_obeyed() {
    assert!(
        product(build(
            &kernel("#pragma unroll 1000000\nfor (int i = 0; i < x; i++) p[i] = i;"),
            ""
        ))
        .len()
            < 1 << 20
    );
}

#[test]
fn what_the_gpu_cannot_do_fails_the_build() {
    all_fail(&[
        (
            format!("int f(int x) {{ return x ? f(x - 1) : 1; }} {}", kernel("*p = f(x);")),
            "'f' is recursive",
        ),
        (kernel("int a[100000000]; a[x] = 1; *p = a[p[1]];"), "stack frame size"),
        (
            kernel("local int a[100000]; a[x] = 1; *p = a[p[1]];"),
            "local memory (400000) exceeds limit",
        ),
        (kernel("*p = (long)__builtin_frame_address(3);"), "no such operation"),
        (
            format!(
                "int f(int, int, int) __asm(\"llvm.amdgcn.ds.swizzle\"); {}",
                kernel("*p = f(x, x, x);")
            ),
            "error: ",
        ),
        (
            format!("int f(void) __asm(\"llvm.ctpop.i32\"); {}", kernel("*p = f();")),
            "llvm.ctpop.i32",
        ),
        (kernel("__builtin_amdgcn_fence(__ATOMIC_RELAXED, \"agent\");"), "cannot compile this"),
        (kernel("__builtin_amdgcn_buffer_wbinvl1();"), "which gfx1030 lacks"),
        (kernel("*(__attribute__((address_space(8))) int *)(long)x = 1;"), "buffer resource"),
        (
            kernel("long4 v = x; __asm(\"\" : \"=v\"(x), \"+{m0}\"(v));"),
            "<source>:2:20: error: 'k' has an assembly operand that 'm0'",
        ),
        (kernel("__asm volatile(\"\" :: \"{exec}\"(1L), \"{a0}\"(1L));"), "that 'a0' cannot hold"),
        (assembler(".abort"), ".abort detected"),
        (
            "#pragma clang module build a\nmodule a {}\n#pragma clang module endbuild".into(),
            "modules are not supported",
        ),
    ]);
}

#[test]
fn a_source_cannot_crash_or_print_on_request() {
    let pragmas = ["crash", "llvm_fatal_error", "overflow_stack"]
        .map(|name| format!("#pragma clang __debug {name}\n"));
    let response = build(&(pragmas.concat() + &assembler(".print \\\"to the log\\\"")), "");
    assert_eq!((response.binary.is_ok(), response.log.as_str()), (true, "to the log\n"));
}

#[test]
fn a_caller_with_a_small_stack_can_build() {
    let build = || product(build(&kernel(&nested("(", "x", ")", 500)).replace("\n}", ";}"), ""));
    std::thread::Builder::new().stack_size(64 << 10).spawn(build).unwrap().join().unwrap();
}

#[test]
fn a_forked_child_can_build() {
    product(build(&kernel(""), ""));
    // SAFETY: the child only builds and ends, and the parent waits for it.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(build(&kernel(""), "").binary.is_err().into());
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
}
