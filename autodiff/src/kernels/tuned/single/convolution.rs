//! Direct convolution of one sample, its adjoint and its weight gradient, all on the weights' panels.
//!
//! Threads share a layer by blocks of channels, so that each reads only its own weights.

use super::{Scratch, in_blocks};
use crate::engine::schedule::share;
use crate::kernels::tuned::buffer::Image;
use crate::kernels::tuned::direct::{Class, classes};
use crate::kernels::tuned::packing::{Packing, reversed};
use crate::kernels::tuned::product::{
    ByLane, Column, Product, Repeat, Run, ScalarsOfB, extend_runs, spaced_columns,
};
use crate::kernels::tuned::simd::{Isa, Lanes, Vector, row_sums, square, vectorised};
use crate::kernels::tuned::weights::Packed;
use crate::kernels::tuned::writer::Writer;
use crate::{Affine, Geometry, Link, Shape};

/// The vectors of weights that stay in the second cache while the image passes.
const CACHED_WEIGHTS: usize = 1 << 13;
/// The floats of the input that stay in the first cache while each tap takes its turn.
const CACHED_INPUTS: usize = 1 << 12;
/// The fewest products of vectors that are worth waking a thread for.
const PRODUCTS_PER_THREAD: usize = 1 << 17;

pub(in crate::kernels::tuned) struct Convolutions {
    pub(super) packing: Packing,
    /// In vectors.
    pub(super) input: Shape,
    pub(super) output: Shape,
    most_threads: usize,
    /// The panels that go over the image together.
    height: usize,
    forward: Vec<Class>,
    backward: Vec<Class>,
    /// For each stretch of pixels and each tap: that tap, and the pairs of pixels that it joins.
    gradient: Vec<(usize, Vec<Run>)>,
    /// One for each input channel.
    channels: Vec<Column>,
}

impl Packed for Convolutions {
    fn packing(&self) -> &Packing {
        &self.packing
    }
}

impl Convolutions {
    pub fn new(layer: &Affine, lanes: usize) -> Self {
        let (Geometry { input, output, window }, (packing, links)) =
            (layer.geometry, Packing::new(layer, lanes));
        let (channels, len) = (input.channels, packing.panels.len);
        let (input, output) = (in_blocks(input, lanes), in_blocks(output, lanes));
        let (pixel, panels) = (input.channels * lanes, output.channels);
        let height = (CACHED_WEIGHTS / len).clamp(2, ScalarsOfB::MOST_ROWS).min(panels);
        let forward = classes(links.iter().copied(), output.pixels(), [pixel, height], |runs, tap, b| {
            extend_runs(runs, Run { a: tap * channels * lanes, b, len: channels }, lanes, 1);
        });
        let backward =
            classes(reversed(&links), input.pixels(), [panels, channels.min(lanes)], |runs, tap, b| {
                runs.push(Run { a: tap * channels * lanes, b, len: panels });
            });
        let stretch = (CACHED_INPUTS / pixel).max(64);
        let mut gradient = Vec::new();
        for links in links.chunk_by(|a, b| a.output / stretch == b.output / stretch) {
            let mut by_tap = vec![Vec::new(); packing.taps];
            for &Link { output, tap, input } in links {
                let run = Run { a: output * panels * lanes, b: input * pixel, len: 1 };
                extend_runs(&mut by_tap[tap], run, panels * lanes, window.stride * pixel);
            }
            gradient.extend(by_tap.into_iter().enumerate().filter(|(_, runs)| !runs.is_empty()));
        }
        let most_threads = (links.len() * channels * panels / PRODUCTS_PER_THREAD).max(1);
        let channels = spaced_columns(channels, 1, 1);
        Self { packing, input, output, most_threads, height, forward, backward, gradient, channels }
    }

