//! How results are shown: as text, or as the wide JSON of the Python tool, which scripts rely on and no layer below
//! knows of. Everything passes through redaction, and text through [`neutralise`].

pub mod changes;
pub mod codes;
pub mod dry_run;
pub mod ending;
pub mod envelope;
pub mod fan_out;
mod fields;
pub mod listing;
pub mod live;

pub mod review;
pub mod runs;
pub mod steer;
mod terminal;
pub mod transcript;
pub mod worktree;

pub use self::fields::sandbox_text;
use std::io::Write;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};

pub use self::fields::{AnswerFields, Located, ReportLink, Time, resumed_by};
pub use self::terminal::{fit, table};
use crate::prelude::*;
use crate::redact::Redactor;
use crate::text::{count, neutralise, shell_path};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

/// A command's result. Its JSON is its serialised form, to which `ok` is added.
pub trait View: Serialize {
    fn text(&self, page: &mut Page);

    fn exit_code(&self) -> u8 {
        0
    }

    fn is_ok(&self) -> bool {
        self.exit_code() == 0
    }
}

/// Text for people: the result for stdout, and notes about it for stderr.
#[derive(Default)]
pub struct Page {
    out: Vec<(Style, String)>,
    notes: Vec<(Style, String)>,
    warned: std::collections::HashSet<String>,
    /// Our own help, already styled.
    help: String,
}

impl Page {
    pub fn span(&mut self, style: Style, text: impl Into<String>) -> &mut Self {
        self.out.push((style, text.into()));
        self
    }

    /// Adds a line end unless there is one, or there is no text.
    pub fn block(&mut self, text: &str) -> &mut Self {
        self.span(PLAIN, text).span(PLAIN, if text.is_empty() || text.ends_with('\n') { "" } else { "\n" })
    }

    pub fn field(&mut self, label: &str, value: impl std::fmt::Display) -> &mut Self {
        self.span(FAINT, format!("{:<12}", format!("{label}: "))).span(PLAIN, format!("{value}\n"))
    }

    pub fn help(&mut self, styled: &clap::builder::StyledStr) {
        self.help = styled.ansi().to_string();
    }

    pub fn note(&mut self, style: Style, label: impl Into<String>, text: impl std::fmt::Display) -> &mut Self {
        self.notes.extend([(style, label.into()), (PLAIN, format!("{text}\n"))]);
        self
    }

    /// What `write` lays out for stdout goes to stderr instead.
    pub fn aside(&mut self, write: impl FnOnce(&mut Self)) {
        let mut aside = Self::default();
        write(&mut aside);
        self.notes.append(&mut aside.out);
    }

    pub fn warnings(&mut self, warnings: &[String]) -> &mut Self {
        for warning in warnings {
            // The runs of a group often have the same to say.
            if self.warned.insert(warning.clone()) {
                self.note(CAUTION, "warning: ", warning);
            }
        }
        self
    }

    pub fn error(&mut self, error: &Error) -> &mut Self {
        self.note(BAD, format!("{}: ", error.code), &error.message);
        error.next_actions.iter().fold(self, |page, action| page.note(PLAIN, "  ", action))
    }
}

/// How to show a result.
pub struct Presenter {
    pub format: Format,
    pub redactor: Redactor,
}

/// A result that is ready to print.
#[derive(Default)]
pub struct Reply {
    stdout: String,
    /// For stdout, byte for byte.
    exact: Vec<u8>,
    stderr: String,
    exit_code: u8,
}

impl Reply {
    /// For a command whose output has already been printed.
    pub fn exit(exit_code: u8) -> Self {
        Self { exit_code, ..Self::default() }
    }

    pub fn with_exact(self, exact: Vec<u8>) -> Self {
        Self { exact, ..self }
    }
}

impl Presenter {
    pub fn new(format: Format, redact: bool) -> Self {
        Self { format, redactor: Redactor::new(redact) }
    }

    /// Prints one item of a stream now. False once nobody is reading.
    pub fn stream(&self, item: &impl View) -> bool {
        let text = match self.format {
            Format::Json => terminal::json_line(&self.redacted(item)),
            Format::Text => {
                let mut page = Page::default();
                item.text(&mut page);
                self.paint(&page.out)
            }
        };
        write_stdout(&text, self.format).is_ok()
    }

    /// Prints on stderr now what `item` lays out for stdout.
    pub fn remark(&self, item: &impl View) {
        let mut page = Page::default();
        item.text(&mut page);
        write_stderr(&self.paint(&page.out));
    }

