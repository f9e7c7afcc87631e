//! `.delegate/workflows/ID/`.

use std::fmt;
use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Script;
use super::journal::{self, Entry, Journal};
use crate::error::{Code, Context, Error, Result};
use crate::store::{self, Dir, Durability, FORMAT_VERSION, Release, RunId, Store};
use crate::text::{gist, sha256_hex};

const SECTION: &str = "workflows";
const STATUS: &str = "status.json";
const SCRIPT: &str = "script.py";
const ARGS: &str = "args.json";
const JOURNAL: &str = "journal.jsonl";
const RESULT: &str = "result.json";
const LOCK: &str = "workflow.lock";
const OUTPUT: &str = "output.log";

/// `wf_` and twelve hex digits. It is also the group of the workflow's runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkflowId(String);

impl WorkflowId {
    pub fn generate() -> Self {
        Self(format!("wf_{:012x}", fastrand::u64(..1 << 48)))
    }

    pub fn parse(text: &str) -> Result<Self> {
        if text
            .strip_prefix("wf_")
            .is_some_and(|hex| hex.len() == 12 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
        {
            return Ok(Self(text.to_owned()));
        }
        Err(Error::new(Code::InvalidWorkflowId, format!("{:?} is not a workflow's id", gist(text, 80)))
            .hint("`delegate workflow list` shows them."))
    }
}

impl fmt::Display for WorkflowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What a workflow was started with.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub wf_id: WorkflowId,
    pub name: Option<String>,
    pub created_at: Timestamp,
    pub workspace: PathBuf,
    pub source_script: PathBuf,
    pub budget_total: Option<usize>,
    pub auth_profile: Option<String>,
    /// The run that its latest driver was started in.
    pub parent_run_id: Option<RunId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Stage {
    Running {
        pid: Option<i32>,
    },
    Paused {
        gate_key: String,
        gate_child: String,
        gate_result: Value,
    },
    Succeeded,
    Failed {
        error: String,
        traceback: String,
    },
    Killed,
    /// Its process died. This is worked out on reading, and never stored.
    Stalled,
}

impl Stage {
    /// A failed or killed workflow can still be resumed, but nothing is waiting for that.
    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed { .. } | Self::Killed)
    }

    pub fn word(&self) -> String {
        serde_json::json!(self)["status"].as_str().unwrap_or_default().to_owned()
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Budget {
    pub total: Option<usize>,
    pub spent: usize,
    pub remaining: Option<usize>,
}

impl Budget {
    pub fn new(total: Option<usize>, spent: usize) -> Self {
        Self { total, spent, remaining: total.map(|total| total.saturating_sub(spent)) }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatusFile {
    format_version: u32,
    #[serde(flatten)]
    settings: Settings,
    #[serde(flatten)]
    stage: Stage,
}

pub struct Workflow {
    dir: Dir,
    pub settings: Settings,
    pub stage: Stage,
    /// The lock of a folder that its driver had to write again.
    new_lock: Option<File>,
}

impl Workflow {
    /// It is returned with its lock.
    pub fn create(store: &Store, settings: Settings, script: &Script, args: &Value) -> Result<(Self, File)> {
        let create = || {
            let dir = store::section(store.root(), SECTION)?.create_child(&settings.wf_id.0)?;
            let lock = dir.lock(LOCK)?;
            dir.replace(SCRIPT, script.source.as_bytes(), Durability::Synced)?;
            dir.replace(ARGS, args.to_string().as_bytes(), Durability::Synced)?;
            dir.create_file(JOURNAL)?;
            Ok((Self { dir, settings, stage: Stage::Running { pid: None }, new_lock: None }, lock))
        };
        create().map_err(|cause| store::unusable(store.root(), &cause))
    }

    /// An agent's `git clean -x` takes the folder away from under the driver, which still has all that was in it.
    pub(super) fn restore_if_deleted(
        &mut self,
        store: &Store,
        script: &Script,
        args: &Value,
        journal: &mut Journal,
    ) -> Result<()> {
        if self.folder().exists() {
            return Ok(());
        }
        let (Self { dir, .. }, lock) = Self::create(store, self.settings.clone(), script, args)?;
        (self.dir, self.new_lock) = (dir, Some(lock));
        self.dir
            .append_to(JOURNAL)
            .and_then(|file| journal.move_to(file))
            .map_err(|cause| store::unusable(store.root(), &cause))?;
        self.set_stage(self.stage.clone())
    }

    pub fn open(store: &Store, id: &WorkflowId) -> Result<Self> {
        let dir =
            store.existing_section(SECTION).and_then(|workflows| workflows.child(&id.0).ok()).ok_or_else(|| {
                Error::new(Code::WorkflowNotFound, format!("there is no workflow {id} in {}", store.root().display()))
                    .hint("`delegate workflow list` shows those that there are.")
            })?;
        let read = || io::Result::Ok(serde_json::from_slice::<StatusFile>(&dir.read(STATUS)?)?);
        let unreadable = format!("cannot read {id}, which may be damaged, or the Python tool's");
        let mut status = read().context(Code::InvalidRunRegistry, &unreadable)?;
        if status.format_version > FORMAT_VERSION {
            return Err(Error::new(Code::InvalidRunRegistry, format!("{id} needs a newer delegate")));
        }
        let lock =
            dir.open_file(LOCK).ok().filter(|lock| !matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
        if lock.is_some() && matches!(status.stage, Stage::Running { .. }) {
            // It may have ended properly since it was read.
            status = read().context(Code::InvalidRunRegistry, &unreadable)?;
            status.stage = if matches!(status.stage, Stage::Running { .. }) { Stage::Stalled } else { status.stage };
        }
        Ok(Self {
            dir,
            settings: Settings { wf_id: id.clone(), ..status.settings },
            stage: status.stage,
            new_lock: None,
        })
    }

    /// Newest first.
    pub fn all(store: &Store) -> Vec<Self> {
        let names = store.existing_section(SECTION).and_then(|workflows| workflows.names().ok()).unwrap_or_default();
        let mut all: Vec<Self> =
            names.iter().filter_map(|name| Self::open(store, &WorkflowId::parse(name).ok()?).ok()).collect();
        all.sort_by_key(|workflow| std::cmp::Reverse(workflow.settings.created_at));
        all
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running { .. })
    }

    /// The workflow as it stands once nothing else can change it, with the lock that makes it so.
    pub fn lock(store: &Store, id: &WorkflowId) -> Result<(Self, File)> {
        let locked = || {
            Error::new(Code::WorkflowLocked, format!("{id} is running")).hint(format!("delegate workflow wait {id}"))
        };
        let lock = Self::open(store, id)?
            .dir
            .open_file(LOCK)
            .context(Code::InvalidRunRegistry, format!("cannot lock {id}"))?;
        // A reader holds it for an instant, and so does a driver that has just written its last.
        while lock.try_lock().is_err() {
            if Self::open(store, id)?.is_running() {
                return Err(locked());
            }
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        let workflow = Self::open(store, id)?;
        Ok((Self { stage: if workflow.is_running() { Stage::Stalled } else { workflow.stage }, ..workflow }, lock))
    }

    pub fn end_of_driver(&self) -> Release {
        Release::of(self.dir.open_file(LOCK))
    }

    /// Only for the holder of its lock.
    pub fn set_stage(&mut self, stage: Stage) -> Result<()> {
        self.stage = stage;
        let status =
            StatusFile { format_version: FORMAT_VERSION, settings: self.settings.clone(), stage: self.stage.clone() };
        self.write(STATUS, &serde_json::json!(status))
    }

    pub(super) fn set_result(&self, result: &Value) -> Result<()> {
        self.write(RESULT, result)
    }

    fn write(&self, name: &str, value: &Value) -> Result<()> {
        self.dir
            .replace(name, value.to_string().as_bytes(), Durability::Synced)
            .context(Code::InvalidRunRegistry, format!("cannot write {name} of {}", self.settings.wf_id))
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.dir.read(name).context(Code::InvalidRunRegistry, format!("cannot read {name} of {}", self.settings.wf_id))
    }

    pub fn result(&self) -> Result<Value> {
        serde_json::from_slice(&self.read(RESULT)?).context(Code::WorkflowResultMissing, "the result is damaged")
    }

    pub fn args(&self) -> Result<Value> {
        serde_json::from_slice(&self.read(ARGS)?).context(Code::InvalidRunRegistry, "the arguments are damaged")
    }

    /// As it was when the workflow began.
    pub(super) fn script(&self) -> Result<Script> {
        Ok(Script {
            path: self.settings.source_script.clone(),
            source: String::from_utf8_lossy(&self.read(SCRIPT)?).into_owned(),
        })
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.dir.open_file(JOURNAL).map(journal::read).unwrap_or_default()
    }

    pub fn last_activity(&self) -> Timestamp {
        self.entries().last().map_or(self.settings.created_at, |entry| entry.at)
    }

    /// Only for the holder of its lock.
    pub fn journal(&self) -> Result<Journal> {
        Ok(Journal::new(
            self.dir.append_to(JOURNAL).context(Code::InvalidRunRegistry, "cannot open the journal")?,
            self.entries(),
        ))
    }

    /// For what the script prints.
    pub(super) fn output(&self) -> Option<File> {
        self.dir.append_to(OUTPUT).ok()
    }

    pub fn folder(&self) -> &std::path::Path {
        self.dir.path()
    }

    pub fn journal_path(&self) -> PathBuf {
        self.folder().join(JOURNAL)
    }

    pub fn result_path(&self) -> PathBuf {
        self.folder().join(RESULT)
    }

    pub fn output_path(&self) -> PathBuf {
        self.folder().join(OUTPUT)
    }

    pub fn script_digest(&self) -> Option<String> {
        self.read(SCRIPT).ok().map(|source| sha256_hex(&source))
    }

    pub fn script_path(&self) -> PathBuf {
        self.folder().join(SCRIPT)
    }
}
