//! Small operations on text that several layers share.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

/// `word` as one word of a POSIX shell command that we suggest to the user.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    // No argument can hold a NUL, which is all that cannot be quoted.
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default()
}

pub fn shell_path(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into_owned()
}

/// The start of `text` on one line. It ends between words, so that it never shows half a credential.
pub fn gist(text: &str, max_bytes: usize) -> String {
    let mut gist = String::new();
    for word in text.split_whitespace() {
        if gist.len() + word.len() > max_bytes {
            if gist.is_empty() {
                let start = &word[..word.floor_char_boundary(max_bytes)];
                let whole_parts = start.trim_end_matches(|c: char| c.is_ascii_alphanumeric());
                gist.push_str(if whole_parts.is_empty() { start } else { whole_parts });
            }
            gist.push('…');
            break;
        }
        if !gist.is_empty() {
            gist.push(' ');
        }
        gist.push_str(word);
    }
    gist
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = gist(word, 80).to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    let (likeness, best) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness > 0.7).then_some(best)
}

/// Whether `text` has only ASCII letters, digits and these `marks`.
pub fn is_plain(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b, c and 4 more".
pub fn some_of(items: &[impl ToString], shown: usize) -> String {
    let names: Vec<String> = items.iter().take(shown).map(ToString::to_string).collect();
    match items.len().saturating_sub(shown) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// "2027-01-03 11:55 CET".
pub fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M %Z").to_string()
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn sha256_of(mut reader: impl std::io::Read) -> std::io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 * 1024]);
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hex(&hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// `text` with its middle left out, if it has more than `max_bytes`.
pub fn abridge(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(max_bytes / 2), text.ceil_char_boundary(text.len() - max_bytes / 2));
    format!("{}\n[{} bytes are left out here]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// A path as it is written in a URL.
pub fn url_path(path: &[u8]) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/_.-~".contains(&byte);
    path.iter()
        .map(|&byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Rewrites each mention of the folder `from`, or of a path inside it, to lie under `to`.
pub fn reroot(text: &str, from: &Path, to: &Path) -> String {
    let (from, to) = (from.to_string_lossy(), to.to_string_lossy());
    let in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let mut rewritten = String::with_capacity(text.len());
    let mut copied = 0;
    for (start, _) in text.match_indices(&*from) {
        let (before, after) = (&text[..start], &text[start + from.len()..]);
        let starts_path = before.ends_with("file://") || !before.ends_with(|c| in_name(c) || "./~".contains(c));
        let ends_name = !after.strip_prefix('.').unwrap_or(after).starts_with(in_name);
        if starts_path && ends_name {
            rewritten.push_str(&text[copied..start]);
            rewritten.push_str(&to);
            copied = start + from.len();
        }
    }
    rewritten + &text[copied..]
}

/// JavaScript can cut a string inside a surrogate pair, which a strict JSON parser refuses.
pub fn mend_surrogates(line: &str) -> Option<String> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("a valid pattern")
    });
    let mend = |found: &Captures| if found.get(1).is_some() { r"\ufffd".to_owned() } else { found[0].to_owned() };
    line.contains(r"\ud").then(|| ESCAPE.replace_all(line, mend).into_owned())
}

/// `text` without a terminal's colours, cursor moves, titles and links. One that is unfinished takes no text with it.
pub fn without_escapes(text: &str) -> Cow<'_, str> {
    static SEQUENCE: LazyLock<Regex> = LazyLock::new(|| {
        let control = r"(?:\x1b\[|\x{9b})[0-?]*[!-/]*[@-~]";
        let string = r"\x1b[\]P_][^\x07\x1b\n]*(?:\x07|\x1b\\)";
        Regex::new(&format!(r"{control}|{string}|\x1b[()][0-9A-B]|\x1b[78=>]")).expect("a valid pattern")
    });
    if text.contains(['\x1b', '\u{9b}']) { SEQUENCE.replace_all(text, "") } else { text.into() }
}

/// Controls, and the marks that make text display in another order than it has.
pub fn is_active(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Drops colours and shows every other control character as a symbol. Nothing else is removed: a filter that
/// swallowed whole sequences would let an unfinished one hide the rest of an answer.
pub fn neutralise(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let (mut safe, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((start, active)) = rest.char_indices().find(|&(_, c)| is_active(c)) {
        safe.push_str(&rest[..start]);
        rest = &rest[start + active.len_utf8()..];
        let after_colour = rest
            .strip_prefix('[')
            .and_then(|codes| codes.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m'));
        match (active, after_colour) {
            ('\x1b', Some(after)) => rest = after,
            ('\r', _) if rest.starts_with('\n') => {}
            ('\0'..='\x1f', _) => safe.extend(char::from_u32(0x2400 + u32::from(active))),
            _ => safe.push(char::REPLACEMENT_CHARACTER),
        }
    }
    (safe + rest).into()
}

/// `count` is at least one.
pub fn last_lines(text: &str, count: usize) -> &str {
    text.rmatch_indices('\n').nth(count - 1).map_or(text, |(end, _)| &text[end + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reroot_takes_whole_paths_only() {
        let moved = |text| reroot(text, Path::new("/src/app"), Path::new("/copy"));
        assert_eq!(moved("See /src/app/a.rs, `/src/app` and /src/app."), "See /copy/a.rs, `/copy` and /copy.");
        assert_eq!(moved("file:///src/app/a.rs"), "file:///copy/a.rs");
        let neighbours = "/src/app2 /src/app-old/x /src/app.git /other/src/app ./src/app";
        assert_eq!(moved(neighbours), neighbours);
    }

    #[test]
    fn colours_go_and_other_controls_become_visible() {
        assert_eq!(neutralise("\x1b[1;31mred\x1b[0m\r\n\ttab"), "red\n\ttab");
        assert_eq!(
            neutralise("a\x1b]0;title and more\rb\x1b[2J\u{9b}2J\u{202e}"),
            "a␛]0;title and more␍b␛[2J\u{fffd}2J\u{fffd}"
        );
    }

    #[test]
    fn gist_ends_between_words() {
        assert_eq!(gist("curl -H\n  token-0123456789", 12), "curl -H…");
        assert_eq!(gist("https://me:0123456789@host", 16), "https://me:…");
        assert_eq!(gist("ééééé", 5), "éé…");
    }
}
