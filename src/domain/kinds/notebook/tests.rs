use super::data::Notebook;
use crate::domain::fetched::Fetched;
use crate::domain::finding::{Finding, HoldCode, Verdict};
use crate::domain::fixtures::Scene;
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::kinds::other::data::{OtherSpend, SpendKind};
use crate::domain::tags::{LOCAL_DISK, STOP_AT, Tags};
use crate::domain::time::Span;

fn using(percent: f64) -> Notebook {
    Notebook::using(Span::hours(8), "lab", "ml.g5.xlarge", |_| percent)
}

fn judged(when: &str, notebook: Notebook) -> Finding {
    let mut scene = Scene::new(&format!("{{name: r, resource: notebook, when: {when}, action: stop}}"));
    scene.estate.notebooks = Fetched::Known(vec![notebook]);
    scene.first()
}

#[test]
fn it_is_judged_as_an_instance_is_and_its_warning_says_what_is_lost() {
    let finding = judged("idle", using(0.0));
    assert_eq!((finding.verdict, judged("idle", using(40.0)).verdict), (Verdict::Flagged, Verdict::Clear));
    assert!(finding.holds.is_empty() && finding.losses().contains("outside /home/ec2-user/SageMaker"));
}

#[test]
fn with_no_metrics_only_its_timer_flags_it() {
    let mut notebook = using(0.0);
    notebook.machine.metrics = Fetched::Known(Vec::new());
    notebook.tags = Fetched::Known(Tags::from_iter([(STOP_AT, "2026-03-01T00:00:00Z")]));
    let [idle, overdue] = ["idle", "overdue"].map(|when| judged(when, notebook.clone()));
    assert_eq!((idle.verdict, idle.unmonitored, overdue.verdict), (Verdict::Unknown, true, Verdict::Flagged));
}

#[test]
fn only_a_platform_that_no_longer_starts_holds_it() {
    let holds = |platform: &str| {
        judged("idle", Notebook { platform: Fetched::Known(Some(platform.into())), ..using(0.0) }).holds
    };
    assert_eq!([holds("notebook-al2-v3"), holds("notebook-al2023-v1")], [vec![HoldCode::CannotRebuild], vec![]]);
}

#[test]
fn a_disk_that_is_not_shown_to_be_empty_holds_it() {
    let mut notebook = using(0.0);
    notebook.machine = notebook.machine.without(Signal::LocalDiskUsedBytes);
    assert_eq!(judged("idle", notebook).holds, [HoldCode::LocalDisk]);
}

#[test]
fn a_timer_erases_no_disk_that_a_tag_keeps() {
    let tags = Fetched::Known(Tags::from_iter([(STOP_AT, "2026-03-01T00:00:00Z"), (LOCAL_DISK, "keep")]));
    assert_eq!(judged("overdue", Notebook { tags, ..using(0.0) }).holds, [HoldCode::LocalDisk]);
}

#[test]
fn one_that_costs_too_little_for_its_rule_is_listed_as_other_spend() {
    for (least, listed_by) in [(100, "dear"), (5000, "rest")] {
        let mut scene = Scene::new(&format!(
            "{{name: dear, resource: notebook, select: {{min_monthly_cost: {least}}}, when: idle}}, \
             {{name: rest, resource: other, when: billing}}"
        ));
        scene.estate.notebooks = Fetched::Known(vec![using(0.0)]);
        scene.estate.other = Fetched::Known(vec![OtherSpend {
            place: SpendKind::NotebookInstance,
            id: "lab".to_owned(),
            since: None,
            fleet: vec![("ml.g5.xlarge".to_owned(), 1)],
            tags: Tags::default(),
        }]);
        assert_eq!(Vec::from_iter(scene.findings().into_iter().map(|finding| finding.rule)), [listed_by]);
    }
}
