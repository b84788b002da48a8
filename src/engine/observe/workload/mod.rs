//! Observes workloads: each cluster's objects, and then the metrics of those that a rule selects.

pub mod listing;
pub mod ports;
mod series;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

pub use self::ports::Clusters as Port;
use self::series::Need;
use super::metrics::{self, Faults, Lookback};
use super::{Observe, ObserveRequest, Observer, Tagged, prices};
use crate::domain::catalog;
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::operation::Operation;
use crate::domain::kinds::workload::data::{Cluster, Workload};
use crate::domain::kinds::workload::id::{self, Id, cluster_of};
use crate::domain::kinds::workload::operation::{Resume, Suspend};
use crate::domain::kinds::workload::selects;
use crate::domain::kinds::{OperationSpec, Seen};
use crate::domain::policy::Rule;
use crate::domain::scope::Scope;
use crate::domain::series::BUCKET;
use crate::engine::each;

/// A large one takes tens of megabytes while it is listed.
const CLUSTERS_AT_ONCE: usize = 2;

pub struct KindObserver;

#[async_trait(?Send)]
impl Observer for KindObserver {
    async fn observe(&self, cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
        let focus = request.ids(Kind::Workload);
        let mut names = cloud.cluster_names();
        names.retain(|name| focus.as_ref().is_none_or(|ids| !within(name, ids).is_empty()));
        let mut clusters = Vec::new();
        for (cluster, faults) in
            each(names, CLUSTERS_AT_ONCE, |name| read(cloud, request, name, focus.as_deref())).await
        {
            metrics::note(estate, faults);
            clusters.push(cluster);
        }
        if !request.scope.is_cluster() {
            let nodes = clusters.iter().flat_map(|cluster| &cluster.nodes).map(|node| &node.machine);
            let wanted = prices::Wanted::of(request, nodes.filter(|node| catalog::is_accelerated(&node.instance_type)));
            estate.absorb(wanted.read(cloud, request).await);
        }
        estate.clusters = Fetched::Known(clusters);
    }

    async fn read_history(
        &self,
        cloud: &dyn Observe,
        request: ObserveRequest<'_>,
        lookback: Lookback,
        estate: &mut Estate,
    ) {
        let mut faults = Faults::new();
        for cluster in estate.clusters.known_mut().into_iter().flatten() {
            let needs = cluster.workloads().iter().map(|it| (it.id.clone(), Need { lookback, tests: None })).collect();
            faults
                .extend(series::read(cloud.pod_metrics(&cluster.name).as_deref(), cluster, &needs, request.now).await);
        }
        metrics::note(estate, faults);
    }

    async fn exists(&self, cloud: &dyn Observe, _: &Scope, id: &str) -> Result<bool, Fault> {
        let Some(parts) = Id::parse(id).filter(|id| cloud.cluster_names().iter().any(|name| name == id.cluster)) else {
            return Ok(false);
        };
        let api = cloud.cluster(parts.cluster)?;
        match parts.is_node() {
            true => Ok(api.nodes().await?.iter().any(|node| id::of_node(parts.cluster, &node.name) == id)),
            false => Ok(listing::one(&*api, id).await?.is_some()),
        }
    }

    async fn tags(&self, cloud: &dyn Observe, id: &str) -> Result<Option<Tagged>, Fault> {
        let found = listing::one(&*cloud.cluster(cluster_of(id))?, id).await?;
        Ok(found.map(|workload| Tagged { is_running: !workload.is_suspended(), stopped: None, tags: workload.tags }))
    }

    async fn see(&self, cloud: &dyn Observe, operation: &Operation, seen: &mut Seen) -> Result<(), Fault> {
        if let OperationSpec::Suspend(Suspend { switch, .. }) | OperationSpec::Resume(Resume { switch }) =
            &operation.spec
        {
            seen.workload.object =
                cloud.cluster(cluster_of(&operation.progress.target.id))?.object(&switch.address).await?;
        }
        Ok(())
    }

    async fn look_again(&self, cloud: &dyn Observe, ids: Vec<String>, estate: &mut Estate) -> Result<(), Fault> {
        let mut clusters = Vec::new();
        for name in BTreeSet::from_iter(ids.iter().map(|id| cluster_of(id))) {
            clusters.push(listing::around(&*cloud.cluster(name)?, name, within(name, &ids)).await?);
        }
        estate.clusters = Fetched::Known(clusters);
        Ok(())
    }
}

fn within<'a>(cluster: &str, ids: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
    ids.into_iter().filter(|id| cluster_of(id) == cluster).cloned().collect()
}

/// A cluster that cannot be listed spoils only itself.
async fn read(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    name: String,
    focus: Option<&[String]>,
) -> (Cluster, Faults) {
    let suspended = request.ledger.open_savings.iter().map(|open| &open.target).filter(|it| it.kind == Kind::Workload);
    let listed = async {
        let api = cloud.cluster(&name)?;
        match focus {
            Some(ids) => listing::around(&*api, &name, within(&name, ids)).await,
            None => listing::everything(&*api, &name, within(&name, suspended.map(|target| &target.id))).await,
        }
    };
    match listed.await {
        Ok(mut cluster) => {
            let needs = needs(request, &cluster, focus);
            let faults = series::read(cloud.pod_metrics(&name).as_deref(), &mut cluster, &needs, request.now).await;
            (cluster, faults)
        }
        Err(fault) => {
            let workloads = Fetched::Failed(fault.message.clone());
            (Cluster { name: name.clone(), workloads, ..Cluster::default() }, vec![(name, fault)])
        }
    }
}

/// For the workloads that a rule selects, and the others in their pod groups. A capture is for other policies too.
fn needs(request: ObserveRequest<'_>, cluster: &Cluster, focus: Option<&[String]>) -> BTreeMap<String, Need> {
    let in_groups = Vec::from_iter(cluster.workloads().iter().filter(|workload| !workload.pod_groups.is_empty()));
    let need = |workload: &Workload| {
        let related =
            Vec::from_iter(in_groups.iter().copied().filter(|peer| workload.works_with(peer)).chain([workload]));
        let judged = related.iter().filter(|it| focus.is_none_or(|ids| ids.contains(&it.id)));
        let rules: Vec<(&Workload, &Rule)> = judged
            .flat_map(|it| request.rules(Kind::Workload).map(move |rule| (*it, rule)))
            .filter(|(it, rule)| request.is_capture() || selects(rule, request.scope, it))
            .collect();
        let length = rules.iter().map(|(it, rule)| rule.lookback().max(request.back_to_warning(&it.id, rule))).max()?;
        let tests = (!request.is_thorough()).then(|| rules.iter().map(|(_, rule)| (rule.floor, rule.window)).collect());
        Some((workload.id.clone(), Need { lookback: Lookback::new(length, BUCKET, request.now), tests }))
    };
    cluster.workloads().iter().filter(|workload| workload.running().next().is_some()).filter_map(need).collect()
}
