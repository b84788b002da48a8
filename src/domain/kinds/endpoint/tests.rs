use serde_json::json;

use super::data::{Endpoint, EndpointSignal, Scaling};
use super::raw::ScalingRequest;
use crate::domain::fetched::Fetched;
use crate::domain::finding::{Finding, HoldCode, Verdict};
use crate::domain::fixtures::Scene;
use crate::domain::time::Span;

fn idle() -> Endpoint {
    Endpoint::idle("e", "ml.g5.12xlarge", 2)
}

fn judged(endpoint: Endpoint) -> Finding {
    let mut scene = Scene::new("{name: r, resource: endpoint, when: idle, action: delete}");
    scene.estate.endpoints = Fetched::Known(vec![endpoint]);
    scene.first()
}

#[test]
fn its_cost_counts_every_instance_and_its_use_is_divided_by_its_gpus() {
    let finding = judged(idle().reading(EndpointSignal::Gpu, |_| Some(4.0)));
    assert_eq!((finding.verdict, finding.monthly_saving_usd), (Verdict::Flagged, Some(10_351.4)));
    assert_eq!(finding.evidence.value()["peak_gpu_percent"], 1.0);
}

#[test]
fn one_request_anywhere_in_the_window_is_work() {
    let verdict = |hours| {
        judged(idle().reading(EndpointSignal::Requests, |ago| (ago == Span::hours(hours)).then_some(1.0))).verdict
    };
    assert_eq!([verdict(0), verdict(191), verdict(192)], [Verdict::Clear, Verdict::Clear, Verdict::Flagged]);
}

#[test]
fn no_traffic_means_nothing_without_host_metrics() {
    let host = [EndpointSignal::Cpu, EndpointSignal::Memory, EndpointSignal::Gpu, EndpointSignal::GpuMemory];
    assert_eq!(
        judged(host.into_iter().fold(idle(), |endpoint, signal| endpoint.reading(signal, |_| None))).verdict,
        Verdict::Unknown
    );
}

#[test]
fn any_series_that_failed_makes_it_unknown_but_the_mean_that_only_reports_use() {
    for position in 0..idle().metrics.len() {
        let mut endpoint = idle();
        endpoint.metrics[position].values = Fetched::Failed("InternalError".to_owned());
        let is_mean = endpoint.metrics[position].signal == EndpointSignal::GpuMean;
        assert_eq!(judged(endpoint).verdict, if is_mean { Verdict::Flagged } else { Verdict::Unknown });
    }
}

#[test]
fn what_undo_could_not_put_back_holds_it() {
    let step_scaling =
        Scaling { policies: vec![ScalingRequest(json!({ "PolicyType": "StepScaling" }))], ..Scaling::default() };
    assert_eq!(judged(Endpoint { scaling: Fetched::Known(step_scaling), ..idle() }).holds, [HoldCode::CannotRebuild]);
    assert_eq!(
        judged(Endpoint { missing_models: Fetched::Known(vec!["m".to_owned()]), ..idle() }).holds,
        [HoldCode::CannotRebuild]
    );
    assert_eq!(
        judged(Endpoint { tags: Fetched::Failed("timed out".to_owned()), ..idle() }).holds,
        [HoldCode::Unreadable]
    );
    assert_eq!(judged(idle().hosting("part")).holds, [HoldCode::InferenceComponents]);
}

#[test]
fn rules_that_select_by_hosting_each_take_only_their_own() {
    let rule = |name, hosting, action| {
        format!("{{name: {name}, resource: endpoint, select: {{hosting: {hosting}}}, when: idle, action: {action}}}")
    };
    let rules = [rule("zero", "[asynchronous, components]", "scale-to-zero"), rule("plain", "real-time", "delete")];
    let mut hosting = idle().hosting("c");
    hosting.detail.known_mut().unwrap().variants[0].models.clear();
    for (endpoint, taken_by) in [(idle(), "plain"), (idle().asynchronous(), "zero"), (hosting, "zero")] {
        let mut scene = Scene::new(&rules.join(","));
        scene.estate.endpoints = Fetched::Known(vec![endpoint]);
        assert_eq!(Vec::from_iter(scene.findings().into_iter().map(|finding| finding.rule)), [taken_by]);
    }
}
