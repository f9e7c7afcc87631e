//! `clean`.

use crate::cli::prelude::*;
use crate::core::{Cleaned, Kept, LeftoverKind};

#[derive(Debug, Args)]
pub struct CleanArgs {
    /// Only what has been idle for this long
    #[arg(long, value_name = "DAYS", default_value = "7", value_parser = crate::numbers::whole::<u32>)]
    pub older_than: u32,
    /// Say what would go, and remove nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.clean.v1")]
struct Freed {
    #[serde(flatten)]
    cleaned: Cleaned,
}

pub fn run(app: &App, args: &CleanArgs) -> Result<Reply> {
    let cleaned = app.project()?.clean(args.older_than, app.global.group.as_deref(), args.dry_run)?;
    Ok(app.presenter.reply(&Freed { cleaned }))
}

impl View for Freed {
    fn text(&self, page: &mut Page) {
        let Cleaned { dry_run, older_than_days, freed_bytes, removed, kept, kept_branches, kept_stashes, warnings } =
            &self.cleaned;
        let kinds = [
            (LeftoverKind::Record, "record"),
            (LeftoverKind::Workflow, "workflow"),
            (LeftoverKind::Worktree, "worktree"),
            (LeftoverKind::Artifacts, "artifact folder"),
            (LeftoverKind::KeptCopy, "copied folder"),
            (LeftoverKind::RawLog, "raw log"),
        ];
        let counted = kinds.iter().map(|(kind, noun)| (removed.iter().filter(|item| item.kind == *kind).count(), noun));
        let parts: Vec<String> =
            counted.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
        let (verb, size) = (if *dry_run { "would free" } else { "freed" }, crate::numbers::bytes(*freed_bytes));
        page.block(&if parts.is_empty() {
            format!("nothing to remove that has been idle for {}", count(*older_than_days as usize, "day"))
        } else {
            format!("{verb} {size}: {}", parts.join(", "))
        });
        for Kept { alias, reason } in kept {
            page.span(FAINT, format!("kept {alias}: {reason}\n"));
        }
        for branch in kept_branches {
            page.block(&format!("kept the branch {branch}, whose commits your HEAD lacks"));
        }
        for stash in kept_stashes {
            page.block(&format!("kept an agent's stash as {stash}"));
        }
        page.warnings(warnings);
    }
}
