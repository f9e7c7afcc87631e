//! The variables that an agent's commands do not get.

use std::process::Command;

use crate::env_vars::names_a_secret;
use crate::prelude::*;

/// Beyond those that redaction goes by. A wrong guess here costs only a variable.
const MORE_WORDS: [&str; 11] =
    ["PAT", "PASS", "PWD", "PW", "AUTH", "CREDENTIALS", "CREDS", "DSN", "COOKIE", "JWT", "SECRETS"];

/// Of the variables that look like credentials, those that go.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Withheld {
    /// How their names start. The empty text stands for all.
    pub prefixes: Vec<String>,
    /// The user's exceptions.
    pub passed: Vec<String>,
}

impl Withheld {
    pub fn covers(&self, name: &str, value: &str) -> bool {
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            && looks_like_credential(name, value)
            && !self.passed.iter().any(|passed| passed == name)
    }

    pub(super) fn apply(&self, command: &mut Command) {
        let given = command.get_envs().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
        for (name, value) in std::env::vars_os().chain(given).collect::<Vec<_>>() {
            if self.covers(&name.to_string_lossy(), &value.to_string_lossy()) {
                command.env_remove(name);
            }
        }
    }
}

fn looks_like_credential(name: &str, value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let has_password = authority.and_then(|it| it.rsplit_once('@')).is_some_and(|(login, _)| login.contains(':'));
    let has_word = name
        .to_ascii_uppercase()
        .split('_')
        .any(|word| MORE_WORDS.contains(&word) || ["TOKEN", "SECRET"].iter().any(|ending| word.ends_with(ending)));
    // Git refuses to start if one of its numbered settings is missing. A socket has a rule of its own.
    let is_exempt = name == "PWD" || name.starts_with("GIT_CONFIG_") || name.ends_with("_SOCK");
    !is_exempt && (names_a_secret(name) || has_word || has_password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_by_name_or_by_a_password_in_an_address() {
        for name in ["GITHUB_TOKEN", "GH_PAT", "MYSQL_PWD", "npm_config__authToken", "PGPASSWORD", "SENTRY_DSN"] {
            assert!(looks_like_credential(name, "x"), "{name}");
        }
        assert!(looks_like_credential("DATABASE_URL", "postgres://me:pw@db/x"));
        for name in ["PATH", "PWD", "GIT_AUTHOR_NAME", "GIT_CONFIG_KEY_0", "TOKENIZERS_PARALLELISM", "SSH_AUTH_SOCK"] {
            assert!(!looks_like_credential(name, "https://host:80/a@b"), "{name}");
        }
    }
}
