//! Winograd's F(4×4, 3×3): 36 products for a tile of 16 outputs, where direct convolution needs 144.
//!
//! A band of tiles is transformed to `[position][tile][channel]`, multiplied by the transformed weights
//! at each position, and transformed back.

mod band;
mod gradient;
mod transforms;
mod whole;

use std::ops::Range;

use self::band::Band;
pub(super) use self::gradient::{Pullback, TiledGradient};
use self::transforms::{Input, Kernel, Transform};
pub(super) use self::whole::WholeImage;
use super::Scratch;
use super::buffer::{Image, Vectors, spread, staggered};
use super::halved::Source;
use super::panels::Panels;
use super::product::{Column, Repeat, Run, even_share, pieces, spaced_columns};
use super::simd::{Isa, Vector};
use super::weights::Weights;
use super::writer::Writer;
use crate::kernels::Flow;
use crate::{Geometry, Shape};

pub(super) const POSITIONS: usize = 36;

/// What the transforms cost for each channel of each tile, in multiply-adds.
pub(super) const TRANSFORM_COST: usize = 220;
/// A band has about this many tiles, to use each weight more than once.
const BAND_TILES: usize = 8;
/// Positions that take no more vectors than this are worked on together. They fit the first cache.
const FEW_VECTORS: usize = 800;
/// The adjoint sums over this many units at a time, whose values stay in the first cache.
const MOST_TERMS: usize = 128;

/// A 3×3 convolution of stride 1, cut into tiles.
pub(super) struct Tiling {
    /// Of the transformed weights.
    panels: Panels,
    input: Shape,
    output: Shape,
    padding: usize,
    /// Of a full group.
    sheets: usize,
    /// Tiles in a column, and in a row.
    down: usize,
    across: usize,
    /// Rows of tiles in a band.
    band_rows: usize,
    /// The strips whose positions are worked on together.
    strips: usize,
    runs: Vec<Run>,
    /// One for each tile of a band.
    columns: Vec<Column>,
}

impl Tiling {
    /// `None` where direct convolution, with its `links` pairs of pixel and tap, is faster.
    pub fn if_faster(panels: Panels, geometry: Geometry, links: usize, sheets: usize) -> Option<Self> {
        let panels = Panels { len: panel_len(panels.channels), ..panels };
        let (input, output, padding) = match panels.flow {
            Flow::Forward => (geometry.input, geometry.output, geometry.window.padding),
            Flow::Back => (geometry.output, geometry.input, 2 - geometry.window.padding),
        };
        let (down, across) = (output.height.div_ceil(4), output.width.div_ceil(4));
        let (pairs, both) = (input.channels * output.channels, input.channels + output.channels);
        if down * across * (POSITIONS * pairs + TRANSFORM_COST * both) >= links * pairs {
            return None;
        }
        let band_rows = even_share(sheets * down, BAND_TILES.div_ceil(across));
        let mut runs = Vec::new();
        panels.extend_runs(&mut runs, 0, 0);
        let columns = spaced_columns(band_rows * across, spread(input.channels), spread(output.channels));
        let strips = even_share(6, (FEW_VECTORS / (6 * columns.len() * both)).max(1));
        Some(Self { panels, input, output, padding, sheets, down, across, band_rows, strips, runs, columns })
    }

    /// The given rows of tiles, on the image that is read and on the one that is written.
    fn bands(&self, rows: Range<usize>) -> (Band<6>, Band<4>) {
        let Self { input, output, padding, down, across, .. } = *self;
        let (first_row, rows, turned) = (rows.start, rows.len(), self.panels.flow == Flow::Back);
        let read =
            Band { image: input, padding, down, cut: 0, least_strip: 0, first_row, rows, across, turned };
        let written =
            Band { image: output, padding: 0, down, cut: 0, least_strip: 0, first_row, rows, across, turned };
        // Each strip of results takes the place of the one that it came from, which is still in cache.
        let least_strip = read.strip_len().max(written.strip_len());
        (Band { least_strip, ..read }, Band { least_strip, ..written })
    }

    pub fn convolve<S: Isa>(
        &self,
        weights: &Weights<S>,
        with_bias: bool,
        from: &Image<S>,
        writer: Writer<'_, S>,
        scratch: &mut Scratch<S>,
    ) {
        let simd = writer.simd;
        let zeros = scratch.zeros.sized((self.input.width * self.input.channels).max(self.output.channels));
        let biases = bytemuck::cast_slice(if with_bias { &weights.biases[..] } else { zeros });
        for rows in pieces(from.sheets * self.down, self.band_rows) {
            let (read, written) = self.bands(rows);
            let all_strips = scratch.input_strips.sized(6 * read.strip_len());
            read.to_strips::<S, Input>(simd, Source::of(from), zeros, all_strips);
            for strips in pieces(6, self.strips) {
                let inputs = scratch.inputs.sized(6 * strips.len() * read.position_len());
                read.to_positions::<S, Input>(simd, all_strips, strips.clone(), inputs);
                self.weigh(
                    simd,
                    weights,
                    (read, written),
                    (strips, inputs),
                    &mut scratch.outputs,
                    all_strips,
                );
            }
            written.write(all_strips, biases, writer);
        }
    }

    /// Multiplies the positions of some strips by the weights, and gathers the results into those strips.
    fn weigh<S: Isa>(
        &self,
        simd: S,
        weights: &Weights<S>,
        (read, written): (Band<6>, Band<4>),
        (strips, positions): (Range<usize>, &[Vector<S>]),
        spare: &mut Vectors<S>,
        all_strips: &mut [Vector<S>],
    ) {
        let (a, b, out) = (self.panels.channels, read.position_len(), written.position_len());
        let (count, first) = (6 * strips.len(), 6 * strips.start * a);
        let outputs = spare.sized(count * out);
        for (index, runs) in self.runs.chunks(MOST_TERMS / S::LANES).enumerate() {
            self.panels.multiply(
                (&weights.transformed[first..], false),
                positions,
                (runs, &self.columns[..read.tiles()]),
                Repeat { count, a, b, out },
                Writer::plain(simd, outputs, index > 0),
            );
        }
        written.gather_strips(simd, outputs, strips, all_strips);
    }
}

/// Vectors from one panel of transformed weights to the next.
pub(super) fn panel_len(channels: usize) -> usize {
    staggered(POSITIONS * channels)
}

/// G·g·Gᵀ for one panel of weights, from `[tap][channel]` to `[position][channel]`.
pub(super) fn transform_panel<S: Isa>(simd: S, channels: usize, panel: &[Vector<S>], to: &mut [Vector<S>]) {
    Kernel::squares((panel, channels), channels, (Writer::plain(simd, to, false), channels));
}
