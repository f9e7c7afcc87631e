//! Factory's Droid.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::event::{Decoded, Unrecognised};
use super::wire::{self, Tokens, ToolInput, lenient, parse};
use super::{
    Adapter, Decoder, Efforts, Ending, Event, Fault, Feature, Harness, Invocation, Job, ToolStatus, Transport,
};
use crate::error::Result;
use crate::host::Host;

pub static ADAPTER: Adapter = Adapter {
    name: "droid",
    title: "Factory Droid",
    binary: "droid",
    install: "npm install -g @factory/cli",
    transport: Transport::File,
    efforts: Efforts::Levels(
        &["none", "dynamic", "off", "minimal", "low", "medium", "high", "xhigh", "max"],
        "droid-flag",
    ),
    features: &[Feature::SafeMode, Feature::PositionalAlias],
    // Its settings can name a model of their own, at any address, and no switch turns that off.
    withheld: &[".factory"],
    nesting_variables: &[],
    configure: super::configure::<Droid>,
    decoder: super::decoder::<Stream>,
};

#[derive(Deserialize, Serialize)]
struct Droid {}

impl Harness for Droid {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["exec"]);
        run.args_if(!job.plain_output, &["--output-format", "stream-json"]).path("--cwd", job.workspace);
        if job.read_only {
            // Its own read-only level runs any command that the model labels low-risk, so it gets no shell.
            let settings = json!({"hooks": {"hooksDisabled": true}, "mcpPolicy": {"enabled": true, "allowlist": []}});
            run.args(&["--only-tools", "Read,LS,Grep,Glob"]).file(
                "--settings",
                job.files.join("settings.json"),
                settings,
            );
        } else {
            run.args(&["--skip-permissions-unsafe"]);
        }
        run.option("--model", job.model)
            .option("--reasoning-effort", job.effort)
            .path("--file", &job.prompt_file())
            .env("FACTORY_DROID_AUTO_UPDATE_ENABLED", false);
        Ok(run)
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        vec![host.dir("FACTORY_HOME_OVERRIDE", "").join(".factory")]
    }
}

#[derive(Default)]
struct Stream;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    #[serde(rename = "session_id")]
    session_id: Option<String>,
    role: String,
    text: String,
    message: String,
    tool_name: String,
    tool_id: Option<String>,
    is_error: Option<bool>,
    final_text: Option<String>,
    #[serde(deserialize_with = "lenient")]
    parameters: ToolInput,
    #[serde(deserialize_with = "lenient")]
    usage: Tokens,
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        let kind = wire::kind(text)?;
        let line: Line = parse(text)?;
        Ok(match kind.as_str() {
            "system" => line.session_id.map(Event::Session).into_iter().collect(),
            "message" if line.role == "assistant" => vec![Event::Text(line.text)],
            "message" | "reasoning" => vec![],
            "tool_call" => vec![line.parameters.call(&line.tool_name)],
            "tool_result" => {
                vec![Event::ToolResult { tool: line.tool_id, status: ToolStatus::from_error_flag(line.is_error) }]
            }
            "error" => vec![Event::Error(Fault::new(&line.message, None))],
            "completion" => {
                let closing = [Event::TotalUsage(line.usage.usage(None)), Event::End(Ending::Completed)];
                line.final_text.map(Event::Text).into_iter().chain(closing).collect()
            }
            _ => return Err(Unrecognised),
        })
    }

    /// The watchdog of each shell command leaves a `sleep 2` behind.
    fn wind_down(&self) -> Duration {
        Duration::from_secs(2)
    }
}
