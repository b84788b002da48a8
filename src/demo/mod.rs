//! The real judge and planner, over an invented estate.

mod cluster;
mod curves;
mod endpoints;
mod instances;
mod storage;

use crate::domain::backtest::results::Backtest;
use crate::domain::backtest::tune::Grid;
use crate::domain::backtest::{self, BacktestOptions};
use crate::domain::catalog;
use crate::domain::fetched::Fetched;
use crate::domain::kinds::estate::Estate;
use crate::domain::policy::{Policy, RuleFilter};
use crate::domain::report::Report;
use crate::domain::scope::Scope;
use crate::domain::tags::Tags;
use crate::domain::time::Span;
use crate::engine::offline::{self, Capture};
use crate::sample::NOW;
use crate::setup::{Failure, parse_policy};

const INVENTED: &str = "This is a demo: the account, its resources and their metrics are invented.";
const DAYS: u32 = 14;

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Team {
    Research,
    Vision,
    Serving,
}

pub fn report() -> Result<Report, Failure> {
    let mut report = offline::sweep(&capture(Span::hours(26)), &policy()?, RuleFilter::ALL);
    report.notes.push(INVENTED.to_owned());
    Ok(report)
}

pub fn backtest(tunes: bool) -> Result<Backtest, Failure> {
    let (policy, notes) = backtest::replayed(&policy()?);
    let period = Span::days(DAYS.into());
    let mut estates = capture(period + Span::hours(27)).estates;
    for estate in &mut estates {
        let endpoints =
            estate.endpoints().iter().map(|endpoint| endpoint.clone().recorded_over(period + Span::days(9)));
        estate.endpoints = Fetched::Known(endpoints.collect());
    }
    let grid = tunes.then(|| Grid::new(&policy, None)).transpose().map_err(Failure::CannotRun)?;
    let options = BacktestOptions { days: DAYS, regret_within: Span::hours(2), grid, skips: true };
    let mut result = backtest::backtest(&estates, &policy, &options, NOW)
        .map_err(|_| Failure::CannotRun("the demo's history is too short".to_owned()))?;
    result.notes.extend(notes.into_iter().chain([INVENTED.to_owned()]));
    Ok(result)
}

fn policy() -> Result<Policy, Failure> {
    parse_policy(include_bytes!("policy.yaml"), "the demo's policy")
}

impl Team {
    /// Each project has a mailing list for its owner.
    fn tags(self, project: &str, use_case: &str) -> Tags {
        let (team, owner) = (self.to_string(), format!("{project}-oncall@example.com"));
        Tags::from_iter([("team", team.as_str()), ("project", project), ("use-case", use_case), ("owner", &owner)])
    }
}

/// `history` is how far back its instances' series reach.
fn capture(history: Span) -> Capture {
    let mut estate = Estate::new(Scope { account: "123456789012".to_owned(), region: "us-east-1".to_owned() }, NOW);
    estate.instances = Fetched::Known(instances::all(history));
    let offered = catalog::shapes().map(|shape| shape.name.clone()).collect();
    estate.offerings.insert("us-east-1a".to_owned(), Fetched::Known(offered));
    estate.endpoints = Fetched::Known(endpoints::all());
    estate.groups = Fetched::Known(instances::groups(history));
    estate.notebooks = Fetched::Known(endpoints::notebooks(history));
    estate.clusters = Fetched::Known(vec![cluster::ml(history)]);
    estate.other = Fetched::Known(endpoints::other_spend());
    estate.volumes = Fetched::Known(storage::volumes());
    estate.trees = Fetched::Known(storage::trees());
    estate.references = Fetched::Known(Default::default());
    Capture { captured_at: NOW, estates: vec![estate], problems: Vec::new() }
}
