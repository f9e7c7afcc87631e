//! Cursor's agent CLI. Built from its documentation, and not verified against the real binary.

use serde_json::value::RawValue;

use super::prelude::*;

pub static ADAPTER: Adapter = Adapter {
    name: "cursor",
    title: "Cursor Agent",
    binary: "cursor-agent",
    shared_name: Some("agent"),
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

const SIGNS: Signs = Signs {
    usage_limit: &["increase your limit", "not included in your weekly usage", "out of usage", "unpaid invoice"],
    auth: &["agent login", "authentication is invalid"],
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

    fn needs(&self, _: &Host) -> Needs {
        Needs { key_prefixes: &["CURSOR_"], ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        // Its login is in one or the other, by the system.
        let login = host.keychains().unwrap_or_else(|| host.dir("XDG_CONFIG_HOME", ".config").join("cursor"));
        vec![host.dir("CURSOR_CONFIG_DIR", ".cursor"), login]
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
    /// A message lasts until the next tool call or retry, and may come in pieces.
    is_speaking: bool,
    /// Every message, run together as in `result`.
    spoken: Parts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    subtype: String,
    call_id: Lenient<String>,
    session_id: Option<String>,
    model: Lenient<Option<String>>,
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
    /// Under `success`, a kind of refusal or a kind of failure.
    result: BTreeMap<String, Output>,
}

const OUTCOMES: [(&str, ToolStatus); 4] = [
    ("success", ToolStatus::Succeeded),
    ("rejected", ToolStatus::Denied),
    ("permissionDenied", ToolStatus::Denied),
    ("writePermissionDenied", ToolStatus::Denied),
];

impl Stream {
    fn result(&self, line: Line) -> Vec<Event> {
        let usage = Event::total_usage(line.usage.usage(None));
        if line.is_error == Some(true) {
            // The agent's own words must not be read as a cause.
            let reason = line.result.filter(|text| !self.spoken.has(text));
            return vec![usage, Event::turn_failed(SIGNS.fault(reason.as_deref().unwrap_or("the turn failed"), None))];
        }
        // `result` runs every message together, preambles included, so it is only the last resort.
        let answer = line.result.filter(|_| !self.spoke).map(Event::text);
        answer.into_iter().chain([usage, Event::TURN_COMPLETED]).collect()
    }
}

fn tool_event(line: &Line) -> Option<Event> {
    let (tool, call) = line.tool_call.iter().find_map(|(key, call)| Some((key.strip_suffix("ToolCall")?, call)))?;
    let call: Call = parse(call.get()).unwrap_or_default();
    if line.subtype == "started" {
        return Some(call.args.call(&line.call_id, tool));
    }
    let mut result = call.result;
    let known = OUTCOMES.into_iter().find_map(|(key, status)| Some((status, result.remove(key)?)));
    let unknown = if result.is_empty() { ToolStatus::Succeeded } else { ToolStatus::Failed };
    let (status, output) = known.unwrap_or_else(|| (unknown, result.into_values().next().unwrap_or_default()));
    Some(wire::tool_result(&line.call_id, tool, status, output))
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        let line = || parse::<Line>(text);
        Ok(match wire::kind(text)?.as_str() {
            "system" => {
                let Line { session_id, model, .. } = line()?;
                session_id.map(Event::session).into_iter().chain(model.0.map(Event::model)).collect()
            }
            // Nobody is there to ask, so it answers its own queries.
            "user" | "thinking" | "connection" | "interaction_query" => vec![],
            "assistant" => {
                let Some(text) = wire::text_of(&line()?.message.content) else { return Ok(vec![]) };
                self.spoke = true;
                self.spoken.cut_off();
                self.spoken.add(None, text.clone());
                let goes_on = std::mem::replace(&mut self.is_speaking, true);
                vec![if goes_on { Event::TextDelta { text } } else { Event::text(text) }]
            }
            "tool_call" => {
                self.is_speaking = false;
                tool_event(&line()?).into_iter().collect()
            }
            "retry" if line()?.subtype == "starting" => {
                self.is_speaking = false;
                vec![Event::Retry(Fault::of_class(FaultClass::Other, "the connection was lost"))]
            }
            "retry" => vec![],
            "result" => self.result(line()?),
            _ => return Err(Unrecognised),
        })
    }

    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        SIGNS.fault_in_log(stderr)
    }
}
