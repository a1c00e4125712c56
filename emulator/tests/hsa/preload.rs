//! Programs that know nothing of Ochre, with the KFD front preloaded.

use std::process::Command;

use crate::built;

fn output(gpus: &str, program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    // The path is relative because LD_PRELOAD is split at spaces, which the checkout's path may
    // hold.
    command
        .current_dir(built("."))
        .env("LD_PRELOAD", "./libochre_kfd.so")
        .env("OCHRE_KFD_GPUS", gpus);
    let output = command.args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn rocminfo_lists_each_gpu() {
    let listing = output("gfx1030,gfx1030:small-bar", "rocminfo", &[]);
    assert_eq!(listing.matches("gfx1030 (emulated)").count(), 2, "{listing}");
    assert_eq!(listing.matches("amdgcn-amd-amdhsa--gfx1030").count(), 2, "{listing}");
}

#[test]
fn a_file_size_limit_is_an_error_and_no_signal() {
    let said = output("gfx1030", "sh", &["-c", "ulimit -f 100; cat /dev/kfd 2>&1; echo status $?"]);
    assert!(said.contains("ulimit -f unlimited") && said.ends_with("status 1\n"), "{said}");
}

#[test]
fn the_emulator_is_loaded_only_for_the_drivers_files() {
    let maps = output("gfx1030", "cat", &["/proc/self/maps"]);
    assert!(maps.contains("libochre_kfd.so") && !maps.contains("libochre_emulator.so"), "{maps}");
    let both = output(
        "gfx1030",
        "cat",
        &["/sys/class/kfd/kfd/topology/nodes/1/properties", "/proc/self/maps"],
    );
    assert!(
        both.contains("gfx_target_version 100300\n") && both.contains("libochre_emulator.so"),
        "{both}"
    );
}
