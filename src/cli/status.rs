//! `status`.

use clap::Args;

use super::output::{Output, Rows};
use super::{Finished, open_store};
use crate::adapters::clock::WallClock;
use crate::engine;
use crate::engine::ports::Clock;
use crate::setup::Settings;

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    rows: Rows,
}

pub async fn status(settings: Settings, args: &Status) -> Finished {
    args.output.check()?;
    let store = open_store(&settings).await?;
    let mut status = engine::status::status(&*store, WallClock.now(), |scope| settings.allows(scope)).await?;
    args.rows.team.iter().for_each(|team| status.narrow_to(team));
    args.output.emit_sheet(&status, &status.errors, args.rows.all)
}
