//! What the guards need to know of an instance, at a call apiece. Only the flagged are asked about.

use std::collections::{BTreeMap, BTreeSet};

use super::sizing;
use crate::domain::fetched::{FaultKind, Fetched};
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::data::{Fleet, Instance};
use crate::domain::kinds::managers::{self, Change};
use crate::engine::each;
use crate::engine::observe::LOOK_UPS_AT_ONCE;
use crate::engine::observe::ports::Observe;

/// A third of the burst that EC2 allows. Past the burst, the adapter spaces the calls out.
const INSTANCES_AT_ONCE: usize = 32;

/// `may_restart` says whether gpusweep itself could be the one to start it again.
pub async fn look_up(
    cloud: &dyn Observe,
    mut flagged: Vec<&mut Instance>,
    may_restart: impl Fn(&Instance) -> bool,
    estate: &mut Estate,
) {
    let replies = each(&mut flagged, INSTANCES_AT_ONCE, async |instance| {
        // First, so that its pace is the other call's too.
        let protection = cloud.stop_protection(&instance.id).await;
        let spot = match &instance.setup.spot_request {
            Some(request) => cloud.spot_can_stop(request).await,
            None => Ok(false),
        };
        (protection, spot, instance)
    });
    for (protection, spot, instance) in replies.await {
        instance.stop_protection = estate.note(Some(&instance.id), protection);
        instance.spot_can_stop = estate.note(Some(&instance.id), spot);
    }

    sizing::check_keys(cloud, flagged.iter_mut().map(|it| &mut **it).filter(|it| may_restart(it)), estate).await;
    ask_fleets(cloud, &mut flagged, estate).await;
    forget_loose_groups(cloud, &mut flagged, estate).await;
}

/// A fleet that cannot be described is taken to replace its members, so a failure is only a note.
async fn ask_fleets(cloud: &dyn Observe, instances: &mut [&mut Instance], estate: &mut Estate) {
    // Cluster managers launch each node through a fleet of its own, and their tags already hold it.
    let is_open = |instance: &&Instance| managers::holds(&instance.tags, Change::Stop).is_empty();
    let fleets: BTreeSet<Fleet<'_>> =
        instances.iter().map(|it| &**it).filter(is_open).filter_map(Instance::fleet).collect();
    let ask = async |fleet: Fleet<'_>| (fleet.id().to_owned(), cloud.fleet_replaces(fleet).await);
    let mut replaces = BTreeMap::new();
    for (id, reply) in each(fleets, LOOK_UPS_AT_ONCE, ask).await {
        match reply {
            Ok(answer) => replaces.extend(answer.map(|answer| (id, answer))),
            Err(fault) => estate.notes.push(format!("The fleet {id} is taken to replace its members: {fault}.")),
        }
    }
    for instance in instances {
        let answer = instance.fleet().and_then(|fleet| replaces.get(fleet.id()).copied());
        instance.fleet_replaces_it = answer.map(Fetched::Known).unwrap_or_default();
    }
}

/// The members of a spread or partition group are not one job's.
async fn forget_loose_groups(cloud: &dyn Observe, instances: &mut [&mut Instance], estate: &mut Estate) {
    let group_of = |instance: &Instance| {
        Some((instance.setup.placement_group.clone()?, instance.setup.placement_group_id.clone()))
    };
    let groups: BTreeSet<_> = instances.iter().filter_map(|instance| group_of(instance)).collect();
    let ask =
        async |group: (String, Option<String>)| (cloud.is_cluster_group(&group.0, group.1.as_deref()).await, group);
    let mut loose = BTreeSet::new();
    for (is_cluster, group) in each(groups, LOOK_UPS_AT_ONCE, ask).await {
        // A group that cannot be described is taken for a cluster, which can only hold more. Only a refusal lasts.
        match is_cluster {
            Ok(is_cluster) => loose.extend((!is_cluster).then_some(group)),
            Err(fault) if fault.kind == FaultKind::Refused => estate.note_fault(None, &fault),
            Err(fault) => {
                estate.notes.push(format!("The placement group {} is taken for a cluster: {fault}.", group.0))
            }
        }
    }
    for instance in
        instances.iter_mut().filter(|instance| group_of(instance).is_some_and(|group| loose.contains(&group)))
    {
        instance.setup.placement_group = None;
    }
}
