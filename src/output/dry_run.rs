//! What `dry-run` prints: the plan, less the task and the values of variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::fields::Setting;
use super::{Page, View};
use crate::harness::Transport;
use crate::plan::{Context, Placement, Plan};
use crate::text::shell_word;

const PROMPT_MASK: &str = "<prompt>";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DryRun<'a> {
    dry_run: bool,
    #[serde(flatten)]
    setting: Setting<'a>,
    argv: Vec<String>,
    prompt_transport: Transport,
    env_keys: Vec<&'a str>,
    framing: Framing<'a>,
    isolation: &'static str,
    planned_branch: Option<&'a str>,
    planned_execution_cwd: Option<&'a Path>,
    /// What our sandbox lets the run write to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writable: Vec<&'a PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile_env: Option<&'a BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip)]
    plan: &'a Plan,
}

#[derive(Serialize)]
struct Framing<'a> {
    before: &'a str,
    after: &'a str,
}

impl<'a> DryRun<'a> {
    pub fn new(plan: &'a Plan, context: &'a Context) -> Self {
        let args = plan.args.iter().map(|arg| arg.with_prompt(|| PROMPT_MASK.to_owned()));
        Self {
            dry_run: true,
            setting: Setting::new(&plan.spec),
            argv: [plan.program.name.clone()].into_iter().chain(args).collect(),
            prompt_transport: plan.transport,
            env_keys: plan.environment.set.keys().map(String::as_str).collect(),
            framing: Framing { before: &plan.prompt.before, after: &plan.prompt.after },
            isolation: match plan.spec.placement {
                Placement::InPlace => "none",
                Placement::Copy => "worktree temporary",
                Placement::EmptyFolder => "call temporary cwd",
            },
            planned_branch: None,
            planned_execution_cwd: None,
            writable: plan.confinement.iter().flat_map(|rules| rules.writable.iter().chain(&rules.state)).collect(),
            profile_env: context.profile.as_ref().map(|profile| &profile.env),
            warnings: &plan.spec.warnings,
            plan,
        }
    }
}

impl View for DryRun<'_> {
    fn text(&self, page: &mut Page) {
        let spec = &self.plan.spec;
        let place = match spec.placement {
            Placement::InPlace => spec.source.root.display().to_string(),
            Placement::Copy => format!("a copy of {}", spec.source.root.display()),
            Placement::EmptyFolder => "an empty folder".to_owned(),
        };
        page.field("runs in", place).field("sandbox", spec.sandbox);
        if !self.writable.is_empty() {
            page.field(
                "writable",
                self.writable.iter().map(|path| crate::text::shell_path(path)).collect::<Vec<_>>().join(" "),
            );
        }
        let transport = match self.prompt_transport {
            Transport::Stdin => "on stdin",
            Transport::File => "in a private file",
            Transport::Argv => "as an argument",
        };
        page.field("argv", self.argv.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
            .field("sets", self.env_keys.join(" "))
            .field("prompt", format!("{transport}, framed as:"))
            .block(&format!(
                "\n{}",
                crate::plan::Prompt { task: PROMPT_MASK.to_owned(), ..self.plan.prompt.clone() }.text()
            ))
            .warnings(self.warnings);
    }
}
