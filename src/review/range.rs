//! Which commits a review runs from and to.

use crate::git::{self, Repo};
use crate::model::review::ScopeKind;
use crate::prelude::*;
use crate::text::{gist, shell_word};

/// In a fork, the first has the branch that changes are meant for.
const REMOTES: [&str; 2] = ["upstream", "origin"];
const USUAL_BRANCHES: [&str; 4] = ["main", "master", "trunk", "develop"];
/// Where GitHub and GitLab keep their pull requests.
const REQUEST_FOLDERS: [&str; 2] = ["refs/pull", "refs/merge-requests"];

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    WorkingTree,
    Staged,
    Head(&'a str),
    Commit(&'a str),
    PullRequest(u64),
}

pub struct Range {
    pub kind: ScopeKind,
    /// Each is `None` where the project has no such commit yet.
    pub base: Option<String>,
    pub head: Option<String>,
    pub base_name: String,
    pub head_name: String,
}

/// The branch that a change is meant for: its name, and its commit here, on the remote, or both.
type Target = (String, Vec<String>);

fn read<T>(result: git::Result<T>) -> Result<T> {
    result.context(Code::ReviewFailed, "cannot read the repository")
}

impl Range {
    pub fn of(repo: &Repo, subject: Subject, base: Option<&str>) -> Result<Self> {
        let given = base.map(|name| named(repo, "--base", name).map(|tip| (name.to_owned(), vec![tip]))).transpose()?;
        let checked_out = || {
            let branch = read(repo.head_ref())?.map(|name| name.trim_start_matches("refs/heads/").to_owned());
            Ok::<_, Error>((read(repo.commit_named("HEAD"))?, branch.unwrap_or("HEAD".to_owned())))
        };
        let (kind, (head, head_name), fetched) = match subject {
            Subject::WorkingTree => (ScopeKind::WorkingTree, checked_out()?, None),
            Subject::Staged if read(repo.tracked_files())?.iter().any(|file| file.is_in_conflict()) => {
                return Err(err!(ReviewFailed, "some files are in conflict, so nothing is staged for them")
                    .hint("Resolve and `git add` them, or drop --staged."));
            }
            Subject::Staged => (ScopeKind::Staged, checked_out()?, None),
            Subject::Head("HEAD") => (ScopeKind::Head, checked_out()?, None),
            Subject::Head(name) => (ScopeKind::Head, (Some(named(repo, "--head", name)?), name.to_owned()), None),
            Subject::Commit(name) => (ScopeKind::Commit, (Some(named(repo, "--commit", name)?), name.to_owned()), None),
            Subject::PullRequest(number) => {
                let (head, target) = fetch_request(repo, number)?;
                (ScopeKind::PullRequest, (Some(head), format!("pull request {number}")), target)
            }
        };
        let (base_name, base) = match (&head, given.or(fetched), kind) {
            (None, ..) => ("an empty project".to_owned(), None),
            (Some(head), None, ScopeKind::Staged) => ("HEAD".to_owned(), Some(head.clone())),
            (Some(head), None, ScopeKind::Commit) => parent_of(repo, head)?,
            (Some(head), target, _) => {
                let (name, tips) = target.map_or_else(|| default_branch(repo, &head_name), Ok)?;
                let common = read(repo.merge_base(head, &Vec::from_iter(tips.iter().map(String::as_str))))?;
                let problem = format!("{head_name} has no commit in common with {name}");
                (name, Some(common.ok_or_else(|| lacking(repo, Code::InvalidBase, &problem))?))
            }
        };
        Ok(Self { kind, base, head, base_name, head_name })
    }
}

fn named(repo: &Repo, flag: &str, name: &str) -> Result<String> {
    let mut found = read(repo.commit_named(name))?;
    // A fresh clone has most branches only as the remote's.
    for remote in remotes(repo)?.iter().filter(|_| name != "HEAD") {
        found = found
            .map_or_else(|| read(repo.commit_named(&format!("refs/remotes/{remote}/{name}"))), |it| Ok(Some(it)))?;
    }
    let code = if flag == "--base" { Code::InvalidBase } else { Code::InvalidRevision };
    found.ok_or_else(|| lacking(repo, code, &format!("{flag} {:?} is not a commit here", gist(name, 80))))
}

fn parent_of(repo: &Repo, commit: &str) -> Result<(String, Option<String>)> {
    let Some(parent) = read(repo.first_parent(commit))? else { return Ok(("an empty project".to_owned(), None)) };
    let parent = read(repo.commit_named(&parent))?;
    let parent = parent.ok_or_else(|| lacking(repo, Code::InvalidRevision, "the commit's parent is not here"))?;
    Ok(("its parent".to_owned(), Some(parent)))
}

/// The likeliest first.
fn remotes(repo: &Repo) -> Result<Vec<String>> {
    let mut remotes = read(repo.remotes())?;
    remotes.sort_by_key(|name| REMOTES.iter().position(|usual| usual == name).unwrap_or(REMOTES.len()));
    Ok(remotes)
}

/// On that branch itself, only the remote's counts, so that the commits not yet pushed are reviewed.
fn default_branch(repo: &Repo, reviewed: &str) -> Result<Target> {
    let (remotes, mut names) = (remotes(repo)?, Vec::new());
    for remote in &remotes {
        names.extend(read(repo.default_branch_of(remote))?);
    }
    names.extend(USUAL_BRANCHES.map(str::to_owned).into_iter().chain(read(repo.setting("init.defaultBranch"))?));
    if remotes.is_empty() {
        names.extend(<[String; 1]>::try_from(read(repo.branches_starting(""))?).into_iter().flatten());
    }
    for name in names {
        let mut found = Vec::new();
        for remote in remotes.iter().filter(|remote| REMOTES.contains(&remote.as_str()) || **remote == remotes[0]) {
            let branch = format!("{remote}/{name}");
            found.extend(read(repo.commit_named(&format!("refs/remotes/{branch}")))?.map(|tip| (branch, tip)));
        }
        if found.is_empty() || name != reviewed {
            found.extend(read(repo.branch_tip(&name))?.map(|tip| (name.clone(), tip)));
        }
        if let Some((first, _)) = found.first() {
            let shown = if name == reviewed || found.len() == 1 { first.clone() } else { name };
            return Ok((shown, found.into_iter().map(|(_, tip)| tip).collect()));
        }
    }
    Err(lacking(repo, Code::InvalidBase, "cannot tell which branch is the default one"))
}

/// Its last commit, and the branch that it is meant for.
fn fetch_request(repo: &Repo, number: u64) -> Result<(String, Option<Target>)> {
    let names = REQUEST_FOLDERS.map(|folder| ["head", "merge"].map(|end| format!("{folder}/{number}/{end}")));
    let remotes = remotes(repo)?;
    for remote in &remotes {
        let failed = |cause| {
            Error::caused(Code::FetchFailed, format!("cannot fetch from {remote}"), cause)
                .hint(format!("Check that `git fetch {}` works with no question asked.", shell_word(remote)))
        };
        let tips = repo.remote_tips(remote, &[names.as_flattened(), &["HEAD".to_owned()]].concat()).map_err(failed)?;
        let Some([head, merge]) = names.iter().find(|[head, _]| tips.contains_key(head)) else { continue };
        let target = [merge, "HEAD"].into_iter().find(|name| tips.contains_key(*name));
        repo.fetch_objects(remote, &Vec::from_iter([head.as_str()].into_iter().chain(target))).map_err(failed)?;
        // The host's trial merge has the branch that the request is for as its first parent.
        let target = match target {
            Some("HEAD") => Some((format!("the default branch of {remote}"), vec![tips["HEAD"].clone()])),
            Some(_) => read(repo.first_parent(&tips[merge]))?.map(|tip| ("its target branch".to_owned(), vec![tip])),
            None => None,
        };
        return Ok((tips[head].clone(), target));
    }
    Err(err!(FetchFailed, "no remote has a pull request {number}")
        .hint(format!("The remotes are: {}.", if remotes.is_empty() { "none".to_owned() } else { remotes.join(", ") })))
}

fn lacking(repo: &Repo, code: Code, problem: &str) -> Error {
    if !repo.is_shallow() {
        return Error::new(code, problem).hint("Name a branch, a tag or a commit. The base is given with --base.");
    }
    let remote = remotes(repo).ok().and_then(|remotes| remotes.into_iter().next()).unwrap_or("origin".to_owned());
    let branches = shell_word(&format!("+refs/heads/*:refs/remotes/{remote}/*")).into_owned();
    err!(ShallowClone, "{problem}, and this clone is shallow")
        .hint(format!("Fetch the history: git fetch --unshallow {} {branches}", shell_word(&remote)))
        .hint("With actions/checkout, set fetch-depth: 0.")
}
