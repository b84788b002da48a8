//! Estate and policy in, one verdict for each resource and rule out. Pure.

mod assessment;
mod bill;
mod nightly;
mod owners_hours;
mod shared_guards;

use strum::VariantArray;

pub use self::assessment::{Assessment, undo_by_hand};
pub use self::bill::Bill;
pub use self::nightly::{Nightly, not_running};
pub use self::owners_hours::{working_hours, zone_owner};
pub use self::shared_guards::{gave_way, held_until, protections};
use super::estate::Estate;
use super::{Call, OperationSpec, definition};
use crate::domain::chart::Charted;
use crate::domain::energy::{self, Draw};
use crate::domain::entries::{Consent, LedgerView, Warning};
use crate::domain::finding::{Finding, Hold, Outcome, Verdict};
use crate::domain::format::round;
use crate::domain::hours::WorkingHours;
use crate::domain::kind::Kind;
use crate::domain::policy::{Action, Condition, Identity, Policy, Rule, RuleFilter};
use crate::domain::prices::{Price, Tariff};
use crate::domain::tags::{HOURS, TIMEZONE, Tags};
use crate::domain::target::Target;
use crate::domain::time::Time;

/// All that a decision may depend on.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub estate: &'a Estate,
    pub policy: &'a Policy,
    pub only: &'a RuleFilter,
    pub ledger: LedgerView<'a>,
    pub now: Time,
}

/// A resource, as the steps that are the same for every kind see it.
#[derive(Clone, Debug)]
pub struct Subject<'a> {
    pub target: Target,
    pub name: Option<String>,
    pub resource_type: Option<String>,
    pub tags: Result<&'a Tags, &'a str>,
    /// When it last started or changed. A warning given before then is void.
    pub since: Option<Time>,
    /// False once it is stopped, or on its way to being so.
    pub in_service: bool,
    pub bill: Bill,
    /// `None` where it has no readings to draw.
    pub readings: Option<&'a dyn Charted>,
}

/// A finding, with what the planner needs beside it.
#[derive(Debug)]
pub struct Judged<'a> {
    pub finding: Finding,
    pub rule: &'a Rule,
    pub subject: Subject<'a>,
    /// An earlier rule that selects the resource for the same condition, and so decides what is done to it.
    pub owned_by: Option<&'a Rule>,
    pub spec: Option<Box<OperationSpec>>,
    pub inspection: Option<Box<Call>>,
    pub delays: Vec<Hold>,
    pub only_reported: Option<&'static str>,
    pub worked_until: Option<Time>,
    /// Its owner's, if the rule counts working time.
    pub hours: Option<Box<WorkingHours>>,
    /// False where a tag or the owner's zone could not be read, and the policy's stands in.
    pub are_hours_sure: bool,
    /// Whether it may be given a standing notice, whatever its verdict is now.
    pub may_get_notice: bool,
}

