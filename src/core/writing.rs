//! How `apply` and `undo` change a checkout: in their turn, and noting each change in the chain before they make it.

use super::project::{locked_chain, recovered_chain};
use super::{Project, Target};
use crate::files::private_file;
use crate::model::{Action, Delta, MIRROR_FOLDER, Source, Write};
use crate::prelude::*;
use crate::run::recover;
use crate::store::{Chain, Dir, Turn, mirror};
use crate::workspace::Bench;
use crate::workspace::apply::{NotWritten, Plan, Step};

/// A chain, and the checkout that its work goes to. Nothing else changes either while this lives.
pub struct Writing {
    pub chain: Chain,
    pub source: Source,
    /// Of every checkout.
    writes: Vec<Write>,
    failure: Code,
    _locks: Option<(Turn, File)>,
}

impl Project {
    /// If it `will_write`, this waits for its turn, and finishes what a killed command began.
    pub(super) fn begin_writing(&self, target: Target, will_write: bool, failure: Code) -> Result<Writing> {
        let seen = recovered_chain(&self.store, &self.work_chain(target)?)?;
        seen.require_ended()?;
        let source = self.destination(&seen)?;
        if let Some(parent) = self.confining_run() {
            parent.check_reach(&source.root)?;
        }
        let take_turn = || {
            let turn = self
                .store
                .turn_in(&source.root, self.parent.as_ref().map(|parent| &parent.spec.id))?
                .take(&self.store)?;
            // A lost run must be captured before its files change again.
            turn.last_run(&self.store).map(recover);
            // There is one staging folder, whoever's turn it is.
            Ok((turn, self.store.section("apply")?.lock("lock", "another apply in this project")?))
        };
        let _locks = will_write.then(take_turn).transpose().map_err(|cause| self.store.unusable(cause))?;
        let chain = locked_chain(&self.store, seen.first().id())?;
        let writes = chain.writes().map_err(|cause| self.store.unusable(cause))?;
        let mut writing = Writing { chain, source, writes, failure, _locks };
        if will_write && let Some(index) = writing.indices_here().find(|&index| !writing.writes[index].is_finished) {
            writing.finish(index, &self.bench(&writing.chain, &writing.source)?)?;
        }
        Ok(writing)
    }
}

impl Writing {
    fn indices_here(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let name = self.source.checkout_name();
        Vec::from_iter((0..self.writes.len()).filter(|&index| self.writes[index].checkout == name)).into_iter()
    }

    /// The latest write to this checkout.
    pub fn last(&self) -> Option<&Write> {
        self.indices_here().next_back().map(|index| &self.writes[index])
    }

    /// The steps that take back each apply since the last undo, or only the latest `few`.
    pub fn reversals(&self, bench: &Bench, few: usize) -> Result<Vec<Step>> {
        let applies = self.indices_here().rev().take_while(|&index| self.writes[index].action == Action::Apply);
        let reversal = |index| self.load(index, bench).map(|write| Step::reversing(&write.files, &write.submodules));
        applies.take(few).map(reversal).collect()
    }

    fn load(&self, index: usize, bench: &Bench) -> Result<&Write> {
        bench.load(&self.chain.pack_of_write(index)).context(self.failure.clone(), "cannot read what was applied")?;
        Ok(&self.writes[index])
    }

    /// Carries `plan` out. Gives what could not be done to submodules.
    pub fn write(&mut self, action: Action, plan: &Plan, bench: &Bench) -> Result<Vec<String>> {
        if plan.is_empty() {
            return Ok(Vec::new());
        }
        let (failure, unchanged) = (self.failure.clone(), "no file was changed");
        let draft = plan.draft(self.staging()?.path()).context(failure.clone(), unchanged)?;
        let pack = private_file(&self.chain.pack_of_write(self.writes.len()));
        bench.save(&draft.deltas, pack.context(failure.clone(), unchanged)?).context(failure.clone(), unchanged)?;
        let (checkout, run) = (self.source.checkout_name(), self.chain.last().id().clone());
        let (files, submodules) = (draft.deltas.clone(), plan.submodules.clone());
        self.writes.push(Write { action, checkout, run, files, submodules, is_finished: false });
        self.save()?;
        match draft.put_in_place(&self.chain.first().spec().workspace) {
            Ok(problems) => self.mark_finished(self.writes.len() - 1).map(|()| problems),
            Err(NotWritten { cause, is_rolled_back: true }) => {
                self.forget_last().and(Err(Error::caused(failure, unchanged, cause)))
            }
            Err(NotWritten { cause, .. }) => Err(half_done(failure, cause)),
        }
    }

    /// Takes back the write that was just made, as if it had never been.
    pub fn retract(&mut self, bench: &Bench) -> Result<()> {
        self.replay(&self.reversals(bench, 1)?, bench)?;
        self.forget_last()
    }

    /// A file that the user has changed since, so that it no longer merges, stays as they have it.
    fn finish(&mut self, index: usize, bench: &Bench) -> Result<()> {
        let Write { files, submodules, .. } = self.load(index, bench)?.clone();
        // A file may have lost its old name, and not yet have its new one.
        self.replay(&[Step { files: files.into_iter().flat_map(Delta::split).collect(), submodules }], bench)?;
        self.mark_finished(index)
    }

    fn replay(&self, steps: &[Step], bench: &Bench) -> Result<()> {
        let (failure, attempt) = (self.failure.clone(), "cannot finish what an earlier command began");
        let plan = Plan::exactly(bench, steps).context(failure.clone(), attempt)?.without_markers();
        let draft = plan.draft(self.staging()?.path()).context(failure.clone(), attempt)?;
        draft.put_in_place(&self.chain.first().spec().workspace).map(drop).map_err(|not| half_done(failure, not.cause))
    }

    fn mark_finished(&mut self, index: usize) -> Result<()> {
        self.writes[index].is_finished = true;
        self.save()
    }

    fn forget_last(&mut self) -> Result<()> {
        self.writes.pop();
        self.save()
    }

    fn save(&self) -> Result<()> {
        self.chain.save_writes(&self.writes).map_err(|cause| self.chain.first().record.store.unusable(cause))
    }

    /// In the checkout, since files are put in place by renaming. `.delegate/` may be another user's.
    fn staging(&self) -> Result<Dir> {
        let (root, own) = (&self.source.root, format!("{MIRROR_FOLDER}-{}", rustix::process::geteuid().as_raw()));
        let folder = mirror::create(root, &["apply"]).or_else(|_| mirror::hidden_from_git(root, &own, &["apply"]));
        folder.context(self.failure.clone(), format!("cannot write to {}", root.display()))
    }
}

fn half_done(code: Code, cause: io::Error) -> Error {
    Error::caused(code, "only some of the files are written", cause)
        .hint("Correct that, and run the command again, which finishes it.")
}
