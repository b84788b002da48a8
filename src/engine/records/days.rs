//! A long history in brief, a page for each day, so that `history` need not read a week's records one by one.
//!
//! The pages are only a cache. What they lack is found by listing the history, which stays the truth.

use std::collections::BTreeMap;

use futures::future::{join, join_all};
use serde::{Deserialize, Serialize};

use super::{READS_AT_ONCE, StoreError, encode, history, load_cache, load_one, name, save, stamp};
use crate::domain::brief::Brief;
use crate::domain::time::{DAY, HOUR, Span, Time};
use crate::engine::ports::Store;
use crate::engine::{each, try_each};

const COVERED: &str = "ledger/days.json";
/// How far back the first pages reach: the week that `history` shows unless it is told otherwise.
const FIRST_REACH: Span = Span::days(8);

/// By their records' keys.
type Briefs = BTreeMap<String, Brief>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Covered {
    /// The start of the first day that has a page, and when the history was last listed.
    period: Option<(Time, Time)>,
}

/// Of the runs that began on one day.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Page {
    records: Briefs,
}

fn key(day: Time) -> String {
    format!("ledger/day-{}.json", day.format("%Y%m%d"))
}

fn days(from: Time, to: Time) -> impl Iterator<Item = Time> {
    std::iter::successors(Some(from.floor(DAY)), |day| Some(*day + DAY)).take_while(move |day| *day <= to)
}

/// A run that began before a listing can go on writing after it, so the next listing goes back this far.
fn unsettled_from(listed_at: Time) -> Time {
    listed_at - DAY
}

/// The records of the runs that began from `since` on.
pub async fn since(store: &dyn Store, since: Time, now: Time) -> Result<Vec<Brief>, StoreError> {
    let (Covered { period }, _) = load_cache(Some(store), COVERED).await;
    let (mut briefs, mut list_from) = (Briefs::new(), since);
    let mut keys = match period {
        Some((first_day, listed_at)) => {
            if first_day <= since {
                list_from = since.max(unsettled_from(listed_at.min(now)));
            }
            let read = async |day| load_one::<Page>(store, &key(day)).await.ok().flatten();
            let pages = each(days(since.max(first_day), listed_at.min(now)), READS_AT_ONCE, read);
            let (pages, keys) = join(pages, history::keys_since(store, list_from)).await;
            let is_whole = pages.iter().all(Option::is_some);
            briefs.extend(pages.into_iter().flatten().flat_map(|page| page.records));
            if is_whole || list_from == since { keys? } else { history::keys_since(store, since).await? }
        }
        None => history::keys_since(store, since).await?,
    };
    let [start, listed] = [since, list_from].map(stamp);
    briefs.retain(|key, _| name(key) >= start.as_str());
    // An operation's end is named by the run that began it, which may be days earlier.
    let unlisted = briefs.keys().filter(|key| name(key) < listed.as_str());
    keys.extend(unlisted.filter_map(|key| Some(format!("{}.ended.json", key.strip_suffix(".began.json")?))));
    add(store, keys, &mut briefs).await?;
    Ok(briefs.into_values().collect())
}

/// Reads those of `keys` that `briefs` lacks. Returns whether there were any.
async fn add(store: &dyn Store, mut keys: Vec<String>, briefs: &mut Briefs) -> Result<bool, StoreError> {
    keys.retain(|key| !briefs.contains_key(key));
    keys.sort_unstable();
    keys.dedup();
    let read = async |key: String| Ok(load_one(store, &key).await?.map(|record| (key, Brief::of(record))));
    let before = briefs.len();
    briefs.extend(try_each(keys, READS_AT_ONCE, read).await?.into_iter().flatten());
    Ok(briefs.len() > before)
}

