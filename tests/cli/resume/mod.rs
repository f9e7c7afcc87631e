//! Carrying a task on, in the same session or with another engine.

mod briefs;
mod fallback;
mod limits;
mod sessions;

/// The text inside the fence that holds `part`.
#[track_caller]
fn fenced<'a>(prompt: &'a str, part: &str) -> &'a str {
    let inside = |rest: &'a str| {
        let (name, rest) = rest.split_once(' ')?;
        Some(rest.split_once(&format!("</data-{name}>"))?.0).filter(|inside| inside.contains(part))
    };
    prompt.split("<data-").skip(1).find_map(inside).unwrap_or_else(|| panic!("{part:?} is not fenced in {prompt}"))
}
