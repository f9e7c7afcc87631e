//! Lays a new work run's options over the repository's defaults, and those over the user's.

use super::Request;
use crate::config::{Config, Defaults};
use crate::host::Host;
use crate::model::{Isolation, Mode, Options, ProjectCommands};
use crate::prelude::*;
use crate::workspace;

impl Request {
    /// A resume has what its first run was given, so nothing that an agent writes changes the check of its chain.
    pub fn with_defaults(self) -> Result<Self> {
        if !self.takes_defaults() {
            return Ok(self);
        }
        let root = workspace::locate(self.options.cwd.as_deref())?.root;
        self.with_defaults_from(Defaults::of_checkout(&root)?.work, false)
    }

    fn takes_defaults(&self) -> bool {
        self.mode == Mode::Work && self.resume.is_none() && !self.pass_through && self.from_project.is_none()
    }

    /// `projects` are the repository's. With `gets_check`, the caller is about to give the run one.
    pub fn with_defaults_from(mut self, mut projects: Options, gets_check: bool) -> Result<Self> {
        if !self.takes_defaults() {
            return Ok(self);
        }
        let (given, users) = (&self.options, Config::load(&Host::current()?)?.defaults()?.work);
        // A repository cannot take a run out of the worktree that the user has chosen.
        projects.isolation.take_if(|isolation| *isolation != Isolation::Worktree);
        self.from_project = Some(ProjectCommands {
            setup: given.setup.is_none() && projects.setup.is_some(),
            verify: given.verify.is_none() && projects.verify.is_some(),
        });
        let mut defaults = projects.over(users)?;
        // A default gives way wherever it would make the launch a mistake.
        defaults.retries.take_if(|_| !gets_check && given.verify.is_none() && defaults.verify.is_none());
        let needs_worktree = given.base.is_some() || given.forbid_commit || self.engine.contains(',');
        defaults.isolation.take_if(|_| needs_worktree);
        if given.isolation == Some(Isolation::None) {
            defaults = Options { base: None, forbid_commit: false, include_dirty: false, ..defaults };
        }
        Ok(Self { options: self.options.over(defaults)?, ..self })
    }
}
