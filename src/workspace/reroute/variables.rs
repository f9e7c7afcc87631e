//! The variables of a process that runs in a worktree or a safe copy.

use super::{OWN_FOLDER, Routes, cargo, overlay, python};
use crate::env_vars::{GIT_CONFIG_PARAMETERS, PNPM_IMPORT_METHOD, PYTHONPATH, UV_LINK_MODE, names_a_place_of_the_user};

use crate::git::Repo;
use crate::host::{Host, resolve_existing};
use crate::model::{Placement, Source, Spec};
use crate::prelude::*;

/// Planned before the workspace exists, and worked out each time that a process starts in it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reroute {
    source: Source,
    workspace: PathBuf,
    is_worktree: bool,
    /// Ours and the harness's, even if they lie in the source.
    kept: Vec<PathBuf>,
}

impl Reroute {
    /// `None` for a run that works in the source itself, or has none.
    pub fn for_run(spec: &Spec, host: &Host, harness_folders: &[PathBuf]) -> Option<Self> {
        let is_worktree = spec.worktree().is_some();
        (is_worktree || spec.placement == Placement::Copy).then(|| {
            let mut kept = spec.source.private_paths(host, &spec.scratch);
            kept.extend(harness_folders.iter().flat_map(|folder| [folder.clone(), resolve_existing(folder)]));
            Self { source: spec.source.clone(), workspace: spec.workspace.clone(), is_worktree, kept }
        })
    }

