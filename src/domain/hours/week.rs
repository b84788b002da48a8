//! Working hours for each day of the week, as people type them.

use std::fmt;

use super::range::{DAY_MINUTES, Range};
use crate::domain::tags::LONGEST_VALUE;
use crate::domain::time::Span;

/// The value of `gpusweep:hours` for a machine that has no off-hours.
pub const ALWAYS: &str = "always";
const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MOST_RANGES_A_DAY: usize = 8;
const WEEK_MINUTES: u32 = 7 * DAY_MINUTES;

/// The ranges that begin on each day, Monday first. At least one day has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Week([Vec<Range>; 7]);

/// Some days, and the times that were typed with them.
#[derive(Default)]
struct Group {
    days: Vec<usize>,
    ranges: Vec<Range>,
}

impl Default for Week {
    fn default() -> Self {
        Self(std::array::from_fn(|day| Vec::from_iter((day < 5).then_some(Range { start: 9 * 60, end: 18 * 60 }))))
    }
}

impl Week {
    /// Days with no times, or times with no days, take the rest from `usual`.
    pub fn parse(text: &str, usual: &Self) -> Result<Self, String> {
        if text.chars().count() > LONGEST_VALUE {
            return Err(format!("these hours are over {LONGEST_VALUE} characters: shorten them"));
        }
        let groups = groups(&words(text))?;
        let mut week = Self(Default::default());
        for Group { days, ranges } in &groups {
            if groups.len() > 1 && (days.is_empty() || ranges.is_empty()) {
                let example = "Mon-Thu 09:00-18:00; Fri 09:00-13:00";
                return Err(format!("`{text}` leaves some days or times without the other: write it like {example}"));
            }
            for day in (0..7).filter(|day| if days.is_empty() { usual.works_on(*day) } else { days.contains(day) }) {
                let usual = if usual.works_on(day) { usual.on(day) } else { usual.first_day() };
                week.0[day].extend(if ranges.is_empty() { usual } else { ranges });
            }
        }
        Self::union([week])
    }

    /// As `Display` wrote them, which can be longer than anyone may type.
    pub fn from_stored(text: &str) -> Option<Self> {
        let weeks = text.split(';').map(|part| Self::parse(part, &Self::default()).ok());
        Self::union(weeks.collect::<Option<Vec<_>>>()?).ok()
    }

    pub fn union(weeks: impl IntoIterator<Item = Self>) -> Result<Self, String> {
        let mut days: [Vec<Range>; 7] = Default::default();
        weeks.into_iter().for_each(|week| days.iter_mut().zip(week.0).for_each(|(all, own)| all.extend(own)));
        for ranges in &mut days {
            ranges.sort();
            ranges.dedup();
        }
        match days.iter().map(Vec::len).max() {
            None | Some(0) => Err("no hours are given: write them like Mon-Fri 09:00-18:00".to_owned()),
            Some(1..=MOST_RANGES_A_DAY) => Ok(Self(days)),
            Some(_) => Err(format!("a day has over {MOST_RANGES_A_DAY} ranges: join some of them")),
        }
    }

    /// Monday is 0.
    pub(super) fn on(&self, day: usize) -> &[Range] {
        &self.0[day]
    }

    fn works_on(&self, day: usize) -> bool {
        !self.0[day].is_empty()
    }

    fn first_day(&self) -> &[Range] {
        self.0.iter().find(|ranges| !ranges.is_empty()).map_or(&[], Vec::as_slice)
    }

    /// The length of each stretch between two ranges: the nights, the weekend and any break.
    pub fn gaps(&self) -> Vec<Span> {
        let in_week = (0..).zip(&self.0).flat_map(|(day, ranges)| {
            ranges.iter().map(move |range| (day * DAY_MINUTES + range.start, day * DAY_MINUTES + range.end))
        });
        let mut covered_to = in_week.clone().map(|(_, end)| end).max().unwrap_or(0);
        let mut gaps = Vec::new();
        for (start, end) in in_week.map(|(start, end)| (start + WEEK_MINUTES, end + WEEK_MINUTES)) {
            gaps.extend((start > covered_to).then(|| Span::minutes((start - covered_to).into())));
            covered_to = covered_to.max(end);
        }
        gaps
    }

    /// The mean length of the days that have any hours.
    pub fn working_day(&self) -> Span {
        let off: i64 = self.gaps().into_iter().map(Span::as_seconds).sum();
        let days = (0..7).filter(|day| self.works_on(*day)).count().max(1);
        Span::seconds((i64::from(WEEK_MINUTES) * 60 - off) / days as i64)
    }

