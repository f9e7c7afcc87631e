//! `help` and `--version`.

use clap::builder::StyledStr;
use serde::Serialize;

use crate::output::{Page, View};

#[derive(Serialize)]
pub struct Help {
    help: String,
    #[serde(skip)]
    styled: StyledStr,
}

impl Help {
    pub fn new(styled: StyledStr) -> Self {
        Self { help: styled.to_string(), styled }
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
