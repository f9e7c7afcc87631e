//! `run-output`.

use std::io::{Read, Seek, SeekFrom};
use std::num::NonZeroUsize;

use crate::cli::prelude::*;
use crate::core::LOGS_EXPIRED;
use crate::model::{Quality, ReportSource, RunId, Status};
use crate::redact::{LEAD_IN_BYTES, Redactor};
use crate::store::{Part, Record, Resolved, Run, SEALED, seal_warning};
use crate::view::Located;

#[derive(Debug, Args)]
pub struct RunOutputArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// The report, as is the default where there is one
    #[arg(long)]
    pub completion_report: bool,
    /// The end of the harness's stdout
    #[arg(long)]
    pub stdout: bool,
    /// The end of its stderr
    #[arg(long)]
    pub stderr: bool,
    /// This many lines of a log [default: 80]
    #[arg(long, value_name = "N", value_parser = crate::numbers::whole::<NonZeroUsize>)]
    pub tail: Option<NonZeroUsize>,
    /// At most this many characters of a log [default: 60000]
    #[arg(long, value_name = "N", value_parser = crate::numbers::whole::<NonZeroUsize>)]
    pub max_chars: Option<NonZeroUsize>,
    /// Whole logs
    #[arg(long, conflicts_with_all = ["tail", "max_chars"])]
    pub raw: bool,
}

const TAIL_LINES: usize = 80;
const TAIL_CHARS: usize = 60_000;
/// The most of a log that is ever read into memory.
const MOST_BYTES: u64 = 128 << 20;

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.run-output.v1", rename_all = "camelCase")]
struct Output<'a> {
    alias: &'a str,
    run_id: &'a RunId,
    status: Status,
    sections: Sections,
    #[serde(flatten)]
    located: Option<Located<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    seal_mismatch: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.run-output.v1")]
struct GroupOutput<'a> {
    group: Option<&'a str>,
    runs: Vec<Output<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sections {
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_report: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout: Option<Log>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr: Option<Log>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    content: String,
    bytes: usize,
    completion_report_source: ReportSource,
    result_quality: Option<Quality>,
    /// The agent did not give this as its report.
    synthetic: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Log {
    content: String,
    bytes: u64,
    archived: bool,
    truncated: bool,
    tail_lines: Option<usize>,
    max_chars: Option<usize>,
    char_truncated: bool,
    returned_chars: usize,
    /// Of the lines asked for. Counted in bytes for what was never read.
    omitted_chars: u64,
}

#[derive(Clone, Copy)]
struct Bounds {
    lines: usize,
    chars: usize,
}

pub fn run(app: &App, args: &RunOutputArgs) -> Result<Reply> {
    let TargetArgs { handle, latest } = &args.target;
    if app.global.group.is_none() || handle.is_some() || latest.is_some() {
        let resolved = args.target.choose_or(app, Wanted::Any, Code::AmbiguousRunOutputTarget)?.find()?;
        let output = output(app, args, &resolved)?;
        let Sections { completion_report: None, stdout: None, stderr: None } = &output.sections else {
            return Ok(app.presenter.reply(&output));
        };
        let run = &resolved.run;
        let why = if run.is_live { "yet, as it is still running" } else { "and gave no answer" };
        return Err(err!(MissingCompletionReport, "{} has no report {why}", run.alias()).hint(run.command("logs")));
    }
    let members = app.project()?.select([], app.global.group.as_deref())?;
    let runs = members.iter().map(|resolved| output(app, args, resolved)).collect::<Result<_>>()?;
    Ok(app.presenter.reply(&GroupOutput { group: app.global.group.as_deref(), runs }))
}

fn output<'a>(app: &App, args: &RunOutputArgs, resolved: &'a Resolved) -> Result<Output<'a>> {
    let (run, record) = (&resolved.run, &resolved.run.record);
    let names_a_section = args.completion_report || args.stdout || args.stderr;
    let implies_stdout =
        !args.stderr && (args.raw || args.tail.is_some() || (!names_a_section && args.max_chars.is_some()));
    let wants_report = args.completion_report || !(names_a_section || implies_stdout);
    let report = wants_report.then(|| report(run)).flatten();
    let falls_back = wants_report && report.is_none() && !names_a_section;
    let bounds = (!args.raw).then(|| Bounds {
        lines: args.tail.map_or(TAIL_LINES, NonZeroUsize::get),
        chars: args.max_chars.map_or(TAIL_CHARS, NonZeroUsize::get),
    });
    let log = |wanted: bool, part| wanted.then(|| read_log(record, part, bounds, &app.presenter.redactor)).transpose();
    let sections = Sections {
        completion_report: report,
        stdout: log(args.stdout || implies_stdout || falls_back, Part::Stdout)?,
        stderr: log(args.stderr || falls_back, Part::Stderr)?,
    };
    let seal_mismatch = run.altered(&SEALED);
    let expired = (record.has(Part::LogsExpired) && (sections.stdout.is_some() || sections.stderr.is_some()))
        .then(|| LOGS_EXPIRED.to_owned());
    let (located, warnings) =
        (Located::new(resolved), seal_warning(&seal_mismatch).into_iter().chain(expired).collect());
    Ok(Output {
        alias: run.alias(),
        run_id: run.id(),
        status: run.status(),
        sections,
        located,
        warnings,
        seal_mismatch,
    })
}

