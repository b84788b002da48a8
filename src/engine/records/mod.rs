//! The documents in the store: where each lives, and how it is read and written.

pub mod days;
pub mod digest;
pub mod ended_savings;
pub mod fan_out;
pub mod history;
pub mod index;
pub mod ledger;
mod log;
pub mod missed;
pub mod pause;
pub mod presses;
pub mod prices;
pub mod rates;
pub mod reports;
pub mod sent;
#[cfg(test)]
mod tests;
pub mod trend;
pub mod turns;
pub mod weekly;
pub mod zones;

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ports::{Precondition, Store, Stored};
use crate::domain::fetched::Fault;
use crate::domain::format::shorten;
use crate::domain::policy::RuleFilter;
use crate::domain::time::Time;

/// The version of every stored document but reports, which carry `schema`.
const VERSION: u64 = 1;
const READS_AT_ONCE: usize = 64;
const UPDATE_TRIES: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{address} could not be read: {fault}. Check the store's address and the sweeper's access to it")]
    Unreadable { address: String, fault: Fault },
    #[error("{address} could not be written: {fault}. Check the store's address and the sweeper's access to it")]
    Unwritable { address: String, fault: Fault },
    #[error(
        "{address} is corrupt ({cause}). Restore an earlier copy of it, or move it aside to start afresh with new warnings"
    )]
    Corrupt { address: String, cause: String },
    #[error(
        "{address} has version {version}, from a newer gpusweep; this one reads version {VERSION}. Upgrade gpusweep"
    )]
    Newer { address: String, version: u64 },
    #[error("{address} is from a newer gpusweep ({cause}). Upgrade gpusweep")]
    Unknown { address: String, cause: String },
    #[error("{address} was changed by another sweep, which now holds the lease")]
    Overtaken { address: String },
}

/// `document` as JSON, under the current version.
pub fn encode<T: Serialize>(document: &T) -> Vec<u8> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u64,
        #[serde(flatten)]
        document: &'a T,
    }
    // Our documents have only string keys, so this cannot fail.
    serde_json::to_vec(&Versioned { version: VERSION, document }).unwrap_or_default()
}

/// The version is read first, so that a newer document is never mistaken for a corrupt one.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], address: &str) -> Result<T, StoreError> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    let corrupt = |error: serde_json::Error| {
        let (address, cause) = (address.to_owned(), error.to_string());
        // serde tells a kind or a code that it does not know from other faults only in its message.
        match cause.split_once(", expected").filter(|(start, _)| start.starts_with("unknown variant")) {
            Some((start, _)) => StoreError::Unknown { address, cause: start.to_owned() },
            None => StoreError::Corrupt { address, cause },
        }
    };
    // What `encode` wrote says so at once, which spares a large capture a whole pass.
    if bytes.starts_with(format!(r#"{{"version":{VERSION},"#).as_bytes()) {
        return serde_json::from_slice(bytes).map_err(corrupt);
    }
    match serde_json::from_slice::<Header>(bytes).map_err(corrupt)?.version {
        version if version > VERSION => Err(StoreError::Newer { address: address.to_owned(), version }),
        _ => serde_json::from_slice(bytes).map_err(corrupt),
    }
}

/// How a run's id begins, and so the name of each document that a run names. These sort by time.
pub(super) fn stamp(at: Time) -> String {
    at.format("%Y%m%dT%H%M%SZ")
}

fn name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// When the run that named this document began.
fn time_of(key: &str) -> Option<Time> {
    Time::parse_lenient(name(key).split('-').next()?)
}

/// Each schedule sees only its own kinds, and so has digests of its own.
fn key_of_schedule(stem: &str, only: &RuleFilter) -> String {
    format!("{stem}{}.json", String::from_iter(only.words().iter().map(|word| format!("-{word}"))))
}

fn unreadable(store: &dyn Store, key: &str, fault: Fault) -> StoreError {
    StoreError::Unreadable { address: store.address(key), fault }
}

async fn get(store: &dyn Store, key: &str) -> Result<Option<Stored>, StoreError> {
    store.get(key).await.map_err(|fault| unreadable(store, key, fault))
}

/// A document and its revision.
async fn load<T: DeserializeOwned>(store: &dyn Store, key: &str) -> Result<Option<(T, String)>, StoreError> {
    let stored = get(store, key).await?;
    stored.map(|stored| Ok((decode(&stored.bytes, &store.address(key))?, stored.revision))).transpose()
}

/// A document alone.
async fn load_one<T: DeserializeOwned>(store: &dyn Store, key: &str) -> Result<Option<T>, StoreError> {
    Ok(load(store, key).await?.map(|(document, _)| document))
}

