//! `worktree prune`, and the pruning that `worktrees.autoPrune` asks for.

use serde::Serialize;

use super::entry::{Named, presence};
use super::remove::Removed;
use super::{Session, Yard};
use crate::cli::PruneArgs;
use crate::config::Config;
use crate::error::{Code, Error, Result};
use crate::output::{FAINT, Page, Refusal, Reply, View};
use crate::store::{Chain, RunId, days_ago};
use crate::workspace::worktree::{Forcing, Presence};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pruned<'a> {
    schema: &'static str,
    dry_run: bool,
    planned: Vec<Planned>,
    removed: Vec<Removed>,
    skipped: Vec<Skipped>,
    errors: Vec<Refusal<'a>>,
}

#[derive(Serialize)]
struct Planned {
    #[serde(flatten)]
    named: Named,
    keep_branch: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Skipped {
    alias: String,
    run_id: RunId,
    reason: Reason,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Reason {
    NotYetOldEnough,
    DetachedSource,
    Dirty,
    /// What `remove` would refuse with.
    #[serde(untagged)]
    Refusal(Code),
}

pub fn run(session: &Session, args: &PruneArgs) -> Result<Reply> {
    if !args.merged && args.older_than.is_none() {
        return Err(Error::new(Code::PruneFilterRequired, "prune needs to be told which worktrees")
            .hint("Give --merged, --older-than DAYS, or both."));
    }
    let yard = Yard::open(session)?;
    let (chains, _) = yard.chains(args.harness.as_deref(), session.global.group.as_deref())?;
    let mut pruned = Pruned {
        schema: "delegate.worktree-prune.v1",
        dry_run: args.dry_run,
        planned: Vec::new(),
        removed: Vec::new(),
        skipped: Vec::new(),
        errors: Vec::new(),
    };
    let mut errors = Vec::new();
    for chain in chains.iter().filter(|chain| presence(chain) != Presence::Removed) {
        let named = Named::new(chain);
        match choose(&yard, chain, args) {
            Err(reason) => pruned.skipped.push(Skipped { alias: named.alias, run_id: named.run_id, reason }),
            Ok(forcing) => {
                if !args.dry_run {
                    let cancelled = if args.force.kill_live { yard.cancel_live(&named.run_id) } else { Ok(()) };
                    match cancelled.and_then(|()| yard.remove(&named.run_id, forcing)) {
                        Ok(removed) => pruned.removed.push(removed),
                        Err(error) => errors.push(error),
                    }
                }
                pruned.planned.push(Planned { named, keep_branch: forcing.keep_branch });
            }
        }
    }
    pruned.errors = errors.iter().map(Refusal::new).collect();
    Ok(session.presenter.reply(&pruned))
}

/// Prunes if the config asks for it, and gives the aliases of those that went. It never forces, and never fails
/// the command that it is part of.
pub fn auto_prune(session: &Session, config: &Config, except: Option<&RunId>) -> Vec<String> {
    let settings = &config.settings.worktrees.auto_prune;
    let Some(yard) = settings.enabled.then(|| Yard::open(session).ok()).flatten() else { return Vec::new() };
    let args = PruneArgs { merged: true, older_than: Some(settings.merged_older_than_days), ..PruneArgs::default() };
    let (chains, _) = yard.chains(None, None).unwrap_or_default();
    let candidates =
        chains.iter().filter(|chain| presence(chain) == Presence::Present && Some(chain.last().id()) != except);
    candidates
        .filter_map(|chain| {
            Some(yard.remove(chain.first().run.id(), choose(&yard, chain, &args).ok()?).ok()?.named.alias)
        })
        .collect()
}

/// How to remove the worktree, or why not.
fn choose(yard: &Yard, chain: &Chain, args: &PruneArgs) -> Result<Forcing, Reason> {
    let refused =
        |error: Error| if error.code == Code::DirtyWorktree { Reason::Dirty } else { Reason::Refusal(error.code) };
    let site = yard.site(chain).map_err(refused)?;
    if chain.live_run().is_some() && !args.force.kill_live {
        return Err(Reason::Refusal(Code::RunActive));
    }
    if args.older_than.is_some_and(|days| chain.last().last_activity() > days_ago(days)) {
        return Err(Reason::NotYetOldEnough);
    }
    // With no branch to have been merged into, only an apply shows that the work came back.
    if site.worktree.source_ref.is_none() && !args.include_detached && !site.applied {
        return Err(Reason::DetachedSource);
    }
    let audit = yard.audit(chain).map_err(refused)?;
    let mut forcing = args.force.forcing(false);
    forcing.keep_branch = !audit.commits_are_integrated() && !forcing.force_branch;
    site.check_removal(&audit, forcing).map_err(refused)?;
    if args.merged && !audit.commits_are_integrated() {
        Err(Reason::Refusal(Code::UnmergedBranch))
    } else {
        Ok(forcing)
    }
}

impl View for Pruned<'_> {
    fn text(&self, page: &mut Page) {
        for Planned { named, keep_branch } in self.planned.iter().filter(|_| self.dry_run) {
            page.block(&format!(
                "would remove the worktree of {}{}",
                named.alias,
                if *keep_branch { ", and keep its branch" } else { "" }
            ));
        }
        self.removed.iter().for_each(|removed| removed.text(page));
        for Skipped { alias, reason, .. } in &self.skipped {
            page.span(
                FAINT,
                format!("kept {alias}: {}\n", serde_json::json!(reason).as_str().unwrap_or_default().replace('_', " ")),
            );
        }
        if self.planned.is_empty() {
            page.note(FAINT, "nothing to prune", "");
        }
        self.errors.iter().for_each(|error| error.text(page));
    }

    fn exit_code(&self) -> u8 {
        self.errors.first().map_or(0, View::exit_code)
    }
}
