//! `savings`.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};

use super::Finished;
use super::output::{Output, Rows};
use super::period::{Moment, moment, period};
use crate::adapters::clock::WallClock;
use crate::domain::attribution::{By, View};
use crate::engine;
use crate::engine::ScopeSet;
use crate::engine::ports::Clock;
use crate::setup::Settings;
#[cfg(feature = "aws")]
use crate::setup::Setup;

#[derive(Args)]
pub struct Savings {
    /// From how long ago, or from which month, day or time in UTC [default: the first action]
    #[arg(long, value_name = "WHEN", value_parser = moment, allow_hyphen_values = true)]
    since: Option<Moment>,
    /// Up to when, with the whole of a month or a day [default: now]
    #[arg(long, value_name = "WHEN", value_parser = moment, allow_hyphen_values = true)]
    until: Option<Moment>,
    #[command(flatten)]
    output: Output,
    /// What to add the figures up by
    #[arg(long, default_value = "team", value_parser = by(), ignore_case = true)]
    by: By,
    #[command(flatten)]
    rows: Rows,
}

fn by() -> impl TypedValueParser<Value = By> {
    let usual = By::value_variants().iter().filter_map(ValueEnum::to_possible_value);
    PossibleValuesParser::new(usual.chain([PossibleValue::new("resource")]))
        .map(|word| By::from_str(&word, true).unwrap_or(By::Resource))
}

#[cfg(feature = "aws")]
pub async fn savings(settings: Settings, args: &Savings) -> Finished {
    args.output.check()?;
    let period = period(args.since, args.until, WallClock.now())?;
    let setup = Setup::from_settings(settings).await?;
    let store = setup.required_store().await?;
    let (run, view) =
        (setup.run(Some(&*store), ScopeSet::default()), View { by: args.by, team: args.rows.team.clone() });
    let savings =
        engine::savings::savings(&run, &*store, &view, period, |it| setup.settings.allows(&it.scope())).await?;
    args.output.emit_sheet(&savings, &savings.errors, args.rows.all)
}
