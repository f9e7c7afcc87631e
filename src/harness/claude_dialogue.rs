//! claude's `--input-format stream-json`.

use super::claude::Stream;
use super::prelude::*;

/// A message's id is this and twelve digits: 0 for the prompt, and for a steer its number plus one.
const ID_START_BYTES: usize = 24;
const USAGE_REQUEST: &str = "usage";

pub struct Client {
    stream: Stream,
    outbox: Outbox,
    id_start: String,
    /// Its stream has a cost only at the end, so a run with a cap asks.
    meter: Option<Meter>,
}

#[derive(Default)]
struct Meter {
    /// The tokens of the session's earlier turns.
    earlier: Option<Usage>,
    is_asking: bool,
    is_stale: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    uuid: Lenient<String>,
    #[serde(rename = "isReplay")]
    is_replay: bool,
    request_id: Value,
    response: Lenient<Reply>,
    event: Lenient<Piece>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    request_id: String,
    response: Figures,
}

#[derive(Default, Deserialize)]
struct Figures {
    session: Option<SessionFigures>,
}

#[derive(Deserialize)]
struct SessionFigures {
    total_cost_usd: f64,
    model_usage: BTreeMap<String, Tokens>,
}

#[derive(Default, Deserialize)]
struct Piece {
    r#type: String,
}

impl Client {
    pub fn new(opening: &Opening, is_metered: bool) -> Self {
        // It passes over a message whose id the session has had.
        let id_start = wire::random_uuid()[..ID_START_BYTES].to_owned();
        let earlier = opening.session.is_none().then(Usage::default);
        let meter = is_metered.then(|| Meter { earlier, ..Meter::default() });
        let mut client = Self { stream: Stream::default(), outbox: Outbox::default(), id_start, meter };
        if earlier.is_none() {
            client.ask_for_usage();
        }
        client.say(0, &opening.prompt);
        client
    }

    fn say(&mut self, place: usize, text: &str) {
        let uuid = format!("{}{place:012}", self.id_start);
        self.outbox.send(json!({"type": "user", "message": {"role": "user", "content": text}, "uuid": uuid}));
    }

    fn request(&mut self, id: &str, request: Value) {
        self.outbox.send(json!({"type": "control_request", "request_id": id, "request": request}));
    }

    fn ask_for_usage(&mut self) {
        let Some(meter) = &mut self.meter else { return };
        meter.is_stale = std::mem::replace(&mut meter.is_asking, true);
        if !meter.is_stale {
            self.request(USAGE_REQUEST, json!({"subtype": "get_usage", "skip_behaviors": true}));
        }
    }

    fn usage_in(&mut self, reply: Reply) -> Option<Event> {
        let meter = self.meter.as_mut().filter(|_| reply.request_id == USAGE_REQUEST)?;
        meter.is_asking = false;
        let session = reply.response.session?;
        let tokens = session.model_usage.values().fold(Usage::default(), |sum, model| sum.plus(model.usage(None)));
        let own = tokens.since(*meter.earlier.get_or_insert(tokens));
        if meter.is_stale {
            self.ask_for_usage();
        }
        // The turn's result has the last word.
        let is_news = own.tokens() > Some(0) && !self.outbox.is_settled;
        is_news.then(|| Event::total_usage(Usage { cost_usd: Some(session.total_cost_usd), ..own }))
    }
}

impl Decoder for Client {
    fn line(&mut self, text: &str) -> Decoded {
        let line: Line = parse(text)?;
        match line.r#type.as_str() {
            "user" if line.is_replay => {
                let place = line.uuid.strip_prefix(&self.id_start).and_then(|digits| digits.parse::<usize>().ok());
                let number = place.and_then(|place| place.checked_sub(1));
                self.outbox.is_settled &= number.is_none();
                return Ok(Vec::from_iter(number.map(|number| Event::SteerTaken { number })));
            }
            "control_response" => return Ok(Vec::from_iter(self.usage_in(line.response.0))),
            "control_request" => {
                let refusal = json!({"subtype": "error", "request_id": line.request_id, "error": "nobody is there"});
                self.outbox.send(json!({"type": "control_response", "response": refusal}));
                return Ok(vec![]);
            }
            "command_lifecycle" | "control_cancel_request" | "keep_alive" => return Ok(vec![]),
            "result" => self.outbox.is_settled = true,
            // A sub-agent's requests show only in its messages.
            "user" => self.ask_for_usage(),
            "stream_event" if line.event.r#type == "message_stop" => self.ask_for_usage(),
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

    fn steer(&mut self, number: usize, text: &str) -> bool {
        self.say(number + 1, text);
        true
    }

    fn interrupt(&mut self) {
        self.request("interrupt", json!({"subtype": "interrupt", "cancel_queued": true}));
    }
}
