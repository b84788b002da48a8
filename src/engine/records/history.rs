//! History: a folder for each resource, with a file for each event. Nothing here is ever rewritten.

use futures::{StreamExt, stream};

use super::{
    READS_AT_ONCE, StoreError, encode, folders, list, load_all, load_one, name, save, stamp, time_of, unreadable,
};
use crate::domain::finding::Finding;
use crate::domain::format::digest;
use crate::domain::history::{Event, Record};
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::operation::Operation;
use crate::domain::progress::{Ending, Progress};
use crate::domain::scope::Scope;
use crate::domain::summary::{Summarizer, Summary};
use crate::domain::time::{Span, Time};
use crate::engine::ports::{KeyPage, Store};
use crate::engine::try_each;

const ALL: &str = "history/";
/// How many of one resource's records are read. Of more, `explain` takes the latest, and `undo` asks the index.
const MOST_OF_ONE: usize = 128;
/// Of more resources than this, one listing of all their records is quicker than a call for each.
const MOST_FOLDERS_ASKED: usize = 3000;

fn safe(id: &str) -> String {
    id.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).take(80).collect()
}

/// A resource's folder's name. An id that is no safe file name is shortened, and told apart by a hash.
pub(super) fn folder_name(id: &str) -> String {
    let safe = safe(id);
    if safe == id { safe } else { format!("{safe}-{}", digest(id)) }
}

fn folder(id: &str) -> String {
    format!("{ALL}{}/", folder_name(id))
}

/// An operation's id starts with its run's, so that the actions of a run can be found from keys alone.
pub fn operation_id(run_id: &str, scope: &Scope, serial: u64) -> String {
    format!("{run_id}.{}.{}.{serial}", scope.account, scope.region)
}

pub async fn write(store: &dyn Store, record: &Record) -> Result<(), StoreError> {
    let Finding { account, region, rule, .. } = &record.finding;
    let of_rule = |event: &str| format!("{}.{account}.{region}.{}.{event}", record.run_id, digest(rule));
    let stem = match &record.event {
        Event::Began { operation, .. } => format!("{operation}.began"),
        Event::Ended { operation, .. } => format!("{operation}.ended"),
        Event::Warned { .. } => of_rule("warned"),
        Event::Notified => of_rule("notified"),
        Event::Withdrawn => of_rule("withdrawn"),
        Event::Told { about } => of_rule(&format!("{}.told", digest(about))),
    };
    // One that is already there was written by a sweep that died before it could say so.
    save(store, &format!("{}{stem}.json", folder(&record.finding.id)), &encode(record), None).await.map(drop)
}

fn key(id: &str, operation: &str, event: &str) -> String {
    format!("{}{operation}.{event}.json", folder(id))
}

/// `event` is `began` or `ended`.
pub async fn record(store: &dyn Store, id: &str, operation: &str, event: &str) -> Result<Option<Record>, StoreError> {
    load_one(store, &key(id, operation, event)).await
}

/// An open operation, made whole from the record of its beginning.
pub async fn operation(store: &dyn Store, progress: &Progress) -> Result<Operation, StoreError> {
    operation_if_begun(store, progress).await?.ok_or_else(|| missing(store, &progress.target.id, &progress.id))
}

pub async fn operation_if_begun(store: &dyn Store, progress: &Progress) -> Result<Option<Operation>, StoreError> {
    Ok(match record(store, &progress.target.id, &progress.id, "began").await? {
        Some(Record { event: Event::Began { spec, undoes, .. }, finding, .. }) => {
            Some(Operation { progress: progress.clone(), spec: *spec, finding, undoes })
        }
        _ => None,
    })
}

/// What an operation set out to do, and why.
pub async fn beginning(store: &dyn Store, id: &str, operation: &str) -> Result<(OperationSpec, Finding), StoreError> {
    match record(store, id, operation, "began").await? {
        Some(Record { event: Event::Began { spec, .. }, finding, .. }) => Ok((*spec, finding)),
        _ => Err(missing(store, id, operation)),
    }
}

fn missing(store: &dyn Store, id: &str, operation: &str) -> StoreError {
    StoreError::Corrupt {
        address: store.address(&key(id, operation, "began")),
        cause: "an operation needs it, and it is missing".to_owned(),
    }
}

/// How and when an operation ended, if a sweep recorded that and died before it could close the ledger's entry.
pub async fn ending(store: &dyn Store, progress: &Progress) -> Result<Option<(Ending, Time)>, StoreError> {
    Ok(match record(store, &progress.target.id, &progress.id, "ended").await? {
        Some(Record { event: Event::Ended { ending, .. }, at, .. }) => Some((ending, at)),
        _ => None,
    })
}

/// The latest records of the resources with this id, oldest first, and whether there are earlier ones.
pub async fn latest(store: &dyn Store, id: &str, now: Time) -> Result<(Vec<Record>, bool), StoreError> {
    let keys = last_keys(store, &folder(id), now).await?;
    let (earlier, latest) = keys.split_at(keys.len().saturating_sub(MOST_OF_ONE));
    let mut records: Vec<Record> = load_all(store, latest).await?;
    records.sort_by_key(|record| (record.at, record.serial));
    Ok((records, !earlier.is_empty()))
}

