//! Letting an endpoint scale to zero. gpusweep sets no count: auto scaling takes the instances away, and brings them back.

mod allow;
mod guards;
mod restore;

use serde::{Deserialize, Serialize};

pub use self::allow::ScaleToZero;
pub use self::guards::{holds, loss};
pub use self::restore::RestoreScaling;
use super::blueprint::ScalingPart;
use super::data::{Detail, Endpoint, Scaling};
use super::operation::{Call, Seen};
use super::raw::{BACKLOG_PER_INSTANCE, INVOCATIONS_PER_COPY, ScalingRequest};
use crate::domain::series::MetricId;

/// IAM lets gpusweep write and delete only the alarms whose names begin so.
const ALARM_PREFIX: &str = "gpusweep-wake/";
pub const WAKE_POLICY: &str = "gpusweep-wake";
const SCALE_IN_POLICY: &str = "gpusweep-scale-in";

/// What auto scaling counts: an asynchronous endpoint's instances, or a component's copies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    /// Its id in Application Auto Scaling.
    pub id: String,
    pub component: Option<String>,
    /// As it was judged.
    pub count: u32,
}

/// An endpoint's units, and their scaling as their owner had it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Before {
    pub units: Vec<Unit>,
    pub scaling: Scaling,
}

/// An alarm that one reading of 1 or more trips.
#[derive(Clone, Debug, PartialEq)]
pub struct WakeAlarm {
    pub name: String,
    pub metric: MetricId,
    /// The ARN of the policy that it runs.
    pub policy: String,
}

impl Before {
    /// `None` unless every part was read.
    pub fn of(endpoint: &Endpoint) -> Option<Self> {
        let mut scaling = endpoint.scaling.known()?.clone();
        scaling.policies.retain(|policy| !is_ours(policy));
        Some(Self { units: units(endpoint, endpoint.detail.known()?)?, scaling })
    }

    pub fn ids(&self) -> Vec<String> {
        self.units.iter().map(|unit| unit.id.clone()).collect()
    }
}

fn units(endpoint: &Endpoint, detail: &Detail) -> Option<Vec<Unit>> {
    if detail.is_async() && !detail.may_have_components() {
        let counts = detail.variants.iter().map(|variant| variant.count());
        let all = detail.scaling_ids(&endpoint.name).into_iter().zip(counts);
        return Some(all.map(|(id, count)| Unit { id, component: None, count }).collect());
    }
    let unit = |name: &String| {
        let count = endpoint.copies.known()?.get(name)?.desired;
        Some(Unit { id: component_id(name), component: Some(name.clone()), count })
    };
    endpoint.components.known()?.iter().map(unit).collect()
}

pub fn component_id(name: &str) -> String {
    format!("inference-component/{name}")
}

fn is_ours(policy: &ScalingRequest) -> bool {
    policy.name().is_some_and(|name| [WAKE_POLICY, SCALE_IN_POLICY].contains(&name))
}

fn put_policy(request: ScalingRequest) -> Call {
    Call::PutScaling { part: ScalingPart::Policy, request }
}

impl Unit {
    pub fn alarm_name(&self) -> String {
        format!("{ALARM_PREFIX}{}", self.id)
    }

    /// Its id and its dimension, which every request on it names.
    fn target(&self) -> [&str; 2] {
        let dimension = match self.component {
            Some(_) => "sagemaker:inference-component:DesiredCopyCount",
            None => "sagemaker:variant:DesiredInstanceCount",
        };
        [&self.id, dimension]
    }

    /// Those of `all` that are about it.
    fn among<'a>(&'a self, all: &'a [ScalingRequest]) -> impl Iterator<Item = &'a ScalingRequest> {
        all.iter().filter(|request| request.target() == self.target())
    }

    /// Its scalable target, if `scaling` has one.
    fn target_in<'a>(&'a self, scaling: &'a Scaling) -> Option<&'a ScalingRequest> {
        self.among(&scaling.targets).next()
    }

    /// The call that registers its target. Without `max`, the maximum stays as it is.
    fn set_limits(&self, min: u32, max: Option<u32>) -> Call {
        Call::PutScaling { part: ScalingPart::Target, request: ScalingRequest::limits(self.target(), min, max) }
    }

    fn alarm(&self, endpoint: &str, policy: &str) -> WakeAlarm {
        let (name, dimension) = match &self.component {
            Some(component) => ("NoCapacityInvocationFailures", ("InferenceComponentName", component.as_str())),
            None => ("HasBacklogWithoutCapacity", ("EndpointName", endpoint)),
        };
        let metric = MetricId::new("AWS/SageMaker", name, &[dimension]);
        WakeAlarm { name: self.alarm_name(), metric, policy: policy.to_owned() }
    }

    /// Whether this tracking policy's metric reads 0 when nothing is asked. One that tracks CPU, say, never gets there.
    fn reaches_zero_by(&self, policy: &ScalingRequest) -> bool {
        let own: &[&str] = match self.component {
            Some(_) => &[INVOCATIONS_PER_COPY, "SageMakerInferenceComponentConcurrentRequestsPerCopyHighResolution"],
            None => &[BACKLOG_PER_INSTANCE],
        };
        policy.tracked_metric().is_some_and(|metric| own.contains(&metric))
    }

    fn running(&self, live: &Detail, seen: &Seen) -> u32 {
        match &self.component {
            Some(name) => seen.copies.get(name).map_or(0, |copies| copies.current),
            None => live.instance_count(),
        }
    }

    /// SageMaker refuses a change of scaling while it updates the endpoint or the component.
    fn is_updating(&self, live: &Detail, seen: &Seen) -> bool {
        let copies = self.component.as_ref().and_then(|name| seen.copies.get(name));
        live.status.ends_with("Updating") || copies.is_some_and(|copies| copies.is_updating)
    }
}
