//! Attention's two products. Each, with all of its derivatives, finds one side of one form from the other two.

use super::{Context, Rule};
use crate::kernels::{Heads, Kernels, Side, Sink};
use crate::{Result, Shape};

/// A product as a function of one factor, with the other held fixed.
pub(super) struct Factor {
    heads: Heads,
    own: Side,
    partner: Side,
    result: Side,
}

/// The rules for a product's first factor, and for its keys or values.
pub(super) fn rules(count: usize, [queries, keys]: [Shape; 2], own: Side, result: Side) -> (Factor, Factor) {
    let heads = Heads { count, width: keys.channels / count, queries: queries.pixels(), keys: keys.pixels() };
    (
        Factor { heads, own, partner: Side::Keys, result },
        Factor { heads, own: Side::Keys, partner: own, result },
    )
}

impl Factor {
    fn find<K: Kernels>(
        &self,
        on: Context<'_, K>,
        unknown: Side,
        (side, known): (Side, &K::Buffer),
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        let sides = if side < self.partner { [known, on.partner] } else { [on.partner, known] };
        on.kernels.attend(self.heads, unknown, sides, to, on.scratch)
    }
}

impl<K: Kernels> Rule<K> for Factor {
    fn tangent(&self, on: Context<'_, K>, t: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        self.find(on, self.result, (self.own, t), to)
    }

    fn pullback(&self, on: Context<'_, K>, c: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        self.find(on, self.own, (self.result, c), to)
    }
}
