//! When a usage limit resets, as vendors say it: in a field, after a delay, on a date or by the clock.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan, ZonedDateTime};
use regex::{Captures, Regex};

/// No limit lasts longer, so anything past this is a misreading.
const LONGEST: SignedDuration = SignedDuration::from_hours(366 * 24);
/// Clock times come without their seconds, so one that has just passed is not tomorrow's.
const JUST_PASSED: SignedDuration = SignedDuration::from_mins(5);
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// Hours from UTC, of the abbreviations that vendors use.
#[rustfmt::skip]
const ZONES: [(&str, i8); 12] = [
    ("UTC", 0), ("GMT", 0), ("CET", 1), ("CEST", 2), ("EST", -5), ("EDT", -4), ("CST", -6), ("CDT", -5), ("MST", -7),
    ("MDT", -6), ("PST", -8), ("PDT", -7),
];

struct Patterns {
    epoch: Regex,
    delay_field: Regex,
    delay: Regex,
    amount: Regex,
    date: Regex,
    clock: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    const LEAD: &str = r"\b(?:resets?|try again|retry|available again|regain access|refreshe[sd]|until)";
    const AMOUNT: &str =
        r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d|weeks?)";
    let weekdays = WEEKDAYS.join("|");
    let pattern = |source: &str| Regex::new(&format!("(?i-u){source}")).expect("a valid pattern");
    Patterns {
        epoch: pattern(r#"(?:(?:resets?_?at|ratelimit-reset)[\\":= ]+|limit reached\|)(\d{10}(?:\d{3})?)\b"#),
        delay_field: pattern(
            r#"(?:resets?_(?:in|after)_seconds|retry[-_]?after([-_]?ms)?|retrydelay)[\\"]*[:=][\\" ]*(\d+)(?:[\\",}\s.s]|$)"#,
        ),
        delay: pattern(&format!(r"(?:{LEAD} (?:in|after):?|please wait) (?:about |~)?((?:{AMOUNT}(?:,| |and)*)+)\b")),
        amount: pattern(AMOUNT),
        date: pattern(&format!(
            r#"{LEAD}[ _]?(?:at|on)?[\\": ]+(\d{{4}}-\d\d-\d\d)(?:(?:T| at | )(\d\d:\d\d(?::\d\d)?))?(?:\.\d+)? ?(Z\b|UTC)?(?:([+-])(\d\d?):?(\d\d)?)?"#
        )),
        clock: pattern(&format!(
            r"{LEAD} (?:at |on )?(?:(?<named_day>today|tomorrow|{weekdays})[a-z]*,? )?(?:(?<month>[a-z]{{3}})[a-z]* (?<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?<year>\d{{4}}),? )?)?(?:at )?(?<hour>\d\d?)(?::(?<minute>\d\d)(?::\d\d)?)?(?: ?(?<half>am|pm))?\b(?: \((?<zone>[\w/+-]+)\)| (?<short_zone>(?-i:UTC|[A-Z]{{1,3}}T))\b)?"
        )),
    }
});

/// A time with no zone is in that of `now`, since the harness wrote it on this machine.
pub fn stated_in(report: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let Patterns { epoch, delay_field, delay, date, clock, .. } = &*PATTERNS;
    let from_field = || {
        let found = delay_field.captures(report)?;
        after(now.timestamp(), found[2].parse::<f64>().ok()? / if found.get(1).is_some() { 1000.0 } else { 1.0 })
    };
    epoch
        .captures(report)
        .and_then(|found| from_epoch(found[1].parse().ok()?))
        .or_else(|| on_date(&date.captures(report)?, now))
        .or_else(|| clock.captures_iter(report).find_map(|found| by_clock(&found, now)))
        .or_else(from_field)
        .or_else(|| after(now.timestamp(), seconds_in(&delay.captures(report)?[1])))
        .filter(|time| time.duration_since(now.timestamp()) <= LONGEST)
}

/// Of seconds or of milliseconds, whichever gives a time in our age.
pub fn from_epoch(count: i64) -> Option<Timestamp> {
    Timestamp::from_second(if count < 100_000_000_000 { count } else { count / 1000 }).ok()
}

