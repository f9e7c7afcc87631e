//! The process that runs a workflow. It lives only while there is work to do: at a gate it exits, and approval
//! starts another, which replays the journal.

use std::ffi::OsString;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::signal::unix::{SignalKind, signal};

use super::Script;
use super::call::{Call, CallCounter};
use super::dispatch::Dispatcher;
use super::shim::{Message, Op, Shim, Start, with_hints};
use crate::config::Config;
use crate::host::Host;
use crate::prelude::*;
use crate::process::{self, block_on};
use crate::store::journal::{self, JournalEvent};
use crate::store::{Store, Workflow, WorkflowId, WorkflowStatus};
use crate::{log, workspace};
use futures_util::FutureExt;

const MIRROR_INTERVAL: Duration = Duration::from_secs(1);
/// The first argument of a driver process. The checkout and the workflow's id follow.
pub const ENTRY_WORD: &str = "__workflow";

/// The whole life of a driver process. Its stderr is the workflow's `driver.log`.
pub fn serve(args: &[OsString]) -> Result<()> {
    process::leave_the_caller();
    log::name_fatal_signals();
    let [root, id] = args else {
        return Err(err!(UnexpectedArgument, "a driver needs a checkout and a workflow"));
    };
    let store = Store::find(&Host::current()?, &workspace::locate(Some(Path::new(root)))?)?;
    let mut workflow = Workflow::open(&store, &WorkflowId::parse(&id.to_string_lossy())?)?;
    let status = block_on(drive(&store, &mut workflow));
    let status =
        status.unwrap_or_else(|error| WorkflowStatus::Failed { error: with_hints(error), traceback: String::new() });
    let last = match &status {
        WorkflowStatus::Succeeded => {
            Some(JournalEvent::WorkflowFinished { result: workflow.result().unwrap_or_default() })
        }
        WorkflowStatus::Failed { error, .. } => Some(JournalEvent::WorkflowFailed { error: error.clone() }),
        WorkflowStatus::Killed => Some(JournalEvent::WorkflowKilled),
        _ => None,
    };
    // The status is what counts.
    if let (Some(event), Ok(mut journal)) = (last, workflow.journal()) {
        let _ = journal.append("", event);
    }
    workflow.set_status(status)
}

