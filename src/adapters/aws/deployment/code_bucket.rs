//! The bucket that a deployment uploads to. Its name can be guessed, so every call insists on its owner.

use aws_sdk_s3::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sdk_s3::types::CreateBucketConfiguration;

use crate::adapters::aws::sdk::root_cause;
use crate::adapters::aws::{Aws, Regional};
use crate::domain::fetched::Fault;

pub struct CodeBucket {
    pub name: String,
    owner: String,
    aws: Regional,
}

impl Aws {
    /// Whoever owns it. An error may mean that it is somebody else's.
    pub async fn bucket_exists(&self, name: &str) -> Result<bool, Fault> {
        let there = self.regional(&self.region_of(name).await, None);
        found(there.caller.send("HeadBucket", there.s3().head_bucket().bucket(name).send()).await)
    }
}

impl CodeBucket {
    pub fn new(aws: &Aws, name: String, owner: &str) -> Self {
        Self { name, owner: owner.to_owned(), aws: aws.home_for_long_calls() }
    }

    pub async fn exists(&self) -> Result<bool, Fault> {
        let call = self.aws.s3().head_bucket().bucket(&self.name).expected_bucket_owner(&self.owner);
        found(self.aws.caller.send("HeadBucket", call.send()).await)
    }

    pub async fn has_policy(&self) -> Result<bool, Fault> {
        let call = self.aws.s3().get_bucket_policy().bucket(&self.name).expected_bucket_owner(&self.owner);
        found(self.aws.caller.send("GetBucketPolicy", call.send()).await)
    }

    /// S3 makes every new bucket private and encrypted.
    pub async fn create(&self) -> Result<(), Fault> {
        let region = Some(self.aws.region()).filter(|region| region != "us-east-1");
        let place = region.map(|name| CreateBucketConfiguration::builder().location_constraint(name.as_str().into()));
        let call = self.aws.s3().create_bucket().bucket(&self.name);
        let call = call.set_create_bucket_configuration(place.map(|place| place.build()));
        self.aws.caller.send("CreateBucket", call.send()).await.map(drop)
    }

    pub async fn upload(&self, key: &str, content: Vec<u8>) -> Result<(), Fault> {
        let call = self.aws.s3().put_object().bucket(&self.name).expected_bucket_owner(&self.owner);
        self.aws.caller.send("PutObject", call.key(key).body(content.into()).send()).await.map(drop)
    }

    /// At S3's own address, whatever endpoint the caller uses: CloudFormation and instances are the ones to fetch it.
    pub async fn url(&self, key: &str) -> Result<String, Fault> {
        let params = Params::builder().region(self.aws.region()).bucket(&self.name).force_path_style(true).build();
        let params = params.map_err(|error| Fault::refused(root_cause(&error)))?;
        let bucket = DefaultResolver::new().resolve_endpoint(&params).await;
        Ok(format!("{}/{key}", bucket.map_err(|error| Fault::refused(root_cause(&*error)))?.url()))
    }

    pub async fn keys(&self, prefix: &str) -> Result<Vec<String>, Fault> {
        let call = self.aws.s3().list_objects_v2().bucket(&self.name).expected_bucket_owner(&self.owner);
        let pages = all_pages!(call.prefix(prefix), next_continuation_token);
        self.aws
            .caller
            .list("ListObjectsV2", pages, |page| page.contents.into_iter().flatten().filter_map(|it| it.key))
            .await
    }

    pub async fn remove(&self, key: &str) -> Result<(), Fault> {
        let call = self.aws.s3().delete_object().bucket(&self.name).expected_bucket_owner(&self.owner);
        self.aws.caller.send("DeleteObject", call.key(key).send()).await.map(drop)
    }

    pub async fn delete_if_empty(&self) -> Result<(), Fault> {
        let call = self.aws.s3().delete_bucket().bucket(&self.name).expected_bucket_owner(&self.owner);
        match self.aws.caller.send("DeleteBucket", call.send()).await {
            Err(fault) if fault.code == "BucketNotEmpty" => Ok(()),
            reply => reply.map(drop),
        }
    }
}

fn found<T>(reply: Result<T, Fault>) -> Result<bool, Fault> {
    match reply {
        Err(fault) if ["NotFound", "NoSuchBucket", "NoSuchBucketPolicy"].contains(&fault.code.as_str()) => Ok(false),
        reply => reply.map(|_| true),
    }
}
