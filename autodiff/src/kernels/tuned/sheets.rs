//! Groups of more samples than a vector has lanes.
//!
//! Such an activation is several *sheets*, one after another, each with one vector's worth of samples. To a
//! product they are more pixels, so every weight that it reads, and every gradient that it adds to, serves more
//! samples. That pays where images are small.

use crate::{Graph, Operation};

/// The most samples in a group. Larger groups would leave threads without one.
const MOST_SAMPLES: usize = 32;
/// The most for a network whose activations leave the cache anyway.
const MOST_SAMPLES_IF_LARGE: usize = 16;
/// The values of a group's activations that stay in cache.
const CACHED_VALUES: usize = 1 << 18;

/// The sheets of a full group.
pub(super) fn count(graph: &Graph, lanes: usize) -> usize {
    let stacks =
        |operation| matches!(operation, Operation::Affine(_) | Operation::Average(_) | Operation::Max(_));
    if !graph.terms().all(|term| stacks(term.operation)) {
        return 1;
    }
    let activations = graph.activation_count();
    let cached = (CACHED_VALUES / activations).clamp(lanes, MOST_SAMPLES);
    let samples =
        if graph.parameter_count() > activations { cached.max(MOST_SAMPLES_IF_LARGE) } else { cached };
    (1 << samples.ilog2()) / lanes
}

/// A table that is repeated for each sheet.
pub(super) struct BySheet<T> {
    items: Vec<T>,
    per_sheet: usize,
}

impl<T> BySheet<T> {
    /// `moved` gives an item of the first sheet on another.
    pub fn new(first: &[T], sheets: usize, moved: impl Fn(&T, usize) -> T) -> Self {
        let items = (0..sheets).flat_map(|sheet| first.iter().map(move |item| (item, sheet)));
        Self { items: items.map(|(item, sheet)| moved(item, sheet)).collect(), per_sheet: first.len() }
    }

    /// The items of so many sheets.
    pub fn of(&self, sheets: usize) -> &[T] {
        &self.items[..sheets * self.per_sheet]
    }
}
