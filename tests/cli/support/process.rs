//! Starting processes, waiting for them, and what they printed.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::Value;

/// Only a hang takes this long. No test measures speed.
const PATIENCE: Duration = Duration::from_secs(90);

/// A process in a group of its own. Its output goes to files, so that no pipe of ours can block it.
pub struct Process {
    pub child: Child,
    files: [File; 2],
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap()).process_group(0);
        Self { child: command.spawn().unwrap(), files }
    }

    pub fn wait(mut self) -> Output {
        let status = eventually("the command to end", || self.child.try_wait().unwrap());
        let [stdout, stderr] = self.files.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Output { code: status.code().or(status.signal().map(|signal| 128 + signal)).unwrap(), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Stdout, which must be one JSON object on one line.
    #[track_caller]
    pub fn object(&self) -> Value {
        let value: Value = serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"));
        assert!(value.is_object() && self.stdout.lines().count() == 1, "{self:?}");
        value
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        let value = self.object();
        assert!(self.code == 0 && value["ok"] == true, "{self:?}");
        value
    }

    /// The answer of a launch that succeeded.
    #[track_caller]
    pub fn answer(&self) -> String {
        self.ok()["assistantText"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn fails(&self, exit_code: i32, error: &str) -> Value {
        let value = self.object();
        assert!(
            self.code == exit_code && value["exitCode"] == exit_code && value["ok"] == false && value["error"] == error,
            "{self:?}"
        );
        value
    }
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn finish(command: &mut Command) -> Output {
    Process::start(command).wait()
}

pub fn signal(pid: i32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid).unwrap(), signal);
}

pub fn kill(pid: i32) {
    signal(pid, Signal::KILL);
}

/// A zombie counts as gone: whoever adopted it may never reap it.
pub fn await_death(pid: i32) {
    let is_zombie = || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    let is_gone = || test_kill_process(Pid::from_raw(pid).unwrap()).is_err() || is_zombie();
    eventually("a process to end", || is_gone().then_some(()));
}
