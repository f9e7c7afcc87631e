//! Oh My Pi, a fork of pi with the same event stream.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Adapter, Efforts, Feature, Harness, Invocation, Job, Transport, pi};
use crate::error::Result;
use crate::host::Host;

pub static ADAPTER: Adapter = Adapter {
    name: "omp",
    title: "Oh My Pi",
    binary: "omp",
    install: "bun install -g @oh-my-pi/pi-coding-agent",
    transport: Transport::Stdin,
    efforts: Efforts::Levels(&["off", "minimal", "low", "medium", "high", "xhigh", "max", "auto"], "pi-thinking-flag"),
    features: &[Feature::SafeMode, Feature::SafeSlashCommands],
    // It takes settings, such as the model, from all of these, and does so before it reads our overlay.
    withheld: &[".omp", ".claude", ".codex", ".cursor", ".gemini", ".opencode", "opencode.json", "opencode.jsonc"],
    nesting_variables: &[],
    configure: super::configure::<Omp>,
    decoder: super::decoder::<pi::Stream>,
};

/// The sources through which a repository's own tools and commands would be loaded.
const DISCOVERY_PROVIDERS: [&str; 6] = ["native", "agents", "claude", "codex", "claude-plugins", "omp-plugins"];

#[derive(Deserialize, Serialize)]
struct Omp {}

fn config_dir(host: &Host) -> PathBuf {
    host.home.join(host.var("PI_CONFIG_DIR").unwrap_or(".omp"))
}

fn agent_dir(host: &Host) -> PathBuf {
    host.var("PI_CODING_AGENT_DIR").map_or_else(|| config_dir(host).join("agent"), |dir| host.expand_home(dir))
}

fn read_only_overlay(host: &Host) -> Value {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Settings {
        disabled_providers: Vec<Value>,
    }
    // The overlay's list replaces the user's, which would turn their disabled providers back on.
    let user = ["config.yml", "config.yaml"].iter().find_map(|name| host.read_settings(&agent_dir(host).join(name)));
    let mut disabled =
        user.and_then(|yaml| serde_yaml_ng::from_str::<Settings>(&yaml).ok()).unwrap_or_default().disabled_providers;
    disabled.extend(DISCOVERY_PROVIDERS.map(Value::from));
    json!({"mcp": {"enableProjectConfig": false}, "disabledProviders": disabled})
}

impl Harness for Omp {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["-p"]);
        run.args_if(!job.plain_output, &["--mode", "json"])
            .args_if(!job.keep_session, &["--no-session"])
            .path("--cwd", job.workspace)
            .option("--model", job.model)
            .option("--thinking", job.effort);
        if job.read_only {
            run.args(&["--tools", "read,grep,glob", "--no-extensions", "--no-skills", "--no-rules", "--no-lsp"])
                .args(&["--approval-mode", "always-ask"])
                .file("--config", job.files.join("overlay.yml"), read_only_overlay(job.host));
            // Its runtime loads `bunfig.toml` and `.env` from the folder that it starts in.
            run.start_in = Some(job.files.to_owned());
        } else {
            run.args(&["--approval-mode", "yolo"]);
        }
        Ok(run)
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        let xdg = ["XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"]
            .into_iter()
            .filter_map(|variable| Some(PathBuf::from(host.var(variable)?).join("omp")))
            // It moves to one of these as soon as it exists, so we must not be the ones to create it.
            .filter(|dir| dir.is_dir());
        [config_dir(host), agent_dir(host)].into_iter().chain(xdg).collect()
    }
}
