//! Fits the stack to rules that have a machine get ready for its stop, and says what they still lack.

use std::collections::BTreeSet;

use super::template::{Parameters, joined};
use super::{Deployer, agent, usage};
use crate::adapters::aws::DOCUMENT_NAME;
use crate::domain::access::Need;
use crate::domain::policy::{Policy, Regions};
use crate::setup::Failure;

const BY_HAND: &str = "docs/deploying.md#before-a-stop";

/// A folder that the policy has dropped stays, since a stopped machine's only copy may be there.
pub fn fit(parameters: &mut Parameters, policy: &Policy, partition: &str) {
    parameters.set("AskHosts", Need::AskingHosts.arises_from(policy));
    parameters.set_list("SaveFolders", &folders(policy, partition) | &parameters.list("SaveFolders"));
}

/// CloudFormation cannot cut each item of a list in two.
pub fn split_folders(parameters: &mut Parameters) {
    let folders = parameters.list("SaveFolders");
    let (buckets, prefixes): (Vec<_>, Vec<_>) = folders.iter().filter_map(|arn| arn.split_once('/')).unzip();
    parameters.set_list("SaveBuckets", buckets);
    parameters.set_list("SavePrefixes", prefixes);
}

fn folders(policy: &Policy, partition: &str) -> BTreeSet<String> {
    let folders = policy.rules.iter().filter_map(|rule| rule.save_to.as_ref());
    folders.map(|folder| format!("arn:{partition}:s3:::{}/{}", folder.bucket, folder.key)).collect()
}

impl Deployer<'_> {
    /// A gap that can be filled without the stack is only noted.
    pub(super) async fn check_before_stop(&self, parameters: &Parameters, policy: &Policy) -> Result<(), Failure> {
        let folders = policy.rules.iter().filter_map(|rule| rule.save_to.as_ref());
        for name in BTreeSet::from_iter(folders.map(|folder| &folder.bucket)) {
            let missing = format!(
                "save_to's bucket {name} does not exist. Create it in the instances' region: aws s3 mb s3://{name} --region REGION"
            );
            match self.aws.bucket_exists(name).await {
                Ok(true) => {}
                Ok(false) if parameters.is_on("Apply") && Need::AskingHosts.arises_from(policy) => {
                    return Err(usage(missing));
                }
                Ok(false) => self.console.note(&missing),
                Err(_) => {
                    self.console.note(&format!("you cannot look at save_to's bucket {name}: check that it is yours"))
                }
            }
        }
        self.note_all(gaps(parameters, policy, self.caller.partition(), &self.region));
        Ok(())
    }
}

fn gaps(parameters: &Parameters, policy: &Policy, partition: &str, home: &str) -> Vec<String> {
    let (needed, given, mut gaps) = (folders(policy, partition), parameters.list("SaveFolders"), Vec::new());
    if !given.is_subset(&needed) {
        gaps.push(format!(
            "instances may still use {}, which the policy does not name: once every machine has its files back, give --set SaveFolders={}",
            joined(&given - &needed),
            joined(&needed)
        ));
    }
    if !Need::AskingHosts.arises_from(policy) {
        return gaps;
    }
    if !parameters.is_on("AskHosts") || !needed.is_subset(&given) {
        gaps.push(
            "the policy's stops are held until AskHosts and SaveFolders fit it: give --policy to set them".to_owned(),
        );
    }
    let swept = match &policy.regions {
        Regions::Listed(names) => names.iter().cloned().collect(),
        Regions::Callers => BTreeSet::from([home.to_owned()]),
        Regions::All => BTreeSet::new(),
    };
    let bare = &swept - &parameters.list("AgentRegions");
    if !parameters.is_on("InstallAgent") {
        gaps.push(format!(
            "stops are held wherever gpusweep-host or the document {DOCUMENT_NAME} is missing: give --set InstallAgent=true, or see {BY_HAND}"
        ));
    } else if !bare.is_empty() {
        gaps.push(format!(
            "the stack makes no document {DOCUMENT_NAME} in {}: add to AgentRegions, or see {BY_HAND}",
            joined(bare)
        ));
    }
    if !needed.is_empty() && (!agent::is_used(parameters) || parameters.list("AgentRoles").is_empty()) {
        gaps.push(format!(
            "the stack lets no instance's role write to save_to: use InstallAgent and AgentRoles, or see {BY_HAND}"
        ));
    }
    gaps
}
