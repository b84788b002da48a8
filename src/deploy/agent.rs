//! What `InstallAgent` needs beside itself: its regions, its instances' roles, and who may download it.

use std::collections::{BTreeMap, BTreeSet};

use super::template::{Parameters, joined};
use super::{Deployer, is_denied, usage};
use crate::adapters::aws::deployment::{CodeBucket, TaggedInstance};
use crate::domain::access::member_accounts;
use crate::domain::policy::{Policy, Regions};
use crate::engine::each;
use crate::setup::Failure;

const TAG: &str = "gpusweep-agent";
const BY_HAND: &str = "docs/agent.md#by-hand";
const REGIONS_AT_ONCE: usize = 16;

/// Taking the agent off needs its archive and its document too.
pub fn is_used(parameters: &Parameters) -> bool {
    parameters.get("InstallAgent") != "false"
}

impl Deployer<'_> {
    /// Fills in blank regions, and the roles if it `finds_roles`. Otherwise it only says what they leave out.
    pub(super) async fn fit_agent_targets(
        &self,
        parameters: &mut Parameters,
        policy: &Policy,
        finds_roles: bool,
    ) -> Result<(), Failure> {
        let opt_ins = self.aws.regions_and_opt_ins().await?;
        let (mut regions, roles) = (parameters.list("AgentRegions"), parameters.list("AgentRoles"));
        for region in &regions {
            match opt_ins.get(region) {
                None => return Err(usage(format!("AgentRegions has {region}, which is not enabled in this account"))),
                Some(true) => {
                    return Err(usage(format!("AgentRegions cannot have {region}, an opt-in region: see {BY_HAND}")));
                }
                Some(false) => {}
            }
        }
        for role in &roles {
            if self.aws.lacks_role(&self.caller.account, role).await {
                let others = joined(roles.iter().filter(|other| *other != role));
                let fix = format!("give --set AgentRoles={others}");
                return Err(usage(format!("AgentRoles has {role}, and this account has no role of that name: {fix}")));
            }
        }
        let is_swept = |region: &String| match &policy.regions {
            Regions::Listed(names) => names.contains(region),
            Regions::Callers => *region == self.region,
            Regions::All => true,
        };
        let tagged = self.tagged(opt_ins.keys().filter(|region| is_swept(region) || regions.contains(*region))).await?;
        let is_opt_in = |region: &String| opt_ins.get(region) == Some(&true);
        if regions.is_empty() {
            // A region that refuses the caller would fail the StackSet, and with it the stack.
            regions = tagged.keys().filter(|region| !is_opt_in(region)).cloned().collect();
            parameters.set_list("AgentRegions", &regions);
        }
        if regions.is_empty() {
            let fix = format!("give --set AgentRegions=NAME, or see {BY_HAND}");
            return Err(usage(format!("found no region in which to install the agent: {fix}")));
        }
        let (covered, left_out): (Vec<_>, Vec<_>) =
            tagged.into_iter().partition(|(region, _)| regions.contains(region));
        for (region, _) in left_out.iter().filter(|(_, instances)| !instances.is_empty()) {
            let fix = if is_opt_in(region) { format!("see {BY_HAND}") } else { "add it to AgentRegions".to_owned() };
            self.console.note(&format!("the tagged instances in {region} will get no agent: {fix}"));
        }
        let needed = self.roles_of(&Vec::from_iter(covered.into_iter().flat_map(|(_, instances)| instances))).await?;
        if needed.is_subset(&roles) {
            return Ok(());
        }
        if finds_roles {
            parameters.set_list("AgentRoles", &roles | &needed);
        } else {
            let fix = format!("give --set AgentRoles={}, unless you grant that yourself", joined(&roles | &needed));
            self.console
                .note(&format!("the agent may not be downloaded or publish under {}: {fix}", joined(&needed - &roles)));
        }
        Ok(())
    }

    /// Without the regions that refuse the caller.
    async fn tagged(
        &self,
        regions: impl Iterator<Item = &String>,
    ) -> Result<BTreeMap<String, Vec<TaggedInstance>>, Failure> {
        let list = async |region: &String| (region.clone(), self.aws.instances_tagged(TAG, "true", region).await);
        let (mut found, mut refused) = (BTreeMap::new(), Vec::new());
        for (region, instances) in each(regions, REGIONS_AT_ONCE, list).await {
            match instances {
                Err(fault) if is_denied(&fault) => refused.push(region),
                instances => drop(found.insert(region, instances?)),
            }
        }
        if !refused.is_empty() {
            self.console.note(&format!(
                "you may not list instances in {}, so only AgentRegions can name those",
                joined(refused)
            ));
        }
        Ok(found)
    }

    async fn roles_of(&self, instances: &[TaggedInstance]) -> Result<BTreeSet<String>, Failure> {
        let bare = joined(instances.iter().filter(|it| it.profile.is_none()).map(|it| &it.id));
        if instances.is_empty() {
            self.console.note(&format!("no instance in this account's AgentRegions has the tag {TAG}=true yet"));
        } else if !bare.is_empty() {
            self.console.note(&format!("the agent cannot publish from an instance that has no role: {bare}"));
        }
        let mut roles = BTreeSet::new();
        for profile in BTreeSet::from_iter(instances.iter().filter_map(|it| it.profile.as_ref())) {
            match self.aws.roles_of(profile).await {
                Err(fault) if is_denied(&fault) => {
                    let fix = "name the instances' roles with --set AgentRoles=NAME";
                    self.console.note(&format!("you may not call iam:GetInstanceProfile: {fix}"));
                    break;
                }
                found => roles.extend(found?),
            }
        }
        Ok(roles)
    }

    /// The readers grow with the policy's accounts, unless they were asked for by name.
    pub(super) async fn fit_agent_readers(
        &self,
        parameters: &mut Parameters,
        before: &Parameters,
        was_asked_for: bool,
        policy: &Policy,
        bucket: &CodeBucket,
    ) -> Result<(), Failure> {
        let mut readers = parameters.list("AgentReaders");
        let has_organization = readers.iter().any(|reader| reader.starts_with("o-"));
        if has_organization && readers.len() > 1 {
            return Err(usage("AgentReaders takes one organization's id, or accounts' ids"));
        }
        if !was_asked_for && !has_organization {
            let unknown = |fault| {
                let fix = "give --set AgentReaders=ORGANIZATION_ID";
                Failure::CannotRun(format!("cannot tell whose instances may download the agent ({fault}): {fix}"))
            };
            match member_accounts(policy, Some(&self.caller.account)) {
                Some(accounts) => readers.extend(accounts),
                None => readers = [self.aws.organization().await.map_err(unknown)?.id].into(),
            }
        }
        let is_shared = ["AgentArchive", "AgentReaders"].iter().all(|name| !before.get(name).is_empty())
            && before.get("CodeBucket") == bucket.name;
        // A bucket has one policy, and CloudFormation refuses to replace one that it did not make.
        if !readers.is_empty() && !is_shared && bucket.has_policy().await? {
            let problem =
                format!("the bucket {} has a policy of its own, so the stack cannot share the agent", bucket.name);
            let fix = "in that policy, allow the members s3:GetObject on the archive and s3:ListBucket";
            if was_asked_for {
                return Err(usage(format!("{problem}: leave AgentReaders out, and {fix}")));
            }
            self.console.note(&format!("{problem}: {fix}"));
            readers.clear();
        }
        parameters.set_list("AgentReaders", readers);
        Ok(())
    }
}
