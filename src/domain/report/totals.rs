//! What findings mean for the bill, and their sums.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::finding::{Finding, HoldCode, Outcome};
use crate::domain::format::{dollars, round};
use crate::domain::kind::Kind;
use crate::domain::policy::Condition;
use crate::domain::standing::{Standing, share_at_stake, stake};

/// Each resource counts once, however many rules select it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// What this sweep reclaimed is in it, as in the other `reclaimable` figures.
    pub reclaimable_monthly_usd: f64,
    pub held_monthly_usd: f64,
    pub unmonitored_monthly_usd: f64,
    /// The part of the unmonitored dollars whose GPU power suggests that nothing runs.
    pub likely_idle_monthly_usd: f64,
    /// Notebooks, Studio apps, HyperPod clusters and unused reservations.
    pub other_monthly_usd: f64,
    /// The part of the held dollars that only the local-disk guard holds.
    pub local_disk_monthly_usd: f64,
    pub resources: usize,
    pub reclaimable: usize,
    pub held: usize,
    pub unmonitored: usize,
    pub likely_idle: usize,
    pub other: usize,
    /// Unknown for another reason than a lack of metrics.
    pub unknown: usize,
    pub clear: usize,
    /// Resources that the dollars leave out, because their price is unknown.
    pub unpriced: usize,
    /// What all of them cost, those in use included.
    pub spend_monthly_usd: f64,
    pub monthly_kwh: f64,
    pub monthly_co2e_kg: f64,
    pub reclaimable_monthly_kwh: f64,
    pub reclaimable_monthly_co2e_kg: f64,
    pub held_monthly_kwh: f64,
    pub held_monthly_co2e_kg: f64,
    pub unmonitored_monthly_kwh: f64,
    pub unmonitored_monthly_co2e_kg: f64,
    /// Resources that the energy and carbon leave out, because their power is unknown.
    pub unmetered: usize,
    pub gpus: f64,
    /// Those whose use is known.
    pub measured_gpus: f64,
    /// Their mean.
    pub gpu_use_percent: Option<f64>,
    pub reclaimed_monthly_usd: f64,
    pub reclaimed: usize,
    pub exempt_monthly_usd: f64,
    pub exempt: usize,
    /// The most of the reclaimable dollars that may free a commitment, and not be cash.
    pub commitment_monthly_usd: f64,
}

/// What tells one resource from every other.
pub fn address(finding: &Finding) -> (&str, &str, Kind, &str) {
    (&finding.account, &finding.region, finding.resource, &finding.id)
}

/// For each resource, the finding that says most about it.
pub fn leading<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<&'a Finding> {
    // Another rule speaks of all its time, and an `off-hours` rule only of its nights.
    let rank = |finding: &Finding| {
        let is_nightly = finding.when == Condition::OffHours;
        (
            Standing::of(finding),
            is_nightly,
            !finding.is_likely_idle(),
            finding.outcome == Outcome::None,
            !finding.action.reclaims(),
        )
    };
    let mut leading: BTreeMap<_, &Finding> = BTreeMap::new();
    for finding in findings {
        let best = leading.entry(address(finding)).or_insert(finding);
        if rank(finding) < rank(best) {
            *best = finding;
        }
    }
    leading.into_values().collect()
}