pub fn judge(facts: Facts<'_>) -> Vec<Judged<'_>> {
    let by_kind = Kind::VARIANTS.iter().map(|kind| (definition(*kind).judge)(facts));
    // The shorter list joins the longer, since copying that one would double the largest allocation of a sweep.
    by_kind.fold(Vec::new(), |mut all, mut own| {
        if all.len() >= own.len() {
            all.append(&mut own);
            all
        } else {
            own.splice(..0, all);
            own
        }
    })
}

impl<'a> Facts<'a> {
    /// The rules of this sweep.
    pub fn rules(self) -> impl Iterator<Item = &'a Rule> + Clone {
        self.only.rules(self.policy)
    }

    pub fn tariff(self) -> Tariff<'a> {
        self.estate.tariff(self.policy)
    }

    pub fn identity<'b>(self, subject: &'b Subject<'_>) -> Identity<'b>
    where
        'a: 'b,
    {
        let Subject { target, name, tags, .. } = subject;
        Identity { scope: &self.estate.scope, id: &target.id, name: name.as_deref(), tags: tags.ok() }
    }

    pub fn spares(self, subject: &Subject<'_>) -> bool {
        self.policy.spares(self.identity(subject), self.now)
    }

    /// The hours of a resource with these tags, if `rule` counts working time.
    pub fn hours(self, rule: &Rule, tags: &Tags) -> Option<WorkingHours> {
        let hours = rule.counts_working_time().then(|| working_hours(self.policy, self.estate, tags))??;
        // To opt out of nightly stops is not to ask for warnings at night.
        let has_opted_out = rule.when != Condition::OffHours && hours.is_always();
        Some(if has_opted_out { WorkingHours { week: self.policy.owners.week.clone(), ..hours } } else { hours })
    }

    /// The rules that select `subject`. `fits` is the part of selection that only its kind can answer.
    pub(super) fn rules_for(
        self,
        subject: &Subject<'_>,
        fits: impl Fn(&Rule) -> bool,
    ) -> impl Iterator<Item = &'a Rule> {
        // What is off costs nothing, and still belongs to the rule that stopped it.
        let is_off = !subject.in_service && subject.bill.monthly_usd() == Some(0.0);
        // With its tags unreadable, any rule might select it. It is reported, and held.
        self.rules().filter(move |rule| {
            rule.resource == subject.target.kind
                && fits(rule)
                && rule.takes(self.identity(subject))
                && (is_off || rule.takes_cost(subject.bill.monthly_usd()))
        })
    }

    /// Runs every rule that selects `subject`.
    pub(super) fn apply_rules(
        self,
        subject: &Subject<'a>,
        fits: impl Fn(&Rule) -> bool,
        assess: impl Fn(&Rule) -> Assessment,
    ) -> Vec<Judged<'a>> {
        let mut judged: Vec<Judged<'a>> = Vec::new();
        for rule in self.rules_for(subject, fits) {
            let mut assessment = assess(rule);
            let owned_by = judged.iter().map(|earlier| earlier.rule).find(|earlier| earlier.when == rule.when);
            let spec = assessment.spec.take().map(Box::new);
            let inspection = assessment.inspection.take();
            let Assessment { worked_until, only_reported, .. } = assessment;
            let delays = std::mem::take(&mut assessment.delays);
            let hours = self.hours(rule, subject.tags.unwrap_or(&Tags::default())).map(Box::new);
            let is_sure = |tags| {
                owners_hours::doubt_about_zone(self, tags).is_none()
                    && self.policy.owners.unreadable_tags(tags).next().is_none()
            };
            let may_get_notice = assessment.could_be_stopped && protections(self, subject, rule).is_empty();
            judged.push(Judged {
                finding: self.finding(subject, rule, assessment),
                rule,
                subject: subject.clone(),
                owned_by,
                spec,
                inspection,
                delays,
                only_reported,
                worked_until,
                are_hours_sure: hours.is_some() && subject.tags.is_ok_and(is_sure),
                hours,
                may_get_notice,
            });
        }
        let shadowed = judged.iter().filter(|it| it.rule.action.reclaims()).filter_map(|it| it.owned_by);
        for first in Vec::from_iter(shadowed.filter(|first| !first.action.reclaims())) {
            let same = judged.iter_mut().filter(|it| it.rule.when == first.when);
            same.for_each(|it| it.finding.exempt_by = Some(first.name.clone()));
        }
        judged
    }

    fn finding(self, subject: &Subject<'_>, rule: &Rule, assessment: Assessment) -> Finding {
        let attributed = |keys: &[String]| subject.tags.ok().and_then(|tags| tags.first_of(keys));
        let Bill { price, commitment_share, draw, gpus, gpu_use_percent, metrics_source, is_flexible } = subject.bill;
        let price = if assessment.is_saving_estimated { price.map(Price::as_estimate) } else { price };
        let draw = assessment.draw.or(draw);
        let kwh = draw.map(Draw::monthly_kwh);
        let mut finding = Finding {
            id: subject.target.id.clone(),
            resource: rule.resource,
            account: self.estate.scope.account.clone(),
            region: self.estate.scope.region.clone(),
            name: subject.name.clone(),
            resource_type: subject.resource_type.clone(),
            team: attributed(&self.policy.attribution.team),
            project: attributed(&self.policy.attribution.project),
            owner: attributed(&self.policy.attribution.owner),
            use_case: attributed(&self.policy.attribution.use_case),
            run: None,
            rule: rule.name.clone(),
            when: rule.when,
            verdict: assessment.verdict,
            action: rule.action,
            outcome: Outcome::None,
            holds: Vec::new(),
            due_at: None,
            reason: assessment.reason,
            note: None,
            evidence: assessment.evidence.into(),
            guards: Vec::new(),
            loses: assessment.loses,
            advice: assessment.advice,
            unmonitored: assessment.unmonitored,
            target_type: assessment.target_type,
            change: assessment.change,
            monthly_cost_usd: price.map(|price| price.monthly_usd),
            monthly_saving_usd: assessment.monthly_saving_usd,
            monthly_kwh: kwh.map(|kwh| round(kwh, 4)),
            monthly_co2e_kg: kwh.and_then(|kwh| energy::co2e_kg(kwh, &self.estate.scope.region)).map(|kg| round(kg, 4)),
            price_source: price.map(|price| price.source),
            commitment_share,
            energy_source: draw.map(|draw| draw.source),
            gpus,
            gpu_use_percent: gpu_use_percent.map(|percent| round(percent, 1)),
            metrics_source: metrics_source.filter(|_| rule.when != Condition::Billing).map(str::to_owned),
            flexible: is_flexible,
            off_hours: assessment.off_hours,
            disk_copy: assessment.disk_copy,
            exempt_by: None,
            told: None,
            acted_at: None,
        };
        if finding.verdict == Verdict::Flagged {
            protections(self, subject, rule).into_iter().for_each(|hold| finding.hold(hold));
            finding.advice.extend(shared_guards::lost_protection(self, subject, rule));
            // A shutdown timer that the owner set after restarting it overrides the cooldown.
            let restore_cooldown =
                shared_guards::restore_cooldown(self, subject).filter(|_| rule.when != Condition::Overdue);
            let gave_way = gave_way(self, &subject.target, subject.tags.ok());
            let shared = [restore_cooldown, gave_way, shared_guards::failure_cooldown(self, subject, rule)];
            for guard in shared.into_iter().flatten().chain(assessment.guards) {
                match rule.action {
                    Action::Tag | Action::Notify => finding.guards.push(guard),
                    _ => finding.hold(guard),
                }
            }
        }
        // A vector reserves room for four, which adds up over tens of thousands of checkpoints.
        finding.guards.shrink_to_fit();
        finding.advice.shrink_to_fit();
        finding
    }
}

