//! `logs`: the raw output, decoded again, as one transcript for every harness.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use serde::Serialize;

use super::Session;
use super::run_output::LOGS_EXPIRED;
use crate::cli::LogsArgs;
use crate::error::{Code, Context, Result};
use crate::harness::{self, Decoder, Ending, Event, ToolStatus, Usage};
use crate::output::envelope::{figures, headline, status_style};
use crate::output::{BAD, CAUTION, FAINT, PLAIN, Page, Presenter, Reply, STRONG, View};
use crate::store::{FailureKind, Part, Run, Status, Stored, seal_warning};
use crate::supervisor::{self, Lines};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);
/// Pieces of a message are gathered, so that a credential is never split past recognition, but only so far.
const MOST_GATHERED_BYTES: usize = 1 << 20;

#[derive(Serialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(super) enum Entry<'a> {
    Start {
        engine: &'a str,
        attempt: usize,
    },
    Session {
        id: String,
    },
    Text {
        text: &'a str,
    },
    ToolCall {
        tool: &'a str,
        target: Option<String>,
    },
    ToolResult {
        tool: &'a str,
        status: ToolStatus,
    },
    Usage {
        scope: &'static str,
        #[serde(flatten)]
        usage: Usage,
    },
    Retry {
        message: String,
    },
    Error {
        message: String,
    },
    Unknown {
        line: String,
    },
    Warning {
        message: String,
    },
    End {
        status: Status,
        failure_kind: Option<FailureKind>,
        message: Option<&'a str>,
        #[serde(skip)]
        run: &'a Run,
    },
}

pub fn run(session: &Session, args: &LogsArgs) -> Result<Reply> {
    let mut stored = session.target(&args.target, Code::InvalidOptionCombination, |_| true)?.stored;
    let mut printer = Printer {
        presenter: &session.presenter,
        is_read: true,
        gathered: String::new(),
        last_text: String::new(),
        last_tool: String::new(),
    };
    let unreadable = format!("cannot read {}", stored.record.path(Part::Stdout).display());
    match stored.record.open(Part::Stdout) {
        Ok(log) => {
            stored = transcribe(log, stored, args.follow, &mut printer).context(Code::InvalidRunRegistry, unreadable)?
        }
        Err(_) if stored.record.logs_expired() => printer.print(&Entry::Warning { message: LOGS_EXPIRED.to_owned() }),
        // The seal reports it.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
        Err(cause) => return Err(cause).context(Code::InvalidRunRegistry, unreadable),
    }
    let Stored { record, run } = &stored;
    seal_warning(&record.altered(run, &[Part::Stdout]))
        .into_iter()
        .for_each(|message| printer.print(&Entry::Warning { message }));
    if !run.status().is_live() {
        let (failure_kind, message) =
            run.failure().map(|failure| (failure.kind, failure.error.message.as_str())).unzip();
        printer.print(&Entry::End { status: run.status(), failure_kind, message, run });
    }
    Ok(Reply::exit(0))
}

/// Prints the log, and gives the run as it stood at the end of that.
fn transcribe(log: File, mut stored: Stored, follow: bool, printer: &mut Printer) -> io::Result<Stored> {
    let mut reader = Reader { log, position: 0, attempts_begun: 0, decoder: None, lines: Lines::default() };
    loop {
        // The order matters: a run that is seen ended has written everything, and an attempt is filed before its output.
        let had_ended = !stored.run.status().is_live();
        let size = reader.log.metadata()?.len();
        stored = supervisor::inspect(stored.reread());
        reader.read_to(size, &stored.run, printer)?;
        if had_ended {
            reader.finish(printer);
            break;
        }
        if stored.run.status().is_live() {
            if !(follow && printer.is_read) {
                break;
            }
            std::thread::sleep(FOLLOW_INTERVAL);
        }
    }
    printer.flush();
    Ok(stored)
}

/// One log holds all of a run's attempts, each in the format of its own harness.
struct Reader {
    log: File,
    position: u64,
    attempts_begun: usize,
    decoder: Option<Box<dyn Decoder>>,
    lines: Lines,
}

