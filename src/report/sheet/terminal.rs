//! A sheet for a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Cell, Sheet, Table};
use crate::domain::format::printable;
use crate::report::Layout;
use crate::report::page::{BAD, BOLD, DIM, PLAIN, Page};

const GAP: usize = 2;
/// Text is cut down to this before a column of numbers is dropped.
const NARROWEST_TEXT: usize = 16;
const MOST_ROWS: usize = 40;
const MOST_ERRORS: usize = 20;

pub fn render(sheet: &Sheet, layout: Layout) -> String {
    let mut page = Page::new(layout.width);
    page.paragraph(0, &format!("{}: {}", sheet.title, sheet.scope), BOLD);
    page.blank();
    page.paragraph(2, &format!("{} {}", sheet.headline.0, sheet.headline.1), PLAIN);
    page.blank();
    let labels = sheet.figures.iter().map(|figure| figure.label.width()).max().unwrap_or(0);
    let values = sheet.figures.iter().map(|figure| figure.value.width()).max().unwrap_or(0);
    for figure in &sheet.figures {
        let lead = printable(&format!("  {:<labels$}  {:>values$}   ", figure.label, figure.value));
        page.item((&lead, BOLD), &figure.details.join(" · "), PLAIN);
    }
    callouts(&mut page, sheet);
    sheet.tables.iter().for_each(|each| table(&mut page, each, layout));
    page.blank();
    closing(&mut page, sheet);
    page.finish()
}

pub fn callouts(page: &mut Page, sheet: &Sheet) {
    let warning = sheet.incomplete();
    for (text, style) in sheet.callouts.iter().map(|text| (text, PLAIN)).chain(warning.iter().map(|text| (text, BAD))) {
        page.blank();
        page.paragraph(2, text, style);
    }
}

pub fn closing(page: &mut Page, sheet: &Sheet) {
    sheet.notes.iter().for_each(|note| page.paragraph(0, note, PLAIN));
    sheet.errors.iter().take(MOST_ERRORS).for_each(|error| page.item(("error: ", BAD), error, PLAIN));
    if sheet.errors.len() > MOST_ERRORS {
        let more = sheet.errors.len() - MOST_ERRORS;
        page.paragraph(0, &format!("And {more} more; --format json has them all."), PLAIN);
    }
    if !sheet.method.is_empty() {
        page.paragraph(0, &sheet.method.join(" "), DIM);
    }
}

pub fn table(page: &mut Page, table: &Table, layout: Layout) {
    if table.rows.is_empty() {
        return;
    }
    let rows = &table.rows[..if layout.all { table.rows.len() } else { table.rows.len().min(MOST_ROWS) }];
    let columns = fit(table, rows, layout.width);
    let line = |text: &dyn Fn(usize) -> String| {
        let cells = columns.iter().map(|&(column, width)| {
            let text = cut(&text(column), width);
            let padding = " ".repeat(width.saturating_sub(text.width()));
            if table.is_numeric(column) { padding + &text } else { text + &padding }
        });
        cells.collect::<Vec<_>>().join(&" ".repeat(GAP))
    };
    page.blank();
    page.paragraph(0, &table.title, BOLD);
    if !table.caption.is_empty() {
        page.paragraph(0, &table.caption, PLAIN);
    }
    if let Some(first) = table.listed_after {
        rows.iter().for_each(|row| list(page, row, first));
    } else {
        page.line(&line(&|column| table.headings[column].clone()), DIM);
        for (row, style) in rows.iter().map(|row| (row, PLAIN)).chain(table.total.iter().map(|row| (row, BOLD))) {
            page.line(&line(&|column| row[column].shown().to_owned()), style);
        }
    }
    if rows.len() < table.rows.len() {
        page.paragraph(0, &format!("And {} more; --format json has them all.", table.rows.len() - rows.len()), DIM);
    }
}

fn list(page: &mut Page, row: &[Cell], first: usize) {
    let known = |cells: &[Cell]| {
        let cells =
            cells.iter().filter(|cell| !matches!(cell, Cell::Text(None) | Cell::Number(None, _) | Cell::Bar(_)));
        Vec::from_iter(cells.map(|cell| cell.shown().to_owned()))
    };
    let (head, rest) = row.split_at(first.min(row.len()));
    match head {
        [name, figure @ Cell::Number(..)] => page.row(("  ", PLAIN), name.shown(), figure.shown(), PLAIN),
        _ => page.phrases(2, &known(head), PLAIN),
    }
    if !known(rest).is_empty() {
        page.phrases(6, &known(rest), DIM);
    }
}

/// The columns that fit, with their widths. Numbers are never cut.
fn fit(table: &Table, rows: &[Vec<Cell>], width: usize) -> Vec<(usize, usize)> {
    let widest = |column: usize| {
        let cells = rows.iter().chain(&table.total).map(|row| printable(row[column].shown()).width());
        (column, cells.fold(table.headings[column].width(), usize::max))
    };
    let least =
        |&(column, width): &(usize, usize)| if table.is_numeric(column) { width } else { width.min(NARROWEST_TEXT) };
    let needed = |widths: Vec<usize>| widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1);
    let mut columns: Vec<_> = table.written_columns().into_iter().map(widest).collect();
    while let [_, .., (last, _)] = columns[..] {
        // Words at the end of a row give way before a name is cut, and numbers only after.
        let kept = |column: &(usize, usize)| if table.is_numeric(last) { least(column) } else { column.1 };
        if needed(columns.iter().map(kept).collect()) <= width {
            break;
        }
        columns.pop();
    }
    for _ in width..needed(columns.iter().map(|(_, width)| *width).collect()) {
        if let Some((_, width)) = columns.iter_mut().max_by_key(|column| column.1 - least(column)) {
            *width -= 1;
        }
    }
    columns
}

/// Shortened in the middle, since generated names differ at their ends.
fn cut(text: &str, width: usize) -> String {
    let text = printable(text);
    if text.width() <= width {
        return text;
    }
    let tail = take_width(text.chars().rev(), width / 3);
    let head = take_width(text.chars(), width.saturating_sub(width / 3 + 1));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

fn take_width(characters: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    characters.take_while(fits).collect()
}
