//! Verdicts and guards for workloads on Kubernetes. A pod is judged as an instance is, and counted under its top owner.

pub mod accelerators;
mod bill;
pub mod data;
pub mod devices;
pub mod gitops;
mod guards;
pub mod id;
mod idle;
mod nodes;
pub mod objects;
pub mod operation;
mod owners;
mod replay;
mod saving;
pub mod switch;
#[cfg(test)]
mod tests;
pub mod types;
mod unrequested;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use self::data::{Cluster, Node, Pod, Workload};
pub use self::guards::why_untouchable;
use self::id::cluster_of;
use self::operation::{Held, Suspend};
use super::estate::Estate;
use super::judge::{Assessment, Bill, Facts, Judged, Subject};
use super::{ConditionDefinition, Definition, IdSyntax, LedgerKind, OperationSpec, Platform, RuleKey, TypeNames};
use crate::domain::finding::{Hold, HoldCode, Verdict};
use crate::domain::format::round;
use crate::domain::kind::Kind;
use crate::domain::policy::{Action, Condition, Identity, Rule};
use crate::domain::scope::Scope;
use crate::domain::target::Target;
use crate::domain::time::Span;

pub const DEFINITION: Definition = Definition {
    id: IdSyntax::Path { read: id::read, namespace: id::namespace },
    platform: Platform::Kubernetes,
    ledger: LedgerKind::Compute,
    made_of: None,
    conditions: &[ConditionDefinition::idle(
        &[Action::Suspend],
        Span::hours(6),
        &[RuleKey::Floor, RuleKey::BusyHost, RuleKey::GpuMemory],
    )],
    default_grace: Span::hours(2),
    types: TypeNames::Unlisted,
    console_page: None,
    // Kubernetes limits only their size.
    most_tags: 1000,
    is_tagged_in_parts: false,
    has_repeatable_calls: false,
    verdict_version: 0,
    judge: judge_all,
    is_fetched: |estate| estate.clusters.is_fetched(),
    speaks_for: |estate, id| {
        estate.clusters().iter().any(|it| it.name == cluster_of(id) && it.workloads.known().is_some())
    },
    absorb: |estate, part| estate.clusters = take(&mut part.clusters),
    identities: |estate, see| estate.workloads().for_each(|workload| see(identity(&estate.scope, workload))),
    plots: |estate, id| {
        let pods = estate.workloads().filter(|workload| workload.id == id).flat_map(Workload::running);
        pods.flat_map(|pod| pod.machine.plots(&format!(" on {}", pod.name()))).collect()
    },
    live: Some(saving::live),
    note_unused: None,
    counted_instances: Some(counted_nodes),
    replay: Some(replay::REPLAY),
};

impl Estate {
    pub fn clusters(&self) -> &[Cluster] {
        self.clusters.items()
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.clusters().iter().flat_map(Cluster::workloads)
    }
}

