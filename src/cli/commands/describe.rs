//! `describe` and `agent-help`: the command line, for a program or an agent that is new to it.

use std::fmt::Write;

use clap::ValueEnum;

use super::help::Document;
use crate::cli::help::{Description, Parameter, documented, is_launch};
use crate::cli::prelude::*;
use crate::harness;
use crate::model::{AUTO, Isolation, Mode};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Described<'a> {
    summary: bool,
    version: &'static str,
    engines: Vec<&'a str>,
    modes: &'static [Mode],
    isolation_values: &'static [Isolation],
    global_options: Vec<String>,
    launch_options: Vec<String>,
    recommended_discovery: [&'static str; 3],
    commands: Vec<Listed>,
    profiles: Profiles<'a>,
    workflows: Workflows,
    config_source: String,
    config_resolution: ConfigLayers<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Listed {
    Briefly { command: String, summary: String },
    InFull(Description),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Profiles<'a> {
    default: Option<&'a str>,
    defined_profiles: Vec<String>,
    detect_from: &'a [String],
    env_keys: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Workflows {
    commands: Vec<String>,
    id_format: &'static str,
    registry: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ConfigLayers<'a> {
    source: String,
    effective_config_path: Option<&'a PathBuf>,
    workspace: PathBuf,
    layers: Vec<&'a PathBuf>,
}

fn spelt(option: &Parameter) -> String {
    option.value.as_ref().map_or_else(|| option.name.clone(), |value| format!("{} {value}", option.name))
}

/// Every command, and the global and launch options.
fn catalogue() -> (Vec<Description>, Vec<Parameter>, Vec<Parameter>) {
    let parser = documented();
    let global = parser.get_arguments().filter(|arg| arg.is_global_set()).map(Parameter::of).collect();
    let launch = parser.find_subcommand(AUTO).map(|auto| Description::of(auto, AUTO).options).unwrap_or_default();
    (Description::all(&parser, ""), global, launch)
}

#[derive(Debug, Args)]
pub struct DescribeArgs {
    /// In under 6 KB
    #[arg(long)]
    summary: bool,
    /// All of it, as is the default
    #[arg(long, conflicts_with = "summary")]
    full: bool,
}

pub fn run(app: &App, DescribeArgs { summary, .. }: DescribeArgs) -> Result<Reply> {
    let config = Config::load(&Host::current()?)?;
    let ((mut commands, global, launch), profiles) = (catalogue(), &config.settings.profiles);
    let workflow = commands.iter().find(|described| described.command == "workflow");
    let workflow_commands = workflow.map(|described| described.subcommands.clone());
    commands.retain(|described| !summary || !described.command.contains(' '));
    let list = |described: Description| {
        if summary {
            Listed::Briefly { command: described.command, summary: described.summary }
        } else {
            Listed::InFull(described)
        }
    };
    let env_keys = profiles.variable_names();
    Ok(app.presenter.reply(&Described {
        summary,
        version: env!("CARGO_PKG_VERSION"),
        engines: config.engine_names(),
        modes: Mode::value_variants(),
        isolation_values: Isolation::value_variants(),
        global_options: global.iter().map(|option| option.name.clone()).collect(),
        launch_options: launch.iter().map(|option| option.name.clone()).collect(),
        recommended_discovery: ["delegate agent-help", "delegate --json help COMMAND", "delegate --json doctor"],
        commands: commands.into_iter().map(list).collect(),
        profiles: Profiles {
            default: profiles.default.as_deref(),
            defined_profiles: env_keys.keys().cloned().collect(),
            detect_from: &profiles.detect_from,
            env_keys,
        },
        workflows: Workflows {
            commands: workflow_commands.unwrap_or_default(),
            id_format: "wf_<12 hex>",
            registry: ".delegate/workflows",
        },
        config_source: config.source_name(),
        config_resolution: ConfigLayers {
            source: config.source_name(),
            effective_config_path: config.source.as_ref(),
            workspace: app.source()?.root,
            layers: config.files().collect(),
        },
    }))
}

impl View for Described<'_> {
    fn text(&self, page: &mut Page) {
        page.field("version", self.version)
            .field("engines", self.engines.join(" "))
            .field("config", &self.config_source);
        page.field("global", self.global_options.join(" ")).field("launch", self.launch_options.join(" "));
        for listed in &self.commands {
            let (Listed::Briefly { command, summary } | Listed::InFull(Description { command, summary, .. })) = listed;
            page.block(&format!("{command:<22}{summary}"));
        }
    }
}

pub fn agent_help() -> Document {
    let (commands, global, launch) = catalogue();
    let mut text = format!(
        "delegate --json ENGINE safe|work|call [OPTIONS] -- PROMPT\n\
         ENGINE: auto, {}; ENGINE:MODEL; or several, as A,B.\n\
         safe reviews a read-only copy, work edits, call answers from an empty folder.\n\
         Under --json, stdout is one object. Trust `ok`; the answer is `assistantText`. On failure, read `failureKind`,\n\
         `message` and `nextActions`. Exit codes: 0 success, 2 refused, 3 not installed, 124 a wait ran out, else failed.\n\
         If your shell call may time out, launch with --detach --key KEY, and then repeat `wait ALIAS --timeout 90`.\n",
        harness::names().join(", ")
    );
    for (title, options) in [("Launch options", launch), ("Global options", global)] {
        let _ = writeln!(text, "\n{title}:");
        options.iter().for_each(|option| _ = writeln!(text, "  {}: {}", spelt(option), option.description));
    }
    text += "\nCommands (`delegate --json help COMMAND` has the rest):\n";
    let is_for_agents = |command: &str| !is_launch(command) && !["completions", "man", "watch"].contains(&command);
    for described in
        commands.iter().filter(|described| described.subcommands.is_empty() && is_for_agents(&described.command))
    {
        let usage = described.usage.first().unwrap_or(&described.command).replace(" [OPTIONS]", "");
        let _ = writeln!(text, "  {}: {}", usage.trim_start_matches("delegate "), described.summary);
    }
    Document { text }
}
