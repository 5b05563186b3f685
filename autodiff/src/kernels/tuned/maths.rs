//! Elementary functions and sums, lane by lane.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use super::simd::{Isa, Lanes, Vector};

/// Below this, `exp` gives zero. Such terms change no sum beside 1, and their products would be denormal.
const SMALLEST_EXPONENT: f32 = -40.0;

impl<S: Isa> Lanes<S> {
    #[inline(always)]
    pub fn of(self, value: f32) -> Self {
        Self::splat(self.0, value)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.0, self.0.abs_f32s(self.1))
    }

    #[inline(always)]
    pub fn recip(self) -> Self {
        Self(self.0, self.0.div_f32s(self.of(1.0).1, self.1))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    /// The larger of the two, or `self` if either is NaN.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.if_below(other, other, self)
    }

    #[inline(always)]
    pub fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Self(self.0, self.0.select_f32s(self.0.less_than_f32s(self.1, bound.1), then.1, otherwise.1))
    }

    /// `value` where the two are equal, and zero elsewhere.
    #[inline(always)]
    pub fn if_equal(self, other: Self, value: Self) -> Self {
        Self(self.0, self.0.select_f32s(self.0.equal_f32s(self.1, other.1), value.1, self.of(0.0).1))
    }

    /// Horner's rule, from the highest power down.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut sum = self.of(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = self.of(coefficient).plus_product(sum, self);
        }
        sum
    }

    /// eˣ for x ≤ 80, as 2ⁿ·eʳ with |r| ≤ ln 2 / 2.
    #[inline(always)]
    pub fn exp(self) -> Self {
        // Adding 1.5·2²³ rounds to a whole number, which the low bits then hold. 127 is the exponent's bias.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        // ln 2 in two parts, so that n times the first is exact.
        const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
        let simd = self.0;
        let rounded = self.of(ROUNDER).plus_times(LOG2_E, self);
        let n = rounded - self.of(ROUNDER);
        let r = self.plus_times(-LN_2[0], n).plus_times(-LN_2[1], n);
        let power = simd.mul_u32s(simd.transmute_u32s_f32s(rounded.1), simd.splat_u32s(1 << 23));
        let series = r.polynomial([1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
        self.if_below(
            self.of(SMALLEST_EXPONENT),
            self.of(0.0),
            series * Self(simd, simd.transmute_f32s_u32s(power)),
        )
    }

    /// The standard normal distribution Φ and its density φ, to 10⁻⁷ (Abramowitz and Stegun, 7.1.26).
    #[inline(always)]
    pub fn normal(self) -> [Self; 2] {
        let bell = (self * self * -0.5).exp();
        let t = self.of(1.0).plus_times(0.327_591_1 * FRAC_1_SQRT_2, self.abs()).recip();
        let tail = t.polynomial([1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6])
            * t
            * (bell * 0.5);
        [
            self.if_below(self.of(0.0), tail, self.of(1.0) - tail),
            bell * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0),
        ]
    }

    /// σ(x) = 1/(1 + e⁻ˣ) and σ(−x), each without cancellation.
    #[inline(always)]
    pub fn sigmoids(self) -> [Self; 2] {
        let decay = (self.abs() * -1.0).exp();
        let large = (self.of(1.0) + decay).recip();
        let (small, zero) = (decay * large, self.of(0.0));
        [self.if_below(zero, small, large), self.if_below(zero, large, small)]
    }

    /// tanh x, given σ(±2x). Near zero their difference would cancel, and the series takes over.
    #[inline(always)]
    pub fn tanh(self, [up, down]: [Self; 2]) -> Self {
        let series = (self * self).polynomial([-17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]) * self;
        self.abs().if_below(self.of(0.2), series, up - down)
    }

    /// A function that is needed too seldom to be vectorised.
    #[inline(always)]
    pub fn map(mut self, function: fn(f32) -> f32) -> Self {
        for value in bytemuck::cast_slice_mut::<_, f32>(std::slice::from_mut(&mut self.1)) {
            *value = function(*value);
        }
        self
    }
}

/// Combines `term(0)` to `term(count − 1)` in four independent chains, which keeps the processor busy.
#[inline(always)]
pub(super) fn reduce<S: Isa>(
    start: Lanes<S>,
    count: usize,
    mut term: impl FnMut(usize) -> Lanes<S>,
    combine: impl Fn(Lanes<S>, Lanes<S>) -> Lanes<S>,
) -> Lanes<S> {
    let [mut a, mut b, mut c, mut d] = [start; 4];
    for index in (0..count / 4).map(|quad| 4 * quad) {
        (a, b) = (combine(a, term(index)), combine(b, term(index + 1)));
        (c, d) = (combine(c, term(index + 2)), combine(d, term(index + 3)));
    }
    for index in count - count % 4..count {
        a = combine(a, term(index));
    }
    combine(combine(a, b), combine(c, d))
}

/// Σ of `$term` over `$index` below `$count`.
macro_rules! sum {
    ($simd:expr, $index:ident < $count:expr, $term:expr) => {
        $crate::kernels::tuned::maths::reduce(
            Lanes::zero($simd),
            $count,
            #[inline(always)]
            |$index| $term,
            #[inline(always)]
            |a, b| a + b,
        )
    };
}
pub(super) use sum;

/// A slice of vectors that is read as [`Lanes`].
#[derive(Clone, Copy)]
pub(super) struct Row<'a, S: Isa>(pub S, pub &'a [Vector<S>]);

impl<S: Isa> Row<'_, S> {
    #[inline(always)]
    pub fn at(self, index: usize) -> Lanes<S> {
        Lanes(self.0, self.1[index])
    }

    #[inline(always)]
    pub fn dot(self, other: Self) -> Lanes<S> {
        super::gram::dot(self.0, self.1, other.1)
    }

    #[inline(always)]
    pub fn sum(self) -> Lanes<S> {
        sum!(self.0, index < self.1.len(), self.at(index))
    }
}
