//! Finds the ignored files that somebody wrote, as against those that tools make.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use super::Scope;
use crate::files::entries;
use crate::model::{MIRROR_FOLDER, RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::generated::kind_of;

/// Nobody writes more into one ignored folder, and listing it would hold up every run.
const MOST_ENTRIES: usize = 2_000;

#[derive(Default)]
pub struct Written {
    pub files: Vec<RepoPath>,
    /// The folders with too many to list.
    pub bulky: Vec<RepoPath>,
}

/// `ignored` are files and folders under `root`, as `git status` names them.
pub fn written(root: &Path, ignored: impl Iterator<Item = RepoPath>, scope: &Scope) -> Written {
    let ours: Vec<&Path> =
        scope.ours.iter().chain(&scope.private).filter_map(|path| path.strip_prefix(root).ok()).collect();
    let is_left_out = |path: &RepoPath| {
        let is_ours = path.as_ref().ends_with(MIRROR_FOLDER) || ours.iter().any(|ours| path.as_ref().starts_with(ours));
        is_ours || path.as_ref().ends_with(".git") || scope.excludes(path) || kind_of(&root.join(path)).is_some()
    };
    let (mut found, mut generated_folders) = (Written::default(), HashMap::new());
    for top in ignored {
        let mut is_generated = |folder: &[u8]| {
            let judge = || path_of(folder).ends_with(MIRROR_FOLDER) || kind_of(&root.join(path_of(folder))).is_some();
            *generated_folders.entry(folder.to_vec()).or_insert_with(judge)
        };
        if top.folders().any(&mut is_generated) {
            continue;
        }
        match files_under(root, &top, is_left_out) {
            Some(files) => found.files.extend(files),
            None => found.bulky.push(top),
        }
    }
    found
}

/// `None` if there are too many.
fn files_under(root: &Path, top: &RepoPath, is_left_out: impl Fn(&RepoPath) -> bool) -> Option<Vec<RepoPath>> {
    let is_folder = root.join(top).symlink_metadata().is_ok_and(|found| found.is_dir());
    let (mut pending, mut files, mut room) = (vec![(top.clone(), is_folder)], Vec::new(), MOST_ENTRIES);
    while let Some((path, is_folder)) = pending.pop() {
        if is_left_out(&path) {
            continue;
        }
        if !is_folder {
            files.push(path);
            continue;
        }
        for entry in entries(&root.join(&path)) {
            room = room.checked_sub(1)?;
            let inner = RepoPath([&path.0, &b"/"[..], entry.file_name().as_bytes()].concat());
            pending.push((inner, entry.file_type().is_ok_and(|kind| kind.is_dir())));
        }
    }
    Some(files)
}
