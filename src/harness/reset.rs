//! When a usage limit resets, as vendors say it: in a field, after a delay, on a date or by the clock.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan, ZonedDateTime};
use regex::{Captures, Regex};

/// No limit lasts longer, so anything past this is a misreading.
const LONGEST: SignedDuration = SignedDuration::from_hours(366 * 24);
/// Clock times come without their seconds, so one that has just passed is not tomorrow's.
const JUST_PASSED: SignedDuration = SignedDuration::from_mins(5);
#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// A vague count is read high, since a try that comes too early is wasted.
#[rustfmt::skip]
const COUNTS: [(&str, f64); 20] = [
    ("half an", 0.5), ("half a", 0.5), ("a couple of", 3.0), ("a few", 5.0), ("an", 1.0), ("a", 1.0), ("one", 1.0),
    ("two", 2.0), ("three", 3.0), ("four", 4.0), ("five", 5.0), ("six", 6.0), ("seven", 7.0), ("eight", 8.0),
    ("nine", 9.0), ("ten", 10.0), ("twelve", 12.0), ("fifteen", 15.0), ("twenty", 20.0), ("thirty", 30.0),
];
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
    count: Regex,
    lead: Regex,
    /// One piece of a day or a time. They come in any order.
    piece: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    const LEAD: &str = r"\b(?:resets?|try again|retry|available again|regain access|refresh(?:e[sd])?|renew(?:s|ed)?|come back|check back|cycle ends|until)";
    const AMOUNT: &str =
        r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d|weeks?)";
    let names =
        |names: &[&str]| names.iter().map(|name| format!("{name}|{}", &name[..3])).collect::<Vec<_>>().join("|");
    let (weekdays, months) = (names(&WEEKDAYS), names(&MONTHS) + "|sept");
    let counts = COUNTS.map(|(words, _)| words).join("|");
    let pieces = [
        format!(r"(?<named_day>today|tomorrow|next month|{weekdays})\b"),
        format!(r"(?:(?<month>{months})\.? (?<day>\d\d?)(?:st|nd|rd|th)?|(?<day_first>\d\d?)(?:st|nd|rd|th)? (?:of )?(?<month_last>{months}))\b(?:,? (?<year>\d{{4}})\b)?"),
        r"(?<us_month>\d\d?)/(?<us_day>\d\d?)/(?<us_year>\d{4})\b".to_owned(),
        r"(?<named_time>midnight|noon)\b".to_owned(),
        r"(?<hour>\d\d?)(?::(?<minute>\d\d)(?::\d\d)?)?(?: ?(?<half>[ap])\.?m)?\b(?:\. (?-i:(?<dotted_zone>UTC|[A-Z]{1,3}T))\b)?".to_owned(),
        r"\((?<zone>[\w/+-]+)\)|(?<short_zone>(?-i:UTC|[A-Z]{1,3}T))\b".to_owned(),
    ];
    let pattern = |source: &str| Regex::new(&format!("(?i-u){source}")).expect("a valid pattern");
    Patterns {
        epoch: pattern(r#"(?:(?:resets?_?at|ratelimit-reset)[\\":= ]+|limit reached\|)(\d{10}(?:\d{3})?)\b"#),
        delay_field: pattern(
            r#"(?:resets?_(?:in|after)_seconds|retry[-_]?after([-_]?ms)?|retrydelay)[\\"]*[:=][\\" ]*(\d+)(?:[\\",}\s.s]|$)"#,
        ),
        delay: pattern(&format!(
            r"(?:{LEAD} (?:in|after|within):?|\bwait(?: for)?) (?:about |around |approximately |roughly |under |less than |~)?((?:{AMOUNT}(?:,| |and)*)+)\b"
        )),
        amount: pattern(AMOUNT),
        date: pattern(&format!(
            r#"{LEAD}[ _]?(?:at|on)?[\\": ]+(\d{{4}}-\d\d-\d\d)(?:(?:T| at | )(\d\d:\d\d(?::\d\d)?))?(?:\.\d+)? ?(Z\b|UTC)?(?:([+-])(\d\d?):?(\d\d)?)?"#
        )),
        count: pattern(&format!(r"\b({counts}) (second|minute|hour|day|week)")),
        lead: pattern(&format!(r"{LEAD}\b:?")),
        piece: pattern(&format!("^,? (?:(?:at|on|after|the|daily|next) )*(?:{})", pieces.join("|"))),
    }
});

