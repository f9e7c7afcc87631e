//! The command that tells the user of a run.

use super::{PlanContext, Request};
use crate::model::{SavedRequest, Spec};
use crate::prelude::*;
use crate::store::{Part, Store};

/// It runs outside the sandbox.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notify {
    pub command: String,
    pub folder: PathBuf,
}

impl Notify {
    /// A nested run has that of its root. One from the config runs where no agent has been.
    pub(super) fn of(request: &Request, context: &PlanContext, spec: &Spec, store: &Store) -> Option<Self> {
        let in_checkout =
            |spec: &Spec, command| Self { command, folder: spec.source.root.join(&spec.source.started_in) };
        let of_root = || {
            let root = store.load(&context.parent.as_ref()?.spec.nesting.root)?;
            Some(in_checkout(root.spec(), root.record.read_json::<SavedRequest>(Part::Request).ok()?.options.notify?))
        };
        let given = request.options.notify.clone().map(|command| in_checkout(spec, command)).or_else(of_root);
        given.or_else(|| {
            Some(Self { command: context.config.settings.notify.clone()?, folder: context.host.home.clone() })
        })
    }
}
