//! `apply --commit` and `apply --branch`.

use super::writing::Writing;
use super::{Applied, ApplyOptions};
use crate::git::{self, Repo};
use crate::model::{Action, Delta};
use crate::prelude::*;
use crate::store::{Chain, Part, Run};
use crate::text::{count, gist, shell_path, shell_word, some_of};
use crate::workspace::apply::{Committable, Inseparable, Plan};
use crate::workspace::changeset::Changeset;

const SUBJECT_BYTES: usize = 70;
const UNPLANNED: &str = "cannot work out the commit, so nothing was changed";

/// Carries `plan` out and commits the same change, or does neither. Gives what could not be done to submodules.
pub fn on_head(
    writing: &mut Writing,
    changeset: &Changeset,
    selected: &dyn Fn(&Delta) -> bool,
    plan: &Plan,
    options: &ApplyOptions,
    applied: &mut Applied,
) -> Result<Vec<String>> {
    let (repo, last) = (repo_of(writing)?, writing.chain.last().clone());
    let has_conflicts =
        repo.tracked_files().context(Code::CommitFailed, UNPLANNED)?.iter().any(|file| file.is_in_conflict());
    if let Some(operation) = repo.unfinished_operation().or(has_conflicts.then_some("conflict")) {
        return Err(err!(CommitFailed, "git is in the middle of a {operation}, so nothing was changed")
            .hint("Finish that first, or use --branch."));
    }
    let committable = Committable::new(changeset, selected).context(Code::CommitFailed, UNPLANNED)?;
    let committing = committable.on_head(plan, &last.spec().workspace).context(Code::CommitFailed, UNPLANNED)?;
    let committing = committing.map_err(|inseparable| refusal(inseparable, &last))?;
    applied.warnings.extend(ignored_warning(&committable));
    applied.noop &= committing.is_empty();
    if options.check {
        applied.message += if committing.is_empty() { "" } else { "; it can be committed" };
        return Ok(Vec::new());
    }
    let problems = writing.write(Action::Apply, plan, &changeset.bench)?;
    if committing.is_empty() {
        return Ok(problems);
    }
    let message = options.message.clone().unwrap_or_else(|| summary(&writing.chain, changeset, &repo));
    match committing.commit(&message) {
        Ok(commit) => {
            applied.message =
                format!("applied {}, and committed it as {commit:.8}: {}", last.alias(), subject(&message));
            applied.commit = Some(commit);
            Ok(problems)
        }
        Err(cause) => {
            if !plan.is_empty() {
                writing.retract(&changeset.bench)?;
            }
            let hint = format!("To get the files without a commit: {}", last.command("apply"));
            Err(Error::caused(Code::CommitFailed, "nothing was applied or committed", cause).hint(hint))
        }
    }
}

/// Makes the branch `name`, from the commit that the chain began at.
pub fn on_branch(
    writing: &Writing,
    changeset: &Changeset,
    selected: &dyn Fn(&Delta) -> bool,
    name: &str,
    options: &ApplyOptions,
) -> Result<Applied> {
    let (repo, last) = (repo_of(writing)?, writing.chain.last());
    let unplanned = |cause: git::GitError| Error::caused(Code::CommitFailed, UNPLANNED, cause);
    if !repo.is_branch_name(name).map_err(unplanned)? {
        return Err(
            err!(InvalidBranch, "{:?} cannot name a branch", gist(name, 80)).hint("Give a name such as fix/parser.")
        );
    }
    let (alias, base) = (last.alias(), changeset.parts.first().and_then(|part| part.base_commit.as_deref()));
    let committable = Committable::new(changeset, selected).map_err(unplanned)?;
    let tree = committable
        .tree_on(base, &last.spec().workspace)
        .map_err(unplanned)?
        .map_err(|inseparable| refusal(inseparable, last))?;
    let is_whole = |commit: Option<&str>| committable.has_tree(commit, &tree).map_err(unplanned);
    let mut applied = Applied { warnings: Vec::from_iter(ignored_warning(&committable)), ..Applied::nothing(last) };
    applied.complete = options.paths.is_none() && applied.warnings.is_empty();
    if is_whole(base)? {
        return Ok(Applied {
            message: format!("nothing to do: {alias} changed nothing that git would commit"),
            ..applied
        });
    }

    let existing = repo.branch_tip(name).map_err(unplanned)?;
    (applied.branch, applied.noop) = (Some(name.to_owned()), existing.is_some());
    if existing.is_some() && !is_whole(existing.as_deref())? {
        return Err(err!(InvalidBranch, "the branch {name} exists, and has something else").hint("Give a new name."));
    } else if existing.is_some() {
        (applied.commit, applied.message) = (existing, format!("nothing to do: {alias} is already on {name}"));
    } else if options.check {
        return Ok(Applied { message: format!("{alias} would go on the new branch {name}"), ..applied });
    } else {
        let own = own_commit(changeset, &repo).filter(|_| options.paths.is_none());
        let tip = match own {
            Some(own) if is_whole(Some(&own))? => own,
            _ => {
                let message = options.message.clone().unwrap_or_else(|| task_subject(&writing.chain));
                committable
                    .commit(&tree, own.as_deref().or(base), &message)
                    .context(Code::CommitFailed, "no branch was made")?
            }
        };
        repo.create_branch(name, &tip).context(Code::InvalidBranch, format!("cannot make the branch {name}"))?;
        let commits = count(repo.commits_since(base, &[&tip]).map_err(unplanned)?.len(), "commit");
        (applied.commit, applied.message) = (Some(tip), format!("put {alias} on the new branch {name}, as {commits}"));
    }
    applied.next_actions = publishing(&repo, name, last);
    Ok(applied)
}

