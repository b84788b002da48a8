//! `backtest`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::capture::open_capture;
use super::output::Output;
use super::{Finished, terminal};
use crate::domain::backtest::tune::Grid;
use crate::domain::backtest::{self, BacktestOptions, Depth, MOST_DAYS, Shortfall};
use crate::domain::format::count;
use crate::domain::policy::{Policy, values};
use crate::domain::series::BUCKET;
use crate::domain::time::Span;
use crate::engine::offline::{self, Capture};
use crate::engine::progress;
use crate::report::Layout;
#[cfg(feature = "aws")]
use crate::setup::Setup;
use crate::setup::{Failure, Settings};
use crate::{report, setup};

#[derive(Args)]
pub struct Backtest {
    /// How many days to replay, up to the 63 that CloudWatch keeps
    #[arg(long, default_value = "14", value_name = "N", value_parser = days, allow_hyphen_values = true)]
    days: u32,
    /// Replay a capture that was made with --days, instead of reading AWS
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// A stop is a regret if work appears this soon after it
    #[arg(long, default_value = "2h", value_name = "DURATION", value_parser = values::positive_span, allow_hyphen_values = true)]
    regret_within: Span,
    #[command(flatten)]
    output: Output,
    /// List every row in the table, however many there are
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Args)]
#[command(next_help_heading = "Tuning")]
struct Tuning {
    /// Try a grid of settings, and print the rule that saves most
    #[arg(long)]
    tune: bool,
    /// The most regrets that the chosen setting may have [default: 0]
    #[arg(long, requires = "tune", value_name = "N", value_parser = values::whole_number, allow_hyphen_values = true)]
    max_regrets: Option<usize>,
    /// The rule to tune [default: the first that stops instances, or else the first of another kind that acts]
    #[arg(long, requires = "tune", value_name = "NAME")]
    rule: Option<String>,
    /// The floors to try [default: 2%,5%]
    #[arg(long, requires = "tune", value_name = "LIST", value_delimiter = ',', value_parser = values::percent)]
    floors: Vec<f64>,
    /// The windows to try [default: 3h,6h,12h; for groups 1d,2d,3d; for endpoints 2d,4d,8d; for off-hours 30m,1h,2h]
    #[arg(long, requires = "tune", value_name = "LIST", value_delimiter = ',', value_parser = window)]
    windows: Vec<Span>,
    /// The graces to try, in working time if the rule's is [default: 1h,2h; for groups and endpoints 12h,24h; for off-hours or working days, its own]
    #[arg(long, requires = "tune", value_name = "LIST", value_delimiter = ',', value_parser = Span::parse)]
    graces: Vec<Span>,
}

/// A policy's idle rules, and what to replay them on.
struct Prepared {
    policy: Policy,
    options: BacktestOptions,
    notes: Vec<String>,
}

pub fn days(text: &str) -> Result<u32, String> {
    match text.trim().trim_end_matches('d').parse::<u64>() {
        Ok(0) | Err(_) => Err(format!("give a whole number of days from 1 to {MOST_DAYS}, such as 14")),
        Ok(days) => u32::try_from(days).ok().filter(|days| *days <= MOST_DAYS).ok_or_else(|| {
            format!("that is past CloudWatch's retention: it keeps five-minute readings for {MOST_DAYS} days, so give at most {MOST_DAYS}")
        }),
    }
}

fn window(text: &str) -> Result<Span, String> {
    let longest = Span::days(i64::from(MOST_DAYS) - 1);
    let window = Some(Span::parse(text)?).filter(|window| (BUCKET..=longest).contains(window));
    window.ok_or_else(|| format!("give a window from {BUCKET} to {longest}"))
}

