//! `worktree show`.

use super::entry::{Entry, LISTED_PATHS};
use crate::cli::prelude::*;
use crate::model::{ChangeSummary, Commits, Delta};
use crate::run::commits_on_branch;
use crate::text::shell_path;
use crate::view::changes::{Against, WorkSummary, stat_lines};
use crate::view::worktree::Creation;

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.worktree-show.v1", rename_all = "camelCase")]
struct Shown<'a> {
    #[serde(flatten)]
    entry: Entry,
    creation_context: Option<Creation<'a>>,
    work_summary: Option<WorkSummary<'a>>,
    current_source_head_ref: Option<String>,
    porcelain_status: Vec<String>,
    porcelain_status_total_lines: usize,
    porcelain_status_truncated: bool,
    ahead_behind: Option<AheadBehind<'a>>,
    suggested_commands: Suggested,
    #[serde(skip)]
    deltas: &'a [Delta],
    #[serde(skip)]
    commits: Option<&'a Commits>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AheadBehind<'a> {
    vs_creation_base: Against<'a>,
    vs_current_head: Against<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Suggested {
    review_diff: String,
    review_diff_vs_creation_base: String,
    apply: String,
    merge_into_source: Option<String>,
    cherry_pick_range: Option<String>,
    safe_remove: String,
    discard_and_remove: String,
}

pub fn run(app: &App, target: &TargetArgs) -> Result<Reply> {
    let chosen = target.choose(app, Wanted::Worktree)?;
    let project = &chosen.project;
    let chain = project.find_worktree(chosen.target())?;
    let (on_disk, audit, first) = (project.on_disk(&chain)?, project.audit(&chain), chain.first());
    let mut entry = Entry::new(&chain, &audit);
    let (base, branch) = (&on_disk.worktree.base_commit, on_disk.worktree.branch());
    let uncommitted = audit.as_ref().ok().and_then(|audit| audit.uncommitted.as_ref());
    let files = uncommitted.iter().flat_map(|uncommitted| &uncommitted.files);
    let head = uncommitted.and_then(|uncommitted| uncommitted.repos.first()?.head.as_deref());
    let commits = commits_on_branch(&on_disk.source, on_disk.worktree, base, head, files.clone().next().is_some());
    let commits = commits.map_err(|error| entry.warnings.push(format!("its commits are unknown: {error}"))).ok();
    let changes = project.changes_of(&chain).ok();
    let summary = changes.as_ref().map(ChangeSummary::of);
    let standing = commits.as_ref().and_then(|commits| commits.branch.as_ref());
    let has_commits = commits.as_ref().is_some_and(|commits| commits.count > 0);
    let (git, remove) = (format!("git -C {}", shell_path(&on_disk.source.root)), first.command("worktree remove"));
    let status_lines = files.clone().map(|(path, file)| format!("{} {path}", file.code));
    Ok(app.presenter.reply(&Shown {
        entry,
        creation_context: Creation::new(first),
        work_summary: summary.as_ref().map(|summary| WorkSummary::new(first.spec(), summary, commits.as_ref())),
        current_source_head_ref: on_disk.source.head_ref().ok().flatten(),
        porcelain_status: status_lines.take(LISTED_PATHS).collect(),
        porcelain_status_total_lines: files.clone().count(),
        porcelain_status_truncated: files.count() > LISTED_PATHS,
        ahead_behind: standing.map(|standing| AheadBehind {
            vs_creation_base: Against { divergence: standing.from_base, base_oid: Some(base) },
            vs_current_head: Against { divergence: standing.from_source, base_oid: standing.source_head.as_deref() },
        }),
        suggested_commands: Suggested {
            review_diff: first.command("diff"),
            review_diff_vs_creation_base: format!("git -C {} diff {base}", shell_path(on_disk.path)),
            apply: first.command("apply"),
            merge_into_source: has_commits.then(|| format!("{git} merge {branch}")),
            cherry_pick_range: has_commits.then(|| format!("{git} cherry-pick {base}..{branch}")),
            discard_and_remove: format!("{remove} --discard-uncommitted"),
            safe_remove: remove,
        },
        deltas: changes.as_ref().map_or(&[], |changes| &changes.deltas),
        commits: commits.as_ref(),
    }))
}

impl View for Shown<'_> {
    fn text(&self, page: &mut Page) {
        let named = &self.entry.named;
        page.field("run", &named.alias)
            .field("folder", format!("{} ({})", named.execution_cwd.display(), self.entry.worktree_status))
            .field("branch", named.branch.as_deref().unwrap_or_default())
            .field("work", self.entry.standing());
        for commit in self.commits.iter().flat_map(|commits| &commits.latest) {
            page.field("commit", format!("{:.8} {}", commit.oid, commit.subject));
        }
        stat_lines(self.deltas, page);
        page.warnings(&self.entry.warnings);
        let Suggested { review_diff, apply, safe_remove, .. } = &self.suggested_commands;
        [review_diff, apply, safe_remove].iter().for_each(|command| _ = page.note(FAINT, "next: ", command));
    }
}
