//! Makes the folder that the harness will work in.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustix::process::Signal;

use super::capture::{source_repo, workspace_of};
use super::lost::recover;
use super::seal::Conclusion;
use super::shell::{self, Purpose};
use super::supervisor::Supervisor;
use super::verdict::{End, not_started, stopped};
use crate::files::file_time;
use crate::git::Repo;
use crate::host::Host;
use crate::model::{ChainState, Failure, FailureKind, Mode, Placement, Presence, Provenance, RepoPath, Spec, Worktree};
use crate::plan::Plan;
use crate::prelude::*;
use crate::process::Descendants;
use crate::store::{Part, Run};
use crate::threads::blocking;

use crate::workspace::changes::{Baseline, Carried, Scope};
use crate::workspace::copy::{CopyError, CopyProgress, CopyRules, SafeCopy};
use crate::workspace::worktree::{self, Uncommitted};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

impl Supervisor<'_> {
    pub async fn prepare(&mut self) -> Result<(), Failure> {
        let spec = &self.plan.spec;
        if let Some(rules) = self.plan.copy.clone() {
            let mut copy = self.make_copy(rules).await?;
            self.recorder.state.warnings.append(&mut copy.warnings);
            self.copy = Some(copy);
        } else if spec.placement == Placement::EmptyFolder {
            let made = fs::create_dir(&spec.workspace);
            made.context(Code::ChildLaunchFailed, "cannot create the call's folder").map_err(no_workspace)?;
        } else if let Some((dirs, worktree)) = spec.source.repo.as_ref().zip(spec.worktree()) {
            if spec.resumes.is_some() {
                self.reopen_worktree().await?;
            } else if let Err(failure) = self.new_worktree(dirs.into(), worktree.clone()).await {
                // A branch that was there already is not ours.
                if failure.error.code != Code::BranchCollision {
                    worktree::discard(&dirs.into(), worktree, &spec.workspace);
                }
                // Without this it would only be listed as missing.
                let _ = self.save_provenance(Provenance { presence: Presence::Removed, ..Provenance::default() });
                return Err(failure);
            }
        } else if spec.mode == Mode::Work {
            self.wait_for_turn().await?;
            self.set_up().await?;
            self.take_baseline(BTreeSet::new(), None).await?;
            if let Some((baseline, resumes)) = self.baseline.as_mut().zip(spec.resumes.as_ref())
                && let Ok(chain) = self.plan.store.chain(&resumes.first)
                && let Some((earlier, _)) = chain.runs.iter().rev().find_map(Run::captured)
            {
                baseline.inherit_leftovers(&earlier, file_time(chain.first().manifest.started_at));
            }
        }
        Ok(())
    }

    /// It takes the place of any that the run has.
    pub async fn make_copy(&mut self, rules: CopyRules) -> Result<SafeCopy, Failure> {
        let earlier = self.copy.take();
        let create = move |spec: &Spec, host: &Host, progress: &CopyProgress| {
            let room = earlier.map_or(Ok(()), SafeCopy::give_way).map_err(CopyError::from);
            let for_git = || super::git_rules(spec, crate::sandbox::available());
            let copy =
                room.and_then(|()| SafeCopy::create(&spec.source, &spec.scratch, &rules, host, progress, for_git));
            copy.map_err(|failure| failure.explain(&spec.source, &spec.scratch))
        };
        off_thread(self, create).await
    }

    async fn new_worktree(&mut self, source: Repo, worktree: Worktree) -> Result<(), Failure> {
        let created =
            off_thread(self, move |spec, host, progress| worktree::create(&source, &worktree, spec, host, progress));
        let created = created.await?;
        self.recorder.state.warnings.extend(created.warnings);
        self.set_up().await?;
        let differing = created.differing.filter(|_| self.plan.spec.setup.is_none());
        let provenance = Provenance::open(&self.take_baseline(created.included, differing).await?);
        self.recorder.state.carried_files = created.carried_files;
        let saved = self.save_provenance(provenance).context(Code::InvalidRunRegistry, "cannot record the worktree");
        saved.map_err(no_workspace)
    }

    fn save_provenance(&self, worktree: Provenance) -> io::Result<()> {
        self.plan.store.save_chain_state(&self.plan.spec.id, &ChainState { worktree, ..ChainState::default() })
    }

    /// All of a worktree's runs are measured against one baseline, so that their change is the tree that was last checked.
    async fn reopen_worktree(&mut self) -> Result<(), Failure> {
        let (rules, store) = (self.rules_after_agent(), self.plan.store.clone());
        let reopen = move |spec: &Spec, _: &Host, _: &CopyProgress| {
            let workspace =
                workspace_of(spec, rules.clone()).context(Code::WorktreeMissing, "cannot go on in the worktree");
            let workspace = workspace.map_err(|error| error.hint("Apply the run's changes, and start a new run."))?;
            let (mut chain, unreadable) = (store.chain(spec.first_run())?, "cannot read the worktree");
            if let Some(dir) = chain
                .baseline_holder()
                .map(|run| run.record.path(Part::Baseline))
                .filter(|dir| Baseline::is_saved_in(dir))
            {
                let mut baseline =
                    Baseline::reopen(&workspace, &dir, rules).context(Code::DirtyCheckFailed, unreadable)?;
                return baseline.resume().context(Code::DirtyCheckFailed, unreadable).map(|()| Some(baseline));
            }
            if let Some(source) = source_repo(spec, rules) {
                chain.state.worktree.note_resume(
                    &Uncommitted::of(&source, &spec.workspace).context(Code::DirtyCheckFailed, unreadable)?,
                );
            }
            chain.save().map(|()| None)
        };
        self.baseline = off_thread(self, reopen).await?;
        if self.baseline.is_none() {
            self.set_up().await?;
            self.take_baseline(BTreeSet::new(), None).await?;
        } else if self.plan.spec.setup.is_some() {
            self.set_up_again().await?;
        }
        Ok(())
    }

    /// As for a check, the untracked files that it writes are no work.
    async fn set_up_again(&mut self) -> Result<(), Failure> {
        let mut conclusion = Conclusion::new(End::NoTurn);
        self.capture(&mut conclusion).await;
        if let Some((baseline, changes)) = self.baseline.as_mut().zip(conclusion.work.whole_changes()) {
            let _ = baseline.begin_check(changes);
        }
        let done = self.set_up().await;
        self.capture(&mut conclusion).await;
        let _ = self.baseline.as_mut().map(Baseline::keep_byproducts);
        done
    }

    async fn wait_for_turn(&mut self) -> Result<(), Failure> {
        let Plan { spec, store, .. } = self.plan;
        if !spec.recorded && !store.folder().exists() {
            return Ok(());
        }
        let unusable = |cause| no_workspace(store.unusable(cause));
        let (mut turn, mut holder) =
            (store.checkout_lock(&spec.workspace, spec.nesting.parent.as_ref()).map_err(unusable)?, None);
        // A workflow's call is timed from when there is room for it.
        let is_timed = spec.workflow_agent_key.is_none();
        while !turn.try_take().map_err(unusable)? {
            if holder.is_none() {
                self.recorder.note_wait(holder.insert(turn.holder(store)));
                if !is_timed {
                    self.stops.restart_timer(spec.nesting.limit(None));
                }
            }
            if let Ok(stop) = tokio::time::timeout(PROGRESS_INTERVAL, self.stops.next()).await {
                return Err(stopped(stop, spec, "the wait"));
            }
        }
        if let Some(holder) = holder {
            self.recorder.state.warnings.push(format!("it waited for {holder} to finish in this checkout"));
            if !is_timed {
                self.stops.restart_timer(spec.nesting.limit(spec.timeout));
            }
        }
        // A lost run must be ended and captured before its files change again.
        if let Some(earlier) = turn.last_run(store) {
            recover(earlier);
        }
        turn.sign(&spec.id).map_err(unusable)?;
        self.checkout_lock = Some(turn);
        Ok(())
    }

    async fn set_up(&mut self) -> Result<(), Failure> {
        let Some(command) = &self.plan.spec.setup else { return Ok(()) };
        shell::run(self, command, Purpose::Setup).await.failure().map_or(Ok(()), Err)
    }

    /// Call after the set-up, so that what that writes is not the agent's. Gives a worktree's uncommitted files.
    async fn take_baseline(
        &mut self,
        excluded: BTreeSet<RepoPath>,
        differing: Option<Vec<RepoPath>>,
    ) -> Result<Uncommitted, Failure> {
        let spec = &self.plan.spec;
        if !spec.recorded || spec.source.is_everything(&self.host) {
            return Ok(Uncommitted::default());
        }
        // In the record, where it outlives a killed supervisor.
        let (dir, is_worktree) = (self.recorder.run.record.path(Part::Baseline), spec.worktree().is_some());
        let rules = self.rules_after_agent().filter(|_| spec.resumes.is_some());
        let carried = spec.worktree().filter(|_| spec.resumes.is_some()).map(|worktree| {
            let noted = self.plan.store.chain_state(spec.first_run()).unwrap_or_default().worktree;
            Carried { base_commit: worktree.base_commit.clone(), files: noted.disposable.into_keys().collect() }
        });
        let record = move |spec: &Spec, host: &Host, _: &CopyProgress| {
            let (ours, private) = (
                vec![host.cache.clone(), host.stores.clone(), spec.scratch.temp.clone()],
                spec.source.private_paths(host, &spec.scratch),
            );
            let (is_checked, branch) = (spec.verify.is_some(), spec.worktree().map(Worktree::branch));
            let scope = Scope { ours, private, excluded, is_worktree, is_checked, branch, carried };
            Ok(workspace_of(spec, rules.clone())
                .and_then(|workspace| Baseline::record(&workspace, &dir, scope, differing.as_deref(), rules)))
        };
        match off_thread(self, record).await? {
            Ok((baseline, uncommitted)) => {
                self.baseline = Some(baseline);
                return Ok(uncommitted.unwrap_or_default());
            }
            Err(cause) if is_worktree => {
                return Err(no_workspace(Error::caused(Code::WorktreeCreateFailed, "cannot read the worktree", cause)));
            }
            Err(cause) => self.recorder.state.warnings.push(format!("what the run changes will be unknown: {cause}")),
        }
        Ok(Uncommitted::default())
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
    let mut work = std::pin::pin!(blocking(move || work(&spec, &host, &shared)));
    let done = loop {
        let is_stopping = progress.stop.load(Ordering::Relaxed);
        tokio::select! {
            done = &mut work => break done,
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
