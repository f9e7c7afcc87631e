//! What a client asks for.

use super::Resume;
use super::Whole;
use crate::model::ProjectCommands;
use crate::model::review::Reviewing;
use crate::model::{Mode, Options, RunId, engine_and_model};

#[derive(Debug, Clone, Default)]
pub struct Request {
    /// An engine's name, `auto`, `ENGINE:MODEL`, or several with commas.
    pub engine: String,
    pub mode: Mode,
    pub prompt: String,
    pub options: Options,
    pub pass_through: bool,
    /// The model was given as `ENGINE ALIAS MODE`, so it must be an alias.
    pub model_is_alias: bool,
    pub from_json: bool,
    /// The user asked for `auto`.
    pub engine_is_chosen: bool,
    /// Of the engines that `auto` passed over.
    pub warnings: Vec<String>,
    /// How often a missed schema is corrected, if not as the config says.
    pub corrections: Option<u32>,
    /// The same task for other engines, which take over in turn on any failure, each with a timeout of its own.
    pub alternatives: Vec<Request>,
    pub resume: Option<Box<Resume>>,
    /// A resume that starts no harness, and only runs its check.
    pub is_check_only: bool,
    /// The safe run that this work run takes up, and a brief of that.
    pub follows: Option<(RunId, String)>,
    /// See [`crate::model::Spec::fan_out`].
    pub fan_out: Option<String>,
    pub reviewing: Option<Reviewing>,
    pub whole: Option<Whole>,
    /// `None` until it has its defaults.
    pub from_project: Option<ProjectCommands>,
    /// Its check has the repros of a review's findings too.
    pub checks_repros: bool,
    /// See [`crate::model::Spec::is_for_base`].
    pub is_for_base: bool,
}

impl Request {
    pub fn new(engine: &str, mode: Mode, prompt: &str, options: Options) -> Self {
        Self { engine: engine.to_owned(), mode, prompt: prompt.to_owned(), options, ..Self::default() }
    }

    /// The same task for `entry`, which is `ENGINE` or `ENGINE:MODEL`. What was chosen for another engine is dropped.
    pub fn for_engine(&self, entry: &str) -> Self {
        let ((engine, model), mut request) = (engine_and_model(entry), self.clone());
        if engine != self.engine {
            request.engine = engine.to_owned();
            request.options = Options { reasoning_effort: None, fast: None, agent: None, ..request.options };
        }
        if engine != self.engine || model.is_some() {
            (request.options.model, request.model_is_alias) = (model.map(str::to_owned), false);
        }
        request
    }

    /// A call is recorded only if something will need to find it again.
    pub fn asks_for_record(&self) -> bool {
        let Options { group, detach, key, name, .. } = &self.options;
        self.mode != Mode::Call
            || group.is_some()
            || *detach
            || key.is_some()
            || name.is_some()
            || self.resume.is_some()
    }

    /// Whether the harness gets its read-only policy.
    pub fn is_read_only(&self) -> bool {
        self.mode == Mode::Safe || self.options.read_only || self.options.pure
    }
}
