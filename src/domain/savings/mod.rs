//! What actions have really saved: only time that has passed, and in which the resource was seen to stay off or smaller.

mod relief;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::relief::{Lapse, Relief, Sighting, Watch};
use super::attribution::{By, Owned, View};
use super::catalog::HOURS_A_MONTH;
use super::estate::Problem;
use super::finding::Finding;
use super::history::{Event, Record};
use super::ledger::Book;
use super::operation::resize::Resize;
use super::operation::stop::Stop;
use super::operation::{Conclusion, Work};
use super::report::{SCHEMA, share_at_stake};
use super::series::Window;
use super::time::Time;
use super::words::round;

/// One finished action, and how long it stood.
#[derive(Debug)]
pub struct Saving<'a> {
    pub operation: &'a str,
    pub began: &'a Record,
    pub work: &'a Work,
    pub from: Time,
    /// `None` while nothing says that it has ended.
    pub until: Option<Time>,
    pub reversed: bool,
}

#[derive(Debug, Serialize)]
pub struct Savings {
    pub schema: u32,
    pub generated_at: Time,
    pub complete: bool,
    pub errors: Vec<Problem>,
    pub notes: Vec<String>,
    pub by: By,
    pub totals: Figures,
    /// By month, and within it the most saved first.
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
}

/// The actions in `records`, which are oldest first, each ended by whatever the history says of it.
pub fn from_history(records: &[Record]) -> Vec<Saving<'_>> {
    let mut endings = BTreeMap::new();
    for record in records {
        if let Event::Ended { operation, ending, .. } = &record.event {
            endings.insert(operation.as_str(), (record.at, ending));
        }
    }
    let mut savings: Vec<Saving<'_>> = Vec::new();
    let mut latest: BTreeMap<_, usize> = BTreeMap::new();
    for began in records {
        let Event::Began { operation, work, undoes } = &began.event else { continue };
        let ending = endings.get(operation.as_str());
        // One that failed, or was called off, with nothing changed neither ends a saving nor starts one.
        if ending.is_some_and(|(_, ending)| !ending.changed && ending.conclusion != Conclusion::Done) {
            continue;
        }
        let Finding { account, region, resource, id, .. } = &began.finding;
        if let Some(earlier) = latest.remove(&(account, region, resource, id)).and_then(|at| savings.get_mut(at)) {
            // To be stopped or resized again, it had come back by its latest start.
            let back_at = match &**work {
                Work::Stop(Stop { launched_at }) | Work::Resize(Resize { launched_at, .. })
                    if earlier.work.ends_service() =>
                {
                    *launched_at
                }
                _ => began.at,
            };
            earlier.end(back_at.min(began.at), undoes.is_some() || earlier.work.ends_service());
        }
        if let Some((from, _)) =
            ending.filter(|(_, end)| undoes.is_none() && end.changed && end.conclusion == Conclusion::Done)
        {
            latest.insert((account, region, resource, id), savings.len());
            savings.push(Saving { operation, began, work, from: *from, until: None, reversed: false });
        }
    }
    savings
}

impl Saving<'_> {
    /// The earliest end that anything gives is the true one.
    pub fn end(&mut self, at: Time, reversed: bool) {
        self.until = Some(self.until.map_or(at, |until| until.min(at)).max(self.from));
        self.reversed |= reversed;
    }

    /// Old versions go on billing until a lifecycle rule expires them, which gpusweep does not see.
    fn is_deferred(&self) -> bool {
        matches!(self.work, Work::Prune(prune) if prune.versioned)
    }

    fn over(&self, window: Window) -> Figures {
        let finding = &self.began.finding;
        let hours = (window.end - window.start).as_seconds() as f64 / 3600.0;
        let months = if self.is_deferred() { 0.0 } else { hours / HOURS_A_MONTH };
        let energy = |monthly: Option<f64>| monthly.unwrap_or(0.0) * share_at_stake(finding) * months;
        Figures {
            hours: if Book::of(finding.resource) == Book::Compute { hours } else { 0.0 },
            saved_usd: finding.monthly_saving_usd.unwrap_or(0.0) * months,
            kwh: energy(finding.monthly_kwh),
            co2e_kg: energy(finding.monthly_co2e_kg),
            ..Figures::default()
        }
    }
}

