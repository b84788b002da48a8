//! What actions have really saved: only time that has passed, and in which the resource was seen to stay off or smaller.

mod saving;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

pub use self::saving::{Saving, Stretch, from_history};
use super::attribution::{By, Owned, Spellings, View};
use super::catalog::HOURS_A_MONTH;
use super::format::round;
use super::kind::Kind;
use super::kinds::LedgerKind;
use super::policy::Action;
use super::prices::PriceSource;
use super::report::SCHEMA;
use super::scope::Problem;
use super::series::Window;
use super::summary::Summary;
use super::time::{DAY, Span, Time};

#[derive(Debug, Serialize)]
pub struct Savings {
    pub schema: u32,
    pub generated_at: Time,
    pub complete: bool,
    pub errors: Vec<Problem>,
    pub notes: Vec<String>,
    pub by: By,
    /// `None` for all that the store has.
    pub since: Option<Time>,
    pub until: Time,
    pub totals: Figures,
    /// How many actions were priced in each way.
    pub price_sources: BTreeMap<PriceSource, usize>,
    /// By month, and within it the most saved first. Their dollars add up to the total's.
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    /// `None` for the resources that lack the tag.
    pub name: Option<String>,
    /// Such as `2026-03`, in UTC.
    pub month: String,
    #[serde(flatten)]
    pub figures: Figures,
    /// Only by resource, where a row is one time for which one action stood.
    #[serde(flatten)]
    pub item: Option<Box<Item>>,
    /// The dollars of each resource in it, by its name and id.
    #[serde(skip)]
    pub resources: BTreeMap<(Option<String>, String), f64>,
}

/// What it takes to find a saving on a bill.
#[derive(Debug, Serialize)]
pub struct Item {
    pub id: String,
    pub resource_name: Option<String>,
    pub resource: Kind,
    pub account: String,
    pub region: String,
    pub team: Option<String>,
    #[serde(rename = "type")]
    pub resource_type: Option<String>,
    pub action: Option<Action>,
    pub hourly_usd: Option<f64>,
    pub price_source: Option<PriceSource>,
    pub start: Time,
    pub end: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    /// For which an instance or endpoint was off or smaller.
    pub hours: f64,
    pub saved_usd: f64,
    pub kwh: f64,
    pub co2e_kg: f64,
    /// Counted in the month in which they were taken, as are the next two.
    pub actions: usize,
    /// Those that an owner took back, by `undo` or by hand.
    pub reversed: usize,
    pub unpriced: usize,
    /// The saving is these two together.
    pub first_30_days_usd: f64,
    pub carried_over_usd: f64,
    /// The most of it that may have freed a commitment, and not been cash.
    pub commitment_usd: f64,
}

impl Savings {
    /// Whether a period runs up to now. Its end is set before the store is read, which can take minutes.
    pub fn reaches(end: Time, now: Time) -> bool {
        now - end < Span::minutes(15)
    }

