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
    let (root, count) = (&worktree.root, index.files().len());
    let (rules, files): (Vec<CachedFile>, Vec<CachedFile>) =
        index.files().partition(|file| split(file.path).1 == b".gitattributes");
    // No part may find one of these half written.
    worktree.write_files(rules.iter().map(|file| file.path))?;
    let parts = files.chunks(count.div_ceil(git::checkout_workers() * PARTS_PER_WORKER));
    // Two parts have only these folders in common, and git gives up if another makes one first.
    parts.clone().try_for_each(|part| make_way(root, &RepoPath(part[0].path.to_vec())))?;
    in_parallel(parts.clone(), |part| worktree.write_files(part.iter().map(|file| file.path)))?;

    // Git writes a part in order, so those of the last second are at its end. One that is missed, git reads.
    let parts: Vec<&[CachedFile]> = parts.chain([rules.as_slice()]).collect();
    let second = |file: &CachedFile| Stamp::at(&root.join(path_of(file.path))).map_or(0, |stamp| stamp.mtime.0);
    let last = parts.iter().filter_map(|part| part.last()).map(second).max().unwrap_or_default();
    let halves = parts.iter().flat_map(|part| {
        let (earlier, racy) = part.split_at(part.partition_point(|file| second(file) < last));
        [(earlier, None), (racy, Some(last))]
    });
    let stats = in_parallel(halves, |(files, second)| look_at(root, files, second))?;
    let is_clean = stats.iter().map(Vec::len).sum::<usize>() == count;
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
    let mut stats = look_at(&worktree.root, &racy, Some(index.written.0))?;
    // Where two entries are one file, it has the content of only one of them.
    stats.retain(|(number, stat)| index.file(*number).is_same_file(&Stamp::of(stat)));
    index.save_with(stats.into_iter(), &worktree.index_file())
}

/// Gives the files' numbers and how they look, once dated just `before` a second. Any that is left out, git reads.
fn look_at(root: &Path, files: &[CachedFile], before: Option<i64>) -> io::Result<Vec<(usize, Stat)>> {
    let in_folder = |files: &[CachedFile]| {
        let Ok(dir) = open_folder(&root.join(path_of(split(files[0].path).0))) else { return Vec::new() };
        let one = |file: &CachedFile| {
            let name = split(file.path).1;
            before.map_or(Ok(()), |second| set_mtime(&dir, name, (second - 1, 999_999_999))).ok()?;
            let stat = rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            Stamp::of(&stat).is_content().then_some((file.number, stat))
        };
        files.iter().filter_map(one).collect()
    };
    let folders = files.chunk_by(|a, b| split(a.path).0 == split(b.path).0);
    in_parallel(folders, |files| Ok(in_folder(files))).map(|stats| stats.concat())
}
