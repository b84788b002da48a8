//! When each schedule that acts last sent its weekly digest, and the figures that it gave.

use serde::{Deserialize, Serialize};

use super::{StoreError, encode, key_of_schedule, load, save};
use crate::domain::policy::RuleFilter;
use crate::domain::report::Totals;
use crate::domain::time::Time;
use crate::engine::ports::Store;

#[derive(Clone, Serialize, Deserialize)]
pub struct LastWeekly {
    /// The first is only the start of the first week, and is not sent.
    pub at: Time,
    pub run_id: String,
    pub totals: Totals,
    pub saved_usd: Option<f64>,
}

const STEM: &str = "digest-weekly";

/// With its revision.
pub async fn read(store: &dyn Store, only: &RuleFilter) -> Result<Option<(LastWeekly, String)>, StoreError> {
    load(store, &key_of_schedule(STEM, only)).await
}

/// Returns the new revision, or `None` if another sweep has written first.
pub async fn write(
    store: &dyn Store,
    only: &RuleFilter,
    last: &LastWeekly,
    revision: Option<&str>,
) -> Result<Option<String>, StoreError> {
    save(store, &key_of_schedule(STEM, only), &encode(last), revision).await
}