impl Savings {
    pub fn of(savings: &[Saving<'_>], view: &View, errors: Vec<Problem>, now: Time) -> Self {
        let shown: Vec<_> = savings.iter().filter(|saving| view.shows(&saving.began.finding)).collect();
        let mut rows: BTreeMap<(String, Option<String>), Row> = BTreeMap::new();
        let mut totals = Figures::default();
        let (mut counted, mut counted_reversed) = (BTreeSet::new(), BTreeSet::new());
        for saving in &shown {
            let finding = &saving.began.finding;
            let mut add = |at: Time, figures: Figures| {
                let month = at.format("%Y-%m");
                let name = finding.label_by(view.by).map(str::to_owned);
                let key = (month.clone(), finding.group_key(view.by));
                rows.entry(key).or_insert(Row { name, month, figures: Figures::default() }).figures.add(figures);
                totals.add(figures);
            };
            // As under the limit, what one sweep takes from one run of checkpoints is one action.
            let action = (&saving.began.run_id, &finding.account, &finding.region, finding.counts_as());
            let actions = usize::from(counted.insert(action));
            let reversed = usize::from(saving.reversed && counted_reversed.insert(action));
            let unpriced = if finding.monthly_saving_usd.is_none() { actions } else { 0 };
            add(saving.from, Figures { actions, reversed, unpriced, ..Figures::default() });
            for month in by_month(Window { start: saving.from, end: saving.until.unwrap_or(now).min(now) }) {
                add(month.start, saving.over(month));
            }
        }

        let mut rows: Vec<Row> = rows.into_values().map(|row| Row { figures: row.figures.rounded(), ..row }).collect();
        rows.retain(|row| row.figures != Figures::default());
        rows.sort_by(|a, b| a.month.cmp(&b.month).then(b.figures.saved_usd.total_cmp(&a.figures.saved_usd)));
        let deferred =
            "Checkpoints deleted from a versioned bucket count no dollars: their old versions bill until they expire.";
        let notes = [
            shown.iter().any(|saving| saving.is_deferred()).then(|| deferred.to_owned()),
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
            totals: totals.rounded(),
            rows,
        }
    }
}

fn by_month(window: Window) -> impl Iterator<Item = Window> {
    let starts = std::iter::successors(Some(window.start), |start| start.next_month());
    let ending =
        move |start: Time| Window { start, end: start.next_month().map_or(window.end, |next| next.min(window.end)) };
    starts.take_while(move |start| *start < window.end).map(ending)
}

impl Figures {
    fn add(&mut self, other: Self) {
        self.hours += other.hours;
        self.saved_usd += other.saved_usd;
        self.kwh += other.kwh;
        self.co2e_kg += other.co2e_kg;
        self.actions += other.actions;
        self.reversed += other.reversed;
        self.unpriced += other.unpriced;
    }

    fn rounded(self) -> Self {
        let [hours, saved_usd, kwh, co2e_kg] =
            [self.hours, self.saved_usd, self.kwh, self.co2e_kg].map(|figure| round(figure, 2));
        Self { hours, saved_usd, kwh, co2e_kg, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_split_at_each_months_first_instant() {
        let at = |text| Time::parse_lenient(text).unwrap();
        let months = by_month(Window { start: at("2025-12-31T22:00Z"), end: at("2026-02-01T03:00Z") });
        let hours: Vec<_> = months.map(|month| (month.end - month.start).as_seconds() / 3600).collect();
        assert_eq!(hours, [2, 744, 3]);
    }
}
