//! How changes to files are shown.

use anstyle::AnsiColor;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{GOOD, PLAIN, Page, STRONG};
use crate::model::{Blob, ChangeSummary, Commit, Commits, Delta, DeltaKind, Divergence, Spec, line_totals};
use crate::text::count;

const REMOVED: anstyle::Style = AnsiColor::Red.on_default();
const HUNK: anstyle::Style = AnsiColor::Cyan.on_default();
const BAR_WIDTH: u64 = 40;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangedFile {
    path: String,
    status: DeltaKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    old_path: Option<String>,
    /// Both null for a binary file.
    insertions: Option<u64>,
    deletions: Option<u64>,
}

impl From<&Delta> for ChangedFile {
    fn from(delta: &Delta) -> Self {
        let (insertions, deletions) = delta.lines.unzip();
        let old_path = delta.renamed_from.as_ref().map(|path| path.text().into_owned());
        Self { path: delta.path.text().into_owned(), status: delta.kind(), old_path, insertions, deletions }
    }
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stat {
    pub raw: String,
    files_changed: usize,
    insertions: u64,
    deletions: u64,
}

impl Stat {
    pub fn new(files_changed: usize, insertions: u64, deletions: u64) -> Self {
        let raw = format!("{} changed, +{insertions} -{deletions}", count(files_changed, "file"));
        Self { raw, files_changed, insertions, deletions }
    }

    pub fn of(deltas: &[Delta]) -> Self {
        let (insertions, deletions) = line_totals(deltas);
        Self::new(deltas.len(), insertions, deletions)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkSummary<'a> {
    base_commit: Option<&'a str>,
    head_commit: Option<&'a str>,
    no_changes: bool,
    changed_files: Vec<ChangedFile>,
    changed_files_count: usize,
    changed_files_truncated: bool,
    /// The changed files that git ignores.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ignored_files: Vec<String>,
    pub diff_stat: Stat,
    /// The same: the agent's changes, committed or not.
    diff_stat_vs_base: Stat,
    commit_inspection_status: &'static str,
    commits_created: &'a [Commit],
    commits_created_count: Option<usize>,
    commits_created_truncated: bool,
    #[serde(flatten)]
    branch: Option<BranchFields<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BranchFields<'a> {
    branch: String,
    source_head: Option<&'a str>,
    dirty: bool,
    branch_ahead_of_base: Against<'a>,
    branch_ahead_of_source: Divergence,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Against<'a> {
    #[serde(flatten)]
    pub divergence: Divergence,
    pub base_oid: Option<&'a str>,
}

impl<'a> WorkSummary<'a> {
    pub fn new(spec: &'a Spec, changes: &'a ChangeSummary, commits: Option<&'a Commits>) -> Self {
        let stat = Stat::new(changes.file_count, changes.insertions, changes.deletions);
        let standing = commits.and_then(|commits| commits.branch.as_ref());
        Self {
            base_commit: changes.base_commit.as_deref(),
            head_commit: standing.map(|standing| standing.head.as_str()).or(changes.head_commit.as_deref()),
            no_changes: changes.file_count == 0 && commits.is_some_and(|commits| commits.count == 0),
            changed_files: changes.first_files.iter().map(ChangedFile::from).collect(),
            changed_files_count: changes.file_count,
            changed_files_truncated: changes.file_count > changes.first_files.len(),
            ignored_files: changes.first_ignored.iter().map(|path| path.text().into_owned()).collect(),
            diff_stat: stat.clone(),
            diff_stat_vs_base: stat,
            commit_inspection_status: if commits.is_some() { "verified" } else { "unverified" },
            commits_created: commits.map_or(&[], |commits| &commits.latest),
            commits_created_count: commits.map(|commits| commits.count),
            commits_created_truncated: commits.is_some_and(|commits| commits.count > commits.latest.len()),
            branch: spec.worktree().zip(standing).map(|(worktree, standing)| BranchFields {
                branch: worktree.branch(),
                source_head: standing.source_head.as_deref(),
                dirty: standing.is_dirty,
                branch_ahead_of_base: Against { divergence: standing.from_base, base_oid: Some(&worktree.base_commit) },
                branch_ahead_of_source: standing.from_source,
            }),
        }
    }
}

/// A line a file, with a bar for its size, as `git diff --stat` has.
pub fn stat_lines(deltas: &[Delta], page: &mut Page) {
    let name = |delta: &Delta| {
        delta.renamed_from.as_ref().map_or_else(|| delta.path.to_string(), |old| format!("{old} => {}", delta.path))
    };
    let width = deltas.iter().map(|delta| name(delta).width()).max().unwrap_or(0).min(60);
    let largest =
        deltas.iter().filter_map(|delta| delta.lines).map(|(added, removed)| added + removed).max().unwrap_or(0);
    let scaled = |lines: u64| (lines * BAR_WIDTH).div_ceil(largest.max(BAR_WIDTH)) as usize;
    for delta in deltas {
        page.span(PLAIN, format!(" {}{} | ", name(delta), " ".repeat(width.saturating_sub(name(delta).width()))));
        match delta.lines {
            None if delta.before.iter().chain(&delta.after).any(Blob::is_gitlink) => page.span(PLAIN, "submodule"),
            None => page.span(PLAIN, "binary"),
            Some((0, 0)) => page.span(PLAIN, "   0"),
            Some((added, removed)) => page
                .span(PLAIN, format!("{:>4} ", added + removed))
                .span(GOOD, "+".repeat(scaled(added)))
                .span(REMOVED, "-".repeat(scaled(removed))),
        };
        page.span(PLAIN, "\n");
    }
}

/// For a terminal. The encoded content of binary files is left out.
pub fn coloured_patch(patch: &str, page: &mut Page) {
    let (mut in_header, mut in_binary) = (false, false);
    for line in patch.lines() {
        if line.starts_with("diff --git ") {
            (in_header, in_binary) = (true, false);
        }
        in_header &= !line.starts_with("@@");
        let style = match line.as_bytes().first() {
            _ if in_binary || (in_header && line.starts_with("index ")) => continue,
            _ if in_header => STRONG,
            Some(b'@') => HUNK,
            Some(b'+') => GOOD,
            Some(b'-') => REMOVED,
            _ => PLAIN,
        };
        in_binary = in_header && line == "GIT binary patch";
        page.span(style, line).span(PLAIN, "\n");
    }
}
