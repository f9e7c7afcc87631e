//! The supervisor process, and the loop of its run.

use super::control::Stop;
use super::control::Stops;
use super::link::{self, Done, FromLauncher, Link};
use super::notify::notify;
use super::recorder::Recorder;
use super::reset::Waits;
use super::seal::Conclusion;
use super::verdict::End;
use super::watch::Exit;
use super::{broker, lost};
use crate::host::Host;
use crate::log::CRASH_MARK;
use crate::model::{Changes, EngineSpec, SavedRequest, Spec};
use crate::plan::{Launch, Parent, Plan};
use crate::prelude::*;
use crate::process::{self, block_on};
use crate::sandbox::{Rules, Watch};
use crate::store::watchers;
use crate::store::{Chain, CheckoutLock, KeyClaim, Part, Run, spend_budget};
use crate::text::{sha256_hex, sha256_of};
use crate::workspace::changes::Baseline;
use crate::workspace::copy::SafeCopy;
use crate::workspace::scratch::{self, ScratchGuard};
use std::io::Write;

/// What the steps of a run share.
pub struct Supervisor<'a> {
    pub plan: &'a Plan,
    /// The launch in force, and then those that may still take over.
    pub launches: &'a [Launch],
    pub host: Host,
    pub stops: Stops,
    pub recorder: Recorder<'a>,
    pub copy: Option<SafeCopy>,
    /// For a work run, if one could be taken.
    pub baseline: Option<Baseline>,
    pub corrections_left: u32,
    pub retries_left: u32,
    /// The work as the latest check left it.
    pub last_checked: Option<Changes>,
    /// For a work run in place.
    pub checkout_lock: Option<CheckoutLock>,
    /// The latest thing that any attempt's agent said.
    pub last_words: Option<String>,
    pub waits: Waits,
    pub watch: Watch,
}

/// The whole life of a supervisor process. The plan comes over the socket that is its stdin.
pub fn serve() -> Result<()> {
    process::leave_the_caller();
    block_on(async {
        let (plan, link, launcher) = link::accept().await.context(Code::ChildLaunchFailed, "cannot read the plan")?;
        let done = supervise(&plan, &link, launcher).await;
        if let (Err(error), Ok(mut log)) = (&done, plan.store.record(&plan.spec.id).append_to(Part::SupervisorLog)) {
            let _ = writeln!(log, "{CRASH_MARK}{error}");
        }
        link.finish(done).await;
        Ok(())
    })
}

async fn supervise(plan: &Plan, link: &Link, launcher: FromLauncher) -> Result<Done> {
    let (Plan { spec, store, .. }, host) = (plan, Host::current()?);
    let launcher = Some(launcher).filter(|_| !spec.detached);
    let mut stops = Stops::new(launcher, spec.timeout).context(Code::ChildLaunchFailed, "cannot listen for signals")?;
    lost::sweep(&host);

    // The key and the chain stay locked until the run has its record, which then speaks for it.
    let key = plan.key.as_ref().map(|key| store.claim_key(key, spec)).transpose()?;
    if let Some(KeyClaim::Taken(holder)) = key {
        return reuse(plan, &holder);
    }
    let chain = lock_chain(plan)?;
    spend_budget(spec)
        .map_err(|error| store.note_refusal(&plan.request.engine, spec.mode, &plan.asked, spec.parent(), error))?;
    let name = plan.request.options.name.as_ref().map(|name| store.claim_name(name, spec)).transpose()?;
    let scratch = create_scratch(plan, &mut stops)?;
    let recorder = Recorder::start(plan, link).map_err(|cause| plan.record_store().unusable(cause))?;
    if let Some(mut chain) = chain {
        chain.state.resumes.push(spec.id.clone());
        chain.save()?;
    }
    drop((key, name));
    watchers::announce_launch(&host);
    let broker = broker::listen(plan);
    let (launches, corrections_left) = (&plan.launches, plan.corrections);
    let (copy, baseline, last_words, last_checked, checkout_lock) = Default::default();
    let mut supervisor = Supervisor {
        plan,
        launches,
        host,
        stops,
        recorder,
        copy,
        baseline,
        corrections_left,
        retries_left: spec.retries,
        last_checked,
        checkout_lock,
        last_words,
        waits: Waits::default(),
        watch: Watch::default(),
    };
    let mut conclusion = match async {
        supervisor.pass_gate().await?;
        supervisor.prepare().await
    }
    .await
    {
        Ok(()) => supervisor.attempts().await,
        Err(failure) => Conclusion::new(End::NotStarted(failure)),
    };
    drop(broker);
    while !supervisor.recorder.close_inbox() {}
    supervisor.try_repros(&mut conclusion).await;
    let Supervisor { host, recorder, copy, baseline, checkout_lock, .. } = supervisor;
    drop(baseline);
    conclusion.keep_work(&recorder.run, store, &host);
    // Whoever sees the run ended must find nothing of it left.
    if let Some(copy) = copy {
        copy.release();
    }
    drop(scratch);
    let evidence = conclusion.evidence(plan, &recorder);
    let finished = conclusion.seal(recorder.run.clone(), recorder.final_state(), &evidence);

    // Those who wait for the run need not wait for the housekeeping.
    drop((recorder, checkout_lock));
    // Whoever started a nested run is an agent, which waits for it.
    notify(plan.notify.as_ref().filter(|_| spec.nesting.parent.is_none() && !spec.pass_through), || finished.clone());
    plan.record_store().expire_logs_if_due(plan.retention);
    Ok(Done::Finished(Box::new(finished)))
}

