//! The one reducer: what an attempt's events add up to. It stays small however many there are.

use jiff::SignedDuration;

use super::report::{self, Claim};
use crate::harness::{CUT_MARK, WHOLE_LINE_BYTES};
use crate::model::{
    Activity, EVENTS_KEPT, Event, Fault, FaultClass, TimedEvent, ToolCall, ToolResult, ToolStatus, Usage, UsageReport,
    UsageScope,
};
use crate::prelude::{BTreeSet, Timestamp};
use crate::sandbox::Watch;
use crate::sandbox::handover::NOT_STARTED;
use crate::text::gist;

/// Of the events kept, this many are the run's first.
const FIRST_EVENTS: usize = 10;
/// One rejection may be an expired token that the harness then refreshes.
const REJECTIONS_TO_GIVE_UP: u32 = 3;
/// More than any harness makes that gives up by itself.
const LIMITS_TO_GIVE_UP: u32 = 12;
/// A harness that would sleep longer than this for a limit is stopped, so that the user's own choice applies.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(5);

const COMMAND_TOOLS: [&str; 4] = ["bash", "shell", "execute", "run_terminal_command"];
/// How a command's output starts when it is a sandbox that failed.
const SANDBOX_FAILURES: [&str; 4] = [NOT_STARTED, "bwrap: ", "sandbox-exec: ", "error building bubblewrap command: "];

#[derive(Default)]
pub struct Transcript {
    pub activity: Activity,
    /// How the harness says that its turn ended.
    pub ending: Option<Result<(), Fault>>,
    /// The first error since the agent last did anything. Later ones tend to say only that it failed.
    pub error: Option<Fault>,
    /// An error that did no harm: the agent went on after it, or had finished before it.
    pub survived: Option<Fault>,
    /// The request that the harness is retrying, if it has not got through since.
    pub retrying: Option<Fault>,

    /// We have told the harness to stop. To that, droid reports success, and omp that it gave up.
    pub interrupted: bool,
    /// Lines of tools' output that may tell of something that the sandbox refused.
    pub complaints: BTreeSet<String>,
    /// How the first command failed, if none so far has got into its sandbox.
    unstarted_command: Option<String>,
    has_run_a_command: bool,
    pub model_replied: bool,
    /// The numbers of the steers that the harness has put before the model, until they are noted.
    pub steers_taken: Vec<usize>,
    pub known_events: bool,
    pub unknown_lines: u64,
    pub first_unknown: Option<String>,
    /// Retries in a row for the same class of fault.
    retries: u32,
    /// A turn ended well with an answer, and the agent has done nothing since.
    is_finished: bool,

    message: String,
    /// A tool call came after `message`, which makes it a preamble.
    message_is_preamble: bool,
    /// An earlier, fuller message, which a closing pleasantry must not displace.
    report: Option<String>,
}

impl Transcript {
    /// The agent's answer, or failing that the last thing it said.
    pub fn text(&self) -> String {
        match &self.report {
            Some(report) if !report::is_substantive(&self.message) => {
                format!("{report}\n\n{}", self.message).trim().to_owned()
            }
            _ => self.last_message().to_owned(),
        }
    }

    pub fn last_message(&self) -> &str {
        self.message.trim_start_matches(['\r', '\n']).trim_end()
    }

    /// Whether [`Transcript::text`] is an answer, and not just the preamble to a tool call.
    pub fn has_answer(&self) -> bool {
        self.report.is_some() || (!self.message_is_preamble && !self.last_message().is_empty())
    }

    /// False for an event that only repeats what is known.
    pub fn is_news(&self, event: &Event) -> bool {
        match event {
            Event::Session { id } => self.activity.session_id.as_ref() != Some(id),
            Event::Model { name } => self.activity.model.as_ref() != Some(name),
            Event::Usage(UsageReport { scope: UsageScope::Total, usage }) => self.activity.usage != *usage,
            _ => true,
        }
    }

    /// Whether the harness's retries are of no use.
    pub fn is_account_refused(&self) -> bool {
        let is_far_off = |time: Timestamp| time.duration_since(Timestamp::now()) > LONGEST_RETRY;
        self.retrying.as_ref().is_some_and(|fault| match fault.class {
            FaultClass::Auth => self.retries >= REJECTIONS_TO_GIVE_UP,
            FaultClass::UsageLimit => self.retries >= LIMITS_TO_GIVE_UP || fault.resets_at.is_some_and(is_far_off),
            _ => false,
        })
    }

