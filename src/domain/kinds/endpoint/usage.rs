//! What an endpoint's metrics say of one window.

use serde_json::{Value, json};

use super::data::{Detail, Endpoint, EndpointSignal, Variant};
use crate::domain::catalog;
use crate::domain::format::round;
use crate::domain::kinds::gpu_memory::{LEAST_MOVE_MIB, last_move};
use crate::domain::series::{Series, Window};
use crate::domain::time::{Span, Time};

/// At this, a GPU or its memory has something on it.
pub const IN_USE_PERCENT: f64 = 1.0;
pub const HOST_SIGNALS: [EndpointSignal; 4] =
    [EndpointSignal::Gpu, EndpointSignal::Cpu, EndpointSignal::Memory, EndpointSignal::GpuMemory];

pub struct Usage<'a> {
    endpoint: &'a Endpoint,
    detail: &'a Detail,
    pub window: Window,
    now: Time,
}

impl<'a> Usage<'a> {
    /// Over a window of `length` that ends at the newest host reading.
    pub fn of(endpoint: &'a Endpoint, detail: &'a Detail, length: Span, now: Time) -> Self {
        let hosts = HOST_SIGNALS.into_iter().flat_map(|signal| known_series(endpoint, signal));
        let windows =
            hosts.filter(|series| series.current(now).is_some()).map(|series| series.latest_window(length, now));
        Self { endpoint, detail, window: windows.max().unwrap_or(Window::ending(now, length)), now }
    }

    /// The requests that were read, whether or not every query succeeded. One is enough to show work.
    pub fn requests(&self) -> f64 {
        self.readings(EndpointSignal::Requests, self.window.start).map(|(_, count)| count).sum()
    }

    pub fn last_request_at(&self) -> Option<Time> {
        let signals = [EndpointSignal::Requests, EndpointSignal::EarlierRequests];
        signals.into_iter().flat_map(|signal| self.readings(signal, Time::from_unix(0))).map(|(at, _)| at).max()
    }

    /// The end of the last period with a request, a backlog or work on a GPU, as far back as was read.
    pub fn worked_until(&self, floor: f64) -> Option<Time> {
        let all = |signal| known_series(self.endpoint, signal);
        let end_of_last = |series: &Series, before: Time| {
            let (at, _) = series.since(series.start).rfind(|(at, value)| *at < before && *value > 0.0)?;
            Some((at + series.period).min(before))
        };
        // An hour's total cannot place a request within it, so it speaks only for the time before the finer readings.
        let finer_from = all(EndpointSignal::Requests).map(|series| series.start).max().unwrap_or(self.now);
        let earlier = all(EndpointSignal::EarlierRequests).filter_map(|series| end_of_last(series, finer_from));
        let recent = all(EndpointSignal::Requests).chain(all(EndpointSignal::Backlog));
        let recent = recent.filter_map(|series| end_of_last(series, self.now));
        earlier.chain(recent).chain(self.gpu_worked_until(floor, self.detail.modified_at)).max()
    }

    /// The end of the last period since `from` in which a GPU may have reached `floor`, or its memory moved.
    pub fn gpu_worked_until(&self, floor: f64, from: Time) -> Option<Time> {
        let used = self.running().filter_map(|variant| {
            // The figure is a sum over an instance's GPUs, and all of it may be one GPU's.
            let sums = self.series(EndpointSignal::Gpu, variant)?;
            sums.since(from).rfind(|(_, sum)| *sum >= floor).map(|(at, _)| at + sums.period)
        });
        let moved = self.running().filter_map(|variant| {
            let sums = self.series(EndpointSignal::GpuMemory, variant)?;
            last_move(&sums, least_move_percent(variant)?, from, |sum| sum >= 0.0).map(|last| last.at + sums.period)
        });
        let swung = self.running().filter_map(|variant| {
            let (highs, lows) =
                (self.series(EndpointSignal::GpuMemory, variant)?, self.series(EndpointSignal::GpuMemoryLow, variant)?);
            let least = least_move_percent(variant)?;
            let has_swung = |(at, high): &(Time, f64)| lows.at(*at).is_some_and(|low| high - low >= least);
            // Loading the model is not work, so the period in which it came into service does not count.
            highs
                .since(from)
                .filter(|(at, _)| *at > self.detail.modified_at)
                .rfind(has_swung)
                .map(|(at, _)| at + highs.period)
        });
        used.chain(moved).chain(swung).max().map(|until| until.min(self.now))
    }

    pub fn backlog(&self) -> f64 {
        self.readings(EndpointSignal::Backlog, self.window.start).map(|(_, size)| size).fold(0.0, f64::max)
    }

    fn readings(&self, signal: EndpointSignal, from: Time) -> impl Iterator<Item = (Time, f64)> {
        known_series(self.endpoint, signal).flat_map(move |series| series.since(from)).filter(|(_, value)| *value > 0.0)
    }

