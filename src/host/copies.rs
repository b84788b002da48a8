//! Makes a copy of the disks, and removes old ones. A copy is a manifest that lists its pieces, which copies share.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::machine::{LocalDisk, Machine};
use super::pieces::{self, Piece};
use super::state::{Copy, Locked, SAVED};
use super::tree::{self, Survey};
use super::{Result, archive, in_thread};
use crate::adapters::aws::CopyFolder;
use crate::adapters::clock::WallClock;
use crate::domain::host::Contents;
use crate::domain::s3::S3Address;
use crate::domain::time::{Time, WEEK};
use crate::engine::each;
use crate::engine::ports::Clock;

const FOLDER: &str = "copies/";
const VERSION: u32 = 1;
/// About 6 TB of pieces.
const LARGEST_MANIFEST: usize = 128 << 20;
/// A disk that changes during both is in use.
const PASSES: usize = 2;
const REMOVALS_AT_ONCE: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    saved_at: Time,
    pub disks: Vec<SavedDisk>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedDisk {
    /// Where it was mounted.
    pub name: PathBuf,
    pub entries: u64,
    pub pieces: Vec<Piece>,
}

/// Returns only once the copy is whole in S3, matches the disks, and will be restored at the next boot.
pub async fn save(machine: &Machine, locked: &mut Locked, disks: Vec<LocalDisk>, to: &S3Address) -> Result<Contents> {
    let folder = CopyFolder::open(to).await;
    let mut changed = PathBuf::new();
    for _ in 0..PASSES {
        let (manifest, written) = upload(&folder, &disks).await?;
        let walked = disks.clone();
        let now = in_thread(move || Survey::of(&walked, true)).await?;
        if now.fingerprint() != written.fingerprint() {
            changed = now.newest.map(|(_, name)| name).unwrap_or_default();
            continue;
        }
        let copy = Copy {
            id: publish(&folder, &manifest).await?,
            folder: to.clone(),
            saved_at: manifest.saved_at,
            boot: machine.boot(),
            fingerprint: now.fingerprint(),
            disks: manifest.disks.into_iter().map(|disk| disk.name).collect(),
            restored_at: None,
        };
        // Until its markers are there, only this boot's id says that the files are.
        locked.state.copies.push(copy.clone());
        locked.save()?;
        disks.iter().try_for_each(|disk| copy.mark(disk, SAVED).and_then(|()| tree::flush(&disk.path)))?;
        return Ok(now.contents);
    }
    Err(format!("its files keep changing while they are saved, the latest being {}", changed.display()))
}

async fn upload(folder: &CopyFolder, disks: &[LocalDisk]) -> Result<(Manifest, Survey)> {
    let stored = folder.sizes(pieces::FOLDER).await?;
    let (mut manifest, mut survey) =
        (Manifest { version: VERSION, saved_at: WallClock.now(), disks: Vec::new() }, Survey::default());
    for disk in disks {
        let ((sender, receiver), own) = (mpsc::channel(1), disk.clone());
        let before = (survey.contents.files, survey.folders);
        let write = in_thread(move || archive::write(&own, &mut survey, sender).map(|entries| (entries, survey)));
        let (pieces, written) = futures::join!(pieces::upload(folder, &stored, receiver), write);
        let (pieces, (entries, so_far)) = (pieces?, written?);
        survey = so_far;
        // A restore waits for each disk in its copy, and an empty one may never be mounted again.
        if (survey.contents.files, survey.folders) != before {
            manifest.disks.push(SavedDisk { name: disk.name.clone(), entries, pieces });
        }
    }
    Ok((manifest, survey))
}

/// Checks that S3 has every piece, and that the manifest can be read back. Returns the copy's id.
async fn publish(folder: &CopyFolder, manifest: &Manifest) -> Result<String> {
    let stored = folder.sizes(pieces::FOLDER).await?;
    let mut all = manifest.disks.iter().flat_map(|disk| &disk.pieces);
    if let Some(Piece { hash, .. }) = all.find(|piece| stored.get(&piece.hash) != Some(&piece.size)) {
        return Err(format!(
            "the copy could not be verified: S3 does not have {}{hash} as it was sent",
            pieces::FOLDER
        ));
    }
    let bytes =
        serde_json::to_vec(manifest).map_err(|error| format!("a disk's mount point cannot be recorded: {error}"))?;
    let id = blake3::hash(&bytes).to_string();
    folder.put(&format!("{FOLDER}{id}"), bytes).await?;
    self::manifest(folder, &id).await.map(|_| id)
}

pub async fn manifest(folder: &CopyFolder, id: &str) -> Result<Manifest> {
    let bytes = folder.get(&format!("{FOLDER}{id}"), LARGEST_MANIFEST).await?;
    let whole = serde_json::from_slice::<Manifest>(&bytes).ok().filter(|_| blake3::hash(&bytes).to_string() == id);
    let manifest = whole.ok_or_else(|| format!("the copy's {FOLDER}{id} is damaged"))?;
    if manifest.version > VERSION {
        return Err("the copy is from a newer gpusweep-host: upgrade this one".to_owned());
    }
    Ok(manifest)
}

/// Shows that this machine may list, write and read in its folder.
pub async fn try_folder(to: &S3Address) -> Result<()> {
    const PROBE: &str = "probe";
    let folder = CopyFolder::open(to).await;
    let tried = async {
        folder.sizes(FOLDER).await?;
        folder.put(PROBE, b"gpusweep".to_vec()).await?;
        folder.get(PROBE, 64).await
    };
    tried.await.map(drop).map_err(|fault| {
        format!(
            "it cannot save to s3://{} ({fault}): its role needs what `gpusweep iam --access act --role instance` prints",
            to.bucket
        )
    })
}

/// A manifest that this machine does not remember is left, with its pieces.
pub async fn tidy(machine: &Machine) -> Result<()> {
    let mut locked = Locked::open(machine).await?;
    let is_due = |copy: &Copy| copy.restored_at.is_some_and(|at| WallClock.now() - at >= WEEK);
    let folders =
        BTreeSet::from_iter(locked.state.copies.iter().filter(|copy| is_due(copy)).map(|copy| copy.folder.clone()));
    for address in folders {
        let folder = CopyFolder::open(&address).await;
        let (due, kept): (Vec<&Copy>, _) =
            locked.state.copies.iter().filter(|it| it.folder == address).partition(|it| is_due(it));
        let due = due.iter().filter(|copy| kept.iter().all(|other| other.id != copy.id));
        remove(&folder, due.map(|copy| format!("{FOLDER}{}", copy.id))).await?;

        let mut unused = folder.sizes(pieces::FOLDER).await?;
        let listed = folder.sizes(FOLDER).await?;
        for id in BTreeSet::from_iter(listed.keys().chain(kept.iter().map(|copy| &copy.id))) {
            for piece in manifest(&folder, id).await?.disks.iter().flat_map(|disk| &disk.pieces) {
                unused.remove(&piece.hash);
            }
        }
        remove(&folder, unused.keys().map(|hash| format!("{}{hash}", pieces::FOLDER))).await?;
        locked.state.copies.retain(|copy| !(copy.folder == address && is_due(copy)));
        locked.save()?;
    }
    Ok(())
}

async fn remove(folder: &CopyFolder, keys: impl Iterator<Item = String>) -> Result<()> {
    each(keys, REMOVALS_AT_ONCE, async |key| Ok(folder.remove(&key).await?)).await.into_iter().collect()
}
