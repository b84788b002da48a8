//! Asynchronous endpoints, and the auto scaling that takes their instances away and, if it is set up to, brings them back.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::lagging::Lagging;
use super::world::{World, idle_endpoint};
use crate::domain::kinds::endpoint::blueprint::ScalingPart;
use crate::domain::kinds::endpoint::data::{IN_SERVICE, Scaling};
use crate::domain::kinds::endpoint::operation::Call;
use crate::domain::kinds::endpoint::raw::ScalingRequest;
use crate::domain::time::{Span, Time};

const TRACKING: &str = "TargetTrackingScalingPolicyConfiguration";
pub const BACKLOG: &str = "ApproximateBacklogSizePerInstance";
const INVOCATIONS: &str = "SageMakerInferenceComponentInvocationsPerCopy";
const SCALES_IN_AFTER: Span = Span::minutes(15);

pub struct Queue {
    pub settings: Lagging<Settings>,
    /// Its settings and its count, as its owner made it.
    pub first: (Settings, u32),
    /// Whether its alarms are made with their actions switched off.
    pub has_dead_alarms: bool,
    pub has_backlog: bool,
    /// The count that it is moving to, and when it gets there.
    update: Option<(u32, Time)>,
    /// Its last request, or the last change of its settings.
    quiet_since: Time,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub target: Option<ScalingRequest>,
    /// Each with its ARN, by its name.
    pub policies: BTreeMap<String, (ScalingRequest, String)>,
    /// The policy that each runs, if it is enabled.
    pub alarms: BTreeMap<String, Option<String>>,
}

/// The endpoint that an id in Application Auto Scaling, or the name of an alarm for one, is about.
pub fn endpoint_of(id: &str) -> &str {
    // A component has its endpoint's name.
    id.rsplit('/').nth(if id.contains("inference-component/") { 0 } else { 2 }).unwrap()
}

/// `None` unless it is a call on auto scaling or on an alarm.
pub fn scaled_by(call: &Call) -> Option<&str> {
    Some(endpoint_of(match call {
        Call::PutScaling { request, .. }
        | Call::RemoveScaling { target: request }
        | Call::DeletePolicy { policy: request } => request.target()[0],
        Call::PutAlarm(alarm) => &alarm.name,
        Call::DeleteAlarm { name } => name,
        _ => return None,
    }))
}

impl Settings {
    /// With one policy, which tracks `metric`.
    pub fn tracking(endpoint: &str, metric: &str, min: u32, max: u32) -> Self {
        let target = [&format!("endpoint/{endpoint}/variant/main"), "sagemaker:variant:DesiredInstanceCount"];
        let mut policy = ScalingRequest::tracking_use(target, "own", Some(endpoint));
        policy.0[TRACKING]["CustomizedMetricSpecification"]["MetricName"] = metric.into();
        let policies = [("own".to_owned(), (policy, "arn:own".to_owned()))].into();
        Self { target: Some(ScalingRequest::limits(target, min, Some(max))), policies, alarms: BTreeMap::new() }
    }

    pub fn bounds(&self) -> Option<(u32, u32)> {
        self.target.as_ref().and_then(|target| target.min().zip(target.max()))
    }

    pub fn scaling(self) -> Scaling {
        let policies = self.policies.into_values().map(|(policy, _)| policy).collect();
        Scaling { targets: Vec::from_iter(self.target), policies, schedules: Vec::new() }
    }

    /// Whether a request would bring it up from zero.
    pub fn can_wake(&self) -> bool {
        let mut steps = self.policies.values().filter(|(policy, _)| policy.0["PolicyType"] == "StepScaling");
        steps.any(|(_, arn)| self.alarms.values().flatten().any(|runs| runs == arn))
            && self.bounds().is_some_and(|(_, max)| max > 0)
    }

    /// Every policy that may scale in has to agree, and only one on demand ever does.
    fn scales_in(&self) -> bool {
        let tracking = self.policies.values().map(|(policy, _)| &policy.0[TRACKING]).filter(|it| it.is_object());
        let voters = Vec::from_iter(tracking.filter(|it| it["DisableScaleIn"] != true));
        let reaches_zero = |it: &&Value| {
            it["CustomizedMetricSpecification"]["MetricName"] == BACKLOG
                || it["PredefinedMetricSpecification"]["PredefinedMetricType"] == INVOCATIONS
        };
        !voters.is_empty() && voters.iter().all(reaches_zero)
    }
}