impl Totals {
    /// Words to follow those on the unmonitored dollars.
    pub fn likely_idle_in_words(&self) -> String {
        let words = || format!("; {} of it is likely idle", dollars(self.likely_idle_monthly_usd));
        (self.likely_idle > 0).then(words).unwrap_or_default()
    }

    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut totals = Self::default();
        leading(findings).into_iter().for_each(|finding| totals.add(finding));
        totals.rounded()
    }

    /// Counts one resource, by its leading finding.
    pub(super) fn add(&mut self, finding: &Finding) {
        let (standing, dollars) = (Standing::of(finding), stake(finding));
        let (kwh, kg) = (finding.monthly_kwh.unwrap_or(0.0), finding.monthly_co2e_kg.unwrap_or(0.0));
        self.resources += 1;
        self.unpriced += usize::from(dollars.is_none() && standing < Standing::Unknown);
        self.unmetered += usize::from(finding.monthly_kwh.is_none());
        self.spend_monthly_usd += finding.monthly_cost_usd.unwrap_or(0.0);
        self.monthly_kwh += kwh;
        self.monthly_co2e_kg += kg;
        self.add_gpus(finding.gpus.unwrap_or(0.0), finding.gpu_use_percent);

        let (dollars, share) = (dollars.unwrap_or(0.0), share_at_stake(finding));
        match standing {
            Standing::Exempt => {
                self.exempt += 1;
                self.exempt_monthly_usd += dollars;
            }
            Standing::Reclaimed | Standing::Reclaimable => {
                if standing == Standing::Reclaimed {
                    self.reclaimed += 1;
                    self.reclaimed_monthly_usd += dollars;
                }
                self.commitment_monthly_usd += dollars * finding.commitment_share.unwrap_or(0.0);
                self.reclaimable += 1;
                self.reclaimable_monthly_usd += dollars;
                self.reclaimable_monthly_kwh += kwh * share;
                self.reclaimable_monthly_co2e_kg += kg * share;
            }
            Standing::Held => {
                self.held += 1;
                self.held_monthly_usd += dollars;
                self.held_monthly_kwh += kwh * share;
                self.held_monthly_co2e_kg += kg * share;
                if finding.guards.iter().all(|guard| matches!(guard.code, HoldCode::LocalDisk | HoldCode::Paused)) {
                    self.local_disk_monthly_usd += dollars;
                }
            }
            Standing::Unmonitored => {
                self.unmonitored += 1;
                self.unmonitored_monthly_usd += dollars;
                self.unmonitored_monthly_kwh += kwh;
                self.unmonitored_monthly_co2e_kg += kg;
                if finding.is_likely_idle() {
                    self.likely_idle += 1;
                    self.likely_idle_monthly_usd += dollars;
                }
            }
            Standing::Other => {
                self.other += 1;
                self.other_monthly_usd += dollars;
            }
            Standing::Unknown => self.unknown += 1,
            Standing::Clear => self.clear += 1,
        }
    }

    fn add_gpus(&mut self, gpus: f64, use_percent: Option<f64>) {
        self.gpus += gpus;
        if let Some(percent) = use_percent.filter(|_| gpus > 0.0) {
            let used = self.gpu_use_percent.unwrap_or(0.0) * self.measured_gpus + percent * gpus;
            self.measured_gpus += gpus;
            self.gpu_use_percent = Some(used / self.measured_gpus);
        }
    }

    /// Only once all is added: a checkpoint can cost a fraction of a cent.
    pub(super) fn rounded(mut self) -> Self {
        let dollars = [
            &mut self.reclaimable_monthly_usd,
            &mut self.held_monthly_usd,
            &mut self.unmonitored_monthly_usd,
            &mut self.likely_idle_monthly_usd,
            &mut self.other_monthly_usd,
            &mut self.local_disk_monthly_usd,
            &mut self.spend_monthly_usd,
            &mut self.reclaimed_monthly_usd,
            &mut self.exempt_monthly_usd,
            &mut self.commitment_monthly_usd,
        ];
        let energy = [
            &mut self.monthly_kwh,
            &mut self.monthly_co2e_kg,
            &mut self.reclaimable_monthly_kwh,
            &mut self.reclaimable_monthly_co2e_kg,
            &mut self.held_monthly_kwh,
            &mut self.held_monthly_co2e_kg,
            &mut self.unmonitored_monthly_kwh,
            &mut self.unmonitored_monthly_co2e_kg,
        ];
        for figure in dollars.into_iter().chain(energy).chain(&mut self.gpu_use_percent) {
            *figure = round(*figure, 2);
        }
        self
    }
}
