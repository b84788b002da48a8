//! Lists a cluster's objects: its pods, and then each type of owner that they lead to, once.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use futures::try_join;

use super::ports::Kubernetes;
use crate::domain::fetched::Fault;
use crate::domain::kinds::workload::data::{Cluster, Workload};
use crate::domain::kinds::workload::id::Id;
use crate::domain::kinds::workload::objects::{ListedPod, Listing};
use crate::domain::kinds::workload::types::{POD, SCALED_OBJECT, Type};

/// Past this many, one listing of every pod takes fewer calls than one for each node.
const MOST_NODES_ASKED: usize = 8;

/// The whole cluster. `wanted` are the ids of workloads that may have no pod.
pub async fn everything(api: &dyn Kubernetes, name: &str, wanted: BTreeSet<String>) -> Result<Cluster, Fault> {
    let mut listing = with_owners(api, None, wanted).await?;
    add_surroundings(api, None, &mut listing).await?;
    let used =
        BTreeSet::from_iter(listing.pods.values().filter(|pod| !pod.requests.is_empty()).flat_map(|pod| &pod.node));
    if listing.nodes.values().any(|node| !node.allocatable.is_empty() && !used.contains(&node.name)) {
        (listing.node_pools, listing.budgets) = try_join!(api.node_pools(), api.exhausted_budgets())?;
    }
    Ok(listing.assemble(name))
}

/// These workloads and their pod groups, from their namespace alone if they share one.
pub async fn around(api: &dyn Kubernetes, name: &str, wanted: BTreeSet<String>) -> Result<Cluster, Fault> {
    let ids = Vec::from_iter(wanted.iter().filter_map(|id| Id::parse(id)));
    let is_alone = |first: &&Id<'_>| !first.is_node() && ids.iter().all(|id| id.namespace == first.namespace);
    let Some(namespace) = ids.first().filter(is_alone).map(|id| id.namespace) else {
        return everything(api, name, wanted.clone()).await;
    };
    let mut listing = with_owners(api, Some(namespace), wanted.clone()).await?;
    add_surroundings(api, Some(namespace), &mut listing).await?;

    // An exporter's series may name its host only by the exporter's pod, which is in another namespace.
    let cluster = listing.assemble(name);
    let own = Vec::from_iter(cluster.workloads().iter().filter(|it| wanted.contains(&it.id)));
    let related = cluster.workloads().iter().filter(|it| own.iter().any(|own| own.id == it.id || own.works_with(it)));
    let nodes = BTreeSet::from_iter(related.flat_map(Workload::holders).map(|(_, share)| Some(share.node.as_str())));
    let nodes = if nodes.len() > MOST_NODES_ASKED { [None].into() } else { nodes };
    let neighbours = try_join_all(nodes.into_iter().map(|node| api.pods(None, node))).await?;
    add_pods(&mut listing, neighbours.into_iter().flatten().filter(|pod| pod.object.address.namespace != namespace));
    Ok(listing.assemble(name))
}

/// One workload's tags and pods, with nothing of its nodes.
pub async fn one(api: &dyn Kubernetes, id: &str) -> Result<Option<Workload>, Fault> {
    let Some(Id { cluster, namespace, .. }) = Id::parse(id).filter(|id| !id.is_node()) else { return Ok(None) };
    let (listing, namespaces) =
        try_join!(with_owners(api, Some(namespace), [id.to_owned()].into()), api.namespaces(Some(namespace)))?;
    let cluster = Listing { namespaces, ..listing }.assemble(cluster);
    Ok(cluster.workloads().iter().find(|workload| workload.id == id).cloned())
}

async fn with_owners(
    api: &dyn Kubernetes,
    namespace: Option<&str>,
    wanted: BTreeSet<String>,
) -> Result<Listing, Fault> {
    let mut listing = Listing { wanted, ..Listing::default() };
    add_pods(&mut listing, api.pods(namespace, None).await?);
    let namespaces = namespaces_that_matter(&listing);
    let is_kept = |namespace: &str| namespaces.contains(namespace);
    let mut listed: BTreeSet<Type> = POD.types().collect();
    loop {
        let objects = listing.pods.values().map(|pod| &pod.object).chain(listing.owners.values());
        let owners =
            objects.filter_map(|object| Some(&object.owner.as_ref()?.0)).filter(|owner| is_kept(&owner.namespace));
        let wanted = listing.wanted.iter().filter_map(|id| Id::parse(id)).flat_map(Id::addresses).map(|it| it.of_type);
        let types = BTreeSet::from_iter(owners.map(|owner| &owner.of_type)).into_iter().cloned().chain(wanted);
        let types = Vec::from_iter(types.filter(|it| it.known().is_some() && listed.insert(it.clone())));
        if types.is_empty() {
            return Ok(listing);
        }
        let found = try_join_all(types.iter().map(|of_type| api.objects(of_type, namespace, &is_kept))).await?;
        listing.owners.extend(found.into_iter().flatten().map(|object| (object.uid.clone(), object)));
    }
}

async fn add_surroundings(api: &dyn Kubernetes, namespace: Option<&str>, listing: &mut Listing) -> Result<(), Fault> {
    let namespaces = namespaces_that_matter(listing);
    let (is_kept, types) = (|namespace: &str| namespaces.contains(namespace), Vec::from_iter(SCALED_OBJECT.types()));
    let of_each_version = try_join_all(types.iter().map(|of_type| api.objects(of_type, namespace, &is_kept)));
    let (nodes, tags, scalers, applications) =
        try_join!(api.nodes(), api.namespaces(namespace), of_each_version, api.applications())?;
    (listing.namespaces, listing.applications) = (tags, applications);
    listing.nodes = nodes.into_iter().map(|node| (node.name.clone(), node)).collect();
    listing.scaled_objects = scalers.into_iter().flatten().collect();
    Ok(())
}

/// An owner is always in its pods' namespace.
fn namespaces_that_matter(listing: &Listing) -> BTreeSet<String> {
    let with_gpus =
        listing.pods.values().filter(|pod| !pod.requests.is_empty()).map(|pod| pod.object.address.namespace.as_str());
    with_gpus.chain(listing.wanted.iter().filter_map(|id| Some(Id::parse(id)?.namespace))).map(str::to_owned).collect()
}

fn add_pods(listing: &mut Listing, pods: impl IntoIterator<Item = ListedPod>) {
    listing.pods.extend(pods.into_iter().map(|pod| (pod.object.uid.clone(), pod)));
}
