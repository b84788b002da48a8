//! Whether each cluster lets gpusweep in with both of its roles, and has the metrics that a verdict needs.

use super::{Questions, Verdict};
use crate::domain::access::Access;
use crate::domain::format::{count, sample};
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::kinds::workload::data::{Cluster, Pod};
use crate::domain::policy::{Condition, RuleFilter};
use crate::domain::scope::Scope;
use crate::engine::{Run, ScopeSet, offline};
use crate::setup::Setup;

const ROLES: &str =
    "apply infra/kubernetes/roles.yaml, and put the caller in the groups gpusweep-read and gpusweep-act";

/// One for each cluster.
pub async fn check(setup: &Setup, scope_set: &ScopeSet, questions: &Questions) -> Vec<Verdict> {
    let only = RuleFilter::of([(Kind::Workload, Condition::Idle)].into_iter());
    let estates = offline::capture(&Run { only: &only, ..setup.run(None, scope_set.clone()) }, None).await.estates;
    let mut verdicts = Vec::new();
    for (cluster, scope) in setup.clusters() {
        let found = estates.iter().flat_map(Estate::clusters).find(|it| it.name == cluster.name);
        let Verdict(status, detail, fix) = of_cluster(setup, &scope, &cluster.name, found, questions).await;
        // A cluster knows only who is really calling.
        let whose = if questions.role_arn.is_some() { ", asked as you and not as that role" } else { "" };
        verdicts.push(Verdict(status, format!("{}{whose}: {detail}", cluster.name), fix));
    }
    verdicts
}

async fn of_cluster(
    setup: &Setup,
    scope: &Scope,
    name: &str,
    found: Option<&Cluster>,
    questions: &Questions,
) -> Verdict {
    let lacking = match setup.aws.lacking_rights(scope, name).await {
        Ok(lacking) => lacking,
        Err(fault) => {
            return Verdict::failed(
                fault.message,
                "mend what is named. A private endpoint answers only inside its VPC",
            );
        }
    };
    let needed = sample(lacking.iter().filter(|(access, _)| *access <= questions.access).map(|(_, right)| right));
    if !needed.is_empty() {
        return Verdict::failed(format!("the caller may not {needed}"), ROLES);
    }
    let rights = if lacking.iter().any(|(access, _)| *access == Access::Act) {
        "may read, and not act"
    } else {
        "may read and act"
    };
    let pods = found
        .into_iter()
        .flat_map(Cluster::workloads)
        .flat_map(|workload| workload.running().filter(|pod| pod.has_gpus()));
    let has = |pod: &Pod, signal| {
        pod.machine.highest(signal).is_ok_and(|series| series.is_some_and(|it| it.newest().is_some()))
    };
    let without =
        |signals: &[Signal]| sample(pods.clone().filter(|pod| !signals.iter().all(|it| has(pod, *it))).map(Pod::name));
    match (
        without(&[Signal::Utilization]),
        without(&[Signal::CpuPercent, Signal::NetworkInBytes, Signal::NetworkOutBytes]),
    ) {
        (unseen, _) if !unseen.is_empty() => Verdict::warning(
            format!("the caller {rights}, but no GPU metrics were read for {unseen}"),
            "run dcgm-exporter on their nodes, and check the cluster's `prometheus` (docs/kubernetes.md)",
        ),
        (_, held) if !held.is_empty() => Verdict::warning(
            format!(
                "the caller {rights}, but cAdvisor's CPU and network counters are missing for {held}, which holds them"
            ),
            "have the cluster's Prometheus scrape each kubelet's /metrics/cadvisor",
        ),
        _ => Verdict::ok(format!("the caller {rights}, and the metrics cover its {}", count(pods.count(), "GPU pod"))),
    }
}
