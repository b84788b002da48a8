//! Finding and reading metrics, by exact dimensions. SEARCH and Metrics Insights drop series without saying so.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_cloudwatch::types::{self as sdk, Dimension, DimensionFilter, MetricDataQuery, MetricStat, StatusCode};

use super::Regional;
use crate::adapters::aws::sdk::{date_time, time};
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::series::{MetricId, Series, Stat, Window};
use crate::domain::time::Span;
use crate::engine::observe::ports::{MetricFilter, Metrics, Query};
use crate::engine::paging::Paging;

pub const GRANTS: &[Grant] = &[
    Grant::new("FindMetrics", Access::Read, &["cloudwatch:ListMetrics"])
        .needed_by(&[Need::Rule(Kind::Instance), Need::ClusterInCloudWatch]),
    Grant::new("ReadMetrics", Access::Read, &["cloudwatch:GetMetricData"]).needed_by(&[
        Need::Rule(Kind::Instance),
        Need::Rule(Kind::Endpoint),
        Need::Rule(Kind::Volume),
        Need::Rule(Kind::Notebook),
        Need::ClusterInCloudWatch,
    ]),
];

#[async_trait(?Send)]
impl Metrics for Regional {
    async fn list_metrics(&self, filter: MetricFilter<'_>) -> Result<Vec<MetricId>, Fault> {
        let (mut ids, mut paging) = (Vec::new(), Paging::default());
        loop {
            let (page, next) = self.metrics_page(filter, paging.token.clone()).await?;
            ids.extend(page);
            if !paging.follow("ListMetrics", next)? {
                return Ok(ids);
            }
        }
    }

    async fn list_small_namespace(&self, namespace: &str) -> Result<Option<Vec<MetricId>>, Fault> {
        let filter = MetricFilter { namespace: Some(namespace), ..MetricFilter::default() };
        let (page, next) = self.metrics_page(filter, None).await?;
        Ok((!Paging::default().follow("ListMetrics", next)?).then_some(page))
    }

    async fn read_metrics(
        &self,
        queries: &[Query],
        window: Window,
        period: Span,
    ) -> Result<Vec<Result<Series, Fault>>, Fault> {
        let requests = queries.iter().enumerate().map(|(position, query)| request(position, query, period)).collect();
        let call = self.cloudwatch().get_metric_data().set_metric_data_queries(Some(requests));
        let pages = all_pages!(call.start_time(date_time(window.start)).end_time(date_time(window.end)));

        let mut answers = vec![Answer { series: Series::empty(window.start, period), status: None }; queries.len()];
        let mut warning = None;
        let take = |page: aws_sdk_cloudwatch::operation::get_metric_data::GetMetricDataOutput| {
            warning = warning.take().or_else(|| page.messages().first().map(describe));
            for result in page.metric_data_results() {
                let position = result.id().and_then(|id| id.strip_prefix('q')?.parse::<usize>().ok());
                if let Some((answer, query)) =
                    position.and_then(|position| answers.get_mut(position).zip(queries.get(position)))
                {
                    answer.add(result, query.stat, window);
                }
            }
        };
        let periods = (window.end - window.start).as_seconds() / period.as_seconds().max(1) + 1;
        self.shared.allowances.datapoints.take(periods as f64 * queries.len() as f64, self.caller.until).await;
        self.caller.meter.count_metrics(queries.len());
        self.caller.pages("GetMetricData", pages, take).await?;
        // Such a message says that data was left out, but not whose.
        if let Some(warning) = warning {
            return Err(Fault::unanswered(format!("GetMetricData answered in part: {warning}")));
        }
        Ok(answers.into_iter().map(Answer::finish).collect())
    }
}

