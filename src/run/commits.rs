//! What a work run committed, and how a worktree's branch stands.

use crate::git::{self, Repo};
use crate::model::{BranchStanding, Changes, Commit, Commits, Spec, Worktree};

const LISTED: usize = 20;

/// `is_dirty` is whether a worktree has uncommitted files.
pub fn made_by(spec: &Spec, source: Option<&Repo>, changes: &Changes, is_dirty: bool) -> git::Result<Commits> {
    let (base, head) = (changes.base_commit.as_deref(), changes.head_commit.as_deref());
    match (source, spec.worktree()) {
        (Some(repo), Some(worktree)) => {
            on_branch(repo, worktree, base.unwrap_or(&worktree.base_commit), head, is_dirty)
        }
        (Some(repo), None) if head.is_some() => Ok(listed(repo.commits_since(base, head.as_slice())?, None)),
        _ => Ok(listed(Vec::new(), None)),
    }
}

/// The commits since `since` on a worktree's branch and at its `head`, which the agent may have detached.
pub fn on_branch(
    source: &Repo,
    worktree: &Worktree,
    since: &str,
    head: Option<&str>,
    is_dirty: bool,
) -> git::Result<Commits> {
    let tip = source.branch_tip(&worktree.branch())?;
    let tips: Vec<&str> = head.into_iter().chain(tip.as_deref()).collect();
    let (head, source_head) = (tips.first().copied().unwrap_or(since), source.commit_named("HEAD")?);
    let from_base = source.divergence(head, &worktree.base_commit)?;
    let from_source = source.divergence(head, source_head.as_deref().unwrap_or(head))?;
    let standing = BranchStanding { head: head.to_owned(), from_base, from_source, source_head, is_dirty };
    Ok(listed(source.commits_since(Some(since), &tips)?, Some(standing)))
}

fn listed(mut commits: Vec<Commit>, branch: Option<BranchStanding>) -> Commits {
    let count = commits.len();
    commits.truncate(LISTED);
    Commits { count, latest: commits, branch }
}
