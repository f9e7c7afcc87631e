//! The append-only account of launches and refusals.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Manifest, RunId, Store, append_line, section};
use crate::config::Limits;
use crate::error::{Code, Error};
use crate::plan::{Mode, Request};
use crate::sandbox::Sandbox;
use crate::text::sha256_hex;

const SECTION: &str = "ledger";
const FILE: &str = "ledger.jsonl";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub at: Timestamp,
    pub engine: String,
    pub mode: Mode,
    pub parent_run_id: Option<RunId>,
    /// SHA-256. The prompt itself is never here.
    pub prompt_digest: String,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Launch { run_id: RunId, alias: String, root_run_id: RunId, granted: Grant },
    Refusal { error: Code, message: String },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub depth: u32,
    pub read_only: bool,
    pub sandbox: Sandbox,
    pub workspace: PathBuf,
    pub writable: Vec<PathBuf>,
    pub deadline: Option<Timestamp>,
    #[serde(flatten)]
    pub limits: Limits,
}

pub fn note_launch(manifest: &Manifest, request: &Request) -> io::Result<()> {
    let Manifest { spec, alias, .. } = manifest;
    let granted = Grant {
        depth: spec.tree.depth,
        read_only: spec.read_only,
        sandbox: spec.sandbox,
        workspace: spec.workspace.clone(),
        writable: spec.writable.clone(),
        deadline: spec.tree.deadline,
        limits: spec.tree.limits.clone(),
    };
    let event =
        Event::Launch { run_id: spec.id.clone(), alias: alias.clone(), root_run_id: spec.tree.root.clone(), granted };
    append(&spec.store_root, request, spec.parent(), event)
}

/// Notes `error` if it is a limit's refusal, and passes it on.
pub fn note_refusal(root: &Path, request: &Request, parent: Option<&RunId>, error: Error) -> Error {
    if matches!(error.code, Code::DepthExceeded | Code::BudgetExceeded | Code::EscalationRefused) {
        // The refusal stands whether or not it can be noted.
        let _ =
            append(root, request, parent, Event::Refusal { error: error.code.clone(), message: error.message.clone() });
    }
    error
}

fn append(root: &Path, request: &Request, parent: Option<&RunId>, event: Event) -> io::Result<()> {
    let prompt_digest = sha256_hex(request.prompt.as_bytes());
    let entry = Entry {
        at: Timestamp::now(),
        engine: request.engine.clone(),
        mode: request.mode,
        parent_run_id: parent.cloned(),
        prompt_digest,
        event,
    };
    append_line(&mut section(root, SECTION)?.lock(FILE)?, &entry)
}

impl Store {
    /// Oldest first. A line that a crash left unfinished is skipped.
    pub fn ledger(&self) -> impl Iterator<Item = Entry> {
        let file = self.existing_section(SECTION).and_then(|ledger| ledger.open_file(FILE).ok());
        file.into_iter()
            .flat_map(|file| BufReader::new(file).split(b'\n'))
            .map_while(io::Result::ok)
            .filter_map(|line| serde_json::from_slice(&line).ok())
    }
}
