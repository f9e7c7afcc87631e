//! Anthropic's Claude Code.

use super::claude_numbers::StreamedAnswer;
use super::prelude::*;
use super::reset;
use super::{Pattern, claude_rules, schemas};

pub static ADAPTER: Adapter = Adapter {
    name: "claude",
    title: "Claude Code",
    binary: "claude",
    shared_name: None,
    install: "npm install -g @anthropic-ai/claude-code",
    verified: Some("2.1.358"),
    transport: Transport::Stdin,
    efforts: Efforts::Levels(&["low", "medium", "high", "xhigh", "max"], "claude-effort-flag"),
    features: &[
        SafeMode, Sessions, CumulativeCost, ToolList, SafeSlashCommands, Pure, LosesInstructions, LiveTokens, LiveCost,
    ],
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

const SIGNS: Signs = Signs {
    usage_limit: &[
        "hour limit reached",
        "out of usage",
        "seat type doesn't include",
        "usage allocation has been disabled",
        "weekly limit reached",
    ],
    auth: &[
        "cloud_credential_error",
        "oauth_org_not_allowed",
        "credentials expired",
        "does not have access to claude",
        "login expired",
        "oauth session expired",
        "organization has disabled",
    ],
};

/// How the variables start that say where its requests go, and as whom. A pure call needs them as much as any other.
const ACCOUNT_VARIABLES: [&str; 18] = [
    "ANTHROPIC_",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_USE_",
    "CLAUDE_CODE_SKIP_",
    "CLAUDE_CODE_OAUTH_",
    "CLAUDE_CODE_CLIENT_",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_",
    "AWS_",
    "AZURE_",
    "CLOUD_ML_REGION",
    "CLOUDSDK_",
    "GOOGLE_",
    "VERTEX_REGION_",
];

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
    let mut events = listing.lines().filter_map(|line| json::from_str::<Value>(line).ok());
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
        if !job.plain_output {
            run.args(&["--input-format", "stream-json", "--output-format", "stream-json"]);
            run.args(&["--verbose", "--replay-user-messages"]);
            run.protocol = Some(Protocol::Claude { is_metered: job.is_metered });
        }
        if job.pure {
            // The user's settings may name their provider. Safe mode turns off their hooks, plugins and memory.
            run.args(&["--safe-mode", "--setting-sources", "user", "--tools", "", "--strict-mcp-config"]);
            let is_needed = |name: &str| ACCOUNT_VARIABLES.iter().any(|start| name.to_uppercase().starts_with(start));
            run.env.extend(job.host.variables().clone().into_iter().filter(|(name, _)| is_needed(name)));
        } else if job.read_only {
            run.args(&["--permission-mode", "dontAsk", "--setting-sources", "user"]);
            let has_whole_shell =
                job.tools.is_none_or(|role| role.has(Tool::Bash) && !claude_rules::needs_dont_ask(job));
            run.args_if(job.handover.is_some() && has_whole_shell, &["--allowedTools", "Bash"]);
        } else if claude_rules::needs_dont_ask(job) {
            // The patterns are granted outright, which no configured mode does.
            if self.work_permission_mode.is_some() {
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
            .args_if(job.schema.is_some() || job.is_metered, &["--include-partial-messages"])
            // A task left in the background would be ended with the run, its result unseen.
            .env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", 1);
        if job.sandbox.is_ours() && !job.pure {
            // Its own cannot start inside ours, and every command would fail.
            run.args(&["--settings", r#"{"sandbox":{"enabled":false}}"#]);
        }
        if job.sandbox.is_ours() {
            // On a Mac it does not go by TMPDIR.
            run.env("CLAUDE_CODE_TMPDIR", job.temp.display());
        }
        if let Some(handover) = job.handover {
            // Our sandbox decides what can be reached. Its own check would refuse a link to the project's dependencies.
            run.args(&["--add-dir", "/"]);
            run.env("CLAUDE_CODE_SHELL", handover.stand_in().display());
        }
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

    fn needs(&self, host: &Host) -> Needs {
        let key_prefixes = &["ANTHROPIC_", "CLAUDE_", "AWS_BEARER_TOKEN_BEDROCK"];
        Needs { shell: ShellUse::Plain, private: vec![host.home.join(".claude.json")], key_prefixes }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        [host.dir("CLAUDE_CONFIG_DIR", ".claude")].into_iter().chain(host.keychains()).collect()
    }
}

#[derive(Default)]
pub(super) struct Stream {
    streamed: StreamedAnswer,
    parts: Parts,
    /// The model's last message, even if a tool call came after it.
    spoken: Parts,
    /// The latest message whose usage was counted, of the agent and of each sub-agent.
    counted: BTreeMap<Option<String>, Option<String>>,
    /// Of the results so far. One process can give several.
    used: Usage,
    /// The failed request that a result is about to report, with codes that the result lacks.
    api_error: Option<Fault>,
    /// The limit under which requests are refused, by its latest event.
    limit: Option<Limit>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct System {
    subtype: String,
    session_id: Option<String>,
    error: Lenient<String>,
    error_status: Option<u16>,
    retry_delay_ms: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Turn {
    message: Message,
    /// Set on the messages of a sub-agent.
    parent_tool_use_id: Option<String>,
    is_api_error_message: Option<bool>,
    api_error_status: Option<u16>,
    /// A code, such as `billing_error`.
    error: Lenient<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Option<String>,
    model: Option<String>,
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
    /// Without that of sub-agents, which the next two have.
    usage: Lenient<Tokens>,
    /// With the earlier turns of a continued session.
    #[serde(rename = "modelUsage")]
    model_usage: Lenient<BTreeMap<String, Tokens>>,
    model_usage_since_last_result: Lenient<Option<BTreeMap<String, Tokens>>>,
    permission_denials: Lenient<Vec<Denial>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: Lenient<String>,
    tool_use_id: Lenient<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LimitEvent {
    rate_limit_info: Lenient<Limit>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    status: String,
    resets_at: Option<f64>,
    /// Requests go through all the same, at a price.
    is_using_overage: Option<bool>,
}

impl Stream {
    fn fault(&self, report: &str, status: Option<u16>, code: &str) -> Fault {
        self.timed(SIGNS.coded_fault(report, status, code))
    }

    /// The limit's own event has the time of reset to the second, and a message only to the minute.
    fn timed(&self, fault: Fault) -> Fault {
        let announced = || reset::from_epoch(self.limit.as_ref()?.resets_at? as i64);
        Fault { resets_at: None, ..fault }.or_resets_at(|| announced().or(fault.resets_at))
    }

    fn retry(&self, system: &System) -> Event {
        let status = system.error_status.map(|status| format!(" with HTTP {status}")).unwrap_or_default();
        let report = format!("the request failed{status} ({})", system.error.replace('_', " "));
        Event::Retry(self.fault(&report, system.error_status, &system.error).retried_in(system.retry_delay_ms))
    }

    fn assistant(&mut self, turn: Turn) -> Vec<Event> {
        let Message { id, model, content, usage } = turn.message;
        let (text, is_main) = (wire::text_of(&content), turn.parent_tool_use_id.is_none());
        if turn.is_api_error_message == Some(true) || !turn.error.is_empty() {
            let fault = self.fault(text.as_deref().unwrap_or(&turn.error), turn.api_error_status, &turn.error);
            self.api_error = is_main.then(|| fault.clone());
            return vec![Event::Error(fault)];
        }
        let mut events = Vec::new();
        if is_main {
            self.api_error = None;
            if model.as_deref() != Some("<synthetic>") {
                events.extend(model.map(Event::model));
                if let Some(text) = &text {
                    self.spoken.add(id.as_deref(), text.clone());
                }
            }
            events.extend(text.map(|text| self.parts.add(id.as_deref(), text)));
        }
        for block in content.iter().filter(|block| block.r#type == "tool_use") {
            self.parts.end();
            events.push(block.input.call(&block.id, block.name.as_deref().unwrap_or("tool")));
        }
        // Each block of a message arrives as an event of its own, with the message's usage repeated.
        if self.counted.insert(turn.parent_tool_use_id, id.clone()).flatten() != id {
            events.extend(usage.0.map(|tokens| Event::step_usage(tokens.usage(None))));
        }
        events
    }

    fn user(&mut self, turn: Turn) -> Vec<Event> {
        let asks_to_go_on = |text: String| text.starts_with("Output token limit hit. Resume");
        if turn.parent_tool_use_id.is_none() && wire::text_of(&turn.message.content).is_some_and(asks_to_go_on) {
            self.parts.cut_off();
            self.spoken.cut_off();
        }
        let result =
            |block: Block| wire::tool_result(&block.id, "", ToolStatus::from_error_flag(block.is_error), block.content);
        turn.message.content.0.into_iter().filter(|block| block.r#type == "tool_result").map(result).collect()
    }

    fn usage(&mut self, outcome: &Outcome) -> Usage {
        let of =
            |models: &BTreeMap<String, Tokens>| models.values().map(|tokens| tokens.usage(None)).reduce(Usage::plus);
        let with_main = self.used.plus(outcome.usage.usage(None));
        self.used = match &*outcome.model_usage_since_last_result {
            Some(models) => of(models).map_or(with_main, |usage| self.used.plus(usage)),
            None => of(&outcome.model_usage).unwrap_or(with_main),
        };
        // A result that comes after the work can give a cost of zero.
        self.used.cost_usd = outcome.total_cost_usd.into_iter().chain(with_main.cost_usd).reduce(f64::max);
        self.used
    }

    fn outcome(&mut self, outcome: Outcome) -> Vec<Event> {
        let denied = |denial: &Denial| {
            wire::tool_result(&denial.tool_use_id, &denial.tool_name, ToolStatus::Denied, Output::default())
        };
        let mut events: Vec<Event> = outcome.permission_denials.iter().map(denied).collect();
        events.push(Event::total_usage(self.usage(&outcome)));
        let (status, error_subtype) =
            (outcome.api_error_status, outcome.subtype.filter(|kind| kind.starts_with("error")));
        if outcome.is_error != Some(true) && error_subtype.is_none() {
            let structured = outcome.structured_output.map(|value| Event::text(value.to_string()));
            events.extend(structured.or_else(|| self.parts.closing(outcome.result?)));
            events.push(Event::TURN_COMPLETED);
            return events;
        }
        let fault = if let Some(fault) = self.api_error.take_if(|fault| fault.class != FaultClass::Other) {
            self.timed(fault)
        } else if let Some(bound) = error_subtype.as_deref().and_then(|kind| kind.strip_prefix("error_max_")) {
            // The bound is one of the run's, and `result` is the agent's own text.
            let reached = || format!("it reached its maximum of {}", bound.replace('_', " "));
            Fault::of_class(FaultClass::Other, &outcome.errors.first().cloned().unwrap_or_else(reached))
        } else if !outcome.errors.is_empty() {
            self.fault(&outcome.errors.join("; "), status, "")
        } else if status.is_none() && error_subtype.is_none() && !outcome.permission_denials.is_empty() {
            // `result` is then the agent's own text, which must not be read as a cause.
            Fault::new("its permission mode refused tool calls that the task needed", None)
        } else {
            let unexplained = || format!("the turn failed ({})", error_subtype.as_deref().unwrap_or("no reason given"));
            let code = if self.limit.is_some() { "rate_limit" } else { "" };
            // Where it has no reason to give, `result` repeats the agent's words, which must not be read as one.
            let reason = outcome.result.filter(|text| !self.spoken.has(text));
            let reason = reason.or(self.api_error.take().map(|fault| fault.message));
            self.fault(&reason.unwrap_or_else(unexplained), status, code)
        };
        self.api_error = None;
        events.push(Event::turn_failed(fault));
        events
    }
}

impl Decoder for Stream {
    fn line(&mut self, line: &str) -> Decoded {
        Ok(match wire::kind(line)?.as_str() {
            "system" => {
                let system: System = parse(line)?;
                match system.subtype.as_str() {
                    "init" => system.session_id.map(Event::session).into_iter().chain([Event::TurnStart]).collect(),
                    "api_retry" => vec![self.retry(&system)],
                    _ => vec![],
                }
            }
            "assistant" => self.assistant(parse(line)?),
            "user" => self.user(parse(line)?),
            "result" => {
                let events = self.outcome(parse(line)?);
                self.streamed.restore(events)
            }
            "rate_limit_event" => {
                let limit = parse::<LimitEvent>(line)?.rate_limit_info.0;
                self.limit = (limit.status == "rejected" && limit.is_using_overage != Some(true)).then_some(limit);
                vec![]
            }
            "stream_event" => self.streamed.gather(line),
            "tool_progress" | "tool_use_summary" | "auth_status" => vec![],
            _ => return Err(Unrecognised),
        })
    }

    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        SIGNS.fault_in_log(stderr)
    }
}
