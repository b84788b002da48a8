//! What the guards need to know of an instance, at a call apiece. Only the flagged are asked about.

use std::collections::BTreeSet;

use super::{Brief, LOOK_UPS_AT_ONCE, sizing};
use crate::domain::estate::Estate;
use crate::domain::estate::instance::Instance;
use crate::domain::fetched::{FaultKind, Fetched};
use crate::engine::each;
use crate::engine::ports::Observe;

pub async fn look_up(cloud: &dyn Observe, brief: Brief<'_>, flagged: &BTreeSet<String>, estate: &mut Estate) {
    let Fetched::Known(mut instances) = std::mem::take(&mut estate.instances) else { return };
    let chosen = instances.iter_mut().filter(|instance| flagged.contains(&instance.id));
    let replies = each(chosen, LOOK_UPS_AT_ONCE, async |instance| {
        let spot = match &instance.setup.spot_request {
            Some(request) => cloud.spot_can_stop(request).await,
            None => Ok(false),
        };
        (cloud.stop_protection(&instance.id).await, spot, instance)
    });
    for (protection, spot, instance) in replies.await {
        instance.stop_protection = estate.note(Some(&instance.id), protection);
        instance.spot_can_stop = estate.note(Some(&instance.id), spot);
    }

    sizing::check_keys(cloud, brief, instances.iter_mut().filter(|instance| flagged.contains(&instance.id)), estate)
        .await;

    let group_of = |instance: &Instance| instance.setup.placement_group.clone();
    let groups: BTreeSet<String> =
        instances.iter().filter(|instance| flagged.contains(&instance.id)).filter_map(group_of).collect();
    let mut loose = BTreeSet::new();
    for (is_cluster, name) in
        each(groups, LOOK_UPS_AT_ONCE, async |name| (cloud.is_cluster_group(&name).await, name)).await
    {
        // A group that cannot be described is taken for a cluster, which can only hold more. Only a refusal lasts.
        match is_cluster {
            Ok(is_cluster) => loose.extend((!is_cluster).then_some(name)),
            Err(fault) if fault.kind == FaultKind::Refused => estate.note_fault(None, &fault),
            Err(fault) => estate.notes.push(format!("The placement group {name} is taken for a cluster: {fault}.")),
        }
    }
    for instance in &mut instances {
        instance.setup.placement_group.take_if(|name| loose.contains(name));
    }
    estate.instances = Fetched::Known(instances);
}
