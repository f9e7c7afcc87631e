//! Linked worktrees, as git keeps track of them.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use super::command::Git;
use super::{Repo, Result, fields};
use crate::files::{entries, replace_whole};
use crate::model::{GitDirs, path_of};
use crate::prelude::*;
use crate::{lock, log};

/// A folder under `.git/worktrees`, and the working tree that it points to.
pub struct Registration {
    pub dir: PathBuf,
    pub worktree: PathBuf,
}

impl Repo {
    /// Makes a worktree at `path`, with no files yet. `start` is a branch, or a commit to detach at.
    pub fn add_worktree(&self, path: &Path, start: &str) -> Result<Repo> {
        // While git registers one worktree, another git that lists them all can fail on the half-made folder.
        let held = self.lock_registrations()?;
        let holder = path.parent().map_or_else(|| self.clone(), |folder| self.clone().writing_to(folder));
        holder
            .git(&["worktree", "add", "--quiet", "--no-checkout", "--"])
            .args([path.as_os_str(), start.as_ref()])
            .run()?;
        drop(held);
        let added = self
            .related(path)
            .ok_or_else(|| std::io::Error::other(format!("git made no worktree at {}", path.display())))?;
        self.share_crypt_keys(&added.git_dir)?;
        Ok(added.writing_to(path))
    }

    /// Whether this is the repository itself, of a layout in which every checkout is a linked worktree.
    pub fn is_bare(&self) -> bool {
        let says_bare = |name: &&str| git2::Config::open(&self.git_dir.join(name)).ok()?.get_bool("core.bare").ok();
        self.git_dir == self.common_dir && ["config.worktree", "config"].iter().find_map(says_bare) == Some(true)
    }

    /// The checkout that is no linked worktree, if this is one and that can be told.
    pub fn main_checkout(&self) -> Option<PathBuf> {
        let root = self.common_dir.parent().filter(|_| self.git_dir != self.common_dir)?;
        Self::at(root).filter(|main| main.git_dir == self.common_dir && !main.is_bare()).map(|main| main.root)
    }

    /// The checkout that stands for the bare repository in `git_dir`: that of the branch which its HEAD names.
    pub fn default_checkout(git_dir: &Path) -> Option<Self> {
        let bare = Self::from(&GitDirs { root: git_dir.into(), git_dir: git_dir.into(), common_dir: git_dir.into() });
        let checkouts = bare.registrations().into_iter().filter_map(|linked| Self::at(&linked.worktree));
        let mut checkouts = checkouts.filter(|checkout| checkout.common_dir == git_dir).peekable();
        checkouts.peek().filter(|_| bare.is_bare())?;
        let branch = Git::new(git_dir, &["symbolic-ref", "--quiet", "HEAD"]).env("GIT_DIR", git_dir).line().ok()?;
        checkouts.find(|checkout| checkout.head_ref().is_ok_and(|head| head.as_ref() == Some(&branch)))
    }

