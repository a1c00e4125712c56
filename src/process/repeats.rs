//! Keeps a brief log brief, when an application fails in the same way thousands of times.

use std::collections::HashSet;
use std::fmt::{Debug, Write};

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

/// With this many warnings remembered, all are forgotten, so that the memory stays bounded.
const MOST_REMEMBERED: usize = 4096;

/// Lets each warning through once. Its lock has no rank, because a thread may log under any other
/// lock, and takes none while it holds this one.
#[derive(Default)]
pub struct DropRepeats(Mutex<HashSet<String>>);

impl<S: Subscriber> Layer<S> for DropRepeats {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        if *event.metadata().level() != Level::WARN {
            return true;
        }
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let _ = write!(text, "{value:?}");
        });
        let mut said = self.0.lock();
        if said.len() == MOST_REMEMBERED {
            said.clear();
        }
        said.insert(text)
    }
}
