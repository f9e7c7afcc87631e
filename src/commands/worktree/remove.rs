//! `worktree remove`, and the one way by which any command removes a worktree.

use serde::Serialize;

use super::entry::{LISTED_PATHS, Named, presence};
use super::{Session, Yard};
use crate::cli::{ForceArgs, RemoveArgs, Target};
use crate::commands::chains::locked_chain;
use crate::error::{Code, Error, Result};
use crate::host::Host;
use crate::output::{PLAIN, Page, Refusal, Reply, View};
use crate::plan::Spec;
use crate::store::Stored;
use crate::store::{Chain, Resolved, RunId, Store};
use crate::supervisor;
use crate::text::shell_path;
use crate::workspace::worktree::{Forcing, Presence, Removal};

const SCHEMA: &str = "delegate.worktree-remove.v1";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Removed {
    schema: &'static str,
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
struct GroupRemoved<'a> {
    schema: &'static str,
    group: &'a str,
    matched: usize,
    removed: Vec<Removed>,
    errors: Vec<Refusal<'a>>,
}

impl ForceArgs {
    pub(super) fn forcing(&self, keep_branch: bool) -> Forcing {
        Forcing {
            discard_uncommitted: self.force || self.discard_uncommitted,
            force_branch: self.force || self.force_branch,
            keep_branch,
        }
    }
}

pub fn run(session: &Session, args: &RemoveArgs) -> Result<Reply> {
    let (yard, forcing) = (Yard::open(session)?, args.force.forcing(args.keep_branch));
    let remove = |first: &RunId| {
        if args.force.kill_live {
            yard.cancel_live(first)?;
        }
        yard.remove(first, forcing)
    };
    let Some(group) = session.global.group.as_deref().filter(|_| args.handle.is_none()) else {
        let first = yard.resolve(session, &Target { handle: args.handle.clone(), latest: None })?;
        return Ok(session.presenter.reply(&remove(&first)?));
    };
    let (chains, _) = yard.chains(None, Some(group))?;
    if chains.is_empty() {
        return Err(Error::new(Code::NoMatchingRuns, format!("the group {group} has no worktree"))
            .hint("`delegate worktree list` shows those that there are."));
    }
    let mut errors = Vec::new();
    let removed = chains
        .iter()
        .filter_map(|chain| remove(chain.first().run.id()).map_err(|error| errors.push(error)).ok())
        .collect();
    Ok(session.presenter.reply(&GroupRemoved {
        schema: SCHEMA,
        group,
        matched: chains.len(),
        removed,
        errors: errors.iter().map(Refusal::new).collect(),
    }))
}

impl Yard {
    pub(super) fn cancel_live(&self, first: &RunId) -> Result<()> {
        let live = self.store.chain(first)?.runs.into_iter().filter(|stored| stored.record.is_supervised());
        crate::commands::cancel::end(live.map(Resolved::from).collect()).map(drop)
    }

    /// Everything is checked again under the chain's lock, whatever the caller saw before.
    pub fn remove(&self, first: &RunId, forcing: Forcing) -> Result<Removed> {
        let unlocked = self.store.chain(first)?;
        let mut chain = locked_chain(&self.store, first).map_err(|error| refusal(&unlocked, error))?;
        let was_removed = presence(&chain) == Presence::Removed;
        let removal =
            if was_removed && !forcing.force_branch { Ok(Removal::default()) } else { self.take_away(&chain, forcing) };
        let Removal { was_integrated, path_removed, branch_removed, discarded, mut recovery } =
            removal.map_err(|error| refusal(&chain, error))?;
        chain.state.worktree.presence = Presence::Removed;
        chain.state.worktree.was_integrated |= was_integrated;
        chain.save()?;
        if chain.has_unapplied_changes() && !discarded.is_empty() {
            recovery.push(format!("What the agent changed is still recorded: {}", chain.last().command("apply")));
        }
        Ok(Removed {
            schema: SCHEMA,
            named: Named::new(&chain),
            worktree_status: Presence::Removed,
            removed: true,
            path_removed,
            branch_removed,
            noop: was_removed && !branch_removed,
            discarded_dirty_paths: discarded.iter().take(LISTED_PATHS).map(|path| path.text().into_owned()).collect(),
            recovery,
        })
    }

    fn take_away(&self, chain: &Chain, forcing: Forcing) -> Result<Removal> {
        let site = self.site(chain)?;
        site.guard()?;
        refuse_runs_inside(site.path, forcing)?;
        match self.audit(chain) {
            Ok(audit) => site.remove(&audit, forcing, || chain.first().record.new_folder("salvage")),
            Err(error) if error.code == Code::DirtyCheckFailed && forcing.discard_uncommitted => site.set_aside(),
            Err(error) => Err(error),
        }
    }
}

/// An agent or a person may have run delegate in the worktree itself. A person's records would go with it.
fn refuse_runs_inside(worktree: &std::path::Path, forcing: Forcing) -> Result<()> {
    let is_inside = |spec: &Spec| spec.source.root.starts_with(worktree);
    if let Some(Spec { id, store_root, .. }) = supervisor::live_runs(&Host::current()?).find(is_inside) {
        return Err(Error::new(Code::RunActive, format!("{id}, which was started inside it, is still running"))
            .hint(format!("delegate --cwd {} cancel {id}", shell_path(&store_root))));
    }
    let Ok(store) = Store::open(worktree) else { return Ok(()) };
    for Stored { run, .. } in store.runs()?.flatten() {
        if run.worktree_presence() == Some(Presence::Present) && !forcing.discard_uncommitted {
            return Err(Error::new(
                Code::DirtyWorktree,
                format!("it has the only record of another worktree, {}", run.spec().workspace.display()),
            )
            .hint(run.command("worktree remove")));
        }
    }
    Ok(())
}

/// Says which worktree `error` is about, and what to do about it.
fn refusal(chain: &Chain, mut error: Error) -> Error {
    let (run, named) = (&chain.first().run, serde_json::json!(Named::new(chain)));
    let remove = run.command("worktree remove");
    let bring_back = if chain.has_unapplied_changes() {
        format!("To bring its work back: {}", run.command("apply"))
    } else {
        format!("No run made this, so apply leaves it out. Take it from {}", shell_path(&run.spec().workspace))
    };
    error.next_actions.extend(match error.code {
        Code::DirtyWorktree => vec![bring_back, format!("To give it up: {remove} --discard-uncommitted")],
        Code::UnmergedBranch => vec![
            bring_back,
            format!("To keep its commits: {remove} --keep-branch"),
            format!("To give them up: {remove} --force-branch"),
        ],
        Code::DirtyCheckFailed => vec![format!("To move it aside: {remove} --force")],
        _ => Vec::new(),
    });
    error.message = format!("the worktree of {} was not removed: {}", run.manifest.alias, error.message);
    error.diagnostics.extend(named.as_object().cloned().unwrap_or_default());
    let (code, retry_safe) = (error.code.to_string(), error.code == Code::RunActive);
    error.detail("code", code).detail("retrySafe", retry_safe)
}

impl View for Removed {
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
