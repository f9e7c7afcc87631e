//! Takes back what was applied to a checkout, or what runs did in it.

use super::changes::gaps_in;
use super::{Applied, Project, Target};
use crate::model::{Action, Placement};
use crate::prelude::*;
use crate::text::{count, some_of};
use crate::workspace::apply::Plan;

impl Project {
    /// All of it or nothing. Later edits stay, and so do commits and the index.
    pub fn undo(&self, target: Target) -> Result<Applied> {
        let mut writing = self.begin_writing(target, true, Code::UndoFailed)?;
        let (last, changeset) = (writing.chain.last().clone(), self.changeset_of(&writing.chain, &writing.source)?);
        let worked_here = last.spec().placement == Placement::InPlace && last.spec().workspace == writing.source.root;
        let takes_back_runs = match writing.last() {
            Some(write) => worked_here && (write.action == Action::Undo || write.run != *last.id()),
            // An apply that found it all there has written nothing.
            None => worked_here || writing.chain.state.is_applied,
        };
        let plan = if takes_back_runs {
            Plan::to_reverse(&changeset)
        } else {
            Plan::exactly(&changeset.bench, &writing.reversals(&changeset.bench, usize::MAX)?)
        };
        let plan = plan.context(Code::UndoFailed, "cannot work out the undo, so no file was changed")?;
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
        writing.chain.state.is_applied &= plan.is_empty();
        writing.chain.save()?;
        let mut gaps = writing.write(Action::Undo, &plan, &changeset.bench)?;
        undone.message = match undone.written.len() + undone.deleted.len() {
            0 => format!("nothing to undo: this checkout has none of {alias}"),
            files => {
                format!("took {alias} back out of {}; commits and the index are as they were", count(files, "file"))
            }
        };
        if worked_here {
            let without_diff: Vec<_> = changeset.parts.iter().flat_map(|part| part.without_diff.clone()).collect();
            gaps.extend(gaps_in(&writing.chain, &without_diff));
        }
        undone.lacks(gaps, Code::UndoFailed);
        undone.next_actions.extend((!undone.noop).then(|| format!("To have it again: {}", last.command("apply"))));
        Ok(undone)
    }
}
