//! Tells the ignored files that tools make from those that somebody wrote. Ask only about a path that git ignores.

use std::os::unix::ffi::OsStrExt;

use crate::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generated {
    /// What a package manager installed. A build needs it.
    Dependencies,
    /// What a build, a test or an editor left. It can be made again.
    Output,
}

#[rustfmt::skip]
const DEPENDENCY_NAMES: &[&str] = &[
    "node_modules", "bower_components", "jspm_packages", "elm-stuff", ".yarn", ".pnp.cjs", ".pnp.loader.mjs", ".venv",
    "__pypackages__", ".pixi", ".direnv", ".bundle", ".terraform", "Pods", "Carthage",
];
#[rustfmt::skip]
const OUTPUT_NAMES: &[&str] = &[
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".eggs", ".coverage",
    "htmlcov", ".ipynb_checkpoints", ".cache", ".next", ".nuxt", ".output", ".svelte-kit", ".astro", ".angular", ".expo",
    ".docusaurus", ".turbo", ".nx", ".parcel-cache", ".vite", ".nyc_output", ".eslintcache", ".sass-cache", ".pnpm-store",
    ".gradle", ".kotlin", ".build", ".dart_tool", ".zig-cache", "zig-out", ".stack-work", "dist-newstyle", "DerivedData",
    "CMakeFiles", "autom4te.cache", ".deps", ".libs", "_build", "_site", ".jekyll-cache", ".DS_Store", ".idea",
    "playwright-report", "storybook-static",
];
#[rustfmt::skip]
const OUTPUT_ENDINGS: &[&str] = &[
    ".pyc", ".pyo", ".o", ".a", ".so", ".dylib", ".lo", ".la", ".ko", ".class", ".beam", ".gcda", ".gcno", ".profraw",
    ".tsbuildinfo", ".swp", ".o.cmd", ".o.d",
];
/// Folders of source have these names too, so they count only at the top of a package.
const PACKAGE_DEPENDENCY_NAMES: &[&str] = &["vendor", "deps"];
#[rustfmt::skip]
const PACKAGE_OUTPUT_NAMES: &[&str] =
    &["target", "build", "dist", "out", "obj", "coverage", "test-results", "tmp", "temp", "log", "logs"];
#[rustfmt::skip]
const MANIFESTS: &[&str] = &[
    "package.json", "Cargo.toml", "pyproject.toml", "setup.py", "go.mod", "Gemfile", "composer.json", "mix.exs", "pom.xml",
    "build.gradle", "build.gradle.kts", "build.sbt", "CMakeLists.txt", "meson.build", "Makefile", "pubspec.yaml", ".git",
];

/// What kind of generated file or folder is at `path`, if any. A folder stands for all that is in it.
pub fn kind_of(path: &Path) -> Option<Generated> {
    let name = std::str::from_utf8(path.file_name()?.as_bytes()).ok()?;
    // A build in the tree leaves thousands of these, which need no look at the disk.
    if OUTPUT_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        return Some(Generated::Output);
    }
    let is_folder = path.is_dir();
    let holds = |marker: &str| is_folder && path.join(marker).exists();
    let is_beside = |names: &[&str]| is_folder && names.iter().any(|name| path.with_file_name(name).exists());

    if DEPENDENCY_NAMES.contains(&name)
        || name.ends_with(".egg-info")
        || holds("pyvenv.cfg")
        || holds("conda-meta")
        || (PACKAGE_DEPENDENCY_NAMES.contains(&name) && is_beside(MANIFESTS))
    {
        return Some(Generated::Dependencies);
    }
    let is_output = OUTPUT_NAMES.contains(&name)
        || (PACKAGE_OUTPUT_NAMES.contains(&name) && is_beside(MANIFESTS))
        || (name == "bin" && is_beside(&["obj", "go.mod"]))
        || ["CACHEDIR.TAG", "CMakeCache.txt", "build.ninja"].into_iter().any(holds);
    is_output.then_some(Generated::Output)
}

/// What setuptools-scm and its kin write into a package on installing it, and the package imports.
pub const VERSION_FILES: [&str; 5] = ["_version.py", "version.py", "__version__.py", "_scm_version.py", "_version.pyi"];

/// Whether an install made this file inside one of the project's Python packages.
pub fn is_generated_module(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_generated = VERSION_FILES.contains(&&*name) || name.ends_with(".so") || name.contains("_pb2");
    is_generated && path.with_file_name("__init__.py").exists()
}
