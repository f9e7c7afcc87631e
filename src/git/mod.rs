//! The only code that calls git or git2.
//!
//! git2 finds repositories. Whatever reads the index or working files goes through the `git` program,
//! because git2 fails on split and sparse indexes and misreads LFS files.

mod blobs;
mod checkout;
mod command;
mod commits;
mod excludes;
mod hooks;
mod index;
mod intake;
mod lines;
mod objects;
mod private;
mod push_lock;
mod refs;
mod replica;
mod revisions;
mod stat_cache;
mod status;
mod submodule;
mod worktree;
mod wrapper;

use std::sync::Arc;

pub use self::blobs::ThreeWay;
pub use self::checkout::{Settings, checkout_workers};
use self::command::Git;
pub use self::command::GitError;
pub use self::commits::{NewCommit, REMADE, Tip};
pub use self::hooks::GitSettings;
pub use self::lines::changed_lines;
pub use self::objects::{Edits, Files, ObjectStore};
pub use self::replica::Replica;
pub use self::revisions::{file_in, hunks, pathspec};
pub use self::stat_cache::{CachedFile, StatCache};
pub use self::status::{Change, Status, TrackedFiles};
pub use self::worktree::Registration;
pub use self::wrapper::{Intercepted, Stage, WRAPPER_WORD, use_wrapper, write_wrapper};
use crate::model::{GitDirs, RepoPath, path_of};
use crate::prelude::*;
use crate::sandbox::{Enclosure, Ring, Rules};

pub type Result<T> = std::result::Result<T, GitError>;

/// The commands that write to a git directory. None looks into a repository that an agent has made inside another.
const WRITING_VERBS: [&str; 9] = [
    "mktag", "update-ref", "symbolic-ref", "update-index", "unpack-objects", "index-pack", "read-tree",
    "checkout-index", "worktree",
];

/// A working tree to run git in.
#[derive(Debug, Clone)]
pub struct Repo {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
    /// `git_dir` is an empty one of ours, through which git lists a folder that is no repository.
    lent: bool,
    /// An index of ours, which git reads in place of the repository's.
    index: Option<PathBuf>,
    /// See [`Repo::thorough`].
    is_thorough: bool,
    lists_ignored: bool,
    /// See [`Repo::limited_to`].
    status_paths: Option<Arc<[RepoPath]>>,
    rules: Option<Arc<Rules>>,
}

/// For a confined agent's `delegate`, any repository may be one that the agent has set up.
fn inherited_rules() -> Option<Arc<Rules>> {
    Enclosure::rules().map(|rules| Arc::new(Rules { ring: Ring::Git, ..rules.clone() }))
}

impl From<&GitDirs> for Repo {
    fn from(dirs: &GitDirs) -> Self {
        let GitDirs { root, git_dir, common_dir } = dirs.clone();
        Self {
            root,
            git_dir,
            common_dir,
            lent: false,
            index: None,
            is_thorough: false,
            lists_ignored: false,
            status_paths: None,
            rules: inherited_rules(),
        }
    }
}

impl Repo {
    /// The repository whose working tree holds `folder`, which must be canonical.
    pub fn discover(folder: &Path) -> Option<Self> {
        let ceilings = std::env::var_os(crate::env_vars::GIT_CEILING_DIRECTORIES).unwrap_or_default();
        let ceilings: Vec<PathBuf> = std::env::split_paths(&ceilings).collect();
        let is_within_reach = |root: &&Path| *root == folder || !ceilings.iter().any(|top| top == root);
        folder.ancestors().take_while(is_within_reach).find_map(Self::at)
    }

    /// The repository whose working tree starts exactly at `root`.
    pub fn at(root: &Path) -> Option<Self> {
        Self::found_at(root, private::real_dir)
    }

    /// The same, without looking past a private git directory. Only for a process inside the agent's sandbox.
    pub fn as_agents_git_sees(root: &Path) -> Option<Self> {
        Self::found_at(root, |git_dir| git_dir)
    }

    fn found_at(root: &Path, look_past: fn(PathBuf) -> PathBuf) -> Option<Self> {
        root.join(".git").metadata().ok()?;
        // Unlike opening, this reads no config, so it works for any object or ref format.
        // It takes no ceiling with a colon in it, but goes further up only past a folder, which is seen below.
        let ceiling = root.parent().filter(|parent| !parent.as_os_str().as_encoded_bytes().contains(&b':'));
        let git_dir = git2::Repository::discover_path(root, ceiling).ok()?.canonicalize().ok()?;
        if root.join(".git").is_dir() && root.join(".git").canonicalize().ok()? != git_dir {
            return None;
        }
        let git_dir = look_past(git_dir);
        let common_dir = Self::common_dir_of(&git_dir)?;
        Some(Self::from(&GitDirs { root: root.to_owned(), git_dir, common_dir }))
    }

