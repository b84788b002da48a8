//! What is behind `trend`: each saved sweep adds to the tallies, and the command sets the savings beside them.

use std::collections::BTreeMap;

use super::ports::Store;
use super::records::{StoreError, trend};
use super::savings::with_savings;
use super::{Run, try_each};
use crate::domain::attribution::View;
use crate::domain::policy::Policy;
use crate::domain::report::Report;
use crate::domain::savings::Saving;
use crate::domain::scope::Scope;
use crate::domain::time::Time;
use crate::domain::trend::{Trend, find_idle};

const SCOPES_AT_ONCE: usize = 32;

/// The next sweep counts most of what this one cannot, and no decision reads a tally, so a failure is only logged.
pub async fn tally(store: &dyn Store, report: &Report, policy: &Policy) {
    let mut found = BTreeMap::new();
    report.findings.batches().for_each(|batch| find_idle(&batch, policy, &mut found));
    let count = async |(scope, idle)| trend::change(store, scope, |tally| tally.count(idle, report.generated_at)).await;
    if let Err(error) = try_each(&found, SCOPES_AT_ONCE, count).await {
        tracing::warn!("this sweep's idle spend is not in the trend: {error}");
    }
}

pub async fn trend(
    run: &Run<'_>,
    store: &dyn Store,
    view: &View,
    since: Time,
    is_wanted: impl Fn(&Scope) -> bool,
) -> Result<Trend, StoreError> {
    let tallies = trend::all(store, &is_wanted).await?;
    let add_up = |savings: &[Saving<'_>], errors| Trend::of(&tallies, savings, view, since, errors, run.clock.now());
    with_savings(run, store, |summary| is_wanted(&summary.scope()), add_up).await
}
