//! The pages that are generated from the binary, or run against it.
//! `UPDATE_DOCS=1 cargo test --test cli docs::reference` rewrites the generated ones.

use std::fs;

use serde_json::{Value, json};

use crate::support::{World, blocks, in_project, installed, list, text, versioned, words};

const SCHEMAS: [(&str, &str); 3] = [("config", ""), ("input", "--input"), ("events", "--events")];

fn schema(world: &World, option: &str) -> String {
    world.text(&words(&format!("config schema {option}"))).stdout
}

fn code_block(language: &str, lines: &Value) -> String {
    format!("```{language}\n{}\n```\n\n", list(lines).iter().map(text).collect::<Vec<_>>().join("\n"))
}

fn table<'a>(parameters: impl IntoIterator<Item = &'a Value>) -> String {
    let row = |parameter: &Value| {
        let spelt = [&parameter["short"], &parameter["name"], &parameter["value"]]
            .map(|part| part.as_str().unwrap_or_default())
            .join(" ");
        let default = parameter["default"].as_str().map(|default| format!(" [default: {default}]")).unwrap_or_default();
        format!("| `{}` | {}{default} |\n", spelt.trim().replace('|', r"\|"), text(&parameter["description"]))
    };
    let rows: String = parameters.into_iter().map(row).collect();
    if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|\n{rows}\n") }
}

fn cli_reference(world: &World) -> String {
    let (described, top) = (world.run("describe").ok(), world.run("help --all").ok());
    let is_engine = |command: &&Value| list(&described["engines"]).contains(&command["command"]);
    let (engines, commands): (Vec<&Value>, Vec<&Value>) = list(&described["commands"]).iter().partition(is_engine);
    let (auto, commands) = commands.split_first().unwrap();
    let launch = list(&auto["options"]);

    let mut page = format!(
        "# Command reference\n\n\
         <!-- Generated from the help. To rewrite it: UPDATE_DOCS=1 cargo test --test cli docs::reference -->\n\n\
         ```text\n{}```\n\n## Global options\n\nThese go anywhere before `--`.\n\n{}",
        text(&top["help"]),
        table(
            list(&top["options"]).iter().filter(|option| list(&described["globalOptions"]).contains(&option["name"]))
        )
    );
    page += "## Launching\n\n| Usage | Meaning |\n|---|---|\n";
    for engine in [auto].into_iter().chain(&engines) {
        page += &format!("| `{}` | {} |\n", text(&engine["usage"][0]).replace('|', r"\|"), text(&engine["summary"]));
    }
    page += "\nAn engine may also be one from the config, `ENGINE:MODEL`, or several with commas.\n\n### Launch options\n\n";
    page += &(table(list(&auto["arguments"]).iter().chain(launch)) + &code_block("sh", &auto["examples"]));

    for command in commands {
        let (path, options) = (text(&command["command"]), list(&command["options"]));
        let level = if path.contains(' ') { "###" } else { "##" };
        let launches = launch.iter().all(|option| options.contains(option));
        let also = if launches { " It also takes the [launch options](#launch-options)." } else { "" };
        page += &format!("{level} {path}\n\n{}.{also}\n\n", text(&command["summary"]));
        if list(&command["subcommands"]).is_empty() {
            let usage: Vec<String> = list(&command["usage"]).iter().map(|line| format!("`{}`", text(line))).collect();
            let own = options.iter().filter(|option| !(launches && launch.contains(option)));
            page += &format!("{}\n\n{}", usage.join(" or "), table(list(&command["arguments"]).iter().chain(own)));
            // An example that only repeats the name says nothing more.
            if command["examples"] != json!([format!("delegate {path}")]) {
                page += &code_block("sh", &command["examples"]);
            }
        }
    }
    page.trim_end().to_owned() + "\n"
}

#[test]
fn the_generated_pages_are_current() {
    let world = World::with_agent();
    let schemas = SCHEMAS.map(|(name, option)| (format!("docs/schemas/{name}.schema.json"), schema(&world, option)));
    for (name, current) in schemas.into_iter().chain([("docs/cli.md".to_owned(), cli_reference(&world))]) {
        let path = in_project(&name);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, &current).unwrap();
        }
        let is_current = fs::read_to_string(path).is_ok_and(|kept| kept == current);
        assert!(is_current, "{name} is out of date: run UPDATE_DOCS=1 cargo test --test cli docs::reference");
    }
}

#[test]
fn the_schemas_agree_with_the_binary() {
    let world = World::with_agent();
    let [config, input, events] = SCHEMAS
        .map(|(_, option)| jsonschema::validator_for(&serde_json::from_str(&schema(&world, option)).unwrap()).unwrap());
    for sample in [
        serde_json::from_str(&fs::read_to_string(in_project("config.example.json")).unwrap()).unwrap(),
        json!({"engines": {"mine": {"argv": ["cat"], "defaultModel": "m"}}}),
        json!({"pi": {"models": {"a": {"model": "m", "thinking": "low"}}}}),
        json!({"codex": {"workSandbox": "none"}}),
        json!({"claude": {"profile": "p"}}),
        json!({"limits": {"maxDepth": 0}}),
        json!({"progress": []}),
    ] {
        world.config(&sample);
        assert_eq!(config.is_valid(&sample), world.run("config check").code == 0, "{sample}");
    }
    world.config(&json!({}));
    for sample in [
        json!({"$schema": "x", "engine": "claude", "mode": "work", "prompt": "x", "timeout": 5, "model": null}),
        json!({"engine": "claude", "mode": "work"}),
        json!({"engine": "claude", "mode": "work", "prompt": "x", "timeout": 0}),
        json!({"engine": "claude", "mode": "work", "prompt": "x", "passThrough": true}),
    ] {
        world.write("task.json", sample.to_string());
        assert_eq!(input.is_valid(&sample), world.run("dry-run --input-json ../task.json").code == 0, "{sample}");
    }
    for recording in ["claude/tool", "claude/http429", "claude/http401-final"] {
        world.agent("claude", &format!("echo noise; play {recording}"));
        world.run("claude work x");
        for line in world.run("logs claude").stdout.lines() {
            assert!(events.is_valid(&serde_json::from_str(line).unwrap()), "{line}");
        }
    }
    assert!(!events.is_valid(&json!({"type": "text"})));
}

#[test]
fn the_page_for_agents_and_ci_is_true() {
    let (world, page) = (installed(), fs::read_to_string(in_project("docs/agents-and-ci.md")).unwrap());
    versioned(&world, "claude", "2.1.0", "[ \"$1\" = --help ] || { listen >/dev/null; answer done; }");
    for script in blocks(&page, "sh") {
        world.sh(script);
    }
    assert_eq!(world.read("review.md"), "done\n");
    assert_eq!(blocks(&page, "json"), [world.run("claude saef x").stdout]);
}
