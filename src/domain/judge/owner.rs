//! The guards that every kind shares: what its owner and the policy have asked for.

use super::{Facts, Subject};
use crate::domain::finding::{Hold, HoldCode};
use crate::domain::policy::{Action, Rule};
use crate::domain::tags::{SNOOZE_UNTIL, TimeTag};
use crate::domain::time::{DAY, WEEK};

/// Protection and snoozes. They bind every action, tags and notices included.
pub fn wishes(facts: Facts<'_>, subject: &Subject<'_>) -> Vec<Hold> {
    let tags = match subject.tags {
        Ok(tags) => tags,
        Err(why) => return vec![Hold::unreadable("its tags", why)],
    };
    let mut holds = Vec::new();
    if let Some(key) = tags.keep() {
        holds.push(Hold::new(HoldCode::Protected, format!("it is tagged {key}"), "its owner can remove that tag"));
    }
    if let Some((key, value)) = facts.policy.protect.any(tags) {
        holds.push(Hold::new(
            HoldCode::Protected,
            format!("the policy protects {key}={value}"),
            "change the tag, or protect.tags in the policy",
        ));
    }
    holds.extend(tags.snoozes().filter_map(|snooze| match snooze {
        TimeTag::At(until) if until <= facts.now => None,
        TimeTag::At(until) => Some(Hold::new(
            HoldCode::Snoozed,
            format!("it is snoozed until {}", until.friendly()),
            format!("wait, or remove {SNOOZE_UNTIL}"),
        )),
        TimeTag::Unreadable(text) => Some(Hold::new(
            HoldCode::Snoozed,
            format!("its {SNOOZE_UNTIL} tag says `{text}`, which is not a time"),
            "write it like 2026-03-01 or 2026-03-01T18:00:00Z, or remove it",
        )),
    }));
    holds
}

/// An owner who takes a resource back has shown that they want it, and is left alone for a day.
pub fn peace(facts: Facts<'_>, subject: &Subject<'_>) -> Option<Hold> {
    let until = facts.ledger.taken_back_at(&subject.target, subject.since)? + DAY;
    (facts.now < until).then(|| {
        let lever = format!("none needed: the hold ends at {}", until.friendly());
        Hold::new(HoldCode::RecentlyRestored, "it was brought back after gpusweep acted on it", lever)
    })
}

/// A downsize that failed interrupted its owner for nothing, and is not tried again for a week.
pub fn rest_after_failure(facts: Facts<'_>, subject: &Subject<'_>, rule: &Rule) -> Option<Hold> {
    let until = facts.ledger.entry(&subject.target)?.downsize_failed_at? + WEEK;
    let lever = || format!("none needed: the hold ends at {}", until.friendly());
    (rule.action == Action::Downsize && facts.now < until)
        .then(|| Hold::new(HoldCode::RecentlyFailed, "its last downsize failed", lever()))
}
