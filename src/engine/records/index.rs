//! Answers for a long history in a few calls: one document summarises it, and the ledgers' logs have what came since.
//!
//! The history stays the truth. An index that is missing, unreadable or behind is made again from it.

use std::collections::BTreeMap;

use futures::future::{join, try_join};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{READS_AT_ONCE, StoreError, decode, encode, ended_savings, get, history, ledger, load_one, log, save};
use crate::domain::entries::NEARLY_A_DAY;
use crate::domain::kinds::LedgerKind;
use crate::domain::kinds::saving::SavingEnded;
use crate::domain::ledger::{Ledger, Logged};
use crate::domain::summary::{Summary, in_order};
use crate::domain::time::Time;
use crate::engine::each;
use crate::engine::ports::Store;

const KEY: &str = "ledger/index.json";
const CHECKED: &str = "ledger/index-checked.json";
/// A history of fewer records is as quick to read as its index.
const LEAST_RECORDS: usize = 400;
const EDITION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// Which fields its summaries have. One with fewer than today's is made again.
    #[serde(default)]
    edition: u32,
    /// How far each ledger had come, by its key.
    marks: BTreeMap<String, Mark>,
    /// Those that matter, oldest first.
    pub operations: Vec<Summary>,
    #[serde(rename = "lapses")]
    pub ended_savings: Vec<SavingEnded>,
    /// Those that changed nothing and ended late, which only `history` shows.
    #[serde(default)]
    pub fruitless: Vec<Summary>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Mark {
    Log {
        id: String,
        entries: usize,
    },
    /// Of a ledger that keeps no log, any save may stand for an action.
    Serial(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Checked {
    at: Time,
}

/// Every ledger that has been saved, by its key.
pub type Ledgers = BTreeMap<String, Ledger>;

/// The index, brought up to date with the ledgers that come with it. `None` if the history must be read instead.
pub async fn read(store: &dyn Store) -> Option<(Index, Ledgers)> {
    let (index, ledgers) = join(load_one::<Index>(store, KEY), ledgers(store)).await;
    let (mut index, ledgers) = (index.ok()??, ledgers.ok()?);
    if index.edition < EDITION || !index.marks.keys().eq(ledgers.keys()) {
        return None;
    }
    let catch_up = async |((key, ledger), mark): ((&String, &Ledger), &Mark)| match (mark, &ledger.log) {
        (Mark::Log { id, entries }, Some(log)) if *id == log.id => log::after(store, key, log, *entries).await.ok()?,
        _ => (*mark == Mark::of(ledger)).then(Vec::new),
    };
    let open = ledgers.values().flat_map(|ledger| ledger.operations.iter().chain(ledger.reserved.values()));
    let open = history::of_operations(store, open);
    let (logs, open) = join(each(ledgers.iter().zip(index.marks.values()), READS_AT_ONCE, catch_up), open).await;
    for entries in logs {
        for entry in entries? {
            match entry {
                Logged::Operation(summary) => index.operations.push(*summary),
                Logged::Fruitless(summary) => index.fruitless.push(*summary),
                Logged::SavingEnded(ended) => index.ended_savings.push(ended),
            }
        }
    }
    index.operations.extend(open.ok()?);
    index.operations = in_order(index.operations);
    index.fruitless = in_order(index.fruitless);
    Some((index, ledgers))
}

/// From the index if it can be used, and otherwise from the history.
pub async fn read_or_make(store: &dyn Store) -> Result<Index, StoreError> {
    match read(store).await {
        Some((index, _)) => Ok(index),
        None => make(store).await,
    }
}

/// Makes the index of a history that has grown long, and sees once a day that it can still be used. Returns whether
/// the history is long.
pub async fn maintain(store: &dyn Store, now: Time) -> Result<bool, StoreError> {
    let stored = get(store, CHECKED).await?;
    let checked = stored.as_ref().and_then(|stored| decode::<Checked>(&stored.bytes, CHECKED).ok());
    if checked.is_some_and(|checked| now - checked.at < NEARLY_A_DAY) {
        return Ok(true);
    }
    if stored.is_none() && !history::has_more_than(store, LEAST_RECORDS).await? {
        return Ok(false);
    }
    read_or_make(store).await?;
    let revision = stored.map(|stored| stored.revision);
    save(store, CHECKED, &encode(&Checked { at: now }), revision.as_deref()).await.map(|_| true)
}

/// Saves what it read, if that was long.
pub async fn make(store: &dyn Store) -> Result<Index, StoreError> {
    // The ledgers come first, so that whatever the listing misses is in their logs after these marks.
    let ledgers = ledgers(store).await;
    let ((operations, records), ended_savings) = try_join(history::of_all(store), ended_savings::all(store)).await?;
    let (operations, fruitless): (Vec<_>, Vec<_>) = operations.into_iter().partition(Summary::matters);
    let (operations, open): (Vec<_>, Vec<_>) = operations.into_iter().partition(|summary| summary.end.is_some());
    let mut index = Index { edition: EDITION, operations, ended_savings, fruitless, ..Index::default() };
    if let Some(ledgers) = ledgers.ok().filter(|_| records > LEAST_RECORDS) {
        index.marks = ledgers.iter().map(|(key, ledger)| (key.clone(), Mark::of(ledger))).collect();
        if let Err(error) = replace(store, &index).await {
            tracing::warn!("the history has no index, and stays slow to read: {error}");
        }
    }
    index.operations = in_order(index.operations.into_iter().chain(open).collect());
    Ok(index)
}

async fn replace(store: &dyn Store, index: &Index) -> Result<(), StoreError> {
    let stored = get(store, KEY).await?;
    if let Some(Err(newer @ (StoreError::Newer { .. } | StoreError::Unknown { .. }))) =
        stored.as_ref().map(|stored| decode::<Index>(&stored.bytes, &store.address(KEY)))
    {
        return Err(newer);
    }
    save(store, KEY, &encode(index), stored.map(|stored| stored.revision).as_deref()).await.map(drop)
}

async fn ledgers(store: &dyn Store) -> Result<Ledgers, StoreError> {
    let scopes = ledger::scopes(store).await?;
    let keys = scopes.iter().flat_map(|scope| LedgerKind::VARIANTS.iter().map(|kind| ledger::key(scope, *kind)));
    let with_key = async |key: String| Ok(load_one::<Ledger>(store, &key).await?.map(|ledger| (key, ledger)));
    each(keys, READS_AT_ONCE, with_key).await.into_iter().filter_map(Result::transpose).collect()
}

impl Mark {
    fn of(ledger: &Ledger) -> Self {
        match &ledger.log {
            Some(log) => Self::Log { id: log.id.clone(), entries: log.filed.saturating_add(log.recent.len()) },
            None => Self::Serial(ledger.serial),
        }
    }
}
