//! A client of the Agent Client Protocol, version 1.
//!
//! Its crate is not used, as that turns on serde_json's `preserve_order`, and the digests of stored requests count on
//! sorted keys.

use std::hash::{BuildHasher, RandomState};

use super::acp_updates::{Spent, ToolCall, Updates};
use super::prelude::*;

/// What all agents that speak it have in common.
pub const ADAPTER: Adapter = Adapter {
    name: "",
    title: "",
    binary: "",
    shared_name: None,
    install: "",
    verified: None,
    transport: Transport::Stdin,
    efforts: Efforts::Unsupported,
    features: &[SafeMode, Sessions, CumulativeCost],
    // The protocol has no switch for a repository's hooks, and any of these may hold some.
    withheld: &[DOTFILES, "mcp.json", "opencode.json", "opencode.jsonc", "kilo.json", "kilo.jsonc"],
    nesting_variables: &[],
    facts: Facts::NONE,
    configure: super::configure::<super::CustomEngine>,
    decoder: super::decoder::<PlainText>,
};

/// The agents that also serve HTTP on loopback take a password from these, and are open to all without.
const PASSWORD_VARIABLES: [&str; 2] = ["OPENCODE_SERVER_PASSWORD", "KILO_SERVER_PASSWORD"];
/// Several agents end their turn at a refusal, and are then asked to go on.
const MOST_NUDGES: u32 = 3;
const NUDGE: &str = "That tool call is not allowed in this run. Carry on without it.";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    /// Unless a flag names it.
    model: Option<String>,
    access: Access,
}

/// Which requests for permission are granted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Access {
    Read,
    /// Its commands have a ring of their own.
    ReadAndExecute,
    All,
}

impl Invocation {
    /// `model` is chosen through the protocol.
    pub(super) fn speak_acp(&mut self, job: &Job, model: Option<&str>) -> Result<()> {
        if job.plain_output {
            return Err(err!(InvalidOptionCombination, "an ACP agent prints nothing for people to read")
                .hint("Drop --pass-through."));
        }
        super::custom::require_sandbox(job)?;
        let access = match (job.read_only, job.handover) {
            (false, _) => Access::All,
            (true, Some(_)) => Access::ReadAndExecute,
            (true, None) => Access::Read,
        };
        // std seeds this from the system, which fastrand does not.
        let secret = RandomState::new();
        let password = format!("{:x}{:x}", secret.hash_one(0), secret.hash_one(1));
        self.env.extend(PASSWORD_VARIABLES.map(|name| (name.to_owned(), password.clone())));
        self.protocol = Some(Protocol::Acp(Settings { model: model.map(str::to_owned), access }));
        Ok(())
    }
}

/// What our one open request is for.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Initialize,
    Open,
    ChooseModel,
    Prompt,
}

pub struct Client {
    outbox: Outbox,
    settings: Settings,
    workspace: PathBuf,
    prompt: String,
    session: Option<String>,
    stage: Stage,
    requests_made: u64,
    updates: Updates,
    is_cancelled: bool,
    loads_sessions: bool,
    nudges: u32,
}

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "jsonrpc")]
    _version: String,
    id: Option<Value>,
    method: Option<String>,
    params: Option<Box<serde_json::value::RawValue>>,
    #[serde(default)]
    result: Lenient<Outcome>,
    error: Option<Problem>,
}

/// The results of all our requests, in one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Outcome {
    agent_capabilities: Lenient<Capabilities>,
    agent_info: Lenient<AgentInfo>,
    session_id: Option<String>,
    config_options: Lenient<Vec<Choice>>,
    models: Lenient<Models>,
    stop_reason: Option<String>,
    usage: Lenient<Option<Spent>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Capabilities {
    load_session: bool,
}

