//! `changes.json`: what a work run changed, and what it committed.

use super::{RepoPath, RunId};
use crate::files::Stamp;
use crate::prelude::*;

/// A file's content and mode, as git would commit them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub mode: u32,
    pub oid: String,
}

impl Blob {
    /// A submodule that is at `commit`.
    pub fn gitlink(commit: &str) -> Self {
        Self { mode: 0o160000, oid: commit.to_owned() }
    }

    pub fn is_gitlink(&self) -> bool {
        self.mode == 0o160000
    }

    pub fn is_symlink(&self) -> bool {
        self.mode == 0o120000
    }

    pub fn is_file(&self) -> bool {
        !self.is_symlink() && !self.is_gitlink()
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
    pub fn new(path: RepoPath, before: Option<Blob>, after: Option<Blob>) -> Self {
        Self { path, renamed_from: None, before, after, lines: None }
    }

    /// The change that takes this one back.
    pub fn reversed(&self) -> Self {
        let renamed_from = self.renamed_from.as_ref().map(|_| self.path.clone());
        Self { renamed_from, ..Self::new(self.old_path().clone(), self.after.clone(), self.before.clone()) }
    }

    /// A rename as a deletion and an addition, and anything else as it is.
    pub fn split(self) -> Vec<Self> {
        match self.renamed_from {
            Some(old) => vec![Self::new(old, self.before, None), Self::new(self.path, None, self.after)],
            None => vec![self],
        }
    }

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

/// The working files when a run ended, against a baseline.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    pub deltas: Vec<Delta>,
    /// Changed files of which one side could not be saved: too bulky, unreadable, or with a name that git refuses.
    pub without_diff: Vec<RepoPath>,
    /// HEAD before and after.
    pub base_commit: Option<String>,
    pub head_commit: Option<String>,
    /// The run that took the baseline. These changes include those of any earlier run that had the same one.
    #[serde(default)]
    pub measured_from: Option<RunId>,
    /// The submodules that were added, removed or put at another commit. Their files are among the deltas.
    #[serde(default)]
    pub submodules: Vec<Delta>,
    /// The changed files that git ignores.
    #[serde(default)]
    pub ignored: BTreeSet<RepoPath>,
    /// The exact content of the changed files from which a clean filter drops something.
    #[serde(default)]
    pub unfiltered: BTreeMap<RepoPath, String>,
    /// In place: the exact content that such files had before, by their old names.
    #[serde(default)]
    pub unfiltered_before: BTreeMap<RepoPath, String>,
    /// In place: the untracked files that the chain's checks made, as they left them.
    #[serde(default)]
    pub leftovers: BTreeMap<RepoPath, Stamp>,
    /// The changed files that only their owner may read, before or after, which git's modes cannot say.
    #[serde(default)]
    pub private: BTreeSet<RepoPath>,
    /// The user's uncommitted files that the agent copied, and did not change. The pack has them too.
    #[serde(default)]
    pub copied: BTreeMap<RepoPath, Blob>,
    /// The files in which the agent stashed the user's edit and then changed the same lines, with the versions that it began
    /// from. Merged from those, the change conflicts with the edit and does not erase it.
    #[serde(default)]
    pub begun_without_edit: BTreeMap<RepoPath, Option<Blob>>,
    /// The agent's last commit, in a history that has none of the user's uncommitted changes.
    #[serde(default)]
    pub own_commit: Option<String>,
}

impl Changes {
    pub fn file_count(&self) -> usize {
        self.deltas.len() + self.without_diff.len() + self.submodules.len()
    }

    /// Both names of a renamed file are among them.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.deltas.iter().flat_map(|delta| [&delta.path, delta.old_path()]).chain(&self.without_diff)
    }

    /// Whether both are measured against the same files, so that the later one includes the earlier.
    pub fn shares_baseline(&self, other: &Self) -> bool {
        self.measured_from.is_some() && self.measured_from == other.measured_from
    }

    /// In how many files these differ from `earlier`, which have the same baseline.
    pub fn count_since(&self, earlier: &Self) -> usize {
        let [now, then] = [self, earlier].map(|changes| {
            let results =
                changes.deltas.iter().chain(&changes.submodules).map(|delta| (&delta.path, delta.after.as_ref()));
            results.chain(changes.without_diff.iter().map(|path| (path, None))).collect::<BTreeMap<_, _>>()
        });
        let paths: BTreeSet<_> = now.keys().chain(then.keys()).collect();
        paths.into_iter().filter(|path| now.get(*path) != then.get(*path)).count()
    }
}

/// Enough of what a chain has changed so far to show without reading `changes.json`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeSummary {
    pub file_count: usize,
    pub insertions: u64,
    pub deletions: u64,
    pub first_files: Vec<Delta>,
    #[serde(default)]
    pub first_ignored: Vec<RepoPath>,
    /// The first few files in dependency folders that were edited by hand. A check sees them, and they do not land.
    #[serde(default)]
    pub edited_dependencies: Vec<RepoPath>,
    /// The first few files in which the change takes back all that the user had not committed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discarded: Vec<RepoPath>,
    /// The capture was cut short, and is still to be done again.
    #[serde(default)]
    pub is_partial: bool,
    pub base_commit: Option<String>,
    pub head_commit: Option<String>,
}

impl ChangeSummary {
    pub const LISTED_FILES: usize = 50;
    pub const DISCARDED: &str = "the change discards your uncommitted work, in";

    pub fn of(changes: &Changes) -> Self {
        let (insertions, deletions) = line_totals(&changes.deltas);
        Self {
            file_count: changes.file_count(),
            insertions,
            deletions,
            first_files: changes.submodules.iter().chain(&changes.deltas).take(Self::LISTED_FILES).cloned().collect(),
            first_ignored: changes.ignored.iter().take(Self::LISTED_FILES).cloned().collect(),
            edited_dependencies: Vec::new(),
            discarded: Vec::new(),
            is_partial: false,
            base_commit: changes.base_commit.clone(),
            head_commit: changes.head_commit.clone(),
        }
    }
}

/// The commits that a chain has made so far.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Commits {
    pub count: usize,
    /// How many of them came before this run.
    #[serde(default)]
    pub earlier: usize,
    /// The newest few.
    pub latest: Vec<Commit>,
    /// For a worktree.
    pub branch: Option<BranchStanding>,
}

impl Commits {
    pub fn made_by_this_run(&self) -> usize {
        self.count.saturating_sub(self.earlier)
    }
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
