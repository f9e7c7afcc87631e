//! A world whose stand-ins note how they were started, and can be held in the middle of a turn.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Output, Process, World, column, eventually, text, words};

/// A confined stand-in cannot write to HOME, so `ready` and `note` are for unconfined ones.
const PRELUDE: &str = r#"
prompt=$(cat; for word; do case $word in --prompt=*) printf %s "$word";; *prompt.txt) cat "$word";; esac; done)
echo "$(basename "$0") $*" >&2
hold() { until [ -e ~/.claude/go ] || [ ! -d ~ ]; do sleep 0.05; done; }
session() { printf '{"type":"system","subtype":"init","session_id":"%s"}\n' "$1"; }
ready() { echo $PPID $$ $! >~/ready.new; mv ~/ready.new ~/ready; }
play() { cat "$recordings/$1.stdout"; [ ! -e "$recordings/$1.stderr" ] || cat "$recordings/$1.stderr" >&2; }
note() { printf '%s\n' "$prompt" >~/"$1.prompt"; echo >>~/"$1.starts"; }
"#;

pub struct Stage(World);

impl Deref for Stage {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

pub fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings")
}

impl Stage {
    pub fn new() -> Self {
        let stage = Self(World::new());
        stage.agent("claude", "session s-1; answer done");
        stage
    }

    /// A stand-in that prints its command line on stderr, and runs `body` with the functions of [`PRELUDE`].
    pub fn agent(&self, binary: &str, body: &str) {
        let notes = format!("(note {binary}) 2>/dev/null");
        self.harness(binary, &format!("recordings='{}'{PRELUDE}{notes}\n{body}\n", recordings().display()));
    }

    /// The same command several times at once.
    pub fn race(&self, times: usize, line: &str) -> Vec<Output> {
        let started: Vec<Process> = (0..times).map(|_| self.start(&words(line))).collect();
        started.into_iter().map(Process::wait).collect()
    }

    /// Waits for an unconfined stand-in to call `ready`. Gives its supervisor, itself and its latest background job.
    pub fn ready(&self) -> Vec<i32> {
        let path = self.home.join("ready");
        let pids = eventually("the harness to be ready", || fs::read_to_string(&path).ok());
        fs::remove_file(path).unwrap();
        pids.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    /// The latest that an unconfined stand-in got.
    pub fn prompt(&self, binary: &str) -> String {
        self.read(format!("../home/{binary}.prompt"))
    }

    /// Of an unconfined stand-in.
    pub fn starts(&self, binary: &str) -> usize {
        fs::read_to_string(self.home.join(format!("{binary}.starts"))).map_or(0, |starts| starts.len())
    }

    pub fn record(&self, run: &Value) -> PathBuf {
        self.repo.join(".delegate/runs").join(text(&run["runId"]))
    }

    /// The command line of each of a run's attempts, and whatever else they printed on stderr.
    pub fn stderr(&self, run: &Value) -> String {
        self.read(self.record(run).join("stderr.log"))
    }

    pub fn aliases(&self) -> Vec<String> {
        let mut aliases = column(&self.run("runs --limit 999").ok()["runs"], "alias");
        aliases.sort();
        aliases
    }
}

#[track_caller]
pub fn mentions(whole: impl ToString, parts: &[&str]) {
    let whole = whole.to_string();
    parts.iter().for_each(|part| assert!(whole.contains(part), "{part:?} is not in {whole}"));
}

#[track_caller]
pub fn includes(value: &Value, expected: Value) {
    expected.as_object().unwrap().iter().for_each(|(key, wanted)| assert_eq!(&value[key], wanted, "{key} in {value}"));
}

/// The text inside the fence that holds `part`.
#[track_caller]
pub fn fenced<'a>(prompt: &'a str, part: &str) -> &'a str {
    let inside = |rest: &'a str| {
        let (name, rest) = rest.split_once(' ')?;
        Some(rest.split_once(&format!("</data-{name}>"))?.0).filter(|inside| inside.contains(part))
    };
    prompt.split("<data-").skip(1).find_map(inside).unwrap_or_else(|| panic!("{part:?} is not fenced in {prompt}"))
}

pub fn kill(pid: i32) {
    let _ = kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
}

/// A zombie counts as gone: whoever adopted it may never reap it.
pub fn await_death(pid: i32) {
    let is_alive = || match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) => !cfg!(target_os = "linux") && rustix::process::test_kill_process(Pid::from_raw(pid).unwrap()).is_ok(),
    };
    eventually("a process to end", || (!is_alive()).then_some(()));
}
