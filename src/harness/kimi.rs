//! Moonshot's Kimi Code.

use super::prelude::*;

pub static ADAPTER: Adapter = Adapter {
    name: "kimi",
    title: "Kimi Code",
    binary: "kimi",
    shared_name: Some("kimi"),
    install: "npm install -g @moonshot-ai/kimi-code",
    verified: Some("2.1.0"),
    transport: Transport::File,
    efforts: Efforts::Unsupported,
    features: &[SafeMode, Sessions, ToolList, LiveTokens, UsageInFiles],
    withheld: &[],
    nesting_variables: &[],
    facts: Facts {
        help: &["--help"],
        overriding_keys: &[],
        skills: Some(SkillDirs { user: |host| state_dir(host).join("skills"), project: ".kimi-code/skills" }),
        listing: Some(Listing { args: &["provider", "list", "--json"], stdin: "", parse: models }),
    },
    configure: super::configure::<Kimi>,
    decoder: super::decoder::<Stream>,
};

const SIGNS: Signs = Signs {
    usage_limit: &["exceeded_current_quota", "membership benefits", "quota will be refreshed"],
    auth: &["auth.login_required", "auth.provisioning_required", "auth.token_", "use /login"],
};

const PROMPT_LOADER: &str = include_str!("kimi_prompt.cjs");
const NODE_OPTIONS: &str = "NODE_OPTIONS";

fn state_dir(host: &Host) -> PathBuf {
    host.dir("KIMI_CODE_HOME", ".kimi-code")
}

/// Its argument only points to the prompt, and our loader puts the prompt in its place. Where Node does not run the
/// loader, the agent follows the pointer.
fn pass_prompt(job: &Job, run: &mut Invocation) {
    let (prompt_file, loader, theirs) = (job.prompt_file(), job.files.join("prompt.cjs"), job.host.var(NODE_OPTIONS));
    let pointer = format!("--prompt=Read all of {} and do as it says.", prompt_file.display());
    let settings = json!({"pointer": pointer, "promptFile": prompt_file, "theirOptions": theirs});
    let options = format!("{} --require {}", theirs.unwrap_or_default(), json!(loader));
    run.args(&[&pointer]).env(NODE_OPTIONS, options.trim_start());
    run.write(loader, PROMPT_LOADER.replacen("SETTINGS", &settings.to_string(), 1));
}

/// Print mode approves everything, and a repository can redefine the built-in agents, so we bring our own.
fn agent_file(tools: &str) -> String {
    format!(
        "---\nname: delegate-held\ndescription: Has only the tools that it is given\ntools: [{tools}]\n---\n${{base_prompt}}\n"
    )
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Kimi {}

fn tool_name(tool: Tool) -> &'static str {
    match tool {
        Tool::Read => "Read",
        Tool::Grep => "Grep",
        Tool::Glob => "Glob",
        Tool::Bash => "Bash",
        Tool::Edit => "Edit",
        Tool::Write => "Write",
        Tool::WebFetch => "FetchURL",
        Tool::WebSearch => "WebSearch",
    }
}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    // Its providers come with their keys in clear, so nothing but the names of models is taken.
    let listing: Value = json::from_str(listing).ok()?;
    let info = |(alias, model): (&String, &Value)| ModelInfo::from_json(&json!(alias), &model["supportEfforts"]);
    Some(listing["models"].as_object()?.iter().filter_map(info).collect())
}

impl Harness for Kimi {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["--output-format", if job.plain_output { "text" } else { "stream-json" }]);
        run.option("--model", job.model).env("KIMI_CODE_NO_AUTO_UPDATE", 1);
        // A session keeps its agent, and refuses to be given one again.
        if let Some(tools) = job.nonempty_tool_list(tool_name)?.filter(|_| !job.resume) {
            run.file("--agent-file", job.files.join("agent.md"), agent_file(&tools));
        }
        run.session(job, &["--session"]);
        pass_prompt(job, &mut run);
        Ok(run)
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        Some(vec!["--session".into()])
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs { shell: ShellUse::Plain, key_prefixes: &["KIMI_", "MOONSHOT_"], ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        vec![state_dir(host)]
    }
}

#[derive(Default)]
struct Stream;

