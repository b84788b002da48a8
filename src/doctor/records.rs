//! The store, and what it says of the last sweep.

use std::path::Path;

use super::{Verdict, iam_command};
use crate::adapters::clock::WallClock;
use crate::adapters::files;
use crate::domain::access::Access;
use crate::domain::pause::Pause;
use crate::domain::s3::S3Address;
use crate::domain::time::Span;
use crate::engine::ports::{Clock, Store};
use crate::engine::records::{pause, reports};
use crate::setup::Setup;

/// Four of the stack's frequent sweeps.
const FRESH_FOR: Span = Span::hours(1);
const DAYS_SEARCHED: usize = 14;
const NAME_A_STORE: &str =
    "give --state, set GPUSWEEP_STATE, or use the region in which the stack wrote /gpusweep/state";

pub async fn store(setup: &Setup, access: Access) -> (Option<Box<dyn Store>>, Verdict) {
    let store = match setup.store().await {
        Ok(Some(store)) => store,
        Ok(None) if access == Access::Read => {
            return (None, Verdict::warning("none is set, so only dry runs work", NAME_A_STORE));
        }
        Ok(None) => return (None, Verdict::failed("none is set, and --apply needs one", NAME_A_STORE)),
        Err(failure) => return (None, Verdict::failed(failure.to_string(), NAME_A_STORE)),
    };
    let address = store.address("");
    // A bucket's permissions are among those that IAM is asked about.
    let is_folder_to_write = access > Access::Read && !S3Address::is_meant(&address);
    let nearest = Path::new(&address).ancestors().find(|folder| folder.exists()).filter(|_| is_folder_to_write);
    let verdict = match (
        pause::read(&*store).await.map(|pauses| pauses.in_force(WallClock.now()).first().map(Pause::hold)),
        nearest.map(|folder| files::check_writable(&folder.join(".doctor"))),
    ) {
        (Err(error), _) => {
            let iam = iam_command(&setup.settings, Some(&address), access);
            Verdict::failed(error.to_string(), format!("check --state, and attach what {iam} prints"))
        }
        (_, Some(Err(error))) => {
            Verdict::failed(format!("{address} cannot be written: {error}"), "give --state a folder that can")
        }
        (Ok(Some(global_hold)), _) => Verdict::warning(global_hold.detail, global_hold.lever),
        (Ok(None), _) => Verdict::ok(format!("{address} can be read, and sweeps are not paused")),
    };
    (Some(store), verdict)
}

pub async fn last_sweep(store: Option<&dyn Store>) -> Verdict {
    const LOOK: &str = "look at the function's log group, its schedules and its dead-letter queue";
    let Some(store) = store else { return Verdict::warning("with no store, no sweep is on record", NAME_A_STORE) };
    let now = WallClock.now();
    let latest = match reports::latest(store, DAYS_SEARCHED, now).await {
        Ok(Some(latest)) => latest,
        Ok(None) => {
            let detail = format!("none has saved a report in {DAYS_SEARCHED} days");
            return Verdict::warning(
                detail,
                format!("deploy the schedule with gpusweep deploy; if it is deployed, {LOOK}"),
            );
        }
        Err(error) => return Verdict::failed(error.to_string(), "check --state, and the permission to read it"),
    };
    let age = now - latest.generated_at;
    let detail = format!("the last, {}, began {} ago", latest.run_id, age.roughly());
    match latest.errors.first() {
        _ if age > Span::days(2) => Verdict::failed(detail, LOOK),
        Some(error) => {
            Verdict::warning(format!("{detail}, and was incomplete: {error}"), "its report lists every error")
        }
        None if age > FRESH_FOR => Verdict::warning(detail, LOOK),
        None => Verdict::ok(detail),
    }
}
