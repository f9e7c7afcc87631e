//! `roles`.

use crate::cli::prelude::*;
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
}

pub fn run(app: &App) -> Result<Reply> {
    let host = Host::current()?;
    let mut listing = Roles { roles: Vec::new(), warnings: Vec::new() };
    for name in Role::names(&host) {
        match Role::load(&name, &host) {
            // Under the name that `--role` takes, whatever the file calls itself.
            Ok(Role { used, description, allowed_tools, .. }) => {
                listing.roles.push(Listed { role: RoleUsed { name, ..used }, description, allowed_tools })
            }
            Err(error) => listing.warnings.push(error.message),
        }
    }
    Ok(app.presenter.reply(&listing))
}

impl View for Roles {
    fn text(&self, page: &mut Page) {
        let row = |listed: &Listed| {
            let tools = listed.allowed_tools.as_ref().map_or_else(|| "all".to_owned(), |tools| tools.join(" "));
            let description = gist(listed.description.as_deref().unwrap_or_default(), 70);
            [(STRONG, listed.role.name.clone()), (PLAIN, tools), (PLAIN, description)]
        };
        if self.roles.is_empty() {
            page.note(FAINT, "no roles yet; each is a file ~/.delegate/roles/NAME/SKILL.md", "");
        }
        table(page, ["ROLE", "TOOLS", "DESCRIPTION"], self.roles.iter().map(row).collect());
        page.warnings(&self.warnings);
    }
}
