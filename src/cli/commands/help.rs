//! `help`, `--version` and `man`.

use clap::builder::StyledStr;

use crate::cli::help::{self, Description};
use crate::cli::prelude::*;
use crate::model::AUTO;

#[derive(Serialize)]
pub struct Help {
    help: String,
    #[serde(flatten)]
    description: Description,
    #[serde(skip)]
    styled: StyledStr,
}

impl Help {
    pub fn on(words: &[String], all: bool) -> Result<Self> {
        let (mut command, path) = help::topic(words)?;
        let styled = if all && path.is_empty() { help::every_command() } else { command.render_help() };
        Ok(Self { help: styled.to_string(), description: Description::of(&command, &path), styled })
    }
}

impl View for Help {
    fn text(&self, page: &mut Page) {
        page.help(&self.styled);
    }
}

#[derive(Serialize)]
pub struct Version {
    version: &'static str,
}

pub const VERSION: Version = Version { version: env!("CARGO_PKG_VERSION") };

impl View for Version {
    fn text(&self, page: &mut Page) {
        page.block(self.version);
    }
}

/// A text of our own making, printed as it is.
#[derive(Serialize)]
pub struct Document {
    pub text: String,
}

impl Document {
    /// One page for all commands. The engines share their options, so `auto` stands for them all.
    pub fn man() -> Result<Self> {
        let (parser, mut roff) = (help::documented(), Vec::new());
        let mut render = || {
            let global_only = parser.clone().mut_args(|arg| if arg.is_global_set() { arg } else { arg.hide(true) });
            let top = clap_mangen::Man::new(global_only);
            top.render_title(&mut roff)?;
            top.render_name_section(&mut roff)?;
            roff.extend(b".SH SYNOPSIS\n");
            verbatim(&help::every_command(), &mut roff);
            top.render_options_section(&mut roff)?;
            roff.extend(b".SH COMMANDS\n");
            let is_listed = |described: &Description| described.command == AUTO || !help::is_launch(&described.command);
            for described in Description::all(&parser, "").into_iter().filter(is_listed) {
                roff.extend(format!(".SS \"delegate {}\"\n", described.command).as_bytes());
                let command =
                    described.command.split(' ').try_fold(&parser, |parent, word| parent.find_subcommand(word));
                let Some(command) = command.cloned() else { continue };
                let own = command.mut_args(|arg| if arg.is_global_set() { arg.hide(true) } else { arg });
                verbatim(&own.term_width(72).render_help(), &mut roff);
            }
            std::io::Result::Ok(())
        };
        render().context(Code::UnknownHelpTopic, "cannot write the manual")?;
        Ok(Self { text: String::from_utf8_lossy(&roff).into_owned() })
    }
}

fn verbatim(text: &StyledStr, roff: &mut Vec<u8>) {
    let escaped = text.to_string().replace('\\', r"\e").replace('-', r"\-");
    let lines: String = escaped.lines().map(|line| format!("\\&{line}\n")).collect();
    roff.extend(format!(".nf\n{lines}.fi\n").as_bytes());
}

impl View for Document {
    fn text(&self, page: &mut Page) {
        page.block(&self.text);
    }
}
