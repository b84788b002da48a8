//! `sweep`.

use std::path::PathBuf;

use clap::Args;

use super::capture::open_capture;
use super::output::{Grouping, Output};
use super::{Finished, signals, terminal};
use crate::adapters::environment::variable;
use crate::domain::placement::GridHours;
use crate::domain::policy::RuleFilter;
use crate::domain::report::Report;
use crate::engine::{offline, trend};
use crate::report::{Format, Layout};
#[cfg(feature = "aws")]
use crate::setup::Setup;
#[cfg(feature = "aws")]
use crate::setup::sweeping::{self, SweepOptions};
use crate::setup::{Failure, Settings};
use crate::{report, setup};

#[derive(Args)]
pub struct Sweep {
    /// Warn and act. Without this, nothing is changed
    #[arg(long)]
    apply: bool,
    /// Judge a capture as of when it was made, instead of AWS
    #[arg(long, value_name = "FILE", conflicts_with = "apply")]
    from: Option<PathBuf>,
    /// Run only the rules for these resources or conditions, such as volume,checkpoint
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    only: Vec<String>,
    #[command(flatten)]
    showing: Showing,
}

/// How a sweep's report is shown.
#[derive(Args)]
pub struct Showing {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub grouping: Grouping,
    /// List the resources that are clear in the table, too
    #[arg(long)]
    all: bool,
    /// A CSV of the grid's hourly carbon intensity, to name the cleanest hours [env: GPUSWEEP_GRID_INTENSITY]
    #[arg(long, value_name = "FILE")]
    pub grid_intensity: Option<String>,
}

impl Showing {
    pub fn show(&self, mut report: Report, grid: Option<&GridHours>) -> Finished {
        grid.into_iter().for_each(|grid| report.advise_hours(grid));
        let report = report.seen_as(&self.grouping.view());
        self.output.emit(&report.errors, |out, format, layout| {
            report::write(out, &report, format, Layout { all: self.all, ..layout })
        })
    }
}

pub async fn sweep(settings: Settings, args: &Sweep) -> Finished {
    let only = RuleFilter::parse(&args.only).map_err(|why| Failure::Usage(format!("--only: {why}")))?;
    if args.apply && args.showing.grouping.team.is_some() {
        let fix = "to act on one team, put `select: { tags: { team: NAME } }` in the rules";
        return Err(Failure::Usage(format!("--team narrows a report, and not what --apply acts on: {fix}")));
    }
    args.showing.output.check()?;
    let grid = setup::grid(args.showing.grid_intensity.clone().or_else(|| variable(setup::GRID)).as_deref()).await?;
    let is_audit = settings.policy.is_none();
    let mut report = match &args.from {
        Some(path) => {
            let (policy, capture) = open_capture(&settings, path).await?;
            offline::sweep(&capture, &policy, &only)
        }
        None => with_aws!(live(settings, &only, args.apply).await?),
    };
    if is_audit {
        let note = "No policy was given, so the rules are the built-in audit's, which only report. Give --policy for your own: gpusweep init writes one.";
        report.notes.push(note.to_owned());
    }
    report.unmatched.iter().for_each(|warning| terminal::complain("warning", warning));
    args.showing.show(report, grid.as_ref())
}

#[cfg(feature = "aws")]
async fn live(settings: Settings, only: &RuleFilter, apply: bool) -> Result<Report, Failure> {
    let policy = settings.local_policy()?;
    if let Some(policy) = policy.as_ref().filter(|_| apply) {
        setup::check_can_apply(policy, only)?;
    }
    let setup = Setup::locating_store(setup::connect().await?, settings, policy).await?;
    setup.policy.warnings().iter().for_each(|warning| terminal::complain("warning", warning));
    let (store, note) = if apply {
        setup::check_can_apply(&setup.policy, only)?;
        (Some(setup.required_store().await?), None)
    } else {
        setup.optional_store().await?
    };
    let interrupt = apply.then(signals::catch).transpose()?;
    let mut report = setup
        .sweep(SweepOptions { only, store: store.as_deref(), apply, deadline: None, interrupt: interrupt.as_ref() })
        .await?;
    report.notes.extend(note);
    if only.rules(&setup.policy).next().is_none() {
        report.notes.push("Nothing was looked at: the policy has no rule for what --only names.".to_owned());
    }
    if let Some(store) = store.filter(|_| apply) {
        sweeping::save(&*store, &mut report, Format::Json).await;
        trend::tally(&*store, &report, &setup.policy).await;
        setup.announce_pauses(&*store).await;
    }
    Ok(report)
}
