//! What a policy's idle and off-hours rules would have done, had they been on. Pure: the sweeps are replayed from recorded metrics.

mod figures;
mod history;
mod lookback;
mod member;
mod replay;
pub mod results;
mod skip;
#[cfg(test)]
mod tests;
pub mod timeline;
pub mod tune;

use rayon::prelude::*;
use strum::VariantArray;

use self::history::ResourceHistory;
pub use self::lookback::{Depth, MOST_DAYS, Shortfall, history_start};
use self::results::Backtest;
use self::tune::Grid;
use super::format::sample;
use super::kind::Kind;
use super::kinds::definition;
use super::kinds::estate::Estate;
use super::kinds::replay::Replay;
use super::policy::{Action, Policy, Rule};
use super::scope::Denied;
use super::series::Window;
use super::time::{Span, Time};

/// How often the deployed stack sweeps compute.
pub const STEP: Span = Span::minutes(15);

/// What to replay.
#[derive(Clone, Debug)]
pub struct BacktestOptions {
    pub days: u32,
    /// A stop that work follows this soon is a regret.
    pub regret_within: Span,
    pub grid: Option<Grid>,
    /// Whether to leave out the steps that can change nothing. Only a test judges them all.
    pub skips: bool,
}

/// One scope's history, ready for any number of replays.
struct ScopeHistory<'a> {
    /// The policy as it was given. Its rules say what counts as work, whichever settings are being tried.
    policy: &'a Policy,
    histories: Vec<ResourceHistory<'a>>,
    /// The estate without its resources.
    empty_estate: Estate,
    skips: bool,
    period: Window,
    /// The period, and all before it that its first step can look back on.
    lookback: Window,
}

/// `policy` must come from `replayed`. `now` is when the estates were observed.
pub fn backtest(
    estates: &[Estate],
    policy: &Policy,
    options: &BacktestOptions,
    now: Time,
) -> Result<Backtest, Shortfall> {
    let period = lookback::period(options.days, now);
    let mut notes = lookback::check(estates, policy, period)?;
    let lookback = Window { start: lookback::first_read(options.longest_window(policy), period), end: now };
    let scopes: Vec<ScopeHistory<'_>> = estates
        .iter()
        .map(|estate| ScopeHistory {
            policy,
            histories: ResourceHistory::all(estate, policy, lookback),
            empty_estate: Estate { prices: estate.prices.clone(), ..Estate::new(estate.scope.clone(), now) },
            skips: options.skips,
            period,
            lookback,
        })
        .collect();
    let logs = scopes.par_iter().map(|scope| replay::replay(scope, policy)).collect();
    let mut backtest = Backtest::new(&scopes, logs, policy, options, period);
    backtest.tuning =
        options.grid.as_ref().map(|grid| tune::tune(&scopes, policy, grid, options.regret_within, period));
    backtest.add_errors(estates.iter().flat_map(|estate| estate.problems.clone()));
    backtest.add_errors(lookback::absent_kinds(estates, policy));
    let denied = Denied::of(estates);
    backtest.add_errors(denied.problems(&Vec::from_iter(estates.iter().map(|estate| estate.scope.clone()))));
    notes.extend(estates.iter().flat_map(|estate| estate.notes.clone()).chain(denied.note()));
    backtest.notes = notes;
    Ok(backtest)
}

/// The part of `policy` that a backtest replays, switched on, and what the reader should know of that.
pub fn replayed(policy: &Policy) -> (Policy, Vec<String>) {
    let names = |is_meant: fn(&Rule) -> bool| {
        let rules = policy.rules.iter().filter(|rule| is_meant(rule));
        Some(sample(rules.map(|rule| &rule.name))).filter(|names| !names.is_empty())
    };
    let notes = [
        names(|rule| rule.when.tests_idleness() && rule.action.reclaims() && rule.dry_run)
            .map(|names| format!("Replayed as if dry_run were off: {names}.")),
        names(|rule| rule.when.tests_idleness() && !rule.action.reclaims()).map(|names| {
            format!("These rules reclaim nothing: {names}. To try one, give it an action such as stop or delete.")
        }),
        names(|rule| !rule.when.tests_idleness() && rule.action.reclaims())
            .map(|names| format!("Only idle and off-hours rules are replayed. Left out: {names}.")),
        names(|rule| rule.when.tests_idleness() && rule.asks_hosts()).map(|names| {
            format!("Replayed as if every hook and save had worked at once and cost nothing, and no disk held only caches: {names}.")
        }),
    ];
    let idle = policy.rules.iter().filter(|rule| rule.when.tests_idleness());
    // A rule that does not act still keeps later rules from acting on what it selects.
    let switched_on = |rule: &Rule| Rule {
        dry_run: false,
        action: if rule.action.reclaims() { rule.action } else { Action::Report },
        discards_local_disk: rule.discards_local_disk || rule.save_to.is_some(),
        discards_caches: false,
        save_to: None,
        before_stop: None,
        ..rule.clone()
    };
    (Policy { rules: idle.map(switched_on).collect(), ..policy.clone() }, notes.into_iter().flatten().collect())
}

/// The same for the built-in audit, which only reports: its idle rules are given their usual action and grace.
pub fn defaults(audit: &Policy) -> (Policy, Vec<String>) {
    let (mut policy, _) = replayed(audit);
    for rule in &mut policy.rules {
        let usual = definition(rule.resource).condition(rule.when).and_then(|it| it.remedies.first());
        rule.action = usual.copied().unwrap_or(rule.action);
        rule.grace = definition(rule.resource).default_grace;
    }
    (policy, vec!["No policy was given, so the default idle rules are replayed as if they acted.".to_owned()])
}

/// The kinds that have an `idle` condition.
fn replayable() -> impl Iterator<Item = &'static Replay> {
    Kind::VARIANTS.iter().filter_map(|kind| replay_of(*kind))
}

fn replay_of(kind: Kind) -> Option<&'static Replay> {
    definition(kind).replay.as_ref()
}

impl BacktestOptions {
    fn longest_window(&self, policy: &Policy) -> Span {
        let tried = self.grid.iter().flat_map(|grid| grid.windows.iter().copied());
        policy.rules.iter().map(Rule::lookback).chain(tried).max().unwrap_or(Span::ZERO)
    }
}
