//! The weight gradient through Winograd's positions: Gᵀ·[Σ over tiles of (A·c·Aᵀ) ⊗ (Bᵀ·x·B)]·G.
//!
//! The sums of all weights stay while the image passes in bands. Where the sums are too many for that, the
//! whole image is transformed first, and the weights pass in chunks.
//!
//! On the adjoint's tiles, x and c change places: the sum is of (Bᵀ·c·B) ⊗ (A·x·Aᵀ). The pullback needs that same
//! transform of c, so the two are then taken together.

use std::ops::Range;

use super::band::Band;
use super::transforms::{Input, KernelAdjoint, OutputAdjoint, Transform};
use super::{POSITIONS, Tiling};
use crate::Shape;
use crate::kernels::Flow;
use crate::kernels::tuned::Scratch;
use crate::kernels::tuned::buffer::{Vectors, spread, staggered};
use crate::kernels::tuned::halved::Source;
use crate::kernels::tuned::panels::Panels;
use crate::kernels::tuned::product::{
    AcrossLanes, ByLane, Column, Product, Repeat, Run, even_share, pieces, spaced_columns,
};
use crate::kernels::tuned::simd::{Isa, Vector, square, vectorised};
use crate::kernels::tuned::weight_gradient::{Method, Operands, Target, transpose_pixels};
use crate::kernels::tuned::weights::Weights;
use crate::kernels::tuned::writer::Writer;

/// By lanes, the most sums that stay at each position, and otherwise the input channels of a chunk.
const MOST_STAYING: usize = 512;
const CHUNK_COLUMNS: usize = 12;
/// By units, the weights pass in chunks for at most this many tiles, which are smaller than their sums.
const FEW_TILES: usize = 2;
/// A multiple of any vector's lanes, since the adjoint's rows become whole panels.
const CHUNK_ROWS: usize = 32;
const CHUNK_PANELS: usize = 3;
/// A halved cotangent is made whole about this many vectors at a time, which stay in the first cache.
const STRETCH: usize = 96;

/// The weights that a cotangent goes back through, and where the result goes.
pub(in crate::kernels::tuned) type Pullback<'a, S> = (&'a Weights<S>, Writer<'a, S>);

pub(in crate::kernels::tuned) struct TiledGradient {
    method: Method,
    sums_stay: bool,
    /// The units and the input channels. By units, the padded channels of the image that is transposed, and those
    /// of the other.
    all: [usize; 2],
    chunk: [usize; 2],
    /// Vectors from one position of a chunk's sums to the next.
    len: usize,
    /// By units, one for each tile of a band.
    runs: Vec<Run>,
    /// By lanes, one for each input channel of a chunk. By units, one for each of its panels.
    columns: Vec<Column>,
}

impl Tiling {
    pub fn tile_count(&self) -> usize {
        self.down * self.across
    }

    fn is_one_band(&self) -> bool {
        self.band_rows == self.sheets * self.down
    }

    pub fn plan_gradient(&self, method: Method) -> TiledGradient {
        let Panels { channels, units, lanes, .. } = self.panels;
        if method == Method::ByLanes {
            let sums_stay = !self.is_one_band() && channels * units <= MOST_STAYING;
            let rows = units.min(lanes);
            let count = if sums_stay { channels } else { even_share(channels, CHUNK_COLUMNS) };
            let (all, chunk, len) = ([units, channels], [rows, count], staggered(count * rows));
            let (runs, columns) = (Vec::new(), spaced_columns(count, 1, rows));
            return TiledGradient { method, sums_stay, all, chunk, len, runs, columns };
        }
        let all @ [units, channels] = [self.output.channels.next_multiple_of(lanes), self.input.channels];
        let run = |tile| Run { a: tile * spread(channels) * lanes, b: tile * spread(units), len: lanes };
        let runs = (0..self.columns.len()).map(run).collect();
        let sums_stay = !self.is_one_band() || self.columns.len() > FEW_TILES || channels <= CHUNK_ROWS;
        let chunk =
            if sums_stay { all } else { [lanes * even_share(units / lanes, CHUNK_PANELS), CHUNK_ROWS] };
        let (count, rows) = (chunk[0] / lanes, chunk[1]);
        let (len, columns) = (staggered(count * rows), spaced_columns(count, lanes, rows));
        TiledGradient { method, sums_stay, all, chunk, len, runs, columns }
    }

