//! Factory's Droid.

use super::prelude::*;

pub static ADAPTER: Adapter = Adapter {
    name: "droid",
    title: "Factory Droid",
    binary: "droid",
    shared_name: Some("droid"),
    install: "npm install -g @factory/cli",
    verified: Some("0.225.2"),
    transport: Transport::Stdin,
    efforts: Efforts::Levels(
        &["none", "dynamic", "off", "minimal", "low", "medium", "high", "xhigh", "max"],
        "droid-flag",
    ),
    features: &[SafeMode, Sessions, CumulativeUsage, ToolList, PositionalAlias, LiveTokens],
    // Its settings can name a model of their own, at any address, and no switch turns that off.
    withheld: &[".factory"],
    nesting_variables: &[],
    facts: Facts {
        help: &["exec", "--help"],
        overriding_keys: &["FACTORY_API_KEY"],
        skills: Some(SkillDirs { user: |host| state_dir(host).join("skills"), project: ".factory/skills" }),
        listing: Some(Listing { args: &["exec", "--help"], stdin: "", parse: models }),
    },
    configure: super::configure::<Droid>,
    decoder: super::decoder::<Stream>,
};

pub(super) const SIGNS: Signs = Signs {
    usage_limit: &["model_usage_exhausted", "enable extra usage", "reload your tokens"],
    auth: &["model_authentication_failed", "factory_api_key"],
};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Droid {}

fn state_dir(host: &Host) -> PathBuf {
    host.dir("FACTORY_HOME_OVERRIDE", "").join(".factory")
}

fn tool_name(tool: Tool) -> &'static str {
    match tool {
        Tool::Read => "Read",
        Tool::Grep => "Grep",
        Tool::Glob => "LS,Glob",
        Tool::Bash => "Execute",
        Tool::Edit => "Edit",
        Tool::Write => "Create",
        Tool::WebFetch => "FetchUrl",
        Tool::WebSearch => "WebSearch",
    }
}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    let section = |title: &str| {
        let rest = listing.split_once(title).unwrap_or_default().1;
        rest.lines().skip(1).take_while(|line| line.starts_with(' '))
    };
    // The details go by a model's label, and the lists by its id.
    let efforts = |label: &str| {
        let details = section("Model details:")
            .find_map(|line| line.trim().strip_prefix("- ")?.strip_prefix(label)?.strip_prefix(": "))?;
        let levels = details.split_once('[')?.1.split_once(']')?.0.split(", ").map(str::to_owned);
        Some(levels.filter(|_| details.contains("reasoning: Yes")).collect())
    };
    let model = |line: &str| {
        let (id, label) = line.trim().split_once(' ')?;
        Some(ModelInfo {
            reasoning_efforts: efforts(label.trim().trim_end_matches(" (default)")),
            ..ModelInfo::named(id)
        })
    };
    listing
        .contains("Available Models:")
        .then(|| section("Available Models:").chain(section("Custom Models:")).filter_map(model).collect())
}

impl Harness for Droid {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["exec"]);
        run.path("--cwd", job.workspace).env("FACTORY_DROID_AUTO_UPDATE_ENABLED", false);
        if job.read_only {
            let settings = json!({"hooks": {"hooksDisabled": true}, "mcpPolicy": {"enabled": true, "allowlist": []}});
            run.file("--settings", job.files.join("settings.json"), settings);
        }
        // Its own levels go by the model's word for how risky a command is.
        let (approves, tools) = (!job.read_only || job.handover.is_some(), job.nonempty_tool_list(tool_name)?);
        if job.plain_output {
            run.args_if(approves, &["--skip-permissions-unsafe"]).option("--only-tools", tools.as_deref());
            run.option("--model", job.model).option("--reasoning-effort", job.effort);
        } else {
            run.args(&["--input-format", "stream-jsonrpc", "--output-format", "stream-jsonrpc"]);
            let (model, effort) = (job.model.map(str::to_owned), job.effort.map(str::to_owned));
            let tools = tools.map(|list| list.split(',').map(str::to_owned).collect());
            run.protocol = Some(Protocol::Droid(super::droid_dialogue::Settings { model, effort, tools, approves }));
        }
        Ok(run)
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        Some(vec!["--resume".into()])
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs {
            shell: ShellUse::Watched("factory-execute-supervisor"),
            key_prefixes: &["FACTORY_"],
            ..Needs::default()
        }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        vec![state_dir(host)]
    }
}

