//! The append-only account of launches and refusals, and each tree's budget of runs.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Manifest, RunId, Store, section};
use crate::config::Limits;
use crate::error::{Code, Error, Result};
use crate::plan::{Mode, Request, Spec};
use crate::sandbox::Sandbox;
use crate::text::sha256_hex;

const SECTION: &str = "ledger";
const FILE: &str = "ledger.jsonl";
const BUDGET_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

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

/// Adds one JSON line to a locked file, on a line of its own even if a crash left the last one unfinished.
pub fn append_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    let mut last = [b'\n'];
    file.metadata()?.len().checked_sub(1).map_or(Ok(()), |end| file.read_exact_at(&mut last, end))?;
    let start: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
    file.write_all(&[start, &serde_json::to_vec(value)?, b"\n"].concat())
}

/// Takes one run from the budget of a nested run's tree. The budget is a file that grows by a byte for each.
pub fn spend_budget(spec: &Spec) -> Result<()> {
    if spec.tree.parent.is_none() {
        return Ok(());
    }
    let (path, limit) = (&spec.tree.budget, spec.tree.limits.max_descendants);
    let io =
        |cause| Error::new(Code::InvalidRunRegistry, format!("cannot count launches in {}: {cause}", path.display()));
    let mut spent = lock_budget(path).map_err(io)?;
    if spent.metadata().map_err(io)?.len() >= u64::from(limit) {
        return Err(Error::new(
            Code::BudgetExceeded,
            format!("this tree of runs has used all {limit} of its launches"),
        )
        .hint("Do this task yourself. The limit is limits.maxDescendants, as it was when the first run started."));
    }
    spent.write_all(b".").map_err(io)
}

fn lock_budget(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent().filter(|_| !path.exists()) {
        fs::create_dir_all(folder)?;
        // Nothing marks the end of a tree, so each new one clears away those long unused.
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        for old in fs::read_dir(folder)?.flatten().filter(|entry| age(entry) > Some(BUDGET_LIFE)) {
            let _ = fs::remove_file(old.path());
        }
    }
    let file = File::options().create(true).append(true).open(path)?;
    file.lock().map(|()| file)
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
