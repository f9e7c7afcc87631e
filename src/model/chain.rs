//! `chain.json`: what concerns the workspace that a run and its resumes share. It is in the first run's record.

use super::{Delta, RepoPath, RunId};
use crate::prelude::*;

/// `chain.json`. Only the supervisor of a live run, or else the holder of the chain's lock, writes it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChainState {
    /// Oldest first.
    pub resumes: Vec<RunId>,
    /// An apply once brought every change so far. Whether they are still there is for the files to say.
    pub is_applied: bool,
    /// The checkout that it was last applied to, if that is not the one that the run was started in.
    #[serde(default)]
    pub applied_elsewhere: Option<PathBuf>,
    pub worktree: Provenance,
}

/// An entry of `writes.json`: what an apply or an undo does to a checkout's files, noted before it touches the first.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    pub action: Action,
    /// See [`super::Source::checkout_name`].
    pub checkout: String,
    /// The chain's last run at the time.
    pub run: RunId,
    /// Byte for byte, with no filter and no change of line ends. Both sides are in the entry's pack.
    pub files: Vec<Delta>,
    pub submodules: Vec<Delta>,
    pub is_finished: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Apply,
    Undo,
}

/// What is known of a worktree's content, by which new work is told from what is safe to remove.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance {
    pub presence: Presence,
    /// When it was removed, nothing in it was left to bring back.
    pub was_integrated: bool,
    /// Its removal has begun, and its branch and git's note of it may still be there.
    #[serde(default)]
    pub is_being_removed: bool,
    /// Uncommitted files that are no work, with their digests: the user's own, and what set-up and checks wrote.
    pub disposable: BTreeMap<RepoPath, String>,
    /// Uncommitted files as a run left them. They are safe to remove once the run's changes are applied.
    pub captured: BTreeMap<RepoPath, String>,
    /// The files and folders that a run wrote, and that `git status` may not show.
    #[serde(default)]
    pub unlisted: BTreeSet<RepoPath>,
    /// Files with edits that are in no run's changes.
    pub edited_between_runs: BTreeSet<RepoPath>,
    /// What refs pointed at, when it was made, in the repositories that live wholly inside it.
    pub first_tips: Vec<String>,
    /// HEAD of each repository in it when it was made, by folder. The top one's folder is empty.
    pub first_heads: BTreeMap<RepoPath, Option<String>>,
    /// The commits that were checked out when runs ended, whose content is therefore in their changes.
    pub captured_heads: Vec<String>,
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
