//! Records for spreadsheets and scripts.

use std::borrow::Borrow;
use std::io::{self, Write};

use super::{Cell, Column};
use crate::domain::format::printable;

/// What a spreadsheet takes for the start of a formula. East Asian editions accept the wide forms too.
const FORMULA_MARKS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A record of a file that lists pauses among its rows.
#[derive(Clone, Copy)]
pub enum Line<Row, Pause> {
    Row(Row),
    Pause(Pause),
}

impl<Row, Pause> Line<Row, Pause> {
    pub fn either<T>(self, of_row: impl Fn(Row) -> T, of_pause: impl Fn(Pause) -> T) -> T {
        match self {
            Self::Row(row) => of_row(row),
            Self::Pause(pause) => of_pause(pause),
        }
    }

    /// A field that a pause lacks.
    pub fn row<T: ToString>(self, field: impl Fn(Row) -> Option<T>) -> Cell {
        Cell::maybe(self.either(field, |_| None))
    }
}

/// An unknown value is an empty field.
pub fn write<T>(out: &mut dyn Write, columns: &[Column<'_, T>], rows: &[T]) -> io::Result<()> {
    write_streamed::<T, _>(out, columns, || rows.iter())
}

/// For rows that are too many to hold at once. It goes through them twice.
pub fn write_streamed<T, Rows: Iterator<Item: Borrow<T>>>(
    out: &mut dyn Write,
    columns: &[Column<'_, T>],
    rows: impl Fn() -> Rows,
) -> io::Result<()> {
    let fields = |row: Rows::Item| columns.iter().map(move |(_, cell)| field(cell(row.borrow())));
    // Excel reads UTF-8 only after a byte-order mark, which trips scripts: so it is written only where it matters.
    if !rows().flat_map(fields).all(|field| field.is_ascii()) {
        out.write_all("\u{feff}".as_bytes())?;
    }
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(columns.iter().map(|(heading, _)| heading)).map_err(cause)?;
    for row in rows() {
        writer.write_record(fields(row)).map_err(cause)?;
    }
    writer.flush()
}

/// The error beneath, so that a closed pipe is still known for one.
fn cause(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn field(cell: Cell) -> String {
    match cell {
        Cell::Text(Some(text)) => inert(&text),
        Cell::Number(Some(value), _) => value.to_string(),
        _ => String::new(),
    }
}

/// An apostrophe keeps a cell as text. Where the list separator is a semicolon, each one starts a cell too.
fn inert(text: &str) -> String {
    let guard = |part: &str| {
        let is_formula = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(FORMULA_MARKS);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    printable(text).split(';').map(guard).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(rows: &[(&'static str, f64)]) -> String {
        let mut bytes = Vec::new();
        write::<(&str, f64)>(
            &mut bytes,
            &[("name", |row| Cell::text(row.0)), ("usd", |row| Cell::dollars(row.1))],
            rows,
        )
        .unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn no_text_starts_a_formula_and_numbers_stay_numbers() {
        let rows = [("=1+1", -2.5), ("\t@SUM(A1)", 1234.0), ("a;-1", 0.0), ("x-y, z", 1.0)];
        assert_eq!(written(&rows), "name,usd\n'=1+1,-2.5\n' @SUM(A1),1234\na;'-1,0\n\"x-y, z\",1\n");
    }

    #[test]
    fn text_beyond_ascii_is_marked_as_utf8() {
        assert_eq!(written(&[("équipe", 1.0)]), "\u{feff}name,usd\néquipe,1\n");
    }
}
