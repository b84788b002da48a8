//! The clients of a sweep, for the caller and for each account and region.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{Region, SdkConfig};
use tokio::time::Instant;

use super::allowance::Allowances;
use super::clusters::Clusters;
use super::metric_sources::Sources;
use super::pace::Pace;
use super::run_command::Pinned;
use super::sdk::Caller;
use super::sdk::config::{self, FALLBACK_REGION};
use super::sdk::meter::Meter;
use super::{kinds, members};
use crate::domain::fetched::Fault;
use crate::domain::report::SweepCost;
use crate::domain::scope::Scope;
use crate::domain::series::Dimensions;
use crate::engine::observe::instance::hosts::Hosts;
use crate::engine::observe::ports::Observe;
use crate::engine::ports::{Act, ActorFactory, Cloud};

/// The most time that an observer leaves for the actions that follow it.
const KEPT_FOR_ACTING: Duration = Duration::from_secs(100);

#[derive(Clone)]
pub struct Aws {
    pub(super) config: SdkConfig,
    pub(super) call_timeout: Duration,
    /// When the process will be killed.
    pub(super) deadline: Option<Instant>,
    /// Reads stop here, to leave time to save what is known.
    pub(super) read_until: Option<Instant>,
    pub(super) shared: RefCell<BTreeMap<Scope, Rc<Shared>>>,
    /// `None` until the caller is known.
    pub(super) members: Option<Rc<members::Members>>,
    /// `None` until the policy is known.
    pub(super) metric_sources: Option<Rc<Sources>>,
    pub(super) clusters: Option<Rc<Clusters>>,
    pub(super) meter: Rc<Meter>,
    pub(super) pricing: OnceCell<aws_sdk_pricing::Client>,
}

/// What a scope's observer and its actor have in common.
#[derive(Default)]
pub(super) struct Shared {
    pub(super) pace: Pace,
    pub(super) allowances: Allowances,
    /// By endpoint name. Tagging needs the ARN, and SageMaker's calls are too scarce to ask twice.
    pub(super) endpoint_arns: RefCell<BTreeMap<String, String>>,
    pub(super) notebook_arns: RefCell<BTreeMap<String, String>>,
    pub(super) host_document: tokio::sync::OnceCell<Pinned>,
    /// Every other scope with a GPU asks for these.
    pub(super) hosts: tokio::sync::OnceCell<Result<Rc<Hosts>, Fault>>,
}

/// One region's clients, each made on first use.
pub(super) struct Regional {
    pub(super) config: SdkConfig,
    pub(super) caller: Caller,
    /// The account that must own a bucket for it to be swept.
    pub(super) account: Option<String>,
    /// The caller's own region, if it has one.
    pub(super) home_region: Option<String>,
    pub(super) ec2: OnceCell<aws_sdk_ec2::Client>,
    pub(super) cloudwatch: OnceCell<aws_sdk_cloudwatch::Client>,
    pub(super) s3: OnceCell<aws_sdk_s3::Client>,
    pub(super) ssm: OnceCell<aws_sdk_ssm::Client>,
    pub(super) sagemaker: OnceCell<aws_sdk_sagemaker::Client>,
    pub(super) auto_scaling: OnceCell<aws_sdk_applicationautoscaling::Client>,
    pub(super) groups: OnceCell<aws_sdk_autoscaling::Client>,
    pub(super) metric_sources: Option<Rc<Sources>>,
    pub(super) clusters: Option<Rc<Clusters>>,
    pub(super) shared: Rc<Shared>,
    /// Those that have been listed, so that all of a GPU's series hold one copy.
    pub(super) dimensions: RefCell<HashSet<Dimensions>>,
}

impl Aws {
    pub async fn load(call_timeout: Duration, region: Option<&str>) -> Self {
        Self {
            config: config::load(call_timeout, region).await,
            call_timeout,
            deadline: None,
            read_until: None,
            shared: RefCell::default(),
            members: None,
            metric_sources: None,
            clusters: None,
            pricing: OnceCell::new(),
            meter: Rc::default(),
        }
    }

    /// The same, for a process that will be killed after `left`. Only the store is used in the last of it, `kept`.
    pub fn with_time_left(&self, left: Duration, kept: Duration) -> Self {
        let deadline = Instant::now() + left;
        Self {
            deadline: Some(deadline),
            read_until: Some(deadline - kept.min(left / 3)),
            meter: Rc::default(),
            ..self.clone()
        }
    }

    /// The caller's region, if it has one.
    pub fn region(&self) -> Option<String> {
        self.config.region().map(ToString::to_string)
    }

