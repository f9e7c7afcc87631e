//! The workflow commands that only read.

use std::collections::HashMap;

use super::{Named, RECORD_SCHEMA, SCHEMA, WhichWorkflow, find};
use crate::cli::prelude::*;
use crate::model::RunId;
use crate::process::block_on;
use crate::store::journal::{self, JournalEntry, JournalEvent};
use crate::store::workflow::{JOURNAL, OUTPUT, RESULT, SCRIPT};
use crate::store::{Workflow, WorkflowId, WorkflowStatus};
use crate::workflow::{Budget, Script};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StatusView {
    /// About the workflow, as the Python tool has it: `status` exits 0 either way.
    ok: bool,
    schema: &'static str,
    wf_id: WorkflowId,
    name: Option<String>,
    created_at: Time,
    updated_at: Time,
    workspace: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_run_id: Option<RunId>,
    args: Value,
    #[serde(flatten)]
    status: WorkflowStatus,
    budget: Budget,
    calls: Calls,
    phase: Option<String>,
    last_seq: u64,
    last_event: Option<JournalEntry>,
    journal_path: PathBuf,
    result_path: PathBuf,
    output_path: PathBuf,
    script_path: PathBuf,
    script_sha256: Option<String>,
    source_script: PathBuf,
    next_actions: Vec<String>,
}

#[derive(Serialize)]
struct Calls {
    started: usize,
    succeeded: usize,
    failed: usize,
    unfinished: usize,
}

impl StatusView {
    fn new(workflow: &Workflow) -> Self {
        let (entries, settings, id) = (workflow.entries(), &workflow.settings, &workflow.settings.wf_id);
        // By key, as a call that was refused may go through on a later run.
        let (mut verdicts, mut phase) = (HashMap::new(), None);
        for JournalEntry { key, event, .. } in &entries {
            match event {
                JournalEvent::AgentFinished { error, .. } => _ = verdicts.insert(key, error.is_none()),
                JournalEvent::AgentRefused { .. } => _ = verdicts.insert(key, false),
                JournalEvent::Phase { phase: latest } => phase = Some(latest.clone()),
                _ => {}
            }
        }
        let succeeded = verdicts.values().filter(|succeeded| **succeeded).count();
        let (started, failed) = (journal::started(&entries).len(), verdicts.len() - succeeded);
        let verbs: &[&str] = match workflow.status {
            WorkflowStatus::Running { .. } => &["watch"],
            WorkflowStatus::Paused { .. } => &["approve", "kill"],
            WorkflowStatus::Succeeded => &["result"],
            _ => &["events", "run --resume"],
        };
        Self {
            ok: !workflow.status.has_failed(),
            schema: RECORD_SCHEMA,
            wf_id: id.clone(),
            name: settings.name.clone(),
            created_at: Time(settings.created_at),
            updated_at: Time(entries.last().map_or(settings.created_at, |entry| entry.at)),
            workspace: settings.workspace.clone(),
            parent_run_id: settings.parent_run_id.clone(),
            args: workflow.args().unwrap_or_default(),
            status: workflow.status.clone(),
            budget: Budget::new(settings.budget_total, started),
            calls: Calls { started, succeeded, failed, unfinished: started.saturating_sub(succeeded + failed) },
            phase,
            last_seq: entries.last().map_or(0, |entry| entry.seq),
            journal_path: workflow.folder().join(JOURNAL),
            last_event: entries.last().cloned(),
            result_path: workflow.folder().join(RESULT),
            output_path: workflow.folder().join(OUTPUT),
            script_path: workflow.folder().join(SCRIPT),
            script_sha256: workflow.script_digest(),
            source_script: settings.source_script.clone(),
            next_actions: verbs.iter().map(|verb| format!("delegate workflow {verb} {id}")).collect(),
        }
    }

    fn style(&self) -> anstyle::Style {
        match self.status {
            WorkflowStatus::Succeeded => GOOD,
            WorkflowStatus::Running { .. } | WorkflowStatus::Paused { .. } => CAUTION,
            WorkflowStatus::Failed { .. } | WorkflowStatus::Killed | WorkflowStatus::Stalled { .. } => BAD,
        }
    }

    fn calls_text(&self) -> String {
        let Calls { succeeded, failed, unfinished, .. } = self.calls;
        format!("{succeeded} succeeded, {failed} failed, {unfinished} unfinished")
    }
}

impl View for StatusView {
    fn is_ok(&self) -> bool {
        self.ok
    }

    fn text(&self, page: &mut Page) {
        page.span(self.style(), format!("{}: {}\n", self.wf_id, self.status.word())).field("calls", self.calls_text());
        self.phase.iter().for_each(|phase| _ = page.field("phase", phase));
        match &self.status {
            WorkflowStatus::Paused { gate_child, gate_result, .. } => page
                .field("gate", format!("after {gate_child}, which returned {}", gist(&gate_result.to_string(), 2000))),
            WorkflowStatus::Failed { error, traceback } => page.block(traceback).field("error", error),
            WorkflowStatus::Stalled { error: Some(crash) } => page.field("crashed", crash),
            _ => page,
        };
        if self.output_path.metadata().is_ok_and(|output| output.len() > 0) {
            page.field("printed", self.output_path.display());
        }
        self.next_actions.iter().for_each(|action| _ = page.note(FAINT, "next: ", action));
    }
}