    /// `period` begins at the epoch if it has no start.
    pub fn of(savings: &[Saving<'_>], view: &View, period: Window, errors: Vec<Problem>, now: Time) -> Self {
        let shown: Vec<_> = savings.iter().filter(|saving| view.shows(saving.action)).collect();
        let labels = |by| Spellings::from_iter(shown.iter().filter_map(|saving| saving.action.label_by(by)));
        let is_itemised = view.by == By::Resource;
        let spellings = labels(if is_itemised { By::Team } else { view.by });
        let (mut rows, mut places) = (Vec::<Row>::new(), HashMap::new());
        let (mut totals, mut calendar, mut price_sources) = (Figures::default(), Calendar::default(), BTreeMap::new());
        let (mut counted, mut counted_reversed) = (HashSet::new(), HashSet::new());
        for saving in &shown {
            let Summary { account, region, resource, id, name, run, usd, terms, .. } = saving.action;
            let mut stretches = saving.stretches(period, |at| calendar.end_of_month(at));
            let is_taken_within = period.start <= saving.from
                && (saving.from < period.end || (saving.from == period.end && Self::reaches(period.end, now)));
            if is_taken_within && stretches.first().is_none_or(|first| first.window.start > saving.from) {
                let (window, share) = (Window { start: saving.from, end: saving.from }, saving.share_at(saving.from));
                stretches.insert(
                    0,
                    Stretch { window, monthly_usd: usd.map(|usd| usd * share), share, is_carried_over: false },
                );
            }
            let source = terms.as_ref().and_then(|terms| terms.price_source).filter(|_| !stretches.is_empty());
            source.into_iter().for_each(|source| *price_sources.entry(source).or_default() += 1);
            let (id, key) = (run.as_ref().unwrap_or(id), saving.action.group_key(view.by));
            for (number, stretch) in stretches.into_iter().enumerate() {
                let mut figures = Figures::of(saving.action, stretch);
                if number == 0 && is_taken_within {
                    // As under the limit, what one sweep takes from one run of checkpoints is one action.
                    let action = (saving.action.run_id(), account, region, resource, id);
                    figures.actions = usize::from(counted.insert(action));
                    figures.reversed = usize::from(saving.reversed && counted_reversed.insert(action));
                    figures.unpriced = if usd.is_none() { figures.actions } else { 0 };
                }
                let month = calendar.end_of_month(stretch.window.start);
                let place =
                    if is_itemised { rows.len() } else { *places.entry((key.clone(), month)).or_insert(rows.len()) };
                if place == rows.len() {
                    let item = is_itemised.then(|| Box::new(Item::of(saving.action, stretch, &spellings)));
                    let label = saving.action.label_by(view.by).map(|label| spellings.of(label));
                    let name = item.as_ref().map(|item| item.id.clone()).or(label);
                    let month = stretch.window.start.format("%Y-%m");
                    rows.push(Row { name, month, figures: Figures::default(), item, resources: BTreeMap::new() });
                }
                rows[place].figures.add(figures);
                if !is_itemised {
                    *rows[place].resources.entry((name.clone(), id.clone())).or_default() += figures.saved_usd;
                }
                totals.add(figures);
            }
        }

        rows.sort_by(|a, b| {
            a.month.cmp(&b.month).then(b.figures.saved_usd.total_cmp(&a.figures.saved_usd)).then(a.name.cmp(&b.name))
        });
        let (mut fresh, mut carried) = (Cents::default(), Cents::default());
        for Row { figures, .. } in &mut rows {
            (figures.first_30_days_usd, figures.carried_over_usd) =
                (fresh.of(figures.first_30_days_usd), carried.of(figures.carried_over_usd));
            *figures = figures.rounded();
        }
        rows.retain(|row| row.figures != Figures::default());
        (totals.first_30_days_usd, totals.carried_over_usd) = (fresh.given, carried.given);
        let deferred =
            "Checkpoints deleted from a versioned bucket count no dollars: their old versions bill until they expire.";
        let notes = [
            shown.iter().any(|saving| saving.action.is_deferred).then(|| deferred.to_owned()),
            shown.iter().any(|saving| saving.share_at(period.end) < 1.0).then(|| {
                "A suspended workload counts only for those of its nodes that have gone. A sweep names what keeps an empty one.".to_owned()
            }),
            view.nothing_shown().filter(|_| shown.is_empty() && !savings.is_empty()),
            savings.is_empty().then(|| "The store records no finished action yet: a dry run saves nothing.".to_owned()),
        ];
        Self {
            schema: SCHEMA,
            generated_at: now,
            complete: errors.is_empty(),
            errors,
            notes: notes.into_iter().flatten().collect(),
            by: view.by,
            since: Some(period.start).filter(|start| start.unix() > 0),
            until: period.end,
            totals: totals.rounded(),
            price_sources,
            rows,
        }
    }
}

impl Item {
    fn of(action: &Summary, Stretch { window, monthly_usd, .. }: Stretch, teams: &Spellings) -> Self {
        let terms = action.terms.as_deref();
        Self {
            id: action.id.clone(),
            resource_name: action.name.clone(),
            resource: action.resource,
            account: action.account.clone(),
            region: action.region.clone(),
            team: action.label_by(By::Team).map(|team| teams.of(team)),
            resource_type: terms.and_then(|terms| terms.resource_type.clone()),
            action: terms.map(|terms| terms.action),
            hourly_usd: monthly_usd.map(|usd| round(usd / HOURS_A_MONTH, 6)),
            price_source: terms.and_then(|terms| terms.price_source),
            start: window.start,
            end: window.end,
        }
    }
}

/// Rounds a column to cents so that it still adds up: what one figure loses or gains is carried to the next.
#[derive(Default)]
pub struct Cents {
    exact: f64,
    /// The sum of the rounded figures so far.
    pub given: f64,
}

impl Cents {
    pub fn of(&mut self, usd: f64) -> f64 {
        self.exact += usd;
        let before = std::mem::replace(&mut self.given, round(self.exact, 2));
        round(self.given - before, 2)
    }
}

/// Remembers when each month ends, since a long history asks that a million times.
#[derive(Default)]
struct Calendar(HashMap<Time, Time>);

impl Calendar {
    fn end_of_month(&mut self, at: Time) -> Time {
        let day = at.floor(DAY);
        *self.0.entry(day).or_insert_with(|| day.next_month().unwrap_or(Time::from_unix(i64::MAX)))
    }
}

impl Figures {
    pub fn of(action: &Summary, Stretch { window, monthly_usd, share, is_carried_over }: Stretch) -> Self {
        let hours = (window.end - window.start).as_seconds() as f64 / 3600.0;
        let months = if action.is_deferred { 0.0 } else { hours / HOURS_A_MONTH };
        let saved_usd = monthly_usd.unwrap_or(0.0) * months;
        let (first_30_days_usd, carried_over_usd) = if is_carried_over { (0.0, saved_usd) } else { (saved_usd, 0.0) };
        Self {
            hours: if LedgerKind::of(action.resource) == LedgerKind::Compute { hours } else { 0.0 },
            saved_usd,
            kwh: action.kwh * months * share,
            co2e_kg: action.co2e_kg * months * share,
            first_30_days_usd,
            carried_over_usd,
            commitment_usd: saved_usd * action.terms.as_ref().and_then(|terms| terms.commitment_share).unwrap_or(0.0),
            ..Self::default()
        }
    }

