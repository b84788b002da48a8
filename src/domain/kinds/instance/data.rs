//! An EC2 instance and its metrics.

use std::collections::BTreeSet;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::missing::MissingMetrics;
use super::signals::{Signal, Source};
use crate::domain::catalog::{self, Card};
use crate::domain::energy::Load;
use crate::domain::fetched::Fetched;
use crate::domain::prices::Tenancy;
use crate::domain::series::{BUCKET, MetricId, Series};
use crate::domain::tags::Tags;
use crate::domain::time::Time;

const CLUSTER_TAGS: [&str; 2] = ["ray-cluster-name", "skypilot-cluster-name"];
/// The dimension that tells the cores of one device apart.
pub const CORE: &str = "NeuronCore";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub id: String,
    pub instance_type: String,
    pub state: State,
    /// The latest start, not the first.
    pub launched_at: Time,
    pub tags: Tags,
    #[serde(flatten)]
    pub setup: Setup,
    #[serde(default)]
    pub spec: Fetched<Spec>,
    #[serde(default)]
    pub stop_protection: Fetched<bool>,
    /// Whether its spot request lets it stop and start again.
    #[serde(default)]
    pub spot_can_stop: Fetched<bool>,
    /// Whether the fleet that launched it keeps up its capacity.
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub fleet_replaces_it: Fetched<bool>,
    /// The latest termination of a GPU instance whose host name EC2 no longer gives, and which may have been this one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nameless_termination_at: Option<Time>,
    /// What is wrong with each disk key that would keep it from starting.
    #[serde(default)]
    pub unusable_keys: Fetched<Vec<String>>,
    /// Every series that a source attributes to it. Host and detail series are added only for quiet accelerators.
    #[serde(default)]
    pub metrics: Fetched<Vec<Metric>>,
    #[serde(default, skip_serializing_if = "MissingMetrics::is_empty")]
    pub missing: MissingMetrics,
    /// When it began work after a quiet hour. They are read only for one that a nightly stop would take.
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub work_starts: Fetched<Vec<Time>>,
    /// Its means over the last day. They inform reports, and no decision.
    #[serde(default)]
    pub load: Load,
}

/// How an instance was launched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub zone: String,
    /// Fewer than its type has, where cores or threads were switched off.
    pub vcpus: Option<u32>,
    /// The first label of its private DNS name, which is what a `host` dimension holds by default.
    pub hostname: Option<String>,
    /// Its primary private address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// Left out once the group is known not to be a cluster.
    pub placement_group: Option<String>,
    /// A group that another account shares can be described only by this.
    pub placement_group_id: Option<String>,
    pub spot: bool,
    pub spot_request: Option<String>,
    /// The capacity reservation or block that it sits in.
    pub reservation: Option<String>,
    /// The AWS service that operates it.
    pub operator: Option<String>,
    pub instance_store_root: bool,
    /// A public address that is not Elastic, and so changes with a stop.
    pub ephemeral_ip: Option<String>,
    /// Why it last stopped, as EC2's code.
    pub stop_reason: Option<String>,
    /// When it last stopped, or was terminated.
    pub stopped_at: Option<Time>,
    /// Its billing code, such as `RunInstances:0002` for Windows. `None` for a Linux that costs nothing.
    pub licence: Option<String>,
    pub tenancy: Tenancy,
    /// Whether its image's seller adds a fee, which AWS's prices leave out.
    pub has_marketplace_fee: bool,
    pub on_outpost: bool,
}

