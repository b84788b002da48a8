//! While a group's minimum is below its members, an alarm could scale it in and rebalancing could replace one.
//! Both terminate instances, so both are suspended for that time. What the owner has suspended is left alone.

use super::data::Group;
use super::operation::{Call, Next, Situation};
use crate::domain::progress::Journal;

const BOTH: [&str; 2] = ["AlarmNotification", "AZRebalance"];

/// An operation that has to wait for capacity suspends and resumes them more than once.
fn round(journal: &Journal) -> usize {
    (0..).find(|round| journal.accepted_at(&resume_step(*round)).is_none()).unwrap_or(0)
}

fn resume_step(round: usize) -> String {
    format!("resume-processes-{round}")
}

/// The step's name is the record of which were ours to suspend.
fn suspend_step(round: usize, processes: &[&str]) -> String {
    format!("suspend-{}-{round}", processes.join("-"))
}

fn tried(journal: &Journal) -> Option<(String, &'static [&'static str])> {
    tried_in(round(journal), journal)
}

fn tried_in(round: usize, journal: &Journal) -> Option<(String, &'static [&'static str])> {
    let sets = [&BOTH[..], &BOTH[..1], &BOTH[1..]].into_iter();
    sets.map(|set| (suspend_step(round, set), set)).find(|(step, _)| journal.has(step))
}

/// The next step and call towards having them suspended. `None` once they are.
pub fn suspend(group: &Group, Situation { journal, now, .. }: Situation<'_>) -> Option<(String, Call)> {
    let round = round(journal);
    // A read may still show as suspended those that we have just resumed.
    let last_round = round.checked_sub(1).filter(|last| journal.is_settling(&resume_step(*last), now));
    let processes = match tried(journal).or_else(|| tried_in(last_round?, journal)) {
        Some((_, set)) => set.to_vec(),
        None => Vec::from_iter(BOTH.into_iter().filter(|process| !group.suspended.contains(*process))),
    };
    let (step, group) = (suspend_step(round, &processes), group.name.clone());
    let processes = Vec::from_iter(processes.into_iter().map(str::to_owned));
    // A resumption that got no answer may have taken effect. It is finished, and a new round suspends them again.
    if journal.may_have_happened(&resume_step(round)) {
        return Some((resume_step(round), Call::Resume { group, processes }));
    }
    (!processes.is_empty() && journal.accepted_at(&step).is_none())
        .then_some((step, Call::Suspend { group, processes }))
}

/// Why AWS would not suspend them, if it would not.
pub fn refusal(journal: &Journal) -> Option<&str> {
    Some(&journal.refusal(&tried(journal)?.0)?.message)
}

/// `None` once none is suspended by our doing. A refusal is tried again by each later run.
pub fn resume(situation @ Situation { id, journal, .. }: Situation<'_>) -> Option<Next> {
    let (_, processes) = tried(journal).filter(|(step, _)| journal.may_have_happened(step))?;
    let step = resume_step(round(journal));
    Some(match situation.refused_in_this_run(&step) {
        Some(fault) => Next::Stuck(format!("its processes {} are still suspended: {fault}", processes.join(" and "))),
        None => {
            let processes = processes.iter().copied().map(str::to_owned).collect();
            Next::Restore(step, Call::Resume { group: id.to_owned(), processes })
        }
    })
}

pub fn are_ours_to_resume(journal: &Journal) -> bool {
    tried(journal).is_some_and(|(step, _)| journal.may_have_happened(&step))
}