    fn add(&mut self, other: Self) {
        self.hours += other.hours;
        self.saved_usd += other.saved_usd;
        self.kwh += other.kwh;
        self.co2e_kg += other.co2e_kg;
        self.actions += other.actions;
        self.reversed += other.reversed;
        self.unpriced += other.unpriced;
        self.first_30_days_usd += other.first_30_days_usd;
        self.carried_over_usd += other.carried_over_usd;
        self.commitment_usd += other.commitment_usd;
    }

    /// Its two parts must be in cents already.
    fn rounded(self) -> Self {
        let [hours, saved_usd, kwh, co2e_kg, commitment_usd] =
            [self.hours, self.first_30_days_usd + self.carried_over_usd, self.kwh, self.co2e_kg, self.commitment_usd]
                .map(|figure| round(figure, 2));
        Self { hours, saved_usd, kwh, co2e_kg, commitment_usd, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_ends_at_the_first_instant_of_the_next() {
        let (at, mut calendar) = (|text| Time::parse_lenient(text).unwrap(), Calendar::default());
        let ends = ["2025-12-31T23:59Z", "2026-01-01T00:00Z"].map(|text| calendar.end_of_month(at(text)));
        assert_eq!(ends, [at("2026-01-01T00:00Z"), at("2026-02-01T00:00Z")]);
    }

    #[test]
    fn rounded_figures_add_up_to_their_rounded_sum() {
        let mut cents = Cents::default();
        let rounded = [0.004; 5].map(|usd| cents.of(usd));
        assert_eq!((rounded, cents.given), ([0.0, 0.01, 0.0, 0.01, 0.0], 0.02));
    }
}
