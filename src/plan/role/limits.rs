//! What a role's front matter leaves a run. Every key can only narrow, and one that cannot be read is an error.

use super::front_matter::{Document, invalid};
use super::names::{Mention, folded, mentions};
use crate::harness::{Tool, ToolLimits};
use crate::model::JsonObject;
use crate::prelude::*;
use crate::text::{gist, some_of};

/// The keys that limit a run, in one harness's files or another's.
#[derive(Clone, Copy)]
pub enum Key {
    Allowed,
    Denied,
    /// opencode's rules.
    Permission,
    /// cursor's switch.
    ReadOnly,
    /// One of whose values means read-only.
    Mode,
    Hooks,
    Turns,
}

const KEYS: [(&str, Key); 15] = [
    ("tools", Key::Allowed),
    ("allowedtools", Key::Allowed),
    ("disallowedtools", Key::Denied),
    ("deniedtools", Key::Denied),
    ("excludetools", Key::Denied),
    ("excludedtools", Key::Denied),
    ("permission", Key::Permission),
    ("permissions", Key::Permission),
    ("readonly", Key::ReadOnly),
    ("permissionmode", Key::Mode),
    ("sandboxmode", Key::Mode),
    ("hooks", Key::Hooks),
    ("maxturns", Key::Turns),
    ("maxsteps", Key::Turns),
    ("steps", Key::Turns),
];

/// The modes of claude and codex that take no tool away, as [`folded`].
const OPEN_MODES: [&str; 8] =
    ["default", "manual", "acceptedits", "auto", "dontask", "bypasspermissions", "workspacewrite", "dangerfullaccess"];

impl Key {
    pub fn named(name: &str) -> Option<Self> {
        let name = folded(name);
        KEYS.into_iter().find(|(known, _)| *known == name).map(|(_, key)| key)
    }

    /// Whether `value` is a setting of this key, and not a sentence that happens to follow the word.
    fn is_set_by(self, value: &Value) -> bool {
        let is_tool = |mention: &Mention| !mention.tools().is_empty();
        let is_name = |it: &Mention| is_tool(it) || it.name.starts_with(char::is_uppercase) || it.name.contains('_');
        match (self, value) {
            (_, Value::Null) | (Self::Turns, _) => false,
            (Self::Allowed, Value::Object(switches)) => switches.values().all(Value::is_boolean),
            (Self::Allowed | Self::Denied, _) => mentions(value)
                .is_ok_and(|named| named.is_empty() || (named.iter().any(is_tool) && named.iter().all(is_name))),
            (Self::Permission, _) => rules(value).is_ok_and(|rules| rules.iter().any(|(_, is_allowed)| !is_allowed)),
            (Self::ReadOnly, _) => allows(value) == Ok(true),
            (Self::Mode, _) => is_read_only_mode(value) == Ok(true),
            (Self::Hooks, _) => value.get("PreToolUse").is_some(),
        }
    }
}

/// The limits, if there are any, and what the role asks for that a run goes without.
pub fn of(document: &Document) -> Result<(Option<ToolLimits>, Vec<String>)> {
    let (mut gathered, mut unmet) = (Gathered::default(), Vec::new());
    for (name, value) in &document.entries {
        let read = match (Key::named(name), value) {
            (None, _) => refuse_slip(name),
            (Some(Key::Allowed), Value::Object(switches)) => gathered.switches(switches),
            (Some(Key::Allowed), _) => mentions(value).map(|allowed| gathered.allow_only(&allowed)),
            (Some(Key::Denied), _) => mentions(value).and_then(|denied| gathered.deny(&denied)),
            (Some(Key::Permission), _) => match rules(value) {
                Ok(rules) if rules.iter().any(fences_folders) => return Err(unenforceable("external_directory")),
                rules => rules.and_then(|rules| gathered.rules(rules)),
            },
            (Some(Key::ReadOnly), _) => allows(value).map(|is_read_only| gathered.read_only_if(is_read_only)),
            (Some(Key::Mode), _) => is_read_only_mode(value).map(|is_read_only| gathered.read_only_if(is_read_only)),
            (Some(Key::Hooks), _) if value.to_string().contains("PreToolUse") => {
                return Err(unenforceable("PreToolUse hook"));
            }
            (Some(Key::Hooks | Key::Turns), _) => {
                unmet.extend((!value.is_null()).then(|| format!("sets {name}, which is not applied")));
                Ok(())
            }
        };
        read.map_err(|problem| {
            err!(InvalidRole, "{}: {problem}", gist(name, 80))
                .hint("Limit a role as in `tools: Read, Grep, Bash(git log *)` or `disallowedTools: Edit, Write`.")
        })?;
    }
    if gathered.limits.is_none() {
        refuse_limit_in_body(document)?;
    }
    if gathered.limits.is_some() && !gathered.unknown.is_empty() {
        let unknown = some_of(&Vec::from_iter(gathered.unknown), 10);
        unmet.push(format!("goes without {unknown}, as a role can give only file, shell and web tools"));
    }
    Ok((gathered.limits, unmet))
}

