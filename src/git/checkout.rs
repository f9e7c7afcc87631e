//! Writing a new worktree's files, and what decides how they come out.

use super::command::Git;
use super::{Repo, Result, fields};
use crate::files::entries;
use crate::model::path_of;
use crate::prelude::*;

/// Whatever the user's config says, the index is one that `StatCache` can read.
const PLAIN_INDEX: [&str; 4] = ["-c", "core.splitIndex=false", "-c", "index.version=2"];
/// More would only contend for the disk.
const MOST_WORKERS: usize = 8;
/// Where git-crypt keeps its keys, in each worktree's own git directory.
const CRYPT_FOLDER: &str = "git-crypt";

pub fn checkout_workers() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS)
}

/// The user's config for a checkout, of every scope.
pub struct Settings(Vec<(String, Vec<u8>)>);

impl Settings {
    pub fn path(&self, key: &str) -> Option<&Path> {
        self.values(key).last().map(path_of)
    }

    pub fn values(&self, key: &str) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_slice())
    }

    pub fn has_filters(&self) -> bool {
        self.0.iter().any(|(key, _)| key.starts_with("filter."))
    }

    /// LFS keeps all of a file.
    pub fn has_hiding_filters(&self) -> bool {
        self.0.iter().any(|(key, _)| key.starts_with("filter.") && !key.starts_with("filter.lfs."))
    }

    /// All that may bear on how a blob becomes a file.
    pub fn of_checkout(&self) -> impl Iterator<Item = &(String, Vec<u8>)> {
        self.0.iter().filter(|(key, _)| ["core.", "filter.", "attr."].iter().any(|section| key.starts_with(section)))
    }
}

impl Repo {
    pub fn settings(&self) -> Result<Settings> {
        let listing = self.git(&["config", "--list", "-z", "--show-scope"]).run()?;
        let parts: Vec<&[u8]> = fields(&listing).collect();
        let users = parts.as_chunks().0.iter().filter(|[scope, _]| *scope != b"command");
        let setting = |[_, entry]: &[&[u8]; 2]| {
            let mut halves = entry.splitn(2, |&byte| byte == b'\n');
            let key = String::from_utf8_lossy(halves.next().unwrap_or_default()).into_owned();
            (key, halves.next().unwrap_or_default().to_vec())
        };
        Ok(Settings(users.map(setting).collect()))
    }

    pub fn index_file(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    pub fn is_sparse(&self) -> bool {
        self.git_dir.join("info/sparse-checkout").exists()
    }

    pub fn uses_lfs(&self) -> bool {
        self.common_dir.join("lfs").exists()
    }

    /// Makes the index that of HEAD, and writes no file.
    pub fn read_head(&self) -> Result<()> {
        self.writing_files(1, &["read-tree", "--no-recurse-submodules", "HEAD"]).run().map(drop)
    }

    /// Writes files of the index, and fails where anything is in the way. The index is only read.
    pub fn write_files<'a>(&self, paths: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let mut paths = paths.peekable();
        if paths.peek().is_none() {
            return Ok(());
        }
        self.writing_files(1, &["checkout-index", "-z", "--stdin"]).input_fields(paths).run().map(drop)
    }

    /// Makes the index and the files those of HEAD. Files that the index vouches for, and HEAD has too, stay.
    pub fn check_out_head(&self) -> Result<()> {
        self.writing_files(checkout_workers(), &["read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"])
            .run()
            .map(drop)
    }

    /// Writes files that the index has and the disk lacks, without a look at the others.
    pub fn check_out_missing(&self, paths: &[&[u8]]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.writing_files(checkout_workers(), &["checkout-index", "--index", "--force", "-z", "--stdin"])
            .input_fields(paths)
            .run()
            .map(drop)
    }

    fn writing_files(&self, workers: usize, args: &[&str]) -> Git {
        let workers = format!("checkout.workers={workers}");
        // A file whose LFS content cannot be had stays a pointer, as it is in the source.
        self.git(&[&PLAIN_INDEX[..], &["-c", &workers], args].concat()).env("GIT_LFS_SKIP_DOWNLOAD_ERRORS", "1")
    }

    /// Whether a `.gitattributes` differs between two commits.
    pub fn attributes_differ(&self, old: &str, new: &str) -> Result<bool> {
        let changed = self.git(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new, "--"]).run()?;
        Ok(fields(&changed).any(|path| path_of(path).ends_with(".gitattributes")))
    }

    /// The tracked files whose content some program makes.
    pub fn smudged_files(&self) -> Result<Vec<Vec<u8>>> {
        let list = self.git(&["--no-literal-pathspecs", "ls-files", "-z", "--", ":(exclude,attr:!filter)"]);
        Ok(fields(&list.run()?).map(<[u8]>::to_vec).collect())
    }

    /// The ignored files and folders, among `tops` if there are any. What is in a folder may be listed as well.
    pub fn ignored_paths<'a>(&self, tops: impl Iterator<Item = &'a Path>) -> Result<Vec<PathBuf>> {
        let list = self
            .git(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", "--"])
            .args(tops);
        Ok(fields(&list.run()?).map(|path| path_of(path).components().collect()).collect())
    }

    /// Gives another git directory the keys of a repository that git-crypt has unlocked. Its filters fail without.
    pub(super) fn share_crypt_keys(&self, git_dir: &Path) -> io::Result<()> {
        let keys_in = |git_dir: &Path| git_dir.join(CRYPT_FOLDER).join("keys");
        // The repository's config serves all checkouts, whichever one was unlocked.
        let checkouts = entries(&self.common_dir.join("worktrees")).map(|entry| entry.path());
        let mut folders = [self.git_dir.clone(), self.common_dir.clone()].into_iter().chain(checkouts);
        let Some(unlocked) = folders.find(|folder| keys_in(folder).is_dir()) else { return Ok(()) };
        crate::files::create_private_dir(&keys_in(git_dir))?;
        let mut keys = entries(&keys_in(&unlocked)).filter(|key| key.path().is_file());
        keys.try_for_each(|key| fs::copy(key.path(), keys_in(git_dir).join(key.file_name())).map(drop))
    }
}
