//! `history`.

use clap::Args;

use super::output::{Output, Rows};
use super::period::{Moment, moment, period};
use super::{Finished, open_store};
use crate::adapters::clock::WallClock;
use crate::engine;
use crate::engine::ports::Clock;
use crate::setup::Settings;

#[derive(Args)]
pub struct History {
    /// From how long ago, or from which month, day or time in UTC
    #[arg(long, default_value = "7d", value_name = "WHEN", value_parser = moment, allow_hyphen_values = true)]
    since: Moment,
    /// Up to when [default: now]
    #[arg(long, value_name = "WHEN", value_parser = moment, allow_hyphen_values = true)]
    until: Option<Moment>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    rows: Rows,
}

pub async fn history(settings: Settings, args: &History) -> Finished {
    args.output.check()?;
    let period = period(Some(args.since), args.until, WallClock.now())?;
    let store = open_store(&settings).await?;
    let mut timeline =
        engine::timeline::timeline(&*store, period, WallClock.now(), |scope| settings.allows(scope)).await?;
    args.rows.team.iter().for_each(|team| timeline.narrow_to(team));
    args.output.emit_sheet(&timeline, &[], args.rows.all)
}
