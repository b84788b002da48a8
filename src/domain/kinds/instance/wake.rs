//! Starting an instance for its owner's hours. Unlike an undo, nobody is there to run it again, so it keeps trying.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::data::State;
use super::operation::{Call, Next, Seen, Situation};
use super::start::{START, fell_back, is_for_capacity, refusal};
use crate::domain::catalog;
use crate::domain::format::either;
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::operation::{self, Effects, Leaves, Saves, Steps, Urgency};
use crate::domain::progress::Journal;
use crate::domain::series::Window;
use crate::domain::tags::TimeTag;
use crate::domain::time::{Span, Time, WEEK};

/// The journal's notes that a start was accepted, and that the instance went back to stopped.
const FELL_BACK: &str = "fell-back";
const FELL_BACK_FOR_CAPACITY: &str = "fell-back-for-capacity";
const TYPES_SUGGESTED: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wake {
    /// Its last start before we stopped it. After a later one, the stop is somebody else's.
    pub launched_at: Time,
    /// The night after the hours that it is for. If it is that late, it waits for the next hours.
    pub next_night: Option<Window>,
}

impl Steps for Wake {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, situation: Situation<'_>) -> Next {
        let Situation { id, journal, seen, run_id, now, .. } = situation;
        let Some(instance) = &seen.instance else { return Next::abandoned("it no longer exists", false) };
        let (is_ours, is_accepted) = (journal.may_have_happened(START), journal.accepted_at(START).is_some());
        let was_started = instance.launched_at != self.launched_at;
        let other_types = || other_types(&instance.instance_type, seen.offered.as_ref());
        let is_starting = instance.state == State::Pending || journal.is_settling(START, now);
        let is_noted = journal.has(FELL_BACK) || journal.has(FELL_BACK_FOR_CAPACITY);
        // A start that fell back has moved the launch time, which a read from before it has not.
        let has_fallen_back = instance.state == State::Stopped && was_started && fell_back(instance);
        match instance.state {
            // Any start moves its launch time, so this read may be from before the stop.
            State::Running if !was_started && situation.has_just_begun() => {
                Next::wait("EC2 does not yet show it stopped")
            }
            State::Running if is_ours => Next::done("it is running, for its owner's hours", true),
            State::Running => Next::done("it was already running", false),
            State::Stopping | State::Stopped if was_started && !fell_back(instance) => {
                Next::abandoned("someone has stopped it since, so it is left as they left it", false)
            }
            _ if is_starting && journal.is_by(START, run_id) && journal.has(FELL_BACK_FOR_CAPACITY) => Next::Stuck(
                format!("AWS had no {} capacity for its last start{}", instance.instance_type, other_types()),
            ),
            _ if is_starting && journal.is_by(START, run_id) && journal.has(FELL_BACK) => Next::Stuck(
                "it fell back to stopped after its last start, as it does when a disk's KMS key cannot be used"
                    .to_owned(),
            ),
            _ if is_starting && (is_noted || !has_fallen_back) => Next::wait("it is starting"),
            State::Stopping => Next::wait("it is stopping"),
            _ if is_accepted && !is_noted => {
                let for_capacity = instance.setup.stop_reason.as_deref().is_some_and(is_for_capacity);
                Next::Note(if for_capacity { FELL_BACK_FOR_CAPACITY } else { FELL_BACK }.to_owned())
            }
            _ if let Some(next) = self.instead(instance.tags.stop_at(), now) => next,
            _ => match situation.refused_in_this_run(START) {
                Some(fault) if is_for_capacity(&fault.code) => {
                    Next::Stuck(refusal(fault, &instance.instance_type) + &other_types())
                }
                Some(fault) => Next::Stuck(fault.message.clone()),
                None => Next::Restore(START.to_owned(), Call::StartInstance { id: id.to_owned() }),
            },
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        // Hundreds can be due at once, so the sweep starts them all before it waits for any.
        Effects { saving: Saves::EndsAsPlanned, ..Effects::of_restoring(journal, Leaves::InService, Urgency::Routine) }
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        None
    }

    fn hurry(&mut self) {
        self.next_night = None;
    }

    fn describe(&self) -> String {
        "start it for its owner's hours".to_owned()
    }

    fn patience_for(&self, _: &Next, _: &Journal) -> Option<Span> {
        Some(WEEK)
    }
}

impl Wake {
    /// What happens in place of a start that is no longer wanted. `timer` is its owner's shutdown timer.
    pub fn instead<C>(&self, timer: Option<TimeTag>, now: Time) -> Option<operation::Next<C>> {
        if matches!(timer, Some(TimeTag::At(at)) if self.launched_at < at && at <= now) {
            return Some(operation::Next::abandoned(
                "its owner's shutdown timer has run out since, so it stays off",
                false,
            ));
        }
        wait_for_next_hours(self.next_night, now)
    }

    /// Whether its owner is to be told of other types.
    pub fn lacks_capacity(journal: &Journal) -> bool {
        journal.has(FELL_BACK_FOR_CAPACITY) || journal.refusal(START).is_some_and(|fault| is_for_capacity(&fault.code))
    }
}

/// For a wake so late that the hours which it was for are over.
pub fn wait_for_next_hours<C>(next_night: Option<Window>, now: Time) -> Option<operation::Next<C>> {
    let later = "its owner's hours are over, so it is started before their next";
    next_night.filter(|night| (night.start..night.end).contains(&now)).map(|_| operation::Next::Later(later.to_owned()))
}

/// A sentence to add, on the cheapest types that have no less of anything. `offered` is what its zone has, if known.
pub fn other_types(instance_type: &str, offered: Option<&BTreeSet<String>>) -> String {
    let Some(own) = catalog::shape(instance_type) else { return String::new() };
    let mut fitting = Vec::from_iter(catalog::shapes().filter(|shape| {
        (shape.name != own.name && shape.can_replace(own) && offered.is_none_or(|all| all.contains(&shape.name)))
            && (shape.cards >= own.cards && shape.vram_mib >= own.vram_mib)
            && (shape.vcpus >= own.vcpus && shape.ram_gib >= own.ram_gib)
    }));
    // Types rank much the same in every region, and this one has a price for nearly all of them.
    let price = |shape: &catalog::Shape| shape.monthly_usd("us-east-1").unwrap_or(f64::MAX);
    fitting.sort_by(|a, b| price(a).total_cmp(&price(b)));
    let names = either(fitting.iter().take(TYPES_SUGGESTED).map(|shape| &shape.name));
    if names.is_empty() {
        names
    } else {
        format!(". {names} would fit it, and a stopped instance's type can be changed")
    }
}
