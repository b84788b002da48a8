//! What each kind's judge returns.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::downsize::Downsize;
use crate::domain::energy::Draw;
use crate::domain::finding::{Advice, AdviceCode, Finding, Hold, Loss, Verdict};
use crate::domain::host::DiskCopy;
use crate::domain::kinds::{Call, OperationSpec};
use crate::domain::off_hours::OffHours;
use crate::domain::policy::Condition;
use crate::domain::time::{Span, Time};

/// What a condition and its kind's guards make of a resource.
#[derive(Debug)]
pub struct Assessment {
    pub verdict: Verdict,
    pub reason: String,
    pub evidence: Value,
    pub unmonitored: bool,
    pub guards: Vec<Hold>,
    /// Guards that put off an action which is due, and neither prevent nor void its warning.
    pub delays: Vec<Hold>,
    /// Why the rule's action cannot be taken on what was found, if it cannot.
    pub only_reported: Option<&'static str>,
    pub target_type: Option<String>,
    pub change: Option<Downsize>,
    pub loses: Vec<Loss>,
    pub advice: Vec<Advice>,
    pub monthly_saving_usd: Option<f64>,
    /// Whether the saving rests on other prices than the resource's own.
    pub is_saving_estimated: bool,
    /// For what is idle now: the latest time at which it may still have been at work, as far back as was read.
    pub worked_until: Option<Time>,
    /// In place of the bill's, whose day of means would count the work that came before the idleness.
    pub draw: Option<Draw>,
    pub off_hours: Option<Box<OffHours>>,
    /// Whether nothing in its settings rules out a nightly stop, so that a standing notice would be true of it.
    pub could_be_stopped: bool,
    pub disk_copy: Option<Box<DiskCopy>>,
    /// A question to the resource itself, whose answer a later sweep needs.
    pub inspection: Option<Box<Call>>,
    /// How to reclaim it.
    pub spec: Option<OperationSpec>,
}

/// The evidence of the advice `undo-by-hand`.
#[derive(Serialize, Deserialize)]
struct ByHand {
    command: String,
}

/// The command by which an owner can reverse a finding's action without gpusweep.
pub fn undo_by_hand(finding: &Finding) -> Option<String> {
    let advice = finding.advice.iter().find(|advice| advice.code == AdviceCode::UndoByHand)?;
    ByHand::deserialize(&advice.evidence).ok().map(|by_hand| by_hand.command)
}

impl Assessment {
    pub fn flagged(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Flagged, reason.into())
    }

    pub fn clear(reason: impl Into<String>) -> Self {
        Self { monthly_saving_usd: Some(0.0), ..Self::new(Verdict::Clear, reason.into()) }
    }

    /// `event` is such as "started", and happened `age` ago.
    pub fn too_recent(event: &str, age: Span, window: Span) -> Self {
        Self::clear(format!("it {event} {} ago, less than the window of {window}", age.roughly()))
    }

    pub fn unknown(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Unknown, reason.into())
    }

    /// For a condition of another kind, which no checked policy holds.
    pub fn not_its_condition(when: Condition) -> Self {
        Self::unknown(format!("it cannot be judged for `{when}`"))
    }

    pub fn with_evidence(self, evidence: Value) -> Self {
        Self { evidence, ..self }
    }

    /// `when` is such as "Once it is suspended".
    pub fn advise_undo_by_hand(&mut self, when: &str, command: String) {
        let advice = Advice::new(AdviceCode::UndoByHand, format!("{when}, this brings it back: {command}"));
        self.advice.push(Advice { evidence: json!(ByHand { command }), ..advice });
    }

    pub fn is_flagged(&self) -> bool {
        self.verdict == Verdict::Flagged
    }

    fn new(verdict: Verdict, reason: String) -> Self {
        Self {
            verdict,
            reason,
            evidence: json!({}),
            unmonitored: false,
            delays: Vec::new(),
            only_reported: None,
            target_type: None,
            change: None,
            guards: Vec::new(),
            loses: Vec::new(),
            advice: Vec::new(),
            monthly_saving_usd: None,
            is_saving_estimated: false,
            worked_until: None,
            draw: None,
            off_hours: None,
            could_be_stopped: false,
            disk_copy: None,
            inspection: None,
            spec: None,
        }
    }
}