impl Regional {
    /// With the next page's token. The rate limit counts each page as a call.
    async fn metrics_page(
        &self,
        filter: MetricFilter<'_>,
        token: Option<String>,
    ) -> Result<(Vec<MetricId>, Option<String>), Fault> {
        let dimension =
            filter.dimension.map(|(name, value)| vec![DimensionFilter::builder().name(name).value(value).build()]);
        let call = self.cloudwatch().list_metrics().set_namespace(filter.namespace.map(str::to_owned));
        let call = call.set_metric_name(filter.name.map(str::to_owned)).set_dimensions(dimension);
        self.shared.allowances.metric_listings.take(1.0, self.caller.until).await;
        let page = self.caller.send("ListMetrics", call.set_next_token(token).send()).await?;
        Ok((
            page.metrics().iter().filter_map(metric_id).map(|id| self.sharing_dimensions(id)).collect(),
            page.next_token,
        ))
    }

    fn sharing_dimensions(&self, id: MetricId) -> MetricId {
        let mut listed = self.dimensions.borrow_mut();
        if let Some(same) = listed.get(&id.dimensions) {
            return MetricId { dimensions: Arc::clone(same), ..id };
        }
        listed.insert(Arc::clone(&id.dimensions));
        id
    }
}

/// One query's results, which can span pages.
#[derive(Clone)]
struct Answer {
    series: Series,
    status: Option<Status>,
}

#[derive(Clone)]
enum Status {
    Complete,
    /// A later page may complete it.
    Partial,
    Spoiled(String),
}

impl Answer {
    fn add(&mut self, result: &sdk::MetricDataResult, stat: Stat, window: Window) {
        for (at, value) in result.timestamps().iter().zip(result.values()) {
            self.series.record(time(at), *value, stat, window.end);
        }
        if matches!(self.status, Some(Status::Spoiled(_))) {
            return;
        }
        self.status = Some(match (result.status_code(), result.messages().first()) {
            _ if result.timestamps().len() != result.values().len() => {
                Status::Spoiled("times and values that do not pair up".to_owned())
            }
            (Some(StatusCode::Complete), Some(message)) => Status::Spoiled(describe(message)),
            (Some(StatusCode::Complete), None) => Status::Complete,
            (Some(StatusCode::PartialData), _) => Status::Partial,
            (other, _) => Status::Spoiled(other.map_or("no status", StatusCode::as_str).to_owned()),
        });
    }

    fn finish(self) -> Result<Series, Fault> {
        let why = match self.status {
            Some(Status::Complete) => return Ok(self.series),
            Some(Status::Partial) => "PartialData".to_owned(),
            Some(Status::Spoiled(why)) => why,
            None => "no result".to_owned(),
        };
        Err(Fault::unanswered(format!("GetMetricData answered with {why}")))
    }
}

fn describe(message: &sdk::MessageData) -> String {
    format!("{} {}", message.code().unwrap_or_default(), message.value().unwrap_or_default()).trim().to_owned()
}

fn metric_id(raw: &sdk::Metric) -> Option<MetricId> {
    let dimensions = raw
        .dimensions()
        .iter()
        .map(|dimension| Some((dimension.name()?, dimension.value()?)))
        .collect::<Option<Vec<_>>>()?;
    Some(MetricId::new(raw.namespace()?, raw.metric_name()?, &dimensions))
}

/// It names no unit: a wrong one matches nothing.
fn request(position: usize, query: &Query, period: Span) -> MetricDataQuery {
    let MetricId { namespace, name, dimensions } = &query.metric;
    let dimensions =
        dimensions.iter().map(|(name, value)| Dimension::builder().name(name).value(value).build()).collect();
    let metric = sdk::Metric::builder().namespace(namespace).metric_name(name).set_dimensions(Some(dimensions)).build();
    let stat = match query.stat {
        Stat::Maximum => "Maximum",
        Stat::Minimum => "Minimum",
        Stat::Average => "Average",
        Stat::Sum => "Sum",
        Stat::SampleCount => "SampleCount",
    };
    let stat = MetricStat::builder()
        .metric(metric)
        .period(i32::try_from(period.as_seconds()).unwrap_or(i32::MAX))
        .stat(stat)
        .build();
    MetricDataQuery::builder().id(format!("q{position}")).metric_stat(stat).build()
}
