//! The one way by which any command removes a worktree, and the choice of those to prune.

use super::project::locked_chain;
use super::{Project, cancel_runs};
use crate::config::Config;
use crate::files::remove;
use crate::model::{ChainState, Presence, RunId};
use crate::plan::Parent;
use crate::prelude::*;
use crate::process::block_on;
use crate::store::{Chain, Part, Resolved, days_ago};
use crate::text::shell_path;
use crate::workspace::scratch;
use crate::workspace::worktree::{Audit, Forcing, Removal};

pub struct Removed {
    pub removal: Removal,
    /// There was nothing left to do.
    pub noop: bool,
}

/// Which worktrees to remove.
#[derive(Default)]
pub struct Prune {
    pub merged: bool,
    pub older_than_days: Option<u32>,
    pub include_detached: bool,
    pub forcing: Forcing,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    NotYetOldEnough,
    DetachedSource,
    Dirty,
    /// What `remove` would refuse with.
    #[serde(untagged)]
    Refusal(Code),
}

impl Project {
    /// Everything is checked again under the chain's lock, whatever the caller saw before.
    pub fn remove_worktree(&self, seen: &Chain, forcing: Forcing) -> Result<Removed> {
        if forcing.kill_live {
            block_on(cancel_runs(seen.live_run().cloned().map(Resolved::from).into_iter().collect()))?;
        }
        let mut chain = locked_chain(&self.store, seen.first().id()).map_err(|error| refusal(self, seen, error))?;
        let was_removed = chain.is_removed();
        let mut removal = Removal::default();
        if !was_removed || forcing.force_branch {
            removal = self.take_away(&chain, forcing).map_err(|error| refusal(self, &chain, error))?;
        }
        for run in &chain.runs {
            remove(&run.record.path(Part::Baseline)).map_err(|cause| self.store.unusable(cause))?;
        }
        chain.state = self.store.chain_state(chain.first().id()).map_err(|cause| self.store.unusable(cause))?;
        (chain.state.worktree.presence, chain.state.worktree.is_being_removed) = (Presence::Removed, false);
        chain.save()?;
        if chain.has_changes() && !removal.discarded.is_empty() && !self.has_come_back(&chain) {
            removal
                .recovery
                .push(format!("What the agent changed is still recorded: {}", chain.author().command("apply")));
        }
        Ok(Removed { noop: was_removed && !removal.branch_removed, removal })
    }

    fn take_away(&self, chain: &Chain, forcing: Forcing) -> Result<Removal> {
        let on_disk = self.on_disk(chain)?;
        on_disk.guard()?;
        self.refuse_runs_inside(on_disk.path)?;
        // From here on, the next command finishes the removal if this one is killed.
        let begin = |audit: &Audit, removal: &Removal| {
            let mut state =
                ChainState { is_applied: chain.state.is_applied || audit.is_applied, ..chain.state.clone() };
            (state.worktree.presence, state.worktree.is_being_removed) = (Presence::Removed, true);
            state.worktree.was_integrated |= removal.was_integrated;
            self.store.save_chain_state(chain.first().id(), &state).map_err(|cause| self.store.unusable(cause))
        };
        let salvage = || chain.first().record.new_folder("salvage");
        match self.audit(chain) {
            Ok(audit) => on_disk.remove(&audit, forcing, salvage, |removal| begin(&audit, removal)),
            Err(error) if error.code == Code::DirtyCheckFailed && forcing.discard_uncommitted => on_disk.set_aside(),
            Err(error) => Err(error),
        }
    }

    /// An agent or a person may have run delegate in the worktree itself.
    fn refuse_runs_inside(&self, worktree: &Path) -> Result<()> {
        for Parent { spec, .. } in scratch::folders(&self.host).filter_map(|folder| Parent::read(&folder.path()).ok()) {
            let is_live = || {
                scratch::is_in_use(&spec.scratch)
                    .context(Code::RunActive, format!("cannot tell whether {} is running", spec.id))
            };
            if spec.source.root.starts_with(worktree) && is_live()? {
                return Err(err!(RunActive, "{}, which was started inside it, is still running", spec.id)
                    .hint(format!("delegate --cwd {} cancel {}", shell_path(&spec.checkout.root), spec.id)));
            }
        }
        Ok(())
    }

