use super::*;

fn role(front: &str) -> Result<Role> {
    Role::parse(&format!("---\n{front}\n---\nAudit it.\n"), Path::new("/auditor.md"))
}

/// What is allowed, and then each denied pattern after a minus.
fn left(role: &Role) -> String {
    let Some(tools) = &role.tools else { return "all".to_owned() };
    let denied = tools.denied().into_iter().map(|rule| format!("-{rule}"));
    tools.allowed().into_iter().chain(denied).collect::<Vec<_>>().join(" ")
}

#[test]
fn limits_are_read_as_each_harness_writes_them() {
    const LOOKING: &str = "Read Grep Glob WebFetch WebSearch";
    for (front, wanted) in [
        ("", "all"),
        ("model: opus\ncolor: red", "all"),
        ("tools: *", "all"),
        ("tools: ['*']", "all"),
        ("tools: All tools", "all"),
        ("disallowedTools: []", "all"),
        ("tools: {write: true}\npermission: {bash: allow}\nreadonly: false\npermissionMode: default", "all"),
        ("tools:", ""),
        ("tools: []", ""),
        ("tools: Read, Grep, Glob # no more", "Read Grep Glob"),
        ("Tools:\n- Read\n- LS\n- MultiEdit\n- TodoWrite", "Read Glob Edit"),
        ("tools: read-only", "Read Grep Glob"),
        ("tools: ['search/codebase', 'edit/editFiles', 'github/fetch']", "Read Grep Glob Edit Write"),
        ("tools: [read_file, run_shell_command]", "Read Bash"),
        ("disallowedTools: Write, Edit, Bash", LOOKING),
        ("disallowed-tools: [Task, 'mcp__*', 'Web*']", "Read Grep Glob Bash Edit Write"),
        ("tools: Read, Bash\ndisallowedTools: Bash(*)", "Read"),
        ("tools: Read, Bash\nallowed-tools: Bash(ls *) Edit", "Bash(ls *)"),
        ("tools: Read, Bash\ntools: Read, Edit", "Read"),
        ("allowed-tools: Bash(git log:*), Bash(echo a, b) Read", "Read Bash(echo a, b) Bash(git log:*)"),
        ("allowed-tools: Bash(ls *), Bash\ndisallowedTools: Bash(rm *)", "Bash -Bash(rm *)"),
        ("allowed-tools: Bash(git commit -m fix: *)", "Bash(git commit -m fix: *)"),
        ("tools: Write\ndisallowedTools: Edit(*.lock)", "Write -Write(*.lock)"),
        ("permissionMode: plan", LOOKING),
        ("readonly: true", LOOKING),
        ("disallowed tools: Write, Edit, Bash", LOOKING),
        ("description: Audits. Examples: a parser\ndisallowed tools: Write, Edit, Bash", LOOKING),
        ("description: Audits. Examples: a parser\nUse it like so: often", "all"),
        ("tools:\n  write: false\n  bash: false", LOOKING),
        ("tools: {'*': false, read: true}", "Read"),
        ("permission: {edit: deny, bash: ask}", LOOKING),
        (
            "permission: {'*': deny, bash: {'*': ask, 'git *': allow, 'git push *': deny}}",
            "Bash(git *) -Bash(git push *)",
        ),
        ("permissions:\n- {action: '*', effect: deny}\n- {action: read, resource: '**', effect: allow}", "Read"),
    ] {
        assert_eq!(left(&role(front).unwrap()), wanted, "{front}");
    }
}

#[test]
fn front_matter_that_is_no_yaml_keeps_its_limits() {
    for front in [
        "description: Use after an edit. Examples: a parser\ntools: Read",
        "description: Examples:\n\n<example>\nuser: \"Check it\"\n</example>\n\ntools:\n  - Read",
        "description: \"Open quote\ntools: [Read]",
        "description: Audits\n  tools: Read",
        "description: Audits\ntools:Read",
        "argument-hint: [a] [b]\ndescription: Audits\ntools:\n\t- Read",
    ] {
        let role = role(front).unwrap();
        assert_eq!((left(&role).as_str(), role.body.as_str()), ("Read", "Audit it."), "{front}");
        assert!(role.description.is_some(), "{front}");
    }
    let described = role("description: Use it. Examples: a parser").unwrap().description;
    assert_eq!(described.as_deref(), Some("Use it. Examples: a parser"));
}

