//! What `list` and `show` say of a worktree.

use crate::cli::prelude::*;
use crate::model::{Presence, RepoPath, RunId, Worktree};
use crate::store::Chain;
use crate::workspace::worktree::Audit;

pub const LISTED_PATHS: usize = 50;

pub fn first_paths(paths: &[RepoPath]) -> Vec<String> {
    paths.iter().take(LISTED_PATHS).map(|path| path.text().into_owned()).collect()
}

/// Which worktree a result is about.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    pub alias: String,
    pub run_id: RunId,
    pub branch: Option<String>,
    pub execution_cwd: Box<Path>,
    source_git_root: Box<Path>,
}

impl Named {
    /// Adds its keys to an error about it.
    pub fn explain(&self, mut error: Error) -> Error {
        error.diagnostics.extend(serde_json::json!(self).as_object().cloned().unwrap_or_default());
        let (code, retry_safe) = (error.code.to_string(), error.code == Code::RunActive);
        error.detail("code", code).detail("retrySafe", retry_safe)
    }

    pub fn new(chain: &Chain) -> Self {
        let (run, spec) = (chain.first(), chain.first().spec());
        Self {
            alias: run.handle().to_owned(),
            run_id: spec.id.clone(),
            branch: spec.worktree().map(Worktree::branch),
            execution_cwd: spec.workspace.as_path().into(),
            source_git_root: spec.source.root.as_path().into(),
        }
    }
}

/// Whatever could not be found out is null, never false.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub named: Named,
    harness: String,
    group: Option<String>,
    created_at: Time,
    pub last_activity_at: Time,
    computed_at: Time,
    pub worktree_status: Presence,
    pub registry_worktree_status: Presence,
    live: bool,
    applied: bool,
    #[serde(skip)]
    is_only_recorded: bool,
    /// By git's account, the user's own carried changes included.
    dirty: Option<bool>,
    has_uncommitted_changes: Option<bool>,
    uncommitted_changes_integrated: Option<bool>,
    merged_into_source: Option<bool>,
    branch_merged_into_source: Option<bool>,
    fully_integrated: Option<bool>,
    integration_status: Option<&'static str>,
    /// The uncommitted work that exists nowhere else.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    dirty_paths: Vec<String>,
    dirty_paths_total: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Entry {
    pub fn new(chain: &Chain, audit: &Result<Audit>) -> Self {
        let (first, warnings) = (chain.first(), audit.as_ref().err().map(|error| error.message.clone()));
        let audit = audit.as_ref().ok();
        let dirty =
            audit.map(|audit| audit.uncommitted.as_ref().is_some_and(|uncommitted| !uncommitted.files.is_empty()));
        let is_applied = audit.is_some_and(|audit| audit.is_applied);
        let unsaved = audit.map_or(&[][..], |audit| &audit.unsaved);
        Self {
            named: Named::new(chain),
            harness: first.engine().name.clone(),
            group: first.spec().group.clone(),
            created_at: Time(first.manifest.started_at),
            last_activity_at: Time(chain.last().last_activity()),
            computed_at: Time(Timestamp::now()),
            worktree_status: chain.presence(),
            registry_worktree_status: chain.state.worktree.presence,
            live: chain.live_run().is_some(),
            applied: is_applied,
            is_only_recorded: chain.presence() == Presence::Missing && chain.has_changes() && !is_applied,
            dirty,
            has_uncommitted_changes: dirty,
            uncommitted_changes_integrated: audit.map(|audit| audit.unsaved.is_empty()),
            merged_into_source: audit.map(|audit| audit.branch_merged && audit.head_merged),
            branch_merged_into_source: audit.map(|audit| audit.branch_merged),
            fully_integrated: audit.map(Audit::is_integrated),
            integration_status: audit.map(|audit| match (audit.commits_are_integrated(), audit.unsaved.is_empty()) {
                (true, true) => "fully-integrated",
                (true, false) => "branch-merged-worktree-dirty",
                (false, true) => "branch-unmerged",
                (false, false) => "branch-unmerged-worktree-dirty",
            }),
            dirty_paths: first_paths(unsaved),
            dirty_paths_total: unsaved.len(),
            warnings: warnings.into_iter().collect(),
        }
    }

    /// Where its work stands, for people.
    pub fn standing(&self) -> String {
        let words = match (self.fully_integrated, self.uncommitted_changes_integrated, self.merged_into_source) {
            _ if self.live => "running",
            (None, ..) => "unknown",
            (Some(true), ..) if self.is_only_recorded => "only in its record",
            (Some(true), ..) if self.applied => "applied",
            (Some(true), ..) => "nothing to bring back",
            (_, Some(true), _) => "unmerged commits",
            (_, _, Some(true)) => "uncommitted work",
            _ => "unmerged commits, uncommitted work",
        };
        words.to_owned()
    }
}
