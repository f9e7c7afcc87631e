//! Puts a run's policy into force around each step that runs the agent's code, and tidies up after it.

use super::supervisor::Supervisor;
use super::turn::no_sandbox;
use super::verdict::not_started;
use crate::files::{remove, replace_whole};
use crate::git::{self, GitSettings, Repo};
use crate::harness;
use crate::host::Host;
use crate::model::ProjectCommands;
use crate::model::{Failure, FailureKind, Mode, Placement, Sandbox, Spec};
use crate::plan::Parent;
use crate::prelude::*;
use crate::sandbox::{self, Enclosure, Policy, Rules};
use crate::store::Run;
use crate::workspace::changes::Baseline;

/// In the record, so that whoever closes a lost run can compare too.
const GIT_SETTINGS: &str = "git-settings.json";
const SET_ASIDE: &str = "set-aside";

/// The rules of one step.
#[derive(Default)]
pub struct Rings {
    /// `None` under the harness's own sandbox, or none.
    pub harness: Option<Rules>,
    pub commands: Option<Rules>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    SetUp,
    Turn,
    Check,
}

/// For our own git, wherever it may meet a filter that the run's agent wrote.
pub fn git_rules(spec: &Spec, sandbox: Sandbox) -> Option<Rules> {
    let host = Host::current().ok()?;
    let policy =
        || Policy { spec, host: &host, logins: harness::logins(&host), borrowed: Vec::new(), git_dirs: Vec::new() };
    match sandbox {
        Sandbox::Landlock | Sandbox::Seatbelt => Some(policy().for_git()),
        Sandbox::Native if sandbox::available().is_ours() => Some(policy().like_native()),
        Sandbox::Native | Sandbox::None => None,
    }
}

