//! With persistence mode off, each of the CloudWatch agent's samples loads the driver, which itself reads as a little use.

use serde_json::json;

use super::data::Instance;
use super::guards::DRIVERS_OWN_MIB;
use super::idle::{SIGNS_OF_WORK, last_work};
use super::signals::{Signal, Source};
use crate::domain::finding::{Advice, AdviceCode};
use crate::domain::format::percent;
use crate::domain::time::Time;

/// An idle T4 has read 7%. This leaves room for slower cards and drivers.
const HIGHEST_BLIP: f64 = 20.0;

/// Whether all the use at the floor or above is low, and from the one publisher that loads the driver for each sample.
pub fn only_blips(instance: &Instance, floor: f64, from: Time) -> bool {
    let peaks = instance.signals(Signal::Utilization);
    let peaks = peaks.filter_map(|metric| Some((metric.source, metric.values.known()?.peak(from)?)));
    let mut working = peaks.filter(|(_, peak)| *peak >= floor).peekable();
    working.peek().is_some() && working.all(|(source, peak)| source == Source::CloudwatchAgent && peak <= HIGHEST_BLIP)
}

/// The blips still count as work, since a job that lives between two samples would look the same.
pub fn advice(instance: &Instance, floor: f64, from: Time) -> Option<Advice> {
    let shows_other_work = |signal| signal != Signal::Utilization && last_work(instance, signal, floor, from).is_some();
    if !only_blips(instance, floor, from) || SIGNS_OF_WORK.into_iter().any(shows_other_work) {
        return None;
    }
    let peak = |signal| instance.highest(signal).ok()??.peak(from);
    let (utilization, mib) = (peak(Signal::Utilization)?, peak(Signal::MemoryUsedMib)?);
    let text = format!(
        "Its GPU use reads up to {} with no GPU memory in use, as it does when each sample has to load the driver. \
         Turn on persistence mode (sudo nvidia-smi -pm 1, and nvidia-persistenced at boot), so that it can be shown idle.",
        percent(utilization)
    );
    let evidence = json!({ "peak_percent": utilization, "peak_memory_mib": mib });
    (mib < DRIVERS_OWN_MIB).then(|| Advice { evidence, ..Advice::new(AdviceCode::PersistenceMode, text) })
}
