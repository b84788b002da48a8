//! An instance's needs and habits over a long window.

use std::collections::BTreeSet;

use super::accelerators::{self, Readings};
use super::data::{Instance, Spec};
use super::guards::LOADED_MIB;
use super::signals::Signal;
use crate::domain::catalog::Shape;
use crate::domain::kinds::judge::Facts;
use crate::domain::policy::Rule;
use crate::domain::series::{Series, Window};
use crate::domain::sizing::{Profile, Workload};
use crate::domain::time::Time;

/// `peaks` is the instance seen by its long maxima. One source's utilization covers `window`.
pub fn workload<'a>(
    facts: Facts<'a>,
    instance: &Instance,
    peaks: &Instance,
    window: Window,
    (shape, spec): (&'static Shape, &Spec),
    rule: &Rule,
) -> Workload<'a> {
    let (now, from) = (facts.now, window.start);
    let covering = |view: &Instance, signal| {
        view.highest(signal).ok().flatten().filter(|series| is_sound(series, signal, window, now))
    };
    let peak = |signal| covering(peaks, signal)?.peak(from);

    let memory = accelerators::readings(peaks, Signal::MemoryUsedMib)
        .into_iter()
        .find(|readings| readings.cover(spec.accelerators, window, now).is_ok());
    // Sources may number GPUs differently, so each is counted by itself.
    let in_use = |readings: &Readings<'_>| {
        let working = readings.units.iter().filter(|unit| unit.peaks.peak(from) >= Some(rule.floor));
        let loaded =
            memory.iter().flat_map(|memory| &memory.units).filter(|unit| unit.peaks.peak(from) >= Some(LOADED_MIB));
        working.map(|unit| unit.device).chain(loaded.map(|unit| unit.device)).collect::<BTreeSet<_>>().len()
    };
    let gpus_in_use = accelerators::readings(peaks, Signal::Utilization).iter().map(in_use).fold(1, usize::max);
    let gpu_peak =
        peaks.highest(Signal::Utilization).ok().flatten().and_then(|series| series.peak(from)).unwrap_or(0.0);
    let ram_gib = [
        peak(Signal::HostMemoryMib).map(|mib| mib / 1024.0),
        peak(Signal::HostMemoryPercent).map(|share| share / 100.0 * shape.ram_gib),
    ];

    let means = instance.seen_by(|metric| &metric.long_means);
    let use_case = instance.tags.first_of(&facts.policy.attribution.use_case).unwrap_or_default().to_lowercase();
    Workload {
        shape,
        count: 1,
        tariff: facts.tariff(),
        profile: Profile {
            gpus_in_use: u32::try_from(gpus_in_use).unwrap_or(u32::MAX),
            gpu_load: gpu_peak / 100.0 * shape.cards.min(1.0),
            vram_mib: peak(Signal::MemoryUsedMib).filter(|_| memory.is_some()),
            vram_is_summed: false,
            vcpus: peak(Signal::CpuPercent)
                .zip(instance.vcpus())
                .map(|(share, vcpus)| share / 100.0 * f64::from(vcpus)),
            ram_gib: ram_gib.into_iter().flatten().reduce(f64::max),
        },
        headroom: rule.headroom,
        floor: rule.floor,
        from,
        length: rule.window,
        gpu_peak,
        gpu: covering(&means, Signal::Utilization),
        cpu: covering(&means, Signal::CpuPercent),
        memory_bus: covering(&means, Signal::MemoryBus),
        watts: covering(peaks, Signal::PowerWatts),
        requests: None,
        is_inference: use_case.contains("inference") || use_case.contains("serving"),
        is_auto_scaled: false,
    }
}

fn is_sound(series: &Series, signal: Signal, window: Window, now: Time) -> bool {
    series.covers(window, now).is_ok() && series.since(window.start).all(|(_, value)| signal.is_plausible(value))
}
