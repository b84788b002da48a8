//! What is behind `history`.

use super::ports::Store;
use super::records::{StoreError, days, history, index, pause, presses, stamp};
use crate::domain::brief::Brief;
use crate::domain::scope::Scope;
use crate::domain::series::Window;
use crate::domain::time::{Span, Time};
use crate::domain::timeline::{Sources, Timeline};

/// A record is named by the time at which its run began, and a run can take this long.
const LONGEST_RUN: Span = Span::hours(1);

pub async fn timeline(
    store: &dyn Store,
    period: Window,
    now: Time,
    is_wanted: impl Fn(&Scope) -> bool,
) -> Result<Timeline, StoreError> {
    let from = period.start - LONGEST_RUN;
    let (mut records, mut presses, pauses, mut index) = futures::try_join!(
        days::since(store, from, now),
        presses::since(store, from),
        pause::since(store, period.start),
        index::read_or_make(store)
    )?;
    // An operation's end is named by the run that began it, which may be days earlier.
    let start = stamp(from);
    let all = index.operations.iter().chain(&index.fruitless);
    let late = all.filter(|it| it.operation < start && it.end.is_some_and(|end| end.at >= period.start));
    records.extend(history::of_summaries(store, late).await?.into_iter().map(Brief::of));
    records.retain(|record| is_wanted(&record.scope));
    presses.retain(|pressed| is_wanted(&pressed.scope));
    index.operations.retain(|summary| is_wanted(&summary.scope()));
    let sources =
        Sources { records, presses, pauses, operations: &index.operations, ended_savings: &index.ended_savings };
    Ok(Timeline::of(sources, period, now))
}
