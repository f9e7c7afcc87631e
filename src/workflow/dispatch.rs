//! Turns a call into a run: it adopts one that an earlier driver started, or has the scheduler start one.

use std::cell::{Cell, RefCell};

use super::call::{Call, is_mistake};
use crate::config::Config;
use crate::core::Project;
use crate::core::{Scheduler, Slot, check_launch, plan_launch};
use crate::model::{Failure, PoolScope, Steer};
use crate::model::{FailureKind, engine_and_model};
use crate::numbers::quote_long;
use crate::plan::{Request, auto};
use crate::prelude::*;
use crate::run::{Finished, Launched, ended};
use crate::store::journal::{Journal, JournalEvent};
use crate::store::{Run, Store, WorkflowSettings};
use crate::text::gist;
use crate::threads::{blocking, concurrently};

/// Cancelling the run that we are in can reach our runs before it reaches us. The script must not go on meanwhile.
const CANCEL_GRACE: Duration = Duration::from_secs(3);
/// How often a steer looks whether the calls that it is for have their runs.
const START_INTERVAL: Duration = Duration::from_millis(20);

pub struct Dispatcher<'a> {
    store: &'a Store,
    settings: WorkflowSettings,
    pub journal: RefCell<Journal>,
    pub scheduler: Scheduler,
    /// Runs that may have a supervisor and no record yet, which whoever kills us could not find.
    pub launching: Cell<usize>,
    /// By key.
    under_way: RefCell<BTreeMap<String, UnderWay>>,
}

/// A call's label, and its run once it has one.
type UnderWay = (Option<String>, Option<Run>);

impl<'a> Dispatcher<'a> {
    pub fn new(store: &'a Store, settings: WorkflowSettings, journal: Journal, config: &Config) -> Self {
        let limits = &config.settings.workflows;

        let scheduler = Scheduler::new(limits.item_threads.get() as usize, &limits.engine_caps);
        Self {
            store,
            settings,
            journal: RefCell::new(journal),
            scheduler,
            launching: Cell::new(0),
            under_way: RefCell::default(),
        }
    }

    pub fn note(&self, key: &str, event: JournalEvent) -> Result<()> {
        self.journal.borrow_mut().append_once(key, event)
    }

    /// Counts a run of an earlier driver against the caps until it ends, whenever the script gets to its call.
    pub fn make_room_for(&self, run: Run) -> impl Future<Output = ()> {
        let slot = self.scheduler.adopt(&run);
        async move { drop((ended(&run.record).await, slot)) }
    }

    /// The value for the script, which is null if the call failed. `None` if it is left for a later run of the script.
    pub async fn call(&self, key: String, call: Call, scope: String) -> Result<Option<Value>> {
        if let Some(result) = self.journal.borrow().result(&key) {
            return Ok(Some(result.clone()));
        }
        self.under_way.borrow_mut().insert(key.clone(), (call.label.clone(), None));
        let value = self.answer(&key, &call, scope).await;
        self.under_way.borrow_mut().remove(&key);
        value
    }

    /// Tells the agent of each call with this label. Gives whether there was one. A replay tells nobody again.
    pub async fn steer(&self, key: String, label: String, steer: Steer) -> Result<Option<Value>> {
        let done = JournalEvent::Steered { label: label.clone(), message: gist(&steer.text, 200) };
        if self.journal.borrow().has(&key, &done) {
            return Ok(Some(true.into()));
        }
        let runs = loop {
            tokio::time::sleep(START_INTERVAL).await;
            let calls = self.under_way.borrow();
            let named = calls.values().filter(|(own, _)| own.as_ref() == Some(&label));
            if let Some(runs) = named.map(|(_, run)| run.clone()).collect::<Option<Vec<Run>>>() {
                break runs;
            }
        };
        let project = Project::open(Some(&self.settings.workspace))?;
        let send = move || {
            let sent = concurrently(&runs, |run| project.steer(&run.clone().into(), &steer.text, steer.now));
            let has_ended = |error: &Error| matches!(error.code, Code::RunAlreadyTerminal | Code::SteerFailed);
            sent.into_iter().filter(|sent| !sent.as_ref().is_err_and(has_ended)).collect::<Result<Vec<_>>>()
        };
        let sent = blocking(send).await?;
        if !sent.is_empty() {
            self.note(&key, done)?;
        }
        Ok(Some((!sent.is_empty()).into()))
    }

    async fn answer(&self, key: &str, call: &Call, scope: String) -> Result<Option<Value>> {
        let Call { label, phase, engine, mode, .. } = call;
        let (label, phase, engine) = (|| label.clone(), phase.clone(), engine.clone());
        let started = JournalEvent::AgentStarted { scope: scope.clone(), label: label(), phase, engine, mode: *mode };
        self.note(key, started)?;
        let (mut answer, mut problems) = (None, Vec::new());
        let requests = call.requests(&self.settings);
        // Format 1 gave each engine of a list a run of its own, and its workflows must find those again.
        let is_one_run = self.settings.format_version > 1;
        // The first engine that can start leads the run, and the later ones are its alternatives.
        for index in 0..requests.len() {
            let remaining = if is_one_run { &requests[index..] } else { &requests[index..=index] };
            match self.run(key, index, remaining, call).await {
                Ok(None) => return Ok(None),
                Ok(Some(finished)) => {
                    // Not journalled, so that a resume with a larger cap makes the call again.
                    if let Some(error) = workflows_cap(&finished.run) {
                        return Err(error.clone().with_code(Code::BudgetExceeded));
                    }
                    let is_cancelled = failed_as(&finished.run, FailureKind::Cancelled);
                    answer = value_of(finished).map_err(|problem| problems.push(problem)).ok();
                    if is_one_run || answer.is_some() || is_cancelled {
                        break;
                    }
                }
                Err(error) if is_mistake(&error) => {
                    self.note(key, JournalEvent::AgentRefused { label: label(), error: error.message.clone() })?;
                    return Err(error);
                }
                Err(error) => problems.push(format!("{}: {}", error.code, error.message)),
            }
        }
        let error = answer.is_none().then(|| problems.join("; "));
        let result = answer.unwrap_or_default();
        self.note(key, JournalEvent::AgentFinished { scope, label: label(), result: result.clone(), error })?;
        Ok(Some(result))
    }

