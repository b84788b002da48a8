//! How much of the GPU spend each source of metrics covers, and what the rest lacks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Check, Verdict};
use crate::domain::finding::{self, AdviceCode, Finding};
use crate::domain::format::{dollars, round, sample};
use crate::domain::kinds::{RuleKey, definition, is_unrequested, spelling};
use crate::domain::policy::metrics::{MetricSources, OwnName};
use crate::domain::report::Report;

/// Percent of GPU dollars.
const WELL_COVERED: f64 = 90.0;
const MONITOR: &str = "tag each gpusweep-agent=true and set the stack's InstallAgent (docs/agent.md), or name the metrics \
                       that you have in the policy (docs/metrics.md)";

#[derive(Debug, Serialize)]
pub struct Coverage {
    /// The largest share first.
    pub sources: Vec<Share>,
    /// The dearest first.
    pub uncovered: Vec<Uncovered>,
}

#[derive(Debug, Serialize)]
pub struct Share {
    pub source: String,
    pub monthly_usd: f64,
    pub percent: f64,
}

#[derive(Debug, Serialize)]
pub struct Uncovered {
    pub id: String,
    pub label: String,
    pub account: String,
    pub region: String,
    pub monthly_usd: Option<f64>,
    pub reason: String,
    pub fix: String,
    /// The line that `fix` ends with, if it is one to paste.
    pub paste: Option<String>,
}

pub fn check(report: &Report, configured: &MetricSources) -> Check {
    let uses_metrics = |finding: &&Finding| {
        definition(finding.resource).takes(finding.when, RuleKey::Floor)
            && !is_unrequested(finding)
            && finding.monthly_cost_usd != Some(0.0)
    };
    let mut resources: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for finding in report.findings.loose().iter().filter(uses_metrics) {
        resources.entry((finding.scope(), finding.target())).or_default().push(finding);
    }
    let (mut by_source, mut uncovered) = (BTreeMap::<&String, f64>::new(), Vec::new());
    for findings in resources.values() {
        let judged = findings.iter().filter(|finding| finding.verdict != finding::Verdict::Unknown);
        match judged.filter_map(|finding| Some((finding.metrics_source.as_ref()?, finding.monthly_cost_usd))).next() {
            Some((source, cost)) => *by_source.entry(source).or_default() += cost.unwrap_or(0.0),
            None => uncovered.extend(lack(findings, configured)),
        }
    }
    let cost = |resource: &Uncovered| resource.monthly_usd.unwrap_or(0.0);
    uncovered.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    let seen = by_source.values().fold(0.0, |sum, usd| sum + usd);
    let all = seen + uncovered.iter().map(cost).sum::<f64>();
    if all <= 0.0 && uncovered.is_empty() {
        return Verdict::ok("no rule selects a running GPU with a known price").of("metrics");
    }
    let percent = |usd: f64| if all > 0.0 { (usd / all * 100.0 + 1e-9).floor() } else { 0.0 };
    let share = |(source, usd): (&String, f64)| Share {
        source: source.clone(),
        monthly_usd: round(usd, 2),
        percent: percent(usd),
    };
    let mut sources = Vec::from_iter(by_source.into_iter().map(share));
    sources.sort_by(|a, b| b.monthly_usd.total_cmp(&a.monthly_usd));

    let detail = format!("{}% of {} a month in GPUs has usable metrics", percent(seen), dollars(all));
    let verdict = match percent(seen) >= WELL_COVERED {
        true => Verdict::ok(detail),
        false if !report.complete => {
            Verdict::warning(format!("{detail}, of what could be read"), "mend the reading check first")
        }
        false => Verdict::warning(
            format!("{detail}; these lack them: {}", sample(uncovered.iter().map(|it| &it.label))),
            MONITOR,
        ),
    };
    Check { coverage: Some(Coverage { sources, uncovered }), ..verdict.of("metrics") }
}

/// By day an `off-hours` rule asks nothing of the metrics, so its reason is of no help.
fn lack(findings: &[&Finding], sources: &MetricSources) -> Option<Uncovered> {
    let unknown = findings.iter().find(|finding| finding.verdict == finding::Verdict::Unknown);
    let finding = unknown.or(findings.first())?;
    let advice = finding.advice.iter().find(|advice| advice.code == AdviceCode::MonitorGpus);
    let fix = match (advice, unknown) {
        (Some(advice), _) => advice.text.clone(),
        (None, Some(_)) => format!("See gpusweep explain {}", spelling(&finding.target())),
        (None, None) => MONITOR.to_owned(),
    };
    Some(Uncovered {
        id: finding.id.clone(),
        label: finding.label(),
        account: finding.account.clone(),
        region: finding.region.clone(),
        monthly_usd: finding.monthly_cost_usd,
        reason: unknown.map_or("no source reports on each of its GPUs", |finding| &finding.reason).to_owned(),
        fix,
        paste: advice.and_then(|advice| OwnName::deserialize(&advice.evidence).ok()).map(|own| own.to_paste(sources)),
    })
}
