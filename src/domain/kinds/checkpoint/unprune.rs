//! Bringing a checkpoint back by removing its delete markers. The objects that mark it complete come last.

use serde::{Deserialize, Serialize};

use super::data::{Member, Version};
use super::operation::{Call, Next, Seen, Situation};
use super::prune::{KEYS_A_CALL, Prune};
use crate::domain::format::{count, sample};
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::operation::{Effects, Leaves, Steps, Urgency};
use crate::domain::progress::Journal;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unprune(pub Prune);

impl Steps for Unprune {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, Situation { journal, seen, .. }: Situation<'_>) -> Next {
        let Prune { bucket, markers, rest, .. } = &self.0;
        let hiding = |member: &Member| hiding(member, seen.versions.get(&member.key)?);
        let lost: Vec<&String> =
            markers.iter().chain(rest).filter(|member| hiding(member).is_none()).map(|member| &member.key).collect();
        // A checkpoint with a part missing must not come back looking whole.
        let last = lost.is_empty().then_some(("restore-markers", markers));
        for (name, members) in [("restore-objects", rest)].into_iter().chain(last) {
            for (number, batch) in members.chunks(KEYS_A_CALL).enumerate() {
                let all = batch
                    .iter()
                    .flat_map(|member| hiding(member).into_iter().flatten().map(|id| (member.key.clone(), id)));
                let versions = Vec::from_iter(all.take(KEYS_A_CALL));
                let step = format!("{name}-{number}");
                if let Some(fault) = journal.refusal(&step) {
                    return Next::failed(format!("{fault}; run undo again to retry"), true);
                }
                if !versions.is_empty() {
                    return Next::Restore(step, Call::RemoveDeleteMarkers { bucket: bucket.clone(), versions });
                }
            }
        }
        if lost.is_empty() {
            Next::done(format!("its {} are back", count(markers.len() + rest.len(), "object")), journal.any_effect())
        } else {
            Next::failed(
                format!("{} has expired or been overwritten, so it cannot be made whole", sample(lost)),
                journal.any_effect(),
            )
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        Effects::of_restoring(journal, Leaves::Nothing, Urgency::Routine)
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        None
    }

    fn describe(&self) -> String {
        "bring back its objects' last versions".to_owned()
    }
}

/// The delete markers over the version that we deleted, or `None` if that version is gone. `versions` are newest first.
fn hiding(member: &Member, versions: &[Version]) -> Option<Vec<String>> {
    let newest_real = versions.iter().position(|version| version.etag.is_some())?;
    (versions[newest_real].etag.as_ref() == Some(&member.etag))
        .then(|| versions[..newest_real].iter().map(|marker| marker.id.clone()).collect())
}
