//! What the messages say about nightly stops, wakes, and starting a machine again.

use super::blocks::{code, moment, prose};
use super::messages::{Style, name, owners_command};
use crate::domain::finding::Finding;
use crate::domain::format::dollars;
use crate::domain::hours::ALWAYS;
use crate::domain::kinds::definition;
use crate::domain::off_hours::{MOST_UNUSED_WAKES, OffHours, WakePlan};
use crate::domain::policy::Action;
use crate::domain::progress::{Conclusion, Ending};
use crate::domain::region;
use crate::domain::tags::{HOURS, TIMEZONE, to_type};
use crate::domain::time::Time;

pub fn standing_notice(finding: &Finding, terms: &OffHours, due_at: Time, style: &Style) -> Vec<String> {
    let OffHours { timezone, hours, idle_for_seconds: idle_for, loses, stays_on_while, .. } = terms;
    let then = match terms.wake {
        WakePlan::Never => "It stays off until someone starts it",
        WakePlan::Owed | WakePlan::GivenUp => "It is started again before your hours begin",
    };
    let saving = terms.monthly_saving_usd.map(|saving| format!(" That saves up to {} a month.", dollars(saving)));
    let (will, stopped) = (finding.will_or_may(), finding.action.participle());
    let unless = match stays_on_while.as_slice() {
        [] => String::new(),
        holds => format!(" but stays on while {}. Otherwise it is {stopped}", prose(&holds.join(", or "))),
    };
    let by_hand = if style.has_buttons {
        let start =
            (finding.action != Action::Stop).then(|| format!("To start it early: {}\n", how_to_start(finding, style)));
        format!(
            "{}*Opt out* below ends this, as does a tag with {}.",
            start.unwrap_or_default(),
            to_type(&code(HOURS), &code(ALWAYS))
        )
    } else {
        format!(
            "To start it early: {}\nTo leave it on tonight: {}\nTo opt out: add a tag with {}.",
            how_to_start(finding, style),
            owners_command(finding, style, "snooze", " 1d"),
            to_type(&code(HOURS), &code(ALWAYS))
        )
    };
    vec![
        format!(
            ":crescent_moon: {} *{will} be {stopped} outside your hours*,{unless} whenever it has been idle for {idle_for}. {then}.{}",
            name(finding),
            saving.unwrap_or_default()
        ),
        format!(
            "This begins after {}, with no message for each night. A running job is left until it ends.",
            moment(due_at)
        ),
        format!(
            "Your hours are taken to be *{}* in {}. To correct that, tag it {} or {}, with a value written as these are.",
            prose(hours),
            code(timezone),
            code(HOURS),
            code(TIMEZONE)
        ),
        format!("A stop loses {}.", prose(&loses.join("; "))),
        by_hand,
    ]
}

pub fn stays_off(finding: &Finding, style: &Style) -> Vec<String> {
    vec![
        format!(
            ":zzz: {} *will stay off*: gpusweep started it for your hours {MOST_UNUSED_WAKES} times in a row, and it was not used.",
            name(finding)
        ),
        format!("Once you start it, it is started for you each working day again: {}", how_to_start(finding, style)),
    ]
}

pub fn wake(finding: &Finding, ending: &Ending, style: &Style) -> Vec<String> {
    if ending.conclusion == Conclusion::Done {
        return vec![format!(":sunrise: {} *is running again*.", name(finding))];
    }
    let hours =
        finding.off_hours.as_ref().map(|terms| format!(" for your hours, from {}", moment(terms.hours_begin_at)));
    vec![
        format!(
            ":rotating_light: {} *could not be started*{}: {}.",
            name(finding),
            hours.unwrap_or_default(),
            prose(&ending.note)
        ),
        format!("To try it yourself: {}", how_to_start(finding, style)),
    ]
}

/// The command and, for whoever has no buttons, the console's link.
fn how_to_start(finding: &Finding, style: &Style) -> String {
    let command = owners_command(finding, style, if finding.action == Action::Stop { "start" } else { "undo" }, "");
    match console(finding).filter(|_| !style.has_buttons) {
        Some(link) => format!("{link}, or {command}"),
        None => command,
    }
}

/// `None` for what cannot be started there, or in a partition whose console has no public address.
pub fn console(Finding { region, resource, id, .. }: &Finding) -> Option<String> {
    let page = definition(*resource).console_page?.replace("{region}", region).replace("{id}", id);
    let host = match region::partition(region) {
        "aws" => "console.aws.amazon.com",
        "aws-cn" => "console.amazonaws.cn",
        "aws-us-gov" => "console.amazonaws-us-gov.com",
        _ => return None,
    };
    let is_plain = region::is_well_formed(region) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    is_plain.then(|| format!("<https://{host}/{page}|open it in the console>"))
}
