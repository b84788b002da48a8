//! Changing an endpoint's counts, or its type through a new config, while it stays in service.
//!
//! SageMaker will not change the type of an auto-scaled variant, so scaling is taken off first, and put back on every way out.
//! It is taken off only once AWS has shown that it will take it back.

use serde::{Deserialize, Serialize};

use super::blueprint::{Blueprint, derived_name};
use super::data::{Detail, Scaling, Variant};
use super::operation::{Call, Next, Seen, Situation};
use super::scaling;
use crate::domain::format::fleet;
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::operation::{CallOff, Effects, Leaves, Saves, Steps, Urgency};
use crate::domain::kinds::saving::StateAfterAction;
use crate::domain::progress::{CALLED_OFF, Journal};
use crate::domain::time::{Span, Time};

const CONFIG: &str = "create-config";
const UPDATE: &str = "update-endpoint";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeEndpoint {
    pub from: Blueprint,
    pub to: Blueprint,
    pub modified_at: Time,
    pub is_undo: bool,
}

impl Steps for ChangeEndpoint {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, situation: Situation<'_>) -> Next {
        let Situation { id, journal, seen, now, .. } = situation;
        let has_begun = Self::has_changed_anything(journal);
        let Some(live) = seen.live() else {
            return Next::abandoned("someone has deleted it", has_begun);
        };
        if ["Failed", "OutOfService", "UpdateRollbackFailed"].contains(&live.status.as_str()) {
            let scaling = if Self::has_removed_scaling(journal) {
                "; its auto scaling is off until it is in service and undo is run"
            } else {
                ""
            };
            return Next::failed(format!("it is {} ({}){scaling}", live.status, live.failure_reason()), has_begun);
        }
        let is_known_config = [&self.from.config_name, &self.to.config_name].contains(&&live.config_name);
        if !has_begun
            && (!is_known_config || (!self.is_undo && (!live.is_in_service() || live.modified_at != self.modified_at)))
        {
            return Next::abandoned(
                format!("someone has changed it, and it is {} on the config {}", live.status, live.config_name),
                false,
            );
        }
        let name = &self.to.config_name;
        let has_target_config = live.config_name == *name;
        if self.is_undo
            && !has_begun
            && !has_target_config
            && !journal.has(CONFIG)
            && seen.configs.get(name).is_some_and(|config| *config != self.to.config)
        {
            return Next::failed(
                format!("the config {name} has been replaced by another of that name, so nothing was changed"),
                false,
            );
        }
        if !live.is_in_service() {
            return Next::wait(format!("it is {}, and serving throughout", live.status));
        }
        let step = match has_target_config {
            true => self.to.set_capacity(id, live, journal, now),
            false if is_known_config && !journal.has(CALLED_OFF) => self.update(live, situation),
            false => None,
        };
        // An undo that finds the old config in place may follow an update that failed with the scaling off.
        let may_lack_scaling = Self::has_removed_scaling(journal)
            || (self.is_undo && has_target_config && self.from.config_name != self.to.config_name);
        match step.or_else(|| scaling::restore(&self.to.scaling, situation).filter(|_| may_lack_scaling)) {
            Some(Next::Restore(step, call)) if !self.is_undo && !journal.any_effect() => Next::Destructive(step, call),
            Some(Next::Destructive(step, call) | Next::Continue(step, call)) if self.is_undo => {
                Next::Restore(step, call)
            }
            Some(next) => next,
            None => self.ending(live, has_target_config, journal),
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        let unwinds = Self::has_removed_scaling(journal) && !journal.has(CALLED_OFF);
        Effects {
            has_changed: Self::has_changed_anything(journal),
            leaves: Leaves::InService,
            call_off: if unwinds { CallOff::Unwinds } else { CallOff::AtNextStep },
            urgency: if self.is_undo { Urgency::Urgent } else { Urgency::Routine },
            saving: Saves::While(StateAfterAction::EndpointChanged { to: self.to.variants.clone() }),
            launched_at: None,
            keeps_snapshot_for: None,
        }
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        let Self { from, to, modified_at, .. } = self.clone();
        Some(OperationSpec::ChangeEndpoint(Self { from: to, to: from, modified_at, is_undo: true }))
    }

    fn describe(&self) -> String {
        format!("run it on {}", fleet(self.to.variants.iter().flat_map(|variant| &variant.fleet)))
    }

    /// Its scaling may be off by now, by our own doing.
    fn is_same_as(&self, fresh: &Self) -> bool {
        (&self.to.config, &self.to.variants) == (&fresh.to.config, &fresh.to.variants)
    }

    fn patience_for(&self, next: &Next, journal: &Journal) -> Option<Span> {
        scaling::patience_for(&self.to.scaling, next, journal)
    }
}

