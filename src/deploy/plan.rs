//! Works out a deployment. All that it leaves in AWS is, for a stack that exists, a template and a change set.

use std::collections::BTreeMap;

use super::members::MemberSet;
use super::stack::Preview;
use super::template::{self, Declared, Parameters, joined};
use super::uploads::{self, Function, Upload};
use super::wind_down::Extent;
use super::{Deployer, Request, agent, before_stop, concurrency, fit, usage};
use crate::adapters::aws::deployment::{CodeBucket, Stack};
use crate::domain::policy::Policy;
use crate::setup::{self, Failure};

pub struct Plan {
    pub step: Step,
    /// As they are, or their defaults.
    pub before: Parameters,
    pub parameters: Parameters,
    pub policy: Policy,
    pub members: Option<MemberSet>,
    pub(super) bucket: CodeBucket,
    pub(super) uploads: Vec<Upload>,
    pub(super) template_url: String,
}

/// What happens to the stack.
pub enum Step {
    /// After deleting what a first try left, if one failed.
    Create {
        failed: Option<Stack>,
    },
    Update(Stack, Preview),
    Keep(Stack),
}

/// What is on this machine, read before anything reaches for AWS.
pub struct Local {
    function: Function,
    policy: Option<(Policy, Vec<u8>)>,
}

impl Request {
    pub fn read(&self) -> Result<Local, Failure> {
        let file = self.policy.as_deref().filter(|source| !setup::is_in_aws(source));
        let read =
            |path| setup::read_policy_file(path).and_then(|bytes| Ok((setup::parse_policy(&bytes, path)?, bytes)));
        Ok(Local { policy: file.map(read).transpose()?, function: Function::read(&self.zip)? })
    }
}

impl Step {
    /// The stack, if it is up.
    pub fn stack(&self) -> Option<&Stack> {
        match self {
            Self::Create { .. } => None,
            Self::Update(stack, _) | Self::Keep(stack) => Some(stack),
        }
    }
}

impl Plan {
    pub fn outputs(&self) -> BTreeMap<String, String> {
        self.step.stack().map(|stack| stack.outputs.clone()).unwrap_or_default()
    }

    /// The stack, and where it can act now but will not be able to.
    pub fn stops_acting(&self) -> Option<(&Stack, Extent)> {
        let goes_off = |name| self.before.is_on(name) && !self.parameters.is_on(name);
        let extent = if goes_off("Apply") {
            Some(Extent::Everywhere)
        } else {
            goes_off("ManyAccounts").then_some(Extent::OtherAccounts)
        };
        self.step.stack().zip(extent).filter(|_| self.before.is_on("Apply"))
    }

    pub fn changes_members(&self) -> bool {
        self.members.as_ref().is_some_and(|set| {
            set.deployed.is_none()
                || !set.additions.is_empty()
                || set.needs_update(&set.wanted(&self.parameters, &self.outputs()))
        })
    }

    pub fn changes_anything(&self) -> bool {
        !matches!(self.step, Step::Keep(_)) || self.changes_members()
    }
}

