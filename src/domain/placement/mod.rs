//! Where and when flexible work would cost less, or emit less.

mod cells;
mod grid_file;
mod hours;
mod rows;

use serde_json::json;

pub use self::grid_file::LARGEST_FILE;
pub use self::hours::GridHours;
use super::catalog;
use super::finding::{Advice, AdviceCode, Finding};
use super::format::{dollars, round};
use super::policy::Attribution;
use super::tags::Tags;

const FLEXIBLE_USES: [&str; 4] = ["training", "batch", "experiment", "research"];
/// Moving data has its own price, so a smaller gain gets no advice.
const WORTH_A_MOVE: f64 = 0.05;

/// The owner's tag decides. Without it, the use-case does.
pub fn is_flexible(tags: &Tags, attribution: &Attribution) -> bool {
    tags.flexible().unwrap_or_else(|| {
        let use_case = tags.first_of(&attribution.use_case).unwrap_or_default().to_lowercase();
        FLEXIBLE_USES.iter().any(|word| use_case.contains(word))
    })
}

/// The cheapest and the lowest-carbon region that offer the type, each with what it does to both figures.
///
/// Regions are compared by the catalog's list prices, whose ratio is then applied to what the resource really costs.
pub fn better_regions(finding: &Finding, instance_type: &str) -> Vec<Advice> {
    let Some(shape) = catalog::shape(instance_type) else { return Vec::new() };
    let here = finding.region.as_str();
    // The catalog's regions are all in the main partition, and nothing moves between partitions.
    if super::region::partition(here) != "aws" {
        return Vec::new();
    }
    let price_share = |region: &str| Some(shape.monthly_usd(region)? / shape.monthly_usd(here)?);
    let carbon_share = |region: &str| Some(catalog::grid_kg_a_kwh(region)? / catalog::grid_kg_a_kwh(here)?);
    let advise = |code, quality: &str, share: &dyn Fn(&str) -> Option<f64>| {
        let shares = shape.regions().filter_map(|region| Some((region, share(region)?)));
        let (region, _) = shares.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, share)| *share < 1.0 - WORTH_A_MOVE)?;
        let less = |whole: Option<f64>, share: Option<f64>| Some(round(whole? * (1.0 - share?), 2));
        let usd = less(finding.monthly_cost_usd, price_share(region));
        let kg = less(finding.monthly_co2e_kg, carbon_share(region));
        let direction = |saved: f64| if saved < 0.0 { "more" } else { "less" };
        let differences = [
            usd.map(|usd| format!("{} {}", dollars(usd.abs()), direction(usd))),
            kg.map(|kg| format!("{:.0} kg CO2e {}", kg.abs(), direction(kg))),
        ];
        let differences = differences.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        let by = if differences.is_empty() { String::new() } else { format!(": {differences} a month") };
        Some(Advice {
            evidence: json!({ "region": region, "monthly_saving_usd": usd, "monthly_saving_co2e_kg": kg }),
            monthly_saving_usd: usd.filter(|usd| *usd > 0.0),
            ..Advice::new(code, format!("{region} is the {quality} region for {instance_type}{by}."))
        })
    };
    [
        advise(AdviceCode::CheaperRegion, "cheapest", &price_share),
        advise(AdviceCode::LowerCarbonRegion, "cleanest", &carbon_share),
    ]
    .into_iter()
    .flatten()
    .collect()
}
