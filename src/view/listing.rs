//! Runs as rows that each fit one line, for `runs`, `ps` and `watch`.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::envelope::{cost, status_style, tokens};
use super::{BAD, FAINT, GOOD, PLAIN, STRONG, fit};
use crate::model::{Status, Usage};
use crate::redact::Redactor;
use crate::store::Run;
use crate::text::neutralise;

const HEADING: [&str; 8] = ["RUN", "REPO", "STATUS", "TIME", "CHANGE", "CHECK", "COST", "TASK"];
const GAP: usize = 2;
/// While the task has less, the repository's column gives way, and then others go.
const TASK_COLUMNS: usize = 20;
const REPO: usize = 1;
/// The least useful first.
const DISPENSABLE: [usize; 4] = [4, 5, 3, 6];

pub type Cells = [(Style, String); 8];

/// `branches` lead to it in a tree. `usage` may be more than its own.
pub fn cells(run: &Run, task: &str, branches: &str, usage: Usage, shows_repo: bool) -> Cells {
    let (spec, status) = (run.spec(), run.status());
    let repo = spec.checkout.project_root.file_name().filter(|_| shows_repo).unwrap_or_default().to_string_lossy();
    let word = if status == Status::CreatingIsolation { "preparing".to_owned() } else { status.to_string() };
    let time = match run.elapsed().as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}", seconds / 3600, seconds % 3600 / 60),
    };
    let change = run
        .changes()
        .map(|it| if it.file_count == 0 { "none".to_owned() } else { format!("+{} -{}", it.insertions, it.deletions) });
    let check = run.check().map(|check| if check.exit_code == Some(0) { (GOOD, "pass") } else { (BAD, "fail") });
    let used = || Some(tokens(usage.tokens().filter(|&used| used > 0)?).replace(" tokens", " tok"));
    [
        (STRONG, format!("{branches}{}", run.label())),
        (PLAIN, neutralise(&repo).replace(['\n', '\t'], " ")),
        (status_style(status), word),
        (PLAIN, time),
        (PLAIN, change.unwrap_or_default()),
        check.map_or((PLAIN, String::new()), |(style, word)| (style, word.to_owned())),
        (PLAIN, cost(usage).or_else(used).unwrap_or_default()),
        // Before it is cut, or half a credential would no longer have its shape.
        (PLAIN, Redactor::new(true).redact(&neutralise(task)).into_owned()),
    ]
}

/// The heading and then each row, within `room` columns. A column that is empty in every row is left out.
pub fn lay_out(rows: &[Cells], room: usize) -> Vec<Vec<(Style, String)>> {
    let widest = |column: usize| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0);
    let mut widths: [usize; 7] =
        std::array::from_fn(|column| if widest(column) == 0 { 0 } else { widest(column).max(HEADING[column].len()) });
    let left = |widths: &[usize; 7]| room.saturating_sub(widths.iter().filter(|&&it| it > 0).map(|it| it + GAP).sum());
    widths[REPO] = widths[REPO].min((widths[REPO] + left(&widths)).saturating_sub(TASK_COLUMNS).clamp(10, 24));
    for column in DISPENSABLE {
        if left(&widths) < TASK_COLUMNS / 2 {
            widths[column] = 0;
        }
    }
    let line = |row: &Cells| {
        let columns = row.iter().zip(widths).filter(|(_, width)| *width > 0).map(|((style, text), width)| {
            let text = fit(if text.is_empty() { "-" } else { text }, width);
            (*style, format!("{text}{}", " ".repeat(width + GAP - text.width())))
        });
        columns.chain([(row[7].0, fit(&row[7].1, left(&widths)))]).collect()
    };
    [HEADING.map(|title| (FAINT, title.to_owned()))].iter().chain(rows).map(line).collect()
}
