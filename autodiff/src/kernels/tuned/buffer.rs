//! Storage for vectors.

use std::ops::{Deref, DerefMut};

use aligned_vec::{AVec, ConstAlign};
use bytemuck::Zeroable;

use super::simd::{Isa, Vector};

const CACHE_LINE: usize = 64;

/// Vectors that start on a cache line. pulp's have only a float's alignment, and would each straddle two.
pub(super) struct Vectors<S: Isa>(AVec<Vector<S>, ConstAlign<CACHE_LINE>>);

/// An activation, a tangent or a cotangent.
pub(super) struct Image<S: Isa> {
    pub values: Vectors<S>,
    /// After a ReLU, the lanes of each vector that it switched off. Derivatives read these few bits, and
    /// leave the values out of the cache.
    pub off: Vec<u16>,
    /// How many [sheets](super::sheets) hold samples.
    pub sheets: usize,
    /// Whether it has one vector for each [2×2 window](super::halved).
    pub is_halved: bool,
}

impl<S: Isa> Default for Image<S> {
    fn default() -> Self {
        Self { values: Vectors::default(), off: Vec::new(), sheets: 1, is_halved: false }
    }
}

impl<S: Isa> Image<S> {
    /// Makes it so many sheets of `size` vectors.
    pub fn stacked(&mut self, size: usize, sheets: usize) -> &mut [Vector<S>] {
        (self.sheets, self.is_halved) = (sheets, false);
        self.values.sized(sheets * size)
    }
}

impl<S: Isa> Vectors<S> {
    /// The first `len` vectors. The buffer grows with zeros if it is shorter.
    pub fn sized(&mut self, len: usize) -> &mut [Vector<S>] {
        if self.len() < len {
            self.0.reserve_exact(len - self.0.len());
            self.0.resize(len, Vector::<S>::zeroed());
        }
        &mut self.0[..len]
    }
}

impl<S: Isa> Default for Vectors<S> {
    fn default() -> Self {
        Self(AVec::new(CACHE_LINE))
    }
}

impl<S: Isa> Deref for Vectors<S> {
    type Target = [Vector<S>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<S: Isa> DerefMut for Vectors<S> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A length of at least `len` vectors at whose multiples long streams fall in different sets of the cache.
#[inline(always)]
pub(super) fn staggered(len: usize) -> usize {
    (len + 1).next_multiple_of(4) | 2
}

/// The same for stretches of a few dozen vectors that are read again and again.
#[inline(always)]
pub(super) fn spread(len: usize) -> usize {
    if len.is_multiple_of(64) { len + 24 } else { len }
}
