//! The `--mode rpc` of pi and omp.

use super::pi::{SIGNS, Stream};
use super::prelude::*;

const STATE_REQUEST: &str = "state";
const PROMPT_REQUEST: &str = "prompt";

pub struct Client {
    stream: Stream,
    outbox: Outbox,
    /// The steers that the model has yet to get, with their numbers.
    queued: Vec<(usize, String)>,
    is_aborting: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    r#type: String,
    id: Lenient<String>,
    error: Lenient<Option<String>>,
    data: Lenient<Data>,
    method: Lenient<String>,
    message: Lenient<Message>,
    is_terminal: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data {
    session_id: Option<String>,
    disposition: String,
}

#[derive(Default, Deserialize)]
struct Message {
    role: String,
    content: Vec<Block>,
}

impl Client {
    pub fn new(prompt: &str) -> Self {
        let mut outbox = Outbox::default();
        outbox.send(json!({"id": PROMPT_REQUEST, "type": "prompt", "message": prompt}));
        outbox.send(json!({"id": STATE_REQUEST, "type": "get_state"}));
        Self { stream: Stream::default(), outbox, queued: Vec::new(), is_aborting: false }
    }

    fn response(&mut self, Line { id, error, data, .. }: Line) -> Option<Event> {
        let ending = match (id.as_str(), error.0) {
            (STATE_REQUEST, _) => return data.0.session_id.map(Event::session),
            (PROMPT_REQUEST, Some(error)) => Event::turn_failed(SIGNS.fault(&error, None)),
            // By an extension of the user's, so no turn follows.
            (PROMPT_REQUEST, None) if data.disposition == "handled" => Event::TURN_COMPLETED,
            _ => return None,
        };
        self.outbox.is_settled = true;
        Some(ending)
    }

    fn taken(&mut self, message: &Message) -> Option<Event> {
        let text = wire::text_of(&message.content)?;
        let place = self.queued.iter().position(|(_, queued)| text.contains(queued))?;
        self.outbox.is_settled &= self.is_aborting;
        Some(Event::SteerTaken { number: self.queued.remove(place).0 })
    }
}

impl Decoder for Client {
    fn line(&mut self, text: &str) -> Decoded {
        let line: Line = parse(text)?;
        match line.r#type.as_str() {
            "response" => return Ok(Vec::from_iter(self.response(line))),
            "message_end" if line.message.role == "user" => return Ok(Vec::from_iter(self.taken(&line.message))),
            "extension_ui_request" => {
                if ["select", "confirm", "input", "editor"].contains(&line.method.as_str()) {
                    self.outbox.send(json!({"type": "extension_ui_response", "id": *line.id, "cancelled": true}));
                }
                return Ok(vec![]);
            }
            "ready" | "available_commands_update" | "extension_error" | "prompt_result" => return Ok(vec![]),
            // pi's and omp's.
            "agent_settled" => self.outbox.is_settled = true,
            "agent_end" if line.is_terminal == Some(true) => self.outbox.is_settled = true,
            _ => {}
        }
        self.stream.line(text)
    }

    fn dialogue(&mut self) -> Option<&mut dyn Dialogue> {
        Some(self)
    }

    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        self.stream.fault_in_stderr(stderr)
    }
}

impl Dialogue for Client {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    /// Unlike a `steer`, this starts a turn if the last has just ended.
    fn steer(&mut self, number: usize, text: &str) -> bool {
        self.outbox.send(json!({"type": "prompt", "message": text, "streamingBehavior": "steer"}));
        self.queued.push((number, text.to_owned()));
        true
    }

    fn interrupt(&mut self) {
        self.is_aborting = true;
        // pi would go on with them. omp has no such command, and saves them in its session.
        if !self.queued.is_empty() {
            self.outbox.send(json!({"type": "clear_queue"}));
        }
        self.outbox.send(json!({"type": "abort"}));
    }
}
