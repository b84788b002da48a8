//! What a deployment checks in the account before it makes anything.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::Filter;
use aws_sdk_ssm::types::ParameterStringFilter;

use super::text;
use crate::adapters::aws::Aws;
use crate::adapters::aws::sdk::incomplete;
use crate::domain::fetched::Fault;

pub struct TaggedInstance {
    pub id: String,
    /// Its instance profile's ARN.
    pub profile: Option<String>,
}

pub struct Organization {
    pub id: String,
    pub management_account: String,
}

impl Aws {
    /// Never reads its value.
    pub async fn has_parameter(&self, name: &str) -> Result<bool, Fault> {
        let (home, mut has_it) = (self.home(), false);
        let only = ParameterStringFilter::builder().key("Name").option("Equals").values(name).build();
        let only = only.map_err(|error| Fault::refused(error.to_string()))?;
        let pages = all_pages!(client!(aws_sdk_ssm, &home.config).describe_parameters().parameter_filters(only));
        home.caller.pages("DescribeParameters", pages, |page| has_it |= !page.parameters().is_empty()).await?;
        Ok(has_it)
    }

    /// The enabled regions, each with whether an account must opt in to it.
    pub async fn regions_and_opt_ins(&self) -> Result<BTreeMap<String, bool>, Fault> {
        let home = self.home();
        let reply = home.caller.send("DescribeRegions", home.ec2().describe_regions().send()).await?;
        let regions = reply.regions.into_iter().flatten();
        Ok(regions.map(|it| (text(it.region_name), text(it.opt_in_status) != "opt-in-not-required")).collect())
    }

    pub async fn instances_tagged(&self, key: &str, value: &str, region: &str) -> Result<Vec<TaggedInstance>, Fault> {
        let (there, mut found) = (self.regional(region, None), Vec::new());
        let states = ["pending", "running", "stopping", "stopped"].map(str::to_owned).to_vec();
        let call = (there.ec2().describe_instances())
            .filters(Filter::builder().name(format!("tag:{key}")).values(value).build())
            .filters(Filter::builder().name("instance-state-name").set_values(Some(states)).build());
        let listed = there.caller.pages("DescribeInstances", all_pages!(call), |page| {
            let instances = page.reservations.into_iter().flatten().flat_map(|it| it.instances.unwrap_or_default());
            found.extend(instances.map(|it| TaggedInstance {
                id: text(it.instance_id),
                profile: it.iam_instance_profile.and_then(|profile| profile.arn),
            }));
        });
        listed.await.map(|()| found)
    }

    /// None if the profile has been deleted from under its instance.
    pub async fn roles_of(&self, profile_arn: &str) -> Result<Vec<String>, Fault> {
        let (home, name) = (self.home(), profile_arn.rsplit('/').next().unwrap_or_default());
        let call = client!(aws_sdk_iam, &home.config).get_instance_profile().instance_profile_name(name);
        match home.caller.send("GetInstanceProfile", call.send()).await {
            Err(fault) if fault.code == "NoSuchEntity" => Ok(Vec::new()),
            reply => Ok(reply?.instance_profile.into_iter().flat_map(|it| it.roles).map(|it| it.role_name).collect()),
        }
    }

    /// False if the caller may not ask.
    pub async fn lacks_role(&self, account: &str, name: &str) -> bool {
        self.role_arn(account, name).await.is_err_and(|fault| fault.code == "NoSuchEntity")
    }

    pub async fn organization(&self) -> Result<Organization, Fault> {
        let home = self.home();
        let call = client!(aws_sdk_organizations, &home.config).describe_organization();
        let found = home.caller.send("DescribeOrganization", call.send()).await?.organization;
        let found = found.and_then(|it| Some(Organization { id: it.id?, management_account: it.master_account_id? }));
        found.ok_or_else(|| incomplete("DescribeOrganization", "the organization"))
    }

    pub async fn organization_root(&self) -> Result<String, Fault> {
        let (home, mut root) = (self.home(), None);
        let pages = all_pages!(client!(aws_sdk_organizations, &home.config).list_roots());
        let listed = home.caller.pages("ListRoots", pages, |page| {
            root = root.take().or(page.roots.into_iter().flatten().find_map(|it| it.id));
        });
        listed.await?;
        root.ok_or_else(|| incomplete("ListRoots", "a root"))
    }
}
