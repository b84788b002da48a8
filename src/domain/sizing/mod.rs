//! What a workload needs, and which shapes hold it.

pub mod advice;
pub mod estimate;
#[cfg(test)]
mod tests;
mod workload;

use serde::Serialize;
use serde_json::{Value, json};

pub use self::workload::Workload;
use super::catalog::{self, Shape};
use super::finding::{Advice, AdviceCode};
use super::format::{dollars, gibibytes, round};
use super::prices::Tariff;

/// Of the shapes that the rule does not allow, how many the evidence lists.
const OTHERS_SHOWN: usize = 3;

/// One instance's peak needs over a window. `None` is a need that was not measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Profile {
    /// Whole cards, each of which must stay a card of its own.
    pub gpus_in_use: u32,
    /// In cards: 0.3 is one card at 30%.
    pub gpu_load: f64,
    /// On the fullest card. For an endpoint, whose figures are sums, on all of them together.
    pub vram_mib: Option<f64>,
    #[serde(skip)]
    pub vram_is_summed: bool,
    pub vcpus: Option<f64>,
    pub ram_gib: Option<f64>,
}

/// Why a cheaper shape cannot be used.
#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    TooSmall(String),
    /// It would cut a resource whose use is not known.
    Unmeasured(&'static str),
    NotOffered,
    NoPrice,
}

pub struct Question<'a> {
    pub current: &'static Shape,
    pub tariff: Tariff<'a>,
    pub profile: Profile,
    /// Percent.
    pub headroom: f64,
    /// The one type that an action may go to. Without it, any of the current family.
    pub to: Option<&'a str>,
    pub is_offered: &'a dyn Fn(&str) -> bool,
}

pub struct Candidate {
    pub shape: &'static Shape,
    pub monthly_saving_usd: Option<f64>,
    pub rejection: Option<Rejection>,
    /// Whether an action may go to it.
    pub is_allowed: bool,
}

/// Every shape that is, or might be, cheaper, the cheapest first.
pub struct Ranking(pub Vec<Candidate>);

impl Profile {
    /// Why `shape` cannot hold the needs that were measured, if it cannot.
    pub fn outgrows(&self, shape: &Shape, headroom: f64) -> Option<String> {
        let exceeds =
            |need: Option<f64>, room: f64| need.is_some_and(|need| need * (1.0 + headroom / 100.0) > room + 1e-9);
        let vram = if self.vram_is_summed { shape.total_vram_mib() } else { shape.vram_mib.unwrap_or(0.0) };
        // A whole card is never too slow for its own load. A slice, or fewer cards for a summed load, can be.
        let is_shared = shape.cards < 1.0 || self.vram_is_summed;
        if f64::from(self.gpus_in_use) > shape.cards.ceil() || (is_shared && exceeds(Some(self.gpu_load), shape.cards))
        {
            Some(format!("too few GPUs ({})", shape.cards))
        } else if exceeds(self.vram_mib, vram) {
            Some(format!("too little VRAM ({})", gibibytes(vram)))
        } else if exceeds(self.vcpus, f64::from(shape.vcpus)) {
            Some(format!("too few vCPUs ({})", shape.vcpus))
        } else {
            exceeds(self.ram_gib, shape.ram_gib).then(|| format!("too little host RAM ({} GiB)", shape.ram_gib))
        }
    }

    fn unmeasured_cut(&self, from: &Shape, to: &Shape) -> Option<&'static str> {
        let cuts = [
            ("VRAM", self.vram_mib, to.total_vram_mib() < from.total_vram_mib() || to.vram_mib < from.vram_mib),
            ("CPU", self.vcpus, to.vcpus < from.vcpus),
            ("host RAM", self.ram_gib, to.ram_gib < from.ram_gib),
        ];
        cuts.into_iter().find(|(_, need, is_cut)| need.is_none() && *is_cut).map(|(resource, ..)| resource)
    }
}

