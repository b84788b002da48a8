//! Lines of text for a terminal. All text passes through here, and so is made printable and kept within the width.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::domain::format::printable;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

pub struct Page {
    text: String,
    width: usize,
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), width }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    /// A wrapped paragraph. `lead` starts its first line, and the rest are indented to match.
    pub fn item(&mut self, (lead, lead_style): (&str, Style), text: &str, style: Style) {
        let text = printable(text);
        // Ids and type names hold hyphens, and must stay whole to be copied.
        let options = textwrap::Options::new(self.width.saturating_sub(lead.width()).max(20))
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (number, line) in textwrap::wrap(&text, options).iter().enumerate() {
            let _ = match number {
                0 => writeln!(self.text, "{lead_style}{lead}{lead_style:#}{style}{line}{style:#}"),
                _ => writeln!(self.text, "{}{style}{line}{style:#}", " ".repeat(lead.width())),
            };
        }
    }

    pub fn paragraph(&mut self, indent: usize, text: &str, style: Style) {
        self.item((&" ".repeat(indent), PLAIN), text, style);
    }

    /// With dots between them, and lines broken there where that is enough.
    pub fn phrases(&mut self, indent: usize, phrases: &[String], style: Style) {
        let mut lines: Vec<String> = Vec::new();
        for phrase in phrases.iter().map(|phrase| printable(phrase)) {
            match lines.last_mut() {
                Some(line) if indent + line.width() + 3 + phrase.width() <= self.width => {
                    *line += &format!(" · {phrase}")
                }
                _ => lines.push(phrase),
            }
        }
        lines.iter().for_each(|line| self.paragraph(indent, line, style));
    }

    /// `left` after `lead`, and `right` against the right edge of its last line.
    pub fn row(&mut self, lead: (&str, Style), left: &str, right: &str, style: Style) {
        let mut narrow = Self::new(self.width.saturating_sub(right.width() + 2));
        narrow.item(lead, left, style);
        let lines = narrow.text.trim_end_matches('\n');
        let used = anstream::adapter::strip_str(lines.rsplit('\n').next().unwrap_or("")).to_string().width();
        let _ = writeln!(
            self.text,
            "{lines}{}{style}{right}{style:#}",
            " ".repeat(self.width.saturating_sub(used + right.width()))
        );
    }

    /// A line that the caller has already laid out.
    pub fn line(&mut self, text: &str, style: Style) {
        let _ = writeln!(self.text, "{style}{}{style:#}", printable(text.trim_end()));
    }

    pub fn rule(&mut self) {
        let _ = writeln!(self.text, "{DIM}{}{DIM:#}", "─".repeat(self.width));
    }
}
