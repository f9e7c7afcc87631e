//! OpenAI's Codex CLI.

use super::codex_trace;
use super::prelude::*;
use crate::model::Profile;

pub static ADAPTER: Adapter = Adapter {
    name: "codex",
    title: "OpenAI Codex",
    binary: "codex",
    shared_name: None,
    install: "npm install -g @openai/codex",
    verified: Some("0.177.4"),
    transport: Transport::Stdin,
    efforts: Efforts::Levels(
        &["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent"],
        "codex-config",
    ),
    features: &[
        SafeMode, Sessions, CumulativeUsage, SafeInPlace, SafeSlashCommands, Fast, LosesInstructions, LiveTokens,
        UsageInFiles,
    ],
    withheld: &[],
    nesting_variables: &["CODEX_THREAD_ID"],
    facts: Facts {
        help: &["exec", "--help"],
        overriding_keys: &["CODEX_API_KEY"],
        skills: Some(SkillDirs {
            user: |host| host.dir(CODEX_HOME, ".codex").join("skills"),
            project: ".agents/skills",
        }),
        listing: Some(Listing { args: &["debug", "models"], stdin: "", parse: models }),
    },
    configure: super::configure::<Codex>,
    decoder: super::decoder::<Stream>,
};

const CODEX_HOME: &str = "CODEX_HOME";
const SIGNS: Signs = Signs {
    usage_limit: &["usage_not_included", "spend cap", "upgrade to plus"],
    auth: &[
        "refresh_token_", "token_expired", "could not be refreshed", "missing environment variable",
        "token data is not available",
    ],
};

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Codex {
    profile: Option<String>,
    fallback_profile: Option<String>,
    work_sandbox: SandboxMode,
    ephemeral: bool,
    ignore_user_config: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum SandboxMode {
    ReadOnly,
    #[default]
    WorkspaceWrite,
    DangerFullAccess,
}

impl Codex {
    fn sandbox_args(&self, job: &Job, run: &mut Invocation) -> Result<()> {
        if job.policy.bypass != Bypass::Off {
            run.args(&["--dangerously-bypass-approvals-and-sandbox"]);
            return Ok(());
        }
        let mode = match (job.sandbox, job.read_only) {
            // Under another sandbox, codex's own fails every command and still exits 0.
            (Sandbox::Landlock | Sandbox::Seatbelt, _) => SandboxMode::DangerFullAccess,
            (Sandbox::Native, true) => SandboxMode::ReadOnly,
            (Sandbox::None, true) => {
                let message = "codex reads through a shell, and neither its sandbox nor ours can start on this machine";
                return Err(Error::new(Code::SandboxUnavailable, message)
                    .hint("Run `codex sandbox -- true` to see why, or review with another harness."));
            }
            (Sandbox::Native | Sandbox::None, false) => self.work_sandbox,
        };
        run.setting("approval_policy", "never").choice("--sandbox", mode);
        if mode == SandboxMode::WorkspaceWrite {
            run.setting("sandbox_workspace_write.network_access", job.policy.network_access);
            for dir in job.git_dirs {
                run.path("--add-dir", dir);
            }
        }
        Ok(())
    }
}

fn hand_over_commands(job: &Job, run: &mut Invocation) {
    let Some(handover) = job.handover else { return };
    // Both would run the user's start-up files outside the commands' ring, and the snapshot lies with its login.
    run.setting("features.shell_snapshot", false).setting("allow_login_shell", false);
    // The user's policy for variables must not drop our hook.
    for (name, value) in handover.variables() {
        run.setting(&format!("shell_environment_policy.set.{name}"), value);
    }
    if job.read_only {
        run.setting("shell_environment_policy.include_only", json!([]));
        run.advice = Some("Commands run only under bash or zsh. If one cannot start, set `shell` to bash.");
    }
}

impl Invocation {
    /// A `-c` override. JSON's strings and booleans are valid TOML.
    fn setting(&mut self, key: &str, value: impl Serialize) -> &mut Self {
        self.args(&["-c", &format!("{key}={}", json!(value))])
    }
}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    let listing: Value = json::from_str(listing).ok()?;
    let info = |model: &Value| ModelInfo::from_json(&model["slug"], &model["supported_reasoning_levels"]);
    Some(listing["models"].as_array()?.iter().filter_map(info).collect())
}

