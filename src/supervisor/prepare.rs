//! Makes the folder that the harness will work in.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::process::Signal;

use super::outcome::{not_started, stopped};
use super::run::Supervisor;
use super::shell::{self, Purpose};
use super::tree::Tree;
use crate::error::{Code, Context, Error, Result};
use crate::git::RepoPath;
use crate::host::Host;
use crate::plan::{Mode, Placement, Spec};
use crate::store::{ChainState, Failure, FailureKind, Part, Store};
use crate::workspace::Source;
use crate::workspace::changes::{Baseline, Scope};
use crate::workspace::copy::{self, Copy};
use crate::workspace::worktree::{self, Dirt, Presence, Provenance};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Prepared {
    pub copy: Option<Copy>,
    /// Present once a work run is ready to start.
    pub work: Option<Work>,
}

pub struct Work {
    /// If one could be taken.
    pub baseline: Option<Arc<Baseline>>,
}

impl Prepared {
    pub fn baseline(&self) -> Option<&Arc<Baseline>> {
        self.work.as_ref()?.baseline.as_ref()
    }

    pub async fn make(&mut self, supervisor: &mut Supervisor<'_>) -> Result<(), Failure> {
        let spec = &supervisor.plan.spec;
        if let Some(rules) = supervisor.plan.copy.clone() {
            let create = move |spec: &Spec, host: &Host, progress: &copy::Progress| {
                Copy::create(&spec.source, &spec.scratch, &rules, host, progress)
            };
            let mut copy = off_thread(supervisor, create).await?;
            supervisor.recorder.state.warnings.append(&mut copy.warnings);
            self.copy = Some(copy);
        } else if spec.placement == Placement::EmptyFolder {
            fs::create_dir(&spec.workspace)
                .context(Code::ChildLaunchFailed, "cannot create the call's folder")
                .map_err(no_workspace)?;
        } else if spec.worktree().is_some() && spec.resumes.is_none() {
            let made = self.new_worktree(supervisor).await;
            made.inspect_err(|_| abandon_worktree(supervisor))?;
        } else if spec.mode == Mode::Work {
            if spec.worktree().is_some() {
                off_thread(supervisor, |spec, _, _| note_resume(spec)).await?;
            }
            self.ready_for_work(supervisor, BTreeSet::new()).await?;
        }
        Ok(())
    }

    async fn new_worktree(&mut self, supervisor: &mut Supervisor<'_>) -> Result<(), Failure> {
        let created = off_thread(supervisor, |spec, host, _| {
            let (repo, worktree) = spec
                .source
                .repo
                .as_ref()
                .zip(spec.worktree())
                .ok_or(Error::new(Code::WorktreeRequiresGit, "there is no repository"))?;
            worktree::create(repo, worktree, &spec.workspace, &spec.source.private_paths(host, &spec.scratch))
        })
        .await?;
        supervisor.recorder.state.warnings.extend(created.warnings);
        self.ready_for_work(supervisor, created.included).await?;
        let dirt = off_thread(supervisor, |spec, _, _| {
            Dirt::of(&spec.workspace).context(Code::WorktreeCreateFailed, "cannot read the new worktree")
        })
        .await?;
        supervisor.recorder.state.carried_files = created.carried_files;
        let chain = ChainState { worktree: Provenance::open(&dirt), ..ChainState::default() };
        chain
            .write(&supervisor.recorder.record)
            .context(Code::InvalidRunRegistry, "cannot record the worktree")
            .map_err(no_workspace)
    }

    /// Runs the set-up, and then takes the baseline, so that what the set-up writes is not the agent's.
    async fn ready_for_work(
        &mut self,
        supervisor: &mut Supervisor<'_>,
        excluded: BTreeSet<RepoPath>,
    ) -> Result<(), Failure> {
        let spec = &supervisor.plan.spec;
        if let Some(command) = &spec.setup {
            let ran = shell::run(supervisor, command, Purpose::Setup).await;
            ran.failure().map_or(Ok(()), Err)?;
        }
        if !spec.recorded || spec.source.is_everything(&supervisor.host) {
            self.work = Some(Work { baseline: None });
            return Ok(());
        }
        // In place, the agent could clean the record away. A worktree's baseline must outlive a killed supervisor.
        let is_worktree = spec.worktree().is_some();
        let dir: PathBuf = if is_worktree {
            supervisor.recorder.record.path(Part::Baseline)
        } else {
            spec.scratch.root.join("baseline")
        };
        let record = move |spec: &Spec, host: &Host, _: &copy::Progress| {
            let workspace = if is_worktree { Source::locate(Some(&spec.workspace))? } else { spec.source.clone() };
            let scope = Scope { ours: vec![host.cache.clone(), spec.scratch.temp.clone()], excluded, is_worktree };
            Ok(Baseline::record(&workspace, &dir, scope))
        };
        let baseline = match off_thread(supervisor, record).await? {
            Ok(baseline) => Some(Arc::new(baseline)),
            Err(cause) if is_worktree => {
                return Err(no_workspace(Error::new(
                    Code::WorktreeCreateFailed,
                    format!("cannot read the worktree: {cause}"),
                )));
            }
            Err(cause) => {
                supervisor.recorder.state.warnings.push(format!("what the run changes will be unknown: {cause}"));
                None
            }
        };
        self.work = Some(Work { baseline });
        Ok(())
    }
}

fn note_resume(spec: &Spec) -> Result<()> {
    let dirt = Dirt::of(&spec.workspace).context(Code::DirtyCheckFailed, "cannot read the worktree")?;
    let mut chain = Store::open(&spec.store_root)?.chain(spec.first_run())?;
    chain.state.worktree.note_resume(&dirt);
    chain.save()
}

fn abandon_worktree(supervisor: &Supervisor) {
    let (spec, record) = (&supervisor.plan.spec, &supervisor.recorder.record);
    if let Some((repo, worktree)) = spec.source.repo.as_ref().zip(spec.worktree()) {
        worktree::discard(repo, worktree, &spec.workspace);
    }
    let _ = crate::workspace::remove(&record.path(Part::Baseline));
    // Without this it would only be listed as missing.
    let _ = ChainState {
        worktree: Provenance { presence: Presence::Removed, ..Provenance::default() },
        ..ChainState::default()
    }
    .write(record);
}

fn no_workspace(error: Error) -> Failure {
    not_started(FailureKind::Sandbox, error)
}

/// Does slow work on another thread, so that a stop is heard even if git hangs.
async fn off_thread<T: Send + 'static>(
    supervisor: &mut Supervisor<'_>,
    work: impl FnOnce(&Spec, &Host, &copy::Progress) -> Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let Supervisor { plan, host, stops, recorder, .. } = supervisor;
    let progress = Arc::new(copy::Progress::default());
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
            Tree::new().signal(if is_stopping { Signal::KILL } else { Signal::TERM });
        }
    };
    match stops.pending().await {
        Some(stop) => Err(stopped(stop, &plan.spec)),
        None => done.map_err(no_workspace),
    }
}
