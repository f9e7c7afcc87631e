//! Finding, fetching and reading revisions that are not checked out.

use std::os::unix::ffi::OsStrExt;

use super::objects::parse_deltas;
use super::{ObjectStore, Repo, Result, fields, replica};
use crate::model::{Blob, Delta, RepoPath};
use crate::prelude::*;

/// Of all that one call reads. What lies past it reads as missing.
const MOST_BYTES: u64 = 512 << 20;

impl Repo {
    /// The latest commit that `tip` has in common with any of `others`.
    pub fn merge_base(&self, tip: &str, others: &[&str]) -> Result<Option<String>> {
        self.answer(&[&["merge-base", "--end-of-options", tip], others].concat())
    }

    /// The content of a file at the top of `commit`. One that is not there has none.
    pub fn file_at(&self, commit: &str, name: &str) -> Result<Vec<u8>> {
        match self.answer(&["rev-parse", "--verify", "--quiet", &format!("{commit}:{name}")])? {
            Some(blob) => self.git(&["cat-file", "blob", &blob]).run(),
            None => Ok(Vec::new()),
        }
    }

    /// Whether a commit on HEAD that is later than `time`, by a second or more, touches any of `paths`.
    pub fn has_commit_since(&self, time: Timestamp, paths: &[&crate::model::RepoPath]) -> bool {
        let since = format!("--since=@{} +0000", time.as_second() + 1);
        let paths = Vec::from_iter(paths.iter().map(ToString::to_string));
        let args = ["--literal-pathspecs", "rev-list", "-1", &since, "HEAD", "--"]
            .into_iter()
            .chain(paths.iter().map(String::as_str));
        self.answer(&Vec::from_iter(args)).is_ok_and(|found| found.is_some_and(|commit| !commit.is_empty()))
    }

    pub fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").exists()
    }

    /// The first parent that the commit names, which a shallow clone may lack.
    pub fn first_parent(&self, commit: &str) -> Result<Option<String>> {
        let text = self.git(&["cat-file", "commit", commit]).line()?;
        Ok(text.lines().nth(1).and_then(|line| line.strip_prefix("parent ")).map(str::to_owned))
    }

    /// The branch that the remote's HEAD was on when it was cloned.
    pub fn default_branch_of(&self, remote: &str) -> Result<Option<String>> {
        let prefix = format!("refs/remotes/{remote}/");
        let target = self.answer(&["symbolic-ref", "--quiet", &format!("{prefix}HEAD")])?;
        Ok(target.and_then(|target| Some(target.strip_prefix(&prefix)?.to_owned())))
    }

    /// Those of these refs that the remote has, with their commits.
    pub fn remote_tips(&self, remote: &str, names: &[String]) -> Result<BTreeMap<String, String>> {
        let listing = self.git(&["ls-remote", "--", remote]).args(names).line()?;
        let tips = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(tips.map(|(commit, name)| (name.to_owned(), commit.to_owned())).collect())
    }

    /// Gets the commits of these refs, and makes or moves no ref here.
    pub fn fetch_objects(&self, remote: &str, names: &[&str]) -> Result<()> {
        let quietly = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
        let fetch = self.git(&["fetch", "--refmap=", "--no-prune"]).args(quietly);
        fetch.args(["--", remote]).args(names).run().map(drop)
    }

    /// For a copy of ours: takes in the objects of the store in `from`.
    pub fn take_objects(&self, from: &Path) -> io::Result<()> {
        copy_objects(from, &self.common_dir)
    }

    /// For a copy of ours: writes those files that differ between two commits, and that it has in its index only.
    pub fn check_out_despite_sparseness(&self, [old, new]: &[String; 2]) -> Result<()> {
        let changed = self.git(&["diff-tree", "-r", "-z", "--name-only", old, new]).run()?;
        let (changed, tracked) = (BTreeSet::from_iter(fields(&changed)), self.tracked_files()?);
        let absent = tracked.iter().filter(|file| file.may_be_absent() && changed.contains(file.path));
        let write = self.git(&["checkout-index", "--force", "--ignore-skip-worktree-bits", "-z", "--stdin"]);
        write.input_fields(absent.map(|file| file.path)).run().map(drop)
    }

    /// For a copy of ours: checks `commit` out over any edit.
    pub fn force_to(&self, commit: &str, with_symlinks: bool) -> Result<()> {
        let settings = ["-c", "submodule.recurse=false", "-c", "core.symlinks=false"];
        let settings = &settings[..if with_symlinks { 2 } else { 4 }];
        self.git(&[settings, &["read-tree", "--reset", "-u", commit]].concat()).run()?;
        self.git(&["update-ref", "--no-deref", "HEAD", commit]).run().map(drop)
    }
}

/// From the `objects` in one folder to those in another. What the first only borrows stays behind.
fn copy_objects(from: &Path, to: &Path) -> io::Result<()> {
    replica::copy(&from.join("objects"), &to.join("objects"), &|path| !path.ends_with("objects/info"))
}

