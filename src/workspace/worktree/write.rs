//! Has git write a worktree's files, such that `git status` need not read them again.
//!
//! Git reads, on every status, each file that is dated in the same second as the index, since an edit within that
//! second would not show. Dating the files just before it ends that, and lets every edit show.

use rustix::fs::{AtFlags, Stat};

use super::spares::MANY_FILES;
use crate::files::Stamp;
use crate::git::{self, CachedFile, Repo, StatCache};
use crate::model::{RepoPath, path_of};
use crate::prelude::*;
use crate::threads::in_parallel;
use crate::workspace::copy::{open_folder, set_mtime, split};
use crate::workspace::make_way;

/// Reading this many files again costs `git status` less than mending the index would.
const FEW_FILES: usize = 200;

/// With just one part each, a core would wait long for the other at the end.
const PARTS_PER_WORKER: usize = 3;

/// Fills an empty worktree, whose HEAD is `commit`. Gives whether its index is known to vouch for every file.
pub fn write_all(worktree: &Repo, commit: &str) -> git::Result<bool> {
    // Only git's own checkout knows what is sparse, and fetches LFS content in batches.
    if !worktree.is_sparse() && !worktree.uses_lfs() {
        worktree.read_head()?;
        let index = StatCache::read(&worktree.index_file(), commit).filter(|index| index.files().len() >= MANY_FILES);
        // It fails where two names are one file, as when case is ignored. Git then does whatever it does.
        if let Some(Ok(is_clean)) = index.map(|index| write_in_parts(worktree, index)) {
            return Ok(is_clean);
        }
    }
    worktree.check_out_head()?;
    settle(worktree, commit)?;
    Ok(false)
}

/// One git for each part of the tree. The workers of git's parallel checkout share folders, and wait for each other.
fn write_in_parts(worktree: &Repo, index: StatCache) -> git::Result<bool> {
    let (root, files): (_, Vec<CachedFile>) = (&worktree.root, index.files().collect());
    let is_rules = |file: &&CachedFile| split(file.path).1 == b".gitattributes";
    // No part may find one of these half written.
    worktree.write_files(files.iter().filter(is_rules).map(|file| file.path))?;
    let parts = files.chunks(files.len().div_ceil(git::checkout_workers() * PARTS_PER_WORKER));
    // Two parts have only these folders in common, and git gives up if another makes one first.
    parts.clone().try_for_each(|part| make_way(root, &RepoPath(part[0].path.to_vec())))?;
    let stats = in_parallel(parts, |part| {
        worktree.write_files(part.iter().filter(|file| !is_rules(file)).map(|file| file.path))?;
        git::Result::Ok(backdate(root, part, index.written.0)?)
    })?;
    let is_clean = stats.iter().map(Vec::len).sum::<usize>() == files.len();
    index.save_with(stats.into_iter().flatten(), &worktree.index_file())?;
    Ok(is_clean)
}

/// For after git has written files and noted them in the index itself.
pub fn settle(worktree: &Repo, commit: &str) -> io::Result<()> {
    let Some(index) = StatCache::read(&worktree.index_file(), commit) else { return Ok(()) };
    let racy: Vec<CachedFile> = index.files().filter(|file| file.modified_second() >= index.written.0).collect();
    if racy.len() <= FEW_FILES {
        return Ok(());
    }
    let mut stats = backdate(&worktree.root, &racy, index.written.0)?;
    // Where two entries are one file, it has the content of only one of them.
    stats.retain(|(number, stat)| index.file(*number).is_same_file(&Stamp::of(stat)));
    index.save_with(stats.into_iter(), &worktree.index_file())
}

/// Dates files just before `second`, and gives their numbers and how they then look. Any that is left out, git reads.
fn backdate(root: &Path, files: &[CachedFile], second: i64) -> io::Result<Vec<(usize, Stat)>> {
    let in_folder = |files: &[CachedFile]| {
        let Ok(dir) = open_folder(&root.join(path_of(split(files[0].path).0))) else { return Vec::new() };
        let one = |file: &CachedFile| {
            let name = split(file.path).1;
            set_mtime(&dir, name, (second - 1, 999_999_999)).ok()?;
            let stat = rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            Stamp::of(&stat).is_content().then_some((file.number, stat))
        };
        files.iter().filter_map(one).collect()
    };
    let folders = files.chunk_by(|a, b| split(a.path).0 == split(b.path).0);
    in_parallel(folders, |files| Ok(in_folder(files))).map(|stats| stats.concat())
}
