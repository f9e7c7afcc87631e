//! The append-only account of launches, refusals and approvals.

use super::{Store, append_line, mirror, read_lines};
use crate::log;
use crate::model::ledger::{Decision, Entry, Gated, Grant};
use crate::model::{FORMAT_VERSION, Manifest, Mode, RunId};
use crate::prelude::*;
use crate::text::sha256_hex;

pub const LEDGER_FILE: &str = "ledger.jsonl";

impl Store {
    pub fn note_launch(&self, Manifest { spec, engine, alias, .. }: &Manifest, prompt: &str) -> io::Result<()> {
        let granted = Grant {
            depth: spec.nesting.depth,
            read_only: spec.read_only,
            sandbox: engine.sandbox,
            workspace: spec.workspace.clone(),
            writable: spec.writable.clone(),
            deadline: spec.nesting.deadline,
            limits: spec.nesting.limits.clone(),
        };
        let (run_id, root_run_id) = (spec.id.clone(), spec.nesting.root.clone());
        let launch = Decision::Launch { run_id, alias: alias.clone(), root_run_id, granted };
        self.note(&engine.name, spec.mode, prompt, spec.parent(), launch)
    }

    pub fn note_gate(&self, manifest: &Manifest, prompt: &str, decision: fn(Gated) -> Decision) -> io::Result<()> {
        let Manifest { spec, engine, alias, .. } = manifest;
        let gated = Gated { run_id: spec.id.clone(), alias: alias.clone(), gates: spec.gates.clone() };
        self.note(&engine.name, spec.mode, prompt, spec.parent(), decision(gated))
    }

    /// Notes `error` if it is a limit's refusal, and passes it on.
    pub fn note_refusal(&self, engine: &str, mode: Mode, prompt: &str, parent: Option<&RunId>, error: Error) -> Error {
        if matches!(error.code, Code::DepthExceeded | Code::BudgetExceeded | Code::EscalationRefused) {
            let refusal = Decision::Refusal { error: error.code.clone(), message: error.message.clone() };
            if let Err(cause) = self.note(engine, mode, prompt, parent, refusal) {
                log::notice(&format!("the ledger lacks this refusal: {cause}"));
            }
        }
        error
    }

    fn note(&self, engine: &str, mode: Mode, prompt: &str, parent: Option<&RunId>, event: Decision) -> io::Result<()> {
        let entry = Entry {
            format_version: Some(FORMAT_VERSION),
            at: Timestamp::now(),
            engine: engine.to_owned(),
            mode,
            parent_run_id: parent.cloned(),
            prompt_digest: sha256_hex(prompt.as_bytes()),
            decision: event,
        };
        let mut ledger = self.lock_ledger()?;
        append_line(&mut ledger, &entry)?;
        let copy =
            mirror::create(&self.checkout.root, &["ledger"]).and_then(|mirrored| mirrored.append_to(LEDGER_FILE));
        let _ = copy.and_then(|mut copy| append_line(&mut copy, &entry));
        Ok(())
    }

    pub fn lock_ledger(&self) -> io::Result<File> {
        self.section("ledger")?.lock(LEDGER_FILE, "another launch, which is writing to the ledger")
    }

    /// Oldest first.
    pub fn ledger(&self) -> Vec<Entry> {
        let file = File::open(self.folder.join("ledger").join(LEDGER_FILE));
        let mut entries: Vec<Entry> = file.into_iter().flat_map(read_lines).collect();
        // Those of format 1 are added a checkout at a time.
        entries.sort_by_key(|entry| entry.at);
        entries
    }
}
