//! Multiplying by packed weights, or by their transpose.
//!
//! Weights come in panels of one vector's worth of units. A panel has a vector for each `[tap][input channel]`.
//! Both directions read the same panels, which halves what a training step has to pack and keep in cache.

use super::product::{AcrossLanes, Column, Packed, Product, Repeat, Run, extend_runs};
use super::simd::{Isa, Vector};
use super::writer::Writer;
use crate::kernels::Flow;

/// The layout of a layer's panels, and the direction in which they are read.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub flow: Flow,
    pub channels: usize,
    pub units: usize,
    pub lanes: usize,
    /// Vectors in one panel.
    pub len: usize,
}

impl Panels {
    /// Vectors in all panels.
    pub fn total_len(self) -> usize {
        self.units.div_ceil(self.lanes) * self.len
    }

    /// The float of a unit's first weight. Its others follow one vector apart.
    pub fn unit_start(self, unit: usize) -> usize {
        unit / self.lanes * self.len * self.lanes + unit % self.lanes
    }

    /// The channels of the image that is read, and of the one that is written.
    pub fn read_and_written(self) -> (usize, usize) {
        if self.flow == Flow::Forward { (self.channels, self.units) } else { (self.units, self.channels) }
    }

    /// Appends the runs that multiply one tap's weights by the pixel that starts at vector `b`.
    pub fn extend_runs(self, runs: &mut Vec<Run>, tap: usize, b: usize) {
        let Self { channels, units, lanes, len, .. } = self;
        if self.flow == Flow::Forward {
            return extend_runs(runs, Run { a: tap * channels * lanes, b, len: channels }, lanes, 1);
        }
        for (panel, first) in (0..units).step_by(lanes).enumerate() {
            runs.push(Run {
                a: (panel * len + tap * channels) * lanes,
                b: b + first,
                len: lanes.min(units - first),
            });
        }
    }

    /// With `with_bias`, a forward product starts from each panel's last vector.
    pub fn multiply<S: Isa>(
        self,
        (a, with_bias): (&[Vector<S>], bool),
        b: &[Vector<S>],
        (runs, columns): (&[Run], &[Column]),
        repeat: Repeat,
        writer: Writer<'_, S>,
    ) {
        let rows = self.read_and_written().1;
        if self.flow == Flow::Forward {
            let form = Packed { len: self.len, bias: with_bias.then_some((self.len - 1) * S::LANES) };
            Product { form, a, rows, b, runs, columns }.write(repeat, writer);
        } else {
            Product { form: AcrossLanes, a, rows, b, runs, columns }.write(repeat, writer);
        }
    }
}
