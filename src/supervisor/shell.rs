//! `--setup` and `--verify`: the user's own commands, supervised as a harness is.

use std::path::Path;
use std::time::Instant;

use super::attempts::{cannot_start, command_for};
use super::outcome::{failure, not_started, stopped};
use super::process::{self, Observer, Stream};
use super::run::Supervisor;
use super::stops::Stop;
use crate::error::{Code, Error};
use crate::plan::Spec;
use crate::store::{Check, Failure, FailureKind};
use crate::text::gist;

const SHELL: &str = "/bin/sh";
const TAIL_BYTES: usize = 8 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Setup,
    Verify,
}

pub struct Ran {
    pub check: Check,
    purpose: Purpose,
    /// It never started, or we ended it.
    interruption: Option<Failure>,
}

pub async fn run(supervisor: &mut Supervisor<'_>, script: &str, purpose: Purpose) -> Ran {
    let Supervisor { plan, launch, stops, recorder, .. } = supervisor;
    let (spec, shell) = (&plan.spec, &launch.shell);
    let (label, confinement) = match purpose {
        Purpose::Setup => ("setup", &shell.before_agent),
        Purpose::Verify => ("verify", &shell.after_agent),
    };
    recorder.note_step(format!("{label}: {}", gist(script, 120)));
    let started = Instant::now();
    let mut tail = Tail { bytes: Vec::new(), is_cut: false, last_output: started, idle_timeout: spec.idle_timeout };
    let exit = async {
        let mut command = command_for(Path::new(SHELL), &shell.environment, confinement.as_ref())?;
        command.args(["-c", "--", script]).current_dir(&spec.workspace);
        process::watch(command, None, true, stops, &mut tail)
            .await
            .map_err(|cause| cannot_start(Path::new(SHELL), &cause))
    }
    .await;
    let (exit_code, interruption) = match exit {
        Ok(exit) => {
            (exit.code, exit.stop.map(|stop| stopped(stop, &Spec { engine: format!("--{label}"), ..spec.clone() })))
        }
        Err(failure) => (None, Some(failure)),
    };
    let duration_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
    Ran {
        check: Check { command: script.to_owned(), exit_code, duration_ms, output_tail: tail.text() },
        purpose,
        interruption,
    }
}

impl Ran {
    pub fn failure(&self) -> Option<Failure> {
        let Check { command, exit_code, output_tail, .. } = &self.check;
        if self.interruption.is_some() || *exit_code == Some(0) {
            return self.interruption.clone();
        }
        let ended = format!("`{}` exited with {}", gist(command, 200), exit_code.unwrap_or(u8::MAX));
        Some(match self.purpose {
            Purpose::Verify => {
                failure(FailureKind::CheckFailed, Error::new(Code::VerifyFailed, format!("the check {ended}")))
            }
            Purpose::Setup => {
                let last_lines =
                    output_tail.rmatch_indices('\n').nth(9).map_or(&**output_tail, |(end, _)| &output_tail[end + 1..]);
                let error = Error::new(
                    Code::SetupFailed,
                    format!("the set-up {ended}, so no agent was started\n{last_lines}").trim_end(),
                );
                not_started(FailureKind::CheckFailed, error.detail("setup", serde_json::json!(self.check)))
            }
        })
    }
}

struct Tail {
    bytes: Vec<u8>,
    is_cut: bool,
    last_output: Instant,
    idle_timeout: Option<u64>,
}

impl Tail {
    /// From the start of a line where there is one, so that it does not begin inside a credential.
    fn text(&self) -> String {
        let start =
            if self.is_cut { memchr::memchr(b'\n', self.bytes.trim_ascii_end()).map_or(0, |end| end + 1) } else { 0 };
        String::from_utf8_lossy(&self.bytes[start..]).trim_end().to_owned()
    }
}

impl Observer for Tail {
    fn started(&mut self, _pid: u32) {}

    fn output(&mut self, _: Stream, bytes: &[u8]) {
        self.last_output = Instant::now();
        self.bytes.extend_from_slice(bytes);
        let excess = self.bytes.len().saturating_sub(TAIL_BYTES);
        self.bytes.drain(..excess);
        self.is_cut |= excess > 0;
    }

    fn spares_detached(&self) -> bool {
        true
    }

    fn tick(&mut self) -> Option<Stop> {
        self.idle_timeout.filter(|&limit| self.last_output.elapsed().as_secs() >= limit).map(|_| Stop::Stalled)
    }
}
