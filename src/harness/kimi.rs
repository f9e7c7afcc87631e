//! Moonshot's Kimi Code.

use super::prelude::*;

pub static ADAPTER: Adapter = Adapter {
    name: "kimi",
    title: "Kimi Code",
    binary: "kimi",
    install: "npm install -g @moonshot-ai/kimi-code",
    verified: Some("2.1.0"),
    transport: Transport::Argv,
    efforts: Efforts::Unsupported,
    features: &[SafeMode, Sessions, ToolList],
    withheld: &[],
    nesting_variables: &[],
    facts: Facts {
        help: &["--help"],
        overriding_keys: &[],
        skills: Some(SkillDirs {
            user: |host| host.dir("KIMI_CODE_HOME", ".kimi-code").join("skills"),
            project: ".kimi-code/skills",
        }),
        listing: Some(Listing { args: &["provider", "list", "--json"], stdin: "", parse: models }),
    },
    configure: super::configure::<Kimi>,
    decoder: super::decoder::<Stream>,
};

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
    let listing: Value = serde_json::from_str(listing).ok()?;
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
        // Joined to its flag, a prompt that starts with a dash is still a value.
        run.args.push(Arg::Prompt { prefix: "--prompt=".to_owned() });
        Ok(run)
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        Some(vec!["--session".into()])
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        vec![host.dir("KIMI_CODE_HOME", ".kimi-code")]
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
                    "turn.step.retrying" => vec![Event::Retry(Fault::new(&line.error_message, line.status_code))],
                    "session.resume_hint" => {
                        line.session_id.map(Event::session).into_iter().chain([Event::TURN_COMPLETED]).collect()
                    }
                    _ => vec![],
                }
            }
            _ => return Err(Unrecognised),
        })
    }

    /// The resume hint is a courtesy. Its exit status is reliable.
    fn announces_end(&self) -> bool {
        false
    }

    /// The output of the agent's commands is copied to stderr, so kimi's own verdict comes first.
    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        match stderr.lines().rev().find_map(|line| line.strip_prefix("error: failed to run prompt: ")) {
            Some(cause) => Some(Fault::new(cause, None)),
            None => Fault::from_log(stderr).map(|fault| Fault { class: FaultClass::Other, ..fault }),
        }
    }
}
