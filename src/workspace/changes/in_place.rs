//! What an agent in place has done with the user's uncommitted changes. It works on their own branch and files, and may have
//! been asked to, so this is only told.

use super::Baseline;
use crate::git;
use crate::model::{Changes, Delta, RepoPath};
use crate::prelude::*;

impl Baseline {
    /// The files that it has committed with what the user had in them.
    pub fn committed_in_place(&self, changes: &Changes) -> git::Result<BTreeSet<RepoPath>> {
        let Changes { base_commit, head_commit, .. } = changes;
        let Some(head) = head_commit.as_ref().filter(|_| head_commit != base_commit && !self.carried().is_empty())
        else {
            return Ok(BTreeSet::new());
        };
        let paths = Vec::from_iter(self.carried());
        let files_of = |commit: &String| self.store.files_among(&self.repo, commit, &paths);
        let (before, after) = (base_commit.as_ref().map(files_of).transpose()?.unwrap_or_default(), files_of(head)?);
        // One that is still uncommitted has had a pull, or a commit of the agent's lines alone.
        let written = BTreeMap::from_iter(changes.deltas.iter().map(|delta| (&delta.path, delta.after.as_ref())));
        let is_committed = |path: &&RepoPath| {
            let now = written.get(path).copied().unwrap_or(self.at_start.blobs.get(*path));
            after.get(*path) != before.get(*path) && after.get(*path) == now
        };
        Ok(paths.into_iter().filter(is_committed).cloned().collect())
    }

    /// The files that it has put back as they were committed, which for an untracked one is to delete it.
    pub fn reverted_in_place(&self, changes: &Changes) -> git::Result<BTreeSet<RepoPath>> {
        let may_be = |delta: &&Delta| {
            self.carried().contains(&delta.path)
                && (delta.after.is_none() || !self.at_start.untracked.contains(&delta.path))
        };
        let deltas = Vec::from_iter(changes.deltas.iter().filter(may_be));
        let Some(base) = self.base_commit().filter(|_| !deltas.is_empty()) else { return Ok(BTreeSet::new()) };
        let at_base =
            self.store.files_among(&self.repo, base, &Vec::from_iter(deltas.iter().map(|delta| &delta.path)))?;
        let reverted = deltas.into_iter().filter(|delta| delta.after.as_ref() == at_base.get(&delta.path));
        Ok(reverted.map(|delta| delta.path.clone()).collect())
    }
}
