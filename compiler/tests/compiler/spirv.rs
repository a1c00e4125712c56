//! SPIR-V that is wrong, by design or by chance. Modules that run are in `conformance/`.

use std::io::Write;
use std::process::{Command, Stdio};

use ochre_compiler_interface::{Action, Response};

use crate::support::*;

const START: &str =
    "OpCapability Addresses\nOpCapability Kernel\nOpMemoryModel Physical64 OpenCL\n";
const TYPES: &str = "%void = OpTypeVoid\n%int = OpTypeInt 32 0\n\
    %float = OpTypeFloat 32\n%one = OpConstant %int 1\n";

fn through(program: &str, arguments: &[&str], input: &str) -> Vec<u8> {
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    output.stdout
}

fn assemble(text: &str) -> Vec<u8> {
    through("spirv-as", &["-o", "-", "-"], text)
}

fn with_body(body: &str) -> Vec<u8> {
    let function = "%signature = OpTypeFunction %void\n\
                    %k = OpFunction %void None %signature\n%entry = OpLabel";
    assemble(&format!(
        "{START}OpEntryPoint Kernel %k \"k\"\n{TYPES}{function}\n{body}\nOpReturn\nOpFunctionEnd"
    ))
}

fn build_il(il: &[u8]) -> Response {
    run(GPU, "", Action::BuildIl { il: il.to_vec().into(), constants: Vec::new() })
}

#[test]
fn refusals_name_the_instruction_or_the_capability() {
    assert_eq!(kernels(build_il(&with_body("")))[0].name, "k");
    for (module, expected) in [
        (assemble(&format!("OpCapability Shader\n{START}")), "lacks the capability Shader"),
        (assemble(&START.replace("64", "32")), "Physical32"),
        (assemble(&format!("{START}{TYPES}%v = OpTypeVector %int 5")), "OpTypeVector at word"),
        (with_body("%x = OpDPdx %float %one"), "OpDPdx at word"),
        (with_body("%x = OpIAdd %int %one %nowhere"), "is not defined"),
        (with_body("%x = OpFAdd %float %one %one"), "; OpFAdd"),
        (with_body("%x = OpFunctionCall %void %k"), "is recursive"),
    ] {
        fails_with(build_il(&module), expected);
    }
}

#[test]
fn damaged_modules_give_a_binary_or_a_log() {
    let source = "typedef struct { char c; float4 v[2]; } S;
        constant S table[2] = {{1}, {2}};
        kernel void k(global int *p, local float *l, S s,
                      read_only image2d_t image, sampler_t sampler) {
            for (int i = get_global_id(0); i < *p; i++) switch (i) {
                case 1: l[i] = fmax(s.v[i].y, table[i].v[1].x); break;
                case 7: atomic_add(p, convert_int_sat(l[1])); break;
                default: vstore4(read_imagei(image, sampler, (int2)i).wzyx, i, p);
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }";
    let module = through("clang-22", &["--target=spirv64", "-xcl", "-c", "-", "-o", "-"], source);
    product(build_il(&module));
    let mut random = fastrand::Rng::with_seed(9);
    for round in 0..20_000 {
        let mut damaged = module.clone();
        for _ in 0..random.usize(1..4) {
            let word = random.usize(5..module.len() / 4) * 4;
            let (place, limit) =
                if random.bool() { (word, 100) } else { (word + random.usize(..4), u8::MAX) };
            damaged[place] = random.u8(..=limit);
        }
        // The translator is quick, so it sees far more of them than LLVM does.
        if ochre_spirv::translate(&damaged, &Default::default()).is_ok() && round % 20 == 0 {
            let response = build_il(&damaged);
            assert!(response.binary.is_ok() || response.log.contains("error: "), "round {round}");
            assert!(!response.log.contains("bug in Ochre"), "round {round}: {}", response.log);
        }
    }
}
