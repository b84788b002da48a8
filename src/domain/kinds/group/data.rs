//! An Auto Scaling group, with its members and the traffic that it is sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::catalog;
use crate::domain::fetched::Fetched;
use crate::domain::kinds::instance::data::{Instance, State};
use crate::domain::series::{MetricId, Series, Stat};
use crate::domain::tags::{LOCAL_DISK, Tags, same_text};
use crate::domain::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    /// Tells it from an earlier group of the same name.
    pub created_at: Option<Time>,
    pub tags: Tags,
    pub min: u32,
    pub desired: u32,
    pub max: u32,
    /// The names of its suspended processes.
    pub suspended: BTreeSet<String>,
    pub members: Vec<Member>,
    pub is_being_deleted: bool,
    pub has_warm_pool: bool,
    /// Whether its sizes count vCPUs, memory or weights, and not instances.
    pub is_weighted: bool,
    /// The AWS service that operates it.
    pub operator: Option<String>,
    pub traffic_sources: Vec<TrafficSource>,
    /// Its members as EC2 has them, with their metrics. One that has been terminated is left out.
    pub instances: Fetched<Vec<Instance>>,
    /// The launch hooks that terminate an instance if nothing answers them.
    pub abandoning_hooks: Fetched<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: String,
    pub instance_type: String,
    pub lifecycle: Lifecycle,
    pub is_protected_from_scale_in: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lifecycle {
    /// Launching, or coming back from standby.
    Pending,
    InService,
    EnteringStandby,
    Standby,
    /// Being terminated or detached.
    Leaving,
}

/// A load balancer or a target group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrafficSource {
    /// An ARN, or a classic load balancer's name.
    pub id: String,
    /// Empty where its requests cannot be counted.
    pub metrics: Fetched<Vec<TrafficMetric>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrafficMetric {
    pub id: MetricId,
    pub signal: TrafficSignal,
    pub values: Fetched<Series>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrafficSignal {
    /// Requests, or new connections. It is silent when there are none.
    Requests,
    OpenConnections,
    /// Published for as long as it has targets, which shows that the silence of the others is real.
    HealthyTargets,
}

impl Group {
    /// By the types' names, since its members are described only if it is.
    pub fn is_accelerated(&self) -> bool {
        self.members.iter().any(|member| catalog::is_accelerated(&member.instance_type))
    }

    pub fn member(&self, id: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn instances(&self) -> &[Instance] {
        self.instances.items()
    }

    pub fn instance(&self, id: &str) -> Option<&Instance> {
        self.instances().iter().find(|instance| instance.id == id)
    }

    /// The members that bill.
    pub fn running(&self) -> impl Iterator<Item = &Instance> + Clone {
        self.instances().iter().filter(|instance| instance.is_billed())
    }

    /// The latest start of a member that runs.
    pub fn since(&self) -> Option<Time> {
        self.running().map(|instance| instance.launched_at).max()
    }

    pub fn traffic(&self) -> impl Iterator<Item = &TrafficMetric> {
        self.traffic_sources.iter().filter_map(|source| source.metrics.known()).flatten()
    }

    /// Takes its members out of `all`. What its own tag says of local disks goes for each of them.
    pub fn take_instances(&mut self, all: &mut Vec<Instance>) {
        let of_disks: Tags = self.tags.iter().filter(|(key, _)| same_text(key, LOCAL_DISK)).collect();
        let own = all.extract_if(.., |instance| self.member(&instance.id).is_some());
        let own = own.filter(|instance| instance.state != State::Terminated);
        let own = own.map(|instance| Instance { tags: instance.tags.joined(&of_disks), ..instance }).collect();
        self.instances = Fetched::Known(own);
    }
}

impl Lifecycle {
    pub fn is_on_standby(self) -> bool {
        matches!(self, Self::EnteringStandby | Self::Standby)
    }
}

impl TrafficSignal {
    pub fn stat(self) -> Stat {
        if self == Self::Requests { Stat::Sum } else { Stat::Maximum }
    }
}
