//! Reads hourly grid intensities as spreadsheets and grid operators really save them.

use std::collections::BTreeMap;

use super::GridHours;
use super::cells::{hour, number};
use super::rows::{self, LONGEST_ROW, rows};
use crate::domain::format::{sample, shorten};
use crate::domain::{region, text};

pub const LARGEST_FILE: usize = 16 << 20;
/// Lignite is near 1,200 g a kWh.
const MOST_GRAMS: f64 = 2500.0;
/// No grid stays under this all day, so a file that does is in kilograms and does not say so.
const LEAST_PEAK_GRAMS: f64 = 2.0;
/// How far down the header is looked for, past titles and notes.
const MOST_PREAMBLE_LINES: usize = 20;
/// Several times as many as AWS has.
const MOST_REGIONS: usize = 200;

struct Columns {
    delimiter: u8,
    count: usize,
    time: usize,
    intensity: usize,
    region: Option<usize>,
    /// What turns the file's unit into grams a kWh.
    to_grams: f64,
    says_utc: bool,
    /// The column is a number of hours, where a lone number is no spreadsheet's serial date.
    is_hour: bool,
}

impl GridHours {
    /// Reads a CSV file's bytes. An error names the row, the cause and the fix.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > LARGEST_FILE {
            return Err(format!("it is over the limit of {} MiB: keep a year of hours or less", LARGEST_FILE >> 20));
        }
        if bytes.starts_with(b"PK\x03\x04") {
            return Err("it is a workbook, not text: save the sheet as CSV".to_owned());
        }
        // Older spreadsheets save in a one-byte code page, which agrees with ASCII on all that is read here.
        let text = text::decode(bytes)
            .unwrap_or_else(|| encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned());
        if text.contains('\0') {
            return Err("it is not UTF-8, or UTF-16 with a byte-order mark: save it as UTF-8".to_owned());
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (header_index, columns, body) = find_header(&text)?;

        let mut sums: BTreeMap<Option<String>, [(f64, f64); 24]> = BTreeMap::new();
        let (mut all_have_offsets, mut peak) = (true, 0.0_f64);
        for (lines_before, cells) in rows(body, columns.delimiter) {
            let located = |why| format!("row {}: {why}", header_index + lines_before + 2);
            let row = cells.and_then(|cells| columns.read(&cells)).map_err(located)?;
            let Some((region, (hour, has_offset), grams)) = row else { continue };
            (all_have_offsets, peak) = (all_have_offsets && has_offset, peak.max(grams));
            let (sum, count) = &mut sums.entry(region).or_insert([(0.0, 0.0); 24])[hour];
            (*sum, *count) = (*sum + grams, *count + 1.0);
            if sums.len() > MOST_REGIONS {
                return Err(located(format!("the file names over {MOST_REGIONS} regions: keep those that you use")));
            }
        }
        if sums.is_empty() {
            return Err(format!(
                "row {}: there are no readings under the header: add a row for each hour",
                header_index + 2
            ));
        }
        if peak < LEAST_PEAK_GRAMS {
            return Err(format!(
                "row {}: every intensity is under {LEAST_PEAK_GRAMS} g a kWh: if they are kilograms, put kg in the header",
                header_index + 1
            ));
        }
        let day = |(region, hours): (Option<String>, [(f64, f64); 24])| {
            let missing: Vec<_> =
                (0..24).filter(|hour| hours[*hour].1 == 0.0).map(|hour| format!("{hour:02}:00")).collect();
            if !missing.is_empty() {
                let place = region.map(|region| format!(" in {region}")).unwrap_or_default();
                return Err(format!("no row has a reading for {}{place}: give every hour of the day", sample(missing)));
            }
            Ok((region, hours.map(|(sum, count)| sum / count)))
        };
        let by_region = sums.into_iter().map(day).collect::<Result<_, _>>()?;
        Ok(Self { by_region, is_utc: columns.says_utc || all_have_offsets })
    }
}

