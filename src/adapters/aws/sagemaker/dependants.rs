//! Listing what needs an endpoint to exist: Model Monitor's schedules, and inference routers.

use serde_json::{Value, json};

use super::unless_missing;
use crate::adapters::aws::Regional;
use crate::adapters::aws::raw_json::{items, with_body};
use crate::adapters::aws::sdk::incomplete;
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::engine::paging::Paging;

pub const GRANTS: &[Grant] = &[
    Grant::new(
        "ListEndpointUsers",
        Access::Read,
        &["sagemaker:ListInferenceRouters", "sagemaker:ListMonitoringSchedules"],
    )
    .needed_by(&[Need::Rule(Kind::Endpoint)]),
    Grant::new("ObserveRouters", Access::Read, &["sagemaker:DescribeInferenceRouter"])
        .on(&["arn:{partition}:sagemaker:{region}:{account}:inference-router/*"])
        .needed_by(&[Need::Rule(Kind::Endpoint)]),
];

impl Regional {
    /// Even a stopped schedule keeps its endpoint from being deleted.
    pub async fn read_monitoring_schedules(&self, endpoint: Option<&str>) -> Result<Vec<(String, String)>, Fault> {
        let call = |token| {
            let listing = self.sagemaker().list_monitoring_schedules().set_endpoint_name(endpoint.map(str::to_owned));
            listing.max_results(100).set_next_token(token).send()
        };
        let listed = self
            .paced_pages("ListMonitoringSchedules", call, |page| (page.monitoring_schedule_summaries, page.next_token));
        let named = unless_not_offered(listed.await)?.into_iter().filter_map(|schedule| {
            Some((schedule.monitoring_schedule_name?, schedule.endpoint_name.or(endpoint.map(str::to_owned))?))
        });
        Ok(named.collect())
    }

    pub async fn read_router_destinations(&self) -> Result<Vec<(String, String)>, Fault> {
        let mut destinations = Vec::new();
        for name in unless_not_offered(self.router_names().await)? {
            let described = self.call_by_name("DescribeInferenceRouter", json!({ "InferenceRouterName": name })).await;
            let router = unless_missing(described)?.unwrap_or_default();
            let all = items(&router["RoutingTargets"]).flat_map(|target| items(&target["Destinations"]));
            destinations.extend(all.filter_map(|it| Some((name.clone(), it["ResourceArn"].as_str()?.to_owned()))));
        }
        Ok(destinations)
    }

    async fn router_names(&self) -> Result<Vec<String>, Fault> {
        const ACTION: &str = "ListInferenceRouters";
        let (mut names, mut paging) = (Vec::new(), Paging::default());
        loop {
            let mut request = json!({ "MaxResults": 100 });
            if let Some(token) = &paging.token {
                request["NextToken"] = json!(token);
            }
            let page = self.call_by_name(ACTION, request).await?;
            for router in items(&page["InferenceRouters"]) {
                let name =
                    router["InferenceRouterName"].as_str().ok_or_else(|| incomplete(ACTION, "a router's name"))?;
                names.push(name.to_owned());
            }
            if !paging.follow(ACTION, page["NextToken"].as_str().map(str::to_owned))? {
                return Ok(names);
            }
        }
    }

    /// The Rust SDK has no calls for routers. SageMaker's calls differ only in a header and a body, so another carries them.
    async fn call_by_name(&self, action: &'static str, request: Value) -> Result<Value, Fault> {
        let call = |raw| {
            let carrier = self.sagemaker().list_endpoints().customize().interceptor(raw);
            let set_body = with_body(&request);
            let renamed = carrier.mutate_request(move |request| {
                request.headers_mut().insert("x-amz-target", format!("SageMaker.{action}"));
                set_body(request);
            });
            renamed.send()
        };
        self.paced_raw(action, call).await
    }
}

/// A region that lacks a feature does not know its calls, and has nothing to list.
fn unless_not_offered<T>(result: Result<Vec<T>, Fault>) -> Result<Vec<T>, Fault> {
    match result {
        Err(fault) if fault.code == "UnknownOperationException" => Ok(Vec::new()),
        result => result,
    }
}
