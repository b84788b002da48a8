//! The `idle` condition: every GPU of every pod is idle, by the instances' test.

use serde_json::json;

use super::data::{Pod, Workload};
use crate::domain::finding::{Advice, AdviceCode, Verdict};
use crate::domain::format::count;
use crate::domain::kinds::instance::idle;
use crate::domain::kinds::judge::Assessment;
use crate::domain::policy::Rule;
use crate::domain::time::Time;

/// A job can have hundreds.
const PODS_IN_EVIDENCE: usize = 50;
const MONITOR: &str = "Run dcgm-exporter on its node, scraped every minute or more often, and give its cluster a `prometheus`. \
                       A shared GPU needs its power published too (docs/kubernetes.md).";

pub fn assess(workload: &Workload, rule: &Rule, now: Time) -> Assessment {
    let Some((waiting, _)) = workload.holders().next() else {
        return Assessment::clear("none of its pods holds a GPU");
    };
    if now - workload.created_at < rule.window {
        return Assessment::too_recent("was created", now - workload.created_at, rule.window);
    }
    let mut pods =
        Vec::from_iter(workload.running().filter(|pod| pod.has_gpus()).map(|pod| (pod, of_pod(pod, rule, now))));
    let shown = pods.iter().take(PODS_IN_EVIDENCE).map(|(pod, own)| {
        let node = pod.share.as_ref().map(|share| &share.node);
        json!({ "name": pod.name(), "node": node, "verdict": own.verdict, "reason": own.reason, "readings": own.evidence })
    });
    let evidence = json!({ "created_at": workload.created_at, "gpu_pods": pods.len(), "pods": Vec::from_iter(shown) });
    let first = |verdict| pods.iter().position(|(_, own)| own.verdict == verdict);
    let assessment = match (first(Verdict::Clear).or(first(Verdict::Unknown)), pods.len()) {
        (_, 0) => Assessment::unknown(format!("its pod {} holds a GPU, and is {}", waiting.name(), waiting.state)),
        (Some(place), _) => about(pods.swap_remove(place)),
        (None, 1) => pods.swap_remove(0).1,
        (None, all) => {
            Assessment::flagged(format!("every GPU of its {} was idle over {}", count(all, "pod"), rule.window))
        }
    };
    assessment.with_evidence(evidence)
}

pub fn of_pod(pod: &Pod, rule: &Rule, now: Time) -> Assessment {
    match now - pod.machine.launched_at {
        age if age < rule.window => Assessment::too_recent("started", age, rule.window),
        _ => idle::assess_over(&pod.machine, rule.floor, rule.window, now),
    }
}

fn about((pod, own): (&Pod, Assessment)) -> Assessment {
    let advice = Vec::from_iter(own.unmonitored.then(|| Advice::new(AdviceCode::MonitorGpus, MONITOR)));
    Assessment { reason: format!("on its pod {}, {}", pod.name(), own.reason), advice, ..own }
}
