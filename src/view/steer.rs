//! What has become of a message to a running agent.

use super::{Page, View};
use crate::core::Sent;
use crate::model::{RunId, Status, SteerMethod, Steered};
use crate::prelude::*;
use crate::store::Run;

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.steer.v1", rename_all = "camelCase")]
pub struct SentView<'a> {
    alias: &'a str,
    run_id: &'a RunId,
    status: Status,
    #[serde(flatten)]
    steered: Steered,
    pub message: String,
}

impl<'a> SentView<'a> {
    pub fn new(Sent { run, steered }: &'a Sent) -> Self {
        let how = match steered.method {
            SteerMethod::NextTurn => "gets the message with its next turn",
            SteerMethod::InTurn => "takes the message within its turn",
            SteerMethod::Session => "is interrupted, and goes on in its session",
            SteerMethod::Brief => "is interrupted, and goes on from a brief",
        };
        let reach = match steered {
            Steered { delivered: true, .. } => "the model has it",
            Steered { method: SteerMethod::InTurn, .. } => {
                "the model gets it when the current step ends, or with --now at once"
            }
            _ => "the model does not have it yet",
        };
        let message = format!("{} {how}; {reach}", run.alias());
        Self { alias: run.alias(), run_id: run.id(), status: run.status(), steered: *steered, message }
    }
}

impl View for SentView<'_> {
    fn text(&self, page: &mut Page) {
        page.block(&self.message);
    }
}

#[derive(Serialize)]
pub struct SteerFields {
    pub text: String,
    #[serde(flatten)]
    pub steered: Steered,
}

impl SteerFields {
    pub fn of(run: &Run) -> Vec<Self> {
        let fields =
            |(steer, steered): (crate::model::Steer, _)| Self { text: crate::text::gist(&steer.text, 500), steered };
        run.steers().into_iter().map(fields).collect()
    }
}
