//! What a harness's output adds up to. It stays small however much the harness prints.

use super::lines::{CUT_MARK, Lines, WHOLE_LINE_BYTES};
use super::process::Stream;
use super::report::{self, Claim};
use super::tail::Tail;
use crate::harness::{Decoder, Ending, Event, Fault, FaultClass, ToolStatus};
use crate::store::{Activity, EVENTS_KEPT, Step};
use crate::text::gist;

const STDERR_BYTES: usize = 16 * 1024;
/// Of the events kept, this many are the run's first.
const FIRST_EVENTS: usize = 10;
/// One rejection may be an expired token that the harness then refreshes.
const REJECTIONS_TO_GIVE_UP: u32 = 3;

pub struct Transcript {
    decoder: Box<dyn Decoder>,
    lines: Lines,
    stderr: Tail,
    pub story: Story,
}

#[derive(Default)]
pub struct Story {
    pub activity: Activity,
    pub ending: Option<Ending>,
    /// The first error since the agent last did anything. Later ones tend to say only that it failed.
    pub error: Option<Fault>,
    /// The request that the harness is retrying, if it has not got through since.
    pub retrying: Option<Fault>,
    /// Going on does not clear this one: with a broken sandbox, the agent talks on though nothing works.
    pub sandbox_fault: Option<Fault>,
    /// We have told the harness to stop. To that, droid reports success, and omp that it gave up.
    pub interrupted: bool,
    pub model_replied: bool,
    pub known_events: bool,
    pub unknown_lines: u64,
    pub first_unknown: Option<String>,
    rejections: u32,
    last_tool: String,
    message: String,
    /// A tool call came after `message`, which makes it a preamble.
    message_is_preamble: bool,
    /// An earlier, fuller message, which a closing pleasantry must not displace.
    report: Option<String>,
}

impl Transcript {
    pub fn new(decoder: Box<dyn Decoder>) -> Self {
        Self {
            decoder,
            lines: Lines::default(),
            stderr: Tail::new(STDERR_BYTES, 2 * STDERR_BYTES),
            story: Story::default(),
        }
    }

    pub fn feed(&mut self, stream: Stream, bytes: &[u8]) {
        let Self { decoder, lines, stderr, story } = self;
        story.activity.last_at = Some(jiff::Timestamp::now());
        match stream {
            Stream::Stdout => {
                story.activity.stdout_bytes += bytes.len() as u64;
                lines.push(bytes, |line| decoder.decode(line).into_iter().for_each(|event| story.take(event)));
            }
            Stream::Stderr => {
                story.activity.stderr_bytes += bytes.len() as u64;
                stderr.push(bytes);
            }
        }
    }

    /// Call at the end of the stream.
    pub fn finish(&mut self) {
        let Self { decoder, lines, story, .. } = self;
        lines.finish(|line| decoder.decode(line).into_iter().for_each(|event| story.take(event)));
    }

    /// The end of stderr, from the start of a line where there is one.
    pub fn stderr_tail(&self) -> String {
        self.stderr.text().trim_start().to_owned()
    }

    pub fn fault_in_stderr(&self) -> Option<Fault> {
        self.decoder.fault_in_stderr(&self.stderr_tail())
    }

    pub fn wind_down(&self) -> std::time::Duration {
        self.decoder.wind_down()
    }

    /// The stream stopped without the closing event that this harness always sends.
    pub fn was_cut_short(&self) -> bool {
        self.story.ending.is_none() && self.decoder.announces_end()
    }
}

impl Story {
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

    /// Whether [`Story::text`] is an answer, and not just the preamble to a tool call.
    pub fn has_answer(&self) -> bool {
        self.report.is_some() || (!self.message_is_preamble && !self.last_message().is_empty())
    }

    pub fn is_key_rejected(&self) -> bool {
        self.rejections >= REJECTIONS_TO_GIVE_UP
    }

    fn take(&mut self, event: Event) {
        self.known_events |= !matches!(event, Event::Unknown(_));
        match event {
            Event::End(_) | Event::Error(_) if self.interrupted => {}
            Event::Session(id) => self.activity.session_id = Some(gist(&id, 200)),
            Event::Turn => self.ending = None,
            Event::Text(text) => self.say(text),
            Event::TextDelta(text) if self.message_is_preamble || self.message.is_empty() => self.say(text),
            Event::TextDelta(text) => self.say_more(&text),
            Event::ToolCall { tool, target } => self.call(tool, target),
            Event::ToolResult { tool, status } => {
                let tool = tool.map_or_else(|| self.last_tool.clone(), |tool| gist(&tool, 80));
                let denied = &mut self.activity.denied_tools;
                if status == ToolStatus::Denied && denied.len() < EVENTS_KEPT && !denied.contains(&tool) {
                    denied.push(tool.clone());
                }
                self.log(Step::ToolCompleted { tool, status });
            }
            Event::StepUsage(usage) => self.activity.usage = self.activity.usage.plus(usage),
            Event::TotalUsage(usage) if usage != Default::default() => self.activity.usage = usage,
            Event::TotalUsage(_) => {}
            Event::Retry(fault) => {
                self.rejections = if fault.class == FaultClass::Auth { self.rejections.saturating_add(1) } else { 0 };
                self.activity.current = Some(format!("retrying: {}", gist(&fault.message, 120)));
                self.log(Step::Retry { message: fault.message.clone() });
                (self.error, self.retrying) = (None, Some(fault));
            }
            Event::Error(fault) => {
                self.log(Step::Error { message: fault.message.clone() });
                self.ending.take_if(|ending| *ending == Ending::Completed);
                let place = if fault.class == FaultClass::Sandbox { &mut self.sandbox_fault } else { &mut self.error };
                place.get_or_insert(fault);
            }
            Event::End(ending) => self.ending = Some(ending),
            Event::Unknown(line) => {
                self.unknown_lines += 1;
                self.first_unknown.get_or_insert_with(|| line.clone());
                self.log(Step::Unknown { line });
            }
        }
    }

    /// The agent is at work, so whatever failed before was not fatal.
    fn progressed(&mut self) {
        (self.model_replied, self.rejections) = (true, 0);
        (self.ending, self.error, self.retrying) = (None, None, None);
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

    fn call(&mut self, tool: String, target: Option<String>) {
        self.progressed();
        // Tidying up after a finished report does not withdraw it. More work after anything else does.
        if !self.message_is_preamble && report::claim(&self.message) == Some(Claim::Completed) {
            self.report = Some(std::mem::take(&mut self.message));
        } else {
            self.report.take_if(|report| report::claim(report) != Some(Claim::Completed));
        }
        self.message_is_preamble = true;
        self.activity.current = Some(format!("{tool} {}", target.as_deref().unwrap_or_default()).trim_end().to_owned());
        self.last_tool.clone_from(&tool);
        self.log(Step::ToolStarted { tool, target });
    }

    fn log(&mut self, step: Step) {
        let Activity { events, events_total, .. } = &mut self.activity;
        if events.len() == EVENTS_KEPT {
            events.remove(FIRST_EVENTS);
        }
        events.push(step);
        *events_total += 1;
    }
}
