//! One sweep: the pipeline over each scope, and one report for them all.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::future::{Either, select};

use super::observe::ports::Observe;
use super::observe::{Focus, observe};
use super::ports::Store;
use super::records::ledger::{self, Acquired};
use super::records::missed::Missed;
use super::records::{StoreError, days, index, pause};
use super::session::Session;
use super::{Run, TIME_TO_ACT, each, progress, quiet_runs, wakes};
use crate::domain::finding::{Finding, Hold, Outcome};
use crate::domain::format::{count, sample};
use crate::domain::kinds::judge::{Facts, judge};
use crate::domain::kinds::{LedgerKind, Overlap};
use crate::domain::ledger::Ledger;
use crate::domain::plan::{Item, Plan, plan};
use crate::domain::policy::RuleFilter;
use crate::domain::report::{Gathered, Heading, Mode, Report, chart_key};
use crate::domain::scope::{Denied, Problem, Scope};

/// More than AWS has regions in a partition, times two ledgers, so that an empty region waits for none.
const PARTS_AT_ONCE: usize = 80;

/// The kinds that share a ledger, in one scope.
struct Part<'a> {
    run: &'a Run<'a>,
    scope: &'a Scope,
    ledger_kind: LedgerKind,
    only: RuleFilter,
    /// Without any, it only finishes what earlier sweeps began.
    has_rules: bool,
    cloud: Box<dyn Observe + 'a>,
}

/// What a part found, and the resources that it had no time for.
type Swept = (Gathered, BTreeSet<String>);

pub async fn sweep(run: &Run<'_>) -> Report {
    let mode = if run.effectors.is_some() { Mode::Apply } else { Mode::DryRun };
    let scopes = &run.scope_set.swept();
    let heading = Heading {
        run_id: run.id.clone(),
        mode,
        generated_at: run.clock.now(),
        scopes,
        policy: run.policy,
        only: run.only,
    };
    let mut gathered = Gathered { problems: run.scope_set.problems.clone(), ..Gathered::default() };
    gathered.append(sweep_scopes(run, &run.scope_set.to_visit()).await);
    if mode == Mode::Apply {
        maintain_index(run).await;
    }
    if run.is_interrupted() {
        let why = "the sweep was interrupted; the next one with --apply finishes what it began";
        gathered.problems.push(Problem::general(why));
    }
    Report::new(heading, gathered)
}

/// Keeps up the history's index and daily pages, in what time is left. No decision rests on them, so a failure
/// is only logged.
pub async fn maintain_index(run: &Run<'_>) {
    let Some(store) = run.store.filter(|_| run.has_time_to_act()) else { return };
    let work = pin!(run.unless_interrupted(async {
        let is_long = index::maintain(store, run.clock.now()).await?;
        if is_long { days::maintain(store, run.clock.now()).await } else { Ok(()) }
    }));
    if let Either::Left((Some(Err(error)), _)) = select(work, pin!(run.until_left(TIME_TO_ACT))).await {
        tracing::warn!("the history's index could not be checked: {error}");
    }
}

pub async fn sweep_scopes<'a>(run: &'a Run<'a>, scopes: &'a [Scope]) -> Gathered {
    let parts = scopes.iter().flat_map(|scope| {
        LedgerKind::under(run.only).map(move |(ledger_kind, only)| Part {
            run,
            scope,
            ledger_kind,
            only,
            has_rules: !run.scope_set.leftovers.contains(scope)
                && run.policy.rules.iter().any(|rule| LedgerKind::of(rule.resource) == ledger_kind),
            cloud: run.cloud.observer(scope),
        })
    });
    let parts = Vec::from_iter(parts);
    progress::begin("sweeping", parts.len());
    each(parts, PARTS_AT_ONCE, |part| progress::step(async move { part.sweep().await })).await.into_iter().collect()
}

