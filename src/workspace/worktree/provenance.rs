//! Where each thing in a worktree came from: the user, a check, a run, or an edit between runs.

use std::collections::BTreeSet;

use super::uncommitted::{Uncommitted, UncommittedFile};
use crate::model::{Changes, Presence, Provenance, RepoPath};

impl Provenance {
    /// For a new worktree, just before its agent starts.
    pub fn open(uncommitted: &Uncommitted) -> Self {
        Self {
            presence: Presence::Present,
            disposable: uncommitted.files.iter().map(|(path, file)| (path.clone(), file.digest.clone())).collect(),
            first_heads: uncommitted.repos.iter().map(|inner| (inner.folder.clone(), inner.head.clone())).collect(),
            first_tips: uncommitted.repos.iter().flat_map(|inner| inner.own_tips.clone()).flatten().collect(),
            ..Self::default()
        }
    }

    /// For a resume that takes a new baseline: notes what somebody has edited since the last run, which no diff will have.
    pub fn note_resume(&mut self, uncommitted: &Uncommitted) {
        let edited: Vec<RepoPath> = self.unsaved(uncommitted, true).cloned().collect();
        self.edited_between_runs.extend(edited);
    }

    /// Notes which files a run's changes vouch for. An edit that somebody made between runs is not among them.
    pub fn note_run(&mut self, changes: &Changes, byproducts: &[RepoPath], after: &Uncommitted) {
        let digest = |path: &RepoPath| Some((path.clone(), after.files.get(path)?.digest.clone()));
        self.disposable.extend(byproducts.iter().filter_map(digest));
        let changed: BTreeSet<&RepoPath> =
            changes.deltas.iter().flat_map(|delta| [&delta.path, delta.old_path()]).collect();
        let vouched =
            after.files.iter().filter(|(path, _)| changed.contains(path) && !self.edited_between_runs.contains(*path));
        self.captured.extend(vouched.map(|(path, file)| (path.clone(), file.digest.clone())));
        self.captured_heads.extend(after.repos.iter().filter_map(|inner| inner.head.clone()));
    }

    /// The uncommitted files that exist nowhere else.
    pub fn unsaved<'a>(&'a self, now: &'a Uncommitted, applied: bool) -> impl Iterator<Item = &'a RepoPath> {
        let is_work = move |(path, file): &(&RepoPath, &UncommittedFile)| {
            self.disposable.get(*path) != Some(&file.digest)
                && !(applied && self.captured.get(*path) == Some(&file.digest))
        };
        now.files.iter().filter(is_work).map(|(path, _)| path)
    }
}