    /// Each input value, in all lanes, meets a vector of units' weights.
    pub fn forward<S: Isa>(
        &self,
        (weights, with_bias): (&[Vector<S>], bool),
        x: &[Vector<S>],
        writer: Writer<'_, S>,
        scratch: &mut Scratch<S>,
    ) {
        let (simd, len, Self { output, height, .. }) = (writer.simd, self.packing.panels.len, self);
        let bias = with_bias.then_some(self.packing.bias_place() * S::LANES);
        let form = ScalarsOfB { row_step: len, a_step: 1, b_step: 1, bias };
        let staged = scratch.staged.sized(output.channels.next_multiple_of(*height) * output.pixels());
        let workers = &mut vec![(); scratch.threads.min(self.most_threads)];
        share(workers, staged.chunks_mut(height * output.pixels()), |(), index, to| {
            let (a, rows) =
                (&weights[index * height * len..], (output.channels - index * height).min(*height));
            for (runs, columns) in &self.forward {
                Product { form, a, rows, b: x, runs, columns }
                    .write(Repeat::ONCE, Writer::plain(simd, to, false));
            }
        });
        put_in_order(staged, *height, *output, writer);
    }

    /// The units lie in the lanes of both the weights and the cotangent, so the lanes are added up at the end.
    pub fn backward<S: Isa>(
        &self,
        weights: &[Vector<S>],
        c: &[Vector<S>],
        writer: Writer<'_, S>,
        scratch: &mut Scratch<S>,
    ) {
        let (simd, pixels, channels) = (writer.simd, self.input.pixels(), self.channels.len());
        let (form, height) = (ByLane { a_step: self.packing.panels.len, b_step: 1 }, channels.min(S::LANES));
        let (staged, threads) =
            (scratch.staged.sized(self.input.size()), scratch.threads.min(self.most_threads));
        scratch.unsummed.resize_with(threads.max(scratch.unsummed.len()), Default::default);
        share(&mut scratch.unsummed[..threads], staged.chunks_mut(pixels), |unsummed, block, to| {
            // A window that sees only padding has no weights.
            let a = weights.get(block * S::LANES..).unwrap_or_default();
            let rows = (channels - block * S::LANES).min(S::LANES);
            let unsummed = unsummed.sized(pixels * height);
            for (runs, columns) in &self.backward {
                Product { form, a, rows, b: c, runs, columns }
                    .write(Repeat::ONCE, Writer::plain(simd, unsummed, false));
            }
            vectorised!(simd, {
                for (to, unsummed) in to.iter_mut().zip(unsummed.chunks(height)) {
                    *to = row_sums(simd, square(simd, &unsummed[..rows])).1;
                }
            });
        });
        put_in_order(staged, 1, self.input, writer);
    }

    /// Each input value, in all lanes, meets a vector of units' cotangents.
    pub fn add_gradient<S: Isa>(
        &self,
        simd: S,
        [x, c]: [&Image<S>; 2],
        with_bias: bool,
        sum: &mut [Vector<S>],
        scratch: &Scratch<S>,
    ) {
        let Self { packing, input, output, channels: columns, .. } = self;
        let b_step = packing.layer.geometry.window.stride * input.channels * S::LANES;
        let form = ScalarsOfB { row_step: 1, a_step: output.channels, b_step, bias: None };
        let workers = &mut vec![(); scratch.threads.min(self.most_threads)];
        share(workers, sum.chunks_mut(packing.panels.len), |(), block, panel| {
            let (a, writer) = (&c.values[block..output.size()], Writer::plain(simd, panel, true));
            for (tap, runs) in &self.gradient {
                Product { form, a, rows: 1, b: &x.values, runs, columns }
                    .write(Repeat::ONCE, writer.after(tap * columns.len()));
            }
            if with_bias && !packing.layer.bias.is_empty() {
                vectorised!(simd, {
                    let mut total = Lanes::zero(simd);
                    for &c in a.iter().step_by(output.channels) {
                        total = total + Lanes(simd, c);
                    }
                    writer.put(packing.bias_place(), [total]);
                });
            }
        });
    }
}

/// From parts of `height` blocks, each `[pixel][block]`, to the whole image.
fn put_in_order<S: Isa>(staged: &[Vector<S>], height: usize, shape: Shape, writer: Writer<'_, S>) {
    let simd = writer.simd;
    vectorised!(simd, {
        let (writer, height, blocks) = (writer, height, shape.channels);
        for (part, first) in staged.chunks(height * shape.pixels()).zip((0..blocks).step_by(height)) {
            for block in first..blocks.min(first + height) {
                for (pixel, &value) in part[block - first..].iter().step_by(height).enumerate() {
                    writer.put(pixel * blocks + block, [Lanes(simd, value)]);
                }
            }
        }
    });
}