    fn lock_registrations(&self) -> Result<Option<File>> {
        match lock::acquire(File::open(&self.common_dir)?, "another command that changes this repository's worktrees") {
            Ok(held) => Ok(Some(held)),
            // Some network file systems cannot lock a folder. The race is then git's own.
            Err(error) if error.kind() == ErrorKind::Unsupported || error.raw_os_error() == Some(libc::EBADF) => {
                log::notice(&format!("cannot lock {}, so going on without: {error}", self.common_dir.display()));
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Once the repository has moved, points the worktrees at or under `path` back at it, as `git worktree repair` does.
    pub fn reconnect(&self, path: &Path) -> Result<()> {
        let (Ok(pointer), Some(name)) = (fs::read(path.join(".git")), path.file_name()) else { return Ok(()) };
        let last_seen = path.join(path_of(pointer.trim_ascii_end().strip_prefix(b"gitdir: ").unwrap_or_default()));
        if last_seen.exists() || !last_seen.ends_with(Path::new("worktrees").join(name)) {
            return Ok(());
        }
        for repo in self.submodules()?.iter().chain([self]) {
            for Registration { dir, worktree } in repo.registrations() {
                if worktree.starts_with(path) && worktree.join(".git").is_file() {
                    let pointer = [b"gitdir: ", dir.as_os_str().as_encoded_bytes(), b"\n"].concat();
                    replace_whole(&worktree.join(".git"), &pointer)?;
                }
            }
        }
        Ok(())
    }

    /// Whether a stash took away the untracked file or folder `name` of `root`, and so will want to bring it back.
    pub fn has_stashed(root: &Path, name: &str) -> bool {
        // Most repositories have none, and that is seen without opening them.
        let has_sign = |git_dir: &Path| ["logs/refs/stash", "reftable"].iter().any(|sign| git_dir.join(sign).exists());
        let repo = if root.join(".git").is_file() || has_sign(&root.join(".git")) { Self::at(root) } else { None };
        let Some(repo) = repo.filter(|repo| has_sign(&repo.common_dir)) else { return false };
        let names = repo.git(&["log", "-g", &format!("--format=%H^3:{name}"), "refs/stash", "--"]).run();
        let found = names.and_then(|names| repo.git(&["cat-file", "--batch-check=found"]).input(names).line());
        found.is_ok_and(|found| found.lines().any(|line| line == "found"))
    }

    pub fn registrations(&self) -> Vec<Registration> {
        let read = |dir: PathBuf| {
            let pointer =
                crate::host::resolve_existing(&dir.join(path_of(fs::read(dir.join("gitdir")).ok()?.trim_ascii_end())));
            Some(Registration { worktree: pointer.parent()?.to_owned(), dir })
        };
        entries(&self.common_dir.join("worktrees")).filter_map(|entry| read(entry.path())).collect()
    }

    /// Forgets the worktrees at or under `path`. `git worktree prune` would also forget the user's own absent ones.
    pub fn unregister(&self, path: &Path) -> Result<()> {
        let _lock = self.lock_registrations()?;
        for registration in self.registrations().iter().filter(|registration| registration.worktree.starts_with(path)) {
            fs::remove_dir_all(&registration.dir)?;
        }
        Ok(())
    }

    /// Whether the index is seen to have no submodule and no file that `git status` skips, without asking git.
    pub fn has_plain_index(&self) -> bool {
        const ASSUME_UNCHANGED: u16 = 1 << 15;
        const SKIP_WORKTREE: u16 = 1 << 14;
        let is_plain = |entry: git2::IndexEntry| {
            entry.mode != 0o160000 && entry.flags & ASSUME_UNCHANGED == 0 && entry.flags_extended & SKIP_WORKTREE == 0
        };
        git2::Index::open(&self.git_dir.join("index")).is_ok_and(|index| index.iter().all(is_plain))
    }

    /// Git reads, on every status, each file written in the same second as the index, as those of a new worktree
    /// are. Writing the index once more ends that. One that was written just now is in use, and is left alone.
    pub fn settle_index(&self) {
        let path = self.git_dir.join("index");
        let is_idle =
            |file: &fs::Metadata| file.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() > 0));
        let Some(written) = fs::metadata(&path).ok().filter(is_idle).map(|file| file.mtime()) else { return };
        let is_racy = |entry: git2::IndexEntry| i64::from(entry.mtime.seconds()) == written;
        if git2::Index::open(&path).is_ok_and(|index| index.iter().any(is_racy)) {
            let _ = self.git(&["update-index", "-q", "--refresh"]).run();
        }
    }

    /// The commits at which HEAD was detached when a checkout moved it away.
    pub fn left_behind(&self) -> Result<Vec<String>> {
        let log = match fs::read(self.git_dir.join("logs/HEAD")) {
            Ok(log) => log,
            Err(_) if self.git_dir.join("reftable").is_dir() => self.git(&["reflog", "--format=%x09%gs"]).run()?,
            Err(_) => Vec::new(),
        };
        let detached = |line: &str| {
            let from = line.split_once("\tcheckout: moving from ")?.1.split(' ').next()?;
            (matches!(from.len(), 40 | 64) && from.bytes().all(|byte| byte.is_ascii_hexdigit()))
                .then(|| from.to_owned())
        };
        Ok(String::from_utf8_lossy(&log).lines().filter_map(detached).collect())
    }

    /// What is staged, as a patch to HEAD.
    pub fn staged_patch(&self) -> Result<Vec<u8>> {
        self.git(&["diff-index", "--cached", "--patch", "--binary", "--no-ext-diff", "--no-textconv", "HEAD", "--"])
            .run()
    }

    /// The submodules that are checked out, at any depth.
    pub fn submodules(&self) -> Result<Vec<Repo>> {
        let mut found = Vec::new();
        if self.root.join(".gitmodules").exists() {
            for file in self.tracked_files()?.iter().filter(|file| file.is_submodule()) {
                let root = self.root.join(path_of(file.path));
                if let Some(submodule) = self.related(&root).filter(|_| !root.is_symlink()) {
                    found.extend(submodule.submodules()?);
                    found.push(submodule);
                }
            }
        }
        Ok(found)
    }

    pub fn is_checked_out(&self, branch: &str) -> Result<bool> {
        let _lock = self.lock_registrations()?;
        let wanted = format!("refs/heads/{branch}");
        let output = self.git(&["for-each-ref", "--format=%(worktreepath)%00", &wanted]).run()?;
        Ok(fields(&output).any(|path| !path.is_empty()))
    }
}

impl Registration {
    /// Its HEAD, which can be read even when its working tree is gone.
    pub fn head(&self) -> Result<String> {
        Git::new(&self.dir, &["rev-parse", "--verify", "HEAD"]).env("GIT_DIR", &self.dir).line()
    }

    /// Git keeps here the clones of submodules that were first checked out in the worktree.
    pub fn holds_clones(&self) -> bool {
        [self.dir.clone(), super::private::dir_in(&self.dir)].iter().any(|dir| dir.join("modules").exists())
    }

    /// By `git worktree lock`.
    pub fn is_locked(&self) -> bool {
        self.dir.join("locked").exists()
    }
}
