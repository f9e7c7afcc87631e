//! Starting, approving and killing a workflow, from outside its driver.

use std::process::Stdio;
use std::time::Instant;

use rustix::process::{Pid, Signal};

use super::driver::ENTRY_WORD;
use super::shim::find_python;
use crate::core::{Project, cancel_runs};
use crate::env_vars::DELEGATE_WORKFLOW_NO_DAEMON;
use crate::lock;
use crate::prelude::*;
use crate::process::{self, block_on};
use crate::store::journal::JournalEvent;
use crate::store::{Resolved, Workflow, WorkflowId, WorkflowLock, WorkflowStatus};

const KILL_PATIENCE: Duration = Duration::from_secs(30);

/// Refuses, before anything is changed, if no driver can work here.
pub fn open_project(cwd: Option<&Path>) -> Result<Project> {
    let mut project = Project::open(cwd)?;
    find_python(&project.host)?;
    if let Some(parent) = &project.parent {
        // A script is any code at all, so it must run as the agent's commands do.
        if parent.spec.read_only || (parent.is_confined() && !parent.engine.sandbox.is_ours()) {
            return Err(err!(
                EscalationRefused,
                "a read-only run, or one in its harness's own sandbox, cannot start a workflow"
            )
            .hint("Start the runs yourself: `delegate ENGINE,ENGINE safe PROMPT` starts several at once."));
        }
        // That is where its runs will be recorded.
        project.store = parent.store.clone().unwrap_or(project.store);
    }
    Ok(project)
}

/// Starts a driver, which takes the lock with it as its stdin, so that there is no moment in which nobody has it.
pub fn start(Project { store, parent, .. }: &Project, workflow: &mut Workflow, lock: WorkflowLock) -> Result<()> {
    workflow.settings.parent_run_id = parent.as_ref().map(|parent| parent.spec.id.clone());
    let log = workflow.driver_log().map_err(|cause| store.unusable(cause))?;
    workflow.set_status(WorkflowStatus::Running { pid: None })?;
    let spawn = || {
        let (lock, mut command) = (lock, process::own_command(ENTRY_WORD)?);
        command.arg(&store.checkout.root).arg(workflow.settings.wf_id.to_string());
        command.stdin(lock.driver).stdout(Stdio::null()).stderr(log).spawn()
    };
    let mut driver = spawn().context(Code::WorkflowExecutionFailed, "cannot start the workflow")?;
    if std::env::var_os(DELEGATE_WORKFLOW_NO_DAEMON).is_some_and(|value| !value.is_empty() && value != "0") {
        let _ = driver.wait();
    }
    Ok(())
}

/// Asks a driver to exit, if it can be reached and has said who it is.
fn stop(workflow: &Workflow) {
    let WorkflowStatus::Running { pid: Some(pid) } = workflow.status else { return };
    // The number means another process in another pid namespace, so it is checked against what it should be running.
    let is_driver = process::arguments(pid).last() == Some(&workflow.settings.wf_id.to_string());
    if is_driver && let Some(pid) = Pid::from_raw(pid) {
        let _ = rustix::process::kill_process(pid, Signal::TERM);
    }
}

/// Lets a paused workflow through its gate. It is then ready to [`start`].
pub fn approve(project: &Project, id: &WorkflowId) -> Result<(Workflow, WorkflowLock)> {
    let not_gated = |word: &str| {
        err!(WorkflowNotGated, "{id} is {word}, not paused at a gate").hint(format!("delegate workflow status {id}"))
    };
    let (workflow, lock) = Workflow::lock(&project.store, id)
        .map_err(|error| if error.code == Code::WorkflowLocked { not_gated("running") } else { error })?;
    let WorkflowStatus::Paused { gate_key, .. } = &workflow.status else {
        return Err(not_gated(&workflow.status.word()));
    };
    workflow.journal()?.append(gate_key, JournalEvent::GateApproved)?;
    Ok((workflow, lock))
}

/// Also gives the aliases of the runs that it cancelled.
pub fn kill(project: &Project, id: &WorkflowId) -> Result<(Workflow, Vec<String>)> {
    // A driver that has only just started has no pid yet, so it is asked until it has gone.
    let (began, notice) = (Instant::now(), lock::announce_wait(format!("the driver of {id} to exit")));
    let (mut workflow, _lock) = loop {
        match Workflow::lock(&project.store, id) {
            Err(error) if error.code == Code::WorkflowLocked && began.elapsed() < KILL_PATIENCE => {
                stop(&Workflow::open(&project.store, id)?);
                std::thread::sleep(Duration::from_millis(10));
            }
            locked => break locked?,
        }
    };
    drop(notice);
    let members = project.store.resolve_group(&id.to_string()).unwrap_or_default();
    let mut runs = members.into_iter().map(Resolved::from).collect();
    project.add_live_descendants(&mut runs)?;
    runs.retain(|resolved| resolved.run.is_live);
    let cancelled = block_on(cancel_runs(runs))?.into_iter().map(|resolved| resolved.handle).collect();
    if !workflow.status.is_finished() {
        workflow.journal()?.append("", JournalEvent::WorkflowKilled)?;
        workflow.set_status(WorkflowStatus::Killed)?;
    }
    Ok((workflow, cancelled))
}
