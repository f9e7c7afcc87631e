//! What `workflow run --dry-run` shows.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::SCHEMA;
use crate::text::{count, sha256_hex};
use crate::view::{FAINT, PLAIN, Page, STRONG, View, table};
use crate::workflow::{DryRunResult, PlannedCall, Script};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DryRunView<'a> {
    schema: &'static str,
    dry_run: bool,
    /// Null, as nothing is recorded.
    wf_id: (),
    script_path: &'a Path,
    script_sha256: String,
    source_script: &'a Path,
    result: &'a Value,
    run_tree: RunTree<'a>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct RunTree<'a> {
    calls: &'a [PlannedCall],
    gates: &'a [String],
    /// By `ENGINE:MODE`.
    counts: BTreeMap<String, usize>,
    phases: BTreeMap<&'a str, usize>,
}

impl<'a> DryRunView<'a> {
    pub fn new(DryRunResult { calls, gates, result, warnings }: &'a DryRunResult, script: &'a Script) -> Self {
        let mut run_tree = RunTree { calls, gates, counts: BTreeMap::new(), phases: BTreeMap::new() };
        for call in calls {
            *run_tree
                .counts
                .entry(format!("{}:{}", call.engine.first().map_or("", String::as_str), call.mode))
                .or_default() += 1;
            call.phase.iter().for_each(|phase| *run_tree.phases.entry(phase).or_default() += 1);
        }
        Self {
            schema: SCHEMA,
            dry_run: true,
            wf_id: (),
            script_path: &script.path,
            script_sha256: sha256_hex(script.source.as_bytes()),
            source_script: &script.path,
            result,
            run_tree,
            warnings,
        }
    }
}

impl View for DryRunView<'_> {
    fn text(&self, page: &mut Page) {
        let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".to_owned());
        let row = |call: &PlannedCall| {
            [
                (PLAIN, or_dash(&call.phase)),
                (STRONG, call.engine.join(", ")),
                (PLAIN, call.mode.to_string()),
                (PLAIN, or_dash(&call.label)),
                (FAINT, count(call.prompt_bytes, "byte")),
            ]
        };
        table(page, ["PHASE", "ENGINE", "MODE", "LABEL", "PROMPT"], self.run_tree.calls.iter().map(row).collect());
        page.block(&format!(
            "{}, {}",
            count(self.run_tree.calls.len(), "call"),
            count(self.run_tree.gates.len(), "gate")
        ))
        .warnings(self.warnings);
    }
}
