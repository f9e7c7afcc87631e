//! The content of files in a private object store, byte for byte.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};

use super::command::Git;
use super::lines::{are_alike, has_edit};
use super::replica::quoted;
use super::{ObjectStore, Repo, Result};
use crate::model::{Blob, RepoPath, path_of};
use crate::prelude::*;

/// Anything larger is not merged by its lines.
const LARGEST_TEXT: u64 = 64 << 20;

const FIRST_MARKER: &[u8] = b"<<<<<<< yours";

/// `ours` is to get the change from `base` to `theirs`. No blob reads as empty.
pub struct ThreeWay<'a> {
    pub ours: &'a Blob,
    pub base: Option<&'a Blob>,
    pub theirs: Option<&'a Blob>,
}

pub struct MergedText {
    pub oid: String,
    pub has_markers: bool,
}

impl ObjectStore {
    /// `None` if it is not text. No blob reads as empty.
    pub fn text_of(&self, repo: &Repo, blob: Option<&Blob>) -> Result<Option<Vec<u8>>> {
        let Some(blob) = blob else { return Ok(Some(Vec::new())) };
        if !blob.is_file() {
            return Ok(None);
        }
        let content = self.git(repo, &["cat-file", "blob", &blob.oid]).run_up_to(LARGEST_TEXT)?;
        Ok((is_text(&content) && (content.len() as u64) < LARGEST_TEXT).then_some(content))
    }