impl World {
    pub fn add_queue(&mut self, name: &str, count: u32, settings: Settings) -> &mut Queue {
        let mut detail = idle_endpoint(name);
        detail.config.iter_mut().for_each(|config| config.0["AsyncInferenceConfig"] = json!({}));
        detail.variants[0].fleet[0].1 = count;
        self.endpoints.insert(name.to_owned(), detail);
        self.queues.entry(name.to_owned()).or_insert(Queue {
            settings: Lagging::new(settings.clone()),
            first: (settings, count),
            has_dead_alarms: false,
            has_backlog: false,
            update: None,
            quiet_since: self.now,
        })
    }

    /// The instances that it has, or is moving to.
    pub fn count_of(&self, name: &str) -> u32 {
        self.queues[name].update.map_or(self.endpoints[name].instance_count(), |(count, _)| count)
    }

    pub fn send_request(&mut self, name: &str) {
        let queue = self.queues.get_mut(name).unwrap();
        (queue.has_backlog, queue.quiet_since) = (true, self.now);
        self.scale_queues();
    }

    /// Returns the ARN of a policy that it made. `Err` has the code of a refusal.
    pub fn change_scaling(&mut self, name: &str, call: &Call) -> Result<Option<String>, &'static str> {
        let (queue, fresh_arn) = (self.queues.get_mut(name).unwrap(), format!("arn:{}", self.rng.u64(..)));
        let (mut settings, mut made) = (queue.settings.clone(), None);
        match call {
            Call::PutScaling { part: ScalingPart::Target, request } => {
                let target = settings.target.get_or_insert_with(|| request.clone());
                request.0.as_object().unwrap().iter().for_each(|(field, value)| target.0[field] = value.clone());
                if queue.update.is_some() || settings.bounds().is_none_or(|(min, max)| min > max) {
                    return Err("ValidationException");
                }
            }
            Call::PutScaling { .. } if settings.target.is_none() => return Err("ObjectNotFoundException"),
            Call::PutScaling { request, .. } => {
                let name = request.name().unwrap().to_owned();
                let arn = settings.policies.get(&name).map_or(fresh_arn, |(_, arn)| arn.clone());
                settings.policies.insert(name, (request.clone(), arn.clone()));
                made = Some(arn);
            }
            Call::RemoveScaling { .. } => (settings.target, settings.policies) = (None, BTreeMap::new()),
            Call::DeletePolicy { policy } => drop(settings.policies.remove(policy.name().unwrap())),
            Call::PutAlarm(alarm) => {
                let has_component = self.endpoints[name].may_have_components();
                let demand = if has_component { "NoCapacityInvocationFailures" } else { "HasBacklogWithoutCapacity" };
                let is_working = !queue.has_dead_alarms && alarm.metric.name == demand;
                settings.alarms.insert(alarm.name.clone(), is_working.then(|| alarm.policy.clone()));
            }
            Call::DeleteAlarm { name } => drop(settings.alarms.remove(name)),
            other => unreachable!("{other:?} is not about scaling"),
        }
        *queue.settings.change(self.is_stormy, &mut self.rng, self.now) = settings;
        queue.quiet_since = self.now;
        self.scale_queues();
        Ok(made)
    }

    pub(super) fn scale_queues(&mut self) {
        for name in Vec::from_iter(self.queues.keys().cloned()) {
            let (queue, Some(detail)) = (self.queues.get_mut(&name).unwrap(), self.endpoints.get_mut(&name)) else {
                continue;
            };
            if let Some((count, at)) = queue.update.take_if(|(_, at)| *at <= self.now) {
                (detail.variants[0].fleet[0].1, detail.modified_at) = (count, at);
                IN_SERVICE.clone_into(&mut detail.status);
            }
            let count = detail.instance_count();
            queue.has_backlog &= count == 0 || queue.update.is_some();
            let Some((min, max)) = queue.settings.bounds().filter(|_| queue.update.is_none()) else { continue };
            let wanted = match queue.has_backlog {
                true => u32::from(queue.settings.can_wake()),
                false if queue.settings.scales_in() && self.now - queue.quiet_since > SCALES_IN_AFTER => 0,
                false => count,
            };
            if wanted.clamp(min, max) != count {
                (detail.status, detail.modified_at) = ("Updating".to_owned(), self.now);
                let ends_at = self.now + Span::minutes(1) + self.transition(Span::minutes(5), Span::minutes(30));
                self.queues.get_mut(&name).unwrap().update = Some((wanted.clamp(min, max), ends_at));
            }
        }
    }
}
