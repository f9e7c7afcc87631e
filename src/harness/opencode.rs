//! OpenCode.

use super::prelude::*;
use super::{Pattern, PlannedFile};

pub static ADAPTER: Adapter = Adapter {
    name: "opencode",
    title: "OpenCode",
    binary: "opencode",
    install: "npm install -g opencode-ai",
    verified: Some("1.19.5"),
    transport: Transport::Stdin,
    efforts: Efforts::PerModel("variant-flag"),
    features: &[SafeMode, Sessions, ToolList, SafeSlashCommands, Agent],
    // No switch keeps it from running the plugins that these hold or name.
    withheld: &[".opencode", "opencode.json", "opencode.jsonc"],
    nesting_variables: &[],
    facts: Facts {
        help: &["run", "--help"],
        overriding_keys: &[],
        skills: Some(SkillDirs {
            user: |host| host.dir("XDG_CONFIG_HOME", ".config").join("opencode/skills"),
            project: ".opencode/skills",
        }),
        listing: Some(Listing { args: &["models", "--verbose"], stdin: "", parse: models }),
    },
    configure: super::configure::<OpenCode>,
    decoder: super::decoder::<Stream>,
};

const HELD_AGENT: &str = "delegate-held";
const CONFIG_CONTENT: &str = "OPENCODE_CONFIG_CONTENT";
const ROLE_PLUGIN: &str = include_str!("opencode_role.js");
/// Matches as `*` does. Being a key of its own, it lands after all of the user's rules instead of replacing one.
const DENY_ALL: &str = "**";

fn permission(tool: Tool) -> &'static str {
    match tool {
        Tool::Read => "read",
        Tool::Grep => "grep",
        Tool::Glob => "glob",
        Tool::Bash => "bash",
        Tool::Edit | Tool::Write => "edit",
        Tool::WebFetch => "webfetch",
        Tool::WebSearch => "websearch",
    }
}

/// The last rule that matches wins, so `*` must come first, as it does when sorted. The rest are named so as to
/// replace the user's own rules for them.
fn hold_to_reading(agent: &str, allowed: &[Tool], job: &Job, run: &mut Invocation) {
    let mut permissions = json!({"*": "deny", "task": "deny", "skill": "deny", "external_directory": "deny"});
    for tool in Tool::ALL {
        permissions[permission(tool)] = if allowed.contains(&tool) { "allow" } else { "deny" }.into();
    }
    let mut config = held_config(agent, &permissions, job.host, &mut run.warnings);
    config["permission"] = permissions.clone();
    run.args(&["--agent", agent, "--pure"]).env("OPENCODE_PERMISSION", permissions).env(CONFIG_CONTENT, config);
    run.env("OPENCODE_DISABLE_PROJECT_CONFIG", 1).env("OPENCODE_DISABLE_CLAUDE_CODE", 1);
}

/// The config denies every tool, and our plugin gives back the role's.
fn hold_to_role(agent: &str, allowed: &[Tool], job: &Job, run: &mut Invocation) {
    // Our sandbox decides that, and `--writable` may grant other folders.
    let elsewhere = job.sandbox.is_ours().then_some("external_directory");
    let allowed: BTreeSet<&str> = allowed.iter().copied().map(permission).chain(elsewhere).collect();
    let commands = json!({
        "only": job.tools.and_then(|limits| limits.allowed_patterns(Tool::Bash)),
        "never": job.tools.map(|limits| limits.denied_patterns(Tool::Bash)),
    });
    let role = json!({"agent": agent, "allowed": allowed, "commands": commands, "denyAll": DENY_ALL});
    let path = job.files.join("role.js");
    let mut config = held_config(agent, &json!({DENY_ALL: "deny"}), job.host, &mut run.warnings);
    let plugins = config["plugin"].as_array().into_iter().flatten().cloned();
    config["plugin"] = plugins.chain([json!(path)]).collect();
    run.files.push(PlannedFile { path, content: ROLE_PLUGIN.replacen("ROLE", &role.to_string(), 1) });
    run.args(&["--agent", agent]).env(CONFIG_CONTENT, config);
}

/// Laid over what the user has in the same variable, which may be their whole provider set-up.
fn held_config(agent: &str, permissions: &Value, host: &Host, warnings: &mut Vec<String>) -> Value {
    fn object(value: &mut Value) -> &mut Value {
        if !value.is_object() {
            *value = json!({});
        }
        value
    }
    let mut config = serde_json::from_str(host.var(CONFIG_CONTENT).unwrap_or("{}")).unwrap_or_else(|_| {
        warnings.push(format!("{CONFIG_CONTENT} is not plain JSON, so this run goes without it"));
        Value::Null
    });
    object(&mut config)["snapshot"] = false.into();
    let agent = object(&mut object(&mut config["agent"])[agent]);
    agent["mode"] = "primary".into();
    agent["permission"] = permissions.clone();
    config
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct OpenCode {
    default_agent: Option<String>,
}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    // Each is its name on a line, and then its details as JSON.
    let (mut models, mut rest) = (Vec::new(), listing.trim());
    while let Some((id, after)) = rest.split_once('\n') {
        let mut details = serde_json::Deserializer::from_str(after).into_iter::<Value>();
        let variants = details.next()?.ok()?["variants"].as_object().map(|variants| variants.keys().cloned().collect());
        models.push(ModelInfo { reasoning_efforts: variants, ..ModelInfo::named(id.trim()) });
        rest = after[details.byte_offset()..].trim_start();
    }
    rest.is_empty().then_some(models)
}