    fn common_dir_of(git_dir: &Path) -> Option<PathBuf> {
        match std::fs::read(git_dir.join("commondir")) {
            Ok(pointer) if pointer.trim_ascii_end() == submodule::OWN_COMMON_DIR.as_bytes() => {
                git_dir.ancestors().nth(2).map(Path::to_owned)
            }
            Ok(pointer) => git_dir.join(path_of(pointer.trim_ascii_end())).canonicalize().ok(),
            Err(_) => Some(git_dir.to_owned()),
        }
    }

    /// Sees a plain folder as a repository with nothing tracked, so that one set of ignore rules serves both.
    pub fn lend_to(folder: &Path, git_dir: &Path) -> std::io::Result<Self> {
        for name in ["objects", "refs"] {
            std::fs::create_dir_all(git_dir.join(name))?;
        }
        std::fs::write(git_dir.join("HEAD"), "ref: refs/heads/main\n")?;
        let dirs = GitDirs { root: folder.to_owned(), git_dir: git_dir.to_owned(), common_dir: git_dir.to_owned() };
        Ok(Self { lent: true, ..Self::from(&dirs) })
    }

    /// The same repository, for asking about refs once this working tree is gone.
    pub fn seen_from_common_dir(&self) -> Self {
        Self { root: self.common_dir.clone(), git_dir: self.common_dir.clone(), ..self.clone() }
    }

    pub fn is_lent(&self) -> bool {
        self.lent
    }

    pub fn dirs(&self) -> GitDirs {
        GitDirs { root: self.root.clone(), git_dir: self.git_dir.clone(), common_dir: self.common_dir.clone() }
    }

    /// Holds its git commands to `rules`. Git runs the filters that a repository names, which an agent may have written.
    pub fn confined(self, rules: Option<Rules>) -> Self {
        Self { rules: rules.map(Arc::new).or_else(inherited_rules), ..self }
    }

    /// Lets its git commands, if they are confined, write to a folder of ours too.
    pub fn writing_to(mut self, folder: &Path) -> Self {
        if let Some(rules) = self.rules.as_mut().map(Arc::make_mut) {
            rules.allow_writing(folder);
            if !rules.temp.exists() {
                folder.clone_into(&mut rules.temp);
            }
        }
        self
    }

    /// A submodule, worktree or nested repository of this one, which is confined as this one is.
    pub fn related(&self, root: &Path) -> Option<Self> {
        Some(Self {
            rules: self.rules.clone(),
            is_thorough: self.is_thorough,
            lists_ignored: self.lists_ignored,
            ..Self::at(root)?
        })
    }

    /// The same working tree, with another index.
    fn with_index(&self, index: &Path) -> Self {
        Self { index: Some(index.to_owned()), ..self.clone() }
    }

    /// Has its status list what is ignored too, and take names that differ by case for different names.
    pub fn thorough(self) -> Self {
        Self { is_thorough: true, ..self.listing_ignored() }
    }

    pub fn listing_ignored(self) -> Self {
        Self { lists_ignored: true, ..self }
    }

    /// Has its status look only at these paths, for a caller who knows that no other differs.
    pub fn limited_to(self, paths: Option<&[RepoPath]>) -> Self {
        Self { status_paths: paths.map(Arc::from), ..self }
    }

    fn git(&self, args: &[&str]) -> Git {
        let settings: &[&str] = if self.is_thorough { &["-c", "core.ignoreCase=false"] } else { &[] };
        let mut git = Git::new(&self.root, &[settings, args].concat());
        let rules = self.rules.as_ref().map(|rules| self.widened(rules, &git.verb));
        git = git.confined(rules);
        if let Some(index) = &self.index {
            git = git.env("GIT_INDEX_FILE", index);
        }
        // Otherwise it is found from its root, so that git still checks who owns it.
        if self.lent || self.has_private_dir() {
            git.env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", &self.root)
        } else {
            git
        }
    }

    /// `rules`, with what one of our commands needs of this repository.
    fn widened(&self, rules: &Rules, verb: &str) -> Rules {
        let mut rules = rules.clone();
        rules.readable.extend([&self.root, &self.git_dir, &self.common_dir].into_iter().chain(&self.index).cloned());
        // LFS stores each file that its filter is shown.
        rules.writable.extend(Some(self.common_dir.join("lfs")).filter(|store| !store.is_symlink()));
        if WRITING_VERBS.contains(&verb) {
            rules.writable.extend(self.dirs().written_by_commits());
            rules.writable.extend(self.index.as_ref().and_then(|index| index.parent()).map(Path::to_owned));
        }
        rules
    }
}

/// The fields of `-z` output.
fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(0, output).map(move |end| &output[std::mem::replace(&mut start, end + 1)..end])
}

pub fn version() -> Result<String> {
    Git::new(Path::new("/"), &["version"]).line()
}
