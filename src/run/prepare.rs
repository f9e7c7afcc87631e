//! Makes the folder that the harness will work in.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustix::process::Signal;

use super::shell::{self, Purpose};
use super::supervisor::Supervisor;
use super::verdict::{not_started, stopped};
use crate::git::Repo;
use crate::host::Host;
use crate::model::{ChainState, Failure, FailureKind, Mode, Placement, Presence, Provenance, RepoPath, Spec, Worktree};
use crate::prelude::*;
use crate::process::Descendants;
use crate::store::Part;
use crate::workspace;
use crate::workspace::changes::{Baseline, Scope};
use crate::workspace::copy::{CopyProgress, SafeCopy};
use crate::workspace::worktree::{self, Uncommitted};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

impl Supervisor<'_> {
    pub async fn prepare(&mut self) -> Result<(), Failure> {
        let spec = &self.plan.spec;
        if let Some(rules) = self.plan.copy.clone() {
            let create = move |spec: &Spec, host: &Host, progress: &CopyProgress| {
                SafeCopy::create(&spec.source, &spec.scratch, &rules, host, progress)
                    .map_err(|failure| failure.explain(&spec.source, &spec.scratch))
            };
            let mut copy = off_thread(self, create).await?;
            self.recorder.state.warnings.append(&mut copy.warnings);
            self.copy = Some(copy);
        } else if spec.placement == Placement::EmptyFolder {
            let made = fs::create_dir(&spec.workspace);
            made.context(Code::ChildLaunchFailed, "cannot create the call's folder").map_err(no_workspace)?;
        } else if let Some((dirs, worktree)) = spec.source.repo.as_ref().zip(spec.worktree()) {
            if spec.resumes.is_some() {
                self.reopen_worktree(dirs.into()).await?;
            } else if let Err(failure) = self.new_worktree(dirs.into(), worktree.clone()).await {
                worktree::discard(&dirs.into(), worktree, &spec.workspace);
                // Without this it would only be listed as missing.
                let _ = self.save_provenance(Provenance { presence: Presence::Removed, ..Provenance::default() });
                return Err(failure);
            }
        } else if spec.mode == Mode::Work {
            self.ready_for_work(BTreeSet::new()).await?;
        }
        Ok(())
    }

    async fn new_worktree(&mut self, source: Repo, worktree: Worktree) -> Result<(), Failure> {
        let repo = source.clone();
        let created =
            off_thread(self, move |spec, host, progress| worktree::create(&repo, &worktree, spec, host, progress));
        let created = created.await?;
        self.recorder.state.warnings.extend(created.warnings);
        self.ready_for_work(created.included).await?;
        self.recorder.state.carried_files = created.carried_files;
        let uncommitted = off_thread(self, move |spec, _, _| {
            Uncommitted::of(&source, &spec.workspace)
                .context(Code::WorktreeCreateFailed, "cannot read the new worktree")
        });
        let provenance = Provenance::open(&uncommitted.await?);
        let saved = self.save_provenance(provenance).context(Code::InvalidRunRegistry, "cannot record the worktree");
        saved.map_err(no_workspace)
    }

    fn save_provenance(&self, worktree: Provenance) -> io::Result<()> {
        self.plan.store.save_chain_state(&self.plan.spec.id, &ChainState { worktree, ..ChainState::default() })
    }

    async fn reopen_worktree(&mut self, source: Repo) -> Result<(), Failure> {
        let (source, store) = (source.confined(self.rules_after_agent()), self.plan.store.clone());
        let note_edits = move |spec: &Spec, _: &Host, _: &CopyProgress| {
            let uncommitted =
                source.reconnect(&spec.workspace).and_then(|()| Uncommitted::of(&source, &spec.workspace));
            // A copy of a project has records of format 1 that name the original's worktrees.
            if source.related(&spec.workspace).is_some_and(|found| found.common_dir != source.common_dir) {
                return Err(err!(WorktreeMissing, "{} is another repository's worktree", spec.workspace.display())
                    .hint("Resume the run there, or apply its changes here and start a new one."));
            }
            let mut chain = store.chain(spec.first_run())?;
            chain.state.worktree.note_resume(&uncommitted.context(Code::DirtyCheckFailed, "cannot read the worktree")?);
            chain.save()
        };
        off_thread(self, note_edits).await?;
        self.ready_for_work(BTreeSet::new()).await
    }

    /// Runs the set-up, and then takes the baseline, so that what the set-up writes is not the agent's.
    async fn ready_for_work(&mut self, excluded: BTreeSet<RepoPath>) -> Result<(), Failure> {
        let spec = &self.plan.spec;
        if let Some(command) = &spec.setup
            && let Some(failure) = shell::run(self, command, Purpose::Setup).await.failure()
        {
            return Err(failure);
        }
        if !spec.recorded || spec.source.is_everything(&self.host) {
            return Ok(());
        }
        // In the record, where it outlives a killed supervisor.
        let (dir, is_worktree) = (self.recorder.run.record.path(Part::Baseline), spec.worktree().is_some());
        let rules = self.rules_after_agent().filter(|_| spec.resumes.is_some());
        let record = move |spec: &Spec, host: &Host, _: &CopyProgress| {
            let workspace = if is_worktree { workspace::locate(Some(&spec.workspace))? } else { spec.source.clone() };
            let ours = vec![host.cache.clone(), host.stores.clone(), spec.scratch.temp.clone()];
            Ok(Baseline::record(&workspace, &dir, Scope { ours, excluded, is_worktree }, rules))
        };
        match off_thread(self, record).await? {
            Ok(baseline) => self.baseline = Some(baseline),
            Err(cause) if is_worktree => {
                return Err(no_workspace(Error::caused(Code::WorktreeCreateFailed, "cannot read the worktree", cause)));
            }
            Err(cause) => self.recorder.state.warnings.push(format!("what the run changes will be unknown: {cause}")),
        }
        Ok(())
    }
}

fn no_workspace(error: Error) -> Failure {
    not_started(FailureKind::Sandbox, error)
}

/// Does slow work on another thread, so that a stop is heard even if git hangs.
async fn off_thread<T: Send + 'static>(
    supervisor: &mut Supervisor<'_>,
    work: impl FnOnce(&Spec, &Host, &CopyProgress) -> Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let Supervisor { plan, host, stops, recorder, .. } = supervisor;
    let progress = Arc::new(CopyProgress::default());
    let (spec, host, shared) = (plan.spec.clone(), host.clone(), Arc::clone(&progress));
    let mut work = tokio::task::spawn_blocking(move || work(&spec, &host, &shared));
    let done = loop {
        let is_stopping = progress.stop.load(Ordering::Relaxed);
        tokio::select! {
            done = &mut work => break done.context(Code::ChildLaunchFailed, "setting up the workspace crashed").flatten(),
            _ = stops.next(), if !is_stopping => progress.stop.store(true, Ordering::Relaxed),
            () = tokio::time::sleep(PROGRESS_INTERVAL) => {
                let counts = (progress.done.load(Ordering::Relaxed), progress.total.load(Ordering::Relaxed));
                recorder.announce(plan.copy.as_ref().map(|_| counts));
            }
        }
        if progress.stop.load(Ordering::Relaxed) {
            // TERM first, on which git removes its lock files.
            Descendants::new().signal(if is_stopping { Signal::KILL } else { Signal::TERM });
        }
    };
    match stops.pending().await {
        Some(stop) => Err(stopped(stop, &plan.spec, "git")),
        None => done.map_err(no_workspace),
    }
}
