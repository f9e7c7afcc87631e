//! Paths as git has them: bytes, relative to the top of a working tree.

use std::borrow::{Borrow, Cow};
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;

use crate::prelude::*;

#[rustfmt::skip]
const LOCK_FILES: &[&str] = &[
    "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "bun.lockb", "go.sum", "go.work.sum",
    "packages.lock.json", "Package.resolved", "gradle.lockfile", ".terraform.lock.hcl", "pylock.toml", "conda-lock.yml",
];

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Stored in JSON as a string. One that is not UTF-8 is stored as a NUL, which no path has, and its bytes in hex.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct RepoPath(pub Vec<u8>);

impl RepoPath {
    /// The folders that it lies in, outermost first.
    pub fn folders(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        memchr::memchr_iter(b'/', &self.0).map(|slash| &self.0[..slash])
    }

    /// Whether it is `folder`, or lies in it.
    pub fn is_within(&self, folder: &Self) -> bool {
        path_of(&self.0).starts_with(folder)
    }

    /// The path of `inner`, which lies in this folder.
    pub fn join(&self, inner: &[u8]) -> Self {
        Self([&self.0, &b"/"[..], inner].concat())
    }

    pub fn is_lockfile(&self) -> bool {
        self.0.ends_with(b".lock") || LOCK_FILES.iter().any(|name| path_of(&self.0).ends_with(name))
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }
}

impl Borrow<[u8]> for RepoPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<Path> for RepoPath {
    fn as_ref(&self) -> &Path {
        path_of(&self.0)
    }
}

/// For a sentence or a list: in quotes, with escapes, unless the name is plain.
impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text();
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || "_-./+".contains(c));
        if is_plain { f.pad(&text) } else { f.pad(&format!("{:?}", path_of(&self.0))) }
    }
}

impl From<RepoPath> for String {
    fn from(path: RepoPath) -> Self {
        Self::from_utf8(path.0).unwrap_or_else(|error| format!("\0{}", crate::text::hex(error.as_bytes())))
    }
}

impl From<String> for RepoPath {
    fn from(stored: String) -> Self {
        let Some(digits) = stored.strip_prefix('\0') else { return Self(stored.into_bytes()) };
        let byte = |pair: &[u8]| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok();
        Self(digits.as_bytes().chunks(2).filter_map(byte).collect())
    }
}