    pub fn apply(&mut self, TimedEvent { at, event }: TimedEvent) {
        let is_ours = matches!(
            event,
            Event::Spawned { .. } | Event::Stopping | Event::Step { .. } | Event::Steer { .. } | Event::End { .. }
        );
        self.known_events |= !is_ours && !matches!(event, Event::Unknown { .. });
        self.activity.last_at = Some(at);
        match event {
            Event::TurnEnd { .. } | Event::Error(_) if self.interrupted => {}
            Event::SteerTaken { number } if self.interrupted => self.steers_taken.push(number),
            Event::Warning { .. } | Event::Steer { .. } | Event::End { .. } => {}
            Event::Start { .. } => *self = Self::default(),
            Event::Spawned { session, .. } => self.activity.session_id = session,
            Event::Session { id } => self.activity.session_id = Some(gist(&id, 200)),
            Event::Model { name } => self.activity.model = Some(gist(&name, 200)),
            Event::TurnStart => self.ending = None,
            // What the agent had concluded before it may no longer hold.
            Event::SteerTaken { number } => {
                self.steers_taken.push(number);
                (self.ending, self.report, self.is_finished, self.message_is_preamble) = (None, None, false, true);
            }
            Event::TurnEnd { fault: Some(fault) } | Event::Error(fault) if self.is_finished => {
                self.keep(Event::Error(fault.clone()));
                self.ending = Some(Ok(()));
                self.survived.get_or_insert(fault);
            }
            Event::TurnEnd { fault } => {
                self.is_finished = fault.is_none() && self.error.is_none() && self.has_answer();
                self.ending = Some(fault.map_or(Ok(()), Err));
            }
            Event::Stopping => self.interrupted = true,
            Event::Step { description } => self.activity.current = Some(description),
            Event::Text { text } => self.say(text),
            Event::TextDelta { text } if self.message_is_preamble || self.message.is_empty() => self.say(text),
            Event::TextDelta { text } => self.say_more(&text),
            Event::ToolCall(call) => self.call(call),
            Event::ToolResult(result) => {
                self.note_output(&result);
                let denied = &mut self.activity.denied_tools;
                if result.status == ToolStatus::Denied && denied.len() < EVENTS_KEPT && !denied.contains(&result.tool) {
                    denied.push(result.tool.clone());
                }
                self.keep(Event::ToolResult(ToolResult { output: String::new(), ..result }));
            }
            Event::Usage(UsageReport { scope: UsageScope::Step, usage }) => {
                self.activity.usage = self.activity.usage.plus(usage)
            }
            Event::Usage(UsageReport { usage, .. }) if usage != Usage::default() => self.activity.usage = usage,
            Event::Usage(_) => {}
            Event::Retry(fault) => {
                let is_again = self.retrying.as_ref().is_some_and(|earlier| earlier.class == fault.class);
                self.retries = if is_again { self.retries.saturating_add(1) } else { 1 };
                self.activity.current = Some(format!("retrying: {}", gist(&fault.message, 120)));
                self.keep(Event::Retry(fault.clone()));
                (self.error, self.retrying) = (None, Some(fault));
            }
            Event::Error(fault) => {
                self.keep(Event::Error(fault.clone()));
                self.ending.take_if(|ending| ending.is_ok());
                self.error.take_if(|first| first.class == FaultClass::Other && fault.class != FaultClass::Other);
                self.error.get_or_insert(fault);
            }
            Event::Unknown { line } => {
                self.unknown_lines += 1;
                self.first_unknown.get_or_insert_with(|| line.clone());
                self.keep(Event::Unknown { line });
            }
        }
    }

    /// Why no command could start, if some were tried.
    pub fn broken_sandbox(&self) -> Option<Fault> {
        let cause = self.unstarted_command.as_ref().filter(|_| !self.has_run_a_command)?;
        Some(Fault::of_class(FaultClass::Sandbox, cause))
    }

    fn note_output(&mut self, ToolResult { id, tool, output, .. }: &ToolResult) {
        let call = self.activity.recent.iter().rev().find_map(|event| match event {
            Event::ToolCall(call) if call.id == *id => Some(call),
            _ => None,
        });
        let is_command = COMMAND_TOOLS.iter().any(|name| name.eq_ignore_ascii_case(tool));
        // A file tool's error may not repeat the path.
        let target = call.filter(|_| !is_command).and_then(|call| call.target.as_deref()).unwrap_or_default();
        let room = EVENTS_KEPT.saturating_sub(self.complaints.len());
        let complaints = output.lines().filter(|line| Watch::is_complaint(line)).take(room);
        self.complaints.extend(complaints.map(|line| format!("{} {target}", gist(line, 1000))));
        if is_command {
            // A harness may put a line or two of its own first.
            match output.lines().take(3).find(|line| SANDBOX_FAILURES.iter().any(|start| line.starts_with(start))) {
                Some(line) => _ = self.unstarted_command.get_or_insert_with(|| line.to_owned()),
                None => self.has_run_a_command = true,
            }
        }
    }

    /// The agent is at work, so whatever failed before was not fatal.
    fn progressed(&mut self) {
        (self.model_replied, self.is_finished) = (true, false);
        self.survived = self.error.take().or(self.survived.take());
        (self.ending, self.retrying) = (None, None);
    }

    fn say(&mut self, text: String) {
        // A closing event often repeats the last message.
        if text.trim().is_empty() || (text == self.message && !self.message_is_preamble) {
            return;
        }
        self.progressed();
        self.activity.current = Some(gist(&text, 120));
        let earlier = std::mem::replace(&mut self.message, text);
        if !std::mem::take(&mut self.message_is_preamble) && report::is_substantive(&earlier) {
            self.report = Some(earlier);
        }
    }

    fn say_more(&mut self, text: &str) {
        self.progressed();
        if self.message.len() < WHOLE_LINE_BYTES {
            self.message.push_str(text);
        } else if !self.message.ends_with(CUT_MARK) {
            self.message.push_str(CUT_MARK);
        }
    }

    fn call(&mut self, call: ToolCall) {
        self.progressed();
        // Tidying up after a finished report does not withdraw it. More work after anything else does.
        if !self.message_is_preamble && report::claim(&self.message) == Some(Claim::Completed) {
            self.report = Some(std::mem::take(&mut self.message));
        } else {
            self.report.take_if(|report| report::claim(report) != Some(Claim::Completed));
        }
        self.message_is_preamble = true;
        self.activity.current =
            Some(format!("{} {}", call.tool, call.target.as_deref().unwrap_or_default()).trim_end().to_owned());
        self.keep(Event::ToolCall(call));
    }

    fn keep(&mut self, event: Event) {
        let Activity { recent: events, events_total, .. } = &mut self.activity;
        if events.len() == EVENTS_KEPT {
            events.remove(FIRST_EVENTS);
        }
        events.push(event);
        *events_total += 1;
    }
}
