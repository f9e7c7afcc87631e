//! The one place that decides how a run ended: from what we did to it, then its events, then its exit status.

use super::control::Stop;
use super::report::{self, Claim};
use super::seal::Conclusion;
use super::shell::ShellRun;
use super::transcript::Transcript;
use super::watch::Exit;
use crate::harness::{CUT_MARK, Decoder};
use crate::model::{
    Commits, Delivery, Failure, FailureKind, Fault, FaultClass, InstructionMode, Manifest, Mode, Quality, ReportSource,
    Sandbox, Spec,
};
use crate::plan::Schema;
use crate::prelude::*;
use crate::text::{count, gist, local_time};

/// How the harness's part of the run came to an end.
pub enum End {
    /// Something that had to come first failed.
    NotStarted(Failure),
    Exited(Exit),
    /// The run is only a check.
    NoTurn,
    /// The supervisor died, so only the record is left.
    Lost {
        cause: Option<String>,
    },
}

pub struct Evidence<'a> {
    pub manifest: &'a Manifest,
    pub schema: Option<&'a Schema>,
    pub transcript: &'a Transcript,
    pub decoder: &'a dyn Decoder,
    /// The end of it.
    pub stderr: String,
    /// What a stop for a cap means.
    pub cap: Option<&'a Failure>,
    pub conclusion: &'a Conclusion,
}

pub struct Verdict {
    pub failure: Option<Failure>,
    pub answer: String,
    pub report: Option<(ReportSource, String)>,
    pub quality: Quality,
    pub delivery: Delivery,
    pub warnings: Vec<String>,
}

pub fn failure(kind: FailureKind, error: Error) -> Failure {
    Failure { kind, error, exit_code: 1 }
}

/// A run that could not start exits as if it had been refused.
pub fn not_started(kind: FailureKind, error: Error) -> Failure {
    Failure { kind, exit_code: error.code.exit_code(), error }
}

/// The failure for a stop that came from outside `child`.
pub fn stopped(stop: Stop, spec: &Spec, child: &str) -> Failure {
    match stop {
        Stop::TimedOut => {
            let error = err!(CallTimeout, "the run reached its limit of {} s", spec.timeout.unwrap_or_default());
            failure(FailureKind::Timeout, error.hint("Raise --timeout, or split the task."))
        }
        Stop::Stalled => {
            let error = err!(Stalled, "{child} printed nothing for {} s", spec.idle_timeout.unwrap_or_default());
            failure(FailureKind::Stalled, error.hint("If the task is rightly that quiet, raise --idle-timeout."))
        }
        Stop::LauncherDied => {
            let error = err!(CancelledByUser, "the delegate command that started the run was killed");
            failure(FailureKind::Cancelled, error)
        }
        Stop::Cancelled | Stop::AccountRefused | Stop::Lingered | Stop::Capped | Stop::Steered => {
            failure(FailureKind::Cancelled, err!(CancelledByUser, "the run was cancelled"))
        }
    }
}

impl<'a> Evidence<'a> {
    fn changed_files(&self) -> Option<usize> {
        self.conclusion.work.changed_files
    }

    fn fault_in_stderr(&self) -> Option<Fault> {
        self.decoder.fault_in_stderr(self.stderr.trim_start())
    }

    /// The stream stopped without the closing event that this harness always sends.
    fn was_cut_short(&self) -> bool {
        self.transcript.ending.is_none() && self.decoder.announces_end()
    }

    fn answer(&self) -> String {
        let transcript = self.transcript;
        match self.schema {
            Some(schema) => schema.extract(transcript.last_message()).unwrap_or(transcript.last_message()).to_owned(),
            None => transcript.text(),
        }
    }

    /// Whether the harness ran its turn to the end, whatever the agent then said.
    pub fn turn_ended(&self) -> bool {
        match &self.conclusion.end {
            End::Exited(exit) => self.harness_failure(exit, &self.answer()).is_none(),
            End::NoTurn => true,
            End::NotStarted(_) | End::Lost { .. } => false,
        }
    }

