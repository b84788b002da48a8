//! Prometheus's query API. An answer is whole or it is a fault: one that is not is asked for again, in halves.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Deserializer};
use url::form_urlencoded;

use super::selection::Selection;
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::format::{printable, shorten};
use crate::domain::series::{BUCKET, Window};
use crate::domain::time::{Span, Time};

pub const LARGEST_REPLY: usize = 64 << 20;
/// Prometheus refuses more than 11,000.
const POINTS_A_SERIES: usize = 10_000;
/// How often a question may be halved. A server that is never satisfied is asked about as many times.
const MOST_HALVINGS: u32 = 10;
const TRIES: u32 = 3;
/// A front end may round a query's time down to its step.
const STEP_OF_AN_INSTANT: Span = Span::seconds(15);

pub type Labels = BTreeMap<String, String>;

/// Posts a form to one source's `query_range`.
#[async_trait(?Send)]
pub trait Transport {
    async fn post(&self, form: &str) -> Result<Reply, Fault>;
    /// What to do when the source will not let us in.
    fn fix_for_refusal(&self) -> &'static str;
}

pub struct Reply {
    pub status: u16,
    /// `None` if it is over [`LARGEST_REPLY`].
    pub body: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Prometheus,
    CloudWatch,
}

pub struct Api<'a> {
    pub name: String,
    pub dialect: Dialect,
    transport: Box<dyn Transport + 'a>,
    /// Once it has failed to answer, nothing more waits for it.
    outage: RefCell<Option<Fault>>,
}

/// When a query is evaluated.
#[derive(Clone, Copy)]
pub enum Times {
    At(Time),
    /// At the end of each period in the window, which is a whole number of them.
    Each(Window, Span),
}

#[derive(Deserialize)]
pub struct Row {
    #[serde(rename = "metric")]
    pub labels: Labels,
    /// Seconds, and the value then.
    pub values: Vec<(f64, Number)>,
}

/// Prometheus sends each as text.
#[derive(Clone, Copy)]
pub struct Number(pub f64);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    status: String,
    data: Option<Data>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics says so when a storage node is down.
    is_partial: bool,
    error_type: String,
    #[serde(alias = "message", alias = "Message")]
    error: String,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Row>,
}

enum Trouble {
    /// A smaller question may get a whole answer. A slow refusal uses up more of the halvings.
    TooMuch(Fault, u32),
    Passing(Fault),
    Lasting(Fault),
}

impl Dialect {
    /// Short of the limit by a period, which the first step looks back over.
    pub fn longest_range(self) -> Span {
        match self {
            Self::Prometheus => Span::days(30),
            Self::CloudWatch => Span::days(6),
        }
    }

    /// A reply with this many has been cut short, and does not say so.
    pub fn most_series(self) -> usize {
        match self {
            Self::Prometheus => usize::MAX,
            Self::CloudWatch => 500,
        }
    }
}

impl<'a> Api<'a> {
    pub fn new(name: String, dialect: Dialect, transport: Box<dyn Transport + 'a>) -> Self {
        Self { name, dialect, transport, outage: RefCell::default() }
    }

    /// Hands every row to `take`. `query` makes the query from a selector's braces.
    pub async fn ask(
        &self,
        query: &dyn Fn(&str) -> String,
        selection: &Selection<'_>,
        times: Times,
        take: &mut dyn FnMut(Row),
    ) -> Result<(), Fault> {
        let parts = times.parts(self.dialect).into_iter();
        let mut parts = Vec::from_iter(parts.map(|times| (selection.clone(), times, 0)));
        while let Some((selection, times, halvings)) = parts.pop() {
            match self.ask_once(&times.form(&query(&selection.to_string()))).await {
                Ok(rows) => rows.into_iter().for_each(&mut *take),
                Err(Trouble::TooMuch(fault, cost)) => {
                    let by_series = selection.halves().map(|halves| halves.map(|half| (half, times)));
                    let by_time = || times.halves().map(|halves| halves.map(|half| (selection.clone(), half)));
                    let halves =
                        by_series.or_else(by_time).filter(|_| halvings + cost <= MOST_HALVINGS).ok_or(fault)?;
                    parts.extend(halves.map(|(selection, times)| (selection, times, halvings + cost)));
                }
                Err(Trouble::Passing(fault) | Trouble::Lasting(fault)) => {
                    self.outage.replace(Some(fault.clone()));
                    return Err(fault);
                }
            }
        }
        Ok(())
    }

    /// The highest value of a metric in `window`, for each set of the labels `by`.
    pub async fn highest(
        &self,
        name: &str,
        by: &str,
        selection: &Selection<'_>,
        window: Window,
        take: &mut dyn FnMut(Row),
    ) -> Result<(), Fault> {
        let mut end = window.end;
        while end > window.start && !selection.is_empty() {
            let range = (end - window.start).min(self.dialect.longest_range());
            let query =
                |braces: &str| format!("max by ({by}) (max_over_time({name}{braces}[{}s]))", range.as_seconds());
            self.ask(&query, selection, Times::At(end), take).await?;
            end = end - range;
        }
        Ok(())
    }

