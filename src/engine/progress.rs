//! How far long work has come. It is only logged: on a terminal, the log draws it as a bar.

/// The log's target for these events.
pub const TARGET: &str = "progress";

pub fn begin(what: &'static str, steps: usize) {
    tracing::debug!(target: TARGET, what, steps);
}

pub async fn step<T>(work: impl Future<Output = T>) -> T {
    let result = work.await;
    tracing::debug!(target: TARGET, is_step = true);
    result
}
