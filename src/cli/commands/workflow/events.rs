//! `workflow events` and `workflow watch`.

use super::{Named, WhichWorkflow, find};
use crate::cli::prelude::*;
use crate::store::Workflow;
use crate::store::journal::{JournalEntry, JournalEvent};

#[derive(Debug, Args)]
pub struct EventsArgs {
    #[command(flatten)]
    pub which: WhichWorkflow,
    /// Only the entries after this one
    #[arg(long, value_name = "SEQ", default_value = "0", value_parser = crate::numbers::whole::<u64>)]
    pub since: u64,
}

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.workflow-command.v1", rename_all = "camelCase")]
struct Events {
    #[serde(flatten)]
    named: Named,
    status: String,
    last_seq: u64,
    events: Vec<JournalEntry>,
    #[serde(skip)]
    failed_calls: usize,
}

/// Under `--json`, watching gives one object at the end.
pub fn run(app: &App, args: &EventsArgs, watch: bool) -> Result<Reply> {
    let store = app.project()?.store;
    let (mut workflow, named) = find(&store, &args.which)?;
    let mut last_seq = args.since;
    while watch && workflow.is_running() {
        let shown = if app.presenter.format == Format::Text { workflow.entries() } else { Vec::new() };
        for entry in shown.iter().filter(|entry| entry.seq > last_seq).collect::<Vec<_>>() {
            if !app.presenter.stream(entry) {
                return Ok(Reply::exit(0));
            }
            last_seq = entry.seq;
        }
        std::thread::sleep(WATCH_INTERVAL);
        workflow = Workflow::open(&app.project()?.store, &named.wf_id)?;
    }
    let mut events = workflow.entries();
    let has_failed = |entry: &&JournalEntry| matches!(entry.event, JournalEvent::AgentFinished { error: Some(_), .. });
    let failed_calls = events.iter().filter(has_failed).count();
    events.retain(|entry| entry.seq > last_seq);
    let last_seq = events.last().map_or(last_seq, |entry| entry.seq);
    Ok(app.presenter.reply(&Events { named, status: workflow.status.word(), last_seq, events, failed_calls }))
}

impl View for Events {
    fn text(&self, page: &mut Page) {
        self.events.iter().for_each(|entry| entry.text(page));
        let failed = format!("; {} failed", count(self.failed_calls, "call"));
        let calls = if self.failed_calls > 0 { &failed } else { "" };
        page.note(FAINT, format!("{}: {}{calls}", self.named.wf_id, self.status), "");
    }
}

impl View for JournalEntry {
    fn text(&self, page: &mut Page) {
        let name = |label: &Option<String>| label.clone().unwrap_or_else(|| "a call".to_owned());
        let (style, line) = match &self.event {
            JournalEvent::WorkflowStarted => (FAINT, "started".to_owned()),
            JournalEvent::Phase { phase } => (STRONG, format!("== {phase} ==")),
            JournalEvent::Log { message } => (PLAIN, message.clone()),
            JournalEvent::ItemFailed { message } => (BAD, message.clone()),
            JournalEvent::AgentStarted { label, engine, mode, .. } => {
                (PLAIN, format!("{}: asking {} ({mode})", name(label), engine.join(", then ")))
            }
            JournalEvent::Steered { label, message } => (PLAIN, format!("{label} is told: {message}")),
            JournalEvent::AgentChild { alias, .. } => (FAINT, format!("started {alias}")),
            JournalEvent::AgentRefused { label, error }
            | JournalEvent::AgentFinished { label, error: Some(error), .. } => {
                (BAD, format!("{} failed: {error}", name(label)))
            }
            JournalEvent::AgentFinished { label, result, .. } => {
                let answer = result.as_str().map_or_else(|| result.to_string(), str::to_owned);
                (GOOD, format!("{}: {}", name(label), gist(&answer, 100)))
            }
            JournalEvent::Gate { child, .. } => (CAUTION, format!("gate after {child}")),
            JournalEvent::GateApproved => (GOOD, "approved".to_owned()),
            JournalEvent::WorkflowFinished { .. } => (GOOD, "finished".to_owned()),
            JournalEvent::WorkflowFailed { error } => (BAD, format!("failed: {error}")),
            JournalEvent::WorkflowKilled => (BAD, "killed".to_owned()),
        };
        page.span(FAINT, format!("{:>4} ", self.seq)).span(style, line).span(PLAIN, "\n");
    }
}
