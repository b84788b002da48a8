//! The scheduled dry run's daily message.

use serde_json::{Value, json};

use super::blocks::{code, context, header, prose, section};
use super::messages::{MOST_BYTES, name};
use crate::domain::finding::Finding;
use crate::domain::format::{count, dollars};
use crate::domain::report::Report;
use crate::domain::standing::{Standing, stake};

const DIGEST_LINES: usize = 8;

pub fn message(report: &Report, saved_at: Option<&str>) -> Value {
    let totals = &report.totals;
    let title = if report.complete || totals.reclaimable > 0 {
        format!("gpusweep dry run: {} a month is reclaimable", dollars(totals.reclaimable_monthly_usd))
    } else {
        "gpusweep dry run: not everything could be read".to_owned()
    };
    let mut blocks = vec![
        header(&title),
        section(&format!(
            "*Reclaimable* {} a month in {}, or {:.0} kWh and {:.0} kg CO2e\n*Held by a guard* {} in {}\n*Unmonitored* {} in {}{}",
            dollars(totals.reclaimable_monthly_usd),
            count(totals.reclaimable, "resource"),
            totals.reclaimable_monthly_kwh,
            totals.reclaimable_monthly_co2e_kg,
            dollars(totals.held_monthly_usd),
            count(totals.held, "resource"),
            dollars(totals.unmonitored_monthly_usd),
            count(totals.unmonitored, "resource"),
            totals.likely_idle_in_words(),
        )),
    ];
    blocks.extend(report.team.as_deref().map(|team| context(&format!("For the team {} alone.", code(team)))));
    blocks.extend(costliest(report, |standing| standing <= Standing::Held));
    blocks.extend(incomplete(report));
    blocks.push(footer("Nothing was changed, and nobody was warned.", saved_at));
    json!({ "text": title, "blocks": blocks })
}

/// A block for each of the costliest resources whose standing `is_shown`.
pub fn costliest(report: &Report, is_shown: fn(Standing) -> bool) -> Vec<Value> {
    let mut shown: Vec<Finding> = report.rows().into_iter().map(|row| row.finding).collect();
    shown.retain(|finding| is_shown(Standing::of(finding)));
    shown.sort_by(|a, b| stake(b).unwrap_or(0.0).total_cmp(&stake(a).unwrap_or(0.0)));
    let mut bytes = 0;
    let fits = |line: &Value| {
        bytes += line.to_string().len();
        bytes < MOST_BYTES - 3000
    };
    shown.iter().take(DIGEST_LINES).map(digest_line).take_while(fits).collect()
}

pub fn incomplete(report: &Report) -> Option<Value> {
    let (errors, first) = (count(report.errors.len(), "error"), prose(&report.errors.first()?.to_string()));
    Some(section(&format!(":warning: *This sweep was incomplete*, with {errors}. The first: {first}")))
}

pub fn footer(text: &str, saved_at: Option<&str>) -> Value {
    let report = saved_at.map(|address| format!(" The whole report: {}", code(address)));
    context(&format!("{text}{}", report.unwrap_or_default()))
}

fn digest_line(finding: &Finding) -> Value {
    let price =
        stake(finding).map_or_else(|| "price unknown".to_owned(), |stake| format!("{} a month", dollars(stake)));
    let held = finding.guards.first().map(|guard| format!(" Held: {}.", prose(&guard.detail))).unwrap_or_default();
    section(&format!("{}, {price}: {}.{held}", name(finding), prose(&finding.reason)))
}