/// The header's line, its columns and what follows it. A title can pass for a header, but no reading follows one.
fn find_header(text: &str) -> Result<(usize, Columns, &str), String> {
    let (mut rest, mut last) = (text, None);
    for index in 0..MOST_PREAMBLE_LINES {
        let (line, body) = rest.split_once('\n').unwrap_or((rest, ""));
        rest = body;
        if line.len() > LONGEST_ROW {
            return Err(format!("row {}: {}", index + 1, rows::too_long()));
        }
        let Some(columns) = Columns::of(line) else { continue };
        let first = rows(body, columns.delimiter).next().and_then(|(_, cells)| cells.ok());
        if first.is_some_and(|cells| matches!(columns.read(&cells), Ok(Some(_)))) {
            return Ok((index, columns, body));
        }
        last = Some((index, columns, body));
    }
    last.ok_or_else(|| {
        "row 1: no header names both a time and an intensity: start the file with a row such as `hour,g_per_kwh`"
            .to_owned()
    })
}

type Row = (Option<String>, (usize, bool), f64);

impl Columns {
    fn of(line: &str) -> Option<Self> {
        let headers = [b'\t', b';', b','].into_iter();
        headers.filter_map(|delimiter| Self::split_by(line, delimiter)).max_by_key(|columns| columns.count)
    }

    fn split_by(line: &str, delimiter: u8) -> Option<Self> {
        let names: Vec<String> = rows(line, delimiter).next()?.1.ok()?.iter().map(|name| name.to_lowercase()).collect();
        let find = |words: &[&str], but: Option<usize>| {
            let has = |word: &&str| {
                (0..names.len()).find(|at| Some(*at) != but && names[*at].contains(word) && !is_lookalike(&names[*at]))
            };
            words.iter().find_map(has)
        };
        let intensity =
            find(&["intensity", "co2", "co₂", "carbon", "emission", "g/", "g_per", "g per", "g_kwh", "lb"], None)?;
        let time = find(&["hour", "time", "date", "from"], Some(intensity))?;
        let unit = &names[intensity];
        let mass = if unit.contains("kg") {
            1000.0
        } else if unit.contains("lb") {
            453.592
        } else {
            1.0
        };
        Some(Self {
            delimiter,
            count: names.len(),
            time,
            intensity,
            region: find(&["region"], Some(intensity)).filter(|at| *at != time),
            to_grams: if unit.contains("mwh") { mass / 1000.0 } else { mass },
            says_utc: says_utc(&names[time]),
            is_hour: names[time].contains("hour"),
        })
    }

    /// `None` for a row with no reading, which grid operators leave where theirs is missing.
    fn read(&self, cells: &[String]) -> Result<Option<Row>, String> {
        if cells.iter().skip(self.count).any(|cell| !cell.is_empty()) {
            return Err("it has more cells than the header: put quotes around a number with a comma".to_owned());
        }
        let cell = |at: usize| cells.get(at).map_or("", String::as_str);
        let (time, intensity) = (cell(self.time), cell(self.intensity));
        if intensity.is_empty() {
            return Ok(None);
        }
        let hour = hour(time, self.is_hour).ok_or_else(|| {
            format!("`{}` is not a time: write it like 14, 14:00 or 2026-03-01T14:00Z", shorten(time, 40))
        })?;
        let grams = number(intensity, self.to_grams >= 1000.0, self.delimiter).map(|number| number * self.to_grams);
        let grams = grams.filter(|grams| (0.0..=MOST_GRAMS).contains(grams)).ok_or_else(|| {
            format!("`{}` is not an intensity: give 0 to {MOST_GRAMS} grams a kWh", shorten(intensity, 40))
        })?;
        let region = self.region.map(cell).filter(|name| !name.is_empty()).map(region::parse).transpose()?;
        Ok(Some((region, hour, grams)))
    }
}

/// `UTC+9` is a local time.
fn says_utc(name: &str) -> bool {
    let after = name.split_once("utc").or(name.split_once("gmt")).map(|(_, after)| after.trim_start());
    after.is_some_and(|after| {
        let offset = after.strip_prefix(['+', '-', '−']).unwrap_or_default().trim_start();
        !offset.trim_start_matches(['0', ':']).starts_with(|c: char| c.is_ascii_digit())
    })
}

/// A column that only sounds like the time or the intensity.
fn is_lookalike(name: &str) -> bool {
    ["timezone", "time zone", "time_zone", "percent", "%", "price"].iter().any(|word| name.contains(word))
}
