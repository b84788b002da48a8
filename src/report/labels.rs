//! The words that reports share: for groups, for energy, and for where figures came from.

use std::collections::BTreeMap;

use super::sheet::quantity;
use crate::domain::attribution::By;
use crate::domain::energy::EnergySource;
use crate::domain::format::{count, dollars};
use crate::domain::prices::PriceSource;

pub fn heading(by: By) -> &'static str {
    match by {
        By::Team => "Team",
        By::Project => "Project",
        By::Owner => "Owner",
        By::UseCase => "Use case",
        By::Account => "Account",
        By::Region => "Region",
        By::Namespace => "Namespace",
        By::Resource => "Resource",
    }
}

pub fn group_name(name: Option<&str>, by: By) -> String {
    match name {
        Some(name) => name.to_owned(),
        None if by == By::Namespace => "(no namespace)".to_owned(),
        None => format!("(no {by} tag)"),
    }
}

pub fn footprint(kwh: f64, kg: f64) -> String {
    format!("{} kWh, {} kg CO2e", quantity(kwh), quantity(kg))
}

/// Nothing, if every one of them has a price.
pub fn unpriced(number: usize, noun: &str) -> Option<String> {
    (number > 0).then(|| format!("The dollars leave out {} with no known price.", count(number, noun)))
}

pub fn of_price(source: PriceSource) -> &'static str {
    match source {
        PriceSource::Billed => "as billed, by Cost Explorer",
        PriceSource::PriceList => "from AWS's Price List",
        PriceSource::Spot => "at the spot price",
        PriceSource::Catalog => "from the bundled catalog",
        PriceSource::Estimate => "estimated from a related price",
    }
}

pub fn of_energy(source: EnergySource) -> &'static str {
    match source {
        EnergySource::Measured => "measured at the GPUs",
        EnergySource::Estimated => "estimated from use or size",
        EnergySource::Assumed => "assumed at half use",
    }
}

/// Nothing, if nothing has a price.
pub fn prices(sources: impl Iterator<Item = PriceSource>) -> Option<String> {
    let sources = Vec::from_iter(sources);
    let commitments = match sources.contains(&PriceSource::Billed) {
        true => "Only those that are as billed count Savings Plans and reservations",
        false => "Savings Plans and reservations are not counted",
    };
    Some(format!("Prices: {}. {commitments}.", tally(sources.into_iter(), of_price)?))
}

/// Nothing, if all of `usd` is cash.
pub fn cash(usd: f64, commitment_usd: f64) -> Option<String> {
    (commitment_usd >= 0.005).then(|| {
        format!(
            "From {} to {} of it is cash. Up to {} may only free a Savings Plan or a reservation, which bills until other work uses it.",
            dollars(usd - commitment_usd),
            dollars(usd),
            dollars(commitment_usd)
        )
    })
}

pub fn energy(sources: impl Iterator<Item = EnergySource>) -> Option<String> {
    Some(format!(
        "Energy: {}. The method is Cloud Carbon Footprint's, with each region's yearly grid average.",
        tally(sources, of_energy)?
    ))
}

fn tally<T: Ord>(sources: impl Iterator<Item = T>, describe: fn(T) -> &'static str) -> Option<String> {
    let mut counts = BTreeMap::new();
    sources.for_each(|source| *counts.entry(source).or_insert(0) += 1);
    let each = counts.into_iter().map(|(source, number): (T, usize)| format!("{number} {}", describe(source)));
    each.reduce(|list, next| format!("{list}, {next}"))
}
