//! One event of a run, for people: the same for every harness.

use super::envelope::{figures, headline, status_style};
use super::{BAD, CAUTION, FAINT, PLAIN, Page, STRONG, View};
use crate::model::{Event, TimedEvent, ToolCall, ToolResult, ToolStatus};
use crate::prelude::*;
use crate::store::Run;
use crate::text::last_lines;

const OUTPUT_LINES: usize = 10;

#[derive(Serialize)]
pub struct Line<'a> {
    #[serde(flatten)]
    pub event: &'a TimedEvent,
    #[serde(skip)]
    pub run: &'a Run,
}

impl View for Line<'_> {
    fn text(&self, page: &mut Page) {
        match &self.event.event {
            Event::Start { engine, attempt: attempt @ 2.. } => {
                page.span(STRONG, format!("== attempt {attempt}: {engine} ==\n"))
            }
            Event::Steer { text } => page.span(CAUTION, "steer: ").block(text),
            Event::Text { text } => page.block(text.trim_end()),
            Event::ToolCall(ToolCall { tool, target, .. }) => {
                let target = target.as_ref().map(|target| format!(" {target}")).unwrap_or_default();
                page.span(STRONG, format!("> {tool}")).span(PLAIN, target + "\n")
            }
            Event::ToolResult(ToolResult { tool, status, output, .. }) => {
                let lines = last_lines(output, OUTPUT_LINES).lines();
                page.span(FAINT, lines.map(|line| format!("  | {line}\n")).collect::<String>());
                match status {
                    ToolStatus::Succeeded => page,
                    ToolStatus::Failed => page.span(CAUTION, format!("  {tool} failed\n")),
                    ToolStatus::Denied => page.span(CAUTION, format!("  {tool} was denied\n")),
                }
            }
            Event::Retry(fault) => page.span(CAUTION, "retry: ").block(&fault.message),
            Event::Warning { message } => page.span(CAUTION, "warning: ").block(message),
            Event::Error(fault) => page.span(BAD, "error: ").block(&fault.message),
            Event::Unknown { line } => page.span(FAINT, format!("? {line}\n")),
            Event::End { status, message, .. } => page
                .span(status_style(*status), headline(self.run))
                .span(PLAIN, figures(self.run) + "\n")
                .block(message.as_deref().unwrap_or_default())
                .block(self.run.failed_check().map_or("", |check| &check.output_tail)),
            _ => page,
        };
    }
}