impl ObjectStore {
    pub fn copy_to(&self, folder: &Path) -> io::Result<()> {
        copy_objects(self.folder(), folder)
    }

    /// The change from one commit to another.
    pub fn between(&self, repo: &Repo, old: &str, new: &str) -> Result<Vec<Delta>> {
        let diff = self.diff(repo, &[old.to_owned(), new.to_owned()]);
        Ok(parse_deltas(&diff.args(["-z", "--raw", "--no-abbrev", "--numstat", "--ignore-submodules=none"]).run()?))
    }

    pub fn store_file(&self, repo: &Repo, content: Vec<u8>) -> Result<Blob> {
        let oid = self.git(repo, &["hash-object", "-w", "--no-filters", "--stdin"]).input(content).line()?;
        Ok(Blob { mode: 0o100644, oid })
    }

    /// In bytes. What is not here has none.
    pub fn sizes(&self, repo: &Repo, oids: &[&str]) -> Result<Vec<u64>> {
        let input: String = oids.iter().map(|oid| format!("{oid}\n")).collect();
        let sizes = self.git(repo, &["cat-file", "--batch-check=%(objectsize)"]).input(input.into_bytes()).line()?;
        Ok(sizes.lines().map(|size| size.parse().unwrap_or(0)).collect())
    }

    /// The files at `paths` in `commit`. A symlink gives the file that it leads to, if that is in the commit too.
    pub fn files_in(&self, repo: &Repo, commit: &str, paths: &[&Path]) -> Result<Vec<Option<Vec<u8>>>> {
        self.blobs(repo, &Vec::from_iter(paths.iter().map(|path| file_in(commit, path))))
    }

    /// The content of each. `None` for a name that is empty, or is no blob's.
    pub fn blobs(&self, repo: &Repo, names: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Vec<u8>>>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let input = names.iter().flat_map(|name| [name.as_ref(), b"\n"]).collect::<Vec<_>>().concat();
        let print =
            self.git(repo, &["cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks", "--buffer"]);
        let output = print.input(input).run_up_to(MOST_BYTES)?;
        let mut rest = output.as_slice();
        let mut next = || {
            let (header, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
            rest = after;
            // For a name that stands for nothing, the line ends in a word.
            let size: usize = String::from_utf8_lossy(header).trim_end().rsplit(' ').next()?.parse().ok()?;
            rest = after.get(size + 1..).unwrap_or_default();
            after.get(..size).filter(|_| header.starts_with(b"blob ")).map(<[u8]>::to_vec)
        };
        Ok(names.iter().map(|_| next()).collect())
    }

    /// Those of `paths` that the attributes in `commit` mark as generated.
    pub fn marked_generated(&self, repo: &Repo, commit: &str, paths: &[&RepoPath]) -> Result<BTreeSet<RepoPath>> {
        self.git(repo, &["read-tree", commit]).run()?;
        let check = self.git(repo, &["check-attr", "--cached", "-z", "--stdin", "linguist-generated"]);
        let output = check.input_fields(paths.iter().map(|path| &path.0)).run()?;
        let fields: Vec<&[u8]> = fields(&output).collect();
        let marked = fields.as_chunks().0.iter().filter(|[_, _, value]| matches!(*value, b"set" | b"true"));
        Ok(marked.map(|[path, ..]| RepoPath(path.to_vec())).collect())
    }
}

/// The name of a file for [`ObjectStore::blobs`]. It is empty for a path that no commit can have, or that git would misread.
pub fn file_in(commit: &str, path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_bytes();
    let is_plain = !bytes.iter().any(|byte| b"\0\r\n".contains(byte))
        && path.components().all(|part| matches!(part, std::path::Component::Normal(_)));
    if is_plain { [commit.as_bytes(), b":", bytes].concat() } else { Vec::new() }
}

/// The hunks of a patch, whatever attributes the file has.
pub fn hunks(old: &[u8], new: &[u8]) -> io::Result<String> {
    let mut options = git2::DiffOptions::new();
    options.context_lines(5).force_text(true);
    let patch = git2::Patch::from_buffers(old, None, new, None, Some(&mut options)).and_then(|mut it| it.to_buf());
    let patch = patch.map_err(io::Error::other)?;
    let text = String::from_utf8_lossy(&patch);
    Ok(text.find("\n@@ ").map_or("", |start| &text[start + 1..]).to_owned())
}

/// Whether a path is, lies in, or matches one of these, as on git's command line.
pub fn pathspec(patterns: &[String]) -> io::Result<impl Fn(&RepoPath) -> bool> {
    let compiled = git2::Pathspec::new(patterns).map_err(io::Error::other)?;
    Ok(move |path: &RepoPath| {
        patterns.iter().any(|pattern| path.as_ref().starts_with(pattern))
            || compiled.matches_path(path.as_ref(), git2::PathspecFlags::DEFAULT)
    })
}
