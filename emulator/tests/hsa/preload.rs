//! Programs that know nothing of Ochre, with the KFD front preloaded.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;

use ochre_conformance::child::in_child;

use crate::{Front, built, child_on};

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

#[test]
fn a_render_node_says_whether_its_gpu_is_an_apu() {
    const DRM_IOCTL_AMDGPU_INFO: u64 = 0x4020_6445;
    const AMDGPU_INFO_DEV_INFO: u64 = 0x16;
    in_child(|| {
        for (minor, is_fusion) in [(200, 0), (201, 1)] {
            let node = File::open(format!("/dev/dri/renderD{minor}")).unwrap();
            let mut info = [u64::MAX; 18];
            let room = size_of_val(&info) as u64;
            let query = [info.as_mut_ptr() as u64, room | AMDGPU_INFO_DEV_INFO << 32, 0, 0];
            // SAFETY: the query has the request's size, and points to `room` bytes.
            assert_eq!(unsafe { libc::ioctl(node.as_raw_fd(), DRM_IOCTL_AMDGPU_INFO, &query) }, 0);
            let (device_id, ids_flags) = (info[0] as u32, info[17]);
            assert_eq!((device_id, ids_flags), (0x73bf, is_fusion));
        }
    });
    child_on(Front::Rocr, "gfx1030,gfx1030:apu").run();
}
