//! Runs applications' callbacks.
//!
//! A callback may block for as long as it likes, so there are as many of these threads as there
//! are callbacks running. The runtime borrows them only for its own waits that have no bound.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::error::Result;
use crate::lock::{self, Mutex};
use crate::workers::{self, Job, Workers};

static THREADS: Workers = Workers::new("callbacks", usize::MAX);

/// One context's callbacks. They run one at a time, in the order in which they were added.
pub struct CallbackQueue(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    /// Whether a thread has been asked to work through `waiting`.
    has_thread: bool,
}

impl CallbackQueue {
    pub(crate) fn new() -> Result<Arc<Self>> {
        THREADS.start()?;
        Ok(Arc::new(Self(Mutex::leaf(State::default()))))
    }

    /// The callback runs later, on another thread, with no lock held.
    pub fn push(self: &Arc<Self>, callback: impl FnOnce() + Send + 'static) {
        let mut state = self.0.lock();
        state.waiting.push_back(Box::new(callback));
        let had_thread = std::mem::replace(&mut state.has_thread, true);
        drop(state);
        if !had_thread {
            let queue = self.clone();
            self.run_beside(move || {
                while let Some(callback) = queue.next() {
                    lock::check_none_held();
                    workers::run_contained(callback);
                }
            });
        }
    }

    /// Runs a callback or a long job without waiting for those in the queue.
    pub(crate) fn run_beside(&self, callback: impl FnOnce() + Send + 'static) {
        THREADS.run(callback);
    }

    fn next(&self) -> Option<Job> {
        let mut state = self.0.lock();
        let next = state.waiting.pop_front();
        state.has_thread = next.is_some();
        next
    }
}
