//! Between rows of samples in C×H×W order and `[pixel][channel]` vectors.

use bytemuck::Zeroable;

use super::buffer::Vectors;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, transpose, vectorised};
use crate::Shape;

/// For each value of a sample in C×H×W order, the vector that holds it.
fn places(shape: Shape) -> impl Iterator<Item = usize> {
    (0..shape.channels)
        .flat_map(move |channel| (0..shape.pixels()).map(move |pixel| pixel * shape.channels + channel))
}

pub(super) fn gather<S: Isa>(simd: S, inputs: &[f32], samples: &[usize], shape: Shape, to: &mut Vectors<S>) {
    let size = shape.size();
    let to = to.sized(size);
    let mut sources: [&[f32]; MAX_LANES] = [&[]; MAX_LANES];
    sources.iter_mut().zip(samples).for_each(|(source, sample)| *source = &inputs[sample * size..][..size]);
    vectorised!(simd, {
        let mut place = 0;
        for start in (0..size).step_by(S::LANES) {
            let mut rows = [Lanes::zero(simd).1; MAX_LANES];
            for (row, source) in rows[..S::LANES].iter_mut().zip(&sources) {
                *row = simd.partial_load_f32s(source.get(start..).unwrap_or(&[]));
            }
            for &values in &transpose(simd, rows)[..S::LANES.min(size - start)] {
                to[place] = values;
                place += shape.channels;
                if place >= size {
                    place -= size - 1;
                }
            }
        }
    });
}

pub(super) fn write<S: Isa>(values: &[f64], shape: Shape, to: &mut Vectors<S>) {
    let to = to.sized(shape.size());
    to.fill(Vector::<S>::zeroed());
    let to: &mut [f32] = bytemuck::cast_slice_mut(to);
    for (lane, row) in values.chunks(shape.size()).enumerate() {
        places(shape).zip(row).for_each(|(place, &value)| to[place * S::LANES + lane] = value as f32);
    }
}

pub(super) fn read<S: Isa>(from: &[Vector<S>], shape: Shape, rows: usize) -> Vec<f64> {
    let from: &[f32] = bytemuck::cast_slice(from);
    let mut values = Vec::with_capacity(rows * shape.size());
    for lane in 0..rows {
        places(shape).for_each(|place| values.push(f64::from(from[place * S::LANES + lane])));
    }
    values
}
