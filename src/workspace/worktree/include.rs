//! `.worktreeinclude`: the ignored files, such as `.env` or a build's output, that the user wants in each worktree.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use rustix::fs::CWD;

use super::relocate::{self, Link};
use crate::git;
use crate::model::{MIRROR_FOLDER, RepoPath, path_of};
use crate::prelude::*;
use crate::sandbox::Enclosure;
use crate::threads::in_parallel;
use crate::workspace::copy::set_mtime;
use crate::workspace::make_way;
use crate::workspace::paths::stamp_within;
use crate::workspace::reroute::Routes;
use crate::workspace::survey::Surveyed;

const LIST: &str = ".worktreeinclude";
/// The start of 2000. Nothing tells whether the user's build is up to date, so every source must look newer.
const LONG_AGO: (i64, u32) = (946_684_800, 0);
/// A folder with one of these is full of rules that name the source by its absolute path.
const BUILD_RULES: [&str; 2] = ["CMakeCache.txt", "build.ninja"];

/// Copies the files that are ignored, listed and wanted, and returns their paths.
pub fn copy_listed(
    top: &Surveyed,
    worktree: &Path,
    routes: &Routes,
    is_wanted: impl Fn(&Path) -> bool,
) -> git::Result<BTreeSet<RepoPath>> {
    let source = &top.repo.root;
    if !source.join(LIST).is_file() {
        return Ok(BTreeSet::new());
    }
    let unignored: HashSet<&[u8]> = top.status.untracked.iter().chain(&top.status.nested).map(Vec::as_slice).collect();
    let mut pending = top.repo.untracked_matching(&source.join(LIST))?;
    pending.retain(|path| !unignored.contains(path.strip_suffix(b"/").unwrap_or(path)));
    pending.retain(|path| !path_of(path).starts_with(MIRROR_FOLDER) && is_wanted(path_of(path)));
    let (mut files, mut new_folders) = (BTreeSet::new(), Vec::new());
    while let Some(path) = pending.pop() {
        // Git does not look inside a repository, such as a dependency installed by cloning.
        if path.ends_with(b"/") {
            for entry in fs::read_dir(source.join(path_of(&path)))? {
                let entry = entry?;
                let (kind, name) = (entry.file_type()?, entry.file_name());
                // A `.git` file points at the original's git directory.
                if kind.is_dir() || kind.is_symlink() || (kind.is_file() && name != ".git") {
                    pending.push([path.as_slice(), name.as_bytes(), if kind.is_dir() { b"/" } else { b"" }].concat());
                }
            }
        } else {
            let path = RepoPath(path);
            let folders = path.folders().rev().map(|folder| worktree.join(path_of(folder)));
            let missing: Vec<PathBuf> = folders.take_while(|folder| folder.symlink_metadata().is_err()).collect();
            // The base commit may have something of its own there.
            if make_way(worktree, &path).is_ok() && stamp_within(worktree, &path).is_none() {
                files.insert(path);
                new_folders.extend(missing);
            }
        }
    }
    let rules =
        files.iter().map(|file| path_of(&file.0)).filter(|file| BUILD_RULES.iter().any(|name| file.ends_with(name)));
    let builds: Vec<&Path> = rules.filter_map(Path::parent).collect();
    in_parallel(files.iter(), |path| {
        let is_in_build = builds.iter().any(|build| path_of(&path.0).starts_with(build));
        copy(source, worktree, path, routes, is_in_build)
            .and_then(|()| set_mtime(CWD, worktree.join(path), LONG_AGO))
            .map_err(|cause| io::Error::other(format!("{path}, which {LIST} lists: {cause}")))
    })?;
    new_folders.iter().try_for_each(|folder| set_mtime(CWD, folder, LONG_AGO))?;
    Ok(files)
}

fn copy(source: &Path, worktree: &Path, path: &RepoPath, routes: &Routes, is_in_build: bool) -> io::Result<()> {
    let (from, to) = (source.join(path), worktree.join(path));
    if from.is_symlink() {
        return match relocate::link(&from, &to, path.folders().count(), routes)? {
            Link::CopyOf(real) if real.is_file() && Enclosure::may_read(&real) => fs::copy(real, to).map(drop),
            Link::To(target) | Link::CopyOf(target) => symlink(target, to),
        };
    }
    let sets_variables = from.file_name().is_some_and(|name| name.as_bytes().starts_with(b".env"));
    if is_in_build || sets_variables || relocate::names_paths(&from) {
        return relocate::copy_rerouted(&from, &to, routes).map(drop);
    }
    // This shares blocks where the file system can.
    fs::copy(from, to).map(drop)
}
