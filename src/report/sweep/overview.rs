//! The whole of a sweep at a glance: its sums, its groups, what to tag, and where the figures come from.

use std::collections::BTreeMap;

use super::finding_text::{self, energy_at_stake, label, tone};
use crate::domain::finding::{Finding, HoldCode, Outcome};
use crate::domain::format::{count, dollars, name_and_id, round};
use crate::domain::report::steps::NextStep;
use crate::domain::report::{Mode, Report, Row, Totals, Untagged};
use crate::domain::standing::Standing;
use crate::domain::tags::LOCAL_DISK;
use crate::domain::time::Time;
use crate::report::labels::{self, footprint, group_name, heading};
use crate::report::sheet::{Cell, Column, Figure, Sheet, Table, Tone, quantity};

/// How many of a sweep's tables come before its resources.
pub const TABLES_ABOVE: usize = 2;

const MOST_EXAMPLES: usize = 2;
/// The parts of a group's bar.
const BARS: [Standing; 5] =
    [Standing::Reclaimable, Standing::Held, Standing::Unmonitored, Standing::Other, Standing::Clear];

/// One line of the headline, for a month.
pub struct Sum {
    pub label: &'static str,
    pub tone: Tone,
    pub usd: f64,
    pub kwh: f64,
    pub kg: f64,
    pub resources: usize,
    pub meaning: String,
}

pub fn sheet(report: &Report, rows: &[Row]) -> Sheet {
    let figure = |sum: Sum| {
        let details = [footprint(sum.kwh, sum.kg), format!("{} {}", quantity(sum.resources as f64), sum.meaning)];
        Figure::new(sum.tone, sum.label, dollars(sum.usd), details)
    };
    let totals = &report.totals;
    let local_disk = format!(
        "{} a month is held only because a stop erases local NVMe disks. To release it: run gpusweep-agent, which can show a \
         disk to be empty; or set local_disk: save, discard-caches or discard in the rule; or have owners add a tag with the key {LOCAL_DISK} \
         and the value discard.",
        dollars(totals.local_disk_monthly_usd)
    );
    let cash = labels::cash(totals.reclaimable_monthly_usd, totals.commitment_monthly_usd);
    let empty = (totals.resources == 0 && report.complete && report.team.is_none())
        .then(|| "No rule selects anything in these regions.".to_owned());
    Sheet {
        title: format!("gpusweep {}", if report.mode == Mode::DryRun { "dry run" } else { "sweep" }),
        scope: scope(report),
        headline: headline(report, rows),
        figures: sums(totals, rows).into_iter().map(figure).collect(),
        callouts: cash.into_iter().chain((totals.local_disk_monthly_usd > 0.0).then_some(local_disk)).collect(),
        tables: vec![done(rows), groups(report), next_steps(report), to_tag(report)],
        errors: report.errors.iter().map(ToString::to_string).collect(),
        notes: empty.into_iter().chain(report.notes.iter().cloned()).collect(),
        method: method(report, rows),
    }
}