impl Deployer<'_> {
    pub async fn plan(&self, request: &Request, Local { function, policy }: Local) -> Result<Plan, Failure> {
        let (declared, found) = (Declared::of(template::STACK)?, self.find_stack().await?);
        let live = found.as_ref().filter(|stack| !stack.never_came_up());
        let deployed = Parameters(live.map(|stack| stack.parameters.clone()).unwrap_or_default());
        let (before, settings) = (declared.keeping(Some(&deployed.0)), &request.settings.stack);
        let unknown = joined(deployed.0.keys().filter(|name| !before.has(name)));
        if !unknown.is_empty() {
            self.console.note(&format!("a newer or an edited template made this stack, and it would lose {unknown}"));
        }

        let mut parameters = before.clone();
        let (policy, file) = policy.unzip();
        request.policy.iter().for_each(|source| parameters.set("Policy", source.trim()));
        // A policy that stays is checked too, since the new function must be able to read it.
        let policy = match policy {
            Some(policy) => policy,
            None => self.policy_at(parameters.get("Policy")).await?,
        };
        if request.policy.is_some() {
            self.note_all(policy.warnings().into_iter().chain(policy.cautions()));
            fit::to_policy(&mut parameters, &policy, &self.caller, &self.region);
        }
        parameters.overlay(settings);
        before_stop::split_folders(&mut parameters);
        fit::check(&parameters, &policy)?;
        self.check_secrets(&parameters, &policy).await?;
        self.fit_concurrency(&mut parameters, &before, settings.has(concurrency::NAME)).await?;

        let bucket = self.code_bucket(parameters.get("CodeBucket"));
        uploads::bucket_exists(&bucket).await?;
        let code = self.upload_of("bootstrap.zip", function.zip);
        parameters.set("CodeBucket", &bucket.name);
        parameters.set("CodeKey", &code.key);
        parameters.set("Architecture", function.architecture);
        let file = file.map(|content| self.upload_of("policy.yaml", content));
        file.iter().for_each(|file| parameters.set("Policy", format!("s3://{}/{}", bucket.name, file.key)));
        let mut uploads = Vec::from_iter([code].into_iter().chain(file));
        if agent::is_used(&parameters) {
            // Other teams' roles are changed only by the deployment that switches it on, or by name.
            let finds_roles = !agent::is_used(&before) && !settings.has("AgentRoles");
            self.fit_agent_targets(&mut parameters, &policy, finds_roles).await?;
            self.fit_agent_readers(&mut parameters, &before, settings.has("AgentReaders"), &policy, &bucket).await?;
            uploads.extend(self.agent_archive(request, &mut parameters, &bucket).await?);
        }
        self.check_before_stop(&parameters, &policy).await?;
        self.note_all(fit::note_on_slack(&parameters, &policy));
        let outputs = live.map(|stack| stack.outputs.clone()).unwrap_or_default();
        let members = self.plan_members(&mut parameters, &request.settings, (&deployed, &outputs), &policy).await?;
        declared.check(&parameters)?;

        // CloudFormation takes 51,200 bytes in a request, and a megabyte from S3.
        let template = self.upload_of("template.yaml", template::STACK.into());
        let template_url = bucket.url(&template.key).await?;
        let step = match found {
            Some(stack) if !stack.never_came_up() => {
                uploads::send(&bucket, &[template]).await?;
                match self.preview(&stack, &template_url, &parameters).await? {
                    Some(preview) => Step::Update(stack, preview),
                    None => Step::Keep(stack),
                }
            }
            failed => {
                uploads.push(template);
                Step::Create { failed }
            }
        };
        Ok(Plan { step, before, parameters, policy, members, bucket, uploads, template_url })
    }

    /// For a plan that is not carried out.
    pub async fn abandon(&self, plan: &Plan) {
        if let Step::Update(_, preview) = &plan.step {
            self.discard(&preview.id).await;
        }
    }

    /// `address` is blank for the built-in audit.
    pub async fn policy_at(&self, address: &str) -> Result<Policy, Failure> {
        if address.is_empty() { setup::audit() } else { setup::remote_policy(&self.aws, address).await }
    }

    /// A missing one would fail every sweep, and only the logs would say so.
    async fn check_secrets(&self, parameters: &Parameters, policy: &Policy) -> Result<(), Failure> {
        for name in fit::secrets(parameters, policy) {
            if !self.aws.has_parameter(&name).await? {
                let region = &self.region;
                return Err(usage(format!(
                    "there is no SSM parameter {name} in {region}. Create it: \
                     aws ssm put-parameter --name {name} --region {region} --type SecureString --value file://FILE"
                )));
            }
        }
        Ok(())
    }

    /// Without one at hand, a stack keeps the agent that it has.
    async fn agent_archive(
        &self,
        request: &Request,
        parameters: &mut Parameters,
        bucket: &CodeBucket,
    ) -> Result<Option<Upload>, Failure> {
        let unreadable = |error| format!("cannot read the agent's archive {} ({error})", request.agent.display());
        let fix = "run the gpusweep of an unpacked archive, or give --agent the one that `make agent` builds";
        let archive = match uploads::read(&request.agent).map_err(unreadable) {
            Ok(content) => self.upload_of("gpusweep-agent.tar.gz", content),
            Err(why) if parameters.get("AgentArchive").is_empty() => {
                return Err(usage(format!("{why}, and InstallAgent needs it: {fix}")));
            }
            Err(why) => {
                self.console.note(&format!("{why}, so the agent is not upgraded: {fix}"));
                return Ok(None);
            }
        };
        parameters.set("AgentArchive", bucket.url(&archive.key).await?);
        parameters.set("AgentSha256", archive.sha256());
        Ok(Some(archive))
    }
}
