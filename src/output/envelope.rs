//! What a launch prints.

use anstyle::Style;
use serde::Serialize;
use serde_json::Value;

use super::fields::{AnswerFields, Ending, Identity, ReportLink, Setting, Standing, error_of};
use super::{BAD, CAUTION, GOOD, PLAIN, Page, Redactor, View};
use crate::plan::Mode;
use crate::store::{Run, Status};
use crate::text::count;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope<'a> {
    #[serde(flatten)]
    identity: Option<Identity<'a>>,
    #[serde(flatten)]
    setting: Setting<'a>,
    #[serde(flatten)]
    standing: Standing<'a>,
    #[serde(flatten)]
    ending: Option<Ending<'a>>,
    #[serde(flatten)]
    answer: AnswerFields,
    #[serde(flatten)]
    call: Option<CallFields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_report_path: Option<std::path::PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_report_command: Option<String>,
    #[serde(skip)]
    run: &'a Run,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CallFields {
    /// Never cut: a call may have no record to read the rest from.
    text: String,
    text_chars: usize,
    text_truncated: bool,
    pure: bool,
    structured_output: bool,
}

impl<'a> Envelope<'a> {
    pub fn new(run: &'a Run, answer: &str, redactor: &Redactor) -> Self {
        let spec = run.spec();
        let answer = AnswerFields::new(answer, redactor);
        let (completion_report_path, completion_report_command) =
            ReportLink::new(run).map(|link| (link.path, link.command)).unzip();
        Self {
            identity: spec.recorded.then(|| Identity::new(run)),
            setting: Setting::new(spec),
            standing: Standing::new(run),
            ending: Ending::new(run),
            call: (spec.mode == Mode::Call).then(|| CallFields {
                text: answer.whole.clone(),
                text_chars: answer.assistant_text_chars,
                text_truncated: false,
                pure: spec.pure,
                structured_output: spec.structured,
            }),
            structured: (spec.structured && run.status() == Status::Succeeded)
                .then(|| serde_json::from_str(&answer.whole).ok())
                .flatten(),
            answer,
            completion_report_path,
            completion_report_command,
            run,
        }
    }
}

impl View for Envelope<'_> {
    fn text(&self, page: &mut Page) {
        page.block(&self.answer.whole).warnings(&self.standing.warnings);
        if let Some(error) = error_of(self.run) {
            page.error(&error);
        }
        if let Some(kept) = self.run.outcome().and_then(|outcome| outcome.artifacts.as_ref()) {
            page.note(PLAIN, "", format!("kept {} in {}", count(kept.file_count, "file"), kept.folder.display()));
        }
        if !self.run.spec().pass_through {
            page.note(status_style(self.run.status()), headline(self.run), figures(self.run));
        }
    }

    fn exit_code(&self) -> u8 {
        self.ending.as_ref().map_or(1, |ending| ending.exit_code)
    }
}

pub fn status_style(status: Status) -> Style {
    match status {
        Status::Succeeded => GOOD,
        Status::Failed | Status::Stale | Status::Unknown => BAD,
        Status::CreatingIsolation | Status::Running | Status::Cancelled => CAUTION,
    }
}

/// "codex-3 succeeded".
pub fn headline(run: &Run) -> String {
    format!("{} {}", if run.spec().recorded { &run.manifest.alias } else { &run.spec().engine }, run.status())
}

/// " in 12.3s · 4.2k tokens · $0.05 · 2 files changed", with whatever of that is known.
pub fn figures(run: &Run) -> String {
    let usage = run.state.as_ref().map(|state| state.activity.usage).unwrap_or_default();
    let changes = run.outcome().and_then(|outcome| outcome.changes.as_ref());
    let parts = [
        Ending::new(run).map(|ending| format!(" in {}", duration(ending.duration_ms))),
        usage.tokens().filter(|&used| used > 0).map(|used| format!(" · {}", tokens(used))),
        usage.cost_usd.filter(|&cost| cost > 0.0).map(|cost| format!(" · ${cost:.*}", if cost < 0.01 { 4 } else { 2 })),
        changes.map(|changes| format!(" · {} changed", count(changes.file_count, "file"))),
    ];
    parts.into_iter().flatten().collect()
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        ..60 => format!("{:.1}s", milliseconds as f64 / 1000.0),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

pub fn tokens(used: u64) -> String {
    match used {
        ..1000 => format!("{used} tokens"),
        1000..1_000_000 => format!("{:.1}k tokens", used as f64 / 1e3),
        _ => format!("{:.1}M tokens", used as f64 / 1e6),
    }
}
