//! A cluster, built as the API server would list it and put together by the real code.

use super::{NOW, series};
use crate::domain::fetched::Fetched;
use crate::domain::kinds::instance::data::Metric;
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::domain::kinds::workload::data::{Cluster, PodState};
use crate::domain::kinds::workload::objects::{Address, ListedNode, ListedPod, Listing, Object};
use crate::domain::kinds::workload::switch::{Field, Setting};
use crate::domain::kinds::workload::types::{Known, Type};
use crate::domain::series::{BUCKET, MetricId};
use crate::domain::tags::Tags;
use crate::domain::time::Span;

const AGE: Span = Span::days(30);

impl Object {
    /// A month old and switched on. Its uid is its kind and name.
    pub fn sample(kind: &str, namespace: &str, name: &str, tags: Tags) -> Self {
        let known = Known::named(kind);
        let unknown = || Type { api_version: "example.com/v1".to_owned(), kind: kind.to_owned() };
        let of_type = known.and_then(|known| known.types().next()).unwrap_or_else(unknown);
        Self {
            address: Address { of_type, namespace: namespace.to_owned(), name: name.to_owned() },
            uid: format!("{kind}/{name}"),
            resource_version: "1".to_owned(),
            generation: 1,
            created_at: NOW - AGE,
            is_being_deleted: false,
            tags,
            owner: None,
            is_controlled: false,
            is_applied_by_argo: false,
            setting: known.and_then(|known| known.switch).map(|field| match field {
                Field::Replicas => Setting::Replicas(1),
                Field::Suspend => Setting::Suspend(Some(false)),
                Field::RunPolicy => Setting::RunPolicy(None),
                field => Setting::Annotation(field, None),
            }),
            is_rolling_out: false,
            deletes_claims: (false, false),
            scales: None,
        }
    }

    pub fn under(self, owner: &Self) -> Self {
        Self { owner: Some((owner.address.clone(), owner.uid.clone())), is_controlled: true, ..self }
    }
}

impl Listing {
    pub fn add_node(&mut self, name: &str, instance_type: &str, gpus: u32, tags: Tags) {
        let labels = Tags::from_iter([("node.kubernetes.io/instance-type", instance_type)]).joined(&tags);
        let node = ListedNode {
            name: name.to_owned(),
            created_at: NOW - AGE,
            tags: labels,
            provider_id: String::new(),
            addresses: Vec::new(),
            allocatable: [("nvidia.com/gpu", f64::from(gpus))].into_iter().collect(),
            vcpus: None,
        };
        self.nodes.insert(name.to_owned(), node);
    }

    /// Running since it was made.
    pub fn add_pod(&mut self, object: Object, node: &str, gpus: u32) -> &mut ListedPod {
        let pod = ListedPod {
            node: Some(node.to_owned()),
            state: PodState::Running,
            started_at: object.created_at,
            requests: [("nvidia.com/gpu", f64::from(gpus))].into_iter().collect(),
            empty_dirs: Vec::new(),
            ephemeral_volumes: Vec::new(),
            object,
        };
        self.pods.entry(pod.object.uid.clone()).or_insert(pod)
    }

    /// An owner with one pod, `NAME-0`.
    pub fn add_workload(&mut self, owner: Object, node: &str, gpus: u32) -> &mut ListedPod {
        let Address { namespace, name, .. } = &owner.address;
        let pod = Object::sample("Pod", namespace, &format!("{name}-0"), Tags::default()).under(&owner);
        self.owners.insert(owner.uid.clone(), owner);
        self.add_pod(pod, node, gpus)
    }
}

impl Cluster {
    /// `percent` is the use of each GPU of the pod with that name. Every pod's host is quiet.
    pub fn using(mut self, history: Span, percent: impl Fn(&str, Span) -> f64) -> Self {
        for pod in self.workloads.known_mut().into_iter().flatten().flat_map(|workload| &mut workload.pods) {
            let metric = |source, signal, device, value: &dyn Fn(Span) -> f64| {
                let values = series(history, BUCKET, |ago| Some(value(ago)));
                let samples = Fetched::Known(values.map(|_| Some(10.0)));
                Metric {
                    samples,
                    values: Fetched::Known(values),
                    ..Metric::new(MetricId::default(), source, signal, device)
                }
            };
            let of_gpu = |gpu: u32| {
                metric(Source::DcgmExporter, Signal::Utilization, Some(gpu.to_string()), &|ago| {
                    percent(pod.name(), ago)
                })
            };
            let quiet = [(Signal::CpuPercent, 0.1), (Signal::NetworkInBytes, 5e4), (Signal::NetworkOutBytes, 5e4)];
            let of_host = quiet.map(|(signal, value)| metric(Source::Cadvisor, signal, None, &|_| value));
            pod.machine.metrics = Fetched::Known((0..pod.requested).map(of_gpu).chain(of_host).collect());
        }
        self
    }
}
