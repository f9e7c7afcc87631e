//! Reading the agent's completion report, and writing one for a run that has none.

use crate::model::{Check, Failure, Mode, Quality, Spec};

/// What the agent says of its own work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Completed,
    Blocked,
    Failed,
}

const SHORT_CHARS: usize = 200;

/// A line without the Markdown that models put around a label, in lower case.
fn bare(line: &str) -> String {
    let start = &line[..line.floor_char_boundary(100)];
    start.trim_start_matches(['#', '-', ' ', '\t']).replace(['*', '_', '`'], "").trim().to_lowercase()
}

/// The first `Status:` line that is the agent's own, and not inside a block of code.
pub fn claim(report: &str) -> Option<Claim> {
    let mut fenced = false;
    report.lines().find_map(|line| {
        fenced ^= line.trim_start().starts_with("```");
        let line = bare(line);
        let value = line.strip_prefix("status").filter(|_| !fenced)?.trim_start().strip_prefix(':')?;
        match value.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty())? {
            "completed" | "complete" => Some(Claim::Completed),
            "blocked" => Some(Claim::Blocked),
            "failed" => Some(Claim::Failed),
            _ => None,
        }
    })
}

/// Whether a text has the shape of a report, as against a passing remark.
pub fn is_substantive(text: &str) -> bool {
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    let chars = text.trim().chars().take(SHORT_CHARS).count();
    let is_heading = |line: &str| {
        let label = bare(line);
        let names = ["status", "verdict", "report", "completion report", "findings", "summary"];
        names.iter().any(|name| label.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(':')))
    };
    let is_bullet = |line: &&str| {
        let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
        ["- ", "* ", "• "].iter().any(|mark| line.starts_with(mark))
            || (numbered.len() < line.len() && numbered.starts_with(". "))
    };
    let bullets = lines().filter(is_bullet).take(2).count();
    (chars >= SHORT_CHARS && lines().nth(1).is_some())
        || bullets == 2
        || (bullets == 1 && chars >= 80)
        || lines().any(is_heading)
}

/// The quality of an answer that the agent did give. It only ever warns.
pub fn quality(answer: &str, spec: &Spec) -> Quality {
    const OPENINGS: [&str; 8] =
        ["let me ", "i'll ", "i will ", "i'm going to ", "now i", "next, i", "working on", "checking "];
    const PHRASES: [&str; 9] = [
        "already done", "already complete", "already delivered", "already reported", "nothing to do",
        "nothing further", "waiting for", "waiting on", "in the background",
    ];
    if spec.structured || spec.mode == Mode::Call || is_substantive(answer) {
        return Quality::Ok;
    }
    let remark = answer[..answer.floor_char_boundary(1000)].to_lowercase().replace('’', "'");
    if OPENINGS.iter().any(|opening| remark.starts_with(opening))
        || PHRASES.iter().any(|phrase| remark.contains(phrase))
    {
        Quality::HousekeepingNoop
    } else if spec.mode == Mode::Safe && answer.chars().take(SHORT_CHARS).count() < SHORT_CHARS {
        Quality::SuspectShort
    } else {
        Quality::Ok
    }
}

pub fn synthesize(failure: &Failure, last_words: &str, check: Option<&Check>) -> String {
    let mut report = format!(
        "Status: failed\n\ndelegate wrote this report, as the run did not end with one that holds.\n\nCause ({}): {}\n",
        failure.error.code, failure.error.message
    );
    for action in &failure.error.next_actions {
        report += &format!("- {action}\n");
    }
    if let Some(Check { output_tail, .. }) = check.filter(|check| check.exit_code != Some(0)) {
        report += &format!("\n## The end of the check's output\n\n{output_tail}\n");
    }
    if !last_words.is_empty() {
        report += &format!("\n## What the agent said last\n\n{last_words}\n");
    }
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_read_through_markdown_and_after_a_preamble() {
        for (expected, report) in [
            (Some(Claim::Blocked), "Status: blocked\nNo network."),
            (Some(Claim::Failed), "Here is my report.\n\n**Status:** FAILED"),
            (Some(Claim::Blocked), "## Status: `blocked` (needs a key)"),
            (Some(Claim::Completed), "Status: completed\nThe job printed\nStatus: failed"),
            (None, "The log says:\n```\nStatus: failed\n```"),
            (None, "The status: failed line is gone."),
        ] {
            assert_eq!(claim(report), expected, "{report}");
        }
    }

    #[test]
    fn reports_are_substantive_and_remarks_are_not() {
        for report in [
            "Verdict: ship it",
            "## Findings",
            "- one\n- two",
            "1. one\n2. two",
            &"word ".repeat(30).repeat(2).replacen(' ', "\n", 1),
        ] {
            assert!(is_substantive(report), "{report}");
        }
        for remark in ["Done.", "- one", "Let me know if you need more.", &"word ".repeat(60)] {
            assert!(!is_substantive(remark), "{remark}");
        }
    }
}
