//! `worktree prune`.

use super::entry::Named;
use super::remove::{ForceArgs, RemovedView};
use crate::cli::prelude::*;
use crate::core::{Prune, SkipReason};
use crate::model::RunId;
use crate::view::Refusal;

#[derive(Debug, Args)]
pub struct PruneArgs {
    /// Those whose work is merged or applied
    #[arg(long)]
    pub merged: bool,
    /// Those that have been idle for this long. An unmerged branch is kept
    #[arg(long, value_name = "DAYS", value_parser = crate::numbers::whole::<u32>)]
    pub older_than: Option<u32>,
    /// Only this engine's
    #[arg(long, value_name = "ENGINE")]
    pub harness: Option<String>,
    /// Also those made while your HEAD was detached
    #[arg(long)]
    pub include_detached: bool,
    /// Say what would go, and remove nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub force: ForceArgs,
}

#[derive(Default, Serialize)]
#[serde(tag = "schema", rename = "delegate.worktree-prune.v1", rename_all = "camelCase")]
struct Pruned<'a> {
    dry_run: bool,
    planned: Vec<Planned>,
    removed: Vec<RemovedView>,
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
    reason: SkipReason,
}

pub fn run(app: &App, args: &PruneArgs) -> Result<Reply> {
    if !args.merged && args.older_than.is_none() {
        return Err(err!(PruneFilterRequired, "prune needs to be told which worktrees")
            .hint("Give --merged, --older-than DAYS, or both."));
    }
    let project = app.project()?;
    let (chains, _) = project.worktree_chains(args.harness.as_deref(), app.global.group.as_deref())?;
    let mut pruned = Pruned { dry_run: args.dry_run, ..Pruned::default() };
    let mut errors = Vec::new();
    let &PruneArgs { merged, older_than, include_detached, .. } = args;
    let prune = Prune { merged, older_than_days: older_than, include_detached, forcing: args.force.forcing(false) };
    for chain in chains.iter().filter(|chain| !chain.is_removed()) {
        let named = Named::new(chain);
        match project.plan_prune(chain, &prune) {
            Err(reason) => pruned.skipped.push(Skipped { alias: named.alias, run_id: named.run_id, reason }),
            Ok(forcing) => {
                if !args.dry_run {
                    match super::remove::remove(&project, chain, forcing) {
                        Ok(removed) => pruned.removed.push(removed),
                        Err(error) => errors.push(error),
                    }
                }
                pruned.planned.push(Planned { named, keep_branch: forcing.keep_branch });
            }
        }
    }
    pruned.errors = errors.iter().map(Refusal::new).collect();
    Ok(app.presenter.reply(&pruned))
}

impl View for Pruned<'_> {
    fn text(&self, page: &mut Page) {
        for Planned { named, keep_branch } in self.planned.iter().filter(|_| self.dry_run) {
            let branch = if *keep_branch { ", and keep its branch" } else { "" };
            page.block(&format!("would remove the worktree of {}{branch}", named.alias));
        }
        self.removed.iter().for_each(|removed| removed.text(page));
        for Skipped { alias, reason, .. } in &self.skipped {
            let reason = serde_json::json!(reason).as_str().unwrap_or_default().replace('_', " ");
            page.span(FAINT, format!("kept {alias}: {reason}\n"));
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
