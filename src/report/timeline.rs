//! What happened in a period, and who did it.

use std::io::{self, Write};

use super::sheet::csv::{self, Line};
use super::sheet::{Cell, Column, Figure, Sheet, Table, Tabular, Tone};
use crate::domain::format::{count, name_and_id};
use crate::domain::pause::Switched;
use crate::domain::time::Time;
use crate::domain::timeline::{Entry, Timeline, What};

impl Tabular for Timeline {
    fn sheet(&self) -> Sheet {
        let figure = |tone, label, kinds: &[What], meaning: &str| {
            let number = self.events.iter().filter(|entry| kinds.contains(&entry.event)).count();
            Figure::new(tone, label, number, [meaning.to_owned()])
        };
        Sheet {
            title: "gpusweep history".to_owned(),
            scope: format!("{} to {}", self.since.format("%Y-%m-%d %H:%M"), self.until.friendly()),
            headline: (count(self.events.len(), "event"), "in this period.".to_owned()),
            figures: vec![
                figure(Tone::Blue, "Warnings", &[What::Warned], "given"),
                figure(Tone::Green, "Actions", &[What::Acted], "done"),
                figure(
                    Tone::Violet,
                    "Reversed",
                    &[What::Undone, What::Started, What::Restarted],
                    "by an undo or a start",
                ),
                figure(Tone::Amber, "Failed", &[What::Failed], "actions, undos and wakes"),
            ],
            tables: vec![pauses(self), events(self)],
            ..Sheet::default()
        }
    }

    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns: &[Column<'_, Line<&Entry, &Switched>>] = &[
            ("at", |line| Cell::text(at(line))),
            ("event", |line| line.either(|row| Cell::text(row.event), |it| Cell::text(verb(it)))),
            ("id", |line| line.row(|row| Some(&row.id))),
            ("name", |line| line.row(|row| row.name.as_ref())),
            ("resource", |line| line.row(|row| Some(row.resource))),
            ("account", |line| {
                line.either(|row| Cell::text(&row.account), |it| Cell::maybe(it.pause.area.account.as_ref()))
            }),
            ("region", |line| {
                line.either(|row| Cell::text(&row.region), |it| Cell::maybe(it.pause.area.region.as_ref()))
            }),
            ("team", |line| line.row(|row| row.team.as_ref())),
            ("owner", |line| line.row(|row| row.owner.as_ref())),
            ("rule", |line| line.row(|row| row.rule.as_ref())),
            ("action", |line| line.row(|row| row.action.as_ref())),
            ("text", |line| line.either(|row| Cell::text(&row.text), in_words)),
            ("by", |line| line.either(|row| Cell::text(&row.by), |it| Cell::text(&it.pause.by))),
            ("to", |line| line.row(|row| row.to.as_ref())),
            ("route", |line| line.row(|row| row.route)),
            ("run_id", |line| line.row(|row| row.run_id.as_ref())),
        ];
        let mut lines = Vec::from_iter(self.pauses.iter().map(Line::Pause).chain(self.events.iter().map(Line::Row)));
        lines.sort_by_key(at);
        csv::write(out, columns, &lines)
    }
}

fn at(line: &Line<&Entry, &Switched>) -> Time {
    line.either(|row| row.at, |it| it.pause.at)
}

fn verb(switched: &Switched) -> &'static str {
    if switched.paused { "paused" } else { "resumed" }
}

fn in_words(switched: &Switched) -> Cell {
    let Switched { pause, .. } = switched;
    Cell::text(format!("{} {} sweeps{}{}", pause.by, verb(switched), pause.area.in_words(), pause.terms()))
}

/// The latest first, since long tables are cut at their end.
fn events(timeline: &Timeline) -> Table {
    let columns: [Column<'_, Entry>; 6] = [
        ("Time", |row| Cell::text(row.at.friendly())),
        ("Resource", |row| Cell::text(name_and_id(row.name.as_deref(), &row.id))),
        ("What", |row| Cell::text(&row.text)),
        ("By", |row| Cell::text(format!("by {}", row.by))),
        ("Team", |row| Cell::maybe(row.team.as_ref())),
        ("Where", |row| Cell::text(format!("{} {}", row.account, row.region))),
    ];
    Table::new("Events, the latest first", &columns, timeline.events.iter().rev()).listed(2)
}

fn pauses(timeline: &Timeline) -> Table {
    let columns: [Column<'_, Switched>; 2] = [("Time", |row| Cell::text(row.pause.at.friendly())), ("What", in_words)];
    Table::new("Pauses", &columns, timeline.pauses.iter().rev()).listed(2)
}
