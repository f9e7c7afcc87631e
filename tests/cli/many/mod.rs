//! Many agents at once: fan-out, schemas, trees of runs, roles, `auto`, and engines from config.

mod auto;
mod custom;
mod fan_out;
mod limits;
mod roles;
mod schemas;
mod trees;

use serde_json::Value;

use crate::support::World;

/// A stand-in for codex that answers "from codex".
const CODEX: &str = r#"cat >~/codex-prompt
    echo '{"type":"item.completed","item":{"type":"agent_message","text":"from codex"}}'
    echo '{"type":"turn.completed","usage":{"input_tokens":7,"output_tokens":3}}'"#;

/// For a stand-in: `await FILE` waits for a file in claude's own folder, and gives up in the end.
const AWAIT: &str =
    r#"await() { n=0; until [ -e ~/.claude/$1 ]; do n=$((n + 1)); [ $n -lt 1600 ] || exit 9; sleep 0.05; done; }"#;

/// The arguments that a launch would have, with spaces between them.
fn argv(world: &World, line: &str) -> String {
    let plan = world.run(&format!("dry-run {line}")).ok();
    plan["argv"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn nothing_ran(world: &World) -> bool {
    world.run("runs").ok()["runs"].as_array().unwrap().is_empty()
}

/// A world whose claude runs `levels[N]` when its prompt has `levelN`, and otherwise answers "leaf". No level may
/// ask for itself or an earlier one, so the recursion ends whatever the limits do. `nest ARGS` answers with what
/// `delegate --json ARGS` printed.
fn nesting(levels: &[&str]) -> World {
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
fn inner(run: &Value) -> Value {
    serde_json::from_str(run["assistantText"].as_str().unwrap_or_default()).unwrap_or_else(|_| panic!("{run}"))
}
