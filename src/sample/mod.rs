//! Invented resources, for the demo and the tests.

mod cluster;
mod endpoint;
mod group;
pub mod instance;
mod notebook;
mod storage;

use crate::domain::series::Series;
use crate::domain::time::{Span, Time};

/// Monday 2026-03-02, 09:00 UTC.
pub const NOW: Time = Time::from_unix(1_772_442_000);

/// A series that ends now. `value` is given how long ago each period ended.
pub fn series(length: Span, period: Span, value: impl Fn(Span) -> Option<f64>) -> Series {
    let periods = usize::try_from(length.as_seconds() / period.as_seconds()).unwrap_or(0);
    Series { start: NOW - length, period, values: (0..periods).rev().map(|back| value(period.times(back))).collect() }
}
