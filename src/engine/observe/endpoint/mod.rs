//! Observes endpoints. SageMaker allows a few calls a second, so each is made only for those that need it:
//! two to learn an endpoint's types, its tags if a rule could select it, and its scaling and models if it is flagged.

mod dependants;
mod operations;

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::future::OptionFuture;

use self::dependants::Dependants;
use super::metrics::{self, Lookback, Wanted};
pub use super::ports::Endpoints as Port;
use super::ports::{Observe, Query};
use super::{ObserveRequest, Observer, Tagged, flagged_ids};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::endpoint::data::{Detail, Endpoint, EndpointMetric, EndpointSignal};
use crate::domain::kinds::endpoint::zero::component_id;
use crate::domain::kinds::endpoint::{fits, judge_all, selects};
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::operation::Operation;
use crate::domain::kinds::{OperationSpec, Seen};
use crate::domain::policy::{Action, Condition, Rule};
use crate::domain::scope::Scope;
use crate::domain::series::period_for;
use crate::domain::time::{HOUR, Span};
use crate::engine::each;

const CALLS_AT_ONCE: usize = 4;
const MOST_ASKED_BY_NAME: usize = 8;
const LAST_REQUEST_LOOKBACK: Span = Span::days(60);
/// CloudWatch keeps five-minute readings for 63 days.
const LONGEST_READ_FINELY: Span = Span::days(60);
/// Endpoints taken all the way through at a time, so that a deadline leaves some judged rather than all half read.
const BATCH: usize = 100;

pub struct KindObserver;

#[async_trait(?Send)]
impl Observer for KindObserver {
    async fn observe(&self, cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
        let listed = match request.ids(Kind::Endpoint) {
            Some(names) => Ok(names),
            None => cloud.endpoint_names().await,
        };
        let mut names = match listed {
            Ok(names) => names,
            Err(fault) => {
                estate.endpoints = request.listed(Err(fault), estate);
                return;
            }
        };
        names.sort_by_key(|name| !request.was_missed(name));
        let (mut all, mut dependants) = (Vec::new(), None);
        for names in names.chunks(BATCH) {
            let mut endpoints = describe(cloud, request, names, estate).await;
            let fleets = endpoints.iter().filter_map(|endpoint| endpoint.detail.known()).flat_map(Detail::fleet);
            let quote = request.quote(request.with_smaller_types(Kind::Endpoint, fleets.map(|(name, _)| name)));
            let (quote, ()) = futures::join!(quote, read_metrics(cloud, request, &mut endpoints, estate));
            quote.add_to(estate);
            estate.endpoints = Fetched::Known(endpoints);
            let (if_idle, others) =
                judge_all(request.facts(estate)).into_iter().partition(|it| it.rule.when == Condition::Idle);
            let idle = flagged_ids(if_idle);
            let flagged = &idle | &flagged_ids(others);
            let Fetched::Known(mut endpoints) = std::mem::take(&mut estate.endpoints) else { continue };
            let mut chosen: Vec<_> = endpoints
                .iter_mut()
                .filter(|endpoint| flagged.contains(&endpoint.name) || is_sized(endpoint) || request.is_capture())
                .collect();
            look_up(cloud, request, &mut chosen, estate).await;
            for endpoint in
                endpoints.iter_mut().filter(|endpoint| idle.contains(&endpoint.name) || request.is_capture())
            {
                let listed = match &dependants {
                    Some(listed) => listed,
                    None => dependants.insert(Dependants::list(cloud, request, estate).await),
                };
                let own = listed.as_ref().map(|all| all.of(endpoint)).map_err(Fault::clone);
                endpoint.dependants = estate.note(None, own);
            }
            all.extend(endpoints);
        }
        estate.endpoints = Fetched::Known(all);
    }

    async fn read_history(
        &self,
        cloud: &dyn Observe,
        request: ObserveRequest<'_>,
        lookback: Lookback,
        estate: &mut Estate,
    ) {
        let Fetched::Known(endpoints) = &mut estate.endpoints else { return };
        let wanted = endpoints.iter_mut().flat_map(|Endpoint { name, metrics, .. }| {
            let (owner, read) = (name.as_str(), metrics.iter_mut().filter(|metric| metric.signal.shows_idleness()));
            read.map(move |metric| Wanted {
                owner,
                query: Query { metric: metric.id.clone(), stat: metric.signal.stat() },
                lookback,
                into: &mut metric.history,
            })
        });
        let faults = metrics::read(cloud, wanted.collect(), request.now).await;
        metrics::note(estate, faults);
    }

