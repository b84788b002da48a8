//! A SageMaker endpoint, its metrics, and all that deleting it would lose.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::raw::{Config, ScalingRequest};
use crate::domain::fetched::Fetched;
use crate::domain::scope::Scope;
use crate::domain::series::{MetricId, Series, Stat};
use crate::domain::tags::Tags;
use crate::domain::time::Time;

pub const IN_SERVICE: &str = "InService";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub name: String,
    pub detail: Fetched<Detail>,
    pub tags: Fetched<Tags>,
    /// The names of its inference components.
    pub components: Fetched<Vec<String>>,
    /// By component. They are read only for a rule that would scale them.
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub copies: Fetched<BTreeMap<String, Copies>>,
    pub metrics: Vec<EndpointMetric>,
    pub scaling: Fetched<Scaling>,
    /// Models that its config names and that no longer exist.
    pub missing_models: Fetched<Vec<String>>,
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub dependants: Fetched<Vec<Dependant>>,
}

/// How many copies of an inference component there are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copies {
    pub desired: u32,
    pub current: u32,
    pub is_updating: bool,
    /// An adapter runs in the copies of another component.
    pub is_adapter: bool,
    /// The models that a new copy would load.
    pub models: Vec<String>,
}

/// Something else of SageMaker's that names an endpoint, and needs it to exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dependant {
    MonitoringSchedule { name: String },
    InferenceRouter { name: String, scope: Scope },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    pub arn: String,
    pub status: String,
    pub failure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    pub modified_at: Time,
    pub config_name: String,
    /// `None` if it was deleted.
    pub config: Option<Config>,
    pub variants: Vec<Variant>,
}

/// A production or shadow variant, as it runs now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    /// Each instance type with its live count. Several for instance pools; none for serverless.
    pub fleet: Vec<(String, u32)>,
    pub weight: Option<f64>,
    /// None where inference components supply the models.
    pub models: Vec<String>,
}

