//! The JSON keys of a run that has a worktree.

use crate::model::Presence;
use crate::prelude::*;
use crate::store::Run;
use crate::text::shell_path;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorktreeFields<'a> {
    branch: String,
    worktree_status: Presence,
    worktree_cleanup_commands: CleanupCommands,
    creation_context: Creation<'a>,
    include_dirty: bool,
    synced_files: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CleanupCommands {
    safe: String,
    force_branch: String,
    discard_uncommitted: String,
    force: String,
    raw_git: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Creation<'a> {
    branch: String,
    label: &'a str,
    short_run_id: &'a str,
    include_dirty: bool,
    synced_files: usize,
    planned_branch: String,
    planned_execution_cwd: &'a Path,
    source_branch: Option<&'a str>,
    source_git_common_dir: Option<&'a Path>,
    source_head_oid: &'a str,
    source_head_ref: Option<&'a str>,
    base_oid: &'a str,
}

impl<'a> Creation<'a> {
    pub fn new(run: &'a Run) -> Option<Self> {
        let (spec, worktree) = (run.spec(), run.spec().worktree()?);
        let synced_files = run.state.as_ref().map_or(0, |state| state.carried_files);
        Some(Self {
            branch: worktree.branch(),
            label: &worktree.label,
            short_run_id: worktree.owner.short(),
            include_dirty: synced_files > 0,
            synced_files,
            planned_branch: worktree.branch(),
            planned_execution_cwd: &spec.workspace,
            source_branch: worktree.source_ref.as_deref().and_then(|name| name.strip_prefix("refs/heads/")),
            source_git_common_dir: spec.source.repo.as_ref().map(|repo| repo.common_dir.as_path()),
            source_head_oid: &worktree.source_commit,
            source_head_ref: worktree.source_ref.as_deref(),
            base_oid: &worktree.base_commit,
        })
    }
}

impl<'a> WorktreeFields<'a> {
    pub fn new(run: &'a Run) -> Option<Self> {
        let (spec, creation) = (run.spec(), Creation::new(run)?);
        let (remove, git) = (run.command("worktree remove"), format!("git -C {}", shell_path(&spec.source.root)));
        let folder = shell_path(&spec.workspace);
        Some(Self {
            branch: creation.branch.clone(),
            worktree_status: run.worktree_presence()?,
            worktree_cleanup_commands: CleanupCommands {
                force_branch: format!("{remove} --force-branch"),
                discard_uncommitted: format!("{remove} --discard-uncommitted"),
                force: format!("{remove} --force"),
                raw_git: format!("{git} worktree remove {folder} && {git} branch -d {}", creation.branch),
                safe: remove,
            },
            include_dirty: creation.include_dirty,
            synced_files: creation.synced_files,
            creation_context: creation,
        })
    }
}
