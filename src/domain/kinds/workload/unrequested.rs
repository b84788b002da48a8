//! The GPUs of a node that no pod requests. They bill too, and only the cluster's autoscaler can end that.

use serde_json::json;

use super::data::Node;
use super::{bill, id};
use crate::domain::finding::{Hold, HoldCode};
use crate::domain::format::round;
use crate::domain::kind::Kind;
use crate::domain::kinds::judge::{Assessment, Bill, Facts, Judged, Subject};
use crate::domain::policy::Rule;
use crate::domain::target::Target;

pub fn judge<'a>(facts: Facts<'a>, cluster: &str, node: &'a Node) -> Vec<Judged<'a>> {
    let Node { machine, free, .. } = node;
    let Some(fraction) = free.fraction.filter(|fraction| *fraction > 0.0) else { return Vec::new() };
    let subject = Subject {
        target: Target::new(Kind::Workload, id::of_node(cluster, &machine.id)),
        name: Some(machine.id.clone()),
        resource_type: Some(machine.instance_type.clone()).filter(|name| !name.is_empty()),
        tags: Ok(&machine.tags),
        since: Some(machine.launched_at),
        in_service: true,
        bill: Bill { metrics_source: None, ..bill::of(facts, machine, free) },
        readings: None,
    };
    let (cards, age) = (round(fraction * f64::from(free.cards), 2), facts.now - machine.launched_at);
    let assess = |rule: &Rule| {
        if age < rule.window {
            return Assessment::too_recent("joined the cluster", age, rule.window);
        }
        let in_use = || {
            Hold::new(
                HoldCode::Managed,
                "pods hold the rest of the node",
                "put those pods on smaller nodes, or more pods on this one",
            )
        };
        let reason = match free.cards {
            _ if fraction >= 1.0 => "no pod requests a GPU of this node".to_owned(),
            all => format!("no pod requests {cards} of this node's GPUs, of which it has {all}"),
        };
        Assessment {
            guards: if node.kept_by.is_empty() { vec![in_use()] } else { node.kept_by.clone() },
            only_reported: Some("gpusweep never removes a node"),
            monthly_saving_usd: subject.bill.monthly_usd(),
            ..Assessment::flagged(reason)
        }
        .with_evidence(json!({ "unrequested_gpus": cards, "gpus": free.cards, "instance_id": node.instance_id }))
    };
    facts.apply_rules(&subject, |rule| rule.select.matches_type(&machine.instance_type), assess)
}
