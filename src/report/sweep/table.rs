//! The terminal report: the dollars first, then each group's resources, the costliest on top.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;

use super::finding_text::{self, next_step};
use super::overview;
use crate::domain::attribution::Owned;
use crate::domain::finding::{AdviceCode, Finding, HoldCode, Outcome};
use crate::domain::format::{count, dollars, round};
use crate::domain::prices::PriceSource;
use crate::domain::report::{Group, Report, Row};
use crate::domain::standing::{Standing, stake};
use crate::report::Layout;
use crate::report::labels::{footprint, group_name};
use crate::report::page::{BAD, BOLD, DIM, GOOD, PLAIN, Page, WARN};
use crate::report::sheet::{Tone, quantity, terminal};

/// Where a finding's text starts, past its badge.
const MARGIN: usize = 12;

/// `rows` are in the order in which to list them.
pub fn render(report: &Report, rows: &[Row], layout: Layout) -> String {
    let mut page = Page::new(layout.width);
    let sheet = overview::sheet(report, rows);
    page.paragraph(0, &format!("{}: {}", sheet.title, sheet.scope), BOLD);
    page.blank();
    headline(&mut page, report, rows);
    terminal::callouts(&mut page, &sheet);
    let (above, below) = sheet.tables.split_at(overview::TABLES_ABOVE);
    above.iter().for_each(|table| terminal::table(&mut page, table, layout));

    let mut listed: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for Row { finding, .. } in rows {
        if layout.all || Standing::of(finding) != Standing::Clear || !finding.advice.is_empty() {
            listed.entry(finding.group_key(report.by)).or_default().push(finding);
        }
    }
    for each in &report.groups {
        if let Some(findings) = listed.get(&each.name.as_deref().map(str::to_lowercase)) {
            group(&mut page, report, each, findings);
        }
    }
    below.iter().for_each(|table| terminal::table(&mut page, table, layout));
    footer(&mut page, report, rows, layout.all);
    terminal::closing(&mut page, &sheet);
    page.finish()
}

fn headline(page: &mut Page, report: &Report, rows: &[Row]) {
    let sums = overview::sums(&report.totals, rows);
    let digits = quantity(report.totals.resources as f64).len();
    let money = dollars(report.totals.spend_monthly_usd).len().max(10);
    let energy = quantity(report.totals.monthly_kwh).len().max(8);
    let line = |[label, usd, kwh, kg]: [&str; 4]| format!("  {label:<11} {usd:>money$} {kwh:>energy$} {kg:>energy$}  ");
    page.line(&line(["", "a month", "kWh", "kg CO2e"]), DIM);
    for sum in sums {
        let style = match sum.tone {
            Tone::Green => GOOD,
            Tone::Amber | Tone::Violet => WARN,
            Tone::Blue | Tone::Grey => BOLD,
        };
        let lead = line([sum.label, &dollars(sum.usd), &quantity(sum.kwh), &quantity(sum.kg)]);
        page.item((&lead, style), &format!("{:>digits$} {}", quantity(sum.resources as f64), sum.meaning), PLAIN);
    }
}

fn group(page: &mut Page, report: &Report, Group { name, totals }: &Group, findings: &[&Finding]) {
    let sums = [
        (totals.reclaimed_monthly_usd, "reclaimed"),
        (round(totals.reclaimable_monthly_usd - totals.reclaimed_monthly_usd, 2), "reclaimable"),
        (totals.held_monthly_usd, "held"),
        (totals.unmonitored_monthly_usd, "unmonitored"),
    ];
    let sums: Vec<String> =
        sums.iter().filter(|(sum, _)| *sum > 0.0).map(|(sum, label)| format!("{} {label}", dollars(*sum))).collect();
    page.blank();
    page.row(("", PLAIN), &group_name(name.as_deref(), report.by), &sums.join(", "), BOLD);
    page.rule();
    for finding in findings {
        let (word, style) = badge(finding);
        let price = stake(finding).map_or_else(|| "no price".to_owned(), |stake| format!("{}/mo", dollars(stake)));
        page.row((&format!("{word:<MARGIN$}"), style), &finding.label(), &price, BOLD);
        page.phrases(MARGIN, &facts(report, finding), DIM);
        details(page, finding, MARGIN, false);
    }
}

/// The closing lines count the sources of all prices. Here, only a price that is not the list's is marked.
fn facts(report: &Report, finding: &Finding) -> Vec<String> {
    let [kwh, kg] = finding_text::energy_at_stake(finding);
    let source = finding.energy_source.map(|source| format!(" ({source})")).unwrap_or_default();
    let facts = [
        finding.resource_type.clone(),
        Some(finding_text::place(finding, &report.accounts)),
        finding.owner.clone(),
        kwh.map(|kwh| kg.map_or_else(|| format!("{} kWh", quantity(kwh)), |kg| footprint(kwh, kg)) + &source),
        match finding.price_source {
            Some(PriceSource::Spot) => Some("spot price".to_owned()),
            Some(PriceSource::Estimate) => Some("estimated price".to_owned()),
            _ => None,
        },
    ];
    facts.into_iter().flatten().collect()
}

pub fn badge(finding: &Finding) -> (String, Style) {
    match Standing::of(finding) {
        Standing::Reclaimed => ("reclaimed".to_owned(), GOOD),
        Standing::Reclaimable => (finding.when.to_string(), GOOD),
        Standing::Exempt => ("exempt".to_owned(), DIM),
        Standing::Held => ("held".to_owned(), WARN),
        Standing::Unmonitored => ("unmonitored".to_owned(), WARN),
        Standing::Unknown => ("unknown".to_owned(), WARN),
        Standing::Other => ("billing".to_owned(), PLAIN),
        Standing::Clear => ("clear".to_owned(), DIM),
    }
}

/// Why, what stands in the way, and what happens next. Unless `in_full`, what the headline and footer say is left out.
pub fn details(page: &mut Page, finding: &Finding, margin: usize, in_full: bool) {
    let lead = |mark: &str| format!("{}{mark} ", " ".repeat(margin));
    page.paragraph(margin, &finding.reason, PLAIN);
    for guard in &finding.guards {
        let lever =
            if in_full || guard.code != HoldCode::LocalDisk { format!(" ({})", guard.lever) } else { String::new() };
        page.item((&lead("!"), WARN), &format!("{}{lever}", guard.detail), PLAIN);
    }
    for advice in finding.advice.iter().filter(|advice| in_full || advice.code != AdviceCode::MonitorGpus) {
        page.item((&lead("*"), DIM), &advice.text, PLAIN);
    }
    if let Some(copy) = &finding.disk_copy {
        page.item((&lead("*"), DIM), &format!("Saved first: {}.", copy.in_words()), PLAIN);
    }
    if let Some(next) = next_step(finding) {
        let style = if finding.outcome == Outcome::Failed { BAD } else { PLAIN };
        page.item((&lead(">"), GOOD), &format!("{next} [{}]", finding.rule), style);
    }
}

fn footer(page: &mut Page, report: &Report, rows: &[Row], all: bool) {
    let totals = &report.totals;
    page.blank();
    let advice = rows.iter().flat_map(|row| &row.finding.advice);
    let how_to_monitor: BTreeSet<_> =
        advice.filter(|advice| advice.code == AdviceCode::MonitorGpus).map(|advice| &advice.text).collect();
    for text in how_to_monitor {
        page.item(("Unmonitored: ", WARN), text, PLAIN);
    }
    if totals.clear > 0 && !all {
        let text = format!("{} of {} clear; --all lists each.", totals.clear, count(totals.resources, "resource"));
        page.paragraph(0, &text, DIM);
    }
}
