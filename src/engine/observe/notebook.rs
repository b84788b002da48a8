//! Observes notebook instances: one listing, tags for those with a GPU, and what their agents have published.

use std::mem::take;

use async_trait::async_trait;

pub use self::Notebooks as Port;
use super::instance::series::idle_series;
use super::ports::Observe;
use super::{Lookback, ObserveRequest, Observer, Stopped, Tagged, flagged_ids, metrics, zones};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::data::Metric;
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::kinds::judge::zone_owner;
use crate::domain::kinds::notebook::data::{Notebook, Status};
use crate::domain::kinds::notebook::{fits, judge_all, operation, selects};
use crate::domain::kinds::operation::Operation;
use crate::domain::kinds::{Call, Seen};
use crate::domain::policy::Rule;
use crate::domain::prices::Product;
use crate::domain::scope::Scope;
use crate::domain::series::BUCKET;
use crate::domain::target::Target;
use crate::domain::time::Span;
use crate::engine::each;

/// SageMaker allows a few calls a second.
const CALLS_AT_ONCE: usize = 4;

#[async_trait(?Send)]
pub trait Notebooks {
    /// Without their tags or platforms.
    async fn notebooks(&self) -> Result<Vec<Notebook>, Fault>;
    /// Without its tags.
    async fn notebook(&self, name: &str) -> Result<Option<Notebook>, Fault>;
    /// The series that gpusweep-agent would publish from it, with nothing read yet.
    fn notebook_metrics(&self, name: &str, gpus: u32) -> Vec<Metric>;
}

pub struct KindObserver;

#[async_trait(?Send)]
impl Observer for KindObserver {
    async fn observe(&self, cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
        let listing = match request.ids(Kind::Notebook) {
            Some(names) => by_names(cloud, &names).await,
            None => cloud.notebooks().await,
        };
        let mut notebooks = match request.listed(listing, estate) {
            Fetched::Known(all) => all,
            unread => return estate.notebooks = unread,
        };
        notebooks.retain(|notebook| {
            let own = Target::new(Kind::Notebook, notebook.name());
            request.rules(Kind::Notebook).any(|rule| fits(rule, notebook))
                || (request.is_capture() && notebook.machine.is_accelerated())
                || request.ledger.open_savings.iter().any(|open| open.target == own)
        });
        notebooks.sort_by_key(|notebook| !request.was_missed(notebook.name()));
        let tags = each(&notebooks, CALLS_AT_ONCE, |notebook| cloud.sagemaker_tags(&notebook.arn)).await;
        for (notebook, tags) in notebooks.iter_mut().zip(tags) {
            notebook.tags = estate.note(Some(notebook.name()), tags);
        }
        let with_hours = notebooks.iter().filter(|it| rules(request, it).any(Rule::counts_working_time));
        let owners = with_hours.filter_map(|notebook| zone_owner(request.policy, notebook.tags.known()?));
        zones::read(request, owners.collect(), estate).await;
        let types =
            notebooks.iter().filter(|it| it.is_billed()).map(|it| Product::Compute(it.machine.instance_type.clone()));
        request.quote(types).await.add_to(estate);

        let lookback = |notebook: &Notebook| {
            let length = |rule: &Rule| rule.lookback().max(request.back_to_warning(notebook.name(), rule));
            let length = rules(request, notebook).map(length).max().filter(|_| notebook.status == Status::InService)?;
            // A timer needs only what a stop would lose.
            Some(Lookback::new(length.max(Span::hours(1)), BUCKET, request.now))
        };
        read_metrics(cloud, request, &mut notebooks, lookback, estate).await;
        estate.notebooks = Fetched::Known(notebooks);
        read_platforms(cloud, request, estate).await;
    }

    async fn read_history(
        &self,
        cloud: &dyn Observe,
        request: ObserveRequest<'_>,
        lookback: Lookback,
        estate: &mut Estate,
    ) {
        let mut listed = take(&mut estate.notebooks);
        if let Some(notebooks) = listed.known_mut() {
            read_metrics(cloud, request, notebooks, |_| Some(lookback), estate).await;
        }
        estate.notebooks = listed;
    }

