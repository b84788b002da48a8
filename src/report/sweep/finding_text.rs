//! What every format says of one finding.

use crate::domain::finding::{Finding, Outcome, Verdict};
use crate::domain::policy::Action;
use crate::domain::standing::{Standing, share_at_stake};
use crate::domain::time::Time;
use crate::report::sheet::Tone;

pub fn label(standing: Standing) -> &'static str {
    match standing {
        Standing::Reclaimed => "Reclaimed",
        Standing::Exempt => "Exempt",
        Standing::Reclaimable => "Reclaimable",
        Standing::Held => "Held",
        Standing::Unmonitored => "Unmonitored",
        Standing::Other => "Elsewhere",
        Standing::Unknown => "Unknown",
        Standing::Clear => "Clear",
    }
}

pub fn tone(standing: Standing) -> Tone {
    match standing {
        Standing::Reclaimed | Standing::Reclaimable => Tone::Green,
        Standing::Held => Tone::Amber,
        Standing::Unmonitored => Tone::Violet,
        Standing::Other => Tone::Blue,
        Standing::Exempt | Standing::Unknown | Standing::Clear => Tone::Grey,
    }
}

/// What this sweep did about it, or failed to do, in a word or two.
pub fn deed(finding: &Finding) -> Option<String> {
    match finding.outcome {
        Outcome::Done if finding.action.reclaims() => Some(finding.action.participle().to_owned()),
        Outcome::Started => Some("under way".to_owned()),
        Outcome::Warned | Outcome::Failed | Outcome::Cancelled => Some(finding.outcome.to_string()),
        Outcome::None | Outcome::Planned | Outcome::Held | Outcome::Waiting | Outcome::Done => None,
    }
}

/// When it did.
pub fn deed_at(finding: &Finding) -> Option<Time> {
    deed(finding).and(finding.acted_at.or(finding.told.as_ref().map(|told| told.at)))
}

/// A word or two: for what can be reclaimed, what was done, or else its condition.
pub fn status(finding: &Finding) -> String {
    match Standing::of(finding) {
        Standing::Reclaimed | Standing::Reclaimable => deed(finding).unwrap_or_else(|| finding.when.to_string()),
        standing => label(standing).to_lowercase(),
    }
}

/// The kilowatt-hours and kilograms that go with the dollars at stake.
pub fn energy_at_stake(finding: &Finding) -> [Option<f64>; 2] {
    [finding.monthly_kwh, finding.monthly_co2e_kg].map(|whole| Some(whole? * share_at_stake(finding)))
}

pub fn next_step(finding: &Finding) -> Option<String> {
    let verb = finding.action.to_string().replace('-', " ");
    let action = finding.change.as_ref().map_or_else(|| verb.clone(), |change| format!("{verb} {change}"));
    let due = finding.due_at.map(|due| format!("; {action} after {}", due.friendly())).unwrap_or_default();
    let step = match finding.outcome {
        Outcome::Held => return None,
        Outcome::None
            if let Some(rule) = finding.exempt_by.as_ref().filter(|_| finding.verdict == Verdict::Flagged) =>
        {
            return finding
                .note
                .clone()
                .or_else(|| Some(format!("the rule `{rule}` exempts it from the rules after it")));
        }
        Outcome::None => return finding.note.clone().filter(|_| finding.action != Action::Report),
        Outcome::Planned if finding.verdict != Verdict::Flagged => return finding.note.clone(),
        Outcome::Warned | Outcome::Waiting if let (Some(_), Some(due)) = (&finding.off_hours, finding.due_at) => {
            format!("its owner has the standing notice; nightly stops begin after {}", due.friendly())
        }
        Outcome::Waiting if finding.due_at.is_none() => format!("would {action}"),
        Outcome::Planned => format!("would {action}"),
        Outcome::Warned | Outcome::Waiting => format!("{}{due}", finding.outcome),
        outcome => format!("{action} {outcome}"),
    };
    Some(finding.note.as_ref().map_or_else(|| step.clone(), |note| format!("{step}: {note}")))
}

/// Why it is flagged or not, and what holds it.
pub fn reason_and_holds(finding: &Finding) -> String {
    let guards = finding.guards.iter().map(|guard| format!("but {}", guard.detail));
    [finding.reason.clone()].into_iter().chain(guards).collect::<Vec<_>>().join("; ")
}

/// Which of several accounts or regions it is in.
pub fn place(finding: &Finding, accounts: &[String]) -> String {
    if accounts.len() > 1 { format!("{} {}", finding.account, finding.region) } else { finding.region.clone() }
}