/// A time with no zone is in that of `now`, since the harness wrote it on this machine.
pub fn stated_in(report: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let Patterns { epoch, delay_field, delay, date, lead, .. } = &*PATTERNS;
    let by_calendar = |has_time: bool| {
        let stated = lead.find_iter(report).filter_map(|lead| When::at_start_of(&report[lead.end()..]));
        stated.filter(|when| when.time.is_some() == has_time).find_map(|when| when.next(now))
    };
    let from_field = || {
        let found = delay_field.captures(report)?;
        after(now.timestamp(), found[2].parse::<f64>().ok()? / if found.get(1).is_some() { 1000.0 } else { 1.0 })
    };
    epoch
        .captures(report)
        .and_then(|found| from_epoch(found[1].parse().ok()?))
        .or_else(|| on_date(&date.captures(report)?, now))
        .or_else(|| by_calendar(true))
        .or_else(from_field)
        .or_else(|| after(now.timestamp(), seconds_in(&delay.captures(&with_digits(report))?[1])))
        .or_else(|| by_calendar(false))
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

/// Makes "an hour" into "1 hour".
fn with_digits(report: &str) -> Cow<'_, str> {
    PATTERNS.count.replace_all(report, |found: &Captures| {
        let count = COUNTS.iter().find(|(words, _)| found[1].eq_ignore_ascii_case(words));
        format!("{} {}", count.map_or(1.0, |(_, count)| *count), &found[2])
    })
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

/// As much of a day and a time as a report gives.
#[derive(Default)]
struct When {
    /// In lower case: "tomorrow", say, or a day of the week.
    named_day: Option<String>,
    month_and_day: Option<(i8, i8)>,
    year: Option<i16>,
    time: Option<Time>,
    zone: Option<TimeZone>,
}

impl When {
    /// `None` if a piece is wrong, since the rest would give another time than was meant.
    fn at_start_of(mut text: &str) -> Option<Self> {
        let mut when = Self::default();
        while let Some(found) = PATTERNS.piece.captures(text) {
            let word = |names: &[&str]| names.iter().find_map(|name| found.name(name)).map(|word| word.as_str());
            let number = |names: &[&str]| word(names).and_then(|digits| digits.parse::<i8>().ok());
            if let Some(name) = word(&["zone", "short_zone", "dotted_zone"]) {
                when.zone.get_or_insert(zone_named(name)?);
            }
            if let Some(name) = word(&["named_day"]) {
                when.named_day.get_or_insert(name.to_ascii_lowercase());
            } else if let Some(day) = number(&["day", "day_first", "us_day"]) {
                let name = word(&["month", "month_last"]).map(str::to_ascii_lowercase);
                let month = name.and_then(|name| (1..).zip(MONTHS).find(|(_, month)| month.starts_with(&name)));
                when.month_and_day = Some((month.map(|(place, _)| place).or(number(&["us_month"]))?, day));
                when.year = word(&["year", "us_year"]).and_then(|digits| digits.parse().ok());
            } else if let Some(name) = word(&["named_time"]) {
                when.time
                    .get_or_insert(Time::new(if name.eq_ignore_ascii_case("noon") { 12 } else { 0 }, 0, 0, 0).ok()?);
            } else if let Some(hour) = number(&["hour"]) {
                let (hour, minute) = match (word(&["half"]), number(&["minute"])) {
                    (Some("p" | "P"), minute) => (hour % 12 + 12, minute.unwrap_or(0)),
                    (Some(_), minute) => (hour % 12, minute.unwrap_or(0)),
                    (None, Some(minute)) => (hour, minute),
                    // A bare number is no time.
                    (None, None) => break,
                };
                when.time.get_or_insert(Time::new(hour, minute, 0, 0).ok()?);
            }
            text = &text[found[0].len()..];
        }
        Some(when)
    }

    /// The next time that fits. A day with no time is its start, so today is no answer.
    fn next(self, now: &ZonedDateTime) -> Option<Timestamp> {
        let zone = self.zone.as_ref().unwrap_or(now.time_zone());
        let on = |day: Date| zone.to_timestamp(day.to_datetime(self.time.unwrap_or(Time::midnight()))).ok();
        let (today, earliest) =
            (zone.to_datetime(now.timestamp()).date(), now.timestamp().checked_sub(JUST_PASSED).ok()?);
        let first_day = zone.to_datetime(earliest).date();
        if let Some((month, day)) = self.month_and_day {
            let in_year = |year| on(Date::new(year, month, day).ok()?);
            return match self.year {
                Some(year) => in_year(year),
                None if self.time.is_none() && (month, day) == (today.month(), today.day()) => None,
                None => {
                    in_year(first_day.year()).filter(|&time| time >= earliest).or_else(|| in_year(first_day.year() + 1))
                }
            };
        }
        let fits = |day: &Date| match self.named_day.as_deref() {
            None | Some("today") => self.time.is_some(),
            Some("tomorrow") => *day > today,
            Some("next month") => *day > today.last_of_month(),
            Some(name) => WEEKDAYS[day.weekday().to_monday_zero_offset() as usize].starts_with(name),
        };
        let days = (0..=32).filter_map(|ahead| first_day.checked_add(ahead.days()).ok());
        days.filter(fits).filter_map(on).find(|&time| time >= earliest)
    }
}

fn zone_named(name: &str) -> Option<TimeZone> {
    match ZONES.iter().find(|(short, _)| *short == name) {
        Some(&(_, hours)) => Some(TimeZone::fixed(Offset::constant(hours))),
        None if name == "PT" => TimeZone::get("America/Los_Angeles").ok(),
        None if name == "ET" => TimeZone::get("America/New_York").ok(),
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
            ("Try again in an hour.", "2026-12-30T14:00:20Z"),
            ("try again in about a minute.)", "2026-12-30T13:01:20Z"),
            ("try again in ten minutes.", "2026-12-30T13:10:20Z"),
            ("Wait half an hour and retry", "2026-12-30T13:30:20Z"),
            ("try again in a few minutes, or contact your administrator", "2026-12-30T13:05:20Z"),
            ("Your quota resets on Feb 1.", "2027-01-31T22:00:00Z"),
            ("Credits renew on 1st February 2027 (UTC)", "2027-02-01T00:00:00Z"),
            ("It will reset when your monthly cycle ends on 2/1/2027.", "2027-01-31T22:00:00Z"),
            ("resets Mon, Feb 1 at 9 a.m. PST", "2027-02-01T17:00:00Z"),
            ("resets at 9am on Feb 1", "2027-02-01T07:00:00Z"),
            ("Come back tomorrow at 9am.", "2026-12-31T07:00:00Z"),
            ("Try again at 6pm tomorrow", "2026-12-31T16:00:00Z"),
            ("Try again tomorrow.", "2026-12-30T22:00:00Z"),
            ("Try again tomorrow, or retry in 2h", "2026-12-30T15:00:20Z"),
            ("resets on Monday", "2027-01-03T22:00:00Z"),
            ("resets at midnight UTC", "2026-12-31T00:00:00Z"),
            ("resets daily at noon", "2026-12-31T10:00:00Z"),
            ("try again next month or contact support", "2026-12-31T22:00:00Z"),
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
            "Try again in a moment.",
            "It refreshes every 12 hours",
            "retry decoding 3 times",
            "retry monitoring",
            "resets today",
            "resets on Dec 30",
            "resets tomorrow at 9:99",
        ] {
            assert_eq!(stated_in(report, &now), None, "{report}");
        }
    }
}
