//! Bundled facts about instance types and cards. Each CSV file names its sources.

pub mod refresh;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::format::round;

pub const HOURS_A_MONTH: f64 = 730.0;

/// An EC2 or SageMaker (`ml.`) instance type.
#[derive(Debug)]
pub struct Shape {
    pub name: String,
    pub arch: String,
    /// Of one card, or one slice.
    pub vram_mib: Option<f64>,
    pub vcpus: u32,
    pub ram_gib: f64,
    pub local_disk_gb: u64,
    pub card: String,
    /// A fraction for types that get a slice of one card.
    pub cards: f64,
    hourly_usd: BTreeMap<String, f64>,
}

#[derive(Debug)]
pub struct Card {
    /// With `max_watts`, the coefficients for energy.
    pub idle_watts: f64,
    pub max_watts: f64,
    pub bandwidth_gb_s: Option<f64>,
    /// The most that its board lets it draw.
    pub limit_watts: f64,
    highest_idle_watts: Option<f64>,
}

static SHAPES: LazyLock<BTreeMap<String, Shape>> = LazyLock::new(|| {
    let shapes = rows(PRICES_CSV).filter_map(|row| Shape::from_row(&row));
    shapes.map(|shape| (shape.name.clone(), shape)).collect()
});

static CARDS: LazyLock<BTreeMap<String, Card>> = LazyLock::new(|| {
    let card = |row: Row| {
        Some((
            row.get("model")?.to_lowercase(),
            Card {
                idle_watts: number(&row, "idle_watts")?,
                max_watts: number(&row, "max_watts")?,
                bandwidth_gb_s: number(&row, "bandwidth_gb_s"),
                limit_watts: number(&row, "limit_watts").or(number(&row, "max_watts"))?,
                highest_idle_watts: number(&row, "highest_idle_watts"),
            },
        ))
    };
    rows(include_str!("cards.csv")).filter_map(card).collect()
});

static GRIDS: LazyLock<BTreeMap<String, f64>> = LazyLock::new(|| {
    let grid = |row: Row| Some((row.get("region")?.clone(), number(&row, "kg_a_kwh")?));
    rows(include_str!("grids.csv")).filter_map(grid).collect()
});

const PRICES_CSV: &str = include_str!("prices.csv");

/// Kilograms of CO2e for each kWh drawn in `region`.
pub fn grid_kg_a_kwh(region: &str) -> Option<f64> {
    GRIDS.get(region).or_else(|| GRIDS.get("other")).copied()
}

pub fn shape(name: &str) -> Option<&'static Shape> {
    SHAPES.get(name)
}

pub fn shapes() -> impl Iterator<Item = &'static Shape> {
    SHAPES.values()
}

pub fn card(model: &str) -> Option<&'static Card> {
    CARDS.get(&model.to_lowercase())
}

/// Whether a type has a GPU, Inferentia or Trainium, by its family's name, which holds for types newer than the catalog.
pub fn is_accelerated(instance_type: &str) -> bool {
    ["g", "p", "inf", "trn", "dl"].iter().any(|family| instance_type.trim_start_matches("ml.").starts_with(family))
}

impl Card {
    /// Above this it is working, whatever its utilization says.
    pub fn working_watts(&self) -> f64 {
        match self.highest_idle_watts {
            // The idle readings are few, so this leaves room for a card that runs hotter than any of them.
            Some(idle) => idle + (self.limit_watts - idle) / 3.0,
            // No measured card idles above 57% of its limit.
            None => 0.6 * self.limit_watts,
        }
    }
}

impl Shape {
    pub fn is_ml(&self) -> bool {
        self.name.starts_with("ml.")
    }

    /// `g5`, for `g5.xlarge` and `ml.g5.xlarge` alike.
    pub fn family(&self) -> &str {
        self.name.trim_start_matches("ml.").split('.').next().unwrap_or_default()
    }

    pub fn total_vram_mib(&self) -> f64 {
        self.vram_mib.unwrap_or(0.0) * self.cards.ceil()
    }

    /// Whether `other`'s software could run on it: the same service, CPU architecture and maker of accelerator.
    pub fn can_replace(&self, other: &Self) -> bool {
        self.is_ml() == other.is_ml()
            && self.arch == other.arch
            && self.card.split(' ').next() == other.card.split(' ').next()
    }

    pub fn monthly_usd(&self, region: &str) -> Option<f64> {
        self.hourly_usd.get(region).map(|hourly| round(hourly * HOURS_A_MONTH, 2))
    }

    /// The regions in which it has a price, and so is offered.
    pub fn regions(&self) -> impl Iterator<Item = &str> {
        self.hourly_usd.keys().map(String::as_str)
    }

    fn from_row(row: &Row) -> Option<Self> {
        let regions = row.keys().filter(|column| super::region::is_well_formed(column));
        Some(Self {
            name: row.get("instance_type")?.clone(),
            arch: row.get("arch")?.clone(),
            vram_mib: number(row, "accel_mem_mib"),
            vcpus: row.get("vcpu")?.parse().ok()?,
            ram_gib: number(row, "ram_gib")?,
            local_disk_gb: row.get("local_disk_gb")?.parse().ok()?,
            card: row.get("accel_model")?.clone(),
            cards: number(row, "accel_count")?,
            hourly_usd: regions.filter_map(|region| Some((region.clone(), number(row, region)?))).collect(),
        })
    }
}

pub type Row = BTreeMap<String, String>;

pub fn rows(text: &'static str) -> impl Iterator<Item = Row> {
    csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(text.as_bytes()).into_deserialize().flatten()
}

fn number(row: &Row, column: &str) -> Option<f64> {
    row.get(column)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_row_loads() {
        let data_rows = |text: &str| text.lines().filter(|line| !line.starts_with('#')).count() - 1;
        assert_eq!(SHAPES.len(), data_rows(include_str!("prices.csv")));
        assert_eq!(GRIDS.len(), data_rows(include_str!("grids.csv")));
        assert_eq!(CARDS.len(), data_rows(include_str!("cards.csv")));
    }

    #[test]
    fn a_missing_price_is_unknown_and_not_free() {
        let monthly_usd = |name, region| shape(name).unwrap().monthly_usd(region);
        assert_eq!(monthly_usd("g5.xlarge", "us-east-1"), Some(734.38));
        assert_eq!(monthly_usd("g5.xlarge", "af-south-1"), None);
        assert_eq!(monthly_usd("p5e.48xlarge", "us-east-1"), None);
    }
}