    /// Our own checks count for more than the agent's word.
    pub fn failure(&self) -> Option<Failure> {
        let (answer, Conclusion { end, check, work, .. }) = (self.answer(), self.conclusion);
        let check_failure = || check.as_ref().and_then(ShellRun::failure);
        let failure = match end {
            End::NoTurn => check_failure(),
            End::NotStarted(failure) => Some(failure.clone()),
            End::Exited(Exit { stop: None, code: Some(0), .. }) if self.manifest.spec.pass_through => None,
            End::Exited(exit) => self
                .harness_failure(exit, &answer)
                .or_else(|| self.commit_failure())
                .or_else(check_failure)
                .or_else(|| self.answer_failure(&answer)),
            End::Lost { cause } => {
                let message = match cause {
                    Some(cause) => format!("the run's supervisor died: {cause}"),
                    None => "the run's supervisor was killed, or the machine restarted".to_owned(),
                };
                Some(failure(FailureKind::Lost, Error::new(Code::RunLost, message)))
            }
        };
        failure.or_else(|| work.failure.clone())
    }

    fn commit_failure(&self) -> Option<Failure> {
        if !self.manifest.spec.forbid_commit {
            return None;
        }
        let error = match self.conclusion.work.commits.as_ref().map(Commits::made_by_this_run) {
            Some(0) => return None,
            Some(made) => err!(
                CommitPolicyViolated,
                "the agent made {}, despite --forbid-commit; its work is kept",
                count(made, "commit")
            ),
            None => err!(CommitPolicyUnverified, "whether the agent kept to --forbid-commit could not be checked"),
        };
        Some(failure(FailureKind::CheckFailed, error))
    }

    /// `tried_before` is whether an earlier attempt of this run started a harness.
    pub fn verdict(&self, tried_before: bool) -> Verdict {
        let (transcript, answer, failure) = (self.transcript, self.answer(), self.failure());
        let kind = failure.as_ref().map(|failure| failure.kind);
        let report = match &failure {
            Some(failure) if !matches!(failure.kind, FailureKind::AgentReported | FailureKind::NotKept) => Some((
                ReportSource::DelegateSynthesized,
                report::synthesize(failure, &answer, self.conclusion.check.as_ref().map(|ran| &ran.check)),
            )),
            _ if !transcript.has_answer() => None,
            _ if self.was_cut_short() => Some((ReportSource::StdoutRecovery, answer.clone())),
            _ => Some((ReportSource::Child, answer.clone())),
        };
        let quality = match kind {
            _ if self.manifest.spec.is_check_only => Quality::Ok,
            None if transcript.has_answer() => report::quality(&answer, &self.manifest.spec),
            None | Some(FailureKind::Empty) if transcript.known_events => Quality::NoAssistantText,
            None | Some(FailureKind::Empty) => Quality::Empty,
            Some(_) => Quality::Ok,
        };
        let delivery = match &self.conclusion.end {
            End::NotStarted(_) if !tried_before => Delivery::Refused,
            End::Exited(Exit { input_cut_short: true, .. }) => Delivery::Unknown,
            _ if transcript.model_replied || transcript.activity.usage.tokens() > Some(0) => Delivery::Delivered,
            _ => Delivery::Unknown,
        };
        let warnings = self.warnings(
            failure.is_none() && !self.manifest.spec.pass_through && !self.manifest.spec.is_check_only,
            quality,
            &answer,
        );
        Verdict { failure, answer, report, quality, delivery, warnings }
    }

