//! `worktree list|show|remove|prune|gc`.

mod entry;
mod gc;
mod list;
mod prune;
mod remove;
mod show;

use self::list::ListArgs;
use self::prune::PruneArgs;
use self::remove::RemoveArgs;
use crate::cli::prelude::*;

#[derive(Debug, Subcommand)]
pub enum WorktreeAction {
    /// List the worktrees, and whether their work has come back
    List(ListArgs),
    /// Show one worktree's changes and commits
    Show(TargetArgs),
    /// Remove a worktree and its branch, unless work would be lost
    Remove(RemoveArgs),
    /// Remove the worktrees that are merged, applied or old
    Prune(PruneArgs),
    /// Bring the records in line with the disk. Removes no worktree
    Gc {
        /// Say what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn run(app: &App, action: &WorktreeAction) -> Result<Reply> {
    match action {
        WorktreeAction::List(args) => list::run(app, args),
        WorktreeAction::Show(target) => show::run(app, target),
        WorktreeAction::Remove(args) => remove::run(app, args),
        WorktreeAction::Prune(args) => prune::run(app, args),
        WorktreeAction::Gc { dry_run } => gc::run(app, *dry_run),
    }
}
