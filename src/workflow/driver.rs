//! The process that runs a workflow. It lives only while there is work to do: at a gate it exits, and approval
//! starts another, which replays the journal.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;

use super::call::{Call, Tally, is_mistake};
use super::journal::{self, Event, Journal};
use super::shim::{Message, Op, Shim, Start};
use super::{Script, Settings, Stage, Workflow, WorkflowId};
use crate::config::Config;
use crate::env_vars::DELEGATE_WORKFLOW_NO_DAEMON;
use crate::error::{Code, Context, Error, Result};
use crate::host::Host;
use crate::plan::{Request, auto};
use crate::store::{FailureKind, Store};
use crate::supervisor::{self, Finished};

/// The first argument of a driver process. The store's root and the workflow's id follow.
pub const ENTRY_WORD: &str = "__workflow";

/// Starts a driver, which takes the lock with it as its stdin, so that there is no moment in which nobody has it.
pub fn start(store: &Store, workflow: &mut Workflow, lock: File) -> Result<()> {
    workflow.set_stage(Stage::Running { pid: None })?;
    let spawn = || {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(ENTRY_WORD).arg(store.root()).arg(workflow.settings.wf_id.to_string());
        command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    let mut driver = spawn().context(Code::WorkflowExecutionFailed, "cannot start the workflow")?;
    if std::env::var_os(DELEGATE_WORKFLOW_NO_DAEMON).is_some_and(|value| !value.is_empty() && value != "0") {
        let _ = driver.wait();
    }
    Ok(())
}

/// Asks a driver to exit. False if it cannot be reached, or has not yet said who it is.
pub fn stop(workflow: &Workflow) -> bool {
    let Stage::Running { pid: Some(pid) } = workflow.stage else { return false };
    // The number means another process in another pid namespace, so it is checked against what it should be running.
    let is_driver = supervisor::arguments_of(pid).last() == Some(&workflow.settings.wf_id.to_string());
    is_driver && Pid::from_raw(pid).is_some_and(|pid| rustix::process::kill_process(pid, Signal::TERM).is_ok())
}

/// The whole life of a driver process.
pub fn serve(args: &[std::ffi::OsString]) -> ExitCode {
    supervisor::leave_the_caller();
    let serve = || {
        let [root, id] = args else { return None };
        let store = Store::open(Path::new(root)).ok()?;
        let mut workflow = Workflow::open(&store, &WorkflowId::parse(id.to_str()?).ok()?).ok()?;
        let stage = supervisor::runtime().ok()?.block_on(drive(&store, &mut workflow));
        let stage = stage.unwrap_or_else(|error| Stage::Failed { error: error.message, traceback: String::new() });
        let last = match &stage {
            Stage::Succeeded => Some(Event::WorkflowFinished),
            Stage::Failed { error, .. } => Some(Event::WorkflowFailed { error: error.clone() }),
            _ => None,
        };
        // The status is what counts.
        let _ = last.map(|event| workflow.journal().map(|mut journal| journal.append("", event)));
        workflow.set_stage(stage).ok()
    };
    serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn drive(store: &Store, workflow: &mut Workflow) -> Result<Stage> {
    let mut terminate =
        signal(SignalKind::terminate()).context(Code::WorkflowExecutionFailed, "cannot listen for signals")?;
    workflow.set_stage(Stage::Running { pid: Some(rustix::process::getpid().as_raw_pid()) })?;
    let (host, settings) = (Host::current()?, &workflow.settings);
    let config = Config::load(&host)?;
    let limits = &config.settings.workflows;
    let permits = |count: std::num::NonZeroU32| Semaphore::new(count.get() as usize);
    let driver = Driver {
        store,
        settings,
        journal: RefCell::new(workflow.journal()?),
        everyone: permits(limits.item_threads),
        engines: limits.engine_caps.iter().map(|(engine, &cap)| (engine.clone(), permits(cap))).collect(),
        is_winding_down: Cell::new(false),
        launching: Cell::new(0),
    };
    driver.note("", Event::WorkflowStarted)?;
    let mut tally = Tally::new(settings.budget_total, journal::started(&workflow.entries()));
    let (script, args) = (workflow.script()?, workflow.args()?);
    let start = Start { args: &args, item_threads: limits.item_threads.get(), ..Start::new(&script) };
    let mut shim = Shim::spawn(&start, &settings.workspace, workflow.output(), &host).await?;

    let (mut calls, mut ending) = (FuturesUnordered::new(), None);
    // However it ends, the agents that are running finish first, unless it is killed.
    while ending.is_none() || (!calls.is_empty() && (ending != Some(Stage::Killed) || driver.launching.get() > 0)) {
        driver.is_winding_down.set(ending.is_some());
        let message = tokio::select! {
            message = shim.next(), if ending.is_none() => message,
            Some((id, reply)) = calls.next() => {
                match reply {
                    Ok(None) => {}
                    reply if ending.is_none() => shim.reply(id, reply.map(Option::unwrap_or_default)).await,
                    _ => {}
                }
                continue;
            }
            _ = terminate.recv() => {
                ending = Some(Stage::Killed);
                continue;
            }
            () = tokio::time::sleep(std::time::Duration::from_millis(10)), if ending == Some(Stage::Killed) => continue,
        };
        let Message { id, op } = message.unwrap_or_else(|error| Message {
            id: 0,
            op: Op::Fail { message: error.message, traceback: String::new() },
        });
        match op {
            Op::Agent { scope, call } => {
                let admitted = Call::parse(&call, &config).and_then(|call| {
                    let key = tally.key(&scope, &call);
                    tally.spend(&key).map(|()| (key, call))
                });
                let driver = &driver;
                calls.push(async move { (id, async { driver.call(admitted?, scope).await }.await) });
            }
            Op::Note { scope, kind, text } => {
                driver.note(&tally.key(&scope, &(kind, &text)), kind.event(text))?;
                shim.reply(id, Ok(Value::Null)).await;
            }
            Op::Budget => shim.reply(id, Ok(json!(tally.budget()))).await,
            Op::Load { name, beside } => {
                shim.reply(id, Script::nested(&name, &beside, &host).map(|script| json!(script))).await
            }
            Op::Gate { scope, child, result } => {
                let key = tally.key(&scope, &"gate");
                if driver.journal.borrow().has(&key, &Event::GateApproved) {
                    shim.reply(id, Ok(Value::Null)).await;
                } else {
                    driver.note(&key, Event::Gate { child: child.clone(), result: result.clone() })?;
                    ending = Some(Stage::Paused { gate_key: key, gate_child: child, gate_result: result });
                }
            }
            Op::Return { value } => ending = Some(workflow.set_result(&value).map(|()| Stage::Succeeded)?),
            Op::Fail { message, traceback } => ending = Some(Stage::Failed { error: message, traceback }),
        }
    }
    Ok(ending.unwrap_or(Stage::Killed))
}

struct Driver<'a> {
    store: &'a Store,
    settings: &'a Settings,
    journal: RefCell<Journal>,
    everyone: Semaphore,
    engines: HashMap<String, Semaphore>,
    /// No further run starts.
    is_winding_down: Cell<bool>,
    /// Runs that may have a supervisor and no record yet, which whoever kills us could not find.
    launching: Cell<usize>,
}

impl Driver<'_> {
    fn note(&self, key: &str, event: Event) -> Result<()> {
        let mut journal = self.journal.borrow_mut();
        let may_repeat = key.is_empty() || matches!(event, Event::AgentChild { .. });
        (if may_repeat { journal.append(key, event) } else { journal.append_once(key, event) })
            .context(Code::InvalidRunRegistry, "cannot write the journal")
    }

    /// The value for the script, which is null if the call failed. `None` if it is left for a later run of the script.
    async fn call(&self, (key, call): (String, Call), scope: String) -> Result<Option<Value>> {
        if let Some(result) = self.journal.borrow().result(&key) {
            return Ok(Some(result.clone()));
        }
        let Call { label, phase, engine, mode, .. } = &call;
        self.note(
            &key,
            Event::AgentStarted {
                scope,
                label: label.clone(),
                phase: phase.clone(),
                engine: engine.clone(),
                mode: *mode,
            },
        )?;
        let mut outcome = Err("no engine is given".to_owned());
        for (index, request) in call.requests(self.settings).enumerate() {
            outcome = match self.run(&key, index, request).await {
                Ok(None) => return Ok(None),
                Ok(Some(Finished { run, answer })) => match run.failure() {
                    Some(failure) => Err(format!("{}: {}", run.manifest.alias, failure.error.message)),
                    None if run.outcome().is_none() => Err(format!("the record of {} is damaged", run.manifest.alias)),
                    None if run.spec().structured => serde_json::from_str(&answer).map_err(|cause| cause.to_string()),
                    None => Ok(Value::String(answer)),
                },
                Err(error) if is_mistake(&error) => return Err(error),
                Err(error) => Err(error.message),
            };
            if outcome.is_ok() {
                break;
            }
        }
        let result = outcome.clone().unwrap_or_default();
        self.note(&key, Event::AgentFinished { label: label.clone(), result: result.clone(), error: outcome.err() })?;
        Ok(Some(result))
    }

    async fn run(&self, key: &str, index: usize, request: Request) -> Result<Option<Finished>> {
        let request = auto::resolve(request)?;
        let _engine_permit =
            futures_util::future::OptionFuture::from(self.engines.get(&request.engine).map(Semaphore::acquire)).await;
        let _permit = self.everyone.acquire().await;
        for life in 0.. {
            if self.is_winding_down.get() {
                break;
            }
            let launch_key = format!("{}/{key}/{index}/{life}", self.settings.wf_id);
            let (plan, _) = supervisor::plan_launch(&Request {
                key: Some(launch_key),
                workflow_agent_key: Some(key.to_owned()),
                ..request.clone()
            })?;
            self.launching.update(|count| count + 1);
            let launched = supervisor::launch(&plan, std::future::pending(), drop).await;
            self.launching.update(|count| count - 1);
            let (run, reused) = launched.map(|launched| (launched.finished.run, launched.reused))?;
            // A run that was cut off along with an earlier driver never gave its answer, so it has another go.
            if reused
                && run
                    .failure()
                    .is_some_and(|failure| matches!(failure.kind, FailureKind::Cancelled | FailureKind::Lost))
            {
                continue;
            }
            if !reused {
                self.note(key, Event::AgentChild { run_id: run.id().clone(), alias: run.manifest.alias.clone() })?;
            }
            let gone =
                || Error::new(Code::InvalidRunRegistry, format!("the record of {} has gone", run.manifest.alias));
            supervisor::ended(&self.store.load(run.id()).ok_or_else(gone)?).await;
            return Ok(Some(supervisor::as_it_stands(self.store.load(run.id()).ok_or_else(gone)?)));
        }
        Ok(None)
    }
}
