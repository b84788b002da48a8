//! Making a deleted endpoint again: its config if that has gone, the endpoint, its counts and weights, its scaling.

use serde::{Deserialize, Serialize};

use super::blueprint::{Blueprint, derived_name};
use super::operation::{Call, Next, Seen, Situation};
use super::scaling;
use crate::domain::kind::Kind;
use crate::domain::kinds::operation::{Effects, Leaves, Steps, Urgency};
use crate::domain::kinds::{OperationSpec, definition};
use crate::domain::progress::Journal;
use crate::domain::tags::STATUS;
use crate::domain::time::Span;

const CREATE: &str = "create-endpoint";
/// Lets a second `undo` tell a half-restored endpoint from someone else's of the same name.
const MARK: &str = "being restored by gpusweep";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoreEndpoint {
    pub blueprint: Blueprint,
}

fn config_step(name: &str) -> String {
    format!("create-config-{name}")
}

impl Steps for RestoreEndpoint {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, situation: Situation<'_>) -> Next {
        let Situation { id, journal, seen, now, .. } = situation;
        let Some(live) = &seen.endpoint else { return self.create(situation) };
        let is_ours = (journal.may_have_happened(CREATE) || seen.tags.exact(STATUS) == Some(MARK))
            && self.config_names().contains(&live.config_name);
        match live.status.as_str() {
            "Deleting" if !journal.may_have_happened(CREATE) => Next::wait("it is still being deleted"),
            _ if !is_ours => {
                Next::failed(format!("the name {id} is taken by another endpoint, so nothing was changed"), false)
            }
            "Deleting" => Next::abandoned("someone is deleting it again", true),
            "Failed" => {
                let why = live.failure_reason();
                Next::failed(
                    format!("SageMaker could not create it ({why}); delete the failed endpoint, and run undo again"),
                    true,
                )
            }
            status if !live.is_in_service() => Next::wait(format!("it is {status}, which takes some minutes")),
            _ => self
                .blueprint
                .set_capacity(id, live, journal, now)
                .or_else(|| scaling::restore(&self.blueprint.scaling, situation))
                .unwrap_or_else(|| match self.blueprint.shortfalls(live, journal).as_slice() {
                    [] => Next::done("it is in service as it was", true),
                    shortfalls => Next::failed(
                        format!(
                            "it is in service, but not all as it was: {}; run undo again to retry",
                            shortfalls.join("; ")
                        ),
                        true,
                    ),
                }),
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        Effects::of_restoring(journal, Leaves::InService, Urgency::Urgent)
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        None
    }

    fn describe(&self) -> String {
        "create it again, with its counts, weights, tags and scaling".to_owned()
    }

    fn patience_for(&self, next: &Next, journal: &Journal) -> Option<Span> {
        scaling::patience_for(&self.blueprint.scaling, next, journal)
    }
}

impl RestoreEndpoint {
    /// The names that its config could have: its own, or a spare if someone has reused that for other settings.
    pub fn config_names(&self) -> [String; 2] {
        let own = &self.blueprint.config_name;
        [own.clone(), derived_name(own, &self.blueprint.config)]
    }

    fn create(&self, Situation { id, journal, seen, now, .. }: Situation<'_>) -> Next {
        if journal.is_settling(CREATE, now) {
            return Next::wait("SageMaker has accepted the creation");
        }
        if journal.accepted_at(CREATE).is_some() {
            return Next::abandoned("someone has deleted it again", true);
        }
        if let Some(model) = seen.missing_models.first() {
            return Next::failed(
                format!("its model {model} is gone, so nothing was changed; create the model, and run undo again"),
                false,
            );
        }
        let [own, spare] = self.config_names();
        let is_usable = |name: &String| {
            seen.configs.get(name).is_none_or(|config| *config == self.blueprint.config)
                || journal.may_have_happened(&config_step(name))
        };
        let config_name = if is_usable(&own) { own } else { spare };
        let step = config_step(&config_name);
        if !seen.configs.contains_key(&config_name) && journal.accepted_at(&step).is_none() {
            return Next::restore(
                journal,
                &step,
                Call::CreateEndpointConfig { name: config_name, config: self.blueprint.config.clone() },
            );
        }
        let mut tags = self.blueprint.tags.clone();
        if tags.0.len() < definition(Kind::Endpoint).most_tags {
            tags.0.insert(STATUS.to_owned(), MARK.to_owned());
        }
        Next::restore(journal, CREATE, Call::CreateEndpoint { name: id.to_owned(), config_name, tags })
    }
}
