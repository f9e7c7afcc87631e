//! A workflow's folder in the store.

use std::fmt;

use super::journal::{Journal, JournalEntry};
use super::{Dir, Durability, Store, mirror, read_lines};
use crate::model::Caps;
use crate::model::Options;
use crate::model::{FORMAT_VERSION, RunId};
use crate::numbers::{quote_long, unquote_long};
use crate::prelude::*;
use crate::sandbox::enclosure;
use crate::text::{gist, sha256_hex};
use crate::{lock, log};

const SECTION: &str = "workflows";
const STATUS: &str = "status.json";
pub const SCRIPT: &str = "script.py";
const ARGS: &str = "args.json";
pub const JOURNAL: &str = "journal.jsonl";
pub const RESULT: &str = "result.json";
/// Held by its driver.
const LOCK: &str = "workflow.lock";
/// Held by a command that starts, kills or removes it.
const COMMAND_LOCK: &str = "command.lock";
pub const OUTPUT: &str = "output.log";
/// The driver's own stderr.
const DRIVER_LOG: &str = "driver.log";

/// `wf_` and twelve hex digits. It is also the group of the workflow's runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkflowId(String);

impl WorkflowId {
    pub fn generate() -> Self {
        Self(format!("wf_{:012x}", fastrand::u64(..1 << 48)))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let is_hex = |digits: &str| digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        if text.strip_prefix("wf_").is_some_and(|digits| digits.len() == 12 && is_hex(digits)) {
            return Ok(Self(text.to_owned()));
        }
        Err(err!(InvalidWorkflowId, "{:?} is not a workflow's id", gist(text, 80))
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
pub struct WorkflowSettings {
    /// The format under which it began, which decides what its calls are known by.
    pub format_version: u32,
    pub wf_id: WorkflowId,
    pub name: Option<String>,
    pub created_at: Timestamp,
    pub workspace: PathBuf,
    pub source_script: PathBuf,
    pub budget_total: Option<usize>,
    /// For all of its runs together.
    #[serde(default)]
    pub caps: Caps,
    /// The repository's defaults for work as they were at its start, so that no call's agent changes the next one's check.
    #[serde(default)]
    pub project_defaults: Box<Options>,
    pub auth_profile: Option<String>,
    /// The run that its latest driver was started in.
    pub parent_run_id: Option<RunId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum WorkflowStatus {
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
    /// Its driver died, of this crash if it said so. This is worked out on reading, and never stored.
    Stalled {
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
}

impl WorkflowStatus {
    /// A failed or killed workflow can still be resumed, but nothing is waiting for that.
    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed { .. } | Self::Killed)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed { .. } | Self::Killed | Self::Stalled { .. })
    }

    pub fn word(&self) -> String {
        serde_json::json!(self)["status"].as_str().unwrap_or_default().to_owned()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatusFile {
    #[serde(flatten)]
    settings: WorkflowSettings,
    #[serde(flatten)]
    status: WorkflowStatus,
}

pub struct Workflow {
    dir: Dir,
    pub settings: WorkflowSettings,
    pub status: WorkflowStatus,
}

/// While this lives, nothing else can change the workflow.
pub struct WorkflowLock {
    /// To be handed to the driver.
    pub driver: File,
    _command: File,
}

impl Workflow {
    pub fn create(
        store: &Store,
        settings: WorkflowSettings,
        script: &str,
        args: &Value,
    ) -> Result<(Self, WorkflowLock)> {
        let create = || {
            let dir = store.section(SECTION)?.create_child(&settings.wf_id.0)?;
            let (_command, driver) = (dir.lock(COMMAND_LOCK, "a new workflow")?, dir.lock(LOCK, "a new workflow")?);
            let lock = WorkflowLock { _command, driver };
            dir.replace(SCRIPT, script.as_bytes(), Durability::Synced)?;
            dir.replace(ARGS, args.to_string().as_bytes(), Durability::Synced)?;
            dir.create_file(JOURNAL)?;
            Ok((Self { dir, settings, status: WorkflowStatus::Running { pid: None } }, lock))
        };
        create().map_err(|cause| store.unusable(cause))
    }

    pub fn open(store: &Store, id: &WorkflowId) -> Result<Self> {
        let dir = Dir::open(&store.folder.join(SECTION).join(&id.0)).map_err(|_| {
            err!(WorkflowNotFound, "there is no workflow {id} in {}", store.checkout.root.display())
                .hint("`delegate workflow list` shows those that there are.")
        })?;
        let read = || {
            let saved = || io::Result::Ok(json::from_slice::<StatusFile>(&dir.read(STATUS)?)?);
            let is_running = |file: &StatusFile| matches!(file.status, WorkflowStatus::Running { .. });
            let mut file = saved()?;
            if enclosure().is_some_and(|outer| file.settings.parent_run_id.as_ref() != Some(&outer.run)) {
                return Err(io::Error::other("it was not started from inside this run"));
            }
            if is_running(&file) && !lock::is_held(dir.open_file(LOCK))? {
                // It may have ended properly since it was read.
                file = saved()?;
                if is_running(&file) {
                    let log = dir.read(DRIVER_LOG).unwrap_or_default();
                    file.status = WorkflowStatus::Stalled { error: log::crash_in(&String::from_utf8_lossy(&log)) };
                }
            }
            io::Result::Ok(file)
        };
        let StatusFile { mut settings, status } =
            read().context(Code::InvalidRunRegistry, format!("cannot read {id}"))?;
        if settings.format_version > FORMAT_VERSION {
            return Err(err!(InvalidRunRegistry, "{id} needs a newer delegate"));
        }
        if !settings.workspace.is_dir() {
            if let Ok(script) = settings.source_script.strip_prefix(&settings.workspace) {
                settings.source_script = store.checkout.root.join(script);
            }
            settings.workspace.clone_from(&store.checkout.root);
        }
        Ok(Self { dir, settings: WorkflowSettings { wf_id: id.clone(), ..settings }, status })
    }

    /// Newest first.
    pub fn all(store: &Store) -> Vec<Self> {
        let names = store.names_in(SECTION).unwrap_or_default();
        let mut all: Vec<Self> =
            names.iter().filter_map(|name| Self::open(store, &WorkflowId::parse(name).ok()?).ok()).collect();
        all.sort_by_key(|workflow| std::cmp::Reverse(workflow.settings.created_at));
        all
    }

    pub fn is_running(&self) -> bool {
        matches!(self.status, WorkflowStatus::Running { .. })
    }

    /// The workflow as it stands once nothing else can change it. One that is running is refused.
    pub fn lock(store: &Store, id: &WorkflowId) -> Result<(Self, WorkflowLock)> {
        let (dir, unusable) = (Self::open(store, id)?.dir, |cause| store.unusable(cause));
        let command = dir.lock(COMMAND_LOCK, format!("another command that is working on {id}")).map_err(unusable)?;
        let workflow = Self::open(store, id)?;
        if workflow.is_running() {
            return Err(err!(WorkflowLocked, "{id} is running").hint(format!("delegate workflow wait {id}")));
        }
        // A reader holds it for an instant, and so does a driver that has just written its last.
        let driver = dir.lock(LOCK, format!("the driver of {id} to exit")).map_err(unusable)?;
        Ok((workflow, WorkflowLock { driver, _command: command }))
    }

    pub async fn end_of_driver(&self) -> Result<()> {
        let ended = lock::released(self.dir.open_file(LOCK)).await;
        ended.context(Code::InvalidRunRegistry, format!("cannot wait for {}", self.settings.wf_id))
    }

    /// Empty, for a new driver.
    pub fn driver_log(&self) -> io::Result<File> {
        self.dir.remove(DRIVER_LOG);
        self.dir.create_file(DRIVER_LOG)
    }

    /// Brings the copies of its logs up to date, if they are still there.
    pub fn update_mirror(&self) {
        let copy = mirror::open(&self.settings.workspace, &[SECTION, &self.settings.wf_id.0]);
        let _ = copy.and_then(|copy| mirror::update(&self.dir, &copy, [JOURNAL, OUTPUT]));
    }

    /// Only for the holder of its lock.
    pub fn set_status(&mut self, status: WorkflowStatus) -> Result<()> {
        self.status = status.clone();
        self.write(STATUS, &serde_json::json!(StatusFile { settings: self.settings.clone(), status }))?;
        let copy = mirror::create(&self.settings.workspace, &[SECTION, &self.settings.wf_id.0]);
        let _ = copy.and_then(|copy| mirror::update(&self.dir, &copy, [SCRIPT, ARGS, JOURNAL, OUTPUT, RESULT, STATUS]));
        Ok(())
    }

    pub fn set_result(&self, result: &Value) -> Result<()> {
        self.write(RESULT, result)
    }

    fn write(&self, name: &str, value: &Value) -> Result<()> {
        let written = self.dir.replace(name, unquote_long(&value.to_string()).as_bytes(), Durability::Synced);
        written.context(Code::InvalidRunRegistry, format!("cannot write {name} of {}", self.settings.wf_id))
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.dir.read(name).context(Code::InvalidRunRegistry, format!("cannot read {name} of {}", self.settings.wf_id))
    }

    pub fn result(&self) -> Result<Value> {
        json::from_str(&quote_long(&String::from_utf8_lossy(&self.read(RESULT)?)))
            .context(Code::WorkflowResultMissing, "the result is damaged")
    }

    pub fn args(&self) -> Result<Value> {
        json::from_slice(&self.read(ARGS)?).context(Code::InvalidRunRegistry, "the arguments are damaged")
    }

    /// As it was when the workflow began.
    pub fn script_source(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(SCRIPT)?).into_owned())
    }

    pub fn entries(&self) -> Vec<JournalEntry> {
        self.dir.open_file(JOURNAL).into_iter().flat_map(read_lines).collect()
    }

    pub fn last_activity(&self) -> Timestamp {
        self.entries().last().map_or(self.settings.created_at, |entry| entry.at)
    }

    /// Only for the holder of its lock.
    pub fn journal(&self) -> Result<Journal> {
        let file = self.dir.append_to(JOURNAL).context(Code::InvalidRunRegistry, "cannot open the journal")?;
        Ok(Journal::new(file, self.entries()))
    }

    /// For what the script prints.
    pub fn output(&self) -> Option<File> {
        self.dir.append_to(OUTPUT).ok()
    }

    pub fn folder(&self) -> &std::path::Path {
        self.dir.path()
    }

    pub fn script_digest(&self) -> Option<String> {
        self.read(SCRIPT).ok().map(|source| sha256_hex(&source))
    }
}
