//! Finds what needs an endpoint to exist. A router in any region or swept account can name one, as its standby.

use std::collections::BTreeSet;
use std::fmt::Display;

use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::kind::Kind;
use crate::domain::kinds::endpoint::data::{Dependant, Endpoint};
use crate::domain::kinds::estate::Estate;
use crate::domain::scope::Scope;
use crate::engine::each;
use crate::engine::observe::ports::Observe;
use crate::engine::observe::{Focus, ObserveRequest};

const SCOPES_AT_ONCE: usize = 32;

/// Each dependant of any of a scope's endpoints, with the name or the ARN that it gives.
pub struct Dependants(Vec<(Dependant, String)>);

impl Dependants {
    pub async fn list(cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) -> Result<Self, Fault> {
        let only = request.ids(Kind::Endpoint).filter(|names| names.len() == 1).and_then(|mut names| names.pop());
        let (schedules, routes) =
            futures::join!(cloud.monitoring_schedules(only.as_deref()), routes(cloud, request, estate));
        let schedules = schedules?.into_iter().map(|(name, watched)| (Dependant::MonitoringSchedule { name }, watched));
        Ok(Self(schedules.chain(routes?).collect()))
    }

    pub fn of(&self, endpoint: &Endpoint) -> Vec<Dependant> {
        let own = [&endpoint.name].into_iter().chain(endpoint.detail.known().map(|detail| &detail.arn));
        // An ARN may have the name in lower case.
        let naming = self.0.iter().filter(|(_, named)| own.clone().any(|own| own.eq_ignore_ascii_case(named)));
        let mut found = Vec::from_iter(naming.map(|(dependant, _)| dependant.clone()));
        found.dedup();
        found
    }
}

async fn routes(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    estate: &mut Estate,
) -> Result<Vec<(Dependant, String)>, Fault> {
    // A reread follows a sweep that asked everywhere. Asking a whole organization again would take longer than a
    // reread stays fresh.
    let is_reread = matches!(request.focus, Focus::Resources { earlier: Some(_), .. });
    let others = request.scope_set.scopes.iter().chain(&request.scope_set.unswept);
    let others = others.filter(|scope| !is_reread || scope.account == request.scope.account);
    let ask = async |scope| {
        if scope == request.scope {
            return (scope, cloud.router_destinations().await);
        }
        (scope, request.scope_set.unless_excused(scope, request.cloud.observer(scope).router_destinations().await))
    };
    let unasked =
        |why: &dyn Display| format!("Some inference routers were not asked which endpoints they name: {why}.");
    estate.notes.extend(request.scope_set.closed_accounts.iter().map(|closed| unasked(closed)));
    let mut routes = Vec::new();
    for (scope, found) in each(BTreeSet::<&Scope>::from_iter(others.chain([request.scope])), SCOPES_AT_ONCE, ask).await
    {
        let route = |(name, arn)| (Dependant::InferenceRouter { name, scope: scope.clone() }, arn);
        match found {
            // A refusal lasts, and one closed region must not hold the endpoints of all the others for good.
            Err(fault) if fault.kind == FaultKind::Refused && scope != request.scope => {
                estate.notes.push(unasked(&fault))
            }
            found => routes.extend(found?.into_iter().map(route)),
        }
    }
    Ok(routes)
}
