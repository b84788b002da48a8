use super::data::{Group, Lifecycle, TrafficMetric, TrafficSignal, TrafficSource};
use crate::domain::fetched::Fetched;
use crate::domain::finding::{AdviceCode, Finding, HoldCode, Verdict};
use crate::domain::fixtures::Scene;
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::data::Instance;
use crate::domain::series::{BUCKET, MetricId};
use crate::domain::tags::{HOURS, KEEP, LOCAL_DISK, Tags};
use crate::domain::time::Span;
use crate::sample::series;

const RULE: &str = "{name: g, resource: group, when: idle, for: 6h, action: scale-down}";

fn member(id: &str) -> Instance {
    Instance::idle(id, "g5.xlarge").tagged(LOCAL_DISK, "discard")
}

fn idle() -> Group {
    Group::of("workers", vec![member("i-1"), member("i-2")])
}

fn findings(rules: &str, group: Group) -> Vec<Finding> {
    let mut scene = Scene::new(rules).with([]);
    scene.estate.groups = Fetched::Known(vec![group]);
    scene.findings()
}

fn judged(group: Group) -> Finding {
    findings(RULE, group).remove(0)
}

fn behind_a_balancer(requests: impl Fn(Span) -> Option<f64>, healthy: impl Fn(Span) -> Option<f64>) -> Group {
    let metric =
        |signal, values| TrafficMetric { id: MetricId::new("n", "m", &[]), signal, values: Fetched::Known(values) };
    let metrics = vec![
        metric(TrafficSignal::Requests, series(Span::hours(8), BUCKET, requests)),
        metric(TrafficSignal::HealthyTargets, series(Span::hours(8), BUCKET, healthy)),
    ];
    Group { traffic_sources: vec![TrafficSource { id: "web".to_owned(), metrics: Fetched::Known(metrics) }], ..idle() }
}

#[test]
fn the_members_of_one_that_costs_too_little_for_its_rule_are_reported_as_instances() {
    for (least, expected) in [(100, &["workers"][..]), (5000, &["i-1", "i-2"])] {
        let dear = RULE.replace("when:", &format!("select: {{min_monthly_cost: {least}}}, when:"));
        let all = findings(&format!("{dear}, {{name: i, resource: instance, when: idle}}"), idle());
        assert_eq!(Vec::from_iter(all.iter().map(|it| it.id.as_str())), expected);
    }
}

#[test]
fn it_is_worth_its_members_and_they_are_not_counted_again() {
    let instances = "{name: i, resource: instance, when: idle}";
    let all = findings(&format!("{RULE}, {instances}"), idle());
    assert_eq!(
        Vec::from_iter(all.iter().map(|it| (it.resource, it.monthly_saving_usd))),
        [(Kind::Group, Some(1468.76))]
    );
    assert!(all[0].holds.is_empty());
    assert_eq!(findings(instances, idle()).len(), 2, "without a rule for groups, a capture still shows them");
}

#[test]
fn one_member_at_work_keeps_it_and_the_others_are_advice() {
    let busy = member("i-3").gpu(0, |_| Some(80.0));
    let finding = judged(Group::of("workers", vec![member("i-1"), member("i-2"), busy]));
    let advice = &finding.advice[0];
    assert_eq!((finding.verdict, advice.code), (Verdict::Clear, AdviceCode::LowerMinimum));
    assert_eq!((advice.monthly_saving_usd, &advice.evidence["needed"]), (Some(1468.76), &1.into()));
}

#[test]
fn silence_is_no_requests_only_while_the_balancer_reports() {
    let verdict =
        |requests: fn(Span) -> Option<f64>, healthy| judged(behind_a_balancer(requests, move |_| healthy)).verdict;
    assert_eq!(verdict(|_| None, Some(2.0)), Verdict::Flagged);
    assert_eq!(verdict(|_| None, None), Verdict::Unknown);
    assert_eq!(verdict(|ago| (ago == Span::hours(5)).then_some(1.0), None), Verdict::Clear);
}

#[test]
fn a_members_own_guards_hold_it() {
    let holds = |other: Instance| judged(Group::of("workers", vec![member("i-1"), other])).holds;
    assert_eq!(holds(member("i-2").tagged(KEEP, "true")), [HoldCode::Protected]);
    assert_eq!(holds(Instance::idle("i-2", "g5.xlarge")), [HoldCode::LocalDisk]);
}

#[test]
fn a_group_that_is_scaling_is_not_judged() {
    let mut launching = idle();
    launching.members[1].lifecycle = Lifecycle::Pending;
    assert_eq!([judged(launching).verdict, judged(Group { desired: 3, ..idle() }).verdict], [Verdict::Clear; 2]);
}

#[test]
fn a_controllers_setting_is_named_and_its_tags_stay_one_word() {
    let tags = Tags::from_iter([("eks:cluster-name", "ml"), ("eks:nodegroup-name", "a; rm x")]);
    let finding = judged(Group { tags, ..idle() });
    assert_eq!(finding.holds, [HoldCode::Managed]);
    assert!(
        finding.guards[0].lever.contains("--cluster-name ml --nodegroup-name 'a; rm x' --scaling-config minSize=0")
    );
}

#[test]
fn a_member_that_someone_keeps_is_not_called_spare() {
    let members = vec![member("i-1"), member("i-2").tagged(KEEP, "true"), member("i-3").gpu(0, |_| Some(80.0))];
    let advice = judged(Group::of("workers", members)).advice.remove(0);
    assert_eq!(advice.evidence["idle_members"], serde_json::json!(["i-1"]));
    assert!(!advice.text.contains("--desired-capacity"), "the group could choose the busy one");
}

#[test]
fn a_disk_is_kept_if_either_the_group_or_the_member_asks() {
    for (of_group, of_member) in [("discard", "keep"), ("keep", "discard")] {
        let mut members = vec![Instance::idle("i-1", "g5.xlarge").tagged(LOCAL_DISK, of_member)];
        let mut group =
            Group { tags: Tags::from_iter([(LOCAL_DISK, of_group)]), ..Group::of("workers", members.clone()) };
        group.take_instances(&mut members);
        assert_eq!(judged(group).holds, [HoldCode::LocalDisk], "{of_group} on the group");
    }
}

#[test]
fn a_member_with_hours_of_its_own_holds_it_at_night() {
    let holds = |own: &str| {
        let tags = Tags::from_iter([(HOURS, "Mon-Fri 13-18")]);
        let group = Group { tags, ..Group::of("workers", vec![member("i-1").tagged(HOURS, own)]) };
        let finding = findings("{name: g, resource: group, when: off-hours, action: scale-down}", group).remove(0);
        (finding.verdict, finding.holds.contains(&HoldCode::Protected))
    };
    assert_eq!([holds("always"), holds("Mon-Fri 13-18")], [(Verdict::Flagged, true), (Verdict::Flagged, false)]);
}

#[test]
fn no_change_is_suggested_while_a_worker_has_a_job() {
    let mut group = Group { tags: Tags::from_iter([("ManagedBy", "terraform")]), ..idle() };
    assert!(judged(group.clone()).change_for_its_owner().is_some_and(|hold| hold.lever.contains("terminated")));
    group.members[0].is_protected_from_scale_in = true;
    assert_eq!(judged(group).change_for_its_owner(), None);
}
