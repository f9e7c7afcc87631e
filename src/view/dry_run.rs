//! What `dry-run` prints: the plan, less the task and the values of variables.

use super::fields::{SettingFields, sandbox_text};
use super::{Page, View};
use crate::harness::Transport;
use crate::model::{Placement, Worktree};
use crate::plan::{Plan, Prompt};
use crate::prelude::*;
use crate::text::{shell_path, shell_word};

const PROMPT_MASK: &str = "<prompt>";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DryRun<'a> {
    dry_run: bool,
    #[serde(flatten)]
    setting: SettingFields<'a>,
    argv: Vec<String>,
    prompt_transport: Transport,
    env_keys: Vec<&'a str>,
    framing: Framing<'a>,
    isolation: &'static str,
    planned_branch: Option<String>,
    planned_execution_cwd: Option<&'a Path>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit_policy: Option<CommitPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    setup: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fallback: Vec<&'a str>,
    /// What our sandbox lets the run write to, besides the tools' caches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writable: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile_env: Option<&'a BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub(super) warnings: &'a [String],
    #[serde(skip)]
    plan: &'a Plan,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CommitPolicy {
    forbid_commit: bool,
}

#[derive(Serialize)]
struct Framing<'a> {
    before: &'a str,
    after: &'a str,
}

impl<'a> DryRun<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let launch = plan.first_launch();
        let args = launch.args.iter().map(|arg| arg.fill(PROMPT_MASK, ""));
        Self {
            dry_run: true,
            setting: SettingFields::new(&plan.spec, &launch.engine),
            argv: [launch.program.name.clone()].into_iter().chain(args).collect(),
            prompt_transport: launch.transport,
            env_keys: launch.environment.set.keys().map(String::as_str).collect(),
            framing: Framing {
                before: &plan.prompt.before,
                after: launch.schema_instructions.as_ref().unwrap_or(&plan.prompt.after),
            },
            isolation: match plan.spec.placement {
                Placement::InPlace => "none",
                Placement::Copy => "worktree temporary",
                Placement::Worktree(_) => "worktree persistent",
                Placement::EmptyFolder => "call temporary cwd",
            },
            planned_branch: plan.spec.worktree().map(Worktree::branch),
            planned_execution_cwd: plan.spec.worktree().map(|_| plan.spec.workspace.as_path()),
            commit_policy: plan.spec.forbid_commit.then_some(CommitPolicy { forbid_commit: true }),
            setup: plan.spec.setup.as_deref(),
            verify: plan.spec.verify.as_deref(),
            fallback: plan.launches[1..].iter().map(|launch| launch.engine.name.as_str()).collect(),
            writable: if launch.engine.sandbox.is_ours() {
                let git_dirs = if plan.spec.worktree().is_some() { Vec::new() } else { plan.spec.git_dirs() };
                [plan.spec.reach(), git_dirs, launch.footprint.state.clone()].concat()
            } else {
                Vec::new()
            },
            profile_env: launch.profile_env.as_ref(),
            warnings: &launch.engine.warnings,
            plan,
        }
    }
}

impl View for DryRun<'_> {
    fn text(&self, page: &mut Page) {
        let (spec, engine) = (&self.plan.spec, &self.plan.first_launch().engine);
        let place = match &spec.placement {
            Placement::Worktree(worktree) => {
                format!("a new worktree, {}, on {}", spec.workspace.display(), worktree.branch())
            }
            Placement::InPlace => spec.source.root.display().to_string(),
            Placement::Copy => format!("a copy of {}", spec.source.root.display()),
            Placement::EmptyFolder => "an empty folder".to_owned(),
        };
        page.field("engine", &engine.name)
            .field("runs in", place)
            .field("sandbox", sandbox_text(engine.sandbox, engine.guarantees));
        let fallback = (!self.fallback.is_empty()).then(|| self.fallback.join(", "));
        for (label, value) in [("setup", self.setup), ("verify", self.verify), ("fallback", fallback.as_deref())] {
            value.iter().for_each(|value| _ = page.field(label, value));
        }
        self.setting.caps.iter().for_each(|cap| _ = page.field("cap", cap));
        if !self.writable.is_empty() {
            let paths: Vec<String> = self.writable.iter().map(|path| shell_path(path)).collect();
            page.field("writable", paths.join(" "));
        }
        let transport = match self.prompt_transport {
            Transport::Stdin => "on stdin",
            Transport::File => "in a private file",
            Transport::Argv => "as an argument",
        };
        let masked = Prompt { task: PROMPT_MASK.to_owned(), ..self.plan.prompt.clone() };
        page.field("argv", self.argv.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
            .field("sets", self.env_keys.join(" "))
            .field("prompt", format!("{transport}, framed as:"))
            .block(&format!("\n{}", self.plan.first_launch().prompt_text(&masked)))
            .warnings(self.warnings);
    }
}
