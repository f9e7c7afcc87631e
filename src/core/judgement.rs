//! Whether a chain's work has come back to the user. `remove`, `prune` and `clean` go by this alone, and it goes by
//! the merge that `apply` would do.

use super::Project;
use super::changes::{captures_of, gaps_in};
use crate::git::Repo;
use crate::model::{Blob, Changes, Delta, RepoPath, Source, Worktree};
use crate::prelude::*;
use crate::store::{Chain, Run};
use crate::workspace::apply::MergePlan;
use crate::workspace::{self, stamp_within};

const UNCOMPARED: &str = "cannot compare the run's changes with the checkout";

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

    /// Whether some file of a chain that worked in place is just as the agent found it, as after a stash or an undo.
    pub(super) fn is_taken_away(&self, chain: &Chain) -> bool {
        let root = &chain.first().spec().workspace;
        let is_as_before =
            |delta: &Delta| delta.before != delta.after && is_as(root, delta.old_path(), delta.before.as_ref());
        chain.runs.iter().filter_map(Run::captured).any(|(changes, _)| changes.deltas.iter().any(is_as_before))
            && !self.has_come_back(chain)
    }

    /// Whether an apply to `source` would have nothing to do.
    pub(super) fn is_all_in(&self, source: &Source, chain: &Chain) -> Result<bool> {
        let changeset = self.changeset_of(chain, source)?;
        let plan = MergePlan::to_apply(&changeset, |_| true, "", chain.first().manifest.started_at)
            .context(Code::MergeCheckFailed, UNCOMPARED)?;
        Ok(plan.pending().next().is_none())
    }

    fn is_in(&self, source: &Source, chain: &Chain) -> Result<bool> {
        let captures = captures_of(chain, &[])?;
        let (repo, own_branch) =
            (source.repo.as_ref().map(Repo::from), chain.first().spec().worktree().map(Worktree::branch));
        if let Some(repo) = repo.as_ref().filter(|_| super::fix::lacking_base(chain, source).is_some()) {
            let is_held =
                |commit: &String| repo.is_stranded(commit, own_branch.as_deref()).is_ok_and(|stranded| !stranded);
            return Ok(chain.state.commit.as_ref().is_some_and(is_held));
        }
        let agents = agents_branches(repo.as_ref(), chain);
        if let Some((last, _)) =
            captures.last().filter(|(last, _)| captures.iter().all(|(run, _)| run.shares_baseline(last)))
            && chain.state.commit.is_none()
            && let Some(answer) = at_a_glance(last, source, &agents)
        {
            return Ok(answer);
        }
        let (changeset, first) = (self.changeset_of(chain, source)?, chain.first());
        let judge = || {
            let plan = MergePlan::to_apply(&changeset, |_| true, "", first.manifest.started_at)?;
            // Work that a later run took back is not missed.
            let mut pending: Vec<_> = plan.pending().filter(|path| changeset.changes(path)).collect();
            if let Some((repo, commit)) = repo.as_ref().zip(chain.state.commit.as_ref())
                && repo.is_stranded(commit, own_branch.as_deref()).is_ok_and(|is_stranded| !is_stranded)
            {
                pending.retain(|path| changeset.is_ignored(path));
            }
            if pending.is_empty() { Ok(true) } else { changeset.is_committed(&pending, &agents) }
        };
        judge().context(Code::MergeCheckFailed, UNCOMPARED)
    }
}

/// Patterns for the branches of runs, and any that this chain's agent made. Work that is only on those has not come back.
fn agents_branches(repo: Option<&Repo>, chain: &Chain) -> Vec<String> {
    let mut branches = vec!["delegate/*".to_owned()];
    let has_committed =
        chain.last().outcome().and_then(|outcome| outcome.commits.as_ref()).is_some_and(|commits| commits.count > 0);
    if let Some(repo) = repo.filter(|_| has_committed) {
        let left = repo
            .tips_without(None)
            .unwrap_or_default()
            .into_iter()
            .filter(|tip| chain.state.worktree.captured_heads.contains(&tip.commit));
        branches.extend(left.filter_map(|tip| Some(tip.name.strip_prefix("refs/heads/")?.to_owned())));
    }
    branches
}

/// Spares a listing the merge in the two usual cases: all files are as the agent left them, or one is still as the agent
/// found it, and no commit has touched it.
fn at_a_glance(changes: &Changes, source: &Source, agents_branches: &[String]) -> Option<bool> {
    let is_as = |path, blob| is_as(&source.root, path, blob);
    if !changes.submodules.is_empty() || !changes.unfiltered.is_empty() {
        return None;
    }
    if let Some(untouched) = changes.deltas.iter().find(|delta| is_as(delta.old_path(), delta.before.as_ref())) {
        let versions = Repo::from(source.repo.as_ref()?).committed_versions(
            changes.base_commit.as_deref(),
            agents_branches,
            &[untouched.old_path()],
        );
        return versions.ok()?.is_empty().then_some(false);
    }
    changes
        .deltas
        .iter()
        .all(|delta| is_as(&delta.path, delta.after.as_ref()) && delta.renamed_from.iter().all(|old| is_as(old, None)))
        .then_some(true)
}

fn is_as(root: &Path, path: &RepoPath, blob: Option<&Blob>) -> bool {
    match (stamp_within(root, path), blob) {
        (Some(_), Some(blob)) => blob.is_plainly_at(&root.join(path)),
        (found, blob) => found.is_none() && blob.is_none(),
    }
}
