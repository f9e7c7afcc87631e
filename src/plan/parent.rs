//! How a `delegate` that an agent starts learns which run it is inside.

use crate::env_vars::DELEGATE_PARENT;
use crate::files::replace_whole;
use crate::host::resolve_existing;
use crate::model::Limits;
use crate::model::{EngineSpec, GitDirs, Sandbox, Scratch, Spec};
use crate::prelude::*;
use crate::process;
use crate::store::Store;
use crate::workspace::scratch;

/// A live run, as the commands inside it see it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Parent {
    #[serde(flatten)]
    pub spec: Spec,
    #[serde(flatten)]
    pub engine: EngineSpec,
    /// Where the runs that it starts are recorded.
    pub store: Option<Store>,
}

impl Parent {
    /// The run that this process is inside. Ancestry comes first, since an agent can change its environment.
    pub fn find() -> Result<Option<Self>> {
        let unreadable = |cause| {
            Error::caused(Code::EscalationRefused, "this command is inside a run whose limits cannot be read", cause)
                .hint("Run it from outside that run.")
        };
        if let Some(scratch) = process::supervisor_above(rustix::process::getpid().as_raw_pid()) {
            return Self::read(&scratch).map(Some).map_err(unreadable);
        }
        // Ancestry is hidden inside another pid namespace. A variable left over from an ended run means nothing.
        let named = std::env::var_os(DELEGATE_PARENT).and_then(|scratch| Self::read(scratch.as_ref()).ok());
        let Some(parent) = named else { return Ok(None) };
        Ok(scratch::is_in_use(&parent.spec.scratch).map_err(unreadable)?.then_some(parent))
    }

    /// From its scratch folder, which the supervisor has among its arguments.
    pub fn read(root: &Path) -> io::Result<Self> {
        let scratch = Scratch { root: root.to_owned(), temp: PathBuf::new() };
        Ok(json::from_slice(&fs::read(scratch.description())?)?)
    }

    pub fn publish(&self) -> io::Result<()> {
        replace_whole(&self.spec.scratch.description(), &serde_json::to_vec(self)?)
    }

    pub fn is_confined(&self) -> bool {
        self.engine.sandbox != Sandbox::None
    }

    /// Whether a run inside it can have the user's leave to run without a sandbox.
    pub fn gates_unconfined(&self) -> bool {
        self.spec.nesting.limits.gated.iter().any(|gate| gate == Limits::UNCONFINED)
    }

    /// Whether `repo` is the one that this run works in.
    pub fn is_own_repository(&self, repo: &GitDirs) -> bool {
        let Some(own) = self.spec.source.repo.as_ref().filter(|own| own.common_dir == repo.common_dir) else {
            return false;
        };
        match self.spec.worktree() {
            Some(worktree) => repo.root == self.spec.workspace && repo.git_dir.ends_with(worktree.name()),
            None => own == repo && repo.root == self.spec.workspace,
        }
    }

    /// Refuses a command inside this run that would write to `path`, if the run itself may not.
    pub fn check_reach(&self, path: &Path) -> Result<()> {
        if self.spec.reach().iter().any(|granted| resolve_existing(path).starts_with(resolve_existing(granted))) {
            return Ok(());
        }
        let problem = format!("the run that this one is in may not write to {}", path.display());
        Err(Error::new(Code::EscalationRefused, problem).hint("Work inside its workspace."))
    }
}
