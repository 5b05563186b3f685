//! The weight gradient through Winograd's positions: Gᵀ·[Σ over tiles of (A·c·Aᵀ) ⊗ (Bᵀ·x·B)]·G.
//!
//! If the sums of all weights are few, they stay while the image passes in bands. Otherwise the whole image is
//! transformed first, and the weights pass in chunks.

use std::ops::Range;

use super::band::{Band, staggered};
use super::transforms::{Input, KernelAdjoint, OutputAdjoint, Transform};
use super::{BAND_TILES, POSITIONS, Tiling};
use crate::Shape;
use crate::kernels::tuned::Scratch;
use crate::kernels::tuned::buffer::Vectors;
use crate::kernels::tuned::product::{
    AcrossLanes, ByLane, Column, Product, Repeat, Run, even_share, pieces, spaced_columns,
};
use crate::kernels::tuned::simd::{Isa, Vector};
use crate::kernels::tuned::weight_gradient::{Method, Operands, Target, transpose_pixels};
use crate::kernels::tuned::writer::Writer;

/// The most sums that stay, in vectors at each position.
const MOST_STAYING: usize = 4096;
/// A chunk's input channels by lanes, and its input channels and panels by units.
const CHUNK_COLUMNS: usize = 12;
const CHUNK_ROWS: usize = 32;
const CHUNK_PANELS: usize = 3;

pub(in crate::kernels::tuned) struct TiledGradient {
    method: Method,
    /// Whether the sums stay.
    in_bands: bool,
    band_rows: usize,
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
        let panels = units.div_ceil(lanes);
        let sums = channels * if method == Method::ByLanes { units } else { panels };
        let most = if method == Method::ByLanes { MOST_STAYING / 8 } else { MOST_STAYING };
        let all_rows = self.sheets * self.down;
        let band_rows = even_share(all_rows, BAND_TILES.div_ceil(self.across));
        let in_bands = band_rows < all_rows && sums <= most;
        let band_rows = if in_bands { band_rows } else { all_rows };
        if method == Method::ByLanes {
            let channels = if in_bands { channels } else { even_share(channels, CHUNK_COLUMNS) };
            let (units, runs) = (units.min(lanes), Vec::new());
            let columns = spaced_columns(channels, 1, units);
            return TiledGradient { method, in_bands, band_rows, units, channels, runs, columns };
        }
        let run = |tile| Run { a: tile * channels * lanes, b: tile * panels * lanes, len: lanes };
        let runs = (0..band_rows * self.across).map(run).collect();
        let (panels, channels) = match in_bands {
            true => (panels, channels),
            false => (even_share(panels, CHUNK_PANELS), even_share(channels, CHUNK_ROWS).next_multiple_of(4)),
        };
        let columns = spaced_columns(panels, lanes, channels);
        TiledGradient { method, in_bands, band_rows, units: panels * lanes, channels, runs, columns }
    }

    pub fn gradient<S: Isa>(
        &self,
        plan: &TiledGradient,
        operands: Operands<'_, S>,
        target: &mut Target<'_, S>,
        scratch: &mut Scratch<S>,
    ) {
        let Operands { simd, x, c, sheets } = operands;
        let (channels, units) = (self.input.channels, self.output.channels);
        let by_units = plan.method == Method::ByUnits;
        let len = staggered(plan.channels * if by_units { plan.columns.len() } else { plan.units });
        let chunks = pieces(units, plan.units)
            .flat_map(|units| pieces(channels, plan.channels).map(move |channels| (units.clone(), channels)));
        let chunk_stride = if plan.in_bands { POSITIONS * len } else { 0 };
        let sums = scratch.sums.sized(POSITIONS * len + (units - 1) / plan.units * chunk_stride);
        let width = if by_units { units.next_multiple_of(S::LANES) } else { units };
        let zeros = &*scratch.zeros.sized((self.input.width * channels).max(self.output.width * width));
        for rows in pieces(sheets * self.down, plan.band_rows) {
            let (x_band, mut c_band) = self.bands(rows.clone());
            let mut c = c;
            if by_units {
                let Shape { height, width: row, .. } = self.output;
                let [cut, end] = [rows.start, rows.end]
                    .map(|tile_row| tile_row / self.down * height + 4 * (tile_row % self.down));
                let transposed = scratch.transposed.sized((end - cut) * row * width);
                transpose_pixels(simd, &c[cut * row * units..], units, transposed);
                (c, c_band) = (transposed, Band { image: Shape::new(width, height, row), cut, ..c_band });
            }
            let x_strips = scratch.input_strips.sized(6 * x_band.strip_len());
            let c_strips = scratch.output_strips.sized(6 * c_band.strip_len());
            x_band.to_strips::<S, Input>(simd, x, zeros, x_strips);
            c_band.to_strips::<S, OutputAdjoint>(simd, c, zeros, c_strips);
            for strips in pieces(6, if plan.in_bands { self.strips } else { 6 }) {
                let (count, x_len, c_len) = (6 * strips.len(), x_band.position_len(), c_band.position_len());
                let (x, c) = (scratch.inputs.sized(count * x_len), scratch.outputs.sized(count * c_len));
                x_band.to_positions::<S, Input>(simd, x_strips, strips.clone(), x);
                c_band.to_positions::<S, OutputAdjoint>(simd, c_strips, strips.clone(), c);
                for (index, chunk) in chunks.clone().enumerate() {
                    let sums = &mut sums[index * chunk_stride..][..POSITIONS * len];
                    let writer = Writer::plain(simd, &mut sums[6 * strips.start * len..], rows.start > 0);
                    let (x, c, tiles) = (&x[chunk.1.start..], &c[chunk.0.start..], x_band.tiles());
                    if by_units {
                        let (runs, columns) =
                            (&plan.runs[..tiles], &plan.columns[..chunk.0.len().div_ceil(S::LANES)]);
                        Product { form: AcrossLanes, a: x, rows: chunk.1.len(), b: c, runs, columns }
                            .write(Repeat { count, a: x_len, b: c_len, out: len }, writer);
                    } else {
                        let (runs, columns) =
                            (&[Run { a: 0, b: 0, len: tiles }], &plan.columns[..chunk.1.len()]);
                        let form = ByLane { a_step: units, b_step: channels };
                        Product { form, a: c, rows: chunk.0.len(), b: x, runs, columns }
                            .write(Repeat { count, a: c_len, b: x_len, out: len }, writer);
                    }
                    if rows.end == sheets * self.down && strips.end == 6 {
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
        let (len, tap_len, first_panel) =
            (sums.len() / POSITIONS, self.input.channels, units.start / S::LANES);
        if let (Method::ByUnits, Target::Sum { sum, panel_len }) = (plan.method, &mut *target) {
            for (index, column) in plan.columns[..units.len().div_ceil(S::LANES)].iter().enumerate() {
                let to = &mut sum[(first_panel + index) * *panel_len + channels.start..];
                KernelAdjoint::squares(
                    (&sums[column.out..], len),
                    channels.len(),
                    (Writer::plain(simd, to, true), tap_len),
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
