//! Persistent worktrees: a branch and a folder in which work is done apart from the user's checkout.

mod audit;
mod carry;
mod create;
mod dirt;
mod include;
mod remove;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::audit::{Audit, Orphan, Site};
pub use self::create::{create, discard};
pub use self::dirt::Dirt;
pub use self::remove::{Forcing, Removal};
use crate::git::{Repo, RepoPath};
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

/// What is known of a worktree's content, by which new work is told from what is safe to remove.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub presence: Presence,
    /// When it was removed, nothing in it was left to bring back.
    pub was_integrated: bool,
    /// Uncommitted files that are no work, with their digests: the user's own, and what set-up and checks wrote.
    pub disposable: BTreeMap<RepoPath, String>,
    /// Uncommitted files as a run left them. They are safe to remove once the run's changes are applied.
    pub captured: BTreeMap<RepoPath, String>,
    /// Files with edits that are in no run's changes.
    pub edited_between_runs: BTreeSet<RepoPath>,
    /// What refs pointed at, when it was made, in the repositories that live wholly inside it.
    pub first_tips: Vec<String>,
    /// HEAD of each repository in it when it was made, by folder. The top one's folder is empty.
    pub first_heads: BTreeMap<RepoPath, Option<String>>,
    /// The commits that were checked out when runs ended, whose content is therefore in their changes.
    pub captured_heads: Vec<String>,
}
