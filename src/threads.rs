//! Keeps slow work from holding up other requests.
//!
//! A request starts on the thread that reads stdin, which spares an ordinary turn two hand-overs between threads. No
//! other request can start meanwhile, so work that may take long has to move elsewhere first.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;

use tokio::runtime::{Handle, RuntimeFlavor};

thread_local! {
    static READS_REQUESTS: Cell<bool> = const { Cell::new(false) };
}

/// Declares that this thread reads requests, so that [`slow`] never runs work on it.
pub fn reserve_for_reading() {
    READS_REQUESTS.set(true);
}

/// Runs `work` on a thread that nobody else is waiting for: neither the one that reads requests, nor a tokio worker.
pub fn slow<T>(work: impl Future<Output = T>) -> impl Future<Output = T> {
    slow_if(true, work)
}

/// Runs `work` as [`slow`] does if `is_slow`, and otherwise right here.
pub fn slow_if<T>(is_slow: bool, work: impl Future<Output = T>) -> impl Future<Output = T> {
    // Without the box, each of these calls would hold several copies of the work's state, and nested ones would overflow
    // the stack.
    let work = Box::pin(work);
    async move { if is_slow { elsewhere(work).await } else { work.await } }
}

async fn elsewhere<T>(mut work: Pin<Box<impl Future<Output = T>>>) -> T {
    while READS_REQUESTS.get() {
        tokio::task::yield_now().await;
    }
    // The command line runs one operation on one thread, so it has nobody to hold up.
    if Handle::current().runtime_flavor() != RuntimeFlavor::MultiThread {
        return work.await;
    }
    poll_fn(|task| tokio::task::block_in_place(|| work.as_mut().poll(task))).await
}
