//! `config check`, `config get` and `config show`.

use crate::cli::prelude::*;
use crate::config::require_overlay;
use crate::config::{Defaults, PROJECT_FILE};
use crate::model::Options;

#[derive(Serialize)]
struct Checked<'a> {
    files: Vec<&'a PathBuf>,
    warnings: &'a [String],
}

pub fn check(app: &App, file: Option<&Path>) -> Result<Reply> {
    let is_projects = |file: &&Path| file.ends_with(PROJECT_FILE);
    if let Some(file) = file.filter(is_projects) {
        Defaults::of_project(&crate::input::CONFIG.read(file)?, file)?;
        return Ok(app.presenter.reply(&Checked { files: vec![&file.to_owned()], warnings: &[] }));
    }
    let mut projects = None;
    let config = match file {
        Some(file) => Config::from_files(vec![file.to_owned()])?,
        None => {
            let host = Host::current()?;
            require_overlay(&host)?;
            let root = app.source()?.root;
            Defaults::of_checkout(&root)?;
            projects = Some(root.join(PROJECT_FILE)).filter(|file| file.exists());
            Config::load(&host)?
        }
    };
    if !config.unknown_keys.is_empty() {
        return Err(Error::new(Code::InvalidConfig, config.unknown_keys.join("\n"))
            .hint("Correct or remove it. `delegate config show` lists every key."));
    }
    config.check_launch_defaults()?;
    Ok(app.presenter.reply(&Checked { files: config.files().chain(&projects).collect(), warnings: &config.warnings }))
}

impl View for Checked<'_> {
    fn text(&self, page: &mut Page) {
        if self.files.is_empty() {
            page.block("there is no config file, so the defaults apply");
        }
        let valid: String = self.files.iter().map(|file| format!("{} is valid\n", file.display())).collect();
        page.block(&valid).warnings(self.warnings);
    }
}

#[derive(Serialize)]
struct Shown<'a> {
    config: &'a Value,
    /// By dotted key: a file, or `default`.
    sources: BTreeMap<String, String>,
    warnings: &'a [String],
    #[serde(skip)]
    values: BTreeMap<String, &'a Value>,
}

pub fn show(app: &App) -> Result<Reply> {
    let config = Config::load(&Host::current()?)?;
    let mut effective = config.effective()?;
    // Now, while the words of a command line are still a list.
    app.presenter.redactor.redact_json(&mut effective);
    let mut shown =
        Shown { config: &effective, sources: BTreeMap::new(), warnings: &config.warnings, values: BTreeMap::new() };
    let mut pending: Vec<(Vec<&str>, &Value)> = vec![(Vec::new(), &effective)];
    while let Some((key, value)) = pending.pop() {
        match value.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => {
                pending.extend(fields.iter().map(|(name, value)| ([key.as_slice(), &[name]].concat(), value)))
            }
            None => {
                let source = config.origin(&key).map_or_else(|| DEFAULT.to_owned(), |file| file.display().to_string());
                shown.sources.insert(key.join("."), source);
                shown.values.insert(key.join("."), value);
            }
        }
    }
    Ok(app.presenter.reply(&shown))
}

const DEFAULT: &str = "default";

impl View for Shown<'_> {
    fn text(&self, page: &mut Page) {
        for ((key, value), source) in self.values.iter().zip(self.sources.values()) {
            page.span(if source == DEFAULT { PLAIN } else { STRONG }, format!("{key} = {value}"))
                .span(FAINT, format!("  ({source})\n"));
        }
        page.warnings(self.warnings);
    }
}

#[derive(Serialize)]
struct Setting<'a> {
    key: &'a str,
    value: &'a Value,
    source: String,
}

pub fn get(app: &App, key: &str) -> Result<Reply> {
    let (config, names) = (Config::load(&Host::current()?)?, crate::config::edit::key_path(key)?);
    let root = app.source()?.root;
    if let Some(value) = Defaults::written_in(&root, &names)? {
        return Ok(app.presenter.reply(&Setting {
            key,
            value: &value,
            source: root.join(PROJECT_FILE).display().to_string(),
        }));
    }
    let effective = config.effective()?;
    let value = match (names.iter().try_fold(&effective, |parent, name| parent.get(name)), &names[..]) {
        (Some(value), _) => value,
        (None, ["work" | "review", option]) if Options::defaults().contains_key(*option) => &Value::Null,
        (None, ["review", "engine" | "judge" | "failOn" | "instructions" | "exclude"]) => &Value::Null,
        _ => {
            return Err(err!(UnknownConfigKey, "there is no key {key}").hint("`delegate config show` lists every key."));
        }
    };
    let source = config.origin(&names).map_or_else(|| DEFAULT.to_owned(), |file| file.display().to_string());
    Ok(app.presenter.reply(&Setting { key, value, source }))
}

impl View for Setting<'_> {
    fn text(&self, page: &mut Page) {
        page.block(&self.value.as_str().map_or_else(|| format!("{:#}", self.value), str::to_owned));
    }
}
