//! What an instance costs and draws.

use super::data::Instance;
use super::signals::Signal;
use crate::domain::billed::Rate;
use crate::domain::catalog::{self, HOURS_A_MONTH};
use crate::domain::energy::{Draw, Load};
use crate::domain::format::round;
use crate::domain::kinds::judge::{Bill, Facts};
use crate::domain::placement;
use crate::domain::prices::Price;
use crate::domain::time::{DAY, Time};

pub fn of(facts: Facts<'_>, instance: &Instance, in_service: bool) -> Bill {
    if !in_service {
        return Bill { price: Price::sum([], 2), draw: Some(Draw::NOTHING), gpus: Some(0.0), ..Bill::default() };
    }
    let (shape, load) = (catalog::shape(&instance.instance_type), load(instance, facts.now));
    Bill {
        price: facts.tariff().instance(instance),
        commitment_share: facts.tariff().billed(instance).map(|rate| rate.commitment_share),
        draw: shape.and_then(|shape| Draw::of_machine(shape, load)),
        gpus: shape.map(|shape| shape.cards).or(instance.spec.known().map(|spec| f64::from(spec.accelerators))),
        gpu_use_percent: load.gpu_percent,
        metrics_source: instance.metrics_source(facts.now).map(Into::into),
        is_flexible: placement::is_flexible(&instance.tags, &facts.policy.attribution),
    }
}

/// The dollars that a stop of a whole month would save.
pub fn saved_by_a_stop(facts: Facts<'_>, instance: &Instance) -> Option<f64> {
    let price = facts.tariff().instance(instance).map(|price| price.monthly_usd);
    if instance.setup.prepaid().is_some() { Some(0.0) } else { price }
}

/// Types are compared at list prices. A smaller one is taken to get the same discount as this one really does.
pub fn as_billed(facts: Facts<'_>, instance: &Instance, listed_saving: f64) -> f64 {
    let (billed, listed) = (facts.tariff().billed(instance), facts.tariff().machine(&instance.instance_type));
    let scaled =
        |(rate, list): (Rate, Price)| round(listed_saving * rate.hourly_usd * HOURS_A_MONTH / list.monthly_usd, 2);
    billed.zip(listed.filter(|list| list.monthly_usd > 0.0)).map_or(listed_saving, scaled)
}

/// What it drew in a quiet window, in which peaks and means are much the same.
pub fn draw_since(instance: &Instance, from: Time) -> Option<Draw> {
    Draw::of_machine(catalog::shape(&instance.instance_type)?, load_by_peaks(instance, from))
}

/// Where the means were not fetched, as in a reread, the peaks that were stand in for them.
fn load(instance: &Instance, now: Time) -> Load {
    let (means, peaks) = (instance.load, load_by_peaks(instance, (now - DAY).max(instance.launched_at)));
    Load {
        gpu_percent: means.gpu_percent.or(peaks.gpu_percent),
        gpu_watts: means.gpu_watts.or(peaks.gpu_watts),
        ..peaks
    }
}

fn load_by_peaks(instance: &Instance, from: Time) -> Load {
    let mean = |signal: Signal| {
        signal.mean(instance.representative(signal).iter().filter_map(|metric| metric.values.known()), from)
    };
    Load {
        gpu_percent: mean(Signal::Utilization),
        gpu_watts: mean(Signal::PowerWatts),
        cpu_percent: mean(Signal::CpuPercent),
    }
}
