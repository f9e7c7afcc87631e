//! `ledger`.

use std::num::NonZeroUsize;

use crate::cli::prelude::*;
use crate::model::ledger::{Decision, Entry, Grant};

#[derive(Debug, Args)]
pub struct LedgerArgs {
    /// Only the latest entries
    #[arg(long, value_name = "N", value_parser = crate::numbers::whole::<NonZeroUsize>)]
    pub limit: Option<NonZeroUsize>,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.ledger.v1")]
struct Ledger {
    entries: Vec<Entry>,
}

pub fn run(app: &App, args: &LedgerArgs) -> Result<Reply> {
    let mut entries = app.project()?.store.ledger();
    entries.drain(..args.limit.map_or(0, |limit| entries.len().saturating_sub(limit.get())));
    Ok(app.presenter.reply(&Ledger { entries }))
}

impl View for Ledger {
    fn text(&self, page: &mut Page) {
        let row = |entry: &Entry| {
            let (name, detail) = match &entry.decision {
                Decision::Launch { alias, granted, .. } => {
                    let (limits, access) = (&granted.limits, if granted.read_only { "read-only" } else { "writes" });
                    let Grant { sandbox, depth, .. } = granted;
                    (
                        (STRONG, alias.clone()),
                        format!("{access}, sandbox {sandbox}, depth {depth} of {}", limits.max_depth),
                    )
                }
                Decision::Approval(run) => ((GOOD, run.alias.clone()), format!("approved: {}", run.gates.join(", "))),
                Decision::Denial(run) => ((BAD, run.alias.clone()), format!("denied: {}", run.gates.join(", "))),
                Decision::Expiry(run) => {
                    ((BAD, run.alias.clone()), format!("never approved: {}", run.gates.join(", ")))
                }
                Decision::Refusal { error, message } => ((BAD, "refused".to_owned()), format!("{error}: {message}")),
            };
            let digest: String = entry.prompt_digest.chars().take(12).collect();
            let asked = format!("{} {}", entry.engine, entry.mode);
            [(PLAIN, Time(entry.at).ago()), name, (PLAIN, asked), (FAINT, digest), (PLAIN, detail)]
        };
        if self.entries.is_empty() {
            page.note(FAINT, "nothing has been launched in this project", "");
        }
        table(page, ["WHEN", "RUN", "ASKED", "PROMPT", "GRANTED"], self.entries.iter().map(row).collect());
    }
}
