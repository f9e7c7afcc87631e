//! xAI's Grok Build.

use super::Pattern;
use super::prelude::*;

pub static ADAPTER: Adapter = Adapter {
    name: "grok",
    title: "Grok Build",
    binary: "grok",
    shared_name: Some("grok"),
    install: "npm install -g @xai-official/grok",
    verified: Some("1.0.41"),
    transport: Transport::File,
    efforts: Efforts::Levels(&["none", "minimal", "low", "medium", "high", "xhigh", "max"], "grok-effort-flag"),
    features: &[SafeMode, Sessions, ToolList, SafeSlashCommands, LosesInstructions, FixedSandbox, LiveTokens],
    withheld: &[],
    nesting_variables: &[],
    facts: Facts {
        help: &["--help"],
        overriding_keys: &["XAI_API_KEY"],
        skills: Some(SkillDirs { user: |host| host.dir("GROK_HOME", ".grok").join("skills"), project: ".grok/skills" }),
        listing: Some(Listing { args: &["models"], stdin: "", parse: models }),
    },
    configure: super::configure::<Grok>,
    decoder: super::decoder::<Stream>,
};

const SIGNS: Signs = Signs {
    usage_limit: &["free-usage-exhausted", "spending-limit", "grok.com/supergrok", "usage balance exhausted"],
    auth: &["authentication problem", "grok login", "re-authenticate"],
};

/// How the types of the events start that tell of its housekeeping.
const HOUSEKEEPING: [&str; 4] = ["auto_compact_", "auto_continue_", "image_compressed", "memory_"];

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Grok {
    work_permission_mode: Option<PermissionMode>,
    safe_permission_mode: Option<PermissionMode>,
    safe_sandbox: SafeSandbox,
    work_sandbox: Option<WorkSandbox>,
    disable_web_search: bool,
    no_subagents: bool,
}

impl Default for Grok {
    fn default() -> Self {
        Self {
            work_permission_mode: None,
            safe_permission_mode: None,
            safe_sandbox: SafeSandbox::ReadOnly,
            work_sandbox: None,
            disable_web_search: true,
            no_subagents: false,
        }
    }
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

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum SafeSandbox {
    /// Met by our sandbox, which unlike grok's also covers `/tmp` and needs no bubblewrap.
    ReadOnly,
    /// Its own, which limits reads to the workspace.
    Strict,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum WorkSandbox {
    Workspace,
    Devbox,
    ReadOnly,
    Strict,
    Off,
}

fn tool_name(tool: Tool) -> &'static str {
    match tool {
        Tool::Read => "read_file",
        Tool::Grep => "grep",
        Tool::Glob => "list_dir",
        Tool::Bash => "run_terminal_cmd",
        Tool::Edit => "search_replace",
        Tool::Write => "write",
        Tool::WebFetch | Tool::WebSearch => "",
    }
}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    let lines = listing.split_once("Available models:")?.1.lines();
    let ids = lines.filter_map(|line| line.trim_start_matches([' ', '*', '-']).split_whitespace().next());
    Some(ids.map(ModelInfo::named).collect())
}

