//! Turns a call into runs: it adopts those that an earlier driver started, and starts the rest within the caps.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use futures_util::future::OptionFuture;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::Settings;
use super::call::{Call, is_mistake};
use super::journal::{Event, Journal};
use crate::config::Config;
use crate::error::{Code, Context, Error, Result};
use crate::plan::{Request, auto};
use crate::store::{FailureKind, Run, Store, Stored};
use crate::supervisor::{self, Finished};

/// Cancelling the run that we are in can reach our runs before it reaches us. The script must not go on meanwhile.
const CANCEL_GRACE: Duration = Duration::from_secs(3);

pub struct Dispatcher<'a> {
    store: &'a Store,
    settings: Settings,
    pub journal: RefCell<Journal>,
    everyone: Semaphore,
    engines: HashMap<String, Semaphore>,
    /// No further run starts.
    pub is_winding_down: Cell<bool>,
    /// Runs that may have a supervisor and no record yet, which whoever kills us could not find.
    pub launching: Cell<usize>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(store: &'a Store, settings: Settings, journal: Journal, config: &Config) -> Self {
        let limits = &config.settings.workflows;
        let permits = |count: NonZeroU32| Semaphore::new(count.get() as usize);
        Self {
            store,
            settings,
            journal: RefCell::new(journal),
            everyone: permits(limits.item_threads),
            engines: limits.engine_caps.iter().map(|(engine, &cap)| (engine.clone(), permits(cap))).collect(),
            is_winding_down: Cell::new(false),
            launching: Cell::new(0),
        }
    }

    pub fn note(&self, key: &str, event: Event) -> Result<()> {
        self.journal.borrow_mut().append_once(key, event).context(Code::InvalidRunRegistry, "cannot write the journal")
    }

    /// Counts a run of an earlier driver against the caps until it ends, whenever the script gets to its call.
    pub fn make_room_for(&self, stored: Stored) -> impl Future<Output = ()> {
        let permits =
            (self.engines.get(&stored.run.spec().engine).map(Semaphore::try_acquire), self.everyone.try_acquire());
        async move {
            outcome_of(stored).await;
            drop(permits);
        }
    }

    /// The value for the script, which is null if the call failed. `None` if it is left for a later run of the script.
    pub async fn call(&self, key: String, call: Call, scope: String) -> Result<Option<Value>> {
        if let Some(result) = self.journal.borrow().result(&key) {
            return Ok(Some(result.clone()));
        }
        let Call { label, phase, engine, mode, .. } = &call;
        let (label, phase, engine) = (|| label.clone(), phase.clone(), engine.clone());
        self.note(&key, Event::AgentStarted { scope: scope.clone(), label: label(), phase, engine, mode: *mode })?;
        let (mut answer, mut problems) = (None, Vec::new());
        for (index, request) in call.requests(&self.settings).enumerate() {
            match self.run(&key, index, request, &call).await {
                Ok(None) => return Ok(None),
                Ok(Some(finished)) => {
                    let is_cancelled = failed_as(&finished.run, FailureKind::Cancelled);
                    answer = value_of(finished).map_err(|problem| problems.push(problem)).ok();
                    // Whoever cancels a run does not want the next engine to take it up.
                    if answer.is_some() || is_cancelled {
                        break;
                    }
                }
                Err(error) if is_mistake(&error) => {
                    self.note(&key, Event::AgentRefused { label: label(), error: error.message.clone() })?;
                    return Err(error);
                }
                Err(error) => problems.push(format!("{}: {}", error.code, error.message)),
            }
        }
        let error = answer.is_none().then(|| problems.join("; "));
        let result = answer.unwrap_or_default();
        self.note(&key, Event::AgentFinished { scope, label: label(), result: result.clone(), error })?;
        Ok(Some(result))
    }

    async fn run(&self, key: &str, index: usize, request: Request, call: &Call) -> Result<Option<Finished>> {
        for life in 0.. {
            let launch_key = format!("{}/{key}/{index}/{life}", self.settings.wf_id);
            // Adopting plans nothing, so it works even if the config has changed or the harness has gone.
            let earlier = self.store.key_holder(&launch_key).and_then(|id| self.store.load(&id));
            let (finished, is_adopted) = if let Some(stored) = earlier {
                (self.follow(key, call, stored).await?, true)
            } else {
                let keyed =
                    Request { key: Some(launch_key), workflow_agent_key: Some(key.to_owned()), ..request.clone() };
                let request = auto::resolve(keyed, supervisor::enclosing_run)?;
                let _engine_permit =
                    OptionFuture::from(self.engines.get(&request.engine).map(Semaphore::acquire)).await;
                let _permit = self.everyone.acquire().await;
                let Some((stored, reused)) = self.launch(&request).await? else { break };
                (self.follow(key, call, stored).await?, reused)
            };
            if !is_adopted && self.settings.parent_run_id.is_some() && failed_as(&finished.run, FailureKind::Cancelled)
            {
                tokio::time::sleep(CANCEL_GRACE).await;
            }
            // A run that was cut off along with a driver never gave its answer, so it has another go.
            let was_cut_off = [FailureKind::Cancelled, FailureKind::Lost].map(|kind| failed_as(&finished.run, kind));
            if !(was_cut_off.contains(&true) && (is_adopted || self.is_winding_down.get())) {
                return Ok(Some(finished));
            }
        }
        Ok(None)
    }

    /// The run, and whether its key had already started it. `None` if nothing more may start.
    async fn launch(&self, request: &Request) -> Result<Option<(Stored, bool)>> {
        if self.is_winding_down.get() {
            return Ok(None);
        }
        let (plan, _) = supervisor::plan_launch(request)?;
        if plan.spec.parent() != self.settings.parent_run_id.as_ref() {
            // We have outlived the run that we were in, and its limits would hold no longer.
            self.is_winding_down.set(true);
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM);
            return Ok(None);
        }
        self.launching.update(|count| count + 1);
        let launched = supervisor::launch(&plan, std::future::pending(), drop).await;
        self.launching.update(|count| count - 1);
        let (run, reused) = launched.map(|launched| (launched.finished.run, launched.reused))?;
        let gone = || Error::new(Code::InvalidRunRegistry, format!("the record of {} has gone", run.manifest.alias));
        Ok(Some((Store::open(&plan.spec.store_root)?.load(run.id()).ok_or_else(gone)?, reused)))
    }

    async fn follow(&self, key: &str, call: &Call, stored: Stored) -> Result<Finished> {
        let run = &stored.run;
        let (run_id, alias, engine) = (run.id().clone(), run.manifest.alias.clone(), run.spec().engine.clone());
        self.note(key, Event::AgentChild { run_id, alias, engine, label: call.label.clone() })?;
        Ok(outcome_of(stored).await)
    }
}

async fn outcome_of(mut stored: Stored) -> Finished {
    loop {
        supervisor::ended(&stored).await;
        // If an agent deleted the record, the lock has only moved to the one written in its place.
        stored = stored.reread();
        if !stored.record.is_supervised() {
            return supervisor::as_it_stands(stored);
        }
    }
}

fn failed_as(run: &Run, kind: FailureKind) -> bool {
    run.failure().is_some_and(|failure| failure.kind == kind)
}

fn value_of(Finished { run, answer }: Finished) -> Result<Value, String> {
    let alias = &run.manifest.alias;
    match run.failure() {
        Some(failure) => Err(format!("{alias}: {}", failure.error.message)),
        None if run.outcome().is_none() => Err(format!("the record of {alias} is damaged")),
        None if run.spec().structured => serde_json::from_str(&answer).map_err(|cause| format!("{alias}: {cause}")),
        None => Ok(Value::String(answer)),
    }
}
