//! The disk cache of compiled programs. An entry is the compiler's response to a request.

use std::io;
use std::path::Path;

use ochre_cache::{Folder, Key};
use ochre_compiler_interface::{Dependency, Request, Response};

pub(super) fn key(compiler_id: &[u8], request: &Request) -> Key {
    Key(blake3::Hasher::new().update(compiler_id).update(&request.to_bytes()).finalize())
}

pub(super) struct Cache(Folder);

impl Cache {
    pub fn new(root: &Path) -> Self {
        Self(Folder::new(root, "ochre-programs"))
    }

    pub fn load(&self, key: Key) -> Option<Response> {
        let response: Response = rmp_serde::from_slice(&self.0.load(key)?).ok()?;
        response.dependencies.iter().all(Dependency::is_unchanged).then_some(response)
    }

    pub fn store(&self, key: Key, response: &Response) {
        let content = rmp_serde::to_vec(response).map_err(io::Error::other);
        if let Err(cause) = content.and_then(|content| self.0.store(key, &content)) {
            tracing::info!("the cache in {} cannot be written: {cause}", self.0.path().display());
        }
    }
}
