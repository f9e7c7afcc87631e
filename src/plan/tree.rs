//! Runs that start runs. A child can only narrow what its parent had.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Context, Mode, Request, Spec};
use crate::config::Limits;
use crate::error::{Code, Error, Result};
use crate::host::resolve_existing;
use crate::sandbox::Sandbox;
use crate::store::RunId;

/// A run's place in its tree, and what it was granted.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TreePosition {
    pub root: RunId,
    pub parent: Option<RunId>,
    /// The root's is 1.
    pub depth: u32,
    pub limits: Limits,
    pub deadline: Option<Timestamp>,
    /// Counts the tree's launches. It is in the root's cache, as an agent may clean its workspace of our folder.
    #[serde(default)]
    pub budget: PathBuf,
}

impl TreePosition {
    /// Depth and budget are the root's. The run's own config can only take engines away.
    pub(super) fn of(id: &RunId, request: &Request, context: &Context, parent: Option<&Spec>) -> Result<Self> {
        let own = &context.config.settings.limits;
        let own_deadline = request.timeout.and_then(|seconds| {
            Timestamp::now().checked_add(SignedDuration::from_secs(seconds.get().try_into().ok()?)).ok()
        });
        let Some(Spec { id: parent, tree, .. }) = parent else {
            let budget = context.host.cache.join("trees").join(id.as_str());
            return Ok(Self {
                root: id.clone(),
                parent: None,
                depth: 1,
                limits: own.clone(),
                deadline: own_deadline,
                budget,
            });
        };
        if tree.depth >= tree.limits.max_depth.get() {
            return Err(Error::new(
                Code::DepthExceeded,
                format!("runs may nest only {} deep, and this one would be deeper", tree.limits.max_depth),
            )
            .hint("Do this task yourself. The limit is limits.maxDepth, as it was when the first run started."));
        }
        let engines = match (&tree.limits.engines, &own.engines) {
            (Some(granted), Some(own)) => Some(granted.iter().filter(|name| own.contains(name)).cloned().collect()),
            (granted, own) => granted.clone().or(own.clone()),
        };
        Ok(Self {
            root: tree.root.clone(),
            parent: Some(parent.clone()),
            depth: tree.depth + 1,
            limits: Limits { engines, ..tree.limits.clone() },
            deadline: [tree.deadline, own_deadline].into_iter().flatten().min(),
            budget: tree.budget.clone(),
        })
    }

    /// The seconds from now to the deadline.
    pub(super) fn timeout(&self) -> Option<u64> {
        let milliseconds = self.deadline?.duration_since(Timestamp::now()).as_millis();
        Some(u64::try_from(milliseconds).unwrap_or(0).div_ceil(1000).max(1))
    }

    pub(super) fn check_engine(&self, engine: &str) -> Result<()> {
        match &self.limits.engines {
            Some(allowed) if !allowed.iter().any(|name| name == engine) => {
                Err(Error::new(Code::EscalationRefused, format!("limits.engines does not allow {engine}"))
                    .hint(format!("It allows: {}.", allowed.join(", "))))
            }
            _ => Ok(()),
        }
    }
}

impl Spec {
    /// The folders that a confined run can change files in.
    pub fn reach(&self) -> Vec<PathBuf> {
        let workspace =
            (!(self.read_only && self.placement == super::Placement::InPlace)).then(|| self.workspace.clone());
        [self.scratch.temp.clone()]
            .into_iter()
            .chain(workspace)
            .chain(self.git_dirs())
            .chain(self.writable.iter().cloned())
            .collect()
    }

    /// Refuses a command inside this run that would write to `path`, if the run itself may not.
    pub fn check_reach(&self, path: &Path) -> Result<()> {
        if self.reach().iter().any(|granted| resolve_existing(path).starts_with(granted)) {
            return Ok(());
        }
        let problem = format!("the run that this one is in may not write to {}", path.display());
        Err(Error::new(Code::EscalationRefused, problem).hint("Work inside its workspace."))
    }
}

/// The request as a child of `parent` may have it. `source` is the workspace that it is about.
pub(super) fn narrow(request: &Request, source: &Path, parent: &Spec) -> Result<Request> {
    if request.is_read_only() {
        return Ok(request.clone());
    }
    if parent.read_only {
        return Err(Error::new(Code::EscalationRefused, "a read-only run cannot start one that writes")
            .hint("Use safe mode, or call --read-only."));
    }
    let is_confined = parent.sandbox != Sandbox::None;
    let written =
        (request.mode == Mode::Work).then_some(source).into_iter().chain(request.writable.iter().map(PathBuf::as_path));
    written.filter(|_| is_confined || parent.mode == Mode::Call).try_for_each(|path| parent.check_reach(path))?;
    Ok(Request { confine: request.confine || is_confined, ..request.clone() })
}
