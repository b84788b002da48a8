//! Deleting one checkpoint: exactly the objects that were judged, and first those that mark it complete.

use serde::{Deserialize, Serialize};

use super::data::Member;
use super::operation::{Call, Next, Seen, Situation};
use super::unprune::Unprune;
use crate::domain::format::{count, sample};
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::operation::{CallOff, Effects, Leaves, Saves, Steps, Urgency};
use crate::domain::progress::Journal;

pub const KEYS_A_CALL: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prune {
    pub bucket: String,
    /// Once these are gone, nothing can take what is left for a whole checkpoint.
    pub markers: Vec<Member>,
    pub rest: Vec<Member>,
    pub versioned: bool,
}

impl Steps for Prune {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, Situation { journal, seen, run_id, .. }: Situation<'_>) -> Next {
        let is_unchanged =
            |member: &&Member| seen.objects.get(&member.key).is_some_and(|live| live.etag == member.etag);
        let present = |members: &[Member]| Vec::from_iter(members.iter().filter(is_unchanged).cloned());
        let (markers, rest) = (present(&self.markers), present(&self.rest));
        let (left, judged) = (markers.len() + rest.len(), self.markers.len() + self.rest.len());
        let has_begun = journal.last_call_at().is_some();
        let is_broken =
            has_begun && self.markers.iter().chain(&self.rest).any(|member| !seen.objects.contains_key(&member.key));
        if seen.objects.len() > left || (!has_begun && left < judged) {
            return Next::abandoned(
                "someone has changed its objects since it was judged, and those that are left stay",
                is_broken,
            );
        }

        let delete = |objects| Call::DeleteObjects { bucket: self.bucket.clone(), objects };
        // While a marker stands, the rest is left whole.
        let (stage, members) =
            if markers.is_empty() { ("delete-objects", &self.rest) } else { ("delete-markers", &self.markers) };
        let batches = members.chunks(KEYS_A_CALL).map(present).enumerate().filter(|(_, batch)| !batch.is_empty());
        let pending = Vec::from_iter(batches.map(|(number, batch)| (format!("{stage}-{number}"), batch)));
        match pending.iter().find(|(step, _)| journal.is_open(step) || (is_broken && !journal.is_by(step, run_id))) {
            Some((step, batch)) if is_broken => Next::Continue(step.clone(), delete(batch.clone())),
            Some((step, batch)) => Next::Destructive(step.clone(), delete(batch.clone())),
            None if left == 0 && self.versioned => Next::done(
                format!("{} deleted; old versions stay, and bill, until they expire", count(judged, "object")),
                true,
            ),
            None if left == 0 => Next::done(format!("{} deleted for good", count(judged, "object")), true),
            None => {
                let refusal =
                    pending.iter().find_map(|(step, _)| journal.refusal(step)).map(|fault| fault.message.clone());
                let why = refusal.unwrap_or_else(|| {
                    format!("{} is still there", sample(markers.iter().chain(&rest).map(|member| &member.key)))
                });
                let note = format!("{} of {} went: {why}", judged - left, count(judged, "object"));
                // No later verdict would pick up what is left of a checkpoint, so the operation stays open to try again.
                if is_broken { Next::Stuck(note) } else { Next::failed(note, false) }
            }
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        Effects {
            has_changed: journal.last_call_at().is_some(),
            leaves: Leaves::Deleted,
            call_off: CallOff::AtNextStep,
            urgency: Urgency::Routine,
            saving: if self.versioned { Saves::Deferred } else { Saves::UntilUndone },
            launched_at: None,
            keeps_snapshot_for: None,
        }
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        self.versioned.then(|| OperationSpec::Unprune(Unprune(self.clone())))
    }

    fn describe(&self) -> String {
        "delete its objects".to_owned()
    }

    /// Part of it may be gone by now, and each step checks the objects that are left.
    fn is_same_as(&self, fresh: &Self) -> bool {
        self.versioned == fresh.versioned
    }
}