/// Application Auto Scaling's settings, each as the request that would make it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scaling {
    pub targets: Vec<ScalingRequest>,
    pub policies: Vec<ScalingRequest>,
    pub schedules: Vec<ScalingRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndpointMetric {
    pub id: MetricId,
    pub signal: EndpointSignal,
    pub values: Fetched<Series>,
    /// The same in five-minute buckets, as far back as a backtest needs.
    #[serde(default, skip_serializing_if = "Fetched::is_not_fetched")]
    pub history: Fetched<Series>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EndpointSignal {
    Requests,
    /// The same metrics further back, to date the last request.
    EarlierRequests,
    Backlog,
    /// Percent, summed over an instance's GPUs.
    Gpu,
    /// Percent, summed over an instance's GPUs.
    GpuMemory,
    /// Its lowest in each period, which shows a move that begins and ends within one.
    GpuMemoryLow,
    /// Percent, summed over an instance's cores.
    Cpu,
    Memory,
    GpuMean,
    CpuMean,
    /// The model's mean, in microseconds.
    Latency,
}

impl Endpoint {
    pub fn new(name: String, detail: Fetched<Detail>) -> Self {
        Self {
            name,
            detail,
            tags: Fetched::NotFetched,
            components: Fetched::NotFetched,
            copies: Fetched::NotFetched,
            metrics: Vec::new(),
            scaling: Fetched::NotFetched,
            missing_models: Fetched::NotFetched,
            dependants: Fetched::NotFetched,
        }
    }

    pub fn has_components(&self) -> bool {
        !self.components.items().is_empty()
    }

    /// The series that show its use, by the names that each kind of endpoint publishes under. Nothing is fetched yet.
    pub fn wanted_metrics(&self, for_sizing: bool) -> Vec<EndpointMetric> {
        const TRAFFIC: &str = "AWS/SageMaker";
        const HOST: &str = "/aws/sagemaker/Endpoints";
        let Some(detail) = self.detail.known() else { return Vec::new() };
        let mut wanted = Vec::new();
        let mut want = |signal, namespace, name, dimensions: &[(&str, &str)]| {
            wanted.push(EndpointMetric::unread(MetricId::new(namespace, name, dimensions), signal));
        };
        for variant in &detail.variants {
            let own = [("EndpointName", self.name.as_str()), ("VariantName", variant.name.as_str())];
            want(EndpointSignal::Requests, TRAFFIC, "Invocations", &own);
            if detail.is_async() {
                want(EndpointSignal::Requests, TRAFFIC, "InvocationsProcessed", &own);
                want(EndpointSignal::Requests, TRAFFIC, "InvocationFailures", &own);
            }
            want(EndpointSignal::GpuMean, HOST, "GPUUtilization", &own);
            if for_sizing {
                want(EndpointSignal::CpuMean, HOST, "CPUUtilization", &own);
                want(EndpointSignal::Latency, TRAFFIC, "ModelLatency", &own);
            }
            if variant.count() > 0 {
                want(EndpointSignal::Cpu, HOST, "CPUUtilization", &own);
                want(EndpointSignal::Memory, HOST, "MemoryUtilization", &own);
                want(EndpointSignal::Gpu, HOST, "GPUUtilization", &own);
                want(EndpointSignal::GpuMemory, HOST, "GPUMemoryUtilization", &own);
            }
            // With several instances, the lowest and the highest can be two steady ones.
            if variant.count() == 1 {
                want(EndpointSignal::GpuMemoryLow, HOST, "GPUMemoryUtilization", &own);
            }
        }
        if detail.is_async() {
            want(EndpointSignal::Backlog, TRAFFIC, "ApproximateBacklogSize", &[("EndpointName", &self.name)]);
        }
        for component in self.components.items() {
            want(EndpointSignal::Requests, TRAFFIC, "Invocations", &[("InferenceComponentName", component)]);
        }
        wanted
    }

    /// The series of `signal` joined period by period, for one variant or for all. `Ok(None)` if none was asked for.
    pub fn series(&self, signal: EndpointSignal, variant: Option<&str>) -> Result<Option<Series>, &str> {
        let is_wanted = |metric: &&EndpointMetric| {
            metric.signal == signal && variant.is_none_or(|name| metric.id.dimension("VariantName") == Some(name))
        };
        let all =
            self.metrics.iter().filter(is_wanted).map(|metric| metric.values.get()).collect::<Result<Vec<_>, _>>()?;
        Ok(Series::combine(all, if signal.stat() == Stat::Sum { |a, b| a + b } else { f64::max }))
    }
}

impl Scaling {
    pub fn governs(&self, variant: &str) -> bool {
        self.targets.iter().any(|target| target.target()[0].rsplit('/').next() == Some(variant))
    }
}

impl EndpointMetric {
    pub fn unread(id: MetricId, signal: EndpointSignal) -> Self {
        Self { id, signal, values: Fetched::NotFetched, history: Fetched::NotFetched }
    }
}

impl EndpointSignal {
    /// Whether the idle condition reads it.
    pub fn shows_idleness(self) -> bool {
        !matches!(self, Self::EarlierRequests | Self::GpuMean | Self::CpuMean | Self::Latency)
    }

    pub fn stat(self) -> Stat {
        match self {
            Self::Requests | Self::EarlierRequests => Stat::Sum,
            Self::GpuMean | Self::CpuMean | Self::Latency => Stat::Average,
            Self::GpuMemoryLow => Stat::Minimum,
            _ => Stat::Maximum,
        }
    }
}

impl Detail {
    pub fn is_in_service(&self) -> bool {
        self.status == IN_SERVICE
    }

    pub fn is_being_deleted(&self) -> bool {
        self.status == "Deleting"
    }

    pub fn failure_reason(&self) -> &str {
        self.failure.as_deref().unwrap_or("no reason given")
    }

    pub fn is_async(&self) -> bool {
        self.config.as_ref().is_some_and(Config::is_async)
    }

    pub fn is_prepaid(&self) -> bool {
        self.config.as_ref().is_some_and(Config::is_prepaid)
    }

    pub fn may_have_components(&self) -> bool {
        self.variants.iter().any(|variant| variant.models.is_empty())
    }

    pub fn fleet(&self) -> impl Iterator<Item = &(String, u32)> {
        self.variants.iter().flat_map(|variant| &variant.fleet)
    }

    /// Its variants' ids in Application Auto Scaling.
    pub fn scaling_ids(&self, endpoint: &str) -> Vec<String> {
        self.variants.iter().map(|variant| format!("endpoint/{endpoint}/variant/{}", variant.name)).collect()
    }

    pub fn instance_count(&self) -> u32 {
        self.variants.iter().map(Variant::count).fold(0, u32::saturating_add)
    }
}

impl Variant {
    pub fn count(&self) -> u32 {
        self.fleet.iter().map(|(_, count)| *count).fold(0, u32::saturating_add)
    }
}
