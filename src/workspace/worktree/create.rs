//! Makes a worktree that is ready to work in, or leaves nothing.

use super::checkout::{CheckedOut, check_out};
use super::dependencies::{Dependencies, hide_own_folder};
use super::{carry, dispose, include};
use crate::files::create_private_dir;
use crate::git::{self, Repo};
use crate::host::Host;
use crate::model::{MIRROR_FOLDER, RepoPath, Spec, Worktree, path_of};
use crate::prelude::*;
use crate::text::{count, some_of};
use crate::threads::both;
use crate::workspace::copy::CopyProgress;
use crate::workspace::make_way;
use crate::workspace::reroute::{Routes, overlay};
use crate::workspace::survey::{Surveyed, survey};

/// Matching more would cost git as much as a look at every file.
const FEW_PATHS: usize = 50;

pub struct Created {
    pub carried_files: usize,
    /// The files that `.worktreeinclude` brought, and the top of each dependency. None of it is anybody's work.
    pub included: BTreeSet<RepoPath>,
    /// All that can differ from HEAD, where that is known and is little.
    pub differing: Option<Vec<RepoPath>>,
    pub warnings: Vec<String>,
}

pub fn create(
    source: &Repo,
    worktree: &Worktree,
    spec: &Spec,
    host: &Host,
    progress: &CopyProgress,
) -> Result<Created> {
    let path = &spec.workspace;
    let failed = |code, cause: &dyn std::fmt::Display| {
        Error::new(code, format!("cannot make a worktree at {}: {cause}", path.display()))
            .hint("Check that `git status` works, and that the disk has room.")
    };
    if path.symlink_metadata().is_ok() {
        return Err(failed(Code::BranchCollision, &"it exists already"));
    }
    source.create_branch(&worktree.branch(), &worktree.base_commit).map_err(|cause| {
        let hint = "Check that you can write to the repository, and that no branch is named just `delegate`.";
        err!(BranchCollision, "cannot make the branch {}: {cause}", worktree.branch()).hint(hint)
    })?;
    let mut ours = spec.source.private_paths(host, &spec.scratch);
    ours.extend(path.ancestors().nth(2).map(Path::to_owned));
    let maker = Maker { source, worktree, spec, host, progress, ours };

    let (surveyed, checked_out) = both(|| maker.survey(), || maker.check_out());
    let created =
        surveyed.map_err(|cause| failed(Code::DirtySourceCheckFailed, &cause)).and_then(|(repos, ignored)| {
            let filled = checked_out.and_then(|(top, checked_out)| maker.fill(&top, checked_out, repos, &ignored));
            filled.map_err(|cause| failed(Code::WorktreeCreateFailed, &cause))
        });
    created.inspect_err(|_| discard(source, worktree, path))
}

struct Maker<'a> {
    source: &'a Repo,
    worktree: &'a Worktree,
    spec: &'a Spec,
    host: &'a Host,
    progress: &'a CopyProgress,
    /// Folders of our own, and private ones, that may lie inside the source.
    ours: Vec<PathBuf>,
}