/// As [`load`], for a document that is written back, which would lose any field that this build does not know.
async fn load_whole<T: DeserializeOwned + Serialize>(
    store: &dyn Store,
    key: &str,
) -> Result<Option<(T, String)>, StoreError> {
    let Some(Stored { bytes, revision }) = get(store, key).await? else { return Ok(None) };
    let address = store.address(key);
    let document: T = decode(&bytes, &address)?;
    let (stored, kept) = (decode(&bytes, &address)?, decode(&encode(&document), &address)?);
    match lost_field(&stored, &kept) {
        Some(field) => Err(StoreError::Unknown { address, cause: format!("unknown field `{}`", shorten(field, 80)) }),
        None => Ok(Some((document, revision))),
    }
}

fn lost_field<'a>(stored: &'a Value, kept: &Value) -> Option<&'a str> {
    // A known field is left out when it is empty.
    let is_empty = |value: &Value| value.is_null() || *value == 0 || *value == json!([]) || *value == json!({});
    match (stored, kept) {
        (Value::Object(stored), Value::Object(kept)) => stored.iter().find_map(|(name, value)| match kept.get(name) {
            Some(kept) => lost_field(value, kept),
            None => (!is_empty(value)).then_some(name.as_str()),
        }),
        (Value::Array(stored), Value::Array(kept)) => {
            stored.iter().zip(kept).find_map(|(own, kept)| lost_field(own, kept))
        }
        _ => None,
    }
}

/// Writes over `revision`, or where there is nothing. Returns the new revision, or `None` if someone else wrote first.
async fn save(
    store: &dyn Store,
    key: &str,
    bytes: &[u8],
    revision: Option<&str>,
) -> Result<Option<String>, StoreError> {
    let result = store.put(key, bytes, revision.map_or(Precondition::Absent, Precondition::Unchanged)).await;
    if let Ok(Some(revision)) = result {
        return Ok(Some(revision));
    }
    // A write whose reply was lost looks like a failure, and its retry like a lost race.
    match (store.get(key).await, result) {
        (Ok(Some(stored)), _) if stored.bytes == bytes => Ok(Some(stored.revision)),
        (_, Err(fault)) => Err(StoreError::Unwritable { address: store.address(key), fault }),
        (Err(fault), _) => Err(unreadable(store, key, fault)),
        _ => Ok(None),
    }
}

/// Returns the document as it is afterwards, and what `change` gave. The change is made again if a rival writes first.
async fn update<D: DeserializeOwned + Serialize + Default + Clone + PartialEq, T>(
    store: &dyn Store,
    key: &str,
    change: impl Fn(&mut D) -> T,
) -> Result<(D, T), StoreError> {
    for _ in 0..UPDATE_TRIES {
        let (before, revision) = load_whole::<D>(store, key).await?.unzip();
        let before = before.unwrap_or_default();
        let mut after = before.clone();
        let result = change(&mut after);
        if after == before || save(store, key, &encode(&after), revision.as_deref()).await?.is_some() {
            return Ok((after, result));
        }
    }
    Err(StoreError::Overtaken { address: store.address(key) })
}

/// A document that is only a cache, and its revision. One that cannot be read is empty.
async fn load_cache<T: DeserializeOwned + Default>(store: Option<&dyn Store>, key: &str) -> (T, Option<String>) {
    let Some(store) = store else { return Default::default() };
    let Ok(Some(stored)) = store.get(key).await else { return Default::default() };
    match decode(&stored.bytes, "") {
        // With no revision, a newer gpusweep's document is never written over.
        Err(StoreError::Newer { .. }) => Default::default(),
        cache => (cache.unwrap_or_default(), Some(stored.revision)),
    }
}

/// Returns the new revision, if it was saved.
async fn save_cache(
    store: Option<&dyn Store>,
    key: &str,
    cache: &impl Serialize,
    revision: Option<&str>,
) -> Option<String> {
    save(store?, key, &encode(cache), revision).await.ok()?
}

/// The keys of the documents under `folder`.
async fn list(store: &dyn Store, folder: &str) -> Result<Vec<String>, StoreError> {
    let keys = store.list(folder).await.map_err(|fault| unreadable(store, folder, fault))?;
    Ok(keys.into_iter().filter(|key| key.ends_with(".json")).collect())
}

async fn folders(store: &dyn Store, folder: &str) -> Result<BTreeSet<String>, StoreError> {
    store.folders(folder).await.map_err(|fault| unreadable(store, folder, fault))
}

/// Of documents that are named by a run's id, those from `since` on.
async fn load_since<T: DeserializeOwned>(store: &dyn Store, folder: &str, since: Time) -> Result<Vec<T>, StoreError> {
    let (mut keys, start) = (list(store, folder).await?, stamp(since));
    keys.retain(|key| *name(key) >= *start);
    load_all(store, &keys).await
}

async fn load_all<T: DeserializeOwned>(store: &dyn Store, keys: &[String]) -> Result<Vec<T>, StoreError> {
    let loaded: Vec<_> =
        stream::iter(keys).map(|key| load_one(store, key)).buffered(READS_AT_ONCE).try_collect().await?;
    Ok(loaded.into_iter().flatten().collect())
}