impl Harness for OpenCode {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        // A title saves the model call that would invent one.
        let mut run = Invocation::new(&["run", "--title", "delegate"]);
        // It retries a spent quota in silence; only its log says so.
        run.args_if(!job.plain_output, &["--format", "json", "--print-logs", "--log-level", "ERROR"])
            .path("--dir", job.workspace)
            .option("--model", job.model)
            .option("--variant", job.effort);
        let agent = job.agent.or(self.default_agent.as_deref());
        run.session(job, &["--session"]);
        if let Some(allowed) = job.held_to(&Tool::READING) {
            if allowed.contains(&Tool::Edit) != allowed.contains(&Tool::Write) {
                return Err(err!(UnsupportedRole, "opencode has one permission for both Edit and Write")
                    .hint("Allow both in the role, or neither."));
            }
            let hold = if job.read_only { hold_to_reading } else { hold_to_role };
            hold(agent.unwrap_or(HELD_AGENT), &allowed, job, &mut run);
        } else {
            run.args(&["--auto"]).option("--agent", agent);
            // Under our sandbox, this rule would only refuse the folders that `--writable` grants.
            if !job.sandbox.is_ours() && job.host.var("OPENCODE_PERMISSION").is_none() {
                run.env("OPENCODE_PERMISSION", json!({"external_directory": "deny"}));
            }
        }
        Ok(run)
    }

    fn enforces(&self, tool: Tool, _: Pattern) -> bool {
        tool == Tool::Bash
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        Some(vec!["--session".into()])
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        let dir = |variable, default| host.dir(variable, default).join("opencode");
        let state = [
            dir("XDG_DATA_HOME", ".local/share"),
            dir("XDG_STATE_HOME", ".local/state"),
            dir("XDG_CACHE_HOME", ".cache"),
        ];
        // It will not start without a config folder, but has no need to write to one that exists.
        let config = Some(dir("XDG_CONFIG_HOME", ".config")).filter(|config| !config.exists());
        state.into_iter().chain(config).collect()
    }
}

#[derive(Default)]
struct Stream {
    step_called_a_tool: bool,
    step_has_text: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    #[serde(rename = "sessionID")]
    session_id: Option<String>,
    part: Part,
    error: Problem,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    text: String,
    tool: String,
    #[serde(rename = "callID")]
    call_id: Lenient<String>,
    state: ToolState,
    reason: Option<String>,
    tokens: Lenient<StepTokens>,
    cost: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolState {
    input: Lenient<ToolInput>,
    output: Output,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
struct StepTokens {
    input: Option<u64>,
    output: Option<u64>,
    cache: Option<CacheTokens>,
}

#[derive(Deserialize)]
struct CacheTokens {
    read: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Problem {
    name: String,
    data: ProblemData,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProblemData {
    message: Option<String>,
    status_code: Option<u16>,
}

impl Stream {
    /// There is no closing event: the run is over when a step stops without having called a tool.
    fn step_finished(&mut self, part: Part) -> Vec<Event> {
        let StepTokens { input: input_tokens, output: output_tokens, cache } = part.tokens.0;
        // Zero is what it prints for a model whose price it does not know.
        let cost_usd = part.cost.filter(|&cost| cost > 0.0);
        let usage = Usage { input_tokens, output_tokens, cached_tokens: cache.and_then(|cache| cache.read), cost_usd };
        let ending = match part.reason.as_deref() {
            _ if self.step_called_a_tool => None,
            Some("stop") => Some(Event::TURN_COMPLETED),
            Some(reason @ ("length" | "content-filter")) => Some(Event::turn_failed(Fault::stopped_early(reason))),
            _ => None,
        };
        *self = Self::default();
        [Event::step_usage(usage)].into_iter().chain(ending).collect()
    }
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        let kind = wire::kind(text)?;
        let Line { session_id, part, error } = parse(text)?;
        Ok(match kind.as_str() {
            "step_start" => session_id.map(Event::session).into_iter().chain([Event::TurnStart]).collect(),
            "text" if std::mem::replace(&mut self.step_has_text, true) => {
                vec![Event::TextDelta { text: format!("\n{}", part.text) }]
            }
            "text" => vec![Event::text(part.text)],
            "tool_use" => {
                self.step_called_a_tool = true;
                let status = match &part.state.error {
                    None => ToolStatus::Succeeded,
                    Some(error) if error.starts_with("The user ") => ToolStatus::Denied,
                    Some(_) => ToolStatus::Failed,
                };
                let output = part.state.error.map_or(part.state.output, Output);
                let call = part.state.input.call(&part.call_id, &part.tool);
                vec![call, wire::tool_result(&part.call_id, &part.tool, status, output)]
            }
            "step_finish" => self.step_finished(part),
            "error" => {
                vec![Event::Error(Fault::new(&error.data.message.unwrap_or(error.name), error.data.status_code))]
            }
            "reasoning" => vec![],
            _ => return Err(Unrecognised),
        })
    }

    /// A line of its log has the cause last, after a dozen other fields.
    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        let fault = Fault::from_log(stderr)?;
        Some(match fault.message.split_once(" error.error=") {
            Some((_, cause)) => Fault::of_class(fault.class, cause.trim_matches('"')),
            None => fault,
        })
    }
}
