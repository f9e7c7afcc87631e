//! One run, from its plan to its outcome.

use std::panic::resume_unwind;
use std::time::Duration;

use rustix::process::Signal;

use super::conclude::Conclusion;
use super::link::{Done, FromLauncher, Link};
use super::outcome::End;
use super::prepare::{Prepared, Work};
use super::recorder::Recorder;
use super::stops::Stops;
use super::tree::Tree;
use super::{attempts, broker, lost, shell};
use crate::error::{Code, Context, Error, Result};
use crate::host::Host;
use crate::plan::{Launch, Plan, Spec};
use crate::store::{Chain, KeyClaim, Store, ledger, spend_budget};
use crate::workspace::ScratchGuard;

const READING_PATIENCE: Duration = Duration::from_secs(20);
const KILL_INTERVAL: Duration = Duration::from_millis(100);

/// What the steps of a run share.
pub struct Supervisor<'a> {
    pub plan: &'a Plan,
    /// The plan's own, until a fallback takes over.
    pub launch: &'a Launch,
    pub host: Host,
    pub stops: Stops,
    pub recorder: Recorder<'a>,
}

pub async fn supervise(plan: &Plan, link: &Link, launcher: FromLauncher) -> Result<Done> {
    let spec = &plan.spec;
    let host = Host::current()?;
    let launcher = Some(launcher).filter(|_| !spec.detached);
    let mut stops = Stops::new(launcher, spec.timeout).context(Code::ChildLaunchFailed, "cannot listen for signals")?;
    lost::sweep(&host);

    // The key and the chain stay locked until the run has its record, which then speaks for it.
    let key = match plan.key.as_ref().map(|key| key.claim(&spec.store_root, &spec.id)).transpose()? {
        Some(KeyClaim::Taken(id)) => return Ok(Done::Reused(id)),
        granted => granted,
    };
    let chain = lock_chain(spec)?;
    spend_budget(spec).map_err(|error| ledger::note_refusal(&spec.store_root, &plan.request, spec.parent(), error))?;
    let scratch = create_scratch(spec, &mut stops)?;
    let recorder = Recorder::start(plan, link)?;
    if let Some(mut chain) = chain {
        chain.state.resumes.push(spec.id.clone());
        chain.save()?;
    }
    drop(key);
    recorder.announce(None);

    let broker = broker::listen(plan);
    let mut supervisor = Supervisor { plan, launch: &plan.launch, host, stops, recorder };
    let mut prepared = Prepared::default();
    let end = match prepared.make(&mut supervisor).await {
        Ok(()) => attempts::run(&mut supervisor, &prepared).await,
        Err(failure) => End::NotStarted(failure),
    };
    let conclusion = conclude(&mut supervisor, &prepared, end).await;
    drop(broker);

    // Whoever sees the run ended must find nothing of it left.
    if let Some(copy) = prepared.copy {
        copy.release();
    }
    drop(scratch);
    let Recorder { record, manifest, transcript, state, .. } = &supervisor.recorder;
    let finished = conclusion.seal(record, manifest, transcript, state.clone(), plan.schema.as_ref());
    // Those who wait for the run need not wait for the housekeeping.
    drop(supervisor);
    if let Ok(store) = Store::open(&spec.record_root()) {
        store.expire_logs_if_due(plan.retention);
    }
    Ok(Done::Finished(Box::new(finished)))
}

/// Keeps what the harness made, and runs the user's check on it.
async fn conclude(supervisor: &mut Supervisor<'_>, prepared: &Prepared, end: End) -> Conclusion {
    supervisor.recorder.close_logs();
    let (plan, spec) = (supervisor.plan, supervisor.recorder.manifest.spec.clone());
    let mut conclusion = Conclusion::new(end);
    conclusion.keep_artifacts(&spec, &supervisor.host);
    let Some(Work { baseline }) = &prepared.work else { return conclusion };
    let (record, baseline, in_thread) = (supervisor.recorder.record.clone(), baseline.clone(), spec.clone());
    let (mut conclusion, mut left) = read_work(&mut supervisor.stops, move || {
        let left = conclusion.capture(&record, &in_thread, baseline.as_deref());
        (conclusion, left)
    })
    .await;
    if let Some(command) = &spec.verify
        && conclusion.evidence(&spec, &supervisor.recorder.transcript, plan.schema.as_ref()).turn_ended()
    {
        conclusion.verify = Some(shell::run(supervisor, command, shell::Purpose::Verify).await);
        let in_thread = spec.clone();
        left = read_work(&mut supervisor.stops, move || left.with_check(&in_thread)).await;
    }
    conclusion.note_in_chain(&spec, left);
    conclusion
}

/// Reads what an agent left, even after a stop. But git can hang in a filter, so a stop then sets it a limit.
pub async fn read_work<T: Send + 'static>(stops: &mut Stops, read: impl FnOnce() -> T + Send + 'static) -> T {
    let end_git = async {
        stops.next().await;
        tokio::time::sleep(READING_PATIENCE).await;
        let mut tree = Tree::new();
        tree.spares_detached = true;
        loop {
            tree.signal(Signal::KILL);
            tokio::time::sleep(KILL_INTERVAL).await;
        }
    };
    tokio::select! {
        read = tokio::task::spawn_blocking(read) => read.unwrap_or_else(|crash| resume_unwind(crash.into_panic())),
        never = end_git => never,
    }
}

fn lock_chain(spec: &Spec) -> Result<Option<Chain>> {
    let Some(resumes) = &spec.resumes else { return Ok(None) };
    let chain = Store::open(&spec.store_root)?.lock_chain(&resumes.first)?;
    if *chain.last().id() != resumes.previous {
        return Err(Error::new(
            Code::RunActive,
            format!("{} resumed this run at the same moment", chain.last().manifest.alias),
        )
        .hint(chain.last().command("snapshot")));
    }
    if spec.worktree().is_some() && !spec.workspace.is_dir() {
        return Err(Error::new(
            Code::WorktreeMissing,
            format!("the run's worktree, {}, is gone", spec.workspace.display()),
        )
        .hint(format!("Its changes are kept: {}", chain.last().command("apply")))
        .hint("Then start a new run."));
    }
    Ok(Some(chain))
}

fn create_scratch(spec: &Spec, stops: &mut Stops) -> Result<ScratchGuard> {
    let scratch = &spec.scratch;
    let created = scratch.create(&spec.id).and_then(|guard| {
        super::parent::publish(spec)?;
        stops.listen_at(&scratch.control()).map(|()| guard)
    });
    created.map_err(|cause| {
        Error::new(
            Code::ChildLaunchFailed,
            format!("cannot create {} and {}: {cause}", scratch.root.display(), scratch.temp.display()),
        )
        .hint("Set XDG_CACHE_HOME and TMPDIR to folders that you can write to.")
    })
}
