//! Oh My Pi, a fork of pi with the same event stream.

use super::pi;
use super::prelude::*;
use crate::text::shell_path;

pub static ADAPTER: Adapter = Adapter {
    name: "omp",
    title: "Oh My Pi",
    binary: "omp",
    shared_name: Some("omp"),
    install: "bun install -g @oh-my-pi/pi-coding-agent",
    verified: Some("18.2.3"),
    transport: Transport::Stdin,
    efforts: Efforts::Levels(&["off", "minimal", "low", "medium", "high", "xhigh", "max", "auto"], "pi-thinking-flag"),
    features: &[SafeMode, Sessions, ToolList, SafeSlashCommands, LiveTokens, LiveCost],
    // It takes settings, such as the model, from all of these, and does so before it reads our overlay.
    withheld: &[".omp", ".claude", ".codex", ".cursor", ".gemini", ".opencode", "opencode.json", "opencode.jsonc"],
    nesting_variables: &[],
    facts: Facts {
        help: &["--help"],
        overriding_keys: &[],
        skills: Some(SkillDirs { user: |host| agent_dir(host).join("skills"), project: ".omp/skills" }),
        listing: Some(Listing { args: &["models", "--json"], stdin: "", parse: models }),
    },
    configure: super::configure::<Omp>,
    decoder: super::decoder::<pi::Stream>,
};

/// The sources of tools and commands that a held run goes without. The list is also that of disabled model providers,
/// so it must not have `claude` or `codex`, which a user may call theirs. The safe copy lacks those two folders.
const DISCOVERY_PROVIDERS: [&str; 4] = ["native", "agents", "claude-plugins", "omp-plugins"];
const TOOL_GUARD: &str = include_str!("omp_tools.js");
const SHELL_TOOL: &str = include_str!("omp_shell.js");

#[derive(Deserialize, Serialize, JsonSchema)]
struct Omp {}

fn config_dir(host: &Host) -> PathBuf {
    host.home.join(host.var("PI_CONFIG_DIR").unwrap_or(".omp"))
}

fn agent_dir(host: &Host) -> PathBuf {
    host.var("PI_CODING_AGENT_DIR").map_or_else(|| config_dir(host).join("agent"), |dir| host.expand_home(dir))
}

fn no_discovery_overlay(host: &Host) -> Value {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Settings {
        disabled_providers: Vec<Value>,
    }
    // The overlay's list replaces the user's, which would turn their disabled providers back on.
    let user = ["config.yml", "config.yaml"].iter().find_map(|name| host.read_settings(&agent_dir(host).join(name)));
    let mut disabled =
        user.and_then(|yaml| serde_saphyr::from_str::<Settings>(&yaml).ok()).unwrap_or_default().disabled_providers;
    disabled.extend(DISCOVERY_PROVIDERS.map(Value::from));
    json!({"mcp": {"enableProjectConfig": false}, "disabledProviders": disabled})
}

fn tool_name(tool: Tool) -> &'static str {
    match tool {
        Tool::Read => "read",
        Tool::Grep => "grep",
        Tool::Glob => "glob",
        Tool::Bash => "bash",
        Tool::Edit => "edit",
        Tool::Write => "write",
        Tool::WebFetch => "",
        Tool::WebSearch => "web_search",
    }
}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    let listing: Value = json::from_str(listing).ok()?;
    let efforts = |model: &Value| if model["reasoning"] == false { json!([]) } else { model["thinking"].clone() };
    let info = |model: &Value| ModelInfo::from_json(&model["selector"], &efforts(model));
    Some(listing["models"].as_array()?.iter().filter_map(info).collect())
}

impl Harness for Omp {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::in_mode_for(job);
        run.args_if(!job.keep_session, &["--no-session"])
            .path("--cwd", job.workspace)
            .option("--model", job.model)
            .option("--thinking", job.effort)
            .session(job, &["--resume="])
            .args(&["--approval-mode", if job.read_only && job.handover.is_none() { "always-ask" } else { "yolo" }]);
        let mut overlay = json!({});
        // Its tool list covers only its own tools, so the sources of others are turned off with it.
        if let Some(tools) = job.tool_list(&Tool::READING, tool_name) {
            let guard = TOOL_GUARD.replacen("TOOLS", &json!(tools.split(',').collect::<Vec<_>>()).to_string(), 1);
            run.tools(Some(tools)).file("--extension", job.files.join("tools.js"), guard);
            // With `native` off it would not look there, and one of them may bring the user's provider.
            let extensions = agent_dir(job.host).join("extensions");
            if extensions.is_dir() {
                run.path("--extension", &extensions);
            }
            overlay = no_discovery_overlay(job.host);
        }
        let has_shell = job.held_to(&Tool::READING).is_none_or(|tools| tools.contains(&Tool::Bash));
        if let Some(handover) = job.handover.filter(|_| has_shell) {
            let settings = json!(shell_path(&handover.stand_in()));
            run.file(
                "--extension",
                job.files.join("shell.js"),
                SHELL_TOOL.replacen("SETTINGS", &settings.to_string(), 1),
            );
            if job.read_only {
                // Only our tool sets this variable, so if that does not load, nothing runs.
                run.env("PI_SHELL_PREFIX", r#"[ -n "$DELEGATE_SHELL" ] || exit 126;"#);
            }
        }
        // Its turn would end before a sub-agent in the background had begun.
        overlay["async"] = json!({"enabled": false});
        // A steer would send the running command to the background, where its result is lost.
        overlay["bash"] = json!({"autoBackground": {"enabled": false}});
        run.file("--config", job.files.join("overlay.yml"), overlay);
        if job.read_only {
            run.args(&["--no-skills", "--no-rules", "--no-lsp"]);
            // Its runtime loads `bunfig.toml` and `.env` from the folder that it starts in.
            run.start_in = Some(job.files.to_owned());
        }
        Ok(run)
    }

    fn interactive_resume(&self, _: &Job) -> Option<Vec<String>> {
        Some(vec!["--resume".into()])
    }

    /// `--resume` would move the session, away from where we continue it.
    fn interactive_resume_in(&self, _: &Job, _: &Path) -> Option<Vec<String>> {
        Some(vec!["--fork".into()])
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs { shell: ShellUse::Plain, key_prefixes: super::MODEL_VENDORS, ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        let xdg = ["XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"]
            .into_iter()
            .filter_map(|variable| Some(PathBuf::from(host.var(variable)?).join("omp")))
            // It moves to one of these as soon as it exists, so we must not be the ones to create it.
            .filter(|dir| dir.is_dir());
        [config_dir(host), agent_dir(host)].into_iter().chain(xdg).collect()
    }
}
