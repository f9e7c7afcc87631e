//! A module uses only those below it, so there is no cycle.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Lowest first, as in `docs/architecture.md`.
const MODULES: &str = "text numbers env_vars error json prelude log threads files lock input host redact process \
    model \
    sandbox git store \
    harness config workspace \
    probe migrate \
    plan run discovery review \
    core \
    view \
    workflow mcp cli";

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => {
            path.extension().filter(|extension| *extension == "rs").map(|_| path.to_owned()).into_iter().collect()
        }
    }
}

/// The top-level modules that `code` names. `depth` is how many `super`s lead from it to the crate's root.
fn modules_used(code: &str, depth: usize) -> BTreeSet<String> {
    let code: Vec<&str> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let from_root = Regex::new(&format!(r"(?:\bcrate::|(?:super::){{{depth}}})(\w+|\{{[^;]*)")).unwrap();
    let first_word = Regex::new(r"(?:^|[{,])\s*([a-z_]+)").unwrap();
    let is_module = |name: &String| MODULES.split(' ').any(|module| module == name);
    let mut used = BTreeSet::new();
    for path in from_root.captures_iter(&code.join("\n")) {
        used.extend(first_word.captures_iter(&path[1]).map(|word| word[1].to_owned()).filter(is_module));
    }
    used
}

#[test]
fn a_module_uses_only_those_below_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let rank = |name: &str| MODULES.split(' ').position(|module| module == name);
    let (mut seen, mut upward) = (BTreeSet::new(), Vec::new());
    for file in rust_files(&src) {
        let path = file.strip_prefix(&src).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap().to_owned();
        if ["lib", "main", "build"].contains(&module.as_str()) {
            continue;
        }
        let depth = path.iter().count() - usize::from(path.ends_with("mod"));
        let used = modules_used(&fs::read_to_string(&file).unwrap(), depth);
        upward
            .extend(used.iter().filter(|used| rank(used) > rank(&module)).map(|used| format!("{path:?} uses {used}")));
        seen.insert(module);
    }
    assert_eq!(seen, MODULES.split(' ').map(str::to_owned).collect(), "each module needs its place in MODULES");
    assert_eq!(upward, [""; 0]);
}

#[test]
fn a_use_is_found_however_it_is_spelt() {
    let code =
        "use crate::{git, store::Run};\nlet x = crate::cli::main();\nuse super::super::plan::Plan;\n// crate::mcp";
    assert_eq!(Vec::from_iter(modules_used(code, 2)), ["cli", "git", "plan", "store"]);
}
