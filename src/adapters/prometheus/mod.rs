//! Instances' metrics from sources that speak PromQL, beside those from CloudWatch.

pub mod api;
mod batch;
mod exporters;
pub mod http;
mod inventory;
mod owners;
mod pods;
mod readings;
mod selection;
mod source;

use async_trait::async_trait;
use futures::future::join_all;
use futures::join;

pub use self::pods::PrometheusPods;
pub use self::source::PrometheusGpus;
use super::cloudwatch_gpus::CloudWatchGpus;
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::data::{Metric, Spec};
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::policy::metrics::OwnName;
use crate::domain::time::Time;
use crate::engine::observe::instance::gpu_metrics::{Found, GpuMetrics};
use crate::engine::observe::metrics::{Faults, Wanted};

/// Only CloudWatch's failure is the whole scope's, since the guards of every instance are read from it.
pub struct AllSources<'a> {
    pub cloudwatch: CloudWatchGpus<'a>,
    pub prometheus: Vec<PrometheusGpus<'a>>,
}

#[async_trait(?Send)]
impl GpuMetrics for AllSources<'_> {
    async fn find(&self, wanted: &dyn Fn(Signal) -> bool) -> Result<Found, Fault> {
        let others = join_all(self.prometheus.iter().map(|source| source.find(wanted)));
        joined(join!(self.cloudwatch.find(wanted), others))
    }

    async fn find_again(&self, ids: &[&str], known: &[&Metric]) -> Result<Found, Fault> {
        let others = join_all(self.prometheus.iter().map(|source| source.find_again(known)));
        joined(join!(self.cloudwatch.find_again(ids, known), others))
    }

    async fn find_power_shares(&self) -> Result<Found, Fault> {
        self.cloudwatch.find_power_shares().await
    }

    async fn find_lookalike(&self, id: &str) -> Result<Option<OwnName>, Fault> {
        self.cloudwatch.find_lookalike(id).await
    }

    fn of_host(&self, id: &str, spec: &Fetched<Spec>) -> Vec<Metric> {
        self.cloudwatch.of_host(id, spec)
    }

    async fn read(&self, mut wanted: Vec<Wanted<'_>>, now: Time) -> Faults {
        let others = self.prometheus.iter().map(|source| {
            source.read(wanted.extract_if(.., |wanted| source.owns(&wanted.query.metric)).collect(), now)
        });
        let others = join_all(others);
        wanted.shrink_to_fit();
        let (faults, others) = join!(self.cloudwatch.read(wanted, now), others);
        [faults, others.concat()].concat()
    }
}

fn joined((found, others): (Result<Found, Fault>, Vec<Found>)) -> Result<Found, Fault> {
    let mut found = found?;
    others.into_iter().for_each(|other| found.absorb(other));
    Ok(found)
}
