//! `apply --discard-others`.

use super::{Applied, Project, Target};
use crate::prelude::*;
use crate::store::Run;
use crate::workspace::worktree::Forcing;

impl Project {
    /// The first run of the chain that `target` names, which must be one of a fan-out.
    pub(super) fn contestant(&self, target: Target) -> Result<Run> {
        let first = self.store.chain(&self.work_chain(target)?)?.first().clone();
        if first.spec().fan_out.is_none() {
            return Err(err!(
                InvalidOptionCombination,
                "{} is no part of a fan-out, so there are no others",
                first.alias()
            )
            .hint("Drop --discard-others."));
        }
        Ok(first)
    }

    /// Removes the worktrees of the rest of its fan-out. Their records keep what they changed.
    pub(super) fn discard_others(&self, winner: &Run, applied: &mut Applied) -> Result<()> {
        if applied.error.is_some() || !self.store.chain(winner.id())?.has_changes() {
            applied.warnings.push("the others are kept, as no whole change was applied".to_owned());
            return Ok(());
        }
        let (mut chains, _) = self.worktree_chains(None, winner.spec().group.as_deref())?;
        chains.retain(|it| it.first().spec().fan_out == winner.spec().fan_out && it.first().id() != winner.id());
        let forcing = Forcing { discard_uncommitted: true, force_branch: true, kill_live: true, keep_branch: false };
        for chain in chains.iter().rev().filter(|chain| !chain.is_removed()) {
            match self.remove_worktree(chain, forcing) {
                Ok(removed) => _ = applied.discarded.insert(chain.first().alias().to_owned(), removed.removal.recovery),
                Err(error) => applied.warnings.push(error.to_string()),
            }
        }
        Ok(())
    }
}
