//! A project's worktrees, and how each stands against its record and its repository.

use std::sync::PoisonError;

use super::changes::git_rules;
use super::project::{Listing, locked_chain, recovered_chain};
use super::{Filter, Project, Selection, Target};
use crate::git::{Registration, Repo};
use crate::model::{Presence, RunId};
use crate::prelude::*;
use crate::store::Chain;
use crate::workspace::worktree::{Audit, Orphan, WorktreeOnDisk};

/// What [`Project::reconcile`] found of one worktree.
pub enum Finding {
    InOrder,
    Orphaned(Orphan),
    /// With the commits that only git's note of it keeps from being collected.
    NewlyMissing {
        stranded: Vec<String>,
    },
}

/// The run that made a worktree, which ends the name of its folder.
pub(super) fn owner_of(folder: &Path) -> Option<RunId> {
    format!("del_{}", folder.file_name()?.to_str()?.rsplit('-').next()?).parse().ok()
}

impl Project {
    /// Every chain that has, or had, a worktree, newest first, and warnings about those that cannot be read.
    pub fn worktree_chains(&self, engine: Option<&str>, group: Option<&str>) -> Result<(Vec<Chain>, Vec<String>)> {
        let Listing { runs, mut warnings, .. } =
            self.list(&Filter { selection: Selection::Recent, engine, group, limit: usize::MAX })?;
        let mut chains = Vec::new();
        for run in runs.iter().filter(|run| run.spec().worktree().is_some() && run.spec().resumes.is_none()) {
            chains.extend(recovered_chain(&self.store, run.id()).map_err(|error| warnings.push(error.to_string())));
        }
        // As for runs, a group means this checkout's, if it has any.
        if group.is_some() && chains.iter().any(|chain| self.store.is_local(chain.first())) {
            chains.retain(|chain| self.store.is_local(chain.first()));
        }
        // Such as another user's.
        for Registration { worktree, .. } in self.source.repo.iter().flat_map(|dirs| Repo::from(dirs).registrations()) {
            if owner_of(&worktree).is_some_and(|id| !self.store.record(&id).folder().exists()) && worktree.is_dir() {
                let folder = worktree.display();
                warnings.push(format!("the worktree {folder} has no record in your store; its work is untouched"));
            }
        }
        Ok((chains, warnings))
    }

    /// The chain of the worktree that `target` names, by a handle or by its path.
    pub fn find_worktree(&self, target: Target) -> Result<Chain> {
        let by_path = match target {
            Target::Handle(path) if path.contains('/') => owner_of(Path::new(path)),
            _ => None,
        };
        let target = by_path.as_ref().map_or(target, |id| Target::Handle(id.as_str()));
        let run = self.find(target, |spec| spec.worktree().is_some())?.run;
        if run.spec().worktree().is_none() {
            return Err(err!(NotWorktreeRun, "{} has no worktree", run.alias())
                .hint("`delegate worktree list` shows those that do."));
        }
        recovered_chain(&self.store, run.spec().first_run())
    }

    pub fn on_disk<'a>(&self, chain: &'a Chain) -> Result<WorktreeOnDisk<'a>> {
        let (spec, origin) = (chain.first().spec(), self.origin(chain)?);
        let (dirs, worktree) = origin.repo.as_ref().zip(spec.worktree()).ok_or_else(|| {
            err!(WorktreeRequiresGit, "{} is no longer a git repository", origin.root.display())
                .hint(format!("The worktree's files are untouched in {}.", spec.workspace.display()))
        })?;
        let (source, provenance) = (Repo::from(dirs).confined(git_rules(chain)), &chain.state.worktree);
        let on_disk = WorktreeOnDisk { source, worktree, path: &spec.workspace, provenance };
        if on_disk.guard().is_ok() {
            // If this fails, the audit says that the link is broken.
            let _ = on_disk.source.reconnect(on_disk.path);
        }
        Ok(on_disk)
    }

    /// Against the checkout that it was made from, whichever one the command is in.
    pub fn audit(&self, chain: &Chain) -> Result<Audit> {
        self.audit_of(chain, &self.on_disk(chain)?)
    }

    /// The same, for a caller that has its [`Project::on_disk`], whose sandbox takes a while to work out.
    pub fn audit_of(&self, chain: &Chain, on_disk: &WorktreeOnDisk) -> Result<Audit> {
        if chain.last().is_uncaptured() && chain.baseline_holder().is_some() && chain.presence() == Presence::Present {
            let problem = "so it may have work that `git status` does not show";
            return Err(err!(
                DirtyCheckFailed,
                "what {} changed could not be captured, {problem}",
                chain.last().alias()
            )
            .hint(chain.last().command("snapshot")));
        }
        self.audit_as(on_disk, self.has_come_back(chain))
    }

    pub(super) fn audit_as(&self, on_disk: &WorktreeOnDisk, is_applied: bool) -> Result<Audit> {
        let mut heads = self.heads.lock().unwrap_or_else(PoisonError::into_inner);
        let head = match heads.get(&on_disk.source.root) {
            Some(known) => known.clone(),
            None => on_disk.source.commit_named("HEAD").context(Code::MergeCheckFailed, "cannot read HEAD")?,
        };
        heads.insert(on_disk.source.root.clone(), head.clone());
        drop(heads);
        on_disk.audit(head.as_deref(), is_applied)
    }

    /// Brings one worktree's record in line with the disk. It deletes no folder.
    pub fn reconcile(&self, chain: &Chain, dry_run: bool) -> Result<Finding> {
        if chain.presence() == Presence::Present {
            let Ok(on_disk) = self.on_disk(chain) else { return Ok(Finding::Orphaned(Orphan::SourceRootMissing)) };
            let orphan = on_disk.orphan().context(Code::MergeCheckFailed, "cannot read its branch")?;
            return Ok(orphan.map_or(Finding::InOrder, Finding::Orphaned));
        }
        if chain.presence() != Presence::Missing || chain.state.worktree.presence == Presence::Missing {
            return Ok(Finding::InOrder);
        }
        let on_disk = self.on_disk(chain)?;
        let stranded: Vec<String> = self.audit(chain)?.stranded.into_iter().map(|(_, commit)| commit).collect();
        if !dry_run {
            let mut locked = locked_chain(&self.store, chain.first().id())?;
            let holds_nothing = on_disk.registration().is_some_and(|left| !left.is_locked() && !left.holds_clones());
            if stranded.is_empty() && holds_nothing && on_disk.guard().is_ok() {
                let forgotten = on_disk.source.unregister(on_disk.path);
                forgotten.context(Code::WorktreeRemoveFailed, "cannot make git forget it")?;
            }
            locked.state.worktree.presence = Presence::Missing;
            locked.save()?;
        }
        Ok(Finding::NewlyMissing { stranded })
    }
}
