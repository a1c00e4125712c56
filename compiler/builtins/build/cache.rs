//! Keeps each source's pieces between builds, so that an edit recompiles one file.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::SystemTime;
use std::{env, fs};

use crate::Result;
use crate::split::Piece;

pub struct PieceCache {
    root: PathBuf,
    /// When this build script was built. A changed script may split modules differently, so this is
    /// part of every key.
    generation: SystemTime,
}

impl PieceCache {
    pub fn new(root: PathBuf) -> Result<Self> {
        Ok(Self { root, generation: env::current_exe()?.metadata()?.modified()? })
    }

    pub fn get_or_make(
        &self,
        name: &str,
        input: &impl Hash,
        make: impl FnOnce() -> Result<Vec<Piece>>,
    ) -> Result<Vec<Piece>> {
        let mut hasher = DefaultHasher::new();
        (self.generation, input).hash(&mut hasher);
        let directory = self.root.join(name);
        // The listing is written last, so if it exists the pieces are complete. Each of its lines
        // names the symbols of one piece.
        let listing = directory.join(format!("{:x}", hasher.finish()));
        let bitcode = |number: usize| directory.join(format!("{number}.bc"));

        if let Ok(lines) = fs::read_to_string(&listing) {
            let read = |(number, line): (usize, &str)| {
                Ok(Piece {
                    symbols: line.split(' ').map(String::from).collect(),
                    bitcode: fs::read(bitcode(number))?,
                })
            };
            return lines.lines().enumerate().map(read).collect();
        }
        let pieces = make()?;
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        fs::create_dir_all(&directory)?;
        for (number, piece) in pieces.iter().enumerate() {
            fs::write(bitcode(number), &piece.bitcode)?;
        }
        fs::write(
            listing,
            pieces.iter().map(|piece| piece.symbols.join(" ") + "\n").collect::<String>(),
        )?;
        Ok(pieces)
    }
}
