//! What the sandbox stops, and what it lets through. Every secret is a dummy, and every server is the test's own.

/// A world, or an early return on a machine with no kernel layer.
macro_rules! confined_world {
    ($script:expr) => {
        if crate::support::can_confine() { crate::support::work::world_with($script) } else { return }
    };
}

mod files;
mod git;
mod layers;
mod nesting;
mod network;

use serde_json::Value;

use crate::support::World;

/// A run whose agent has `script` run as a command, and answers with what that printed.
fn commands(world: &World, line: &str, script: &str) -> Value {
    let script = world.write("script", script);
    world.claude(&format!(r#"answer "said: $("$SHELL" -c '. {}' 2>&1)""#, script.display()));
    world.run(&format!("claude {line} x")).ok()
}

fn said(world: &World, line: &str, script: &str) -> String {
    commands(world, line, script)["assistantText"].as_str().unwrap()["said:".len()..].trim().to_owned()
}
