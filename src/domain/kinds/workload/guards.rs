//! What holds an idle workload, and what its suspension would lose.

use std::collections::BTreeSet;

use super::data::{Pod, PodState, Workload};
use super::idle;
use super::types::{DAEMON_SET, POD};
use crate::domain::finding::{Hold, HoldCode, Loss};
use crate::domain::format::sample;
use crate::domain::kinds::instance::{busy, guards, worked_until};
use crate::domain::kinds::judge::{Assessment, Facts, Subject, protections};
use crate::domain::policy::Rule;
use crate::domain::time::Time;

/// As well as those that start with `kube-` or `openshift-`. A name that only ends in `-system` is as often a team's.
const SYSTEM_NAMESPACES: [&str; 12] = [
    "amazon-cloudwatch",
    "argocd",
    "aws-hyperpod",
    "cert-manager",
    "flux-system",
    "gpu-operator",
    "istio-system",
    "karpenter",
    "keda",
    "knative-serving",
    "nvidia-device-plugin",
    "nvidia-gpu-operator",
];

/// Why it is never written to, not even with a status.
pub fn why_untouchable(namespace: &str, kind: &str) -> Option<&'static str> {
    let is_system = SYSTEM_NAMESPACES.contains(&namespace)
        || ["kube-", "openshift-"].iter().any(|start| namespace.starts_with(start));
    let why = is_system.then_some("gpusweep never touches a system namespace");
    why.or(kind.eq_ignore_ascii_case(DAEMON_SET.kind).then_some("gpusweep never touches a DaemonSet"))
}

/// The protections on its namespace, its pods and the owners between. They bind every action, as its own do.
pub fn other_protections(facts: Facts<'_>, subject: &Subject<'_>, workload: &Workload, rule: &Rule) -> Vec<Hold> {
    let mut seen = protections(facts, subject, rule);
    let own = seen.len();
    let mut whose_each = Vec::new();
    for (whose, tags) in &workload.other_tags {
        let holds = protections(facts, &Subject { tags: Ok(tags), ..subject.clone() }, rule);
        // Only the workload's own tags name its owner, so another owner's unreadable time zone holds nothing.
        for hold in holds.into_iter().filter(|hold| hold.code != HoldCode::Unreadable) {
            if !seen.contains(&hold) {
                seen.push(hold);
                whose_each.push(whose);
            }
        }
    }
    seen.drain(own..)
        .zip(whose_each)
        .map(|(hold, whose)| Hold { detail: format!("on {whose}, {}", hold.detail), ..hold })
        .collect()
}

/// Adds to a flagged assessment what holds the workload, what it would lose, and when it last worked.
pub fn add<'a>(
    workload: &Workload,
    peers: impl Iterator<Item = &'a Workload>,
    rule: &Rule,
    now: Time,
    assessment: &mut Assessment,
) {
    let mut holds = Vec::from_iter(unsettled(workload, rule, now));
    for pod in workload.running().filter(|pod| now - pod.machine.launched_at >= rule.window) {
        let memory = guards::gpu_memory(&pod.machine, rule, now).filter(|_| pod.has_gpus());
        // One of each code is enough, however many pods there are.
        for hold in of_host(pod, rule, now).chain(memory) {
            if holds.iter().all(|earlier| earlier.code != hold.code) {
                holds.push(Hold { detail: format!("on its pod {}, {}", pod.name(), hold.detail), ..hold });
            }
        }
        assessment.worked_until = assessment.worked_until.max(worked_until(&pod.machine, rule));
    }
    holds.extend(busy_peer(peers, rule, now));
    holds.extend(match (&workload.switch, &workload.reverted_by) {
        (None, _) => Some(no_switch(workload)),
        (Some(switch), reverter) => reverter.as_ref().map(|reverter| reverter.hold(switch, now)),
    });
    holds.extend(workload.deletes_claims.then(|| {
        let lever = "set whenScaled and whenDeleted to Retain in its persistentVolumeClaimRetentionPolicy";
        Hold::new(HoldCode::CannotRebuild, "Kubernetes would delete its volume claims with its pods", lever)
    }));
    assessment.guards = holds;
    assessment.loses = losses(workload, now);
}

