use super::accelerators::Accelerators;
use super::data::{Cluster, PodState};
use super::devices::{Device, Devices};
use super::objects::{Listing, Object};
use super::operation::Held;
use super::switch::Setting;
use super::{id, saving};
use crate::domain::fetched::Fetched;
use crate::domain::finding::{Finding, HoldCode, Outcome, Verdict};
use crate::domain::fixtures::{STOP_AT_ONCE, Scene};
use crate::domain::kind::Kind;
use crate::domain::kinds::group::data::Group;
use crate::domain::kinds::instance::data::{Instance, Metric};
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::domain::kinds::saving::{OpenSaving, Standing, StateAfterAction};
use crate::domain::series::MetricId;
use crate::domain::tags::{KEEP, Tags};
use crate::domain::target::Target;
use crate::domain::time::Span;
use crate::sample::NOW;

fn object(kind: &str, name: &str) -> Object {
    Object::sample(kind, "lab", name, Tags::default())
}

fn tagged(kind: &str, name: &str, key: &str, value: &str) -> Object {
    Object { tags: Tags::from_iter([(key, value)]), ..object(kind, name) }
}

/// One node of four GPUs.
fn listing() -> Listing {
    let mut listing = Listing::default();
    listing.add_node("a", "g5.12xlarge", 4, Tags::default());
    listing
}

/// Only the pods whose names start with `busy` use their GPUs.
fn findings(listing: &Listing) -> Vec<Finding> {
    let mut scene = Scene::new("{name: r, resource: workload, when: idle, action: suspend}");
    let cluster =
        listing.assemble("ml").using(Span::hours(8), |pod, _| if pod.starts_with("busy") { 80.0 } else { 0.0 });
    scene.estate.clusters = Fetched::Known(vec![cluster]);
    scene.findings()
}

fn finding(listing: &Listing, end_of_id: &str) -> Finding {
    findings(listing).into_iter().find(|finding| finding.id.ends_with(end_of_id)).unwrap()
}

#[test]
fn a_nodes_cost_is_shared_out_whole_among_its_pods_and_what_none_requests() {
    let mut listing = listing();
    listing.add_workload(object("Deployment", "one"), "a", 1);
    listing.add_workload(object("Job", "busy"), "a", 2);
    let costs = Vec::from_iter(findings(&listing).into_iter().map(|it| (it.id, it.monthly_cost_usd.unwrap())));
    let ids = ["ml/lab/deployment/one", "ml/lab/job/busy", "ml/-/node/a"].map(str::to_owned);
    assert_eq!(costs, Vec::from_iter(ids.into_iter().zip([1035.14, 2070.28, 1035.14])));
}

#[test]
fn a_node_with_no_managers_tag_is_held_alone_and_in_a_group() {
    const ID: &str = "i-0123456789abcdef0";
    let mut listing = listing();
    listing.nodes.get_mut("a").unwrap().provider_id = format!("aws:///us-east-1a/{ID}");
    let holds = |mut scene: Scene| {
        scene.estate.clusters = Fetched::Known(vec![listing.assemble("ml")]);
        scene.first().holds
    };
    for (id, expected) in [(ID, vec![HoldCode::Managed]), ("i-2", vec![])] {
        let instance = Instance::idle(id, "p3.2xlarge");
        let mut in_a_group = Scene::new("{name: g, resource: group, when: idle, for: 6h, action: scale-down}");
        in_a_group.estate.groups = Fetched::Known(vec![Group::of("nodes", vec![instance.clone()])]);
        assert_eq!(holds(Scene::new(STOP_AT_ONCE).with([instance])), expected, "{id} alone");
        assert_eq!(holds(in_a_group), expected, "{id} in a group");
    }
}

#[test]
fn a_share_counts_migs_slices_by_their_size_and_each_of_neurons_names_alone() {
    let share = |pod: &[(&str, f64)], node: &[(&str, f64)]| {
        Accelerators::from_iter(pod.iter().copied()).share_of(&Accelerators::from_iter(node.iter().copied()))
    };
    let mixed =
        [("nvidia.com/gpu", 1.0), ("nvidia.com/mig-3g.20gb", 1.0), ("nvidia.com/mig-1g.5gb", 4.0), ("cpu", 96.0)];
    assert!((share(&[("nvidia.com/mig-3g.20gb", 1.0)], &mixed).unwrap() - 3.0 / 14.0).abs() < 1e-9);
    let neuron = [("aws.amazon.com/neuron", 6.0), ("aws.amazon.com/neuroncore", 12.0)];
    assert_eq!(share(&[("aws.amazon.com/neuroncore", 3.0)], &neuron), Some(0.25));
    assert_eq!(share(&[("nvidia.com/gpu", 1.0)], &neuron), None);
}

