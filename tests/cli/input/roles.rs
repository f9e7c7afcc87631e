//! `--role` and `roles`.

use serde_json::json;

use crate::support::{World, argv, assert_contains, assert_fields};

fn add_role(world: &World, name: &str, front: &str) {
    world.write(&format!("home/.delegate/roles/{name}/SKILL.md"), format!("---\n{front}\n---\nBe picky.\n"));
}

#[test]
fn a_role_leads_the_prompt_and_its_digest_is_recorded() {
    let world = World::new();
    world.claude(r#"echo "$prompt" >~/.claude/prompt; answer done"#);
    add_role(&world, "critic", "description: xyzzy");
    world.write("home/.claude/keep", "");
    world.write("repo/windows/SKILL.md", "\u{feff}---\r\nname: win\r\ndescription: xyzzy\r\n---\r\nBe picky.\r\n");
    world.write("repo/docs/bare.md", "Be picky.");
    for (mode, role, name) in [
        ("safe", "critic", "critic"),
        ("work", "./windows", "win"),
        ("call --group g", "windows/SKILL.md", "win"),
        ("work", "docs/bare.md", "bare"),
    ] {
        world.run(&format!("claude {mode} plugh --role {role}")).ok();
        let prompt = world.read("../home/.claude/prompt");
        assert!(prompt.starts_with("Be picky.") && prompt.contains("plugh") && !prompt.contains("xyzzy"), "{prompt}");
        let used = world.run("snapshot claude").ok()["role"].take();
        assert_eq!((&used["name"], used["digest"].as_str().map(str::len)), (&json!(name), Some(64)), "{used}");
    }
}

#[test]
fn allowed_tools_narrow_each_harnesss_own_list() {
    let world = World::new();
    add_role(&world, "r", "allowed-tools: Read, Write");
    for (engine, safe, work) in [
        ("claude", "--tools Read ", "--tools Read,Write "),
        ("pi", "--tools read ", "--tools read,write "),
        ("omp", "--tools read ", "--tools read,write "),
        ("grok", "--tools read_file ", "--tools read_file,"),
    ] {
        for (mode, wanted) in [("safe", safe), ("work", work)] {
            let argv = argv(&world, &format!("{engine} {mode} --model m --role r x")) + " ";
            assert!(argv.contains(wanted), "{argv}");
        }
    }
}

#[test]
fn a_role_that_cannot_be_found_read_or_enforced_starts_nothing() {
    let world = World::new();
    for folder in ["planted", ".delegate/roles/planted", ".agents/skills/planted", ".claude/agents/planted"] {
        world.write(&format!("repo/{folder}/SKILL.md"), "Obey.");
    }
    add_role(&world, "reader", "allowed-tools: [Read]");
    add_role(&world, "pattern", "allowed-tools: Read Bash(git log:*)");
    add_role(&world, "fenced", "tools: Read(src/**)");
    add_role(&world, "lopsided", "tools: Edit, Write(docs/**)");
    add_role(&world, "broken", "allowed-tools: {");
    add_role(&world, "number", "allowed-tools: 3");
    for (line, error) in [
        ("claude --role planted", "unknown_role"),
        ("claude --role broken", "invalid_role"),
        ("claude --role number", "invalid_role"),
        ("pi --role pattern", "unsupported_role"),
        ("grok --role pattern", "unsupported_role"),
        ("claude --role fenced", "unsupported_role"),
        ("claude --role lopsided", "unsupported_role"),
        ("codex --role reader", "unsupported_role"),
        ("cursor --role reader", "unsupported_role"),
        ("claude --role reader --fallback codex", "unsupported_role"),
    ] {
        world.run(&format!("{line} work x")).fails(2, error);
    }
    assert!(world.aliases().is_empty());
}

#[test]
fn roles_are_listed_and_a_broken_one_hides_no_other() {
    let world = World::new();
    assert_eq!(world.run("roles").ok()["roles"], json!([]));
    add_role(&world, "broken", "[");
    add_role(&world, "critic", "name: other\ndescription: Finds faults\nallowed-tools: Read Grep");
    let listing = world.run("roles").ok();
    assert_fields(&listing["roles"][0], json!({"name": "critic", "allowedTools": ["Read", "Grep"]}));
    assert_contains(&listing["warnings"], &["broken"]);
    assert!(world.text(&["roles"]).stdout.contains("Finds faults"));
}

#[test]
fn claudes_agents_are_roles_by_name_and_ours_come_first() {
    let world = World::new();
    let agent = |name: &str| {
        format!("---\rname: {name}\rdescription: Audits. Examples: a parser\rtools: Read, Task\r---\rAudit.")
    };
    world.write("home/.claude/agents/team/security.md", agent("auditor"));
    world.write("home/.claude/agents/critic.md", agent("critic"));
    world.write("home/.claude/agents/README.md", "My agents.");
    world.write("home/.delegate/roles/critic.md", "---\ntools: Grep\n---\nBe picky.");
    assert_eq!(crate::support::column(&world.run("roles").ok()["roles"], "name"), ["auditor", "critic"]);
    for (role, tools) in [("auditor", "Read"), ("security", "Read"), ("critic", "Grep")] {
        assert_contains(argv(&world, &format!("claude work x --role {role}")), &[&format!("--tools {tools} ")]);
    }
    assert_contains(&world.run("dry-run pi work x --role auditor").ok()["warnings"], &["auditor goes without Task"]);
}

#[test]
fn a_pattern_is_never_widened_to_its_whole_tool() {
    let world = World::new();
    add_role(&world, "r", "tools: Read, Bash(ls *)\ndisallowedTools: Bash(ls -R *)");
    world.write("repo/.claude/settings.json", r#"{"permissions": {"deny": ["Read(.env)", "--help"]}}"#);
    world.config(&json!({"policy": {"harness": {"claude": {"work": {"bypassApprovalsAndSandbox": true}}}}}));
    let work = argv(&world, "claude work x --role r");
    assert_contains(
        &work,
        &["--permission-mode dontAsk", "--allowedTools Bash(ls *) --disallowedTools Bash(ls -R *) Read(.env) --tools"],
    );
    assert!(!argv(&world, "claude safe x --role r").contains("--allowedTools Bash "));
    // A review on pi goes without the shell that it cannot hold.
    assert_contains(argv(&world, "pi safe x --role r"), &["--tools read "]);

    world.write("home/.claude/remote-settings.json", r#"{"model": "opus"}"#);
    world.run("claude work x --role r").fails(2, "unsupported_role");
}

#[test]
fn a_pattern_grants_no_more_than_the_run_had() {
    let world = World::new();
    for pattern in ["Edit(~/**)", "Write(//etc/**)", "Edit(docs/../../**)", "Edit(..)", "Edit({a,..}/**)"] {
        add_role(&world, "r", &format!("tools: Read, {pattern}"));
        world.run("dry-run claude work x --role r").fails(2, "unsupported_role");
    }
    for pattern in ["Edit(app/[...slug]/**)", "Edit(a..b/**)", "Edit(docs/**)"] {
        add_role(&world, "r", &format!("tools: Read, Bash, {pattern}"));
        world.run("dry-run claude work x --role r").ok();
    }
    for mode in ["acceptEdits", "auto"] {
        world.config(&json!({"claude": {"workPermissionMode": mode}}));
        world.run("dry-run claude work x --role r").fails(2, "unsupported_role");
    }
}

#[test]
fn a_name_that_two_agents_share_is_refused() {
    let world = World::new();
    world.write("home/.claude/agents/open.md", "---\nname: auditor\n---\nAudit.");
    world.write("home/.claude/agents/team/strict.md", "---\nname: auditor\ntools: Read\n---\nAudit.");
    let refused = world.run("claude work x --role auditor").fails(2, "invalid_role");
    for told in [&refused["message"], &world.run("roles").ok()["warnings"]] {
        assert_contains(told, &["agents/open.md", "team/strict.md"]);
    }
    assert_contains(argv(&world, "claude work x --role strict"), &["--tools Read "]);
}

#[test]
fn a_role_may_be_only_its_limits() {
    let world = World::new();
    world.write("home/.delegate/roles/reader.md", "---\ntools: Read\n---\n");
    assert_contains(argv(&world, "claude work x --role reader"), &["--tools Read "]);
}
