//! The process that runs a workflow. It lives only while there is work to do: at a gate it exits, and approval
//! starts another, which replays the journal.

use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::call::{Call, Tally};
use super::dispatch::Dispatcher;
use super::journal::{self, Event};
use super::shim::{Message, Op, Shim, Start, with_hints};
use super::{Script, Stage, Workflow, WorkflowId};
use crate::config::Config;
use crate::env_vars::DELEGATE_WORKFLOW_NO_DAEMON;
use crate::error::{Code, Context, Result};
use crate::host::Host;
use crate::store::Store;
use crate::supervisor;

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

/// Asks a driver to exit, if it can be reached and has said who it is.
pub fn stop(workflow: &Workflow) {
    let Stage::Running { pid: Some(pid) } = workflow.stage else { return };
    // The number means another process in another pid namespace, so it is checked against what it should be running.
    let is_driver = supervisor::arguments_of(pid).last() == Some(&workflow.settings.wf_id.to_string());
    if is_driver && let Some(pid) = Pid::from_raw(pid) {
        let _ = rustix::process::kill_process(pid, Signal::TERM);
    }
}

/// The whole life of a driver process.
pub fn serve(args: &[std::ffi::OsString]) -> ExitCode {
    supervisor::leave_the_caller();
    let serve = || {
        let [root, id] = args else { return None };
        let store = Store::open(Path::new(root)).ok()?;
        let mut workflow = Workflow::open(&store, &WorkflowId::parse(id.to_str()?).ok()?).ok()?;
        let stage = supervisor::runtime().ok()?.block_on(drive(&store, &mut workflow));
        let stage = stage.unwrap_or_else(|error| Stage::Failed { error: with_hints(error), traceback: String::new() });
        let last = match &stage {
            Stage::Succeeded => Some(Event::WorkflowFinished { result: workflow.result().unwrap_or_default() }),
            Stage::Failed { error, .. } => Some(Event::WorkflowFailed { error: error.clone() }),
            Stage::Killed => Some(Event::WorkflowKilled),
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
    let host = Host::current()?;
    let config = Config::load(&host)?;
    let dispatcher = &Dispatcher::new(store, workflow.settings.clone(), workflow.journal()?, &config);
    dispatcher.note("", Event::WorkflowStarted)?;
    let entries = workflow.entries();
    let mut tally = Tally::new(workflow.settings.budget_total, journal::started(&entries));
    let still_live = journal::runs(&entries).filter_map(|id| store.load(id)).filter(|run| run.record.is_supervised());
    let mut inherited: FuturesUnordered<_> = still_live.map(|stored| dispatcher.make_room_for(stored)).collect();
    let (script, args) = (workflow.script()?, workflow.args()?);
    let item_threads = config.settings.workflows.item_threads.get();
    let start = Start { args: &args, item_threads, ..Start::new(&script) }.knowing(&config);
    let mut shim = Shim::spawn(&start, &workflow.settings.workspace, workflow.output(), &host).await?;

    let (mut calls, mut ending) = (FuturesUnordered::new(), None);
    // However it ends, the agents that are running finish first, unless it is killed.
    while ending.is_none() || (!calls.is_empty() && (ending != Some(Stage::Killed) || dispatcher.launching.get() > 0)) {
        dispatcher.is_winding_down.update(|was| was || ending.is_some());
        let message = tokio::select! {
            // When a whole tree is stopped, Python's death and our runs' must not pass for failures.
            biased;
            _ = terminate.recv() => {
                ending = Some(Stage::Killed);
                shim.kill_with_children();
                continue;
            }
            Some(()) = inherited.next() => continue,
            Some((id, reply)) = calls.next() => {
                workflow.restore_if_deleted(store, &script, &args, &mut dispatcher.journal.borrow_mut())?;
                if let Some(reply) = Result::transpose(reply).filter(|_| ending.is_none()) {
                    shim.reply(id, reply).await;
                }
                continue;
            }
            message = shim.next(), if ending.is_none() => message,
            () = tokio::time::sleep(Duration::from_millis(10)), if ending == Some(Stage::Killed) => continue,
        };
        // A signal that was sent to both of us may not have been passed on yet.
        if message.is_err() && tokio::time::timeout(Duration::from_millis(50), terminate.recv()).await.is_ok() {
            ending = Some(Stage::Killed);
            continue;
        }
        let Message { id, op } = message.unwrap_or_else(|error| Message {
            id: 0,
            op: Op::Fail { message: with_hints(error), traceback: String::new() },
        });
        match op {
            Op::Agent { scope, call } => {
                let admitted = Call::parse(&call, &config).and_then(|call| {
                    let key = tally.key(&scope, &call);
                    tally.spend(&key).map(|()| (key, call))
                });
                match admitted {
                    Ok((key, call)) => calls.push(async move { (id, dispatcher.call(key, call, scope).await) }),
                    Err(error) => shim.reply(id, Err(error)).await,
                }
            }
            Op::Note { scope, kind, text } => {
                dispatcher.note(&tally.key(&scope, &(kind, &text)), kind.event(text))?;
                shim.reply(id, Ok(Value::Null)).await;
            }
            Op::Budget => shim.reply(id, Ok(json!(tally.budget()))).await,
            Op::Load { name, beside } => {
                shim.reply(id, Script::nested(&name, &beside, &host).map(|script| json!(script))).await
            }
            Op::Approved { scope } => {
                let approved = journal::approved(&entries, &Tally::gate_key(&scope));
                if approved.is_some() {
                    tally.pass_over(journal::calls_within(&entries, &scope));
                }
                shim.reply(id, Ok(json!(approved.map(|result| json!({"result": result}))))).await;
            }
            Op::Gate { scope, child, result } => {
                let key = Tally::gate_key(&scope);
                dispatcher.note(&key, Event::Gate { child: child.clone(), result: result.clone() })?;
                ending = Some(Stage::Paused { gate_key: key, gate_child: child, gate_result: result });
            }
            Op::Return { value } => ending = Some(workflow.set_result(&value).map(|()| Stage::Succeeded)?),
            Op::Fail { message, traceback } => ending = Some(Stage::Failed { error: message, traceback }),
        }
    }
    Ok(ending.unwrap_or(Stage::Killed))
}
