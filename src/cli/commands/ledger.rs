//! `ledger`.

use std::num::NonZeroUsize;

use clap::Args;
use serde::Serialize;

use crate::cli::app::App;
use crate::error::Result;
use crate::model::ledger::{Decision, Entry};
use crate::view::{BAD, FAINT, PLAIN, Page, Reply, STRONG, Time, View, table};

#[derive(Debug, Args)]
pub struct LedgerArgs {
    /// Only the latest entries
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
}

#[derive(Serialize)]
struct Ledger {
    schema: &'static str,
    entries: Vec<Entry>,
}

pub fn run(app: &App, args: &LedgerArgs) -> Result<Reply> {
    let mut entries = app.project()?.store.ledger();
    entries.drain(..args.limit.map_or(0, |limit| entries.len().saturating_sub(limit.get())));
    Ok(app.presenter.reply(&Ledger { schema: "delegate.ledger.v1", entries }))
}

impl View for Ledger {
    fn text(&self, page: &mut Page) {
        let row = |entry: &Entry| {
            let (name, detail) = match &entry.decision {
                Decision::Launch { alias, granted, .. } => {
                    let (limits, access) = (&granted.limits, if granted.read_only { "read-only" } else { "writes" });
                    (
                        (STRONG, alias.clone()),
                        format!(
                            "{access}, sandbox {}, depth {} of {}",
                            granted.sandbox, granted.depth, limits.max_depth
                        ),
                    )
                }
                Decision::Refusal { error, message } => ((BAD, "refused".to_owned()), format!("{error}: {message}")),
            };
            let digest: String = entry.prompt_digest.chars().take(12).collect();
            [
                (PLAIN, Time(entry.at).ago()),
                name,
                (PLAIN, format!("{} {}", entry.engine, entry.mode)),
                (FAINT, digest),
                (PLAIN, detail),
            ]
        };
        if self.entries.is_empty() {
            page.note(FAINT, "nothing has been launched in this project", "");
        } else {
            table(page, ["WHEN", "RUN", "ASKED", "PROMPT", "GRANTED"], self.entries.iter().map(row).collect());
        }
    }
}