impl Harness for Codex {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["exec"]);
        run.args_if(!job.plain_output, &["--json", "--color", "never"])
            .args(&["--skip-git-repo-check"])
            .path("--cd", job.workspace)
            .option("--profile", self.profile.as_deref())
            .args_if(self.ignore_user_config, &["--ignore-user-config"])
            .args_if(self.ephemeral || !job.keep_session, &["--ephemeral"])
            .args_if(job.policy.bypass_hook_trust, &["--dangerously-bypass-hook-trust"])
            .option("--model", job.model);
        self.sandbox_args(job, &mut run)?;
        hand_over_commands(job, &mut run);
        if job.read_only {
            // A trusted project's own config can start MCP servers outside the sandbox.
            run.args(&["-c", &format!(r#"projects={{{}={{trust_level="untrusted"}}}}"#, json!(job.workspace))]);
            // A command that one of the user's rules allows would run outside the sandbox too.
            run.args(&["--ignore-rules"]);
        }
        if job.policy.web_search {
            run.setting("web_search", "live");
        } else if job.sandbox.is_ours() && job.policy.bypass == Bypass::Off {
            // With its own sandbox off, codex would search the live web unasked.
            let theirs = || job.host.read_settings(&job.host.dir(CODEX_HOME, ".codex").join("config.toml"));
            if job.read_only || !theirs().is_some_and(|config| config.contains("web_search")) {
                run.setting("web_search", "disabled");
            }
        }
        if let Some(effort) = job.effort {
            run.setting("model_reasoning_effort", effort);
        }
        match job.fast {
            Some(true) => run.setting("service_tier", "fast").setting("features.fast_mode", true),
            Some(false) => run.setting("service_tier", "default"),
            None => &mut run,
        };
        if let Some(schema) = job.schema {
            run.file("--output-schema", job.files.join("schema.json"), schema);
        }
        if self.ephemeral || !job.keep_session {
            run.env(codex_trace::ROOT, job.temp.join(".codex-trace").display());
        }
        // Without `--cd` and `--sandbox` before it, a resumed session would go by its old ones.
        run.session(job, &["resume"]).args(&["-"]);
        Ok(run)
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        (!self.ephemeral).then(|| vec!["resume".into()])
    }

    fn interactive_resume_in(&self, job: &Job, folder: &Path) -> Option<Vec<String>> {
        Some([self.interactive_resume(job)?, vec!["--cd".into(), folder.to_string_lossy().into()]].concat())
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs { shell: ShellUse::Picked, key_prefixes: &["OPENAI_", "CODEX_"], ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        vec![host.dir(CODEX_HOME, ".codex")]
    }

    fn own_sandbox(&self, read_only: bool, policy: &HarnessPolicy) -> OwnSandbox {
        if read_only {
            OwnSandbox::IfProbePasses(&["sandbox", "--", "true"])
        } else if policy.bypass != Bypass::Off || self.work_sandbox == SandboxMode::DangerFullAccess {
            OwnSandbox::Unused
        } else if self.work_sandbox == SandboxMode::ReadOnly {
            OwnSandbox::Required
        } else {
            OwnSandbox::Always
        }
    }

    fn native_schema(&self, schema: &Value) -> Option<Value> {
        super::schemas::as_strict(schema)
    }

    fn obstacle_to_metering(&self) -> Option<&'static str> {
        self.ephemeral.then_some("with codex.ephemeral, it keeps no session to read its usage from")
    }

    fn fallback_profile(&self) -> Option<&str> {
        self.fallback_profile.as_deref()
    }

    fn check_profile(&self, profile: &Profile) -> Result<()> {
        let key = format!("profiles.definitions.{}.env.{CODEX_HOME}", profile.name);
        let (code, problem) = match profile.env.get(CODEX_HOME) {
            Some(home) if Path::new(home).is_absolute() => return Ok(()),
            Some(home) => (Code::CodexHomeNotAbsolute, format!("its {CODEX_HOME}, {home}, is not an absolute path")),
            None => (Code::ProfileMissingCodexHome, format!("it sets no {CODEX_HOME}")),
        };
        Err(Error::new(code, format!("profile {} cannot choose codex's account: {problem}", profile.name))
            .hint(format!("Set {key} to that account's folder, such as ~/.codex.")))
    }
}

#[derive(Default)]
struct Stream {
    /// The session's, without that of sub-agents. A turn that fails reports none.
    used: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    thread_id: Option<String>,
    message: String,
    item: Item,
    error: Option<Problem>,
    usage: Lenient<Counts>,
}

/// Unlike most, its input has the cache's reads and writes in it.
#[derive(Default, Deserialize)]
pub(super) struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cached_input_tokens: Option<u64>,
    cache_write_input_tokens: Option<u64>,
}

impl Counts {
    pub(super) fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.input_tokens,
            output_tokens: self.output_tokens,
            cached_tokens: self.cached_input_tokens,
            cache_write_tokens: self.cache_write_input_tokens,
            ..Usage::default()
        }
    }
}

#[derive(Deserialize)]
struct Problem {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    id: Lenient<String>,
    r#type: String,
    text: String,
    status: Option<String>,
    command: Option<String>,
    aggregated_output: Option<String>,
    result: Output,
    tool: Option<String>,
    query: Option<String>,
    changes: Lenient<Vec<Change>>,
}

#[derive(Deserialize)]
struct Change {
    path: String,
}

impl Item {
    fn tool(&self) -> Option<(&str, Option<&str>)> {
        Some(match self.r#type.as_str() {
            "command_execution" => ("shell", self.command.as_deref()),
            "file_change" => ("edit", self.changes.first().map(|change| change.path.as_str())),
            "web_search" => ("web_search", self.query.as_deref()),
            "mcp_tool_call" | "collab_tool_call" => (self.tool.as_deref().unwrap_or("tool"), None),
            _ => return None,
        })
    }
}

