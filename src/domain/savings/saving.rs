//! One finished action, and the times for which it stood.

use std::collections::{BTreeMap, HashSet};

use crate::domain::kinds::saving::{SavingEnded, StateAfterAction};
use crate::domain::progress::{Conclusion, SETTLING};
use crate::domain::series::Window;
use crate::domain::summary::Summary;
use crate::domain::time::{Span, Time};

/// After this long, a machine that is still off might have been ended without gpusweep.
const FRESH_FOR: Span = Span::days(30);

#[derive(Debug)]
pub struct Saving<'a> {
    pub action: &'a Summary,
    pub from: Time,
    /// `None` while nothing says that it has ended.
    pub until: Option<Time>,
    pub reversed: bool,
    /// Whether the snapshot that it took is still there, whatever its age.
    pub keeps_snapshot: bool,
    /// A start from then on is the planned end of a nightly stop, and no reversal.
    planned_until: Option<Time>,
    /// When it did not stand, though it did afterwards. Oldest first.
    pauses: Vec<Window>,
    /// For one that became real by parts: how much of it was from each time on.
    shares: Vec<(Time, f64)>,
}

/// A time for which a saving stood at one rate.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub window: Window,
    pub monthly_usd: Option<f64>,
    /// How much of the action's whole saving that rate is, from 0 to 1.
    pub share: f64,
    /// Whether it is past the action's first 30 days.
    pub is_carried_over: bool,
}

/// The actions among `operations`, which are oldest first, each ended by whatever came next on its resource.
pub fn from_history(operations: &[Summary]) -> Vec<Saving<'_>> {
    let mut savings: Vec<Saving<'_>> = Vec::new();
    let mut latest: BTreeMap<_, usize> = BTreeMap::new();
    let done = operations.iter().filter(|operation| operation.has_concluded(Conclusion::Done));
    let undone: HashSet<_> = done.filter_map(|undo| Some((undo.undoes.as_ref()?, &undo.id))).collect();
    for operation in operations {
        let Summary { account, region, resource, id, undoes, began_at, .. } = operation;
        let place = (id, account, region, resource);
        if let Some(earlier) = latest.remove(&place).and_then(|at| savings.get_mut(at)) {
            // To be stopped or resized again, it had come back by its latest start.
            let was_off = earlier.action.ends_service;
            let back_at = operation.launched_at.filter(|_| was_off).map_or(*began_at, |at| at.min(*began_at));
            let woken_at = operation.end.filter(|end| end.changed).and_then(|end| end.last_tried_at);
            // Its owner's hours may have moved, and the wake with them.
            if operation.is_wake && operation.end.is_none_or(|end| end.changed) {
                earlier.planned_until = earlier.planned_until.map(|until| until.min(*began_at - SETTLING));
            }
            earlier.end(woken_at.unwrap_or(back_at), !operation.is_wake && (undoes.is_some() || was_off));
        }
        if let Some(end) =
            operation.end.filter(|end| operation.is_action() && end.changed && end.conclusion == Conclusion::Done)
        {
            latest.insert(place, savings.len());
            let reversed = undone.contains(&(&operation.operation, id));
            savings.push(Saving {
                action: operation,
                from: end.at,
                until: None,
                reversed,
                keeps_snapshot: false,
                planned_until: operation.planned_until,
                pauses: Vec::new(),
                shares: Vec::new(),
            });
        }
    }
    savings
}

impl Saving<'_> {
    /// The earliest end that anything gives is the true one.
    pub fn end(&mut self, at: Time, reversed: bool) {
        self.until = Some(self.until.map_or(at, |until| until.min(at)).max(self.from));
        self.reversed |= reversed && self.planned_until.is_none_or(|until| at < until);
    }

    pub fn take_in(&mut self, ended: &SavingEnded) {
        if let Some(share) = ended.share {
            return self.shares.push((ended.at, share));
        }
        let Some(end) = ended.resumed_at else { return self.end(ended.at, ended.reversed) };
        let place = self.pauses.partition_point(|pause| pause.start < ended.at);
        self.pauses.insert(place, Window { start: ended.at, end });
    }

    pub fn share_at(&self, at: Time) -> f64 {
        let first = self.action.state_after.as_ref().map_or(1.0, StateAfterAction::first_share);
        self.shares.iter().filter(|(from, _)| *from <= at).map(|(_, share)| *share).fold(first, f64::max)
    }

    /// When the snapshot that it took is due to go, and what it saves in a month from then.
    pub fn after_snapshot(&self) -> Option<(Time, f64)> {
        self.action.terms.as_ref()?.after_snapshot.map(|(keep, usd)| (self.from + keep, usd))
    }

    /// Those within `period`. None runs past a time that `next_cut` gives, such as the end of a month.
    pub fn stretches(&self, period: Window, mut next_cut: impl FnMut(Time) -> Time) -> Vec<Stretch> {
        let (mut start, end) =
            (self.from.max(period.start), self.until.map_or(period.end, |until| until.min(period.end)));
        let (later, stale_at) = (self.after_snapshot().filter(|_| !self.keeps_snapshot), self.from + FRESH_FOR);
        let mut all = Vec::new();
        for pause in self.pauses.iter().copied().chain([Window { start: end, end }]) {
            while start < pause.start.min(end) {
                let cuts = [next_cut(start), stale_at, pause.start]
                    .into_iter()
                    .chain(later.iter().chain(&self.shares).map(|(at, _)| *at));
                let window = Window { start, end: cuts.filter(|cut| *cut > start).fold(end, Time::min) };
                let monthly_usd = later.filter(|(at, _)| start >= *at).map(|(_, usd)| usd).or(self.action.usd);
                let monthly_usd = if self.action.is_deferred { Some(0.0) } else { monthly_usd };
                let share = self.share_at(start);
                all.push(Stretch {
                    window,
                    monthly_usd: monthly_usd.map(|usd| usd * share),
                    share,
                    is_carried_over: start >= stale_at,
                });
                start = window.end;
            }
            start = start.max(pause.end);
        }
        all
    }
}
