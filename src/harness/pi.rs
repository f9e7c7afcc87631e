//! Pi, whose event stream omp shares.

use super::prelude::*;

pub static ADAPTER: Adapter = Adapter {
    name: "pi",
    title: "Pi",
    binary: "pi",
    shared_name: Some("pi"),
    install: "npm install -g @earendil-works/pi-coding-agent",
    verified: Some("1.11.0"),
    transport: Transport::Stdin,
    efforts: Efforts::Levels(&["off", "minimal", "low", "medium", "high", "xhigh", "max"], "pi-thinking-flag"),
    features: &[SafeMode, Sessions, ToolList, SafeSlashCommands, LiveTokens, LiveCost],
    withheld: &[],
    nesting_variables: &[],
    facts: Facts {
        help: &["--help"],
        overriding_keys: &[],
        skills: Some(SkillDirs { user: |host| agent_dir(host).join("skills"), project: ".pi/skills" }),
        listing: Some(Listing { args: &["--list-models"], stdin: "", parse: models }),
    },
    configure: super::configure::<Pi>,
    decoder: super::decoder::<Stream>,
};

/// Both speak to many vendors, whose subscriptions they can log in to.
pub(super) const SIGNS: Signs = Signs {
    usage_limit: &["quota reached", "spend cap"],
    auth: &["credentials may have expired", "no models available", "oauth refresh failed", "use /login"],
};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Pi {}

fn agent_dir(host: &Host) -> PathBuf {
    host.dir("PI_CODING_AGENT_DIR", ".pi/agent")
}

fn tool_name(tool: Tool) -> &'static str {
    match tool {
        Tool::Read => "read",
        Tool::Grep => "grep",
        Tool::Glob => "find,ls",
        Tool::Bash => "bash",
        Tool::Edit => "edit",
        Tool::Write => "write",
        Tool::WebFetch | Tool::WebSearch => "",
    }
}

/// Otherwise the repository's own settings choose where sessions are written.
fn session_dir(job: &Job) -> Option<PathBuf> {
    (job.keep_session && (job.sandbox.is_ours() || job.read_only))
        .then(|| agent_dir(job.host).join("sessions/delegate"))
}

fn opening(job: &Job, flag: &str) -> Vec<String> {
    let dir = session_dir(job).into_iter().flat_map(|dir| ["--session-dir".into(), dir.to_string_lossy().into()]);
    dir.chain([flag.into()]).collect()
}

impl Invocation {
    /// Over RPC, a slash command that needs no model would never be seen to end.
    pub(super) fn in_mode_for(job: &Job) -> Self {
        match (job.plain_output, job.is_command) {
            (true, _) => Self::new(&["-p"]),
            (_, true) => Self::new(&["-p", "--mode", "json"]),
            _ => Self { protocol: Some(Protocol::Pi), ..Self::new(&["--mode", "rpc"]) },
        }
    }

    /// The flags that pi and omp share for holding a run to some tools.
    pub(super) fn tools(&mut self, list: Option<String>) -> &mut Self {
        match list.as_deref() {
            Some("") => self.args(&["--no-tools"]),
            list => self.option("--tools", list),
        }
    }
}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    let mut rows = listing.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    if rows.find(|row| row.starts_with(&["provider", "model"])).is_none() {
        return listing.contains("No models").then(Vec::new);
    }
    let model = |row: Vec<&str>| match row.as_slice() {
        [provider, model, _, _, thinking, ..] => {
            Some(ModelInfo { id: format!("{provider}/{model}"), reasoning_efforts: (*thinking == "no").then(Vec::new) })
        }
        _ => None,
    };
    Some(rows.filter_map(model).collect())
}

impl Harness for Pi {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::in_mode_for(job);
        run.option("--model", job.model).option("--thinking", job.effort);
        run.args_if(!job.keep_session, &["--no-session"])
            .session(job, &["--session"])
            .tools(job.tool_list(&Tool::READING, tool_name));
        if let Some(dir) = session_dir(job) {
            run.path("--session-dir", &dir);
        }
        // `--no-approve` leaves out the repository's extensions. The user's stay, as one may bring their provider.
        run.args_if(job.read_only, &["--no-mcp", "--no-skills", "--no-prompt-templates", "--no-approve"]);
        Ok(run)
    }

    fn interactive_resume(&self, job: &Job) -> Option<Vec<String>> {
        Some(opening(job, "--session"))
    }

    fn interactive_resume_in(&self, job: &Job, _: &Path) -> Option<Vec<String>> {
        Some(opening(job, "--fork"))
    }

    fn needs(&self, host: &Host) -> Needs {
        let settings =
            host.read_settings(&agent_dir(host).join("settings.json")).and_then(|it| it.parse::<Value>().ok());
        let chosen = settings.as_ref().and_then(|settings| settings["shellPath"].as_str());
        let is_hooked = chosen.is_none_or(|shell| shell.ends_with("bash") || shell.ends_with("zsh"));
        let shell = if is_hooked { ShellUse::Plain } else { ShellUse::Unknown };
        Needs { shell, key_prefixes: super::MODEL_VENDORS, ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        vec![agent_dir(host)]
    }
}

