//! `trend`.

use clap::Args;

use super::Finished;
use super::output::{Grouping, Output};
use super::period::{Moment, moment, period};
use crate::adapters::clock::WallClock;
use crate::engine;
use crate::engine::ScopeSet;
use crate::engine::ports::Clock;
use crate::setup::Settings;
#[cfg(feature = "aws")]
use crate::setup::Setup;

#[derive(Args)]
pub struct Trend {
    /// From the week of this month, day or time in UTC, or of this long ago
    #[arg(long, default_value = "90d", value_name = "WHEN", value_parser = moment, allow_hyphen_values = true)]
    since: Moment,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    grouping: Grouping,
}

#[cfg(feature = "aws")]
pub async fn trend(settings: Settings, args: &Trend) -> Finished {
    args.output.check()?;
    let since = period(Some(args.since), None, WallClock.now())?.start;
    let setup = Setup::from_settings(settings).await?;
    let store = setup.required_store().await?;
    let (run, view) = (setup.run(Some(&*store), ScopeSet::default()), args.grouping.view());
    let trend = engine::trend::trend(&run, &*store, &view, since, |scope| setup.settings.allows(scope)).await?;
    args.output.emit_sheet(&trend, &trend.errors, false)
}
