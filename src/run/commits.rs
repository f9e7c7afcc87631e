//! The commits that a chain of runs has made.

use super::capture::source_repo;
use crate::git::{self, Repo};
use crate::model::{BranchStanding, Commit, Commits, Spec, Worktree};
use crate::sandbox::Rules;
use crate::store::Run;
use crate::threads::both;

const LISTED_COMMITS: usize = 20;

/// `before` and `head` are HEAD before and after the latest run. `is_dirty` is whether a worktree has uncommitted files.
pub fn commits_so_far(
    spec: &Spec,
    rules: Option<Rules>,
    earlier: &[&Run],
    before: Option<&str>,
    head: Option<&str>,
    is_dirty: bool,
) -> git::Result<Commits> {
    let Some(repo) = source_repo(spec, rules) else { return Ok(listed(Vec::new(), None)) };
    let Some(worktree) = spec.worktree() else {
        let mut commits = listed(repo.commits_since(before, head.as_slice())?, None);
        if let Some(Commits { count, latest, .. }) =
            earlier.iter().rev().find_map(|run| run.outcome()?.commits.as_ref())
        {
            (commits.count, commits.earlier) = (commits.count + count, *count);
            commits.latest.extend(latest.iter().take(LISTED_COMMITS - commits.latest.len()).cloned());
        }
        return Ok(commits);
    };
    let before = before.unwrap_or(&worktree.base_commit);
    let at_first = earlier.iter().find_map(|run| run.changes()?.base_commit.as_deref()).unwrap_or(before);
    let mut commits = commits_on_branch(&repo, worktree, at_first, head, is_dirty)?;
    if at_first != before {
        commits.earlier =
            commits.count.saturating_sub(commits_on_branch(&repo, worktree, before, head, is_dirty)?.count);
    }
    Ok(commits)
}

/// The commits since `since` on a worktree's branch and at its `head`, which the agent may have detached.
pub fn commits_on_branch(
    source: &Repo,
    worktree: &Worktree,
    since: &str,
    head: Option<&str>,
    is_dirty: bool,
) -> git::Result<Commits> {
    let (source_head, tip) = both(|| source.commit_named("HEAD"), || source.branch_tip(&worktree.branch()));
    let (tip, source_head) = (tip?, source_head?);
    let tips: Vec<&str> = head.into_iter().chain(tip.as_deref()).collect();
    let head = tips.first().copied().unwrap_or(since);
    let from_base = source.divergence(head, &worktree.base_commit)?;
    let from_source = source.divergence(head, source_head.as_deref().unwrap_or(head))?;
    let standing = BranchStanding { head: head.to_owned(), from_base, from_source, source_head, is_dirty };
    Ok(listed(source.commits_since(Some(since), &tips)?, Some(standing)))
}

fn listed(mut commits: Vec<Commit>, branch: Option<BranchStanding>) -> Commits {
    let count = commits.len();
    commits.truncate(LISTED_COMMITS);
    Commits { count, earlier: 0, latest: commits, branch }
}
