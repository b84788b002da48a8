//! Whether a workload is still suspended, and how many of its nodes have gone. Until one has, it saves nothing.

use std::collections::BTreeMap;

use super::data::{Cluster, Workload};
use super::operation::REVERTED;
use crate::domain::format::round;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::saving::{Live, OpenSaving, Standing, StateAfterAction};
use crate::domain::time::Time;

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
        match round(gone.map(|(_, part)| part).sum(), 4) {
            _ if !workload.is_suspended() && saving.is_being_reversed => Standing::Back(None),
            _ if !workload.is_suspended() => Standing::PutBack(None, REVERTED.to_owned()),
            share if Some(share) > saving.share.or(Some(0.0)) => Standing::Grown { at: now, share },
            _ => Standing::Stands,
        }
    }
}
