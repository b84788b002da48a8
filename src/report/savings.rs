//! What actions have saved so far.

use std::io::{self, Write};

use super::labels::{self, group_name, heading};
use super::sheet::{Cell, Column, Figure, Sheet, Table, Tabular, Tone, csv, quantity};
use crate::domain::attribution::By;
use crate::domain::format::{dollars, name_and_id};
use crate::domain::savings::{Figures, Item, Row, Savings};
use crate::domain::time::Span;

/// Of the resources that a row opens into. `--by resource` has them all.
const MOST_SHOWN: usize = 50;

impl Tabular for Savings {
    fn sheet(&self) -> Sheet {
        let Figures { hours, saved_usd, kwh, co2e_kg, actions, reversed, unpriced, .. } = self.totals;
        let Figures { first_30_days_usd, carried_over_usd, commitment_usd, .. } = self.totals;
        let since = self.since.map(|at| at.friendly()).or(self.rows.first().map(|row| row.month.clone()));
        let since = since.map(|since| format!(" since {since}")).unwrap_or_default();
        let headline = if carried_over_usd > 0.0 {
            let (more, all) = (dollars(carried_over_usd), dollars(saved_usd));
            format!(
                "has been saved{since} in each action's first 30 days. Older ones carried over {more}, for {all} in all."
            )
        } else {
            format!("has been saved{since}.")
        };
        let month = self.generated_at.format("%Y-%m");
        let is_whole_month = Savings::reaches(self.until, self.generated_at)
            && self.since.is_none_or(|since| (since - Span::seconds(1)).format("%Y-%m") < month);
        let this_month = self.rows.iter().filter(|row| row.month == month).map(|row| row.figures.saved_usd).sum();
        let this_month =
            is_whole_month.then(|| Figure::new(Tone::Green, "This month", dollars(this_month), ["so far".to_owned()]));
        let figures = [
            Figure::new(Tone::Green, "Hours", quantity(hours), ["off or smaller".to_owned()]),
            Figure::new(Tone::Green, "Energy", quantity(kwh), ["kWh not drawn".to_owned()]),
            Figure::new(Tone::Green, "Carbon", quantity(co2e_kg), ["kg CO2e not emitted".to_owned()]),
            Figure::new(Tone::Blue, "Actions", actions, [format!("of which owners reversed {reversed}")]),
        ];
        let method = "Only time that has passed counts, from the end of each action until it was reversed or the resource \
                      was gone, at the price and power that it had then. A price that is not as billed is a list price, \
                      less any discount in the policy.";
        let sources = self.price_sources.iter().flat_map(|(source, number)| std::iter::repeat_n(*source, *number));
        Sheet {
            title: "gpusweep savings".to_owned(),
            scope: format!("up to {}", self.until.friendly()),
            headline: (dollars(first_30_days_usd), headline),
            figures: this_month.into_iter().chain(figures).collect(),
            callouts: Vec::from_iter(labels::cash(saved_usd, commitment_usd)),
            tables: vec![if self.by == By::Resource { items(self) } else { months(self) }],
            errors: self.errors.iter().map(ToString::to_string).collect(),
            notes: self.notes.clone(),
            method: [method.to_owned()]
                .into_iter()
                .chain(labels::prices(sources))
                .chain(labels::unpriced(unpriced, "action"))
                .collect(),
        }
    }

    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns: &[Column<'_, Row>] = &[
            ("month", |row| Cell::text(&row.month)),
            ("name", |row| Cell::maybe(row.name.as_ref())),
            ("hours", |row| Cell::quantity(row.figures.hours)),
            ("saved_usd", |row| Cell::dollars(row.figures.saved_usd)),
            ("kwh", |row| Cell::quantity(row.figures.kwh)),
            ("co2e_kg", |row| Cell::quantity(row.figures.co2e_kg)),
            ("actions", |row| Cell::count(row.figures.actions)),
            ("reversed", |row| Cell::count(row.figures.reversed)),
            ("unpriced", |row| Cell::count(row.figures.unpriced)),
            ("first_30_days_usd", |row| Cell::dollars(row.figures.first_30_days_usd)),
            ("carried_over_usd", |row| Cell::dollars(row.figures.carried_over_usd)),
            ("commitment_usd", |row| Cell::dollars(row.figures.commitment_usd)),
        ];
        let of_items: &[Column<'_, Row>] = &[
            ("id", |row| text(row, |item| Some(&item.id))),
            ("resource_name", |row| text(row, |item| item.resource_name.as_ref())),
            ("resource", |row| text(row, |item| Some(item.resource))),
            ("account", |row| text(row, |item| Some(&item.account))),
            ("region", |row| text(row, |item| Some(&item.region))),
            ("team", |row| text(row, |item| item.team.as_ref())),
            ("type", |row| text(row, |item| item.resource_type.as_ref())),
            ("action", |row| text(row, |item| item.action)),
            ("hourly_usd", |row| Cell::dollars(row.item.as_ref().and_then(|item| item.hourly_usd))),
            ("price_source", |row| text(row, |item| item.price_source)),
            ("start", |row| text(row, |item| Some(item.start))),
            ("end", |row| text(row, |item| Some(item.end))),
        ];
        csv::write(out, &[columns, if self.by == By::Resource { of_items } else { &[] }].concat(), &self.rows)
    }
}

