//! What a share of a node costs and draws.

use super::data::Share;
use crate::domain::format::round;
use crate::domain::kinds::instance::bill;
use crate::domain::kinds::instance::data::Instance;
use crate::domain::kinds::judge::{Bill, Facts};
use crate::domain::prices::{Price, Tariff};

/// A cluster that a kubeconfig names has no region but its nodes' own.
pub fn price(tariff: Tariff<'_>, machine: &Instance, share: &Share) -> Option<Price> {
    let whole = Tariff { region: share.region.as_deref().unwrap_or(tariff.region), ..tariff }.instance(machine)?;
    Some(Price { monthly_usd: round(whole.monthly_usd * share.fraction?, 2), ..whole })
}

pub fn of(facts: Facts<'_>, machine: &Instance, share: &Share) -> Bill {
    let whole = bill::of(facts, machine, true);
    Bill {
        price: price(facts.tariff(), machine, share),
        draw: whole.draw.zip(share.fraction).map(|(draw, fraction)| draw.times(fraction)),
        gpus: share.fraction.map(|fraction| round(f64::from(share.cards) * fraction, 3)),
        is_flexible: false,
        ..whole
    }
}
