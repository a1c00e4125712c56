//! The files that Clang sees: our prelude, the application's headers from memory, and the disk.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use ochre_compiler_interface::Header;

use crate::limits;
use crate::report::Report;
use crate::shim::FileContent;

/// The made-up folder that holds the headers given to `clCompileProgram`.
pub const HEADER_FOLDER: &str = "<headers>";
pub const PRELUDE_PATH: &str = "/<ochre>/opencl-c.h";

const PRELUDE: [&str; 3] = [
    "#pragma clang system_header\n",
    include_str!(concat!(env!("CLANG_RESOURCE_DIR"), "/include/opencl-c-base.h")),
    ochre_builtins::EXTENSION_HEADER,
];

struct SourceFile {
    /// With a zero byte after it, for Clang's lexer.
    text: Vec<u8>,
    /// The device and inode, by which `#pragma once` recognises a file under another name.
    identity: (u64, u64),
}

pub struct Files<'a> {
    in_memory: HashMap<PathBuf, SourceFile>,
    /// Each path is read once, so Clang and the cache see the same content.
    on_disk: HashMap<PathBuf, Option<SourceFile>>,
    report: &'a Report,
}

impl<'a> Files<'a> {
    pub fn new(headers: &[Header], report: &'a Report) -> Self {
        let mut in_memory = HashMap::new();
        let mut add = |path: &Path, text: &[u8]| {
            let file = SourceFile {
                text: [text, b"\0"].concat(),
                identity: (u64::MAX - 1, in_memory.len() as u64),
            };
            // If two headers have the same name, the specification says that the first is used.
            in_memory.entry(without_dots(path)).or_insert(file);
        };
        add(PRELUDE_PATH.as_ref(), PRELUDE.concat().as_bytes());
        for header in headers {
            add(&Path::new(HEADER_FOLDER).join(OsStr::from_bytes(&header.name)), &header.text);
        }
        Self { in_memory, on_disk: HashMap::new(), report }
    }

    pub fn read(&mut self, path: &[u8]) -> Option<FileContent<'_>> {
        let path = Path::new(OsStr::from_bytes(path));
        let file = match self.in_memory.get(&without_dots(path)) {
            Some(file) => file,
            None if path.starts_with(HEADER_FOLDER)
                || Path::new(PRELUDE_PATH).starts_with(path) =>
            {
                return None;
            }
            None => self
                .on_disk
                .entry(path.into())
                .or_insert_with(|| read_from_disk(path, self.report))
                .as_ref()?,
        };
        let (device, inode) = file.identity;
        Some(FileContent { text: file.text[..file.text.len() - 1].into(), device, inode })
    }
}

fn read_from_disk(path: &Path, report: &Report) -> Option<SourceFile> {
    let metadata = path.metadata().ok();
    match &metadata {
        Some(metadata) if metadata.is_dir() => return None,
        // A device or a pipe might never end.
        Some(metadata) if !metadata.is_file() || metadata.len() > limits::FILE_SIZE => {
            let limit = limits::FILE_SIZE >> 20;
            report.message(
                "",
                "note",
                format!("{} is not a regular file of at most {limit} MiB", path.display()),
            );
            report.forbid_caching();
            return None;
        }
        _ => {}
    }
    let text = std::fs::read(path).ok();
    report.depends_on(path, text.as_deref());
    let (mut text, metadata) = text.zip(metadata)?;
    text.push(0);
    Some(SourceFile { text, identity: (metadata.dev(), metadata.ino()) })
}

/// Resolves `..` without looking at the disk, and never leaves the folder of headers.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir
            && plain != Path::new(HEADER_FOLDER)
            && plain.file_name().is_some()
        {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
