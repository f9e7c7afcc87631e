//! A private object store with a throwaway index. With it git hashes, compares and writes out working
//! files under the repository's own filters, while the repository's index, refs and objects stay untouched.

use std::os::unix::ffi::OsStrExt;

use super::command::Git;
use super::index::edit_index;
use super::replica::quoted;
use super::{Repo, Result, TrackedFiles, fields};
use crate::model::{Blob, Delta, RepoPath, path_of};
use crate::prelude::*;
use crate::threads::both;

/// Two empty files have nothing to do with each other, and a rename would move the user's edits.
const DIFF_OPTIONS: [&str; 4] = ["--no-ext-diff", "--no-textconv", "--find-renames", "--no-rename-empty"];

/// A path and its content.
type Entry<'a> = (&'a [u8], &'a Blob);

/// The files of a tree or an index.
pub type Files = BTreeMap<RepoPath, Blob>;
/// New content for files. `None` deletes one.
pub type Edits = BTreeMap<RepoPath, Option<Blob>>;

#[derive(Clone)]
pub struct ObjectStore {
    dir: PathBuf,
    /// It borrows from another store, whose objects the repository lacks too.
    is_on_top: bool,
    /// The throwaway index, in `dir`.
    index: &'static str,
}

impl ObjectStore {
    pub fn open(dir: &Path) -> Result<Self> {
        for folder in ["objects/info", "objects/pack"] {
            fs::create_dir_all(dir.join(folder))?;
        }
        Ok(Self { dir: dir.to_owned(), is_on_top: false, index: "index" })
    }

    /// A new one in `dir`, which reads the `objects` of another store.
    pub fn on_top_of(objects: &Path, dir: &Path) -> Result<Self> {
        let store = Self { is_on_top: true, ..Self::open(dir)? };
        store.borrow([objects.to_owned()].into_iter()).map(|()| store)
    }

    pub fn objects(&self) -> PathBuf {
        self.dir.join("objects")
    }

    pub fn folder(&self) -> &Path {
        &self.dir
    }

