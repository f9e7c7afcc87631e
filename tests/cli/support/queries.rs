//! What tests often ask the binary.

use serde_json::Value;

use super::{World, column, eventually, field, strings};

impl World {
    /// Newest first.
    pub fn runs(&self) -> Value {
        field(&self.run("runs --limit 999").ok(), "runs").clone()
    }

    /// Sorted.
    pub fn aliases(&self) -> Vec<String> {
        let mut aliases = column(&self.runs(), "alias");
        aliases.sort();
        aliases
    }

    /// The events of `logs LINE`.
    pub fn logs(&self, line: &str) -> Vec<Value> {
        let output = self.run(&format!("logs {line}"));
        assert_eq!(output.code, 0, "{output:?}");
        output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits until a live run's record has this answer so far, and gives its snapshot.
    pub fn await_text(&self, handle: &str, text: &str) -> Value {
        eventually(text, || Some(self.json(&["snapshot", handle]).ok()).filter(|run| run["assistantText"] == text))
    }
}

/// The arguments that a launch would have, with spaces between them.
pub fn argv(world: &World, line: &str) -> String {
    strings(&world.run(&format!("dry-run {line}")).ok()["argv"]).join(" ")
}
