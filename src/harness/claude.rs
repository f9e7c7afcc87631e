//! Anthropic's Claude Code.

use super::claude_numbers::StreamedAnswer;
use super::prelude::*;
use super::{Pattern, claude_rules, schemas};

pub static ADAPTER: Adapter = Adapter {
    name: "claude",
    title: "Claude Code",
    binary: "claude",
    install: "npm install -g @anthropic-ai/claude-code",
    verified: Some("2.1.358"),
    transport: Transport::Stdin,
    efforts: Efforts::Levels(&["low", "medium", "high", "xhigh", "max"], "claude-effort-flag"),
    features: &[SafeMode, Sessions, CumulativeCost, ToolList, SafeSlashCommands, Pure],
    withheld: &[],
    nesting_variables: &[
        "CLAUDECODE", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_TMPDIR",
    ],
    facts: Facts {
        help: &["--help"],
        overriding_keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        skills: Some(SkillDirs {
            user: |host| host.dir("CLAUDE_CONFIG_DIR", ".claude").join("skills"),
            project: ".claude/skills",
        }),
        listing: Some(Listing {
            args: &[
                "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
                "--strict-mcp-config",
            ],
            stdin: LIST_MODELS,
            parse: models,
        }),
    },
    configure: super::configure::<Claude>,
    decoder: super::decoder::<Stream>,
};

/// It has no command that lists models, but its answer to this does.
const LIST_MODELS: &str =
    concat!(r#"{"type":"control_request","request_id":"1","request":{"subtype":"initialize"}}"#, "\n");

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Claude {
    work_permission_mode: Option<PermissionMode>,
    no_session_persistence: bool,
    bare: bool,
}

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum PermissionMode {
    Auto,
    AcceptEdits,
    Default,
    DontAsk,
    Plan,
}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    let mut events = listing.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let models = events.find_map(|event| event["response"]["response"]["models"].as_array().cloned())?;
    let none = Value::Array(Vec::new());
    let efforts = |model: &Value| {
        if model["supportsEffort"] == false { none.clone() } else { model["supportedEffortLevels"].clone() }
    };
    Some(models.iter().filter_map(|model| ModelInfo::from_json(&model["value"], &efforts(model))).collect())
}

impl Harness for Claude {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["-p"]);
        run.args_if(!job.plain_output, &["--output-format", "stream-json", "--verbose"]);
        if job.pure {
            run.args(&["--safe-mode", "--setting-sources", "", "--tools", "", "--strict-mcp-config"]);
        } else if job.read_only {
            run.args(&["--permission-mode", "dontAsk", "--setting-sources", "user"]);
        } else if claude_rules::needs_dont_ask(job) {
            if !matches!(self.work_permission_mode, None | Some(PermissionMode::Auto | PermissionMode::AcceptEdits)) {
                return Err(err!(
                    UnsupportedRole,
                    "the role's patterns would allow more than claude.workPermissionMode"
                )
                .hint("Unset that in your config, or give the role whole tools."));
            }
            run.args(&["--permission-mode", "dontAsk"]);
        } else if job.policy.bypass == Bypass::ForThisHarness {
            run.args(&["--permission-mode", "bypassPermissions"]);
        } else if let Some(mode) = self.work_permission_mode {
            run.choice("--permission-mode", mode);
        } else {
            run.args(&["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]);
        }
        // The user's settings hold their login, but also allow rules, so a read-only shell needs a kernel layer.
        let reading: &[Tool] =
            if job.sandbox.is_ours() { &[Tool::Read, Tool::Grep, Tool::Glob, Tool::Bash] } else { &Tool::READING };
        if let Some(tools) = job.tool_list(reading, Tool::name).filter(|_| !job.pure) {
            claude_rules::hold(job, &mut run)?;
            run.args(&["--tools", &tools, "--strict-mcp-config"]);
        }
        run.session(job, &["--resume"])
            .args_if(self.no_session_persistence || !job.keep_session, &["--no-session-persistence"])
            .args_if(self.bare, &["--bare"])
            .option("--model", job.model)
            .option("--effort", job.effort)
            .option("--json-schema", job.schema.map(Value::to_string).as_deref())
            .args_if(job.schema.is_some(), &["--include-partial-messages"])
            // A task left in the background would be ended with the run, its result unseen.
            .env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", 1);
        if job.read_only {
            // Otherwise `@/path` in the prompt sends that file, tools or no tools.
            run.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", 1);
        }
        Ok(run)
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        (!self.no_session_persistence).then(|| vec!["--resume".into()])
    }

    fn interactive_resume_in(&self, job: &Job, _: &Path) -> Option<Vec<String>> {
        self.interactive_resume(job)
    }

    fn native_schema(&self, schema: &Value) -> Option<Value> {
        schemas::as_tool_input(schema)
    }

    fn enforces(&self, tool: Tool, pattern: Pattern) -> bool {
        claude_rules::enforces(tool, pattern)
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        vec![host.dir("CLAUDE_CONFIG_DIR", ".claude")]
    }
}

