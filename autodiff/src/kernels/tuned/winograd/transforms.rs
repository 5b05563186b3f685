//! The five transforms of F(4, 3): y = Aᵀ[(G·g) ⊙ (Bᵀ·d)], and the adjoints that its weight gradient needs.
//!
//! The interpolation points are 0, ±a, ±b and ∞ with a² = ½ and b² = 2. They round several times less
//! than the usual ±1, ±2, and cost the same with fused multiply-adds.

#![allow(unsafe_code, reason = "`squares` indexes without bounds checks, after one check")]

use std::f32::consts::{FRAC_1_SQRT_2 as A, SQRT_2 as B};

use crate::kernels::tuned::simd::{Isa, Lanes, Vector, vectorised};
use crate::kernels::tuned::writer::Writer;

const A2: f32 = 0.5;
const B2: f32 = 2.0;
/// 1 / ∏(p − q) over the other finite points q, at p = ±a and at p = ±b.
const A_WEIGHT: f32 = 1.0 / (2.0 * A2 * (A2 - B2));
const B_WEIGHT: f32 = 1.0 / (2.0 * B2 * (B2 - A2));

/// A loop of up to six rounds, written out: the compiler would keep it, and its arrays in memory.
macro_rules! unrolled {
    ($index:ident < $count:ident, $body:block) => {
        unrolled!($index < $count, $body, 0 1 2 3 4 5)
    };
    ($index:ident < $count:ident, $body:block, $($round:literal)*) => {
        $(if let Some($index) = ($round < $count).then_some($round) $body)*
    };
}

/// A linear map from `FROM` values to `TO`.
pub(super) trait Transform<const FROM: usize, const TO: usize> {
    fn line<S: Isa>(values: [Lanes<S>; FROM]) -> [Lanes<S>; TO];

    /// The map on both axes of `count` squares, from `[entry][square]` to the same. Each side comes with the
    /// vectors from one entry to the next.
    fn squares<S: Isa>(from: (&[Vector<S>], usize), count: usize, to: (Writer<'_, S>, usize)) {
        let simd = to.0.simd;
        assert!((FROM * FROM - 1) * from.1 + count <= from.0.len());
        assert!((TO * TO - 1) * to.1 + count <= to.0.room());
        vectorised!(simd, {
            let ((from, from_step), (writer, to_step)) = (from, to);
            for square in 0..count {
                let mut half = [[Lanes::zero(simd); FROM]; TO];
                unrolled!(column < FROM, {
                    let mut line = [Lanes::zero(simd); FROM];
                    unrolled!(row < FROM, {
                        // SAFETY: the last entry of the last square is there, as asserted.
                        line[row].1 =
                            unsafe { *from.get_unchecked((row * FROM + column) * from_step + square) };
                    });
                    let line = Self::line(line);
                    unrolled!(row < TO, { half[row][column] = line[row] });
                });
                unrolled!(row < TO, {
                    let (line, mut places, mut values) =
                        (Self::line(half[row]), [0; TO], [[Lanes::zero(simd)]; TO]);
                    unrolled!(column < TO, {
                        (places[column], values[column]) =
                            ((row * TO + column) * to_step + square, [line[column]]);
                    });
                    // SAFETY: likewise.
                    unsafe { writer.put_tile(places, values) };
                });
            }
        });
    }
}

/// Bᵀ.
pub(super) struct Input;

impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<S: Isa>([d0, d1, d2, d3, d4, d5]: [Lanes<S>; 6]) -> [Lanes<S>; 6] {
        let (even_a, odd_a) = (d4.plus_times(-B2, d2), d3.plus_times(-B2, d1));
        let (even_b, odd_b) = (d4.plus_times(-A2, d2), d3.plus_times(-A2, d1));
        [
            (d0 + d4).plus_times(-(A2 + B2), d2),
            even_a.plus_times(A, odd_a),
            even_a.plus_times(-A, odd_a),
            even_b.plus_times(B, odd_b),
            even_b.plus_times(-B, odd_b),
            (d1 + d5).plus_times(-(A2 + B2), d3),
        ]
    }
}

/// G.
pub(super) struct Kernel;

impl Transform<3, 6> for Kernel {
    #[inline(always)]
    fn line<S: Isa>([g0, g1, g2]: [Lanes<S>; 3]) -> [Lanes<S>; 6] {
        let (even_a, even_b) = (g0.plus_times(A2, g2) * A_WEIGHT, g0.plus_times(B2, g2) * B_WEIGHT);
        [
            g0,
            even_a.plus_times(A * A_WEIGHT, g1),
            even_a.plus_times(-A * A_WEIGHT, g1),
            even_b.plus_times(B * B_WEIGHT, g1),
            even_b.plus_times(-B * B_WEIGHT, g1),
            g2,
        ]
    }
}

/// Aᵀ.
pub(super) struct Output;

impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<S: Isa>([m0, m1, m2, m3, m4, m5]: [Lanes<S>; 6]) -> [Lanes<S>; 4] {
        let (even_a, odd_a, even_b, odd_b) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
        [
            m0 + even_a + even_b,
            (odd_a * A).plus_times(B, odd_b),
            (even_a * A2).plus_times(B2, even_b),
            m5.plus_times(A * A2, odd_a).plus_times(B * B2, odd_b),
        ]
    }
}

/// A.
pub(super) struct OutputAdjoint;

impl Transform<4, 6> for OutputAdjoint {
    #[inline(always)]
    fn line<S: Isa>([y0, y1, y2, y3]: [Lanes<S>; 4]) -> [Lanes<S>; 6] {
        let (even_a, odd_a) = (y0.plus_times(A2, y2), y1.plus_times(A2, y3));
        let (even_b, odd_b) = (y0.plus_times(B2, y2), y1.plus_times(B2, y3));
        [
            y0,
            even_a.plus_times(A, odd_a),
            even_a.plus_times(-A, odd_a),
            even_b.plus_times(B, odd_b),
            even_b.plus_times(-B, odd_b),
            y3,
        ]
    }
}

/// Gᵀ.
pub(super) struct KernelAdjoint;

impl Transform<6, 3> for KernelAdjoint {
    #[inline(always)]
    fn line<S: Isa>([u0, u1, u2, u3, u4, u5]: [Lanes<S>; 6]) -> [Lanes<S>; 3] {
        let (even_a, odd_a, even_b, odd_b) = (u1 + u2, u1 - u2, u3 + u4, u3 - u4);
        [
            u0.plus_times(A_WEIGHT, even_a).plus_times(B_WEIGHT, even_b),
            (odd_a * (A * A_WEIGHT)).plus_times(B * B_WEIGHT, odd_b),
            u5.plus_times(A2 * A_WEIGHT, even_a).plus_times(B2 * B_WEIGHT, even_b),
        ]
    }
}