/// All of them, or else more than [`MOST_OF_ONE`]. S3 lists only forwards, but a record's name starts with its run's
/// time, so halving that time finds the last page in a few calls.
async fn last_keys(store: &dyn Store, folder: &str, now: Time) -> Result<Vec<String>, StoreError> {
    let (mut early, mut late) = (page(store, folder, folder).await?, now);
    while let Some(from) =
        early.keys.last().and_then(|key| time_of(key)).filter(|from| !early.is_last && late - *from > Span::minutes(1))
    {
        let middle = from + Span::seconds((late - from).as_seconds() / 2);
        let after = format!("{folder}{}", stamp(middle));
        match page(store, folder, &after).await? {
            found if found.keys.len() > MOST_OF_ONE && found.keys.last() > early.keys.last() => early = found,
            _ => late = middle,
        }
    }
    let mut keys = to_the_end(store, folder, early).await?;
    keys.retain(|key| key.ends_with(".json"));
    Ok(keys)
}

/// The keys of `found`, and of every page that follows it.
async fn to_the_end(store: &dyn Store, folder: &str, mut found: KeyPage) -> Result<Vec<String>, StoreError> {
    while let Some(last) = found.keys.last().filter(|_| !found.is_last).cloned() {
        let next = page(store, folder, &last).await?;
        found.is_last = next.is_last || next.keys.last() <= Some(&last);
        found.keys.extend(next.keys);
    }
    Ok(found.keys)
}

async fn page(store: &dyn Store, folder: &str, after: &str) -> Result<KeyPage, StoreError> {
    store.page(folder, after).await.map_err(|fault| unreadable(store, folder, fault))
}

/// The keys of the records of the runs that began from `since` on. A record's name starts with its run's time.
pub(super) async fn keys_since(store: &dyn Store, since: Time) -> Result<Vec<String>, StoreError> {
    let (start, first) = (stamp(since), page(store, ALL, ALL).await?);
    let of_folder = async |name: String| {
        let folder = format!("{ALL}{name}/");
        to_the_end(store, &folder, page(store, &folder, &format!("{folder}{start}")).await?).await
    };
    let mut keys = if first.is_last {
        first.keys
    } else {
        match folders(store, ALL).await? {
            few if few.len() <= MOST_FOLDERS_ASKED => try_each(few, 2 * READS_AT_ONCE, of_folder).await?.concat(),
            _ => list(store, ALL).await?,
        }
    };
    keys.retain(|key| key.ends_with(".json") && *name(key) >= *start);
    Ok(keys)
}

/// The records of the beginnings and the ends of these operations.
pub async fn of_summaries(store: &dyn Store, all: impl Iterator<Item = &Summary>) -> Result<Vec<Record>, StoreError> {
    let keys = all.flat_map(|summary| ["began", "ended"].map(|event| key(&summary.id, &summary.operation, event)));
    load_all(store, &Vec::from_iter(keys)).await
}

pub async fn has_more_than(store: &dyn Store, records: usize) -> Result<bool, StoreError> {
    page(store, ALL, ALL).await.map(|first| !first.is_last || first.keys.len() > records)
}

/// The operations on the resources with this id, or `None` if they have too many records to read quickly.
pub async fn of_resource_if_short(store: &dyn Store, id: &str) -> Result<Option<Vec<Summary>>, StoreError> {
    match page(store, &folder(id), &folder(id)).await? {
        KeyPage { keys, is_last: true } if keys.len() <= MOST_OF_ONE => summarize(store, keys).await.map(Some),
        _ => Ok(None),
    }
}

pub async fn of_resource(store: &dyn Store, id: &str) -> Result<Vec<Summary>, StoreError> {
    summarize(store, list(store, &folder(id)).await?).await
}

/// Those of `open` that have begun.
pub async fn of_operations(
    store: &dyn Store,
    open: impl Iterator<Item = &Progress>,
) -> Result<Vec<Summary>, StoreError> {
    let keys = open.flat_map(|open| ["began", "ended"].map(|event| key(&open.target.id, &open.id, event)));
    summarize(store, keys.collect()).await
}

/// The operations that one run began, without their ends.
pub async fn begun_by(store: &dyn Store, run_id: &str) -> Result<Vec<Summary>, StoreError> {
    let (mut keys, name) = (list(store, ALL).await?, format!("/{run_id}."));
    keys.retain(|key| key.ends_with(".began.json") && key.contains(&name));
    summarize(store, keys).await
}

/// The operations on the checkpoints whose addresses may start like this one, without their ends.
pub async fn begun_under(store: &dyn Store, address: &str) -> Result<Vec<Summary>, StoreError> {
    let mut keys = list(store, ALL).await?;
    let start = format!("{ALL}{}", safe(address.split('*').next().unwrap_or(address)));
    keys.retain(|key| key.ends_with(".began.json") && key.starts_with(&start));
    summarize(store, keys).await
}

/// Every operation that the index keeps, and how many records the history has.
pub async fn of_all(store: &dyn Store) -> Result<(Vec<Summary>, usize), StoreError> {
    let keys = list(store, ALL).await?;
    let records = keys.len();
    Ok((read(store, keys).await?.finish(|it| it.matters() || it.is_fruitless_and_late()), records))
}

async fn summarize(store: &dyn Store, keys: Vec<String>) -> Result<Vec<Summary>, StoreError> {
    Ok(read(store, keys).await?.finish(Summary::matters))
}

async fn read(store: &dyn Store, keys: Vec<String>) -> Result<Summarizer, StoreError> {
    let keys = keys.iter().filter(|key| key.ends_with(".began.json") || key.ends_with(".ended.json"));
    let mut loads = stream::iter(keys).map(|key| load_one(store, key)).buffer_unordered(READS_AT_ONCE);
    let mut summarizer = Summarizer::default();
    while let Some(loaded) = loads.next().await {
        loaded?.into_iter().for_each(|record| summarizer.add(record));
    }
    Ok(summarizer)
}