impl ChangeEndpoint {
    /// `shapes` gives each variant that changes, with its type and count.
    pub fn new(from: Blueprint, shapes: &[(&str, &str, u32)], modified_at: Time) -> Self {
        let mut to = from.clone();
        for variant in &mut to.variants {
            if let Some((_, instance_type, count)) = shapes.iter().find(|(name, ..)| *name == variant.name) {
                variant.fleet = vec![((*instance_type).to_owned(), *count)];
            }
        }
        let instance_type = |variant: &Variant| variant.fleet.first().map(|(name, _)| name.clone());
        if to.variants.iter().map(instance_type).ne(from.variants.iter().map(instance_type)) {
            shapes.iter().for_each(|(variant, instance_type, _)| to.config.set_type(variant, instance_type));
            to.config_name = derived_name(&from.config_name, &to.config);
        }
        Self { from, to, modified_at, is_undo: false }
    }

    /// An undo takes back only our change. Weights, scaling and other counts are kept as their owner has them now.
    pub fn keep_owners_settings(&mut self, live: &Detail, scaling: Scaling) {
        for (wanted, ours) in self.to.variants.iter_mut().zip(&self.from.variants) {
            let Some(live) = live.variants.iter().find(|live| live.name == wanted.name) else { continue };
            wanted.weight = live.weight;
            if wanted.count() == ours.count() || live.count() != ours.count() {
                wanted.fleet.iter_mut().take(1).for_each(|(_, count)| *count = live.count());
            }
        }
        (self.from.scaling, self.to.scaling, self.modified_at) = (scaling.clone(), scaling, live.modified_at);
    }

    fn has_removed_scaling(journal: &Journal) -> bool {
        journal.may_have_happened(&removal(0))
    }

    fn has_changed_anything(journal: &Journal) -> bool {
        journal.any_effect_but(CONFIG)
    }

    /// The next step towards the new config. `None` once that has failed.
    fn update(&self, live: &Detail, situation: Situation<'_>) -> Option<Next> {
        let Situation { id, journal, seen, now, .. } = situation;
        let is_under_way = journal.any_effect() || journal.has_rehearsed();
        let gated =
            |step: String, call| if is_under_way { Next::Continue(step, call) } else { Next::Destructive(step, call) };
        if self.refusal(journal).is_some() {
            return None;
        }
        if journal.accepted_at(UPDATE).is_some()
            || (journal.may_have_happened(UPDATE) && live.modified_at != self.modified_at)
        {
            return (journal.is_settling(UPDATE, now) && live.failure.is_none())
                .then(|| Next::wait("SageMaker has accepted the update"));
        }
        if !Self::has_removed_scaling(journal)
            && let Some(rehearsal) = scaling::rehearse(&self.from.scaling, situation)
        {
            return Some(rehearsal);
        }
        if !seen.configs.contains_key(&self.to.config_name) && journal.is_open(CONFIG) {
            return Some(gated(
                CONFIG.to_owned(),
                Call::CreateEndpointConfig { name: self.to.config_name.clone(), config: self.to.config.clone() },
            ));
        }
        let targets = self.from.scaling.targets.iter().cloned().enumerate();
        let removals = targets.map(|(number, target)| (removal(number), Call::RemoveScaling { target }));
        let update =
            (UPDATE.to_owned(), Call::UpdateEndpoint { name: id.to_owned(), config_name: self.to.config_name.clone() });
        removals.chain([update]).find(|(step, _)| journal.is_open(step)).map(|(step, call)| gated(step, call))
    }

    fn refusal<'a>(&self, journal: &'a Journal) -> Option<&'a str> {
        let removals = (0..self.from.scaling.targets.len()).map(removal);
        let mut steps = [CONFIG, UPDATE].map(str::to_owned).into_iter().chain(removals);
        steps.find_map(|step| Some(journal.refusal(&step)?.message.as_str()))
    }

    fn ending(&self, live: &Detail, has_target_config: bool, journal: &Journal) -> Next {
        let shortfalls = if has_target_config { &self.to } else { &self.from }.shortfalls(live, journal).join("; ");
        let changed = Self::has_changed_anything(journal);
        match (has_target_config, shortfalls.is_empty()) {
            (true, true) => Next::done(format!("it is in service on the config {}", live.config_name), changed),
            (true, false) => Next::failed(format!("it is in service, but {shortfalls}"), changed),
            (false, true) if journal.has(CALLED_OFF) => {
                Next::abandoned("a second look objected, so it was put back as it was", false)
            }
            (false, _) => {
                let why =
                    self.refusal(journal).or(live.failure.as_deref()).unwrap_or("SageMaker rolled the update back");
                Next::failed(
                    format!("{why}; it is still in service on the config {} {shortfalls}", live.config_name).trim_end(),
                    changed,
                )
            }
        }
    }
}

fn removal(number: usize) -> String {
    format!("remove-scaling-{number}")
}