    async fn exists(&self, cloud: &dyn Observe, _: &Scope, id: &str) -> Result<bool, Fault> {
        Ok(cloud.notebook(id).await?.is_some())
    }

    async fn tags(&self, cloud: &dyn Observe, id: &str) -> Result<Option<Tagged>, Fault> {
        let Some(found) = cloud.notebook(id).await?.filter(|it| it.status != Status::Deleting) else { return Ok(None) };
        let stopped = (found.can_be_started() || found.status == Status::Stopping).then(|| Stopped {
            is_still_stopping: found.status == Status::Stopping,
            changed_at: found.stop_began_after(),
            start: Call::Notebook(operation::Call::Start { name: id.to_owned() }),
        });
        Ok(Some(Tagged { is_running: found.is_billed(), stopped, tags: cloud.sagemaker_tags(&found.arn).await? }))
    }

    async fn see(&self, cloud: &dyn Observe, operation: &Operation, seen: &mut Seen) -> Result<(), Fault> {
        let mut found = cloud.notebook(&operation.progress.target.id).await?;
        if let Some(notebook) = found.as_mut().filter(|it| !operation.is_action() && it.can_be_started()) {
            // Nothing may block a start, so it goes ahead without them.
            notebook.tags = cloud.sagemaker_tags(&notebook.arn).await.into();
        }
        seen.notebook.notebook = found;
        Ok(())
    }

    async fn look_again(&self, cloud: &dyn Observe, ids: Vec<String>, estate: &mut Estate) -> Result<(), Fault> {
        estate.notebooks = Fetched::Known(by_names(cloud, &ids).await?);
        Ok(())
    }
}

/// Those that select it. A capture is for other policies too.
fn rules<'a>(request: ObserveRequest<'a>, notebook: &Notebook) -> impl Iterator<Item = &'a Rule> {
    request.rules(Kind::Notebook).filter(move |rule| request.is_capture() || selects(rule, request.scope, notebook))
}

async fn by_names(cloud: &dyn Observe, names: &[String]) -> Result<Vec<Notebook>, Fault> {
    each(names, CALLS_AT_ONCE, |name| cloud.notebook(name)).await.into_iter().filter_map(Result::transpose).collect()
}

/// Most have no agent, so the other series are read only where the GPUs' use is published.
async fn read_metrics(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    notebooks: &mut [Notebook],
    lookback: impl Fn(&Notebook) -> Option<Lookback>,
    estate: &mut Estate,
) {
    let mut chosen = Vec::from_iter(notebooks.iter_mut().filter_map(|it| Some((lookback(it)?, &mut it.machine))));
    for (_, machine) in &mut chosen {
        let gpus = machine.spec.known().map_or(0, |spec| spec.accelerators);
        machine.metrics = Fetched::Known(cloud.notebook_metrics(&machine.id, gpus));
    }
    for is_utilization in [true, false] {
        let wanted = chosen.iter_mut().flat_map(|(lookback, machine)| {
            let all = machine.metrics.known_mut().map(Vec::as_mut_slice).unwrap_or_default();
            let own = idle_series(&machine.id, all, *lookback);
            own.filter(move |(signal, _)| (*signal == Signal::Utilization) == is_utilization).map(|(_, wanted)| wanted)
        });
        let faults = metrics::read(cloud, wanted.collect(), request.now).await;
        metrics::note(estate, faults);
        for (_, machine) in &mut chosen {
            let is_silent = |metric: &Metric| metric.values.known().is_some_and(|series| series.newest().is_none());
            if machine.signals(Signal::Utilization).all(is_silent) {
                machine.metrics = Fetched::Known(Vec::new());
            }
        }
    }
}

async fn read_platforms(cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
    let flagged = flagged_ids(judge_all(request.facts(estate)));
    let Fetched::Known(mut notebooks) = take(&mut estate.notebooks) else { return };
    let unread = notebooks.iter_mut().filter(|it| !it.platform.is_fetched());
    for notebook in unread.filter(|it| flagged.contains(it.name()) || request.is_capture()) {
        let platform = cloud.notebook(notebook.name()).await.map(|found| found?.platform.known()?.clone());
        notebook.platform = estate.note(Some(notebook.name()), platform);
    }
    estate.notebooks = Fetched::Known(notebooks);
}
