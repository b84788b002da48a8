//! What a notebook's stop would destroy, and why it could not be undone.

use super::data::Notebook;
use crate::domain::finding::{Hold, HoldCode, Loss};
use crate::domain::kinds::instance::guards;
use crate::domain::policy::{Condition, GpuMemory, Rule};
use crate::domain::tags::{LOCAL_DISK, Tags};
use crate::domain::time::Time;

const OUTSIDE_ITS_VOLUME: &str = "its kernels, and every file outside /home/ec2-user/SageMaker, such as the packages \
                                  and conda environments that were installed since it started";
/// SageMaker lets these run on, but starts none of them again.
const RETIRED_PLATFORMS: [&str; 2] = ["notebook-al1-", "notebook-al2-"];

pub fn before_stopping(notebook: &Notebook, tags: &Tags, rule: &Rule, now: Time) -> Vec<Hold> {
    let platform = match notebook.platform.get() {
        Err(why) => Some(Hold::unreadable("its platform", why)),
        Ok(platform) => platform.as_ref().filter(|own| RETIRED_PLATFORMS.iter().any(|it| own.starts_with(it))).map(|own| {
            Hold::new(
                HoldCode::CannotRebuild,
                format!("SageMaker no longer starts a notebook on its platform, {own}, so a stop could not be undone"),
                "its owner can stop it, change its platform to notebook-al2023-v1 with update-notebook-instance, and start it",
            )
        }),
    };
    let disk = guards::local_data(&notebook.machine, now).filter(|_| !may_erase_disk(tags, rule)).map(|data| {
        let lever =
            format!("set local_disk: discard in the rule, or tag it with the key {LOCAL_DISK} and the value discard");
        Hold::new(HoldCode::LocalDisk, format!("a stop erases {data}"), lever)
    });
    [platform, disk, guards::doubt_about_disk(tags, rule), guards::gpu_memory(&notebook.machine, rule, now)]
        .into_iter()
        .flatten()
        .collect()
}

fn may_erase_disk(tags: &Tags, rule: &Rule) -> bool {
    rule.when == Condition::Overdue || rule.discards_local_disk || tags.discards_local_disk()
}

pub fn losses(notebook: &Notebook, now: Time) -> Vec<Loss> {
    let files = [OUTSIDE_ITS_VOLUME.to_owned()].into_iter().chain(guards::local_data(&notebook.machine, now));
    files.map(Loss::Other).chain(guards::in_gpu_memory(&notebook.machine, now)).collect()
}

/// What any of this rule's stops may lose, and what would hold one, whatever the readings are now.
pub fn usual_terms(notebook: &Notebook, tags: &Tags, rule: &Rule) -> (Vec<String>, Vec<String>) {
    let has_disk = notebook.machine.spec.known().is_none_or(|spec| spec.local_disk_gb > 0);
    let holds = [
        (rule.gpu_memory == GpuMemory::Keep).then(guards::while_loaded),
        (has_disk && !may_erase_disk(tags, rule)).then(guards::while_disk_is_used),
        guards::while_disk_is_in_doubt(tags, rule),
    ];
    (vec![OUTSIDE_ITS_VOLUME.to_owned()], holds.into_iter().flatten().collect())
}
