//! The weight gradient for any window, by either [method](super::weight_gradient::Method).

use std::collections::BTreeMap;

use super::Scratch;
use super::buffer::spread;
use super::product::{
    AcrossLanes, ByLane, Column, Product, Repeat, Run, extend_runs, pieces, spaced_columns,
};
use super::sheets::BySheet;
use super::simd::{Isa, Lanes, Vector};
use super::weight_gradient::{Connections, Operands, Target, transpose_pixels};
use super::writer::Writer;
use crate::{Link, Shape};

/// The output pixels that stay in cache while each tap takes its turn, by lanes and by units.
const LANE_BLOCK: usize = 64;
const UNIT_BLOCK: usize = 16;

pub(super) struct DirectByLanes {
    form: ByLane,
    /// The taps and input channels.
    places: usize,
    /// Whether any of them is in several parts.
    adds: bool,
    /// Pixels, and a column for each input channel of the taps that all of them see.
    parts: Vec<(BySheet<Run>, Vec<Column>)>,
}

impl DirectByLanes {
    pub fn new(Connections { input, output, taps, links, lanes, sheets }: Connections<'_>) -> Self {
        let (channels, units) = (input.channels, output.channels);
        let first_tap = || links.iter().filter(|link| link.tap == 0);
        let stride = first_tap().zip(first_tap().skip(1)).map(|(a, b)| b.input - a.input).min().unwrap_or(1);
        // Pixels that see every tap come first, so that their blocks take all taps in one wide product.
        let mut pixels: Vec<_> = links.chunk_by(|a, b| a.output == b.output).collect();
        let mut inner = 0;
        if 2 * pixels.iter().filter(|links| links.len() == taps).count() >= pixels.len() {
            pixels.sort_by_key(|links| links.len() < taps);
            inner = pixels.partition_point(|links| links.len() == taps);
        }
        let (inner, border) = pixels.split_at(inner);
        let moved = |run: &Run, sheet| Run {
            a: run.a + sheet * output.size() * lanes,
            b: run.b + sheet * input.size(),
            ..*run
        };
        let (mut parts, block) = (Vec::<(_, Vec<_>)>::new(), LANE_BLOCK.div_ceil(sheets));
        for block in inner.chunks(block).chain(border.chunks(2 * block)) {
            let mut by_tap = vec![(None, Vec::new()); taps];
            for &Link { output, tap, input } in block.iter().copied().flatten() {
                let (first, runs) = &mut by_tap[tap];
                let b = (input - *first.get_or_insert(input)) * channels;
                extend_runs(
                    runs,
                    Run { a: output * units * lanes, b, len: 1 },
                    units * lanes,
                    stride * channels,
                );
            }
            let mut shared: BTreeMap<Vec<Run>, Vec<Column>> = BTreeMap::new();
            for (tap, (first, runs)) in by_tap.into_iter().enumerate() {
                let Some(first) = first else { continue };
                shared.entry(runs).or_default().extend((0..channels).map(|channel| Column {
                    b: first * channels + channel,
                    out: (tap * channels + channel) * units.min(lanes),
                }));
            }
            parts.extend(
                shared.into_iter().map(|(runs, columns)| (BySheet::new(&runs, sheets, moved), columns)),
            );
        }
        let adds = parts.iter().map(|(_, columns)| columns.len()).sum::<usize>() > taps * channels;
        Self {
            form: ByLane { a_step: units, b_step: stride * channels },
            places: taps * channels,
            adds,
            parts,
        }
    }

    pub fn multiply<S: Isa>(
        &self,
        operands: Operands<'_, S>,
        target: &mut Target<'_, S>,
        scratch: &mut Scratch<S>,
    ) {
        let (Operands { simd, x, c, sheets }, units) = (operands, self.form.a_step);
        let height = units.min(S::LANES);
        let sums = scratch.sums.sized(self.places * height);
        for units in pieces(units, S::LANES) {
            if self.adds {
                sums.fill(Lanes::zero(simd).1);
            }
            for (runs, columns) in &self.parts {
                let runs = runs.of(sheets);
                Product {
                    form: self.form,
                    a: &c.values[units.start..],
                    rows: units.len(),
                    b: x,
                    runs,
                    columns,
                }
                .write(Repeat::ONCE, Writer::plain(simd, sums, self.adds));
            }
            target.take(simd, units, 0, sums, height);
        }
    }
}

pub(super) struct DirectByUnits {
    channels: usize,
    output: Shape,
    /// Output pixels of each sheet in a block.
    block: usize,
    /// By block of output pixels and then by tap, the pairs of pixels that it joins.
    blocks: Vec<Vec<BySheet<Run>>>,
    /// One for each panel.
    columns: Vec<Column>,
}

impl DirectByUnits {
    pub fn new(Connections { input, output, taps, links, lanes, sheets }: Connections<'_>) -> Self {
        let (channels, panels) = (input.channels, output.channels.div_ceil(lanes));
        let (block, pixel) = (output.pixels().min(UNIT_BLOCK.div_ceil(sheets)), spread(panels * lanes));
        let mut blocks = vec![vec![Vec::new(); taps]; output.pixels().div_ceil(block)];
        for &Link { output, tap, input } in links {
            blocks[output / block][tap].push(Run {
                a: input * channels * lanes,
                b: output % block * pixel,
                len: lanes,
            });
        }
        let moved = |run: &Run, sheet| Run {
            a: run.a + sheet * input.size() * lanes,
            b: run.b + sheet * block * pixel,
            ..*run
        };
        let by_sheet =
            |by_tap: Vec<Vec<Run>>| by_tap.iter().map(|runs| BySheet::new(runs, sheets, moved)).collect();
        let (blocks, columns) =
            (blocks.into_iter().map(by_sheet).collect(), spaced_columns(panels, lanes, taps * channels + 1));
        Self { channels, output, block, blocks, columns }
    }

    pub fn add<S: Isa>(&self, operands: Operands<'_, S>, sum: &mut [Vector<S>], scratch: &mut Scratch<S>) {
        let (Operands { simd, x, c, sheets }, Self { channels, output, block, columns, .. }) =
            (operands, self);
        let pixel = spread(columns.len() * S::LANES);
        let transposed = scratch.transposed.sized(sheets * block * pixel);
        for (pixels, by_tap) in pieces(output.pixels(), *block).zip(&self.blocks) {
            for (c, to) in c.values.chunks(output.size()).zip(transposed.chunks_mut(block * pixel)) {
                transpose_pixels(
                    simd,
                    &c[pixels.start * output.channels..],
                    output.channels,
                    (&mut to[..pixels.len() * pixel], pixel),
                );
            }
            for (tap, runs) in
                by_tap.iter().map(|runs| runs.of(sheets)).enumerate().filter(|(_, runs)| !runs.is_empty())
            {
                Product { form: AcrossLanes, a: x, rows: *channels, b: transposed, runs, columns }
                    .write(Repeat::ONCE, Writer::plain(simd, &mut sum[tap * channels..], true));
            }
        }
    }
}
