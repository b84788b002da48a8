//! Saved reports, in a folder for each day.

use serde::Deserialize;

use super::{StoreError, folders, get, list, save, time_of};
use crate::domain::report::Report;
use crate::domain::scope::Problem;
use crate::domain::time::{DAY, Time};
use crate::engine::ports::Store;

const ALL: &str = "reports/";

fn folder(at: Time) -> String {
    format!("{ALL}{}/", at.format("%Y-%m-%d"))
}

/// Saves one rendering of a report, and returns its address.
pub async fn write(store: &dyn Store, report: &Report, extension: &str, bytes: &[u8]) -> Result<String, StoreError> {
    let key = format!("{}{}.{extension}", folder(report.generated_at), report.run_id);
    save(store, &key, bytes, None).await?;
    Ok(store.address(&key))
}

/// A saved report, without its findings.
#[derive(Deserialize)]
pub struct Outline {
    pub run_id: String,
    pub generated_at: Time,
    pub errors: Vec<Problem>,
}

/// When the latest sweep that saved a report began. No report is read, since one can be large.
pub async fn last_saved_at(store: &dyn Store) -> Result<Option<Time>, StoreError> {
    let days = folders(store, ALL).await?;
    let Some(day) = days.iter().rfind(|name| Time::parse_lenient(name).is_some()) else { return Ok(None) };
    Ok(list(store, &format!("{ALL}{day}/")).await?.iter().filter_map(|key| time_of(key)).max())
}

/// The latest that was saved in the last `days`.
pub async fn latest(store: &dyn Store, days: usize, now: Time) -> Result<Option<Outline>, StoreError> {
    for back in 0..=days {
        // A run's id sorts by time.
        let Some(key) = list(store, &folder(now - DAY.times(back))).await?.into_iter().max() else { continue };
        let outline = get(store, &key).await?.map(|stored| serde_json::from_slice(&stored.bytes)).transpose();
        return outline.map_err(|error| StoreError::Corrupt { address: store.address(&key), cause: error.to_string() });
    }
    Ok(None)
}
