//! An endpoint's chart.

use super::data::{Endpoint, EndpointSignal};
use crate::domain::chart::{Chart, Charted, Columns, Line, Plot, Scale};
use crate::domain::kinds::estate::Estate;
use crate::domain::policy::Rule;
use crate::domain::series::Window;
use crate::domain::time::Time;

impl Charted for Endpoint {
    /// It has no floor, since one request is work.
    fn chart(&self, rule: &Rule, now: Time) -> Option<Chart> {
        let series = |signal| self.series(signal, None).ok().flatten();
        let requests = series(EndpointSignal::Requests)?;
        let columns = Columns::over(Window::ending(now, rule.window), &requests);
        let gpu = series(EndpointSignal::Gpu).map(|series| columns.line("GPU", &series));
        let title = format!("Peaks over {}: requests in {}, and GPU use", rule.window, requests.period);
        let line = columns.line("Requests", &requests);
        // SageMaker publishes no count for a period without requests.
        let is_whole = requests.start <= columns.start;
        let peaks = if is_whole { line.peaks.replace('-', "0") } else { line.peaks };
        let requests = Line { is_percent: false, peaks, ..line };
        Some(columns.chart(title, [requests].into_iter().chain(gpu).collect()))
    }
}

pub fn plots(estate: &Estate, name: &str) -> Vec<Plot> {
    let plot = |endpoint: &Endpoint| {
        let line = |(label, signal): (&str, _)| Some((label.to_owned(), endpoint.series(signal, None).ok()??));
        let lines = [("requests", EndpointSignal::Requests), ("GPU", EndpointSignal::Gpu)];
        Plot { lines: lines.into_iter().filter_map(line).collect(), scale: Scale::OwnPeak }
    };
    estate.endpoints().iter().filter(|endpoint| endpoint.name == name).map(plot).collect()
}
