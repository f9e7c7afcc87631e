//! `manifest.json`: what a run is. It holds no prompt and no variable's value.

use super::review::Reviewing;
use super::{
    GitDirs, InstructionMode, Isolation, Limits, Mode, Placement, RunId, Sandbox, Scratch, Source, Usage, Worktree,
};
use super::{Grants, Guarantees};
use super::{Pool, Prices};
use crate::prelude::*;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub format_version: u32,
    pub alias: String,
    pub started_at: Timestamp,
    #[serde(flatten)]
    pub spec: Spec,
    /// Replaced when a fallback takes over.
    #[serde(flatten)]
    pub engine: EngineSpec,
}

/// What holds for the whole run, whichever engine is at work.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub id: RunId,
    /// The user asked for `auto`.
    pub engine_is_chosen: bool,
    pub mode: Mode,
    pub read_only: bool,
    pub pure: bool,
    pub structured: bool,
    pub role: Option<RoleUsed>,
    pub group: Option<String>,
    pub workflow_agent_key: Option<String>,
    pub source: Source,
    /// The checkout that it belongs to. For a nested run, that is its root's, and may not be its source.
    #[serde(flatten)]
    pub checkout: Checkout,
    pub isolation: Isolation,
    pub placement: Placement,
    /// The folder that the agent works in.
    pub workspace: PathBuf,
    pub scratch: Scratch,
    /// What `--writable` added.
    pub writable: Vec<PathBuf>,
    #[serde(default)]
    pub grants: Grants,
    pub instruction_mode: InstructionMode,
    pub report_requested: bool,
    pub forbid_commit: bool,
    pub setup: Option<String>,
    pub verify: Option<String>,
    /// How often a failed check goes back to the agent.
    #[serde(default)]
    pub retries: u32,
    /// It only runs the check, and starts no harness.
    #[serde(default)]
    pub is_check_only: bool,
    /// Seconds.
    pub timeout: Option<u64>,
    pub idle_timeout: Option<u64>,
    pub resumes: Option<Resumes>,
    /// The safe run that it takes up as a work run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<RunId>,
    /// The same for the runs of one fan-out. A group may have several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fan_out: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewing: Option<Reviewing>,
    /// It is a fix to the commit that its worktree starts from, and belongs on no branch that lacks that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_base: bool,
    #[serde(rename = "tree")]
    pub nesting: Nesting,
    /// The user's own handle for its chain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default)]
    pub from_project: ProjectCommands,
    /// The caps that it counts against, the outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Pool>,
    /// What it has of `limits.gated`, and so needs approval for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<String>,
    /// Whether its record outlives it.
    pub recorded: bool,
    /// It does not end with the command that started it.
    pub detached: bool,
    /// The harness prints straight to the user, and we see only its exit status.
    pub pass_through: bool,
}

/// Which of a run's commands come from the repository's own file. Those run at its root, and always in our sandbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectCommands {
    pub setup: bool,
    pub verify: bool,
}

/// An engine, as it is set up for a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EngineSpec {
    #[serde(rename = "engine")]
    pub name: String,
    pub model: Model,
    pub effort: Option<Effort>,
    pub fast: Option<bool>,
    pub agent: Option<String>,
    pub profile: Option<String>,
    pub sandbox: Sandbox,
    /// `None` in a record from before they were noted.
    #[serde(default)]
    pub guarantees: Option<Guarantees>,
    /// The earlier run's session, if it continues that.
    pub session: Option<Session>,
    /// A shell command that, with a session's id after it, opens that session for a person.
    pub interactive_resume: Option<String>,
    /// For a harness that gives tokens and no cost.
    #[serde(default, skip_serializing_if = "Prices::is_empty")]
    pub prices: Prices,
    /// From planning.
    pub warnings: Vec<String>,
}

impl Spec {
    /// The set-up and the check, if they come from the repository's own file.
    pub fn project_commands(&self) -> (Option<&str>, Option<&str>) {
        let ProjectCommands { setup, verify } = self.from_project;
        (self.setup.as_deref().filter(|_| setup), self.verify.as_deref().filter(|_| verify))
    }

    pub fn worktree(&self) -> Option<&Worktree> {
        match &self.placement {
            Placement::Worktree(worktree) => Some(worktree),
            Placement::InPlace | Placement::Copy | Placement::EmptyFolder => None,
        }
    }

