//! Workflow scripts, their journal and their gates.

/// A [`Desk`], or the end of the test on a machine with no Python.
macro_rules! desk {
    () => {
        match super::Desk::new() {
            Some(desk) => desk,
            None => return,
        }
    };
}

mod calls;
mod clean;
mod examples;
mod gates;
mod recovery;
mod scripts;
mod structure;
mod trees;
mod verbs;

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Output, World, eventually, has, text};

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

/// A world with Python, and a `claude` that does what its prompt says.
struct Desk(World);

impl Deref for Desk {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Desk {
    fn new() -> Option<Self> {
        let python = PYTHON.as_ref();
        if !has("python3", python.is_some()) {
            return None;
        }
        let world = World::new();
        symlink(python?, world.bin.join("python3")).unwrap();
        world.install();
        world.write("home/.claude/keep", "");
        world.claude(STAND_IN);
        Some(Self(world))
    }

    /// Writes `scripts/NAME.py`, and gives its path.
    fn script(&self, name: &str, body: &str) -> String {
        self.write(&format!("scripts/{name}.py"), format!("{PRELUDE}{body}\n")).display().to_string()
    }

    /// `delegate --json workflow LINE`.
    fn flow(&self, line: &str) -> Output {
        self.run(&format!("workflow {line}"))
    }

    /// Starts a workflow, and gives its id.
    #[track_caller]
    fn begin(&self, body: &str, options: &str) -> String {
        text(&self.flow(&format!("run {} {options}", self.script("main", body))).ok()["wfId"])
    }

    /// Its status, once it has ended or paused.
    fn settled(&self, id: &str) -> Value {
        self.flow(&format!("wait {id}")).object()["workflow"].take()
    }

    #[track_caller]
    fn result(&self, id: &str) -> Value {
        self.settled(id);
        self.flow(&format!("result {id}")).ok()["result"].take()
    }

    #[track_caller]
    fn returns(&self, body: &str) -> Value {
        self.result(&self.begin(body, ""))
    }

    /// The latest workflow's entries of one type.
    fn events(&self, kind: &str) -> Value {
        let all = self.flow("events").ok();
        all["events"].as_array().unwrap().iter().filter(|event| event["type"] == kind).cloned().collect()
    }

    fn runs(&self) -> Value {
        self.run("runs --limit 999").ok()["runs"].take()
    }

    fn mark(&self, name: &str) {
        self.write(&format!("home/.claude/{name}"), "");
    }

    fn marks(&self, name: &str) -> Vec<String> {
        let marks = fs::read_to_string(self.home.join(".claude").join(name)).unwrap_or_default();
        marks.lines().map(str::to_owned).collect()
    }

    fn await_marks(&self, name: &str, count: usize) {
        eventually(name, || (self.marks(name).len() >= count).then_some(()));
    }
}
