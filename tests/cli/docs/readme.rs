//! The README's examples and table, and the links between the pages.

use std::fs;
use std::path::Path;

use crate::support::{blocks, can_confine, in_project, installed, list, text, versioned};

/// In a worktree it adds a line to a file, so that there is work to bring back.
const CODEX: &str = r#"cat >/dev/null
    case $PWD in *worktrees*) echo work >>parser.txt ;; esac
    echo '{"type":"thread.started","thread_id":"t-1"}'
    echo '{"type":"item.completed","item":{"type":"agent_message","text":"done"}}'
    echo '{"type":"turn.completed","usage":{"input_tokens":7,"output_tokens":3}}'"#;

fn readme() -> String {
    fs::read_to_string(in_project("README.md")).unwrap()
}

#[test]
fn the_tour_runs() {
    let world = installed();
    world.harness("codex", CODEX);
    world.sh("printf 'test:\\n\\tgrep work parser.txt\\n' >Makefile");
    world.sh(blocks(&readme(), "sh")[2]);
    assert_eq!(world.read("parser.txt"), "work\nwork\n");
}

/// The live tier types the first block into a terminal.
#[test]
fn no_command_is_wider_than_a_terminal() {
    let readme = readme();
    assert_eq!(blocks(&readme, "sh").concat().lines().find(|line| line.len() > 80), None);
}

#[test]
fn the_table_of_harnesses_is_what_the_binary_reports() {
    // Without a sandbox, some harnesses have no safe mode.
    if !can_confine() {
        return;
    }
    let (world, readme) = (installed(), readme());
    let config = world.run("models").ok();
    for engine in list(&world.run("describe").ok()["engines"]) {
        let section = &config[text(engine)];
        let binary = section["argvPrefix"][0].as_str().or(section["binary"].as_str());
        versioned(&world, binary.unwrap_or_else(|| panic!("{engine} has no binary: {section}")), "1.0.0", "");
    }
    let diagnosis = world.run("doctor").ok();
    let reported = list(&diagnosis["engines"]).iter().map(|health| {
        let modes: Vec<String> = list(&health["modes"]).iter().map(text).collect();
        let verified = health["verifiedVersion"].as_str().unwrap_or("unverified");
        format!("`{}`: {}: {verified}", text(&health["engine"]), modes.join(", "))
    });
    let rows = readme.lines().skip_while(|line| !line.starts_with("| Engine |")).skip(2);
    let written = rows.take_while(|line| line.starts_with('|')).map(|row| {
        let cells: Vec<&str> = row.trim_matches('|').split('|').map(str::trim).collect();
        format!("{}: {}: {}", cells[0], cells[1], cells[cells.len() - 1])
    });
    let [mut written, mut reported]: [Vec<String>; 2] = [written.collect(), reported.collect()];
    written.sort();
    reported.sort();
    assert_eq!(written, reported);
}

/// A page without its code blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// Whether a heading has this anchor, as GitHub makes them.
fn has_heading(page: &Path, anchor: &str) -> bool {
    prose(page).lines().filter(|line| line.starts_with('#')).any(|heading| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
    })
}

#[test]
fn every_relative_link_leads_somewhere() {
    let docs = fs::read_dir(in_project("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut broken = Vec::new();
    for page in docs.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([in_project("README.md")]) {
        let prose = prose(&page);
        let links = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains(':')) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            if !target.exists() || !(anchor.is_empty() || has_heading(&target, anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