fn unsettled(workload: &Workload, rule: &Rule, now: Time) -> Option<Hold> {
    let of_pod = |pod: &Pod| match (pod.state, now - pod.machine.launched_at) {
        (PodState::Running, age) => {
            (age < rule.window).then(|| format!("its pod {} started {} ago", pod.name(), age.roughly()))
        }
        (state, _) => Some(format!("its pod {} is {state}", pod.name())),
    };
    let detail =
        workload.pods.iter().find_map(of_pod).or(workload.is_rolling_out.then(|| "it is rolling out".to_owned()))?;
    Some(Hold::new(HoldCode::Rollout, detail, "wait, or have its owner finish or undo the change"))
}

fn of_host(pod: &Pod, rule: &Rule, now: Time) -> impl Iterator<Item = Hold> {
    busy::check(&pod.machine, &rule.host, rule.window, now).holds.into_iter().map(|hold| match hold.code {
        HoldCode::Unreadable => {
            Hold { lever: "have the cluster's metrics include cAdvisor's CPU and network counters".to_owned(), ..hold }
        }
        _ if pod.has_gpus() => hold,
        _ => Hold { code: HoldCode::BusyPeer, ..hold },
    })
}

fn busy_peer<'a>(mut peers: impl Iterator<Item = &'a Workload>, rule: &Rule, now: Time) -> Option<Hold> {
    let is_idle = |pod: &Pod| {
        pod.state == PodState::Running
            && (!pod.has_gpus() || idle::of_pod(pod, rule, now).is_flagged())
            && of_host(pod, rule, now).next().is_none()
    };
    let peer = peers.find(|peer| !peer.pods.iter().all(is_idle))?;
    let detail = format!("{} is in its pod group, and is not shown idle", peer.id);
    Some(Hold::new(HoldCode::BusyPeer, detail, "wait until the whole job is idle"))
}

fn no_switch(Workload { address, .. }: &Workload) -> Hold {
    let delete = address.kubectl("delete");
    let (detail, lever) = match address.of_type.known().and_then(|known| known.switch) {
        _ if address.of_type.is(&POD) => (
            "it is a bare pod, which nothing would make again".to_owned(),
            format!("if it is not needed, delete it: {delete}"),
        ),
        Some(_) => (
            "a pause would delete pods that it would not make again, such as those that one of its pods has made"
                .to_owned(),
            "delete the idle pods through whatever made them".to_owned(),
        ),
        None => (
            format!("gpusweep knows no switch on its {}", address.of_type.kind),
            format!("pause it by its own controller, or if it is not needed, delete it: {delete}"),
        ),
    };
    Hold::new(HoldCode::NoSwitch, detail, lever).set_in("Kubernetes")
}

fn losses(workload: &Workload, now: Time) -> Vec<Loss> {
    let volumes = |what: &str, names: fn(&Pod) -> &Vec<String>| {
        let names = BTreeSet::from_iter(workload.pods.iter().flat_map(names));
        (!names.is_empty()).then(|| format!("all that is in its {what} volumes ({})", sample(names)))
    };
    let always = "its running processes, with any unsaved progress, and the files that it wrote outside its volumes or \
                  on its node's own disks";
    let words = [
        Some(always.to_owned()),
        volumes("emptyDir", |pod| &pod.empty_dirs),
        volumes("ephemeral", |pod| &pod.ephemeral_volumes),
    ];
    let is_loaded =
        workload.running().any(|pod| guards::in_gpu_memory(&pod.machine, now).contains(&Loss::LoadedSession));
    words.into_iter().flatten().map(Loss::Other).chain(is_loaded.then_some(Loss::LoadedSession)).collect()
}
