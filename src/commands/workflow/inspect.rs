//! The workflow commands that only read.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::{Named, SCHEMA, Session, find};
use crate::cli::{EventsArgs, WorkflowWhich};
use crate::error::{Code, Error, Result};
use crate::host::Host;
use crate::output::{BAD, CAUTION, FAINT, Format, GOOD, PLAIN, Page, Reply, STRONG, Time, View, table};
use crate::text::gist;
use crate::workflow::journal::{self, Entry, Event};
use crate::workflow::{Budget, Script, Settings, Stage, Workflow};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Standing {
    #[serde(flatten)]
    settings: Settings,
    #[serde(flatten)]
    stage: Stage,
    budget: Budget,
    calls: Calls,
    phase: Option<String>,
    last_seq: u64,
    journal_path: PathBuf,
    script_path: PathBuf,
    next_actions: Vec<String>,
}

#[derive(Serialize)]
struct Calls {
    started: usize,
    succeeded: usize,
    failed: usize,
    unfinished: usize,
}

impl Standing {
    fn new(workflow: &Workflow) -> Self {
        let (entries, id) = (workflow.entries(), &workflow.settings.wf_id);
        let finished = |failed: bool| {
            entries
                .iter()
                .filter(|entry| matches!(&entry.event, Event::AgentFinished { error, .. } if error.is_some() == failed))
                .count()
        };
        let (started, succeeded, failed) = (journal::started(&entries).len(), finished(false), finished(true));
        let verbs: &[&str] = match workflow.stage {
            Stage::Running { .. } => &["watch"],
            Stage::Paused { .. } => &["approve", "kill"],
            Stage::Succeeded => &["result"],
            Stage::Failed { .. } | Stage::Killed | Stage::Stalled => &["events", "run --resume"],
        };
        Self {
            settings: workflow.settings.clone(),
            stage: workflow.stage.clone(),
            budget: Budget::new(workflow.settings.budget_total, started),
            calls: Calls { started, succeeded, failed, unfinished: started.saturating_sub(succeeded + failed) },
            phase: entries
                .iter()
                .rev()
                .find_map(|entry| if let Event::Phase { phase } = &entry.event { Some(phase.clone()) } else { None }),
            last_seq: entries.last().map_or(0, |entry| entry.seq),
            journal_path: workflow.journal_path(),
            script_path: workflow.script_path(),
            next_actions: verbs.iter().map(|verb| format!("delegate workflow {verb} {id}")).collect(),
        }
    }

    fn style(&self) -> anstyle::Style {
        match self.stage {
            Stage::Succeeded => GOOD,
            Stage::Running { .. } | Stage::Paused { .. } => CAUTION,
            Stage::Failed { .. } | Stage::Killed | Stage::Stalled => BAD,
        }
    }

    fn calls_text(&self) -> String {
        let Calls { succeeded, failed, unfinished, .. } = self.calls;
        format!("{succeeded} succeeded, {failed} failed, {unfinished} unfinished")
    }
}

impl View for Standing {
    fn text(&self, page: &mut Page) {
        page.span(self.style(), format!("{}: {}\n", self.settings.wf_id, self.stage.word()))
            .field("calls", self.calls_text());
        self.phase.iter().for_each(|phase| _ = page.field("phase", phase));
        match &self.stage {
            Stage::Paused { gate_child, gate_result, .. } => page
                .field("gate", format!("after {gate_child}, which returned {}", gist(&gate_result.to_string(), 2000))),
            Stage::Failed { error, traceback } => page.block(traceback).field("error", error),
            _ => page,
        };
        self.next_actions.iter().for_each(|action| _ = page.note(FAINT, "next: ", action));
    }
}

