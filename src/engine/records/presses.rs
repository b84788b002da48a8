//! Who pressed which button, or ran which command. Nothing here is ever rewritten.

use super::history::folder_name;
use super::{StoreError, encode, list, load_all, load_since, save};
use crate::domain::press::Pressed;
use crate::domain::time::Time;
use crate::engine::Run;
use crate::engine::ports::Store;

fn folder(id: &str) -> String {
    format!("presses/{}/", folder_name(id))
}

pub async fn write(store: &dyn Store, pressed: &Pressed) -> Result<(), StoreError> {
    save(store, &format!("{}{}.json", folder(&pressed.id), Run::new_id(pressed.at)), &encode(pressed), None)
        .await
        .map(drop)
}

/// Oldest first.
pub async fn of_resource(store: &dyn Store, id: &str) -> Result<Vec<Pressed>, StoreError> {
    load_all(store, &list(store, &folder(id)).await?).await
}

pub async fn since(store: &dyn Store, since: Time) -> Result<Vec<Pressed>, StoreError> {
    load_since(store, "presses/", since).await
}