    /// Why an absence of traffic could be a failure to see it, if it could.
    pub fn blind_spot(&self) -> Option<String> {
        if let Err(why) = self.endpoint.components.get() {
            return Some(format!("its inference components could not be listed: {why}"));
        }
        if self.endpoint.metrics.is_empty() {
            return Some("its metrics were not fetched".to_owned());
        }
        let only_informs = |signal| matches!(signal, EndpointSignal::EarlierRequests | EndpointSignal::GpuMean);
        self.endpoint.metrics.iter().filter(|metric| !only_informs(metric.signal)).find_map(|metric| {
            match metric.values.get() {
                Err(why) => Some(format!("{} could not be read: {why}", metric.id.name)),
                Ok(series) if series.start > self.window.start => {
                    Some(format!("{} was fetched only from {}", metric.id.name, series.start.friendly()))
                }
                Ok(series) if series.since(self.window.start).any(|(_, value)| value < 0.0) => {
                    Some(format!("{} has a reading that is out of range", metric.id.name))
                }
                Ok(_) => None,
            }
        })
    }

    /// Why the host metrics do not show every running variant to have been watched throughout, if they do not.
    pub fn coverage_gap(&self) -> Option<String> {
        self.running().find_map(|variant| {
            let verdicts: Vec<_> = HOST_SIGNALS
                .iter()
                .filter_map(|signal| Some(self.series(*signal, variant)?.covers(self.window, self.now)))
                .collect();
            let why =
                verdicts.iter().find_map(|verdict| verdict.as_ref().err()).map_or("has no readings", String::as_str);
            (!verdicts.iter().any(Result::is_ok)).then(|| format!("the host metric of variant {} {why}", variant.name))
        })
    }

    pub fn running(&self) -> impl Iterator<Item = &'a Variant> + use<'a> {
        self.detail.variants.iter().filter(|variant| variant.count() > 0)
    }

    /// One variant's series, if it has any reading.
    pub fn series(&self, signal: EndpointSignal, variant: &Variant) -> Option<Series> {
        self.endpoint.series(signal, Some(&variant.name)).ok().flatten().filter(|series| series.newest().is_some())
    }

    /// The highest use of a GPU figure, as a percentage of all of an instance's GPUs.
    pub fn peak_per_gpu(&self, signal: EndpointSignal) -> Option<f64> {
        let of_variant =
            |variant: &Variant| Some(self.series(signal, variant)?.peak(self.window.start)? / gpus(variant)?);
        self.running().filter_map(of_variant).reduce(f64::max)
    }

    /// Weighted by each period's requests.
    pub fn mean_latency_ms(&self) -> Option<f64> {
        let (mut total, mut requests) = (0.0, 0.0);
        for variant in self.running() {
            let Some((latency, counts)) =
                self.series(EndpointSignal::Latency, variant).zip(self.series(EndpointSignal::Requests, variant))
            else {
                continue;
            };
            for (mean, count) in latency.since(self.window.start).filter_map(|(at, mean)| Some((mean, counts.at(at)?)))
            {
                (total, requests) = (total + mean * count, requests + count);
            }
        }
        (requests > 0.0).then(|| round(total / requests / 1000.0, 1))
    }

    pub fn evidence(&self) -> Value {
        let peak = |signal| self.peak_per_gpu(signal).map(|percent| round(percent, 2));
        let describe =
            |variant: &Variant| json!({ "name": variant.name, "instances": variant.count(), "weight": variant.weight });
        let is_counted = self.requests() > 0.0 || (self.blind_spot().is_none() && self.coverage_gap().is_none());
        json!({
            "window_start": self.window.start,
            "window_end": self.window.end,
            "modified_at": self.detail.modified_at,
            "requests": is_counted.then(|| round(self.requests(), 0)),
            "last_request_at": self.last_request_at(),
            "peak_backlog": (is_counted && self.detail.is_async()).then(|| self.backlog()),
            "peak_gpu_percent": peak(EndpointSignal::Gpu),
            "peak_gpu_memory_percent": peak(EndpointSignal::GpuMemory),
            "variants": Vec::from_iter(self.detail.variants.iter().map(describe)),
            "components": self.endpoint.components.known(),
        })
    }
}

fn known_series(endpoint: &Endpoint, signal: EndpointSignal) -> impl Iterator<Item = &Series> {
    endpoint.metrics.iter().filter(move |metric| metric.signal == signal).filter_map(|metric| metric.values.known())
}

/// A move of GPU memory that shows work, as a percentage of one card's.
pub fn least_move_percent(variant: &Variant) -> Option<f64> {
    let sizes = variant.fleet.iter().filter_map(|(name, _)| catalog::shape(name)?.vram_mib);
    sizes.reduce(f64::max).map(|mib| 100.0 * LEAST_MOVE_MIB / mib)
}

/// The GPUs of one instance; the fewest, where pools differ, so that use is never understated.
fn gpus(variant: &Variant) -> Option<f64> {
    let counts =
        variant.fleet.iter().map(|(name, _)| Some(catalog::shape(name)?.cards.ceil())).collect::<Option<Vec<_>>>()?;
    counts.into_iter().reduce(f64::min).filter(|count| *count > 0.0)
}
