//! Instants and lengths of time, in whole seconds.
//!
//! Arithmetic saturates, because these values come from tags, files and service replies.

use std::fmt;
use std::ops::{Add, Sub};

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{SpanRelativeTo, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub const HOUR: Span = Span::hours(1);
pub const DAY: Span = Span::days(1);
pub const WEEK: Span = Span::days(7);

/// An instant. Stored and shown as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

/// A length of time. Stored as seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span(i64);

impl Time {
    pub const fn from_unix(seconds: i64) -> Self {
        Self(seconds)
    }

    pub const fn unix(self) -> i64 {
        self.0
    }

    /// The start of the `period` that holds this instant.
    pub fn floor(self, period: Span) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(period.0.max(1))))
    }

    /// Reads a time as an owner would type it in a tag. No offset means UTC, and a bare date means the end of that day.
    pub fn parse_lenient(text: &str) -> Option<Self> {
        let text = text.trim().to_uppercase();
        if let Ok(instant) = text.parse::<Timestamp>() {
            return Some(Self(instant.as_second()));
        }
        let local = text.trim_end_matches("UTC").trim_end_matches("GMT").trim_end();
        let (civil, extra) = if local.contains([':', 'T', ' ']) {
            (local.parse::<DateTime>().ok()?, Span::ZERO)
        } else {
            (local.parse::<Date>().ok()?.at(0, 0, 0, 0), Span::days(1))
        };
        // The only valid dates that have no timestamp are the last days of the year 9999.
        let instant = Offset::UTC.to_timestamp(civil).unwrap_or(Timestamp::MAX);
        Some(Self(instant.as_second()) + extra)
    }

    /// Formats with `strftime` directives, in UTC.
    pub fn format(self, pattern: &str) -> String {
        let nearest = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_second(self.0).unwrap_or(nearest).strftime(pattern).to_string()
    }

    /// The first instant of the next month, in UTC.
    pub fn next_month(self) -> Option<Self> {
        let date = Offset::UTC.to_datetime(Timestamp::from_second(self.0).ok()?).date();
        let first = date.last_of_month().tomorrow().ok()?;
        Some(Self(Offset::UTC.to_timestamp(first.at(0, 0, 0, 0)).ok()?.as_second()))
    }

    /// To the minute, for people.
    pub fn friendly(self) -> String {
        self.format("%Y-%m-%d %H:%M UTC")
    }
}

impl Span {
    pub const ZERO: Self = Self(0);
    const LONGEST: Self = Self::days(3650);

    pub const fn seconds(count: i64) -> Self {
        Self(count)
    }

    pub const fn minutes(count: i64) -> Self {
        Self(count * 60)
    }

    pub const fn hours(count: i64) -> Self {
        Self(count * 3600)
    }

    pub const fn days(count: i64) -> Self {
        Self(count * 86_400)
    }

    pub const fn as_seconds(self) -> i64 {
        self.0
    }

    pub fn times(self, count: usize) -> Self {
        Self(self.0.saturating_mul(i64::try_from(count).unwrap_or(i64::MAX)))
    }

    /// A negative length becomes zero.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_secs(u64::try_from(self.0).unwrap_or(0))
    }

    /// Drops the small units, for prose: `3d`, not `3d4h12m9s`.
    pub fn roughly(self) -> Self {
        let unit = match self {
            span if span >= Self::days(2) => Self::days(1),
            span if span >= Self::hours(2) => Self::hours(1),
            span if span >= Self::minutes(1) => Self::minutes(1),
            _ => Self::seconds(1),
        };
        Self(self.0.max(0) / unit.0 * unit.0)
    }

    /// Reads `6h`, `6 hours`, `1h30m`, `8d` and the like. The error says how to fix the text.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match text.parse::<f64>() {
            Ok(0.0) => return Ok(Self::ZERO),
            Ok(number) if number.is_finite() && number > 0.0 => {
                return Err(format!("`{text}` has no unit: write {text}m, {text}h or {text}d"));
            }
            _ => {}
        }
        let is_iso = text.starts_with('P');
        if let Some(number) = text.strip_suffix('M').filter(|_| !is_iso) {
            return Err(format!(
                "`{text}` could be minutes or months: write {}m for minutes, or give days",
                number.trim()
            ));
        }
        let malformed =
            || format!("`{text}` is not a duration: use minutes, hours, days or weeks, such as 90m, 6h or 14d");
        let span: jiff::Span = text.to_lowercase().parse().map_err(|_| malformed())?;
        let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).map_err(|_| malformed())?;
        match Self(length.as_secs()) {
            _ if length.is_negative() => Err(format!("`{text}` is negative: give a length of time, such as 6h")),
            _ if length.subsec_nanos() != 0 => Err(format!("`{text}` is finer than a second: use s, m, h or d")),
            span if span > Self::LONGEST => Err(format!("`{text}` is over ten years: give a shorter duration")),
            span => Ok(span),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.format("%Y-%m-%dT%H:%M:%SZ"))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 <= 0 {
            return f.write_str("0s");
        }
        let mut left = self.0;
        for (size, unit) in [(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")] {
            if left >= size {
                write!(f, "{}{unit}", left / size)?;
                left %= size;
            }
        }
        Ok(())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Timestamp::deserialize(deserializer)?.as_second()))
    }
}

impl Add<Span> for Time {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Time {
    type Output = Self;
    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Sub for Time {
    type Output = Span;
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl Add for Span {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn six_hours_can_be_spelled_many_ways() {
        for text in ["6h", "6H", "6 hours", "360m", " 6 h ", "5h60m", "PT6H", "21600s", "6 Hours"] {
            assert_eq!(Span::parse(text), Ok(Span::hours(6)), "{text}");
        }
        assert_eq!(Span::parse("2w"), Ok(Span::days(14)));
        assert_eq!(Span::parse("0"), Ok(Span::ZERO));
    }

    #[test]
    fn a_duration_that_could_mean_two_things_is_refused() {
        for text in ["6", "6M", "6 months", "-6h", "6h ago", "", "soon", "500ms", "99999d", "NaN"] {
            assert!(Span::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn tag_times_are_read_in_their_own_offset_or_else_utc() {
        let read = |text| Time::parse_lenient(text).map(|time| time.to_string());
        for text in ["2026-03-01T09:00:00Z", "2026-03-01T18:00:00+09:00", "2026-03-01 09:00", "2026-03-01 09:00 utc"] {
            assert_eq!(read(text).as_deref(), Some("2026-03-01T09:00:00Z"), "{text}");
        }
        assert_eq!(read("2026-03-01").as_deref(), Some("2026-03-02T00:00:00Z"));
        assert!(read("9999-12-31").is_some_and(|time| time.starts_with("9999")));
        for text in ["next friday", "03/01/2026", "2026-02-30", "2026-03-01 09:00 PST", ""] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
