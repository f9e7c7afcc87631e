//! Reading JSON. `value["typo"]` is null, so wherever null could pass, a test uses these, which refuse a wrong key.

use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use super::in_project;

/// The value of a key that must be there, though it may be null.
#[track_caller]
pub fn field<'a>(value: &'a Value, key: &str) -> &'a Value {
    let Some(found) = value.get(key) else { panic!("{key} is not in {value}") };
    found
}

/// The value of a key that the product prints only at times.
#[track_caller]
pub fn optional<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    assert!(is_in_source(key), "nothing under src/ prints the key {key}");
    let Some(object) = value.as_object() else { panic!("not an object: {value}") };
    object.get(key)
}

/// Whether the source has `key` in quotes, or a field that serde would give that name.
fn is_in_source(key: &str) -> bool {
    static SOURCE: LazyLock<String> = LazyLock::new(|| {
        let (mut source, mut pending) = (String::new(), vec![in_project("src")]);
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|end| end == "rs") {
                source += &fs::read_to_string(path).unwrap();
            }
        }
        source
    });
    let lower = |letter: char| format!("{}{}", if letter.is_uppercase() { "_" } else { "" }, letter.to_lowercase());
    let snake_case: String = key.chars().map(lower).collect();
    // A field's own spelling is not what is printed.
    SOURCE.contains(&format!("\"{key}\"")) || (!key.contains('_') && SOURCE.contains(&format!(" {snake_case}: ")))
}

/// A string as it is, and anything else as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    let Some(items) = value.as_array() else { panic!("not a list: {value}") };
    items
}

#[track_caller]
pub fn strings(value: &Value) -> Vec<&str> {
    list(value).iter().map(|item| item.as_str().unwrap()).collect()
}

/// One key of each item, as [`text`].
#[track_caller]
pub fn column(items: &Value, key: &str) -> Vec<String> {
    list(items).iter().map(|item| text(field(item, key))).collect()
}

/// The [`column`] of a listing's runs, for a key that each must have as a string.
#[track_caller]
pub fn of_runs(listing: &Value, key: &str) -> Vec<String> {
    let runs = &listing["runs"];
    assert!(runs.as_array().into_iter().flatten().all(|run| run[key].is_string()), "{key} in {listing}");
    column(runs, key)
}

/// One a line.
#[track_caller]
pub fn warnings(envelope: &Value) -> String {
    optional(envelope, "warnings").map(strings).unwrap_or_default().join("\n")
}
