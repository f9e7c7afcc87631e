//! Fits a reply into a size that every client takes, however many runs, files or bytes there are.
//!
//! Sizes are those on the wire, where the reply is a JSON string and a quote takes two bytes.

use std::num::NonZeroUsize;

use crate::model::JsonObject;
use crate::prelude::*;
use crate::text::abridge;

/// With the message around it, 60 KB.
const REPLY_BYTES: usize = 59_800;
/// Facts come before answers, since they hold the handles by which the rest can be asked for.
const FACTS_BYTES: usize = 40_000;
/// Room for an item's line ends, and for the note that stands for the middle of its answer.
const SEAM_BYTES: usize = 50;
/// The longest string and list that facts keep, tried in turn until they fit.
const CUTS: [(usize, usize); 4] = [(8000, 300), (2000, 50), (500, 10), (200, 2)];

#[derive(Default)]
pub struct Item {
    pub answer: String,
    /// The most of it to give, however much room there is.
    pub answer_bytes: Option<usize>,
    pub facts: JsonObject,
    /// One more fact, if the answer is cut: where the rest is.
    pub if_cut: Option<(&'static str, Value)>,
}

/// Each item's answer and then its line of facts.
pub fn fit(mut items: Vec<Item>) -> String {
    let (count, mut used) = (items.len(), 0);
    let mut kept = 0;
    for item in &mut items {
        item.facts = shrunk(&item.facts, FACTS_BYTES / 2 / count);
        let size = size_of(&item.facts) + escaped_len(&json!(item.if_cut).to_string()) + SEAM_BYTES;
        if kept > 0 && used + size > FACTS_BYTES {
            break;
        }
        (used, kept) = (used + size, kept + 1);
    }
    items.truncate(kept);
    let omitted = NonZeroUsize::new(count - kept)
        .map(|omitted| json!({"omitted": omitted, "next": "ask for fewer, by group or by handle"}).to_string());

    let room = REPLY_BYTES.saturating_sub(used + omitted.as_deref().map_or(0, escaped_len));
    let share = fair_share(items.iter().map(Item::wanted).collect(), room);
    items.into_iter().map(|item| item.text(share)).chain(omitted).collect::<Vec<_>>().join("\n")
}

impl Item {
    fn most_bytes(&self) -> usize {
        self.answer.len().min(self.answer_bytes.unwrap_or(usize::MAX)).min(REPLY_BYTES)
    }

    fn size_at(&self, limit: usize) -> usize {
        escaped_len(&abridge(&self.answer, limit))
    }

    fn wanted(&self) -> usize {
        self.size_at(self.most_bytes())
    }

    /// How many of the answer's bytes fit in `share`, once they are escaped.
    fn limit_for(&self, share: usize) -> usize {
        if self.wanted() <= share {
            return self.most_bytes();
        }
        let (mut fits, mut too_many) = (0, self.most_bytes());
        while too_many - fits > 1 {
            let middle = fits.midpoint(too_many);
            if self.size_at(middle) <= share { fits = middle } else { too_many = middle }
        }
        fits
    }

    fn text(mut self, share: usize) -> String {
        let limit = self.limit_for(share);
        if let Some((key, value)) = self.if_cut.filter(|_| limit < self.answer.len()) {
            self.facts.insert(key.to_owned(), value);
        }
        let gap = if self.answer.is_empty() { "" } else { "\n\n" };
        format!("{}{gap}{}", abridge(&self.answer, limit), Value::Object(self.facts))
    }
}

/// The most that any answer may take. What a short one leaves goes to the long ones.
fn fair_share(mut wanted: Vec<usize>, mut room: usize) -> usize {
    wanted.sort_unstable();
    for (served, &size) in wanted.iter().enumerate() {
        let share = room / (wanted.len() - served);
        if size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

fn size_of(facts: &JsonObject) -> usize {
    escaped_len(&json!(facts).to_string())
}

fn escaped_len(text: &str) -> usize {
    json!(text).to_string().len() - r#""""#.len()
}

fn shrunk(facts: &JsonObject, max_bytes: usize) -> JsonObject {
    let mut smaller = facts.clone();
    for (string_bytes, list_items) in CUTS {
        if size_of(&smaller) <= max_bytes {
            break;
        }
        smaller = cut_fields(facts, string_bytes, list_items);
    }
    smaller
}

/// A list that is cut, such as `files`, gets a count beside it, `filesOmitted`.
fn cut_fields(fields: &JsonObject, string_bytes: usize, list_items: usize) -> JsonObject {
    let mut kept = JsonObject::new();
    for (key, value) in fields {
        if let Some(omitted @ 1..) = value.as_array().map(|items| items.len().saturating_sub(list_items)) {
            kept.insert(format!("{key}Omitted"), omitted.into());
        }
        kept.insert(key.clone(), cut(value, string_bytes, list_items));
    }
    kept
}

fn cut(value: &Value, string_bytes: usize, list_items: usize) -> Value {
    match value {
        Value::String(text) => abridge(text, string_bytes).into(),
        Value::Array(items) => items.iter().take(list_items).map(|item| cut(item, string_bytes, list_items)).collect(),
        Value::Object(fields) => cut_fields(fields, string_bytes, list_items).into(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(answer_bytes: usize, files: usize) -> Item {
        let facts = json::convert(&json!({"alias": "a-1", "files": vec!["é".repeat(400); files]})).unwrap();
        Item { answer: "x".repeat(answer_bytes), facts, if_cut: Some(("rest", "there".into())), ..Item::default() }
    }

    #[test]
    fn no_reply_is_too_large_and_each_cut_is_told() {
        for (count, answer_bytes, files, told) in [
            (1, 500_000, 0, r#""rest":"there""#),
            (64, 30_000, 0, r#""rest":"there""#),
            (1, 0, 2000, r#""filesOmitted":1990"#),
            (2000, 100, 3, r#""omitted":"#),
        ] {
            let reply = fit((0..count).map(|_| item(answer_bytes, files)).collect());
            assert!(reply.len() <= REPLY_BYTES && reply.contains(told), "{count} items: {} bytes", reply.len());
        }
    }

    #[test]
    fn escapes_count_towards_the_size() {
        for (count, text) in [(3, "\"\\"), (1, "\u{1}"), (200, "a\n")] {
            let items = (0..count).map(|_| Item { answer: text.repeat(15_000), ..item(0, 0) });
            let size = escaped_len(&fit(items.collect()));
            assert!((REPLY_BYTES * 3 / 4..=REPLY_BYTES).contains(&size), "{count} items: {size} bytes");
        }
    }

    #[test]
    fn a_short_answer_stays_whole_beside_a_long_one() {
        let reply = fit(vec![item(20_000, 0), item(500_000, 0)]);
        assert!(reply.starts_with(&format!("{}\n\n{{\"alias\":\"a-1\",\"files\":[]}}\n", "x".repeat(20_000))));
        assert!(reply.len() > REPLY_BYTES - 200);
    }
}
