//! How `apply` and `undo` change a checkout: in their turn, and noting each change in the chain before they make it.

use super::project::{locked_chain, recovered_chain};
use super::{Project, Target};
use crate::files::private_file;
use crate::model::{Action, Delta, MIRROR_FOLDER, RepoPath, Source, WriteNote};
use crate::prelude::*;
use crate::run::recover;
use crate::store::{Chain, CheckoutLock, Dir, mirror};
use crate::workspace::Workbench;
use crate::workspace::apply::{MergePlan, NotWritten, Step};

/// A chain, and the checkout that its work goes to. Nothing else changes either while this lives.
pub struct LockedCheckout {
    pub chain: Chain,
    pub source: Source,
    /// A killed command had left a write half done.
    pub has_finished_earlier: bool,
    /// Of every checkout.
    writes: Vec<WriteNote>,
    failure: Code,
    _locks: Option<(CheckoutLock, File)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    /// It waits for its turn, and first finishes what a killed command began.
    Write,
}

impl Project {
    pub(super) fn lock_checkout(&self, target: Target, access: Access, failure: Code) -> Result<LockedCheckout> {
        let seen = recovered_chain(&self.store, &self.work_chain(target)?)?;
        seen.require_ended()?;
        let source = self.destination(&seen)?;
        if let Some(parent) = self.confining_run() {
            parent.check_reach(&source.root)?;
        }
        let take_turn = || {
            let turn = self
                .store
                .checkout_lock(&source.root, self.parent.as_ref().map(|parent| &parent.spec.id))?
                .take(&self.store)?;
            // A lost run must be captured before its files change again.
            if let Some(earlier) = turn.last_run(&self.store) {
                recover(earlier);
            }
            // There is one staging folder, whoever's turn it is.
            Ok((turn, self.store.section("apply")?.lock("lock", "another apply in this project")?))
        };
        let _locks = match access {
            Access::Read => None,
            Access::Write => Some(take_turn().map_err(|cause| self.store.unusable(cause))?),
        };
        let chain = locked_chain(&self.store, seen.first().id())?;
        let writes = chain.writes().map_err(|cause| self.store.unusable(cause))?;
        let mut locked = LockedCheckout { chain, source, has_finished_earlier: false, writes, failure, _locks };
        if access == Access::Write
            && let Some(index) = locked.indices_here().find(|&index| !locked.writes[index].is_finished)
        {
            locked.finish(index, &self.bench(&locked.chain, &locked.source)?)?;
            locked.has_finished_earlier = true;
        }
        Ok(locked)
    }
}

impl LockedCheckout {
    fn indices_here(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let name = self.source.checkout_name();
        Vec::from_iter((0..self.writes.len()).filter(|&index| self.writes[index].checkout == name)).into_iter()
    }

    /// The latest write to this checkout.
    pub fn last(&self) -> Option<&WriteNote> {
        self.indices_here().next_back().map(|index| &self.writes[index])
    }

    /// The steps that take back the latest applies that have no undo between them.
    pub fn reversals(&self, bench: &Workbench) -> Result<Vec<Step>> {
        let is_apply = |&index: &usize| self.writes[index].action == Action::Apply;
        let applies = self.indices_here().rev().skip_while(|index| !is_apply(index)).take_while(is_apply);
        let reversal = |index| {
            self.load(index, bench).map(|write| Step::reversing(&write.files, &write.submodules, &write.private))
        };
        applies.map(reversal).collect()
    }

    fn load(&self, index: usize, bench: &Workbench) -> Result<&WriteNote> {
        bench.load(&self.chain.pack_of_write(index)).context(self.failure.clone(), "cannot read what was applied")?;
        Ok(&self.writes[index])
    }

    /// Carries `plan` out. Gives what could not be done to submodules.
    pub fn write(&mut self, action: Action, plan: &MergePlan, bench: &Workbench) -> Result<Vec<String>> {
        if plan.is_empty() {
            return Ok(Vec::new());
        }
        let (failure, unchanged) = (self.failure.clone(), "no file was changed");
        let draft = plan.draft(self.staging()?.path()).context(failure.clone(), unchanged)?;
        let pack = private_file(&self.chain.pack_of_write(self.writes.len()));
        bench.save(&draft.deltas, pack.context(failure.clone(), unchanged)?).context(failure.clone(), unchanged)?;
        let (checkout, run) = (self.source.checkout_name(), self.chain.last().id().clone());
        let (files, submodules) = (draft.deltas.clone(), plan.submodules.clone());
        self.writes.push(WriteNote {
            action,
            checkout,
            run,
            files,
            submodules,
            private: plan.private(),
            is_finished: false,
        });
        self.save()?;
        match draft.put_in_place(&self.chain.first().spec().workspace) {
            Ok(problems) => self.mark_finished(self.writes.len() - 1).map(|()| problems),
            Err(NotWritten { cause, is_rolled_back: true }) => {
                self.forget_last().and(Err(Error::caused(failure, unchanged, cause)))
            }
            Err(NotWritten { cause, .. }) => Err(half_done(failure, cause)),
        }
    }

    /// Takes back the write that was just made, as if it had never been. If some of its files have been changed since, it
    /// stays instead, and this gives those.
    pub fn retract(&mut self, bench: &Workbench) -> Result<Vec<RepoPath>> {
        let Some(WriteNote { files, submodules, private, .. }) = self.writes.last() else { return Ok(Vec::new()) };
        let now = bench.read_again(files).context(self.failure.clone(), "cannot read what was applied")?;
        let rewritten: Vec<RepoPath> =
            now.into_iter().zip(files).filter(|(now, then)| now != *then).map(|(now, _)| now.path).collect();
        if rewritten.is_empty() {
            self.replay(&[Step::reversing(files, submodules, private)], bench)?;
            self.forget_last()?;
        }
        Ok(rewritten)
    }

    /// Counts what a hook has made of the files just written as part of that write, so that an undo takes it back too.
    pub fn amend(&mut self, bench: &Workbench) -> Result<()> {
        let (failure, attempt) = (self.failure.clone(), "the commit is made, but cannot be noted");
        let Some(index) = self.writes.len().checked_sub(1) else { return Ok(()) };
        let (pack, files) = (self.chain.pack_of_write(index), &mut self.writes[index].files);
        let now = bench.read_again(files).context(failure.clone(), attempt)?;
        if now != *files {
            // With both, the pack serves the note as it is and as it will be.
            let draft = pack.with_added_extension("draft");
            bench
                .save(&[now.as_slice(), files].concat(), private_file(&draft).context(failure.clone(), attempt)?)
                .context(failure.clone(), attempt)?;
            fs::rename(draft, pack).context(failure, attempt)?;
            *files = now;
        }
        self.save()
    }

    /// A file that the user has changed since, so that it no longer merges, stays as they have it.
    fn finish(&mut self, index: usize, bench: &Workbench) -> Result<()> {
        let WriteNote { files, submodules, private, .. } = self.load(index, bench)?.clone();
        // A file may have lost its old name, and not yet have its new one.
        self.replay(&[Step { files: files.into_iter().flat_map(Delta::split).collect(), submodules, private }], bench)?;
        self.mark_finished(index)
    }

    fn replay(&self, steps: &[Step], bench: &Workbench) -> Result<()> {
        let (failure, attempt) = (self.failure.clone(), "cannot finish what an earlier command began");
        let plan = MergePlan::exactly(bench, steps).context(failure.clone(), attempt)?.without_markers();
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
