//! The terms of a nightly stop, whatever it is that stops.

use std::fmt::Display;

use super::{Assessment, Facts};
use crate::domain::format::{dollars, round};
use crate::domain::hours::WorkingHours;
use crate::domain::off_hours::{self, MOST_UNUSED_WAKES, OffHours, WakePlan};
use crate::domain::policy::Rule;
use crate::domain::target::Target;

/// What only a resource's own kind can say of its nights.
pub struct Nightly {
    /// The wakes in a row, up to the latest, that no work followed.
    pub unused_wakes: u32,
    /// What a stop that lasted a whole month would save.
    pub monthly_usd: Option<f64>,
    /// Whether it has fresh readings, so that it could be shown idle.
    pub is_watched: bool,
    /// Whether its settings hold it, night after night.
    pub is_always_held: bool,
    pub loses: Vec<String>,
    pub stays_on_while: Vec<String>,
}

impl Nightly {
    /// `assessment` is otherwise complete.
    pub fn add_to(self, assessment: &mut Assessment, facts: Facts<'_>, rule: &Rule, hours: &WorkingHours) {
        let Self { unused_wakes, monthly_usd, is_watched, is_always_held, loses, mut stays_on_while } = self;
        let is_watched = is_watched || assessment.is_flagged();
        stays_on_while.extend((!is_watched).then(|| "it has no fresh GPU metrics".to_owned()));
        let wake = match unused_wakes {
            _ if !rule.wakes => WakePlan::Never,
            MOST_UNUSED_WAKES.. => WakePlan::GivenUp,
            _ => WakePlan::Owed,
        };
        let share = off_hours::share_off(hours, rule.window, rule.wakes);
        let nightly = monthly_usd.filter(|_| is_watched).map(|whole| round(whole * share, 2));
        assessment.could_be_stopped = !is_always_held && !hours.is_always();
        if assessment.is_flagged() {
            assessment.reason.push_str(", outside its owner's hours");
            if wake != WakePlan::GivenUp {
                assessment.monthly_saving_usd = nightly;
            }
        } else if let Some(saving) = nightly.filter(|_| assessment.could_be_stopped && hours.contains(facts.now)) {
            assessment.reason.push_str(&format!("; idle nights would save up to {} a month", dollars(saving)));
        }
        assessment.off_hours = Some(Box::new(OffHours {
            timezone: hours.zone.name().to_owned(),
            hours: hours.week.to_string(),
            idle_for_seconds: rule.window,
            hours_begin_at: hours.next_shift(facts.now).start,
            wake,
            unused_wakes,
            monthly_saving_usd: nightly,
            loses,
            stays_on_while,
        }));
    }
}

/// The verdict on what is off. `state` is such as "stopped".
pub fn not_running(facts: Facts<'_>, target: &Target, state: impl Display) -> Assessment {
    let wake = facts.ledger.entry(target).and_then(|entry| entry.wake.as_ref());
    let until = wake.map(|wake| format!(", and will be started for its owner's hours, by {}", wake.by.friendly()));
    Assessment::clear(format!("it is {state}{}", until.unwrap_or_default()))
}
