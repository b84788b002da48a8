//! What is paused, due, under way and stopped.

use std::io::{self, Write};

use super::sheet::csv::{self, Line};
use super::sheet::{Cell, Column, Figure, Sheet, Table, Tabular, Tone};
use crate::domain::finding::Hold;
use crate::domain::format::{count, dollars, name_and_id};
use crate::domain::pause::Pause;
use crate::domain::status::{Entry, Status};

impl Tabular for Status {
    fn sheet(&self) -> Sheet {
        let last = self.last_sweep_at.map_or_else(
            || "The store has no report of any sweep.".to_owned(),
            |at| format!("The last sweep was at {}, {} ago.", at.friendly(), (self.generated_at - at).roughly()),
        );
        let worth = |entries: &[Entry]| {
            let usd = entries.iter().filter_map(|entry| entry.monthly_saving_usd).sum::<f64>();
            (usd > 0.0).then(|| format!("worth {} a month", dollars(usd)))
        };
        let first = self.due.first().map(|entry| format!("the first after {}", entry.at.friendly()));
        let wakes = self.stopped.iter().filter(|entry| entry.wake_by.is_some()).count();
        let pause =
            |hold: Hold| format!("Nothing is warned of or acted on: {}. To end that, {}.", hold.detail, hold.lever);
        let stopped =
            worth(&self.stopped).into_iter().chain((wakes > 0).then(|| format!("{} owed", count(wakes, "wake"))));
        let method = "This is what the last sweep left in the store. What is due is looked at again before anything is \
                      done.";
        Sheet {
            title: "gpusweep status".to_owned(),
            scope: self.generated_at.friendly(),
            headline: (if self.paused { "Paused." } else { "Not paused." }.to_owned(), last),
            figures: vec![
                Figure::new(Tone::Amber, "Due", self.due.len(), first.into_iter().chain(worth(&self.due))),
                Figure::new(Tone::Blue, "Under way", self.open.len(), []),
                Figure::new(Tone::Green, "Stopped", self.stopped.len(), stopped),
            ],
            callouts: self.pauses.iter().map(|each| pause(each.hold())).collect(),
            tables: vec![
                table("Due", "After", &self.due),
                table("Under way", "Since", &self.open),
                table("Stopped", "At", &self.stopped),
            ],
            errors: self.errors.iter().map(ToString::to_string).collect(),
            method: vec![method.to_owned()],
            ..Sheet::default()
        }
    }

    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns: &[Column<'_, Line<(&str, &Entry), &Pause>>] = &[
            ("list", |line| line.either(|(list, _)| Cell::text(list), |_| Cell::text("paused"))),
            ("id", |line| line.row(|(_, row)| Some(&row.id))),
            ("name", |line| line.row(|(_, row)| row.name.as_ref())),
            ("resource", |line| line.row(|(_, row)| Some(row.resource))),
            ("account", |line| {
                line.either(|(_, row)| Cell::text(&row.account), |it| Cell::maybe(it.area.account.as_ref()))
            }),
            ("region", |line| {
                line.either(|(_, row)| Cell::text(&row.region), |it| Cell::maybe(it.area.region.as_ref()))
            }),
            ("at", |line| line.either(|(_, row)| Cell::text(row.at), |it| Cell::text(it.at))),
            ("what", |line| line.either(|(_, row)| Cell::text(&row.what), |it| Cell::text(it.hold().detail))),
            ("rule", |line| line.row(|(_, row)| row.rule.as_ref())),
            ("team", |line| line.row(|(_, row)| row.team.as_ref())),
            ("owner", |line| line.row(|(_, row)| row.owner.as_ref())),
            ("monthly_saving_usd", |line| {
                line.either(|(_, row)| Cell::dollars(row.monthly_saving_usd), |_| Cell::dollars(None))
            }),
            ("to", |line| line.row(|(_, row)| row.told.as_ref()?.to.as_ref())),
            ("route", |line| line.row(|(_, row)| row.told.as_ref().map(|told| told.route))),
            ("wake_by", |line| line.row(|(_, row)| row.wake_by)),
        ];
        let lists = [("due", &self.due), ("open", &self.open), ("stopped", &self.stopped)];
        let entries = lists.into_iter().flat_map(|(list, all)| all.iter().map(move |entry| Line::Row((list, entry))));
        csv::write(out, columns, &Vec::from_iter(self.pauses.iter().map(Line::Pause).chain(entries)))
    }
}

fn table(title: &str, time: &str, entries: &[Entry]) -> Table {
    let columns: [Column<'_, Entry>; 8] = [
        (time, |row| Cell::text(row.at.friendly())),
        ("Resource", |row| Cell::text(name_and_id(row.name.as_deref(), &row.id))),
        ("What", |row| {
            Cell::text(row.rule.as_ref().map_or_else(|| row.what.clone(), |rule| format!("{} [{rule}]", row.what)))
        }),
        ("Team", |row| Cell::maybe(row.team.as_ref())),
        ("Owner", |row| Cell::maybe(row.owner.as_ref())),
        ("Where", |row| Cell::text(format!("{} {}", row.account, row.region))),
        ("Warning", |row| Cell::maybe(row.told.as_ref())),
        ("Wake", |row| Cell::maybe(row.wake_by.map(|at| format!("back by {}", at.friendly())))),
    ];
    Table::new(title, &columns, entries).listed(2)
}