    async fn ask_once(&self, form: &str) -> Result<Vec<Row>, Trouble> {
        let mut tries = 0;
        loop {
            self.outage.borrow().clone().map_or(Ok(()), |fault| Err(Trouble::Lasting(fault)))?;
            tries += 1;
            match self.transport.post(form).await.map_err(Trouble::Lasting).and_then(|reply| self.read(reply)) {
                Err(Trouble::Passing(_)) if tries < TRIES => {
                    tokio::time::sleep(Duration::from_millis(300) * tries).await
                }
                result => return result,
            }
        }
    }

    fn read(&self, Reply { status, body }: Reply) -> Result<Vec<Row>, Trouble> {
        let fault = |kind, why: &str| {
            let why = printable(&shorten(why.lines().next().unwrap_or_default().trim_end_matches([':', ' ']), 300));
            Fault::new(kind, "", format!("{} {why}", self.name))
        };
        let partial =
            |why: &str| Trouble::TooMuch(fault(FaultKind::Unanswered, &format!("answered in part: {why}")), 1);
        let body =
            body.ok_or_else(|| partial(&format!("its reply is over the limit of {} MiB", LARGEST_REPLY >> 20)))?;
        let Answer { status: outcome, data, warnings, is_partial, error_type, error } =
            serde_json::from_slice(&body).unwrap_or_default();
        let refusal = |kind| fault(kind, &format!("answered HTTP {status}: {error}"));
        match (status, data.filter(|_| outcome == "success")) {
            (200, Some(Data { result })) => match warnings.unwrap_or_default().first() {
                Some(warning) => Err(partial(warning)),
                None if is_partial => Err(partial("it says so")),
                None if result.len() >= self.dialect.most_series() => Err(partial("it gives only so many series")),
                None => Ok(result),
            },
            (200, None) => Err(Trouble::Passing(fault(
                FaultKind::Unanswered,
                "did not answer as Prometheus's API does: check that `url` is the API's address",
            ))),
            (300..400, _) => Err(Trouble::Lasting(fault(
                FaultKind::Refused,
                "answered with a redirect, which is never followed: give `url` the address that it leads to",
            ))),
            (504, _) => Err(Trouble::TooMuch(refusal(FaultKind::Unanswered), 4)),
            (503, _) if error_type == "timeout" => Err(Trouble::TooMuch(refusal(FaultKind::Unanswered), 4)),
            (206 | 400 | 413 | 422, _) => Err(Trouble::TooMuch(refusal(FaultKind::Refused), 1)),
            (401 | 403, _) => {
                let (refusal, fix) = (refusal(FaultKind::Refused).message, self.transport.fix_for_refusal());
                Err(Trouble::Lasting(Fault::refused(format!("{}. {fix}", refusal.trim_end_matches('.')))))
            }
            (429, _) => Err(Trouble::Passing(refusal(FaultKind::Throttled))),
            (500.., _) => Err(Trouble::Passing(refusal(FaultKind::Unanswered))),
            _ => Err(Trouble::Lasting(refusal(FaultKind::Refused))),
        }
    }
}

impl Times {
    /// Each period from `start` to the one that holds `now`, with how far back its evaluation looks.
    pub fn up_to(start: Time, period: Span, now: Time) -> Vec<(Self, Span)> {
        let last = now.floor(period);
        // Some servers evaluate nothing more than ten minutes ahead, so a long period that is still filling is asked apart.
        if period <= BUCKET {
            return vec![(Self::Each(Window { start, end: last + period }, period), period)];
        }
        let filling = (Self::At(now), (now - last).max(Span::seconds(1)));
        vec![(Self::Each(Window { start, end: last }, period), period), filling]
    }

    /// A time in the period that a point at `seconds` speaks for.
    pub fn period_of(self, seconds: f64) -> Time {
        match self {
            Self::At(at) => at,
            Self::Each(_, period) => {
                (Time::from_unix(seconds as i64) - Span::seconds(period.as_seconds() / 2)).floor(period)
            }
        }
    }

    fn parts(self, dialect: Dialect) -> Vec<Self> {
        let Self::Each(Window { start, end }, period) = self else { return vec![self] };
        let longest = period.times(POINTS_A_SERIES).min(dialect.longest_range());
        let starts = std::iter::successors(Some(start), |at| Some(*at + longest)).take_while(|at| *at < end);
        starts.map(|start| Self::Each(Window { start, end: end.min(start + longest) }, period)).collect()
    }

    fn halves(self) -> Option<[Self; 2]> {
        let Self::Each(Window { start, end }, period) = self else { return None };
        let middle = (start + Span::seconds((end - start).as_seconds() / 2)).floor(period);
        let halves = [Window { start, end: middle }, Window { start: middle, end }];
        (middle > start).then(|| halves.map(|half| Self::Each(half, period)))
    }

    fn form(self, query: &str) -> String {
        let (start, end, step) = match self {
            Self::At(at) => (at.unix().to_string(), at, STEP_OF_AN_INSTANT),
            // A millisecond early, so that a sample on the line between two periods counts in the later one alone.
            Self::Each(window, period) => (format!("{}.999", (window.start + period).unix() - 1), window.end, period),
        };
        let (end, step) = (end.unix().to_string(), step.as_seconds().to_string());
        let pairs = [("query", query), ("start", &start), ("end", &end), ("step", &step)];
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&str>::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}
