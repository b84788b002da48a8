//! What the machine remembers on its root volume: its copies, and the last preparation. One process has it at a time.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::caches::is_hex;
use super::machine::{LocalDisk, Machine};
use super::{Result, failed, in_thread};
use crate::domain::s3::S3Address;
use crate::domain::time::Time;

const FOLDER: &str = "var/lib/gpusweep";
const VERSION: u32 = 1;

/// Empty files at the top of a disk. They go with it, which is how a stop is told from a reboot.
pub const SAVED: &str = ".gpusweep-saved-";
pub const RESTORED: &str = ".gpusweep-restored-";
/// A folder there, in which each file is made before it gets its name.
pub const RESTORING: &str = ".gpusweep-restoring-";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    version: u32,
    /// An image of this machine would carry this file to another.
    instance: Option<String>,
    /// Oldest first.
    pub copies: Vec<Copy>,
    /// The last `prepare`'s token, and its answer. That is untyped, so that another release's cannot keep this one from restoring.
    pub prepared: Option<(String, serde_json::Value)>,
    pub seconds_a_gb: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Copy {
    /// The hash of its manifest.
    pub id: String,
    pub folder: S3Address,
    pub saved_at: Time,
    pub boot: String,
    /// Of every file's name, size and times, when it was saved.
    pub fingerprint: String,
    /// Where each disk that had anything on it was mounted.
    pub disks: Vec<PathBuf>,
    /// When it, or a later copy, was restored.
    pub restored_at: Option<Time>,
}

pub struct Locked {
    pub state: State,
    folder: PathBuf,
    _lock: File,
}

impl Locked {
    /// Waits for whoever has it.
    pub async fn open(machine: &Machine) -> Result<Self> {
        let (folder, instance) = (machine.root.join(FOLDER), machine.instance_id());
        in_thread(move || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(failed("make", &folder))?;
            let lock = File::create(folder.join("lock")).map_err(failed("write in", &folder))?;
            lock.lock().map_err(failed("lock", &folder))?;
            Ok(Self { state: read(&folder, instance)?, folder, _lock: lock })
        })
        .await
    }

    pub fn save(&self) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(&self.state)?)?;
            file.as_file().sync_all()?;
            file.persist(self.folder.join("state.json"))?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(failed("write in", &self.folder))
    }
}

impl State {
    /// Without waiting. The file is only ever replaced whole.
    pub fn peek(machine: &Machine) -> Result<Self> {
        read(&machine.root.join(FOLDER), machine.instance_id())
    }

    /// The latest copy, unless it has been restored.
    pub fn pending(&self) -> Option<&Copy> {
        self.copies.last().filter(|copy| copy.restored_at.is_none())
    }
}

impl Copy {
    pub fn marker(&self, kind: &str) -> String {
        format!("{kind}{}", &self.id[..self.id.len().min(16)])
    }

    pub fn has_marked(&self, disk: &LocalDisk, kind: &str) -> bool {
        disk.path.join(self.marker(kind)).symlink_metadata().is_ok()
    }

    /// Whether a stop has erased some of its files, and they are not back.
    pub fn is_awaited(&self, machine: &Machine, disks: &[LocalDisk]) -> bool {
        let is_there = |name: &PathBuf| {
            disks
                .iter()
                .any(|disk| disk.name == *name && [SAVED, RESTORED].iter().any(|kind| self.has_marked(disk, kind)))
        };
        self.may_be_erased(machine) && !self.disks.iter().all(is_there)
    }

    /// Within one boot nothing is erased, though an owner can delete a marker.
    pub fn may_be_erased(&self, machine: &Machine) -> bool {
        self.boot != machine.boot() || self.boot.is_empty()
    }

    /// Replaces the disk's markers.
    pub fn mark(&self, disk: &LocalDisk, kind: &str) -> Result<()> {
        let (own, trouble) = (self.marker(kind), failed("mark", &disk.name));
        match File::create_new(disk.path.join(&own)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(trouble(error)),
            _ => {}
        }
        for entry in fs::read_dir(&disk.path).map_err(&trouble)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name != own && is_marker(&name) {
                fs::remove_file(entry.path()).map_err(&trouble)?;
            }
        }
        Ok(())
    }
}

pub fn is_marker(name: &str) -> bool {
    [SAVED, RESTORED].into_iter().filter_map(|kind| name.strip_prefix(kind)).any(|id| is_hex(id, 16))
}

fn read(folder: &Path, instance: Option<String>) -> Result<State> {
    let (path, fresh) = (folder.join("state.json"), State { version: VERSION, instance, ..State::default() });
    let state: State = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(fresh),
        bytes => serde_json::from_slice(&bytes.map_err(failed("read", &path))?).map_err(failed("read", &path))?,
    };
    if state.version > VERSION {
        return Err(format!("{} is from a newer gpusweep-host: upgrade this one", path.display()));
    }
    let is_anothers = state.instance.as_ref().zip(fresh.instance.as_ref()).is_some_and(|(a, b)| a != b);
    Ok(if is_anothers { fresh } else { state })
}
