//! `.delegate/` in a checkout: copies of the documented files, for people and CI to read. Nothing depends on them.
//!
//! An agent may be able to write there, so they are never links to the store's files, and no symlink is followed.

use std::io::{Seek, SeekFrom};

use super::{Dir, Durability};
use crate::files::remove;
use crate::git::Repo;
use crate::model::MIRROR_FOLDER;
use crate::prelude::*;

const IGNORE_ALL: &[u8] = b"*\n";

/// A folder of the mirror, if it is there and is this user's.
pub fn open(root: &Path, names: &[&str]) -> io::Result<Dir> {
    let top = Dir::open(root)?.child(MIRROR_FOLDER)?.owned()?;
    names.iter().try_fold(top, |dir, name| dir.child(name))
}

/// The same, created if need be.
pub fn create(root: &Path, names: &[&str]) -> io::Result<Dir> {
    hidden_from_git(root, MIRROR_FOLDER, names)
}

/// A private folder under `root/top`, which `git status` does not show.
pub fn hidden_from_git(root: &Path, top: &str, names: &[&str]) -> io::Result<Dir> {
    let (mut dir, mut path, mut is_hidden) = (Dir::open(root)?, String::new(), false);
    if is_stashed(root, top, &format!("{top}/{}", names.join("/"))) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    for name in [top].iter().chain(names) {
        (dir, path) = (dir.ensure_child(name)?, format!("{path}{name}/"));
        // The repository may have a `.gitignore` of its own there, which is not ours to change.
        if !is_hidden && !dir.has(".gitignore") && !is_stashed(root, top, &format!("{path}.gitignore")) {
            dir.replace(".gitignore", IGNORE_ALL, Durability::Cached)?;
        }
        is_hidden = is_hidden || dir.read(".gitignore").is_ok_and(|rules| rules == IGNORE_ALL);
    }
    Ok(dir)
}

/// Whether `git stash -a` took `path` away, along with `top`. Writing it again would make `git stash pop` fail.
pub fn is_stashed(root: &Path, top: &str, path: &str) -> bool {
    let is_absent = !root.join(top).join(".gitignore").exists() && !root.join(path).exists();
    is_absent && Repo::has_stashed(root, path.trim_end_matches('/'))
}

/// Brings the copies of these files up to date. Of a log, only what is new is copied.
pub fn update(from: &Dir, to: &Dir, names: impl IntoIterator<Item = &'static str>) -> io::Result<()> {
    for name in names.into_iter().filter(|name| from.has(name)) {
        let mut original = from.open_file(name)?;
        if name.ends_with(".log") || name.ends_with(".jsonl") {
            let mut copy = to.append_to(name)?;
            original.seek(SeekFrom::Start(copy.metadata()?.len()))?;
            io::copy(&mut original, &mut copy)?;
        } else {
            to.replace_from(name, original, Durability::Cached)?;
        }
    }
    Ok(())
}

/// Removes the copy of a record, a workflow or a call's files.
pub fn discard(root: &Path, section: &str, name: &str) {
    // What cannot be removed is only a copy.
    let _ = open(root, &[section]).and_then(|section| remove(&section.path().join(name)));
}
