//! What a backtest needs of a kind: its resources as they were at any moment, and when their verdicts could change.

mod activity;

pub use self::activity::{ActivityIndex, Indexer, sign, steps};
use super::estate::Estate;
use crate::domain::fetched::Fetched;
use crate::domain::policy::Rule;
use crate::domain::prices::Tariff;
use crate::domain::scope::Scope;
use crate::domain::series::{STALE_AFTER, Series, Stat, Window};
use crate::domain::tags::Tags;
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};

pub struct Replay {
    pub resources: fn(&Estate) -> Vec<&dyn Recorded>,
    /// Leaves an estate with none of them, as a listing that found none would.
    pub clear: fn(&mut Estate),
    /// How finely a sweep reads one whose shortest window is this long.
    pub period: fn(Span) -> Span,
    /// The windows and the graces that tuning tries, shortest first.
    pub windows: [Span; 3],
    pub graces: [Span; 2],
    /// Whether the floor is what its verdicts turn on, and so is worth tuning.
    pub tunes_floor: bool,
}

/// A resource with its history.
pub trait Recorded: Sync {
    fn outline(&self) -> Outline<'_>;
    /// Whatever it costs.
    fn is_selected_by(&self, rule: &Rule, scope: &Scope) -> bool;
    /// While it runs.
    fn monthly_usd(&self, tariff: Tariff<'_>) -> Option<f64>;
    /// Sorts its readings by the same tests that the rule's condition and guards apply.
    fn index(&self, rule: &Rule, indexer: &mut Indexer);
    /// Adds it to a cleared estate, with no reading that was not whole at the time of `view`.
    fn add_to(&self, estate: &mut Estate, view: AsOfView);
}

pub struct Outline<'a> {
    pub target: Target,
    pub name: Option<String>,
    pub resource_type: Option<String>,
    pub tags: Option<&'a Tags>,
    /// The clusters that it belongs to, whose other members it can hold.
    pub clusters: Vec<(&'static str, &'a str)>,
    /// Without accelerators, only its host can hold them.
    pub is_accelerated: bool,
    /// The series without which it cannot be flagged.
    pub judged_series: Vec<&'a Series>,
    /// Those in which any reading shows that it was running.
    pub all_series: Vec<&'a Series>,
    pub latest_start: Option<Time>,
    pub is_up: bool,
}

/// What one step may see of a resource.
#[derive(Clone, Copy)]
pub struct AsOfView {
    pub now: Time,
    /// Its latest start, real or simulated.
    pub since: Time,
    /// Where a sweep's queries would begin, and their period.
    pub start: Time,
    pub period: Span,
    /// Its last simulated stop, in which it would have published nothing.
    pub off: Option<Window>,
}

impl Replay {
    /// The longest that a reading, or the lack of one, takes to affect a verdict.
    pub fn lag(&self) -> Span {
        STALE_AFTER + (self.period)(Span::LONGEST).times(2)
    }
}

impl AsOfView {
    pub fn of(self, recorded: &Fetched<Series>, stat: Stat) -> Fetched<Series> {
        let Fetched::Known(series) = recorded else { return recorded.clone() };
        let mut series = series.whole_within(Window { start: self.start, end: self.now });
        self.off.into_iter().for_each(|off| series.erase(off));
        Fetched::Known(series.coarsened(self.period, stat))
    }
}
