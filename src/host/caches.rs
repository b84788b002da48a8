//! What can be fetched or built again. Each kind is known by what its tool writes, and a folder's name is never enough.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;
use serde_json::Value;

/// <https://bford.info/cachedir/>
const TAG_SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";
/// At the end of a swap file's first page, which is 4 KiB or 64 KiB.
const SWAP_SIGNATURE: &[u8] = b"SWAPSPACE2";
const KERNEL_ENDINGS: [&str; 9] = ["cubin", "ptx", "ttir", "ttgir", "llir", "json", "source", "hsaco", "amdgcn"];

/// A folder that a tool keeps. People put their own files in such folders too, so each file is still looked at.
#[derive(Clone, Copy)]
pub enum Cache {
    /// Its tool says that all of it can go.
    Whole,
    HubModel,
    CondaPackages,
    TritonKernel,
    CudaKernels,
    /// Docker's own folder, while it has no container and only images that were pulled.
    PulledImages,
    /// Any other store of layers, or a volume. A layer with a file missing would never be pulled again.
    Never,
}

impl Cache {
    /// `names` are its entries, and `outer` is the cache that it is in.
    pub fn of_folder(path: &Path, names: &[String], outer: Option<Self>) -> Option<Self> {
        let has = |name: &str| names.iter().any(|own| own == name);
        let own_name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_unpacked_package = matches!(outer, Some(Self::CondaPackages)) && is_a_package(path);
        let is_hub_name = ["models--", "datasets--", "spaces--"].iter().any(|start| own_name.starts_with(start));
        // An environment is tagged too, but nothing records how to build it again.
        let is_tagged =
            has("CACHEDIR.TAG") && !has("pyvenv.cfg") && starts_with(&path.join("CACHEDIR.TAG"), TAG_SIGNATURE);
        let is_dockers = (has("image") && has("overlay2")) || ["containers", "volumes", "network"].into_iter().all(has);
        if is_dockers && has_only_pulled_images(path) {
            Some(Self::PulledImages)
        } else if is_dockers || has("overlay-layers") || names.iter().any(|name| name.starts_with("io.containerd.")) {
            Some(Self::Never)
        } else if is_unpacked_package || is_tagged {
            Some(Self::Whole)
        } else if is_hub_name && has("snapshots") && has("blobs") {
            Some(Self::HubModel)
        } else if has("urls.txt")
            && path.join("urls").is_file()
            && names.iter().any(|name| is_a_package(&path.join(name)))
        {
            Some(Self::CondaPackages)
        } else if own_name.len() >= 32
            && names.iter().any(|name| name.starts_with("__grp__") && name.ends_with(".json"))
        {
            Some(Self::TritonKernel)
        } else {
            (own_name == "ComputeCache" && has("index") && names.iter().any(|name| is_hex(name, 1)))
                .then_some(Self::CudaKernels)
        }
    }

    /// Whether the tool put this file, at `parts` within its folder, there.
    pub fn owns(self, parts: &[&str], metadata: &Metadata) -> bool {
        match (self, parts) {
            (Self::Whole, _) | (Self::HubModel, ["refs", _, ..]) => true,
            (Self::HubModel, ["blobs", name]) => [40, 64].iter().any(|length| is_hex(stem(name), *length)),
            (Self::HubModel, ["snapshots", commit, _, ..]) => is_hex(commit, 40) && metadata.is_symlink(),
            (Self::HubModel, [".no_exist", ..]) => metadata.len() == 0,
            (Self::CondaPackages, [name]) => {
                ["urls", "urls.txt"].contains(name)
                    || name.ends_with(".conda")
                    || (name.ends_with(".tar.bz2") && name.matches('-').count() >= 2)
            }
            (Self::CondaPackages, ["cache", name]) => is_hex(stem(name), 8),
            (Self::TritonKernel, [name]) => {
                name.rsplit_once('.').is_some_and(|(_, ending)| KERNEL_ENDINGS.contains(&ending))
            }
            (Self::CudaKernels, ["index"]) => true,
            (Self::CudaKernels, [a, b, name]) => is_hex(a, 1) && is_hex(b, 1) && is_hex(name, name.len()),
            (Self::PulledImages, ["image" | "overlay2" | "buildkit" | "network", _, ..]) => true,
            (Self::PulledImages, ["engine-id"] | ["volumes", "metadata.db" | "backingFsBlockDev"]) => true,
            _ => false,
        }
    }
}