    /// Whether the harness ran its turn to the end.
    fn harness_failure(&self, exit: &Exit, answer: &str) -> Option<Failure> {
        let (transcript, engine) = (self.transcript, &self.manifest.engine.name);
        // If we ended it, its exit code says nothing.
        let code = exit.code.filter(|_| exit.stop.is_none()).unwrap_or(0);
        let explain = |fault: &Fault| Some(self.failure_for(fault, code));
        let is_telling = |fault: &Fault| fault.class != FaultClass::Other;
        let standing = || transcript.error.clone().or_else(|| transcript.retrying.clone());
        match exit.stop {
            None | Some(Stop::Lingered) => {}
            Some(Stop::AccountRefused) if let Some(fault) = &transcript.retrying => return explain(fault),
            Some(Stop::TimedOut | Stop::Stalled) if transcript.ending.is_some() => {}
            Some(Stop::Capped | Stop::Steered) if let Some(failure) = self.cap => return Some(failure.clone()),
            Some(stop @ (Stop::TimedOut | Stop::Stalled)) => {
                let mut failure = stopped(stop, &self.manifest.spec, engine);
                match standing().or_else(|| self.fault_in_stderr().filter(is_telling)) {
                    Some(fault) if stop == Stop::Stalled && is_telling(&fault) => return explain(&fault),
                    Some(fault) => failure.error.message += &format!("; {engine} last reported: {}", fault.message),
                    None => {}
                }
                return Some(failure);
            }
            Some(stop) => return Some(stopped(stop, &self.manifest.spec, engine)),
        }
        let in_stderr = || self.fault_in_stderr();
        // With a broken sandbox, the agent talks on though nothing works.
        if let Some(fault) = transcript.broken_sandbox().filter(|_| self.manifest.engine.sandbox != Sandbox::None) {
            return explain(&fault);
        }
        if self.manifest.engine.sandbox == Sandbox::Native
            && (self.stderr.contains("bwrap") || self.stderr.contains("sandbox"))
            && let Some(fault) = in_stderr().filter(|fault| fault.class == FaultClass::Sandbox)
        {
            return explain(&fault);
        }
        let is_unharmed = transcript.survived.is_some() && transcript.error.is_none();
        match &transcript.ending {
            Some(Err(fault)) => return explain(fault),
            Some(Ok(())) if code == 0 && transcript.has_answer() => return None,
            // Some exit 1 for any error that they met, even one that did no harm.
            Some(Ok(())) if code == 1 && transcript.has_answer() && is_unharmed => return None,
            _ => {}
        }
        let logged = || in_stderr().filter(|fault| code != 0 || (!transcript.has_answer() && is_telling(fault)));
        let cause = transcript.error.clone().or_else(logged);
        if let Some(fault) = cause.or_else(|| transcript.retrying.clone()) {
            return explain(&fault);
        }
        if code != 0 {
            let said = transcript.first_unknown.as_deref().filter(|_| !transcript.known_events);
            let unsaid = if self.manifest.spec.pass_through { "see its output" } else { "it gave no reason" };
            return explain(&Fault::new(said.unwrap_or(unsaid), None));
        }
        // With no closing event, only a whole report shows that the agent was done.
        let got_somewhere = transcript.has_answer() || (transcript.model_replied && self.changed_files() > Some(0));
        if self.was_cut_short() && got_somewhere && !(transcript.has_answer() && report::claim(answer).is_some()) {
            return explain(&Fault::new("it exited before the end of its turn", None));
        }
        None
    }

    fn failure_for(&self, fault: &Fault, exit_code: u8) -> Failure {
        let engine = &self.manifest.engine.name;
        let (kind, code, summary) = match fault.class {
            FaultClass::Auth => (FailureKind::Auth, Code::AuthFailed, "could not authenticate"),
            FaultClass::UsageLimit => (FailureKind::UsageLimit, Code::UsageLimit, "hit a usage limit"),
            FaultClass::Sandbox => (FailureKind::Sandbox, Code::SandboxUnavailable, "could not start its sandbox"),
            FaultClass::Cancelled => (FailureKind::Cancelled, Code::HarnessCancelled, "gave up"),
            FaultClass::Other if exit_code == 0 => (FailureKind::HarnessError, Code::HarnessError, "failed"),
            FaultClass::Other => (FailureKind::HarnessError, Code::ChildFailed, "failed"),
        };
        let status = if code == Code::ChildFailed { format!(" with exit code {exit_code}") } else { String::new() };
        let error = Error::new(code, format!("{engine} {summary}{status}: {}", fault.message));
        let error = match fault.class {
            FaultClass::Auth => error.hint(format!("Log in to {engine} again, or check its API key.")),
            FaultClass::UsageLimit if let Some(time) = fault.resets_at => error
                .hint(format!("It resets at {}. Use --wait-for-reset to go on then, or --fallback.", local_time(time)))
                .detail(Failure::RESETS_AT, time.to_string()),
            FaultClass::UsageLimit => error.hint("Wait for the limit to reset, or use another engine."),
            FaultClass::Sandbox => {
                error.hint("`delegate doctor` tries the sandbox. For work and call, --confine uses ours, and --no-confine does not.")
            }
            FaultClass::Cancelled | FaultClass::Other => error,
        };
        Failure { kind, error, exit_code: exit_code.max(1) }
    }

