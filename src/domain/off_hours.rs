//! The terms on which a resource is stopped outside its owner's hours, and started again before them.

use serde::{Deserialize, Serialize};

use super::hours::{Holidays, Week, WorkingHours, Zone};
use super::series::Window;
use super::time::{HOUR, Span, Time, WEEK};

/// A wake is due this long before the owner's hours, which gives a half-hourly sweep a turn and the machine time to boot.
pub const WAKE_LEAD: Span = Span::minutes(45);
/// No stop is made later than this before the owner's hours: it would last under an hour.
pub const LAST_STOP_LEAD: Span = Span::seconds(WAKE_LEAD.as_seconds() + HOUR.as_seconds());
/// After this many wakes in a row with no work, a machine stays off.
pub const MOST_UNUSED_WAKES: u32 = 2;

/// What an `off-hours` rule does to one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OffHours {
    pub timezone: String,
    pub hours: String,
    pub idle_for_seconds: Span,
    /// When its owner's hours begin, or began if they are under way.
    pub hours_begin_at: Time,
    pub wake: WakePlan,
    /// The wakes in a row, up to the latest, that no work followed.
    pub unused_wakes: u32,
    /// If it is idle every night and weekend.
    pub monthly_saving_usd: Option<f64>,
    /// What any stop may lose, and what would keep it on though it is idle. Its standing notice says both.
    pub loses: Vec<String>,
    pub stays_on_while: Vec<String>,
}

/// What follows a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WakePlan {
    Owed,
    /// The rule has `wake: false`.
    Never,
    /// Its last wakes went unused.
    GivenUp,
}

impl OffHours {
    /// From the end of the hours that its wake is for, until a wake for the next would be due.
    ///
    /// Only this one night is waited out, since a daily sweep may never fall in an owner's hours.
    pub fn next_night(&self) -> Option<Window> {
        let (zone, week) = (Zone::parse(&self.timezone).ok()?, Week::from_stored(&self.hours)?);
        let hours = WorkingHours { zone, week, holidays: Holidays::default() };
        let mut shifts = hours.shifts(self.hours_begin_at);
        Some(Window { start: shifts.next()?.end, end: shifts.next()?.start - WAKE_LEAD })
    }
}

/// Why nothing that started at `since` may be stopped now, however idle it is.
pub fn why_not_now(hours: &WorkingHours, since: Time, now: Time) -> Option<String> {
    let shift = hours.next_shift(now);
    if hours.is_always() {
        Some("its hours are `always`, so it has no off-hours".to_owned())
    } else if shift.start <= now {
        Some(format!("it is within its owner's hours, until {}", hours.friendly(shift.end)))
    } else if shift.start - now < LAST_STOP_LEAD {
        Some(format!("its owner's hours begin soon, on {}", hours.friendly(shift.start)))
    } else {
        (since >= hours.start_of_night(now))
            .then(|| "it was started outside its owner's hours, so it is left until the next night".to_owned())
    }
}

/// The share of a usual week for which it is off, if it is used until its owner leaves and is then idle.
pub fn share_off(hours: &WorkingHours, idle_for: Span, wakes: bool) -> f64 {
    let long_enough = hours.week.gaps().into_iter().filter(|gap| *gap >= idle_for + LAST_STOP_LEAD);
    let still_on = idle_for + if wakes { WAKE_LEAD } else { Span::ZERO };
    long_enough.map(|gap| gap.as_seconds() - still_on.as_seconds()).sum::<i64>() as f64 / WEEK.as_seconds() as f64
}