    /// Sends global questions to `region` if the caller has no region. That also picks the partition.
    pub fn or_region(mut self, region: Option<&str>) -> Self {
        if self.config.region().is_none() {
            self.config = self.config.to_builder().region(region.map(|name| Region::new(name.to_owned()))).build();
        }
        self
    }

    pub(super) fn home(&self) -> Regional {
        self.regional(&self.home_region(), self.read_until)
    }

    pub(super) fn regional(&self, region: &str, until: Option<Instant>) -> Regional {
        Regional::new(&self.config, region, self.caller(until), None)
    }

    pub(super) fn caller(&self, until: Option<Instant>) -> Caller {
        Caller { timeout: self.call_timeout, until, meter: Rc::clone(&self.meter) }
    }

    pub(super) fn home_region(&self) -> String {
        self.region().unwrap_or_else(|| FALLBACK_REGION.to_owned())
    }

    /// What the calls made so far cost.
    pub fn cost(&self) -> SweepCost {
        self.meter.read()
    }

    pub(super) fn scoped(&self, scope: &Scope) -> Regional {
        let shared = Rc::clone(self.shared.borrow_mut().entry(scope.clone()).or_default());
        let (config, account) = (self.config_in(&scope.account), Some(scope.account.clone()));
        Regional {
            shared,
            metric_sources: self.metric_sources.clone(),
            clusters: self.clusters.clone(),
            ..Regional::new(&config, &scope.region, self.caller(self.read_until), account)
        }
    }
}

impl Cloud for Aws {
    fn observer(&self, scope: &Scope) -> Box<dyn Observe + '_> {
        Box::new(self.scoped(scope))
    }

    fn observer_before_acting(&self, scope: &Scope) -> Box<dyn Observe + '_> {
        let mut regional = self.scoped(scope);
        let kept = |until: Instant| (until.saturating_duration_since(Instant::now()) / 3).min(KEPT_FOR_ACTING);
        regional.caller.until = self.read_until.map(|until| until - kept(until));
        Box::new(regional)
    }
}

impl ActorFactory for Aws {
    fn actor(&self, scope: &Scope) -> Box<dyn Act + '_> {
        let mut once = self.scoped(scope);
        once.config = once.without_retries();
        Box::new(kinds::Actor { once, retrying: self.scoped(scope) })
    }
}

impl Regional {
    pub(super) fn new(config: &SdkConfig, region: &str, caller: Caller, account: Option<String>) -> Self {
        Self {
            config: config.to_builder().region(Region::new(region.to_owned())).build(),
            caller,
            account,
            home_region: config.region().map(ToString::to_string),
            ec2: OnceCell::new(),
            cloudwatch: OnceCell::new(),
            s3: OnceCell::new(),
            ssm: OnceCell::new(),
            sagemaker: OnceCell::new(),
            auto_scaling: OnceCell::new(),
            groups: OnceCell::new(),
            metric_sources: None,
            clusters: None,
            shared: Rc::default(),
            dimensions: RefCell::default(),
        }
    }

    pub(super) fn region(&self) -> String {
        self.config.region().map(ToString::to_string).unwrap_or_default()
    }

    pub(super) fn in_region(&self, region: &str) -> Self {
        Self::new(&self.config, region, self.caller.clone(), self.account.clone())
    }

    pub(super) fn ec2(&self) -> &aws_sdk_ec2::Client {
        self.ec2.get_or_init(|| client!(aws_sdk_ec2, &self.config))
    }

    pub(super) fn cloudwatch(&self) -> &aws_sdk_cloudwatch::Client {
        self.cloudwatch.get_or_init(|| client!(aws_sdk_cloudwatch, &self.config))
    }

    /// Its calls are retried by `paced`, which has to see each throttle.
    pub(super) fn sagemaker(&self) -> &aws_sdk_sagemaker::Client {
        self.sagemaker.get_or_init(|| client!(aws_sdk_sagemaker, &self.without_retries()))
    }

    pub(super) fn auto_scaling(&self) -> &aws_sdk_applicationautoscaling::Client {
        self.auto_scaling.get_or_init(|| client!(aws_sdk_applicationautoscaling, &self.config))
    }

    pub(super) fn groups_client(&self) -> &aws_sdk_autoscaling::Client {
        self.groups.get_or_init(|| client!(aws_sdk_autoscaling, &self.config))
    }

    pub(super) fn without_retries(&self) -> SdkConfig {
        self.config.to_builder().retry_config(RetryConfig::disabled()).build()
    }

    pub(super) fn s3(&self) -> &aws_sdk_s3::Client {
        self.s3.get_or_init(|| client!(aws_sdk_s3, &self.config))
    }
}
