//! Shapes of use. Each is a function of how long ago a reading ended, and the same on every run.

use crate::domain::time::Span;
use crate::sample::NOW;

/// From 0 to 1, and unrelated from one reading or `seed` to the next.
pub fn noise(seed: u32, ago: Span) -> f64 {
    fastrand::Rng::with_seed(u64::from(seed) << 32 | ago.as_seconds().unsigned_abs()).f64()
}

fn hours(ago: Span) -> f64 {
    ago.as_seconds() as f64 / 3600.0
}

/// Whether `ago` is in one of the stretches, each given as from and until, in hours ago.
pub fn during(stretches: &[(u32, u32)], ago: Span) -> bool {
    stretches.iter().any(|(from, until)| (f64::from(*until)..f64::from(*from)).contains(&hours(ago)))
}

/// How many midnights ago it was, and the hour of that day. Today is a Monday.
pub fn clock(ago: Span) -> (i64, f64) {
    let (at, day) = (NOW - ago - Span::seconds(1), Span::days(1));
    ((NOW.floor(day) - at.floor(day)).as_seconds() / day.as_seconds(), hours(at - at.floor(day)))
}

/// Near `level`, with a dip while each checkpoint is written.
pub fn training(seed: u32, level: f64, ago: Span) -> f64 {
    let dip = if hours(ago) % 1.5 >= 1.4 { 0.55 } else { 1.0 };
    (level * dip - 7.0 * noise(seed, ago)).round()
}

/// Someone at a notebook on weekdays: short bursts, and on two days a week a long afternoon of meetings.
///
/// They are in Sydney, where it is now Monday evening.
pub fn office_hours(seed: u32, ago: Span) -> f64 {
    let (days_ago, hour) = clock(Span::hours(-11) + ago);
    let is_in = match days_ago % 7 {
        1 | 2 => false,
        3 | 5 => (9.25..11.5).contains(&hour) || (16.25..18.5).contains(&hour),
        _ => (9.25..12.5).contains(&hour) || (13.5..17.5).contains(&hour),
    };
    if is_in && noise(seed, ago) < 0.6 { (15.0 + 80.0 * noise(seed + 1, ago)).round() } else { 0.0 }
}

/// Traffic that follows the day, and peaks at `level`.
pub fn serving(seed: u32, level: f64, ago: Span) -> f64 {
    let daylight = 0.5 - 0.5 * ((clock(ago).1 - 2.0) / 24.0 * std::f64::consts::TAU).cos();
    (level * (0.45 + 0.4 * daylight + 0.15 * noise(seed, ago))).round()
}

/// The little that a monitoring agent uses, well under any floor.
pub fn at_rest(seed: u32, ago: Span) -> f64 {
    if noise(seed, ago) < 0.06 { 1.0 } else { 0.0 }
}