    /// Whether the gradient passes in the same bands as the convolution.
    pub fn has_bands_of(&self, plan: &TiledGradient) -> bool {
        plan.sums_stay || self.is_one_band()
    }

    /// A `pullback` needs the adjoint's tiles, and a plan with [its bands](Self::has_bands_of).
    pub fn gradient<S: Isa>(
        &self,
        plan: &TiledGradient,
        Operands { simd, x, c, sheets }: Operands<'_, S>,
        target: &mut Target<'_, S>,
        pullback: Option<Pullback<'_, S>>,
        scratch: &mut Scratch<S>,
    ) {
        let (by_units, is_adjoint) = (plan.method == Method::ByUnits, self.panels.flow == Flow::Back);
        let [read_image, tiled_image] =
            if is_adjoint { [c, Source::whole(x)] } else { [Source::whole(x), c] };
        let TiledGradient { all: [units, channels], chunk: [chunk_units, chunk_channels], len, .. } = *plan;
        let all_rows = sheets * self.down;
        let (band_rows, together, chunk_step) =
            if plan.sums_stay { (self.band_rows, self.strips, POSITIONS * len) } else { (all_rows, 6, 0) };
        let chunks = pieces(units, chunk_units).flat_map(|units| {
            pieces(channels, chunk_channels).map(move |channels| (units.clone(), channels))
        });
        let sums = scratch.sums.sized(POSITIONS * len + (units - 1) / chunk_units * chunk_step);
        let zeros = &*scratch.zeros.sized(self.input.width.max(self.output.width) * channels.max(units));
        for rows in pieces(all_rows, band_rows) {
            let bands @ (read, written) = self.bands(rows.clone());
            let tiled = Band { least_strip: 0, ..written };
            let (tiled_image, tiled) = if by_units {
                transposed(simd, tiled_image, tiled, [&mut scratch.transposed, &mut scratch.whole.values])
            } else {
                (tiled_image, tiled)
            };
            let read_strips = scratch.input_strips.sized(6 * read.strip_len());
            let tiled_strips = scratch.output_strips.sized(6 * tiled.strip_len());
            read.to_strips::<S, Input>(simd, read_image, zeros, read_strips);
            tiled.to_strips::<S, OutputAdjoint>(simd, tiled_image, zeros, tiled_strips);
            for strips in pieces(6, together) {
                let (count, tiles) = (6 * strips.len(), read.tiles());
                let inputs = scratch.inputs.sized(count * read.position_len());
                let outputs = scratch.outputs.sized(count * tiled.position_len());
                tiled.to_positions::<S, OutputAdjoint>(simd, tiled_strips, strips.clone(), outputs);
                read.to_positions::<S, Input>(simd, read_strips, strips.clone(), inputs);
                let mut factors = [(&*inputs, read.position_len()), (&*outputs, tiled.position_len())];
                if is_adjoint && !by_units {
                    factors.reverse();
                }
                let [(x, x_len), (c, c_len)] = factors;
                for (index, chunk) in chunks.clone().enumerate() {
                    let sums = &mut sums[index * chunk_step..][..POSITIONS * len];
                    let writer = Writer::plain(simd, &mut sums[6 * strips.start * len..], rows.start > 0);
                    let (x, c) = (&x[chunk.1.start..], &c[chunk.0.start..]);
                    if by_units {
                        let (runs, columns) =
                            (&plan.runs[..tiles], &plan.columns[..chunk.0.len() / S::LANES]);
                        Product { form: AcrossLanes, a: x, rows: chunk.1.len(), b: c, runs, columns }
                            .write(Repeat { count, a: x_len, b: c_len, out: len }, writer);
                    } else {
                        let (runs, columns) =
                            (&[Run { a: 0, b: 0, len: tiles }], &plan.columns[..chunk.1.len()]);
                        let form = ByLane { a_step: spread(units), b_step: spread(channels) };
                        Product { form, a: c, rows: chunk.0.len(), b: x, runs, columns }
                            .write(Repeat { count, a: c_len, b: x_len, out: len }, writer);
                    }
                    if rows.end == all_rows && strips.end == 6 {
                        self.finish(simd, plan, chunk, sums, target, &mut scratch.transposed);
                    }
                }
                if let Some((weights, _)) = pullback {
                    self.weigh(simd, weights, bands, (strips, inputs), &mut scratch.outputs, read_strips);
                }
            }
            if let Some((_, writer)) = pullback {
                written.write(read_strips, bytemuck::cast_slice(zeros), writer);
            }
        }
    }

