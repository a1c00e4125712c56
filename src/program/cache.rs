//! The disk cache of compiled programs. Any number of processes may share it, and any trouble with
//! it is a miss.
//!
//! An entry is a file named by its key: a checksum of key and content, then the compiler's
//! response.

use std::fmt;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ochre_compiler_interface::{Dependency, Request, Response};

use crate::process;

const SIZE_LIMIT: u64 = 1 << 30;
const BLOCK: u64 = 4096;
/// Holds a byte for each block written since the last sweep, so that a store need not list the
/// folder.
const LEDGER: &str = "ledger";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key(blake3::Hash);

impl Key {
    pub fn new(compiler_id: &[u8], request: &Request) -> Self {
        Self(blake3::Hasher::new().update(compiler_id).update(&request.to_bytes()).finalize())
    }

    fn checksum(self, content: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), content)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(super) struct Cache {
    folder: PathBuf,
    limit: u64,
}

impl Cache {
    /// Keeps to a folder of its own, since the user's choice may hold other files.
    pub fn new(root: &Path) -> Self {
        Self { folder: root.join("ochre-programs"), limit: SIZE_LIMIT }
    }

    pub fn load(&self, key: Key) -> Option<Response> {
        let mut file = File::open(self.folder.join(key.to_string())).ok()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (checksum, content) = bytes.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        let response: Response =
            rmp_serde::from_slice((key.checksum(content) == *checksum).then_some(content)?).ok()?;
        // The sweep goes by this time.
        let _ = file.set_modified(SystemTime::now());
        response.dependencies.iter().all(Dependency::is_unchanged).then_some(response)
    }

    pub fn store(&self, key: Key, response: &Response) {
        if let Err(cause) = self.write(key, response) {
            tracing::info!("the cache in {} cannot be written: {cause}", self.folder.display());
        }
    }

    fn write(&self, key: Key, response: &Response) -> io::Result<()> {
        let content = rmp_serde::to_vec(response).map_err(io::Error::other)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let entry = tempfile::NamedTempFile::new_in(&self.folder)?;
        process::append(
            entry.as_file(),
            &[key.checksum(&content).as_bytes(), &content[..]].concat(),
        )?;
        entry.persist(self.folder.join(key.to_string()))?;

        let ledger =
            File::options().create(true).append(true).mode(0o600).open(self.folder.join(LEDGER))?;
        process::append(
            &ledger,
            &vec![0; (content.len() + blake3::OUT_LEN).div_ceil(BLOCK as usize)],
        )?;
        let slack = self.limit / 8;
        if ledger.metadata()?.len() * BLOCK > slack {
            ledger.set_len(0)?;
            self.sweep(self.limit - slack)?;
        }
        Ok(())
    }

    /// Removes the least recently used entries until the rest fit.
    fn sweep(&self, mut room: u64) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok().filter(|_| entry.file_name() != LEDGER)?;
            Some((metadata.modified().ok()?, metadata.len().next_multiple_of(BLOCK), entry.path()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.folder)?.flatten().filter_map(describe).collect();
        entries.sort_unstable();
        for (_, size, path) in entries.into_iter().rev() {
            match room.checked_sub(size) {
                Some(rest) => room = rest,
                None => drop(fs::remove_file(path)),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn entry(number: u8) -> (Key, Response) {
        let binary = Ok(vec![number; 6000].into());
        (
            Key(blake3::hash(&[number])),
            Response { log: "a warning".into(), binary, dependencies: vec![], cacheable: true },
        )
    }

    #[test]
    fn any_damage_is_a_miss() {
        let root = tempfile::tempdir().unwrap();
        let (cache, (key, response)) = (Cache::new(root.path()), entry(1));
        cache.store(key, &response);
        assert_eq!(cache.load(key).unwrap().binary, response.binary);

        let path = cache.folder.join(key.to_string());
        let whole = fs::read(&path).unwrap();
        for at in (0..whole.len()).step_by(29) {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&flipped[..], &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                assert!(cache.load(key).is_none(), "damage at byte {at}");
            }
        }
        let (other, _) = entry(2);
        fs::write(cache.folder.join(other.to_string()), whole).unwrap();
        assert!(cache.load(other).is_none(), "an entry under another's name");
    }

    #[test]
    fn the_size_is_bounded_and_entries_in_use_survive() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { limit: 64 * BLOCK, ..Cache::new(root.path()) };
        for number in 0..100 {
            let (key, response) = entry(number);
            cache.store(key, &response);
            let stored = File::open(cache.folder.join(key.to_string())).unwrap();
            stored
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number.into()))
                .unwrap();
            assert!(
                cache.load(entry(0).0).is_some(),
                "the entry in use was evicted by number {number}"
            );
            let total: u64 = fs::read_dir(&cache.folder)
                .unwrap()
                .map(|file| file.unwrap().metadata().unwrap().len())
                .sum();
            assert!(total <= cache.limit);
        }
        assert!(cache.load(entry(1).0).is_none());
    }
}
