//! Making a deleted volume again from its snapshot. It gets a new id.

use serde::{Deserialize, Serialize};

use super::data::{SnapshotState, VolumeSpec};
use super::operation::{Call, Next, Seen, Situation};
use crate::domain::format::digest;
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::operation::{Effects, Leaves, Steps, Urgency};
use crate::domain::progress::Journal;
use crate::domain::tags::Tags;

const CREATE: &str = "create-volume";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoreVolume {
    /// The operation whose snapshot it comes from.
    pub deleted_by: String,
    pub spec: VolumeSpec,
    pub tags: Tags,
}

impl Steps for RestoreVolume {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, Situation { id, operation, journal, seen, now, .. }: Situation<'_>) -> Next {
        let is_ours = |id: &str| journal.made(CREATE).map_or(journal.may_have_happened(CREATE), |made| made == id);
        if let Some(volume) = seen.offspring.iter().find(|volume| is_ours(&volume.id)) {
            return match volume.state.as_str() {
                "creating" => Next::wait(format!("{} is being created", volume.id)),
                "available" | "in-use" => {
                    Next::done(format!("it is back as {} in {}", volume.id, volume.spec.zone), true)
                }
                state => Next::failed(
                    format!("its new volume {} is in the state {state}; run undo again to retry", volume.id),
                    false,
                ),
            };
        }
        if journal.is_settling(CREATE, now) {
            return Next::wait("EC2 has accepted the new volume");
        }
        if journal.accepted_at(CREATE).is_some() {
            return Next::failed(
                "its new volume has vanished, as happens when its KMS key cannot be used; run undo again to retry",
                false,
            );
        }
        let Some(snapshot) = seen.snapshots.iter().find(|snapshot| snapshot.state == SnapshotState::Completed) else {
            return Next::failed("its snapshot has expired or been deleted, so nothing was changed", false);
        };
        // EC2 makes one volume for one token, however often it is asked.
        let token = digest(format!("{operation}/{id}"));
        let (spec, tags) = (self.spec.clone(), self.tags.clone());
        Next::restore(journal, CREATE, Call::CreateVolume { snapshot: snapshot.id.clone(), spec, tags, token })
    }

    fn effects(&self, journal: &Journal) -> Effects {
        Effects::of_restoring(journal, Leaves::Nothing, Urgency::Urgent)
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        None
    }

    fn describe(&self) -> String {
        "create it again from its snapshot, under a new id".to_owned()
    }
}
