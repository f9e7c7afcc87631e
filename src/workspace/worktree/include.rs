//! `.worktreeinclude`: the ignored files, such as `.env` or `node_modules`, that a build needs.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Component;

use crate::git;
use crate::host::resolve_existing;
use crate::model::{MIRROR_FOLDER, RepoPath, path_of};
use crate::prelude::*;
use crate::threads::in_parallel;
use crate::workspace::make_way;
use crate::workspace::paths::stamp_within;
use crate::workspace::survey::Surveyed;

const LIST: &str = ".worktreeinclude";

/// Copies the files that are both ignored and listed, and returns their paths.
pub fn copy_listed(top: &Surveyed, worktree: &Path, ours: &[PathBuf]) -> git::Result<BTreeSet<RepoPath>> {
    let source = &top.repo.root;
    if !source.join(LIST).is_file() {
        return Ok(BTreeSet::new());
    }
    let unignored: HashSet<&[u8]> = top.status.untracked.iter().chain(&top.status.nested).map(Vec::as_slice).collect();
    let is_ours = |path: &Path| {
        path.starts_with(MIRROR_FOLDER)
            || ours.iter().any(|folder| source.join(path).starts_with(folder) && folder.starts_with(source))
    };
    let mut pending = top.repo.untracked_matching(&source.join(LIST))?;
    pending.retain(|path| !unignored.contains(path.strip_suffix(b"/").unwrap_or(path)) && !is_ours(path_of(path)));
    let mut files = BTreeSet::new();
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
            // The base commit may have something of its own there.
            if make_way(worktree, &path).is_ok() && stamp_within(worktree, &path).is_none() {
                files.insert(path);
            }
        }
    }
    in_parallel(files.iter(), |path| {
        copy(source, worktree, path).map_err(|cause| io::Error::other(format!("{path}, which {LIST} lists: {cause}")))
    })?;
    Ok(files)
}

/// No edit to the copy may reach the original, so a symlink is kept only where it leads to nothing of the user's to edit.
fn copy(source: &Path, worktree: &Path, path: &RepoPath) -> io::Result<()> {
    let (from, to) = (source.join(path), worktree.join(path));
    // This shares blocks where the file system can.
    let copy_content = || fs::copy(&from, &to).map(drop);
    let Ok(target) = fs::read_link(&from) else { return copy_content() };
    let climbs = target.components().filter(|part| *part == Component::ParentDir).count();
    if target.is_relative() && climbs <= path.folders().count() {
        return symlink(target, &to);
    }
    let real = resolve_existing(&from.with_file_name("").join(target));
    match (real.strip_prefix(source), fs::metadata(&real)) {
        (Ok(inside), _) => symlink(worktree.join(inside), &to),
        // A program, such as a virtual environment's Python, finds its libraries by where it really is.
        (_, Ok(found)) if found.is_file() && found.permissions().mode() & 0o111 == 0 => copy_content(),
        _ => symlink(real, &to),
    }
}
