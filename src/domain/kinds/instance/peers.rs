//! A quiet node of a working cluster may be its head, or waiting at a barrier.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::data::Instance;
use super::{busy, idle};
use crate::domain::finding::{Hold, HoldCode};
use crate::domain::policy::Rule;
use crate::domain::time::{Span, Time};

type ClusterId<'a> = (&'static str, &'a str);
/// A member's id, and why it counts as busy.
type Busy<'a> = (&'a str, String);

pub struct Clusters<'a> {
    members: BTreeMap<ClusterId<'a>, Vec<&'a Instance>>,
    /// By cluster and rule, so that a cluster of a thousand is judged once and not a thousand times.
    busy: RefCell<BTreeMap<(ClusterId<'a>, String), Vec<Busy<'a>>>>,
}

impl<'a> Clusters<'a> {
    pub fn of(instances: impl IntoIterator<Item = &'a Instance>) -> Self {
        let mut members: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for instance in instances.into_iter().filter(|instance| instance.is_billed()) {
            instance.clusters().for_each(|cluster| members.entry(cluster).or_default().push(instance));
        }
        Self { members, busy: RefCell::default() }
    }

    /// Every member of every cluster that one of `instances` is in.
    pub fn members_with<'b>(
        &'b self,
        instances: impl Iterator<Item = &'b Instance>,
    ) -> impl Iterator<Item = &'b Instance> {
        let (clusters, members): (BTreeSet<_>, &BTreeMap<ClusterId<'b>, _>) =
            (instances.flat_map(Instance::clusters).collect(), &self.members);
        clusters.into_iter().filter_map(move |cluster| members.get(&cluster)).flatten().copied()
    }

    pub fn busy_peers(&self, instance: &Instance, rule: &Rule, length: Span, now: Time) -> Vec<Hold> {
        let mut known = self.busy.borrow_mut();
        let mut holds = Vec::new();
        for (kind, name) in instance.clusters() {
            let Some((cluster, members)) = self.members.iter().find(|(id, _)| **id == (kind, name)) else { continue };
            let busy = known.entry((*cluster, rule.name.clone())).or_insert_with(|| {
                // Two are enough: one of them may be the instance that is asking.
                members
                    .iter()
                    .filter_map(|peer| Some((peer.id.as_str(), why_busy(peer, rule, length, now)?)))
                    .take(2)
                    .collect()
            });
            if let Some((peer, why)) = busy.iter().find(|(peer, _)| *peer != instance.id) {
                let detail = format!("{peer} shares its {kind} {name} and is not shown idle: {why}");
                holds.push(Hold::new(
                    HoldCode::BusyPeer,
                    detail,
                    "shrink or stop the cluster as a whole, with its own tool",
                ));
            }
        }
        holds
    }
}

fn why_busy(peer: &Instance, rule: &Rule, length: Span, now: Time) -> Option<String> {
    if !peer.is_running() {
        return Some("it is starting".to_owned());
    }
    let accelerators = peer.is_accelerated().then(|| idle::assess_over(peer, rule.floor, length, now));
    match accelerators {
        Some(assessment) if !assessment.is_flagged() => Some(assessment.reason),
        _ => busy::check(peer, &rule.host, length, now).holds.into_iter().next().map(|hold| hold.detail),
    }
}
