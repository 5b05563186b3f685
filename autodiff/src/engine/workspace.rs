//! One thread's buffers. They grow to size on first use and serve every later group.

use crate::Graph;
use crate::kernels::{Gate, Kernels, Sink};

pub(crate) struct Workspace<K: Kernels> {
    pub(super) values: Vec<K::Buffer>,
    pub(super) tangents: Slots<K::Buffer>,
    pub(super) cotangents: Slots<K::Buffer>,
    /// The tangents of the cotangents, in a Hessian product.
    pub(super) seconds: Slots<K::Buffer>,
    /// Buffers that any stage may take for a while.
    pub(super) spare: Vec<K::Buffer>,
    /// A Hessian product keeps every stage's tangent. Each has a buffer of its own, which stays at its size.
    pub(super) kept: Vec<Vec<K::Buffer>>,
    pub(super) tangents_are_kept: bool,
    pub(super) scratch: K::Scratch,
    /// The current group's share of the pass's sum, by layer.
    pub sum: Vec<K::Gradient>,
}

impl<K: Kernels> Workspace<K> {
    pub fn new(graph: &Graph) -> Self {
        let stages = graph.stages().len();
        Self {
            values: defaults(stages),
            tangents: Slots(defaults(stages)),
            cotangents: Slots(defaults(stages)),
            seconds: Slots(defaults(stages)),
            spare: Vec::new(),
            kept: defaults(stages),
            tangents_are_kept: false,
            scratch: K::Scratch::default(),
            sum: defaults(graph.layers().len()),
        }
    }

    /// Empties the tangents' slots, and says where the next ones' buffers come from.
    pub(super) fn clear_tangents(&mut self, keep_next: bool) {
        if std::mem::replace(&mut self.tangents_are_kept, keep_next) {
            self.kept.iter_mut().zip(&mut self.tangents.0).for_each(|(home, slot)| home.extend(slot.take()));
        }
        self.tangents.clear(&mut self.spare);
    }
}

pub(super) fn defaults<T: Default>(count: usize) -> Vec<T> {
    std::iter::repeat_with(T::default).take(count).collect()
}

/// A derivative for each stage. An empty slot is zero.
pub(super) struct Slots<B>(pub Vec<Option<B>>);

impl<B: Default> Slots<B> {
    /// Where to add to a stage's derivative. The ReLU's mask is linear and idempotent, so each addend applies it.
    pub fn sink<'a>(&'a mut self, stage: usize, spare: &mut Vec<B>, gate: Gate<&'a B>) -> Sink<'a, B> {
        let add = self.0[stage].is_some();
        Sink { to: self.0[stage].get_or_insert_with(|| spare.pop().unwrap_or_default()), add, gate }
    }

    pub fn clear(&mut self, spare: &mut Vec<B>) {
        spare.extend(self.0.iter_mut().filter_map(Option::take));
    }
}
