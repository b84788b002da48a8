//! What an edit of a policy would change.

use std::io::{self, Write};

use strum::VariantArray;

use super::sheet::{Cell, Column, Figure, Sheet, Table, Tabular, Tone, csv};
use crate::domain::diff::{Change, Diff, Effect};
use crate::domain::format::{count, dollars, name_and_id};

impl Tabular for Diff {
    fn sheet(&self) -> Sheet {
        let figure = |effect: &Effect| {
            let (total, (title, tone, meaning)) = (self.totals.get(effect)?, words(*effect));
            Some(Figure::new(
                tone,
                title,
                total.resources,
                [format!("{} a month {meaning}", dollars(total.monthly_usd))],
            ))
        };
        let headline = match self.changes.len() {
            0 => ("Nothing".to_owned(), "would change for the resources as they are now.".to_owned()),
            changes => (count(changes, "change"), "would follow from this edit.".to_owned()),
        };
        Sheet {
            title: "gpusweep diff".to_owned(),
            scope: format!("as of {}", self.generated_at.friendly()),
            headline,
            figures: Effect::VARIANTS.iter().filter_map(figure).collect(),
            tables: Effect::VARIANTS.iter().map(|effect| table(self, *effect)).collect(),
            errors: self.errors.iter().map(ToString::to_string).collect(),
            notes: self.notes.clone(),
            method: vec![
                "Nothing was changed. Both policies judged the same readings, with no limit and no pause.".to_owned(),
            ],
            ..Sheet::default()
        }
    }

    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns: &[Column<'_, Change>] = &[
            ("change", |row| Cell::text(row.change)),
            ("id", |row| Cell::text(&row.id)),
            ("name", |row| Cell::maybe(row.name.as_ref())),
            ("resource", |row| Cell::text(row.resource)),
            ("account", |row| Cell::text(&row.account)),
            ("region", |row| Cell::text(&row.region)),
            ("team", |row| Cell::maybe(row.team.as_ref())),
            ("rule", |row| Cell::text(&row.rule)),
            ("action", |row| Cell::text(row.action)),
            ("monthly_usd", |row| Cell::dollars(row.monthly_usd)),
            ("why", |row| Cell::text(&row.why)),
            ("count", |row| Cell::count(row.count)),
        ];
        csv::write(out, columns, &self.changes)
    }
}

fn words(effect: Effect) -> (&'static str, Tone, &'static str) {
    match effect {
        Effect::NewlyActedOn => ("Newly acted on", Tone::Green, "would be saved"),
        Effect::NoLongerProtected => ("No longer protected", Tone::Amber, "is what they cost"),
        Effect::NoLongerActedOn => ("No longer acted on", Tone::Blue, "would not be saved"),
        Effect::WarnedAgain => ("Warned again", Tone::Violet, "would be saved later"),
    }
}

fn table(diff: &Diff, effect: Effect) -> Table {
    let columns: [Column<'_, Change>; 6] = [
        ("Resource", |row| Cell::text(name_and_id(row.name.as_deref(), &row.id))),
        ("A month", |row| Cell::dollars(row.monthly_usd)),
        ("Rule", |row| Cell::text(format!("{}: {}", row.rule, row.action))),
        ("Team", |row| Cell::maybe(row.team.as_ref())),
        ("Where", |row| Cell::text(format!("{} {}", row.account, row.region))),
        ("Why", |row| Cell::text(&row.why)),
    ];
    Table::new(words(effect).0, &columns, diff.changes.iter().filter(|change| change.change == effect)).listed(2)
}
