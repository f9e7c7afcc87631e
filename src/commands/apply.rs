//! `apply`.

use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::Session;
use super::chains::changes_of;
use super::worktree::Yard;
use crate::cli::ApplyArgs;
use crate::error::{Code, Context, Error, Result};
use crate::git::RepoPath;
use crate::host::resolve_existing;
use crate::output::{BAD, FAINT, GOOD, PLAIN, Page, Reply, View};
use crate::store::{self, Chain, RunId};
use crate::supervisor;
use crate::text::{count, some_of};
use crate::workspace::Source;
use crate::workspace::apply::{Clash, Merge};
use crate::workspace::worktree::Presence;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Applied<'a> {
    schema: &'static str,
    alias: &'a str,
    run_id: &'a RunId,
    check: bool,
    /// The tree already had all of it.
    noop: bool,
    /// Every change of the run is now in the tree.
    complete: bool,
    written: Vec<String>,
    deleted: Vec<String>,
    conflicts: Vec<Conflict>,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Code>,
    exit_code: u8,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    next_actions: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Conflict {
    path: String,
    reason: Clash,
    /// It has conflict markers, as against being left alone.
    marked: bool,
}

pub fn run(session: &Session, args: &ApplyArgs) -> Result<Reply> {
    let (mut chain, source) = (session.work_chain(&args.target)?, session.source()?);
    supervisor::confining_run()?.map_or(Ok(()), |parent| parent.check_reach(&source.root))?;
    let (changeset, mut warnings) = changes_of(&chain, &source)?;
    let last = chain.last().clone();
    let alias = &last.manifest.alias;
    let selection = args.paths.iter().map(|path| from_root(path, &source)).collect::<Vec<_>>();
    let lies_in = |file: &RepoPath, selected: &PathBuf| file.as_ref().starts_with(selected);
    if let Some((path, _)) = args
        .paths
        .iter()
        .zip(&selection)
        .find(|(_, selected)| !changeset.files.keys().any(|file| lies_in(file, selected)))
    {
        return Err(Error::new(Code::UnknownPath, format!("{alias} changed nothing at {}", path.display()))
            .hint(format!("{} --stat", last.command("diff"))));
    }
    let is_selected =
        |file: &RepoPath| selection.is_empty() || selection.iter().any(|selected| lies_in(file, selected));

    // One apply at a time, or each would merge into a tree that the other is changing.
    let staging = store::section(&source.root, "apply").and_then(|folder| Ok((folder.lock("lock")?, folder)));
    let (_turn, staging) = staging.map_err(|cause| store::unusable(&source.root, &cause))?;
    let merge = Merge::plan(&changeset, &chain.state.applied, is_selected, alias)
        .context(Code::ApplyFailed, "cannot work out the merge, so no file was changed")?;
    let conflicts = merge.conflicts.iter().map(|(path, &reason)| Conflict {
        path: path.text().into_owned(),
        reason,
        marked: args.conflicts && merge.edits.contains_key(path),
    });
    let conflicts: Vec<Conflict> = conflicts.collect();
    if !conflicts.is_empty() && !args.conflicts {
        let reasons: Vec<String> =
            merge.conflicts.iter().take(20).map(|(path, clash)| format!("\n  {path}: {}", clash.explain())).collect();
        return Err(Error::new(
            Code::ApplyConflict,
            format!(
                "{alias} conflicts with your tree in {}, so no file was changed{}",
                count(conflicts.len(), "file"),
                reasons.concat()
            ),
        )
        .hint(format!("To get conflict markers: {} --conflicts", last.command("apply")))
        .hint(format!("To take some files only: {} -- PATH...", last.command("apply")))
        .detail("paths", conflicts.iter().map(|conflict| conflict.path.as_str()).collect::<Vec<_>>())
        .detail("conflicts", serde_json::json!(conflicts)));
    }

    let complete = warnings.is_empty() && merge.is_complete();
    warnings.extend(left_by_interruptions(staging.path()));
    if !args.check {
        merge.write(&staging.path().join(RunId::generate().short())).context(Code::ApplyFailed, "cannot apply")?;
        // An agent that applies into its own workspace has not brought the work back to the user.
        if source.root == last.spec().source.root || source.root == session.store()?.root() {
            (chain.state.applied, chain.state.is_applied) = (merge.history.clone(), complete);
            chain.save()?;
        }
    }
    let paths = |deleted: bool| {
        merge
            .edits
            .iter()
            .filter(|(_, edit)| edit.is_none() == deleted)
            .map(|(path, _)| path.text().into_owned())
            .collect()
    };
    let files = count(merge.edits.len(), "file");
    let message = match (args.check, merge.edits.is_empty(), conflicts.len()) {
        (_, true, 0) if changeset.files.is_empty() => format!("nothing to do: {alias} changed nothing"),
        (_, true, 0) => format!("nothing to do: {alias} is already applied"),
        (true, _, 0) => format!("{alias} would apply cleanly, to {files}"),
        (false, _, 0) => format!("applied {alias} to {files}; nothing is staged or committed"),
        (true, _, left) => format!("{alias} would apply with {} to resolve", count(left, "conflict")),
        (false, _, left) => format!("applied {alias}, with {} to resolve", count(left, "conflict")),
    };
    let is_done = complete && !args.check && last.worktree_presence() == Some(Presence::Present);
    let by_hand = is_done.then(|| edits_by_hand(session, &chain)).flatten();
    let can_remove = is_done && by_hand.is_none() && conflicts.is_empty();
    warnings.extend(by_hand);
    Ok(session.presenter.reply(&Applied {
        schema: "delegate.apply.v1",
        alias,
        run_id: last.id(),
        check: args.check,
        noop: merge.edits.is_empty() && conflicts.is_empty(),
        complete,
        written: paths(false),
        deleted: paths(true),
        error: (!conflicts.is_empty()).then_some(Code::ApplyConflict),
        exit_code: u8::from(!conflicts.is_empty()),
        conflicts,
        message,
        next_actions: can_remove.then(|| last.command("worktree remove")).into_iter().collect(),
        warnings,
    }))
}