    /// Whether a finished turn gave what was asked for.
    fn answer_failure(&self, answer: &str) -> Option<Failure> {
        let (transcript, engine) = (self.transcript, &self.manifest.engine.name);
        if !transcript.has_answer() && (self.schema.is_some() || self.changed_files().unwrap_or(0) == 0) {
            let reason = match transcript.activity.denied_tools.as_slice() {
                [] if self.manifest.spec.instruction_mode == InstructionMode::SlashPassthrough => {
                    "; it may not know that slash command".to_owned()
                }
                [] => String::new(),
                denied => format!(", after it was denied the use of {}", denied.join(", ")),
            };
            return Some(failure(FailureKind::Empty, err!(EmptyResult, "{engine} ended without an answer{reason}")));
        }
        if let Some(schema) = self.schema {
            let miss = schema.extract(answer).err()?;
            let error = err!(SchemaMismatch, "the answer does not meet the schema: {miss}");
            return Some(failure(FailureKind::Schema, error));
        }
        // Unasked, only a first line counts as a report; further down it could be anything.
        let report =
            if self.manifest.spec.report_requested { answer } else { answer.lines().next().unwrap_or_default() };
        let (code, word) =
            match report::claim(report).filter(|_| self.manifest.spec.mode == Mode::Work && transcript.has_answer())? {
                Claim::Completed => return None,
                Claim::Blocked => (Code::AgentBlocked, "is blocked"),
                Claim::Failed => (Code::AgentFailed, "failed"),
            };
        let error = Error::new(code, format!("the agent reports that it {word}: {}", gist(answer, 200)));
        Some(failure(FailureKind::AgentReported, error))
    }

