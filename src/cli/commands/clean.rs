//! `clean`.

use crate::error::Result;
use clap::Args;
use serde::Serialize;

use crate::cli::app::App;
use crate::core::{Cleaned, Kept, LeftoverKind};
use crate::text::count;
use crate::view::{FAINT, Page, Reply, View};

#[derive(Debug, Args)]
pub struct CleanArgs {
    /// Only what has been idle for this long
    #[arg(long, value_name = "DAYS", default_value = "7")]
    pub older_than: u32,
    /// Say what would go, and remove nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Serialize)]
struct Freed {
    schema: &'static str,
    #[serde(flatten)]
    cleaned: Cleaned,
}

pub fn run(app: &App, args: &CleanArgs) -> Result<Reply> {
    let cleaned = app.project()?.clean(args.older_than, app.global.group.as_deref(), args.dry_run)?;
    Ok(app.presenter.reply(&Freed { schema: "delegate.clean.v1", cleaned }))
}

impl View for Freed {
    fn text(&self, page: &mut Page) {
        let kinds = [
            (LeftoverKind::Record, "record"),
            (LeftoverKind::Workflow, "workflow"),
            (LeftoverKind::Worktree, "worktree"),
            (LeftoverKind::Artifacts, "artifact folder"),
            (LeftoverKind::KeptCopy, "kept tree"),
            (LeftoverKind::RawLog, "raw log"),
        ];
        let counted = kinds
            .iter()
            .map(|(kind, noun)| (self.cleaned.removed.iter().filter(|item| item.kind == *kind).count(), noun));
        let parts: Vec<String> =
            counted.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
        let (verb, size) = (
            if self.cleaned.dry_run { "would free" } else { "freed" },
            indicatif::HumanBytes(self.cleaned.freed_bytes),
        );
        page.block(&if parts.is_empty() {
            format!("nothing to remove that has been idle for {}", count(self.cleaned.older_than_days as usize, "day"))
        } else {
            format!("{verb} {size}: {}", parts.join(", "))
        });
        self.cleaned
            .kept
            .iter()
            .for_each(|Kept { alias, reason }| _ = page.span(FAINT, format!("kept {alias}: {reason}\n")));
        page.warnings(&self.cleaned.warnings);
    }
}
