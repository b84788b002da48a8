//! `gpusweep-agent`: publishes each minute's GPU peaks, and what a stop would destroy. A reading that cannot be
//! taken is left out, never sent as 0.

mod backlog;
pub mod disks;
mod host;
mod load;
mod minute;
mod nvml;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use self::backlog::Backlog;
use self::load::Counters;
use self::nvml::Watcher;
use crate::adapters::aws::publisher::Publisher;
use crate::adapters::clock::WallClock;
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::signals::Reading;
use crate::domain::kinds::{definition, parse_name};
use crate::domain::region;
use crate::engine::ports::Clock;
use crate::runtime::run_to_exit;

/// With the walk of the disks, this ends before the next minute's report.
const TIME_TO_SEND: Duration = Duration::from_secs(40);
const TIME_TO_WALK_DISKS: Duration = Duration::from_secs(10);

/// Publishes each minute's peak GPU use to CloudWatch, for gpusweep to read.
#[derive(Parser)]
#[command(name = "gpusweep-agent", version)]
struct Args {
    /// Take one reading, print it, publish it, and exit
    #[arg(long)]
    once: bool,
    /// Print readings and publish nothing. It needs no AWS
    #[arg(long)]
    print: bool,
    /// This instance's id [default: from the metadata service]
    #[arg(long, value_name = "ID", value_parser = instance_id)]
    instance_id: Option<String>,
    /// The name of the SageMaker notebook instance that this is. Its CPU and network are then published too
    #[arg(long, value_name = "NAME", value_parser = notebook_name, conflicts_with = "instance_id")]
    notebook: Option<String>,
    /// This instance's region [default: from the metadata service]
    #[arg(long, value_parser = region::parse)]
    region: Option<String>,
    /// NVIDIA's management library [default: libnvidia-ml.so.1 on the library path]
    #[arg(long, value_name = "PATH")]
    nvml_library: Option<PathBuf>,
    /// Where the host's /sys, /proc, /dev and mounts are, if the agent runs in a container
    #[arg(long, value_name = "DIR", default_value = "/")]
    host_root: PathBuf,
}

fn instance_id(text: &str) -> Result<String, &'static str> {
    parse_name(text)
        .ok()
        .filter(|named| named.kinds == [Kind::Instance])
        .map(|named| named.id)
        .ok_or("give an id such as i-0123456789abcdef0")
}

fn notebook_name(text: &str) -> Result<String, &'static str> {
    definition(Kind::Notebook)
        .id
        .read(text)
        .and_then(Result::ok)
        .ok_or("give a name of up to 63 letters, digits and dashes")
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    run_to_exit(&mut tokio::runtime::Builder::new_current_thread(), run(&args))
}

async fn run(args: &Args) -> Result<(), String> {
    let watcher = Watcher::start(args.nvml_library.clone())?;
    let listen = |kind| signal(kind).map_err(|error| format!("cannot listen for signals: {error}"));
    let publisher = if args.print {
        None
    } else {
        Some(Publisher::connect(args.instance_id.clone(), args.notebook.clone(), args.region.clone()).await?)
    };
    let mut reporter =
        Reporter { args, watcher, publisher, backlog: Backlog::default(), walk: None, counters: Counters::default() };
    if args.once {
        reporter.watcher.wait_for_first_look().await;
        return reporter.report().await;
    }

    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let mut ticks = interval_at(Instant::now() + period(), period());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let is_last = tokio::select! {
            _ = ticks.tick() => false,
            _ = terminate.recv() => true,
            _ = interrupt.recv() => true,
        };
        match reporter.report().await {
            result if is_last => return result,
            Err(why) => tracing::warn!("{why}"),
            Ok(()) => {}
        }
    }
}

/// A minute. The end-to-end tests shorten it; release builds have no such switch.
fn period() -> Duration {
    let shortened = cfg!(debug_assertions)
        .then(|| std::env::var("GPUSWEEP_TEST_PUBLISH_SECONDS").ok()?.parse::<f64>().ok())
        .flatten();
    Duration::from_secs_f64(shortened.filter(|seconds| (0.1..60.0).contains(seconds)).unwrap_or(60.0))
}

struct Reporter<'a> {
    args: &'a Args,
    watcher: Watcher,
    publisher: Option<Publisher>,
    backlog: Backlog,
    /// A walk of the disks that has not come back. No second one starts beside it.
    walk: Option<tokio::task::JoinHandle<Option<u64>>>,
    /// As of the last report.
    counters: Counters,
}

impl Reporter<'_> {
    async fn report(&mut self) -> Result<(), String> {
        let (at, root) = (WallClock.now(), &self.args.host_root);
        let mut values = self.watcher.take_minute();
        let of_host = [
            ("HostMemoryUsedMiB", host::memory_used_mib(root)),
            ("TerminalInput", host::typed_within(root, period()).map(f64::from)),
            ("LocalDiskUsedBytes", self.disk_bytes().await.map(|bytes| bytes as f64)),
        ];
        let counters = if self.args.notebook.is_some() { Counters::read(root) } else { Counters::default() };
        let load = counters.since(std::mem::replace(&mut self.counters, counters));
        values.extend(of_host.into_iter().chain(load).filter_map(|(name, value)| Some((name, None, value?))));
        let readings: Vec<Reading> =
            values.into_iter().map(|(name, gpu, value)| Reading { at, name, gpu, value }).collect();
        if self.args.once || self.args.print {
            print(&readings).map_err(|error| format!("cannot print: {error}"))?;
        }
        let Some(publisher) = &self.publisher else { return Ok(()) };
        self.backlog.push(readings);
        let sent = timeout(TIME_TO_SEND, self.backlog.send(async |batch| publisher.put(batch).await)).await;
        let why = match sent {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(fault)) => fault.message,
            Err(_) => "CloudWatch is slow".to_owned(),
        };
        Err(format!("{why}; {} readings are not yet published", self.backlog.len()))
    }

    async fn disk_bytes(&mut self) -> Option<u64> {
        if self.walk.as_ref().is_some_and(|walk| !walk.is_finished()) {
            return None;
        }
        let root = self.args.host_root.clone();
        // SageMaker does not promise a notebook the local disks of its instance type.
        if self.args.notebook.is_some() && !disks::has_local_device(&root) {
            return Some(0);
        }
        let walk = self.walk.insert(tokio::task::spawn_blocking(move || disks::used_bytes(&root)));
        timeout(TIME_TO_WALK_DISKS, walk).await.ok()?.ok()?
    }
}

fn print(readings: &[Reading]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    readings.iter().try_for_each(|Reading { at, name, gpu, value }| {
        let of = gpu.map_or_else(|| "host".to_owned(), |gpu| format!("gpu {gpu}"));
        writeln!(out, "{at}  {of:<6} {name:<21} {value}")
    })
}