fn scope(report: &Report) -> String {
    let accounts = match &report.accounts[..] {
        [] if !report.clusters.is_empty() => String::new(),
        [only] => format!("account {only}"),
        all => count(all.len(), "account"),
    };
    let regions =
        if report.regions.len() <= 3 { report.regions.join(", ") } else { count(report.regions.len(), "region") };
    let clusters = match &report.clusters[..] {
        [] => String::new(),
        [only] => format!("cluster {only}"),
        all => count(all.len(), "cluster"),
    };
    let team = report.team.iter().map(|team| format!("team {team}"));
    let parts = team.chain([accounts, regions, clusters, report.generated_at.friendly()]);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

fn headline(report: &Report, rows: &[Row]) -> (String, String) {
    let Totals { reclaimable_monthly_usd: part, reclaimed_monthly_usd: done, spend_monthly_usd: whole, .. } =
        report.totals;
    let share = if part > 0.0 && whole > 0.0 {
        format!(": {}% of the {} spent", quantity(part / whole * 100.0), dollars(whole))
    } else {
        String::new()
    };
    let mut deeds: BTreeMap<String, usize> = BTreeMap::new();
    rows.iter()
        .filter_map(|row| finding_text::deed(&row.finding))
        .for_each(|deed| *deeds.entry(deed).or_default() += 1);
    let deeds = Vec::from_iter(deeds.iter().map(|(deed, number)| format!("{number} {deed}"))).join(", ");
    match report.mode {
        Mode::DryRun => (dollars(part), format!("a month can be reclaimed{share}.")),
        Mode::Apply if deeds.is_empty() => {
            (dollars(part), format!("a month can be reclaimed{share}. This sweep did nothing."))
        }
        Mode::Apply => (
            dollars(done),
            format!("a month was reclaimed by this sweep: {deeds}. {} more can be.", dollars(part - done)),
        ),
    }
}

/// Failures come first.
fn done(rows: &[Row]) -> Table {
    let columns: [Column<'_, Finding>; 6] = [
        ("Resource", |finding| Cell::text(finding.label())),
        ("Outcome", |finding| Cell::maybe(finding_text::deed(finding))),
        ("Time", |finding| Cell::maybe(finding_text::deed_at(finding).map(Time::friendly))),
        ("Saves a month", |finding| Cell::dollars(finding.monthly_saving_usd.filter(|_| finding.is_acted_on()))),
        ("Team", |finding| Cell::maybe(finding.team.as_ref())),
        ("Region", |finding| Cell::text(&finding.region)),
    ];
    let mut done =
        Vec::from_iter(rows.iter().map(|row| &row.finding).filter(|finding| finding_text::deed(finding).is_some()));
    done.sort_by_key(|finding| finding.outcome != Outcome::Failed);
    Table::new("What was done", &columns, done)
}

fn next_steps(report: &Report) -> Table {
    let columns: [Column<'_, NextStep>; 3] = [
        ("Step", |step| Cell::text(&step.text)),
        ("Worth a month", |step| {
            let bound = if step.is_upper_bound { "up to " } else { "" };
            Cell::Number(Some(step.monthly_usd), format!("{bound}{}", dollars(step.monthly_usd)))
        }),
        ("For", |step| {
            let named = Vec::from_iter(step.examples.iter().take(MOST_EXAMPLES).map(String::as_str)).join(", ");
            Cell::text(if step.resources > step.examples.len().min(MOST_EXAMPLES) {
                format!("{}, such as {named}", count(step.resources, "resource"))
            } else {
                named
            })
        }),
    ];
    Table::new("What to do next", &columns, &report.next_steps).listed(2)
}

pub fn sums(totals: &Totals, rows: &[Row]) -> Vec<Sum> {
    let sum = |standing, [usd, kwh, kg]: [f64; 3], resources, meaning: &str| Sum {
        label: label(standing),
        tone: tone(standing),
        usd,
        kwh,
        kg,
        resources,
        meaning: meaning.to_owned(),
    };
    let with_energy = |usd, standing| {
        let own = rows.iter().map(|row| &row.finding).filter(|finding| Standing::of(finding) == standing);
        let total = |figure: usize| own.clone().filter_map(|finding| energy_at_stake(finding)[figure]).sum();
        [usd, total(0), total(1)]
    };
    let reclaimed = with_energy(totals.reclaimed_monthly_usd, Standing::Reclaimed);
    let both = [totals.reclaimable_monthly_usd, totals.reclaimable_monthly_kwh, totals.reclaimable_monthly_co2e_kg];
    let reclaimable = [0, 1, 2].map(|figure| round(both[figure] - reclaimed[figure], 2).max(0.0));
    let held = [totals.held_monthly_usd, totals.held_monthly_kwh, totals.held_monthly_co2e_kg];
    let unmonitored =
        [totals.unmonitored_monthly_usd, totals.unmonitored_monthly_kwh, totals.unmonitored_monthly_co2e_kg];
    let other = with_energy(totals.other_monthly_usd, Standing::Other);
    let whole = [totals.spend_monthly_usd, totals.monthly_kwh, totals.monthly_co2e_kg];
    let in_all =
        totals.gpu_use_percent.map_or_else(|| "in all".to_owned(), |used| format!("in all, GPUs {used:.0}% used"));
    let is_paused = rows.iter().any(|row| row.finding.holds.contains(&HoldCode::Paused));
    let mut sums = vec![
        sum(
            Standing::Reclaimable,
            reclaimable,
            totals.reclaimable - totals.reclaimed,
            if is_paused { "once the pause ends" } else { "with nothing in the way" },
        ),
        sum(Standing::Held, held, totals.held, "flagged, but a guard applies"),
        sum(
            Standing::Unmonitored,
            unmonitored,
            totals.unmonitored,
            &format!("with too few metrics to judge{}", totals.likely_idle_in_words()),
        ),
    ];
    sums.extend((totals.other > 0).then(|| sum(Standing::Other, other, totals.other, "that gpusweep only lists")));
    sums.splice(
        ..0,
        (totals.reclaimed > 0).then(|| sum(Standing::Reclaimed, reclaimed, totals.reclaimed, "by this sweep")),
    );
    let exempt = with_energy(totals.exempt_monthly_usd, Standing::Exempt);
    sums.extend(
        (totals.exempt > 0).then(|| sum(Standing::Exempt, exempt, totals.exempt, "left alone by an earlier rule")),
    );
    sums.push(Sum { label: "Whole spend", ..sum(Standing::Clear, whole, totals.resources, &in_all) });
    sums
}

fn groups(report: &Report) -> Table {
    let by = heading(report.by);
    let columns: [Column<'_, (String, &Totals)>; 9] = [
        (by, |(name, _)| Cell::text(name)),
        ("Spend by status", |(_, totals)| Cell::Bar(parts(totals))),
        ("Reclaimable", |(_, totals)| Cell::dollars(totals.reclaimable_monthly_usd)),
        ("Held", |(_, totals)| Cell::dollars(totals.held_monthly_usd)),
        ("Spend", |(_, totals)| Cell::dollars(totals.spend_monthly_usd)),
        ("kWh", |(_, totals)| Cell::quantity(totals.monthly_kwh)),
        ("kg CO2e", |(_, totals)| Cell::quantity(totals.monthly_co2e_kg)),
        ("GPUs", |(_, totals)| Cell::quantity(totals.gpus)),
        ("Use", |(_, totals)| Cell::percent(totals.gpu_use_percent)),
    ];
    let rows: Vec<_> =
        report.groups.iter().map(|group| (group_name(group.name.as_deref(), report.by), &group.totals)).collect();
    let rest = match (report.totals.exempt, report.totals.unknown) {
        (0, 0) => "In use",
        (0, _) => "In use, or unknown",
        _ => "The rest",
    };
    let names = BARS.iter().map(|standing| label(*standing)).take(4).chain([rest]);
    let legend = parts(&report.totals).into_iter().zip(names).filter(|((_, usd), _)| *usd > 0.0);
    Table::new(&format!("Monthly spend by {}", by.to_lowercase()), &columns, &rows)
        .with_legend(legend.map(|((tone, _), name)| (tone, name)))
        .with_total(&columns, &("All".to_owned(), &report.totals))
}

fn parts(totals: &Totals) -> Vec<(Tone, f64)> {
    let named = [
        totals.reclaimable_monthly_usd,
        totals.held_monthly_usd,
        totals.unmonitored_monthly_usd,
        totals.other_monthly_usd,
    ];
    let rest = totals.spend_monthly_usd - named.iter().sum::<f64>();
    BARS.map(tone).into_iter().zip(named.into_iter().chain([rest])).collect()
}

fn to_tag(report: &Report) -> Table {
    let columns: [Column<'_, (&Untagged, Option<&str>)>; 4] = [
        ("Resource", |(each, name)| Cell::text(name_and_id(*name, &each.id))),
        ("A month", |(each, _)| Cell::dollars(each.monthly_cost_usd)),
        ("Region", |(each, _)| Cell::text(&each.region)),
        ("Account", |(each, _)| Cell::text(&each.account)),
    ];
    let named = report.findings.loose().iter().map(|it| ([&it.account, &it.region, &it.id], it.name.as_deref()));
    let names = BTreeMap::from_iter(named);
    let rows = report.untagged.iter().map(|it| (it, names.get(&[&it.account, &it.region, &it.id]).copied().flatten()));
    let cost: f64 = report.untagged.iter().filter_map(|each| each.monthly_cost_usd).sum();
    let tag = report.untagged.first().map_or("", |each| &each.tag);
    let caption = format!(
        "{} a month belongs to no {}. Give each of these the tag \"{tag}\".",
        dollars(cost),
        report.by.or_team()
    );
    Table::new("What to tag", &columns, &Vec::from_iter(rows)).with_caption(caption)
}

pub fn resources<'a>(title: &str, rows: impl IntoIterator<Item = &'a Row>) -> Table {
    let columns: [Column<'_, Row>; 10] = [
        ("Resource", |row| Cell::text(row.finding.label())),
        ("Status", |row| Cell::text(finding_text::status(&row.finding))),
        ("Team", |row| Cell::maybe(row.finding.team.as_ref())),
        ("Cost a month", |row| Cell::dollars(row.cost())),
        ("Saving a month", |row| Cell::dollars(row.saving())),
        ("kWh", |row| Cell::quantity(energy_at_stake(&row.finding)[0])),
        ("kg CO2e", |row| Cell::quantity(energy_at_stake(&row.finding)[1])),
        ("Why", |row| Cell::text(finding_text::reason_and_holds(&row.finding))),
        ("Rule", |row| Cell::text(&row.finding.rule)),
        ("Next", |row| Cell::maybe(finding_text::next_step(&row.finding))),
    ];
    Table::new(title, &columns, rows)
}

