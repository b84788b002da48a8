//! One resource's verdicts, guards, readings and history.

use super::page::{BAD, BOLD, DIM, PLAIN, Page};
use super::sweep::table::{badge, details};
use crate::domain::chart::{Plot, Scale};
use crate::domain::finding::Finding;
use crate::domain::format::{dollars, percent};
use crate::domain::history::{Event, Record};
use crate::domain::kinds::definition;
use crate::domain::series::{Series, Window};
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};
use crate::domain::timeline::BROUGHT_BACK;
use crate::engine::explain::Explanation;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LABELS: usize = 26;
const MOST_EVENTS: usize = 50;

pub fn render(explanation: &Explanation, width: usize) -> String {
    let Explanation { target: Target { kind, id }, findings, estate, history, problems, .. } = explanation;
    let mut page = Page::new(width);
    match findings.first().or(history.last().map(|record| &record.finding)) {
        Some(finding) => identity(&mut page, finding),
        None => page.paragraph(0, id, BOLD),
    }
    for (place, finding) in findings.iter().enumerate() {
        let (word, style) = badge(finding);
        page.blank();
        let verdict = Some(finding.verdict.to_string()).filter(|verdict| *verdict != word);
        let by_rule = format!("by rule {} ({}, {})", finding.rule, finding.when, finding.action);
        let heading = verdict.map_or_else(|| by_rule.clone(), |verdict| format!("{verdict} {by_rule}"));
        page.item((&format!("{word:<12}"), style), &heading, BOLD);
        // An earlier rule for the same condition decides, and its holds are shown already.
        let shown = || findings[..place].iter().filter(|it| it.when == finding.when).flat_map(|it| &it.guards);
        let guards = finding.guards.iter().filter(|guard| !shown().any(|it| it == *guard)).cloned().collect();
        details(&mut page, &Finding { guards, ..finding.clone() }, 12, true);
        if let Some(terms) = &finding.off_hours {
            page.paragraph(12, &format!("its owner's hours are {} in {}", terms.hours, terms.timezone), PLAIN);
        }
        if !finding.loses.is_empty() {
            page.paragraph(12, &format!("it would lose {}", finding.losses()), PLAIN);
        }
    }
    if findings.is_empty() {
        page.blank();
        page.paragraph(
            0,
            if estate.is_some() { "No rule of this policy selects it." } else { "It no longer exists." },
            PLAIN,
        );
    }
    if let Some(estate) = estate {
        let columns = width.saturating_sub(LABELS).max(10);
        for plot in (definition(*kind).plots)(estate, id) {
            draw(&mut page, &plot, estate.observed_at, columns);
        }
    }
    timeline(&mut page, explanation);
    for problem in problems {
        page.item(("error: ", BAD), &problem.to_string(), PLAIN);
    }
    page.finish()
}

fn identity(page: &mut Page, finding: &Finding) {
    page.paragraph(0, &finding.label(), BOLD);
    let labelled = |label, value: &Option<String>| value.as_ref().map(|value| format!("{label} {value}"));
    let cost = finding.monthly_cost_usd.map(|cost| format!("{} a month", dollars(cost)));
    let facts = [
        finding.resource_type.clone(),
        (!finding.scope().is_cluster()).then(|| format!("account {}", finding.account)),
        Some(finding.region.clone()),
        cost,
        labelled("team", &finding.team),
        labelled("owner", &finding.owner),
    ];
    page.phrases(0, &facts.into_iter().flatten().collect::<Vec<_>>(), DIM);
}

fn draw(page: &mut Page, Plot { lines, scale }: &Plot, now: Time, columns: usize) {
    let Some(start) = lines.first().map(|(_, series)| series.start) else { return };
    let (window, length) = (Window { start, end: now }, (now - start).roughly());
    let title = match scale {
        Scale::Percent { whose, source } => format!("Peak use{whose} over the last {length}, from {source}"),
        Scale::OwnPeak => format!("The last {length}, each line to its own peak"),
    };
    page.blank();
    page.paragraph(0, &format!("{title}; · is no reading"), BOLD);
    for (label, series) in lines {
        let line = match (scale, series.peak(start)) {
            (Scale::Percent { .. }, peak) => {
                let peak =
                    peak.map_or_else(|| "no data".to_owned(), |peak| format!("peak {}", percent(peak.min(999.0))));
                format!("GPU {label:<3} {} {peak}", sparkline(series, window, columns))
            }
            (Scale::OwnPeak, peak) => {
                let peak = peak.unwrap_or(0.0);
                let scaled = series.map(|value| Some(value * (100.0 / peak.max(1.0))));
                format!("{label:<8} {} peak {peak:.0}", sparkline(&scaled, window, columns))
            }
        };
        page.paragraph(2, &line, PLAIN);
    }
}

/// Each column is the peak of its stretch, on a scale of 0 to 100. Any work at all rises above the lowest bar.
fn sparkline(series: &Series, window: Window, most_columns: usize) -> String {
    let periods = usize::try_from(series.periods_in(window)).unwrap_or(1);
    let step = series.period.times(periods.div_ceil(most_columns)).max(Span::seconds(1));
    let starts =
        (0..most_columns).map(|column| window.start + step.times(column)).take_while(|start| *start < window.end);
    let column = |start| {
        let peak =
            series.since(start).take_while(|(at, _)| *at < start + step).map(|(_, value)| value).reduce(f64::max);
        peak.map_or('·', |peak| BARS[(peak.clamp(0.0, 100.0) * 0.07).ceil().min(7.0) as usize])
    };
    starts.map(column).collect()
}

fn timeline(page: &mut Page, Explanation { history, has_more_history, presses, restarts, .. }: &Explanation) {
    let of_record = |record: &Record| match (&record.event, &record.by) {
        (Event::Began { .. }, Some(by)) => (record.at, format!("{}, by {by}", record.in_words())),
        _ => (record.at, record.in_words()),
    };
    let mut events = Vec::from_iter(history.iter().map(of_record));
    events.extend(presses.iter().map(|pressed| (pressed.at, format!("{} {}", pressed.who(), pressed.deed()))));
    events.extend(restarts.iter().map(|at| (*at, BROUGHT_BACK.to_owned())));
    events.sort_by_key(|(at, _)| *at);
    page.blank();
    page.paragraph(
        0,
        if history.is_empty() { "No history: gpusweep has not warned about it or acted on it." } else { "History" },
        BOLD,
    );
    let hidden = events.len().saturating_sub(MOST_EVENTS);
    if *has_more_history {
        page.paragraph(2, "Earlier events are in the store", DIM);
    } else if hidden > 0 {
        page.paragraph(2, &format!("{hidden} earlier events are in the store"), DIM);
    }
    for (at, text) in &events[hidden..] {
        page.item((&format!("  {}  ", at.friendly()), DIM), text, PLAIN);
    }
}
