//! `worktree remove`.

use super::entry::{Named, first_paths};
use crate::cli::prelude::*;
use crate::core::{Removed, Target};
use crate::model::Presence;
use crate::store::Chain;
use crate::view::Refusal;
use crate::workspace::worktree::Forcing;

#[derive(Debug, Args)]
pub struct RemoveArgs {
    /// Aliases, names, run ids, engines for their latest worktrees, or paths. By default, the only worktree
    #[arg(value_name = "HANDLE")]
    pub handles: Vec<String>,
    #[command(flatten)]
    pub force: ForceArgs,
    /// Keep its branch
    #[arg(long, conflicts_with_all = ["force_branch", "force"])]
    pub keep_branch: bool,
}

#[derive(Debug, Default, Args)]
pub struct ForceArgs {
    /// Remove it even with uncommitted work, which is saved in the run's record
    #[arg(long)]
    pub discard_uncommitted: bool,
    /// Delete its branch even with unmerged commits
    #[arg(long)]
    pub force_branch: bool,
    /// Both of the above
    #[arg(long)]
    pub force: bool,
    /// Cancel a run that is still going on in it
    #[arg(long)]
    pub kill_live: bool,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.worktree-remove.v1", rename_all = "camelCase")]
pub struct RemovedView {
    #[serde(flatten)]
    pub named: Named,
    worktree_status: Presence,
    removed: bool,
    path_removed: bool,
    branch_removed: bool,
    noop: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    discarded_dirty_paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    recovery: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.worktree-remove.v1")]
struct GroupRemoved<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<&'a str>,
    matched: usize,
    removed: Vec<RemovedView>,
    errors: Vec<Refusal<'a>>,
}

impl ForceArgs {
    pub(super) fn forcing(&self, keep_branch: bool) -> Forcing {
        Forcing {
            discard_uncommitted: self.force || self.discard_uncommitted,
            force_branch: self.force || self.force_branch,
            keep_branch,
            kill_live: self.kill_live,
        }
    }
}

pub fn run(app: &App, args: &RemoveArgs) -> Result<Reply> {
    let (forcing, group) =
        (args.force.forcing(args.keep_branch), app.global.group.as_deref().filter(|_| args.handles.is_empty()));
    let find = |handle: Option<&str>| {
        let (project, handle) = app.locate(handle, Wanted::ToRemove)?;
        project.find_worktree(Target::Handle(&handle)).map(|chain| (project, chain))
    };
    let results: Vec<Result<RemovedView>> = match (group, &args.handles[..]) {
        (Some(group), _) => {
            let project = app.project()?;
            let (chains, _) = project.worktree_chains(None, Some(group))?;
            if chains.is_empty() {
                return Err(err!(NoMatchingRuns, "the group {group} has no worktree")
                    .hint("`delegate worktree list` shows those that there are."));
            }
            chains.iter().map(|chain| remove(&project, chain, forcing)).collect()
        }
        (None, [] | [_]) => {
            let (project, chain) = find(args.handles.first().map(String::as_str))?;
            return Ok(app.presenter.reply(&remove(&project, &chain, forcing)?));
        }
        // All are found before any goes.
        (None, handles) => {
            let found = handles.iter().map(|handle| find(Some(handle))).collect::<Result<Vec<_>>>()?;
            found.iter().map(|(project, chain)| remove(project, chain, forcing)).collect()
        }
    };
    let (matched, mut errors) = (results.len(), Vec::new());
    let removed = results.into_iter().filter_map(|result| result.map_err(|error| errors.push(error)).ok()).collect();
    Ok(app.presenter.reply(&GroupRemoved {
        group,
        matched,
        removed,
        errors: errors.iter().map(Refusal::new).collect(),
    }))
}

pub(super) fn remove(project: &Project, chain: &Chain, forcing: Forcing) -> Result<RemovedView> {
    let named = Named::new(chain);
    let Removed { removal, noop } = project.remove_worktree(chain, forcing).map_err(|error| named.explain(error))?;
    Ok(RemovedView {
        named,
        worktree_status: Presence::Removed,
        removed: true,
        path_removed: removal.path_removed,
        branch_removed: removal.branch_removed,
        noop,
        discarded_dirty_paths: first_paths(&removal.discarded),
        recovery: removal.recovery,
    })
}

impl View for RemovedView {
    fn text(&self, page: &mut Page) {
        let alias = &self.named.alias;
        page.block(&match (self.noop, self.branch_removed) {
            (true, _) => format!("the worktree of {alias} was already removed"),
            (_, true) => format!("removed the worktree and branch of {alias}"),
            (_, false) => format!("removed the worktree of {alias}"),
        });
        self.recovery.iter().for_each(|line| _ = page.span(PLAIN, "  ").block(line));
    }
}

impl View for GroupRemoved<'_> {
    fn text(&self, page: &mut Page) {
        self.removed.iter().for_each(|removed| removed.text(page));
        self.errors.iter().for_each(|error| error.text(page));
    }

    fn exit_code(&self) -> u8 {
        self.errors.first().map_or(0, View::exit_code)
    }
}