fn method(report: &Report, rows: &[Row]) -> Vec<String> {
    let totals = &report.totals;
    let billing = || rows.iter().map(|row| &row.finding).filter(|finding| finding.monthly_cost_usd != Some(0.0));
    let mut lines = vec![match report.mode {
        Mode::DryRun => "Nothing was changed. A month is 730 hours.".to_owned(),
        Mode::Apply => format!("Run {}. A month is 730 hours.", report.run_id),
    }];
    if rows.len() < totals.resources {
        lines.push("Each checkpoint counts as a resource, and a run's are listed together.".to_owned());
    }
    lines.extend(labels::prices(billing().filter_map(|finding| finding.price_source)));
    if report.discount_percent > 0.0 {
        lines.push(format!(
            "The policy's discount of {}% is taken off list prices, and not off spot or billed ones.",
            report.discount_percent
        ));
    }
    lines.extend(labels::unpriced(totals.unpriced, "resource"));
    lines.extend(labels::energy(billing().filter_map(|finding| finding.energy_source)));
    if totals.unmetered > 0 {
        lines.push(format!("Energy and carbon leave out {} of unknown power.", count(totals.unmetered, "resource")));
    }
    lines.extend(report.sweep_cost.map(|cost| {
        let usd = if cost.usd < 0.005 { "under $0.01".to_owned() } else { dollars(cost.usd) };
        let (calls, metrics) = (quantity(cost.calls as f64), quantity(cost.metrics_read as f64));
        format!("This sweep cost {usd} in API charges: {calls} calls, {metrics} metrics read.")
    }));
    lines
}
