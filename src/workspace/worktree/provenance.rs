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

    /// Notes what somebody has edited since the last run. The next run's changes will not have those edits.
    pub fn note_resume(&mut self, uncommitted: &Uncommitted) {
        let edited: Vec<RepoPath> = self.unsaved(uncommitted, true).cloned().collect();
        self.edited_between_runs.extend(edited);
    }

    /// Notes which files a run's changes vouch for. An edit that somebody made between runs is not among them.
    pub fn note_run(&mut self, changes: &Changes, after: &Uncommitted) {
        let changed: BTreeSet<&RepoPath> =
            changes.deltas.iter().flat_map(|delta| [&delta.path, delta.old_path()]).collect();
        let vouched =
            after.files.iter().filter(|(path, _)| changed.contains(path) && !self.edited_between_runs.contains(*path));
        self.captured.extend(vouched.map(|(path, file)| (path.clone(), file.digest.clone())));
        self.captured_heads.extend(after.repos.iter().filter_map(|inner| inner.head.clone()));
    }

    /// What a check writes is no work. If it rewrites a file that is work, that file stays so.
    pub fn note_check(&mut self, before: &Uncommitted, after: &Uncommitted) {
        for (path, digest) in after.since(before) {
            let earlier = before.files.get(&path).map(|file| &file.digest);
            if earlier.is_none() || earlier == self.disposable.get(&path) {
                self.disposable.insert(path, digest);
            } else if earlier == self.captured.get(&path) {
                self.captured.insert(path, digest);
            }
        }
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
