//! Where each thing in a worktree came from: the user, a check, a run, or an edit between runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Presence;
use super::dirt::{Dirt, DirtyFile};
use crate::git::RepoPath;
use crate::workspace::changes::Changes;

/// What is known of a worktree's content, by which new work is told from what is safe to remove.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance {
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

impl Provenance {
    /// For a new worktree, just before its agent starts.
    pub fn open(dirt: &Dirt) -> Self {
        Self {
            presence: Presence::Present,
            disposable: dirt.files.iter().map(|(path, file)| (path.clone(), file.digest.clone())).collect(),
            first_heads: dirt.repos.iter().map(|checkout| (checkout.folder.clone(), checkout.head.clone())).collect(),
            first_tips: dirt.repos.iter().flat_map(|checkout| checkout.own_tips.clone()).flatten().collect(),
            ..Self::default()
        }
    }

    /// Notes what somebody has edited since the last run. The next run's changes will not have those edits.
    pub fn note_resume(&mut self, dirt: &Dirt) {
        let edited: Vec<RepoPath> = self.unsaved(dirt, true).cloned().collect();
        self.edited_between_runs.extend(edited);
    }

    /// Notes which files a run's changes vouch for. An edit that somebody made between runs is not among them.
    pub fn note_run(&mut self, changes: &Changes, after: &Dirt) {
        let changed: BTreeSet<&RepoPath> =
            changes.deltas.iter().flat_map(|delta| [&delta.path, delta.old_path()]).collect();
        let vouched =
            after.files.iter().filter(|(path, _)| changed.contains(path) && !self.edited_between_runs.contains(*path));
        self.captured.extend(vouched.map(|(path, file)| (path.clone(), file.digest.clone())));
        self.captured_heads.extend(after.repos.iter().filter_map(|checkout| checkout.head.clone()));
    }

    /// What a check writes is no work. If it rewrites a file that is work, that file stays so.
    pub fn note_check(&mut self, before: &Dirt, after: &Dirt) {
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
    pub(super) fn unsaved<'a>(&'a self, dirt: &'a Dirt, applied: bool) -> impl Iterator<Item = &'a RepoPath> {
        let is_work = move |(path, file): &(&RepoPath, &DirtyFile)| {
            self.disposable.get(*path) != Some(&file.digest)
                && !(applied && self.captured.get(*path) == Some(&file.digest))
        };
        dirt.files.iter().filter(is_work).map(|(path, _)| path)
    }
}
