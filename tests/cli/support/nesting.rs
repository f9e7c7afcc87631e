//! Stand-ins that call `delegate` themselves.

use serde_json::Value;

use super::{AWAIT, World};

/// A world whose claude runs `levels[N]` when its prompt has `levelN`, and otherwise answers "leaf". No level may
/// ask for itself or an earlier one, so the recursion ends whatever the limits do. `nest ARGS` answers with what
/// `delegate --json ARGS` printed.
pub fn nesting(levels: &[&str]) -> World {
    let world = World::new();
    world.install();
    world.write("home/.claude/keep", "");
    let arms: String = levels.iter().enumerate().map(|(level, body)| format!("*level{level}*) {body}\n;;\n")).collect();
    world.claude(&format!(
        r#"{AWAIT}
        nest() {{ answer "$(delegate --json "$@" 2>&1)"; }}
        case $prompt in {arms} *) answer leaf ;; esac"#
    ));
    world
}

/// What the `delegate` inside a run printed.
#[track_caller]
pub fn inner(run: &Value) -> Value {
    serde_json::from_str(run["assistantText"].as_str().unwrap_or_default()).unwrap_or_else(|_| panic!("{run}"))
}
