//! What things cost: AWS's own price where it was fetched, and otherwise the bundled one, less the policy's discount.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::billed::Rate;
use super::catalog::{self, HOURS_A_MONTH, Shape};
use super::format::round;

/// The region that the bundled prices of storage are for.
const STORAGE_REGION: &str = "us-east-1";

/// Something that the Price List has a price for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Product {
    /// An hour of an EC2 type, or of an `ml.` type that hosts an endpoint.
    Compute(String),
    /// An hour of an EC2 type with a licence, or on dedicated hardware.
    Instance { name: String, licence: Option<String>, tenancy: Tenancy },
    /// An hour of an `ml.` type in a training job.
    Training(String),
    /// A GiB of an EBS type for a month.
    Volume(String),
    /// A GiB of S3 Standard for a month.
    StandardObjects,
}

/// An hour, by zone and then by type.
pub type SpotPrices = BTreeMap<String, BTreeMap<String, f64>>;

/// The prices that AWS gave for one region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LivePrices {
    /// By [`Product::key`].
    pub listed: BTreeMap<String, f64>,
    pub spot: SpotPrices,
    /// By EC2 type, for Linux on shared hardware.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub billed: BTreeMap<String, Rate>,
}

/// From the surest to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum PriceSource {
    Billed,
    PriceList,
    Spot,
    Catalog,
    /// The price of something else: another place, licence or use of the type, or on-demand for spot.
    Estimate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub monthly_usd: f64,
    pub source: PriceSource,
}

/// Prices in one region.
#[derive(Clone, Copy)]
pub struct Tariff<'a> {
    pub region: &'a str,
    pub live: &'a LivePrices,
    /// Percent.
    pub discount: f64,
    /// Whether the bill's own rates come first.
    pub is_billed: bool,
}

impl Product {
    pub fn key(&self) -> String {
        match self {
            Self::Compute(name) => name.clone(),
            Self::Instance { name, licence, tenancy } => {
                format!("{name}:{}:{}", <&str>::from(tenancy), licence.as_deref().unwrap_or_default())
            }
            Self::Training(name) => format!("training:{name}"),
            Self::Volume(name) => format!("volume:{name}"),
            Self::StandardObjects => "objects:STANDARD".to_owned(),
        }
    }
}

impl Price {
    /// The sum is unknown if any one price is, and is as sure as the least sure.
    pub fn sum(prices: impl IntoIterator<Item = Option<Self>>, places: i32) -> Option<Self> {
        let prices: Vec<Self> = prices.into_iter().collect::<Option<_>>()?;
        Some(Self {
            monthly_usd: round(prices.iter().map(|price| price.monthly_usd).sum(), places),
            source: prices.iter().map(|price| price.source).max().unwrap_or(PriceSource::Catalog),
        })
    }

    pub fn times(self, factor: f64) -> Self {
        Self { monthly_usd: self.monthly_usd * factor, ..self }
    }

    pub fn as_estimate(self) -> Self {
        Self { source: PriceSource::Estimate, ..self }
    }
}

impl<'a> Tariff<'a> {
    /// The bundled list prices alone.
    pub fn bundled(region: &'a str) -> Self {
        static NONE: LivePrices =
            LivePrices { listed: BTreeMap::new(), spot: BTreeMap::new(), billed: BTreeMap::new() };
        Self { region, live: &NONE, discount: 0.0, is_billed: false }
    }

    /// One machine of this type, on demand.
    pub fn machine(self, name: &str) -> Option<Price> {
        let live = self.live.listed.get(name).map(|hourly| (hourly * HOURS_A_MONTH, PriceSource::PriceList));
        let bundled = || Some((catalog::shape(name)?.monthly_usd(self.region)?, PriceSource::Catalog));
        live.or_else(bundled).map(|(list, source)| self.discounted(list, source, 2))
    }