#[test]
fn any_line_ends_will_do() {
    for end in ["\n", "\r\n", "\r", " \r\r\n"] {
        let text = "---\nname: audit\ntools:\n  - Read\n---\nAudit it.".replace('\n', end);
        let role = Role::parse(&text, Path::new("/a.md")).unwrap();
        assert_eq!([&role.used.name, &left(&role), &role.body], ["audit", "Read", "Audit it."], "{end:?}");
    }
}

#[test]
fn a_limit_that_cannot_be_read_or_held_is_an_error() {
    for (front, code, named) in [
        ("tools: [Read, Grep", Code::InvalidRole, "[Read"),
        ("tools: Bash(ls *", Code::InvalidRole, "Bash(ls"),
        ("tools: Bash (ls *)", Code::InvalidRole, "(ls *)"),
        ("tools: All tools except Bash", Code::InvalidRole, "except"),
        ("tools: false", Code::InvalidRole, "false"),
        ("disallowedTools: Edit; Write", Code::InvalidRole, "Edit;"),
        ("disallowedTools: Wrtie", Code::InvalidRole, "mean Write"),
        ("disallowedTools: Bash:rm", Code::InvalidRole, "mean Bash"),
        ("dissallowedTools: Write", Code::InvalidRole, "mean disallowedTools"),
        ("description: a: b\ndisalowed tools: Bash", Code::InvalidRole, "mean disallowedTools"),
        ("permision: {edit: deny}", Code::InvalidRole, "mean permission?"),
        ("permisionMode: plan", Code::InvalidRole, "mean permissionMode"),
        ("readonyl: true", Code::InvalidRole, "mean readonly"),
        ("permissionMode: plan-only", Code::InvalidRole, "plan-only"),
        ("permission: {bash: never}", Code::InvalidRole, "never"),
        ("permission: {external_directory: deny}", Code::UnsupportedRole, "external_directory"),
        ("hooks:\n  PreToolUse:\n    - matcher: Bash", Code::UnsupportedRole, "PreToolUse"),
    ] {
        let error = role(front).err().unwrap_or_else(|| panic!("{front}"));
        assert!(error.code == code && error.message.contains(named), "{front}: {}", error.message);
    }
    for text in ["<!-- mine -->\n---\ntools: Read\n---\nAudit.", "sandbox_mode = \"read-only\"", "{\n \"tools\": []\n}"]
    {
        assert_eq!(
            Role::parse(text, Path::new("/a.md")).err().map(|error| error.code.clone()),
            Some(Code::InvalidRole)
        );
    }
}

#[test]
fn what_a_run_goes_without_is_named() {
    let warnings = role("tools: Read, TodoWrite, Task, mcp__db__query\nmaxTurns: 3").unwrap().warnings.join("\n");
    assert!(warnings.contains("without Task, mcp__db__query,") && warnings.contains("maxTurns"), "{warnings}");
}

#[test]
fn a_limit_below_the_front_matter_is_refused_and_prose_is_not() {
    let with_body = |body: &str| Role::parse(&format!("---\nname: a\n---\n{body}"), Path::new("/a.md"));
    for stray in [
        "tools: Read\nAudit.",
        "tools:\n  - Read\n  - Task\n---\nAudit.",
        "```\nx\n```\ndisallowedTools: Bash(rm *)",
        "permission:\n  edit: deny",
        "permissionMode: plan",
        "readonly: true",
    ] {
        assert_eq!(with_body(stray).err().map(|error| error.code.clone()), Some(Code::InvalidRole), "{stray}");
    }
    for text in [
        "Tools: Read, Grep",
        "tools: read the manual first",
        "tools: cargo, git",
        "tools:\n- Read the logs",
        "permissions: ask before you delete",
        "```yaml\ntools: Read\n```",
        "~~~\ntools: Read\n~~~",
        "````\n```\ntools: Read\n```\n````",
        "Write:\n\n    tools: Read",
    ] {
        assert!(with_body(text).is_ok(), "{text}");
    }
}
