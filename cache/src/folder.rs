//! A folder of entries. Any number of processes may share it, and any trouble with it is a miss.
//!
//! An entry is a file named by its key: a checksum of key and content, then the content.

use std::fmt;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ochre_guest::file::append;

const SIZE_LIMIT: u64 = 1 << 30;
const BLOCK: u64 = 4096;
/// Holds a byte for each block written since the last sweep, so that a store need not list the
/// folder.
const LEDGER: &str = "ledger";

/// The hash of everything that an entry depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(pub blake3::Hash);

impl Key {
    fn checksum(self, content: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), content)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub struct Folder {
    path: PathBuf,
    limit: u64,
}

impl Folder {
    /// Keeps to a folder of its own, since the user's `root` may hold other files.
    pub fn new(root: &Path, name: &str) -> Self {
        Self { path: root.join(name), limit: SIZE_LIMIT }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn load(&self, key: Key) -> Option<Vec<u8>> {
        let mut file = File::open(self.path.join(key.to_string())).ok().filter(is_ours)?;
        let (mut checksum, mut content) = ([0; blake3::OUT_LEN], Vec::new());
        file.read_exact(&mut checksum).ok()?;
        file.read_to_end(&mut content).ok()?;
        // The sweep goes by this time.
        let _ = file.set_modified(SystemTime::now());
        (key.checksum(&content) == checksum).then_some(content)
    }

    pub fn store(&self, key: Key, content: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        let entry = tempfile::NamedTempFile::new_in(&self.path)?;
        append(entry.as_file(), &[key.checksum(content).as_bytes(), content].concat())?;
        entry.persist(self.path.join(key.to_string()))?;

        let ledger =
            File::options().create(true).append(true).mode(0o600).open(self.path.join(LEDGER))?;
        append(&ledger, &vec![0; (content.len() + blake3::OUT_LEN).div_ceil(BLOCK as usize)])?;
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
            fs::read_dir(&self.path)?.flatten().filter_map(describe).collect();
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

/// Whether only this user can have written a file. Entries hold code, and anyone can compute a
/// checksum.
fn is_ours(file: &File) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    file.metadata().is_ok_and(|metadata| metadata.uid() == user && metadata.mode() & 0o022 == 0)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;

    fn entry(number: u8) -> (Key, Vec<u8>) {
        (Key(blake3::hash(&[number])), vec![number; 6000])
    }

    #[test]
    fn any_damage_is_a_miss() {
        let root = tempfile::tempdir().unwrap();
        let (cache, (key, content)) = (Folder::new(root.path(), "test"), entry(1));
        cache.store(key, &content).unwrap();
        assert_eq!(cache.load(key), Some(content));

        let path = cache.path.join(key.to_string());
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
        fs::write(cache.path.join(other.to_string()), whole).unwrap();
        assert!(cache.load(other).is_none(), "an entry under another's name");
    }

    #[test]
    fn an_entry_that_others_could_have_written_is_a_miss() {
        let root = tempfile::tempdir().unwrap();
        let (cache, (key, content)) = (Folder::new(root.path(), "test"), entry(1));
        cache.store(key, &content).unwrap();
        let open_to_all = fs::Permissions::from_mode(0o666);
        fs::set_permissions(cache.path.join(key.to_string()), open_to_all).unwrap();
        assert_eq!(cache.load(key), None);
    }

    #[test]
    fn the_size_is_bounded_and_entries_in_use_survive() {
        let root = tempfile::tempdir().unwrap();
        let cache = Folder { limit: 64 * BLOCK, ..Folder::new(root.path(), "test") };
        for number in 0..100 {
            let (key, content) = entry(number);
            cache.store(key, &content).unwrap();
            let stored = File::open(cache.path.join(key.to_string())).unwrap();
            stored
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number.into()))
                .unwrap();
            assert!(
                cache.load(entry(0).0).is_some(),
                "the entry in use was evicted by number {number}"
            );
            let total: u64 = fs::read_dir(&cache.path)
                .unwrap()
                .map(|file| file.unwrap().metadata().unwrap().len())
                .sum();
            assert!(total <= cache.limit);
        }
        assert!(cache.load(entry(1).0).is_none());
    }
}
