//! When each action's saving ended, paused or grew. Nothing here is ever rewritten.

use super::{StoreError, encode, list, load_all, load_one, save};
use crate::domain::kinds::saving::SavingEnded;
use crate::domain::scope::Scope;
use crate::engine::ports::Store;

const FOLDER: &str = "/lapsed/";

/// Returns the end that is on record, which may be an earlier sweep's.
pub async fn write(store: &dyn Store, scope: &Scope, ended: SavingEnded) -> Result<SavingEnded, StoreError> {
    let pause = ended.resumed_at.map(|_| ended.at.format("-paused-%Y%m%dT%H%M%SZ")).unwrap_or_default();
    let growth = ended.share.map(|share| format!("-grown-{share}")).unwrap_or_default();
    let key = key(scope, &format!("{}{pause}{growth}", ended.operation));
    match save(store, &key, &encode(&ended), None).await? {
        Some(_) => Ok(ended),
        None => Ok(load_one(store, &key).await?.unwrap_or(ended)),
    }
}

/// How the saving of one operation ended, if it has.
pub async fn of(store: &dyn Store, scope: &Scope, operation: &str) -> Result<Option<SavingEnded>, StoreError> {
    load_one(store, &key(scope, operation)).await
}

fn key(scope: &Scope, name: &str) -> String {
    format!("ledger/{}/{}{FOLDER}{name}.json", scope.account, scope.region)
}

pub async fn all(store: &dyn Store) -> Result<Vec<SavingEnded>, StoreError> {
    let mut keys = list(store, "ledger/").await?;
    keys.retain(|key| key.contains(FOLDER));
    load_all(store, &keys).await
}
