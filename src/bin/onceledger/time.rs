//! Times and durations, as they are typed and printed. Times are UTC unless they say otherwise.

use std::time::{Duration, SystemTime};

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Span, SpanRelativeTo, Timestamp};

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<Span>();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = signed.ok().and_then(|signed| Duration::try_from(signed).ok());
    duration.ok_or("expected a duration such as 90s, 15m, 12h, 7d or 2w")
}

pub fn parse_duration_or_forever(text: &str) -> Result<Duration, &'static str> {
    match text {
        "forever" => Ok(onceledger::FOREVER),
        text if parse_duration(text)?.is_zero() => Err("expected more than no time, or forever"),
        text => parse_duration(text),
    }
}

pub fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let exact = text.parse::<Timestamp>().ok();
    // A civil time parses with a zone's name after it, and ignores the name.
    let civil = text.parse::<DateTime>().ok().filter(|_| !text.contains('['));
    let stamp = exact.or_else(|| Offset::UTC.to_timestamp(civil?).ok());
    let time = match stamp {
        Some(stamp) => SystemTime::try_from(stamp).ok(),
        None => parse_duration(text).ok().and_then(|age| SystemTime::now().checked_sub(age)),
    };
    time.ok_or("expected 2027-01-31, 2027-01-31T09:30+01:00, or an age such as 24h")
}

/// RFC 3339, to the millisecond.
pub fn format_time(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

/// The two largest units.
pub fn format_age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3_600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h {}m", seconds / 3_600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3_600 % 24),
    }
}