impl Question<'_> {
    pub fn rank(&self) -> Ranking {
        let (current, price) = (self.current, self.tariff.monthly_usd(self.current));
        let peers = catalog::shapes().filter(|shape| shape.name != current.name && shape.can_replace(current));
        let mut candidates: Vec<Candidate> = peers
            .filter_map(|shape| {
                let is_allowed = self.to.map_or(shape.family() == current.family(), |to| to == shape.name);
                let saving = price.zip(self.tariff.monthly_usd(shape)).map(|(now, then)| round(now - then, 2));
                let is_smaller =
                    shape.cards <= current.cards && shape.vcpus <= current.vcpus && shape.ram_gib <= current.ram_gib;
                saving.map_or(is_allowed && is_smaller, |saving| saving > 0.0).then(|| Candidate {
                    shape,
                    monthly_saving_usd: saving,
                    rejection: self.rejection(shape, saving),
                    is_allowed,
                })
            })
            .collect();
        let saving = |candidate: &Candidate| candidate.monthly_saving_usd.unwrap_or(0.0);
        candidates.sort_by(|a, b| saving(b).total_cmp(&saving(a)).then(a.shape.vcpus.cmp(&b.shape.vcpus)));
        Ranking(candidates)
    }

    fn rejection(&self, shape: &Shape, saving: Option<f64>) -> Option<Rejection> {
        (self.profile.outgrows(shape, self.headroom).map(Rejection::TooSmall))
            .or_else(|| (!(self.is_offered)(&shape.name)).then_some(Rejection::NotOffered))
            .or_else(|| self.profile.unmeasured_cut(self.current, shape).map(Rejection::Unmeasured))
            .or_else(|| saving.is_none().then_some(Rejection::NoPrice))
    }
}

impl Ranking {
    pub fn target(&self) -> Option<&Candidate> {
        self.0.iter().find(|candidate| candidate.can_be_target())
    }

    /// The best allowed shape that only a missing measurement or price keeps out, if it would beat the target.
    pub fn unproven(&self) -> Option<&Candidate> {
        self.ahead_of_target().find(|candidate| {
            candidate.is_allowed && matches!(candidate.rejection, Some(Rejection::Unmeasured(_) | Rejection::NoPrice))
        })
    }

    fn ahead_of_target(&self) -> impl Iterator<Item = &Candidate> {
        self.0.iter().take_while(|candidate| !candidate.can_be_target())
    }

    /// What fits but may not be acted on, for `count` instances.
    pub fn advice(&self, count: u32) -> Vec<Advice> {
        let advise = |code, candidate: &Candidate, text: String| {
            let saving = candidate.monthly_saving_usd.map(|saving| round(saving * f64::from(count), 2));
            let money = saving.map(|saving| format!(" It would save {} a month.", dollars(saving))).unwrap_or_default();
            let evidence = json!({ "type": candidate.shape.name });
            Advice { evidence, monthly_saving_usd: saving, ..Advice::new(code, text + &money) }
        };
        let other = self.ahead_of_target().find(|candidate| !candidate.is_allowed && candidate.rejection.is_none());
        let other = other.map(|candidate| {
            let Shape { name, card, .. } = candidate.shape;
            let text =
                format!("{name} ({card}) holds this load. Try its speed, and then name it with `to` in the rule.");
            advise(AdviceCode::CheaperFamily, candidate, text)
        });
        let unproven = self.unproven().map(|candidate| {
            let text = format!("{} may fit, but {}.", candidate.shape.name, candidate.why_not());
            advise(AdviceCode::Unmeasured, candidate, text)
        });
        other.into_iter().chain(unproven).collect()
    }

    /// The allowed shapes that were passed over, and then the best of the others.
    pub fn runners_up(&self) -> Vec<Value> {
        let target = self.target().map(|target| &target.shape.name);
        let losers = self.0.iter().filter(|candidate| Some(&candidate.shape.name) != target);
        let (allowed, others): (Vec<_>, Vec<_>) = losers.partition(|candidate| candidate.is_allowed);
        let others = others.into_iter().filter(|candidate| candidate.rejection.is_none()).take(OTHERS_SHOWN);
        let describe = |it: &Candidate| {
            let saving = it.monthly_saving_usd;
            json!({ "type": it.shape.name, "monthly_saving_usd": saving, "lost_because": it.why_not() })
        };
        allowed.into_iter().chain(others).map(describe).collect()
    }
}

impl Candidate {
    fn can_be_target(&self) -> bool {
        self.is_allowed && self.rejection.is_none()
    }

    pub fn why_not(&self) -> String {
        match &self.rejection {
            Some(Rejection::TooSmall(why)) => format!("it has {why}"),
            Some(Rejection::Unmeasured(resource)) => format!("it would cut {resource}, whose use is not measured"),
            Some(Rejection::NotOffered) => "it is not offered in this zone".to_owned(),
            Some(Rejection::NoPrice) => "a price is not known here".to_owned(),
            None if self.is_allowed => "it fits, but costs more".to_owned(),
            None => "it fits, but the rule does not name it".to_owned(),
        }
    }
}
