//! Takes back what was applied to a checkout, or what runs did in it.

use super::changes::gaps_in;
use super::locked_checkout::Access;
use super::{Applied, Project, Target};
use crate::model::{Action, Placement};
use crate::prelude::*;
use crate::text::{count, some_of};
use crate::workspace::apply::MergePlan;

impl Project {
    /// All of it or nothing. Later edits stay, and so do commits and the index.
    pub fn undo(&self, target: Target) -> Result<Applied> {
        let mut locked = self.lock_checkout(target, Access::Write, Code::UndoFailed)?;
        let (last, changeset) = (locked.chain.author().clone(), self.changeset_of(&locked.chain, &locked.source)?);
        let worked_here = last.spec().placement == Placement::InPlace && last.spec().workspace == locked.source.root;
        let unplanned = "cannot work out the undo, so no file was changed";
        let has_applies = locked.last().is_some_and(|write| {
            write.action == Action::Apply && (!worked_here || write.run == *locked.chain.last().id())
        });
        // It may have come by a merge or a patch, or by an apply that found it all there.
        let plan = if !has_applies && (worked_here || self.is_all_in(&locked.source, &locked.chain)?) {
            MergePlan::to_reverse(&changeset, worked_here)
        } else {
            MergePlan::exactly(&changeset.bench, &locked.reversals(&changeset.bench)?)
        };
        let mut plan = plan.context(Code::UndoFailed, unplanned)?;
        // What an undo has been through is tried again, as a stash may have hidden some, but the user has had their answer.
        if !has_applies && !worked_here && !plan.merge.conflicts.is_empty() {
            plan = MergePlan::exactly(&changeset.bench, &[]).context(Code::UndoFailed, unplanned)?;
        }
        let (alias, conflicts) = (last.alias(), Vec::from_iter(plan.merge.conflicts.keys()));
        if !conflicts.is_empty() {
            let (files, names) = (count(conflicts.len(), "file"), some_of(&conflicts, 20));
            return Err(err!(
                UndoConflict,
                "no file was changed, as later edits touch what {alias} did in {files}: {names}"
            )
            .hint(format!("To see what to take out by hand: {}", last.command("diff")))
            .detail("paths", conflicts.iter().map(|path| path.text()).collect::<Vec<_>>()));
        }

        let mut undone = Applied::by(&plan, &last);
        locked.chain.state.is_applied &= plan.is_empty();
        locked.chain.save()?;
        let mut gaps = locked.write(Action::Undo, &plan, &changeset.bench)?;
        undone.message = match undone.written.len() + undone.deleted.len() {
            0 => format!("nothing to undo: {alias} is not applied here"),
            files => {
                format!("took {alias} back out of {}; commits and the index are as they were", count(files, "file"))
            }
        };
        if worked_here {
            gaps.extend(gaps_in(&locked.chain, &changeset.without_diff()));
        }
        undone.note_gaps(gaps, Code::UndoFailed);
        undone.next_actions.extend((!undone.noop).then(|| last.command("apply")));
        Ok(undone)
    }
}
