//! Suspending a workload by its owner's switch, and resuming it. Each is one patch, on the condition that nothing has changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::id::cluster_of;
use super::objects::{Address, Object};
use super::switch::{Setting, Switch};
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::operation::{self, CallOff, Effects, Leaves, Saves, Steps, Urgency};
use crate::domain::kinds::saving::StateAfterAction;
use crate::domain::progress::{GAVE_WAY, Journal};

type Next = operation::Next<Call>;
type Situation<'a> = operation::Situation<'a, Seen>;

const SUSPEND: &str = "suspend";
const RESUME: &str = "resume";
pub(super) const REVERTED: &str = "a controller or a person has switched it on again, so gpusweep gives way";

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub cluster: String,
    pub address: Address,
    /// The patch is refused if the object's version has changed by then.
    pub resource_version: String,
    pub setting: Setting,
}

#[derive(Debug, Default)]
pub struct Seen {
    /// The object with the switch. `None` means that it does not exist.
    pub object: Option<Object>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspend {
    /// As it was judged, which is what an undo puts back.
    pub switch: Switch,
    pub held: Held,
}

/// What a workload held before its suspension.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    /// The workload's uid, which differs from its switch's under KEDA.
    pub uid: String,
    /// The part of its cost that was on each node, from 0 to 1.
    pub nodes: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    pub switch: Switch,
}

impl Steps for Suspend {
    type Seen = Seen;
    type Call = Call;

    /// The API server's reads are never stale, so nothing waits for one to settle.
    fn next(&self, situation @ Situation { journal, seen, now, .. }: Situation<'_>) -> Next {
        let Some((object, switch)) = seen.of(&self.switch) else {
            return Next::abandoned("it no longer exists", false);
        };
        let (ours, has_changed) = (journal.may_have_happened(SUSPEND), switch != self.switch);
        match switch.setting.is_off() {
            true if ours => Next::done("it is suspended", true),
            true => Next::abandoned("someone else suspended it first", false),
            false if journal.has(GAVE_WAY) => Next::abandoned(REVERTED, true),
            false if journal.accepted_at(SUSPEND).is_some() || (ours && has_changed) => Next::Note(GAVE_WAY.to_owned()),
            false if has_changed => Next::abandoned("someone has changed it since it was judged", false),
            // A new label or annotation need not change its generation, and RBAC cannot deny a patch because of one.
            false if object.tags.spare(now) => Next::abandoned("it has just been kept or snoozed", false),
            false => Next::destructive(journal, SUSPEND, call(situation, object, switch.setting.switched_off(now))),
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        Effects {
            has_changed: journal.any_accepted(),
            leaves: Leaves::Stopped,
            call_off: CallOff::AtNextStep,
            urgency: Urgency::Routine,
            saving: Saves::While(StateAfterAction::Suspended(self.held.clone())),
            launched_at: None,
            keeps_snapshot_for: None,
        }
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        Some(OperationSpec::Resume(Resume { switch: self.switch.clone() }))
    }

    fn describe(&self) -> String {
        "suspend it".to_owned()
    }

    fn is_same_as(&self, fresh: &Self) -> bool {
        (&self.switch, &self.held.uid) == (&fresh.switch, &fresh.held.uid)
    }
}

impl Steps for Resume {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, situation @ Situation { journal, seen, .. }: Situation<'_>) -> Next {
        let Some((object, switch)) = seen.of(&self.switch) else {
            return Next::failed(format!("its {} has been deleted", self.switch.address.of_type.kind), false);
        };
        match switch.setting.is_off() {
            false if journal.may_have_happened(RESUME) => {
                Next::done(format!("it has {} again", switch.setting.in_words()), true)
            }
            false => Next::done("it was already switched on", false),
            true if journal.accepted_at(RESUME).is_some() => Next::failed("something has suspended it again", true),
            true => Next::restore(journal, RESUME, call(situation, object, self.switch.setting.clone())),
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        Effects::of_restoring(journal, Leaves::InService, Urgency::Urgent)
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        None
    }

    fn describe(&self) -> String {
        format!("leave its {} with {}", self.switch.address.of_type.kind, self.switch.setting.in_words())
    }
}

impl Seen {
    /// `None` too for another object that has been made under its name.
    fn of(&self, saved: &Switch) -> Option<(&Object, Switch)> {
        let object = self.object.as_ref().filter(|object| object.uid == saved.uid && !object.is_being_deleted)?;
        Some((object, object.switch()?))
    }
}

fn call(Situation { id, .. }: Situation<'_>, object: &Object, setting: Setting) -> Call {
    let cluster = cluster_of(id).to_owned();
    Call { cluster, address: object.address.clone(), resource_version: object.resource_version.clone(), setting }
}
