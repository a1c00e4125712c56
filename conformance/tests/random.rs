//! A few random kernels and functions on each family. `make conformance` runs many more.

use std::process::Command;

#[test]
fn random_kernels_agree_with_the_host() {
    let families = "gfx803,gfx906,gfx90a,gfx942,gfx1030,gfx1100,gfx1201";
    for (gpus, arguments) in [
        (families, "--count 6"),
        (families, "--functions 200"),
        ("gfx1030", "--count 2 --groups 8000"),
    ] {
        let mut random = Command::new(env!("CARGO_BIN_EXE_ochre-random"));
        let output = random.env("OCHRE_EMULATE", gpus).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