/// Says what an applied worktree still has that no run made.
fn edits_by_hand(session: &Session, chain: &Chain) -> Option<String> {
    let unsaved = Yard::open(session).ok()?.audit(chain).ok()?.unsaved;
    let names: Vec<String> = unsaved.iter().map(ToString::to_string).collect();
    let folder = chain.last().spec().workspace.display();
    (!names.is_empty())
        .then(|| format!("edits that no run made were not applied; copy them from {folder}: {}", some_of(&names, 10)))
}

/// An apply that ends removes its staging folder, so any that is there is of one that was killed.
fn left_by_interruptions(staging: &Path) -> impl Iterator<Item = String> {
    let folders = std::fs::read_dir(staging).into_iter().flatten().flatten().map(|entry| entry.path().join("old"));
    folders.filter(|old| old.read_dir().is_ok_and(|mut files| files.next().is_some())).map(|old| {
        format!(
            "an earlier apply was interrupted; the files that it replaced are in {} until you delete it",
            old.display()
        )
    })
}

/// As in git, a path starts from the folder that the user is in.
fn from_root(path: &Path, source: &Source) -> PathBuf {
    if path.is_absolute() {
        let real = path
            .parent()
            .zip(path.file_name())
            .map_or_else(|| path.to_owned(), |(folder, name)| resolve_existing(folder).join(name));
        return real.strip_prefix(&source.root).unwrap_or(&real).to_owned();
    }
    let mut relative = source.started_in.clone();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part != Component::ParentDir || !relative.pop() {
            relative.push(part);
        }
    }
    relative
}

impl View for Applied<'_> {
    fn text(&self, page: &mut Page) {
        let is_clean = |path: &&String| !self.conflicts.iter().any(|conflict| conflict.path == **path);
        for (word, path) in self
            .written
            .iter()
            .filter(is_clean)
            .map(|path| ("written", path))
            .chain(self.deleted.iter().map(|path| ("deleted", path)))
        {
            page.span(GOOD, format!("{word}   ")).block(path);
        }
        for Conflict { path, reason, marked } in &self.conflicts {
            let fate = if *marked { "it has markers" } else { "yours is left as it is" };
            page.span(BAD, "conflict  ").span(PLAIN, format!("{path}: {}; {fate}\n", reason.explain()));
        }
        page.block(&self.message).warnings(&self.warnings);
        self.next_actions.iter().for_each(|action| _ = page.note(FAINT, "next: ", action));
    }

    fn exit_code(&self) -> u8 {
        self.exit_code
    }
}
