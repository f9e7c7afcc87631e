//! Where a run works.

use super::{PlanContext, Request};
use crate::harness::{Adapter, Feature};
use crate::model::{Isolation, Mode, Placement, RunId, Scratch, Spec};
use crate::prelude::*;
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

pub(super) fn check_safe_in_place(fallback: &Adapter) -> Result<()> {
    if fallback.supports(Feature::SafeInPlace) {
        return Ok(());
    }
    let message = format!("{} reviews only a copy, so it cannot take over a review in place", fallback.name);
    Err(Error::new(Code::InvalidOptionCombination, message).hint("Drop --isolation none."))
}