pub fn status(app: &App, which: &WhichWorkflow) -> Result<Reply> {
    Ok(app.presenter.reply(&StatusView::new(&find(&app.project()?.store, which)?.0)))
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.workflow-command.v1", rename_all = "camelCase")]
struct Waited {
    #[serde(flatten)]
    named: Named,
    status: String,
    paused: bool,
    timed_out: bool,
    workflow: StatusView,
}

pub fn wait(app: &App, which: &WhichWorkflow, seconds: u64) -> Result<Reply> {
    let store = app.project()?.store;
    let (workflow, named) = find(&store, which)?;
    // Past a century, the timer's own arithmetic could overflow.
    let patience = Duration::from_secs(seconds.min(1 << 32));
    block_on(async { tokio::time::timeout(patience, workflow.end_of_driver()).await.unwrap_or(Ok(())) })?;
    // Opened again, which migrates a workflow of format 1 that has just ended.
    let workflow = Workflow::open(&app.project()?.store, &named.wf_id)?;
    let (status, paused) = (workflow.status.word(), matches!(workflow.status, WorkflowStatus::Paused { .. }));
    let (timed_out, workflow) = (workflow.is_running(), StatusView::new(&workflow));
    Ok(app.presenter.reply(&Waited { named, status, paused, timed_out, workflow }))
}

impl View for Waited {
    fn text(&self, page: &mut Page) {
        self.workflow.text(page);
    }

    fn exit_code(&self) -> u8 {
        if self.timed_out { crate::cli::commands::wait::TIMED_OUT } else { u8::from(!self.workflow.ok) }
    }
}

#[derive(Serialize)]
struct Returned<'a> {
    schema: &'static str,
    #[serde(flatten)]
    named: Named,
    #[serde(flatten)]
    part: ResultPart<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ResultPart<'a> {
    Whole { result: &'a Value },
    Field { field: &'a str, value: &'a Value },
}

pub fn result(app: &App, which: &WhichWorkflow, field: Option<&str>) -> Result<Reply> {
    let none_yet = |error: &Error| which.id.is_none() && error.code == Code::WorkflowNotFound;
    let (workflow, named) = find(&app.project()?.store, which)
        .map_err(|error| if none_yet(&error) { error.with_code(Code::WorkflowResultMissing) } else { error })?;
    let id = &named.wf_id;
    let refusal = match &workflow.status {
        WorkflowStatus::Failed { error, traceback } => {
            err!(WorkflowExecutionFailed, "{id} failed: {error}").detail("traceback", traceback.as_str())
        }
        status => err!(WorkflowResultMissing, "{id} is {}, so it has no result", status.word()),
    };
    if workflow.status != WorkflowStatus::Succeeded {
        let next_actions = StatusView::new(&workflow).next_actions;
        return Err(refusal.detail("wfId", id.to_string()).with_hints(next_actions));
    }
    let result = workflow.result()?;
    let part = match (field, result.as_object()) {
        (None, _) => ResultPart::Whole { result: &result },
        (Some(_), None) => {
            return Err(err!(WorkflowResultNotObject, "the result of {id} is not an object").hint("Leave --field out."));
        }
        (Some(field), Some(fields)) => ResultPart::Field {
            field,
            value: fields.get(field).ok_or_else(|| {
                let known: Vec<&String> = fields.keys().collect();
                err!(WorkflowResultFieldMissing, "the result of {id} has no {field:?}")
                    .hint(format!("It has: {}.", crate::text::some_of(&known, 20)))
            })?,
        },
    };
    Ok(app.presenter.reply(&Returned { schema: if field.is_some() { SCHEMA } else { RECORD_SCHEMA }, named, part }))
}

impl View for Returned<'_> {
    fn text(&self, page: &mut Page) {
        match self.part {
            ResultPart::Field { value: Value::String(text), .. } => page.block(text),
            ResultPart::Field { value, .. } | ResultPart::Whole { result: value } => {
                page.block(&crate::numbers::unquote_long(&format!("{value:#}")))
            }
        };
    }
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.workflow-command.v1")]
struct WorkflowList {
    workflows: Vec<StatusView>,
    saved: Vec<String>,
}

pub fn list(app: &App) -> Result<Reply> {
    let workflows = Workflow::all(&app.project()?.store).iter().map(StatusView::new).collect();
    Ok(app.presenter.reply(&WorkflowList { workflows, saved: Script::saved_names(&Host::current()?) }))
}

impl View for WorkflowList {
    fn text(&self, page: &mut Page) {
        let row = |view: &StatusView| {
            let StatusView { wf_id, name, created_at, .. } = view;
            [
                (STRONG, wf_id.to_string()),
                (PLAIN, gist(name.as_deref().unwrap_or("-"), 30)),
                (view.style(), view.status.word()),
                (PLAIN, created_at.ago()),
                (PLAIN, view.calls_text()),
            ]
        };
        if self.workflows.is_empty() {
            page.note(FAINT, "no workflows in this project", "");
        }
        table(page, ["WORKFLOW", "NAME", "STATUS", "STARTED", "CALLS"], self.workflows.iter().map(row).collect());
        if !self.saved.is_empty() {
            page.field("saved", self.saved.join(", "));
        }
    }
}
