//! Numbers as other programs write them: whole ones with a point, and integers of any length.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};
use serde_json::Value;
use serde_json::value::RawValue;

/// Up to this, a float holds every integer.
const LARGEST_EXACT_FLOAT: f64 = ((1_u64 << 53) - 1) as f64;
/// Unicode keeps this character for a program's own use, so no text has it.
const MARK: char = '\u{fdd0}';
/// A string, with its colon if it is a key, or a number.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*":?|-?[0-9][0-9.eE+-]*"#).expect("a valid pattern"));

/// Reads an argument such as `120` or `120.0`.
pub fn whole<T: FromStr>(word: &str) -> Result<T, T::Err> {
    let is_zero = |fraction: &str| fraction.bytes().all(|digit| digit == b'0');
    word.split_once('.').filter(|(_, fraction)| is_zero(fraction)).map_or(word, |(whole, _)| whole).parse()
}

/// One of serde's messages, without Rust's names for the kinds of integer.
pub fn in_plain_words(problem: &str) -> String {
    let Some((found, kind)) = problem.rsplit_once("expected ") else { return problem.to_owned() };
    match kind {
        "a nonzero u32" | "a nonzero u64" | "a nonzero usize" => format!("{found}expected a whole number above 0"),
        "u32" | "u64" | "usize" => format!("{found}expected a whole number, 0 or more"),
        _ => problem.to_owned(),
    }
}

/// Makes each `120.0` a `120`. JSON does not tell the two apart, and serde does.
pub fn make_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        _ => {
            if let Some(number) = value.as_f64().filter(|n| n.fract() == 0.0 && n.abs() <= LARGEST_EXACT_FLOAT) {
                *value = (number as i64).into();
            }
        }
    }
}

/// Whether it holds a number that JavaScript may round.
pub fn exceeds_javascript(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(exceeds_javascript),
        Value::Object(fields) => fields.values().any(exceeds_javascript),
        Value::String(_) => long_digits(value).is_some(),
        _ => value.as_f64().is_some_and(|number| number.abs() > LARGEST_EXACT_FLOAT),
    }
}

/// `json` with each integer past 64 bits, which a [`Value`] would round, as a marked string that [`unquote_long`] undoes.
///
/// serde_json's `arbitrary_precision` is no way out: it breaks every float in a tagged enum or a flattened struct.
pub fn quote_long(json: &str) -> Cow<'_, str> {
    TOKEN.replace_all(json, |token: &Captures| match &token[0] {
        digits if is_long(digits) => format!("\"{MARK}{digits}\""),
        other => other.to_owned(),
    })
}

/// The same, but only in the value that `keys` lead to. Elsewhere a marked string would pass where a string is wanted.
pub fn quote_long_at<'a>(json: &'a str, keys: &[&str]) -> Cow<'a, str> {
    let field = |object: &'a str, key: &&str| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
        fields.get(*key).map(|value| value.get())
    };
    let may_be_there = keys.iter().all(|key| json.contains(key));
    let Some(value) = may_be_there.then(|| keys.iter().try_fold(json, field)).flatten() else { return json.into() };
    let start = value.as_ptr().addr() - json.as_ptr().addr();
    [&json[..start], &quote_long(value), &json[start + value.len()..]].concat().into()
}

/// The sign and digits of a number past 64 bits, be it a marked string or a float such as `1e30`.
pub fn long_digits(value: &Value) -> Option<String> {
    let digits = match value {
        Value::String(text) => text.strip_prefix(MARK)?.to_owned(),
        _ => value.as_f64().filter(|float| value.is_f64() && float.abs() > LARGEST_EXACT_FLOAT)?.to_string(),
    };
    is_long(&digits).then_some(digits)
}

pub fn has_quoted_long(json: &str) -> bool {
    json.contains(MARK)
}

pub fn unquote_long(json: &str) -> Cow<'_, str> {
    if !has_quoted_long(json) {
        return json.into();
    }
    TOKEN.replace_all(json, |token: &Captures| {
        let marked = token[0].strip_prefix('"').and_then(|text| text.strip_prefix(MARK)?.strip_suffix('"'));
        marked.filter(|digits| is_long(digits)).unwrap_or(&token[0]).to_owned()
    })
}

fn is_long(token: &str) -> bool {
    let digits = token.strip_prefix('-').unwrap_or(token);
    let is_integer = digits.starts_with(|first| first != '0') && digits.bytes().all(|digit| digit.is_ascii_digit());
    is_integer && token.parse::<i64>().is_err() && token.parse::<u64>().is_err()
}

/// Reads a time such as `90`, `90s`, `10m`, `2h` or `1h30m`, in seconds.
pub fn seconds<T: TryFrom<u64>>(word: &str) -> Result<T, &'static str> {
    let with_units = || {
        let span = word.parse::<jiff::Span>().ok()?;
        let length = Duration::try_from(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?).ok()?;
        Some(length.as_secs() + u64::from(length.subsec_nanos() > 0))
    };
    let seconds = whole(word).ok().or_else(with_units).and_then(|seconds| T::try_from(seconds).ok());
    seconds.ok_or("expected a positive whole number of seconds, or a time such as 90s, 10m or 2h")
}

/// As "1.50 MiB".
pub fn bytes(count: u64) -> String {
    match count.checked_ilog2().unwrap_or(0) / 10 {
        0 => format!("{count} B"),
        power => format!(
            "{:.2} {}iB",
            count as f64 / 1024_f64.powi(power.cast_signed()),
            char::from(b" KMGTPE"[power as usize])
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_whole_number_loses_its_point() {
        let mut value = json!({"a": [120.0, 1e3, 1.5, 1e300, u64::MAX, "2.0"]});
        make_whole(&mut value);
        assert_eq!(value, json!({"a": [120, 1000, 1.5, 1e300, u64::MAX, "2.0"]}));
        assert_eq!(["120", "120.00", "120.5"].map(|word| whole::<u64>(word).ok()), [Some(120), Some(120), None]);
    }

    #[test]
    fn long_integers_pass_through_a_value() {
        let json =
            r#"{"a":[-123456789012345678901234567890,18446744073709551615,0.5],"b":"\" 123456789012345678901234"}"#;
        let value: Value = serde_json::from_str(&quote_long(json)).unwrap();
        assert_eq!((&value["a"][1], &value["b"]), (&json!(u64::MAX), &json!("\" 123456789012345678901234")));
        assert_eq!(unquote_long(&value.to_string()), json);
    }
}
