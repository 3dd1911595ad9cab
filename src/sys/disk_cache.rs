//! Results that are slow to make, kept on disk. A missing, damaged or foreign entry is a miss, and
//! a failure to store one is no error.
//!
//! An entry is named by the SHA-256 of its key. It holds the SHA-256 of that name and the value, and
//! then the value.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use sha2::{Digest, Sha256};

/// Changes with the format of an entry, so that releases can share the folder.
const VERSION: &str = "v1";
const MOST_BYTES: u64 = 256 << 20;

pub struct Entry {
    name: String,
    /// `None` if the user has no cache folder.
    folder: Option<PathBuf>,
}

fn root() -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    folder("TENON_CACHE_DIR").or_else(|| Some(of_user()?.join("tenon")))
}

impl Entry {
    /// `key` is everything that the value depends on.
    pub fn new(kind: &str, key: &[&str]) -> Self {
        Self::under(root(), kind, key)
    }

    fn under(root: Option<PathBuf>, kind: &str, key: &[&str]) -> Self {
        let mut hash = Sha256::new();
        for part in key {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        let name = hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Self { name, folder: root.map(|root| root.join(kind).join(VERSION)) }
    }

    fn seal(&self, value: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.name).chain_update(value).finalize().into()
    }

    pub fn load(&self) -> Option<Vec<u8>> {
        let _deferred = super::cancel::defer();
        let path = self.folder.as_ref()?.join(&self.name);
        // Opening a pipe that has taken the entry's place must not wait for a writer.
        let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        file.metadata().ok().filter(|facts| facts.is_file() && facts.len() <= MOST_BYTES)?;
        let (mut seal, mut value) = ([0; 32], Vec::new());
        file.read_exact(&mut seal).and_then(|()| file.read_to_end(&mut value)).ok()?;
        (seal == self.seal(&value)).then_some(value)
    }

    /// Other processes see the whole entry or none of it.
    pub fn store(&self, value: &[u8]) {
        static STORES: AtomicU64 = AtomicU64::new(0);
        let Some(folder) = &self.folder else { return };
        let _deferred = super::cancel::defer();
        let number = STORES.fetch_add(1, Ordering::Relaxed);
        let draft = folder.join(format!("{}.{}.{number}.tmp", self.name, std::process::id()));
        let outcome = fs::create_dir_all(folder)
            .and_then(|()| self.write(&draft, value))
            .and_then(|()| fs::rename(&draft, folder.join(&self.name)));
        if outcome.is_err() {
            let _ = fs::remove_file(draft);
        }
    }

    fn write(&self, path: &Path, value: &[u8]) -> io::Result<()> {
        let mut file = File::create_new(path)?;
        file.write_all(&self.seal(value))?;
        file.write_all(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_entry_of_this_version_is_read() {
        let root = std::env::temp_dir().join(format!("tenon-cache-{}", std::process::id()));
        let entry = Entry::under(Some(root.clone()), "kind", &["key"]);
        let [ours, other] = ["v1", "v2"].map(|version| root.join("kind").join(version));
        entry.store(b"value");
        assert_eq!(entry.load().unwrap(), b"value");

        // Releases share the folder. If these bytes change, so must VERSION.
        let name = "dc50c29287882a6e4edb999ba11ea289d74850a0672f118f2576f82eed7b0535";
        let bytes = fs::read(ours.join(name)).unwrap();
        assert_eq!(bytes, [&Sha256::digest(format!("{name}value"))[..], b"value"].concat());

        fs::rename(&ours, &other).unwrap();
        assert_eq!(entry.load(), None);
        entry.store(b"new");
        assert_eq!(fs::read(other.join(name)).unwrap(), bytes);

        fs::write(ours.join(name), [b"another format", &bytes[..]].concat()).unwrap();
        assert_eq!(entry.load(), None);
        fs::remove_dir_all(root).unwrap();
    }
}
