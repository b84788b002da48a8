//! The weekly message of a schedule that acts: what was done and saved, and what is still in the way.

use serde_json::{Value, json};

use super::blocks::{header, moment, section};
use super::digest::{costliest, footer, incomplete};
use crate::domain::format::{count, dollars};
use crate::domain::report::{Report, Totals};
use crate::domain::savings::Savings;
use crate::domain::standing::Standing;

pub struct Week<'a> {
    /// Of the sweep at its end.
    pub report: &'a Report,
    pub savings: &'a Savings,
    pub totals_before: &'a Totals,
    pub saved_before: Option<f64>,
    pub saved_at: Option<&'a str>,
}

pub fn message(Week { report, savings, totals_before: before, saved_before, saved_at }: &Week<'_>) -> Value {
    let (now, done) = (&report.totals, savings.totals);
    let saved = done.first_30_days_usd;
    let carried = (done.carried_over_usd > 0.0)
        .then(|| format!(". Actions over 30 days old carried over {} more", dollars(done.carried_over_usd)));
    let title = format!("gpusweep's week: {} saved, with {}", dollars(saved), count(done.actions, "action"));
    let since = savings.since.map(|since| format!(" since {}", moment(since))).unwrap_or_default();
    let lines = [
        format!("*Done* {}{since}, of which owners reversed {}", count(done.actions, "action"), done.reversed),
        format!(
            "*Saved* {}{}{}",
            dollars(saved),
            saved_before.map(|usd| change(saved, usd)).unwrap_or_default(),
            carried.unwrap_or_default()
        ),
        format!(
            "*Held by a guard* {} a month in {}{}",
            dollars(now.held_monthly_usd),
            count(now.held, "resource"),
            change(now.held_monthly_usd, before.held_monthly_usd)
        ),
        format!(
            "*Unmonitored* {} a month in {}{}{}",
            dollars(now.unmonitored_monthly_usd),
            count(now.unmonitored, "resource"),
            change(now.unmonitored_monthly_usd, before.unmonitored_monthly_usd),
            now.likely_idle_in_words()
        ),
    ];
    let mut blocks = vec![header(&title), section(&lines.join("\n"))];
    blocks.extend(costliest(report, |standing| matches!(standing, Standing::Held | Standing::Unmonitored)));
    blocks.extend(incomplete(report));
    blocks.push(footer("`gpusweep history` lists each action.", *saved_at));
    json!({ "text": title, "blocks": blocks })
}

fn change(now: f64, before: f64) -> String {
    match now - before {
        more if more >= 0.5 => format!(", up {} on the week before", dollars(more)),
        less if less <= -0.5 => format!(", down {} on the week before", dollars(-less)),
        _ => ", as the week before".to_owned(),
    }
}
