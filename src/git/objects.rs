//! A private object store with a throwaway index. With it git hashes, compares and writes out working
//! files under the repository's own filters, while the repository's index, refs and objects stay untouched.

use std::os::unix::ffi::OsStrExt;

use super::command::Git;
use super::replica::quoted;
use super::{Repo, Result, TrackedFiles, fields};
use crate::model::{Blob, Delta, RepoPath};
use crate::prelude::*;

/// A path and its content.
type Entry<'a> = (&'a [u8], &'a Blob);

pub struct Merged {
    pub oid: String,
    pub has_markers: bool,
}

pub struct ObjectStore {
    dir: PathBuf,
}

impl ObjectStore {
    pub fn open(dir: &Path) -> Result<Self> {
        for folder in ["objects/info", "objects/pack"] {
            fs::create_dir_all(dir.join(folder))?;
        }
        Ok(Self { dir: dir.to_owned() })
    }

    pub fn folder(&self) -> &Path {
        &self.dir
    }

    /// Lets the store read these repositories' objects, as well as those that it already could.
    pub fn borrow_from<'a>(&self, repos: impl IntoIterator<Item = &'a Repo>) -> Result<()> {
        let list = self.dir.join("objects/info/alternates");
        let mut lines = fs::read(&list).unwrap_or_default();
        for repo in repos {
            lines.extend(quoted(repo.common_dir.join("objects").as_os_str().as_bytes()));
            lines.push(b'\n');
        }
        Ok(fs::write(list, lines)?)
    }

    fn git(&self, repo: &Repo, args: &[&str]) -> Git {
        let settings = [
            "core.splitIndex=false", "core.sparseCheckout=false", "core.safecrlf=false", "core.ignoreStat=false",
            "core.looseCompression=1",
        ];
        let words: Vec<&str> =
            settings.iter().flat_map(|setting| ["-c", setting]).chain(args.iter().copied()).collect();
        repo.git(&words)
            .env("GIT_OBJECT_DIRECTORY", self.dir.join("objects"))
            .env("GIT_INDEX_FILE", self.dir.join("index"))
    }

    /// Makes the throwaway index hold just these files.
    fn fill_index<'a>(&self, repo: &Repo, files: impl IntoIterator<Item = Entry<'a>>) -> Result<()> {
        let _ = fs::remove_file(self.dir.join("index"));
        let entry =
            |(path, blob): (&[u8], &Blob)| [format!("{:o} {}\t", blob.mode, blob.oid).as_bytes(), path].concat();
        let entries: Vec<Vec<u8>> = files.into_iter().map(entry).collect();
        if !entries.is_empty() {
            self.git(repo, &["update-index", "-z", "--index-info"]).input_fields(entries).run()?;
        }
        Ok(())
    }

    /// Stores working files as `git add` would. Each comes with what was known of it, which decides its mode
    /// on a file system that has none, and whether its CRLFs are kept.
    pub fn hash_files(&self, repo: &Repo, files: &[(&[u8], Option<&Blob>)]) -> Result<Vec<(Vec<u8>, Blob)>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        self.fill_index(repo, files.iter().filter_map(|(path, known)| Some((*path, (*known)?))))?;
        self.git(repo, &["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])
            .input_fields(files.iter().map(|(path, _)| path))
            .run()?;
        let hashed = TrackedFiles::list(self.git(repo, &["ls-files"]))?;
        Ok(hashed.iter().filter_map(|file| Some((file.path.to_vec(), file.blob()?))).collect())
    }

    pub fn write_tree<'a>(&self, repo: &Repo, files: impl IntoIterator<Item = Entry<'a>>) -> Result<String> {
        self.fill_index(repo, files)?;
        self.git(repo, &["write-tree"]).line()
    }

    fn diff(&self, repo: &Repo, trees: &[String; 2]) -> Git {
        // Two empty files have nothing to do with each other, and a rename would move the user's edits.
        let renames = ["--find-renames", "--no-rename-empty"];
        self.git(repo, &["diff-tree", "-r", "--no-ext-diff", "--no-textconv"]).args(renames).args(trees)
    }

    pub fn deltas(&self, repo: &Repo, trees: &[String; 2]) -> Result<Vec<Delta>> {
        let output = self.diff(repo, trees).args(["-z", "--raw", "--no-abbrev", "--numstat"]).run()?;
        Ok(parse_deltas(&output))
    }

    /// A patch that `git apply` takes, binary files included.
    pub fn patch(&self, repo: &Repo, trees: &[String; 2]) -> Result<Vec<u8>> {
        self.diff(repo, trees).args(["--patch", "--binary", "--full-index"]).run()
    }

    pub fn add_pack(&self, repo: &Repo, pack: Vec<u8>) -> Result<()> {
        self.git(repo, &["index-pack", "--stdin"]).input(pack).run().map(drop)
    }

    /// `sides` are ours, the base and theirs. `None` if they cannot be merged as text.
    pub fn merge(&self, repo: &Repo, sides: [Option<&Blob>; 3], their_name: &str) -> Result<Option<Merged>> {
        let files = ["ours", "base", "theirs"].map(|name| self.dir.join(name));
        for (blob, file) in sides.into_iter().zip(&files) {
            let content = blob.map_or(Ok(Vec::new()), |blob| self.git(repo, &["cat-file", "blob", &blob.oid]).run())?;
            if content.contains(&0) || content.starts_with(b"version https://git-lfs") {
                return Ok(None);
            }
            fs::write(file, content)?;
        }
        // It exits with the number of conflicts.
        let merge =
            self.git(repo, &["merge-file", "--stdout", "-L", "yours", "-L", "base", "-L", their_name]).args(&files);
        let (content, conflicts) = merge.run_accepting(0..=127)?;
        let oid = self.git(repo, &["hash-object", "-w", "--no-filters", "--stdin"]).input(content).line()?;
        Ok(Some(Merged { oid, has_markers: conflicts > 0 }))
    }

    /// Writes files under `to` as a checkout would, with their modes, line ends and filters.
    pub fn check_out<'a>(&self, repo: &Repo, files: impl IntoIterator<Item = Entry<'a>>, to: &Path) -> Result<()> {
        self.fill_index(repo, files)?;
        self.git(repo, &["checkout-index", "--all", "--prefix"]).args([to.join("")]).run().map(drop)
    }

    /// A pack with both sides of every delta, so that they outlive the worktree and any garbage collection.
    pub fn write_pack(&self, repo: &Repo, deltas: &[Delta], file: File) -> Result<()> {
        let blobs = deltas.iter().flat_map(|delta| [&delta.before, &delta.after]).flatten();
        let oids: String = blobs.map(|blob| format!("{}\n", blob.oid)).collect();
        self.git(repo, &["pack-objects", "--stdout", "--quiet", "--window=0"]).input(oids.into_bytes()).run_into(file)
    }
}