    /// The user's git directories that a commit in the workspace writes to, unless it has a private one.
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        match (self.source.repo.as_ref().filter(|_| self.mode == Mode::Work), self.worktree()) {
            (None, _) => Vec::new(),
            (Some(repo), None) => repo.written_by_commits(),
            (Some(repo), Some(worktree)) => {
                vec![repo.common_dir.clone(), repo.common_dir.join("worktrees").join(worktree.name())]
            }
        }
    }

    /// Where the set-up and the check run: the workspace's equal of the folder that the user was in.
    pub fn shell_folder(&self) -> PathBuf {
        self.workspace.iter().chain(&self.source.started_in).collect()
    }

    /// The run that began the chain of resumes that this one is in.
    pub fn first_run(&self) -> &RunId {
        self.resumes.as_ref().map_or(&self.id, |resumes| &resumes.first)
    }

    /// The run that it resumes, or else the one whose agent started it.
    pub fn parent(&self) -> Option<&RunId> {
        self.resumes.as_ref().map(|resumes| &resumes.parent).or(self.follows.as_ref()).or(self.nesting.parent.as_ref())
    }

    /// The folders of its own that a confined run can change files in, git's aside.
    pub fn reach(&self) -> Vec<PathBuf> {
        let workspace = (!(self.read_only && self.placement == Placement::InPlace)).then(|| self.workspace.clone());
        [
            vec![self.scratch.temp.clone()],
            Vec::from_iter(workspace),
            self.writable.clone(),
            self.grants.writable.clone(),
        ]
        .concat()
    }

    /// Points its paths at where its project now is, as seen from the checkout `here`.
    pub fn follow_move(&mut self, here: &Checkout) {
        let then = self.checkout.clone();
        let same_checkout = (then.name == here.name).then_some((&then.root, &here.root));
        let moves = [same_checkout, Some((&then.project_root, &here.project_root))];
        let mut paths = vec![&mut self.checkout.root, &mut self.checkout.project_root, &mut self.source.root];
        if self.placement == Placement::InPlace {
            paths.push(&mut self.workspace);
        }
        if let Some(GitDirs { root, git_dir, common_dir }) = &mut self.source.repo {
            paths.extend([root, git_dir, common_dir]);
        }
        for path in paths {
            let mut moves = moves.iter().flatten().filter(|(from, _)| from.is_absolute());
            if let Some(moved) =
                moves.find_map(|(from, to)| Some(to.iter().chain(path.strip_prefix(from).ok()?).collect()))
            {
                *path = moved;
            }
        }
    }
}

impl Nesting {
    /// `timeout`, or the seconds from now to the deadline if those are fewer.
    pub fn limit(&self, timeout: Option<u64>) -> Option<u64> {
        let left =
            |deadline: Timestamp| u64::try_from(deadline.duration_since(Timestamp::now()).as_millis()).unwrap_or(0);
        self.deadline.map(|deadline| left(deadline).div_ceil(1000).max(1)).into_iter().chain(timeout).min()
    }
}

/// One checkout of a project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    #[serde(rename = "storeRoot")]
    pub root: PathBuf,
    /// See [`Source::checkout_name`].
    #[serde(default, rename = "checkoutName")]
    pub name: String,
    /// See [`Source::project_root`].
    #[serde(default, rename = "projectRoot")]
    pub project_root: PathBuf,
}

impl Checkout {
    pub fn of(source: &Source) -> Self {
        Self { root: source.root.clone(), name: source.checkout_name(), project_root: source.project_root().to_owned() }
    }
}

/// All `None` means the harness's own default.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Model {
    pub requested: Option<String>,
    pub alias: Option<String>,
    pub resolved: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Effort {
    pub level: String,
    pub source: EffortSource,
    pub checked_against: EffortCheck,
    /// How it reaches the harness.
    pub transport: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EffortSource {
    Cli,
    InputJson,
    Alias,
    Config,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EffortCheck {
    Config,
    Discovery,
    HarnessCompatibility,
    PassThrough,
}

/// What a record keeps of a role.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoleUsed {
    pub name: String,
    pub path: PathBuf,
    pub digest: String,
}

/// A run's place in a chain of resumes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resumes {
    pub parent: RunId,
    pub first: RunId,
    /// The run before it in the chain.
    pub previous: RunId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: String,
    /// What the harness will count again, having counted it for earlier turns.
    pub already_counted: Usage,
}

/// A run's place among runs that start runs, and what it was granted.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Nesting {
    pub root: RunId,
    pub parent: Option<RunId>,
    /// The root's is 1.
    pub depth: u32,
    pub limits: Limits,
    pub deadline: Option<Timestamp>,
    /// Counts the launches below the root. It is in the root's cache.
    #[serde(default)]
    pub budget: PathBuf,
}
