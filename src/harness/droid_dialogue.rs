//! droid's `--input-format stream-jsonrpc`, which alone continues a session without a Factory login.

use super::droid::{SIGNS, Stream};
use super::prelude::*;

const OPEN: &str = "open";
const CONFIGURE: &str = "configure";
const PROMPT: &str = "prompt";
const STEER: &str = "steer-";

/// In this mode droid ignores the flags for these, in silence.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    pub model: Option<String>,
    pub effort: Option<String>,
    /// `None` for all.
    pub tools: Option<Vec<String>>,
    /// Whether a call that droid would ask about goes ahead.
    pub approves: bool,
}

pub struct Client {
    stream: Stream,
    outbox: Outbox,
    settings: Settings,
    session: Option<String>,
    /// Until it is sent.
    prompt: Option<String>,
    last_error: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    id: Lenient<String>,
    method: String,
    params: Lenient<Params>,
    result: Lenient<Opened>,
    error: Lenient<Option<Problem>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Opened {
    session_id: Option<String>,
    available_models: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
}

#[derive(Deserialize)]
struct Problem {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    session_id: Option<String>,
    notification: Notification,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Notification {
    r#type: String,
    session_id: Option<String>,
    request_id: String,
    /// An error's is text.
    message: Option<Box<serde_json::value::RawValue>>,
    tool_use_id: String,
    content: Output,
    is_error: Option<bool>,
    inclusive_token_usage: Option<Tokens>,
    reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    role: String,
    content: Vec<Block>,
    model_id: Option<String>,
}

impl Client {
    pub fn new(settings: Settings, Opening { prompt, session, workspace }: Opening) -> Self {
        let (stream, outbox, last_error) = Default::default();
        let mut client =
            Self { stream, outbox, settings, session: session.map(str::to_owned), prompt: Some(prompt), last_error };
        if let Some(id) = session {
            client.request(OPEN, "load_session", json!({"sessionId": id, "messageLimit": 1}));
        } else {
            // A title saves the model call that would invent one.
            let own = json!({"machineId": "delegate", "cwd": workspace, "title": "delegate"});
            let mut params = client.session_settings(own);
            params["skipPermissionsUnsafe"] = client.settings.approves.into();
            client.request(OPEN, "initialize_session", params);
        }
        client
    }

    /// `params`, with the run's settings added.
    fn session_settings(&self, mut params: Value) -> Value {
        let Settings { model, effort, tools, approves } = &self.settings;
        params["autonomyLevel"] = if *approves { "high" } else { "off" }.into();
        params["interactionMode"] = "auto".into();
        params["disabledToolIds"] = json!(["AskUser"]);
        let given = [("modelId", json!(model)), ("reasoningEffort", json!(effort)), ("restrictToolIds", json!(tools))];
        given.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| params[key] = value);
        params
    }

    fn send(&mut self, mut message: Value) {
        (message["jsonrpc"], message["factoryApiVersion"]) = ("2.0".into(), "1.0.0".into());
        self.outbox.send(message);
    }

    fn request(&mut self, id: &str, method: &str, params: Value) {
        self.send(json!({"type": "request", "id": id, "method": format!("droid.{method}"), "params": params}));
    }

    fn end(&mut self, fault: Option<Fault>) -> Vec<Event> {
        (self.outbox.is_settled, self.stream.is_over) = (true, true);
        vec![Event::TurnEnd { fault }]
    }

    fn response(&mut self, Line { id, result, error, .. }: Line) -> Vec<Event> {
        let Opened { session_id, available_models } = result.0;
        let is_listed =
            |model: &String| available_models.is_empty() || available_models.iter().any(|it| it.id == *model);
        match (id.as_str(), error.0) {
            // With no id, it could not read our request.
            (OPEN | CONFIGURE | PROMPT | "", Some(Problem { message })) => {
                return self.end(Some(SIGNS.fault(&message, None)));
            }
            // It would go on with its default.
            (OPEN, None) if let Some(model) = self.settings.model.as_ref().filter(|model| !is_listed(model)) => {
                return self.end(Some(Fault::of_class(FaultClass::Other, &format!("it has no model {model}"))));
            }
            (OPEN, None) if self.session.is_some() => {
                self.request(CONFIGURE, "update_session_settings", self.session_settings(json!({})));
            }
            (OPEN | CONFIGURE, None) if let Some(text) = self.prompt.take() => {
                self.session = self.session.take().or(session_id);
                self.request(PROMPT, "add_user_message", json!({"text": text}));
                return Vec::from_iter(self.session.clone().map(Event::session));
            }
            _ => {}
        }
        vec![]
    }

