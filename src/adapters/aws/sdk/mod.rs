//! What every AWS client shares. Each call goes through here, to be bounded in time and to have its error put in plain words.

/// The SDK's shared retry quota would let one failing batch use up the retries of all the others.
macro_rules! client {
    ($sdk:ident, $config:expr) => {{
        use aws_smithy_runtime::client::retries::{RetryPartition, TokenBucket};

        use crate::adapters::aws::sdk::reply_limit::ReplyLimit;
        use crate::adapters::aws::sdk::whole_reply::WholeReply;
        let partition = RetryPartition::custom("gpusweep").token_bucket(TokenBucket::unlimited()).build();
        let config = $sdk::config::Builder::from($config).retry_partition(partition);
        $sdk::Client::from_conf(config.interceptor(ReplyLimit).interceptor(WholeReply).build())
    }};
}

pub mod config;
pub mod meter;
pub mod reply_limit;
pub mod whole_reply;

use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use aws_smithy_async::future::pagination_stream::PaginationStream;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::DateTime;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use tokio::time::{Instant, timeout_at};

use self::meter::Meter;
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::format::shorten;
use crate::domain::time::Time;
use crate::engine::paging::Paging;

const TIMEOUT: &str = "Timeout";
const THROTTLES: [&str; 6] = [
    "RequestLimitExceeded",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
    "RequestThrottled",
    "SlowDown",
];

pub type Reply<T, E> = Result<T, SdkError<E, HttpResponse>>;

#[derive(Clone)]
pub struct Caller {
    /// For one call with all its retries.
    pub timeout: Duration,
    pub until: Option<Instant>,
    pub meter: Rc<Meter>,
}

pub struct Pages<T, E> {
    stream: PaginationStream<Reply<T, E>>,
    token: fn(&T) -> Option<&str>,
}

impl<T, E> Pages<T, E> {
    pub fn new(stream: PaginationStream<Reply<T, E>>, token: fn(&T) -> Option<&str>) -> Self {
        Self { stream, token }
    }
}

impl Caller {
    /// `action` names the call in errors.
    pub async fn send<T, E>(&self, action: &str, call: impl Future<Output = Reply<T, E>>) -> Result<T, Fault>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        self.meter.count_call(action);
        self.bounded(action, call).await?.map_err(|error| fault(action, &error))
    }

    /// Hands every page to `take`. Pages can be empty and still have a successor.
    pub async fn pages<T, E>(&self, action: &str, mut pages: Pages<T, E>, mut take: impl FnMut(T)) -> Result<(), Fault>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let mut paging = Paging::default();
        while let Some(page) = self.bounded(action, pages.stream.next()).await? {
            self.meter.count_call(action);
            let page = page.map_err(|error| fault(action, &error))?;
            paging.follow(action, (pages.token)(&page).map(str::to_owned))?;
            take(page);
        }
        Ok(())
    }

    /// The `items` of every page.
    pub async fn list<T, E, I, C>(&self, action: &str, pages: Pages<T, E>, items: impl Fn(T) -> I) -> Result<C, Fault>
    where
        E: ProvideErrorMetadata + Error + 'static,
        I: IntoIterator,
        C: Default + Extend<I::Item>,
    {
        let mut all = C::default();
        self.pages(action, pages, |page| all.extend(items(page))).await?;
        Ok(all)
    }

    pub async fn bounded<T>(&self, action: &str, call: impl Future<Output = T>) -> Result<T, Fault> {
        let out_of_time = || Fault::new(FaultKind::OutOfTime, "", format!("{action}: the sweep ran out of time"));
        let own_limit = Instant::now() + self.timeout;
        // The SDK's futures are large enough to overflow the stack when they are nested.
        let call = Box::pin(call);
        match self.until.filter(|until| *until < own_limit) {
            Some(until) if until <= Instant::now() => Err(out_of_time()),
            Some(until) => timeout_at(until, call).await.map_err(|_| out_of_time()),
            None => timeout_at(own_limit, call).await.map_err(|_| {
                let seconds = self.timeout.as_secs();
                Fault::new(FaultKind::Unanswered, TIMEOUT, format!("{action} timed out after {seconds}s"))
            }),
        }
    }
}

pub fn fault<E: ProvideErrorMetadata + Error + 'static>(action: &str, error: &SdkError<E, HttpResponse>) -> Fault {
    let status = error.raw_response().map(|response| response.status().as_u16());
    let code = if matches!(error, SdkError::TimeoutError(_)) { TIMEOUT } else { error.code().unwrap_or_default() };
    let kind = match (error, status) {
        _ if THROTTLES.contains(&code) => FaultKind::Throttled,
        (_, Some(429)) => FaultKind::Throttled,
        // EC2 sends a lack of capacity as a 500, though it is a clear no.
        _ if code.starts_with("Insufficient") => FaultKind::Refused,
        (SdkError::ServiceError(_), Some(300..500)) | (SdkError::ConstructionFailure(_), _) => FaultKind::Refused,
        _ => FaultKind::Unanswered,
    };
    let why = match (error.message(), status) {
        // What follows is a kilobyte that only STS can decode.
        (Some(message), _) => format!("{code}: {}", message.split(" Encoded authorization").next().unwrap_or(message)),
        (None, Some(status)) if status >= 300 => format!("HTTP {status} {code}"),
        _ => root_cause(error),
    };
    // AWS says this only in words, for an explicit deny and for the lack of an allow alike.
    let by_organization = kind == FaultKind::Refused && why.contains("service control policy");
    Fault { by_organization, ..Fault::new(kind, code, format!("{action} failed: {}", shorten(why.trim(), 400))) }
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().map(ToString::to_string).unwrap_or_default()
}

pub fn time(at: &DateTime) -> Time {
    Time::from_unix(at.secs())
}

pub fn date_time(at: Time) -> DateTime {
    DateTime::from_secs(at.unix())
}

/// The SDK's counts are signed.
pub fn unsigned(count: Option<i32>) -> Option<u32> {
    u32::try_from(count?).ok()
}

/// A reply that lacks a field which we cannot do without.
pub fn incomplete(action: &str, field: &str) -> Fault {
    Fault::unanswered(format!("{action} answered without {field}"))
}