fn unenforceable(what: &str) -> Error {
    err!(UnsupportedRole, "no run can be held to its {what}")
        .hint("Use a copy without that, and limit the run with `tools`, `disallowedTools` or --confine.")
}

/// A limit that has slipped below the front matter would pass for the role's text.
fn refuse_limit_in_body(document: &Document) -> Result<()> {
    let is_limit = |(name, value): &(&str, Value)| Key::named(name).is_some_and(|key| key.is_set_by(value));
    document.entries_in_body().into_iter().find(is_limit).map_or(Ok(()), |(name, _)| {
        Err(invalid(format!("it sets {} after its front matter has ended", gist(name, 80)))
            .hint("Move that above the closing ---, or put it between lines of ``` if it is an example."))
    })
}

/// A misspelt key would otherwise be a limit that nothing holds.
fn refuse_slip(name: &str) -> Result<(), String> {
    slip_for(name).map_or(Ok(()), |meant| Err(format!("there is no such key; did you mean {meant}?")))
}

pub fn slip_for(name: &str) -> Option<&'static str> {
    let is_near = |key: &&str| strsim::osa_distance(&folded(&gist(name, 80)), &folded(key)) <= key.len() / 5;
    ["tools", "allowed-tools", "disallowedTools", "permission", "permissionMode", "readonly"].into_iter().find(is_near)
}

/// An unknown mode may be meant as a limit, so it is an error.
fn is_read_only_mode(mode: &Value) -> Result<bool, String> {
    match mode.as_str().map(folded).as_deref() {
        Some("plan" | "readonly") => Ok(true),
        Some(known) if OPEN_MODES.contains(&known) => Ok(false),
        None if mode.is_null() => Ok(false),
        _ => {
            Err(format!("there is no mode {}; the read-only ones are plan and read-only", gist(&mode.to_string(), 80)))
        }
    }
}

/// A tool, or some of its uses, and whether that is allowed.
type Permission = (Mention, bool);

fn fences_folders((mention, is_allowed): &Permission) -> bool {
    mention.name == "external_directory" && !is_allowed
}

/// Nobody is there to be asked, so `ask` denies.
fn allows(effect: &Value) -> Result<bool, String> {
    match effect.as_str().map_or_else(|| effect.to_string(), str::to_lowercase).as_str() {
        "allow" | "true" => Ok(true),
        "deny" | "ask" | "false" => Ok(false),
        other => Err(format!("{:?} is none of true, false, allow, ask and deny", gist(other, 80))),
    }
}

/// An effect for everything, a map by tool and then by pattern, or a list of rules.
fn rules(value: &Value) -> Result<Vec<Permission>, String> {
    let mut written: Vec<(&str, &str, &Value)> = Vec::new();
    match value {
        Value::Null => {}
        Value::Object(tools) => {
            for (name, effect) in tools {
                match effect.as_object() {
                    Some(patterns) => {
                        written.extend(patterns.iter().map(|(pattern, effect)| (&**name, &**pattern, effect)))
                    }
                    None => written.push((name, "*", effect)),
                }
            }
        }
        Value::Array(rules) => {
            for rule in rules {
                let name = rule["action"].as_str().ok_or("a rule needs an action and an effect")?;
                written.push((name, rule["resource"].as_str().unwrap_or("*"), &rule["effect"]));
            }
        }
        effect => written.push(("*", "*", effect)),
    }
    // Its one permission for changing files covers both of our tools.
    let rule = |(name, pattern, effect)| {
        Ok((Mention::new(if name == "edit" { "editFiles" } else { name }, pattern), allows(effect)?))
    };
    written.into_iter().map(rule).collect()
}