    /// Takes a chunk's sums from the positions to the taps.
    fn finish<S: Isa>(
        &self,
        simd: S,
        plan: &TiledGradient,
        (units, channels): (Range<usize>, Range<usize>),
        sums: &[Vector<S>],
        target: &mut Target<'_, S>,
        spare: &mut Vectors<S>,
    ) {
        let (len, tap_len) = (plan.len, self.panels.channels);
        if let (Method::ByUnits, Target::Sum { sum, panel_len }) = (plan.method, &mut *target) {
            let rows = channels.len();
            for (first, column) in units.step_by(S::LANES).zip(&plan.columns) {
                let sums = (&sums[column.out..], len);
                if self.panels.flow == Flow::Forward {
                    let panel = &mut sum[first / S::LANES * *panel_len + channels.start..];
                    KernelAdjoint::squares(sums, rows, (Writer::plain(simd, panel, true), tap_len));
                    continue;
                }
                let (taps, sum) = (spare.sized(9 * rows), &mut sum[channels.start / S::LANES * *panel_len..]);
                KernelAdjoint::squares(sums, rows, (Writer::plain(simd, taps, false), rows));
                for (tap, units) in taps.chunks(rows).enumerate() {
                    let places = tap * tap_len + first..tap * tap_len + tap_len.min(first + S::LANES);
                    add_transposed(simd, units, (sum, *panel_len), places);
                }
            }
            return;
        }
        let places = channels.len() * plan.chunk[0];
        let taps = spare.sized(9 * places);
        KernelAdjoint::squares((sums, len), places, (Writer::plain(simd, taps, false), places));
        for (tap, gradients) in taps.chunks(places).enumerate() {
            target.take(simd, units.clone(), tap * tap_len + channels.start, gradients, plan.chunk[0]);
        }
    }
}

/// Adds each unit's vector, which has input channels in its lanes, to those channels' `places` in the panels.
fn add_transposed<S: Isa>(
    simd: S,
    units: &[Vector<S>],
    (sum, panel_len): (&mut [Vector<S>], usize),
    places: Range<usize>,
) {
    vectorised!(simd, {
        for (units, panel) in units.chunks(S::LANES).zip(sum.chunks_mut(panel_len)) {
            for (sum, value) in panel[places.clone()].iter_mut().zip(&simd.transpose(square(simd, units))) {
                *sum = simd.add_f32s(*sum, *value);
            }
        }
    });
}

/// The rows of an image that a band covers, with channels in the lanes, and that band on them.
fn transposed<'a, S: Isa>(
    simd: S,
    c: Source<'_, S>,
    band: Band<4>,
    [to, spare]: [&'a mut Vectors<S>; 2],
) -> (Source<'a, S>, Band<4>) {
    let Shape { channels: units, height, width } = band.image;
    let [cut, end] = [band.first_row, band.first_row + band.rows]
        .map(|row| row / band.down * height + 4 * (row % band.down));
    let padded = units.next_multiple_of(S::LANES);
    let (to, pixels) = (to.sized((end - cut) * width * padded), cut * width..end * width);
    c.stretches(simd, (band.image, pixels), (spare, STRETCH.div_ceil(units)), |first, c| {
        transpose_pixels(simd, c, units, (&mut to[(first - cut * width) * padded..], padded))
    });
    (Source::whole(to), Band { image: Shape::new(padded, height, width), cut, ..band })
}
