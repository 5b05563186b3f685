//! Direct convolution, for any window. It keeps exact zeros exact.

use std::collections::BTreeMap;

use super::product::{Column, Product, Repeat, Run, WEIGHTS, extend_runs};
use super::simd::{Isa, Vector};
use super::winograd::Tiling;
use super::writer::Writer;
use crate::{Link, Shape};

/// A convolution or its adjoint.
///
/// Its weights come in panels of one vector's worth of output channels. A panel is a vector for each
/// `[tap][input channel]`, and then a vector of biases.
pub(super) struct Direction {
    pub input: Shape,
    pub output: Shape,
    pub taps: usize,
    pub winograd: Option<Tiling>,
    /// Output pixels that see the same taps: the interior, each border, each phase of a stride.
    classes: Vec<(Vec<Run>, Vec<Column>)>,
}

impl Direction {
    pub fn new(
        input: Shape,
        output: Shape,
        taps: usize,
        links: impl Iterator<Item = Link>,
        winograd: Option<Tiling>,
        lanes: usize,
    ) -> Self {
        let mut by_pixel = vec![Vec::new(); output.pixels()];
        links.for_each(|link| by_pixel[link.output].push((link.input, link.tap)));
        let mut classes: BTreeMap<Vec<Run>, Vec<Column>> = BTreeMap::new();
        let len = input.channels;
        for (pixel, mut sources) in by_pixel.into_iter().enumerate() {
            sources.sort_unstable();
            let first = sources.first().map_or(0, |&(source, _)| source);
            let mut runs = Vec::new();
            for (source, tap) in sources {
                extend_runs(
                    &mut runs,
                    Run { a: tap * len * lanes, b: (source - first) * len, len },
                    lanes,
                    1,
                );
            }
            classes.entry(runs).or_default().push(Column { b: first * len, out: pixel * output.channels });
        }
        Self { input, output, taps, winograd, classes: classes.into_iter().collect() }
    }

    /// Vectors in one panel.
    pub fn panel_len(&self) -> usize {
        self.taps * self.input.channels + 1
    }

    /// Vectors in all panels.
    pub fn packed_len(&self, lanes: usize) -> usize {
        self.output.channels.div_ceil(lanes) * self.panel_len()
    }

    pub fn convolve<S: Isa>(
        &self,
        panels: &[Vector<S>],
        with_bias: bool,
        from: &[Vector<S>],
        writer: &mut Writer<'_, S>,
    ) {
        let a_panel = self.panel_len() * S::LANES;
        let bias = with_bias.then_some(a_panel - S::LANES);
        for (runs, columns) in &self.classes {
            let rows = self.output.channels;
            Product::<S, WEIGHTS> {
                a: panels,
                rows,
                a_step: S::LANES,
                a_panel,
                bias,
                b: from,
                b_step: 1,
                runs,
                columns,
            }
            .write(Repeat::ONCE, 0, writer);
        }
    }
}
