//! What gpusweep is about to do, is doing, and has left stopped, as its ledgers have it.

use serde::Serialize;

use super::entries::{About, Warning};
use super::finding::Finding;
use super::kind::Kind;
use super::kinds::saving::{OpenSaving, StateAfterAction};
use super::ledger::Ledger;
use super::pause::Pause;
use super::plan::STALE_AFTER_DUE;
use super::report::SCHEMA;
use super::scope::{Problem, Scope};
use super::tags::same_text;
use super::target::Target;
use super::time::Time;
use super::told::Told;

#[derive(Debug, Serialize)]
pub struct Status {
    pub schema: u32,
    pub generated_at: Time,
    pub complete: bool,
    pub errors: Vec<Problem>,
    pub paused: bool,
    pub pauses: Vec<Pause>,
    pub last_sweep_at: Option<Time>,
    /// What has been warned of, the soonest first.
    pub due: Vec<Entry>,
    /// The operations that have begun and not ended.
    pub open: Vec<Entry>,
    /// What gpusweep stopped or scaled down, and the last sweep saw still so. The latest is first.
    pub stopped: Vec<Entry>,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub id: String,
    pub resource: Kind,
    pub account: String,
    pub region: String,
    /// When it is due, began, or was stopped.
    pub at: Time,
    pub name: Option<String>,
    pub team: Option<String>,
    pub owner: Option<String>,
    pub rule: Option<String>,
    /// What is due, or under way, or was done.
    pub what: String,
    pub monthly_saving_usd: Option<f64>,
    pub told: Option<Told>,
    /// By when gpusweep will have started it again.
    pub wake_by: Option<Time>,
    /// The operation whose record says more.
    #[serde(skip)]
    pub operation: Option<String>,
}

impl Status {
    pub fn of(ledgers: &[(Scope, Ledger)], pauses: Vec<Pause>, last_sweep_at: Option<Time>, now: Time) -> Self {
        let (mut due, mut open, mut stopped) = (Vec::new(), Vec::new(), Vec::new());
        for (scope, ledger) in ledgers {
            let entry = |target: &Target, at, what: &str| Entry {
                wake_by: ledger.resources.get(target).and_then(|entry| Some(entry.wake.as_ref()?.by)),
                ..Entry::new(scope, target, at, what)
            };
            for (kind, id, own) in ledger.resources.all() {
                let target = Target::new(kind, id);
                let standing =
                    own.consents.iter().map(|it| (&it.rule, &it.notice)).filter(|(_, it)| it.due_at > Some(now));
                let warnings =
                    own.warnings.iter().chain(standing).filter(|_| ledger.view().open_operation(&target).is_none());
                due.extend(warnings.filter_map(|(rule, warning)| {
                    let at = warning.due_at.filter(|due| now - *due <= STALE_AFTER_DUE)?;
                    Some(entry(&target, at, &warning.status).of_warning(rule, warning))
                }));
            }
            open.extend(ledger.operations.iter().map(|progress| Entry {
                rule: Some(progress.rule.clone()),
                operation: Some(progress.id.clone()),
                ..entry(&progress.target, progress.begun_at, "under way")
            }));
            let off = ledger.open_savings.iter().filter(|saving| is_still_off(saving, ledger));
            stopped.extend(off.map(|saving| Entry {
                operation: Some(saving.operation.clone()),
                ..entry(&saving.target, saving.confirmed_at, "stopped")
            }));
        }
        due.sort_by_key(|entry| entry.at);
        let (paused, errors) = (!pauses.is_empty(), Vec::new());
        Self {
            schema: SCHEMA,
            generated_at: now,
            complete: true,
            errors,
            paused,
            pauses,
            last_sweep_at,
            due,
            open,
            stopped,
        }
    }

    pub fn narrow_to(&mut self, team: &str) {
        for list in [&mut self.due, &mut self.open, &mut self.stopped] {
            list.retain(|entry| entry.team.as_ref().is_some_and(|own| same_text(own, team)));
        }
    }
}

/// An undo or a wake counts against it while that is under way, or once it has worked. One that failed does not.
fn is_still_off(saving: &OpenSaving, ledger: &Ledger) -> bool {
    let OpenSaving { target, state_after, confirmed_at, .. } = saving;
    let back_at = ledger.resources.get(target).and_then(|entry| entry.restored_at.max(entry.woken.map(|it| it.at)));
    let is_back = || ledger.view().open_operation(target).is_some() || back_at >= Some(*confirmed_at);
    (state_after.is_stop() || *state_after == StateAfterAction::EndpointAtZero)
        && !saving.is_paused
        && !(saving.is_being_reversed && is_back())
}

impl Entry {
    fn new(Scope { account, region }: &Scope, target: &Target, at: Time, what: &str) -> Self {
        let (id, account, region, what) = (target.id.clone(), account.clone(), region.clone(), what.to_owned());
        let [name, team, owner, rule, operation] = Default::default();
        let (resource, monthly_saving_usd, told, wake_by) = (target.kind, None, None, None);
        Self {
            id,
            resource,
            account,
            region,
            at,
            name,
            team,
            owner,
            rule,
            what,
            monthly_saving_usd,
            told,
            wake_by,
            operation,
        }
    }

    fn of_warning(self, key: &str, warning: &Warning) -> Self {
        let rule = Some(warning.rule_name(key).to_owned());
        match warning.about.as_deref().cloned() {
            Some(About { name, team, owner, action, monthly_saving_usd, told, .. }) => {
                Self { name, team, owner, rule, what: action.to_string(), monthly_saving_usd, told, ..self }
            }
            None => Self { rule, ..self },
        }
    }

    /// Takes in what its operation's record says.
    pub fn describe(
        &mut self,
        what: String,
        at: Time,
        Finding { name, team, owner, rule, monthly_saving_usd, told, .. }: Finding,
    ) {
        (self.name, self.team, self.owner, self.rule) = (name, team, owner, Some(rule));
        (self.what, self.at, self.monthly_saving_usd, self.told) =
            (what, at, monthly_saving_usd, told.map(|told| *told));
    }
}
