//! The `gpusweep` command.

mod args;
mod backtest;
mod capture;
mod check;
mod demo;
mod deploy;
mod diff;
mod doctor;
#[cfg(feature = "aws")]
mod explain;
mod fit;
mod history;
mod iam;
mod init;
#[cfg(feature = "aws")]
mod locate;
mod output;
mod pause;
mod period;
mod prices;
#[cfg(feature = "aws")]
mod record;
#[cfg(test)]
mod reference;
mod runs;
mod savings;
mod signals;
#[cfg(feature = "aws")]
mod start;
mod status;
mod sweep;
mod terminal;
#[cfg(feature = "aws")]
mod time_tags;
mod trend;
#[cfg(feature = "aws")]
mod undo;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::args::{Cli, Command};
use crate::engine::ports::Store;
#[cfg(feature = "aws")]
use crate::setup::Setup;
use crate::setup::{Failure, Settings};

const LONGEST_QUOTED: usize = 500;

/// How a command that ran to its end went.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Finish {
    Complete,
    /// Something could not be read or done.
    Incomplete,
}

type Finished = Result<Finish, Failure>;

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // The parser's errors quote their argument whole.
        Err(error) if error.use_stderr() && std::env::args_os().any(|word| word.len() > LONGEST_QUOTED) => {
            terminal::complain("error", error.to_string().trim_start_matches("error: "));
            return ExitCode::from(2);
        }
        Err(error) => error.exit(),
    };
    if !cli.common.quiet {
        crate::logging::to_stderr();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::CannotRun(format!("cannot start: {error}")));
    let finished = runtime.and_then(|runtime| runtime.block_on(run(cli)));
    crate::logging::bar::clear();
    match finished {
        Ok(Finish::Complete) => ExitCode::SUCCESS,
        Ok(Finish::Incomplete) => ExitCode::from(3),
        Err(failure) => {
            terminal::complain("error", &failure.to_string());
            ExitCode::from(if matches!(failure, Failure::Usage(_)) { 2 } else { 1 })
        }
    }
}

async fn run(cli: Cli) -> Finished {
    let flags = cli.common.flags();
    let settings = flags.clone().or_environment();
    match cli.command {
        Command::Demo(args) => demo::demo(&args).await,
        Command::Sweep(args) => sweep::sweep(settings, &args).await,
        Command::Capture(args) => with_aws!(capture::capture(settings, &args).await),
        Command::Backtest(args) => backtest::backtest(settings, &args).await,
        Command::Diff(args) => diff::diff(settings, &args).await,
        Command::Savings(args) => with_aws!(savings::savings(settings, &args).await),
        Command::Trend(args) => with_aws!(trend::trend(settings, &args).await),
        Command::Runs(args) => with_aws!(runs::runs(settings, &args).await),
        Command::Check { files } => check::check(&files),
        Command::Fit(args) => fit::fit(&settings, &args),
        Command::Init(args) => init::init(&args),
        Command::Iam(args) => with_aws!(iam::iam(settings, &args).await),
        Command::Doctor(args) => with_aws!(doctor::doctor(settings, &args).await),
        Command::Deploy(args) => with_aws!(deploy::deploy(flags, &args).await),
        Command::Undeploy(target) => with_aws!(deploy::undeploy(flags, &target).await),
        Command::Prices(args) => with_aws!(prices::prices(&args).await),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "gpusweep", &mut script);
            terminal::stream(|out| out.write_all(&script)).map(|()| Finish::Complete)
        }
        Command::Schema => check::schema(),
        Command::Explain { target } => with_aws!(explain::explain(settings, &target).await),
        Command::Undo { subject, yes } => with_aws!(undo::undo(settings, subject.trim(), yes).await),
        Command::Start { subject } => with_aws!(start::start(settings, subject.trim()).await),
        Command::Snooze(timed) => with_aws!(time_tags::snooze(settings, &timed).await),
        Command::Timer(timed) => with_aws!(time_tags::timer(settings, &timed).await),
        Command::Status(args) => status::status(settings, &args).await,
        Command::History(args) => history::history(settings, &args).await,
        Command::Pause(terms) => pause::set_paused(settings, true, terms).await,
        Command::Resume => pause::set_paused(settings, false, pause::Terms::default()).await,
    }
}

/// It needs no policy, and for a folder no AWS.
async fn open_store(settings: &Settings) -> Result<Box<dyn Store>, Failure> {
    Ok(match settings.local_store()? {
        Some(folder) => Box::new(folder),
        None => with_aws!(
            Setup::from_settings(Settings { policy: None, ..settings.clone() }).await?.required_store().await?
        ),
    })
}

impl Finish {
    fn complete_if(all_went_well: bool) -> Self {
        if all_went_well { Self::Complete } else { Self::Incomplete }
    }
}
