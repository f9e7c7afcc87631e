//! `review` and `fix`.

mod findings;
mod fix;
mod formats;
mod lifetime;
mod scope;

use serde_json::{Value, json};

use crate::support::World;

const GOOD: &str = "echo $(($1 + $2))";
const BAD: &str = "echo $(($1 - $2))";
const REPRO: &str = r#"[ "$(sh add.sh 2 3)" = 5 ]"#;

/// On the branch `feature`, whose one commit breaks line 2 of `add.sh`. Its claude runs `~/.claude/MODEL.sh`, and answers
/// with `~/.claude/MODEL.json`. Without a model, those are named `claude`.
fn world() -> World {
    let world = World::new();
    world.sh(&format!(
        "printf '%s\\n' '# adds' '{GOOD}' >add.sh; git add .; git commit -qm 'Add add.sh'; git checkout -qb feature
        printf '%s\\n' '# adds' '{BAD}' >add.sh; git commit -qam 'Speed up the sum'"
    ));
    world.agent(
        "claude",
        r#"model=claude; for word; do [ "$last" != --model ] || model=$word; last=$word; done
        printf '%s\n' "$prompt" >>~/.npm/all.prompt
        [ ! -e ~/.claude/$model.sh ] || . ~/.claude/$model.sh
        answer "$(cat ~/.claude/$model.json)""#,
    );
    finds(&world, "claude", []);
    world
}

/// The fault of the [`world`], but for `changes`.
fn finding(changes: Value) -> Value {
    let mut finding = json!({"severity": "high", "file": "add.sh", "line": 2, "quote": BAD,
        "title": "Subtracts the operands", "body": "2 and 3 give -1.", "repro": null});
    finding.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    finding
}

fn finds(world: &World, model: &str, findings: impl IntoIterator<Item = Value>) {
    let answer = json!({"summary": "Read it.", "findings": Vec::from_iter(findings.into_iter().map(finding))});
    world.write(&format!("home/.claude/{model}.json"), answer.to_string());
}

fn does(world: &World, model: &str, script: &str) {
    world.write(&format!("home/.claude/{model}.sh"), script);
}