/// Brings the pages up to date, once an hour.
pub async fn maintain(store: &dyn Store, now: Time) -> Result<(), StoreError> {
    let (Covered { period }, revision) = load_cache(Some(store), COVERED).await;
    let (first_day, from) = match period {
        Some((_, listed_at)) if (now - listed_at).as_seconds().abs() < HOUR.as_seconds() => return Ok(()),
        Some((first_day, listed_at)) if listed_at < now && now - listed_at < FIRST_REACH => {
            (first_day, unsettled_from(listed_at).floor(DAY))
        }
        _ => ((now - FIRST_REACH).floor(DAY), (now - FIRST_REACH).floor(DAY)),
    };
    let keys = history::keys_since(store, from).await?;
    let pages = join_all(days(from, now).map(async |day| (day, load_cache::<Page>(Some(store), &key(day)).await)));
    for (day, (mut page, revision)) in pages.await {
        let date = day.format("%Y%m%d");
        let own = keys.iter().filter(|key| name(key).starts_with(&date)).cloned().collect();
        let has_changed = add(store, own, &mut page.records).await? || revision.is_none();
        if has_changed && save(store, &key(day), &encode(&page), revision.as_deref()).await?.is_none() {
            // Another sweep is at the same work.
            return Ok(());
        }
    }
    save(store, COVERED, &encode(&Covered { period: Some((first_day, now)) }), revision.as_deref()).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::history::{Event, Record};
    use crate::engine::records::decode;
    use crate::engine::simulation::MemoryStore;
    use crate::sample::NOW;

    const BEGAN: &str = include_str!("../../../tests/formats/v1/history-began-stop.json");
    const ENDED: &str = include_str!("../../../tests/formats/v1/history-ended.json");

    async fn write(store: &MemoryStore, sample: &str, run_at: Time) {
        let mut record: Record = decode(sample.as_bytes(), "sample").unwrap();
        (record.at, record.finding.id) = (run_at, "i-1".to_owned());
        if let Event::Began { operation, .. } | Event::Ended { operation, .. } = &mut record.event {
            *operation = run_at.format("%Y%m%dT%H%M%SZ-000000.1");
        }
        history::write(store, &record).await.unwrap();
    }

    /// Twelve days of a stop a day, of which the one four days ago has not ended, and their pages.
    async fn paged() -> MemoryStore {
        let store = MemoryStore::default();
        for ago in 0..12 {
            write(&store, BEGAN, NOW - Span::days(ago)).await;
            if ago != 4 {
                write(&store, ENDED, NOW - Span::days(ago)).await;
            }
        }
        maintain(&store, NOW).await.unwrap();
        store
    }

    async fn assert_agrees_with_the_history(store: &MemoryStore, now: Time) {
        for hours in [1, 30, 100, 7 * 24, 11 * 24, 40 * 24] {
            let (from, mut all) = (now - Span::hours(hours), Briefs::new());
            add(store, history::keys_since(store, from).await.unwrap(), &mut all).await.unwrap();
            assert_eq!(since(store, from, now).await.unwrap(), Vec::from_iter(all.into_values()), "{hours}");
        }
    }

    #[tokio::test]
    async fn a_settled_day_is_read_from_its_page() {
        let store = paged().await;
        history::keys_since(&store, NOW - Span::days(20)).await.unwrap().iter().for_each(|key| store.remove(key));
        assert_eq!(since(&store, NOW - Span::days(6), NOW).await.unwrap().len(), 13);
    }

    #[tokio::test]
    async fn what_was_written_after_the_pages_is_found() {
        let store = paged().await;
        write(&store, ENDED, NOW - Span::days(4)).await;
        write(&store, BEGAN, NOW - Span::hours(5)).await;
        write(&store, BEGAN, NOW + Span::minutes(5)).await;
        for later in [Span::minutes(10), Span::hours(20), Span::days(3), Span::days(30)] {
            assert_agrees_with_the_history(&store, NOW + later).await;
            maintain(&store, NOW + later).await.unwrap();
            assert_agrees_with_the_history(&store, NOW + later).await;
        }
    }

    #[tokio::test]
    async fn a_page_that_is_missing_or_corrupt_loses_nothing() {
        let store = paged().await;
        store.remove(&key(NOW - Span::days(3)));
        store.remove(&key(NOW - Span::days(4)));
        save(&store, &key(NOW - Span::days(4)), b"{", None).await.unwrap();
        assert_agrees_with_the_history(&store, NOW).await;
    }

    #[tokio::test]
    async fn what_a_newer_release_wrote_is_neither_used_nor_written_over() {
        for key in [key(NOW), COVERED.to_owned()] {
            let (store, newer) = (paged().await, br#"{"version":2}"#);
            store.remove(&key);
            save(&store, &key, newer, None).await.unwrap();
            maintain(&store, NOW + Span::hours(2)).await.unwrap();
            assert_agrees_with_the_history(&store, NOW + Span::hours(2)).await;
            assert_eq!(store.get(&key).await.unwrap().unwrap().bytes, newer);
        }
    }
}
