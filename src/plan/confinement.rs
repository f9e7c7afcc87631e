//! Which kernel layer holds a run, and what that guarantees.

use super::{Parent, PlanContext, Request};
use crate::harness::{self, OwnSandbox, ShellUse};
use crate::host::resolve_existing;
use crate::input::refuse_windows_path;
use crate::model::{Grants, Guarantees, HarnessPolicy, Mode, Sandbox, Spec};
use crate::prelude::*;
use crate::sandbox::handover::Handover;
use crate::sandbox::{self, Enclosure, Footprint};

const NO_KERNEL_LAYER: &str = "this machine offers neither Landlock nor sandbox-exec";

/// How one engine is held in a run.
pub(super) struct Confinement {
    pub sandbox: Sandbox,
    pub guarantees: Guarantees,
    pub handover: Option<Handover>,
    pub footprint: Footprint,
    pub warnings: Vec<String>,
}

impl Confinement {
    /// Ours, unless the user chose otherwise or it cannot serve. `probe_passes` runs the harness.
    pub fn plan(
        request: &Request,
        context: &PlanContext,
        spec: &Spec,
        policy: &HarnessPolicy,
        probe_passes: impl Fn(&[&str]) -> bool,
    ) -> Result<Self> {
        let PlanContext { adapter, config, host, engine, .. } = context;
        let (options, needs, ours) = (&request.options, engine.harness.needs(host), sandbox::available());
        let binds = |parent: &Parent| parent.engine.sandbox.is_ours() || (parent.is_confined() && !spec.read_only);
        let asks_for_leave = |parent: &Parent| options.no_confine && !spec.read_only && parent.gates_unconfined();
        let is_required = options.confine || context.parent.as_ref().is_some_and(|it| binds(it) && !asks_for_leave(it));
        if is_required && !ours.is_ours() {
            return Err(err!(SandboxUnavailable, "--confine needs a sandbox, and {NO_KERNEL_LAYER}")
                .hint("On Linux, use kernel 5.13 or later with Landlock enabled. Or run without --confine."));
        }
        let is_asked_for = !options.writable.is_empty() || config.settings.sandbox.confine;
        let is_wanted = spec.read_only || is_required || (is_asked_for && !options.no_confine);
        let is_watched = is_wanted && ours.is_ours() && sandbox::can_watch();
        let can_hand_over = needs.shell != ShellUse::Unknown && !spec.pure && (is_watched || !spec.read_only);
        let own_script = if let ShellUse::Watched(name) = needs.shell { Some(name) } else { None };
        let handover = can_hand_over.then(|| Handover::plan(&spec.scratch, host, own_script)).flatten();
        // A reviewer's shell is safer in the harness's own sandbox than in the harness's ring of ours.
        let is_enough = is_wanted && ours.is_ours() && (handover.is_some() || !spec.read_only);
        let sandbox = match engine.harness.own_sandbox(spec.read_only, policy) {
            _ if is_required => ours,
            OwnSandbox::Required => Sandbox::Native,
            _ if is_enough => ours,
            OwnSandbox::Always => Sandbox::Native,
            OwnSandbox::IfProbePasses(args) if probe_passes(args) => Sandbox::Native,
            OwnSandbox::IfInstalled(program) if host.find_program(program).is_some() => Sandbox::Native,
            _ if is_wanted => ours,
            _ => Sandbox::None,
        };
        let handover = handover.filter(|_| sandbox.is_ours());
        let guarantees = Guarantees {
            // With no monitor, only a reviewer can be kept from changing modes.
            writes: if sandbox.is_ours() { is_watched || spec.read_only } else { sandbox == Sandbox::Native },
            reads: sandbox.is_ours(),
            network: spec.grants.is_offline && is_watched && (handover.is_some() || spec.pure),
            settings: sandbox.is_ours() && is_watched,
        };
        let footprint = Footprint {
            state: engine.harness.state_dirs(host),
            private: needs.private,
            other_accounts: other_accounts(context),
            key_prefixes: needs.key_prefixes.iter().map(|&prefix| prefix.to_owned()).collect(),
            hands_over_commands: handover.is_some(),
            picks_shell: (needs.shell == ShellUse::Picked).then(|| adapter.binary.to_owned()),
            ..Footprint::default()
        };
        let mut planned = Self { sandbox, guarantees, handover, footprint, warnings: Vec::new() };
        if is_wanted && !spec.read_only && sandbox == Sandbox::None {
            planned.warnings.push(format!("{NO_KERNEL_LAYER}, so this run has all your permissions"));
        }
        if sandbox.is_ours() {
            planned.warn_of_gaps(spec, context);
        }
        Ok(planned)
    }

    fn warn_of_gaps(&mut self, spec: &Spec, PlanContext { adapter, host, .. }: &PlanContext) {
        let name = adapter.name;
        let inside_source = |dir: &&PathBuf| resolve_existing(dir).starts_with(&spec.source.root);
        if let Some(dir) = self.footprint.state.iter().filter(|_| spec.mode == Mode::Safe).find(inside_source) {
            let dir = dir.display();
            self.warnings
                .push(format!("{name} keeps its own state in {dir}, so that part of the source is not protected"));
        }
        if spec.grants.is_offline && !spec.read_only && !self.guarantees.network {
            self.warnings.push(format!("the commands of {name} cannot be kept off the network here"));
        }
        let (reach, home) = (spec.reach(), resolve_existing(&host.home));
        let hidden = spec.grants.hidden.iter().map(|path| resolve_existing(path)).filter(|path| path.exists());
        for path in hidden.chain([home]).filter(|path| reach.iter().any(|folder| path.starts_with(folder))) {
            self.warnings.push(format!("nothing can be hidden at {}, as the run may write there", path.display()));
            (self.guarantees.reads, self.guarantees.settings) = (false, false);
        }
    }
}

/// The folders of each profile's accounts, and of the engines from the config.
fn other_accounts(PlanContext { config, host, .. }: &PlanContext) -> Vec<PathBuf> {
    let profiles = config.settings.profiles.environments(host);
    let of_profiles = profiles.iter().flat_map(|variables| harness::logins(&host.clone().with_variables(variables)));
    let of_engines = config.settings.engines.values().flat_map(|engine| harness::Harness::state_dirs(engine, host));
    of_profiles.chain(of_engines).collect()
}

pub(super) fn grants(request: &Request, context: &PlanContext) -> Result<Grants> {
    let PlanContext { adapter, config, host, parent, .. } = context;
    let read_only = request.is_read_only();
    let has_network = config.settings.policy.resolve(adapter.name, request.mode, read_only).network_access;
    let mut grants = config.settings.sandbox.grants(host, read_only, request.mode == Mode::Call, has_network);
    grants.readable.extend(existing_paths("--readable", &request.options.readable)?);
    grants.is_offline |= parent.as_ref().is_some_and(|parent| parent.is_confined() && parent.spec.grants.is_offline);
    Ok(grants)
}

pub(super) fn existing_paths(flag: &str, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let resolve = |path: &PathBuf| {
        refuse_windows_path(path)?;
        let missing = || err!(InvalidOptionValue, "{flag} {} does not exist", path.display()).hint("Create it first.");
        let real = path.canonicalize().ok().filter(|path| path.to_str().is_some()).ok_or_else(missing)?;
        Enclosure::check_reading(&real).map(|()| real)
    };
    paths.iter().map(resolve).collect()
}