/// Reads `--raw --numstat -z`: every raw record, and then a line count for each in the same order.
fn parse_deltas(output: &[u8]) -> Vec<Delta> {
    let mut fields = fields(output);
    let (mut deltas, mut counted) = (Vec::<Delta>::new(), 0);
    while let Some(record) = fields.next() {
        let record = String::from_utf8_lossy(record);
        let mut path = || RepoPath(fields.next().unwrap_or_default().to_vec());
        if let Some([old_mode, new_mode, old_oid, new_oid, letter]) =
            record.strip_prefix(':').map(|raw| raw.split(' ').collect::<Vec<_>>()).as_deref()
        {
            let blob = |mode, oid| Blob::parse(format!("{mode} {oid}").as_bytes());
            let renamed_from = letter.starts_with('R').then(&mut path);
            let (before, after) = (blob(old_mode, old_oid), blob(new_mode, new_oid));
            deltas.push(Delta { renamed_from, path: path(), before, after, lines: None });
        } else if let Some(delta) = deltas.get_mut(counted) {
            let mut numbers = record.split('\t').map(|number| number.parse().ok());
            delta.lines = numbers.next().flatten().zip(numbers.next().flatten());
            if delta.renamed_from.is_some() {
                fields.nth(1);
            }
            counted += 1;
        }
    }
    deltas
}
