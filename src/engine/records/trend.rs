//! Each scope's tally of idle spend. No rule expires these, so they outlive the reports.

use super::{READS_AT_ONCE, StoreError, list, load_one, update};
use crate::domain::scope::Scope;
use crate::domain::trend::Tally;
use crate::engine::each;
use crate::engine::ports::Store;

const FOLDER: &str = "trend/";

/// `change` is made again if another sweep writes first.
pub async fn change(
    store: &dyn Store,
    Scope { account, region }: &Scope,
    change: impl Fn(&mut Tally),
) -> Result<(), StoreError> {
    update(store, &format!("{FOLDER}{account}/{region}.json"), change).await.map(drop)
}

pub async fn all(store: &dyn Store, is_wanted: impl Fn(&Scope) -> bool) -> Result<Vec<(Scope, Tally)>, StoreError> {
    let with_scope = |key: String| {
        let (account, region) = key.strip_prefix(FOLDER)?.strip_suffix(".json")?.split_once('/')?;
        Some((Scope { account: account.to_owned(), region: region.to_owned() }, key.clone()))
    };
    let wanted = list(store, FOLDER).await?.into_iter().filter_map(with_scope).filter(|(scope, _)| is_wanted(scope));
    let read = async |(scope, key): (Scope, String)| Ok(load_one(store, &key).await?.map(|tally| (scope, tally)));
    each(wanted, READS_AT_ONCE, read).await.into_iter().filter_map(Result::transpose).collect()
}