#[derive(Default)]
struct Gathered {
    /// `None` until something is taken away.
    limits: Option<ToolLimits>,
    /// Allowed by the role, and none of our tools.
    unknown: BTreeSet<String>,
}

impl Gathered {
    fn limits(&mut self) -> &mut ToolLimits {
        self.limits.get_or_insert_with(ToolLimits::all)
    }

    fn allow_only(&mut self, allowed: &[Mention]) {
        if allowed.iter().any(|mention| mention.name == "*" && mention.pattern.is_none()) {
            return;
        }
        let unknown = allowed.iter().filter(|mention| mention.tools().is_empty() && !mention.is_bookkeeping());
        self.unknown.extend(unknown.map(|mention| gist(&mention.name, 80)));
        for tool in Tool::ALL {
            self.narrow(tool, allowed);
        }
    }

    /// Leaves `tool` only the uses that are among `allowed`.
    fn narrow(&mut self, tool: Tool, allowed: &[Mention]) {
        let uses = allowed.iter().filter(|mention| mention.tools().contains(&tool));
        if let Some(patterns) = uses.map(|mention| mention.pattern.clone()).collect() {
            self.limits().keep_only(tool, patterns);
        }
    }

    /// A name that is none of our tools needs no more than that there are limits: only ours are then given.
    fn deny(&mut self, denied: &[Mention]) -> Result<(), String> {
        for mention in denied {
            let mut tools = mention.tools();
            // A file that is closed to one of these is closed to both.
            if mention.pattern.is_some() && tools.iter().any(|tool| matches!(tool, Tool::Edit | Tool::Write)) {
                tools.extend([Tool::Edit, Tool::Write]);
            }
            if let Some(meant) = mention.slip_for().filter(|_| tools.is_empty()) {
                return Err(format!("no tool is named {}; did you mean {}?", gist(&mention.name, 80), meant.name()));
            }
            let limits = self.limits();
            tools.into_iter().for_each(|tool| limits.deny(tool, mention.pattern.as_deref()));
        }
        Ok(())
    }

    fn read_only_if(&mut self, is_read_only: bool) {
        for tool in [Tool::Bash, Tool::Edit, Tool::Write].into_iter().filter(|_| is_read_only) {
            self.limits().deny(tool, None);
        }
    }

    /// opencode's `tools`, where turning off either `edit` or `write` turns off the other unless that is turned on.
    fn switches(&mut self, switches: &JsonObject) -> Result<(), String> {
        let switch = |(name, is_on): (&String, &Value)| Ok((Mention::new(name, "*"), allows(is_on)?));
        let mut rules: Vec<Permission> = switches.iter().map(switch).collect::<Result<_, String>>()?;
        for (name, twin) in [("edit", "write"), ("write", "edit")] {
            if switches.get(name).is_some_and(|is_on| allows(is_on) == Ok(false)) && !switches.contains_key(twin) {
                rules.push((Mention::new(twin, "*"), false));
            }
        }
        self.rules(rules)
    }

    /// What is allowed by name is an exception to `*`, and an allowed pattern is one to its tool. A denied pattern wins.
    fn rules(&mut self, rules: Vec<Permission>) -> Result<(), String> {
        let (mut allowed, mut denied) = (Vec::new(), Vec::new());
        for (mention, is_allowed) in rules {
            if is_allowed { &mut allowed } else { &mut denied }.push(mention);
        }
        allowed.retain(|mention| mention.name != "*");
        for mention in denied {
            let (tools, is_whole) = (mention.tools(), mention.pattern.is_none());
            if is_whole && mention.name == "*" {
                self.allow_only(&allowed);
            } else if is_whole && allowed.iter().any(|other| other.name == mention.name && other.pattern.is_some()) {
                tools.into_iter().for_each(|tool| self.narrow(tool, &allowed));
            } else {
                self.deny(&[mention])?;
            }
        }
        Ok(())
    }
}