/// Capacity that is paid for whether or not an instance runs on it.
pub enum Prepaid<'a> {
    Reservation(&'a str),
    Host,
    Outpost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fleet<'a> {
    Ec2(&'a str),
    Spot(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Pending,
    Running,
    Stopping,
    Stopped,
    Terminated,
}

/// What DescribeInstanceTypes says of a type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub vcpus: u32,
    pub ram_mib: u64,
    pub accelerators: u32,
    /// Such as `NVIDIA A10G`.
    pub card: String,
    pub local_disk_gb: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub id: MetricId,
    pub source: Source,
    pub signal: Signal,
    /// The accelerator that it measures. `None` for a roll-up, or a figure of the whole host.
    pub device: Option<String>,
    /// Whether a 0 alone shows nothing, as under MIG or time slicing.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub needs_power: bool,
    /// One value a period, by the signal's statistic.
    #[serde(default)]
    pub values: Fetched<Series>,
    /// How many samples each value stands on. Fetched for utilization only.
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub samples: Fetched<Series>,
    /// Each period's minimum. Fetched for one GPU's memory, and for EC2's reading of its power.
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub lows: Fetched<Series>,
    /// Maxima over an `oversized` rule's window.
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub long_peaks: Fetched<Series>,
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub long_means: Fetched<Series>,
}

/// Those of one source, so that none counts twice, and a roll-up only where there is nothing finer.
pub fn representative<'a>(metrics: impl Iterator<Item = &'a Metric>) -> Vec<&'a Metric> {
    let is_silent = |metric: &Metric| metric.values.known().is_some_and(|series| series.newest().is_none());
    let mut metrics: Vec<&Metric> = metrics.filter(|metric| !is_silent(metric)).collect();
    let rank = |metric: &Metric| (metric.device.is_none(), metric.source);
    let best = metrics.iter().map(|metric| rank(metric)).min();
    metrics.retain(|metric| Some(rank(metric)) == best);
    metrics
}

pub fn is_instance_id(text: &str) -> bool {
    text.strip_prefix("i-").is_some_and(|id| [8, 17].contains(&id.len()) && id.bytes().all(|b| b.is_ascii_hexdigit()))
}

impl MetricId {
    /// A script of one's own can give the dimension any name. A `host` is a name, whatever it looks like.
    pub fn instance_id(&self) -> Option<&str> {
        let mut others = self.dimensions.iter().filter(|(name, _)| name != "host").map(|(_, value)| value.as_str());
        self.dimension("InstanceId").or_else(|| others.find(|value| is_instance_id(value)))
    }
}

impl Metric {
    /// With nothing read yet.
    pub fn new(id: MetricId, source: Source, signal: Signal, device: Option<String>) -> Self {
        let [values, samples, lows, long_peaks, long_means] = Default::default();
        Self { id, source, signal, device, needs_power: false, values, samples, lows, long_peaks, long_means }
    }

    /// Which core of its device it measures, where the device has several.
    pub fn core(&self) -> Option<&str> {
        self.id.dimension(CORE)
    }

    /// How far its readings ranged within each period, where its minima were read.
    pub fn swings(&self) -> Option<Series> {
        let (peaks, lows) = (self.values.known()?, self.lows.known()?);
        let swing = |(index, peak): (usize, Option<f64>)| {
            let (peak, low) = (peak?, lows.at(peaks.start + peaks.period.times(index))?);
            (self.signal.is_plausible(peak) && self.signal.is_plausible(low)).then_some(peak - low)
        };
        Some(Series { values: peaks.values.iter().enumerate().map(swing).collect(), ..*peaks })
    }
}

impl Setup {
    pub fn prepaid(&self) -> Option<Prepaid<'_>> {
        let hardware = (self.tenancy == Tenancy::Host).then_some(Prepaid::Host);
        self.reservation
            .as_deref()
            .map(Prepaid::Reservation)
            .or(hardware)
            .or(self.on_outpost.then_some(Prepaid::Outpost))
    }

    /// Whether it costs something other than Linux on shared hardware does.
    pub fn has_own_price(&self) -> bool {
        self.licence.is_some() || self.tenancy != Tenancy::Shared
    }
}

impl<'a> Fleet<'a> {
    pub fn id(self) -> &'a str {
        match self {
            Self::Ec2(id) | Self::Spot(id) => id,
        }
    }
}

impl Spec {
    /// For a type that EC2 has retired and no longer describes, though its instances run on.
    pub fn from_catalog(instance_type: &str) -> Option<Self> {
        let shape = catalog::shape(instance_type)?;
        Some(Self {
            vcpus: shape.vcpus,
            ram_mib: (shape.ram_gib * 1024.0) as u64,
            accelerators: shape.cards.ceil() as u32,
            card: shape.card.clone(),
            local_disk_gb: shape.local_disk_gb,
        })
    }
}

impl Instance {
    pub fn new(id: String, instance_type: String, state: State, launched_at: Time, tags: Tags, setup: Setup) -> Self {
        Self {
            id,
            instance_type,
            state,
            launched_at,
            tags,
            setup,
            spec: Fetched::NotFetched,
            stop_protection: Fetched::NotFetched,
            spot_can_stop: Fetched::NotFetched,
            fleet_replaces_it: Fetched::NotFetched,
            nameless_termination_at: None,
            unusable_keys: Fetched::NotFetched,
            metrics: Fetched::NotFetched,
            missing: MissingMetrics::default(),
            work_starts: Fetched::NotFetched,
            load: Load::default(),
        }
    }