impl<'a> Supervisor<'a> {
    async fn attempts(&mut self) -> Conclusion {
        let mut turn = self.first_turn();
        loop {
            let end = if self.plan.spec.is_check_only { End::NoTurn } else { self.take_turn(&turn).await };
            let mut conclusion = Conclusion::new(end);
            self.capture(&mut conclusion).await;
            self.check(&mut conclusion).await;
            self.note_account(&conclusion);
            let has_reset = self.wait_for_reset(&mut conclusion).await;
            if self.goes_on_for_steer(&conclusion) {
                turn = self.steered_turn(&conclusion, &turn);
                continue;
            }
            // A turn that was interrupted for a steer, and gets no other, ends for the reason that it gets none.
            if let End::Exited(Exit { stop: Some(stop @ Stop::Steered), .. }) = &mut conclusion.end {
                *stop = self.stops.given().unwrap_or(*stop);
            }
            match self.decide(&conclusion, &turn, has_reset) {
                Ok(Some(next)) => turn = next,
                Ok(None) if !self.recorder.close_inbox() && self.goes_on_for_steer(&conclusion) => {
                    turn = self.steered_turn(&conclusion, &turn);
                }
                Ok(None) => return conclusion,
                Err(failure) => return Conclusion { end: End::NotStarted(failure), ..conclusion },
            }
        }
    }

    pub fn launch(&self) -> &'a Launch {
        &self.launches[0]
    }

    /// For our git, which may run code that the agent wrote.
    pub fn rules_after_agent(&self) -> Option<Rules> {
        super::git_rules(&self.plan.spec, self.launch().engine.sandbox)
    }
}

/// Lets the commands inside the run see which engine is at work, and so which sandbox they are in.
pub fn publish(plan: &Plan, engine: &EngineSpec) -> io::Result<()> {
    Parent { spec: plan.spec.clone(), engine: engine.clone(), store: Some(plan.store.clone()) }.publish()
}

/// The key has started `holder` already, which is right only for the same request.
fn reuse(plan: &Plan, holder: &Run) -> Result<Done> {
    let saved = holder.record.read_json::<SavedRequest>(Part::Request);
    let mut saved =
        saved.context(Code::InvalidRunRegistry, format!("cannot read the request of {}", holder.alias()))?;
    // Its project may have moved since.
    saved.options.cwd = Some(holder.spec().source.root.clone());
    let resumed = |spec: &Spec| spec.resumes.as_ref().map(|resumes| resumes.parent.clone());
    let sealed = holder.outcome().and_then(|outcome| outcome.digests.get(Part::Prompt.name()).cloned());
    let prompt_digest = sealed.or_else(|| holder.record.open(Part::Prompt).and_then(sha256_of).ok());
    let has_same_prompt = prompt_digest
        .is_some_and(|digest| digest == sha256_hex(plan.asked.as_bytes()) || Some(digest) == plan.former_digest);
    if saved == plan.request && has_same_prompt && resumed(holder.spec()) == resumed(&plan.spec) {
        return Ok(Done::Reused(holder.id().clone()));
    }
    Err(err!(KeyConflict, "this key already started {}, with another request", holder.alias())
        .hint("Repeat that request exactly, or use a new key.")
        .detail("alias", holder.alias())
        .detail("runId", holder.id().as_str()))
}

fn lock_chain(Plan { spec, store, .. }: &Plan) -> Result<Option<Chain>> {
    let Some(resumes) = &spec.resumes else { return Ok(None) };
    let chain = store.lock_chain(&resumes.first)?;
    if *chain.last().id() != resumes.previous {
        return Err(err!(RunActive, "{} resumed this run at the same moment", chain.last().alias())
            .hint(chain.last().command("snapshot")));
    }
    if spec.worktree().is_some() && !spec.workspace.is_dir() {
        let gone = err!(WorktreeMissing, "the run's worktree, {}, is gone", spec.workspace.display());
        if chain.runs.iter().all(|run| run.changes().is_none_or(|changes| changes.file_count == 0)) {
            return Err(gone.hint("It changed nothing. Start a new run."));
        }
        return Err(gone
            .hint(format!("Its changes are kept: {}", chain.author().command("apply")))
            .hint("Then start a new run."));
    }
    Ok(Some(chain))
}

fn create_scratch(plan: &Plan, stops: &mut Stops) -> Result<ScratchGuard> {
    let scratch = &plan.spec.scratch;
    let created = scratch::create(scratch, &plan.spec.id).and_then(|guard| {
        publish(plan, &plan.first_launch().engine)?;
        stops.listen_at(&scratch.control()).map(|()| guard)
    });
    created.map_err(|cause| {
        err!(ChildLaunchFailed, "cannot create {} and {}: {cause}", scratch.root.display(), scratch.temp.display())
            .hint("Set XDG_CACHE_HOME and TMPDIR to folders that you can write to.")
    })
}
