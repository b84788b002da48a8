//! What an endpoint lacks, if it cannot scale to zero and come back.

use super::{Before, Unit, is_ours};
use crate::domain::finding::{Hold, HoldCode, Loss};
use crate::domain::kinds::endpoint::data::{Detail, Endpoint, Scaling};

pub fn holds(endpoint: &Endpoint, detail: &Detail, is_under_way: bool) -> Vec<Hold> {
    let lacks = |detail: String, lever: &str| Hold::new(HoldCode::CannotScaleToZero, detail, lever);
    let has_components = endpoint.has_components();
    if !has_components && (!detail.is_async() || detail.may_have_components()) {
        return vec![lacks(
            "it is neither asynchronous nor a host of inference components, and only those can scale to zero"
                .to_owned(),
            "deploy its model in one of those ways, or leave it to a rule that deletes, with select.hosting",
        )];
    }
    let mut holds = Vec::new();
    if has_components {
        let kept = detail.config.iter().flat_map(|config| config.variants_kept_above_zero());
        holds.extend(kept.map(|variant| {
            lacks(
                format!("the config of its variant {variant} lacks ManagedInstanceScaling with MinInstanceCount=0"),
                "update it to a config that has that, with Status=ENABLED",
            )
        }));
        match endpoint.copies.get() {
            Err(why) => holds.push(Hold::unreadable("its components' copies", why)),
            Ok(all) => holds.extend(all.iter().find(|(_, copies)| copies.is_adapter).map(|(name, _)| {
                lacks(
                    format!("its component {name} is an adapter, whose requests may not wake its base"),
                    "its owner can scale it by hand",
                )
            })),
        }
    }
    if let Some((live, before)) = endpoint.scaling.known().zip(Before::of(endpoint)) {
        holds.extend(before.units.iter().find_map(|unit| obstacle(unit, live)).map(|(why, lever)| lacks(why, lever)));
        let is_allowed = |unit: &Unit| {
            unit.among(&live.targets).any(|target| target.min() == Some(0)) && unit.among(&live.policies).any(is_ours)
        };
        if !is_under_way && before.units.iter().all(is_allowed) {
            holds.push(lacks(
                "gpusweep has already allowed it to scale to zero, and it has not".to_owned(),
                "see why with aws application-autoscaling describe-scaling-activities --service-namespace sagemaker",
            ));
        }
    }
    holds
}

/// What in its owner's own scaling would keep it from zero or from coming back, and what to do about that.
pub(super) fn obstacle(unit: &Unit, scaling: &Scaling) -> Option<(String, &'static str)> {
    let (id, target) = (&unit.id, unit.target_in(scaling)?);
    if target.is_suspended() {
        return Some((format!("dynamic scaling is suspended on {id}"), "resume it"));
    }
    if target.max() == Some(0) {
        return Some((format!("{id} has a maximum of 0, so nothing could wake it"), "raise that maximum"));
    }
    let schedule = unit.among(&scaling.schedules).find(|schedule| schedule.min().is_some_and(|min| min > 0))?;
    Some((
        format!("the scheduled action {} would raise the minimum of {id} again", schedule.name().unwrap_or("unnamed")),
        "give that action a minimum of 0, or delete it",
    ))
}

pub fn loss(detail: &Detail) -> Loss {
    let words = match detail.may_have_components() {
        true => "the requests that come while it is at zero, which wake it but fail until an instance has started",
        false => "a few minutes on the request that wakes it, which waits in the queue until an instance has started",
    };
    Loss::Other(words.to_owned())
}
