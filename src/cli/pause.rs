//! `pause` and `resume`.

use super::{Finish, Finished, terminal};
use crate::adapters::clock::WallClock;
use crate::adapters::environment::variable;
use crate::domain::ledger::Pause;
use crate::engine::ports::{Clock, Store};
use crate::engine::records::pause;
use crate::setup::{Settings, Setup};

pub async fn set_paused(settings: Settings, paused: bool) -> Finished {
    // The kill switch depends on as little as it can: no policy, and for a folder no AWS.
    let store: Box<dyn Store> = match settings.local_store()? {
        Some(folder) => Box::new(folder),
        None => Setup::from_settings(Settings { policy: None, ..settings }).await?.required_store().await?,
    };
    let by = variable("USER").or_else(|| variable("USERNAME")).unwrap_or_else(|| "someone".to_owned());
    let changed = pause::set(&*store, &Pause { paused, at: WallClock.now(), by }).await?;
    let state = match (paused, changed) {
        (true, true) => "are paused: they report, and neither warn nor act, until gpusweep resume",
        (true, false) => "were already paused",
        (false, true) => "are resumed: warnings that fell due in the pause are acted on in the next one",
        (false, false) => "were not paused",
    };
    terminal::say(&format!("Sweeps that use {} {state}.", store.address("")))?;
    Ok(Finish::Complete)
}