    fn answer(&mut self, request: &Line) {
        let mut reply = match request.method.as_str() {
            "droid.request_permission" => {
                json!({"result": {"selectedOption": if self.settings.approves { "proceed_once" } else { "cancel" }}})
            }
            "droid.ask_user" => json!({"result": {"cancelled": true, "answers": []}}),
            _ => json!({"error": {"code": -32601, "message": "Method not found"}}),
        };
        (reply["type"], reply["id"]) = ("response".into(), request.id.as_str().into());
        self.send(reply);
    }

    fn notification(&mut self, news: Notification) -> Decoded {
        let message = news.message.as_deref().map_or("null", |message| message.get());
        Ok(match news.r#type.as_str() {
            "create_message" if let Some(Ok(number)) = news.request_id.strip_prefix(STEER).map(str::parse) => {
                (self.outbox.is_settled, self.stream.is_over) = (false, false);
                vec![Event::SteerTaken { number }]
            }
            "create_message" => {
                let message: Message = parse(message)?;
                if message.role != "assistant" {
                    return Ok(vec![]);
                }
                self.stream.last_at = Timestamp::now().as_millisecond();
                let calls = message.content.iter().filter(|block| block.r#type == "tool_use");
                let calls = calls.map(|block| block.input.call(&block.id, block.name.as_deref().unwrap_or("tool")));
                let text = wire::text_of(&message.content).map(Event::text);
                message.model_id.map(Event::model).into_iter().chain(text).chain(calls).collect()
            }
            "tool_result" => {
                vec![wire::tool_result(&news.tool_use_id, "", ToolStatus::from_error_flag(news.is_error), news.content)]
            }
            "session_token_usage_changed" => {
                Vec::from_iter(news.inclusive_token_usage.map(|tokens| Event::total_usage(tokens.usage(None))))
            }
            "error" => {
                self.last_error = parse(message)?;
                vec![Event::Error(SIGNS.fault(&self.last_error, None))]
            }
            "agent_turn_completed" => self.end(match news.reason.as_str() {
                "completed" => None,
                reason if self.last_error.is_empty() => Some(Fault::stopped_early(reason)),
                reason => Some(SIGNS.coded_fault(&self.last_error, None, reason)),
            }),
            _ => vec![],
        })
    }
}

impl Decoder for Client {
    fn line(&mut self, text: &str) -> Decoded {
        let line: Line = parse(text)?;
        match line.r#type.as_str() {
            "response" => Ok(self.response(line)),
            "request" => {
                self.answer(&line);
                Ok(vec![])
            }
            "notification" => {
                let Params { session_id, notification } = line.params.0;
                let session = session_id.as_ref().or(notification.session_id.as_ref());
                // The others are of a sub-agent, or of the session's past.
                let is_own = self.prompt.is_none() && (session.is_none() || session == self.session.as_ref());
                if is_own { self.notification(notification) } else { Ok(vec![]) }
            }
            // What goes wrong before there is a session is told as in the one-way mode.
            _ => self.stream.line(text),
        }
    }

    fn dialogue(&mut self) -> Option<&mut dyn Dialogue> {
        Some(self)
    }

    fn in_session_files(&self, turn: &TurnSoFar) -> Vec<Event> {
        self.stream.in_session_files(turn)
    }

    fn wind_down(&self) -> Duration {
        self.stream.wind_down()
    }

    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        self.stream.fault_in_stderr(stderr)
    }
}

impl Dialogue for Client {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn steer(&mut self, number: usize, text: &str) -> bool {
        if self.prompt.is_none() {
            self.request(&format!("{STEER}{number}"), "add_user_message", json!({"text": text}));
        }
        self.prompt.is_none()
    }

    fn interrupt(&mut self) {
        match self.prompt.take() {
            Some(_) => self.outbox.is_settled = true,
            None => self.request("interrupt", "interrupt_session", json!({})),
        }
    }
}
