//! Where a run works, and which kernel layer holds it there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Context, Isolation, Mode, Request, Spec};
use crate::config::Policy;
use crate::error::{Code, Error, Result};
use crate::harness::{Adapter, Feature, OwnSandbox};
use crate::input::refuse_windows_path;
use crate::sandbox::{Rules, Sandbox};
use crate::store::RunId;
use crate::workspace::worktree::Worktree;
use crate::workspace::{Scratch, copy};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Placement {
    InPlace,
    /// A throwaway copy of the source.
    Copy,
    EmptyFolder,
    Worktree(Worktree),
}

#[derive(Clone)]
pub(super) struct Place {
    /// As asked for, or as the config's default.
    pub isolation: Isolation,
    pub placement: Placement,
    pub workspace: PathBuf,
}

pub(super) fn place(
    request: &Request,
    context: &Context,
    id: &RunId,
    scratch: &Scratch,
    warnings: &mut Vec<String>,
) -> Result<Place> {
    let Context { adapter, config, source, host, .. } = context;
    let defaults = &config.settings.isolation;
    let in_place = |isolation| Place { isolation, placement: Placement::InPlace, workspace: source.root.clone() };
    match request.mode {
        Mode::Call => {
            Ok(Place { isolation: Isolation::None, placement: Placement::EmptyFolder, workspace: scratch.call_dir() })
        }
        Mode::Work => {
            let isolation = match request.isolation {
                None | Some(Isolation::Auto) if request.forbid_commit || request.base.is_some() => Isolation::Worktree,
                asked => asked.unwrap_or(defaults.work),
            };
            match (request.resume.as_ref().map(|resume| resume.last.spec()), isolation) {
                (Some(Spec { isolation, placement: placement @ Placement::Worktree(_), workspace, .. }), _) => {
                    Ok(Place { isolation: *isolation, placement: placement.clone(), workspace: workspace.clone() })
                }
                (None, Isolation::Worktree) => super::worktree::place(request, context, id, warnings),
                (None, _) if request.include_dirty => {
                    Err(Error::new(Code::InvalidOptionCombination, "--include-dirty is for a worktree")
                        .hint("Add --isolation worktree, or drop it."))
                }
                (_, isolation) => Ok(in_place(isolation)),
            }
        }
        Mode::Safe => {
            let mut isolation = request.isolation.unwrap_or(defaults.safe);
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
            Ok(Place { isolation, placement: Placement::Copy, workspace: copy::tree_in(scratch) })
        }
    }
}

/// The harness's own sandbox where it has one that starts, and ours where a run needs one and it has not.
pub(super) fn sandbox(
    request: &Request,
    context: &Context,
    policy: &Policy,
    probe_passes: impl Fn(&[&str]) -> bool,
) -> Result<Sandbox> {
    if request.confine {
        return match Sandbox::of_this_machine() {
            Sandbox::None => Err(Error::new(
                Code::SandboxUnavailable,
                "--confine needs Landlock or sandbox-exec, and this machine offers neither",
            )
            .hint("On Linux, use kernel 5.13 or later with Landlock enabled. Or run without --confine.")),
            ours => Ok(ours),
        };
    }
    Ok(match context.engine.harness.own_sandbox(request.is_read_only(), policy) {
        OwnSandbox::Unused if !request.is_read_only() => Sandbox::None,
        OwnSandbox::Always => Sandbox::Native,
        OwnSandbox::IfProbePasses(args) if probe_passes(args) => Sandbox::Native,
        OwnSandbox::IfInstalled(program) if context.host.find_program(program).is_some() => Sandbox::Native,
        _ => Sandbox::of_this_machine(),
    })
}

/// What our sandbox lets the run write to. `None` if it is not ours that is in force.
pub(super) fn rules(context: &Context, spec: &mut Spec) -> Result<Option<Rules>> {
    if !spec.sandbox.is_ours() {
        return Ok(None);
    }
    let writable = spec.reach();
    let state = context.engine.harness.state_dirs(&context.host);
    let git_dirs = spec.source.repo.iter().flat_map(crate::git::Repo::git_dirs);
    let protected = git_dirs.chain([spec.source.root.clone()]).collect();
    let inside_source = |dir: &&PathBuf| crate::host::resolve_existing(dir).starts_with(&spec.source.root);
    if let Some(dir) = state.iter().find(inside_source).filter(|_| spec.mode == Mode::Safe) {
        spec.warnings.push(format!(
            "{} keeps its own state in {}, so that part of the source is not protected",
            spec.engine,
            dir.display()
        ));
    }
    Ok(Some(Rules { writable, state, protected }))
}

/// Our nearest equal to a harness's own sandbox, if that is the one in force and we have one.
pub(super) fn like_native(context: &Context, spec: &Spec) -> Option<Rules> {
    (spec.sandbox == Sandbox::Native && spec.mode == Mode::Work && Sandbox::of_this_machine().is_ours()).then(|| {
        let temp = [context.host.temp.clone(), PathBuf::from("/tmp")].into_iter().filter(|folder| folder.is_dir());
        Rules { writable: spec.reach().into_iter().chain(temp).collect(), ..Rules::default() }
    })
}

pub(super) fn writable_paths(request: &Request) -> Result<Vec<PathBuf>> {
    let resolve = |path: &PathBuf| {
        refuse_windows_path(path)?;
        path.canonicalize().ok().filter(|path| path.to_str().is_some()).ok_or_else(|| {
            Error::new(Code::InvalidOptionValue, format!("--writable {} does not exist", path.display()))
                .hint("Create it first.")
        })
    };
    request.writable.iter().map(resolve).collect()
}

pub(super) fn check_safe_in_place(fallback: &Adapter) -> Result<()> {
    if fallback.supports(Feature::SafeInPlace) {
        return Ok(());
    }
    Err(Error::new(
        Code::InvalidOptionCombination,
        format!("{} reviews only a copy, so it cannot take over a review in place", fallback.name),
    )
    .hint("Drop --isolation none."))
}
