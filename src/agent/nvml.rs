//! Watches GPUs through NVML, which is loaded at run time and opens no CUDA context.
//!
//! Each GPU has a thread of its own, so that a call which hangs on one silences only that one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use super::minute::{Minute, UTILIZATION};

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// A driver that is not persistent takes some seconds for each GPU to wake.
const TIME_TO_LOAD: Duration = Duration::from_secs(90);
const TIME_FOR_FIRST_LOOK: Duration = Duration::from_secs(10);
/// Reloading the driver can bring a lost GPU back, but pauses the watch on the others.
const RELOAD_FOR_ONE_AFTER: Duration = Duration::from_secs(300);
const MIB: f64 = 1_048_576.0;

pub struct Watcher(Arc<Shared>);

#[derive(Default)]
struct Shared {
    minutes: Mutex<BTreeMap<u32, Minute>>,
    /// GPUs that have not yet been looked at once.
    unseen: AtomicUsize,
}

impl Watcher {
    /// Fails if there is no driver now. One that goes away later is waited for.
    pub fn start(library: Option<PathBuf>) -> Result<Self, String> {
        let (shared, (loaded, first_load)) = (Arc::new(Shared::default()), mpsc::channel());
        let own = Arc::clone(&shared);
        thread::Builder::new()
            .spawn(move || supervise(library.as_deref(), &own, loaded))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        let result = first_load.recv_timeout(TIME_TO_LOAD).unwrap_or_else(|_| Err("it did not answer".to_owned()));
        result.map(|()| Self(shared)).map_err(|why| {
            format!("the NVIDIA driver could not be used ({why}): install it, and check that nvidia-smi works")
        })
    }

