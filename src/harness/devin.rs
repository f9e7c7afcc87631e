//! Cognition's Devin CLI. Built from its documentation, and not verified against the real binary.

use super::prelude::*;

pub static ADAPTER: Adapter = Adapter {
    name: "devin",
    title: "Devin",
    binary: "devin",
    shared_name: None,
    install: "see https://docs.devin.ai",
    verified: None,
    transport: Transport::File,
    efforts: Efforts::Unsupported,
    // No safe mode: a repository's own devin config can run hooks, and nothing is known to stop them.
    features: &[],
    withheld: &[],
    nesting_variables: &[],
    facts: Facts {
        help: &["--help"],
        overriding_keys: &[],
        skills: Some(SkillDirs {
            user: |host| host.dir("XDG_CONFIG_HOME", ".config").join("devin/skills"),
            project: ".devin/skills",
        }),
        listing: Some(Listing { args: &["models", "list", "--format", "json"], stdin: "", parse: models }),
    },
    configure: super::configure::<Devin>,
    decoder: || Box::new(PlainText::new(&SIGNS)),
};

const SIGNS: Signs = Signs {
    usage_limit: &["acu limit", "out of acus", "usage frozen", "usage is frozen"],
    auth: &["devin auth login", "login canceled"],
};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Devin {}

fn models(listing: &str) -> Option<Vec<ModelInfo>> {
    let listing: Value = json::from_str(listing).ok()?;
    let variants = listing["families"].as_array()?.iter().flat_map(|family| family["variants"].as_array()).flatten();
    Some(variants.filter_map(|variant| ModelInfo::from_json(&variant["model_uid"], &json!([]))).collect())
}

impl Harness for Devin {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        let mut run = Invocation::new(&["--respect-workspace-trust", "false"]);
        run.option("--model", job.model);
        if job.read_only {
            let permissions = json!({"allow": ["read", "grep", "glob"], "deny": ["edit", "write", "exec", "mcp__*"]});
            run.file("--config", job.files.join("config.json"), json!({"permissions": permissions}));
            run.args(&["--sandbox", "--permission-mode", "autonomous"]);
        } else {
            run.args(&["--permission-mode", "dangerous"]);
        }
        // `-p` takes an optional value, so it comes last.
        run.path("--prompt-file", &job.prompt_file()).args(&["-p"]);
        Ok(run)
    }

    fn needs(&self, _: &Host) -> Needs {
        Needs { key_prefixes: &["DEVIN_"], ..Needs::default() }
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        let homes = [host.dir("XDG_CONFIG_HOME", ".config"), host.dir("XDG_DATA_HOME", ".local/share")];
        homes.map(|home| home.join("devin")).into()
    }

    fn own_sandbox(&self, read_only: bool, _: &HarnessPolicy) -> OwnSandbox {
        if read_only { OwnSandbox::Required } else { OwnSandbox::Unused }
    }
}