async fn drive(store: &Store, workflow: &mut Workflow) -> Result<WorkflowStatus> {
    let mut terminate =
        signal(SignalKind::terminate()).context(Code::WorkflowExecutionFailed, "cannot listen for signals")?;
    workflow.set_status(WorkflowStatus::Running { pid: Some(rustix::process::getpid().as_raw_pid()) })?;
    let host = Host::current()?;
    let config = Config::load(&host)?;
    let dispatcher = &Dispatcher::new(store, workflow.settings.clone(), workflow.journal()?, &config);
    dispatcher.note("", JournalEvent::WorkflowStarted)?;
    let entries = workflow.entries();
    let mut counter = CallCounter::new(workflow.settings.budget_total, journal::started(&entries));
    let still_live = journal::runs(&entries).filter_map(|id| store.load(id)).filter(|run| run.is_live);
    let mut inherited: FuturesUnordered<_> = still_live.map(|run| dispatcher.make_room_for(run)).collect();
    let script = Script { path: workflow.settings.source_script.clone(), source: workflow.script_source()? };
    let args = workflow.args()?;
    let item_threads = config.settings.workflows.item_threads.get();
    let mut start = Start { args: &args, item_threads, ..Start::new(&script) }.knowing(&config);
    // A script of format 1 could have keys of its own among its defaults.
    start.default_keys.take_if(|_| workflow.settings.format_version == 1);
    let mut shim = Shim::spawn(&start, &workflow.settings.workspace, workflow.output(), &host).await?;

    let (mut calls, mut ending) = (FuturesUnordered::new(), None);
    let mut mirror_ticks = tokio::time::interval(MIRROR_INTERVAL);
    // However it ends, the agents that are running finish first, unless it is killed.
    while ending.is_none()
        || (!calls.is_empty() && (ending != Some(WorkflowStatus::Killed) || dispatcher.launching.get() > 0))
    {
        if ending.is_some() {
            dispatcher.scheduler.close();
        }
        let message = tokio::select! {
            // When the run that we are in is stopped, Python's death and our runs' must not pass for failures.
            biased;
            _ = terminate.recv() => {
                ending = Some(WorkflowStatus::Killed);
                shim.kill_with_children();
                continue;
            }
            Some(()) = inherited.next() => continue,
            _ = mirror_ticks.tick() => {
                workflow.update_mirror();
                continue;
            }
            Some((id, reply)) = calls.next() => {

                if let Some(reply) = Result::transpose(reply).filter(|_| ending.is_none()) {
                    shim.reply(id, reply).await;
                }
                continue;
            }
            message = shim.next(), if ending.is_none() => message,
            () = tokio::time::sleep(Duration::from_millis(10)), if ending == Some(WorkflowStatus::Killed) => continue,
        };
        // A signal that was sent to both of us may not have been passed on yet.
        if message.is_err() && tokio::time::timeout(Duration::from_millis(50), terminate.recv()).await.is_ok() {
            ending = Some(WorkflowStatus::Killed);
            continue;
        }
        let Message { id, op } = message.unwrap_or_else(|error| Message {
            id: 0,
            op: Op::Fail { message: with_hints(error), traceback: String::new() },
        });
        match op {
            Op::Agent { scope, call, inherited } => {
                let parsed = Call::parse(call, &inherited, &workflow.settings, &config);
                if let Some(message) = parsed.as_ref().err().map(|error| &error.message) {
                    let refused = JournalEvent::AgentRefused { label: None, error: message.clone() };
                    dispatcher.note(&counter.key(&scope, message), refused)?;
                }
                let admitted = parsed.and_then(|call| {
                    let key = counter.key(&scope, &call);
                    counter.spend(&key).map(|()| (key, call))
                });
                match admitted {
                    Ok((key, call)) => {
                        calls.push(async move { (id, dispatcher.call(key, call, scope).await) }.boxed_local())
                    }
                    Err(error) => shim.reply(id, Err(error)).await,
                }
            }
            Op::Note { scope, kind, text } => {
                dispatcher.note(&counter.key(&scope, &(kind, &text)), kind.event(text))?;
                shim.reply(id, Ok(Value::Null)).await;
            }
            Op::Steer { scope, label, steer } => {
                let key = counter.key(&scope, &(&label, &steer));
                calls.push(async move { (id, dispatcher.steer(key, label, steer).await) }.boxed_local());
            }
            Op::Budget => shim.reply(id, Ok(json!(counter.budget()))).await,
            Op::Load { name, beside } => {
                shim.reply(id, Script::nested(&name, &beside, &host).map(|script| json!(script))).await
            }
            Op::Approved { scope } => {
                let approved = journal::approved(&entries, &CallCounter::gate_key(&scope));
                if approved.is_some() {
                    counter.pass_over(journal::calls_within(&entries, &scope));
                }
                shim.reply(id, Ok(json!(approved.map(|result| json!({"result": result}))))).await;
            }
            Op::Gate { scope, child, result } => {
                let key = CallCounter::gate_key(&scope);
                dispatcher.note(&key, JournalEvent::Gate { child: child.clone(), result: result.clone() })?;
                ending = Some(WorkflowStatus::Paused { gate_key: key, gate_child: child, gate_result: result });
            }
            Op::Return { value } => ending = Some(workflow.set_result(&value).map(|()| WorkflowStatus::Succeeded)?),
            Op::Fail { message, traceback } => ending = Some(WorkflowStatus::Failed { error: message, traceback }),
        }
    }
    Ok(ending.unwrap_or(WorkflowStatus::Killed))
}