#[test]
fn a_leader_worker_sets_workers_are_followed_through_their_leaders_pod() {
    let (mut listing, set) = (listing(), object("LeaderWorkerSet", "serve"));
    let leaders = object("StatefulSet", "leaders").under(&set);
    listing.owners.insert(set.uid.clone(), set);
    let leader = listing.add_workload(leaders, "a", 1).object.clone();
    listing.add_workload(object("StatefulSet", "busy").under(&leader), "a", 3);
    let all = Vec::from_iter(findings(&listing).into_iter().map(|it| (it.id, it.verdict)));
    assert_eq!(all, [("ml/lab/leaderworkerset/serve".to_owned(), Verdict::Clear)]);
}

#[test]
fn owners_that_refer_to_each_other_end_as_one_with_no_switch() {
    let (mut listing, first, second) = (listing(), object("Job", "first"), object("Job", "second"));
    listing.owners.insert(second.uid.clone(), second.clone().under(&first));
    listing.add_workload(first.under(&second), "a", 4);
    assert_eq!(findings(&listing)[0].holds, [HoldCode::NoSwitch]);
}

#[test]
fn a_keep_anywhere_under_or_around_it_holds_but_not_a_replica_sets_old_copy() {
    let holds = |of_set: Tags, of_pod: Tags, of_namespace: Tags| {
        let (mut listing, top) = (listing(), tagged("Deployment", "web", KEEP, "false"));
        listing
            .add_workload(Object { tags: of_set, ..object("ReplicaSet", "web-1").under(&top) }, "a", 4)
            .object
            .tags = of_pod;
        listing.owners.insert(top.uid.clone(), top);
        listing.namespaces.insert("lab".to_owned(), of_namespace);
        finding(&listing, "/web").guards.into_iter().map(|hold| hold.detail).collect::<Vec<_>>()
    };
    let (keep, none) = (|| Tags::from_iter([(KEEP, "true")]), Tags::default);
    assert_eq!(holds(none(), keep(), none()), ["on its pod web-1-0, it is tagged gpusweep/keep"]);
    assert_eq!(holds(none(), none(), keep()), ["on its namespace, it is tagged gpusweep/keep"]);
    assert_eq!(holds(keep(), none(), none()), [""; 0]);
}

#[test]
fn a_namespaces_label_stands_in_only_for_one_that_the_workload_lacks() {
    let mut listing = listing();
    listing.add_workload(tagged("Job", "train", "Team", "own"), "a", 4);
    listing.namespaces.insert("lab".to_owned(), Tags::from_iter([("team", "other"), ("owner", "lab@example.com")]));
    let cluster = listing.assemble("ml");
    let tags = &cluster.workloads()[0].tags;
    assert_eq!((Vec::from_iter(tags.values("team")), tags.exact("owner")), (vec!["own"], Some("lab@example.com")));
}

#[test]
fn a_pod_without_gpus_that_is_new_or_pending_holds_it() {
    for (state, age, holds) in [
        (PodState::Running, 7, vec![]),
        (PodState::Running, 1, vec![HoldCode::Rollout]),
        (PodState::Pending, 7, vec![HoldCode::Rollout]),
    ] {
        let (mut listing, cluster) = (listing(), object("RayCluster", "ray"));
        let head = listing.add_pod(object("Pod", "head").under(&cluster), "a", 0);
        (head.state, head.started_at) = (state, NOW - Span::hours(age));
        listing.add_workload(cluster, "a", 4);
        assert_eq!(finding(&listing, "/ray").holds, holds);
    }
}

#[test]
fn a_busy_workload_in_its_pod_group_holds_it() {
    let mut listing = listing();
    for (name, group) in [("busy", "gang"), ("waiting", "gang"), ("alone", "other")] {
        listing.add_workload(object("Job", name), "a", 1).object.tags =
            Tags::from_iter([("scheduling.k8s.io/group-name", group)]);
    }
    assert_eq!(
        [finding(&listing, "/waiting").holds, finding(&listing, "/alone").holds],
        [vec![HoldCode::BusyPeer], vec![]]
    );
}

#[test]
fn helms_instance_label_holds_only_if_an_application_of_that_name_heals_itself() {
    for (application, outcome) in
        [(None, Outcome::Planned), (Some(false), Outcome::Planned), (Some(true), Outcome::Held)]
    {
        let mut listing = listing();
        listing.add_workload(tagged("Deployment", "web", "app.kubernetes.io/instance", "shop"), "a", 4);
        listing.applications.extend(application.map(|heals| ("shop".to_owned(), heals)));
        assert_eq!(finding(&listing, "/web").outcome, outcome);
    }
}

