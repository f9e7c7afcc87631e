//! Pieces of JSON that several harnesses have in common.
//!
//! Decoders read a line's `type` first and then parse it as that one struct. Unlike a tagged enum, this
//! skips bulky parts without copying them.

use serde::Deserializer;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::WHOLE_LINE_BYTES;
use super::decoder::Unrecognised;
use crate::model::{Event, ToolCall, ToolResult, ToolStatus, Usage};
use crate::prelude::*;
use crate::text::gist;

pub fn parse<T: DeserializeOwned>(line: &str) -> Result<T, Unrecognised> {
    Ok(json::from_str(line)?)
}

pub fn kind(line: &str) -> Result<String, Unrecognised> {
    #[derive(Deserialize)]
    struct Tagged {
        r#type: String,
    }
    Ok(parse::<Tagged>(line)?.r#type)
}

/// A field whose shape varies or drifts: a surprise there must not cost the whole event.
#[derive(Debug, Default)]
pub struct Lenient<T>(pub T);

impl<'de, T: DeserializeOwned + Default> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        Ok(Self(json::from_str(<&RawValue>::deserialize(field)?.get()).unwrap_or_default()))
    }
}

impl<T> std::ops::Deref for Lenient<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The arguments of a tool call that say what it acts on.
#[derive(Debug, Default, Deserialize)]
pub struct ToolInput {
    command: Option<String>,
    pattern: Option<String>,
    #[serde(alias = "filePath", alias = "target_file", alias = "directory_path", alias = "target_directory")]
    file_path: Option<String>,
    path: Option<String>,
    url: Option<String>,
}

impl ToolInput {
    pub fn target(&self) -> Option<&str> {
        [&self.command, &self.pattern, &self.file_path, &self.path, &self.url].into_iter().find_map(Option::as_deref)
    }

    pub fn call(&self, id: &str, tool: &str) -> Event {
        tool_call(id, tool, self.target())
    }
}

pub fn tool_call(id: &str, tool: &str, target: Option<&str>) -> Event {
    Event::ToolCall(ToolCall { id: gist(id, 80), tool: gist(tool, 80), target: target.map(|target| gist(target, 200)) })
}

/// `id` and `tool` are empty where the harness does not repeat them.
pub fn tool_result(id: &str, tool: &str, status: ToolStatus, output: Output) -> Event {
    Event::ToolResult(ToolResult { id: gist(id, 80), tool: gist(tool, 80), status, output: output.0 })
}

/// What a tool printed: a string, or the text in the blocks and wrappers that a harness puts around it.
#[derive(Debug, Default)]
pub struct Output(pub String);

impl<'de> Deserialize<'de> for Output {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        fn text_in(value: Value) -> String {
            match value {
                Value::String(text) => text,
                Value::Array(blocks) => blocks.into_iter().map(text_in).collect::<Vec<_>>().join("\n"),
                Value::Object(mut fields) => {
                    let inner = ["text", "content", "stdout", "message"].into_iter().find_map(|key| fields.remove(key));
                    inner.map(text_in).unwrap_or_default()
                }
                _ => String::new(),
            }
        }
        Lenient::deserialize(field).map(|value| Self(text_in(value.0)))
    }
}

/// Token counts as most harnesses give them, with the cache's reads and writes beside the other input.
#[derive(Debug, Default, Clone, Copy, Deserialize)]
pub struct Tokens {
    #[serde(alias = "input_tokens", alias = "inputTokens", alias = "inputOther")]
    pub input: Option<u64>,
    #[serde(alias = "output_tokens", alias = "outputTokens")]
    pub output: Option<u64>,
    #[serde(alias = "cache_read_input_tokens", alias = "cacheReadInputTokens", alias = "cacheReadTokens")]
    #[serde(alias = "cacheRead", alias = "inputCacheRead")]
    pub cache_read: Option<u64>,
    #[serde(alias = "cache_creation_input_tokens", alias = "cacheCreationInputTokens", alias = "cacheCreationTokens")]
    #[serde(alias = "cacheWriteTokens", alias = "cacheWrite", alias = "inputCacheCreation")]
    pub cache_write: Option<u64>,
}

impl Tokens {
    pub fn usage(&self, cost_usd: Option<f64>) -> Usage {
        Usage {
            input_tokens: sum([self.input, self.cache_read, self.cache_write]),
            output_tokens: self.output,
            cached_tokens: self.cache_read,
            cache_write_tokens: self.cache_write,
            cost_usd,
            cost_from_prices: false,
        }
    }
}

/// `None` if none of the counts is known.
pub fn sum(counts: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    counts.into_iter().flatten().reduce(u64::saturating_add)
}

/// Joins a message that arrives as several events.
#[derive(Default)]
pub struct Parts {
    id: Option<String>,
    /// Since the last tool call.
    text: String,
    is_cut_off: bool,
}

impl Parts {
    /// The event for a part of the message `id`.
    pub fn add(&mut self, id: Option<&str>, part: String) -> Event {
        let was_cut_off = std::mem::take(&mut self.is_cut_off);
        let goes_on = !self.text.is_empty() && (was_cut_off || (id.is_some() && id == self.id.as_deref()));
        self.id = id.map(str::to_owned);
        if !goes_on {
            self.text.clone_from(&part);
            return Event::text(part);
        }
        let has_seam = was_cut_off || self.text.ends_with(char::is_whitespace) || part.starts_with(char::is_whitespace);
        let text = if has_seam { part } else { format!("\n{part}") };
        if self.text.len() < WHOLE_LINE_BYTES {
            self.text.push_str(&text);
        }
        Event::TextDelta { text }
    }

    /// The model ran out of room, so the next message goes on from this one, in the middle of a word if need be.
    pub fn cut_off(&mut self) {
        self.is_cut_off = true;
    }

    /// What comes after a tool call is a new message.
    pub fn end(&mut self) {
        *self = Self::default();
    }

    /// The event for the text of a closing event, unless that only repeats the message or a part of it.
    pub fn closing(&self, text: String) -> Option<Event> {
        (!self.has(&text)).then(|| Event::text(text))
    }

    /// Whether `text` is the message or a part of it.
    pub fn has(&self, text: &str) -> bool {
        let letters = |text: &str| text.split_whitespace().collect::<String>();
        letters(&self.text).contains(&letters(text))
    }
}

/// A block of a message's content.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Block {
    pub r#type: String,
    pub text: Option<String>,
    pub name: Option<String>,
    pub input: Lenient<ToolInput>,
    #[serde(alias = "tool_use_id")]
    pub id: Lenient<String>,
    pub is_error: Option<bool>,
    pub content: Output,
}

/// The text blocks of one message, together.
pub fn text_of(blocks: &[Block]) -> Option<String> {
    let texts: Vec<&str> =
        blocks.iter().filter(|block| block.r#type == "text").filter_map(|block| block.text.as_deref()).collect();
    (!texts.is_empty()).then(|| texts.join("\n"))
}

pub fn random_uuid() -> String {
    let hex = |digits: usize| std::iter::repeat_with(|| fastrand::digit(16)).take(digits).collect::<String>();
    format!("{}-{}-4{}-8{}-{}", hex(8), hex(4), hex(3), hex(3), hex(12))
}
