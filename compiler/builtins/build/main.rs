//! Compiles our OpenCL C, adds the functions of libclc that it does not replace, and packs the
//! result for `src/lib.rs` to embed.

mod cache;
mod compile;
mod split;

use std::collections::{BTreeMap, HashSet};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cache::PieceCache;
use compile::CompileUnit;
use split::Piece;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SOURCES: &str = "opencl";
const LIBCLC: &str = "/usr/lib/clc/amdgcn-amd-amdhsa.bc";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={SOURCES}");
    println!("cargo::rerun-if-changed={LIBCLC}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let cache = PieceCache::new(out.join("pieces"))?;

    let mut pieces = Vec::new();
    for source in sources(Path::new(SOURCES))? {
        for unit in CompileUnit::all_of(&source) {
            let make = || split::cut(&unit.to_bitcode()?, |_| true);
            pieces.extend(cache.get_or_make(&unit.name(), &unit.preprocess()?, make)?);
        }
    }

    let libclc =
        fs::read(LIBCLC).map_err(|error| format!("{LIBCLC}: {error} (is libclc-22 installed?)"))?;
    let ours: HashSet<&String> = pieces.iter().flat_map(|piece| &piece.symbols).collect();
    let mut kept = split::exports(&libclc)?;
    kept.retain(|symbol| symbol.starts_with("_Z") && !ours.contains(symbol));
    let keep = |symbol: &String| kept.binary_search(symbol).is_ok();
    let theirs = cache.get_or_make("libclc", &(&libclc, &kept), || split::cut(&libclc, keep))?;
    pieces.extend(theirs);
    pack(&pieces, &out)
}

/// Every file to compile under `directory`, in a fixed order.
fn sources(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(sources(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "cl" || extension == "ll") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

/// Writes the modules and names into one file, and the index that `src/lib.rs` describes into
/// another.
fn pack(pieces: &[Piece], out: &Path) -> Result<()> {
    let mut data = Vec::new();
    let mut append = |bytes: &[u8]| {
        let start = data.len() as u32;
        data.extend_from_slice(bytes);
        [start, data.len() as u32]
    };
    let mut modules = BTreeMap::new();
    for piece in pieces {
        let module = append(&piece.bitcode);
        for symbol in &piece.symbols {
            if modules.insert(symbol, module).is_some() {
                return Err(format!("two files define {symbol}").into());
            }
        }
    }
    let entries =
        modules.into_iter().flat_map(|(symbol, module)| [append(symbol.as_bytes()), module]);
    let index: Vec<u8> = entries.flatten().flat_map(u32::to_le_bytes).collect();
    fs::write(out.join("index"), index)?;
    Ok(fs::write(out.join("data"), data)?)
}
