//! ACP's `session/update`: an agent's words, tool calls and usage.

use super::prelude::*;

const MOST_OPEN_CALLS: usize = 256;

#[derive(Default)]
pub struct Updates {
    /// The calls that have no result yet, by id.
    open_calls: BTreeMap<String, OpenCall>,
    /// The id of the message that is arriving in pieces, if one is.
    speaking: Option<Option<String>>,
    used: Usage,
    has_step_usage: bool,
    has_step_cost: bool,
    /// The agent has said nothing since we refused it a call.
    pub was_just_denied: bool,
    /// copilot gives its own notices as whole pieces of the answer, and after an error ends its turn as if all were well.
    pub speaks_notices: bool,
    /// What opencode gives for a turn is its last request's alone, which is worse than no figure.
    pub counts_only_last_request: bool,
    pub spoken_error: Option<Fault>,
}

#[derive(Default)]
struct OpenCall {
    kind: String,
    is_shown: bool,
}

#[derive(Deserialize)]
struct Params<T> {
    update: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Update {
    session_update: String,
    message_id: Option<String>,
    content: Output,
    cost: Lenient<Option<Cost>>,
    #[serde(rename = "_meta")]
    meta: Lenient<Meta>,
}

/// Each update of a call has only what changed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolCall {
    tool_call_id: String,
    kind: Option<String>,
    title: Option<String>,
    status: Option<String>,
    raw_input: Lenient<ToolInput>,
    content: Output,
}

/// Of the whole session.
#[derive(Deserialize)]
struct Cost {
    amount: f64,
    currency: String,
}

#[derive(Default, Deserialize)]
struct Meta {
    /// Of one request to the model.
    usage: Option<Spent>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spent {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    thought_tokens: Option<u64>,
    cached_read_tokens: Option<u64>,
    cached_write_tokens: Option<u64>,
    /// From our plugin for kilo.
    cost_usd: Option<f64>,
}

impl Spent {
    /// Agents differ on whether the cache and the thinking are part of input and output. The total tells.
    fn usage(&self) -> Usage {
        let (input, output) = (self.input_tokens, self.output_tokens);
        let (cache_read, cache_write) = (self.cached_read_tokens, self.cached_write_tokens);
        let apart = Tokens { input, output: wire::sum([output, self.thought_tokens]), cache_read, cache_write };
        match apart.usage(self.cost_usd.filter(|&cost| cost > 0.0)) {
            apart if self.total_tokens == apart.tokens() => apart,
            apart => Usage { input_tokens: input, output_tokens: output, ..apart },
        }
    }
}

impl Updates {
    pub fn take(&mut self, params: &str) -> Decoded {
        let update = parse::<Params<Update>>(params)?.update;
        let mut events = match update.session_update.as_str() {
            "agent_message_chunk" => Vec::from_iter(self.words(update.message_id, update.content.0)),
            "tool_call" | "tool_call_update" => self.call(parse::<Params<ToolCall>>(params)?.update, false),
            _ => Vec::new(),
        };
        let before = self.used;
        if let Some(step) = &update.meta.usage {
            (self.used, self.has_step_usage) = (self.used.plus(step.usage()), true);
            self.has_step_cost |= step.cost_usd.is_some();
        }
        // Zero is what an agent gives for a model whose price it does not know.
        let cost = update.cost.0.filter(|cost| cost.currency == "USD" && cost.amount > 0.0 && !self.has_step_cost);
        self.used.cost_usd = cost.map(|cost| cost.amount).or(self.used.cost_usd);
        events.extend((self.used != before).then(|| Event::total_usage(self.used)));
        Ok(events)
    }

    pub fn end_of_prompt(&mut self, spent: Option<Spent>) -> Option<Event> {
        self.speaking = None;
        self.used = self.used.plus(spent.filter(|_| !self.has_step_usage && !self.counts_only_last_request)?.usage());
        Some(Event::total_usage(self.used))
    }

    /// A request for permission may have no more than the call's id.
    pub fn kind_of(&self, call: &ToolCall) -> String {
        let known = || Some(self.open_calls.get(&call.tool_call_id)?.kind.clone());
        call.kind.clone().or_else(known).unwrap_or_default()
    }

    pub fn asked(&mut self, call: ToolCall, is_allowed: bool) -> Vec<Event> {
        let id = call.tool_call_id.clone();
        let mut events = self.call(ToolCall { status: None, ..call }, true);
        if !is_allowed {
            self.was_just_denied = true;
            events.push(wire::tool_result(&id, "", ToolStatus::Denied, Output::default()));
        }
        events
    }

    fn words(&mut self, id: Option<String>, text: String) -> Option<Event> {
        if text.is_empty() || (self.speaks_notices && text.starts_with("Info: ")) {
            return None;
        }
        let report = text.strip_prefix("Error: ").filter(|report| self.speaks_notices && !report.is_empty());
        self.spoken_error = report.map(|report| Fault::new(report, None));
        if let Some(fault) = &self.spoken_error {
            return Some(Event::Error(fault.clone()));
        }
        self.was_just_denied = false;
        let goes_on = self.speaking.replace(id.clone()) == Some(id);
        Some(if goes_on { Event::TextDelta { text } } else { Event::text(text) })
    }

    fn call(&mut self, call: ToolCall, is_asking: bool) -> Vec<Event> {
        let (id, kind) = (&call.tool_call_id, self.kind_of(&call));
        if self.open_calls.len() == MOST_OPEN_CALLS {
            self.open_calls.pop_first();
        }
        let open = self.open_calls.entry(crate::text::gist(id, 80)).or_default();
        let tool = if kind.is_empty() { "tool" } else { &kind };
        let mut events = Vec::new();
        // A call is announced before its arguments have arrived.
        let target = call.raw_input.target();
        let is_under_way = is_asking || call.status.as_ref().is_some_and(|status| status != "pending");
        if !open.is_shown && (target.is_some() || is_under_way) {
            events.push(wire::tool_call(id, tool, target.or(call.title.as_deref())));
            (open.is_shown, self.speaking) = (true, None);
        }
        open.kind = crate::text::gist(&kind, 80);
        if let Some(status @ ("completed" | "failed")) = call.status.as_deref() {
            self.open_calls.remove(id);
            events.push(wire::tool_result(
                id,
                tool,
                ToolStatus::from_error_flag(Some(status == "failed")),
                call.content,
            ));
        }
        events
    }
}