impl Judged<'_> {
    /// When its rule may act on a warning. `None` if it only notifies.
    pub fn due_at(&self, warned_at: Time) -> Option<Time> {
        let Rule { action, grace, grace_unit, .. } = *self.rule;
        let working = self.hours.as_ref().map(|hours| hours.end_of_grace(warned_at, grace, grace_unit));
        action.reclaims().then(|| working.unwrap_or(warned_at + grace))
    }

    /// The standing notice that still covers it: its present owner's, with hours that nobody else has changed since.
    pub fn consent<'a>(&self, facts: Facts<'a>) -> Option<&'a Consent> {
        let consent = facts.ledger.consent(&self.subject.target, self.rule)?;
        let is_tagged = |key| self.subject.tags.is_ok_and(|tags| tags.values(key).next().is_some());
        let told = consent.hours.as_ref().zip(self.hours.as_ref()).filter(|_| self.are_hours_sure);
        let has_moved = told.is_some_and(|((zone, week), hours)| {
            (!is_tagged(TIMEZONE) && zone != hours.zone.name())
                || (!is_tagged(HOURS) && *week != hours.week.to_string())
        });
        (consent.owner == self.finding.owner && !consent.has_lapsed(facts.now) && !has_moved).then_some(consent)
    }

    /// Whether its rule would scale it through its controller, were it not run by another tool.
    pub fn awaits_its_controller(&self) -> bool {
        matches!(self.rule.action, Action::ScaleDown | Action::ScaleToZero | Action::Suspend)
            && self.rule.when == Condition::Idle
            && self.owned_by.is_none()
            && self.finding.change_for_its_owner().is_some()
    }

    /// Whether it has worked since this warning, though no sweep ran to see that at the time.
    pub fn worked_since(&self, warning: &Warning) -> bool {
        let is_ended_by_work = warning.due_at.is_some() || self.finding.unmonitored;
        is_ended_by_work && self.worked_until.is_some_and(|until| until > warning.delivered_at)
    }
}