    async fn run(&self, key: &str, index: usize, requests: &[Request], call: &Call) -> Result<Option<Finished>> {
        for life in 0.. {
            let launch_key = format!("{}/{key}/{index}/{life}", self.settings.wf_id);
            // Adopting plans nothing, so it works even if the config has changed or the harness has gone.
            let (finished, is_adopted) = if let Some(earlier) = self.store.key_holder(&launch_key, None)? {
                (self.follow(key, call, &earlier).await?, true)
            } else {
                let first = requests[0].clone().with_defaults_from(*self.settings.project_defaults.clone(), false)?;
                let mut request = with_alternatives(first, &requests[1..])?;
                (request.options.key, request.options.workflow_agent_key) = (Some(launch_key), Some(key.to_owned()));
                let Some((launched, _slot)) = self.launch(&request).await? else { break };
                (self.follow(key, call, &launched.finished.run).await?, launched.reused)
            };
            let is_cancelled = failed_as(&finished.run, FailureKind::Cancelled);
            if is_cancelled && !is_adopted && self.settings.parent_run_id.is_some() {
                tokio::time::sleep(CANCEL_GRACE).await;
            }
            // A run that was cut off along with a driver never gave its answer, so it has another go.
            let was_cut_off =
                is_cancelled || workflows_cap(&finished.run).is_some() || failed_as(&finished.run, FailureKind::Lost);
            if !(was_cut_off && (is_adopted || self.scheduler.is_closed())) {
                return Ok(Some(finished));
            }
        }
        Ok(None)
    }

    /// `None` if nothing more may start.
    async fn launch(&self, request: &Request) -> Result<Option<(Launched, Slot<'_>)>> {
        let fallbacks = request.options.fallback.iter().map(|entry| engine_and_model(entry).0);
        let listed = [request].into_iter().chain(&request.alternatives).map(|request| &*request.engine);
        let engines: Vec<&str> = listed.chain(fallbacks).collect();
        let is_counted = Cell::new(false);
        let plan = || {
            let plan = plan_launch(request)?;
            if plan.spec.parent() != self.settings.parent_run_id.as_ref() {
                // We have outlived the run that we were in, and its limits would hold no longer.
                self.scheduler.close();
                let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM);
                return Err(err!(CancelledByUser, "the run that started the workflow has ended"));
            }
            is_counted.set(true);
            self.launching.update(|count| count + 1);
            Ok(plan)
        };
        let started = self.scheduler.start(&engines, plan).await;
        self.launching.update(|count| count - usize::from(is_counted.get()));
        match started {
            Ok(Some((started, slot))) => Ok(Some((started.attend(std::future::pending(), drop).await?, slot))),
            Err(error) if error.code != Code::CancelledByUser => Err(error),
            _ => Ok(None),
        }
    }

    async fn follow(&self, key: &str, call: &Call, run: &Run) -> Result<Finished> {
        let (run_id, alias, engine) = (run.id().clone(), run.alias().to_owned(), run.engine().name.clone());
        self.note(key, JournalEvent::AgentChild { run_id, alias, engine, label: call.label.clone() })?;
        self.under_way.borrow_mut().entry(key.to_owned()).or_default().1 = Some(run.clone());
        Ok(Finished::read(ended(&run.record).await?))
    }
}

/// An engine of `later` that could not take over, such as one that is not installed, is passed over.
fn with_alternatives(request: Request, later: &[Request]) -> Result<Request> {
    let mut request = auto::resolve(request)?;
    for alternative in later.iter().cloned().flat_map(auto::resolve) {
        request.alternatives.push(alternative);
        if check_launch(&request).is_err() {
            request.alternatives.pop();
        }
    }
    Ok(request)
}

/// The error of a run that the cap of the whole workflow stopped.
fn workflows_cap(run: &Run) -> Option<&Error> {
    let error = &run.failure()?.error;
    (*error.diagnostics.get(Failure::CAP_OF)? == json!(PoolScope::Workflow)).then_some(error)
}

fn failed_as(run: &Run, kind: FailureKind) -> bool {
    run.failure().is_some_and(|failure| failure.kind == kind)
}

fn value_of(Finished { run, answer }: Finished) -> Result<Value, String> {
    let alias = run.alias();
    match run.failure() {
        Some(last) => {
            let earlier =
                run.state.iter().flat_map(|state| &state.attempts).filter_map(|attempt| attempt.failure.as_ref());
            let mut causes: Vec<&str> = earlier.chain([last]).map(|failure| failure.error.message.as_str()).collect();
            causes.dedup();
            Err(format!("{alias}: {}", causes.join("; ")))
        }
        None if run.outcome().is_none() => Err(format!("the record of {alias} is damaged")),
        None if run.spec().structured => {
            json::from_str(&quote_long(&answer)).map_err(|cause| format!("{alias}: {cause}"))
        }
        None => Ok(Value::String(answer)),
    }
}