    /// By their ids, of those that are files.
    pub fn sizes_of<'a>(&self, repo: &Repo, blobs: &[&'a Blob]) -> Result<BTreeMap<&'a str, u64>> {
        let oids = Vec::from_iter(blobs.iter().filter(|blob| blob.is_file()).map(|blob| blob.oid.as_str()));
        let sizes = self.cat_files(repo, "--batch-check=%(objectsize)", &oids).line()?;
        Ok(oids.into_iter().zip(sizes.lines()).filter_map(|(oid, size)| Some((oid, size.parse().ok()?))).collect())
    }

    /// By their ids, those that are text. `blobs` are from [`ObjectStore::sizes_of`], and all are in memory at once.
    pub fn texts_of(&self, repo: &Repo, blobs: &[(&str, u64)]) -> Result<BTreeMap<String, Vec<u8>>> {
        let printed = self.cat_files(repo, "--batch=", &Vec::from_iter(blobs.iter().map(|(oid, _)| *oid))).run()?;
        let mut rest = printed.as_slice();
        let next = |&(oid, size): &(&str, u64)| {
            // With no header, each stands between two line ends.
            let content = rest.split_off(..size as usize + 2)?.get(1..=size as usize)?;
            is_text(content).then(|| (oid.to_owned(), content.to_vec()))
        };
        Ok(blobs.iter().filter_map(next).collect())
    }

    fn cat_files(&self, repo: &Repo, option: &str, oids: &[&str]) -> Git {
        self.git(repo, &["cat-file", "--buffer", option]).input(oids.join("\n").into_bytes())
    }

    pub fn are_alike(&self, repo: &Repo, one: &Blob, other: &Blob) -> Result<bool> {
        if one.oid == other.oid {
            return Ok(true);
        }
        let texts = self.text_of(repo, Some(one))?.zip(self.text_of(repo, Some(other))?);
        Ok(texts.is_some_and(|(one, other)| are_alike(&one, &other)))
    }

    /// `None` if they cannot be merged as text.
    pub fn merge(
        &self,
        repo: &Repo,
        ThreeWay { ours, base, theirs }: ThreeWay,
        their_name: &str,
    ) -> Result<Option<MergedText>> {
        let files = ["ours", "base", "theirs"].map(|name| self.folder().join(name));
        let mut texts = Vec::new();
        for (blob, file) in [Some(ours), base, theirs].into_iter().zip(&files) {
            let Some(text) = self.text_of(repo, blob)? else { return Ok(None) };
            fs::write(file, &text)?;
            texts.push(text);
        }
        // It exits with the number of conflicts.
        let merge = self.git(repo, &["merge-file", "--stdout", "-L", "yours", "-L", "base", "-L", their_name]);
        let (mut content, conflicts) = merge.args(&files).run_accepting(0..=127)?;
        let is_marked = texts[0].split(|&byte| byte == b'\n').any(|line| line.trim_ascii_end() == FIRST_MARKER);
        // To git, an edit that is there already conflicts with any other that touches it.
        let is_there = conflicts > 0 && !is_marked && has_edit(&texts[0], &texts[1], &texts[2]);
        if is_there || (conflicts > 0 && is_marked) {
            content = texts.swap_remove(0);
        }
        let oid = self.git(repo, &["hash-object", "-w", "--no-filters", "--stdin"]).input(content).line()?;
        Ok(Some(MergedText { oid, has_markers: conflicts > 0 && !is_there }))
    }

    /// Whether `file` has the whole change from `before` to `after`, whatever else it has.
    pub fn has_change(
        &self,
        repo: &Repo,
        file: Option<&Blob>,
        before: Option<&Blob>,
        after: Option<&Blob>,
    ) -> Result<bool> {
        let (Some(file), Some(after)) = (file, after) else { return Ok(file == after) };
        if file.mode != after.mode && before.is_none_or(|before| before.mode != after.mode) {
            return Ok(false);
        }
        if file.oid == after.oid {
            return Ok(true);
        }
        let merged = self.merge(repo, ThreeWay { ours: file, base: before, theirs: Some(after) }, "")?;
        Ok(merged.is_some_and(|merged| !merged.has_markers && merged.oid == file.oid))
    }

    /// Stores the files and symlinks at `paths` under `root` exactly as they are.
    pub fn hash_exactly(&self, repo: &Repo, root: &Path, paths: &[&RepoPath]) -> Result<Vec<Blob>> {
        let (mut list, mut modes) = (Vec::new(), Vec::new());
        for (number, path) in paths.iter().enumerate() {
            let mut on_disk = root.join(path);
            let found = rustix::fs::lstat(&on_disk).map_err(io::Error::from)?;
            modes.push(if found.st_mode & 0o100 == 0 { 0o100644 } else { 0o100755 });
            if let Ok(target) = fs::read_link(&on_disk) {
                (modes[number], on_disk) = (0o120000, self.folder().join(format!("link-{number}")));
                fs::write(&on_disk, target.as_os_str().as_bytes())?;
            }
            list.extend(quoted(on_disk.as_os_str().as_bytes()));
            list.push(b'\n');
        }
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let oids = self.git(repo, &["hash-object", "-w", "--no-filters", "--stdin-paths"]).input(list).line()?;
        Ok(oids.lines().zip(modes).map(|(oid, mode)| Blob { mode, oid: oid.to_owned() }).collect())
    }

    /// Writes files under `to`, which has none of them yet, exactly as they are stored.
    pub fn write_exactly(&self, repo: &Repo, files: &[(&RepoPath, &Blob)], to: &Path) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let (oids, batch) = (files.iter().map(|(_, blob)| format!("{}\n", blob.oid)), self.folder().join("batch"));
        let print = self.git(repo, &["cat-file", "--batch=%(objectsize)"]).input(oids.collect::<String>().into_bytes());
        print.run_into(File::create(&batch)?)?;
        let mut batch = BufReader::new(File::open(batch)?);
        for (path, blob) in files {
            let (mut header, draft) = (String::new(), to.join(path));
            batch.read_line(&mut header)?;
            let size =
                header.trim().parse().map_err(|_| io::Error::other(format!("the content of {path} is missing")))?;
            draft.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut content = (&mut batch).take(size);
            if blob.is_symlink() {
                let mut target = Vec::new();
                content.read_to_end(&mut target)?;
                symlink(path_of(&target), draft)?;
            } else {
                let mode = if blob.mode & 0o100 == 0 { 0o666 } else { 0o777 };
                io::copy(&mut content, &mut File::options().write(true).create_new(true).mode(mode).open(draft)?)?;
            }
            batch.read_line(&mut header)?;
        }
        Ok(())
    }

    /// Each file as a checkout would write it.
    pub fn smudged(&self, repo: &Repo, files: &[(&RepoPath, &Blob)]) -> Result<Vec<Blob>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let folder = tempfile::tempdir_in(self.folder())?;
        self.check_out(repo, files.iter().map(|(path, blob)| (path.0.as_slice(), *blob)), folder.path())?;
        self.hash_exactly(repo, folder.path(), &Vec::from_iter(files.iter().map(|(path, _)| *path)))
    }
}

fn is_text(content: &[u8]) -> bool {
    !content.contains(&0) && !content.starts_with(b"version https://git-lfs")
}

impl Blob {
    /// Whether the file at `path` is seen to be this without asking git. A filter or another hash hides that it is.
    pub fn is_plainly_at(&self, path: &Path) -> bool {
        let is_alike = |found: rustix::fs::Stat| u64::from(found.st_mode) & 0o170100 == u64::from(self.mode) & 0o170100;
        self.is_file()
            && rustix::fs::lstat(path).is_ok_and(is_alike)
            && git2::Oid::hash_file(git2::ObjectType::Blob, path).is_ok_and(|oid| oid.to_string() == self.oid)
    }
}
