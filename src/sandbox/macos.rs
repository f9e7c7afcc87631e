//! Seatbelt, through `sandbox-exec`.

use std::process::{Command, Stdio};

use crate::model::Sandbox;
use crate::prelude::*;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// It is deprecated, and it does not start inside another sandbox, so we try it first.
pub fn available() -> Sandbox {
    let starts = command(Path::new("/usr/bin/true"), &[], &[])
        .and_then(|mut probe| probe.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status())
        .is_ok_and(|status| status.success());
    if starts { Sandbox::Seatbelt } else { Sandbox::None }
}

pub fn command(program: &Path, writable: &[PathBuf], _protected: &[PathBuf]) -> io::Result<Command> {
    let mut command = Command::new(SANDBOX_EXEC);
    command.arg("-p").arg(profile(writable)?).arg("--").arg(program);
    Ok(command)
}

/// The last rule that matches wins.
fn profile(writable: &[PathBuf]) -> io::Result<String> {
    let mut profile = String::from(concat!(
        "(version 1)\n(allow default)\n(deny file-write*)\n",
        r#"(allow file-write* (regex #"^/dev/(null|zero|u?random|ptmx|dtracehelper|tty.*|fd/[0-9]+)$"))"#,
        "\n"
    ));
    for path in writable {
        let text = path.to_str().ok_or_else(|| io::Error::other(format!("{} is not UTF-8", path.display())))?;
        let quoted = text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        profile += &format!("(allow file-write* (subpath \"{quoted}\"))\n");
    }
    Ok(profile)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_denies_writes_and_then_allows_each_folder() {
        let profile = profile(&["/Users/a/copy".into(), "/Users/a/.claude".into()]).unwrap();
        let rules: Vec<&str> = profile.lines().collect();
        assert_eq!(rules[..3], ["(version 1)", "(allow default)", "(deny file-write*)"]);
        assert_eq!(
            rules[4..],
            [r#"(allow file-write* (subpath "/Users/a/copy"))"#, r#"(allow file-write* (subpath "/Users/a/.claude"))"#]
        );
    }

    #[test]
    fn an_odd_path_cannot_add_a_rule() {
        let profile = profile(&["/a b/é\\\"))\n(allow file-write*".into()]).unwrap();
        assert_eq!(profile.lines().last(), Some(r#"(allow file-write* (subpath "/a b/é\\\"))\n(allow file-write*"))"#));
    }

    #[test]
    fn the_program_follows_the_profile_as_an_operand() {
        let command = command(Path::new("/bin/harness"), &[], &[]).unwrap();
        assert_eq!(command.get_args().skip(2).collect::<Vec<_>>(), ["--", "/bin/harness"]);
    }

    #[test]
    fn without_sandbox_exec_there_is_no_sandbox() {
        assert!(Path::new(SANDBOX_EXEC).exists() || available() == Sandbox::None);
    }
}
