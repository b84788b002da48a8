//! The settings from which an endpoint can be made again, and the steps that give a live one its counts and weights.

use serde::{Deserialize, Serialize};

use super::data::{Detail, Endpoint, Scaling, Variant};
use super::operation::{Call, Next};
use super::raw::Config;
use super::scaling;
use crate::domain::format::digest;
use crate::domain::progress::Journal;
use crate::domain::tags::{STATUS, Tags};
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blueprint {
    pub config_name: String,
    pub config: Config,
    pub variants: Vec<Variant>,
    pub tags: Tags,
    pub scaling: Scaling,
}

/// A variant's wanted count and weight. `None` leaves one as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Capacity {
    pub variant: String,
    pub count: Option<u32>,
    pub weight: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalingPart {
    Target,
    Policy,
    Schedule,
}

impl Blueprint {
    /// `None` unless every part was read.
    pub fn of(endpoint: &Endpoint) -> Option<Self> {
        let detail = endpoint.detail.known()?;
        let mut tags = endpoint.tags.known()?.users();
        tags.0.remove(STATUS);
        let (config, scaling) = (detail.config.clone()?, endpoint.scaling.known()?.clone());
        Some(Self { config_name: detail.config_name.clone(), config, variants: detail.variants.clone(), tags, scaling })
    }

    pub fn models(&self) -> impl Iterator<Item = &String> {
        self.variants.iter().flat_map(|variant| &variant.models)
    }

    /// The next step towards these counts and weights, for an endpoint that is in service.
    pub(super) fn set_capacity(&self, id: &str, live: &Detail, journal: &Journal, now: Time) -> Option<Next> {
        // Once scaling is back, the counts are its to change.
        if scaling::has_begun_restoring(&self.scaling, journal) {
            return None;
        }
        self.capacity_steps(live).into_iter().find_map(|(step, changes)| {
            if journal.is_settling(&step, now) && live.failure.is_none() {
                return Some(Next::wait("SageMaker has accepted its counts and weights"));
            }
            journal.is_open(&step).then(|| Next::Restore(step, Call::SetCapacity { endpoint: id.to_owned(), changes }))
        })
    }

    /// SageMaker changes any number of weights in a call, or the count of one variant.
    fn capacity_steps(&self, live: &Detail) -> Vec<(String, Vec<Capacity>)> {
        let (mut steps, mut weights) = (Vec::new(), Vec::new());
        for wanted in &self.variants {
            let Some(live) = live.variants.iter().find(|live| live.name == wanted.name) else { continue };
            if wanted.count() != live.count() {
                steps.push((
                    format!("set-count-{}", wanted.name),
                    vec![Capacity { variant: wanted.name.clone(), count: Some(wanted.count()), weight: None }],
                ));
            }
            if wanted.weight.is_some() && wanted.weight != live.weight {
                weights.push(Capacity { variant: wanted.name.clone(), count: None, weight: wanted.weight });
            }
        }
        // Counts first, so that traffic is never sent to a variant that is still too small for it.
        steps.extend((!weights.is_empty()).then(|| ("set-weights".to_owned(), weights)));
        steps
    }

    /// The counts and weights that are still not as they should be, once there is no step left to take.
    pub(super) fn shortfalls(&self, live: &Detail, journal: &Journal) -> Vec<String> {
        let mut shortfalls = Vec::new();
        for (step, changes) in self.capacity_steps(live) {
            let Some(change) =
                changes.iter().find(|change| change.count.is_none() || !self.scaling.governs(&change.variant))
            else {
                continue;
            };
            let why = journal.refusal(&step).map_or(live.failure_reason(), |fault| &fault.message);
            shortfalls.push(format!(
                "the {} of variant {} did not change ({why})",
                if change.count.is_some() { "count" } else { "weight" },
                change.variant
            ));
        }
        shortfalls
    }
}

/// A config's name with a hash of `config` on its end, within SageMaker's 63 characters.
pub fn derived_name(name: &str, config: &Config) -> String {
    let stem: String = name.chars().take(54).collect();
    format!("{}-{}", stem.trim_end_matches('-'), &digest(config.0.to_string())[..8])
}