fn repo_of(Writing { source, .. }: &Writing) -> Result<Repo> {
    source.repo.as_ref().map(Repo::from).ok_or_else(|| {
        err!(CommitFailed, "{} is not in a git repository", source.root.display()).hint("Drop --commit and --branch.")
    })
}

/// The agent's last commit, unless git has collected it.
fn own_commit(changeset: &Changeset, repo: &Repo) -> Option<String> {
    repo.commit_named(changeset.parts.last()?.own_commit.as_ref()?).ok()?
}

/// The agent's message if it made one commit, and otherwise the task, with the subject of each.
fn summary(chain: &Chain, changeset: &Changeset, repo: &Repo) -> String {
    let base = changeset.parts.first().and_then(|part| part.base_commit.as_ref()).map(|base| format!("^{base}"));
    let history =
        own_commit(changeset, repo).and_then(|own| repo.history(&Vec::from_iter(base.into_iter().chain([own]))).ok());
    let messages: Vec<String> =
        history.iter().flatten().map(|(_, commit)| String::from_utf8_lossy(&commit.message).into_owned()).collect();
    match messages.as_slice() {
        [only] if !only.trim().is_empty() => only.clone(),
        _ => messages.iter().fold(task_subject(chain) + "\n", |all, message| format!("{all}\n- {}", subject(message))),
    }
}

fn task_subject(chain: &Chain) -> String {
    let task = chain.first().record.read_text(Part::Prompt).unwrap_or_default();
    // Git may take a line that starts with this for a comment.
    let subject = subject(task.trim_start_matches(['#', ' ']));
    if subject.is_empty() { format!("Apply {}", chain.last().alias()) } else { subject }
}

fn subject(message: &str) -> String {
    gist(message.trim_start().lines().next().unwrap_or_default(), SUBJECT_BYTES)
}

fn ignored_warning(committable: &Committable) -> Option<String> {
    let ignored = committable.left_out();
    (!ignored.is_empty()).then(|| format!("git ignores these, so they are in no commit: {}", some_of(&ignored, 10)))
}

/// The commands that push the branch, and open a pull request for it.
fn publishing(repo: &Repo, name: &str, last: &Run) -> Vec<String> {
    let (remotes, preferred) = (repo.remotes().unwrap_or_default(), repo.setting("remote.pushDefault").ok().flatten());
    let usual = remotes.iter().find(|remote| *remote == "origin").or(remotes.first());
    let remote = preferred.as_ref().or(usual).map_or("origin", String::as_str);
    let worktree = last.spec().worktree().filter(|worktree| worktree.carries_changes());
    let target = worktree.and_then(|worktree| worktree.source_ref.as_ref()?.strip_prefix("refs/heads/"));
    let (root, name) = (shell_path(&repo.root), shell_word(name));
    let target = target.map(|branch| format!(" --base {}", shell_word(branch))).unwrap_or_default();
    vec![
        format!("git -C {root} push -u {} {name}", shell_word(remote)),
        format!("gh pr create --fill --head {name}{target}"),
    ]
}

fn refusal(inseparable: Inseparable, last: &Run) -> Error {
    let (paths, problem, remedy) = match inseparable {
        Inseparable::FromUsersEdits(paths) => (
            paths,
            "cannot be separated from changes of yours that are not committed",
            "Commit your own changes first, and use --commit",
        ),
        Inseparable::InSubmodule(paths) => {
            (paths, "are inside a submodule, and not committed there", "Apply them, and commit them there")
        }
    };
    err!(CommitConflict, "nothing was changed, as these edits of {} {problem}: {}", last.alias(), some_of(&paths, 20))
        .hint(format!("{remedy}, or name the other files after --."))
        .hint(format!("To get the files without a commit: {}", last.command("apply")))
        .detail("paths", paths.iter().map(|path| path.text()).collect::<Vec<_>>())
}
