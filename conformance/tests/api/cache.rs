//! The kernel cache: never stale, never trusted when damaged, and never needed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::*;

const INCLUDER: &str = "#include \"value.h\"\nkernel void k(global int *p) { *p = VALUE; }";

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Builds and runs a kernel, and prints whether the compiler was loaded for that.
fn build_in_child() {
    let rig = Rig::default();
    assert_eq!(answer(&rig, &rig.program("kernel void k(global int *p) { *p = 77; }", "")), 77);
    print!("{}", fs::read_to_string("/proc/self/maps").unwrap().contains("libochre_compiler"));
}

/// Runs `build_in_child` with this cache, and returns whether it needed the compiler.
fn compiles(cache: impl AsRef<std::ffi::OsStr>) -> bool {
    Child::default().env("OCHRE_CACHE_DIR", cache).run().stdout.parse().unwrap()
}

#[test]
fn second_process_needs_no_compiler() {
    in_child(build_in_child);
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("a new/cache");
    assert_eq!([compiles(&cache), compiles(&cache)], [true, false]);
    assert_eq!(
        fs::metadata(&cache).unwrap().permissions().mode() & 0o077,
        0,
        "the cache is private"
    );
}

#[test]
fn damaged_entries_are_replaced() {
    in_child(build_in_child);
    let cache = tempfile::tempdir().unwrap();
    assert!(compiles(cache.path()));
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| {
            for byte in bytes.iter_mut().rev().step_by(1000) {
                *byte ^= 4;
            }
        },
        Vec::clear,
    ];
    for damage in damages {
        for file in files_under(cache.path()) {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
        }
        assert!(compiles(cache.path()));
    }
    assert!(!compiles(cache.path()));
}

#[test]
fn cache_that_is_off_or_unusable_only_costs_time() {
    in_child(build_in_child);
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    assert_eq!([compiles(not_a_folder.path()), compiles("off"), compiles("off")], [true; 3]);
}

#[test]
fn many_processes_share_one_cache() {
    in_child(build_in_child);
    let cache = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for child in [(); 6].map(|()| Child::default().env("OCHRE_CACHE_DIR", cache.path())) {
            scope.spawn(|| child.run());
        }
    });
    assert!(!compiles(cache.path()));
}

#[test]
fn header_changed_with_the_same_size_and_time_is_seen() {
    let rig = Rig::default();
    let folder = tempfile::tempdir().unwrap();
    let header = folder.path().join("value.h");
    let options = format!("-I \"{}\"", folder.path().display());
    for value in [1, 2, 1] {
        fs::write(&header, format!("#define VALUE {value}")).unwrap();
        fs::File::open(&header).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(answer(&rig, &rig.program(INCLUDER, &options)), value);
    }
    fs::remove_file(header).unwrap();
    assert!(failed_build(&rig, INCLUDER, &options).contains("value.h"));
}

#[test]
fn header_that_appears_earlier_on_the_path_is_seen() {
    let rig = Rig::default();
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let options =
        format!("-I \"{}\" -I \"{}\"", folders[0].path().display(), folders[1].path().display());
    for value in [1, 0] {
        fs::write(folders[value].path().join("value.h"), format!("#define VALUE {value}")).unwrap();
        assert_eq!(answer(&rig, &rig.program(INCLUDER, &options)), value as i32);
    }
}

#[test]
fn last_of_very_many_options_is_seen() {
    let rig = Rig::default();
    let many: String = (0..2000).map(|number| format!("-DSPARE_{number} ")).collect();
    for value in [1, 2] {
        let program = rig.program(
            "kernel void k(global int *p) { *p = VALUE; }",
            &format!("{many} -DVALUE={value}"),
        );
        assert_eq!(answer(&rig, &program), value);
    }
}

#[test]
fn second_process_needs_no_jit() {
    in_child(|| {
        let rig = Rig::default();
        let source = "kernel void k(global uint *p) {
            uint state = get_global_id(0) + 9;
            for (int i = 0; i < 3000000; i++) state = state * 5 + (state >> 7);
            *p = state;
        }";
        let expected =
            (0..3_000_000).fold(9_u32, |state, _| state.wrapping_mul(5).wrapping_add(state >> 7));
        assert_eq!(answer(&rig, &rig.program(source, "")) as u32, expected);
        print!("{}", fs::read_to_string("/proc/self/maps").unwrap().contains("libochre_jit"));
    });
    let cache = tempfile::tempdir().unwrap();
    let loads_jit = |cache: &Path| {
        let child = Child::default().gpus("gfx1030").env("OCHRE_CACHE_DIR", cache);
        child.run().stdout == "true"
    };
    let caches = [cache.path(), cache.path(), Path::new("off")];
    assert_eq!(caches.map(loads_jit), [true, false, true]);
}