/// Rounded up to a whole second.
pub fn after(now: Timestamp, seconds: f64) -> Option<Timestamp> {
    let delay = SignedDuration::try_from_secs_f64(seconds).ok().filter(|&delay| delay <= LONGEST)?;
    let time = now.checked_add(delay).ok()?;
    Timestamp::from_second(time.as_second() + i64::from(time.subsec_nanosecond() > 0)).ok()
}

fn seconds_in(amounts: &str) -> f64 {
    let seconds = |found: Captures| {
        let unit = match found[2].to_ascii_lowercase().as_bytes() {
            b"ms" | [b'm', b'i', b'l', ..] => 0.001,
            [b'm', ..] => 60.0,
            [b'h', ..] => 3600.0,
            [b'd', ..] => 86_400.0,
            [b'w', ..] => 7.0 * 86_400.0,
            _ => 1.0,
        };
        found[1].parse().unwrap_or(0.0) * unit
    };
    PATTERNS.amount.captures_iter(amounts).map(seconds).sum()
}

fn on_date(found: &Captures, now: &ZonedDateTime) -> Option<Timestamp> {
    let time =
        DateTime::from_parts(found[1].parse().ok()?, found.get(2).map_or("00:00", |time| time.as_str()).parse().ok()?);
    let number = |place| found.get(place).and_then(|digits| digits.as_str().parse::<i32>().ok()).unwrap_or(0);
    let zone = match found.get(4).map(|sign| if sign.as_str() == "-" { -1 } else { 1 }) {
        Some(sign) => TimeZone::fixed(Offset::from_seconds(sign * (number(5) * 3600 + number(6) * 60)).ok()?),
        None if found.get(3).is_some() => TimeZone::UTC,
        None => now.time_zone().clone(),
    };
    zone.to_timestamp(time).ok()
}

/// The next time that fits what is given of the date.
fn by_clock(found: &Captures, now: &ZonedDateTime) -> Option<Timestamp> {
    let number = |name| found.name(name).and_then(|digits| digits.as_str().parse::<i8>().ok());
    let zone = match found.name("zone").or(found.name("short_zone")) {
        Some(name) => zone_named(name.as_str())?,
        None => now.time_zone().clone(),
    };
    let (hour, minute) = match found.name("half").map(|half| half.as_str().eq_ignore_ascii_case("pm")) {
        Some(is_pm) => (number("hour")? % 12 + if is_pm { 12 } else { 0 }, number("minute").unwrap_or(0)),
        // A bare number is no time.
        None => (number("hour")?, number("minute")?),
    };
    let time = Time::new(hour, minute, 0, 0).ok()?;
    let on = |day: Date| zone.to_timestamp(day.to_datetime(time)).ok();
    let earliest = now.timestamp().checked_sub(JUST_PASSED).ok()?;
    let today = zone.to_datetime(earliest).date();
    let Some(month) = found.name("month") else {
        let named_day = found.name("named_day").map(|name| name.as_str().to_ascii_lowercase());
        let fits = |day: &Date| match named_day.as_deref() {
            None | Some("today") => true,
            Some("tomorrow") => *day > zone.to_datetime(now.timestamp()).date(),
            Some(name) => name == WEEKDAYS[day.weekday().to_monday_zero_offset() as usize],
        };
        let week = (0..=7).filter_map(|ahead| today.checked_add(ahead.days()).ok());
        return week.filter(fits).filter_map(on).find(|&time| time >= earliest);
    };
    let (month, _) = (1..).zip(MONTHS).find(|(_, name)| month.as_str().eq_ignore_ascii_case(name))?;
    let in_year = |year| on(Date::new(year, month, number("day")?).ok()?);
    match found.name("year") {
        Some(year) => in_year(year.as_str().parse().ok()?),
        None => in_year(today.year()).filter(|&time| time >= earliest).or_else(|| in_year(today.year() + 1)),
    }
}

