//! Reading instances.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use async_trait::async_trait;
use aws_sdk_ec2::types::{self as sdk, InstanceAttributeName};

use super::{INSTANCES, filter, operator, tags, text};
use crate::adapters::aws::Regional;
use crate::adapters::aws::sdk::{incomplete, time, unsigned};
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::Fault;
use crate::domain::host::Reply;
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::data::{Fleet, Instance, Setup, Spec, State};
use crate::domain::prices::Tenancy;
use crate::domain::series::Window;
use crate::domain::time::Time;
use crate::engine::observe::instance::gpu_metrics::GpuMetrics;
use crate::engine::observe::instance::hosts::Hosts;
use crate::engine::observe::ports::Instances;

pub const GRANTS: &[Grant] = &[
    Grant::new("ListInstances", Access::Read, &["ec2:DescribeInstances"])
        .needed_by(&[Need::Rule(Kind::Instance), Need::Rule(Kind::Volume)]),
    Grant::new(
        "ObserveInstances",
        Access::Read,
        &["ec2:DescribeInstanceTypes", "ec2:DescribePlacementGroups", "ec2:DescribeSpotInstanceRequests"],
    )
    .needed_by(&[Need::Rule(Kind::Instance)]),
    Grant::new("ObserveFleets", Access::Read, &["ec2:DescribeFleets", "ec2:DescribeSpotFleetRequests"])
        .needed_by(&[Need::Rule(Kind::Instance)])
        .optional(),
    Grant::new("ReadStopProtection", Access::Read, &["ec2:DescribeInstanceAttribute"])
        .on(&[INSTANCES])
        .needed_by(&[Need::Rule(Kind::Instance)]),
    Grant::new("FindPressed", Access::Read, &["ec2:DescribeInstances", "ec2:DescribeVolumes"])
        .held_by(&[Role::Buttons]),
];

/// The billing code of an instance with no paid licence.
pub const PLAIN_LINUX: &str = "RunInstances";
/// Billing codes and platforms that cost the same as that.
const FREE_PLATFORMS: [&str; 4] = [PLAIN_LINUX, "RunInstances:00g0", "Linux/UNIX", "Red Hat BYOL Linux"];