    /// Lets the store read these repositories' objects, as well as those that it already could.
    pub fn borrow_from<'a>(&self, repos: impl IntoIterator<Item = &'a Repo>) -> Result<()> {
        self.borrow(repos.into_iter().map(|repo| repo.common_dir.join("objects")))
    }

    fn borrow(&self, folders: impl Iterator<Item = PathBuf>) -> Result<()> {
        let list = self.dir.join("objects/info/alternates");
        let mut lines = fs::read(&list).unwrap_or_default();
        for folder in folders {
            let line = [quoted(folder.as_os_str().as_bytes()), vec![b'\n']].concat();
            if memchr::memmem::find(&lines, &line).is_none() {
                lines.extend(line);
            }
        }
        Ok(fs::write(list, lines)?)
    }

    /// Copies in those of these blobs that it only borrows, which the repository may collect in time.
    pub fn retain<'a>(&self, repo: &Repo, blobs: impl IntoIterator<Item = &'a Blob>) -> Result<()> {
        let objects = self.objects();
        let is_own =
            |oid: &str| oid.split_at_checked(2).is_some_and(|(fan, rest)| objects.join(fan).join(rest).exists());
        let borrowed: String =
            blobs.into_iter().filter(|blob| !is_own(&blob.oid)).map(|blob| format!("{}\n", blob.oid)).collect();
        if !borrowed.is_empty() {
            self.git(repo, &["pack-objects", "--quiet", "--window=0"])
                .args([objects.join("pack/pack")])
                .input(borrowed.into_bytes())
                .run()?;
        }
        Ok(())
    }

    pub(super) fn git(&self, repo: &Repo, args: &[&str]) -> Git {
        let settings = [
            "core.splitIndex=false", "core.sparseCheckout=false", "core.safecrlf=false", "core.ignoreStat=false",
            "core.looseCompression=1", "core.ignoreCase=false", "index.skipHash=false",
            // Git streams a larger file, and takes it for binary.
            "core.bigFileThreshold=16m",
        ];
        let words: Vec<&str> =
            settings.iter().flat_map(|setting| ["-c", setting]).chain(args.iter().copied()).collect();
        repo.git(&words).env("GIT_OBJECT_DIRECTORY", self.objects()).env("GIT_INDEX_FILE", self.dir.join(self.index))
    }

    /// A git that was killed leaves its lock too.
    fn drop_index(&self) {
        let index = self.dir.join(self.index);
        for file in [index.with_added_extension("lock"), index] {
            let _ = fs::remove_file(file);
        }
    }

    /// Makes the throwaway index hold just these files.
    fn fill_index<'a>(&self, repo: &Repo, files: impl IntoIterator<Item = Entry<'a>>) -> Result<()> {
        self.drop_index();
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
        // This saves a process. It fails on another object format, by the checksum.
        if let Ok(index) = git2::Index::open(&self.dir.join(self.index)) {
            return Ok(index
                .iter()
                .map(|entry| (entry.path, Blob { mode: entry.mode, oid: entry.id.to_string() }))
                .collect());
        }
        let hashed = TrackedFiles::list(self.git(repo, &["ls-files"]))?;
        Ok(hashed.iter().filter_map(|file| Some((file.path.to_vec(), file.blob()?))).collect())
    }

    pub fn write_tree<'a>(&self, repo: &Repo, files: impl IntoIterator<Item = Entry<'a>>) -> Result<String> {
        self.fill_index(repo, files)?;
        self.git(repo, &["write-tree"]).line()
    }

    pub(super) fn diff(&self, repo: &Repo, trees: &[String; 2]) -> Git {
        self.git(repo, &["diff-tree", "-r"]).args(DIFF_OPTIONS).args(trees)
    }

    /// The change from the files `old` to the files `new`, with the renames among them.
    pub fn compare<'a>(
        &self,
        repo: &Repo,
        old: impl IntoIterator<Item = Entry<'a>>,
        new: impl IntoIterator<Item = Entry<'a>>,
    ) -> Result<Vec<Delta>> {
        let (old, new) = (Vec::from_iter(old), Vec::from_iter(new));
        if old.is_empty() && new.is_empty() {
            return Ok(Vec::new());
        }
        let beside = Self { index: "second-index", ..self.clone() };
        let (tree, filled) = both(|| beside.write_tree(repo, old), || self.fill_index(repo, new));
        let diff =
            self.git(repo, &["diff-index", "--cached", "-z", "--raw", "--no-abbrev", "--numstat"]).args(DIFF_OPTIONS);
        let output = diff.args([filled.and(tree)?.as_str(), "--"]).run()?;
        Ok(parse_deltas(&output))
    }

    /// A patch that `git apply` takes, binary files included.
    pub fn patch(&self, repo: &Repo, trees: &[String; 2]) -> Result<Vec<u8>> {
        self.diff(repo, trees).args(["--patch", "--binary", "--full-index"]).run()
    }

    pub fn add_pack(&self, repo: &Repo, pack: &Path) -> Result<()> {
        self.git(repo, &["index-pack", "--stdin"]).input_file(File::open(pack)?).run().map(drop)
    }

    pub fn files_of(&self, repo: &Repo, commit: &str) -> Result<Files> {
        self.files_among(repo, commit, &[])
    }

    /// It may give others too, and with no `paths` gives all.
    pub fn files_among(&self, repo: &Repo, commit: &str, paths: &[&RepoPath]) -> Result<Files> {
        // With many, matching them costs more than listing.
        let named = if paths.len() <= 100 { paths } else { &[] };
        let list = self.git(repo, &["ls-tree", "-r", "-z", "--full-tree", commit, "--"]);
        let output = list.args(named.iter().map(|path| path_of(&path.0))).run()?;
        let file = |record: &[u8]| {
            let tab = memchr::memchr(b'\t', record)?;
            let mut words = record[..tab].split(|&byte| byte == b' ');
            Some((RepoPath(record[tab + 1..].to_vec()), Blob::parse(&[words.next()?, b" ", words.nth(1)?].concat())?))
        };
        Ok(fields(&output).filter_map(file).collect())
    }

    /// The tree of `commit`, with these edits.
    pub fn tree_with(&self, repo: &Repo, commit: Option<&str>, edits: &Edits) -> Result<String> {
        self.drop_index();
        self.git(repo, &["read-tree", commit.unwrap_or("--empty")]).run()?;
        if !edits.is_empty() {
            edit_index(|args| self.git(repo, args), edits)?;
        }
        self.git(repo, &["write-tree"]).line()
    }

    /// Puts into the repository whatever of these objects, and of all that they reach, only this store has.
    pub fn export(&self, repo: &Repo, objects: &[&str], known_commit: Option<&str>) -> Result<()> {
        let wanted =
            objects.iter().map(|oid| format!("{oid}\n")).chain(known_commit.map(|known| format!("^{known}\n")));
        let pack = self.dir.join("export.pack");
        self.git(repo, &["pack-objects", "--stdout", "--quiet", "--revs", "--window=0"])
            .args((!self.is_on_top).then_some("--local"))
            .input(wanted.collect::<String>().into_bytes())
            .run_into(File::create(&pack)?)?;
        repo.git(&["unpack-objects", "-q"]).input_file(File::open(pack)?).run().map(drop)
    }

    /// Writes files under `to` as a checkout would, with their modes, line ends and filters.
    pub fn check_out<'a>(&self, repo: &Repo, files: impl IntoIterator<Item = Entry<'a>>, to: &Path) -> Result<()> {
        self.fill_index(repo, files)?;
        self.git(repo, &["checkout-index", "--all", "--prefix"]).args([to.join("")]).run().map(drop)
    }

    /// A pack with both sides of every delta, and `more`, so that they outlive the worktree and any garbage collection.
    pub fn write_pack(&self, repo: &Repo, deltas: &[Delta], more: &[&String], file: File) -> Result<()> {
        let blobs = deltas.iter().flat_map(|delta| [&delta.before, &delta.after]).flatten();
        let oids: String =
            blobs.map(|blob| &blob.oid).chain(more.iter().copied()).map(|oid| format!("{oid}\n")).collect();
        self.git(repo, &["pack-objects", "--stdout", "--quiet", "--window=0"]).input(oids.into_bytes()).run_into(file)
    }
}

/// Reads `--raw --numstat -z`: every raw record, and then a line count for each in the same order.
pub(super) fn parse_deltas(output: &[u8]) -> Vec<Delta> {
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