impl Stream {
    fn traced(&self, turn: &TurnSoFar) -> Vec<Event> {
        let Some((model, used)) = codex_trace::read(turn) else { return Vec::new() };
        // A trace that is cut short, or in a form that we do not know, has less than the stream.
        let adds = used.tokens() > self.used.and_then(|streamed| streamed.tokens());
        model.map(Event::model).into_iter().chain(adds.then(|| Event::total_usage(used))).collect()
    }

    fn completed(&mut self, item: Item) -> Decoded {
        let Some((tool, _)) = item.tool() else {
            return match item.r#type.as_str() {
                "agent_message" => Ok(vec![Event::text(item.text)]),
                // Despite its name, an `error` item is a notice.
                "reasoning" | "todo_list" | "error" => Ok(vec![]),
                _ => Err(Unrecognised),
            };
        };
        let status = match item.status.as_deref() {
            Some("failed") => ToolStatus::Failed,
            Some("declined") => ToolStatus::Denied,
            _ => ToolStatus::Succeeded,
        };
        let tool = tool.to_owned();
        Ok(vec![wire::tool_result(&item.id, &tool, status, item.aggregated_output.map_or(item.result, Output))])
    }
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        let kind = wire::kind(text)?;
        let line: Line = parse(text)?;
        Ok(match kind.as_str() {
            "thread.started" => line.thread_id.map(Event::session).into_iter().collect(),
            "turn.started" => vec![Event::TurnStart],
            "item.started" => {
                Vec::from_iter(line.item.tool().map(|(tool, target)| wire::tool_call(&line.item.id, tool, target)))
            }
            "item.updated" => vec![],
            "item.completed" => return self.completed(line.item),
            "error" if line.message.starts_with("Reconnecting") => vec![Event::Retry(SIGNS.fault(&line.message, None))],
            "error" => vec![Event::Error(SIGNS.fault(&line.message, None))],
            "turn.completed" => vec![Event::total_usage(*self.used.insert(line.usage.usage())), Event::TURN_COMPLETED],
            "turn.failed" => {
                let message = line.error.map_or_else(|| "the turn failed".to_owned(), |error| error.message);
                vec![Event::turn_failed(SIGNS.fault(&message, None))]
            }
            _ => return Err(Unrecognised),
        })
    }

    /// Each thread has a rollout, and only those name the model and count what sub-agents use.
    fn in_session_files(&self, turn: &TurnSoFar) -> Vec<Event> {
        let Some((main, sub_agents)) = rollouts(turn) else { return self.traced(turn) };
        let used = sub_agents.iter().fold(self.used.unwrap_or(main.used), |sum, thread| sum.plus(thread.used));
        main.model.map(Event::model).into_iter().chain([Event::total_usage(used)]).collect()
    }

    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        SIGNS.fault_in_log(stderr)
    }
}

#[derive(Deserialize)]
struct RolloutLine<T> {
    r#type: String,
    payload: T,
}

/// The first line's payload.
#[derive(Deserialize)]
struct Thread {
    id: String,
    /// The main thread's id, in a sub-agent's rollout too.
    session_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    thread_id: String,
    model: Option<String>,
    usage: Lenient<Counts>,
}

#[derive(Default)]
struct Rollout {
    model: Option<String>,
    used: Usage,
}

impl Rollout {
    fn read(path: &Path, thread: &str) -> Self {
        let mut rollout = Self::default();
        session::each_line(path, |RolloutLine::<Response> { r#type, payload }| {
            // A forked thread's rollout starts with its parent's history.
            if r#type == "token_usage_record" && payload.thread_id == thread {
                rollout.used = rollout.used.plus(payload.usage.usage());
                rollout.model = payload.model.or(rollout.model.take());
            }
        });
        rollout
    }
}

/// The session's own and those of its sub-agents, which are newer. They lie in `YEAR/MONTH/DAY/TIME-THREAD.jsonl`.
fn rollouts(turn: &TurnSoFar) -> Option<(Rollout, Vec<Rollout>)> {
    let (id, below) = (turn.session?, |folder: PathBuf| session::newest_first(&folder));
    let years = below(turn.host.dir(CODEX_HOME, ".codex").join("sessions"));
    let mut newer = Vec::new();
    let main = years.into_iter().flat_map(below).flat_map(below).flat_map(below).find(|path| {
        newer.push(path.clone());
        path.to_string_lossy().ends_with(&format!("{id}.jsonl"))
    })?;
    let sub_agent = |path: &PathBuf| {
        let thread = session::first_line::<RolloutLine<Thread>>(path)?.payload;
        (thread.session_id == id && thread.id != id).then(|| Rollout::read(path, &thread.id))
    };
    Some((Rollout::read(&main, id), newer.iter().filter_map(sub_agent).collect()))
}