    /// A shell command of the user's, with the paths in it rerouted. `None` if that would take quoting.
    pub fn script(&self, script: &str, host: &Host) -> Option<String> {
        // What only the checkout has stays, as in `cp /checkout/.env .`, unless it is an installed program.
        let is_meant = |from: &Path, to: &Path| {
            to.exists() || !from.exists() || from.parent().is_some_and(|folder| folder.ends_with("bin"))
        };
        let rerouted = String::from_utf8_lossy(&self.routes(host).text_where(script.as_bytes(), is_meant)).into_owned();
        let is_plain = self
            .workspace
            .to_str()
            .is_some_and(|path| path.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c)));
        (is_plain || rerouted == script).then_some(rerouted)
    }

    /// Those of `host`'s variables that must change, and any that must be added, for a harness or for a shell's `script`.
    pub fn changes(&self, host: &Host, script: &str) -> BTreeMap<String, String> {
        let routes = self.routes(host);
        let mut changes = BTreeMap::new();
        for (name, value) in host.variables().iter().filter(|(name, _)| !names_a_place_of_the_user(name)) {
            let holds_flags = ["FLAGS", "OPTIONS", "OPTS"].iter().any(|ending| name.ends_with(ending));
            let rerouted = if holds_flags && self.is_worktree {
                String::from_utf8_lossy(&routes.text(value.as_bytes())).into_owned()
            } else {
                let entries = value.split(':').map(|entry| self.entry(entry, &routes, host).unwrap_or(entry.into()));
                entries.collect::<Vec<_>>().join(":")
            };
            changes.extend((rerouted != *value).then(|| (name.clone(), rerouted)));
        }
        let host = host.clone().with_variables(&changes);
        let own_target = self.workspace.join(OWN_FOLDER).join("target").to_string_lossy().into_owned();
        let shared = cargo::shared_folders(&self.workspace, &host, |folder| folder.starts_with(&self.workspace));
        changes.extend(shared.into_iter().map(|name| (name.to_owned(), own_target.clone())));
        changes.extend(self.unshared_installs(&host));
        let overlay = overlay::in_use(&self.workspace, &host).filter(|_| self.is_worktree);
        let python_path = self.python_path(&routes, &host, script, overlay.as_deref());
        changes.extend(python_path.map(|folders| (PYTHONPATH.to_owned(), folders)));
        changes.extend(overlay.iter().flat_map(|overlay| overlay::variables(overlay, &host)));
        changes
    }

    /// Keeps the user's untracked files out of the agent's `git add -A`, as a commit that it pushes is past mending.
    pub fn git_for_agent(&self) -> Option<(&'static str, String)> {
        Some((GIT_CONFIG_PARAMETERS, Repo::at(&self.workspace).filter(|_| self.is_worktree)?.excludes_parameter()?))
    }

    /// uv and pnpm install hard links to one store, through which an edit in the worktree would reach the user's copy.
    fn unshared_installs(&self, host: &Host) -> Vec<(String, String)> {
        let has = |name: &str| {
            self.is_worktree
                && self.source.started_in.ancestors().any(|folder| self.workspace.join(folder).join(name).exists())
        };
        // npm warns of a setting that it does not know.
        let for_pnpm = PNPM_IMPORT_METHOD.iter().filter(|_| has("pnpm-lock.yaml")).map(|name| (*name, "clone-or-copy"));
        let settings = for_pnpm.chain(self.is_worktree.then_some((UV_LINK_MODE, "copy")));
        settings
            .filter(|(name, _)| host.var(name).is_none())
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }

    fn routes(&self, host: &Host) -> Routes {
        let mut routes = Routes::new(&self.source, &self.workspace, &self.kept, host);
        for venv in python::active_venvs(host) {
            let copy = self.workspace.join(python::place_of_copy(&venv));
            if self.is_worktree && python::is_venv(&copy) {
                routes.add(&venv, &copy);
            } else if !self.is_worktree || !venv.starts_with(&self.source.root) {
                routes.add(&venv, &venv);
            }
        }
        routes
    }

    /// What stands for one entry of a list, if it is a path and anything does.
    fn entry(&self, entry: &str, routes: &Routes, host: &Host) -> Option<String> {
        // What follows the colon of `file:///path` is a path too, but not that of `https://host`.
        let path = entry.trim_start_matches('/');
        let (slashes, path) = entry.split_at((entry.len() - path.len()).checked_sub(1).filter(|&extra| extra != 1)?);
        let rerouted = routes.path(path.as_ref())?;
        // A safe copy has few ignored files, and borrows the user's tools. So must a worktree of a home folder.
        let may_be_absent = self.is_worktree && !resolve_existing(&host.home).starts_with(&self.source.root);
        let is_other_checkouts = || !Path::new(path).ancestors().any(|up| resolve_existing(up) == self.source.root);
        if !rerouted.exists() && (!may_be_absent || is_other_checkouts()) {
            return None;
        }
        Some(format!("{slashes}{}{}", rerouted.to_str()?, if path.ends_with('/') { "/" } else { "" }))
    }

    /// PYTHONPATH comes before what is installed, so it overrides the editable installs that were not relocated.
    fn python_path(&self, routes: &Routes, host: &Host, script: &str, overlay: Option<&Path>) -> Option<String> {
        let mut folders: Vec<PathBuf> = host.var(PYTHONPATH).into_iter().flat_map(std::env::split_paths).collect();
        let given = folders.len();
        let mut editables = python::editables_within_reach(host, script);
        if !self.is_worktree {
            // A safe copy links to the user's venvs, which need not be active.
            let linked = self
                .source
                .started_in
                .ancestors()
                .flat_map(|folder| [".venv", "venv"].map(|name| self.workspace.join(folder).join(name)));
            editables.extend(linked.filter(|venv| venv.is_symlink()).flat_map(|venv| python::editables_in(&venv)));
        }
        for original in editables.into_iter().filter_map(|found| found.search_folder) {
            let folder = routes.path(&original).filter(|folder| !folders.contains(folder));
            folders.extend(folder);
        }
        // A plain install under the overlay would come before one in it that works by an import hook.
        for own in overlay.into_iter().flat_map(python::editables_in).filter_map(|found| found.search_folder) {
            folders.extend((!folders.contains(&own)).then_some(own));
        }
        (folders.len() > given).then(|| std::env::join_paths(folders).ok()?.into_string().ok()).flatten()
    }
}
