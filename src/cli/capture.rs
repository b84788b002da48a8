//! `capture`, and opening one for `--from`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::output::check_writable;
use super::{Finish, Finished, terminal};
use crate::adapters::capture_file;
use crate::domain::backtest::Depth;
use crate::domain::policy::Policy;
use crate::domain::time::Span;
use crate::engine::offline;
#[cfg(feature = "aws")]
use crate::setup::Setup;
use crate::setup::{Failure, Settings};

#[derive(Args)]
pub struct Capture {
    /// Where to save it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Also save enough history to backtest this many days
    #[arg(long, value_name = "N", value_parser = super::backtest::days, allow_hyphen_values = true)]
    days: Option<u32>,
}

#[cfg(feature = "aws")]
pub async fn capture(settings: Settings, args: &Capture) -> Finished {
    check_writable(&args.out)?;
    let setup = Setup::from_settings(settings).await?;
    let run = setup.run(None, setup.scope_set().await?);
    let capture = offline::capture(&run, args.days.map(|days| Depth { days, window: Span::ZERO })).await;
    capture_file::write(&args.out, &capture).map_err(Failure::CannotRun)?;
    let problems: Vec<_> =
        capture.problems.iter().chain(capture.estates.iter().flat_map(|estate| &estate.problems)).collect();
    problems.iter().for_each(|problem| terminal::complain("error", &problem.to_string()));
    tracing::info!("saved {}", args.out.display());
    Ok(Finish::complete_if(problems.is_empty()))
}

/// The local policy if there is one, and otherwise the one that is kept in AWS.
pub async fn or_remote(local: Option<Policy>, settings: &Settings) -> Result<Policy, Failure> {
    Ok(match local {
        Some(policy) => policy,
        None => with_aws!(Setup::from_settings(settings.clone()).await?.policy),
    })
}

/// The policy, and the capture to judge by it.
pub async fn open_capture(settings: &Settings, path: &Path) -> Result<(Policy, offline::Capture), Failure> {
    Ok((or_remote(settings.local_policy()?, settings).await?, read_capture(settings, path)?))
}

/// The part of it that the settings ask for.
pub fn read_capture(settings: &Settings, path: &Path) -> Result<offline::Capture, Failure> {
    let mut capture = capture_file::read(path).map_err(Failure::Usage)?;
    let scopes = || capture.estates.iter().map(|estate| &estate.scope);
    let region = settings.regions.iter().find(|region| !scopes().any(|scope| scope.region == **region));
    let account = settings.accounts.iter().find(|account| !scopes().any(|scope| scope.account == **account));
    if let Some((absent, what)) = region.map(|name| (name, "region")).or(account.map(|id| (id, "account"))) {
        let path = path.display();
        return Err(Failure::Usage(format!(
            "{path} does not hold {absent}: capture that {what}, or leave out --{what}"
        )));
    }
    capture.problems.retain(|_| settings.accounts.is_empty());
    capture.estates.retain(|estate| settings.allows(&estate.scope));
    Ok(capture)
}