impl Part<'_> {
    async fn sweep(&self) -> Gathered {
        if !self.has_rules {
            let failed = |error| Gathered { problems: vec![self.scope.problem(None, error)], ..Gathered::default() };
            return self.finish().await.unwrap_or_else(failed);
        }
        let Some(store) = self.run.store else { return self.look(&Ledger::default(), None, &BTreeSet::new()).await.0 };
        // Only a run with a deadline misses anything. The list is a hint, so one that cannot be read is ignored.
        let missed = match self.run.deadline {
            Some(_) => Missed::load(store, self.scope, self.ledger_kind).await.ok(),
            None => None,
        };
        let first = missed.as_ref().map(|missed| missed.ids.clone()).unwrap_or_default();
        let (mut gathered, missed_now) = match self.with_store(store, &first).await {
            Ok(swept) => swept,
            Err(error) => {
                let mut swept = self.look(&Ledger::default(), Some(&pause::no_ledger_hold(&error)), &first).await;
                swept.0.problems.push(self.scope.problem(None, error));
                swept
            }
        };
        if let Some(missed) = missed
            && let Err(error) = missed.replace(store, self.scope, self.ledger_kind, missed_now).await
        {
            gathered.problems.push(self.scope.problem(None, error));
        }
        tracing::info!(
            account = self.scope.account,
            region = self.scope.region,
            "{}: {}",
            self.ledger_kind,
            count(gathered.findings.len(), "finding")
        );
        gathered
    }

    async fn finish(&self) -> Result<Gathered, StoreError> {
        let (Some(store), Some(effectors)) = (self.run.store, self.run.effectors) else {
            return Ok(Gathered::default());
        };
        if ledger::read(store, self.scope, self.ledger_kind).await?.has_unfinished(self.run.clock.now())
            && let Acquired::Ours(lease) =
                ledger::acquire(store, self.run.clock, self.scope, self.ledger_kind, &self.run.id).await?
        {
            let session = Session::new(self.run, effectors, self.scope, &self.only, &*self.cloud, lease);
            return Ok(self.act(session, None, &BTreeSet::new()).await.0);
        }
        Ok(Gathered::default())
    }

    /// An error means that nothing was observed, and nothing done but wakes.
    async fn with_store(&self, store: &dyn Store, first: &BTreeSet<String>) -> Result<Swept, StoreError> {
        let pauses = pause::read(store).await;
        if pauses.is_err() && self.ledger_kind == LedgerKind::Compute {
            wakes::alone(self.run, self.scope).await;
        }
        let pauses = pauses?;
        let global_hold = pauses.global_hold(self.scope, self.run.clock.now());
        let look = async |mut ledger: Ledger| {
            self.run.sort_warnings(&mut ledger, self.scope, &pauses);
            self.look(&ledger, global_hold.as_ref(), first).await
        };
        let Some(effectors) = self.run.effectors else {
            let ledger = ledger::read(store, self.scope, self.ledger_kind).await?;
            let owed = wakes::note_on_owed(&ledger, self.run.clock.now());
            let mut swept = look(ledger).await;
            swept.0.notes.extend(owed);
            return Ok(swept);
        };
        match ledger::acquire(store, self.run.clock, self.scope, self.ledger_kind, &self.run.id).await? {
            Acquired::Ours(mut lease) => {
                self.run.sort_warnings(&mut lease.ledger, self.scope, &pauses);
                let session = Session::new(self.run, effectors, self.scope, &self.only, &*self.cloud, lease);
                Ok(self.act(session, global_hold.as_ref(), first).await)
            }
            Acquired::Theirs(ledger) => {
                let mut swept = look(ledger).await;
                swept.0.notes.push(format!(
                    "Another sweep holds the lease on {} in {}, so this one only reports there.",
                    self.ledger_kind, self.scope.region
                ));
                Ok(swept)
            }
        }
    }

    async fn look(&self, ledger: &Ledger, global_hold: Option<&Hold>, first: &BTreeSet<String>) -> Swept {
        let request = self.run.request(self.scope, &self.only, ledger, Focus::Sweep { first });
        let Some(mut estate) = self.run.unless_interrupted(observe(&*self.cloud, request)).await else {
            return Swept::default();
        };
        let matched = estate.matched(self.run.policy);
        let quiet = quiet_runs::take(request, &mut estate, global_hold, true);
        let facts = request.facts(&estate);
        let mut gathered = gather(plan(facts, judge(facts), global_hold), facts, global_hold);
        gathered.findings.append(quiet);
        (Gathered { matched, ..gathered }, estate.missed)
    }

    async fn act(&self, mut session: Session<'_>, global_hold: Option<&Hold>, first: &BTreeSet<String>) -> Swept {
        let mut gathered = Gathered::default();
        let work = async {
            // Wakes come before any look at the estate, so that nothing which goes wrong there can delay one.
            let resumed = match session.resume().await {
                Ok(findings) => session.wake().await.map(|()| findings),
                Err(error) => Err(error),
            };
            if self.has_rules {
                self.plan_and_apply(&mut session, resumed, &mut gathered, global_hold, first).await?;
                // The plan may have brought one forward.
                session.wake().await?;
            } else {
                gathered.findings = resumed?.into();
            }
            session.follow_wakes().await?;
            session.expire_snapshots().await?;
            session.flush_outbox(false).await
        };
        let worked = self.run.unless_interrupted(Box::pin(work)).await.unwrap_or(Ok(()));
        gathered.problems.append(&mut session.problems);
        gathered.notes.extend(session.note_on_wakes());
        let released = session.lease.release().await;
        gathered.problems.extend(worked.and(released).err().map(|error| self.scope.problem(None, error)));
        (gathered, session.missed)
    }

    /// `gathered` is filled in even if a step cannot be recorded.
    async fn plan_and_apply(
        &self,
        session: &mut Session<'_>,
        resumed: Result<Vec<Finding>, StoreError>,
        gathered: &mut Gathered,
        global_hold: Option<&Hold>,
        first: &BTreeSet<String>,
    ) -> Result<(), StoreError> {
        session.read_inspections().await;
        let ledger = session.lease.ledger.clone();
        let request = self.run.request(self.scope, &self.only, &ledger, Focus::Sweep { first });
        let mut estate =
            session.lease.hold_during(observe(&*self.run.cloud.observer_before_acting(self.scope), request)).await;
        let matched = estate.matched(self.run.policy);
        let quiet = quiet_runs::take(request, &mut estate, global_hold, false);
        let facts = request.facts(&estate);
        let mut plan = plan(facts, judge(facts), global_hold);
        let (resumed, applied) = match resumed {
            Ok(resumed) => {
                // What an operation has just ended on waits for the next sweep, so that nothing gets two in one.
                let just_driven: BTreeSet<_> = resumed.iter().map(Finding::target).collect();
                plan.items
                    .iter_mut()
                    .filter(|item| just_driven.contains(&item.judged.subject.target))
                    .for_each(|item| item.step = None);
                (resumed, session.apply(&mut plan, &estate, first).await)
            }
            Err(error) => (Vec::new(), Err(error)),
        };

        *gathered = Gathered { matched, ..gather(plan, facts, global_hold) };
        gathered.findings.append(quiet);
        if !resumed.is_empty() {
            let is_driven =
                |fresh: &Finding| resumed.iter().any(|driven| (&driven.id, &driven.rule) == (&fresh.id, &fresh.rule));
            gathered.findings.retain(|fresh| !is_driven(fresh));
            gathered.findings.append(resumed.into());
        }
        session.missed.extend(estate.missed);
        applied
    }
}