pub async fn backtest(settings: Settings, args: &Backtest) -> Finished {
    args.output.check()?;
    let is_given = settings.policy.is_some();
    let (prepared, capture) = match &args.from {
        Some(path) => {
            let (policy, capture) = open_capture(&settings, path).await?;
            (args.prepared(&policy, is_given)?, capture)
        }
        None => with_aws!(live(settings, args, is_given).await?),
    };
    progress::begin("replaying", 1);
    let mut result = backtest::backtest(&capture.estates, &prepared.policy, &prepared.options, capture.captured_at)
        .map_err(|shortfall| too_short(&shortfall, args.from.as_deref(), args.days))?;
    result.add_errors(capture.problems);
    result.notes.splice(..0, prepared.notes);
    args.output.emit(&result.errors, |out, format, layout| {
        report::backtest::write(out, &result, format, Layout { all: args.all, ..layout })
    })
}

#[cfg(feature = "aws")]
async fn live(settings: Settings, args: &Backtest, is_given: bool) -> Result<(Prepared, Capture), Failure> {
    let policy = settings.local_policy()?;
    // Refused before anything reaches for AWS.
    policy.as_ref().map(|policy| args.prepared(policy, is_given)).transpose()?;
    let mut setup = Setup::new(setup::connect().await?, settings, policy).await?;
    setup.policy.warnings().iter().for_each(|warning| terminal::complain("warning", warning));
    let prepared = args.prepared(&setup.policy, is_given)?;
    setup.policy = prepared.policy.clone();
    let run = setup.run(None, setup.scope_set().await?);
    tracing::info!("reading {} of metrics", count(args.days as usize, "day"));
    let depth = Depth { days: args.days, window: args.tuning.windows.iter().copied().fold(Span::ZERO, Span::max) };
    let capture = offline::capture(&run, Some(depth)).await;
    Ok((prepared, capture))
}

impl Backtest {
    fn prepared(&self, given: &Policy, is_given: bool) -> Result<Prepared, Failure> {
        let (policy, notes) = if is_given { backtest::replayed(given) } else { backtest::defaults(given) };
        if policy.rules.is_empty() {
            let fix = "add one with `when: idle`, or leave out the policy to try the defaults";
            return Err(Failure::Usage(format!(
                "the policy has no idle rule or off-hours rule, and only those are replayed: {fix}"
            )));
        }
        let grid = self.tuning.tune.then(|| self.tuning.grid(&policy, given)).transpose();
        let grid = grid.map_err(|why| Failure::Usage(format!("--tune: {why}")))?;
        Ok(Prepared {
            policy,
            options: BacktestOptions { days: self.days, regret_within: self.regret_within, grid, skips: true },
            notes,
        })
    }
}

impl Tuning {
    fn grid(&self, policy: &Policy, given: &Policy) -> Result<Grid, String> {
        fn replace<T: Clone>(usual: &mut Vec<T>, listed: &[T]) {
            if !listed.is_empty() {
                *usual = listed.to_vec();
            }
        }
        let mut grid = Grid::new(policy, self.rule.as_deref())?;
        replace(&mut grid.floors, &self.floors);
        replace(&mut grid.windows, &self.windows);
        replace(&mut grid.graces, &self.graces);
        grid.max_regrets = self.max_regrets.unwrap_or(0);
        grid.keep_as_written(policy, given);
        grid.check_size().map(|()| grid)
    }
}

fn too_short(Shortfall { kind, held }: &Shortfall, path: Option<&Path>, days: u32) -> Failure {
    let name = path.map_or_else(|| "the history".to_owned(), |path| format!("the capture {}", path.display()));
    let fewer = match held.as_seconds() / Span::days(1).as_seconds() {
        0 => String::new(),
        most => format!(", or give --days {most}"),
    };
    Failure::Usage(format!(
        "{name} is too short for a backtest of {}: it holds {} of five-minute readings of {kind}s. \
         Make one with `gpusweep capture --days {days}`{fewer}",
        count(days as usize, "day"),
        if *held > Span::ZERO { format!("only {}", held.roughly()) } else { "no stretch".to_owned() },
    ))
}
