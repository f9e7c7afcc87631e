//! The Python process that runs a script, and the JSON lines that pass between us.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use super::Script;
use super::call::default_keys;
use crate::model::Steer;

use crate::config::Config;
use crate::host::Host;
use crate::model::{AUTO, JsonObject};
use crate::numbers::{quote_long, quote_long_at, unquote_long};
use crate::prelude::*;
use crate::process::die_with_parent;
use crate::run::send_line;
use crate::sandbox::Enclosure;
use crate::store::journal::JournalEvent;

const SOURCE: &str = include_str!("shim.py");
/// Python would otherwise look for its own modules in the workspace first.
const BOOTSTRAP: &str =
    "import sys; sys.path[:] = filter(None, sys.path); exec(compile(sys.argv.pop(), '<delegate>', 'exec'))";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Start<'a> {
    #[serde(flatten)]
    pub script: &'a Script,
    pub args: &'a Value,
    pub item_threads: u32,
    pub dry_run: bool,
    pub check_only: bool,
    pub engines: Vec<String>,
    /// What `meta["defaults"]` may have. `None` lets anything pass.
    pub default_keys: Option<Vec<&'static str>>,
}

impl<'a> Start<'a> {
    pub fn new(script: &'a Script) -> Self {
        let (engines, default_keys) = (Vec::new(), Some(default_keys()));
        Self { script, args: &Value::Null, item_threads: 1, dry_run: false, check_only: false, engines, default_keys }
    }

    /// `judges()` must tell an engine's name from a model's.
    pub fn knowing(self, config: &Config) -> Self {
        Self {
            engines: config.engine_names().into_iter().map(str::to_owned).chain([AUTO.to_owned()]).collect(),
            ..self
        }
    }
}

#[derive(Deserialize)]
pub struct Message {
    pub id: u64,
    #[serde(flatten)]
    pub op: Op,
}

impl Message {
    fn parse(line: &str) -> serde_json::Result<Self> {
        match json::from_str(&quote_long(line))? {
            // Outside its schema, a marked integer would pass for a string.
            Self { op: Op::Agent { .. }, .. } => {
                json::from_str(&quote_long_at(&quote_long_at(line, &["call", "schema"]), &["call", "outputSchema"]))
            }
            message => Ok(message),
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Op {
    /// `call` is as the script gave it, so that a wrong type can be raised there.
    Agent {
        scope: String,
        call: JsonObject,
        inherited: Vec<String>,
    },
    Note {
        scope: String,
        kind: NoteKind,
        text: String,
    },
    Steer {
        scope: String,
        label: String,
        #[serde(flatten)]
        steer: Steer,
    },
    Budget,
    Load {
        name: String,
        beside: PathBuf,
    },
    /// The result that was let through this scope's gate, if any.
    Approved {
        scope: String,
    },
    Gate {
        scope: String,
        child: String,
        result: Value,
    },
    Return {
        value: Value,
    },
    Fail {
        message: String,
        traceback: String,
    },
}

pub fn find_python(host: &Host) -> Result<PathBuf> {
    host.find_program("python3").ok_or_else(|| {
        err!(MissingBinary, "workflows are Python scripts, and python3 is not on PATH")
            .hint("Install Python 3.8 or later. Nothing else in delegate needs it.")
            .detail("binary", "python3")
    })
}

/// For where an error can only be one string.
pub fn with_hints(error: Error) -> String {
    if error.next_actions.is_empty() { error.to_string() } else { format!("{error}. {}", error.next_actions.join(" ")) }
}

/// Dropping it ends the script.
pub struct Shim {
    process: Child,
    lines: Lines<BufReader<OwnedReadHalf>>,
    writer: OwnedWriteHalf,
}

impl Shim {
    /// What the script prints goes to `output`, or nowhere.
    pub async fn spawn(start: &Start<'_>, cwd: &Path, output: Option<File>, host: &Host) -> Result<Self> {
        let python = find_python(host)?;
        let spawn = async {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            let stream = || output.as_ref().map_or(Ok(Stdio::null()), |file| file.try_clone().map(Stdio::from));
            let mut command = Enclosure::command(&python, &[])?;
            command
                .args(["-B", "-u", "-c", BOOTSTRAP, SOURCE])
                // A set of strings must give its items in the same order on a replay.
                .env("PYTHONHASHSEED", "0")
                .process_group(0)
                .current_dir(cwd)
                .stdin(OwnedFd::from(theirs))
                .stdout(stream()?)
                .stderr(stream()?);
            die_with_parent(&mut command);
            let process = command.spawn()?;
            drop(command);
            ours.set_nonblocking(true)?;
            let (reader, writer) = UnixStream::from_std(ours)?.into_split();
            let mut shim = Self { process, lines: BufReader::new(reader).lines(), writer };
            // If Python has already gone, the first read says so.
            let _ = send_line(&mut shim.writer, start).await;
            std::io::Result::Ok(shim)
        };
        spawn.await.context(Code::WorkflowExecutionFailed, format!("cannot start {}", python.display()))
    }

    pub async fn next(&mut self) -> Result<Message> {
        match self.lines.next_line().await {
            Ok(Some(line)) => Message::parse(&line)
                .context(Code::WorkflowExecutionFailed, "the script gave a value that cannot be read"),
            _ => Err(err!(WorkflowExecutionFailed, "Python ended before the script did ({})", self.end())
                .hint("See output.log in the workflow's folder, and check that `python3 --version` is 3.8 or later.")),
        }
    }

    /// Gives how it ended. If it has already, that is its own doing.
    fn end(&mut self) -> String {
        let _ = self.process.kill();
        self.process.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    pub fn kill_with_children(&self) {
        // A group's number is not reused while any of its processes lives.
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
    }

    /// An error is raised in the script. If Python is gone, the next read says so.
    pub async fn reply(&mut self, id: u64, reply: Result<Value>) {
        let reply = match reply {
            Ok(value) => json!({"id": id, "value": value}),
            Err(error) => {
                let kind = if error.code == Code::BudgetExceeded { "budget" } else { "value" };
                json!({"id": id, "raise": kind, "message": with_hints(error)})
            }
        };
        let _ = self.writer.write_all(unquote_long(&format!("{reply}\n")).as_bytes()).await;
    }
}

impl Drop for Shim {
    fn drop(&mut self) {
        self.end();
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    Phase,
    Log,
    ItemFailed,
}

impl NoteKind {
    pub fn event(self, text: String) -> JournalEvent {
        match self {
            Self::Phase => JournalEvent::Phase { phase: text },
            Self::Log => JournalEvent::Log { message: text },
            Self::ItemFailed => JournalEvent::ItemFailed { message: text },
        }
    }
}