pub fn status(session: &Session, which: &WorkflowWhich) -> Result<Reply> {
    Ok(session.presenter.reply(&Standing::new(&find(&session.store()?, which)?.0)))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Waited {
    schema: &'static str,
    #[serde(flatten)]
    named: Named,
    status: String,
    paused: bool,
    timed_out: bool,
    workflow: Standing,
}

pub fn wait(session: &Session, which: &WorkflowWhich, seconds: u64) -> Result<Reply> {
    let store = session.store()?;
    let (workflow, named) = find(&store, which)?;
    let (end, (done, ended)) = (workflow.end_of_driver(), std::sync::mpsc::channel::<()>());
    std::thread::spawn(move || {
        end();
        drop(done);
    });
    let _ = ended.recv_timeout(Duration::from_secs(seconds));
    let workflow = Workflow::open(&store, &named.wf_id)?;
    let (status, paused) = (workflow.stage.word(), matches!(workflow.stage, Stage::Paused { .. }));
    Ok(session.presenter.reply(&Waited {
        schema: SCHEMA,
        named,
        status,
        paused,
        timed_out: workflow.is_running(),
        workflow: Standing::new(&workflow),
    }))
}

impl View for Waited {
    fn text(&self, page: &mut Page) {
        self.workflow.text(page);
    }

    fn exit_code(&self) -> u8 {
        match self.workflow.stage {
            Stage::Succeeded | Stage::Paused { .. } => 0,
            Stage::Running { .. } => crate::commands::wait::TIMED_OUT,
            Stage::Failed { .. } | Stage::Killed | Stage::Stalled => 1,
        }
    }
}

#[derive(Serialize)]
struct Returned<'a> {
    schema: &'static str,
    #[serde(flatten)]
    named: Named,
    #[serde(flatten)]
    part: Part<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Part<'a> {
    Whole { result: &'a Value },
    Field { field: &'a str, value: &'a Value },
}

pub fn result(session: &Session, which: &WorkflowWhich, field: Option<&str>) -> Result<Reply> {
    let (workflow, named) = find(&session.store()?, which)?;
    let id = &named.wf_id;
    let refusal = match &workflow.stage {
        Stage::Succeeded => None,
        Stage::Failed { error, .. } => Some(Error::new(Code::WorkflowExecutionFailed, format!("{id} failed: {error}"))),
        stage => {
            Some(Error::new(Code::WorkflowResultMissing, format!("{id} is {}, so it has no result", stage.word())))
        }
    };
    if let Some(error) = refusal {
        return Err(Error { next_actions: Standing::new(&workflow).next_actions, ..error });
    }
    let result = workflow.result()?;
    let part = match (field, result.as_object()) {
        (None, _) => Part::Whole { result: &result },
        (Some(_), None) => {
            return Err(Error::new(Code::WorkflowResultNotObject, format!("the result of {id} is not an object"))
                .hint("Leave --field out."));
        }
        (Some(field), Some(fields)) => Part::Field {
            field,
            value: fields.get(field).ok_or_else(|| {
                let known: Vec<&String> = fields.keys().collect();
                Error::new(Code::WorkflowResultFieldMissing, format!("the result of {id} has no {field:?}"))
                    .hint(format!("It has: {}.", crate::text::some_of(&known, 20)))
            })?,
        },
    };
    Ok(session.presenter.reply(&Returned { schema: "delegate.workflow.v1", named, part }))
}

impl View for Returned<'_> {
    fn text(&self, page: &mut Page) {
        match self.part {
            Part::Field { value: Value::String(text), .. } => page.block(text),
            Part::Field { value, .. } | Part::Whole { result: value } => page.block(&format!("{value:#}")),
        };
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Events {
    schema: &'static str,
    #[serde(flatten)]
    named: Named,
    status: String,
    last_seq: u64,
    events: Vec<Entry>,
}

/// Under `--json`, watching gives one object at the end.
pub fn events(session: &Session, args: &EventsArgs, watch: bool) -> Result<Reply> {
    let store = session.store()?;
    let (mut workflow, named) = find(&store, &args.which)?;
    let mut last_seq = args.since;
    while watch && workflow.is_running() {
        let shown = if session.presenter.format == Format::Text { workflow.entries() } else { Vec::new() };
        for entry in shown.iter().filter(|entry| entry.seq > last_seq).collect::<Vec<_>>() {
            if !session.presenter.stream(entry) {
                return Ok(Reply::exit(0));
            }
            last_seq = entry.seq;
        }
        std::thread::sleep(WATCH_INTERVAL);
        workflow = Workflow::open(&store, &named.wf_id)?;
    }
    let events: Vec<Entry> = workflow.entries().into_iter().filter(|entry| entry.seq > last_seq).collect();
    let last_seq = events.last().map_or(last_seq, |entry| entry.seq);
    Ok(session.presenter.reply(&Events { schema: SCHEMA, named, status: workflow.stage.word(), last_seq, events }))
}

impl View for Events {
    fn text(&self, page: &mut Page) {
        self.events.iter().for_each(|entry| entry.text(page));
        page.note(FAINT, format!("{} is {}", self.named.wf_id, self.status), "");
    }
}

impl View for Entry {
    fn text(&self, page: &mut Page) {
        let name = |label: &Option<String>| label.clone().unwrap_or_else(|| "a call".to_owned());
        let (style, line) = match &self.event {
            Event::WorkflowStarted => (FAINT, "started".to_owned()),
            Event::Phase { phase } => (STRONG, format!("== {phase} ==")),
            Event::Log { message } => (PLAIN, message.clone()),
            Event::ItemFailed { message } => (BAD, message.clone()),
            Event::AgentStarted { label, engine, mode, .. } => {
                (PLAIN, format!("{}: asking {} ({mode})", name(label), engine.join(", then ")))
            }
            Event::AgentChild { alias, .. } => (FAINT, format!("started {alias}")),
            Event::AgentFinished { label, error: Some(error), .. } => (BAD, format!("{} failed: {error}", name(label))),
            Event::AgentFinished { label, result, .. } => (
                GOOD,
                format!(
                    "{}: {}",
                    name(label),
                    gist(&result.as_str().map_or_else(|| result.to_string(), str::to_owned), 100)
                ),
            ),
            Event::Gate { child, .. } => (CAUTION, format!("gate after {child}")),
            Event::GateApproved => (GOOD, "approved".to_owned()),
            Event::WorkflowFinished => (GOOD, "finished".to_owned()),
            Event::WorkflowFailed { error } => (BAD, format!("failed: {error}")),
            Event::WorkflowKilled => (BAD, "killed".to_owned()),
        };
        page.span(FAINT, format!("{:>4} ", self.seq)).span(style, line).span(PLAIN, "\n");
    }
}

#[derive(Serialize)]
struct Listing {
    schema: &'static str,
    workflows: Vec<Standing>,
    saved: Vec<String>,
}

pub fn list(session: &Session) -> Result<Reply> {
    let workflows = Workflow::all(&session.store()?).iter().map(Standing::new).collect();
    Ok(session.presenter.reply(&Listing { schema: SCHEMA, workflows, saved: Script::saved_names(&Host::current()?) }))
}

impl View for Listing {
    fn text(&self, page: &mut Page) {
        let row = |standing: &Standing| {
            let Settings { wf_id, name, created_at, .. } = &standing.settings;
            [
                (STRONG, wf_id.to_string()),
                (PLAIN, gist(name.as_deref().unwrap_or("-"), 30)),
                (standing.style(), standing.stage.word()),
                (PLAIN, Time(*created_at).ago()),
                (PLAIN, standing.calls_text()),
            ]
        };
        if self.workflows.is_empty() {
            page.note(FAINT, "no workflows in this workspace", "");
        } else {
            table(page, ["WORKFLOW", "NAME", "STATUS", "STARTED", "CALLS"], self.workflows.iter().map(row).collect());
        }
        if !self.saved.is_empty() {
            page.field("saved", self.saved.join(", "));
        }
    }
}
