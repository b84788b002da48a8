//! Sums up a run in one finding, since messages tell of runs and never of single checkpoints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::finding::{Finding, Outcome, Verdict};
use crate::domain::format::{bytes, count, dollars, round, sample};
use crate::domain::standing::Standing;
use crate::domain::time::Time;

/// The evidence of a checkpoint's finding.
#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    pub step: Option<u64>,
    pub objects: u64,
    pub bytes: u64,
    pub newest_object_at: Time,
    pub storage_classes: BTreeMap<String, Stored>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    pub bytes: u64,
    pub monthly_usd: Option<f64>,
}

/// One finding that speaks for several checkpoints of a run: what goes, and what stays and why.
pub fn of_run(members: &[&Finding]) -> Option<Finding> {
    let lead = members.iter().min_by_key(|finding| (Standing::of(finding), finding.outcome != Outcome::Failed))?;
    let (mut going, mut staying): (Vec<&Finding>, Vec<&Finding>) = members
        .iter()
        .partition(|finding| finding.verdict == Verdict::Flagged && Standing::of(finding) == Standing::of(lead));
    for group in [&mut going, &mut staying] {
        group.sort_by_cached_key(|finding| finding.evidence.read::<Contents>().and_then(|contents| contents.step));
    }
    let names = |group: &[&Finding]| sample(group.iter().filter_map(|finding| finding.name.as_ref()));
    let mut sentences = Vec::new();
    if !going.is_empty() {
        sentences.push(format!("{} stale ({}): {}", count(going.len(), "checkpoint"), by_class(&going), names(&going)));
    }
    let mut reasons: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
    for finding in staying {
        reasons.entry(finding.guards.first().map_or(&finding.reason, |guard| &guard.detail)).or_default().push(finding);
    }
    sentences.extend(reasons.iter().map(|(reason, group)| format!("keeps {} ({reason})", names(group))));

    let counted = if going.is_empty() { members } else { &going };
    let sum = |figure: fn(&Finding) -> Option<f64>| {
        counted.iter().map(|finding| figure(finding)).sum::<Option<f64>>().map(|sum| round(sum, 2))
    };
    Some(Finding {
        id: lead.run.clone()?,
        name: None,
        reason: sentences.join("; "),
        note: lead.note.clone().filter(|_| lead.outcome != Outcome::Done),
        monthly_cost_usd: sum(|finding| finding.monthly_cost_usd),
        monthly_saving_usd: sum(|finding| finding.monthly_saving_usd),
        monthly_kwh: sum(|finding| finding.monthly_kwh),
        monthly_co2e_kg: sum(|finding| finding.monthly_co2e_kg),
        ..(*lead).clone()
    })
}

fn by_class(findings: &[&Finding]) -> String {
    let mut classes: BTreeMap<String, (f64, Option<f64>)> = BTreeMap::new();
    let contents = findings.iter().filter_map(|finding| finding.evidence.read::<Contents>());
    for (class, stored) in contents.flat_map(|contents| contents.storage_classes) {
        let (size, cost) = classes.entry(class).or_insert((0.0, Some(0.0)));
        *size += stored.bytes as f64;
        *cost = cost.zip(stored.monthly_usd).map(|(sum, more)| sum + more);
    }
    let describe = |(class, (size, cost)): (String, (f64, Option<f64>))| {
        format!("{} {class}{}", bytes(size), cost.map(|cost| format!(" at {}", dollars(cost))).unwrap_or_default())
    };
    classes.into_iter().map(describe).collect::<Vec<_>>().join(", ")
}