    pub fn monthly_usd(self, shape: &Shape) -> Option<f64> {
        self.machine(&shape.name).map(|price| price.monthly_usd)
    }

    /// The cheapest of `shapes` that has a price.
    pub fn cheapest(self, shapes: impl Iterator<Item = &'static Shape>) -> Option<&'static Shape> {
        let priced = shapes.filter_map(|shape| Some((shape, self.monthly_usd(shape)?)));
        priced.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(shape, _)| shape)
    }

    /// So many of each type.
    pub fn fleet<'f>(self, fleet: impl IntoIterator<Item = &'f (String, u32)>) -> Option<Price> {
        let running = fleet.into_iter().filter(|(_, count)| *count > 0);
        Price::sum(running.map(|(name, count)| Some(self.machine(name)?.times(f64::from(*count)))), 2)
    }

    /// One machine of a training job. The catalog knows only what the type costs for hosting.
    pub fn training(self, name: &str) -> Option<Price> {
        let live = self.listed(&Product::Training(name.to_owned()));
        live.map(|hourly| self.discounted(hourly * HOURS_A_MONTH, PriceSource::PriceList, 2))
            .or_else(|| self.machine(name).map(Price::as_estimate))
    }

    /// A region's own zones add one letter to its name. Local and Wavelength Zones add more, and have their own prices.
    pub fn is_edge_zone(self, zone: &str) -> bool {
        zone.strip_prefix(self.region).is_some_and(|rest| rest.len() > 1)
    }

    pub fn listed(self, product: &Product) -> Option<f64> {
        self.live.listed.get(&product.key()).copied()
    }

    pub fn storage_source(self, live: Option<f64>) -> PriceSource {
        match live {
            Some(_) => PriceSource::PriceList,
            None if self.region == STORAGE_REGION => PriceSource::Catalog,
            None => PriceSource::Estimate,
        }
    }

    pub fn discounted(self, list_usd: f64, source: PriceSource, places: i32) -> Price {
        Price { monthly_usd: round(list_usd * (1.0 - self.discount / 100.0), places), source }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
pub enum Tenancy {
    #[default]
    Shared,
    Dedicated,
    Host,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::kinds::instance::data::Instance;

    fn priced(monthly_usd: f64, source: PriceSource) -> Option<Price> {
        Some(Price { monthly_usd, source })
    }

    #[test]
    fn a_live_price_outranks_the_catalog_and_both_are_discounted() {
        let live = LivePrices { listed: [("g5.xlarge".to_owned(), 2.0)].into(), ..LivePrices::default() };
        let tariff = Tariff { region: "us-east-1", live: &live, discount: 10.0, is_billed: false };
        assert_eq!(tariff.machine("g5.xlarge"), priced(1314.0, PriceSource::PriceList));
        assert_eq!(tariff.machine("g4dn.xlarge"), priced(345.58, PriceSource::Catalog));
        let fleet = [("g5.xlarge".to_owned(), 2), ("g4dn.xlarge".to_owned(), 1)];
        assert_eq!(tariff.fleet(&fleet), priced(2973.58, PriceSource::Catalog));
        assert_eq!(tariff.fleet(&[("g5.xlarge".to_owned(), 1), ("g99.large".to_owned(), 1)]), None);
    }

    #[test]
    fn spot_takes_its_zones_price_with_no_discount() {
        let spot = [("us-east-1a".to_owned(), [("g5.xlarge".to_owned(), 0.5)].into())].into();
        let live = LivePrices { spot, ..LivePrices::default() };
        let tariff = Tariff { region: "us-east-1", live: &live, discount: 50.0, is_billed: false };
        let mut instance = Instance::idle("i-1", "g5.xlarge");
        instance.setup.spot = true;
        assert_eq!(tariff.instance(&instance), priced(365.0, PriceSource::Spot));
        instance.setup.zone = "us-east-1b".to_owned();
        assert_eq!(tariff.instance(&instance), priced(367.19, PriceSource::Estimate));
    }
}