impl Harness for Grok {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::default();
        run.path("--cwd", job.workspace)
            .args(&["--output-format", if job.plain_output { "plain" } else { "streaming-json" }])
            .args_if(self.disable_web_search && !job.policy.web_search, &["--disable-web-search"])
            .args_if(self.no_subagents, &["--no-subagents"]);
        match if job.read_only { self.safe_permission_mode } else { self.work_permission_mode } {
            Some(mode) if job.policy.bypass != Bypass::ForThisHarness => run.choice("--permission-mode", mode),
            // Under any other mode, the first call that needs approval ends the run.
            _ => run.args(&["--always-approve"]),
        };
        match job.sandbox {
            Sandbox::Landlock | Sandbox::Seatbelt => run.args(&["--sandbox", "off"]),
            Sandbox::Native if job.read_only => run.choice("--sandbox", self.safe_sandbox),
            Sandbox::None if job.read_only => &mut run,
            Sandbox::Native | Sandbox::None => {
                run.choice("--sandbox", self.work_sandbox.unwrap_or(WorkSandbox::Workspace))
            }
        };
        if job.held_to(&Tool::READING).is_some_and(|tools| tools.contains(&Tool::Edit) && !tools.contains(&Tool::Read))
        {
            return Err(
                err!(UnsupportedRole, "grok does not start with Edit but no Read").hint("Allow Read in the role too.")
            );
        }
        // One unknown name in `--tools` silently enables every tool.
        if let Some(tools) = job.nonempty_tool_list(tool_name)? {
            run.args(&["--tools", &tools, "--disallowed-tools", "search_tool,use_tool"]);
        }
        for pattern in job.tools.iter().flat_map(|limits| limits.denied_patterns(Tool::Bash)) {
            run.args(&["--deny", &format!("Bash({pattern})")]);
        }
        // It tells a session's id only at the end, which a run that times out never reaches.
        run.new_session = (job.keep_session && !job.resume).then(wire::random_uuid);
        let new_session = run.new_session.clone();
        run.option("--session-id", new_session.as_deref())
            .session(job, &["--resume"])
            .option("--model", job.model)
            .option("--effort", job.effort)
            .path("--prompt-file", &job.prompt_file());
        if job.read_only {
            // A user who has turned folder trust off would have the copy's hooks, MCP servers and `.envrc` run.
            run.env("GROK_FOLDER_TRUST", 1);
        }
        if self.no_subagents {
            // In print mode the flag alone leaves the tool on offer.
            run.env("GROK_SUBAGENTS", 0);
        }
        Ok(run)
    }

    /// A denial beats any allow rule, and under a mode that asks, the first other command ends the run.
    fn enforces(&self, tool: Tool, pattern: Pattern) -> bool {
        (tool, pattern) == (Tool::Bash, Pattern::Denied)
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        Some(vec!["--resume".into()])
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs { shell: ShellUse::Plain, key_prefixes: &["XAI_", "GROK_"], ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        vec![host.dir("GROK_HOME", ".grok")]
    }

    fn own_sandbox(&self, read_only: bool, _: &HarnessPolicy) -> OwnSandbox {
        match self.work_sandbox {
            _ if read_only && self.safe_sandbox == SafeSandbox::Strict => OwnSandbox::Required,
            _ if read_only => OwnSandbox::Unused,
            Some(WorkSandbox::Off) => OwnSandbox::Unused,
            Some(WorkSandbox::ReadOnly | WorkSandbox::Strict) => OwnSandbox::Required,
            None if cfg!(target_os = "linux") => OwnSandbox::IfInstalled("bwrap"),
            _ => OwnSandbox::Always,
        }
    }
}

#[derive(Default)]
struct Stream {
    /// The calls that wait for a sub-agent, whose words come on this stream unmarked.
    awaited: BTreeSet<String>,
}

const WAITING_TOOLS: [&str; 2] = ["spawn_subagent", "get_command_or_subagent_output"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    data: Lenient<String>,
    message: String,
    tool_name: String,
    tool_call_id: Lenient<String>,
    content: Output,
    status: Option<String>,
    stop_reason: Option<String>,
    session_id: Option<String>,
    #[serde(rename = "total_cost_usd")]
    total_cost_usd: Option<f64>,
    raw_input: Lenient<ToolInput>,
    usage: Lenient<Tokens>,
    model_usage: Lenient<BTreeMap<String, Tokens>>,
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        let kind = wire::kind(text)?;
        if HOUSEKEEPING.iter().any(|start| kind.starts_with(start)) {
            return Ok(vec![]);
        }
        let line: Line = parse(text)?;
        Ok(match kind.as_str() {
            "text" if !self.awaited.is_empty() => vec![],
            "text" => vec![Event::TextDelta { text: line.data.0 }],
            "tool_call" => {
                self.awaited.extend(WAITING_TOOLS.contains(&&*line.tool_name).then(|| line.tool_call_id.clone()));
                vec![line.raw_input.call(&line.tool_call_id, &line.tool_name)]
            }
            "tool_call_update" if matches!(line.status.as_deref(), Some("completed" | "failed")) => {
                self.awaited.remove(&*line.tool_call_id);
                let status = ToolStatus::from_error_flag(line.status.map(|status| status == "failed"));
                vec![wire::tool_result(&line.tool_call_id, "", status, line.content)]
            }
            "usage" => vec![Event::step_usage(line.usage.usage(None))],
            "error" => vec![Event::Error(SIGNS.fault(&line.message, None))],
            "end" => {
                let ending = match line.stop_reason.as_deref() {
                    None | Some("end_turn" | "EndTurn") => Event::TURN_COMPLETED,
                    Some(reason) => Event::turn_failed(Fault::stopped_early(&reason.to_lowercase())),
                };
                let closing = [Event::total_usage(line.usage.usage(line.total_cost_usd)), ending];
                // It does not say which of several was the main one.
                let busiest = line.model_usage.0.into_iter().max_by_key(|(_, tokens)| tokens.output);
                let model = busiest.map(|(name, _)| Event::model(name));
                line.session_id.map(Event::session).into_iter().chain(model).chain(closing).collect()
            }
            "tool_call_update" | "available_commands" | "thought" | "plan" | "max_turns_reached" => vec![],
            _ => return Err(Unrecognised),
        })
    }

    /// It looks for a missing session in its cloud, and how that fails says nothing of the model's account.
    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        match stderr.lines().find(|line| line.starts_with("Session ") && line.contains(" not found locally")) {
            Some(line) => Some(Fault::of_class(FaultClass::Other, line)),
            None => SIGNS.fault_in_log(stderr),
        }
    }
}
