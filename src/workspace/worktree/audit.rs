//! What would be lost if a worktree were removed. A git command that fails is an error, never "nothing".

use super::Uncommitted;
use super::uncommitted::InnerRepo;
use crate::git::{self, Registration, Repo};
use crate::model::{Presence, Provenance, RepoPath, Worktree};
use crate::prelude::*;
use crate::text::shell_path;

/// A worktree, with all that its records say of it.
pub struct WorktreeOnDisk<'a> {
    /// The checkout that its work is to come back to. Git is confined there as the agent was.
    pub source: Repo,
    pub worktree: &'a Worktree,
    pub path: &'a Path,
    pub provenance: &'a Provenance,
}

#[derive(Default)]
pub struct Audit {
    /// The user now has all of its runs' changes.
    pub is_applied: bool,
    /// `None` if the folder is gone.
    pub uncommitted: Option<Uncommitted>,
    /// Files, and whole repositories, that exist nowhere else.
    pub unsaved: Vec<RepoPath>,
    /// Those repositories, by folder.
    pub histories: Vec<(RepoPath, Repo)>,
    pub branch_tip: Option<String>,
    /// The source's HEAD has all of the branch's commits, or it has none of its own.
    pub branch_merged: bool,
    /// The same for what is checked out, if the agent left the branch.
    pub head_merged: bool,
    /// Commits that are or were checked out, and that no ref reaches, each with its repository in the source.
    pub stranded: Vec<(Repo, String)>,
    /// What all these commits changed has been applied.
    pub commits_applied: bool,
}

impl Audit {
    pub fn commits_are_integrated(&self) -> bool {
        self.commits_applied || (self.branch_merged && self.head_merged && self.stranded.is_empty())
    }

    pub fn is_integrated(&self) -> bool {
        self.unsaved.is_empty() && self.commits_are_integrated()
    }
}

/// Why a folder that is still there no longer works as a worktree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Orphan {
    SourceRootMissing,
    WorktreeMetadataMissing,
    /// Its `.git` leads to another repository, or to none.
    DetachedBacklink,
    BranchMissing,
}