#[derive(Deserialize)]
struct Speaker {
    role: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolReply {
    tool_call_id: String,
    content: Output,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    content: Option<String>,
    session_id: Option<String>,
    error_message: String,
    status_code: Option<u16>,
    delay_ms: Option<f64>,
    tool_calls: Lenient<Vec<Call>>,
}

#[derive(Deserialize)]
struct Call {
    #[serde(default)]
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    /// JSON, in a string.
    #[serde(default)]
    arguments: String,
}

/// A line of `session_index.jsonl`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Indexed {
    session_id: String,
    session_dir: PathBuf,
    work_dir: PathBuf,
}

/// A line of an agent's `wire.jsonl`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    r#type: String,
    /// In milliseconds.
    time: i64,
    model: Option<String>,
    usage: Lenient<Tokens>,
}

/// With no id, it is the one session that began in the workspace during the turn. Of two, either could be the user's.
fn find_session(turn: &TurnSoFar) -> Option<Indexed> {
    #[derive(Deserialize)]
    struct Opening {
        created_at: i64,
    }
    let is_new = |entry: &Indexed| {
        let opening = session::first_line::<Opening>(&entry.session_dir.join("agents/main/wire.jsonl"));
        opening.is_some_and(|opening| opening.created_at >= turn.started.as_millisecond())
    };
    let mut found = BTreeMap::new();
    session::each_line(&state_dir(turn.host).join("session_index.jsonl"), |entry: Indexed| {
        if turn.session.map_or_else(|| entry.work_dir == turn.workspace && is_new(&entry), |id| id == entry.session_id)
        {
            found.insert(entry.session_id.clone(), entry);
        }
    });
    found.pop_first().filter(|_| found.is_empty()).map(|(_, entry)| entry)
}

impl Decoder for Stream {
    fn line(&mut self, text: &str) -> Decoded {
        Ok(match parse::<Speaker>(text)?.role.as_str() {
            "assistant" => {
                let line: Line = parse(text)?;
                let call = |Call { id, function }| {
                    parse::<ToolInput>(&function.arguments).unwrap_or_default().call(&id, &function.name)
                };
                line.content.map(Event::text).into_iter().chain(line.tool_calls.0.into_iter().map(call)).collect()
            }
            "tool" => {
                let reply: ToolReply = parse(text).unwrap_or_default();
                vec![wire::tool_result(&reply.tool_call_id, "", ToolStatus::Succeeded, reply.content)]
            }
            "meta" => {
                let line: Line = parse(text)?;
                match line.r#type.as_str() {
                    "turn.step.retrying" => {
                        vec![Event::Retry(SIGNS.fault(&line.error_message, line.status_code).retried_in(line.delay_ms))]
                    }
                    "session.resume_hint" => {
                        line.session_id.map(Event::session).into_iter().chain([Event::TURN_COMPLETED]).collect()
                    }
                    _ => vec![],
                }
            }
            _ => return Err(Unrecognised),
        })
    }

    /// Its stream has no usage and no model, and names the session only when a turn succeeds.
    fn in_session_files(&self, turn: &TurnSoFar) -> Vec<Event> {
        let Some(found) = find_session(turn) else { return Vec::new() };
        let (mut used, mut asked, mut answered) = (Usage::default(), None, None);
        for agent in session::newest_first(&found.session_dir.join("agents")) {
            let is_main = agent.ends_with("main");
            session::each_line(&agent.join("wire.jsonl"), |record: Record| match record.r#type.as_str() {
                _ if record.time < turn.started.as_millisecond() => {}
                // A usage record has only the user's alias for the model.
                "llm.request" if is_main => asked = record.model,
                "usage.record" => {
                    used = used.plus(record.usage.usage(None));
                    answered = asked.take().or(answered.take());
                }
                _ => {}
            });
        }
        [Event::session(found.session_id), Event::total_usage(used)]
            .into_iter()
            .chain(answered.map(Event::model))
            .collect()
    }

    /// The resume hint is a courtesy. Its exit status is reliable.
    fn announces_end(&self) -> bool {
        false
    }

    /// The output of the agent's commands is copied to stderr, so kimi's own verdict comes first.
    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        let verdict = stderr.rsplit_once("error: failed to run prompt: ").map(|(_, rest)| rest);
        match verdict.and_then(|rest| rest.split("\nSee log: ").next()) {
            Some(cause) => Some(SIGNS.fault(cause, None)),
            None => SIGNS.fault_in_log(stderr).map(|fault| Fault::of_class(FaultClass::Other, &fault.message)),
        }
    }
}