    /// The earliest time of day at which work begins, in minutes.
    pub(super) fn earliest_start(&self) -> u32 {
        self.0.iter().flatten().map(|range| range.start).min().unwrap_or(0)
    }
}

/// Each range of days or of times as one word, in lower case and with a plain dash.
fn words(text: &str) -> Vec<String> {
    let plain = text.to_lowercase().replace(['‐', '‑', '‒', '–', '—', '−'], "-");
    let plain = plain.replace("24/7", ALWAYS).replace("24x7", ALWAYS).replace("a.m.", "am").replace("p.m.", "pm");
    let mut words: Vec<String> = Vec::new();
    for word in plain.split(|c: char| c.is_whitespace() || ",;/+&".contains(c)) {
        let word = match word.trim_end_matches(':') {
            "" | "and" => continue,
            "to" | "through" | "thru" | "until" | "till" => "-",
            word => word,
        };
        let continues = word.starts_with('-') || matches!(word.split('-').next(), Some("am" | "pm" | "day"));
        match words.last_mut() {
            Some(last) if continues || last.ends_with('-') => last.push_str(word),
            _ => words.push(word.to_owned()),
        }
    }
    words
}

/// Days come before their times, or else times before their days, whichever the text begins with.
fn groups(words: &[String]) -> Result<Vec<Group>, String> {
    if words == [ALWAYS] {
        return Ok(vec![Group { days: Vec::from_iter(0..7), ranges: vec![Range { start: 0, end: DAY_MINUTES }] }]);
    }
    let is_time = |word: &String| {
        word.starts_with(|c: char| c.is_ascii_digit()) || word.starts_with("noon") || word.starts_with("midnight")
    };
    let leads = |word: &String| Some(is_time(word)) == words.first().map(is_time);
    let group = |words: &[String]| {
        let (times, names): (Vec<_>, Vec<_>) = words.iter().partition(|word| is_time(word));
        Ok(Group {
            days: names.into_iter().map(|word| days(word)).collect::<Result<Vec<_>, _>>()?.concat(),
            ranges: times.into_iter().map(|word| Range::parse(word)).collect::<Result<_, String>>()?,
        })
    };
    words.chunk_by(|before, word| leads(before) || !leads(word)).map(group).collect()
}

fn days(word: &str) -> Result<Vec<usize>, String> {
    let (first, last) = match word {
        "weekday" | "weekdays" => (0, 4),
        "weekend" | "weekends" => (5, 6),
        "daily" | "everyday" => (0, 6),
        _ => {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            (day(first)?, day(last)?)
        }
    };
    Ok((0..=(last + 7 - first) % 7).map(|offset| (first + offset) % 7).collect())
}

fn day(word: &str) -> Result<usize, String> {
    let word = word.trim_end_matches('.');
    let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
    match Vec::from_iter((0..7).filter(|day| DAYS[*day].to_lowercase().starts_with(stem))).as_slice() {
        [day] => Ok(*day),
        [one, other] => Err(format!("`{word}` could be two days: write {} or {}", short(*one), short(*other))),
        _ => Err(format!(
            "`{word}` is not a day: write hours like Mon-Fri 09:00-18:00, or {ALWAYS}, and give the time zone apart"
        )),
    }
}

fn short(day: usize) -> &'static str {
    &DAYS[day % 7][..3]
}

impl fmt::Display for Week {
    /// As `parse` reads it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.gaps().is_empty() {
            return f.write_str(ALWAYS);
        }
        // Beginning where the hours change keeps Sun-Thu in one piece.
        let first = (0..7).find(|day| self.0[*day] != self.0[(day + 6) % 7]).unwrap_or(0);
        let days = Vec::from_iter(first..first + 7);
        let runs = days.chunk_by(|a, b| self.0[a % 7] == self.0[b % 7]).filter(|run| self.works_on(run[0] % 7));
        let spell = |run: &[usize]| {
            let last = run[1..].last().map(|last| format!("-{}", short(*last))).unwrap_or_default();
            let ranges = Vec::from_iter(self.0[run[0] % 7].iter().map(Range::to_string));
            format!("{}{last} {}", short(run[0]), ranges.join(" "))
        };
        f.write_str(&Vec::from_iter(runs.map(spell)).join("; "))
    }
}
