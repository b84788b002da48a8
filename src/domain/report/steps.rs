//! The most valuable things for a person to do next. A resource counts towards one step, so their dollars add up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Findings, address, leading};
use crate::domain::finding::{AdviceCode, Finding, HoldCode, Outcome};
use crate::domain::format::round;
use crate::domain::standing::{Standing, stake};

const MOST_STEPS: usize = 10;
const MOST_NAMED: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextStep {
    pub text: String,
    pub monthly_usd: f64,
    /// Whether that is only the most that it could save, as for what cannot yet be judged.
    pub is_upper_bound: bool,
    pub resources: usize,
    /// The first few, as a report labels them.
    pub examples: Vec<String>,
}

/// What one finding calls for.
pub struct Call {
    pub text: String,
    monthly_usd: f64,
    is_upper_bound: bool,
}

pub(super) fn most_valuable(findings: &Findings) -> Vec<NextStep> {
    let mut steps: BTreeMap<String, NextStep> = BTreeMap::new();
    for batch in findings.batches() {
        for (finding, Call { text, monthly_usd, is_upper_bound }) in calls(&batch) {
            let new =
                NextStep { text: text.clone(), monthly_usd: 0.0, is_upper_bound, resources: 0, examples: Vec::new() };
            let (step, label) =
                (steps.entry(text).or_insert(new), finding.run.clone().unwrap_or_else(|| finding.label()));
            step.monthly_usd += monthly_usd;
            step.resources += 1;
            if step.examples.len() < MOST_NAMED && !step.examples.contains(&label) {
                step.examples.push(label);
            }
        }
    }
    let mut steps =
        Vec::from_iter(steps.into_values().map(|step| NextStep { monthly_usd: round(step.monthly_usd, 2), ..step }));
    steps.retain(|step| step.monthly_usd > 0.0);
    steps.sort_by(|a, b| b.monthly_usd.total_cmp(&a.monthly_usd));
    steps.truncate(MOST_STEPS);
    steps
}

/// For each resource that calls for anything, its leading finding and the most valuable call of any rule's.
pub fn calls(batch: &[Finding]) -> Vec<(&Finding, Call)> {
    let mut advised: BTreeMap<_, Vec<Call>> = BTreeMap::new();
    for finding in batch {
        for advice in finding.advice.iter().filter(|advice| advice.code != AdviceCode::MonitorGpus) {
            let is_upper_bound = advice.monthly_saving_usd.is_none();
            let unmeasured = finding.monthly_cost_usd.filter(|_| Standing::of(finding) == Standing::Other);
            let Some(monthly_usd) = advice.monthly_saving_usd.or(unmeasured) else { continue };
            advised.entry(address(finding)).or_default().push(Call {
                text: advice.text.clone(),
                monthly_usd,
                is_upper_bound,
            });
        }
    }
    let best = |finding| {
        let advice = advised.remove(&address(finding)).filter(|_| Standing::of(finding) != Standing::Reclaimed);
        let all = advice.into_iter().flatten().chain(own_call(finding));
        all.max_by(|a, b| a.monthly_usd.total_cmp(&b.monthly_usd)).map(|call| (finding, call))
    };
    leading(batch).into_iter().filter_map(best).collect()
}

/// Nothing, where gpusweep goes on by itself or someone has asked it not to.
fn own_call(finding: &Finding) -> Option<Call> {
    let Finding { rule, guards, .. } = finding;
    let standing = Standing::of(finding);
    let text = match standing {
        Standing::Reclaimable if finding.outcome == Outcome::Held => "End the pause, with gpusweep resume.".to_owned(),
        Standing::Reclaimable if finding.outcome == Outcome::Planned && finding.action.reclaims() => {
            format!("Let the rule `{rule}` act: sweep with --apply, and without dry_run.")
        }
        Standing::Reclaimable if !finding.action.reclaims() => {
            format!("Give the rule `{rule}` an action that reclaims what it finds.")
        }
        Standing::Held if guards.iter().all(|guard| can_be_mended(guard.code)) => {
            let guard = guards.iter().find(|guard| guard.code != HoldCode::Paused)?;
            format!("Release the {} guard: {}.", guard.code, guard.lever)
        }
        Standing::Unmonitored => "Publish GPU metrics, so that these can be judged: see docs/metrics.md.".to_owned(),
        _ => return None,
    };
    Some(Call { text, monthly_usd: stake(finding)?, is_upper_bound: standing == Standing::Unmonitored })
}

/// The others show work or an owner's wish, or pass by themselves.
fn can_be_mended(code: HoldCode) -> bool {
    use HoldCode::{BeforeStop, BusyGpu, BusyHost, BusyPeer, GpuMemory, NewlyUnattached, Protected};
    use HoldCode::{RecentlyRestored, ScheduledJob, Snoozed, StopProtection, TerminalInput, Uninspected};
    let of_work = [BeforeStop, BusyGpu, BusyHost, BusyPeer, GpuMemory, ScheduledJob, TerminalInput];
    let of_owners = [Protected, RecentlyRestored, Snoozed, StopProtection];
    ![&of_work[..], &of_owners, &[NewlyUnattached, Uninspected]].concat().contains(&code)
}
