//! Where a report goes, in what format, and how it is grouped.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{Finish, Finished, terminal};
use crate::adapters::files;
use crate::domain::attribution::{By, View};
use crate::domain::policy::values;
use crate::domain::scope::Problem;
use crate::report::sheet::{self, Tabular};
use crate::report::{Format, Layout};
use crate::setup::Failure;

#[derive(Args)]
pub struct Output {
    /// The report's format
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    pub format: Format,
    /// Write the report here instead of to standard output
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Grouping {
    /// What to add the figures up by
    #[arg(long, value_enum, default_value = "team", ignore_case = true)]
    by: By,
    /// Show this team alone
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub team: Option<String>,
}

/// Which rows a table lists.
#[derive(Args)]
pub struct Rows {
    /// Show this team alone
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub team: Option<String>,
    /// List every row in the table, however many there are
    #[arg(long)]
    pub all: bool,
}

/// For output that is no report.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum TableOrJson {
    Table,
    Json,
}

impl Grouping {
    pub fn view(&self) -> View {
        View { by: self.by, team: self.team.clone() }
    }
}

pub fn check_writable(path: &Path) -> Result<(), Failure> {
    files::check_writable(path).map_err(|error| {
        Failure::Usage(format!("cannot write {}: {error}. Give --out a file in a folder that exists", path.display()))
    })
}

impl Output {
    /// Finds out now, rather than after the work, that the report could not be kept.
    pub fn check(&self) -> Result<(), Failure> {
        self.out.as_deref().map_or(Ok(()), check_writable)
    }

    /// `all` lists every row in the table.
    pub fn emit_sheet(&self, result: &impl Tabular, errors: &[Problem], all: bool) -> Finished {
        self.emit(errors, |out, format, layout| sheet::write(out, result, format, Layout { all, ..layout }))
    }

    /// Writes a report that has these `errors`.
    pub fn emit(
        &self,
        errors: &[Problem],
        write: impl Fn(&mut dyn Write, Format, Layout) -> io::Result<()>,
    ) -> Finished {
        let on_screen = Layout { width: terminal::width(), colour: terminal::has_colour(), ..Layout::PLAIN };
        let print = || terminal::stream(|out| write(out, self.format, on_screen));
        match &self.out {
            None => print()?,
            Some(path) => {
                if let Err(error) = files::replace_with(path, |file| write(file, self.format, Layout::PLAIN)) {
                    // The report of a sweep that acted must not be lost.
                    print()?;
                    let path = path.display();
                    return Err(Failure::CannotRun(format!(
                        "cannot write {path}: {error}. The report was printed instead"
                    )));
                }
                tracing::info!("saved {}", path.display());
            }
        }
        if self.out.is_some() || self.format != Format::Table {
            errors.iter().for_each(|error| terminal::complain("error", &error.to_string()));
        }
        Ok(Finish::complete_if(errors.is_empty()))
    }
}