#[derive(Default, Deserialize)]
struct AgentInfo {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Choice {
    id: String,
    category: String,
    current_value: Lenient<Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Models {
    current_model_id: String,
    available_models: Vec<Model>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Model {
    model_id: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Problem {
    code: i64,
    message: String,
    data: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PermissionRequest {
    tool_call: ToolCall,
    options: Vec<PermissionOption>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PermissionOption {
    option_id: String,
    kind: String,
}

impl Problem {
    fn fault(&self) -> Fault {
        const AUTH_REQUIRED: i64 = -32000;
        let details = [&self.data, &self.data["details"], &self.data["message"]].into_iter().find_map(Value::as_str);
        let report = details.map_or(self.message.clone(), |details| format!("{}: {details}", self.message));
        match Signs::NONE.coded_fault(&report, None, &self.data.to_string()) {
            Fault { class: FaultClass::Other, .. } if self.code == AUTH_REQUIRED && report.contains("uthenticat") => {
                Fault::of_class(FaultClass::Auth, &report)
            }
            fault => fault,
        }
    }
}

impl Client {
    pub fn new(settings: Settings, Opening { prompt, session, workspace }: Opening) -> Self {
        let mut client = Self {
            outbox: Outbox::default(),
            settings,
            workspace: workspace.to_owned(),
            prompt,
            session: session.map(str::to_owned),
            stage: Stage::Initialize,
            requests_made: 0,
            updates: Updates::default(),
            is_cancelled: false,
            loads_sessions: false,
            nudges: 0,
        };
        // With no capabilities of ours, it reads files and runs commands itself, and so inside the sandbox.
        let us = json!({"name": "delegate", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": us});
        client.request(Stage::Initialize, "initialize", params);
        client
    }

    fn request(&mut self, stage: Stage, method: &str, params: Value) {
        (self.stage, self.requests_made) = (stage, self.requests_made + 1);
        self.outbox.send(json!({"jsonrpc": "2.0", "id": self.requests_made, "method": method, "params": params}));
    }

    fn say(&mut self, text: &str) {
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        self.request(Stage::Prompt, "session/prompt", params);
    }

    fn end(&mut self, fault: Option<Fault>) -> Event {
        self.outbox.is_settled = true;
        Event::TurnEnd { fault }
    }

    fn no_session(&mut self, cause: &str) -> Event {
        self.end(Some(Fault::of_class(FaultClass::Other, &format!("the session was not found: {cause}"))))
    }

    fn failed(&mut self, problem: &Problem) -> Event {
        match problem.fault() {
            Fault { class: FaultClass::Other, message, .. } if self.stage == Stage::Open && self.session.is_some() => {
                self.no_session(&message)
            }
            fault if self.stage == Stage::ChooseModel => {
                self.end(Some(Fault { message: format!("it refused the model: {}", fault.message), ..fault }))
            }
            fault => self.end(Some(fault)),
        }
    }

    fn response(&mut self, outcome: Outcome) -> Vec<Event> {
        let mut place = json!({"cwd": self.workspace, "mcpServers": []});
        self.updates.speaks_notices |= outcome.agent_info.name == "Copilot";
        self.updates.counts_only_last_request |= ["OpenCode", "Kilo"].contains(&outcome.agent_info.name.as_str());
        self.loads_sessions |= outcome.agent_capabilities.load_session;
        match (self.stage, &self.session) {
            (Stage::Initialize, None) => self.request(Stage::Open, "session/new", place),
            (Stage::Initialize, Some(id)) if self.loads_sessions => {
                place["sessionId"] = id.as_str().into();
                self.request(Stage::Open, "session/load", place);
            }
            (Stage::Initialize, Some(_)) => return vec![self.no_session("the agent loads none")],
            (Stage::Open, _) => return self.opened(outcome),
            (Stage::ChooseModel, _) => self.say(&self.prompt.clone()),
            (Stage::Prompt, _) => return self.turn_ended(outcome),
        }
        vec![]
    }

    fn opened(&mut self, outcome: Outcome) -> Vec<Event> {
        self.session = self.session.take().or(outcome.session_id);
        let choice = outcome.config_options.0.into_iter().find(|choice| choice.category == "model");
        match (self.settings.model.clone(), &choice) {
            (None, _) => self.say(&self.prompt.clone()),
            (Some(model), Some(choice)) => {
                let params = json!({"sessionId": self.session, "configId": choice.id, "value": model});
                self.request(Stage::ChooseModel, "session/set_config_option", params);
            }
            (Some(model), None) => {
                self.request(
                    Stage::ChooseModel,
                    "session/set_model",
                    json!({"sessionId": self.session, "modelId": model}),
                );
            }
        }
        let Models { current_model_id, available_models } = outcome.models.0;
        let listed = available_models.into_iter().find(|model| model.model_id == current_model_id);
        let current = listed.map(|model| model.name).or(choice.and_then(|choice| choice.current_value.0));
        let model = self.settings.model.clone().or(current).map(Event::model);
        self.session.clone().filter(|_| self.loads_sessions).map(Event::session).into_iter().chain(model).collect()
    }

    fn turn_ended(&mut self, outcome: Outcome) -> Vec<Event> {
        let mut events = Vec::from_iter(self.updates.end_of_prompt(outcome.usage.0));
        if std::mem::take(&mut self.updates.was_just_denied) && !self.is_cancelled && self.nudges < MOST_NUDGES {
            self.nudges += 1;
            self.say(NUDGE);
            return events;
        }
        let fault = match outcome.stop_reason.as_deref() {
            Some("end_turn") => None,
            reason => Some(Fault::stopped_early(reason.unwrap_or("none was given"))),
        };
        let fault = self.updates.spoken_error.take().or(fault);
        events.push(self.end(fault));
        events
    }

    /// Gives the outcome for the agent, and the events of a refusal.
    fn permit(&mut self, PermissionRequest { tool_call, options }: PermissionRequest) -> (Value, Vec<Event>) {
        let is_allowed = match self.updates.kind_of(&tool_call).as_str() {
            "read" | "search" | "think" => true,
            "execute" => self.settings.access != Access::Read,
            _ => self.settings.access == Access::All,
        };
        // Never `allow_always`, which an agent may save in the user's settings.
        let wanted = if is_allowed { "allow_once" } else { "reject_once" };
        let outcome = match options.iter().find(|option| option.kind == wanted && !self.is_cancelled) {
            Some(option) => json!({"outcome": "selected", "optionId": option.option_id}),
            None => json!({"outcome": "cancelled"}),
        };
        (outcome, self.updates.asked(tool_call, is_allowed))
    }
}

impl Decoder for Client {
    fn line(&mut self, text: &str) -> Decoded {
        let Line { id, method, params, result, error, .. } = parse(text)?;
        let params = params.as_deref().map_or("{}", |params| params.get());
        Ok(match (method.as_deref(), id) {
            // Before the prompt, these replay the session's past.
            (Some("session/update"), None) if self.stage == Stage::Prompt => self.updates.take(params)?,
            (Some("session/request_permission"), Some(id)) => {
                let (outcome, events) = self.permit(parse(params).unwrap_or_default());
                self.outbox.send(json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}}));
                events
            }
            (Some(_), Some(id)) => {
                let error = json!({"code": -32601, "message": "Method not found"});
                self.outbox.send(json!({"jsonrpc": "2.0", "id": id, "error": error}));
                vec![]
            }
            (None, Some(id)) if id == self.requests_made && !self.outbox.is_settled => match error {
                Some(problem) => vec![self.failed(&problem)],
                None => self.response(result.0),
            },
            // It could not read our request.
            (None, None) if let Some(problem) = error.filter(|_| !self.outbox.is_settled) => {
                vec![self.failed(&problem)]
            }
            _ => vec![],
        })
    }

    fn dialogue(&mut self) -> Option<&mut dyn Dialogue> {
        Some(self)
    }

    fn is_server(&self) -> bool {
        true
    }

    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        Signs::NONE.fault_in_log(stderr)
    }
}

impl Dialogue for Client {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn interrupt(&mut self) {
        self.is_cancelled = true;
        if self.stage == Stage::Prompt {
            self.outbox
                .send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session}}));
        } else {
            self.outbox.is_settled = true;
        }
    }
}
