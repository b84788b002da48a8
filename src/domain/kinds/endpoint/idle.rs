//! The `idle` condition: in service, unchanged, with host metrics throughout the window, and without a request.

use super::data::{Detail, Endpoint, EndpointSignal};
use super::replay::history;
use super::usage::{HOST_SIGNALS, IN_USE_PERCENT, Usage, least_move_percent};
use crate::domain::format::{count, percent};
use crate::domain::kinds::judge::Assessment;
use crate::domain::kinds::replay::{Indexer, sign, steps};
use crate::domain::policy::Rule;
use crate::domain::time::Time;

/// Requests to a component are published under its name alone, which is lost when it is deleted.
fn hosted_a_deleted_component(endpoint: &Endpoint, detail: &Detail, usage: &Usage<'_>) -> bool {
    let was_used = |signal| {
        usage
            .running()
            .filter_map(|variant| usage.series(signal, variant)?.peak(usage.window.start))
            .any(|peak| peak >= IN_USE_PERCENT)
    };
    detail.may_have_components()
        && endpoint.components.known().is_some_and(Vec::is_empty)
        && (was_used(EndpointSignal::Gpu) || was_used(EndpointSignal::GpuMemory))
}

pub fn assess(endpoint: &Endpoint, detail: &Detail, rule: &Rule, now: Time) -> Assessment {
    let usage = Usage::of(endpoint, detail, rule.window, now);
    let last = usage
        .last_request_at()
        .map(|at| format!("; the last was about {} ago", (now - at).roughly()))
        .unwrap_or_default();
    let assessment = if usage.requests() > 0.0 {
        Assessment::clear(format!(
            "it took {} in {}{last}",
            count(usage.requests().ceil() as usize, "request"),
            rule.window
        ))
    } else if usage.backlog() > 0.0 {
        Assessment::clear(format!("up to {} waited in its queue", count(usage.backlog().ceil() as usize, "request")))
    } else if detail.modified_at > usage.window.start {
        Assessment::too_recent("was changed", now - detail.modified_at, rule.window)
    } else if hosted_a_deleted_component(endpoint, detail, &usage) {
        Assessment::unknown(
            "it has no inference components now, but its GPUs held one in the window, whose requests cannot be counted",
        )
    } else if usage.gpu_worked_until(rule.floor, usage.window.start).is_some() {
        Assessment::unknown(format!(
            "no request is recorded, but its GPUs worked or their memory moved within {}: something uses it in another way",
            rule.window
        ))
    } else if let Some(why) = usage.blind_spot() {
        Assessment::unknown(why)
    } else if let Some(why) = usage.coverage_gap() {
        Assessment { unmonitored: true, ..Assessment::unknown(why) }
    } else {
        let gpu = usage
            .peak_per_gpu(EndpointSignal::Gpu)
            .map(|peak| format!(", and its GPU use peaked at {}", percent(peak)))
            .unwrap_or_default();
        Assessment::flagged(format!("it took no request in {}{gpu}{last}", rule.window))
    };
    Assessment { worked_until: usage.worked_until(rule.floor), ..assessment.with_evidence(usage.evidence()) }
}

/// Sorts every reading by the tests above, so that a backtest can skip the steps at which they cannot change.
pub fn index(endpoint: &Endpoint, floor: f64, indexer: &mut Indexer) {
    let may_have_lost_one = endpoint.detail.known().is_some_and(Detail::may_have_components);
    for metric in endpoint.metrics.iter().filter(|metric| metric.signal.shows_idleness()) {
        let Some(series) = history(metric).known() else { continue };
        if HOST_SIGNALS.contains(&metric.signal) {
            let is_gpu = matches!(metric.signal, EndpointSignal::Gpu | EndpointSignal::GpuMemory);
            indexer.follow(series, |value| [value < 0.0, may_have_lost_one && is_gpu && value >= IN_USE_PERCENT]);
        }
        match metric.signal {
            EndpointSignal::Cpu | EndpointSignal::Memory => {}
            EndpointSignal::Gpu => {
                indexer.wanted.set_where(series, |sum| sum >= floor);
                indexer.follow(series, |sum| [false, sum >= floor]);
            }
            EndpointSignal::GpuMemory => {
                let variants = endpoint.detail.known().into_iter().flat_map(|detail| &detail.variants);
                let least = variants.filter_map(least_move_percent).fold(f64::INFINITY, f64::min);
                let moves = steps(series, indexer.wanted.slot_of(series.start)).filter(|(_, step)| step.abs() >= least);
                moves.for_each(|(slot, _)| indexer.wanted.set(slot));
                indexer.follow_memory(series);
            }
            EndpointSignal::GpuMemoryLow => indexer.follow_memory(series),
            _ => {
                indexer.work.set_where(series, |value| value > 0.0);
                indexer.follow(series, sign);
            }
        }
    }
}
