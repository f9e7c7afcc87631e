//! What a review prints.

use serde_json::{Value, json};

use super::{BAD, finds, world};
use crate::support::{World, assert_contains, assert_fields};

/// By the OASIS SARIF Technical Committee, unchanged. Copyright OASIS Open 2020.
const SARIF_SCHEMA: &str = include_str!("sarif-schema-2.1.0.json");
const TOKEN: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";

fn hostile() -> World {
    let world = world();
    let text = format!("100%0A\n::stop-commands::x\r::error::y\n  ::add-mask::z ##[error]w \x1b]0;t\x07 {{0}} {TOKEN}");
    let markup = "```\n![i](https://example.invalid/i) <img> @someone `a<b`";
    world.write("repo/a b,c:é.sh", format!("{BAD}\n"));
    let odd =
        json!({"file": "a b,c:é.sh", "title": text, "body": format!("{text}\n{markup}"), "repro": "true\n::error::r"});
    finds(&world, "claude", [odd, json!({"severity": "low"}), json!({"file": text, "quote": text, "title": "Adrift"})]);
    world
}

#[test]
fn a_terminal_gets_the_place_the_code_and_who_found_it() {
    let world = world();
    finds(&world, "claude", [json!({"severity": "low", "quote": "nowhere", "title": "Adrift"}), json!({})]);
    let shown = world.text(&["review"]);
    let first = format!(
        "\n1. high add.sh:2 Subtracts the operands\n   │ {BAD}\n   2 and 3 give -1.\n   found by claude · no repro\n"
    );
    assert_contains(&shown.stdout, &[&format!("{first}\nNot anchored"), "2. low add.sh:2 Adrift"]);
    assert_contains(&shown.stderr, &["review-1: 1 finding (1 high), 1 not anchored", "next: delegate fix review-1"]);
}

#[test]
fn a_findings_text_is_never_a_workflow_command() {
    let world = hostile();
    for (options, commands) in [
        (&[][..], 0),
        (&["--json"], 0),
        (&["--format=markdown"], 0),
        (&["--format=sarif"], 0),
        (&["--format=github"], 3),
    ] {
        let shown = world.text(&[&["review"], options].concat());
        let all = format!("{}{}", shown.stdout, shown.stderr);
        assert_eq!(
            all.split(['\n', '\r']).filter(|line| line.trim_start().starts_with("::")).count(),
            commands,
            "{all}"
        );
        assert!(!all.contains("##[") && !all.contains('\x1b') && !all.contains(&TOKEN[4..]), "{all}");
    }
}

#[test]
fn annotations_and_markdown_keep_text_as_text() {
    let world = hostile();
    let annotations = world.text(&["review", "--format=github"]).stdout;
    assert!(annotations.starts_with("::error file=a b%2Cc%3Aé.sh,line=1,title=high%3A 100%250A "), "{annotations}");
    let markdown = world.text(&["review", "--format=markdown"]).stdout;
    assert_contains(
        &markdown,
        &[r"!\[i\](https:&#8203;//example.invalid/i) &lt;img> @&#8203;someone `a<b`", r"> \`\`\`"],
    );
}

#[test]
fn sarif_meets_its_schema() {
    // Its pattern for a language has a stray bracket, which a strict parser refuses.
    let (world, schema) = (hostile(), serde_json::from_str(&SARIF_SCHEMA.replace("{2}]?$", "{2}$")).unwrap());
    let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    let sarif = |options: &[&str]| {
        let log: Value = world.text(&[&["review", "--format=sarif"], options].concat()).object();
        assert_eq!(Vec::from_iter(validator.iter_errors(&log).map(|error| error.to_string())), [""; 0]);
        log["runs"][0].clone()
    };
    let run = sarif(&[]);
    assert_fields(&run["results"][1], json!({"ruleId": "low", "level": "note"}));
    assert_eq!(
        run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "a%20b%2Cc%3A%C3%A9.sh"
    );
    assert_eq!(sarif(&["--staged"])["results"], json!([]));
    assert_eq!(sarif(&["--engine=claude:absent"])["invocations"][0]["executionSuccessful"], false);
}