    async fn exists(&self, cloud: &dyn Observe, _: &Scope, id: &str) -> Result<bool, Fault> {
        Ok(cloud.endpoint(id).await?.is_some())
    }

    async fn tags(&self, cloud: &dyn Observe, id: &str) -> Result<Option<Tagged>, Fault> {
        let Some(found) = cloud.endpoint(id).await?.filter(|found| !found.is_being_deleted()) else { return Ok(None) };
        Ok(Some(Tagged { is_running: true, stopped: None, tags: cloud.sagemaker_tags(&found.arn).await? }))
    }

    async fn see(&self, cloud: &dyn Observe, operation: &Operation, seen: &mut Seen) -> Result<(), Fault> {
        seen.endpoint = operations::see(cloud, operation).await?;
        Ok(())
    }

    async fn update_reversal(
        &self,
        cloud: &dyn Observe,
        name: &str,
        spec: &mut OperationSpec,
        has_failed: bool,
    ) -> Result<(), Fault> {
        let OperationSpec::ChangeEndpoint(change) = spec else { return Ok(()) };
        let Some(live) = cloud.endpoint(name).await? else { return Ok(()) };
        let scaling = cloud.scaling(&live.scaling_ids(name)).await?;
        // After a change that failed, scaling may be missing by our own doing, and then the saved settings stand.
        let scaling = if has_failed && scaling.targets.is_empty() { change.to.scaling.clone() } else { scaling };
        change.keep_owners_settings(&live, scaling);
        Ok(())
    }

    async fn look_again(&self, cloud: &dyn Observe, mut names: Vec<String>, estate: &mut Estate) -> Result<(), Fault> {
        // Deleted endpoints add up over the years, and one listing shows that they are still gone.
        if names.len() > MOST_ASKED_BY_NAME {
            let live = BTreeSet::from_iter(cloud.endpoint_names().await?);
            names.retain(|name| live.contains(name));
        }
        let mut live = Vec::new();
        for (name, found) in names.iter().zip(each(&names, MOST_ASKED_BY_NAME, |name| cloud.endpoint(name)).await) {
            live.extend(found?.map(|detail| Endpoint::new(name.clone(), Fetched::Known(detail))));
        }
        estate.endpoints = Fetched::Known(live);
        Ok(())
    }
}

/// Whether an `oversized` rule selects it. That needs its auto scaling even where nothing is flagged yet.
fn is_sized(endpoint: &Endpoint) -> bool {
    endpoint.metrics.iter().any(|metric| metric.signal == EndpointSignal::CpuMean)
}

async fn describe(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    names: &[String],
    estate: &mut Estate,
) -> Vec<Endpoint> {
    let describe_one = async |name: &String| {
        let mut faults = Vec::new();
        // One that has gone since it was listed is left out.
        let mut endpoint = Endpoint::new(name.clone(), noted(cloud.endpoint(name).await.transpose()?, &mut faults));
        if !request.is_capture()
            && !request.rules(Kind::Endpoint).any(|rule| fits(rule, &endpoint))
            && !request.ledger.open_savings.iter().any(|open| open.target.id == *name)
        {
            return None;
        }
        if let Some(detail) = endpoint.detail.known() {
            endpoint.tags = noted(cloud.sagemaker_tags(&detail.arn).await, &mut faults);
            let components = if detail.may_have_components() { cloud.components(name).await } else { Ok(Vec::new()) };
            endpoint.components = noted(components, &mut faults);
        }
        Some((endpoint, faults))
    };
    let (endpoints, faults): (Vec<Endpoint>, Vec<_>) =
        each(names, CALLS_AT_ONCE, describe_one).await.into_iter().flatten().unzip();
    for (endpoint, faults) in endpoints.iter().zip(faults) {
        faults.iter().for_each(|fault| estate.note_fault(Some(&endpoint.name), fault));
    }
    endpoints
}

fn noted<T>(result: Result<T, Fault>, faults: &mut Vec<Fault>) -> Fetched<T> {
    result.inspect_err(|fault| faults.push(fault.clone())).into()
}

