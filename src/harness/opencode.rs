//! OpenCode.

use super::Pattern;
use super::fault::LONGEST_BACK_OFF_MS;
use super::prelude::*;

pub static ADAPTER: Adapter = Adapter {
    name: "opencode",
    title: "OpenCode",
    binary: "opencode",
    shared_name: None,
    install: "npm install -g opencode-ai",
    verified: Some("1.19.5"),
    transport: Transport::Stdin,
    efforts: Efforts::PerModel("variant-flag"),
    features: &[SafeMode, Sessions, ToolList, SafeSlashCommands, Agent, LosesInstructions, LiveTokens, LiveCost],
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
const RUN_PLUGIN: &str = include_str!("opencode_run.js");
/// Matches as `*` does. Being a key of its own, it lands after all of the user's rules instead of replacing one.
const DENY_ALL: &str = "**";

const SIGNS: Signs = Signs {
    usage_limit: &["creditserror", "usagelimiterror", "free usage exceeded", "no payment method"],
    auth: &["providerautherror", "opencode auth login"],
};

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
    // The project's dependencies lie outside the copy, and our sandbox decides what else can be read.
    let elsewhere = if job.handover.is_some() { "allow" } else { "deny" };
    let mut permissions = json!({"*": "deny", "task": "deny", "skill": "deny", "external_directory": elsewhere});
    for tool in Tool::ALL {
        permissions[permission(tool)] = if allowed.contains(&tool) { "allow" } else { "deny" }.into();
    }
    if let Some(role) = job.tools.filter(|role| allowed.contains(&Tool::Bash) && role.has_patterns(Tool::Bash)) {
        // Only the plugin of a work run can hold the shell to patterns.
        permissions[permission(Tool::Bash)] = "deny".into();
        run.warnings
            .push(format!("opencode has no shell in a read-only run whose role has {}", role.allowed().join(", ")));
    }
    let mut config = held_config(agent, &permissions, job.host);
    config["permission"] = permissions.clone();
    run.args(&["--agent", agent]).env("OPENCODE_PERMISSION", permissions).env(CONFIG_CONTENT, config);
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
    let mut config = held_config(agent, &json!({DENY_ALL: "deny"}), job.host);
    add_plugin(&mut config, &path);
    run.files.push(PlannedFile { path, content: ROLE_PLUGIN.replacen("ROLE", &role.to_string(), 1) });
    run.args(&["--agent", agent]).env(CONFIG_CONTENT, config);
}

/// Laid over what the user has in the same variable, which may be their whole provider set-up.
fn held_config(agent: &str, permissions: &Value, host: &Host) -> Value {
    fn object(value: &mut Value) -> &mut Value {
        if !value.is_object() {
            *value = json!({});
        }
        value
    }
    let mut config = config_in(CONFIG_CONTENT, host).unwrap_or_default();
    object(&mut config)["snapshot"] = false.into();
    let agent = object(&mut object(&mut config["agent"])[agent]);
    agent["mode"] = "primary".into();
    agent["permission"] = permissions.clone();
    config
}

/// `None` if it is not a plain JSON object. opencode also takes comments there.
pub(super) fn config_in(variable: &str, host: &Host) -> Option<Value> {
    json::from_str(host.var(variable).unwrap_or("{}")).ok().filter(Value::is_object)
}

pub(super) fn unusable(variable: &str) -> Error {
    err!(InvalidConfig, "{variable} is not a plain JSON object, so this run's limits cannot be added to it")
        .hint("Take out its comments and trailing commas, or move it to the harness's own config file.")
}

pub(super) fn add_plugin(config: &mut Value, path: &Path) {
    let plugins = config["plugin"].as_array().into_iter().flatten().cloned();
    config["plugin"] = plugins.chain([json!(path)]).collect();
}

