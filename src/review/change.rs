//! The change under review, frozen as commits and laid out for reviewers.

use super::instructions::Instructions;
use super::patch::Patch;
use super::{Range, prompts};
use crate::git::{self, NewCommit, ObjectStore, Repo};
use crate::host::{Host, normalise, resolve_existing};
use crate::model::review::{Omitted, Scope, ScopeKind, Snapshot};
use crate::model::{Blob, Delta, RepoPath, Source};
use crate::prelude::*;
use crate::workspace::scratch::{self, ScratchGuard};
use crate::workspace::snapshot::{self, Differences};

const UNREADABLE: &str = "cannot read the change";

pub struct Change {
    pub scope: Scope,
    pub snapshot: Snapshot,
    /// What every agent is told of it.
    pub background: String,
    /// The patch, in pieces that each fit a turn. There is none if the scope is empty.
    pub parts: Vec<String>,
    /// Of the base and the change. Unlike a commit of ours, they are the same whenever the code is.
    pub trees: [String; 2],
    /// See [`crate::model::review::ReviewPlan::blobs`].
    pub blobs: BTreeMap<String, String>,
    pub objects: ObjectStore,
    _folder: ScratchGuard,
}

impl Change {
    /// `paths` are from the folder that the user is in, and `excluded` from the root.
    pub fn read(
        source: &Source,
        repo: Repo,
        range: Range,
        paths: &[PathBuf],
        excluded: &[String],
        host: &Host,
    ) -> Result<Self> {
        let paths = paths.iter().map(|path| from_root(source, path)).collect::<Result<Vec<_>>>()?;
        let folder = scratch::for_command(host).context(Code::ReviewFailed, UNREADABLE)?;
        let repo = repo.writing_to(&folder.root);
        let objects = ObjectStore::open(&folder.root).context(Code::ReviewFailed, UNREADABLE)?;
        let private = source.private_paths(host, &scratch::plan(host, &crate::model::RunId::generate()));
        let (base, head, mut left_out) =
            freeze(&repo, &objects, &range, &private).context(Code::ReviewFailed, UNREADABLE)?;
        let all = objects.between(&repo, &base, &head).context(Code::ReviewFailed, UNREADABLE)?;

        let selects = git::pathspec(&paths).context(Code::UnknownPath, "cannot read the paths")?;
        let is_selected = |path: &RepoPath| paths.is_empty() || selects(path);
        let deltas = Vec::from_iter(all.iter().filter(|it| is_selected(&it.path) || is_selected(it.old_path())));
        left_out.retain(|(path, _)| is_selected(path));
        refuse_unknown(&paths, &all, &repo, &objects, &head)?;

        let excludes = git::pathspec(excluded).context(Code::UnknownPath, "cannot read review.exclude")?;
        // Moving a file in among the excluded must not hide what became of it.
        let is_excluded = |it: &&&Delta| !excluded.is_empty() && excludes(&it.path) && excludes(it.old_path());
        left_out.extend(
            deltas.iter().filter(is_excluded).map(|it| (it.path.clone(), crate::model::review::Omission::Excluded)),
        );
        let included = Vec::from_iter(deltas.iter().filter(|it| !is_excluded(it)).copied());
        let Patch { parts, omitted } = Patch::of(&repo, &objects, &base, &included)?;
        let instructions = Instructions::read(&repo, &objects, [&base, &head], &all, &deltas);
        let Instructions { texts, shown } = instructions.context(Code::ReviewFailed, UNREADABLE)?;
        let revisions = range.head.iter().cloned().chain(range.base.iter().map(|base| format!("^{base}")));
        let commits = if range.head == range.base { Ok(Vec::new()) } else { repo.history(&Vec::from_iter(revisions)) };
        let commits = commits.context(Code::ReviewFailed, UNREADABLE)?;

        let omitted = omitted.into_iter().chain(left_out);
        let lines = || deltas.iter().filter_map(|delta| delta.lines);
        let scope = Scope {
            kind: range.kind,
            base: range.base,
            base_name: range.base_name,
            head: range.head,
            head_name: range.head_name,
            paths: paths.clone(),
            commits: commits.len(),
            files: deltas.iter().map(|delta| delta.path.text().into_owned()).collect(),
            insertions: lines().map(|(added, _)| added).sum(),
            deletions: lines().map(|(_, removed)| removed).sum(),
            omitted: omitted.map(|(path, reason)| Omitted { path: path.text().into_owned(), reason }).collect(),
            parts: parts.len(),
        };
        let tree = |commit| objects.tree_of(&repo, commit).context(Code::ReviewFailed, UNREADABLE);
        let trees = [tree(&base)?, tree(&head)?];
        let snapshot = Snapshot { base, head, shown };
        let blob =
            |delta: &&Delta| Some((delta.path.text().into_owned(), delta.after.clone().filter(Blob::is_file)?.oid));
        let blobs = deltas.iter().filter_map(blob).collect();
        let messages = Vec::from_iter(commits.iter().map(|(_, commit)| String::from_utf8_lossy(&commit.message)));
        let background = prompts::background(&scope, &snapshot, &messages.join("\n"), &texts);
        Ok(Self { scope, snapshot, background, parts, trees, blobs, objects, _folder: folder })
    }
}

type LeftOut = Vec<(RepoPath, crate::model::review::Omission)>;

/// The commits of the base and of the change.
fn freeze(
    repo: &Repo,
    objects: &ObjectStore,
    range: &Range,
    private: &[PathBuf],
) -> git::Result<(String, String, LeftOut)> {
    objects.borrow_from([repo])?;
    let commit = |parent: Option<&str>, edits: &git::Edits, message: &str| match parent {
        Some(parent) if edits.is_empty() => Ok(parent.to_owned()),
        _ => objects.commit(repo, &objects.tree_with(repo, parent, edits)?, &NewCommit::ours(parent, message)),
    };
    let Differences { edits, left_out } = match range.kind {
        ScopeKind::WorkingTree => snapshot::working_tree(repo, objects, private)?,
        ScopeKind::Staged => snapshot::staged(repo)?,
        ScopeKind::Head | ScopeKind::Commit | ScopeKind::PullRequest => Differences::default(),
    };
    let base = commit(range.base.as_deref(), &git::Edits::new(), "An empty project")?;
    Ok((base, commit(range.head.as_deref(), &edits, "Uncommitted changes")?, left_out))
}

fn from_root(source: &Source, path: &Path) -> Result<String> {
    let whole = normalise(&source.root.join(&source.started_in).join(path));
    let whole = if whole.starts_with(&source.root) { whole } else { resolve_existing(&whole) };
    let inside = whole.strip_prefix(&source.root).map(|inside| inside.to_string_lossy().into_owned());
    inside.map_err(|_| err!(UnknownPath, "{} is outside the repository", path.display()).hint("Name a path in it."))
}

/// A slip in a path must not read as a change with nothing wrong in it.
fn refuse_unknown(paths: &[String], all: &[Delta], repo: &Repo, objects: &ObjectStore, head: &str) -> Result<()> {
    for path in paths.chunks(1).filter(|path| repo.root.join(&path[0]).symlink_metadata().is_err()) {
        let selects = git::pathspec(path).context(Code::UnknownPath, "cannot read the paths")?;
        if !all.iter().any(|delta| selects(&delta.path) || selects(delta.old_path()))
            && !objects.files_of(repo, head).context(Code::ReviewFailed, UNREADABLE)?.keys().any(selects)
        {
            return Err(err!(UnknownPath, "no file matches {:?}", path[0])
                .hint("Paths go after --, and what to look for goes before it."));
        }
    }
    Ok(())
}
