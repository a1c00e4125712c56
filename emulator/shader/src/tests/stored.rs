//! Compiled code that is kept on disk, and found by a later GPU.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ochre_cache::{Folder, Key};

use super::bench::{Bench, CodeObject, finish};
use crate::CodeStore;
use crate::host::Vectors;

/// The table is found relative to the code, and the atomic is a call of the interpreter.
fn code(last: u32) -> CodeObject {
    let source = format!(
        "constant uint table[5] = {{3, 1, 4, 1, 5}};
        kernel void k(global uint *out) {{
            __atomic_fetch_add(out + GID, table[GID % 5] + {last}, __ATOMIC_RELAXED);
        }}"
    );
    CodeObject::compile("gfx1030", 32, &[], &source)
}

struct Run<'a> {
    root: &'a Path,
    build: u8,
    host: Vectors,
    address: u64,
    addend: u32,
}

impl<'a> Run<'a> {
    fn new(root: &'a Path) -> Self {
        Self { root, build: 0, host: Vectors::detect(), address: 0x7000_0000, addend: 1000 }
    }

    /// Checks the kernel's results on a new GPU, and says whether that interpreted anything.
    fn interprets(&self, compiles: bool) -> bool {
        let code = code(self.addend);
        let mut bench = Bench::loaded_at(self.address, &code);
        bench.core.keep_code_in(Arc::new(CodeStore::for_build(self.root, vec![self.build])));
        (bench.core.host, bench.compiles) = (self.host, compiles);
        let out = bench.buffer(&[0_u32; 100]);
        let dispatch = bench.dispatch("k", 100, &[out]);
        let launch = bench.prepare(&dispatch).unwrap();
        finish(&launch).unwrap();
        let expected = [3, 1, 4, 1, 5].map(|entry| entry + self.addend).repeat(20);
        assert_eq!(bench.read::<u32>(out, 100), expected);
        launch.instructions() > 0
    }
}

fn entries(root: &Path) -> Vec<PathBuf> {
    let files = std::fs::read_dir(root.join("ochre-host-code")).unwrap();
    files.map(|file| file.unwrap().path()).filter(|path| !path.ends_with("ledger")).collect()
}

#[test]
fn stored_code_serves_the_same_kernel_at_any_address_and_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let run = || Run::new(root.path());
    assert!(run().interprets(false));
    assert!(!run().interprets(true));
    assert!(!Run { address: 0x55_1234_0000, ..run() }.interprets(false));
    assert!(Run { addend: 1001, ..run() }.interprets(false));
    assert!(Run { build: 1, ..run() }.interprets(false));
    if Vectors::detect() == Vectors::Avx512 {
        assert!(Run { host: Vectors::Avx2, ..run() }.interprets(false));
    }
}

#[test]
fn damaged_code_never_runs_and_is_replaced() {
    let root = tempfile::tempdir().unwrap();
    let run = Run::new(root.path());
    run.interprets(true);
    let entry = entries(root.path()).remove(0);
    let mut bytes = std::fs::read(&entry).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(entry, bytes).unwrap();
    assert!(run.interprets(false));
    run.interprets(true);
    assert!(!run.interprets(false));
}

#[test]
fn code_for_another_kernel_never_runs_even_under_the_right_key() {
    let roots = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let ours = Run::new(roots[0].path());
    let other = Run { addend: 1001, ..Run::new(roots[1].path()) };
    let [(our_folder, our_key), (other_folder, other_key)] = [&ours, &other].map(|run| {
        run.interprets(true);
        let name = entries(run.root)[0].file_name().unwrap().to_owned();
        let key = Key(name.to_str().unwrap().parse().unwrap());
        (Folder::new(run.root, "ochre-host-code"), key)
    });
    our_folder.store(our_key, &other_folder.load(other_key).unwrap()).unwrap();
    assert!(ours.interprets(false));
}
