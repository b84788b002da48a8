//! This machine: its local disks, which boot this is, and the line that people see when they log in.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::Result;
use crate::agent::disks;
use crate::domain::format::printable;
use crate::domain::kinds::instance::data::is_instance_id;

/// A script in /etc/profile.d prints it.
const STATUS: &str = "run/gpusweep/status";

#[derive(Clone)]
pub struct Machine {
    pub root: PathBuf,
}

/// A file system that a stop erases.
#[derive(Clone)]
pub struct LocalDisk {
    /// Where it is mounted, as the machine's users see it.
    pub name: PathBuf,
    pub path: PathBuf,
    /// The other file systems that are mounted inside it.
    pub mounts_inside: BTreeSet<PathBuf>,
}

impl Machine {
    /// All of them, or an error.
    pub fn disks(&self) -> Result<Vec<LocalDisk>> {
        let unclear = "its local disks cannot be accounted for: one may be in use without being mounted";
        Ok(self.describe(disks::mounts(&self.root).filter(|mounts| mounts.is_accounted_for).ok_or(unclear)?))
    }

    /// Those that are mounted so far.
    pub fn mounted_disks(&self) -> Vec<LocalDisk> {
        disks::mounts(&self.root).map(|mounts| self.describe(mounts)).unwrap_or_default()
    }

    fn describe(&self, disks::Mounts { local, all, .. }: disks::Mounts) -> Vec<LocalDisk> {
        let disk = |path: PathBuf| LocalDisk {
            name: Path::new("/").join(path.strip_prefix(&self.root).unwrap_or(&path)),
            mounts_inside: all.iter().filter(|other| other.starts_with(&path) && **other != path).cloned().collect(),
            path,
        };
        local.into_iter().map(disk).collect()
    }

    pub fn boot(&self) -> String {
        self.read("proc/sys/kernel/random/boot_id").unwrap_or_default()
    }

    /// Nitro gives it without a call to the network.
    pub fn instance_id(&self) -> Option<String> {
        self.read("sys/devices/virtual/dmi/id/board_asset_tag").filter(|tag| is_instance_id(tag))
    }

    /// Nothing depends on it, so a failure is ignored.
    pub fn show_at_login(&self, text: &str) {
        let path = self.root.join(STATUS);
        let _ = path.parent().map(fs::create_dir_all);
        let _ = fs::write(path, format!("gpusweep: {}\n", printable(text)));
    }

    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok().map(|text| text.trim().to_owned())
    }
}
