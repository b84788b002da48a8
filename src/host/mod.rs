//! `gpusweep-host`: runs as root, only when it is asked. It gets a machine ready for a stop, and puts its files back afterwards.

mod archive;
mod caches;
mod copies;
mod hooks;
mod machine;
mod pieces;
mod prepare;
mod restore;
mod state;
mod tree;
mod unpack;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use self::machine::Machine;
use crate::domain::host::{Disk, PROTOCOL, Step};
use crate::domain::s3::S3Address;
use crate::runtime::run_to_exit;

/// Why something could not be done, in words for the machine's owner.
type Result<T> = std::result::Result<T, String>;

/// A walk takes a frame for each level of folders.
const STACK: usize = 16 << 20;
/// One for the disk, and the rest to hash and compress. The allocator keeps freed pieces for each thread.
const THREADS: usize = 4;

/// Gets this machine ready for gpusweep to stop it, and restores its local disks afterwards.
#[derive(Parser)]
#[command(name = "gpusweep-host", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Where the host's /etc, /proc, /sys, /var and mounts are
    #[arg(long, global = true, value_name = "DIR", env = "GPUSWEEP_HOST_ROOT", default_value = "/")]
    host_root: PathBuf,
}

#[derive(Subcommand)]
enum Command {
    /// Say what is on the local disks, apart from caches
    Inspect(Asked),
    /// Run the hooks, and then check or save the local disks
    Prepare(Asked),
    /// Check that the local disks are as they were prepared
    Confirm(Asked),
    /// Put back the saved files, if a stop has erased them
    Restore {
        /// Give up if a disk is not mounted within this many seconds [default: wait for ever]
        #[arg(long, value_name = "SECONDS")]
        wait: Option<u32>,
    },
    /// Save what has changed since a save that no restore has followed. It is for the shutdown
    Refresh,
    /// Remove the copies that were restored a week ago or more
    Tidy,
}

#[derive(Args)]
struct Asked {
    /// The version of the question
    #[arg(long, default_value_t = PROTOCOL, value_parser = clap::value_parser!(u32).range(1..=i64::from(PROTOCOL)))]
    protocol: u32,
    /// What must be true of the local disks
    #[arg(long, value_enum, default_value = "caches")]
    disk: Disk,
    /// This machine's own folder in S3
    #[arg(long, value_name = "FOLDER", default_value = "none")]
    save_to: String,
    /// How long the hooks have in all. With 0 they are not run
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    hook_seconds: u32,
    /// How long the save has
    #[arg(long, value_name = "SECONDS", default_value_t = 21_600)]
    save_seconds: u32,
    /// A `prepare` that would begin after this time, in seconds since 1970, does nothing
    #[arg(long, value_name = "TIME")]
    begin_by: Option<u32>,
    /// A `prepare` with the same token as the last gives the same answer, and does nothing
    #[arg(long)]
    token: Option<String>,
}

impl Asked {
    fn folder(&self) -> Result<S3Address> {
        S3Address::parse(&self.save_to).map(|folder| folder.as_folder())
    }
}

pub fn main() -> ExitCode {
    let Cli { command, host_root } = Cli::parse();
    run_to_exit(
        tokio::runtime::Builder::new_current_thread().thread_stack_size(STACK).max_blocking_threads(THREADS),
        run(command, &Machine { root: host_root }),
    )
}

async fn run(command: Command, machine: &Machine) -> Result<()> {
    let (step, asked) = match command {
        Command::Restore { wait } => return restore::run(machine, wait.map(|it| Duration::from_secs(it.into()))).await,
        Command::Refresh => return prepare::refresh(machine).await,
        Command::Tidy => return copies::tidy(machine).await,
        Command::Inspect(asked) => (Step::Inspect, asked),
        Command::Prepare(asked) => (Step::Prepare, asked),
        Command::Confirm(asked) => (Step::Confirm, asked),
    };
    let answer = prepare::answer(machine, step, &asked).await;
    writeln!(io::stdout(), "{}", serde_json::json!(answer)).map_err(|error| error.to_string())
}

/// For an error of the system's, with what was being done to which file.
fn failed<E: std::fmt::Display>(verb: &str, path: &std::path::Path) -> impl Fn(E) -> String {
    move |error| format!("cannot {verb} {}: {error}", crate::domain::format::shorten(&path.to_string_lossy(), 200))
}

/// Runs work on the disks beside the transfers.
async fn in_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
