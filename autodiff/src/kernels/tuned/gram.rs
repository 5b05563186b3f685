//! Each sample's inner products among several activations.

use std::ops::Range;

use super::buffer::Image;
use super::product::pieces;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, vectorised};

/// Vectors of each activation that are multiplied before moving on, so that all of them stay in cache.
const CHUNK: usize = 64;
/// Chunks that are summed in float32 before moving to float64.
const CHUNKS_PER_CARRY: usize = 24;
/// Activations that meet as many others in registers.
const SIDE: usize = 3;

/// Σᵢ a[i]·b[i], lane by lane.
#[inline(always)]
pub(super) fn dot<S: Isa>(simd: S, a: &[Vector<S>], b: &[Vector<S>]) -> Lanes<S> {
    let mut sums = [Lanes::zero(simd); 4];
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    for (a, b) in a.iter().zip(b) {
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = sum.plus_product(Lanes(simd, a[index]), Lanes(simd, b[index]));
        }
    }
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        sums[0] = sums[0].plus_product(Lanes(simd, a), Lanes(simd, b));
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// Adds each lane to its float64 total.
#[inline(always)]
pub(super) fn carry<S: Isa>(totals: &mut [f64; MAX_LANES], addend: Lanes<S>) {
    for (total, &value) in totals.iter_mut().zip(addend.values()) {
        *total += f64::from(value);
    }
}

pub(super) fn gram<S: Isa>(simd: S, buffers: &[Image<S>], size: usize, rows: usize) -> Vec<f64> {
    let order = buffers.len();
    let mut gram = Vec::with_capacity(rows * order * order);
    for (sheet, rows) in pieces(rows, S::LANES).enumerate() {
        let images: Vec<_> = buffers.iter().map(|buffer| &buffer.values[sheet * size..][..size]).collect();
        let totals = lower_triangle(simd, &images, size);
        for (lane, i) in (0..rows.len()).flat_map(|lane| (0..order).map(move |i| (lane, i))) {
            gram.extend((0..order).map(|j| totals[i.max(j) * order + i.min(j)][lane]));
        }
    }
    gram
}

/// The inner products of [`SIDE`] activations with as many others, over a range.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "indexing unrolls into registers")]
fn dots<S: Isa>(
    simd: S,
    a: &[&[Vector<S>]],
    b: &[&[Vector<S>]],
    range: Range<usize>,
) -> [[Lanes<S>; SIDE]; SIDE] {
    let (mut left, mut right, len) = ([a[0]; SIDE], [b[0]; SIDE], range.len());
    for index in 0..SIDE {
        (left[index], right[index]) = (&a[index][range.start..][..len], &b[index][range.start..][..len]);
    }
    let mut sums = [[Lanes::zero(simd); SIDE]; SIDE];
    for at in 0..len {
        for i in 0..SIDE {
            for j in 0..SIDE {
                sums[i][j] = sums[i][j].plus_product(Lanes(simd, left[i][at]), Lanes(simd, right[j][at]));
            }
        }
    }
    sums
}

fn lower_triangle<S: Isa>(simd: S, images: &[&[Vector<S>]], size: usize) -> Vec<[f64; MAX_LANES]> {
    let order = images.len();
    let mut totals = vec![[0.0; MAX_LANES]; order * order];
    let mut sums = vec![Lanes::zero(simd); order * order];
    vectorised!(simd, {
        for (chunk, range) in pieces(size, CHUNK).enumerate() {
            for (i, j) in pieces(order, SIDE).flat_map(|i| pieces(i.end, SIDE).map(move |j| (i.clone(), j))) {
                if i.len() == SIDE {
                    let found = dots(simd, &images[i.clone()], &images[j.clone()], range.clone());
                    for (i, found) in i.zip(found) {
                        for (sum, found) in sums[i * order + j.start..].iter_mut().zip(found) {
                            *sum = *sum + found;
                        }
                    }
                    continue;
                }
                for i in i {
                    for j in j.start..j.end.min(i + 1) {
                        let found = dot(simd, &images[i][range.clone()], &images[j][range.clone()]);
                        sums[i * order + j] = sums[i * order + j] + found;
                    }
                }
            }
            if range.end == size || (chunk + 1) % CHUNKS_PER_CARRY == 0 {
                for (totals, sum) in totals.iter_mut().zip(&mut sums) {
                    carry(totals, std::mem::replace(sum, Lanes::zero(simd)));
                }
            }
        }
    });
    totals
}
