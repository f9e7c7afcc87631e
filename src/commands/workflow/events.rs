//! `workflow events` and `workflow watch`.

use std::time::Duration;

use serde::Serialize;

use super::{Named, SCHEMA, Session, find};
use crate::cli::EventsArgs;
use crate::error::Result;
use crate::output::{BAD, CAUTION, FAINT, Format, GOOD, PLAIN, Page, Reply, STRONG, View};
use crate::text::{count, gist};
use crate::workflow::Workflow;
use crate::workflow::journal::{Entry, Event};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Events {
    schema: &'static str,
    #[serde(flatten)]
    named: Named,
    status: String,
    last_seq: u64,
    events: Vec<Entry>,
    #[serde(skip)]
    failed_calls: usize,
}

/// Under `--json`, watching gives one object at the end.
pub fn run(session: &Session, args: &EventsArgs, watch: bool) -> Result<Reply> {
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
    let mut events = workflow.entries();
    let has_failed = |entry: &&Entry| matches!(entry.event, Event::AgentFinished { error: Some(_), .. });
    let failed_calls = events.iter().filter(has_failed).count();
    events.retain(|entry| entry.seq > last_seq);
    let last_seq = events.last().map_or(last_seq, |entry| entry.seq);
    Ok(session.presenter.reply(&Events {
        schema: SCHEMA,
        named,
        status: workflow.stage.word(),
        last_seq,
        events,
        failed_calls,
    }))
}

impl View for Events {
    fn text(&self, page: &mut Page) {
        self.events.iter().for_each(|entry| entry.text(page));
        let calls = if self.failed_calls > 0 {
            format!("; {} failed", count(self.failed_calls, "call"))
        } else {
            String::new()
        };
        page.note(FAINT, format!("{}: {}{calls}", self.named.wf_id, self.status), "");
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
            Event::AgentRefused { label, error } | Event::AgentFinished { label, error: Some(error), .. } => {
                (BAD, format!("{} failed: {error}", name(label)))
            }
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
            Event::WorkflowFinished { .. } => (GOOD, "finished".to_owned()),
            Event::WorkflowFailed { error } => (BAD, format!("failed: {error}")),
            Event::WorkflowKilled => (BAD, "killed".to_owned()),
        };
        page.span(FAINT, format!("{:>4} ", self.seq)).span(style, line).span(PLAIN, "\n");
    }
}
