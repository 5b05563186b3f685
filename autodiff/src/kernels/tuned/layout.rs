//! Between rows of samples in C×H×W order and `[sheet][pixel][channel]` vectors.

use bytemuck::Zeroable;

use super::buffer::Image;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, load, vectorised};
use crate::Shape;

/// Visits the values of a row, each with the float that holds it.
#[inline(always)]
fn visit_row<S: Isa, T>(
    shape: Shape,
    row: usize,
    values: impl Iterator<Item = T>,
    mut visit: impl FnMut(usize, T),
) {
    let first = row / S::LANES * shape.size() * S::LANES + row % S::LANES;
    let mut place = 0;
    for value in values {
        visit(first + place * S::LANES, value);
        place = next_place(shape, place);
    }
}

/// The vector of a sample's next value.
#[inline(always)]
fn next_place(shape: Shape, place: usize) -> usize {
    let next = place + shape.channels;
    if next >= shape.size() { next + 1 - shape.size() } else { next }
}

pub(super) fn gather<S: Isa>(simd: S, inputs: &[f32], samples: &[usize], shape: Shape, to: &mut Image<S>) {
    let size = shape.size();
    let sheets = to.stacked(size, samples.len().div_ceil(S::LANES)).chunks_mut(size);
    for (to, samples) in sheets.zip(samples.chunks(S::LANES)) {
        let mut sources: [&[f32]; MAX_LANES] = [&[]; MAX_LANES];
        sources
            .iter_mut()
            .zip(samples)
            .for_each(|(source, sample)| *source = &inputs[sample * size..][..size]);
        vectorised!(simd, {
            let (shape, mut place) = (shape, 0);
            let mut rows = [Lanes::zero(simd).1; MAX_LANES];
            for start in (0..size).step_by(S::LANES) {
                for (row, source) in rows[..S::LANES].iter_mut().zip(&sources) {
                    *row = load(simd, source, start);
                }
                for (index, &values) in simd.transpose(rows)[..S::LANES].iter().enumerate() {
                    if start + index < size {
                        to[place] = values;
                        place = next_place(shape, place);
                    }
                }
            }
        });
    }
}

pub(super) fn write<S: Isa>(values: &[f64], shape: Shape, to: &mut Image<S>) {
    let rows = values.chunks(shape.size());
    let to = to.stacked(shape.size(), rows.len().div_ceil(S::LANES).max(1));
    to.fill(Vector::<S>::zeroed());
    let to: &mut [f32] = bytemuck::cast_slice_mut(to);
    for (row, values) in rows.enumerate() {
        visit_row::<S, _>(shape, row, values.iter(), |at, &value| to[at] = value as f32);
    }
}

pub(super) fn read<S: Isa>(from: &[Vector<S>], shape: Shape, rows: usize) -> Vec<f64> {
    let from: &[f32] = bytemuck::cast_slice(from);
    let mut values = vec![0.0; rows * shape.size()];
    for (row, values) in values.chunks_mut(shape.size()).enumerate() {
        visit_row::<S, _>(shape, row, values.iter_mut(), |at, value| *value = from[at].into());
    }
    values
}
