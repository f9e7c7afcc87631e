//! ACP agents that need no config. An engine of the user's with the same name takes a preset's place.

use super::acp::ADAPTER as ACP;
use super::prelude::*;

pub static PRESETS: [&Adapter; 4] = [&COPILOT, &QWEN, &KILO, &GEMINI];

const HELP: Facts = Facts { help: &["--help"], ..Facts::NONE };

static COPILOT: Adapter = Adapter {
    name: "copilot",
    title: "GitHub Copilot CLI",
    binary: "copilot",
    install: "npm install -g @github/copilot",
    verified: Some("1.0.102"),
    withheld: &[".github", ".claude", ".agents", ".mcp.json", ".vscode"],
    facts: HELP,
    configure: super::configure::<Copilot>,
    ..ACP
};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Copilot {}

impl Harness for Copilot {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["--acp", "--no-auto-update"]);
        run.first_start(self.state_dirs(job.host)[0].join("config.json"), &["--acp", "--no-auto-update"]);
        run.option("--model", job.model);
        run.args_if(job.read_only, &["--disable-builtin-mcps", "--available-tools", "view", "grep", "glob"]);
        run.speak_acp(job, None).map(|()| run)
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs { key_prefixes: &["COPILOT_"], ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        let unpacked = host.cache.with_file_name("copilot");
        [host.dir("COPILOT_HOME", ".copilot"), unpacked].into_iter().chain(host.keychains()).collect()
    }
}

static QWEN: Adapter = Adapter {
    name: "qwen",
    title: "Qwen Code",
    binary: "qwen",
    install: "npm install -g @qwen-code/qwen-code",
    verified: Some("0.24.4"),
    features: &[SafeMode, Sessions, LiveTokens, LosesInstructions],
    withheld: &[".qwen", ".env"],
    facts: HELP,
    configure: super::configure::<Qwen>,
    ..ACP
};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Qwen {}

impl Harness for Qwen {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["--acp", "--approval-mode", "default"]);
        run.option("--model", job.model).args_if(job.read_only, &["--safe-mode"]);
        run.speak_acp(job, None).map(|()| run)
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs { shell: ShellUse::Plain, key_prefixes: &["OPENAI_", "DASHSCOPE_", "QWEN_"], ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        vec![host.dir("QWEN_HOME", ".qwen")]
    }
}

static KILO: Adapter = Adapter {
    name: "kilo",
    title: "Kilo Code",
    binary: "kilo",
    install: "npm install -g @kilocode/cli",
    verified: Some("7.7.9"),
    features: &[SafeMode, Sessions, LiveTokens, LiveCost, LosesInstructions],
    withheld: &[".kilo", ".kilocode", ".opencode", "kilo.json", "kilo.jsonc", "opencode.json", "opencode.jsonc"],
    facts: HELP,
    configure: super::configure::<Kilo>,
    ..ACP
};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Kilo {}

impl Harness for Kilo {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        const CONFIG: &str = "KILO_CONFIG_CONTENT";
        let (mut run, plugin) = (Invocation::new(&["acp"]), job.files.join("usage.js"));
        let mut config =
            super::opencode::config_in(CONFIG, job.host).ok_or_else(|| super::opencode::unusable(CONFIG))?;
        super::opencode::add_plugin(&mut config, &plugin);
        run.first_start(self.state_dirs(job.host)[0].join(".bash-permission-migrated"), &["debug", "config"]);
        run.env(CONFIG, config).write(plugin, include_str!("kilo_usage.js"));
        if job.read_only {
            let shell = if job.handover.is_some() { "allow" } else { "deny" };
            // The last match wins, and a key that the user's config has too keeps its place there. So ours are spelt otherwise.
            let permissions = json!({
                "**": "deny", "bas?": shell, "external_director?": shell, "glo?": "allow", "gre?": "allow", "rea?": "allow",
            });
            run.env("KILO_PERMISSION", permissions)
                .env("KILO_DISABLE_PROJECT_CONFIG", 1)
                .env("KILO_DISABLE_CLAUDE_CODE", 1);
        }
        run.speak_acp(job, job.model).map(|()| run)
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs { shell: ShellUse::Plain, key_prefixes: super::MODEL_VENDORS, ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        let state = host.dir("XDG_STATE_HOME", ".local/state");
        let homes = [host.dir("XDG_CONFIG_HOME", ".config"), host.dir("XDG_DATA_HOME", ".local/share")];
        let homes = homes.into_iter().chain([host.dir("XDG_CACHE_HOME", ".cache"), state.clone()]);
        homes.map(|home| home.join("kilo")).chain([state.join("kilo-sandbox-policy")]).collect()
    }
}

static GEMINI: Adapter = Adapter {
    name: "gemini",
    title: "Gemini CLI",
    binary: "gemini",
    install: "npm install -g @google/gemini-cli",
    withheld: &[".gemini", ".agents", ".env"],
    facts: HELP,
    configure: super::configure::<Gemini>,
    ..ACP
};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Gemini {}

impl Harness for Gemini {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["--acp", "--skip-trust", "--approval-mode", "default"]);
        run.option("--model", job.model).args_if(job.read_only, &["--extensions", "none"]);
        run.speak_acp(job, None).map(|()| run)
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs { key_prefixes: &["GEMINI_", "GOOGLE_"], ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        [host.dir("GEMINI_CLI_HOME", "").join(".gemini")].into_iter().chain(host.keychains()).collect()
    }
}
