//! A grid's carbon intensity by the hour of the day.

use std::collections::BTreeMap;

use serde_json::json;

use crate::domain::finding::{Advice, AdviceCode, Finding};
use crate::domain::format::round;

const STRETCH_HOURS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct GridHours {
    /// Mean grams of CO2e a kWh. `None` is the key of readings that name no region, which stand for all.
    pub(super) by_region: BTreeMap<Option<String>, [f64; 24]>,
    /// Otherwise the hours are in whatever zone the file was written in.
    pub(super) is_utc: bool,
}

impl GridHours {
    /// The cleanest few hours in a row, for a finding whose work could move to them.
    pub fn advice(&self, finding: &Finding) -> Option<Advice> {
        let day = self.by_region.get(&Some(finding.region.clone())).or_else(|| self.by_region.get(&None));
        let day = day.filter(|_| finding.flexible)?;
        let mean_from =
            |start: usize| day.iter().cycle().skip(start).take(STRETCH_HOURS).sum::<f64>() / STRETCH_HOURS as f64;
        let start = (0..24).min_by(|a, b| mean_from(*a).total_cmp(&mean_from(*b)))?;
        let (cleanest, mean, end) = (mean_from(start), day.iter().sum::<f64>() / 24.0, (start + STRETCH_HOURS) % 24);
        let percent_less = Some((1.0 - cleanest / mean) * 100.0).filter(|percent| *percent >= 1.0)?;
        let zone = if self.is_utc { "UTC" } else { "in the grid file's time zone" };
        let text = format!(
            "The grid is cleanest from {start:02}:00 to {end:02}:00 {zone}: {cleanest:.0} g CO2e a kWh, {percent_less:.0}% under the day's mean."
        );
        let evidence = json!({
            "from_hour": start,
            "to_hour": end,
            "utc": self.is_utc,
            "g_per_kwh": round(cleanest, 1),
            "mean_g_per_kwh": round(mean, 1),
        });
        Some(Advice { evidence, ..Advice::new(AdviceCode::CleanestHours, text) })
    }
}
