//! Bounded concurrency, on one thread.

use futures::{StreamExt, stream};

/// Runs `look_up` on each item, `at_once` at a time, and keeps their order.
pub async fn each<I, T, F: Future<Output = T>>(
    items: impl IntoIterator<Item = I>,
    at_once: usize,
    mut look_up: impl FnMut(I) -> F,
) -> Vec<T> {
    let numbered = stream::iter(items).enumerate().map(|(position, item)| {
        let result = look_up(item);
        async move { (position, result.await) }
    });
    // Unordered, so that one slow call does not idle the other slots.
    let mut results: Vec<_> = numbered.buffer_unordered(at_once).collect().await;
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The same for look-ups that can fail. Every one is made, and the first error in their order is given.
pub async fn try_each<I, T, E, F: Future<Output = Result<T, E>>>(
    items: impl IntoIterator<Item = I>,
    at_once: usize,
    look_up: impl FnMut(I) -> F,
) -> Result<Vec<T>, E> {
    each(items, at_once, look_up).await.into_iter().collect()
}
