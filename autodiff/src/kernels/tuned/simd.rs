//! One vector type over every instruction set.

use std::ops::{Add, Mul, Sub};

use pulp::Simd;

/// The widest vector of any instruction set.
pub(super) const MAX_LANES: usize = 16;

const LANE_BITS: [u32; MAX_LANES] =
    [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768];
const LANE_BITS_AS_FLOATS: [f32; MAX_LANES] =
    [1., 2., 4., 8., 16., 32., 64., 128., 256., 512., 1024., 2048., 4096., 8192., 16384., 32768.];

pub(super) type Vector<S> = <S as Simd>::f32s;

/// Compiles a block with the instructions of `$simd` enabled. All that it calls must be `#[inline(always)]`.
macro_rules! vectorised {
    ($simd:expr, $body:block) => {
        $crate::kernels::tuned::simd::enabled(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use vectorised;

/// The bound makes the closure `FnOnce` itself. Otherwise it is called through a shim that may not be inlined.
#[inline(always)]
pub(super) fn enabled<S: Isa, T>(simd: S, body: impl FnOnce() -> T) -> T {
    simd.vectorize(body)
}

/// What the kernels need beyond [`pulp::Simd`].
pub(super) trait Isa: Simd {
    const LANES: usize = Self::F32_LANES;

    /// a·b + c.
    #[inline(always)]
    fn multiply_add(self, a: Self::f32s, b: Self::f32s, c: Self::f32s) -> Self::f32s {
        self.mul_add_f32s(a, b, c)
    }

    /// One bit for each lane in which `activation` ≤ 0.
    #[inline(always)]
    fn off_bits(self, activation: Self::f32s) -> u16 {
        let zero = self.splat_f32s(0.0);
        let off = self.less_than_or_equal_f32s(activation, zero);
        self.reduce_sum_f32s(self.select_f32s(off, pulp::cast_lossy(LANE_BITS_AS_FLOATS), zero)) as u16
    }

    /// `values` with zeros in the lanes of `off`.
    #[inline(always)]
    fn zero_lanes(self, values: Self::f32s, off: u16) -> Self::f32s {
        let own_bits = self.and_u32s(self.splat_u32s(off.into()), pulp::cast_lossy(LANE_BITS));
        self.select_f32s(self.equal_u32s(own_bits, self.splat_u32s(0)), values, self.splat_f32s(0.0))
    }

    /// Hints that memory will be read soon. Any address is allowed.
    #[inline(always)]
    fn prefetch<T>(self, _address: *const T) {}

    /// a₀ b₀ a₁ b₁ …, as two vectors.
    #[inline(always)]
    fn interleave(self, a: Self::f32s, b: Self::f32s) -> [Self::f32s; 2] {
        let (sources, mut result) = ([a, b], [a, b]);
        let sources: &[f32] = bytemuck::cast_slice(&sources);
        for (index, value) in bytemuck::cast_slice_mut(&mut result).iter_mut().enumerate() {
            *value = sources[index % 2 * Self::LANES + index / 2];
        }
        result
    }

    /// Interleaving the two halves of the rows log₂(lanes) times swaps rows with lanes.
    #[inline(always)]
    fn transpose(self, rows: Square<Self>) -> Square<Self> {
        #[inline(always)]
        fn round<S: Isa>(simd: S, rows: Square<S>) -> Square<S> {
            let mut next = rows;
            for index in 0..S::LANES / 2 {
                [next[2 * index], next[2 * index + 1]] =
                    simd.interleave(rows[index], rows[index + S::LANES / 2]);
            }
            next
        }
        let rows = round(self, round(self, rows));
        let rows = if Self::LANES >= 8 { round(self, rows) } else { rows };
        if Self::LANES >= 16 { round(self, rows) } else { rows }
    }
}

impl Isa for pulp::Scalar128b {
    /// Without the instruction, a fused product would be a slow library call.
    #[inline(always)]
    fn multiply_add(self, a: Self::f32s, b: Self::f32s, c: Self::f32s) -> Self::f32s {
        self.add_f32s(self.mul_f32s(a, b), c)
    }
}

#[cfg(target_arch = "aarch64")]
impl Isa for pulp::aarch64::Neon {}

#[cfg(target_arch = "x86_64")]
impl Isa for pulp::x86::V3 {
    #[inline(always)]
    fn off_bits(self, activation: Self::f32s) -> u16 {
        let off = self.less_than_or_equal_f32s(activation, self.splat_f32s(0.0));
        self.avx._mm256_movemask_ps(pulp::cast(off)) as u16
    }

    #[inline(always)]
    fn zero_lanes(self, values: Self::f32s, off: u16) -> Self::f32s {
        /// For each byte, all ones in the lanes whose bit is clear.
        #[repr(align(64))]
        struct Kept([[u32; 8]; 256]);
        static KEPT: Kept = {
            let (mut kept, mut index) = ([[0; 8]; 256], 0);
            while index < 256 * 8 {
                kept[index / 8][index % 8] = (((index as u32 / 8) >> (index % 8)) & 1).wrapping_sub(1);
                index += 1;
            }
            Kept(kept)
        };
        self.and_f32s(values, pulp::cast(KEPT.0[usize::from(off as u8)]))
    }

    #[inline(always)]
    fn prefetch<T>(self, address: *const T) {
        self.sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }

    #[inline(always)]
    fn interleave(self, a: Self::f32s, b: Self::f32s) -> [Self::f32s; 2] {
        let (avx, a, b) = (self.avx, pulp::cast(a), pulp::cast(b));
        let (low, high) = (avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b));
        pulp::cast([
            avx._mm256_permute2f128_ps::<0x20>(low, high),
            avx._mm256_permute2f128_ps::<0x31>(low, high),
        ])
    }

    /// Crossing between a vector's halves is slow, so only the first round does.
    #[inline(always)]
    fn transpose(self, mut rows: Square<Self>) -> Square<Self> {
        let avx = self.avx;
        for index in 0..4 {
            let (a, b) = (pulp::cast(rows[index]), pulp::cast(rows[index + 4]));
            rows[index] = pulp::cast(avx._mm256_permute2f128_ps::<0x20>(a, b));
            rows[index + 4] = pulp::cast(avx._mm256_permute2f128_ps::<0x31>(a, b));
        }
        for first in [0, 4, 0, 4] {
            let [a, b, c, d] = pulp::cast([rows[first], rows[first + 1], rows[first + 2], rows[first + 3]]);
            let (low, high) = (avx._mm256_unpacklo_ps(a, c), avx._mm256_unpackhi_ps(a, c));
            [rows[first], rows[first + 1]] = pulp::cast([low, high]);
            let (low, high) = (avx._mm256_unpacklo_ps(b, d), avx._mm256_unpackhi_ps(b, d));
            [rows[first + 2], rows[first + 3]] = pulp::cast([low, high]);
        }
        rows
    }
}

#[cfg(target_arch = "x86_64")]
impl Isa for pulp::x86::V4 {
    #[inline(always)]
    fn off_bits(self, activation: Self::f32s) -> u16 {
        self.less_than_or_equal_f32s(activation, self.splat_f32s(0.0)).0
    }

    #[inline(always)]
    fn zero_lanes(self, values: Self::f32s, off: u16) -> Self::f32s {
        self.select_f32s(pulp::b16(off), self.splat_f32s(0.0), values)
    }

    #[inline(always)]
    fn prefetch<T>(self, address: *const T) {
        Isa::prefetch(*self, address);
    }

    #[inline(always)]
    fn interleave(self, a: Self::f32s, b: Self::f32s) -> [Self::f32s; 2] {
        const LOW: [u32; 16] = [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23];
        const HIGH: [u32; 16] = [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31];
        let (avx, a, b) = (self.avx512f, pulp::cast(a), pulp::cast(b));
        pulp::cast([
            avx._mm512_permutex2var_ps(a, pulp::cast(LOW), b),
            avx._mm512_permutex2var_ps(a, pulp::cast(HIGH), b),
        ])
    }
}

/// A vector with the proof that its instructions exist, so that formulas can be written with operators.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lanes<S: Isa>(pub S, pub Vector<S>);

impl<S: Isa> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(simd, simd.splat_f32s(value))
    }

    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self::splat(simd, 0.0)
    }

    /// self + a·b.
    #[inline(always)]
    pub fn plus_product(self, a: Self, b: Self) -> Self {
        Self(self.0, self.0.multiply_add(a.1, b.1, self.1))
    }

    /// self + factor·other.
    #[inline(always)]
    pub fn plus_times(self, factor: f32, other: Self) -> Self {
        self.plus_product(Self::splat(self.0, factor), other)
    }

    #[inline(always)]
    pub fn values(&self) -> &[f32] {
        bytemuck::cast_slice(std::slice::from_ref(&self.1))
    }
}

