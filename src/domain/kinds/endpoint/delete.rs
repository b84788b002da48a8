//! Deleting an endpoint. Its config, models and artifacts stay, but its auto scaling goes with it.

use serde::{Deserialize, Serialize};

use super::blueprint::Blueprint;
use super::operation::{Call, Next, RestoreEndpoint, Seen, Situation};
use super::scaling;
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::operation::{CallOff, Effects, Leaves, Saves, Steps, Urgency};
use crate::domain::kinds::saving::StateAfterAction;
use crate::domain::progress::Journal;
use crate::domain::time::Time;

const DELETE: &str = "delete-endpoint";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeleteEndpoint {
    pub modified_at: Time,
    pub blueprint: Blueprint,
}

impl Steps for DeleteEndpoint {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, situation: Situation<'_>) -> Next {
        let Situation { id, journal, seen, now, .. } = situation;
        let ours = journal.may_have_happened(DELETE);
        let delete = Call::DeleteEndpoint { name: id.to_owned() };
        match &seen.endpoint {
            None if ours => Next::done("it is deleted; its config and models remain", true),
            None => Next::abandoned("someone else deleted it first", false),
            Some(live) if live.is_being_deleted() && ours => Next::wait("it is being deleted"),
            Some(live) if !live.is_in_service() || live.modified_at != self.modified_at => Next::abandoned(
                format!("someone has changed it, and it is {}", live.status),
                journal.accepted_at(DELETE).is_some(),
            ),
            Some(_) if journal.is_settling(DELETE, now) => Next::wait("SageMaker has accepted the deletion"),
            Some(_) if journal.accepted_at(DELETE).is_some() => {
                Next::abandoned("it is in service again after the deletion", true)
            }
            Some(_) if journal.has(DELETE) => Next::destructive(journal, DELETE, delete),
            Some(_) => match scaling::rehearse(&self.blueprint.scaling, situation) {
                Some(rehearsal) => rehearsal,
                None if journal.has_rehearsed() => Next::Continue(DELETE.to_owned(), delete),
                None => Next::Destructive(DELETE.to_owned(), delete),
            },
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        Effects {
            has_changed: journal.any_accepted(),
            leaves: Leaves::Deleted,
            call_off: CallOff::AtNextStep,
            urgency: Urgency::Routine,
            saving: Saves::While(StateAfterAction::EndpointDeleted),
            launched_at: None,
            keeps_snapshot_for: None,
        }
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        Some(OperationSpec::RestoreEndpoint(RestoreEndpoint { blueprint: self.blueprint.clone() }))
    }

    fn describe(&self) -> String {
        "delete it".to_owned()
    }
}
