//! Assertions on JSON and on text.

use serde_json::Value;

use super::{field, optional, text};

/// `value` has every key of `expected`, with the same value. A null must be there as a null.
#[track_caller]
pub fn assert_fields(value: &Value, expected: Value) {
    for (key, wanted) in expected.as_object().unwrap() {
        assert_eq!(field(value, key), wanted, "{key} in {value}");
    }
}

/// `value` lacks these keys, each of which the product prints at other times.
#[track_caller]
pub fn assert_absent(value: &Value, keys: &[&str]) {
    for key in keys {
        assert_eq!(optional(value, key), None, "{key} in {value}");
    }
}

/// `whole` is text, or JSON that is read as [`text`].
#[track_caller]
pub fn assert_contains(whole: impl serde::Serialize, parts: &[&str]) {
    let whole = serde_json::to_value(whole).unwrap();
    assert!(!whole.is_null(), "{parts:?} is sought in null, or under a key that is not there");
    let whole = text(&whole);
    for part in parts {
        assert!(whole.contains(part), "{part:?} is not in {whole}");
    }
}
