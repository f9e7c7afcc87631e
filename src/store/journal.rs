//! `journal.jsonl`: everything that a workflow has done, in order. It is only ever appended to.

use std::collections::{HashMap, HashSet};

use super::append_line;
use crate::model::{Mode, RunId};
use crate::prelude::*;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JournalEntry {
    pub seq: u64,
    pub at: Timestamp,
    /// What the call, note or gate is known by.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    #[serde(flatten)]
    pub event: JournalEvent,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum JournalEvent {
    WorkflowStarted,
    Phase {
        phase: String,
    },
    Log {
        message: String,
    },
    /// An exception that `parallel` or `pipeline` turned into `None`.
    ItemFailed {
        message: String,
    },
    AgentStarted {
        scope: String,
        label: Option<String>,
        phase: Option<String>,
        engine: Vec<String>,
        mode: Mode,
    },
    AgentChild {
        run_id: RunId,
        alias: String,
        engine: String,
        label: Option<String>,
    },
    Steered {
        label: String,
        message: String,
    },
    /// The call was a mistake, which was raised in the script.
    AgentRefused {
        label: Option<String>,
        error: String,
    },
    AgentFinished {
        scope: String,
        label: Option<String>,
        result: Value,
        error: Option<String>,
    },
    Gate {
        child: String,
        result: Value,
    },
    GateApproved,
    WorkflowFinished {
        result: Value,
    },
    WorkflowFailed {
        error: String,
    },
    WorkflowKilled,
}

/// The journal, for whoever holds the workflow's lock.
pub struct Journal {
    file: File,
    last_seq: u64,
    /// Each key with each kind of event that it has had, so that a replay writes nothing twice.
    written: HashSet<(String, std::mem::Discriminant<JournalEvent>)>,
    runs: HashSet<String>,
    results: HashMap<String, Value>,
}

impl Journal {
    pub(super) fn new(file: File, entries: Vec<JournalEntry>) -> Self {
        let mut journal =
            Self { file, last_seq: 0, written: HashSet::new(), runs: HashSet::new(), results: HashMap::new() };
        entries.into_iter().for_each(|entry| journal.remember(entry));
        journal
    }

    fn remember(&mut self, JournalEntry { seq, key, event, .. }: JournalEntry) {
        self.last_seq = seq;
        self.written.insert((key.clone(), std::mem::discriminant(&event)));
        match event {
            JournalEvent::AgentChild { run_id, .. } => _ = self.runs.insert(run_id.to_string()),
            JournalEvent::AgentFinished { result, .. } => _ = self.results.insert(key, result),
            _ => {}
        }
    }

    pub fn has(&self, key: &str, event: &JournalEvent) -> bool {
        match event {
            JournalEvent::AgentChild { run_id, .. } => self.runs.contains(run_id.as_str()),
            // A replay may bring another result to a gate, and the last is the one that gets approved.
            JournalEvent::Gate { .. } => false,
            _ => !key.is_empty() && self.written.contains(&(key.to_owned(), std::mem::discriminant(event))),
        }
    }

    pub fn result(&self, key: &str) -> Option<&Value> {
        self.results.get(key)
    }

    /// Not synced: were a power cut to lose an entry, the call's own record would give it again.
    pub fn append(&mut self, key: &str, event: JournalEvent) -> Result<()> {
        let at = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        let entry = JournalEntry { seq: self.last_seq.saturating_add(1), at, key: key.to_owned(), event };
        append_line(&mut self.file, &entry).context(Code::InvalidRunRegistry, "cannot write the journal")?;
        self.remember(entry);
        Ok(())
    }

    pub fn append_once(&mut self, key: &str, event: JournalEvent) -> Result<()> {
        if self.has(key, &event) { Ok(()) } else { self.append(key, event) }
    }
}

pub fn runs(entries: &[JournalEntry]) -> impl Iterator<Item = &RunId> {
    entries.iter().filter_map(|entry| {
        if let JournalEvent::AgentChild { run_id, .. } = &entry.event { Some(run_id) } else { None }
    })
}

/// The keys of the calls that have been started.
pub fn started(entries: &[JournalEntry]) -> HashSet<String> {
    let starts = entries.iter().filter(|entry| matches!(entry.event, JournalEvent::AgentStarted { .. }));
    starts.map(|entry| entry.key.clone()).collect()
}

/// How many calls were started in `scope` or below it.
pub fn calls_within(entries: &[JournalEntry], scope: &str) -> usize {
    let is_within = |entry: &&JournalEntry| matches!(&entry.event, JournalEvent::AgentStarted { scope: own, .. } if own.starts_with(scope));
    entries.iter().filter(is_within).count()
}

/// What a gate showed when it was approved.
pub fn approved<'a>(entries: &'a [JournalEntry], key: &str) -> Option<&'a Value> {
    let events = entries.iter().filter(|entry| entry.key == key).map(|entry| &entry.event);
    let mut before_approval = events.rev().skip_while(|event| !matches!(event, JournalEvent::GateApproved));
    before_approval.find_map(|event| if let JournalEvent::Gate { result, .. } = event { Some(result) } else { None })
}
