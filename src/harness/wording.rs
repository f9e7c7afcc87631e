//! From an error as a harness reports it, with a response's JSON or HTML inside, to sentences for a person.

use serde_json::Value;

use crate::text::gist;

const MESSAGE_BYTES: usize = 600;
/// Where an error body has its sentence, the most specific first.
const MESSAGE_KEYS: [&str; 6] = ["error", "detail", "message", "error_description", "title", "data"];
/// Gateways quote the body of the service behind them, as a string.
const MOST_WRAPPERS: usize = 3;

pub fn for_people(report: &str) -> String {
    let mut text = report.to_owned();
    for _ in 0..MOST_WRAPPERS {
        let Some(plain) = without_json(&text) else { break };
        text = plain;
    }
    let page = ["<!DOCTYPE", "<!doctype", "<html"].into_iter().filter_map(|tag| text.find(tag)).min();
    let text = page.filter(|&start| start > 0).map_or(&*text, |start| text[..start].trim_end_matches([':', ' ']));
    let short = gist(text, MESSAGE_BYTES);
    match short.strip_suffix('…').and_then(|cut| cut.rfind(". ")) {
        Some(end) if end > MESSAGE_BYTES / 3 => short[..=end].to_owned(),
        _ => short,
    }
}

/// The entries of a log: its lines, but JSON that is spread over several stays with the line that opens it.
pub fn entries(log: &str) -> Vec<&str> {
    let (mut entries, mut rest) = (Vec::new(), log.trim());
    while let Some(line) = rest.lines().next() {
        let opening = line.trim_end().strip_suffix('{').map(str::len);
        let end = opening.and_then(|start| Some(start + object_at(&rest[start..])?.1)).unwrap_or(line.len());
        entries.push(rest[..end].trim_end());
        rest = rest[end..].trim_start();
    }
    entries
}

/// The JSON object that `text` starts with, and its length.
fn object_at(text: &str) -> Option<(Value, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    Some((values.next()?.ok()?, values.byte_offset()))
}

/// `text` with the sentence of its JSON in place of that JSON.
fn without_json(text: &str) -> Option<String> {
    let start = text.find('{')?;
    let (body, length) = object_at(&text[start..])?;
    let (lead, rest) = (text[..start].trim_end(), &text[start + length..]);
    let says_nothing = lead.split([' ', ':']).all(|word| matches!(word, "" | "Error" | "error" | "Internal"));
    match sentence_in(&body) {
        Some(sentence) if says_nothing => Some(format!("{sentence}{rest}")),
        Some(sentence) => Some(format!("{lead} {sentence}{rest}")),
        // Fields after a whole sentence add nothing. After a bare status, they are all that there is.
        None => (lead.split(' ').count() > 5).then(|| format!("{}{rest}", lead.trim_end_matches(':'))),
    }
}

fn sentence_in(body: &Value) -> Option<&str> {
    let sentences = || MESSAGE_KEYS.iter().filter_map(|key| body[key].as_str().or_else(|| sentence_in(body.get(key)?)));
    // A single word is a code, which a neighbour may explain.
    sentences().find(|text| text.contains(' ')).or_else(|| sentences().find(|text| !text.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_gives_way_to_its_sentence() {
        for (report, expected) in [
            (r#"402 {"status":402,"title":"Payment Required"}"#, "402 Payment Required"),
            (r#"402 {"detail":"It is spent.\nPay.","title":"Payment Required"}"#, "402 It is spent. Pay."),
            ("Internal error: {\n  \"message\": \"No credits.\",\n  \"http_status\": 402\n}", "No credits."),
            (r#"400: {"error":"invalid_grant","error_description":"It has expired"}"#, "400: It has expired"),
            (r#"429 {"error":{"message":"{\"error\":{\"message\":\"Slow down\"}}"}}"#, "429 Slow down"),
            (r#"Your weekly quota has been used up: {"kind":"x"}"#, "Your weekly quota has been used up"),
            (r#"500 {"kind":"x"}"#, r#"500 {"kind":"x"}"#),
            ("status 403 Forbidden: <html><body>no</body></html>", "status 403 Forbidden"),
            ("expected { here", "expected { here"),
        ] {
            assert_eq!(for_people(report), expected);
        }
    }

    #[test]
    fn a_long_message_ends_with_a_whole_sentence() {
        let message = for_people(&"This goes on and on. ".repeat(100));
        assert!(message.ends_with("on and on.") && message.len() <= MESSAGE_BYTES, "{message}");
    }
}