    fn redacted(&self, view: &impl Serialize) -> Value {
        self.without_secrets(serde_json::to_value(view))
    }

    fn without_secrets(&self, json: serde_json::Result<Value>) -> Value {
        let mut json = json.unwrap_or_else(|cause| serde_json::json!({"message": cause.to_string()}));
        self.redactor.redact_json(&mut json);
        json
    }

    pub fn reply(&self, view: &impl View) -> Reply {
        self.reply_with(view.exit_code(), &|| self.json_line(view), &|page| view.text(page))
    }

    /// Compiled once, and not for each view.
    fn reply_with(&self, exit_code: u8, json_line: &dyn Fn() -> String, text: &dyn Fn(&mut Page)) -> Reply {
        if self.format == Format::Json {
            return Reply { stdout: json_line(), exit_code, ..Reply::default() };
        }
        let mut page = Page::default();
        text(&mut page);
        let stdout = page.help + &self.paint(&page.out);
        let mut stderr = without_needless_cwd(self.paint(&page.notes));
        if let hidden @ 1.. = self.redactor.hidden() {
            let values = count(hidden, "value");
            stderr += &format!("{FAINT}hid {values} that looked like a credential; --no-redact shows all{FAINT:#}\n");
        }
        Reply { stdout, stderr, exit_code, exact: Vec::new() }
    }

    pub fn json_line(&self, view: &impl View) -> String {
        terminal::json_line(&self.json(view))
    }

    /// What `write` lays out for stdout, fit to show, for a caller that draws it itself.
    pub fn spans(&self, write: impl FnOnce(&mut Page)) -> Vec<(Style, String)> {
        let mut page = Page::default();
        write(&mut page);
        page.out.into_iter().map(|(style, text)| (style, self.shown(&text))).collect()
    }

    pub fn shown(&self, text: &str) -> String {
        self.redactor.redact(&neutralise(text)).into_owned()
    }

    pub fn json(&self, view: &impl View) -> Value {
        self.with_outcome(self.redacted(view), view.is_ok())
    }

    fn with_outcome(&self, mut json: Value, is_ok: bool) -> Value {
        json["ok"] = is_ok.into();
        if let hidden @ 1.. = self.redactor.hidden() {
            json["redactedCount"] = hidden.into();
        }
        json
    }

    fn paint(&self, spans: &[(Style, String)]) -> String {
        let paint = |(style, text): &(Style, String)| format!("{style}{}{style:#}", self.shown(text));
        spans.iter().map(paint).collect()
    }
}

/// A suggested command need not name the folder that the reader is in.
fn without_needless_cwd(notes: String) -> String {
    match std::env::current_dir() {
        Ok(here) => notes.replace(&format!("delegate --cwd {} ", shell_path(&here)), "delegate "),
        Err(_) => notes,
    }
}

/// An error that kept a command from doing anything.
#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.error.v1", rename_all = "camelCase")]
pub struct Refusal<'a> {
    #[serde(flatten)]
    problem: fields::Problem<'a>,
    exit_code: u8,
    #[serde(skip)]
    error: &'a Error,
}

impl<'a> Refusal<'a> {
    pub fn new(error: &'a Error) -> Self {
        Self { problem: fields::Problem::new(error), exit_code: error.code.exit_code(), error }
    }
}

impl View for Refusal<'_> {
    fn text(&self, page: &mut Page) {
        page.error(self.error);
    }

    fn exit_code(&self) -> u8 {
        self.exit_code
    }
}

pub fn print(reply: Result<Reply>, format: Format) -> ExitCode {
    let reply = reply
        .inspect_err(|error| tracing::debug!(?error, "refused"))
        .unwrap_or_else(|error| Presenter::new(format, true).reply(&Refusal::new(&error)));
    let written = io::stdout().write_all(&reply.exact).and_then(|()| write_stdout(&reply.stdout, format));
    write_stderr(&reply.stderr);
    match written {
        // A reader that left has all it wanted. An answer lost to a full disk is a failure.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            write_stderr(&format!("cannot write to stdout: {error}\n"));
            reply.exit_code.max(1).into()
        }
        _ => reply.exit_code.into(),
    }
}

fn write_stdout(text: &str, format: Format) -> io::Result<()> {
    match format {
        // Not through the filter for colours, which has no business in JSON.
        Format::Json => io::stdout().write_all(text.as_bytes())?,
        Format::Text => anstream::stdout().write_all(text.as_bytes())?,
    }
    io::stdout().flush()
}

fn write_stderr(text: &str) {
    // There is nowhere left to report a failure.
    let _ = anstream::stderr().write_all(text.as_bytes());
}
