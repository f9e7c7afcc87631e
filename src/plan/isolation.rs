//! Where a run works, and which kernel layer holds it there.

use super::{PlanContext, Request};
use crate::harness::{Adapter, Feature, OwnSandbox};
use crate::input::refuse_windows_path;
use crate::model::{GitDirs, HarnessPolicy, Isolation, Mode, Placement, RunId, Sandbox, Scratch, Spec};
use crate::prelude::*;
use crate::sandbox::Rules;
use crate::workspace::copy;

pub(super) struct Place {
    /// As asked for, or as the config's default.
    pub isolation: Isolation,
    pub placement: Placement,
    pub workspace: PathBuf,
}

pub(super) fn place(
    request: &Request,
    context: &PlanContext,
    id: &RunId,
    scratch: &Scratch,
    warnings: &mut Vec<String>,
) -> Result<Place> {
    let PlanContext { adapter, config, source, host, .. } = context;
    let defaults = &config.settings.isolation;
    let in_place = |isolation| Place { isolation, placement: Placement::InPlace, workspace: source.root.clone() };
    match request.mode {
        Mode::Call => {
            Ok(Place { isolation: Isolation::None, placement: Placement::EmptyFolder, workspace: scratch.call_dir() })
        }
        Mode::Work => {
            let isolation = match request.options.isolation {
                None | Some(Isolation::Auto) if request.options.forbid_commit || request.options.base.is_some() => {
                    Isolation::Worktree
                }
                asked => asked.unwrap_or(defaults.work),
            };
            match (request.resume.as_ref().map(|resume| resume.last.spec()), isolation) {
                (Some(Spec { isolation, placement: placement @ Placement::Worktree(_), workspace, .. }), _) => {
                    Ok(Place { isolation: *isolation, placement: placement.clone(), workspace: workspace.clone() })
                }
                (None, Isolation::Worktree) => super::worktree::place(request, context, id, warnings),
                (None, _) if request.options.include_dirty => {
                    Err(err!(InvalidOptionCombination, "--include-dirty is for a worktree")
                        .hint("Add --isolation worktree, or drop it."))
                }
                (_, isolation) => Ok(in_place(isolation)),
            }
        }
        Mode::Safe => {
            let mut isolation = request.options.isolation.unwrap_or(defaults.safe);
            if isolation == Isolation::None {
                if adapter.supports(Feature::SafeInPlace) {
                    return Ok(in_place(isolation));
                }
                warnings.push(format!("{} always reviews a copy, so isolation none was taken as auto", adapter.name));
                isolation = Isolation::Auto;
            }
            if source.is_everything(host) {
                let message = format!(
                    "{} is, or holds, your whole home folder, which is too large and too private to copy",
                    source.root.display()
                );
                return Err(Error::new(Code::SafeWorkspaceTooLarge, message)
                    .hint("Run in a project's folder, or name one with --cwd. For a question about no project, use call mode."));
            }
            Ok(Place { isolation, placement: Placement::Copy, workspace: copy::path_in(scratch) })
        }
    }
}

/// The harness's own sandbox where it has one that starts, and ours where a run needs one and it has not.
pub(super) fn sandbox(
    request: &Request,
    context: &PlanContext,
    policy: &HarnessPolicy,
    probe_passes: impl Fn(&[&str]) -> bool,
) -> Result<Sandbox> {
    if request.options.confine {
        let error =
            err!(SandboxUnavailable, "--confine needs Landlock or sandbox-exec, and this machine offers neither");
        let hint = "On Linux, use kernel 5.13 or later with Landlock enabled. Or run without --confine.";
        let ours = crate::sandbox::available();
        return if ours.is_ours() { Ok(ours) } else { Err(error.hint(hint)) };
    }
    Ok(match context.engine.harness.own_sandbox(request.is_read_only(), policy) {
        OwnSandbox::Unused if !request.is_read_only() => Sandbox::None,
        OwnSandbox::Always => Sandbox::Native,
        OwnSandbox::IfProbePasses(args) if probe_passes(args) => Sandbox::Native,
        OwnSandbox::IfInstalled(program) if context.host.find_program(program).is_some() => Sandbox::Native,
        _ => crate::sandbox::available(),
    })
}

/// What our sandbox lets the run write to. `None` if it is not ours that is in force.
pub(super) fn rules(context: &PlanContext, spec: &Spec, sandbox: Sandbox, warnings: &mut Vec<String>) -> Option<Rules> {
    if !sandbox.is_ours() {
        return None;
    }
    let writable = spec.reach();
    let state = context.engine.harness.state_dirs(&context.host);
    let git_dirs = spec.source.repo.iter().flat_map(GitDirs::written_by_commits);
    let protected = git_dirs.chain([spec.source.root.clone()]).collect();
    let inside_source = |dir: &&PathBuf| crate::host::resolve_existing(dir).starts_with(&spec.source.root);
    if let Some(dir) = state.iter().find(inside_source).filter(|_| spec.mode == Mode::Safe) {
        let (name, dir) = (context.adapter.name, dir.display());
        warnings.push(format!("{name} keeps its own state in {dir}, so that part of the source is not protected"));
    }
    Some(Rules { writable, state, protected, temp: spec.scratch.temp.clone() })
}

pub(super) fn writable_paths(request: &Request) -> Result<Vec<PathBuf>> {
    let resolve = |path: &PathBuf| {
        refuse_windows_path(path)?;
        path.canonicalize().ok().filter(|path| path.to_str().is_some()).ok_or_else(|| {
            err!(InvalidOptionValue, "--writable {} does not exist", path.display()).hint("Create it first.")
        })
    };
    request.options.writable.iter().map(resolve).collect()
}

pub(super) fn check_safe_in_place(fallback: &Adapter) -> Result<()> {
    if fallback.supports(Feature::SafeInPlace) {
        return Ok(());
    }
    let message = format!("{} reviews only a copy, so it cannot take over a review in place", fallback.name);
    Err(Error::new(Code::InvalidOptionCombination, message).hint("Drop --isolation none."))
}
