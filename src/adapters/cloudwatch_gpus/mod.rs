//! Instances' metrics from CloudWatch, whatever dimensions their agents were set up with.

mod lookalike;
pub mod names;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use self::names::{POWER_SHARE, PUBLISHED, host_metrics, recognise};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::data::{Metric, Spec};
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::domain::policy::metrics::OwnName;
use crate::domain::series::MetricId;
use crate::domain::time::Time;
use crate::engine::each;
use crate::engine::observe::instance::gpu_metrics::{Found, GpuMetrics};
use crate::engine::observe::instance::hosts::Hosts;
use crate::engine::observe::metrics::{self, Faults, Wanted};
use crate::engine::observe::ports::{MetricFilter, Metrics};

/// Every name of a pass at once. ListMetrics allows 25 calls a second.
const LISTINGS_AT_ONCE: usize = 16;

/// All the series of a namespace, or `None` if they take more than a page.
type WholeNamespace = Result<Option<Vec<MetricId>>, Fault>;

pub struct CloudWatchGpus<'a> {
    metrics: &'a dyn Metrics,
    own_names: &'a [OwnName],
    hosts: Rc<Hosts>,
    /// A source's own namespace is often empty or small, and then one call stands for those of all its names.
    namespaces: BTreeMap<&'static str, OnceCell<WholeNamespace>>,
}

#[async_trait(?Send)]
impl GpuMetrics for CloudWatchGpus<'_> {
    /// Lists the whole scope by metric name: a few calls, however many instances there are.
    async fn find(&self, wanted: &dyn Fn(Signal) -> bool) -> Result<Found, Fault> {
        let published = PUBLISHED.iter().filter(|known| known.source != Source::Ec2 && wanted(known.signal));
        let own = self.own_names.iter().filter(|_| wanted(Signal::Utilization));
        let names = published
            .map(|known| (known.source.namespace(), known.name))
            .chain(own.map(|own| (Some(own.namespace.as_str()), own.name.as_str())));
        let filters = names.map(|(namespace, name)| MetricFilter { namespace, name: Some(name), dimension: None });
        Ok(self.by_owner(self.list(filters).await?))
    }

    /// Series that name only a host cannot be listed by instance, and come from `known`.
    async fn find_again(&self, ids: &[&str], known: &[&Metric]) -> Result<Found, Fault> {
        let mut listed = self.list(ids.iter().map(|id| of_instance(id))).await?;
        listed.extend(known.iter().map(|metric| metric.id.clone()));
        Ok(self.by_owner(listed))
    }

    async fn find_power_shares(&self) -> Result<Found, Fault> {
        let filter = MetricFilter { namespace: Source::Ec2.namespace(), name: Some(POWER_SHARE), dimension: None };
        let mut found = Found::default();
        for id in self.metrics.list_metrics(filter).await? {
            if let Some((owner, gpu)) = id.dimension("InstanceId").zip(id.dimension("GpuId")) {
                let metric = Metric::new(id.clone(), Source::Ec2, Signal::PowerShare, Some(gpu.to_owned()));
                found.series.entry(owner.to_owned()).or_default().push(metric);
            }
        }
        Ok(found)
    }

    async fn find_lookalike(&self, id: &str) -> Result<Option<OwnName>, Fault> {
        let listed = self.metrics.list_metrics(of_instance(id)).await?;
        let unread = listed.iter().filter(|id| self.own_name(id).is_none() && recognise((*id).clone()).is_none());
        Ok(unread.filter_map(lookalike::guess).min_by_key(|guess| (guess.gpu_dimension.is_none(), guess.clone())))
    }

    fn of_host(&self, id: &str, spec: &Fetched<Spec>) -> Vec<Metric> {
        host_metrics(id, spec).collect()
    }

    async fn read(&self, wanted: Vec<Wanted<'_>>, now: Time) -> Faults {
        metrics::read(self.metrics, wanted, now).await
    }
}

impl<'a> CloudWatchGpus<'a> {
    pub fn new(metrics: &'a dyn Metrics, own_names: &'a [OwnName], hosts: Rc<Hosts>) -> Self {
        let listed = PUBLISHED.iter().filter(|known| known.source != Source::Ec2);
        let namespaces = listed.filter_map(|known| Some((known.source.namespace()?, OnceCell::new()))).collect();
        Self { metrics, own_names, hosts, namespaces }
    }

    async fn list(&self, filters: impl Iterator<Item = MetricFilter<'_>>) -> Result<BTreeSet<MetricId>, Fault> {
        let mut listed = BTreeSet::new();
        for listing in each(filters, LISTINGS_AT_ONCE, |filter| self.list_one(filter)).await {
            listed.extend(listing?);
        }
        Ok(listed)
    }

    async fn list_one(&self, filter: MetricFilter<'_>) -> Result<Vec<MetricId>, Fault> {
        if let MetricFilter { namespace: Some(namespace), name: Some(name), dimension: None } = filter
            && let Some(whole) = self.namespaces.get(namespace)
        {
            let whole = whole.get_or_init(|| self.metrics.list_small_namespace(namespace)).await;
            if let Some(all) = whole.as_ref().map_err(Fault::clone)? {
                return Ok(all.iter().filter(|id| id.name == name).cloned().collect());
            }
        }
        self.metrics.list_metrics(filter).await
    }

    fn own_name(&self, id: &MetricId) -> Option<&OwnName> {
        self.own_names.iter().find(|own| (&own.namespace, &own.name) == (&id.namespace, &id.name))
    }

    fn by_owner(&self, listed: BTreeSet<MetricId>) -> Found {
        let mut found = Found::default();
        for id in listed {
            let by_host = || self.hosts.instance(id.dimension("host")?);
            let Some(owner) = id.instance_id().or_else(by_host).map(str::to_owned) else { continue };
            let as_own = || {
                // With one GPU, the instance's series is that GPU's.
                let has_one = self.hosts.machine(&owner).is_some_and(|machine| machine.accelerators == 1);
                let gpu = match &self.own_name(&id)?.gpu_dimension {
                    Some(name) => id.dimension(name),
                    None => has_one.then_some("0"),
                };
                Some(Metric::new(id.clone(), Source::OwnName, Signal::Utilization, gpu.map(str::to_owned)))
            };
            let metric = recognise(id.clone()).or_else(as_own).filter(|metric| metric.source != Source::Ec2);
            if let Some(metric) = metric {
                found.series.entry(owner).or_default().push(metric);
            }
        }
        found
    }
}

fn of_instance(id: &str) -> MetricFilter<'_> {
    MetricFilter { dimension: Some(("InstanceId", id)), ..MetricFilter::default() }
}
