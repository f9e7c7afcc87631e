//! Whether a chain's work has come back to the user. `remove`, `prune` and `clean` go by this alone, and it goes by
//! the merge that `apply` would do.

use super::Project;
use super::changes::{captures_of, gaps_in};
use crate::model::{Blob, Changes, Delta, Source};
use crate::prelude::*;
use crate::store::Chain;
use crate::workspace;
use crate::workspace::apply::Plan;

impl Project {
    /// Whether every change is in the user's files now, or in a commit that a ref of theirs reaches. What cannot be
    /// found out has not come back.
    pub fn has_come_back(&self, chain: &Chain) -> bool {
        if !chain.has_changes() {
            return chain.state.is_applied;
        }
        let elsewhere = chain.state.applied_elsewhere.iter().filter_map(|root| workspace::locate(Some(root)).ok());
        let is_known = chain.live_run().is_none() && gaps_in(chain, &[]).is_empty();
        is_known && elsewhere.chain(self.origin(chain)).any(|source| self.is_in(&source, chain).unwrap_or(false))
    }

    fn is_in(&self, source: &Source, chain: &Chain) -> Result<bool> {
        let captures = captures_of(chain, &[])?;
        if let Some((last, _)) =
            captures.last().filter(|(last, _)| captures.iter().all(|(run, _)| run.shares_baseline(last)))
            && let Some(answer) = at_a_glance(last, &source.root, chain.state.is_applied)
        {
            return Ok(answer);
        }
        let (changeset, first) = (self.changeset_of(chain, source)?, chain.first());
        let judge = || {
            let plan = Plan::to_apply(&changeset, |_| true, "", first.manifest.started_at)?;
            // Work that a later run took back is not missed.
            let is_wanted = |path: &&_| changeset.files.get(*path).is_none_or(|sides| sides.before != sides.after);
            let pending: Vec<_> = plan.pending().filter(is_wanted).collect();
            let own_branch = first.spec().worktree().map(|worktree| worktree.branch()).unwrap_or_default();
            if pending.is_empty() { Ok(true) } else { changeset.is_committed(&pending, &own_branch) }
        };
        judge().context(Code::MergeCheckFailed, "cannot compare the run's changes with the checkout")
    }
}

/// Spares a listing the merge in the two usual cases: all files are as the agent left them, or nothing was ever applied
/// and one is still as the agent found it.
fn at_a_glance(changes: &Changes, root: &Path, was_applied: bool) -> Option<bool> {
    let is_as = |path: &Path, blob: Option<&Blob>| match blob {
        Some(blob) => blob.is_plainly_at(&root.join(path)),
        None => root.join(path).symlink_metadata().is_err(),
    };
    let is_there = |delta: &Delta| {
        is_as(delta.path.as_ref(), delta.after.as_ref())
            && delta.renamed_from.iter().all(|old| is_as(old.as_ref(), None))
    };
    if !was_applied && changes.deltas.iter().any(|delta| is_as(delta.old_path().as_ref(), delta.before.as_ref())) {
        return Some(false);
    }
    (changes.submodules.is_empty() && changes.deltas.iter().all(is_there)).then_some(true)
}
