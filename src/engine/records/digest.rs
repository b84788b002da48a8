//! The scheduled dry run's message, at most once a day.

use serde::{Deserialize, Serialize};

use super::{encode, key_of_schedule, load, save};
use crate::domain::entries::NEARLY_A_DAY;
use crate::domain::policy::RuleFilter;
use crate::domain::report::Report;
use crate::domain::time::{DAY, Time};
use crate::engine::ports::{Notify, Store};

#[derive(Serialize, Deserialize)]
pub(super) struct LastDigest {
    sent_at: Option<Time>,
    /// Makes a claim differ from a rival's of the same second.
    run_id: String,
}

/// Claims the day before it sends, so that duplicate invocations send one between them.
pub async fn send_if_due(
    store: &dyn Store,
    slack: &dyn Notify,
    report: &Report,
    only: &RuleFilter,
    saved_at: Option<&str>,
) -> Result<(), String> {
    let key = key_of_schedule("digest", only);
    let last = load::<LastDigest>(store, &key).await.map_err(|error| error.to_string())?;
    let (sent_at, revision) = last.map_or((None, None), |(last, revision)| (last.sent_at, Some(revision)));
    if sent_at.is_some_and(|sent| report.generated_at - sent < NEARLY_A_DAY) {
        return Ok(());
    }
    // One that is early counts from when it was due, or a frequent schedule would send each earlier than the last.
    let counts_from = sent_at.map(|sent| sent + DAY).max(Some(report.generated_at));
    let claim = encode(&LastDigest { sent_at: counts_from, run_id: report.run_id.clone() });
    let Some(claimed) = save(store, &key, &claim, revision.as_deref()).await.map_err(|error| error.to_string())? else {
        return Ok(());
    };
    let Err(fault) = slack.send_digest(report, saved_at).await else { return Ok(()) };
    save(store, &key, &encode(&LastDigest { sent_at, run_id: report.run_id.clone() }), Some(&claimed))
        .await
        .map_err(|error| error.to_string())?;
    Err(format!("the digest was not delivered: {fault}"))
}
