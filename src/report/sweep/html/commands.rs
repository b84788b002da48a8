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
    // A stop by hand would erase the files that its rule saves first.
    let can_stop = is_free
        && finding.disk_copy.is_none()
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::fixtures::{STOP_AT_ONCE, Scene};
    use crate::domain::host::DiskCopy;
    use crate::domain::kinds::instance::data::Instance;
    use crate::domain::time::HOUR;

    #[test]
    fn a_stop_by_hand_is_not_offered_where_the_rule_saves_the_disk_first() {
        let offers_stop = |finding: &Finding| of(finding).iter().any(|it| it.line.contains("stop-instances"));
        let mut finding = Scene::new(STOP_AT_ONCE).with([Instance::idle("i-1", "p3.2xlarge")]).first();
        assert!(offers_stop(&finding));
        let copy = DiskCopy { to: "s3://disks/".to_owned(), bytes: 9, files: 1, seconds: HOUR, monthly_cost_usd: 1.0 };
        finding.disk_copy = Some(Box::new(copy));
        assert!(!offers_stop(&finding));
    }
}