/// The report, or else what the agent has said so far.
fn report(run: &Run) -> Option<Report> {
    let record = &run.record;
    let written = run.outcome().and_then(|outcome| outcome.report_source.zip(record.read_text(Part::Report)));
    let recovered = || {
        record.read_text(Part::Answer).filter(|text| !text.is_empty()).map(|text| (ReportSource::StdoutRecovery, text))
    };
    let (source, content) = written.or_else(recovered)?;
    Some(Report {
        bytes: content.len(),
        content,
        completion_report_source: source,
        result_quality: run.outcome().map(|outcome| outcome.quality),
        synthetic: source != ReportSource::Child,
    })
}

fn read_log(record: &Record, part: Part, bounds: Option<Bounds>, redactor: &Redactor) -> Result<Log> {
    if record.has(Part::LogsExpired) {
        return Ok(Log::default());
    }
    let path = record.path(part);
    let unreadable = format!("cannot read {}", path.display());
    let mut file = record.open(part).context(Code::InvalidRunRegistry, &unreadable)?;
    let size = file.metadata().context(Code::InvalidRunRegistry, &unreadable)?.len();
    // A character takes at most four bytes.
    let window = bounds
        .map_or(size, |bounds| (bounds.chars as u64).saturating_mul(4).saturating_add(LEAD_IN_BYTES as u64).min(size));
    if window > MOST_BYTES {
        let (asked, limit, path) = (window >> 20, MOST_BYTES >> 20, path.display());
        return Err(err!(OutputTooLarge, "that is {asked} MiB of log, and the limit is {limit} MiB")
            .hint(format!("Ask for less with --tail or --max-chars, or read {path} itself, which is not redacted.")));
    }
    let mut read = || -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(size - window))?;
        (&mut file).take(window).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().context(Code::InvalidRunRegistry, &unreadable)?;
    let text = String::from_utf8_lossy(&bytes);
    let text = redactor.redact(&text);

    let Bounds { lines, chars } = bounds.unwrap_or(Bounds { lines: usize::MAX, chars: usize::MAX });
    let first_line =
        text.strip_suffix('\n').unwrap_or(&text).rmatch_indices('\n').nth(lines - 1).map(|(end, _)| end + 1);
    let tail = &text[first_line.unwrap_or(0)..];
    let content = &tail[tail.char_indices().nth_back(chars - 1).map_or(0, |(start, _)| start)..];
    let returned_chars = content.chars().count();
    let unread = if first_line.is_some() { 0 } else { size - window };
    let omitted_chars = (tail.chars().count() - returned_chars) as u64 + unread;
    Ok(Log {
        content: content.to_owned(),
        bytes: size,
        archived: false,
        truncated: first_line.is_some() || omitted_chars > 0,
        tail_lines: bounds.map(|bounds| bounds.lines),
        max_chars: bounds.map(|bounds| bounds.chars),
        char_truncated: omitted_chars > 0,
        returned_chars,
        omitted_chars,
    })
}

impl View for Output<'_> {
    fn text(&self, page: &mut Page) {
        page.warnings(&self.warnings);
        let Sections { completion_report, stdout, stderr } = &self.sections;
        let log = |name, log: &'_ Option<Log>| log.as_ref().map(|log| (name, log.content.clone(), log.truncated));
        let report = completion_report.as_ref().map(|report| ("report", report.content.clone(), false));
        let sections: Vec<_> = [report, log("stdout", stdout), log("stderr", stderr)].into_iter().flatten().collect();
        for (name, content, truncated) in &sections {
            if sections.len() > 1 {
                page.span(FAINT, format!("== {name} ==\n"));
            }
            page.block(content);
            if *truncated {
                page.note(FAINT, format!("this is the end of {name}; --raw gives all of it"), "");
            }
        }
    }
}

impl View for GroupOutput<'_> {
    fn text(&self, page: &mut Page) {
        for output in &self.runs {
            output.text(page.span(STRONG, format!("== {} {} ==\n", output.alias, output.status)));
        }
    }
}
