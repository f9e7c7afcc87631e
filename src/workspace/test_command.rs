//! How a project runs its own tests, going by the files at its root.

use crate::input;
use crate::prelude::*;

/// A file that shows the kind of project, and its test command.
const BY_FILE: [(&str, &str); 9] = [
    ("Cargo.toml", "cargo test"),
    ("go.mod", "go test ./..."),
    ("gradlew", "./gradlew test"),
    ("mvnw", "./mvnw test"),
    ("pom.xml", "mvn test"),
    ("mix.exs", "mix test"),
    ("Package.swift", "swift test"),
    (".rspec", "bundle exec rspec"),
    ("deno.json", "deno test"),
];

/// A recipe that the project has written comes before what its language usually does.
pub fn test_command(root: &Path) -> Option<String> {
    let has = |name: &str| root.join(name).exists();
    let text = |name: &str| has(name).then(|| input::CONFIG.read(&root.join(name)).ok()).flatten().unwrap_or_default();
    let has_recipe = |names: &[&str]| {
        let is_recipe = |line: &str| {
            line.split_once(':')
                .is_some_and(|(head, rest)| head.split(' ').next() == Some("test") && !rest.starts_with('='))
        };
        names.iter().any(|name| text(name).lines().any(is_recipe))
    };
    if has_recipe(&["Makefile", "GNUmakefile", "makefile"]) {
        return Some("make test".to_owned());
    }
    if has_recipe(&["justfile", "Justfile"]) {
        return Some("just test".to_owned());
    }
    let package = text("package.json").parse::<Value>().unwrap_or_default();
    // `npm init` writes a script that only fails.
    if package["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified")) {
        let managers =
            [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun run"), ("bun.lockb", "bun run")];
        return Some(format!(
            "{} test",
            managers.into_iter().find(|(lock, _)| has(lock)).map_or("npm", |(_, manager)| manager)
        ));
    }
    if let Some((_, command)) = BY_FILE.into_iter().find(|(file, _)| has(file)) {
        return Some(command.to_owned());
    }
    let settings = ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements-dev.txt", "requirements.txt"];
    let is_python_test = |entry: fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|it| it.starts_with("test") && it.ends_with(".py"))
    };
    let folder =
        ["tests", "test", "."].into_iter().find(|folder| crate::files::entries(&root.join(folder)).any(is_python_test));
    let uses_pytest = ["pytest.ini", "conftest.py", "tests/conftest.py"].into_iter().any(has)
        || settings.iter().any(|name| text(name).contains("pytest"));
    let pythons =
        [("uv.lock", "uv run python"), (".venv/bin/python", ".venv/bin/python"), ("poetry.lock", "poetry run python")];
    let python = pythons.into_iter().find(|(file, _)| has(file)).map_or("python3", |(_, python)| python);
    let uses_unittest = |folder: &str| {
        crate::files::entries(&root.join(folder))
            .any(|entry| entry.path().is_file() && text(&entry.path().to_string_lossy()).contains("TestCase"))
    };
    match folder {
        Some(folder) if !uses_pytest && uses_unittest(folder) => {
            let start = if folder == "." { String::new() } else { format!(" discover -s {folder}") };
            Some(format!("{python} -m unittest{start}"))
        }
        _ => (uses_pytest || folder.is_some()).then(|| format!("{python} -m pytest")),
    }
}