    fn warnings(&self, succeeded: bool, quality: Quality, answer: &str) -> Vec<String> {
        let (transcript, engine) = (self.transcript, &self.manifest.engine.name);
        let mut warnings = Vec::new();
        let mut warn = |applies: bool, warning: String| warnings.extend(applies.then_some(warning));
        if let End::Exited(exit) = &self.conclusion.end {
            warn(
                exit.stop == Some(Stop::Lingered) && !self.decoder.is_server(),
                format!("{engine} did not exit after its turn, and was stopped"),
            );
            let leftovers = count(exit.leftovers, "program");
            warn(exit.leftovers > 0, format!("{engine} left {leftovers} running, now stopped"));
            warn(exit.survivors > 0, format!("{} of this run could not be stopped", count(exit.survivors, "program")));
            warn(exit.input_cut_short && succeeded, format!("{engine} answered without reading the whole prompt"));
        }
        let denied = &transcript.activity.denied_tools;
        let unchanged = if self.changed_files() == Some(0) { ", and no file changed" } else { "" };
        warn(!denied.is_empty(), format!("the agent was denied the use of {}{unchanged}", denied.join(", ")));
        if let Some(first) = &transcript.first_unknown {
            let lines = count(transcript.unknown_lines as usize, "line");
            warn(true, format!("{lines} of {engine}'s output could not be decoded, starting with: {first}"));
        }
        if let Some(fault) = transcript.error.as_ref().or(transcript.survived.as_ref()).filter(|_| succeeded) {
            warn(true, format!("{engine} finished, but reported: {}", fault.message));
        }
        warn(succeeded && self.was_cut_short(), format!("{engine} exited without its closing event"));
        warn(succeeded && !transcript.has_answer(), "the agent changed files, but gave no answer".to_owned());
        warn(answer.ends_with(CUT_MARK), "the answer was too long, and is cut short".to_owned());
        let is_remark = quality == Quality::HousekeepingNoop;
        warn(is_remark, "the answer reads as a remark on progress, not as a result".to_owned());
        warn(quality == Quality::SuspectShort, "the answer is very short for a review".to_owned());
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::EventReader;
    use crate::model::{Event, TimedEvent, ToolCall};

    /// How a work run of claude's is judged, after these events.
    fn judge(events: &[&Event], code: u8, stop: Option<Stop>, schema: Option<Value>) -> Verdict {
        let stored = include_str!("../../tests/cli/store/format-1/runs/del_20261231T133924Z_143864/manifest.json");
        let mut manifest: Manifest = json::from_str(stored).unwrap();
        (manifest.spec.mode, manifest.spec.report_requested) = (Mode::Work, true);
        let mut transcript = Transcript::default();
        events.iter().for_each(|&event| transcript.apply(TimedEvent { at: Timestamp::now(), event: event.clone() }));
        let conclusion = &Conclusion::new(End::Exited(Exit { code: Some(code), stop, ..Exit::default() }));
        let (reader, schema) = (EventReader::new("claude"), schema.map(Schema));
        let (manifest, schema, transcript, decoder) = (&manifest, schema.as_ref(), &transcript, &*reader.decoder);
        Evidence { cap: None, manifest, schema, transcript, decoder, stderr: String::new(), conclusion }.verdict(false)
    }

    fn said(text: &str) -> Event {
        Event::text(text.to_owned())
    }

    #[test]
    fn what_we_did_counts_first_then_the_events_then_the_exit_status() {
        let (done, end, remark) = (&said("Status: completed"), &Event::TURN_COMPLETED, &said("Looking."));
        let call = &Event::ToolCall(ToolCall { id: "1".into(), tool: "Bash".into(), target: None });
        let rejected = &Event::Retry(Fault::new("no", Some(401)));
        let spent = &Event::turn_failed(Fault::new("no", Some(429)));
        let error = &Event::Error(Fault::new("overloaded", Some(529)));

        let cases = [
            (&[done, end][..], 0, None, None),
            (&[done], 0, None, None),
            (&[rejected, done, end], 0, None, None),
            (&[&said("HTTP 401 is handled, and so is a rate limit."), end], 0, None, None),
            (&[done, end], 143, Some(Stop::Lingered), None),
            (&[done, end], 143, Some(Stop::TimedOut), None),
            (&[done, end], 0, Some(Stop::Cancelled), Some(Code::CancelledByUser)),
            (&[remark, &Event::Stopping, end], 0, Some(Stop::TimedOut), Some(Code::CallTimeout)),
            (&[remark], 143, Some(Stop::Stalled), Some(Code::Stalled)),
            (&[rejected], 143, Some(Stop::AccountRefused), Some(Code::AuthFailed)),
            (&[done, spent], 0, None, Some(Code::UsageLimit)),
            (&[error, done, end], 1, None, None),
            (&[done, end, error], 1, None, None),
            (&[done, end, &Event::TurnStart, spent], 1, None, None),
            (&[done, end, call, spent], 1, None, Some(Code::UsageLimit)),
            (&[remark, error, end], 1, None, Some(Code::ChildFailed)),
            (&[error, done, end], 139, None, Some(Code::ChildFailed)),
            (&[done, end], 3, None, Some(Code::ChildFailed)),
            (&[remark], 0, None, Some(Code::HarnessError)),
            (&[remark, call, end], 0, None, Some(Code::EmptyResult)),
            (&[&said("Status: blocked"), end], 0, None, Some(Code::AgentBlocked)),
        ];
        for (events, code, stop, expected) in cases {
            let failure = judge(events, code, stop, None).failure;
            assert_eq!(failure.map(|failure| failure.error.code.clone()), expected, "{events:?}, {code}, {stop:?}");
        }
    }

    #[test]
    fn an_answer_with_a_schema_is_the_json_that_meets_it() {
        let schema = json!({"type": "object", "required": ["n"]});
        let judge = |text| judge(&[&said(text), &Event::TURN_COMPLETED], 0, None, Some(schema.clone()));
        let met = judge(r#"Here: {"n": 1}"#);
        assert_eq!((met.answer.as_str(), met.failure.is_none()), (r#"{"n": 1}"#, true));
        assert_eq!(judge(r#"{"m": 1}"#).failure.unwrap().kind, FailureKind::Schema);
    }

    #[test]
    fn a_failed_run_has_our_report_and_says_whether_the_model_got_the_prompt() {
        let (silent, replied) = (judge(&[], 7, None, None), judge(&[&said("Looking.")], 7, None, None));
        assert_eq!((silent.delivery, replied.delivery), (Delivery::Unknown, Delivery::Delivered));
        assert_eq!(replied.failure.unwrap().exit_code, 7);
        let (source, report) = replied.report.unwrap();
        assert_eq!((source, report.contains("Looking.")), (ReportSource::DelegateSynthesized, true));
    }
}
