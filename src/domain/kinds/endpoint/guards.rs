//! An endpoint is deleted only if `undo` could make it again, exactly, and scaled to zero only if it could come back.

use super::data::{Dependant, Detail, Endpoint};
use super::zero;
use crate::domain::fetched::Fetched;
use crate::domain::finding::{Advice, AdviceCode, Hold, HoldCode};
use crate::domain::format::count;
use crate::domain::kinds::managers::{self, Change};

const BY_HAND: &str = "its owner can change or delete it by hand";

pub fn before_deleting(endpoint: &Endpoint) -> Vec<Hold> {
    let mut holds = Vec::new();
    if endpoint.has_components() {
        let components = count(endpoint.components.items().len(), "inference component");
        let detail = format!("it hosts {components}, which gpusweep could not put back");
        holds.push(Hold::new(
            HoldCode::InferenceComponents,
            detail,
            "let it scale to zero, or have its owner delete them",
        ));
    }
    holds.extend(managed_or_prepaid(endpoint));
    holds.extend(unreadable_scaling(endpoint));
    // Target tracking makes its own alarms. Step scaling is driven by the owner's, which name the policy's ARN.
    let policies = endpoint.scaling.known().into_iter().flat_map(|scaling| &scaling.policies);
    for policy in policies.filter(|policy| policy.policy_type() != Some("TargetTrackingScaling")) {
        let [kind, name] = [policy.policy_type(), policy.name()].map(|text| text.unwrap_or("unnamed"));
        let detail = format!("its {kind} policy {name} would come back without the alarms that drive it");
        holds.push(Hold::new(HoldCode::CannotRebuild, detail, BY_HAND));
    }
    holds.extend(missing_models(endpoint));
    holds
}

pub fn before_scaling_to_zero(endpoint: &Endpoint, detail: &Detail, is_under_way: bool) -> Vec<Hold> {
    let mut holds =
        [managed_or_prepaid(endpoint), zero::holds(endpoint, detail, is_under_way), missing_models(endpoint)].concat();
    holds.extend(unreadable_scaling(endpoint));
    // A router counts on it to answer at once. A monitoring schedule needs it only to exist.
    holds.extend(dependants(endpoint, |dependant| matches!(dependant, Dependant::InferenceRouter { .. })));
    holds
}

fn unreadable_scaling(endpoint: &Endpoint) -> Option<Hold> {
    endpoint.scaling.get().err().map(|why| Hold::unreadable("its auto scaling", why))
}

fn managed_or_prepaid(endpoint: &Endpoint) -> Vec<Hold> {
    let mut holds = endpoint.tags.known().map(|tags| managers::holds(tags, Change::Endpoint)).unwrap_or_default();
    if endpoint.detail.known().is_some_and(Detail::is_prepaid) {
        holds.push(Hold::new(
            HoldCode::ReservedCapacity,
            "it runs on prepaid capacity, which bills whether it is used or not",
            "give that capacity other work",
        ));
    }
    holds
}

fn missing_models(endpoint: &Endpoint) -> Vec<Hold> {
    let hold = |model: &String| {
        let detail = format!("its model {model} has been deleted, so it could not be made again");
        Hold::new(HoldCode::CannotRebuild, detail, BY_HAND)
    };
    match endpoint.missing_models.get() {
        Err(why) => vec![Hold::unreadable("its models", why)],
        Ok(missing) => missing.iter().map(hold).collect(),
    }
}

/// A hold for each of its dependants that the action `would_break`.
pub fn dependants(endpoint: &Endpoint, would_break: fn(&Dependant) -> bool) -> Vec<Hold> {
    let hold = |dependant: &Dependant| match dependant {
        Dependant::MonitoringSchedule { name } => Hold::new(
            HoldCode::Managed,
            format!("the Model Monitor schedule {name} watches it, so SageMaker would refuse to delete it"),
            "delete that monitoring schedule",
        ),
        Dependant::InferenceRouter { name, scope } => Hold::new(
            HoldCode::Managed,
            format!("the inference router {name} ({} {}) can send it requests", scope.account, scope.region),
            "take it out of that router's destinations",
        ),
    };
    match &endpoint.dependants {
        Fetched::Known(all) => all.iter().filter(|it| would_break(it)).map(hold).collect(),
        Fetched::Failed(why) => vec![Hold::unreadable("its monitoring schedules and routers", why)],
        // Only a capture from a release that did not ask lacks them, and nothing is ever deleted from a capture.
        Fetched::NotFetched => Vec::new(),
    }
}

/// What the code that describes an idle endpoint would have to say, for it to cost nothing.
pub fn change_in_code(endpoint: &Endpoint, detail: &Detail) -> &'static str {
    if endpoint.has_components() {
        "set MinInstanceCount to 0 in its variant's ManagedInstanceScaling, and give each component a scalable target with \
         MinCapacity 0, a tracking policy on its invocations per copy, and a step policy that an alarm on \
         NoCapacityInvocationFailures runs"
    } else if detail.is_async() {
        "give its variant a scalable target with MinCapacity 0, a tracking policy on ApproximateBacklogSizePerInstance, and \
         a step policy that an alarm on HasBacklogWithoutCapacity runs"
    } else {
        "remove the endpoint, and keep its model and its config so that it can be made again"
    }
}

pub fn scale_to_zero(endpoint: &Endpoint, detail: &Detail) -> Option<Advice> {
    let text = if endpoint.has_components() {
        "It can scale to zero, once its config has ManagedInstanceScaling with MinInstanceCount=0: `action: scale-to-zero` \
         registers each component with MinCapacity=0, and a step policy on NoCapacityInvocationFailures to wake it."
    } else if detail.is_async() {
        "It can scale to zero: `action: scale-to-zero` registers its variant with MinCapacity=0, and a step policy on \
         HasBacklogWithoutCapacity to wake it."
    } else {
        return None;
    };
    Some(Advice::new(AdviceCode::ScaleToZero, text))
}
