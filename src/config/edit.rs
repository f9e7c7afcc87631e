//! Changing one key of the user's config file.

use super::{Config, read_layer};
use crate::files::replace_whole;
use crate::host::resolve_existing;
use crate::prelude::*;

/// The names in `codex.defaultModel`. One with a dot of its own is in double quotes, as in `prices."gpt-5.1".input`.
pub fn key_path(key: &str) -> Result<Vec<&str>> {
    let mut is_quoted = false;
    let names = key.split(|c| {
        is_quoted ^= c == '"';
        c == '.' && !is_quoted
    });
    let names = Vec::from_iter(names.map(|name| name.trim_matches('"')));
    if names.contains(&"") || names.len() > 16 {
        return Err(err!(UnknownConfigKey, "{key:?} is no key").hint("`delegate config show` lists every key."));
    }
    Ok(names)
}

/// Sets the key to the first reading of `text` that is valid there: JSON, plain text, or a list with commas.
pub fn set(file: &Path, lower: &[PathBuf], key: &str, text: &str) -> Result<Value> {
    let (names, mut refusal) = (key_path(key)?, None);
    let list = json!(Vec::from_iter(text.split(',').map(str::trim)));
    for value in json::from_str(text).into_iter().chain([json!(text), list]) {
        let mut layer = current(file)?;
        *names.iter().fold(&mut layer, |parent, name| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[name]
        }) = value.clone();
        match check(file, lower, &layer, &names) {
            Ok(()) => return write(file, &layer).map(|()| value),
            // A reading of the right type has more to say about what is wrong.
            Err(error) if refusal.is_some() && error.message.contains("invalid type") => {}
            Err(error) => {
                refusal = refusal.filter(|earlier: &Error| !earlier.message.contains("invalid type")).or(Some(error))
            }
        }
    }
    let refusal = refusal.unwrap_or_else(|| err!(InvalidConfig, "{key} takes no such value"));
    Err(refusal.with_hints(Vec::new()).hint("Nothing was changed. `delegate config show` lists every key."))
}

/// Says whether the file had the key.
pub fn unset(file: &Path, key: &str) -> Result<bool> {
    fn remove(parent: &mut Value, names: &[&str]) -> bool {
        let (Some(fields), Some((name, rest))) = (parent.as_object_mut(), names.split_first()) else { return false };
        let was_there = fields.get_mut(*name).is_some_and(|value| rest.is_empty() || remove(value, rest));
        if was_there && (rest.is_empty() || fields[*name] == json!({})) {
            fields.remove(*name);
        }
        was_there
    }
    let mut layer = current(file)?;
    // Not checked, since this is also how a wrong key is got rid of.
    if remove(&mut layer, &key_path(key)?) { write(file, &layer).map(|()| true) } else { Ok(false) }
}

fn current(file: &Path) -> Result<Value> {
    if file.exists() { read_layer(file) } else { Ok(json!({})) }
}

fn check(file: &Path, lower: &[PathBuf], layer: &Value, names: &[&str]) -> Result<()> {
    let lower = lower.iter().map(|path| Ok((path.clone(), read_layer(path)?)));
    let config = Config::from_layers(lower.chain([Ok((file.to_owned(), layer.clone()))]))?;
    // Any other unknown key was there before.
    let is_ours =
        |warning: &&String| (1..=names.len()).any(|end| warning.contains(&format!(" key {} ", names[..end].join("."))));
    match config.unknown_keys.iter().find(is_ours) {
        Some(warning) => Err(Error::new(Code::UnknownConfigKey, warning.replace(" is ignored", ""))),
        None => config.check_launch_defaults(),
    }
}

/// A dotfile manager may have made it a symlink, which stays.
fn write(file: &Path, layer: &Value) -> Result<()> {
    let written = replace_whole(&resolve_existing(file), format!("{layer:#}\n").as_bytes());
    written.context(Code::InvalidConfig, format!("cannot write {}", file.display()))
}
