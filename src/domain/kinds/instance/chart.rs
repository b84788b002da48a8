//! An instance's chart.

use super::accelerators::{self, Readings, Unit};
use super::data::Instance;
use super::signals::Signal;
use crate::domain::chart::{Chart, Charted, Columns, Line, Plot, Scale};
use crate::domain::policy::{Condition, Rule};
use crate::domain::series::Window;
use crate::domain::time::Time;

impl Charted for Instance {
    /// Each GPU against the floor, and the host's CPU where it was read.
    fn chart(&self, rule: &Rule, now: Time) -> Option<Chart> {
        let long_view;
        let instance = match rule.when {
            Condition::Idle | Condition::OffHours => self,
            Condition::Oversized => {
                long_view = self.seen_by(|metric| &metric.long_peaks);
                &long_view
            }
            Condition::Overdue | Condition::Orphaned | Condition::Stale | Condition::Billing => return None,
        };
        // Work that any source saw counts, so the one that saw most explains the verdict.
        let peak = |readings: &Readings<'_>| {
            let start = readings.window(rule.window, now).start;
            readings.units.iter().filter_map(|unit| unit.peaks.peak(start)).reduce(f64::max)
        };
        let sources = accelerators::readings(instance, Signal::Utilization);
        let seen = sources.iter().rev().filter_map(|readings| Some((readings, peak(readings)?)));
        let (readings, _) = seen.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let columns = Columns::over(readings.window(rule.window, now), &readings.units.first()?.peaks);
        let gpu = |unit: &Unit<'_>| Line {
            floor: Some(rule.floor),
            ..columns.line(&format!("GPU {}", unit.device), &unit.peaks)
        };
        let cpu = instance.highest(Signal::CpuPercent).ok().flatten().map(|series| columns.line("CPU", &series));
        let title = format!("Peak use over {}, from {}", rule.window, readings.source);
        Some(columns.chart(title, readings.units.iter().map(gpu).chain(cpu).collect()))
    }
}

impl Instance {
    /// One for each source.
    pub fn plots(&self, whose: &str) -> Vec<Plot> {
        let plot = |Readings { source, units }: Readings<'_>| Plot {
            lines: units.into_iter().map(|unit| (unit.device.to_owned(), unit.peaks)).collect(),
            scale: Scale::Percent { whose: whose.to_owned(), source: source.to_string() },
        };
        accelerators::readings(self, Signal::Utilization).into_iter().map(plot).collect()
    }
}

/// The busiest GPU of each of several machines, against the floor. `noun` is what each is.
pub fn of_each<'a>(noun: &str, machines: impl Iterator<Item = &'a Instance>, rule: &Rule, now: Time) -> Option<Chart> {
    /// More lines than this cannot be read.
    const MOST: usize = 16;
    let peaks = machines.filter_map(|machine| Some((&machine.id, machine.highest(Signal::Utilization).ok()??)));
    let peaks = Vec::from_iter(peaks.take(MOST));
    let columns = Columns::over(Window::ending(now, rule.window), &peaks.first()?.1);
    let lines = peaks.iter().map(|(id, series)| Line { floor: Some(rule.floor), ..columns.line(id, series) });
    Some(columns.chart(format!("Each {noun}'s peak GPU use over {}", rule.window), lines.collect()))
}
