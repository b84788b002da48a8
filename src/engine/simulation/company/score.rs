//! The last week's idle dollars, by what the accounts really billed. gpusweep's findings only name what held the rest.

use std::collections::BTreeMap;
use std::fmt;

use strum::VariantArray;

use super::habits::is_in_hours;
use super::inventory::Row;
use super::site::Harm;
use crate::domain::finding::{Finding, Outcome, Verdict};
use crate::domain::format::dollars;
use crate::domain::notice::Notice;
use crate::domain::policy::Action;
use crate::domain::series::BUCKET;
use crate::domain::time::{HOUR, Time, WEEK};
use crate::engine::simulation::world::World;
use crate::sample::NOW;

#[derive(Default)]
pub struct Score {
    pub gpus: u32,
    pub people: usize,
    pub idle_usd: BTreeMap<Row, f64>,
    /// By row, and by what holds it.
    pub remaining_usd: BTreeMap<(Row, String), f64>,
    pub harm: Vec<(Time, Harm, String)>,
    pub messages: Vec<Vec<Notice>>,
    pub errors: Vec<String>,
    pub end: Time,
    /// What the latest sweep said of each resource.
    holds: BTreeMap<String, String>,
}

/// With a rank, since the rule that has come furthest speaks for a resource.
fn hold_of(finding: &Finding) -> (u8, String) {
    let codes = Vec::from_iter(finding.holds.iter().chain(finding.guards.iter().map(|guard| &guard.code)));
    match (finding.verdict, finding.outcome, codes.first()) {
        (Verdict::Clear, ..) => (0, "not yet idle for long enough".to_owned()),
        _ if [Action::Report, Action::Notify].contains(&finding.action) => (2, "only its owner can act".to_owned()),
        (Verdict::Unknown, ..) => (1, "no metrics".to_owned()),
        (_, Outcome::Started | Outcome::Done, _) => (5, "being switched off".to_owned()),
        (.., Some(code)) => (3, format!("held as {code}")),
        _ => (4, "its warning and grace".to_owned()),
    }
}

impl Score {
    pub fn see_findings(&mut self, findings: impl Iterator<Item = Finding>) {
        let mut furthest = BTreeMap::new();
        for finding in findings {
            let hold = hold_of(&finding);
            furthest.entry(finding.id).and_modify(|own| *own = hold.clone().max(std::mem::take(own))).or_insert(hold);
        }
        self.holds.extend(furthest.into_iter().map(|(id, (_, hold))| (id, hold)));
    }

    pub fn see_bucket(&mut self, world: &World) {
        let assets = world.site.iter().flat_map(|site| &site.assets);
        for (id, asset) in assets.filter(|(_, it)| it.row != Row::Work && !it.plan.at(world.now).is_work()) {
            let usd = asset.hourly_usd * BUCKET.as_seconds() as f64 / HOUR.as_seconds() as f64;
            *self.idle_usd.entry(asset.row).or_default() += usd;
            let (share, is_for_undo) = world.billed(id, asset);
            let hold = match self.holds.get(id) {
                _ if share == 0.0 => continue,
                _ if is_for_undo => "copies that are kept to bring it back",
                _ if asset.is_attended && is_in_hours(&asset.zone, world.now) => "its owner's working hours",
                hold => hold.map_or("no rule has it", String::as_str),
            };
            *self.remaining_usd.entry((asset.row, hold.to_owned())).or_default() += share * usd;
        }
    }

    /// The idle dollars of these rows, and the share of them that is no longer billed.
    pub fn reclaimed(&self, is_counted: impl Fn(Row) -> bool) -> (f64, f64) {
        let idle: f64 = self.idle_usd.iter().filter(|(row, _)| is_counted(**row)).map(|(_, usd)| usd).sum();
        let left: f64 = self.remaining_usd.iter().filter(|((row, _), _)| is_counted(*row)).map(|(_, usd)| usd).sum();
        (idle, 1.0 - left / idle)
    }

    /// The messages of whoever got the most, in each week. What has no owner goes to a channel.
    pub fn most_messages(&self) -> Vec<Vec<&[Notice]>> {
        let of_week = |start: Time| {
            let mut by_person: BTreeMap<_, Vec<&[Notice]>> = BTreeMap::new();
            for notices in self.direct_messages(start) {
                by_person.entry(&notices[0].finding.owner).or_default().push(notices);
            }
            by_person.into_values().max_by_key(Vec::len).unwrap_or_default()
        };
        (0..).map(|week| NOW + WEEK.times(week)).take_while(|start| *start < self.end).map(of_week).collect()
    }

    fn direct_messages(&self, week: Time) -> impl Iterator<Item = &[Notice]> {
        let is_its = move |first: &Notice| first.finding.owner.is_some() && (week..week + WEEK).contains(&first.at);
        self.messages.iter().map(Vec::as_slice).filter(move |notices| is_its(&notices[0]))
    }

    pub fn count(&self, harm: Harm, since: Time) -> usize {
        self.harm.iter().filter(|(at, own, _)| *own == harm && *at >= since).count()
    }
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((whole, share), last_week) = (self.reclaimed(|row| row != Row::Prepaid), self.end - WEEK);
        writeln!(out, "\n{} GPUs and {} people. In the last week:\n", self.gpus, self.people)?;
        writeln!(out, "Reclaimed: {:.1}% of {} idle and not prepaid\n", 100.0 * share, dollars(whole))?;
        writeln!(out, "{:<46}{:>10}{:>11}{:>16}", "", "Idle", "Reclaimed", "Left, of all")?;
        for row in self.idle_usd.keys() {
            let (idle, share) = self.reclaimed(|own| own == *row);
            writeln!(out, "{:<46}{:>10}{:>10.1}%", row.to_string(), dollars(idle), 100.0 * share)?;
            let mut left = Vec::from_iter(self.remaining_usd.iter().filter(|((own, _), _)| own == row));
            left.sort_by(|a, b| b.1.total_cmp(a.1));
            for ((_, hold), usd) in left {
                let of_all =
                    if *row == Row::Prepaid { "apart".to_owned() } else { format!("{:.1}%", 100.0 * usd / whole) };
                writeln!(out, "  {hold:<44}{:>10}{of_all:>27}", dollars(*usd))?;
            }
        }
        writeln!(out, "\n{:<46}{:>10}{:>11}", "Harm", "Last week", "All weeks")?;
        for harm in Harm::VARIANTS {
            writeln!(
                out,
                "{:<46}{:>10}{:>11}",
                harm.to_string(),
                self.count(*harm, last_week),
                self.count(*harm, NOW)
            )?;
        }
        let mut by_id: BTreeMap<&str, usize> = BTreeMap::new();
        let worst = self.harm.iter().filter(|(_, harm, _)| *harm <= Harm::FilesLost);
        worst.for_each(|(.., id)| *by_id.entry(id).or_default() += 1);
        by_id.iter().try_for_each(|(id, count)| writeln!(out, "  {id} lost work or files {count} times"))?;

        let (mean, most) = (self.direct_messages(last_week).count() as f64 / self.people as f64, self.most_messages());
        writeln!(out, "\nMessages for each person in the last week: {mean:.2}")?;
        writeln!(out, "The most that one person got, week by week: {:?}", Vec::from_iter(most.iter().map(Vec::len)))?;
        for Notice { at, news, finding, .. } in most.last().into_iter().flatten().map(|notices| &notices[0]) {
            writeln!(out, "  {}: {} of {}, by {}", at.friendly(), news.topic(), finding.id, finding.rule)?;
        }
        Ok(())
    }
}
