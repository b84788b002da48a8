//! Walks a local disk in a fixed order, and passes over its caches.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::caches::{self, Cache};
use super::machine::LocalDisk;
use super::state::{RESTORING, is_marker};
use super::{Result, failed};
use crate::domain::format::shorten;
use crate::domain::host::Contents;

/// A restore keeps each level open, and a process is commonly allowed 1,024 files.
const DEEPEST: usize = 500;
const LARGEST_NAMED: usize = 3;

/// Something to keep. A folder comes before what is in it.
pub struct Entry {
    pub path: PathBuf,
    /// From the top of its disk, whose own is empty.
    pub inner: PathBuf,
    pub metadata: Metadata,
}

/// What a walk of the disks found.
#[derive(Default)]
pub struct Survey {
    pub contents: Contents,
    /// Other than each disk's top and its lost+found.
    pub folders: u64,
    hasher: blake3::Hasher,
    /// The entry that changed last.
    pub newest: Option<((i64, i64), PathBuf)>,
}

struct Walk<'a> {
    disk: &'a LocalDisk,
    device: u64,
    spares_caches: bool,
    survey: &'a mut Survey,
    visit: &'a mut dyn FnMut(&Entry) -> Result<()>,
    /// Folders within a cache, which are kept only if something in them is.
    unvisited: Vec<Entry>,
}

impl Survey {
    pub fn of(disks: &[LocalDisk], spares_caches: bool) -> Result<Self> {
        let mut survey = Self::default();
        disks.iter().try_for_each(|disk| survey.walk(disk, spares_caches, &mut |_| Ok(())))?;
        Ok(survey)
    }

    /// Hands `visit` everything that is to be kept.
    pub fn walk(
        &mut self,
        disk: &LocalDisk,
        spares_caches: bool,
        visit: &mut dyn FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        let metadata = fs::symlink_metadata(&disk.path).map_err(failed("read", &disk.name))?;
        let mut walk = Walk { disk, device: metadata.dev(), spares_caches, survey: self, visit, unvisited: Vec::new() };
        walk.folder(Entry { path: disk.path.clone(), inner: PathBuf::new(), metadata }, None, 0)
    }

    /// Changes when anything that is kept does.
    pub fn fingerprint(&self) -> String {
        self.hasher.finalize().to_string()
    }

    /// Something went while it was being read, so this walk must match no other.
    pub fn spoil(&mut self) {
        self.hasher.update(b"spoilt");
    }

    fn add(&mut self, name: PathBuf, metadata: &Metadata) {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        let identity = [metadata.ino(), metadata.mode().into(), metadata.uid().into(), metadata.gid().into()];
        self.hasher
            .update(name.as_os_str().as_bytes())
            .update(&[0])
            .update(identity.map(u64::to_le_bytes).as_flattened());
        // A folder's times move with the caches and markers in it. Its other entries are hashed one by one.
        if metadata.is_dir() {
            return;
        }
        let state = [metadata.size() as i64, metadata.mtime(), metadata.mtime_nsec(), changed.0, changed.1];
        self.hasher.update(state.map(i64::to_le_bytes).as_flattened());
        let (size, Contents { bytes, files, largest, .. }) = (bytes_used(metadata), &mut self.contents);
        (*bytes, *files) = (bytes.saturating_add(size), *files + 1);
        let place = largest.partition_point(|(_, own)| *own >= size);
        if place < LARGEST_NAMED {
            largest.insert(place, (shorten(&name.to_string_lossy(), 100), size));
            largest.truncate(LARGEST_NAMED);
        }
        if self.newest.as_ref().is_none_or(|(latest, _)| changed > *latest) {
            self.newest = Some((changed, name));
        }
    }
}

