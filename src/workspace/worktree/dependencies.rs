//! What git ignores and a build needs: dependency folders, generated version files, commit hooks, and the active venv.

use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use super::bring::{Bringer, LinkedFiles};
use super::scrub::FolderLook;
use super::slot::Slot;
use crate::env_vars::UV_PROJECT_ENVIRONMENT;
use crate::files::{entries, remove};
use crate::git::{self, Repo, Settings};
use crate::host::{Host, resolve_existing};
use crate::model::{RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::copy::{CopyProgress, Receipt, Receipts};
use crate::workspace::generated::{Generated, VERSION_FILES, kind_of};
use crate::workspace::make_way;
use crate::workspace::paths::stamp_within;
use crate::workspace::reroute::{OWN_FOLDER, Routes, cargo, python};

/// Each path in the worktree, and what of the user's it is to be a copy of.
#[derive(Default)]
pub struct Dependencies(BTreeMap<PathBuf, PathBuf>);

#[derive(Default)]
pub struct Brought {
    pub paths: Vec<RepoPath>,
    pub receipts: Vec<Receipt>,
    pub warnings: Vec<String>,
}

impl Dependencies {
    /// Adds what is needed among the `ignored` paths of a repository, which lies at `prefix` in the source.
    pub fn add_ignored(&mut self, repo: &Repo, prefix: &Path, ignored: &[PathBuf], settings: &Settings) {
        let kind = |path: &Path| path.file_name().and_then(|_| kind_of(&repo.root.join(path)));
        // Part of such a folder may be tracked, as of `.yarn`. But a tracked `deps` holds sources, and their build.
        let is_rest = |folder: &Path| {
            folder.iter().any(|name| name == "node_modules")
                || (!folder.ends_with("deps") && kind(folder) == Some(Generated::Dependencies))
        };
        let hooks = settings.path("core.hookspath").filter(|hooks| hooks.is_relative() && hooks.file_name().is_some());
        let hooks: Option<PathBuf> = hooks.map(|hooks| hooks.iter().filter(|part| *part != ".").collect());
        let hooks = hooks.as_deref().filter(|hooks| hooks.iter().all(|part| part != ".."));
        let mut output = None;
        for path in ignored {
            let is_needed = match kind(path) {
                _ if output.is_some_and(|output| path.starts_with(output)) => false,
                Some(Generated::Dependencies) => true,
                Some(Generated::Output) => {
                    output = Some(path);
                    // A strict editable install of setuptools is a folder of symlinks in there.
                    if path.ends_with("build") {
                        let installs = entries(&repo.root.join(path))
                            .filter(|entry| entry.file_name().as_bytes().starts_with(b"__editable__"));
                        self.0.extend(installs.map(|entry| (prefix.join(path).join(entry.file_name()), entry.path())));
                    }
                    false
                }
                None => VERSION_FILES.iter().any(|name| path.ends_with(name)) || path.parent().is_some_and(is_rest),
            };
            let needed = if is_needed || hooks.is_some_and(|hooks| path.starts_with(hooks)) {
                Some(path.as_path())
            } else {
                hooks.filter(|hooks| hooks.starts_with(path))
            };
            self.0.extend(needed.map(|path| (prefix.join(path), repo.root.join(path))));
        }
    }

    /// Adds a venv of the source that git does not ignore. Carried file by file, it would still be the user's.
    pub fn add_unignored(&mut self, source: &Path, untracked: impl Iterator<Item = RepoPath>) {
        for file in untracked {
            let is_link_to_one =
                |path: &&Path| path.to_string_lossy().contains("env") && python::is_venv(&source.join(path));
            let venv = python::venv_marked_by(file.as_ref())
                .or(Some(file.as_ref()).filter(is_link_to_one))
                .filter(|venv| venv.file_name().is_some());
            self.0.extend(venv.map(|venv| (venv.to_owned(), source.join(venv))));
        }
    }

    /// Adds the active venvs that are in the source or lead to it, and those that the run may install into.
    pub fn add_active(&mut self, source: &Path, routes: &Routes, host: &Host, may_install: bool) {
        // `uv run` installs the project there unasked.
        let synced = host.var(UV_PROJECT_ENVIRONMENT).map(|venv| resolve_existing(venv.as_ref()));
        for venv in python::active_venvs(host) {
            let leads_back = || python::editables_in(&venv).iter().any(|found| routes.path(&found.path).is_some());
            if self.0.values().any(|original| resolve_existing(original) == venv) {
                continue;
            }
            if let Some(inside) = venv.strip_prefix(source).ok().filter(|_| routes.path(&venv).is_some()) {
                self.0.extend(inside.file_name().map(|_| (inside.to_owned(), venv.clone())));
            } else if may_install || synced.as_ref() == Some(&venv) || leads_back() {
                self.0.insert(python::place_of_copy(&venv), venv);
            }
        }
    }

    /// Leaves out what is `ours`, what is inside another, and what the worktree has a tracked version of.
    pub fn settle(&mut self, source: &Path, worktree: &Path, ours: &[PathBuf]) {
        let mut outer: Option<PathBuf> = None;
        self.0.retain(|path, original| {
            let is_ours = ours.iter().any(|folder| folder.starts_with(source) && source.join(path).starts_with(folder));
            let is_wanted = !is_ours
                && !outer.as_ref().is_some_and(|outer| path.starts_with(outer))
                && worktree.join(path).symlink_metadata().is_err()
                // A copy of what holds the worktree would never end.
                && original.canonicalize().is_ok_and(|real| !worktree.starts_with(real));
            if is_wanted {
                outer = Some(path.clone());
            }
            is_wanted
        });
    }

    pub fn hold(&self, path: &Path) -> bool {
        !self.0.is_empty() && path.ancestors().any(|folder| self.0.contains_key(folder))
    }

    /// The Pythons of the venvs among them. One may be installed in the source, and is then used where it is.
    pub fn pythons(&self) -> impl Iterator<Item = PathBuf> {
        self.0.values().filter_map(|original| python::base_of(original))
    }

    /// Adds where each is going, for the symlinks and scripts that name it by another path than the source's.
    pub fn add_routes(&self, worktree: &Path, routes: &mut Routes) {
        for (path, original) in &self.0 {
            let real = resolve_existing(original);
            if !self.is_alias(path, &real, worktree, routes) {
                routes.add(&real, &worktree.join(path));
            }
            // A Python that is installed in the source, and not brought, is used where it is.
            let is_left =
                |base: &PathBuf| routes.path(&base.join("bin")).is_some_and(|bin| !self.will_have(&bin, worktree));
            if let Some(base) = python::base_of(original).filter(is_left) {
                routes.add(&base.join("bin"), &base.join("bin"));
            }
        }
    }

    /// Whether `path` is only a symlink to something that the worktree has under another name.
    fn is_alias(&self, path: &Path, real: &Path, worktree: &Path, routes: &Routes) -> bool {
        routes.path(real).is_some_and(|other| other != worktree.join(path) && self.will_have(&other, worktree))
    }

    fn will_have(&self, path: &Path, worktree: &Path) -> bool {
        path.exists() || path.strip_prefix(worktree).is_ok_and(|path| self.hold(path))
    }

    /// One that cannot be copied is left out whole, with a warning: the run may not need it.
    pub fn bring(
        &self,
        source: &Repo,
        worktree: &Path,
        slot: &Slot,
        routes: &Routes,
        progress: &CopyProgress,
    ) -> git::Result<Brought> {
        let (look, linked) = (FolderLook::at(worktree)?, LinkedFiles::new(source, worktree));
        let bringer =
            Bringer { look, linked, routes, trusted: &Receipts::read(&slot.folder), progress, seen: SystemTime::now() };
        let mut brought = Brought::default();
        for (path, original) in &self.0 {
            let (to, real) = (worktree.join(path), resolve_existing(original));
            let from = if self.is_alias(path, &real, worktree, routes) { original } else { &real };
            let depth = if real == *original && !path.starts_with(OWN_FOLDER) { path.iter().count() - 1 } else { 0 };
            let path = RepoPath(path.as_os_str().as_bytes().to_vec());
            // The base commit or a carried file may be in the way.
            if make_way(worktree, &path).is_err() || stamp_within(worktree, &path).is_some() {
                continue;
            }
            let _ = fs::rename(slot.shelved(&path), &to);
            // An earlier agent may have left its copy beyond repair.
            let afresh = |_| remove(&to).and_then(|()| bringer.bring(from, &to, depth));
            match bringer.bring(from, &to, depth).or_else(afresh) {
                Ok(receipts) => {
                    brought.receipts.extend(receipts);
                    brought.paths.push(path);
                }
                Err(cause) => {
                    progress.check().and_then(|()| remove(&to))?;
                    brought.warnings.push(format!("{} is not in the worktree: {cause}", original.display()));
                }
            }
        }
        Ok(brought)
    }
}

/// Hides our folder from git, if anything is or will be in it. Gives the file that does so.
pub fn hide_own_folder(worktree: &Path, routes: &Routes, host: &Host) -> io::Result<Option<RepoPath>> {
    let rules = RepoPath(format!("{OWN_FOLDER}/.gitignore").into_bytes());
    let builds_there = || !cargo::shared_folders(worktree, host, |folder| routes.path(folder).is_some()).is_empty();
    let is_used = entries(&worktree.join(OWN_FOLDER)).any(|entry| python::is_venv(&entry.path())) || builds_there();
    if !is_used || make_way(worktree, &rules).is_err() || stamp_within(worktree, &rules).is_some() {
        return Ok(None);
    }
    fs::write(worktree.join(path_of(&rules.0)), "*\n").map(|()| Some(rules))
}
