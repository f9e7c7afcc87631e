//! What a run is. This part of a plan is kept in its record, so it holds no prompt and no variable's value.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Effort, InstructionMode, Isolation, Mode, Model, Placement, Resumes, RoleUsed, TreePosition};
use crate::sandbox::Sandbox;
use crate::store::RunId;
use crate::workspace::worktree::Worktree;
use crate::workspace::{Scratch, Source};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub id: RunId,
    pub engine: String,
    /// The user asked for `auto`.
    pub engine_is_chosen: bool,
    pub mode: Mode,
    pub read_only: bool,
    pub pure: bool,
    pub structured: bool,
    pub model: Model,
    pub effort: Option<Effort>,
    pub fast: Option<bool>,
    pub agent: Option<String>,
    pub role: Option<RoleUsed>,
    pub group: Option<String>,
    pub profile: Option<String>,
    pub workflow_agent_key: Option<String>,
    pub source: Source,
    /// The workspace whose `.delegate/` it belongs to. For a nested run, that is its root's.
    pub store_root: PathBuf,
    pub isolation: Isolation,
    pub placement: Placement,
    /// The folder that the child works in.
    pub workspace: PathBuf,
    pub scratch: Scratch,
    pub sandbox: Sandbox,
    /// What `--writable` added.
    pub writable: Vec<PathBuf>,
    pub instruction_mode: InstructionMode,
    pub report_requested: bool,
    pub forbid_commit: bool,
    pub setup: Option<String>,
    pub verify: Option<String>,
    /// Seconds.
    pub timeout: Option<u64>,
    pub idle_timeout: Option<u64>,
    pub resumes: Option<Resumes>,
    pub tree: TreePosition,
    /// A shell command that, with a session's id after it, opens that session for a person.
    pub interactive_resume: Option<String>,
    /// Whether it gets a record in `.delegate/`.
    pub recorded: bool,
    /// It does not end with the command that started it.
    pub detached: bool,
    /// The harness prints straight to the user, and we see only its exit status.
    pub pass_through: bool,
    pub warnings: Vec<String>,
}

impl Spec {
    pub fn worktree(&self) -> Option<&Worktree> {
        match &self.placement {
            Placement::Worktree(worktree) => Some(worktree),
            Placement::InPlace | Placement::Copy | Placement::EmptyFolder => None,
        }
    }

    /// The git directories that the child may commit to.
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        match (self.source.repo.as_ref().filter(|_| self.mode == Mode::Work), self.worktree()) {
            (None, _) => Vec::new(),
            (Some(repo), None) => repo.git_dirs(),
            (Some(repo), Some(worktree)) => {
                vec![repo.common_dir.clone(), repo.common_dir.join("worktrees").join(worktree.name())]
            }
        }
    }

    /// The run that began the chain of resumes that this one is in.
    pub fn first_run(&self) -> &RunId {
        self.resumes.as_ref().map_or(&self.id, |resumes| &resumes.first)
    }

    /// The run that it resumes, or else the one whose agent started it.
    pub fn parent(&self) -> Option<&RunId> {
        self.resumes.as_ref().map(|resumes| &resumes.parent).or(self.tree.parent.as_ref())
    }

    /// The folder whose `.delegate/` has its record. An unrecorded run gets the same record, in its scratch folder.
    pub fn record_root(&self) -> PathBuf {
        if self.recorded { self.store_root.clone() } else { self.scratch.root.clone() }
    }
}
