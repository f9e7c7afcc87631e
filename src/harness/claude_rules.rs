//! Holds claude to a role's patterns, through its permission rules.

use super::prelude::*;
use super::{Pattern, ToolLimits};

/// Where one of these exists, claude ignores the policy that we give it.
const ADMIN_POLICIES: [&str; 4] = [
    "/etc/claude-code/managed-settings.json",
    "/etc/claude-code/managed-settings.d",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.d",
];

/// It reads anything in its folder unasked, so reading can be denied by a pattern but not held to one.
pub fn enforces(tool: Tool, pattern: Pattern) -> bool {
    matches!(
        (tool, pattern),
        (Tool::Bash | Tool::Edit | Tool::Write | Tool::WebFetch, _) | (Tool::Read, Pattern::Denied)
    )
}

/// Whether the run needs the mode `dontAsk`. Any other approves more than the rules do, such as `rm`.
pub fn needs_dont_ask(job: &Job) -> bool {
    job.tools.is_some_and(ToolLimits::has_allowed_patterns)
}

/// The rules in the user's and the project's settings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    ask: Lenient<Vec<String>>,
    deny: Lenient<Vec<String>>,
}

pub fn hold(job: &Job, run: &mut Invocation) -> Result<()> {
    let Some(limits) = job.tools else { return Ok(()) };
    let mut denied: BTreeSet<String> =
        Tool::ALL.into_iter().flat_map(|tool| rules(tool, limits.denied_patterns(tool))).collect();
    if needs_dont_ask(job) {
        let (config, theirs) = (job.host.dir("CLAUDE_CONFIG_DIR", ".claude"), their_rules(job));
        let has_admin = ADMIN_POLICIES.iter().any(|path| Path::new(path).exists())
            || job.host.read_settings(&config.join("remote-settings.json")).is_some_and(|text| text.trim() != "{}");
        if has_admin {
            let problem = "under managed settings, claude cannot be held to the role's patterns";
            return Err(Error::new(Code::UnsupportedRole, problem).hint("Use opencode, or give the role whole tools."));
        }
        // With no ring for its commands, a read-only run keeps to those that claude knows to be harmless.
        let is_for_shell = |grant: &String| job.handover.is_some() && grant.starts_with(Tool::Bash.name());
        let allowed =
            if job.read_only { limits.allowed().into_iter().filter(is_for_shell).collect() } else { grants(limits)? };
        // An allow rule in any settings file would widen ours. This drops them all, so the denials are given again.
        let policy = json!({
            "allowManagedPermissionRulesOnly": true,
            "permissions": {"allow": allowed},
            "sandbox": {"autoAllowBashIfSandboxed": false},
        });
        run.args(&["--managed-settings", &policy.to_string()]);
        run.args_if(!allowed.is_empty(), &["--allowedTools", &allowed.join(",")]);
        denied.extend(theirs.into_iter().flat_map(|rules| [rules.deny.0, rules.ask.0]).flatten());
    }
    if !denied.is_empty() {
        run.args(&["--disallowedTools"]).args(&denied.iter().map(String::as_str).collect::<Vec<_>>());
    }
    Ok(())
}

/// It looks only at rules for `Edit` when any tool changes a file.
fn rules(tool: Tool, patterns: &BTreeSet<String>) -> impl Iterator<Item = String> {
    let name = if tool == Tool::Write { Tool::Edit } else { tool }.name();
    let is_path = matches!(tool, Tool::Read | Tool::Edit | Tool::Write);
    let spellings = move |pattern: &String| if is_path { path_spellings(pattern) } else { vec![pattern.clone()] };
    patterns.iter().flat_map(spellings).map(move |pattern| format!("{name}({pattern})"))
}

/// It reads brackets as a set of characters, so a rule for the folder `[id]` would miss that folder. Which was meant
/// is plain only for a route such as `[...slug]`.
fn path_spellings(pattern: &str) -> Vec<String> {
    let literal = pattern.replace('[', r"\[").replace(']', r"\]");
    match pattern {
        _ if !pattern.contains('[') || pattern.contains('\\') => vec![pattern.to_owned()],
        _ if pattern.contains("[...") => vec![literal],
        _ => vec![pattern.to_owned(), literal],
    }
}

fn grants(limits: &ToolLimits) -> Result<Vec<String>> {
    let has_both = limits.has(Tool::Edit) && limits.has(Tool::Write);
    if has_both && limits.allowed_patterns(Tool::Edit) != limits.allowed_patterns(Tool::Write) {
        return Err(err!(UnsupportedRole, "claude has one set of rules for both Edit and Write")
            .hint("Give both the same patterns in the role."));
    }
    let mut edited = [Tool::Edit, Tool::Write].into_iter().filter_map(|tool| limits.allowed_patterns(tool)).flatten();
    let climbs = |pattern: &str| pattern.split(['/', '\\', '{', '}', ',']).any(|name| name.trim() == "..");
    if let Some(pattern) = edited.find(|it| it.starts_with('~') || it.starts_with("//") || climbs(it)) {
        let pattern = crate::text::gist(pattern, 80);
        return Err(err!(UnsupportedRole, "the role's pattern {pattern} would allow edits outside the workspace")
            .hint("Give a pattern inside it, such as Edit(docs/**)."));
    }
    let mut grants = BTreeSet::new();
    for tool in Tool::ALL.into_iter().filter(|tool| limits.has(*tool)) {
        match (tool, limits.allowed_patterns(tool)) {
            (_, Some(patterns)) => grants.extend(rules(tool, patterns)),
            (Tool::Read | Tool::Grep | Tool::Glob, None) => {}
            // As far as `acceptEdits` goes.
            (Tool::Edit | Tool::Write, None) => grants.extend(["Edit(./**)".to_owned()]),
            (Tool::Bash | Tool::WebFetch | Tool::WebSearch, None) => grants.extend([tool.name().to_owned()]),
        }
    }
    Ok(grants.into_iter().collect())
}

fn their_rules(job: &Job) -> Vec<Permissions> {
    let mut files = vec![job.host.dir("CLAUDE_CONFIG_DIR", ".claude").join("settings.json")];
    if !job.read_only {
        files.extend(["settings.json", "settings.local.json"].map(|name| job.source.join(".claude").join(name)));
    }
    let read = |path: &PathBuf| {
        let settings: Value = json::from_str(&job.host.read_settings(path)?).ok()?;
        let mut rules: Permissions = json::from_str(&settings["permissions"].to_string()).ok()?;
        // They become arguments, and a repository's must not pass for flags.
        for list in [&mut rules.ask.0, &mut rules.deny.0] {
            list.retain(|rule| !rule.starts_with('-') && !rule.contains('\0'));
        }
        Some(rules)
    };
    files.iter().filter_map(read).collect()
}