fn text<'a, T: ToString>(row: &'a Row, field: impl Fn(&'a Item) -> Option<T>) -> Cell {
    Cell::maybe(row.item.as_deref().and_then(field))
}

/// Long tables are cut at their end.
fn latest_first(savings: &Savings) -> impl Iterator<Item = &Row> {
    savings.rows.chunk_by(|a, b| a.month == b.month).rev().flatten()
}

fn months(savings: &Savings) -> Table {
    type Line<'a> = (String, &'a str, Figures);
    let mut columns: Vec<Column<'_, Line<'_>>> = vec![
        (heading(savings.by), |(name, ..)| Cell::text(name)),
        ("Month", |(_, month, _)| Cell::text(month)),
        ("Share of the saving", |(.., it)| {
            Cell::Bar(vec![(Tone::Green, it.first_30_days_usd), (Tone::Grey, it.carried_over_usd)])
        }),
        ("Saved", |(.., figures)| Cell::dollars(figures.first_30_days_usd)),
        ("Carried over", |(.., figures)| Cell::dollars(figures.carried_over_usd)),
        ("kWh", |(.., figures)| Cell::quantity(figures.kwh)),
        ("kg CO2e", |(.., figures)| Cell::quantity(figures.co2e_kg)),
        ("Hours", |(.., figures)| Cell::quantity(figures.hours)),
        ("Actions", |(.., figures)| Cell::count(figures.actions)),
        ("Reversed", |(.., figures)| Cell::count(figures.reversed)),
    ];
    columns.retain(|(heading, _)| *heading != "Carried over" || savings.totals.carried_over_usd > 0.0);
    let lines =
        latest_first(savings).map(|row| (group_name(row.name.as_deref(), savings.by), row.month.as_str(), row.figures));
    Table::new(&format!("By {} and month", heading(savings.by).to_lowercase()), &columns, &Vec::from_iter(lines))
        .with_total(&columns, &("All".to_owned(), "all", savings.totals))
        .opening_into(latest_first(savings).map(resources).collect())
}

fn resources(row: &Row) -> Vec<(String, String)> {
    let mut all =
        Vec::from_iter(row.resources.iter().map(|((name, id), usd)| (name_and_id(name.as_deref(), id), *usd)));
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    let rest = all.split_off(all.len().min(MOST_SHOWN));
    all.extend((!rest.is_empty()).then(|| (format!("{} more", rest.len()), rest.iter().map(|(_, usd)| usd).sum())));
    all.into_iter().map(|(name, usd)| (name, dollars(usd))).collect()
}

fn items(savings: &Savings) -> Table {
    let mut columns: Vec<Column<'_, Row>> = vec![
        ("Resource", |row| text(row, |item| Some(name_and_id(item.resource_name.as_deref(), &item.id)))),
        ("Saved", |row| Cell::dollars(row.figures.first_30_days_usd)),
        ("Carried over", |row| Cell::dollars(row.figures.carried_over_usd)),
        ("Time", |row| {
            text(row, |item| Some(format!("{} to {}", item.start.format("%Y-%m-%d %H:%M"), item.end.friendly())))
        }),
        ("Rate", |row| text(row, |item| item.hourly_usd.map(|usd| format!("${usd:.4} an hour")))),
        ("Price", |row| text(row, |item| item.price_source.map(labels::of_price))),
        ("Type", |row| text(row, |item| item.resource_type.as_ref())),
        ("Team", |row| text(row, |item| item.team.as_ref())),
        ("Where", |row| text(row, |item| Some(format!("{} {}", item.account, item.region)))),
    ];
    let is_carried = savings.totals.carried_over_usd > 0.0;
    columns.retain(|(heading, _)| *heading != "Carried over" || is_carried);
    Table::new("By resource", &columns, latest_first(savings)).listed(2 + usize::from(is_carried))
}
