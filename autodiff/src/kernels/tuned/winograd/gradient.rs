//! The weight gradient through Winograd's positions: Gᵀ·[Σ over tiles of (A·c·Aᵀ) ⊗ (Bᵀ·x·B)]·G.
//!
//! The sums of all weights stay while the image passes in bands. By lanes a wide layer has too many sums for that,
//! so its whole image is transformed first, and its weights pass in chunks.

use std::ops::Range;

use super::band::Band;
use super::transforms::{Input, KernelAdjoint, OutputAdjoint, Transform};
use super::{POSITIONS, Tiling};
use crate::Shape;
use crate::kernels::tuned::Scratch;
use crate::kernels::tuned::buffer::{Vectors, spread, staggered};
use crate::kernels::tuned::halved::Source;
use crate::kernels::tuned::product::{
    AcrossLanes, ByLane, Column, Product, Repeat, Run, even_share, pieces, spaced_columns,
};
use crate::kernels::tuned::simd::{Isa, Vector};
use crate::kernels::tuned::weight_gradient::{Method, Operands, Target, transpose_pixels};
use crate::kernels::tuned::writer::Writer;

/// By lanes, the most sums that stay at each position, and otherwise the input channels of a chunk.
const MOST_STAYING: usize = 512;
const CHUNK_COLUMNS: usize = 12;
/// A halved cotangent is made whole about this many vectors at a time, which stay in the first cache.
const STRETCH: usize = 96;

pub(in crate::kernels::tuned) struct TiledGradient {
    method: Method,
    sums_stay: bool,
    /// The units and the input channels of a chunk.
    units: usize,
    channels: usize,
    /// By units, one for each tile of a band.
    runs: Vec<Run>,
    /// By lanes, one for each input channel of a chunk. By units, one for each panel.
    columns: Vec<Column>,
}

impl Tiling {
    pub fn tile_count(&self) -> usize {
        self.down * self.across
    }

    pub fn plan_gradient(&self, method: Method) -> TiledGradient {
        let (channels, units, lanes) = (self.input.channels, self.output.channels, self.panels.lanes);
        if method == Method::ByLanes {
            let sums_stay = self.band_rows < self.sheets * self.down && channels * units <= MOST_STAYING;
            let channels = if sums_stay { channels } else { even_share(channels, CHUNK_COLUMNS) };
            let (units, runs) = (units.min(lanes), Vec::new());
            return TiledGradient {
                method,
                sums_stay,
                units,
                channels,
                runs,
                columns: spaced_columns(channels, 1, units),
            };
        }
        let units = units.next_multiple_of(lanes);
        let run = |tile| Run { a: tile * spread(channels) * lanes, b: tile * spread(units), len: lanes };
        let runs = (0..self.columns.len()).map(run).collect();
        TiledGradient {
            method,
            sums_stay: true,
            units,
            channels,
            runs,
            columns: spaced_columns(units / lanes, lanes, channels),
        }
    }

    pub fn gradient<S: Isa>(
        &self,
        plan: &TiledGradient,
        Operands { simd, x, c, sheets }: Operands<'_, S>,
        target: &mut Target<'_, S>,
        scratch: &mut Scratch<S>,
    ) {
        let (channels, units, all_rows) = (self.input.channels, self.output.channels, sheets * self.down);
        let by_units = plan.method == Method::ByUnits;
        let (width, len) = match by_units {
            true => (plan.units, staggered(plan.channels * plan.columns.len())),
            false => (units, staggered(plan.channels * plan.units)),
        };
        let (band_rows, together, chunk_step) =
            if plan.sums_stay { (self.band_rows, self.strips, POSITIONS * len) } else { (all_rows, 6, 0) };
        let chunks = pieces(units, plan.units)
            .flat_map(|units| pieces(channels, plan.channels).map(move |channels| (units.clone(), channels)));
        let sums = scratch.sums.sized(POSITIONS * len + (units - 1) / plan.units * chunk_step);
        let zeros = &*scratch.zeros.sized((self.input.width * channels).max(self.output.width * width));
        for rows in pieces(all_rows, band_rows) {
            let (x_band, c_band) = self.bands(rows.clone());
            let (c, c_band) = if by_units {
                transposed(simd, c, c_band, [&mut scratch.transposed, &mut scratch.whole.values])
            } else {
                (c, c_band)
            };
            let x_strips = scratch.input_strips.sized(6 * x_band.strip_len());
            let c_strips = scratch.output_strips.sized(6 * c_band.strip_len());
            x_band.to_strips::<S, Input>(simd, Source::whole(x), zeros, x_strips);
            c_band.to_strips::<S, OutputAdjoint>(simd, c, zeros, c_strips);
            for strips in pieces(6, together) {
                let (count, x_len, c_len) = (6 * strips.len(), x_band.position_len(), c_band.position_len());
                let (x, c) = (scratch.inputs.sized(count * x_len), scratch.outputs.sized(count * c_len));
                x_band.to_positions::<S, Input>(simd, x_strips, strips.clone(), x);
                c_band.to_positions::<S, OutputAdjoint>(simd, c_strips, strips.clone(), c);
                for (index, chunk) in chunks.clone().enumerate() {
                    let sums = &mut sums[index * chunk_step..][..POSITIONS * len];
                    let writer = Writer::plain(simd, &mut sums[6 * strips.start * len..], rows.start > 0);
                    let (x, c, tiles) = (&x[chunk.1.start..], &c[chunk.0.start..], x_band.tiles());
                    if by_units {
                        let (runs, columns) = (&plan.runs[..tiles], &plan.columns);
                        Product { form: AcrossLanes, a: x, rows: channels, b: c, runs, columns }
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
        let (len, tap_len) = (sums.len() / POSITIONS, self.input.channels);
        if let (Method::ByUnits, Target::Sum { sum, panel_len }) = (plan.method, &mut *target) {
            for (column, panel) in plan.columns.iter().zip(sum.chunks_mut(*panel_len)) {
                KernelAdjoint::squares(
                    (&sums[column.out..], len),
                    tap_len,
                    (Writer::plain(simd, panel, true), tap_len),
                );
            }
            return;
        }
        let places = channels.len() * plan.units;
        let taps = spare.sized(9 * places);
        KernelAdjoint::squares((sums, len), places, (Writer::plain(simd, taps, false), places));
        for (tap, gradients) in taps.chunks(places).enumerate() {
            target.take(simd, units.clone(), tap * tap_len + channels.start, gradients, plan.units);
        }
    }
}

/// The rows of c that a band covers, with units in the lanes, and that band on them.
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
