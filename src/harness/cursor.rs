//! Cursor's agent CLI. Built from its documentation, and not verified against the real binary.

use serde_json::value::RawValue;

use super::prelude::*;

pub static ADAPTER: Adapter = Adapter {
    name: "cursor",
    title: "Cursor Agent",
    binary: "agent",
    install: "see https://cursor.com/cli",
    verified: None,
    transport: Transport::Stdin,
    efforts: Efforts::ByModel,
    features: &[SafeMode],
    // Its hooks fire in print mode, with no switch to stop them, and it imports those written for claude.
    withheld: &[".cursor", ".claude"],
    nesting_variables: &["CURSOR_AGENT"],
    facts: Facts {
        help: &["--help"],
        overriding_keys: &["CURSOR_API_KEY"],
        skills: Some(SkillDirs { user: |host| host.home.join(".cursor/skills"), project: ".cursor/skills" }),
        listing: Some(Listing { args: &["models"], stdin: "", parse: models }),
    },
    configure: super::configure::<Cursor>,
    decoder: super::decoder::<Stream>,
};

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Cursor {
    argv_prefix: Vec<String>,
    reasoning_effort_models: BTreeMap<String, String>,
}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    let ids = listing.lines().filter_map(|line| Some(line.split_once(" - ")?.0.trim())).filter(|id| !id.contains(' '));
    Some(ids.map(ModelInfo::named).collect::<Vec<_>>()).filter(|models| !models.is_empty())
}

impl Harness for Cursor {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::default();
        run.path("--workspace", job.workspace)
            .args(&["-p", "--trust"])
            .args(if job.read_only { &["--mode", "ask"] } else { &["--force", "--approve-mcps"] })
            .args_if(job.sandbox.is_ours(), &["--sandbox", "disabled"])
            .option("--model", job.model)
            .args(&["--output-format", if job.plain_output { "text" } else { "stream-json" }]);
        Ok(run)
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        Some(vec!["--resume".into()])
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        let xdg = host.var("XDG_CONFIG_HOME").map(|config| PathBuf::from(config).join("cursor"));
        [host.dir("CURSOR_CONFIG_DIR", ".cursor")].into_iter().chain(xdg).collect()
    }

    fn command_prefix(&self, _: bool) -> Option<(&'static str, Vec<String>)> {
        (!self.argv_prefix.is_empty()).then(|| ("argvPrefix", self.argv_prefix.clone()))
    }

    fn model_for_effort(&self, effort: &str) -> Option<&str> {
        self.reasoning_effort_models.get(effort).map(String::as_str)
    }
}

#[derive(Default)]
struct Stream {
    spoke: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    subtype: String,
    call_id: Lenient<String>,
    session_id: Option<String>,
    message: Lenient<Message>,
    /// One key, such as `readToolCall`.
    tool_call: BTreeMap<String, Box<RawValue>>,
    is_error: Option<bool>,
    result: Option<String>,
    usage: Lenient<Tokens>,
}

#[derive(Default, Deserialize)]
struct Message {
    content: Vec<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    args: Lenient<ToolInput>,
    /// One key: `success`, `rejected` or a kind of failure.
    result: BTreeMap<String, Output>,
}

fn tool_event(line: &Line) -> Option<Event> {
    let (tool, call) = line.tool_call.iter().find_map(|(key, call)| Some((key.strip_suffix("ToolCall")?, call)))?;
    let call: Call = parse(call.get()).unwrap_or_default();
    if line.subtype == "started" {
        return Some(call.args.call(&line.call_id, tool));
    }
    let status = match call.result.keys().next().map(String::as_str) {
        Some("rejected") => ToolStatus::Denied,
        _ if call.result.is_empty() || call.result.contains_key("success") => ToolStatus::Succeeded,
        _ => ToolStatus::Failed,
    };
    Some(wire::tool_result(&line.call_id, tool, status, call.result.into_values().next().unwrap_or_default()))
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        let kind = wire::kind(text)?;
        let line: Line = parse(text)?;
        Ok(match kind.as_str() {
            "system" => line.session_id.map(Event::session).into_iter().collect(),
            "user" | "thinking" => vec![],
            "assistant" => {
                self.spoke = true;
                wire::text_of(&line.message.content).into_iter().collect()
            }
            "tool_call" => tool_event(&line).into_iter().collect(),
            "result" if line.is_error == Some(true) => {
                vec![Event::turn_failed(Fault::new(line.result.as_deref().unwrap_or("the turn failed"), None))]
            }
            "result" => {
                // `result` runs every message together, preambles included, so it is only the last resort.
                let answer = line.result.filter(|_| !self.spoke).map(Event::text);
                answer.into_iter().chain([Event::total_usage(line.usage.usage(None)), Event::TURN_COMPLETED]).collect()
            }
            _ => return Err(Unrecognised),
        })
    }
}
