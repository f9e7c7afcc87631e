//! Where a new worktree will be, and what it starts from.

use super::isolation::Place;
use super::{PlanContext, Request};
use crate::config::Config;
use crate::git::Repo;
use crate::host::{Host, resolve_existing};
use crate::model::{Isolation, Placement, RunId, Worktree};
use crate::prelude::*;
use crate::text::gist;
use crate::workspace::worktree::pool_size;

pub fn data_home(config: &Config, host: &Host) -> PathBuf {
    resolve_existing(
        &host.expand_home(config.settings.worktrees.data_home.as_deref().unwrap_or("~/.delegate/worktrees")),
    )
}

pub(super) fn place(request: &Request, context: &PlanContext, id: &RunId, warnings: &mut Vec<String>) -> Result<Place> {
    let PlanContext { source, config, host, adapter, .. } = context;
    if request.pass_through {
        let message = "--pass-through leaves no record, by which a worktree would be found again";
        return Err(Error::new(Code::PassThroughWithPersistentIsolation, message).hint("Drop one of the two."));
    }
    let dirs = source.repo.as_ref().ok_or_else(|| {
        err!(WorktreeRequiresGit, "{} is not in a git repository, which a worktree needs", source.root.display())
            .hint("Run `git init` and commit, or work in place with --isolation none.")
    })?;
    let repo = Repo::from(dirs);
    let commit = |name: &str| repo.commit_named(name).context(Code::WorktreeCreateFailed, "cannot read the repository");
    let source_commit = commit("HEAD")?.ok_or_else(|| {
        err!(MissingGitHead, "the repository has no commit for a worktree to start from")
            .hint("Commit once, or use --isolation none.")
    })?;
    let base_commit = match &request.options.base {
        None => source_commit.clone(),
        Some(base) => commit(base)?.ok_or_else(|| {
            err!(InvalidBase, "--base {:?} is not a commit here", gist(base, 80))
                .hint("Give a branch, a tag or a commit's id.")
        })?,
    };
    let alias = request.options.model.as_ref().filter(|name| {
        adapter.supports(crate::harness::Feature::PositionalAlias) && context.engine.shared.models.contains_key(*name)
    });
    let (store, mut branch_name) = (context.store()?, None);
    if let Some(name) = &request.options.name {
        let taken = repo
            .branches_starting(&format!("delegate/{name}"))
            .context(Code::WorktreeCreateFailed, "cannot read the repository")?;
        let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
        branch_name = names.find(|name| !store.has_had_branch(name) && !taken.contains(&format!("delegate/{name}")));
    }
    let worktree = Worktree {
        branch_name,
        label: [vec![adapter.name.to_owned()], slug_words(alias.map_or("", String::as_str))].concat().join("-"),
        owner: id.clone(),
        base_commit,
        source_commit,
        source_ref: repo.head_ref().context(Code::WorktreeCreateFailed, "cannot read the repository")?,
    };
    if request.options.include_dirty && !worktree.carries_changes() {
        let message = "your uncommitted changes are changes to HEAD, and --base is another commit";
        return Err(Error::new(Code::InvalidOptionCombination, message).hint("Drop --include-dirty or --base."));
    }
    let home = data_home(config, host);
    let others = pool_size(&home);
    if others >= config.settings.worktrees.pool_warn_count {
        let remedy = "`delegate worktree prune --merged` removes those that are done";
        warnings.push(format!("there are now {} worktrees in {}; {remedy}", others + 1, home.display()));
    }
    let workspace = worktree.path(&home, dirs);
    Ok(Place { isolation: Isolation::Worktree, workspace, placement: Placement::Worktree(worktree) })
}

fn slug_words(alias: &str) -> Vec<String> {
    let start = &alias[..alias.floor_char_boundary(40)];
    let words = start.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_lowercase).collect()
}