pub(super) fn gather(plan: Plan<'_>, facts: Facts<'_>, global_hold: Option<&Hold>) -> Gathered {
    let estate = facts.estate;
    let chart = |Item { judged, .. }: &Item<'_>| {
        let chart = judged.subject.readings?.chart(judged.rule, estate.observed_at)?;
        Some((chart_key(&judged.finding), chart))
    };
    let is_noticed = |finding: &&Finding| finding.off_hours.is_some() && finding.outcome == Outcome::Warned;
    let noticed = sample(plan.items.iter().map(|item| &item.judged.finding).filter(is_noticed).map(Finding::label));
    let noticed = (!noticed.is_empty()).then(|| format!("Given a standing notice of nightly stops: {noticed}."));
    Gathered {
        overlap: Overlap::of(facts, plan.items.iter().map(|item| &item.judged.finding)),
        charts: plan.items.iter().filter_map(chart).collect(),
        findings: Vec::from_iter(plan.items.into_iter().map(|item| item.judged.finding)).into(),
        problems: estate.problems.clone(),
        denied: Denied::of([estate]),
        matched: BTreeSet::new(),
        notes: global_hold
            .map(|global_hold| format!("Nothing is acted on: {}.", global_hold.detail))
            .into_iter()
            .chain(noticed)
            .chain(estate.notes.clone())
            .collect(),
    }
}