impl Supervisor<'_> {
    /// Call [`Supervisor::leave_sandbox`] once the step's processes are gone, even if this fails.
    /// A command that `is_foreign`, being a model's or a repository's, gets our sandbox whichever the harness has.
    pub fn enter_sandbox(&mut self, step: Step, is_foreign: bool) -> Result<Rings, Failure> {
        if step != Step::SetUp {
            self.guard_pushes()?;
        }
        let (spec, launch) = (&self.plan.spec, self.launch());
        let rings = match if is_foreign { sandbox::available() } else { launch.engine.sandbox } {
            Sandbox::None => return Ok(Rings::default()),
            Sandbox::Native if step == Step::SetUp => Rings::default(),
            Sandbox::Native => Rings { harness: None, commands: git_rules(spec, Sandbox::Native) },
            Sandbox::Landlock | Sandbox::Seatbelt => {
                let git_dirs = self.open_git().map_err(|cause| no_sandbox(&cause))?;
                let host = self.host.clone().with_variables(launch.profile_env.as_ref().unwrap_or(&BTreeMap::new()));
                let policy = Policy {
                    spec,
                    host: &host,
                    logins: harness::logins(&self.host),
                    borrowed: self.borrowed(),
                    git_dirs,
                };
                let harness = (step == Step::Turn).then(|| policy.for_harness(&launch.footprint));
                let commands = if step == Step::SetUp { Policy::for_set_up } else { Policy::for_commands };
                let mut rings = Rings { harness, commands: Some(commands(&policy, &launch.footprint)) };
                for rules in rings.harness.iter_mut().chain(&mut rings.commands).filter(|_| step != Step::SetUp) {
                    rules.readable.extend(self.baseline.iter().flat_map(Baseline::read_by_guard));
                }
                rings
            }
        };
        let enclosure = Enclosure { run: spec.id.clone(), rules: rings.commands.clone() };
        let written = serde_json::to_vec(&enclosure)
            .map_err(io::Error::from)
            .and_then(|json| replace_whole(&spec.scratch.enclosure(), &json));
        written.map(|()| rings).map_err(|cause| no_sandbox(&cause))
    }

    /// Gives the agent and the check a `git` that keeps the user's uncommitted changes out of their pushes, where it has any.
    fn guard_pushes(&self) -> Result<(), Failure> {
        let (spec, link) = (&self.plan.spec, self.plan.spec.scratch.git_wrapper());
        let guard = || {
            let own = self
                .baseline
                .as_ref()
                .map_or(Ok(None), |baseline| baseline.guard_pushes(&spec.scratch.temp, &self.host))?;
            // A run that an agent starts in place is in that agent's worktree.
            let is_nested_in_place = spec.placement == Placement::InPlace && spec.nesting.parent.is_some();
            let parent =
                || Parent::find().ok().flatten().and_then(|it| fs::read_link(it.spec.scratch.git_wrapper()).ok());
            let Some(folder) = own.or_else(|| is_nested_in_place.then(parent)?) else { return Ok(()) };
            git::Result::Ok(remove(&link).and_then(|()| std::os::unix::fs::symlink(folder, &link))?)
        };
        let guarded = guard().context(Code::ChildLaunchFailed, "cannot keep your uncommitted changes out of pushes");
        guarded.map_err(|error| not_started(FailureKind::Sandbox, error))
    }

    /// Gives the folders that the agent's commits will write to.
    fn open_git(&self) -> git::Result<Vec<PathBuf>> {
        let spec = &self.plan.spec;
        let Some(dirs) = spec.source.repo.as_ref().filter(|_| spec.mode == Mode::Work) else { return Ok(Vec::new()) };
        if let Some(worktree) = spec.worktree() {
            let wrapper = fs::read_link(spec.scratch.git_wrapper()).ok();
            return Repo::from(dirs).make_private(&spec.workspace, &worktree.branch(), wrapper.as_deref());
        }
        // Inside another run's worktree, that is its private git directory.
        let writable = Repo::from(dirs).written_by_commits();
        if writable.contains(&dirs.common_dir) {
            let noted = serde_json::to_vec(&GitSettings::of(dirs)).map_err(io::Error::from)?;
            replace_whole(&self.recorder.run.record.folder().join(GIT_SETTINGS), &noted)?;
        }
        Ok(writable)
    }

    fn borrowed(&self) -> Vec<PathBuf> {
        let spec = &self.plan.spec;
        match (&self.copy, spec.source.repo.as_ref().zip(spec.worktree())) {
            (Some(copy), _) => copy.borrowed.clone(),
            (None, Some((dirs, worktree))) => Repo::from(dirs).borrowed_by(&worktree.name()),
            (None, None) => Vec::new(),
        }
    }

    /// `output` is what the step printed last, besides what its tools did.
    pub fn leave_sandbox(&mut self, rings: &Rings, output: &str) {
        let spec = &self.plan.spec;
        let complaints = std::mem::take(&mut self.recorder.transcript.complaints);
        if let Some(rules) = rings.commands.as_ref().filter(|_| self.launch().engine.sandbox.is_ours()) {
            let lines = complaints
                .iter()
                .map(String::as_str)
                .chain(output.lines().filter(|line| sandbox::Watch::is_complaint(line)));
            lines.for_each(|line| self.watch.read_complaint(line, rules, &spec.workspace, &self.host));
        }
        let mut warnings = [self.watch.take_warnings(spec.read_only), close_git(&self.recorder.run)].concat();
        warnings.retain(|warning| !self.recorder.state.warnings.contains(warning));
        self.recorder.state.warnings.extend(warnings);
    }
}

/// Gives `command` the `git` that its step was given, if any.
pub fn wrap_git(spec: &Spec, command: &mut std::process::Command) {
    if let Ok(wrapper) = fs::read_link(spec.scratch.git_wrapper()) {
        git::use_wrapper(&wrapper, command);
    }
}

/// Makes the repository safe for the user's git again, after a step or a lost run. Gives warnings.
pub fn close_git(run: &Run) -> Vec<String> {
    let (spec, sandbox) = (run.spec(), run.engine().sandbox);
    let sandbox = if spec.from_project == ProjectCommands::default() { sandbox } else { sandbox::available() };
    let Some(dirs) = spec.source.repo.as_ref().filter(|_| sandbox.is_ours()) else { return Vec::new() };
    let closed = match &spec.placement {
        Placement::Worktree(worktree) => {
            Repo::from(dirs).end_private(&spec.workspace, &worktree.branch(), &|| git_rules(spec, sandbox))
        }
        Placement::InPlace => {
            let (folder, note) = (run.record.folder().join(SET_ASIDE), run.record.folder().join(GIT_SETTINGS));
            let before = fs::read(&note).ok().and_then(|json| json::from_slice::<GitSettings>(&json).ok());
            let warnings = before.map(|before| before.set_aside_changes(dirs, &folder)).unwrap_or_default();
            let _ = remove(&note);
            Ok(warnings)
        }
        Placement::Copy | Placement::EmptyFolder => Ok(Vec::new()),
    };
    closed
        .unwrap_or_else(|cause| vec![format!("what the run did to git's own files could not be looked over: {cause}")])
}
