//! What a reader can run about one finding.

use serde::Serialize;

use crate::domain::finding::{Finding, HoldCode, Outcome};
use crate::domain::format::shell_word;
use crate::domain::kind::Kind;
use crate::domain::kinds::{definition, spelling};
use crate::domain::policy::Condition;
use crate::domain::standing::Standing;
use crate::domain::tags::LOCAL_DISK;

#[derive(Serialize)]
pub struct Command {
    purpose: &'static str,
    line: String,
}

pub fn of(finding: &Finding) -> Vec<Command> {
    let (id, region) = (spelling(&finding.target()), finding.scope().region_flag());
    // Even a report of one account can be of a member, and a sweep without --account would act on others.
    let scope = if finding.scope().is_cluster() {
        String::new()
    } else {
        format!("{region} --account {}", shell_word(&finding.account))
    };
    // A run of checkpoints, or a Studio app, has no id that the commands take.
    let is_addressable = finding.run.is_none() && definition(finding.resource).id.is_taken_by_commands();
    let acted = finding.is_acted_on();
    let is_free = Standing::of(finding) == Standing::Reclaimable;
    let can_stop = is_free
        && matches!(
            (finding.resource, finding.when),
            (Kind::Instance, Condition::Idle | Condition::OffHours | Condition::Overdue)
        );
    let keeps_disk =
        finding.resource == Kind::Instance && finding.guards.iter().any(|guard| guard.code == HoldCode::LocalDisk);
    let offers = [
        (
            finding.outcome == Outcome::Planned && !finding.scope().is_cluster(),
            "Act on the whole region (add your policy and store)",
            format!("gpusweep sweep --apply{scope}"),
        ),
        (can_stop, "Stop it yourself, now", format!("aws ec2 stop-instances --instance-ids {id}{region}")),
        (
            keeps_disk,
            "Agree to lose its local disk",
            format!("aws ec2 create-tags --resources {id} --tags Key={LOCAL_DISK},Value=discard{region}"),
        ),
        (is_addressable && is_free, "Keep it for a week", format!("gpusweep snooze {id} 7d{scope}")),
        (is_addressable && acted, "Reverse it", format!("gpusweep undo {id}{scope}")),
        (is_addressable, "See its readings and history", format!("gpusweep explain {id}{scope}")),
    ];
    offers.into_iter().filter(|(applies, ..)| *applies).map(|(_, purpose, line)| Command { purpose, line }).collect()
}
