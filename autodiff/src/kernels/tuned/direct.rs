//! Direct convolution, for any window. It keeps exact zeros exact.

use std::collections::BTreeMap;

use super::buffer::Image;
use super::panels::Panels;
use super::product::{Column, Repeat, Run};
use super::sheets::BySheet;
use super::simd::{Isa, Vector};
use super::writer::Writer;
use crate::{Link, Shape};

/// Written pixels that see the same taps: the interior, a border, or a phase of a stride.
pub(super) type Class = (Vec<Run>, Vec<Column>);

/// Sorts the written `pixels` into classes. `read` and `written` are the steps between pixels, and `extend` appends
/// the runs of one tap, given where its pixel starts.
pub(super) fn classes(
    links: impl Iterator<Item = Link>,
    pixels: usize,
    [read, written]: [usize; 2],
    extend: impl Fn(&mut Vec<Run>, usize, usize),
) -> Vec<Class> {
    let mut by_pixel = vec![Vec::new(); pixels];
    links.for_each(|link| by_pixel[link.output].push((link.input, link.tap)));
    let mut classes: BTreeMap<Vec<Run>, Vec<Column>> = BTreeMap::new();
    for (pixel, mut sources) in by_pixel.into_iter().enumerate() {
        sources.sort_unstable();
        let first = sources.first().map_or(0, |&(source, _)| source);
        let mut runs = Vec::new();
        sources.into_iter().for_each(|(source, tap)| extend(&mut runs, tap, (source - first) * read));
        classes.entry(runs).or_default().push(Column { b: first * read, out: pixel * written });
    }
    classes.into_iter().collect()
}

/// A convolution or its adjoint.
pub(super) struct Direct {
    panels: Panels,
    classes: Vec<(Vec<Run>, BySheet<Column>)>,
}

impl Direct {
    /// Each link's `input` is a pixel of the first shape, and its `output` one of the second.
    pub fn new(
        panels: Panels,
        [from, to]: [Shape; 2],
        links: impl Iterator<Item = Link>,
        sheets: usize,
    ) -> Self {
        let (read, written) = panels.read_and_written();
        let classes =
            classes(links, to.pixels(), [read, written], |runs, tap, b| panels.extend_runs(runs, tap, b));
        let moved = |column: &Column, sheet| Column {
            b: column.b + sheet * from.size(),
            out: column.out + sheet * to.size(),
        };
        let classes =
            classes.into_iter().map(|(runs, columns)| (runs, BySheet::new(&columns, sheets, moved)));
        Self { panels, classes: classes.collect() }
    }

    pub fn convolve<S: Isa>(
        &self,
        weights: &[Vector<S>],
        with_bias: bool,
        from: &Image<S>,
        writer: Writer<'_, S>,
    ) {
        for (runs, columns) in &self.classes {
            self.panels.multiply(
                (weights, with_bias),
                &from.values,
                (runs, columns.of(from.sheets)),
                Repeat::ONCE,
                writer,
            );
        }
    }
}
