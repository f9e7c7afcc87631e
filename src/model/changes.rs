//! `changes.json`: what a work run changed, and what it committed.

use super::RepoPath;
use crate::prelude::*;

/// A file's content and mode, as git would commit them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub mode: u32,
    pub oid: String,
}

impl Blob {
    pub fn is_symlink(&self) -> bool {
        self.mode == 0o120000
    }

    /// From `MODE OID`. Git writes mode zero for a side that does not exist.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (mode, oid) = std::str::from_utf8(text).ok()?.split_once(' ')?;
        Some(Self { mode: u32::from_str_radix(mode, 8).ok().filter(|&mode| mode != 0)?, oid: oid.to_owned() })
    }
}

/// How one file changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delta {
    pub path: RepoPath,
    pub renamed_from: Option<RepoPath>,
    pub before: Option<Blob>,
    pub after: Option<Blob>,
    /// Lines added and removed. `None` for a binary file.
    pub lines: Option<(u64, u64)>,
}

/// Serialised as git's status letters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum DeltaKind {
    #[serde(rename = "A")]
    Added,
    #[serde(rename = "D")]
    Deleted,
    #[serde(rename = "R")]
    Renamed,
    #[serde(rename = "M")]
    Modified,
}

impl DeltaKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "new",
            Self::Deleted => "deleted",
            Self::Renamed => "renamed",
            Self::Modified => "modified",
        }
    }
}

impl Delta {
    /// Where the `before` side is.
    pub fn old_path(&self) -> &RepoPath {
        self.renamed_from.as_ref().unwrap_or(&self.path)
    }

    pub fn kind(&self) -> DeltaKind {
        match self {
            Self { before: None, .. } => DeltaKind::Added,
            Self { after: None, .. } => DeltaKind::Deleted,
            Self { renamed_from: Some(_), .. } => DeltaKind::Renamed,
            _ => DeltaKind::Modified,
        }
    }
}

/// Lines added and removed in all.
pub fn line_totals(deltas: &[Delta]) -> (u64, u64) {
    let counts = deltas.iter().filter_map(|delta| delta.lines);
    counts.fold((0, 0), |(added, removed), (more, fewer)| (added + more, removed + fewer))
}

/// What a run changed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    pub deltas: Vec<Delta>,
    /// Changed files of which one side could not be saved: too bulky, unreadable, or with a name that git refuses.
    pub without_diff: Vec<RepoPath>,
    /// HEAD before and after.
    pub base_commit: Option<String>,
    pub head_commit: Option<String>,
}

impl Changes {
    pub fn file_count(&self) -> usize {
        self.deltas.len() + self.without_diff.len()
    }
}

/// Enough of `changes.json` to show without reading it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeSummary {
    pub file_count: usize,
    pub insertions: u64,
    pub deletions: u64,
    pub first_files: Vec<Delta>,
    pub base_commit: Option<String>,
    pub head_commit: Option<String>,
}

impl ChangeSummary {
    const LISTED_FILES: usize = 50;

    pub fn of(changes: &Changes) -> Self {
        let (insertions, deletions) = line_totals(&changes.deltas);
        Self {
            file_count: changes.file_count(),
            insertions,
            deletions,
            first_files: changes.deltas.iter().take(Self::LISTED_FILES).cloned().collect(),
            base_commit: changes.base_commit.clone(),
            head_commit: changes.head_commit.clone(),
        }
    }
}

/// The commits that a run made.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Commits {
    pub count: usize,
    /// The newest few.
    pub latest: Vec<Commit>,
    /// For a worktree.
    pub branch: Option<BranchStanding>,
}

/// A worktree's HEAD against its base, and against the source's HEAD.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BranchStanding {
    pub head: String,
    pub source_head: Option<String>,
    pub from_base: Divergence,
    pub from_source: Divergence,
    pub is_dirty: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Commit {
    pub oid: String,
    pub subject: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Divergence {
    pub ahead: usize,
    pub behind: usize,
}
