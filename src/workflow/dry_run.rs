//! A dry run: the script runs, each call is planned and gets a blank answer, and nothing is started or recorded.

use super::Script;
use super::blank::blank;
use super::call::{Call, CallCounter, is_mistake};
use super::shim::{Message, NoteKind, Op, Shim, Start};
use crate::config::Config;
use crate::core::check_launch;
use crate::host::Host;
use crate::model::{Isolation, Mode};
use crate::plan::auto;
use crate::prelude::*;
use crate::store::WorkflowSettings;

#[derive(Default)]
pub struct DryRunResult {
    pub calls: Vec<PlannedCall>,
    pub gates: Vec<String>,
    pub result: Value,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedCall {
    scope: String,
    pub label: Option<String>,
    pub phase: Option<String>,
    pub engine: Vec<String>,
    pub mode: Mode,
    model: Option<String>,
    effort: Option<String>,
    fast: Option<bool>,
    isolation: Option<Isolation>,
    schema: bool,
    pub prompt_bytes: usize,
}

pub async fn dry_run(script: &Script, args: &Value, settings: &WorkflowSettings, host: &Host) -> Result<DryRunResult> {
    let config = Config::load(host)?;
    // One item at a time, so that the calls are listed in the script's order.
    let start = Start { args, dry_run: true, ..Start::new(script) }.knowing(&config);
    let mut shim = Shim::spawn(&start, &settings.workspace, None, host).await?;
    let (mut result, mut counter) =
        (DryRunResult::default(), CallCounter::new(settings.budget_total, Default::default()));
    loop {
        let Message { id, op } = shim.next().await?;
        let reply = match op {
            Op::Agent { scope, call, inherited } => Call::parse(call, &inherited, settings, &config).and_then(|call| {
                let key = counter.key(&scope, &call);
                counter.spend(&key)?;
                result.plan(scope, call, settings)
            }),
            Op::Note { kind: NoteKind::ItemFailed, text, .. } => {
                result.warn(text);
                Ok(Value::Null)
            }
            Op::Note { .. } => Ok(Value::Null),
            Op::Steer { .. } => Ok(false.into()),
            Op::Budget => Ok(json!(counter.budget())),
            Op::Load { name, beside } => Script::nested(&name, &beside, host).map(|script| json!(script)),
            Op::Approved { .. } => Ok(Value::Null),
            Op::Gate { child, .. } => {
                result.gates.push(child);
                Ok(Value::Null)
            }
            Op::Return { value } => return Ok(DryRunResult { result: value, ..result }),
            Op::Fail { message, .. } => {
                return Err(Error::new(Code::WorkflowExecutionFailed, message)
                    .hint("In a dry run every answer is blank; the global `dry_run` is then True."));
            }
        };
        shim.reply(id, reply).await;
    }
}

impl DryRunResult {
    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn plan(&mut self, scope: String, call: Call, settings: &WorkflowSettings) -> Result<Value> {
        for request in call.requests(settings) {
            match request.with_defaults().and_then(auto::resolve).and_then(|request| check_launch(&request)) {
                Err(error) if is_mistake(&error) => return Err(error),
                // A prompt that is only an earlier answer is blank here, and would not be in earnest.
                Err(error) if error.code == Code::EmptyPrompt => {}
                Err(error) => self.warn(format!("a call would fail: {}", error.message)),
                Ok(_) => {}
            }
        }
        let schema = call.schema.clone().map(Value::Object);
        let answer = schema.as_ref().map_or_else(|| json!(""), blank);
        let Call { prompt, engine, mode, model, effort, schema, isolation, fast, label, phase, .. } = call;
        let (schema, prompt_bytes) = (schema.is_some(), prompt.len());
        let call =
            PlannedCall { scope, label, phase, engine, mode, model, effort, fast, isolation, schema, prompt_bytes };
        self.calls.push(call);
        Ok(answer)
    }
}
