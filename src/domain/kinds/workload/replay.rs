//! A workload in a backtest, and its chart. It is replayed with the pods that it has today.

use super::data::{Cluster, Pod, Workload};
use super::{bill, node_types, selects};
use crate::domain::chart::{Chart, Charted};
use crate::domain::fetched::Fetched;
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::chart;
use crate::domain::kinds::instance::replay::{self, as_of};
use crate::domain::kinds::replay::{AsOfView, Indexer, Outline, Recorded, Replay};
use crate::domain::policy::Rule;
use crate::domain::prices::Tariff;
use crate::domain::scope::Scope;
use crate::domain::target::Target;
use crate::domain::time::Time;

pub const REPLAY: Replay = Replay {
    resources: |estate| estate.workloads().map(|workload| workload as &dyn Recorded).collect(),
    // An id holds its cluster's name, so one list can hold them all.
    clear: |estate| {
        estate.clusters = Fetched::Known(vec![Cluster { workloads: Fetched::Known(Vec::new()), ..Cluster::default() }])
    },
    ..replay::REPLAY
};

impl Recorded for Workload {
    fn outline(&self) -> Outline<'_> {
        let pods = || self.running().map(|pod| pod.machine.outline());
        // Its own pods without GPUs can hold it as peers do.
        let own = self.running().any(|pod| !pod.has_gpus()).then_some(&self.id);
        Outline {
            target: Target::new(Kind::Workload, &self.id),
            name: Some(self.address.name.clone()),
            resource_type: node_types(self),
            tags: Some(&self.tags),
            clusters: self.pod_groups.iter().chain(own).map(|name| ("pod group", name.as_str())).collect(),
            is_accelerated: self.holders().next().is_some(),
            judged_series: pods().flat_map(|pod| pod.judged_series).collect(),
            all_series: pods().flat_map(|pod| pod.all_series).collect(),
            latest_start: self.running().map(|pod| pod.machine.launched_at).max(),
            is_up: self.running().next().is_some(),
        }
    }

    fn is_selected_by(&self, rule: &Rule, scope: &Scope) -> bool {
        selects(rule, scope, self)
    }

    fn monthly_usd(&self, tariff: Tariff<'_>) -> Option<f64> {
        self.holders().map(|(pod, share)| Some(bill::price(tariff, &pod.machine, share)?.monthly_usd)).sum()
    }

    fn index(&self, rule: &Rule, indexer: &mut Indexer) {
        self.running().for_each(|pod| replay::index_machine(&pod.machine, rule, indexer));
    }

    fn add_to(&self, estate: &mut Estate, view: AsOfView) {
        let pod = |pod: &Pod| Pod {
            share: pod.share.clone(),
            empty_dirs: pod.empty_dirs.clone(),
            ephemeral_volumes: pod.ephemeral_volumes.clone(),
            machine: as_of(&pod.machine, view),
            ..*pod
        };
        let all = estate.clusters.known_mut().and_then(|clusters| clusters.first_mut()?.workloads.known_mut());
        all.into_iter().for_each(|all| {
            all.push(Self {
                id: self.id.clone(),
                address: self.address.clone(),
                uid: self.uid.clone(),
                tags: self.tags.clone(),
                other_tags: self.other_tags.clone(),
                switch: self.switch.clone(),
                reverted_by: self.reverted_by.clone(),
                is_rolling_out: false,
                pod_groups: self.pod_groups.clone(),
                pods: self.running().map(pod).collect(),
                ..*self
            })
        });
    }
}

impl Charted for Workload {
    fn chart(&self, rule: &Rule, now: Time) -> Option<Chart> {
        chart::of_each("pod", self.running().map(|pod| &pod.machine), rule, now)
    }
}