fn add_run_plugin(job: &Job, run: &mut Invocation) {
    /// With a plugin, it first waits for npm, which without a network would try for a minute.
    const NPM_RETRIES: &str = "npm_config_fetch_retries";
    let ours = run.env.get(CONFIG_CONTENT).and_then(|config| config.parse().ok());
    let Some(mut config) = ours.or_else(|| config_in(CONFIG_CONTENT, job.host)) else { return };
    if let Some(handover) = job.handover {
        config["shell"] = json!(handover.stand_in());
    }
    let path = job.files.join("run.js");
    add_plugin(&mut config, &path);
    let variables = Vec::from_iter(job.host.var(NPM_RETRIES).is_none().then_some(NPM_RETRIES));
    run.env.extend(variables.iter().map(|&name| (name.to_owned(), "0".to_owned())));
    let settings = json!({"heldAgent": HELD_AGENT, "reports": !job.plain_output, "ourVariables": variables});
    run.env(CONFIG_CONTENT, config).write(path, RUN_PLUGIN.replacen("SETTINGS", &settings.to_string(), 1));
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
            if config_in(CONFIG_CONTENT, job.host).is_none() {
                return Err(unusable(CONFIG_CONTENT));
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
        add_run_plugin(job, &mut run);
        Ok(run)
    }

    fn enforces(&self, tool: Tool, _: Pattern) -> bool {
        tool == Tool::Bash
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        Some(vec!["--session".into()])
    }

    fn needs(&self, host: &Host) -> Needs {
        let private = vec![host.dir("XDG_CONFIG_HOME", ".config").join("opencode")];
        Needs { shell: ShellUse::Plain, private, key_prefixes: super::MODEL_VENDORS }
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
    /// These three come from our plugin.
    model: Option<String>,
    message: Lenient<String>,
    #[serde(rename = "delayMs")]
    delay_ms: Option<f64>,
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
    /// Without the reasoning.
    output: Option<u64>,
    reasoning: Option<u64>,
    #[serde(default)]
    cache: CacheTokens,
}

#[derive(Default, Deserialize)]
struct CacheTokens {
    read: Option<u64>,
    write: Option<u64>,
}

impl Part {
    fn usage(&self) -> Event {
        let StepTokens { input, output, reasoning, cache: CacheTokens { read, write } } = *self.tokens;
        let tokens = Tokens { input, output: wire::sum([output, reasoning]), cache_read: read, cache_write: write };
        // Zero is what it prints for a model whose price it does not know.
        Event::step_usage(tokens.usage(self.cost.filter(|&cost| cost > 0.0)))
    }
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
    response_body: Lenient<String>,
    response_headers: Lenient<BTreeMap<String, String>>,
}

impl Problem {
    fn fault(&self) -> Fault {
        let ProblemData { message, status_code, response_body, response_headers } = &self.data;
        let delay = response_headers.get("retry-after").map(|delay| format!("retry-after={delay}"));
        let codes = format!("{} {} {}", self.name, **response_body, delay.unwrap_or_default());
        SIGNS.coded_fault(message.as_ref().unwrap_or(&self.name), *status_code, &codes)
    }
}

impl Stream {
    /// There is no closing event: the run is over when a step stops without having called a tool.
    fn step_finished(&mut self, part: Part) -> Vec<Event> {
        let ending = match part.reason.as_deref() {
            _ if self.step_called_a_tool => None,
            Some("stop") => Some(Event::TURN_COMPLETED),
            Some(reason @ ("length" | "content-filter")) => Some(Event::turn_failed(Fault::stopped_early(reason))),
            _ => None,
        };
        *self = Self::default();
        [part.usage()].into_iter().chain(ending).collect()
    }
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        let kind = wire::kind(text)?;
        let Line { session_id, part, error, model, message, delay_ms } = parse(text)?;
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
            "error" => session_id.map(Event::session).into_iter().chain([Event::Error(error.fault())]).collect(),
            "delegate_model" => model.map(Event::model).into_iter().collect(),
            "delegate_usage" => vec![part.usage()],
            "delegate_retry" => {
                // It does not give the status, but being told to stay away for long is a limit in any words.
                let status = (delay_ms > Some(LONGEST_BACK_OFF_MS)).then_some(429);
                let retry = Event::Retry(SIGNS.fault(&message, status).retried_in(delay_ms));
                session_id.map(Event::session).into_iter().chain([retry]).collect()
            }
            "reasoning" => vec![],
            _ => return Err(Unrecognised),
        })
    }

    /// A line of its log has the cause last, after a dozen other fields.
    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        let fault = SIGNS.fault_in_log(stderr)?;
        Some(match fault.message.split_once(" error.error=") {
            Some((_, cause)) => Fault::of_class(fault.class, cause.trim_matches('"')).or_resets_at(|| fault.resets_at),
            None => fault,
        })
    }
}
