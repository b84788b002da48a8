//! The readings behind a verdict, cut down to what a page can draw.

use serde::{Deserialize, Serialize};

use super::policy::Rule;
use super::series::{Series, Window};
use super::time::{Span, Time};

const MOST_COLUMNS: usize = 96;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    pub title: String,
    pub start: Time,
    /// How long each column is.
    pub step: Span,
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub name: String,
    pub is_percent: bool,
    /// At this or above, it is working.
    pub floor: Option<f64>,
    /// Each column's peak, with repeats counted, since most lines are flat: `0*3 - 97.5` has one gap.
    pub peaks: String,
}

/// Some series of one resource in full, for `explain`.
pub struct Plot {
    pub lines: Vec<(String, Series)>,
    pub scale: Scale,
}

pub enum Scale {
    /// Each line is a GPU's use. `whose` tells several machines apart, such as " on i-0123".
    Percent {
        whose: String,
        source: String,
    },
    OwnPeak,
}

/// The columns that a window is divided into.
#[derive(Clone, Copy)]
pub struct Columns {
    pub start: Time,
    step: Span,
    number: usize,
}

/// A resource whose readings can be drawn.
pub trait Charted: std::fmt::Debug {
    fn chart(&self, rule: &Rule, now: Time) -> Option<Chart>;
}

impl Columns {
    /// Each is a whole number of the periods of `series`.
    pub fn over(window: Window, series: &Series) -> Self {
        let periods = usize::try_from(series.periods_in(window)).unwrap_or(1);
        let each = periods.div_ceil(MOST_COLUMNS);
        let into_period = (window.start - series.start).as_seconds().rem_euclid(series.period.as_seconds().max(1));
        let start = window.start - Span::seconds(into_period);
        Self { start, step: series.period.times(each).max(Span::seconds(1)), number: periods.div_ceil(each) }
    }

    pub fn line(self, name: &str, series: &Series) -> Line {
        let mut peaks: Vec<Option<f64>> = vec![None; self.number];
        for (at, value) in series.since(self.start) {
            let column = usize::try_from((at - self.start).as_seconds() / self.step.as_seconds()).unwrap_or(0);
            if let Some(peak) = peaks.get_mut(column) {
                // Rounded down, so that a peak under the floor never reads as the floor.
                let value = (value.clamp(0.0, 1e12) * 10.0 + 1e-9).floor() / 10.0;
                *peak = Some(peak.map_or(value, |peak| peak.max(value)));
            }
        }
        let run = |run: &[Option<f64>]| {
            let value = run[0].map_or_else(|| "-".to_owned(), |value| value.to_string());
            if run.len() == 1 { value } else { format!("{value}*{}", run.len()) }
        };
        let peaks = peaks.chunk_by(|a, b| a == b).map(run).collect::<Vec<_>>().join(" ");
        Line { name: name.to_owned(), is_percent: true, floor: None, peaks }
    }

    pub fn chart(self, title: String, lines: Vec<Line>) -> Chart {
        Chart { title, start: self.start, step: self.step, lines }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::series::BUCKET;

    fn peaks(values: Vec<Option<f64>>) -> String {
        let series = Series { start: Time::from_unix(0), period: BUCKET, values: values.into_iter().collect() };
        let window = Window { start: series.start, end: series.start + BUCKET.times(series.values.len()) };
        Columns::over(window, &series).line("GPU 0", &series).peaks
    }

    #[test]
    fn a_gap_is_no_zero_and_a_peak_under_the_floor_stays_under_it() {
        assert_eq!(peaks(vec![Some(0.0), Some(0.0), None, Some(4.99), Some(97.0)]), "0*2 - 4.9 97");
    }

    #[test]
    fn one_busy_reading_in_a_long_window_still_shows() {
        let mut values = vec![Some(0.0); 576];
        values[301] = Some(80.0);
        assert_eq!(peaks(values), "0*50 80 0*45");
    }
}