/// The events of pi and omp that say nothing of the outcome.
const BOOKKEEPING: &[&str] = &[
    "advisor_cost_changed",
    "advisor_yielded",
    "auto_compaction_end",
    "auto_retry_end",
    "bash_execution_update",
    "compaction_end",
    "config_warnings_changed",
    "entry_appended",
    "goal_updated",
    "irc_message",
    "message_start",
    "message_update",
    "model_changed",
    "notice",
    "queue_update",
    "retry_fallback_applied",
    "retry_fallback_succeeded",
    "session_info_changed",
    "summarization_retry_attempt_start",
    "summarization_retry_finished",
    "summarization_retry_scheduled",
    "thinking_level_changed",
    "todo_auto_clear",
    "todo_reminder",
    "tool_execution_update",
    "tool_stream_update",
    "ttsr_triggered",
    "turn_end",
];

#[derive(Default)]
pub(super) struct Stream {
    /// Why the latest message failed. pi exits 0 all the same.
    fault: Option<Fault>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    id: Lenient<Option<String>>,
    message: Message,
    tool_name: String,
    tool_call_id: Lenient<String>,
    result: Output,
    args: Lenient<ToolInput>,
    is_error: Option<bool>,
    error_message: String,
    delay_ms: Option<f64>,
    will_retry: Option<bool>,
    is_terminal: Option<bool>,
    aborted: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    role: String,
    content: Lenient<Vec<Block>>,
    stop_reason: Option<String>,
    error_message: Option<String>,
    error_status: Option<u16>,
    provider: Option<String>,
    model: Option<String>,
    /// The model that served, where a router chose it.
    response_model: Option<String>,
    usage: Lenient<Option<MessageUsage>>,
    details: Lenient<Details>,
}

/// Of a tool's result.
#[derive(Default, Deserialize)]
struct Details {
    /// That of the sub-agents that it ran.
    usage: Option<MessageUsage>,
}

#[derive(Deserialize)]
struct MessageUsage {
    #[serde(flatten)]
    tokens: Tokens,
    cost: Option<Cost>,
}

impl MessageUsage {
    fn event(self) -> Event {
        // Zero is what it prints for a model whose price it does not know.
        Event::step_usage(self.tokens.usage(self.cost.and_then(|cost| cost.total).filter(|&cost| cost > 0.0)))
    }
}

#[derive(Deserialize)]
struct Cost {
    total: Option<f64>,
}

impl Stream {
    fn message(&mut self, message: Message) -> Vec<Event> {
        self.fault = match message.stop_reason.as_deref() {
            Some("error") => Some(
                SIGNS.fault(message.error_message.as_deref().unwrap_or("the request failed"), message.error_status),
            ),
            Some(reason @ ("aborted" | "length")) => Some(Fault::stopped_early(reason)),
            _ => None,
        };
        let model = message.response_model.or(message.model).filter(|_| self.fault.is_none());
        let model = message.provider.zip(model).map(|(provider, model)| Event::model(format!("{provider}/{model}")));
        let (text, usage) =
            (wire::text_of(&message.content).map(Event::text), message.usage.0.map(MessageUsage::event));
        [model, text, usage, self.fault.clone().map(Event::Error)].into_iter().flatten().collect()
    }

    fn end(&self) -> Event {
        Event::TurnEnd { fault: self.fault.clone() }
    }
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        let line = || parse::<Line>(text);
        Ok(match wire::kind(text)?.as_str() {
            "session" => line()?.id.0.map(Event::session).into_iter().collect(),
            "agent_start" | "turn_start" | "compaction_start" | "auto_compaction_start" => vec![Event::TurnStart],
            "message_end" => match line()?.message {
                message if message.role == "assistant" => self.message(message),
                Message { role, usage, details, .. } if role == "toolResult" => {
                    usage.0.or(details.0.usage).map(MessageUsage::event).into_iter().collect()
                }
                _ => vec![],
            },
            "tool_execution_start" => line().map(|line| vec![line.args.call(&line.tool_call_id, &line.tool_name)])?,
            "tool_execution_end" => {
                let Line { tool_call_id, tool_name, is_error, result, .. } = line()?;
                vec![wire::tool_result(&tool_call_id, &tool_name, ToolStatus::from_error_flag(is_error), result)]
            }
            "auto_retry_start" => {
                let Line { error_message, delay_ms, .. } = line()?;
                vec![Event::TurnStart, Event::Retry(SIGNS.fault(&error_message, None).retried_in(delay_ms))]
            }
            "agent_end" => match line()? {
                Line { will_retry: Some(true), .. } | Line { is_terminal: Some(false), .. } => vec![],
                _ => vec![self.end()],
            },
            "agent_settled" if line()?.aborted == Some(true) => {
                vec![Event::turn_failed(Fault::stopped_early("aborted"))]
            }
            "agent_settled" => vec![self.end()],
            kind if BOOKKEEPING.contains(&kind) => vec![],
            _ => return Err(Unrecognised),
        })
    }

    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        SIGNS.fault_in_log(stderr)
    }
}