/// Whether a file shows by itself, or by the `parts` of its path, that it is a cache.
pub fn is_cached(path: &Path, parts: &[&str], metadata: &Metadata) -> bool {
    let is_by_name = match parts {
        // pip files a download under the first five digits of its own name.
        [.., "http" | "http-v2", a, b, c, d, e, name] if is_hex(stem(name), 56) => {
            name.starts_with(&[*a, b, c, d, e].concat())
        }
        [.., "wheels", a, b, c, rest, name] if [a, b, c].iter().all(|part| is_hex(part, 2)) && is_hex(rest, 50) => {
            name.ends_with(".whl") || *name == "origin.json"
        }
        [.., "selfcheck", name] => is_hex(stem(name), 56),
        [.., "_cacache", "content-v2", _, a, b, name] | [.., "_cacache", "index-v5", a, b, name] => {
            is_hex(a, 2) && is_hex(b, 2) && is_hex(name, name.len())
        }
        [.., "__pycache__", name] => name.contains(".cpython-") && name.ends_with(".pyc"),
        [.., ".locks", model, name] => model.contains("--") && name.ends_with(".lock") && metadata.len() == 0,
        [.., "version.txt"] => metadata.len() <= 2 && path.parent().is_some_and(is_a_hub),
        [.., folder, "cuda_utils.so" | "__triton_launcher.so"] => folder.len() >= 32,
        _ => false,
    };
    is_by_name || is_inductors(parts) || is_swap(path, metadata)
}

/// torch.compile names each thing by its hash, and files it under the second and third digits of that.
fn is_inductors(parts: &[&str]) -> bool {
    let is_key = |name: &str| name.len() == 52 && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'2'..=b'7'));
    let own = parts.iter().position(|part| part.starts_with("torchinductor")).map_or(&[][..], |at| &parts[at..]);
    own.windows(2).any(|pair| is_key(stem(pair[1])) && (pair[0] == "locks" || pair[1].get(1..3) == Some(pair[0])))
}

fn is_swap(path: &Path, metadata: &Metadata) -> bool {
    let is_marked = |file: &File, page: u64| {
        let mut mark = [0; SWAP_SIGNATURE.len()];
        file.read_exact_at(&mut mark, page - SWAP_SIGNATURE.len() as u64).is_ok() && mark == SWAP_SIGNATURE
    };
    let is_likely = metadata.is_file() && metadata.len() >= 1 << 20 && metadata.len().is_multiple_of(4096);
    is_likely && open(path).is_ok_and(|file| is_marked(&file, 4096) || is_marked(&file, 65_536))
}

fn is_a_package(folder: &Path) -> bool {
    folder.join("info/repodata_record.json").is_file()
}

fn is_a_hub(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().contains("s--") && entry.path().join("snapshots").is_dir())
}

/// A container needs its image's layers, and an image that was built or committed here may exist nowhere else.
fn has_only_pulled_images(docker: &Path) -> bool {
    let is_empty = |name: &str| fs::read_dir(docker.join(name)).is_ok_and(|mut entries| entries.next().is_none());
    let index = open(&docker.join("image/overlay2/repositories.json")).ok();
    let index: Option<Value> =
        index.and_then(|file| serde_json::from_reader(std::io::BufReader::new(file.take(16 << 20))).ok());
    let Some(repositories) = index.as_ref().and_then(|index| index["Repositories"].as_object()) else { return false };
    let references = || repositories.values().filter_map(Value::as_object).flatten();
    let is_pulled =
        |image: &str| references().any(|(name, id)| name.contains("@sha256:") && id.as_str() == Some(image));
    let images = fs::read_dir(docker.join("image/overlay2/imagedb/content/sha256")).into_iter().flatten().flatten();
    let mut all = images
        .map(|entry| format!("sha256:{}", entry.file_name().to_string_lossy()))
        .chain(references().filter_map(|(_, id)| id.as_str().map(str::to_owned)));
    is_empty("containers") && all.all(|image| is_pulled(&image))
}

/// Never through a link, and without waiting for a pipe's writer.
pub fn open(path: &Path) -> std::io::Result<File> {
    File::options().read(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32).open(path)
}

fn starts_with(path: &Path, start: &[u8]) -> bool {
    let mut found = vec![0; start.len()];
    open(path).and_then(|mut file| file.read_exact(&mut found)).is_ok() && found == start
}

fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

pub fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|b| b.is_ascii_hexdigit())
}
