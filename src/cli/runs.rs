//! `runs`.

use clap::Args;

use super::Finished;
use super::output::{Grouping, Output};
use crate::engine::training;
use crate::setup::Settings;
#[cfg(feature = "aws")]
use crate::setup::Setup;

#[derive(Args)]
pub struct Runs {
    /// How far back to look
    #[arg(long, default_value = "7", value_parser = clap::value_parser!(u32).range(1..=365))]
    days: u32,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    grouping: Grouping,
}

#[cfg(feature = "aws")]
pub async fn runs(settings: Settings, args: &Runs) -> Finished {
    args.output.check()?;
    let setup = Setup::from_settings(settings).await?;
    let (store, _) = setup.optional_store().await?;
    let run = setup.run(store.as_deref(), setup.scope_set().await?);
    let runs = training::runs(&run, args.days, &args.grouping.view()).await;
    args.output.emit_sheet(&runs, &runs.errors, false)
}
