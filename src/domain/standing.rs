//! What a finding means for the bill.

use super::finding::{Finding, HoldCode, Verdict};
use super::policy::Condition;

/// What a finding means for the bill, most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Standing {
    /// By the very sweep that found it.
    Reclaimed,
    Reclaimable,
    Held,
    Unmonitored,
    Other,
    /// Flagged, and left alone by an earlier rule.
    Exempt,
    Unknown,
    Clear,
}

impl Standing {
    pub fn of(finding: &Finding) -> Self {
        match finding.verdict {
            _ if finding.when == Condition::Billing => Self::Other,
            _ if finding.is_acted_on() => Self::Reclaimed,
            Verdict::Flagged if finding.exempt_by.is_some() => Self::Exempt,
            // A pause changes no measure of waste.
            Verdict::Flagged if finding.guards.iter().all(|guard| guard.code == HoldCode::Paused) => Self::Reclaimable,
            Verdict::Flagged => Self::Held,
            Verdict::Unknown if finding.unmonitored => Self::Unmonitored,
            Verdict::Unknown => Self::Unknown,
            Verdict::Clear => Self::Clear,
        }
    }
}

/// The dollars a month that a finding is about: what acting would save, or else what the resource costs.
pub fn stake(finding: &Finding) -> Option<f64> {
    match Standing::of(finding) {
        Standing::Reclaimed | Standing::Reclaimable => finding.monthly_saving_usd,
        // Reserved capacity saves nothing when stopped, but is wasted all the same.
        Standing::Held | Standing::Exempt => {
            finding.monthly_saving_usd.filter(|saving| *saving > 0.0).or(finding.monthly_cost_usd)
        }
        _ => finding.monthly_cost_usd,
    }
}

/// The part of a resource's energy and carbon that goes with its [`stake`]: as large a part as of its dollars.
pub fn share_at_stake(finding: &Finding) -> f64 {
    match (stake(finding), finding.monthly_cost_usd) {
        (Some(stake), Some(cost)) if cost > 0.0 => (stake / cost).clamp(0.0, 1.0),
        _ if finding.change.is_some() => 0.0,
        _ => 1.0,
    }
}
