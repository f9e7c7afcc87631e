//! Workflows, in a world that has Python.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use super::{Output, World, field, has, text};

/// The stand-in runs what its prompt has between `@@` marks. It can write to its own folder in any mode, so that is
/// where `mark NAME` adds a line to a file, and `await NAME` waits for one.
const STAND_IN: &str = r#"
mark() { echo "${2:-}" >>~/.claude/$1; }
await() { until [ -e ~/.claude/$1 ]; do [ -d ~/.claude ] || exit 9; sleep 0.02; done; }
case $prompt in *@@*@@*) code=${prompt#*@@}; eval "${code%%@@*}" ;; *) answer plain ;; esac
"#;

/// The first line of most scripts. `sh(CODE)` has an agent run CODE, and `mark` and `wait` are as for the stand-in.
const PRELUDE: &str = r#"meta = {"name": "test", "defaults": {"engine": "claude", "mode": "call"}}
import os, time
def sh(code, **options): return agent(f"@@{code}@@", **options)
def mark(name): open(os.path.expanduser(f"~/.claude/{name}"), "a").close()
def wait(name):
    while not os.path.exists(os.path.expanduser(f"~/.claude/{name}")):
        os.stat(os.path.expanduser("~/.claude")), time.sleep(0.01)
def raised(function):
    try: function()
    except Exception as error: return f"{type(error).__name__}: {error}"
"#;

/// The interpreter itself, as a version manager's wrapper would not work in a world's environment.
static PYTHON: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let ask = "import sys; assert sys.version_info >= (3, 8); print(sys.executable, end='')";
    let said = Command::new("python3").args(["-c", ask]).output().ok().filter(|said| said.status.success())?;
    Some(String::from_utf8(said.stdout).ok()?.into())
});

impl World {
    /// Puts Python on PATH, and says whether this machine has it.
    #[track_caller]
    pub fn add_python(&self) -> bool {
        has("python3", PYTHON.as_ref().is_some_and(|python| symlink(python, self.bin.join("python3")).is_ok()))
    }

    /// Its `claude` does what its prompt says. `None` on a machine with no Python.
    pub fn with_python() -> Option<Self> {
        let world = Self::new();
        world.install();
        world.mark("keep");
        world.claude(STAND_IN);
        world.add_python().then_some(world)
    }

    /// Writes `scripts/NAME.py`, and gives its path.
    pub fn write_script(&self, name: &str, body: &str) -> String {
        self.write(&format!("scripts/{name}.py"), format!("{PRELUDE}{body}\n")).display().to_string()
    }

    /// `delegate --json workflow LINE`.
    pub fn workflow(&self, line: &str) -> Output {
        self.run(&format!("workflow {line}"))
    }

    /// Starts a workflow, and gives its id.
    #[track_caller]
    pub fn start_workflow(&self, body: &str, options: &str) -> String {
        text(&self.workflow(&format!("run {} {options}", self.write_script("main", body))).ok()["wfId"])
    }

    /// Its status, once it has ended or paused.
    pub fn await_workflow(&self, id: &str) -> Value {
        field(&self.workflow(&format!("wait {id}")).object(), "workflow").clone()
    }

    #[track_caller]
    pub fn workflow_result(&self, id: &str) -> Value {
        self.await_workflow(id);
        field(&self.workflow(&format!("result {id}")).ok(), "result").clone()
    }

    #[track_caller]
    pub fn run_script(&self, body: &str) -> Value {
        self.workflow_result(&self.start_workflow(body, ""))
    }

    /// The latest workflow's entries of one type.
    pub fn journal(&self, kind: &str) -> Value {
        let all = self.workflow("events").ok();
        all["events"].as_array().unwrap().iter().filter(|event| event["type"] == kind).cloned().collect()
    }
}