#[test]
fn a_pod_whose_cards_are_not_all_named_needs_every_card_of_its_node() {
    let mut listing = listing();
    listing.add_workload(object("Job", "train"), "a", 2);
    let device = |node: &str, number: &str, is_its: bool| Device {
        node: Some(node.to_owned()),
        pods: is_its.then(|| (("lab".to_owned(), "train-0".to_owned()), 1)).into_iter().collect(),
        metrics: vec![Metric::new(
            MetricId::default(),
            Source::DcgmExporter,
            Signal::Utilization,
            Some(number.to_owned()),
        )],
    };
    let assigned = |devices: &[Device]| {
        let Cluster { mut workloads, nodes, .. } = listing.assemble("ml");
        let pod = &mut workloads.known_mut().unwrap()[0].pods[0];
        Devices::new(devices, &nodes).assign("lab", pod);
        (pod.machine.metrics.known().unwrap().len(), pod.machine.spec.known().unwrap().accelerators)
    };
    assert_eq!(assigned(&[device("a", "0", true), device("a", "1", true), device("a", "2", false)]), (2, 2));
    assert_eq!(assigned(&[device("a", "0", true), device("b", "1", true), device("a", "2", false)]), (2, 4));
}

#[test]
fn an_id_is_put_in_lower_case_only_if_it_is_surely_a_workloads() {
    let read = ["ML/lab/Deployment/web", "ml/lab/rollout/web", "Team/A/Gpu/Group", "ml/lab/job/..", "ml/lab/job"]
        .map(id::read);
    assert_eq!(
        read,
        [Some("ml/lab/deployment/web".to_owned()), Some("ml/lab/rollout/web".to_owned()), None, None, None]
    );
}

#[test]
fn another_groups_job_is_not_the_built_in_one() {
    let mut job = object("Job", "train");
    job.address.of_type.api_version = "batch.volcano.sh/v1alpha1".to_owned();
    assert_eq!(id::of("ml", &job.address), "ml/lab/job.batch.volcano.sh/train");
    assert!(job.address.of_type.known().is_none());
}

#[test]
fn what_a_pod_has_made_or_no_controller_owns_is_never_paused_through_its_top_owner() {
    let runner = object("Deployment", "runner");
    let (mut launched, mut adopted) = (listing(), listing());
    let launcher = launched.add_workload(runner.clone(), "a", 0).object.clone();
    launched.add_pod(object("Pod", "child").under(&launcher), "a", 1);
    adopted.add_workload(runner, "a", 1).object.is_controlled = false;
    for listing in [launched, adopted] {
        assert_eq!(finding(&listing, "runner").holds, [HoldCode::NoSwitch]);
    }
}

fn scaled_by(scaler: Object) -> Listing {
    let mut listing = listing();
    listing.add_workload(object("Deployment", "serve"), "a", 1);
    listing.scaled_objects.push(Object { scales: Some(("Deployment".to_owned(), "serve".to_owned())), ..scaler });
    listing
}

#[test]
fn a_scaled_object_is_the_switch_unless_it_is_paused_and_a_keep_on_it_holds() {
    let switch = |paused| {
        let cluster = scaled_by(tagged("ScaledObject", "s", "autoscaling.keda.sh/paused", paused)).assemble("ml");
        cluster.workloads()[0].switch.clone().unwrap().address.of_type.kind
    };
    assert_eq!([switch("false"), switch("true")], ["ScaledObject", "Deployment"]);
    assert_eq!(finding(&scaled_by(tagged("ScaledObject", "s", KEEP, "true")), "serve").holds, [HoldCode::Protected]);
}

#[test]
fn a_switch_that_its_controller_ignores_does_not_hide_the_idle_gpu() {
    let (mut listing, job) = (listing(), object("Job", "stuck"));
    listing.add_workload(Object { setting: Some(Setting::Suspend(Some(true))), ..job }, "a", 1);
    let finding = finding(&listing, "stuck");
    assert_eq!((finding.verdict, finding.holds), (Verdict::Flagged, vec![HoldCode::Managed]));
}

#[test]
fn a_node_that_another_pod_has_taken_is_no_longer_a_suspensions_to_save() {
    let (mut listing, job) =
        (listing(), Object { setting: Some(Setting::Suspend(Some(true))), ..object("Job", "old") });
    let held = |nodes: &[&str]| {
        let nodes = nodes.iter().map(|node| ((*node).to_owned(), 1.0)).collect();
        StateAfterAction::Suspended(Held { uid: job.uid.clone(), nodes })
    };
    let target = Target::new(Kind::Workload, "ml/lab/job/old");
    listing.wanted.insert(target.id.clone());
    listing.owners.insert(job.uid.clone(), job.clone());
    listing.add_workload(object("Deployment", "new"), "a", 1).started_at = NOW - Span::hours(1);
    let mut scene = Scene::new("{name: r, resource: workload, when: idle}");
    scene.estate.clusters = Fetched::Known(vec![listing.assemble("ml")]);
    let standing = |confirmed_at| {
        let saving = OpenSaving::new(String::new(), target.clone(), held(&["a"]), confirmed_at);
        saving::live(&scene.estate).standing(&saving, NOW)
    };
    assert!(matches!(standing(NOW - Span::hours(2)), Standing::Narrowed(left) if left == held(&[])));
    assert!(matches!(standing(NOW - Span::minutes(15)), Standing::Stands));
}