fn zone_named(name: &str) -> Option<TimeZone> {
    match ZONES.iter().find(|(short, _)| *short == name) {
        Some(&(_, hours)) => Some(TimeZone::fixed(Offset::constant(hours))),
        None => TimeZone::get(name).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_say_it_is_read() {
        // 15:00:20 on the clock.
        let now = "2026-12-30T13:00:20Z"
            .parse::<Timestamp>()
            .unwrap()
            .to_zoned_datetime(TimeZone::fixed(Offset::constant(2)));
        for (report, expected) in [
            (r#"{"type":"usage_limit_reached","resets_at":1798640000}"#, "2026-12-30T14:13:20Z"),
            ("Claude AI usage limit reached|1798640000", "2026-12-30T14:13:20Z"),
            (r#"{"resets_in_seconds": 40}"#, "2026-12-30T13:01:00Z"),
            ("429 Slow down retry-after-ms=7200000\nSlow down", "2026-12-30T15:00:20Z"),
            ("5-hour standard usage limit (resets in 1h 48min).", "2026-12-30T14:48:20Z"),
            ("weekly standard usage limit (resets in 2 days).", "2027-01-01T13:00:20Z"),
            ("Please try again later. Your limit will reset in 8 minutes.", "2026-12-30T13:08:20Z"),
            ("Please try again in 1m2.5s.", "2026-12-30T13:01:23Z"),
            ("Please try again in 120ms", "2026-12-30T13:00:21Z"),
            ("Try again in 1 day, 2 hours and 3 minutes.", "2026-12-31T15:03:20Z"),
            ("or try again at Jan 3rd, 2027 11:55 AM.", "2027-01-03T09:55:00Z"),
            ("Try again at 6:30 PM.", "2026-12-30T16:30:00Z"),
            ("Try again at 3:00 PM.", "2026-12-30T13:00:00Z"),
            ("Try again at 12:10 AM.", "2026-12-30T22:10:00Z"),
            ("You've hit your limit · resets 12pm (UTC)", "2026-12-31T12:00:00Z"),
            ("You've hit your weekly limit · resets Jan 2, 5:30pm (UTC)", "2027-01-02T17:30:00Z"),
            ("resets at 14:30 UTC", "2026-12-30T14:30:00Z"),
            ("resets at 18:30.", "2026-12-30T16:30:00Z"),
            ("Retry 2 failed. Try again at 3:00 PM PST", "2026-12-30T23:00:00Z"),
            ("resets tomorrow at 6pm", "2026-12-31T16:00:00Z"),
            ("resets Monday at 9:00 AM", "2027-01-04T07:00:00Z"),
            ("resets Wed 9am", "2027-01-06T07:00:00Z"),
            ("It will reset on 2027-02-01.", "2027-01-31T22:00:00Z"),
            ("limited until 2027-01-01T09:00:00Z", "2027-01-01T09:00:00Z"),
            ("Please wait 20 seconds before retrying", "2026-12-30T13:00:40Z"),
            (r#"{"X-RateLimit-Reset":"1798640000000"}"#, "2026-12-30T14:13:20Z"),
            ("resets Dec 31 at 9am", "2026-12-31T07:00:00Z"),
            ("You will regain access on 2027-01-01 at 00:00 UTC.", "2027-01-01T00:00:00Z"),
            ("Limit exhausted, resets at 2027-01-02 03:04:05 UTC+8.", "2027-01-01T19:04:05Z"),
            (r#"{"resetAt":"2026-12-31T01:00:00.000-05:00"}"#, "2026-12-31T06:00:00Z"),
        ] {
            assert_eq!(stated_in(report, &now), Some(expected.parse().unwrap()), "{report}");
        }
        for report in [
            "Please try again later.",
            "resets in 99999999999999999999 days",
            "resets in 3 months",
            "resets 3pm (Nowhere/Land)",
            "resets 3pm XYZT",
            "resets Feb 30, 1pm",
            "try again at 9:99 PM",
            "reset 5 times",
        ] {
            assert_eq!(stated_in(report, &now), None, "{report}");
        }
    }
}