#[async_trait(?Send)]
impl Instances for Regional {
    fn gpu_metrics(&self, hosts: Hosts, window: Window) -> Box<dyn GpuMetrics + '_> {
        Box::new(self.all_sources(hosts, window))
    }

    async fn hosts(&self) -> Result<Rc<Hosts>, Fault> {
        self.shared.hosts.get_or_init(async || Ok(Rc::new(Hosts::of(&self.instances(None).await?)))).await.clone()
    }

    async fn instances(&self, ids: Option<&[String]>) -> Result<Vec<Instance>, Fault> {
        // A filter, unlike InstanceIds, does not fail the whole call for one id that is gone.
        let call = self.ec2().describe_instances().set_filters(ids.map(|ids| vec![filter("instance-id", ids)]));
        // An account can hide what AWS's services operate, which bills all the same.
        let pages = all_pages!(call.include_managed_resources(true).max_results(1000));
        let found = self.caller.list("DescribeInstances", pages, |page| {
            let instances = page.reservations().iter().flat_map(sdk::Reservation::instances);
            Vec::from_iter(instances.map(|raw| (raw.instance_id.clone(), instance(raw))))
        });
        let found: BTreeMap<_, _> = found.await?;
        let whole = found.into_values().collect::<Option<_>>();
        whole.ok_or_else(|| incomplete("DescribeInstances", "an instance's id, type, state or launch time"))
    }

    async fn specs(&self, types: &[String]) -> Result<BTreeMap<String, Spec>, Fault> {
        // A filter, unlike a list of types, is not refused whole for one that is retired.
        let pages = all_pages!(self.ec2().describe_instance_types().filters(filter("instance-type", types)));
        let specs = self
            .caller
            .list("DescribeInstanceTypes", pages, |page| page.instance_types.into_iter().flatten().filter_map(spec));
        specs.await
    }

    async fn host_reply(&self, id: &str, command: &str) -> Result<Reply, Fault> {
        self.command_reply(id, command).await
    }

    async fn stop_protection(&self, id: &str) -> Result<bool, Fault> {
        let call =
            self.ec2().describe_instance_attribute().instance_id(id).attribute(InstanceAttributeName::DisableApiStop);
        self.shared.allowances.instance_attributes.take(1.0, self.caller.until).await;
        let reply = self.caller.send("DescribeInstanceAttribute", call.send()).await?;
        let is_protected = reply.disable_api_stop.and_then(|attribute| attribute.value);
        is_protected.ok_or_else(|| incomplete("DescribeInstanceAttribute", "disableApiStop"))
    }

    async fn spot_can_stop(&self, request: &str) -> Result<bool, Fault> {
        let call = self.ec2().describe_spot_instance_requests().spot_instance_request_ids(request);
        let reply = match self.caller.send("DescribeSpotInstanceRequests", call.send()).await {
            Err(fault) if fault.code.ends_with(".NotFound") => return Ok(false),
            reply => reply?,
        };
        Ok(reply.spot_instance_requests().iter().any(|found| {
            found.spot_instance_request_id() == Some(request)
                && found.r#type() == Some(&sdk::SpotInstanceType::Persistent)
                && found.state() == Some(&sdk::SpotInstanceState::Active)
                && found.launch_group().is_none_or(str::is_empty)
        }))
    }

    async fn offerings(&self, zone: &str) -> Result<BTreeSet<String>, Fault> {
        self.types_offered_in(zone).await
    }

    async fn key_trouble(&self, key: &str) -> Result<Option<String>, Fault> {
        self.why_key_is_unusable(key).await
    }

    /// An `instant` fleet is described only when it is asked for by its id.
    async fn fleet_replaces(&self, fleet: Fleet<'_>) -> Result<Option<bool>, Fault> {
        let found = match fleet {
            Fleet::Ec2(id) => {
                let reply = self.caller.send("DescribeFleets", self.ec2().describe_fleets().fleet_ids(id).send()).await;
                reply.map(|reply| {
                    let own = reply.fleets().iter().find(|own| own.fleet_id() == Some(id))?;
                    Some(replaces(own.r#type()?, own.fleet_state()?.as_str()))
                })
            }
            Fleet::Spot(id) => {
                let call = self.ec2().describe_spot_fleet_requests().spot_fleet_request_ids(id);
                self.caller.send("DescribeSpotFleetRequests", call.send()).await.map(|reply| {
                    let mut all = reply.spot_fleet_request_configs().iter();
                    let own = all.find(|own| own.spot_fleet_request_id() == Some(id))?;
                    Some(replaces(own.spot_fleet_request_config()?.r#type()?, own.spot_fleet_request_state()?.as_str()))
                })
            }
        };
        found.or_else(|fault| if fault.code.ends_with(".NotFound") { Ok(None) } else { Err(fault) })
    }

    async fn is_cluster_group(&self, name: &str, id: Option<&str>) -> Result<bool, Fault> {
        let call = self.ec2().describe_placement_groups();
        let call = if let Some(id) = id { call.group_ids(id) } else { call.group_names(name) };
        let reply = self.caller.send("DescribePlacementGroups", call.send()).await?;
        let is_asked = |group: &&sdk::PlacementGroup| match id {
            Some(_) => group.group_id() == id,
            None => group.group_name() == Some(name),
        };
        let strategy = reply.placement_groups().iter().find(is_asked).and_then(|group| group.strategy());
        Ok(!matches!(strategy, Some(sdk::PlacementStrategy::Spread | sdk::PlacementStrategy::Partition)))
    }
}

/// A fleet that was deleted or cancelled can leave its members running.
fn replaces(kind: &sdk::FleetType, state: &str) -> bool {
    let has_ended = state.starts_with("deleted") || state.starts_with("cancelled");
    !has_ended && !matches!(kind, sdk::FleetType::Instant | sdk::FleetType::Request)
}

fn instance(raw: &sdk::Instance) -> Option<Instance> {
    let state = match raw.state()?.name()?.as_str() {
        "pending" => State::Pending,
        "running" => State::Running,
        "stopping" => State::Stopping,
        "stopped" => State::Stopped,
        _ => State::Terminated,
    };
    let (id, instance_type) = (raw.instance_id()?.to_owned(), raw.instance_type()?.as_str().to_owned());
    Some(Instance::new(id, instance_type, state, time(raw.launch_time()?), tags(raw.tags()), setup(raw)))
}

fn setup(raw: &sdk::Instance) -> Setup {
    let placement = raw.placement();
    let lifecycle = raw.instance_lifecycle().map(sdk::InstanceLifecycleType::as_str);
    let from_address = raw.private_ip_address().map(|address| format!("ip-{}", address.replace('.', "-")));
    let mut associations = raw.network_interfaces().iter().filter_map(|interface| interface.association());
    let is_elastic = associations.any(|link| {
        link.public_ip() == raw.public_ip_address() && link.ip_owner_id().is_some_and(|owner| owner != "amazon")
    });
    Setup {
        zone: placement.and_then(|it| text(it.availability_zone())).unwrap_or_default(),
        vcpus: raw.cpu_options().and_then(|cpu| unsigned(cpu.core_count()?.checked_mul(cpu.threads_per_core()?))),
        hostname: text(raw.private_dns_name().and_then(|name| name.split('.').next())).or(from_address),
        address: text(raw.private_ip_address()),
        placement_group: placement.and_then(|it| text(it.group_name()).or(text(it.group_id()))),
        placement_group_id: placement.and_then(|it| text(it.group_id())),
        spot: lifecycle == Some("spot") || text(raw.spot_instance_request_id()).is_some(),
        spot_request: text(raw.spot_instance_request_id()),
        reservation: text(raw.capacity_reservation_id())
            .or(text(lifecycle.filter(|kind| kind.contains("capacity") || *kind == "scheduled"))),
        operator: operator(raw.operator()),
        stopped_at: raw.state_transition_reason().and_then(time_in_brackets),
        instance_store_root: raw.root_device_type() == Some(&sdk::DeviceType::InstanceStore),
        ephemeral_ip: text(raw.public_ip_address()).filter(|_| !is_elastic),
        stop_reason: raw.state_reason().and_then(|reason| text(reason.code())),
        licence: [raw.usage_operation(), raw.platform_details(), raw.platform().map(sdk::PlatformValues::as_str)]
            .into_iter()
            .find_map(|name| text(name.filter(|name| !FREE_PLATFORMS.contains(name)))),
        tenancy: match placement.and_then(sdk::Placement::tenancy) {
            Some(sdk::Tenancy::Host) => Tenancy::Host,
            Some(sdk::Tenancy::Dedicated) => Tenancy::Dedicated,
            _ => Tenancy::Shared,
        },
        has_marketplace_fee: !raw.product_codes().is_empty(),
        on_outpost: text(raw.outpost_arn()).is_some(),
    }
}

/// EC2 gives the time of a stop only as text: `User initiated (2026-03-01 09:00:00 GMT)`.
fn time_in_brackets(text: &str) -> Option<Time> {
    Time::parse_lenient(text.rsplit_once('(')?.1.split(')').next()?)
}

fn spec(raw: sdk::InstanceTypeInfo) -> Option<(String, Spec)> {
    let gpus = raw.gpu_info().map(sdk::GpuInfo::gpus).unwrap_or_default();
    let neurons = raw.neuron_info().map(sdk::NeuronInfo::neuron_devices).unwrap_or_default();
    let others = raw.inference_accelerator_info().map(sdk::InferenceAcceleratorInfo::accelerators).unwrap_or_default();
    // A slice of a card has a count of 0, and shows as one GPU. Inferentia can be listed twice, so the kinds are not summed.
    let counts: [i32; 3] = [
        gpus.iter().map(|gpu| gpu.count().unwrap_or(0).max(1)).sum(),
        neurons.iter().filter_map(sdk::NeuronDeviceInfo::count).sum(),
        others.iter().filter_map(sdk::InferenceDeviceInfo::count).sum(),
    ];
    let has_disk = raw.instance_storage_supported() == Some(true);
    let disk_gb = raw.instance_storage_info().and_then(sdk::InstanceStorageInfo::total_size_in_gb).unwrap_or(0);
    let spec = Spec {
        vcpus: unsigned(raw.v_cpu_info()?.default_v_cpus())?,
        ram_mib: u64::try_from(raw.memory_info()?.size_in_mib()?).ok()?,
        accelerators: unsigned(counts.into_iter().max())?,
        card: gpus
            .first()
            .map(|gpu| format!("{} {}", gpu.manufacturer().unwrap_or_default(), gpu.name().unwrap_or_default()))
            .unwrap_or_default(),
        local_disk_gb: u64::try_from(disk_gb.max(has_disk.into())).ok()?,
    };
    Some((raw.instance_type()?.as_str().to_owned(), spec))
}
