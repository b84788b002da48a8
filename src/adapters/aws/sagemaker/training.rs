//! Listing training jobs.

use aws_sdk_sagemaker::operation::describe_training_job::DescribeTrainingJobOutput;
use aws_sdk_sagemaker::types::{ResourceConfig, TrainingJobSummary};

use super::{TRAINING_JOBS, unless_missing};
use crate::adapters::aws::Regional;
use crate::adapters::aws::sdk::{date_time, time, unsigned};
use crate::domain::access::{Access, Grant};
use crate::domain::fetched::Fault;
use crate::domain::tags::Tags;
use crate::domain::time::{Span, Time};
use crate::domain::training::TrainingJob;
use crate::engine::each;
use crate::engine::observe::ports::{Endpoints, Listed};

pub const GRANTS: &[Grant] = &[
    Grant::new("ListRuns", Access::Operate, &["cloudwatch:GetMetricData", "sagemaker:ListTrainingJobs"]),
    Grant::new("ObserveRuns", Access::Operate, &["sagemaker:DescribeTrainingJob", "sagemaker:ListTags"])
        .on(&[TRAINING_JOBS]),
];

/// The longest that SageMaker lets a job run.
const LONGEST_JOB: Span = Span::days(28);
const CALLS_AT_ONCE: usize = 4;

impl Regional {
    pub async fn list_training_jobs(&self, created_after: Time) -> Result<Vec<TrainingJobSummary>, Fault> {
        let call = self.sagemaker().list_training_jobs().creation_time_after(date_time(created_after));
        let call = |token| call.clone().max_results(100).set_next_token(token).send();
        self.paced_pages("ListTrainingJobs", call, |page| (page.training_job_summaries, page.next_token)).await
    }

    pub async fn read_training_jobs(&self, since: Time) -> Result<Listed<TrainingJob>, Fault> {
        let listed = self.list_training_jobs(since - LONGEST_JOB).await?;
        let recent = listed.iter().filter(|job| job.training_end_time().is_none_or(|end| time(end) >= since));
        let names = recent.filter_map(|job| job.training_job_name());
        let jobs = each(names, CALLS_AT_ONCE, |name| self.training_job(name)).await;
        // One that failed before it had a machine has no end, and no cost.
        let has_run = |job: &TrainingJob| job.started_at.is_some() && job.ended_at.is_none_or(|end| end >= since);
        Ok(jobs.into_iter().filter_map(|job| job.map(|job| job.filter(has_run)).transpose()).collect())
    }

    async fn training_job(&self, name: &str) -> Result<Option<TrainingJob>, Fault> {
        let call = || self.sagemaker().describe_training_job().training_job_name(name).send();
        let Some(raw) = unless_missing(self.paced("DescribeTrainingJob", call).await)? else { return Ok(None) };
        let tags = match raw.training_job_arn() {
            Some(arn) => self.sagemaker_tags(arn).await?,
            None => Tags::default(),
        };
        let seconds = |count: Option<i32>| count.map(|count| Span::seconds(count.into()));
        Ok(Some(TrainingJob {
            name: name.to_owned(),
            status: raw.training_job_status().map(|status| status.as_str().to_owned()).unwrap_or_default(),
            fleet: fleet(&raw),
            tags,
            started_at: raw.training_start_time().map(time),
            ended_at: raw.training_end_time().map(time),
            trained_for: seconds(raw.training_time_in_seconds()),
            billed_for: seconds(raw.billable_time_in_seconds()),
            spot: raw.enable_managed_spot_training() == Some(true),
            is_prepaid: raw.resource_config().is_some_and(is_prepaid),
            gpu_percent_sum: None,
            cpu_percent_sum: None,
        }))
    }
}

fn is_prepaid(config: &ResourceConfig) -> bool {
    let mut chosen =
        config.instance_preferences().iter().filter(|it| it.instance_type() == config.selected_instance_type());
    config.training_plan_arn().is_some() || chosen.any(|it| !it.training_plan_arns().is_empty())
}

fn fleet(raw: &DescribeTrainingJobOutput) -> Vec<(String, u32)> {
    let Some(config) = raw.resource_config() else { return Vec::new() };
    let groups = config.instance_groups().iter().map(|group| (group.instance_type(), group.instance_count()));
    // A job that lists several types that would do is billed for the one that it was given.
    let selected_count = config.selected_instance_count().or(config.instance_count());
    let selected = config.selected_instance_type().map(|name| (Some(name), selected_count));
    let all = groups.chain([selected.unwrap_or((config.instance_type(), config.instance_count()))]);
    all.filter_map(|(name, count)| Some((name?.as_str().to_owned(), unsigned(count).filter(|count| *count > 0)?)))
        .collect()
}
