//! Warnings about config keys that have no effect.

use crate::prelude::*;
use crate::text::nearest;

/// Keys of the Python tool that we know and do not act on. `*` is any section.
const UNSUPPORTED: [&str; 19] = [
    super::check::ABSENT_ENGINE,
    "mail",
    "personas",
    "providerErrors",
    "*.enabled",
    "*.resumable",
    "*.trackedStreamMaxBytes",
    "*.disableBackgroundTasks",
    "isolation.safeBackend",
    "isolation.bwrapBinds",
    "isolation.writeGuard",
    "tracking.skillReviewPreamble",
    "tracking.processGroupTerminationGraceSec",
    "tracking.registryLockTimeoutSec",
    "tracking.retention.scratchDays",
    "workflows.stallMinutes",
    "workflows.dryRunTimeoutSeconds",
    "worktrees.retireWorktreeOnCompletion",
    "worktrees.retirementIgnoreGlobs",
];

/// One warning for each unknown key of `written`, and one for all its unsupported keys.
pub(super) fn strays(written: &Value, understood: &Value, file: &Path) -> (Vec<String>, Option<String>) {
    let mut strays = Vec::new();
    find_strays(written, understood, "", &mut strays);
    let (unsupported, unknown): (Vec<Stray>, Vec<Stray>) = strays.into_iter().partition(Stray::is_unsupported);
    let warning = |Stray { key, meant }: &Stray| {
        let guess = meant.as_ref().map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
        format!("{}: unknown key {key} is ignored{guess}", file.display())
    };
    let warnings: Vec<String> = unknown.iter().take(20).map(warning).collect();
    let keys: Vec<&str> = unsupported.iter().map(|stray| stray.key.as_str()).collect();
    let ignored = format!("{}: unsupported keys are ignored: {}", file.display(), keys.join(", "));
    (warnings, (!keys.is_empty()).then_some(ignored))
}

struct Stray {
    key: String,
    meant: Option<String>,
}

impl Stray {
    fn is_unsupported(&self) -> bool {
        let in_engine = self.key.split_once('.').filter(|(section, _)| crate::harness::find(section).is_some());
        UNSUPPORTED.iter().any(|known| match known.strip_prefix("*.") {
            Some(name) => in_engine.is_some_and(|(_, key)| key == name),
            None => *known == self.key,
        })
    }
}

fn find_strays(written: &Value, understood: &Value, prefix: &str, strays: &mut Vec<Stray>) {
    let (Value::Object(written), Value::Object(understood)) = (written, understood) else { return };
    for (name, value) in written {
        match understood.get(name) {
            Some(known) => find_strays(value, known, &format!("{prefix}{name}."), strays),
            None if name == "$schema" => {}
            None => strays.push(Stray {
                key: format!("{prefix}{name}"),
                meant: nearest(name, understood.keys().map(String::as_str)).map(|meant| format!("{prefix}{meant}")),
            }),
        }
    }
}
