//! Holds the runtime to its layers: a module uses only those that `src/lib.rs` declares before it.

use std::fs;
use std::path::{Path, PathBuf};

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The top-level names that a file's code reaches. `depth` counts the modules around it.
fn names_used(text: &str, depth: usize) -> Vec<String> {
    let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
    let (to_root, mut names) = ("super::".repeat(depth), Vec::new());
    for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let line = line.replace("$crate::", "").replace(&to_root, "crate::");
        for path in line.split("crate::").skip(1) {
            // A group in braces gives an empty name, which is no layer.
            names.push(path.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect());
        }
    }
    names
}

#[test]
fn no_module_uses_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let declarations = fs::read_to_string(root.join("lib.rs")).unwrap();
    let layers: Vec<_> = declarations
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'))
        .collect();
    let upper = ["device", "memory", "program", "kernel", "command", "scheduler"];
    assert!(layers.ends_with(&upper), "{layers:?}");

    for file in files_under(&root) {
        let module = file.strip_prefix(&root).unwrap().with_extension("");
        if file.extension().unwrap() != "rs" || module == Path::new("lib") {
            continue;
        }
        let parts: Vec<_> = module.iter().filter(|part| *part != "mod").collect();
        let own = layers.iter().position(|layer| *layer == parts[0]).unwrap();
        for name in names_used(&fs::read_to_string(&file).unwrap(), parts.len()) {
            assert!(layers[..=own].contains(&name.as_str()), "{module:?} uses `crate::{name}`");
        }
    }
}

#[test]
fn every_way_to_name_another_layer_is_seen() {
    let text = "use crate::a::X;\nuse super::super::b;\nuse super::own;\nuse crate::{c, d};";
    assert_eq!(names_used(text, 2), ["a", "b", ""]);
}