    pub fn is_billed(&self) -> bool {
        matches!(self.state, State::Pending | State::Running)
    }

    pub fn is_running(&self) -> bool {
        self.state == State::Running
    }

    /// Where its type could not be described, the family's name decides, so that it is reported and not dropped.
    pub fn is_accelerated(&self) -> bool {
        match self.spec.known() {
            Some(spec) => spec.accelerators > 0,
            None => catalog::is_accelerated(&self.instance_type),
        }
    }

    pub fn card(&self) -> Option<&'static Card> {
        let listed = catalog::shape(&self.instance_type).map(|shape| shape.card.as_str());
        catalog::card(listed.or(self.spec.known().map(|spec| spec.card.as_str()))?)
    }

    pub fn vcpus(&self) -> Option<u32> {
        self.setup.vcpus.or(self.spec.known().map(|spec| spec.vcpus)).filter(|count| *count > 0)
    }

    pub fn signals(&self, signal: Signal) -> impl Iterator<Item = &Metric> {
        self.metrics.known().into_iter().flatten().filter(move |metric| metric.signal == signal)
    }

    /// Why a series that names only a host could be that of a terminated instance, if one could.
    pub fn doubt_about_its_metrics(&self) -> Option<String> {
        let terminated_at = self.nameless_termination_at?;
        let by_host = self.signals(Signal::Utilization).filter(|metric| metric.id.instance_id().is_none());
        let newest = by_host.filter_map(|metric| metric.values.known()?.newest()).map(|(at, _)| at).max()?;
        // An instance publishes for a little longer while it shuts down.
        (newest < terminated_at + BUCKET).then(|| {
            format!(
                "its metrics name only a host, and may be those of a GPU instance that was terminated at {}; \
                 adding InstanceId to the agent's append_dimensions, or instance_id to an exporter's labels, settles that",
                terminated_at.friendly()
            )
        })
    }

    /// The first source that has a fresh reading of each of its accelerators.
    pub fn metrics_source(&self, now: Time) -> Option<Source> {
        let expected = self.spec.known()?.accelerators as usize;
        let fresh = self
            .signals(Signal::Utilization)
            .filter(|metric| metric.values.known().is_some_and(|it| it.current(now).is_some()));
        let devices = BTreeSet::from_iter(fresh.filter_map(|metric| Some((metric.source, metric.device.as_ref()?))));
        let mut sources = devices.iter().map(|(source, _)| *source);
        sources.find(|source| devices.iter().filter(|(own, _)| own == source).count() >= expected)
    }

    /// The fleet that launched it.
    pub fn fleet(&self) -> Option<Fleet<'_>> {
        let spot = || self.tags.exact("aws:ec2spot:fleet-request-id").map(Fleet::Spot);
        self.tags.exact("aws:ec2:fleet-id").map(Fleet::Ec2).or_else(spot)
    }

    /// The series of `signal` that count each accelerator once.
    pub fn representative(&self, signal: Signal) -> Vec<&Metric> {
        representative(self.signals(signal))
    }

    /// The highest reading of `signal` in each period, over all its series. `Ok(None)` if it has none.
    pub fn highest(&self, signal: Signal) -> Result<Option<Series>, &str> {
        self.metrics.get()?;
        let all = self.signals(signal).map(|metric| metric.values.get()).collect::<Result<Vec<_>, _>>()?;
        Ok(Series::combine(all, f64::max))
    }

    /// The same instance, with another of each metric's series as its values.
    pub fn seen_by(&self, series: impl Fn(&Metric) -> &Fetched<Series>) -> Self {
        let mut view = self.clone();
        if let Fetched::Known(metrics) = &mut view.metrics {
            for metric in metrics {
                (metric.values, metric.lows) = (series(metric).clone(), Fetched::NotFetched);
            }
        }
        view
    }

    /// The clusters that it belongs to, as (what kind, its name).
    pub fn clusters(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let tagged = CLUSTER_TAGS.into_iter().flat_map(|key| self.tags.values(key).map(move |name| (key, name)));
        self.setup.placement_group.as_deref().map(|name| ("placement group", name)).into_iter().chain(tagged)
    }
}