impl<S: Isa> Add for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0, self.0.add_f32s(self.1, other.1))
    }
}

impl<S: Isa> Sub for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0, self.0.sub_f32s(self.1, other.1))
    }
}

impl<S: Isa> Mul<f32> for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        Self(self.0, self.0.mul_f32s(self.1, self.0.splat_f32s(factor)))
    }
}

impl<S: Isa> Mul for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0, self.0.mul_f32s(self.1, other.1))
    }
}

/// The floats from `start` on, and zeros past their end.
#[inline(always)]
pub(super) fn load<S: Isa>(simd: S, floats: &[f32], start: usize) -> Vector<S> {
    match floats.get(start..start + S::LANES) {
        Some(whole) => bytemuck::pod_read_unaligned(bytemuck::cast_slice(whole)),
        None => simd.partial_load_f32s(floats.get(start..).unwrap_or(&[])),
    }
}

/// Stores as many lanes as there is room for. Masked stores are slow on some processors.
#[inline(always)]
pub(super) fn store<S: Isa>(simd: S, to: &mut [f32], vector: Vector<S>) {
    match to.get_mut(..S::LANES) {
        Some(whole) => whole.copy_from_slice(Lanes(simd, vector).values()),
        None => simd.partial_store_f32s(to, vector),
    }
}

/// A square of values in its first `S::LANES` vectors.
pub(super) type Square<S> = [Vector<S>; MAX_LANES];

/// The square whose first rows are `rows` and whose others are zero.
#[inline(always)]
pub(super) fn square<S: Isa>(simd: S, rows: &[Vector<S>]) -> Square<S> {
    let mut square = [Lanes::zero(simd).1; MAX_LANES];
    for (index, to) in square[..S::LANES].iter_mut().enumerate() {
        if let Some(&row) = rows.get(index) {
            *to = row;
        }
    }
    square
}

/// The vector whose lane i is the sum of the lanes of row i.
#[inline(always)]
pub(super) fn row_sums<S: Isa>(simd: S, mut rows: Square<S>) -> Lanes<S> {
    for half in [8, 4, 2, 1] {
        for index in 0..if half < S::LANES { half } else { 0 } {
            let [low, high] = simd.interleave(rows[index], rows[index + half]);
            rows[index] = simd.add_f32s(low, high);
        }
    }
    Lanes(simd, rows[0])
}
