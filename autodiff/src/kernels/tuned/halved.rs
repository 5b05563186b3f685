//! Convolutions whose ReLU is read only by a 2×2 average. They write a ConvNet's largest images, which would leave
//! the cache, so those images are stored *halved*, with one vector for each window.
//!
//! A halved value or tangent holds the windows' averages. A halved cotangent holds what the four pixels of a window
//! have in common before the ReLU's mask. The masks keep their full size.

use std::ops::Range;

use super::buffer::{Image, Vectors};
use super::pool::PoolPlan;
use super::product::pieces;
use super::simd::{Isa, Vector, vectorised};
use crate::kernels::{Flow, Gate, Sink};
use crate::{Affine, Graph, Operation, Shape, Stage, Term, Window};

/// The pixels of a window.
pub(super) const WINDOW: usize = 4;
/// Smaller images stay in cache, where applying a mask once is cheaper than applying it in each reader.
const FEWEST_VALUES: usize = 4096;

/// The layers whose images can be halved, if Winograd's method runs them.
pub(super) fn layers(graph: &Graph) -> Vec<Affine> {
    let halves = |term: &Term| matches!(term.operation, Operation::Average(geometry) if geometry.window == Window::tiling(2));
    let suits = |(index, Stage { shape, terms, relu }): (usize, &Stage)| {
        let reads = |term: &&Term| term.input == index || term.operation.partner() == Some(index);
        let readers = || graph.terms().filter(reads);
        let is_tiled = shape.height.is_multiple_of(4) && shape.width.is_multiple_of(2);
        let is_only_halved = || readers().next().is_some() && readers().all(halves);
        *relu && terms.len() == 1 && is_tiled && shape.size() >= FEWEST_VALUES && is_only_halved()
    };
    let always_suits = |layer: usize| {
        let uses = |stage: &Stage| stage.terms.iter().any(|term| term.operation.layer() == Some(layer));
        graph.stages().iter().enumerate().filter(|(_, stage)| uses(stage)).all(suits)
    };
    let layers = graph.layers().iter().enumerate();
    layers.filter(|&(index, _)| always_suits(index)).map(|(_, layer)| layer.clone()).collect()
}

/// Halves a value that was written whole, since direct convolution cannot average as it writes.
pub(super) fn halve<S: Isa>(
    simd: S,
    average: &PoolPlan,
    whole: &Image<S>,
    to: &mut Image<S>,
    spare: &mut Vectors<S>,
) {
    average.apply(simd, None, Flow::Forward, whole, Sink { to, add: false, gate: Gate::Open }, spare);
    to.off.clone_from(&whole.off);
    to.is_halved = true;
}

/// What a convolution or a weight gradient reads: a whole image, or a halved cotangent.
#[derive(Clone, Copy)]
pub(super) struct Source<'a, S: Isa> {
    pub values: &'a [Vector<S>],
    /// The mask, if it is halved.
    pub off: Option<&'a [u16]>,
}

impl<'a, S: Isa> Source<'a, S> {
    pub fn of(image: &'a Image<S>) -> Self {
        Self { values: &image.values, off: image.is_halved.then_some(&image.off) }
    }

    pub fn whole(values: &'a [Vector<S>]) -> Self {
        Self { values, off: None }
    }

    /// One of its sheets, which have `size` vectors when whole.
    pub fn sheet(self, index: usize, size: usize) -> Self {
        let stored = if self.off.is_some() { size / WINDOW } else { size };
        Self {
            values: &self.values[index * stored..][..stored],
            off: self.off.map(|off| &off[index * size..][..size]),
        }
    }

    /// Visits the `pixels`, which are counted through all sheets, in stretches that each come with their first
    /// pixel. Those of a halved image are made in `spare`, and have `most` pixels.
    pub fn stretches(
        self,
        simd: S,
        (Shape { channels, width, .. }, pixels): (Shape, Range<usize>),
        (spare, most): (&mut Vectors<S>, usize),
        mut visit: impl FnMut(usize, &[Vector<S>]),
    ) {
        let Some(off) = self.off else {
            return visit(pixels.start, &self.values[pixels.start * channels..pixels.end * channels]);
        };
        let (mut row, mut column) = (pixels.start / width, pixels.start % width);
        for piece in pieces(pixels.len(), most) {
            let (first, stretch) = (pixels.start + piece.start, spare.sized(piece.len() * channels));
            vectorised!(simd, {
                let masks = off[first * channels..].chunks(channels);
                for (pixel, masks) in stretch.chunks_mut(channels).zip(masks) {
                    let window = &self.values[(row / 2 * width + column) / 2 * channels..];
                    for ((to, &value), &off) in pixel.iter_mut().zip(window).zip(masks) {
                        *to = simd.zero_lanes(value, off);
                    }
                    (row, column) = if column + 1 == width { (row + 1, 0) } else { (row, column + 1) };
                }
            });
            visit(first, stretch);
        }
    }
}
