//! The last look before acting: the same observation, judge and guards, on fresh data. It can only cancel.

use std::collections::BTreeMap;

use super::observe::{Focus, ObserveRequest, observe};
use super::records::pause;
use super::session::Session;
use crate::domain::finding::{Finding, Hold};
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::judge::{Judged, judge};
use crate::domain::plan::gate::{self, Basis, Objection};
use crate::domain::policy::RuleFilter;
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};

/// How long a reread holds good by the wall clock, from its end and from its start. The process may have been suspended.
const LASTS_AFTER_END: Span = Span::minutes(1);
const LASTS_AFTER_START: Span = Span::minutes(10);

/// Fresh data on some resources.
pub struct Reread {
    estate: Estate,
    only: RuleFilter,
    global_hold: Option<Hold>,
    pub expires_at: Time,
}

/// What a rule still makes of a resource that it flagged.
pub struct Confirmed {
    pub finding: Finding,
    pub spec: Option<OperationSpec>,
    pub settings: String,
}

impl Session<'_> {
    /// Runs the rules behind `bases`, even one that this sweep leaves out: any sweep may resume any operation.
    pub async fn reread(&mut self, bases: &[Basis<'_>], earlier: Option<&Estate>) -> Reread {
        let findings: Vec<&Finding> = bases.iter().filter_map(|basis| basis.finding()).collect();
        let began_at = self.run.clock.now();
        let targets: Vec<Target> = findings.iter().map(|finding| finding.target()).collect();
        let only = RuleFilter::of(findings.iter().map(|finding| (finding.resource, finding.when)));
        let mut estate =
            observe(self.cloud, self.request(&only, Focus::Resources { targets: &targets, earlier })).await;
        self.problems.append(&mut estate.problems);
        // Read last, so that as little as possible happens between this and the call.
        let global_hold = self.global_hold().await.unwrap_or_else(|error| {
            self.problem(None, &error);
            Some(pause::no_ledger_hold(&error))
        });
        let expires_at = (self.run.clock.now() + LASTS_AFTER_END).min(began_at + LASTS_AFTER_START);
        Reread { estate, only, global_hold, expires_at }
    }

    /// For each of `bases`, whether the rule that flagged it still does, with nothing in the way.
    pub fn confirm(&self, reread: &Reread, bases: &[Basis<'_>]) -> Vec<Result<Confirmed, Objection>> {
        let request = ObserveRequest { now: reread.estate.observed_at, ..self.request(&reread.only, Focus::Capture) };
        let facts = request.facts(&reread.estate);
        let judged = judge(facts);
        let by_key: BTreeMap<_, _> = judged.iter().map(|it| ((it.finding.target(), &it.finding.rule), it)).collect();
        let confirm = |&basis: &Basis<'_>| {
            let earlier = basis.finding().ok_or_else(|| Objection::new("there was no first look to confirm", false))?;
            let Some(fresh) = by_key.get(&(earlier.target(), &earlier.rule)) else {
                return Err(match reread.estate.speaks_for(&earlier.target()) {
                    true => Objection::new("it is gone, or the rule no longer selects it", true),
                    false => Objection::new("it could not be read", false),
                });
            };
            let Judged { finding, rule, spec, .. } = fresh;
            gate::check(facts, fresh, basis, reread.global_hold.as_ref())
                .map_err(|blocked| blocked.objection(finding))?;
            Ok(Confirmed { finding: finding.clone(), spec: spec.as_deref().cloned(), settings: rule.fingerprint() })
        };
        bases.iter().map(confirm).collect()
    }

    fn request<'b>(&'b self, only: &'b RuleFilter, focus: Focus<'b>) -> ObserveRequest<'b> {
        self.run.request(self.scope, only, &self.lease.ledger, focus)
    }
}
