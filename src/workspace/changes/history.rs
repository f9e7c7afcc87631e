//! After a turn in a worktree, sees to it that no branch has the user's uncommitted changes. Before a push, the
//! [guard](super::guard) does that.

use super::guard;
use super::rewrite::{Moment, Rewrite};
use super::sieve::LeftOut;
use super::users_files::origins;
use super::{Baseline, Capture};
use crate::git;
use crate::model::{Changes, RepoPath};
use crate::prelude::*;
use crate::workspace::survey::Surveyed;

#[derive(Default)]
pub struct Separation {
    pub left_out: LeftOut,
    /// The refs that still have the old commits: remote branches, and those that are checked out elsewhere.
    pub out_of_reach: Vec<String>,
}

impl Separation {
    fn add(&mut self, prefix: &[u8], LeftOut { files, inseparable }: LeftOut) {
        let full = |path: RepoPath| RepoPath([prefix, &path.0].concat());
        self.left_out.files.extend(files.into_iter().map(full));
        self.left_out.inseparable.extend(inseparable.into_iter().map(full));
    }
}

impl Baseline {
    /// Brings `capture` up to date too.
    pub fn separate_commits(&mut self, capture: &mut Capture) -> git::Result<Separation> {
        let (mut separation, mut rewritten) = (Separation::default(), BTreeMap::new());
        let Some(whole_worktree) = self.users_files(b"") else { return Ok(separation) };
        // Innermost first, as an outer commit names an inner one.
        for Surveyed { repo, prefix, status, .. } in capture.repos.iter().rev() {
            let Some(users) = self.users_files(prefix) else { continue };
            guard::take_reports(repo).into_iter().for_each(|left_out| separation.add(prefix, left_out));
            let is_on_another_ref = prefix.is_empty() && !repo.is_plainly_on(&users.branch);
            let is_at_base =
                !is_on_another_ref && status.head.as_ref() == Some(&users.base) && !repo.has_head_ever_moved();
            // It may have committed in a checkout of its own.
            if is_at_base && repo.branches_starting(&format!("{}.", users.branch))?.is_empty() {
                continue;
            }
            let origins = origins(&capture.changes.deltas, prefix);
            let moment = Moment::AfterTurn { origins: &origins, clean: &self.notes.own_commits };
            let mut rewrite = Rewrite::new(repo, &self.store, &users, &whole_worktree, moment, rewritten)?;
            let tips = rewrite.remake_refs()?;
            rewrite.move_refs()?;
            separation.out_of_reach.extend(rewrite.out_of_reach);
            separation.add(prefix, rewrite.left_out);
            rewritten = rewrite.rewritten;
            self.notes.own_commits.extend(tips);
            self.save_notes()?;
        }
        if self.scope.branch.is_some() {
            let Changes { head_commit, own_commit, base_commit, submodules, .. } = &mut capture.changes;
            let gitlinks = submodules.iter_mut().filter_map(|delta| Some(&mut delta.after.as_mut()?.oid));
            for commit in head_commit.iter_mut().chain(gitlinks) {
                *commit = rewritten.get(commit).unwrap_or(commit).clone();
            }
            *own_commit = head_commit.clone().filter(|head| Some(head) != base_commit.as_ref());
            capture.has_moved_refs = !rewritten.is_empty();
        }
        Ok(separation)
    }
}
