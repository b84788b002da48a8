//! What was measured of an instance or a variant, and the questions that advice asks of it.

use serde_json::Value;

use super::Profile;
use crate::domain::catalog::{self, Shape};
use crate::domain::finding::{Advice, AdviceCode};
use crate::domain::format::{dollars, round};
use crate::domain::prices::Tariff;
use crate::domain::series::Series;
use crate::domain::time::{Span, Time};

/// A pattern must hold in this share of the window to be called steady.
pub const STEADY: f64 = 0.8;

/// A workload over one window. Series are averages for each period, in percent, unless they say otherwise.
pub struct Workload<'a> {
    pub shape: &'static Shape,
    pub count: u32,
    pub tariff: Tariff<'a>,
    pub profile: Profile,
    pub headroom: f64,
    pub floor: f64,
    pub from: Time,
    pub length: Span,
    pub gpu_peak: f64,
    /// Of the busiest GPU.
    pub gpu: Option<Series>,
    pub cpu: Option<Series>,
    pub memory_bus: Option<Series>,
    /// The highest draw of any card in each period.
    pub watts: Option<Series>,
    /// Requests in each period. Only an endpoint has them.
    pub requests: Option<Series>,
    pub is_inference: bool,
    pub is_auto_scaled: bool,
}

impl Workload<'_> {
    pub(super) fn uses_gpu(&self) -> bool {
        self.gpu_peak >= self.floor
    }

    pub(super) fn mean(&self, series: &Option<Series>) -> Option<f64> {
        let values: Vec<f64> = series.as_ref()?.since(self.from).map(|(_, value)| value).collect();
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    }

    /// The share of the whole window in which `holds`. A period with no reading counts against it.
    pub(super) fn share(&self, series: &Option<Series>, holds: impl Fn(f64) -> bool) -> f64 {
        series.as_ref().map_or(0.0, |series| {
            series.since(self.from).filter(|(_, value)| holds(*value)).count() as f64
                * series.period.as_seconds() as f64
                / self.length.as_seconds() as f64
        })
    }

    pub(super) fn has_steady_traffic(&self) -> bool {
        self.share(&self.requests, |count| count > 0.0) >= STEADY
    }

    fn saving(&self, shape: &Shape) -> Option<f64> {
        Some(round((self.tariff.monthly_usd(self.shape)? - self.tariff.monthly_usd(shape)?) * f64::from(self.count), 2))
    }

    /// Whether it could move to `shape`, and pay less.
    pub(super) fn would_save_on(&self, shape: &Shape) -> bool {
        shape.can_replace(self.shape) && self.saving(shape) > Some(0.0)
    }

    /// The cheapest shape of this service and architecture that `suits`, and that holds `profile`.
    pub(super) fn cheapest(&self, profile: &Profile, suits: impl Fn(&Shape) -> bool) -> Option<&'static Shape> {
        let peers =
            catalog::shapes().filter(|shape| shape.is_ml() == self.shape.is_ml() && shape.arch == self.shape.arch);
        self.tariff.cheapest(peers.filter(|shape| suits(shape) && profile.outgrows(shape, self.headroom).is_none()))
    }

    pub(super) fn advise(&self, code: AdviceCode, text: String, evidence: Value, shape: Option<&Shape>) -> Advice {
        let saving = shape.and_then(|shape| self.saving(shape)).filter(|saving| *saving > 0.0);
        let money = saving.map(|saving| format!(" That would save {} a month.", dollars(saving))).unwrap_or_default();
        Advice { evidence, monthly_saving_usd: saving, ..Advice::new(code, text + &money) }
    }
}
