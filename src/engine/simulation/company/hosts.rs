//! The machines' local disks, and what `gpusweep-host` answers about them.

use super::site::{Harm, ROLLOUT};
use crate::domain::catalog::HOURS_A_MONTH;
use crate::domain::host::{Answer, Contents, Disk, PROTOCOL, Question, Reply, Step};
use crate::domain::time::{Span, Time};
use crate::engine::simulation::world::World;

#[derive(Clone, Copy)]
pub struct Files {
    pub gb: u64,
    /// When a copy of them as they are now was complete, or will be.
    pub saved_at: Option<Time>,
}

impl Files {
    pub fn bytes(self) -> u64 {
        self.gb * 1_000_000_000
    }

    /// At 100 MB a second.
    pub fn time_to_copy(self) -> Span {
        Span::seconds(10 * self.gb as i64)
    }

    pub fn hourly_usd_in_s3(self) -> f64 {
        0.023 * self.gb as f64 / HOURS_A_MONTH
    }
}

impl World {
    /// Returns the command's id.
    pub fn ask_host(&mut self, id: &str, Question { step, preparation, .. }: &Question) -> String {
        let (now, site) = (self.now, self.site());
        let (machine, mut takes) = (site.machines.get_mut(id).unwrap(), Span::seconds(5));
        let objection = match (&mut machine.files, step, preparation.disk) {
            (None, ..) | (_, Step::Inspect, _) | (.., Disk::Ignore) => None,
            (Some(files), Step::Prepare, Disk::Save) => {
                takes = files.time_to_copy();
                (files.saved_at, machine.upkeep_until) = (Some(now + takes), now + takes);
                None
            }
            (Some(files), Step::Confirm, Disk::Save) => files.saved_at.is_none().then_some("its files have changed"),
            (Some(_), ..) => Some("its local disk has files"),
        };
        let contents = machine.files.map_or_else(Contents::default, |files| Contents {
            bytes: files.bytes(),
            files: 200 * files.gb,
            largest: vec![("/scratch/data.bin".to_owned(), files.bytes() / 10)],
            ..Contents::default()
        });
        let (objection, seconds) = (objection.map(str::to_owned), takes.as_seconds() as u32);
        let reply = match now < ROLLOUT {
            true => Reply::Lost("gpusweep-host is not installed".to_owned()),
            false => Reply::Answered(Answer { protocol: PROTOCOL, objection, contents: Some(contents), seconds }),
        };
        if now < ROLLOUT {
            machine.files.iter_mut().for_each(|files| files.saved_at = None);
        }
        let command = format!("command-{}", site.commands.len());
        site.commands.insert(command.clone(), (now + takes, reply));
        command
    }

    pub fn host_reply(&mut self, command: &str) -> Reply {
        let (ready_at, reply) = self.site().commands[command].clone();
        if self.now < ready_at { Reply::Awaited } else { reply }
    }

    pub fn erase_local_disk(&mut self, id: &str) {
        let Some(site) = &mut self.site else { return };
        let files = site.machines.get(id).and_then(|machine| machine.files);
        if files.is_some_and(|files| files.saved_at.is_none_or(|at| at > self.now)) {
            site.harm.push((self.now, Harm::FilesLost, id.to_owned()));
        }
    }
}
