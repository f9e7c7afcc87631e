//! Help, discovery, config checks, the MCP server, the skill, and the docs that are generated or run.

mod client;
mod config;
mod doctor;
mod help;
mod mcp;
mod mcp_limits;
mod models;
mod readme;
mod reference;
mod skill;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::lifecycle::stage::Stage;

/// A stage on which scripts find `delegate` on PATH.
fn installed() -> Stage {
    let stage = Stage::new();
    stage.install();
    stage
}

/// A stand-in that tells its version, and otherwise runs `body`.
fn versioned(stage: &Stage, binary: &str, version: &str, body: &str) {
    stage.harness(binary, &format!("[ \"$1\" != --version ] || {{ echo '{version}'; exit; }}\n{body}"));
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// The code blocks of one language in a Markdown text.
fn blocks<'a>(markdown: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = markdown.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}