/// Its one-way stream, which records of format 1 have.
#[derive(Default)]
pub(super) struct Stream {
    parts: Parts,
    /// When its latest event came, in milliseconds.
    pub last_at: i64,
    /// It has said how its turn ended.
    pub is_over: bool,
}

/// `sessions/FOLDER/ID.settings.json`. The stream's own model can be one that did not serve.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SessionSettings {
    model: String,
    /// With that of sub-agents.
    inclusive_token_usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    #[serde(rename = "session_id")]
    session_id: Option<String>,
    role: String,
    text: String,
    message: String,
    tool_name: String,
    id: Lenient<String>,
    tool_id: Lenient<String>,
    #[serde(alias = "error")]
    value: Output,
    is_error: Option<bool>,
    timestamp: Lenient<i64>,
    final_text: Option<String>,
    parameters: Lenient<ToolInput>,
    usage: Lenient<Tokens>,
}

fn model_and_usage(state: &Path, id: &str) -> Option<[Event; 2]> {
    let folders = session::newest_first(&state.join("sessions"));
    let SessionSettings { model, inclusive_token_usage } =
        folders.iter().find_map(|folder| session::read_json(&folder.join(format!("{id}.settings.json"))))?;
    let usage = inclusive_token_usage.usage(None);
    (usage.tokens() > Some(0)).then(|| [Event::model(model), Event::total_usage(usage)])
}

impl Stream {
    /// The request that it was retrying when it was ended. Only its log, which all its sessions share, shows that.
    fn silent_retry(&self, state: &Path, id: &str, started: Timestamp) -> Option<Fault> {
        let status_in = |line: &[u8]| {
            let (time, context) =
                str::from_utf8(line).ok()?.strip_prefix('[')?.split_once("] WARN: [LLM] LLM error | Context: ")?;
            let (time, context) = (time.parse::<Timestamp>().ok()?, context.parse::<Value>().ok()?);
            let is_current = context["tags"]["sessionId"] == id
                && time.as_millisecond() >= self.last_at.max(started.as_millisecond());
            u16::try_from(context["statusCode"].as_u64().filter(|_| is_current)?).ok()
        };
        let mut status = None;
        session::each_raw_line(&state.join("logs/droid-log-single.log"), |line| status = status_in(line).or(status));
        Some(SIGNS.fault(&format!("the request failed with HTTP {}", status?), status))
    }
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        let kind = wire::kind(text)?;
        let line: Line = parse(text)?;
        self.last_at = self.last_at.max(*line.timestamp);
        self.is_over |= matches!(kind.as_str(), "completion" | "error");
        Ok(match kind.as_str() {
            "system" => line.session_id.map(Event::session).into_iter().collect(),
            "message" if line.role == "assistant" => {
                vec![self.parts.add(Some(line.id.as_str()).filter(|id| !id.is_empty()), line.text)]
            }
            "message" | "reasoning" => vec![],
            "tool_call" => {
                self.parts.end();
                vec![line.parameters.call(&line.id, &line.tool_name)]
            }
            "tool_result" => {
                vec![wire::tool_result(&line.id, &line.tool_id, ToolStatus::from_error_flag(line.is_error), line.value)]
            }
            "error" => vec![Event::Error(SIGNS.fault(&line.message, None))],
            "completion" => {
                let closing = [Event::total_usage(line.usage.usage(None)), Event::TURN_COMPLETED];
                line.final_text.and_then(|text| self.parts.closing(text)).into_iter().chain(closing).collect()
            }
            _ => return Err(Unrecognised),
        })
    }

    fn in_session_files(&self, turn: &TurnSoFar) -> Vec<Event> {
        let Some(id) = turn.session else { return Vec::new() };
        let state = state_dir(turn.host);
        let retry = (!self.is_over).then(|| self.silent_retry(&state, id, turn.started)).flatten();
        model_and_usage(&state, id).into_iter().flatten().chain(retry.map(Event::Retry)).collect()
    }

    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        SIGNS.fault_in_log(stderr)
    }

    /// The watchdog of each shell command leaves a `sleep 2` behind.
    fn wind_down(&self) -> Duration {
        Duration::from_secs(2)
    }
}