    /// How `prune` would remove the worktree, or why it would not.
    pub fn plan_prune(&self, chain: &Chain, prune: &Prune) -> Result<Forcing, SkipReason> {
        let refused = |error: Error| {
            if error.code == Code::DirtyWorktree { SkipReason::Dirty } else { SkipReason::Refusal(error.code.clone()) }
        };
        let on_disk = self.on_disk(chain).map_err(refused)?;
        if chain.live_run().is_some() && !prune.forcing.kill_live {
            return Err(SkipReason::Refusal(Code::RunActive));
        }
        if prune.older_than_days.is_some_and(|days| chain.last().last_activity() > days_ago(days)) {
            return Err(SkipReason::NotYetOldEnough);
        }
        let audit = self.audit(chain).map_err(refused)?;
        // With no branch to have been merged into, only an apply shows that the work came back.
        if on_disk.worktree.source_ref.is_none() && !prune.include_detached && !audit.is_applied {
            return Err(SkipReason::DetachedSource);
        }
        let forcing =
            Forcing { keep_branch: !audit.commits_are_integrated() && !prune.forcing.force_branch, ..prune.forcing };
        on_disk.check_removal(&audit, forcing).map_err(refused)?;
        if prune.merged && !audit.commits_are_integrated() {
            return Err(SkipReason::Refusal(Code::UnmergedBranch));
        }
        Ok(forcing)
    }

    /// Prunes as `worktrees.autoPrune` says, and gives the aliases of those that went. It never forces, and never
    /// fails the command that it is part of.
    pub fn auto_prune(&self, except: Option<&RunId>) -> Vec<String> {
        let Ok(config) = Config::load(&self.host) else { return Vec::new() };
        let older_than_days = Some(config.settings.worktrees.auto_prune.merged_older_than_days);
        let prune = Prune { merged: true, older_than_days, ..Prune::default() };
        let (mut chains, _) = self.worktree_chains(None, None).unwrap_or_default();
        chains.retain(|chain| chain.presence() == Presence::Present && Some(chain.last().id()) != except);
        chains.retain(|chain| {
            self.plan_prune(chain, &prune).is_ok_and(|forcing| self.remove_worktree(chain, forcing).is_ok())
        });
        chains.iter().map(|chain| chain.first().alias().to_owned()).collect()
    }
}

/// Says which worktree `error` is about, and what to do about it.
fn refusal(project: &Project, chain: &Chain, mut error: Error) -> Error {
    let (run, is_missed) = (chain.first(), chain.has_changes() && !project.has_come_back(chain));
    let remove = run.command("worktree remove");
    let bring_back = if is_missed && chain.state.is_applied {
        format!("It was applied, but your tree no longer has all of it. To bring it back: {}", run.command("apply"))
    } else if is_missed {
        format!("To bring its work back: {}", run.command("apply"))
    } else {
        format!("No diff has this, so apply leaves it out. Take it from {}", shell_path(&run.spec().workspace))
    };
    let code = error.code.clone();
    error.next_actions.extend(match code {
        Code::DirtyWorktree => vec![bring_back, format!("To give it up: {remove} --discard-uncommitted")],
        Code::UnmergedBranch => vec![
            bring_back,
            format!("To keep its commits: {remove} --keep-branch"),
            format!("To give them up: {remove} --force-branch"),
        ],
        Code::DirtyCheckFailed => vec![format!("To move it aside: {remove} --force")],
        _ => Vec::new(),
    });
    error.message = format!("the worktree of {} was not removed: {}", run.alias(), error.message);
    error
}
