//! The page: the overview as plain HTML, and the resources as data that a script draws, a hundred at a time.

mod commands;
mod row;

use std::collections::BTreeMap;
use std::io::{self, Write};

use askama::Template;
use serde::Serialize;
use strum::VariantArray;

use self::row::RowData;
use super::finding_text;
use super::overview;
use crate::domain::attribution::Owned;
use crate::domain::finding::Finding;
use crate::domain::report::{Report, Row, address};
use crate::domain::standing::Standing;
use crate::report::html::Addition;
use crate::report::labels::{group_name, heading};
use crate::report::sheet::{Tone, html};

const STYLE: &str = include_str!("findings.css");
const SCRIPT: &str = concat!(
    include_str!("elements.js"),
    include_str!("chart.js"),
    include_str!("details.js"),
    include_str!("address.js"),
    include_str!("findings.js")
);
const ROWS_WITHOUT_SCRIPTS: usize = 50;

#[derive(Template)]
#[template(config = "src/report/askama.toml", path = "sweep/html/findings.html")]
struct Findings {
    by: String,
    without_scripts: String,
    data: String,
}

#[derive(Serialize)]
struct Data<'a> {
    standings: Vec<StandingData>,
    groups: Vec<String>,
    rows: Vec<RowData<'a>>,
}

#[derive(Serialize)]
struct StandingData {
    label: &'static str,
    tone: Tone,
}

pub fn write(out: &mut dyn Write, report: &Report, rows: &[Row]) -> io::Result<()> {
    let caption =
        format!("The first {ROWS_WITHOUT_SCRIPTS} at most. Allow scripts to search them all, and to see their charts.");
    let first = overview::resources("Resources", rows.iter().take(ROWS_WITHOUT_SCRIPTS)).with_caption(caption);
    let findings = Findings {
        by: heading(report.by).to_lowercase(),
        without_scripts: html::table(&first)?,
        // Nothing can end a script element, or open a comment in one, without this character.
        data: data(report, rows)?.replace('<', "\\u003c"),
    };
    let addition =
        if rows.is_empty() { Addition::default() } else { Addition { html: &findings, style: STYLE, script: SCRIPT } };
    html::write(out, &overview::sheet(report, rows), overview::TABLES_ABOVE, addition)
}

fn data(report: &Report, rows: &[Row]) -> serde_json::Result<String> {
    let keys = report.groups.iter().map(|group| group.name.as_deref().map(str::to_lowercase));
    let group_numbers: BTreeMap<_, usize> = keys.zip(0..).collect();
    // The findings that are packed are of checkpoints, whose rows are whole runs.
    let mut by_resource: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for finding in report.findings.loose().iter().filter(|finding| finding.run.is_none()) {
        by_resource.entry(address(finding)).or_default().push(finding);
    }
    let rows = rows.iter().map(|row| {
        let siblings = by_resource.get(&address(&row.finding)).map_or(&[][..], Vec::as_slice);
        let group = group_numbers.get(&row.finding.group_key(report.by)).copied().unwrap_or(0);
        RowData::new(report, row, siblings, group)
    });
    serde_json::to_string(&Data {
        standings: (Standing::VARIANTS.iter())
            .map(|&standing| StandingData { label: finding_text::label(standing), tone: finding_text::tone(standing) })
            .collect(),
        groups: report.groups.iter().map(|group| group_name(group.name.as_deref(), report.by)).collect(),
        rows: rows.collect(),
    })
}
