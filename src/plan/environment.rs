//! The child's environment.

use std::process::Command;

use crate::env_vars as vars;
use crate::harness::ADAPTERS;
use crate::host::Host;
use crate::model::{Placement, Sandbox, Spec};
use crate::prelude::*;
use crate::sandbox::pnpm_store;
use crate::workspace::reroute::Reroute;

/// Changes to our own environment. Only names are ever shown or recorded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Environment {
    pub set: BTreeMap<String, String>,
    pub inherit: Inherit,
    /// For a run in a worktree or a safe copy.
    reroute: Option<Reroute>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Inherit {
    AllBut(Vec<String>),
    Only(Vec<String>),
}

impl Environment {
    /// Ours beat the profile's, which could otherwise undo a run's isolation.
    pub(super) fn for_run(
        spec: &Spec,
        sandbox: Sandbox,
        profile: &BTreeMap<String, String>,
        reroute: Option<Reroute>,
        host: &Host,
    ) -> Self {
        let mut set = profile.clone();
        let mut set_path = |name: &str, path: &Path| set.insert(name.to_owned(), path.to_string_lossy().into_owned());
        if spec.pure {
            set_path(vars::TEMP_DIRS[0], &spec.scratch.temp);
            return Self { set, inherit: Inherit::Only(vars::PURE.map(str::to_owned).into()), reroute };
        }
        set_path(vars::PWD, &spec.workspace);
        set_path(vars::WORKSPACE_ROOT, &spec.workspace);
        let is_call = spec.placement == Placement::EmptyFolder;
        set_path(vars::DELEGATE_SOURCE_ROOT, if is_call { &spec.workspace } else { &spec.source.root });
        let isolated = spec.placement != Placement::InPlace;
        if isolated {
            set_path(vars::DELEGATE_EXECUTION_ROOT, &spec.workspace);
            // A folder that is no repository must not pass for part of one further up, such as a home folder's.
            set_path(vars::GIT_CEILING_DIRECTORIES, spec.workspace.parent().unwrap_or(&spec.workspace));
        }
        if isolated || sandbox.is_ours() {
            for name in vars::TEMP_DIRS {
                set_path(name, &spec.scratch.temp);
            }
            set_path(vars::TMPPREFIX, &spec.scratch.temp.join("zsh"));
        }
        set_path(vars::DELEGATE_PARENT, &spec.scratch.root);
        if sandbox.is_ours() && !spec.read_only {
            set.insert(vars::GIT_CONFIG_PARAMETERS.to_owned(), vars::UNSIGNED.to_owned());
            let is_chosen = vars::PNPM_STORE_DIR.iter().any(|name| host.var(name).is_some());
            if let Some(store) = pnpm_store(&spec.source.root, host).filter(|_| !is_chosen && !is_call) {
                set.extend(vars::PNPM_STORE_DIR.map(|name| (name.to_owned(), store.to_string_lossy().into_owned())));
            }
        }
        set.insert(vars::DELEGATE_DEPTH.to_owned(), spec.nesting.depth.to_string());
        set.insert(vars::DELEGATE_RUN_ID.to_owned(), spec.id.to_string());
        set.extend(vars::UNATTENDED.map(|(name, value)| (name.to_owned(), value.to_owned())));

        let nesting = ADAPTERS.iter().flat_map(|adapter| adapter.nesting_variables);
        let dropped =
            vars::GIT_LOCATION.iter().chain(nesting).chain(&[vars::DELEGATE_EXECUTION_ROOT, vars::DELEGATE_BROKERED]);
        Self { set, inherit: Inherit::AllBut(dropped.map(|&name| name.to_owned()).collect()), reroute }
    }

    /// A shell command as it is to run in the workspace. `None` if it names the source, and cannot be made not to.
    pub fn script(&self, script: &str, host: &Host) -> Option<String> {
        match &self.reroute {
            Some(reroute) => reroute.script(script, &host.clone().with_variables(&self.set)),
            None => Some(script.to_owned()),
        }
    }

    /// `script` is what the command will run, if it is a shell.
    pub fn apply(&self, command: &mut Command, script: &str) {
        match &self.inherit {
            Inherit::AllBut(names) => names.iter().for_each(|name| _ = command.env_remove(name)),
            Inherit::Only(names) => {
                _ = command.env_clear().envs(names.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            }
        }
        command.envs(&self.set);
        if let Some((reroute, host)) = self.reroute.as_ref().zip(Host::current().ok()) {
            let changes = reroute.changes(&host.with_variables(&self.set), script);
            command.envs(changes.into_iter().filter(|(name, _)| self.passes(name)));
            if let Some((name, settings)) = reroute.git_for_agent().filter(|_| script.is_empty()) {
                command.env(name, self.set.get(name).map_or(settings.clone(), |ours| format!("{ours} {settings}")));
            }
        }
    }

    fn passes(&self, name: &String) -> bool {
        match &self.inherit {
            _ if self.set.contains_key(name) => true,
            Inherit::AllBut(names) => !names.contains(name),
            Inherit::Only(names) => names.contains(name),
        }
    }
}
