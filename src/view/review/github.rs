//! Workflow commands, which GitHub Actions shows as annotations. Each is one line, whatever its text has.

use super::{ReviewView, ScopeLines, provenance};
use crate::model::review::{Claim, Severity};
use crate::text::gist;

pub fn render(view: &ReviewView) -> String {
    let mut lines = Vec::new();
    for finding in view.findings(true).chain(view.findings(false)) {
        let Claim { severity, file, line, title, body, repro, .. } = &finding.claim;
        let level = match severity {
            Severity::Critical | Severity::High if finding.anchored => "error",
            Severity::Medium if finding.anchored => "warning",
            _ => "notice",
        };
        let (place, remark) = match finding.anchored {
            true => (format!("file={},line={line},", property(file)), String::new()),
            false => (String::new(), format!("Not anchored: the quoted code is not at {file}:{line}.\n\n")),
        };
        let repro = repro.as_ref().map(|repro| format!("\n$ {repro}")).unwrap_or_default();
        let text = data(&format!("{remark}{body}\n\n{}{repro}", provenance(finding)));
        lines.push(format!(
            "::{level} {place}title={}::{text}\n",
            property(&format!("{severity}: {}", gist(title, 200)))
        ));
    }
    let problems = view.report.problems.iter();
    lines.extend(problems.map(|problem| format!("::error title=The review is incomplete::{}\n", data(problem))));
    lines
        .extend(ScopeLines(view.scope).omitted().map(|text| format!("::notice title=Not reviewed::{}\n", data(&text))));
    lines.concat()
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
