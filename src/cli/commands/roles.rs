//! `roles`.

use crate::cli::prelude::*;
use crate::harness::ToolLimits;
use crate::model::RoleUsed;
use crate::plan::Role;

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.roles.v1")]
struct Roles {
    roles: Vec<Listed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    #[serde(flatten)]
    role: RoleUsed,
    description: Option<String>,
    allowed_tools: Option<Vec<String>>,
    /// Patterns that are taken out of those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    disallowed_tools: Vec<String>,
}

pub fn run(app: &App) -> Result<Reply> {
    let host = Host::current()?;
    let mut listing = Roles { roles: Vec::new(), warnings: Vec::new() };
    for (name, path) in Role::catalogue(&host) {
        match path.and_then(|path| Role::read(&path)) {
            // Under the name that `--role` takes, whatever the file calls itself.
            Ok(Role { used, description, tools, .. }) => listing.roles.push(Listed {
                role: RoleUsed { name, ..used },
                description,
                allowed_tools: tools.as_ref().map(ToolLimits::allowed),
                disallowed_tools: tools.iter().flat_map(ToolLimits::denied).collect(),
            }),
            Err(error) => listing.warnings.push(error.to_string()),
        }
    }
    Ok(app.presenter.reply(&listing))
}

impl View for Roles {
    fn text(&self, page: &mut Page) {
        let row = |listed: &Listed| {
            let mut tools = match listed.allowed_tools.as_deref() {
                None => "all".to_owned(),
                Some([]) => "none".to_owned(),
                Some(tools) => tools.join(" "),
            };
            tools.extend(listed.disallowed_tools.iter().map(|pattern| format!(" -{pattern}")));
            let description = gist(listed.description.as_deref().unwrap_or_default(), 70);
            [(STRONG, listed.role.name.clone()), (PLAIN, gist(&tools, 60)), (PLAIN, description)]
        };
        if self.roles.is_empty() {
            page.note(
                FAINT,
                "no roles yet; each is a file ~/.delegate/roles/NAME/SKILL.md or ~/.claude/agents/NAME.md",
                "",
            );
        }
        table(page, ["ROLE", "TOOLS", "DESCRIPTION"], self.roles.iter().map(row).collect());
        page.warnings(&self.warnings);
    }
}
