//! `usage`.

use jiff::tz::TimeZone;

use crate::cli::prelude::*;
use crate::core::{Grouping, Total};
use crate::view::envelope::{cost, tokens};

#[derive(Debug, Args)]
pub struct UsageArgs {
    /// Only runs since then: today, a time ago such as 7d, or a date such as 2027-01-31
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// What each row is
    #[arg(long, default_value = "engine")]
    by: Grouping,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.usage.v1")]
struct Report<'a> {
    since: Option<Time>,
    by: Grouping,
    total: Row<'a>,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    tokens: u64,
    #[serde(flatten)]
    total: &'a Total,
}

impl<'a> Row<'a> {
    fn new(key: Option<&'a str>, total: &'a Total) -> Self {
        Self { key, tokens: total.usage.tokens().unwrap_or(0), total }
    }
}

pub fn run(app: &App, UsageArgs { since, by }: &UsageArgs) -> Result<Reply> {
    let unreadable = |text: &str| {
        err!(InvalidOptionValue, "--since {:?} is no time", gist(text, 80))
            .hint("Give today, 7d, 12h, or a date such as 2027-01-31.")
    };
    let since = since.as_deref().map(|text| start_of(text).ok_or_else(|| unreadable(text))).transpose()?;
    let (total, rows) = app.project()?.spending(since, *by)?;
    let mut rows = Vec::from_iter(rows.iter().map(|(key, part)| Row::new(Some(key), part)));
    if *by != Grouping::Day {
        let cost = |row: &Row| row.total.usage.cost_usd.unwrap_or(0.0);
        rows.sort_by(|a, b| cost(b).total_cmp(&cost(a)).then(b.tokens.cmp(&a.tokens)));
    }
    Ok(app.presenter.reply(&Report { since: since.map(Time), by: *by, total: Row::new(None, &total), rows }))
}

/// Days begin by the local clock.
fn start_of(text: &str) -> Option<Timestamp> {
    let (now, zone) = (Timestamp::now(), TimeZone::system());
    let today = now.to_zoned_datetime(zone.clone()).date();
    let date = match text {
        "today" => today,
        "yesterday" => today.yesterday().ok()?,
        _ if text.ends_with(char::is_alphabetic)
            && let Ok(ago) = crate::numbers::seconds(text) =>
        {
            return now.checked_sub(Duration::from_secs(ago)).ok();
        }
        _ if let Ok(moment) = text.parse() => return Some(moment),
        _ => text.parse().ok()?,
    };
    Some(date.to_zoned_datetime(zone).ok()?.timestamp())
}

impl View for Report<'_> {
    fn text(&self, page: &mut Page) {
        if self.rows.is_empty() {
            page.note(FAINT, "no runs are recorded in that time", "");
            return;
        }
        let cells = |Row { key, tokens: used, total }: &Row| {
            let style = if key.is_some() { PLAIN } else { STRONG };
            let checks = (total.checks > 0).then(|| format!("{} of {}", total.checks_passed, total.checks));
            let used = tokens(*used).replace(" tokens", "");
            [
                key.unwrap_or("total").to_owned(),
                total.runs.to_string(),
                used,
                cost(total.usage).unwrap_or("-".into()),
                checks.unwrap_or("-".into()),
            ]
            .map(|text| (style, text))
        };
        let first = format!("{:?}", self.by).to_uppercase();
        table(
            page,
            [&first, "RUNS", "TOKENS", "COST", "CHECKS PASSED"],
            self.rows.iter().chain([&self.total]).map(cells).collect(),
        );
        if let unpriced @ 1.. = self.total.total.runs_without_cost {
            let runs = count(unpriced as usize, "run");
            page.span(CAUTION, format!("{runs} reported no cost; `prices` in your config gives later ones a cost\n"));
        }
        if self.total.total.usage.cost_from_prices {
            page.span(FAINT, "~ is worked out, at least in part, from the prices in your config\n");
        }
    }
}
