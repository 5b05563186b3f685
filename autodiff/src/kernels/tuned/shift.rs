//! Moving pixels along a sequence, whatever lies in the lanes.

use super::buffer::Image;
use super::simd::{Isa, Lanes, vectorised};
use super::writer::Writer;
use crate::kernels::{Shift, Sink};

/// The shapes of `shift` count vectors.
pub(super) fn apply<S: Isa>(simd: S, shift: Shift, from: &Image<S>, sink: Sink<'_, Image<S>>) {
    let (channels, factor) = (shift.to.channels, shift.factor as f32);
    let moved = shift.targets().start * channels..shift.targets().end * channels;
    let writer = Writer::new(simd, sink, shift.to.size());
    vectorised!(simd, {
        for at in 0..shift.to.size() {
            let source = at.wrapping_add_signed(-shift.by * channels as isize);
            let value = if moved.contains(&at) {
                Lanes(simd, from.values[source]) * factor
            } else {
                Lanes::zero(simd)
            };
            writer.put(at, [value]);
        }
    });
}