impl Reader {
    fn read_to(&mut self, size: u64, run: &Run, printer: &mut Printer) -> io::Result<()> {
        let earlier = run
            .state
            .iter()
            .flat_map(|state| &state.attempts)
            .map(|attempt| (attempt.engine.as_str(), attempt.stdout_bytes));
        let (mut end, mut buffer) = (0_u64, vec![0; 64 * 1024]);
        for (index, (engine, length)) in earlier.chain([(run.spec().engine.as_str(), u64::MAX)]).enumerate() {
            let start = end;
            end = end.saturating_add(length);
            // Until a later attempt has printed, the record may still name the engine before it.
            let is_certain = index == 0 || size > start || !run.status().is_live();
            if index == self.attempts_begun && self.position >= start && is_certain {
                self.finish(printer);
                printer.flush();
                printer.print(&Entry::Start { engine, attempt: index + 1 });
                printer.last_text.clear();
                (self.decoder, self.attempts_begun) = (Some(harness::decoder_for(engine)), index + 1);
            }
            while let Some(decoder) = self.decoder.as_mut().filter(|_| printer.is_read) {
                let length = (&mut self.log).take(end.min(size).saturating_sub(self.position)).read(&mut buffer)?;
                if length == 0 {
                    break;
                }
                self.position += length as u64;
                self.lines.push(&buffer[..length], |line| {
                    decoder.decode(line).into_iter().for_each(|event| printer.take(event))
                });
            }
        }
        Ok(())
    }

    fn finish(&mut self, printer: &mut Printer) {
        if let Some(decoder) = &mut self.decoder {
            self.lines.finish(|line| decoder.decode(line).into_iter().for_each(|event| printer.take(event)));
        }
    }
}

struct Printer<'a> {
    presenter: &'a Presenter,
    /// False once the reader of our output has gone.
    is_read: bool,
    gathered: String,
    last_text: String,
    last_tool: String,
}

impl Printer<'_> {
    fn print(&mut self, entry: &Entry) {
        self.is_read = self.is_read && self.presenter.stream(entry);
    }

    fn flush(&mut self) {
        let text = std::mem::take(&mut self.gathered);
        // A closing event often repeats the last message.
        if !text.trim().is_empty() && text != self.last_text {
            self.print(&Entry::Text { text: &text });
            self.last_text = text;
        }
    }

    fn take(&mut self, event: Event) {
        if !matches!(event, Event::TextDelta(_)) || self.gathered.len() > MOST_GATHERED_BYTES {
            self.flush();
        }
        match event {
            Event::TextDelta(text) => self.gathered += &text,
            Event::Text(text) => {
                self.gathered = text;
                self.flush();
            }
            Event::ToolCall { tool, target } => {
                self.print(&Entry::ToolCall { tool: &tool, target });
                (self.last_tool, self.last_text) = (tool, String::new());
            }
            Event::ToolResult { tool, status } => {
                self.print(&Entry::ToolResult { tool: &tool.unwrap_or_else(|| self.last_tool.clone()), status })
            }
            Event::Session(id) => self.print(&Entry::Session { id }),
            Event::StepUsage(usage) => self.print(&Entry::Usage { scope: "step", usage }),
            Event::TotalUsage(usage) => self.print(&Entry::Usage { scope: "total", usage }),
            Event::Retry(fault) => self.print(&Entry::Retry { message: fault.message }),
            Event::Error(fault) | Event::End(Ending::Failed(fault)) => {
                self.print(&Entry::Error { message: fault.message })
            }
            Event::Unknown(line) => self.print(&Entry::Unknown { line }),
            Event::Turn | Event::End(Ending::Completed) => {}
        }
    }
}

impl View for Entry<'_> {
    fn text(&self, page: &mut Page) {
        match self {
            Self::Start { attempt: 1, .. }
            | Self::Session { .. }
            | Self::Usage { .. }
            | Self::ToolResult { status: ToolStatus::Succeeded, .. } => page,
            Self::Start { engine, attempt } => page.span(STRONG, format!("== attempt {attempt}: {engine} ==\n")),
            Self::Text { text } => page.block(text.trim_end()),
            Self::ToolCall { tool, target } => page
                .span(STRONG, format!("> {tool}"))
                .block(format!(" {}", target.as_deref().unwrap_or_default()).trim_end())
                .span(PLAIN, if target.is_some() { "" } else { "\n" }),
            Self::ToolResult { tool, status } => page.span(
                CAUTION,
                format!("  {tool} {}\n", if *status == ToolStatus::Denied { "was denied" } else { "failed" }),
            ),
            Self::Retry { message } => page.span(CAUTION, "retry: ").block(message),
            Self::Warning { message } => page.span(CAUTION, "warning: ").block(message),
            Self::Error { message } => page.span(BAD, "error: ").block(message),
            Self::Unknown { line } => page.span(FAINT, format!("? {line}\n")),
            Self::End { status, message, run, .. } => page
                .span(status_style(*status), headline(run))
                .span(PLAIN, figures(run) + "\n")
                .block(message.unwrap_or_default())
                .block(run.failed_check().map_or("", |check| &check.output_tail)),
        };
    }
}
