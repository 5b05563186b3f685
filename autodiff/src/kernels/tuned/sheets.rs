//! Groups of more samples than a vector has lanes.
//!
//! Such an activation is several *sheets*, one after another, each with one vector's worth of samples. To a
//! product they are more pixels, so every weight that it reads, and every gradient that it adds to, serves more
//! samples. That pays where images are small.

use crate::{Graph, Operation};

/// The most samples in a group. Larger groups would leave threads without one.
const MOST_SAMPLES: usize = 32;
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
    // Even if the activations leave the cache, a larger group pays where the parameters outweigh them.
    let for_parameters = match graph.parameter_count() / activations {
        0..2 => 1,
        2..32 => MOST_SAMPLES / 2,
        _ => MOST_SAMPLES,
    };
    let samples = (CACHED_VALUES / activations).max(for_parameters).clamp(lanes, MOST_SAMPLES);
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