impl Walk<'_> {
    /// `outer` is the cache that it is in, with how many parts of a path lead to that.
    fn folder(&mut self, folder: Entry, outer: Option<(Cache, usize)>, depth: usize) -> Result<()> {
        let (path, inner, name) = (folder.path.clone(), folder.inner.clone(), self.disk.name.join(&folder.inner));
        if depth > DEEPEST {
            return Err(failed("keep", &name)(format!("it is over {DEEPEST} folders deep")));
        }
        let names = fs::read_dir(&path).and_then(|all| all.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<OsString> = match names {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            names => names.map_err(failed("read", &name))?,
        };
        names.sort_unstable();
        let texts = || Vec::from_iter(names.iter().map(|name| name.to_string_lossy().into_owned()));
        let own =
            self.spares_caches.then(|| Cache::of_folder(&path, &texts(), outer.map(|(cache, _)| cache))).flatten();
        let cache = match outer {
            Some((Cache::PulledImages, at))
                if depth > at + 1 && inner.iter().nth(at).is_some_and(|part| part == "volumes") =>
            {
                Some((Cache::Never, depth))
            }
            // A layer of an image can hold anything, another cache included.
            Some((Cache::Whole | Cache::PulledImages | Cache::Never, _)) => outer,
            _ => own.map(|cache| (cache, depth)).or(outer),
        };

        self.unvisited.push(folder);
        if matches!(outer, None | Some((Cache::Never, _))) || matches!(cache, Some((Cache::Never, _))) {
            self.keep_folders()?;
        }
        for name in names {
            let (path, inner) = (path.join(&name), inner.join(&name));
            let metadata = match fs::symlink_metadata(&path) {
                _ if self.disk.mounts_inside.contains(&path) => continue,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                metadata => metadata.map_err(failed("read", &self.disk.name.join(&inner)))?,
            };
            if depth == 0 && is_ours(&name.to_string_lossy(), &metadata) {
                continue;
            }
            let entry = Entry { path, inner, metadata };
            match entry.metadata.is_dir() {
                true if entry.metadata.dev() != self.device => {
                    return Err(failed("keep", &self.disk.name.join(&entry.inner))("it is a file system of its own"));
                }
                true => self.folder(entry, cache, depth + 1)?,
                false => self.file(&entry, cache)?,
            }
        }
        self.unvisited.pop();
        Ok(())
    }

    fn file(&mut self, entry: &Entry, cache: Option<(Cache, usize)>) -> Result<()> {
        // A socket ends with the process that made it.
        if entry.metadata.file_type().is_socket() {
            return Ok(());
        }
        let parts: Vec<Cow<'_, str>> = entry.inner.iter().map(|part| part.to_string_lossy()).collect();
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
        let is_owned =
            cache.is_some_and(|(cache, at)| cache.owns(parts.get(at..).unwrap_or_default(), &entry.metadata));
        let may_be_cached = self.spares_caches && !matches!(cache, Some((Cache::Never, _)));
        if may_be_cached && (is_owned || caches::is_cached(&entry.path, &parts, &entry.metadata)) {
            self.survey.contents.cache_bytes =
                self.survey.contents.cache_bytes.saturating_add(bytes_used(&entry.metadata));
            return Ok(());
        }
        self.keep_folders()?;
        self.keep(entry)
    }

    fn keep_folders(&mut self) -> Result<()> {
        std::mem::take(&mut self.unvisited).iter().try_for_each(|folder| self.keep(folder))
    }

    fn keep(&mut self, entry: &Entry) -> Result<()> {
        let is_given = ["", "lost+found"].iter().any(|name| entry.inner == Path::new(name));
        self.survey.folders += u64::from(entry.metadata.is_dir() && !is_given);
        self.survey.add(self.disk.name.join(&entry.inner), &entry.metadata);
        (self.visit)(entry)
    }
}

/// A marker, or what a restore that was cut short has left.
pub fn is_ours(name: &str, metadata: &Metadata) -> bool {
    let is_staging =
        metadata.is_dir() && name.starts_with(RESTORING) && metadata.uid() == rustix::process::geteuid().as_raw();
    is_staging || (is_marker(name) && metadata.is_file() && metadata.len() == 0)
}

fn bytes_used(metadata: &Metadata) -> u64 {
    if metadata.is_file() { metadata.len().min(metadata.blocks().saturating_mul(512)) } else { 0 }
}

/// Makes the next write through a memory map move its file's time, and makes what was written outlast a crash.
pub fn flush(path: &Path) -> Result<()> {
    let folder = fs::File::open(path).map_err(failed("open", path))?;
    rustix::fs::syncfs(folder).map_err(failed("flush", path))
}