#[derive(Default)]
struct Stream {
    streamed: StreamedAnswer,
    last_message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct System {
    subtype: String,
    session_id: Option<String>,
    error: Lenient<String>,
    error_status: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Turn {
    message: Message,
    /// Set on the messages of a sub-agent.
    parent_tool_use_id: Option<String>,
    is_api_error_message: Option<bool>,
    api_error_status: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Option<String>,
    content: Lenient<Vec<Block>>,
    usage: Lenient<Option<Tokens>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    /// `success` on most errors too.
    subtype: Option<String>,
    is_error: Option<bool>,
    result: Option<String>,
    structured_output: Option<Box<serde_json::value::RawValue>>,
    api_error_status: Option<u16>,
    total_cost_usd: Option<f64>,
    errors: Lenient<Vec<String>>,
    usage: Lenient<Tokens>,
    permission_denials: Lenient<Vec<Denial>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: Lenient<String>,
    tool_use_id: Lenient<String>,
}

impl Stream {
    fn assistant(&mut self, turn: Turn) -> Vec<Event> {
        let mut events = Vec::new();
        match wire::text_of(&turn.message.content) {
            Some(Event::Text { text }) if turn.is_api_error_message == Some(true) => {
                return vec![Event::Error(Fault::new(&text, turn.api_error_status))];
            }
            text if turn.parent_tool_use_id.is_none() => events.extend(text),
            _ => {}
        }
        for block in turn.message.content.iter().filter(|block| block.r#type == "tool_use") {
            events.push(block.input.call(&block.id, block.name.as_deref().unwrap_or("tool")));
        }
        // Each block of a message arrives as an event of its own, with the message's usage repeated.
        if std::mem::replace(&mut self.last_message, turn.message.id) != self.last_message {
            events.extend(turn.message.usage.0.map(|tokens| Event::step_usage(tokens.usage(None))));
        }
        events
    }
}

fn outcome(outcome: Outcome) -> Vec<Event> {
    let denied = |denial: &Denial| {
        wire::tool_result(&denial.tool_use_id, &denial.tool_name, ToolStatus::Denied, Output::default())
    };
    let mut events: Vec<Event> = outcome.permission_denials.iter().map(denied).collect();
    events.push(Event::total_usage(outcome.usage.usage(outcome.total_cost_usd)));
    let error_subtype = outcome.subtype.filter(|subtype| subtype.starts_with("error"));
    if outcome.is_error != Some(true) && error_subtype.is_none() {
        events.extend(outcome.structured_output.map(|value| value.to_string()).or(outcome.result).map(Event::text));
        events.push(Event::TURN_COMPLETED);
        return events;
    }
    let fault = if !outcome.errors.is_empty() {
        Fault::new(&outcome.errors.join("; "), outcome.api_error_status)
    } else if outcome.api_error_status.is_none() && error_subtype.is_none() && !outcome.permission_denials.is_empty() {
        // `result` is then the agent's own text, which must not be read as a cause.
        Fault::new("its permission mode refused tool calls that the task needed", None)
    } else {
        let message = outcome.result.filter(|text| !text.is_empty()).or(error_subtype);
        Fault::new(message.as_deref().unwrap_or("the turn failed"), outcome.api_error_status)
    };
    events.push(Event::turn_failed(fault));
    events
}

impl Decoder for Stream {
    fn line(&mut self, line: &str) -> Decoded {
        Ok(match wire::kind(line)?.as_str() {
            "system" => {
                let system: System = parse(line)?;
                match system.subtype.as_str() {
                    "init" => system.session_id.map(Event::session).into_iter().chain([Event::TurnStart]).collect(),
                    "api_retry" => {
                        let status = system.error_status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
                        vec![Event::Retry(Fault::new(&format!("{}{status}", *system.error), system.error_status))]
                    }
                    _ => vec![],
                }
            }
            "assistant" => self.assistant(parse(line)?),
            "user" => {
                let blocks = parse::<Turn>(line)?.message.content.0.into_iter();
                let result = |block: Block| {
                    wire::tool_result(&block.id, "", ToolStatus::from_error_flag(block.is_error), block.content)
                };
                blocks.filter(|block| block.r#type == "tool_result").map(result).collect()
            }
            "result" => self.streamed.restore(outcome(parse(line)?)),
            "stream_event" => self.streamed.gather(line),
            "rate_limit_event" | "tool_progress" | "tool_use_summary" | "auth_status" => vec![],
            _ => return Err(Unrecognised),
        })
    }
}
