//! `ledger`.

use serde::Serialize;

use super::Session;
use crate::cli::LedgerArgs;
use crate::error::Result;
use crate::output::{BAD, FAINT, PLAIN, Page, Reply, STRONG, Time, View, table};
use crate::store::ledger::{Entry, Event};

#[derive(Serialize)]
struct Ledger {
    schema: &'static str,
    entries: Vec<Entry>,
}

pub fn run(session: &Session, args: &LedgerArgs) -> Result<Reply> {
    let mut entries: Vec<Entry> = session.store()?.ledger().collect();
    entries.drain(..args.limit.map_or(0, |limit| entries.len().saturating_sub(limit.get())));
    Ok(session.presenter.reply(&Ledger { schema: "delegate.ledger.v1", entries }))
}

impl View for Ledger {
    fn text(&self, page: &mut Page) {
        let row = |entry: &Entry| {
            let (name, detail) = match &entry.event {
                Event::Launch { alias, granted, .. } => {
                    let (limits, access) = (&granted.limits, if granted.read_only { "read-only" } else { "writes" });
                    (
                        (STRONG, alias.clone()),
                        format!(
                            "{access}, sandbox {}, depth {} of {}",
                            granted.sandbox, granted.depth, limits.max_depth
                        ),
                    )
                }
                Event::Refusal { error, message } => ((BAD, "refused".to_owned()), format!("{error}: {message}")),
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
            page.note(FAINT, "nothing has been launched in this workspace", "");
        } else {
            table(page, ["WHEN", "RUN", "ASKED", "PROMPT", "GRANTED"], self.entries.iter().map(row).collect());
        }
    }
}