impl WorktreeOnDisk<'_> {
    pub fn presence(&self) -> Presence {
        Presence::at(self.path, || self.provenance.presence)
    }

    pub fn registration(&self) -> Option<Registration> {
        self.source.registrations().into_iter().find(|registration| registration.worktree == self.path)
    }

    /// Its repository, if that is still a worktree of the source.
    fn linked(&self) -> Option<Repo> {
        self.source
            .related(self.path)
            .filter(|repo| repo.common_dir == self.source.common_dir && repo.git_dir != repo.common_dir)
    }

    /// Makes later audits quicker. This can lock the worktree's index, so no run may be live in it.
    pub fn settle(&self) {
        if let Some(repo) = self.linked().filter(|_| self.guard().is_ok()) {
            repo.settle_index();
        }
    }

    pub fn orphan(&self) -> git::Result<Option<Orphan>> {
        Ok(if self.linked().is_some() {
            self.source.branch_tip(&self.worktree.branch())?.is_none().then_some(Orphan::BranchMissing)
        } else if self.registration().is_none() {
            Some(Orphan::WorktreeMetadataMissing)
        } else {
            Some(Orphan::DetachedBacklink)
        })
    }

    /// A record is only a file, and may be wrong or planted. Nothing, not even force, gets past this.
    pub fn guard(&self) -> Result<()> {
        let is_named_right =
            self.path.is_absolute() && self.path.file_name().is_some_and(|name| *name == *self.worktree.name());
        let real = crate::host::resolve_existing(self.path);
        let holds_source = [&self.source.root, &self.source.common_dir].iter().any(|kept| kept.starts_with(&real));
        if is_named_right && !holds_source && !self.path.is_symlink() && !real.join(".git").is_dir() {
            return Ok(());
        }
        let path = self.path.display();
        Err(err!(SourceRootGuard, "the record names {path}, which is not a worktree that delegate made")
            .hint("Nothing was removed. If that folder should go, remove it yourself."))
    }

    /// `source_head` is the source's HEAD now, and `is_applied` whether the user now has all of its runs' changes.
    pub fn audit(&self, source_head: Option<&str>, is_applied: bool) -> Result<Audit> {
        let unknown = |what| format!("cannot tell {what} of {}", self.path.display());
        let unknown_changes = unknown("the uncommitted changes");
        let uncommitted = match self.presence() {
            Presence::Removed | Presence::Missing => None,
            _ if self.linked().is_none() => {
                let error =
                    err!(DirtyCheckFailed, "{} is no longer a worktree of this repository", self.path.display());
                let repair = format!("git worktree repair {}", shell_path(self.path));
                return Err(error.hint(format!("If either was moved, run: {repair}")));
            }
            _ => {
                let listed =
                    Uncommitted::of(&self.source, self.path).context(Code::DirtyCheckFailed, &unknown_changes)?;
                Some(
                    listed
                        .with_unlisted(&self.provenance.unlisted)
                        .context(Code::DirtyCheckFailed, &unknown_changes)?,
                )
            }
        };
        let unsaved = uncommitted.iter().flat_map(|uncommitted| self.provenance.unsaved(uncommitted, is_applied));
        let mut audit = Audit { unsaved: unsaved.cloned().collect(), uncommitted, is_applied, ..Audit::default() };
        self.audit_commits(&mut audit, source_head).context(Code::MergeCheckFailed, unknown("the unmerged commits"))?;
        Ok(audit)
    }

    fn audit_commits(&self, audit: &mut Audit, source_head: Option<&str>) -> git::Result<()> {
        let inners = audit.uncommitted.as_ref().map_or(&[][..], |uncommitted| &uncommitted.repos);
        for inner in inners {
            if self.has_history_to_lose(inner)? {
                audit.unsaved.push(RepoPath([inner.folder.0.as_slice(), b".git"].concat()));
                audit.histories.push((inner.folder.clone(), inner.repo.clone()));
            }
        }
        let (branch, top) = (self.worktree.branch(), inners.first());
        let top_head = top.and_then(|top| top.head.as_ref());
        audit.branch_tip = match top_head {
            Some(head) if top.is_some_and(|top| top.repo.is_plainly_on(&branch)) => Some(head.clone()),
            _ => self.source.branch_tip(&branch)?,
        };
        let is_merged = |commit: Option<&String>| match (commit, source_head) {
            (Some(commit), _) if *commit == self.worktree.base_commit => git::Result::Ok(true),
            (Some(commit), Some(head)) => Ok(self.source.divergence(commit, head)?.ahead == 0),
            (commit, _) => Ok(commit.is_none()),
        };
        audit.branch_merged = is_merged(audit.branch_tip.as_ref())?;
        audit.head_merged = is_merged(top_head.filter(|head| audit.branch_tip.as_ref() != Some(head)))?;

        let mut heads = self.registered_heads()?;
        for InnerRepo { repo, head, .. } in inners.iter().filter(|inner| inner.own_tips.is_none()) {
            // Only the worktree's own reflog holds those that were left behind, and it goes with the worktree.
            let commits: BTreeSet<String> = repo.left_behind()?.into_iter().chain(head.clone()).collect();
            heads.extend(commits.into_iter().map(|commit| (repo.seen_from_common_dir(), commit)));
        }
        for (repo, head) in heads {
            let is_held = head == self.worktree.base_commit
                || [audit.branch_tip.as_deref(), source_head].contains(&Some(&head))
                || self.provenance.first_heads.values().flatten().any(|first| *first == head);
            if !is_held && repo.is_stranded(&head, None)? {
                audit.stranded.push((repo, head));
            }
        }
        let unmerged_tip = audit.branch_tip.iter().filter(|_| !audit.branch_merged);
        let mut pending = audit.stranded.iter().map(|(_, head)| head).chain(unmerged_tip);
        audit.commits_applied =
            audit.is_applied && pending.all(|commit| self.provenance.captured_heads.contains(commit));
        Ok(())
    }

    fn has_history_to_lose(&self, inner: &InnerRepo) -> git::Result<bool> {
        let (Some(tips), first) = (&inner.own_tips, &self.provenance.first_tips) else { return Ok(false) };
        let is_new = tips.iter().any(|tip| !first.contains(tip));
        // A submodule that was only fetched can be fetched again.
        Ok(is_new && (inner.repo.common_dir.starts_with(self.path) || inner.repo.has_unpushed(first)?))
    }

    /// What was checked out in a folder that is gone, and in its submodules.
    fn registered_heads(&self) -> git::Result<Vec<(Repo, String)>> {
        let mut heads = Vec::new();
        if self.presence() == Presence::Missing {
            for repo in [self.source.clone()].into_iter().chain(self.source.submodules()?) {
                let ours = repo.registrations().into_iter().filter(|found| found.worktree.starts_with(self.path));
                heads.extend(ours.filter_map(|found| Some((repo.clone(), found.head().ok()?))));
            }
        }
        Ok(heads)
    }
}
