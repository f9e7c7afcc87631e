//! Persistent worktrees: a branch and a folder in which work is done apart from the user's checkout.

mod audit;
mod carry;
mod create;
mod dirt;
mod include;
mod provenance;
mod remove;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::audit::{Audit, Orphan, Site};
pub use self::create::{create, discard};
pub use self::dirt::Dirt;
pub use self::provenance::Provenance;
pub use self::remove::{Forcing, Removal};
use crate::git::Repo;
use crate::store::RunId;
use crate::text::sha256_hex;

/// How a worktree was made. Its folder's and branch's names follow from this, so a record cannot name others.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub label: String,
    /// The run that made it.
    pub owner: RunId,
    pub base_commit: String,
    /// The source's HEAD at the time.
    pub source_commit: String,
    pub source_ref: Option<String>,
}

impl Worktree {
    pub fn name(&self) -> String {
        format!("{}-{}", self.label, self.owner.short())
    }

    pub fn branch(&self) -> String {
        format!("delegate/{}", self.name())
    }

    pub fn path(&self, data_home: &Path, repo: &Repo) -> PathBuf {
        data_home.join(&sha256_hex(repo.common_dir.as_os_str().as_bytes())[..12]).join(self.name())
    }

    /// Uncommitted changes are changes to HEAD, and would mean something else on another commit.
    pub fn carries_changes(&self) -> bool {
        self.base_commit == self.source_commit
    }
}

/// How many worktrees there are, of all repositories.
pub fn pool_size(data_home: &Path) -> usize {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries(data_home).map(|repository| entries(&repository.path()).count()).sum()
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Present,
    Removed,
    Missing,
    #[default]
    Unknown,
}

impl Presence {
    pub fn at(path: &Path, recorded: impl FnOnce() -> Self) -> Self {
        match path.symlink_metadata() {
            Ok(_) => Self::Present,
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Self::Unknown,
            Err(_) if recorded() == Self::Removed => Self::Removed,
            Err(_) => Self::Missing,
        }
    }
}

impl std::fmt::Display for Presence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
