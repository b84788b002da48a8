//! Sizing before anything is launched: from a model's size, or from a job's measured hours.

use serde::Serialize;

use crate::domain::catalog::{self, HOURS_A_MONTH, Shape};
use crate::domain::format::round;

const MIB: f64 = 1_048_576.0;
/// For activations, the key-value cache and the framework itself.
const OVERHEAD: f64 = 1.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Purpose {
    Training,
    Inference,
}

#[derive(Debug, Serialize)]
pub struct Choice {
    #[serde(rename = "type")]
    pub name: &'static str,
    pub gpus: f64,
    pub card: &'static str,
    pub vram_gib: f64,
    /// Whether the need must be split across its cards.
    pub needs_sharding: bool,
    pub hourly_usd: Option<f64>,
    pub hours: Option<f64>,
    pub job_usd: Option<f64>,
}

/// A rough need in bytes.
///
/// Full training with Adam keeps 16 bytes a parameter: weights, gradients, a 32-bit copy and two moments. At 8 or 4
/// bits the weights are frozen and adapters are trained, which is taken as half a byte more.
pub fn vram_bytes(parameters: f64, purpose: Purpose, bits: u8) -> f64 {
    let weights = f64::from(bits) / 8.0;
    let each = match purpose {
        Purpose::Inference => weights,
        Purpose::Training if bits >= 16 => 16.0,
        Purpose::Training => weights + 0.5,
    };
    parameters * each * OVERHEAD
}

/// The priced NVIDIA types that hold `bytes`: those that do so on one card first, and then by price.
pub fn by_vram(bytes: f64, region: &str) -> Vec<Choice> {
    let fitting = catalog::shapes()
        .filter(|shape| !shape.is_ml() && shape.card.starts_with("NVIDIA") && shape.total_vram_mib() * MIB >= bytes);
    let mut choices: Vec<Choice> =
        fitting.map(|shape| choice(shape, region, bytes, None)).filter(|choice| choice.hourly_usd.is_some()).collect();
    let price = |choice: &Choice| choice.hourly_usd.unwrap_or(0.0);
    choices.sort_by(|a, b| a.needs_sharding.cmp(&b.needs_sharding).then(price(a).total_cmp(&price(b))));
    choices
}

/// The timed types that hold `bytes`, by the whole job's cost. One with no known price comes last.
pub fn by_job_cost(timings: &[(&'static Shape, f64)], bytes: f64, region: &str) -> Vec<Choice> {
    let fitting = timings.iter().filter(|(shape, _)| shape.total_vram_mib() * MIB >= bytes);
    let mut choices: Vec<Choice> = fitting.map(|(shape, hours)| choice(shape, region, bytes, Some(*hours))).collect();
    choices.sort_by(|a, b| a.job_usd.unwrap_or(f64::MAX).total_cmp(&b.job_usd.unwrap_or(f64::MAX)));
    choices
}

fn choice(shape: &'static Shape, region: &str, bytes: f64, hours: Option<f64>) -> Choice {
    let hourly_usd = shape.monthly_usd(region).map(|monthly| round(monthly / HOURS_A_MONTH, 4));
    Choice {
        name: &shape.name,
        gpus: shape.cards,
        card: &shape.card,
        vram_gib: round(shape.total_vram_mib() / 1024.0, 1),
        needs_sharding: shape.vram_mib.unwrap_or(0.0) * MIB < bytes,
        hourly_usd,
        hours,
        job_usd: hourly_usd.zip(hours).map(|(price, hours)| round(price * hours, 2)),
    }
}
