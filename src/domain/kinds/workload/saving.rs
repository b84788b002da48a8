//! Whether a workload is still suspended, and how many of its nodes have gone. Until one has, it saves nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::data::{Cluster, Workload};
use super::operation::REVERTED;
use crate::domain::format::round;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::saving::{Live, OpenSaving, Standing, StateAfterAction};
use crate::domain::time::{Span, Time};

/// A waiting pod can take the GPU before the sweep that freed it has recorded so.
const SCHEDULING: Span = Span::minutes(1);

pub fn live(estate: &Estate) -> Box<dyn Live + '_> {
    let all =
        estate.clusters().iter().flat_map(|cluster| cluster.workloads().iter().map(move |it| (&it.id, (cluster, it))));
    Box::new(BTreeMap::from_iter(all))
}

impl Live for BTreeMap<&String, (&Cluster, &Workload)> {
    fn standing(&self, saving: &OpenSaving, now: Time) -> Standing {
        let StateAfterAction::Suspended(held) = &saving.state_after else { return Standing::Gone };
        let found =
            self.get(&saving.target.id).filter(|(_, workload)| workload.uid == held.uid && workload.switch.is_some());
        let Some((cluster, workload)) = found else { return Standing::Gone };
        let gone = held.nodes.iter().filter(|(node, _)| !cluster.node_names.contains(*node));
        let taken = taken_nodes(cluster, workload, saving.confirmed_at);
        let mut left = held.clone();
        left.nodes.retain(|node, _| !taken.contains(node));
        match round(gone.map(|(_, part)| part).sum(), 4) {
            _ if !workload.is_suspended() && saving.is_being_reversed => Standing::Back(None),
            _ if !workload.is_suspended() => Standing::PutBack(None, REVERTED.to_owned()),
            _ if left != *held => Standing::Narrowed(StateAfterAction::Suspended(left)),
            share if Some(share) > saving.share.or(Some(0.0)) => Standing::Grown { at: now, share },
            _ => Standing::Stands,
        }
    }
}

/// Those on which another workload has started a GPU pod. When such a node goes, that is not this suspension's doing.
fn taken_nodes<'a>(cluster: &'a Cluster, suspended: &Workload, since: Time) -> BTreeSet<&'a String> {
    let holders = cluster.workloads().iter().filter(|other| other.id != suspended.id).flat_map(Workload::holders);
    holders.filter(|(pod, _)| pod.machine.launched_at >= since - SCHEDULING).map(|(_, share)| &share.node).collect()
}
