//! Answers of the host library, kept on disk. Any of them can be lost or damaged at no cost but
//! time.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::Xxh3Default;

pub struct Entry(Option<PathBuf>);

/// The cache's folder, which is made if need be.
pub fn folder() -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("GPUCOUNT_CACHE_DIR")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("gpucount")))
        .or_else(|| Some(variable("HOME")?.join(".cache/gpucount")))?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    std::path::absolute(folder).ok()
}

impl Entry {
    /// The entry belongs to one build of `library`, and one build of gpucount.
    pub fn new(library: &Path, kind: &str, key: &[u8]) -> Self {
        let path = || {
            let mut hash = Xxh3Default::new();
            for file in [library.to_owned(), super::own_program()] {
                let facts = fs::metadata(file).ok()?;
                hash.update(
                    [facts.len(), facts.mtime() as u64, facts.mtime_nsec() as u64]
                        .map(u64::to_le_bytes)
                        .as_flattened(),
                );
            }
            hash.update(key);
            Some(folder()?.join(format!("{kind}-{:032x}", hash.digest128())))
        };
        Self(path())
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        crate::journal::decompress(&fs::read(self.0.as_ref()?).ok()?).ok()
    }

    pub fn write(&self, bytes: &[u8]) {
        let write = || {
            let (path, folder) = (self.0.as_ref()?, self.0.as_ref()?.parent()?);
            let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
            file.write_all(&crate::journal::compress(bytes).ok()?).ok()?;
            file.persist(path).ok()
        };
        write();
    }
}