async fn read_metrics(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    endpoints: &mut [Endpoint],
    estate: &mut Estate,
) {
    let mut wanted = Vec::new();
    for endpoint in endpoints {
        let could_select = |rule: &&Rule| request.is_capture() || selects(rule, request.scope, endpoint);
        let windows = request.rules(Kind::Endpoint).filter(could_select).map(|rule| rule.window);
        let sizes = request.rules(Kind::Endpoint).filter(could_select).any(|rule| rule.when == Condition::Oversized);
        let is_billing =
            endpoint.detail.known().is_some_and(|detail| detail.is_in_service() && detail.instance_count() > 0);
        let (Some(shortest), Some(longest), true) = (windows.clone().min(), windows.max(), is_billing) else {
            continue;
        };
        let warned = request.rules(Kind::Endpoint).map(|rule| request.back_to_warning(&endpoint.name, rule));
        let longest = warned.fold(longest, Span::max);
        // As fine as the shortest window needs, if CloudWatch keeps that for the longest.
        let period = if longest > LONGEST_READ_FINELY { HOUR } else { period_for(shortest) };
        endpoint.metrics = endpoint.wanted_metrics(sizes);
        wanted.extend(queries(&endpoint.name, &mut endpoint.metrics, Lookback::new(longest, period, request.now)));
    }
    let faults = metrics::read(cloud, wanted, request.now).await;
    metrics::note(estate, faults);
}

fn queries<'a>(
    owner: &'a str,
    metrics: &'a mut [EndpointMetric],
    lookback: Lookback,
) -> impl Iterator<Item = Wanted<'a>> {
    let unread = metrics.iter_mut().filter(|metric| !metric.values.is_fetched());
    unread.map(move |metric| Wanted {
        owner,
        query: Query { metric: metric.id.clone(), stat: metric.signal.stat() },
        lookback,
        into: &mut metric.values,
    })
}

async fn look_up(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    endpoints: &mut [&mut Endpoint],
    estate: &mut Estate,
) {
    let ask = async |endpoint: &&mut Endpoint| {
        let detail: &Detail = endpoint.detail.known()?;
        let scales = request.rules(Kind::Endpoint).any(|rule| rule.action == Action::ScaleToZero);
        let components = endpoint.components.known().filter(|_| scales);
        let mut ids = detail.scaling_ids(&endpoint.name);
        ids.extend(components.into_iter().flatten().map(|name| component_id(name)));
        let copies = OptionFuture::from(components.map(|names| cloud.copies(names))).await;
        let of_components = copies.iter().flatten().flat_map(|all| all.values()).flat_map(|copies| &copies.models);
        let models = detail.variants.iter().flat_map(|variant| &variant.models).chain(of_components);
        let (scaling, missing) = (cloud.scaling(&ids).await, missing_models(cloud, models).await);
        Some((copies, scaling, missing))
    };
    let replies = each(endpoints.iter(), CALLS_AT_ONCE, ask).await;
    let mut wanted = Vec::new();
    for (endpoint, reply) in endpoints.iter_mut().zip(replies) {
        let Some((copies, scaling, missing)) = reply else { continue };
        endpoint.copies = copies.map(|copies| estate.note(Some(&endpoint.name), copies)).unwrap_or_default();
        endpoint.scaling = estate.note(Some(&endpoint.name), scaling);
        endpoint.missing_models = estate.note(Some(&endpoint.name), missing);
        let traffic = endpoint.metrics.iter().filter(|metric| metric.signal == EndpointSignal::Requests);
        let earlier: Vec<_> =
            traffic.map(|metric| EndpointMetric::unread(metric.id.clone(), EndpointSignal::EarlierRequests)).collect();
        endpoint.metrics.extend(earlier);
        let lookback = Lookback::new(LAST_REQUEST_LOOKBACK, HOUR, request.now);
        wanted.extend(queries(&endpoint.name, &mut endpoint.metrics, lookback));
    }
    let faults = metrics::read(cloud, wanted, request.now).await;
    metrics::note(estate, faults);
}

async fn missing_models(cloud: &dyn Observe, models: impl Iterator<Item = &String>) -> Result<Vec<String>, Fault> {
    let mut missing = Vec::new();
    for model in models.collect::<BTreeSet<_>>() {
        if !cloud.model_exists(model).await? {
            missing.push(model.clone());
        }
    }
    Ok(missing)
}
