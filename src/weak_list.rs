//! A list that does not keep its items alive.

use std::sync::{Arc, Weak};

/// It forgets dead items whenever it is full, so its size follows the number of live ones.
pub(crate) struct WeakList<T>(Vec<Weak<T>>);

impl<T> Default for WeakList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> WeakList<T> {
    pub fn push(&mut self, item: &Arc<T>) {
        self.push_pruning(item, |item| item.strong_count() > 0);
    }

    /// When it is full, it also forgets the items that `is_wanted` turns down.
    pub fn push_pruning(&mut self, item: &Arc<T>, is_wanted: impl FnMut(&Weak<T>) -> bool) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(is_wanted);
            self.0.reserve(self.0.len());
        }
        self.0.push(Arc::downgrade(item));
    }

    pub fn live(&self) -> impl Iterator<Item = Arc<T>> {
        self.0.iter().filter_map(Weak::upgrade)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
