//! Each tool's arguments, and the command that it stands for. What a client sends is only ever a value, never a flag.

use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{Tool, ToolAnnotations};
use rmcp::service::RequestContext;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Server;
use crate::error::{Code, Context, Error, Result};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct About {
    /// A run's alias, such as codex-3, or its id.
    #[serde(alias = "alias")]
    handle: String,
    /// The workspace that the run is in, if not the server's.
    cwd: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// A run's alias or id.
    #[serde(alias = "alias")]
    handle: Option<String>,
    /// Several runs.
    #[serde(default)]
    handles: Vec<String>,
    /// All the runs of this group.
    group: Option<String>,
    /// Return when the first has ended.
    #[serde(default)]
    any: bool,
    /// Seconds. The server's own limit applies too.
    timeout: Option<u64>,
    cwd: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resume {
    #[serde(alias = "alias")]
    handle: String,
    /// What to do next. By default, it carries on.
    prompt: Option<String>,
    /// Hand the task to this engine instead.
    engine: Option<String>,
    model: Option<String>,
    /// A shell command that must pass afterwards.
    verify: Option<String>,
    /// Seconds after which the run is ended.
    timeout: Option<u64>,
    /// Repeating a call with the same key starts nothing new.
    key: Option<String>,
    /// Return at once.
    #[serde(default)]
    detach: bool,
    cwd: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Diff {
    #[serde(alias = "alias")]
    handle: String,
    /// The files and their line counts, with no patch.
    #[serde(default)]
    stat: bool,
    cwd: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Apply {
    #[serde(alias = "alias")]
    handle: String,
    /// Say what would happen, and change nothing.
    #[serde(default)]
    check: bool,
    /// Write conflict markers instead of refusing.
    #[serde(default)]
    conflicts: bool,
    /// Only these files and folders.
    paths: Option<Vec<String>>,
    cwd: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Runs {
    /// Only those that have not ended.
    #[serde(default)]
    active: bool,
    group: Option<String>,
    limit: Option<u64>,
    cwd: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Engines {}

pub fn list() -> Vec<Tool> {
    fn schema<T: JsonSchema>() -> Value {
        schemars::schema_for!(T).to_value()
    }
    let tools = [
        (
            "run",
            false,
            crate::config::schema::input(),
            "Give a task to a coding agent. mode: safe reviews a read-only copy of the working tree, work edits, call answers from an empty folder. engine: auto, a name from `engines`, or several with commas.",
        ),
        (
            "wait",
            true,
            schema::<Wait>(),
            "Wait a while for runs to end, and get their answers. Call it again if they are still running.",
        ),
        ("result", true, schema::<About>(), "Get a run's status and its answer so far, without waiting."),
        (
            "resume",
            false,
            schema::<Resume>(),
            "Go on from an ended run, in its workspace and session, or hand it to another engine.",
        ),
        ("cancel", false, schema::<About>(), "Stop a run and everything that it started. Its work so far is kept."),
        ("diff", true, schema::<Diff>(), "Get what a work run changed, as a patch."),
        (
            "apply",
            false,
            schema::<Apply>(),
            "Merge a work run's changes into the working tree. A conflict changes nothing. It never stages or commits.",
        ),
        ("runs", true, schema::<Runs>(), "List the workspace's runs, newest first."),
        ("engines", true, schema::<Engines>(), "List the engines and model aliases, and which are installed."),
    ];
    let tool = |(name, read_only, schema, description): (&'static str, bool, Value, &'static str)| {
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        schema.retain(|keyword, _| !["$schema", "title", "description"].contains(&keyword.as_str()));
        // Model APIs refuse a property with such a name.
        schema
            .entry("properties")
            .or_insert_with(|| serde_json::json!({}))
            .as_object_mut()
            .map(|properties| properties.remove("$schema"));
        Tool::new(name, description, schema).with_annotations(ToolAnnotations::new().read_only(read_only))
    };
    tools.map(tool).into()
}

/// A command line under construction.
struct Words(Vec<String>);

impl Words {
    fn new(first: &[&str], cwd: Option<&String>) -> Self {
        Self(first.iter().map(|&word| word.to_owned()).collect()).option("--cwd", cwd)
    }

    fn flag(mut self, name: &str, is_set: bool) -> Self {
        self.0.extend(is_set.then(|| name.to_owned()));
        self
    }

    fn option(mut self, name: &str, value: Option<impl std::fmt::Display>) -> Self {
        self.0.extend(value.map(|value| format!("{name}={value}")));
        self
    }

    fn handles(mut self, handles: impl IntoIterator<Item = String>) -> Result<Self> {
        for handle in handles {
            if handle.starts_with('-') {
                return Err(Error::new(Code::UnknownHandle, format!("no run is named {handle:?}")));
            }
            self.0.push(handle);
        }
        Ok(self)
    }
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments).context(Code::InvalidInputJson, "wrong arguments")
}

impl Server {
    pub(super) async fn call(
        &self,
        tool: &str,
        mut arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<Value> {
        let words = match tool {
            "run" => {
                let (detach, cwd) = (arguments["detach"] == true, arguments["cwd"].as_str().map(str::to_owned));
                let words = Words::new(&["run", "--input-json=-"], cwd.as_ref()).0;
                if arguments["pure"] == true {
                    return self.attend_unrecorded(&words, &arguments.to_string(), context).await;
                }
                // Any other value is left for the command to refuse.
                if arguments["detach"].is_null() || arguments["detach"] == false {
                    arguments["detach"] = true.into();
                }
                let launched = self.delegate(&words, &arguments.to_string()).await?;
                return self.follow(launched, detach, cwd, context).await;
            }
            "resume" => {
                let Resume { handle, prompt, engine, model, verify, timeout, key, detach, cwd } = parse(arguments)?;
                let words = Words::new(&["resume", "--detach"], cwd.as_ref())
                    .handles([handle])?
                    .flag("--prompt-file=-", prompt.is_some());
                let words = words
                    .option("--engine", engine)
                    .option("--model", model)
                    .option("--verify", verify)
                    .option("--timeout", timeout)
                    .option("--key", key);
                let launched = self.delegate(&words.0, prompt.as_deref().unwrap_or_default()).await?;
                return self.follow(launched, detach, cwd, context).await;
            }
            "wait" => {
                let Wait { handle, handles, group, any, timeout, cwd } = parse(arguments)?;
                let target = Words::new(&[], cwd.as_ref())
                    .option("--group", group)
                    .flag("--any", any)
                    .handles(handle.into_iter().chain(handles))?;
                return self
                    .attend(&target.0, timeout.map_or(self.patience, Duration::from_secs).min(self.patience), context)
                    .await;
            }
            "result" | "cancel" => {
                let About { handle, cwd } = parse(arguments)?;
                Words::new(&[if tool == "result" { "snapshot" } else { tool }], cwd.as_ref()).handles([handle])?
            }
            "diff" => {
                let Diff { handle, stat, cwd } = parse(arguments)?;
                Words::new(&["diff"], cwd.as_ref()).flag("--stat", stat).handles([handle])?
            }
            "apply" => {
                let Apply { handle, check, conflicts, paths, cwd } = parse(arguments)?;
                if paths.as_ref().is_some_and(Vec::is_empty) {
                    return Err(Error::new(Code::InvalidInputJson, "paths is empty; leave it out to apply everything"));
                }
                let words = Words::new(&["apply"], cwd.as_ref())
                    .flag("--check", check)
                    .flag("--conflicts", conflicts)
                    .handles([handle])?;
                Words([words.0, vec!["--".to_owned()], paths.unwrap_or_default()].concat())
            }
            "runs" => {
                let Runs { active, group, limit, cwd } = parse(arguments)?;
                Words::new(&["runs"], cwd.as_ref())
                    .flag("--active", active)
                    .option("--group", group)
                    .option("--limit", limit)
            }
            "engines" => parse(arguments).map(|Engines {}| Words::new(&["models", "--summary"], None))?,
            _ => return Err(Error::new(Code::UnknownSubcommand, format!("there is no tool named {tool:?}"))),
        };
        self.delegate(&words.0, "").await
    }

    /// Waits for what a launch has started, unless the client asked not to.
    async fn follow(
        &self,
        launched: Value,
        detach: bool,
        cwd: Option<String>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Value> {
        let runs = launched["runs"].as_array().map_or(std::slice::from_ref(&launched), Vec::as_slice);
        let ids: Vec<String> = runs.iter().filter_map(|run| Some(run["runId"].as_str()?.to_owned())).collect();
        if detach || launched["ok"] != true || ids.is_empty() {
            return Ok(launched);
        }
        self.attend(&Words::new(&[], cwd.as_ref()).handles(ids)?.0, self.patience, context).await
    }
}