impl Maker<'_> {
    /// Gives the top repository's ignored paths too.
    fn survey(&self) -> git::Result<(Vec<Surveyed>, Vec<PathBuf>)> {
        let repos = survey(&self.source.clone().listing_ignored(), &self.ours)?;
        let ignored = ignored_in(&repos[0])?;
        Ok((repos, ignored))
    }

    fn check_out(&self) -> git::Result<(Repo, CheckedOut)> {
        let path = &self.spec.workspace;
        path.parent().map_or(Ok(()), create_private_dir)?;
        let top = self.source.add_worktree(path, &self.worktree.branch())?;
        let checked_out = check_out(&top, &self.worktree.base_commit, self.host)?;
        Ok((top, checked_out))
    }

    /// Adds all that the commit does not have. `ignored` is of the top repository.
    fn fill(
        &self,
        top: &Repo,
        checked_out: CheckedOut,
        mut repos: Vec<Surveyed>,
        ignored: &[PathBuf],
    ) -> git::Result<Created> {
        let (source, path, mut warnings) = (&self.spec.source, &top.root, Vec::new());
        check_out_submodules(top, b"", &repos, self.worktree.carries_changes(), &mut warnings)?;

        let mut routes = Routes::new(source, path, &self.ours, self.host);
        let mut dependencies = Dependencies::default();
        dependencies.add_ignored(self.source, Path::new(""), ignored, &checked_out.settings);
        for inner @ Surveyed { prefix, repo, .. } in &repos[1..] {
            dependencies.add_ignored(repo, path_of(prefix), &ignored_in(inner)?, &repo.settings()?);
        }
        dependencies.add_unignored(&source.root, repos.iter().flat_map(carry::changed_paths));
        let is_package = |folder: &Path| {
            ["pyproject.toml", "setup.py"].iter().any(|name| source.root.join(folder).join(name).exists())
        };
        let may_install = self.spec.setup.is_some() || source.started_in.ancestors().any(is_package);
        dependencies.add_active(&source.root, &routes, self.host, may_install);
        dependencies.settle(&source.root, path, &self.ours);
        for Surveyed { prefix, status, .. } in &mut repos {
            status.untracked.retain(|file| !dependencies.hold(&path_of(prefix).join(path_of(file))));
        }

        let carried_files = self.carry(&repos, &mut warnings)?;
        if self.worktree.carries_changes() {
            top.write_excludes(&repos[0].status.untracked, &checked_out.settings, self.host)?;
        }
        let inner_objects = repos[1..].iter().flat_map(|inner| inner.repo.object_stores());
        let pythons = dependencies.pythons().filter(|python| *python != source.root);
        top.note_borrowed(&Vec::from_iter(inner_objects.chain(pythons)))?;
        dependencies.add_routes(path, &mut routes);
        if may_install {
            warnings.extend(overlay::create(&source.root, path, &routes, self.host).err());
        }
        let brought = dependencies.bring(self.source, path, &checked_out.slot, &routes, self.progress)?;
        let is_wanted = |file: &Path| {
            let is_ours =
                |folder: &PathBuf| folder.starts_with(&source.root) && source.root.join(file).starts_with(folder);
            !dependencies.hold(file) && !self.ours.iter().any(is_ours)
        };
        let mut included = include::copy_listed(&repos[0], path, &routes, is_wanted)?;
        included.extend(brought.paths.iter().cloned().chain(hide_own_folder(path, &routes, self.host)?));
        warnings.extend(brought.warnings);
        // It may be ignored, empty, or newer than the base commit. If a file is in the way, the check says so.
        let _ = make_way(path, &RepoPath([source.started_in.as_os_str().as_encoded_bytes(), b"/"].concat()));
        let differing: Vec<RepoPath> =
            repos.iter().flat_map(carry::changed_paths).chain(included.iter().cloned()).take(FEW_PATHS).collect();
        let differing =
            Some(differing).filter(|paths| checked_out.is_clean && repos.len() == 1 && paths.len() < FEW_PATHS);
        checked_out.note_for_reuse(brought.paths, &brought.receipts);
        Ok(Created { carried_files, included, differing, warnings })
    }

    /// Gives how many files were carried.
    fn carry(&self, repos: &[Surveyed], warnings: &mut Vec<String>) -> git::Result<usize> {
        let changed: Vec<RepoPath> = repos.iter().flat_map(carry::changed_paths).collect();
        if self.worktree.carries_changes() {
            warnings.extend(carry::carry(repos, &self.spec.workspace)?);
            return Ok(changed.len());
        }
        if !changed.is_empty() {
            let (files, names) = (count(changed.len(), "file"), some_of(&changed, 10));
            warnings.push(format!("--base is not HEAD, so your uncommitted changes to {files} stay out: {names}"));
        }
        Ok(0)
    }
}

/// Unlike `git status`, this names a folder that ignores all of itself, as a venv does. It walks only where that found something.
fn ignored_in(Surveyed { repo, status, .. }: &Surveyed) -> git::Result<Vec<PathBuf>> {
    let tops = status.ignored.iter().filter_map(|path| path_of(path).iter().next()).filter(|top| *top != MIRROR_FOLDER);
    let tops: BTreeSet<&Path> = tops.map(Path::new).collect();
    if tops.is_empty() {
        return Ok(Vec::new());
    }
    repo.ignored_paths(tops.iter().copied().filter(|_| tops.len() < FEW_PATHS))
}

/// Each submodule becomes a worktree of the source's own clone of it: no network is needed, and a commit made
/// there is already in the user's repository.
fn check_out_submodules(
    parent: &Repo,
    prefix: &[u8],
    repos: &[Surveyed],
    as_in_source: bool,
    warnings: &mut Vec<String>,
) -> git::Result<()> {
    if repos.len() == 1 {
        return Ok(());
    }
    let is_nested = !prefix.is_empty();
    for gitlink in parent.tracked_files()?.iter().filter(|file| file.is_submodule()) {
        let prefix = [prefix, gitlink.path, b"/"].concat();
        let (Some(source), Some(pinned)) = (repos.iter().find(|surveyed| surveyed.prefix == prefix), gitlink.blob())
        else {
            continue;
        };
        let wanted = source.status.head.clone().filter(|_| as_in_source).unwrap_or(pinned.oid);
        if source.repo.commit_named(&wanted)?.is_none() {
            let folder = RepoPath(prefix);
            warnings.push(format!("the submodule {folder} is empty, as its commit {wanted} has not been fetched"));
            continue;
        }
        let submodule = source.repo.add_worktree(&parent.root.join(path_of(gitlink.path)), &wanted)?;
        submodule.keep_config_apart()?;
        submodule.check_out_head()?;
        if is_nested {
            parent.link_submodule(&RepoPath(gitlink.path.to_vec()), &submodule)?;
        }
        check_out_submodules(&submodule, &prefix, repos, as_in_source, warnings)?;
    }
    Ok(())
}

/// Takes away a worktree in which no agent has worked. What cannot be removed, `worktree gc` reports.
pub fn discard(source: &Repo, worktree: &Worktree, path: &Path) {
    let _ = dispose(path);
    let _ = super::remove::unregister_everywhere(source, path);
    if let Ok(Some(tip)) = source.branch_tip(&worktree.branch()) {
        let _ = source.delete_branch(&worktree.branch(), &tip);
    }
}
