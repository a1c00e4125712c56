//! `ochre build`, `ochre inspect` and the examples, on the tree that `make` staged.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// Standard output if the command succeeds, and standard error if it does not.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output =
        command.env_remove("OCHRE_EMULATE").env_remove("OCL_ICD_VENDORS").output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn ochre(folder: &TempDir, arguments: &[&str]) -> Result<String, String> {
    outcome(Command::new(in_checkout("target/stage/bin/ochre")).args(arguments).current_dir(folder))
}

fn folder_with(name: &str, content: impl AsRef<[u8]>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), content).unwrap();
    folder
}

fn inspect(folder: &TempDir, arguments: &[&str]) -> Value {
    serde_json::from_str(&ochre(folder, &[&["inspect", "--json"], arguments].concat()).unwrap())
        .unwrap()
}

fn reversed_squares() -> String {
    (0..32).rev().map(|i| (i * i).to_string()).collect::<Vec<_>>().join(" ") + "\n"
}

#[test]
fn the_tour_runs() {
    let printed = outcome(&mut Command::new(in_checkout("examples/tour"))).unwrap();
    assert_eq!(printed.matches(&reversed_squares()).count(), 4, "{printed}");
    for expected in [
        "1 1 5 5",
        "0 3 6 9",
        "1 1 2 3 4 6 8",
        "_gfx1030.opt.ll",
        "gfx803",
        "; squares.cl:6: barrier(",
    ] {
        assert!(printed.contains(expected), "{expected:?} is not in:\n{printed}");
    }
}

#[test]
fn a_code_object_runs_in_a_plain_hsa_program_under_rocr() {
    let folder = folder_with("k.cl", include_str!("../../examples/squares.cl"));
    let mut cc = Command::new("cc");
    outcome(
        cc.arg(in_checkout("examples/hsa_launch.c")).arg("-lhsa-runtime64").current_dir(&folder),
    )
    .unwrap();
    ochre(&folder, &["build", "k.cl"]).unwrap();
    assert_eq!(
        ochre(&folder, &["run", "--gpu", "gfx1030", "--rocr", "--", "./a.out", "k.hsaco"]),
        Ok(reversed_squares())
    );
}

#[test]
fn a_file_as_editors_save_it_builds_for_gpus_by_name() {
    let folder = folder_with("my \"own\".h", "#define NAME found");
    fs::create_dir(folder.path().join("a b")).unwrap();
    let source = b"\xef\xbb\xbf// caf\xe9\r\n#include <../my \"own\".h>\r\n\
                   kernel void NAME(global T *p) { *p = 1; }";
    fs::write(folder.path().join("a b/c d.cl"), source).unwrap();
    ochre(
        &folder,
        &["build", "a b/c d.cl", "-DT=unsigned int", "--gpu", "Fiji,1030,hawaii", "-o", "x.co"],
    )
    .unwrap();
    let report = inspect(&folder, &["x.gfx803.co", "x.gfx1030.co", "x.gfx701.co"]);
    for (index, (gpu, wave_size)) in
        [("gfx803", 64), ("gfx1030", 32), ("gfx701", 64)].into_iter().enumerate()
    {
        let kernel = &report[index]["kernels"][0];
        assert!(
            report[index]["gpu"] == gpu
                && kernel["wave_size"] == wave_size
                && kernel["name"] == "found",
            "{report}"
        );
        assert_eq!(kernel["arguments"][0]["type"], "uint*");
    }
    assert_eq!(
        report[1]["kernels"][0]["instructions"],
        serde_json::json!({"scalar": 2, "vector": 2, "memory": 2})
    );
}

#[test]
fn mistakes_are_explained_and_lose_nothing() {
    let folder = folder_with("k.cl", "kernel void k(void) {\n  oops;\n}");
    fs::write(folder.path().join("good.cl"), "kernel void k(void) {}").unwrap();
    for (arguments, expected) in [
        (&["build", "k.cl"][..], "k.cl:2:3: error: use of undeclared identifier"),
        (&["build", "k.cl", "--gpu", "voodoo"], "--list-gpus"),
        (&["build", "absent.cl"], "cannot read absent.cl"),
        (&["build", "good.cl", "-o", "./good.cl"], "is the input"),
        (&["inspect", "good.cl", "--kernel", "other"], "no kernel `other`"),
    ] {
        let said = ochre(&folder, arguments).unwrap_err();
        assert!(said.contains(expected), "{said}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    assert!(
        ochre(&folder, &["build", "good.cl", "--emit", "ir"])
            .unwrap()
            .contains("amdgpu_kernel void @k(")
    );
}

#[test]
fn occupancy_agrees_with_llvm() {
    let clobber = |register| {
        format!("kernel void {register}(void) {{ __asm volatile(\"\" ::: \"{register}\"); }}\n")
    };
    let source = ["v20", "v49", "v100", "v200", "s90"].map(clobber).concat()
        + "kernel __attribute__((reqd_work_group_size(128, 1, 1))) void lds(global int *p) {
               local int a[5000]; a[*p] = 1; barrier(CLK_LOCAL_MEM_FENCE); *p = a[p[1]];
           }";
    let folder = folder_with("k.cl", source);
    let gpus = ["k.cl", "--gpu", "701,803,906,90a,950,1010,1030,1100,1102,1201"];
    let assembly = ochre(&folder, &[&["build", "--emit", "asm"], &gpus[..]].concat()).unwrap();
    let expected: Vec<_> =
        assembly.lines().filter_map(|line| line.strip_prefix("; Occupancy: ")).collect();
    let report = inspect(&folder, &gpus);
    let kernels = report
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|program| program["kernels"].as_array().unwrap());
    assert_eq!(
        kernels.map(|kernel| kernel["occupancy"]["waves_per_simd"].to_string()).collect::<Vec<_>>(),
        expected
    );
    let limits =
        [3, 4, 5].map(|index| report[1]["kernels"][index]["occupancy"]["limited_by"][0].clone());
    assert_eq!(limits, ["VGPRs", "SGPRs", "LDS"]);
}

#[test]
fn a_code_object_shows_the_source_that_it_holds() {
    let folder = folder_with("k.cl", "kernel void k(global int *p) {\n*p = 12345;\n}");
    ochre(&folder, &["build", "-g", "k.cl"]).unwrap();
    fs::remove_file(folder.path().join("k.cl")).unwrap();
    let listing = ochre(&folder, &["inspect", "--asm", "k.hsaco"]).unwrap();
    assert!(listing.contains("k.cl:2: *p = 12345;"), "{listing}");
}

#[test]
fn a_file_of_cxx_with_both_wave_sizes_is_built_and_listed() {
    let source = "template <int N> void mark(global int *p) { *p = get_local_id(0) < N ? 7 : N; }
        kernel void narrow(global int *p) { mark<3>(p); }
        __attribute__((intel_reqd_sub_group_size(64)))
        kernel void wide(global int *p) { mark<5>(p); }";
    let folder = folder_with("k.clcpp", source);
    let report = inspect(&folder, &["k.clcpp"]);
    assert_eq!([0, 1].map(|index| &report[0]["kernels"][index]["wave_size"]), [32, 64]);
    let listing = ochre(&folder, &["inspect", "--asm", "--kernel", "wide", "k.clcpp"]).unwrap();
    assert!(listing.contains(" vcc, ") && !listing.contains("vcc_lo"), "{listing}");
}
