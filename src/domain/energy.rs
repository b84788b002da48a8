//! Energy and operational carbon, by the method and coefficients of Cloud Carbon Footprint (Thoughtworks, Apache-2.0).

use serde::{Deserialize, Serialize};

use super::catalog::{self, HOURS_A_MONTH, Shape};

/// What AWS's buildings draw for each watt of their machines.
const PUE: f64 = 1.135;
const VCPU_WATTS: (f64, f64) = (0.74, 3.5);
const RAM_WATTS_A_GB: f64 = 0.392;
pub const SSD_WATTS_A_TB: f64 = 1.2;
pub const HDD_WATTS_A_TB: f64 = 0.65;
/// The method's figure for use that was not measured.
const ASSUMED_PERCENT: f64 = 50.0;

/// A machine's mean load. `None` is what was not measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub gpu_percent: Option<f64>,
    /// Of one card.
    pub gpu_watts: Option<f64>,
    pub cpu_percent: Option<f64>,
}

/// From the surest to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EnergySource {
    /// The GPUs published their power.
    Measured,
    /// From the GPUs' use, or from the bytes stored.
    Estimated,
    /// Nothing was published, so the GPUs are taken to be half used.
    Assumed,
}

/// What a resource takes from the grid, its share of the building included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw {
    watts: f64,
    pub source: EnergySource,
}

impl Draw {
    pub const NOTHING: Self = Self { watts: 0.0, source: EnergySource::Estimated };

    /// Unknown for a card that has neither a published power nor coefficients.
    pub fn of_machine(shape: &Shape, load: Load) -> Option<Self> {
        let between = |(rest, most): (f64, f64), percent: Option<f64>| {
            rest + (most - rest) * percent.unwrap_or(ASSUMED_PERCENT).clamp(0.0, 100.0) / 100.0
        };
        let (card_watts, source) = match load.gpu_watts {
            Some(watts) => (watts, EnergySource::Measured),
            None if shape.cards == 0.0 => (0.0, EnergySource::Estimated),
            None => {
                let card = catalog::card(&shape.card)?;
                let source = if load.gpu_percent.is_some() { EnergySource::Estimated } else { EnergySource::Assumed };
                (between((card.idle_watts, card.max_watts), load.gpu_percent), source)
            }
        };
        let host_watts =
            between(VCPU_WATTS, load.cpu_percent) * f64::from(shape.vcpus) + RAM_WATTS_A_GB * shape.ram_gib;
        Some(Self { watts: (card_watts * shape.cards + host_watts) * PUE, source })
    }

    /// So many of each type, all under one load.
    pub fn of_fleet<'a>(fleet: impl IntoIterator<Item = &'a (String, u32)>, load: Load) -> Option<Self> {
        let each = |(name, count): &(String, u32)| {
            Some(Self::of_machine(catalog::shape(name)?, load)?.times(f64::from(*count)))
        };
        fleet.into_iter().filter(|(_, count)| *count > 0).map(each).collect::<Option<_>>().map(Self::sum)
    }

    pub fn sum(all: Vec<Self>) -> Self {
        let add = |a: Self, b: Self| Self { watts: a.watts + b.watts, source: a.source.max(b.source) };
        all.into_iter().reduce(add).unwrap_or(Self::NOTHING)
    }

    pub fn times(self, factor: f64) -> Self {
        Self { watts: self.watts * factor, ..self }
    }

    pub fn of_disks(watts: f64) -> Self {
        Self { watts: watts * PUE, source: EnergySource::Estimated }
    }

    pub fn kwh(self, hours: f64) -> f64 {
        self.watts * hours / 1000.0
    }

    pub fn monthly_kwh(self) -> f64 {
        self.kwh(HOURS_A_MONTH)
    }
}

pub fn co2e_kg(kwh: f64, region: &str) -> Option<f64> {
    Some(kwh * catalog::grid_kg_a_kwh(region)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::format::round;

    fn drawn(name: &str, load: Load) -> Option<(f64, EnergySource)> {
        Draw::of_machine(catalog::shape(name).unwrap(), load).map(|draw| (round(draw.watts, 2), draw.source))
    }

    #[test]
    fn power_outranks_use_and_use_outranks_an_assumption() {
        // The host of a g5.xlarge at rest: 4 x 0.74 W + 16 x 0.392 W = 9.232 W.
        let quiet_host = Load { cpu_percent: Some(0.0), ..Load::default() };
        let in_full_use = Load { gpu_percent: Some(100.0), ..quiet_host };
        assert_eq!(drawn("g5.xlarge", quiet_host), Some((107.52, EnergySource::Assumed)));
        assert_eq!(drawn("g5.xlarge", in_full_use), Some((184.13, EnergySource::Estimated)));
        let measured = Load { gpu_watts: Some(26.0), ..in_full_use };
        assert_eq!(drawn("g5.xlarge", measured), Some((39.99, EnergySource::Measured)));
    }

    #[test]
    fn a_card_without_coefficients_is_unknown_and_not_free() {
        assert_eq!(drawn("inf2.xlarge", Load { gpu_percent: Some(10.0), ..Load::default() }), None);
    }
}