    pub async fn wait_for_first_look(&self) {
        let began = Instant::now();
        while self.0.unseen.load(Ordering::SeqCst) > 0 && began.elapsed() < TIME_FOR_FIRST_LOOK {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Each metric's name, GPU and peak since the last call.
    pub fn take_minute(&self) -> Vec<(&'static str, Option<u32>, f64)> {
        let now = Instant::now();
        let of_gpu = |(gpu, minute): (&u32, &mut Minute)| {
            minute.take(now).into_iter().map(|(name, peak)| (name, Some(*gpu), peak)).collect::<Vec<_>>()
        };
        self.0.minutes().iter_mut().flat_map(of_gpu).collect()
    }
}

impl Shared {
    fn minutes(&self) -> MutexGuard<'_, BTreeMap<u32, Minute>> {
        self.minutes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn load(library: Option<&Path>) -> Result<(Nvml, u32), String> {
    let open = |path: &Path| Nvml::builder().lib_path(path.as_os_str()).init();
    // The driver installs the first name. The second comes with its development files.
    let nvml = match library {
        Some(path) => open(path),
        None => {
            open(Path::new("libnvidia-ml.so.1")).or_else(|error| open(Path::new("libnvidia-ml.so")).map_err(|_| error))
        }
    };
    let nvml = nvml.map_err(|error| error.to_string())?;
    match nvml.device_count().map_err(|error| error.to_string())? {
        0 => Err("it sees no GPU".to_owned()),
        count => Ok((nvml, count)),
    }
}

/// Loads the driver, watches until it fails, lets go of it so that it can be replaced, and loads it again.
fn supervise(library: Option<&Path>, shared: &Shared, loaded: mpsc::Sender<Result<(), String>>) {
    let mut first_load = Some(loaded);
    loop {
        let driver = load(library);
        if let Some(loaded) = first_load.take() {
            shared.unseen.store(driver.as_ref().map_or(0, |(_, count)| *count as usize), Ordering::SeqCst);
            let _ = loaded.send(driver.as_ref().map(drop).map_err(String::clone));
        }
        if let Ok((nvml, count)) = driver {
            watch_all(&nvml, count, shared);
            tracing::warn!("a GPU is not answering: reloading the NVIDIA driver's library");
        }
        thread::sleep(BETWEEN_LOOKS);
    }
}

fn watch_all(nvml: &Nvml, count: u32, shared: &Shared) {
    let (should_stop, began) = (AtomicBool::new(false), Instant::now());
    // For each GPU: whether its last look failed, and whether it has looked since the supervisor last asked.
    let health: Vec<(AtomicBool, AtomicBool)> = (0..count).map(|_| Default::default()).collect();
    thread::scope(|scope| {
        for (gpu, (is_failing, is_alive)) in (0..count).zip(&health) {
            shared.minutes().entry(gpu).or_insert_with(|| Minute::new(began));
            let should_stop = &should_stop;
            scope.spawn(move || {
                let (mut newest_sample, mut is_first) = (None, true);
                while !should_stop.load(Ordering::SeqCst) {
                    let result = nvml.device_by_index(gpu).and_then(|device| look(&device, &mut newest_sample));
                    if let Some(minute) = shared.minutes().get_mut(&gpu) {
                        result.iter().flatten().for_each(|(name, value)| minute.record(name, *value, Instant::now()));
                    }
                    is_failing.store(result.is_err(), Ordering::SeqCst);
                    is_alive.store(true, Ordering::SeqCst);
                    if std::mem::take(&mut is_first) {
                        let _ =
                            shared.unseen.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1));
                    }
                    thread::sleep(BETWEEN_LOOKS);
                }
            });
        }
        while !should_stop.load(Ordering::SeqCst) {
            thread::sleep(BETWEEN_LOOKS * 2);
            let failing = health.iter().filter(|(is_failing, _)| is_failing.load(Ordering::SeqCst)).count();
            // A reload must wait for every thread, so with one hung it would only silence the rest.
            let none_hung =
                health.iter().filter(|(_, is_alive)| is_alive.swap(false, Ordering::SeqCst)).count() == health.len();
            should_stop.store(
                none_hung && (failing == health.len() || (failing > 0 && began.elapsed() > RELOAD_FOR_ONE_AFTER)),
                Ordering::SeqCst,
            );
        }
    });
}

/// One look at one GPU. An error means that the GPU or its driver is gone.
fn look(device: &Device<'_>, newest_sample: &mut Option<u64>) -> Result<Vec<(&'static str, f64)>, NvmlError> {
    let percent = |value: u32| (value <= 100).then_some(f64::from(value));
    // Under MIG, some drivers answer 0% whatever the slices are doing.
    let is_whole = match device.mig_mode() {
        Ok(mode) => mode.current == 0,
        Err(error) => {
            matches!(error, NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound)
        }
    };
    let rates = match device.utilization_rates() {
        Err(NvmlError::NotSupported) => None,
        rates => Some(rates?).filter(|_| is_whole),
    };
    let utilization = rates
        .as_ref()
        .and_then(|rates| percent(rates.gpu))
        .map(|now| now.max(buffered_peak(device, newest_sample).unwrap_or(0).into()));
    let video = [device.encoder_utilization(), device.decoder_utilization()]
        .into_iter()
        .flatten()
        .filter_map(|video| percent(video.utilization));
    let memory = device.memory_info().ok();
    let readings = [
        (UTILIZATION, utilization),
        ("MemoryBusUtilization", rates.and_then(|rates| percent(rates.memory))),
        ("VideoUtilization", video.reduce(f64::max).filter(|_| is_whole)),
        ("MemoryUsedMiB", memory.as_ref().map(|memory| (memory.used as f64 / MIB).round())),
        ("MemoryTotalMiB", memory.as_ref().map(|memory| (memory.total as f64 / MIB).round())),
        ("PowerWatts", device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1000.0)),
    ];
    Ok(readings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

/// The driver samples several times a second, and keeps the last few. This is the highest since the last look.
fn buffered_peak(device: &Device<'_>, newest_sample: &mut Option<u64>) -> Option<u32> {
    let mut samples = device.samples(Sampling::GpuUtilization, *newest_sample).ok()?;
    samples.retain(|sample| Some(sample.timestamp) > *newest_sample);
    *newest_sample = samples.iter().map(|sample| sample.timestamp).max().or(*newest_sample);
    let values = samples.iter().filter_map(|sample| match sample.value {
        SampleValue::U32(value) => Some(value),
        SampleValue::U64(value) => u32::try_from(value).ok(),
        _ => None,
    });
    values.filter(|value| *value <= 100).max()
}