pub fn judge_all(facts: Facts<'_>) -> Vec<Judged<'_>> {
    let in_groups = Vec::from_iter(facts.estate.workloads().filter(|workload| !workload.pod_groups.is_empty()));
    let mut all = Vec::new();
    for workload in facts.estate.workloads() {
        let subject = subject(facts, workload);
        let peers = in_groups.iter().copied().filter(|peer| workload.works_with(peer));
        let assess = |rule: &Rule| assess(facts, &subject, workload, peers.clone(), rule);
        for mut judged in facts.apply_rules(&subject, |rule| fits(rule, workload), assess) {
            if judged.finding.verdict == Verdict::Flagged {
                guards::other_protections(facts, &subject, workload, judged.rule)
                    .into_iter()
                    .for_each(|hold| judged.finding.hold(hold));
            }
            for Hold { detail, lever, .. } in &mut judged.finding.guards {
                (*detail, *lever) = (Platform::Kubernetes.respell(detail), Platform::Kubernetes.respell(lever));
            }
            all.push(judged);
        }
    }
    for cluster in facts.estate.clusters() {
        all.extend(cluster.nodes.iter().flat_map(|node| unrequested::judge(facts, &cluster.name, node)));
    }
    all
}

pub fn selects(rule: &Rule, scope: &Scope, workload: &Workload) -> bool {
    rule.resource == Kind::Workload && fits(rule, workload) && rule.takes(identity(scope, workload))
}

/// The instances' ids of the nodes that a rule reports any part of.
fn counted_nodes(estate: &Estate, reported: &BTreeSet<&str>) -> BTreeSet<String> {
    let is_reported = |workload: &&Workload| reported.contains(workload.id.as_str());
    let mut counted = BTreeSet::new();
    for cluster in estate.clusters() {
        let holders = cluster.workloads().iter().filter(is_reported).flat_map(Workload::holders);
        let held = BTreeSet::from_iter(holders.map(|(_, share)| &share.node));
        let is_counted = |Node { machine, .. }: &&Node| {
            held.contains(&machine.id) || reported.contains(id::of_node(&cluster.name, &machine.id).as_str())
        };
        counted.extend(cluster.nodes.iter().filter(is_counted).filter_map(|node| node.instance_id.clone()));
    }
    counted
}

fn identity<'a>(scope: &'a Scope, workload: &'a Workload) -> Identity<'a> {
    Identity { scope, id: &workload.id, name: Some(&workload.address.name), tags: Some(&workload.tags) }
}

/// One with no pod at all is there because it was suspended.
fn fits(rule: &Rule, Workload { pods, .. }: &Workload) -> bool {
    (pods.is_empty() && rule.select.types.is_empty())
        || pods.iter().any(|pod| pod.has_gpus() && rule.select.matches_type(&pod.machine.instance_type))
}

fn subject<'a>(facts: Facts<'_>, workload: &'a Workload) -> Subject<'a> {
    let bills = workload.holders().map(|(pod, share)| bill::of(facts, &pod.machine, share));
    Subject {
        target: Target::new(Kind::Workload, &workload.id),
        name: Some(workload.address.name.clone()),
        resource_type: node_types(workload),
        tags: Ok(&workload.tags),
        since: workload.since(),
        in_service: !workload.is_suspended(),
        bill: Bill::sum(&Vec::from_iter(bills)),
        readings: Some(workload),
    }
}

fn node_types(workload: &Workload) -> Option<String> {
    let types = workload.holders().map(|(pod, _)| pod.machine.instance_type.as_str()).filter(|name| !name.is_empty());
    Some(Vec::from_iter(BTreeSet::from_iter(types)).join(", ")).filter(|all| !all.is_empty())
}

fn assess<'a>(
    facts: Facts<'_>,
    subject: &Subject<'_>,
    workload: &Workload,
    peers: impl Iterator<Item = &'a Workload>,
    rule: &Rule,
) -> Assessment {
    match rule.when {
        Condition::Idle if workload.is_suspended() && !workload.running().any(Pod::has_gpus) => {
            Assessment::clear("it is suspended")
        }
        Condition::Idle => {
            let mut assessment = idle::assess(workload, rule, facts.now);
            if assessment.is_flagged() {
                assessment.monthly_saving_usd = subject.bill.monthly_usd();
                add_suspension(facts, workload, peers, rule, &mut assessment);
            }
            assessment
        }
        Condition::OffHours
        | Condition::Oversized
        | Condition::Overdue
        | Condition::Orphaned
        | Condition::Stale
        | Condition::Billing => Assessment::not_its_condition(rule.when),
    }
}

/// Adds to a flagged assessment the suspension, and what holds it.
fn add_suspension<'a>(
    facts: Facts<'_>,
    workload: &Workload,
    peers: impl Iterator<Item = &'a Workload>,
    rule: &Rule,
    assessment: &mut Assessment,
) {
    if let Some(why) = why_untouchable(&workload.address.namespace, &workload.address.of_type.kind) {
        assessment.guards.push(Hold::new(
            HoldCode::Managed,
            why,
            "whoever runs the cluster can remove its request for a GPU",
        ));
        return assessment.only_reported = Some(why);
    }
    if workload.is_suspended() {
        let lever = "check that its controller runs, and is new enough to know that setting";
        return assessment.guards.push(Hold::new(
            HoldCode::Managed,
            "it is switched off, and its pods still run",
            lever,
        ));
    }
    guards::add(workload, peers, rule, facts.now, assessment);
    let Some(switch) = &workload.switch else {
        return assessment.only_reported =
            (rule.action == Action::Tag).then_some("what has no switch can only be reported or notified");
    };
    if rule.action == Action::Suspend && workload.reverted_by.is_none() {
        assessment.advise_undo_by_hand("Once it is suspended", switch.kubectl());
    }
    let held = Held { uid: workload.uid.clone(), nodes: cost_by_node(facts, workload) };
    assessment.spec = Some(OperationSpec::Suspend(Suspend { switch: switch.clone(), held }));
}

/// The parts add up to 1. With no prices, each pod counts alike.
fn cost_by_node(facts: Facts<'_>, workload: &Workload) -> BTreeMap<String, f64> {
    let mut nodes: BTreeMap<String, f64> = BTreeMap::new();
    for (pod, share) in workload.holders() {
        let price = bill::price(facts.tariff(), &pod.machine, share).filter(|price| price.monthly_usd > 0.0);
        *nodes.entry(share.node.clone()).or_default() += price.map_or(1.0, |price| price.monthly_usd);
    }
    let whole: f64 = nodes.values().sum();
    nodes.values_mut().for_each(|part| *part = round(*part / whole, 8));
    nodes
}
