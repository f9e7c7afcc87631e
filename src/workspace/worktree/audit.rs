//! What would be lost if a worktree were removed. A git command that fails is an error, never "nothing".

use std::path::Path;

use serde::Serialize;

use super::dirt::Checkout;
use super::{Dirt, Ledger, Presence, Worktree};
use crate::error::{Code, Context, Error, Result};
use crate::git::{self, Registration, Repo, RepoPath};

/// A worktree, with all that its records say of it.
pub struct Site<'a> {
    /// The user's repository, as found now and not as recorded.
    pub source: &'a Repo,
    pub worktree: &'a Worktree,
    pub path: &'a Path,
    pub ledger: &'a Ledger,
    /// All of its runs' changes have been applied.
    pub applied: bool,
}

pub struct Audit {
    /// `None` if the folder is gone.
    pub dirt: Option<Dirt>,
    /// Files, and whole repositories, that exist nowhere else.
    pub unsaved: Vec<RepoPath>,
    pub branch_tip: Option<String>,
    /// The source's HEAD has all of the branch's commits, or it has none of its own.
    pub branch_merged: bool,
    /// Checked-out commits that no ref reaches, each with its repository in the source.
    pub stranded: Vec<(Repo, String)>,
    /// What all these commits changed has been applied.
    pub commits_applied: bool,
}

impl Audit {
    pub fn commits_are_integrated(&self) -> bool {
        self.commits_applied || (self.branch_merged && self.stranded.is_empty())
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

impl Site<'_> {
    pub fn presence(&self) -> Presence {
        Presence::at(self.path, || self.ledger.presence)
    }

    pub fn registration(&self) -> Option<Registration> {
        self.source.registrations().into_iter().find(|registration| registration.worktree == self.path)
    }

    fn is_linked(&self) -> bool {
        Repo::at(self.path)
            .is_some_and(|repo| repo.common_dir == self.source.common_dir && repo.git_dir != repo.common_dir)
    }

    pub fn orphan(&self, recorded_source: &Path) -> git::Result<Option<Orphan>> {
        Ok(if self.is_linked() {
            self.source.branch_tip(&self.worktree.branch())?.is_none().then_some(Orphan::BranchMissing)
        } else if !recorded_source.exists() {
            Some(Orphan::SourceRootMissing)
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
        Err(Error::new(
            Code::SourceRootGuard,
            format!("the record names {}, which is not a worktree that delegate made", self.path.display()),
        )
        .hint("Nothing was removed. If that folder should go, remove it yourself."))
    }

    /// `source_head` is the source's HEAD now.
    pub fn audit(&self, source_head: Option<&str>) -> Result<Audit> {
        let unknown = |what| format!("cannot tell {what} of {}", self.path.display());
        let dirt = match self.presence() {
            Presence::Removed | Presence::Missing => None,
            _ if !self.is_linked() => {
                return Err(Error::new(
                    Code::DirtyCheckFailed,
                    format!("{} is no longer a worktree of this repository", self.path.display()),
                )
                .hint(format!(
                    "If either was moved, run: git worktree repair {}",
                    crate::text::shell_path(self.path)
                )));
            }
            _ => Some(Dirt::of(self.path).context(Code::DirtyCheckFailed, unknown("the uncommitted changes"))?),
        };
        let mut unsaved: Vec<RepoPath> =
            dirt.iter().flat_map(|dirt| self.ledger.unsaved(dirt, self.applied)).cloned().collect();
        // A repository that lives wholly inside the worktree would take its history with it.
        let (own, linked): (Vec<&Checkout>, Vec<&Checkout>) = dirt
            .iter()
            .flat_map(|dirt| &dirt.repos)
            .partition(|checkout| checkout.repo.common_dir.starts_with(self.path));
        let has_moved = |checkout: &&Checkout| {
            checkout.head.is_some() && self.ledger.first_heads.get(&checkout.folder) != Some(&checkout.head)
        };
        unsaved.extend(
            own.into_iter()
                .filter(has_moved)
                .map(|checkout| RepoPath([checkout.folder.0.as_slice(), b".git"].concat())),
        );

        let heads = linked
            .into_iter()
            .filter(has_moved)
            .filter_map(|checkout| Some((checkout.repo.seen_from_common_dir(), checkout.head.clone()?)));
        let mut heads: Vec<(Repo, String)> = heads.collect();
        let commits = || {
            if dirt.is_none() {
                heads.extend(
                    self.registration().and_then(|registration| Some((self.source.clone(), registration.head().ok()?))),
                );
            }
            let branch_tip = self.source.branch_tip(&self.worktree.branch())?;
            let is_new = |commit: &String| *commit != self.worktree.base_commit;
            let branch_merged = match (branch_tip.as_ref().filter(|tip| is_new(tip)), source_head) {
                (Some(tip), Some(head)) => self.source.divergence(tip, head)?.ahead == 0,
                (tip, _) => tip.is_none(),
            };
            let mut stranded = Vec::new();
            for (repo, head) in heads {
                if is_new(&head)
                    && Some(&head) != branch_tip.as_ref()
                    && Some(head.as_str()) != source_head
                    && repo.is_stranded(&head, None)?
                {
                    stranded.push((repo, head));
                }
            }
            git::Result::Ok((branch_tip, branch_merged, stranded))
        };
        let (branch_tip, branch_merged, stranded) =
            commits().context(Code::MergeCheckFailed, unknown("the unmerged commits"))?;
        let mut pending = stranded.iter().map(|(_, head)| head).chain(branch_tip.iter().filter(|_| !branch_merged));
        let commits_applied = self.applied && pending.all(|commit| self.ledger.captured_heads.contains(commit));
        Ok(Audit { dirt, unsaved, branch_tip, branch_merged, stranded, commits_applied })
    }
}
