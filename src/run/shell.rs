//! Shell commands, which are `--setup`, `--verify` and a review's repros, supervised as a harness is.

use std::time::Instant;

use super::confinement::Step;
use super::control::Stop;
use super::recorder::Recorder;
use super::supervisor::Supervisor;
use super::tail::Tail;
use super::turn::{cannot_start, command_for};
use super::verdict::{failure, not_started, stopped};
use super::watch::{Observer, Stream, watch};
use crate::model::Control;
use crate::model::{Check, Failure, FailureKind};
use crate::prelude::*;
use crate::text::{gist, last_lines};

const SHELL: &str = "/bin/sh";
const TAIL_BYTES: usize = 8 * 1024;
const SETUP_LINES_SHOWN: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Setup,
    Verify,
    Repro,
}

pub struct ShellRun {
    pub check: Check,
    purpose: Purpose,
    /// It never started, or we ended it.
    pub interruption: Option<Failure>,
}

pub async fn run(supervisor: &mut Supervisor<'_>, script: &str, purpose: Purpose) -> ShellRun {
    let (launch, spec) = (supervisor.launch(), &supervisor.plan.spec);
    let (label, step) = match purpose {
        Purpose::Setup => ("setup", Step::SetUp),
        Purpose::Verify => ("verify", Step::Check),
        Purpose::Repro => ("repro", Step::Check),
    };
    let is_projects = match purpose {
        Purpose::Setup => spec.from_project.setup,
        Purpose::Verify => spec.from_project.verify,
        Purpose::Repro => false,
    };
    let rings = supervisor.enter_sandbox(step, is_projects || purpose == Purpose::Repro);
    let Supervisor { stops, recorder, host, watch: refusals, .. } = supervisor;
    recorder.note_step(format!("{label}: {}", gist(script, 120)));
    let (started, folder) = (Instant::now(), if is_projects { spec.workspace.clone() } else { spec.shell_folder() });
    let mut listener = Listener {
        recorder,

        tail: Tail::new(TAIL_BYTES, TAIL_BYTES),
        last_output: started,
        idle_timeout: spec.idle_timeout,
    };
    let exit = async {
        let Some(script) = &launch.shell_environment.script(script, host) else {
            let error = err!(VerifyFailed, "--{label} names your checkout, and so would not be about the run's files");
            return Err(failure(FailureKind::CheckFailed, error.hint("Use relative paths in it.")));
        };
        let rules = rings.as_ref().map_err(Failure::clone)?.commands.as_ref();
        let mut command = command_for(Path::new(SHELL), script, &launch.shell_environment, rules, refusals)?;
        if !folder.is_dir() {
            let error = err!(VerifyFailed, "--{label} could not start, as its folder {} is gone", folder.display());
            return Err(failure(FailureKind::CheckFailed, error));
        }
        super::confinement::wrap_git(spec, &mut command);
        command.args(["-c", "--", script]).current_dir(&folder);
        watch(command, None, true, stops, &mut listener).await.map_err(|cause| cannot_start(Path::new(SHELL), &cause))
    }
    .await;
    let (exit_code, interruption) = match exit {
        Ok(exit) => (exit.code, exit.stop.map(|stop| stopped(stop, spec, &format!("--{label}")))),
        Err(failure) => (None, Some(failure)),
    };
    let duration_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
    let output_tail = listener.tail.text();
    supervisor.leave_sandbox(&rings.unwrap_or_default(), &output_tail);
    let is_refused = complaint_in(&output_tail, exit_code).is_some();
    let check = Check {
        command: script.to_owned(),
        exit_code,
        duration_ms,
        output_tail,
        could_not_start: is_refused
            || interruption.as_ref().is_some_and(|failure| failure.error.code == Code::VerifyFailed),
    };
    ShellRun { check, purpose, interruption }
}

impl ShellRun {
    pub fn failure(&self) -> Option<Failure> {
        let Check { command, exit_code, output_tail, could_not_start, .. } = &self.check;
        if self.interruption.is_some() || *exit_code == Some(0) {
            return self.interruption.clone();
        }
        let ended = format!("`{}` exited with {}", gist(command, 200), exit_code.unwrap_or(u8::MAX));
        Some(match self.purpose {
            Purpose::Verify if *could_not_start => {
                let complaint = complaint_in(output_tail, *exit_code).unwrap_or_default();
                let error =
                    err!(VerifyFailed, "the check `{}` could not start: {}", gist(command, 200), gist(complaint, 200));
                failure(
                    FailureKind::CheckFailed,
                    error.hint("Correct the command, and give it to `delegate verify`, which starts no agent."),
                )
            }
            Purpose::Verify | Purpose::Repro => {
                failure(FailureKind::CheckFailed, err!(VerifyFailed, "the check {ended}"))
            }
            Purpose::Setup => {
                let last_lines = last_lines(output_tail, SETUP_LINES_SHOWN);
                let message = format!("the set-up {ended}, so no agent was started\n{last_lines}");
                let error = Error::new(Code::SetupFailed, message.trim_end());
                not_started(FailureKind::CheckFailed, error.detail("setup", serde_json::json!(self.check)))
            }
        })
    }
}

/// The line in which a shell says that it could not run the command. A script that did start may exit with the same codes.
fn complaint_in(output: &str, exit_code: Option<u8>) -> Option<&str> {
    let is_alone = output.lines().count() == 1;
    output.lines().rev().find(|line| match (line.split_once(": "), exit_code) {
        (Some((SHELL, _)), Some(126 | 127)) => true,
        (Some((SHELL, problem)), Some(2)) => {
            problem.to_lowercase().contains("syntax error") && output.lines().count() <= 2
        }
        // As in `sh missing.sh`.
        (Some(("sh" | "bash", problem)), Some(2 | 127)) => is_alone && problem.contains("No such file"),
        _ => false,
    })
}

struct Listener<'r, 'a> {
    recorder: &'r mut Recorder<'a>,

    tail: Tail,
    last_output: Instant,
    idle_timeout: Option<u64>,
}

impl Observer for Listener<'_, '_> {
    fn output(&mut self, _: Stream, bytes: &[u8]) -> Option<Stop> {
        self.last_output = Instant::now();
        self.tail.push(bytes);
        None
    }

    fn message(&mut self, _: Control) -> Option<Stop> {
        // No steer stops a check, since what it had half written would count as the agent's work.
        self.recorder.read_inbox();
        self.recorder.save();
        None
    }

    fn tick(&mut self) -> Option<Stop> {
        self.recorder.show_life();
        self.idle_timeout.filter(|&limit| self.last_output.elapsed().as_secs() >= limit).map(|_| Stop::Stalled)
    }
}
