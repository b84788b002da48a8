//! SageMaker publishes no rate limit, and throttles at a few calls a second. This finds the rate and keeps to it.

use std::cell::Cell;
use std::error::Error;
use std::time::Duration;

use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use tokio::time::{Instant, sleep, sleep_until};

use super::Regional;
use crate::adapters::aws::sdk::Reply;
use crate::domain::fetched::{Fault, FaultKind};
use crate::engine::paging::Paging;

const FIRST_GAP: Duration = Duration::from_millis(50);
const LONGEST_GAP: Duration = Duration::from_secs(2);
const TRIES_UNANSWERED: u32 = 4;
const TRIES_THROTTLED: u32 = 12;

/// The gap between calls widens sharply at each throttle, and narrows slowly with each success.
#[derive(Default)]
pub struct Pace {
    gap: Cell<Duration>,
    next_turn: Cell<Option<Instant>>,
}

impl Pace {
    async fn wait_turn(&self) {
        let turn = self.next_turn.get().unwrap_or_else(Instant::now).max(Instant::now());
        self.next_turn.set(Some(turn + self.gap.get()));
        sleep_until(turn).await;
    }
}

impl Regional {
    /// Makes a call that is safe to repeat, at the shared pace.
    pub async fn paced<T, E, F>(&self, action: &str, call: impl Fn() -> F) -> Result<T, Fault>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Reply<T, E>>,
    {
        let pace = &self.shared.pace;
        let tries = async {
            let (mut throttled, mut unanswered) = (0, 0);
            loop {
                pace.wait_turn().await;
                let gap = pace.gap.get();
                match self.caller.send(action, call()).await {
                    Err(fault) if fault.kind == FaultKind::Throttled && throttled + 1 < TRIES_THROTTLED => {
                        throttled += 1;
                        pace.gap.set(gap.mul_f64(1.3).clamp(FIRST_GAP, LONGEST_GAP).max(pace.gap.get()));
                    }
                    Err(fault) if fault.kind == FaultKind::Unanswered && unanswered + 1 < TRIES_UNANSWERED => {
                        unanswered += 1;
                        sleep(Duration::from_millis(100) * unanswered).await;
                    }
                    result => {
                        pace.gap.set(pace.gap.get().mul_f64(0.98));
                        return result;
                    }
                }
            }
        };
        self.caller.bounded(action, tries).await?
    }

    /// Follows a listing to its end. `take` gives each page's items and its token.
    pub async fn paced_pages<T, E, F, I>(
        &self,
        action: &str,
        call: impl Fn(Option<String>) -> F,
        take: impl Fn(T) -> (Option<Vec<I>>, Option<String>),
    ) -> Result<Vec<I>, Fault>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Reply<T, E>>,
    {
        let (mut items, mut paging) = (Vec::new(), Paging::default());
        loop {
            let (page, next) = take(self.paced(action, || call(paging.token.clone())).await?);
            items.extend(page.into_iter().flatten());
            if !paging.follow(action, next)? {
                return Ok(items);
            }
        }
    }
}
