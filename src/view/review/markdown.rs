//! Markdown, for a job summary or a comment. A finding's text cannot add a link, an image, HTML or a mention to it.

use std::fmt::Write;

use super::{ReviewView, ScopeLines, one_line, provenance, summaries};
use crate::model::review::{Evidence, Finding};

pub fn render(view: &ReviewView) -> String {
    let tally = if view.alias.is_some() || view.exit_code != 0 { view.tally() } else { "nothing to review".to_owned() };
    let mut text = format!("## Review: {tally}\n\n");
    ScopeLines(view.scope).lines().iter().for_each(|line| _ = write!(text, "{}\n\n", escaped(line)));
    view.report.problems.iter().for_each(|it| _ = write!(text, "**Incomplete:** {}\n\n", inline(&one_line(it))));
    view.findings(true).for_each(|finding| add(finding, &mut text));
    if view.findings(false).next().is_some() {
        text += "## Not anchored\n\nThe code that these quote is not in the reviewed files.\n\n";
        view.findings(false).for_each(|finding| add(finding, &mut text));
    }
    for (engine, summary) in summaries(&view.report.runs) {
        let _ = writeln!(text, "- **{}:** {}", escaped(engine), inline(&one_line(summary)));
    }
    text
}

fn add(finding @ Finding { id, claim, .. }: &Finding, text: &mut String) {
    let (title, file) = (inline(&one_line(&claim.title)), one_line(&claim.file).replace('`', "'"));
    let _ =
        write!(text, "### {id}. {}: {title}\n\nAt `{file}:{}`\n\n{}", claim.severity, claim.line, code(&claim.quote));
    claim.body.trim().lines().for_each(|line| _ = writeln!(text, "> {}", inline(line.trim_start())));
    let _ = write!(text, "\n{}\n\n", escaped(&provenance(finding)));
    if let Some(repro) = &claim.repro {
        let trial = claim.trial.as_ref().filter(|_| finding.evidence == Evidence::Reproduced);
        let output = trial.map_or("", |trial| crate::text::last_lines(trial.change.output.trim_end(), 10));
        *text += &code(&format!("$ {repro}\n{output}"));
    }
}

/// In a quotation, so that no line of it can start as a CI runner's command does.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let lines: String = text.trim_end().lines().map(|line| format!("> {line}\n")).collect();
    format!("> {fence}\n{lines}> {fence}\n\n")
}

/// Keeps code spans, and nothing else.
fn inline(line: &str) -> String {
    let pieces: Vec<&str> = line.split('`').collect();
    let inner = pieces.iter().take(pieces.len() - 1).skip(1);
    if pieces.len().is_multiple_of(2) || inner.into_iter().any(|piece| piece.is_empty()) {
        return escaped(line);
    }
    let piece = |(index, piece): (usize, &&str)| if index % 2 == 0 { escaped(piece) } else { format!("`{piece}`") };
    pieces.iter().enumerate().map(piece).collect()
}

fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '#' | '|' | '~' => safe.extend(['\\', c]),
            '<' => safe += "&lt;",
            '&' => safe += "&amp;",
            // GitHub finds a mention even behind a backslash.
            '@' => safe += "@&#8203;",
            _ => safe.push(c),
        }
    }
    safe.replace("://", ":&#8203;//").replace("www.", "www&#8203;.")
}
