//! A message's first line, which is all that a notification shows.

use std::collections::BTreeMap;

use super::messages::is_standing;
use crate::domain::finding::Finding;
use crate::domain::format::{count, printable, shorten};
use crate::domain::kinds::instance::stop;
use crate::domain::notice::{News, Notice};
use crate::domain::policy::Condition;
use crate::domain::progress::Conclusion;

/// More would not fit in a header.
const MOST_PARTS: usize = 3;

pub fn of(notices: &[Notice]) -> String {
    let all = |is: fn(&News) -> bool| notices.iter().all(|notice| is(&notice.news));
    let resources = count(distinct(notices.iter()).len(), "resource");
    let will = if notices.iter().all(|notice| notice.finding.will_or_may() == "will") { "will" } else { "may" };
    if notices.iter().all(is_standing) {
        format!("gpusweep {will} stop {resources} when idle outside working hours")
    } else if all(|news| matches!(news, News::Warning { .. })) {
        format!("gpusweep {will} reclaim {resources} unless you say no")
    } else if notices.iter().all(|notice| notice.finding.when == Condition::Billing) {
        format!("gpusweep found {resources} that only you can shrink")
    } else if all(|news| matches!(news, News::Flagged)) {
        let doubt = if notices.iter().any(|notice| notice.finding.is_likely_idle()) { "likely " } else { "" };
        format!("gpusweep found {resources} paid for and {doubt}not used")
    } else if all(|news| matches!(news, News::Woken(ending) if ending.conclusion != Conclusion::Done)) {
        format!("gpusweep could not start {resources} for working hours")
    } else {
        let mut by_deed: BTreeMap<String, Vec<&Notice>> = BTreeMap::new();
        notices.iter().for_each(|notice| by_deed.entry(deed(notice)).or_default().push(notice));
        let parts =
            by_deed.iter().take(MOST_PARTS).map(|(deed, own)| format!("{deed} {}", things(own, by_deed.len() == 1)));
        let more = if by_deed.len() > MOST_PARTS { ", and more" } else { "" };
        format!("gpusweep {}{more}", Vec::from_iter(parts).join(", and "))
    }
}

/// As in "gpusweep stopped".
fn deed(Notice { news, finding, .. }: &Notice) -> String {
    let verb = finding.action.to_string().replace('-', " ");
    match news {
        News::Warning { .. } => format!("{} {verb}", finding.will_or_may()),
        News::Flagged => "found waste in".to_owned(),
        News::Advice(_) => "suggests a look at".to_owned(),
        News::Underway(_) => "is resizing".to_owned(),
        News::GaveWay(_) => "has given way on".to_owned(),
        News::Withdrawn(_) => "has withdrawn its warning on".to_owned(),
        News::PutOff => format!("has put off the {} of", finding.action),
        News::Ended(ending) => match ending.conclusion {
            Conclusion::Done if ending.note == stop::IS_BACK => "stopped, and someone restarted,".to_owned(),
            Conclusion::Done => finding.action.participle().to_owned(),
            Conclusion::Failed => format!("failed to {verb}"),
            Conclusion::Abandoned => format!("called off the {} of", finding.action),
        },
        News::Undone(ending) if ending.conclusion == Conclusion::Done => "brought back".to_owned(),
        News::Undone(_) => "could not bring back".to_owned(),
        News::Woken(ending) if ending.conclusion == Conclusion::Done => "has started".to_owned(),
        News::Woken(_) => "could not start".to_owned(),
    }
}

/// "the volume data", or "3 instances".
fn things(notices: &[&Notice], has_room: bool) -> String {
    let findings = distinct(notices.iter().copied());
    match findings.as_slice() {
        [only] if only.run.is_some() => format!("{} of one run", count(notices.len(), "checkpoint")),
        [only] if has_room => format!("the {} {}", only.resource, shorten(&printable(&only.label()), 90)),
        [first, ..] if first.run.is_none() && findings.iter().all(|other| other.resource == first.resource) => {
            count(findings.len(), &first.resource.to_string())
        }
        _ => count(findings.len(), "resource"),
    }
}

/// Two rules can each have news of one resource, and a run's checkpoints count as one.
fn distinct<'a>(notices: impl Iterator<Item = &'a Notice>) -> Vec<&'a Finding> {
    let keyed =
        notices.map(|Notice { finding, .. }| ((&finding.account, &finding.region, finding.counts_as()), finding));
    BTreeMap::from_iter(keyed).into_values().collect()
}
