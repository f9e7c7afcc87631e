//! What `workflow run --dry-run` shows.

use crate::cli::prelude::*;
use crate::text::sha256_hex;
use crate::workflow::{DryRunResult, PlannedCall, Script};

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.workflow-command.v1", rename_all = "camelCase")]
pub struct DryRunView<'a> {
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
            let engine = call.engine.first().map_or("", String::as_str);
            *run_tree.counts.entry(format!("{engine}:{}", call.mode)).or_default() += 1;
            call.phase.iter().for_each(|phase| *run_tree.phases.entry(phase).or_default() += 1);
        }
        let (script_path, script_sha256) = (&script.path, sha256_hex(script.source.as_bytes()));
        Self {
            dry_run: true,
            wf_id: (),
            script_path,
            script_sha256,
            source_script: script_path,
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
        let RunTree { calls, gates, .. } = self.run_tree;
        page.block(&format!("{}, {}", count(calls.len(), "call"), count(gates.len(), "gate"))).warnings(self.warnings);
    }
}
