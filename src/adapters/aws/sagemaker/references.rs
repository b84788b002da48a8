//! The S3 addresses that SageMaker would read again: those of models, inference components and unfinished training jobs.
//!
//! Any `s3://` text in a description counts, since artifacts are also passed in environments and hyperparameters.

use aws_sdk_sagemaker::types::TrainingJobStatus::{Completed, Failed, Stopped};
use aws_smithy_types::DateTime;
use serde_json::Value;

use super::{COMPONENTS, TRAINING_JOBS, unless_missing};
use crate::adapters::aws::Regional;
use crate::adapters::aws::raw_json::items;
use crate::adapters::aws::sdk::time;
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::checkpoint::data::References;
use crate::domain::s3::S3Address;
use crate::domain::time::{Span, Time};
use crate::engine::observe::ports::Endpoints;

pub const GRANTS: &[Grant] = &[
    Grant::new("ListCheckpointUsers", Access::Read, &["sagemaker:ListModels", "sagemaker:ListTrainingJobs"])
        .needed_by(&[Need::Rule(Kind::Checkpoint)]),
    Grant::new(
        "ObserveCheckpointUsers",
        Access::Read,
        &["sagemaker:DescribeInferenceComponent", "sagemaker:DescribeModelPackage", "sagemaker:DescribeTrainingJob"],
    )
    .on(&[COMPONENTS, TRAINING_JOBS, "arn:{partition}:sagemaker:{region}:*:model-package/*"])
    .needed_by(&[Need::Rule(Kind::Checkpoint)]),
];

/// A job can wait 28 days for capacity and then run for 28, and stopping it takes a little longer.
const OLDEST_UNFINISHED_JOB: Span = Span::days(60);

#[derive(strum::Display)]
enum Holder {
    #[strum(to_string = "model")]
    Model,
    #[strum(to_string = "inference component")]
    Component,
    #[strum(to_string = "training job")]
    TrainingJob,
}

/// With its name, and the time that it last changed.
type Listed = (Holder, Option<String>, Option<DateTime>);

impl Regional {
    /// One that `known` already has, with the same time, is not described again.
    pub async fn read_references(&self, known: &References, now: Time) -> Result<References, Fault> {
        let list = |token| self.sagemaker().list_models().max_results(100).set_next_token(token).send();
        let models = self.paced_pages("ListModels", list, |page| (page.models, page.next_token)).await?;
        let models = models.into_iter().map(|model| (Holder::Model, model.model_name, model.creation_time));
        // That answer shows that the region is open, so a later denial hides something that may be there.
        let read = async { self.describe_all(models.chain(self.jobs_and_components(now).await?), known).await };
        read.await.map_err(|fault| Fault { by_organization: false, ..fault })
    }

    async fn describe_all(
        &self,
        holders: impl Iterator<Item = Listed>,
        known: &References,
    ) -> Result<References, Fault> {
        let mut references = References::new();
        for (holder, name, at) in holders {
            let Some(name) = name else { continue };
            let at = at.as_ref().map(|at| time(at).to_string()).unwrap_or_default();
            let label = format!("{holder} {name} ({}, {at})", self.region()).into();
            let addresses = match known.get(&label) {
                Some(addresses) => addresses.clone(),
                None => self.addresses_of(&holder, &name).await?,
            };
            references.insert(label, addresses);
        }
        Ok(references)
    }

    async fn jobs_and_components(&self, now: Time) -> Result<Vec<Listed>, Fault> {
        // SageMaker applies a status filter only after it has cut each page, so it is the time that keeps this short.
        let mut jobs = self.list_training_jobs(now - OLDEST_UNFINISHED_JOB).await?;
        jobs.retain(|job| !matches!(job.training_job_status, Some(Completed | Failed | Stopped)));
        let components = match self.list_components(None).await {
            Ok(components) => components,
            // Not every region has them. Where no endpoint could host one, nothing is missed.
            Err(fault) if self.could_host_components().await? => return Err(fault),
            Err(_) => Vec::new(),
        };
        let jobs = jobs.into_iter().map(|job| (Holder::TrainingJob, job.training_job_name, job.creation_time));
        let components =
            components.into_iter().map(|it| (Holder::Component, it.inference_component_name, it.last_modified_time));
        Ok(jobs.chain(components).collect())
    }

    async fn could_host_components(&self) -> Result<bool, Fault> {
        for name in self.endpoint_names().await? {
            if self.endpoint(&name).await?.is_some_and(|detail| detail.config.is_none() || detail.may_have_components())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Empty for one that has gone since it was listed.
    async fn addresses_of(&self, holder: &Holder, name: &str) -> Result<Vec<S3Address>, Fault> {
        let sagemaker = self.sagemaker();
        let described = match holder {
            Holder::Model => {
                let call = sagemaker.describe_model().model_name(name);
                self.paced_raw("DescribeModel", |raw| call.clone().customize().interceptor(raw).send()).await
            }
            Holder::Component => {
                let call = sagemaker.describe_inference_component().inference_component_name(name);
                self.paced_raw("DescribeInferenceComponent", |raw| call.clone().customize().interceptor(raw).send())
                    .await
            }
            Holder::TrainingJob => {
                let call = sagemaker.describe_training_job().training_job_name(name);
                self.paced_raw("DescribeTrainingJob", |raw| call.clone().customize().interceptor(raw).send()).await
            }
        };
        let Some(described) = unless_missing(described)? else { return Ok(Vec::new()) };
        if let Holder::TrainingJob = holder {
            // Its output path is often a whole bucket, and is only written to.
            let inputs = ["CheckpointConfig", "InputDataConfig", "HyperParameters", "Environment"];
            return Ok(inputs.iter().flat_map(|field| addresses(&described[field])).collect());
        }
        let mut all = addresses(&described);
        let containers = items(&described["Containers"]).chain([&described["PrimaryContainer"]]);
        for package in containers.filter_map(|container| container["ModelPackageName"].as_str()) {
            let call = sagemaker.describe_model_package().model_package_name(package);
            let package =
                self.paced_raw("DescribeModelPackage", |raw| call.clone().customize().interceptor(raw).send());
            let package = unless_missing(package.await)?.unwrap_or_default();
            let parts = ["InferenceSpecification", "AdditionalInferenceSpecifications", "SourceAlgorithmSpecification"];
            all.extend(parts.iter().flat_map(|field| addresses(&package[field])));
        }
        Ok(all)
    }
}

fn addresses(value: &Value) -> Vec<S3Address> {
    match value {
        Value::String(text) => S3Address::find_in(text),
        Value::Array(items) => items.iter().flat_map(addresses).collect(),
        Value::Object(fields) => fields.values().flat_map(addresses).collect(),
        _ => Vec::new(),
    }
}
