//! A list that does not keep its items alive.

use std::sync::{Arc, Weak};

/// It forgets dead items as it goes, so its size follows the number of live ones.
pub(crate) struct WeakList<T: ?Sized>(Vec<Weak<T>>);

impl<T: ?Sized> WeakList<T> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn push(&mut self, item: &Arc<T>) {
        if self.0.len() == self.0.capacity() {
            self.forget_dead();
            self.0.reserve(self.0.len());
        }
        self.0.push(Arc::downgrade(item));
    }

    /// Returns the live items, oldest first.
    pub fn live(&mut self) -> impl Iterator<Item = Arc<T>> {
        self.forget_dead();
        self.0.iter().filter_map(Weak::upgrade)
    }

    /// Forgets the items that `is_wanted` turns down, and the dead ones.
    pub fn retain(&mut self, is_wanted: impl Fn(&T) -> bool) {
        self.0.retain(|item| item.upgrade().is_some_and(|item| is_wanted(&item)));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn forget_dead(&mut self) {
        self.0.retain(|item| item.strong_count() > 0);
    }
}
