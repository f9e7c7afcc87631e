//! `worktree gc`: brings the records in line with the disk. It deletes no worktree.

use super::entry::Named;
use crate::cli::prelude::*;
use crate::core::Finding;
use crate::model::Presence;
use crate::workspace::worktree::Orphan;

#[derive(Default, Serialize)]
#[serde(tag = "schema", rename = "delegate.worktree-gc.v1", rename_all = "camelCase")]
struct Collected {
    dry_run: bool,
    mode: &'static str,
    effects: Effects,
    pruned_source_roots: u8,
    would_prune_source_roots: u8,
    reconciled: usize,
    reconciled_entries: Vec<Reconciled>,
    orphans: Vec<Orphaned>,
    warnings: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Effects {
    deletes_worktree_paths: bool,
    registry_writes: bool,
    runs_git_worktree_prune: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reconciled {
    #[serde(flatten)]
    named: Named,
    action: &'static str,
    reason: &'static str,
    worktree_status: Presence,
}

#[derive(Serialize)]
struct Orphaned {
    #[serde(flatten)]
    named: Named,
    reason: Orphan,
}

pub fn run(app: &App, dry_run: bool) -> Result<Reply> {
    let project = app.project()?;
    let (chains, warnings) = project.worktree_chains(None, None)?;
    let mut collected = Collected {
        dry_run,
        mode: if dry_run { "dry-run" } else { "reconcile-registry" },
        effects: Effects { registry_writes: !dry_run, runs_git_worktree_prune: !dry_run, ..Effects::default() },
        warnings,
        ..Collected::default()
    };
    for chain in chains.iter().filter(|chain| chain.live_run().is_none()) {
        let named = Named::new(chain);
        match project.reconcile(chain, dry_run) {
            Ok(Finding::InOrder) => {}
            Ok(Finding::Orphaned(reason)) => collected.orphans.push(Orphaned { named, reason }),
            Ok(Finding::NewlyMissing { stranded }) => {
                let warning = |commit| {
                    format!("{} is gone, but git still holds its commit {commit}, which no branch has", named.alias)
                };
                collected.warnings.extend(stranded.iter().map(warning));
                let action = if dry_run { "would_mark_missing" } else { "marked_missing" };
                let entry = Reconciled { named, action, reason: "path_missing", worktree_status: Presence::Missing };
                collected.reconciled_entries.push(entry);
            }
            Err(error) => collected.warnings.push(format!("{}: {}", named.alias, error.message)),
        }
    }
    collected.reconciled = collected.reconciled_entries.len();
    let touched = u8::from(collected.reconciled > 0);
    (collected.pruned_source_roots, collected.would_prune_source_roots) =
        if dry_run { (0, touched) } else { (touched, 0) };
    Ok(app.presenter.reply(&collected))
}

impl View for Collected {
    fn text(&self, page: &mut Page) {
        for Reconciled { named, .. } in &self.reconciled_entries {
            page.block(&format!("{}: its folder is gone; its branch is kept", named.alias));
        }
        for Orphaned { named, reason } in &self.orphans {
            let reason = match reason {
                Orphan::SourceRootMissing => "its repository has moved or gone",
                Orphan::WorktreeMetadataMissing => "git has forgotten it",
                Orphan::DetachedBacklink => "its .git no longer leads to this repository",
                Orphan::BranchMissing => "its branch is gone",
            };
            let Named { alias, execution_cwd, .. } = named;
            page.block(&format!("{alias}: {reason}; its files are untouched in {}", execution_cwd.display()));
        }
        if self.reconciled == 0 && self.orphans.is_empty() {
            page.note(FAINT, "the records match the disk", "");
        }
        page.warnings(&self.warnings);
    }
}
