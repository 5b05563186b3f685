//! The register-blocked matrix product behind every convolution and weight gradient.
//!
//! out[column.out + m] = Σ over runs, and over k within each, of A(m, k)·B(column, k).
//! The runs say which stretches of the operands meet, so borders, strides and padding are only tables.

#![allow(unsafe_code, reason = "the inner loop reads without bounds checks, after one check per product")]

use super::simd::{Isa, Lanes, Vector, vectorised};
use super::writer::Writer;

/// A stretch of the summation. `a` counts floats and `b` counts vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Run {
    pub a: usize,
    pub b: usize,
    pub len: usize,
}

/// Where a column starts in B, and where its results go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Column {
    pub b: usize,
    pub out: usize,
}

/// A(m, k) is one float for all lanes, and consecutive rows are consecutive floats: packed weights.
pub(super) const WEIGHTS: u8 = 0;
/// A(m, k) is one float for all lanes, and consecutive rows are consecutive vectors: one sample's activations,
/// or transposed weights.
pub(super) const ONE_LANE: u8 = 1;
/// A(m, k) is a whole vector, and consecutive rows are consecutive vectors: all samples' activations.
pub(super) const ALL_LANES: u8 = 2;

/// How far ahead weights are prefetched. Wide layers stream theirs from main memory.
const PREFETCH_VECTORS: usize = 64;

/// The most rows in a tile. A tile of packed weights never straddles two panels.
const TILE_ROWS: usize = 8;

/// `FORM` is one of the three constants above.
#[derive(Clone, Copy)]
pub(super) struct Product<'a, S: Isa, const FORM: u8> {
    pub a: &'a [Vector<S>],
    pub rows: usize,
    /// Floats from one k to the next.
    pub a_step: usize,
    /// Floats from one panel of `S::LANES` rows to the next.
    pub a_panel: usize,
    /// Where the biases lie in each panel, in floats.
    pub bias: Option<usize>,
    pub b: &'a [Vector<S>],
    /// Vectors from one k to the next.
    pub b_step: usize,
    pub runs: &'a [Run],
    pub columns: &'a [Column],
}

/// The same product at several places: `count` times, moved on by these strides, all in vectors.
#[derive(Clone, Copy)]
pub(super) struct Repeat {
    pub count: usize,
    pub a: usize,
    pub b: usize,
    pub out: usize,
}

impl Repeat {
    pub const ONCE: Self = Self { count: 1, a: 0, b: 0, out: 0 };
}

/// Whole tiles of one shape.
struct Block<'a> {
    rows: std::ops::Range<usize>,
    columns: &'a [Column],
    /// Offsets of this repetition, in vectors.
    a: usize,
    b: usize,
    out: usize,
}

impl<'a, S: Isa> Product<'a, S, ONE_LANE> {
    /// The product whose sum runs across the lanes of A's vectors.
    pub fn across_lanes(
        a: &'a [Vector<S>],
        rows: usize,
        b: &'a [Vector<S>],
        runs: &'a [Run],
        columns: &'a [Column],
    ) -> Self {
        Self { a, rows, a_step: 1, a_panel: S::LANES * S::LANES, bias: None, b, b_step: 1, runs, columns }
    }
}

impl<S: Isa, const FORM: u8> Product<'_, S, FORM> {
    const ROW_STRIDE: usize = if FORM == WEIGHTS { 1 } else { S::LANES };

    /// Writes the results, the first of them `out` vectors into the writer.
    pub fn write(&self, repeat: Repeat, out: usize, writer: &mut Writer<'_, S>) {
        if self.rows == 0 || self.columns.is_empty() || repeat.count == 0 {
            return;
        }
        self.check_bounds(repeat);
        let tile_columns = match most_columns::<S>(self.tile_rows(usize::MAX)) {
            8 if self.columns.len() >= 8 => 8,
            most => even_share(self.columns.len(), most.min(4)),
        };
        let mut rest = self.columns;
        // Whole tiles, then a tile of up to four columns, then one of the few that are left.
        let parts: [_; 3] = std::array::from_fn(|_| {
            let width = if rest.len() >= tile_columns { tile_columns } else { rest.len().clamp(1, 4) };
            let (columns, tile_rows) = (rest, self.tile_rows(width));
            rest = &columns[columns.len() - columns.len() % width..];
            (&columns[..columns.len() - rest.len()], width, tile_rows, self.rows - self.rows % tile_rows)
        });
        for index in 0..repeat.count {
            for &(columns, width, tile_rows, whole_rows) in parts.iter().filter(|part| !part.0.is_empty()) {
                for (rows, height) in
                    [(0..whole_rows, tile_rows), (whole_rows..self.rows, self.rows - whole_rows)]
                {
                    let block = Block {
                        rows,
                        columns,
                        a: index * repeat.a,
                        b: index * repeat.b,
                        out: out + index * repeat.out,
                    };
                    self.dispatch(height, width, &block, writer);
                }
            }
        }
    }

    /// With few registers and few columns, taller tiles give enough independent sums to hide a product's latency.
    fn tile_rows(&self, columns: usize) -> usize {
        let most = match columns {
            _ if S::REGISTER_COUNT >= 32 || S::LANES < TILE_ROWS => TILE_ROWS.min(S::LANES),
            1 => TILE_ROWS,
            2 if FORM != WEIGHTS && self.rows > S::LANES => 6,
            _ => 4,
        };
        if self.rows <= S::LANES { even_share(self.rows, most) } else { most }
    }

    /// `a_step` and `b_step`, as constants where the form fixes them.
    #[inline(always)]
    fn steps(&self) -> (usize, usize) {
        match FORM {
            WEIGHTS => (S::LANES, 1),
            ONE_LANE => (1, 1),
            _ => (self.a_step, self.b_step),
        }
    }

    #[inline(always)]
    fn row_offset(&self, row: usize) -> usize {
        row / S::LANES * self.a_panel + row % S::LANES * Self::ROW_STRIDE
    }

    /// Panics if `tile` could read outside the operands, which would be a fault in a plan.
    fn check_bounds(&self, repeat: Repeat) {
        let last_row = self.row_offset(self.rows - 1);
        let width = if FORM == ALL_LANES { S::LANES } else { 1 };
        let last_column = self.columns.iter().map(|column| column.b).max().unwrap_or(0);
        let a_fits = |offset| {
            (repeat.count - 1) * repeat.a * S::LANES + last_row + offset + width <= self.a.len() * S::LANES
        };
        let b_fits = |offset| (repeat.count - 1) * repeat.b + last_column + offset < self.b.len();
        let run_fits = |&Run { a, b, len }: &Run| {
            len == 0 || a_fits(a + (len - 1) * self.a_step) && b_fits(b + (len - 1) * self.b_step)
        };
        let rows_ascend =
            if FORM == WEIGHTS { self.a_panel >= S::LANES } else { self.a_panel == S::LANES * S::LANES };
        assert!(self.steps() == (self.a_step, self.b_step));
        assert!(rows_ascend && self.bias.is_none_or(a_fits) && self.runs.iter().all(run_fits));
    }

    #[inline(always)]
    fn dispatch(&self, height: usize, width: usize, block: &Block<'_>, writer: &mut Writer<'_, S>) {
        macro_rules! shapes {
            ($($height:literal: $($width:literal)*;)*) => {
                match (height, width) {
                    $($(($height, $width) if const { $height <= S::LANES && fits::<S>($height, $width) } => {
                        self.block::<$height, $width>(block, writer)
                    })*)*
                    _ => assert!(height == 0, "no kernel for a {height}×{width} tile"),
                }
            };
        }
        shapes! { 1: 1 2 3 4 8; 2: 1 2 3 4 8; 3: 1 2 3 4; 4: 1 2 3 4; 5: 1 2 3 4; 6: 1 2 3 4; 7: 1 2 3; 8: 1 2 3; }
    }

    #[inline(never)]
    fn block<const M: usize, const N: usize>(&self, block: &Block<'_>, writer: &mut Writer<'_, S>) {
        vectorised!(writer.simd, {
            let mut writer = writer.reborrow();
            for columns in block.columns.as_chunks::<N>().0 {
                let mut row = block.rows.start;
                while row < block.rows.end {
                    let sums = self.tile::<M, N>(writer.simd, block, row, columns);
                    for (column, sums) in columns.iter().zip(sums) {
                        writer.put(block.out + column.out + row, sums);
                    }
                    row += M;
                }
            }
        });
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "indexing unrolls into registers")]
    fn tile<const M: usize, const N: usize>(
        &self,
        simd: S,
        block: &Block<'_>,
        row: usize,
        columns: &[Column; N],
    ) -> [[Lanes<S>; M]; N] {
        let a = self.a.as_ptr().wrapping_add(block.a).cast::<f32>().wrapping_add(self.row_offset(row));
        let mut b = [self.b.as_ptr().wrapping_add(block.b); N];
        for n in 0..N {
            b[n] = b[n].wrapping_add(columns[n].b);
        }
        let mut sums = [[Lanes::zero(simd); M]; N];
        if let (WEIGHTS, Some(bias)) = (FORM, self.bias) {
            for m in 0..M {
                // SAFETY: `check_bounds` found the last row's bias inside A, and rows ascend.
                let bias = Lanes::splat(simd, unsafe { *a.add(bias + m) });
                for n in 0..N {
                    sums[n][m] = bias;
                }
            }
        }
        let (a_step, b_step) = self.steps();
        for run in self.runs {
            let (mut a, mut offset) = (a.wrapping_add(run.a), run.b);
            for k in 0..run.len {
                // Moved out of this loop, it makes the compiler spill a sum of AVX2's 4×3 tile, at half the speed.
                if FORM != ALL_LANES && M >= 4 {
                    simd.prefetch(
                        a.wrapping_add((PREFETCH_VECTORS + if FORM == ONE_LANE { k } else { 0 }) * S::LANES),
                    );
                }
                let mut right = [Lanes::zero(simd); N];
                for n in 0..N {
                    // SAFETY: `check_bounds` found the end of each run inside B for the farthest column.
                    right[n].1 = unsafe { *b[n].add(offset) };
                }
                for m in 0..M {
                    // SAFETY: `check_bounds` found the end of each run, at its full width, inside A for the last
                    // row, and rows ascend.
                    let left = unsafe {
                        let at = a.add(m * Self::ROW_STRIDE);
                        if FORM == ALL_LANES {
                            Lanes(simd, at.cast::<Vector<S>>().read_unaligned())
                        } else {
                            Lanes::splat(simd, *at)
                        }
                    };
                    for n in 0..N {
                        sums[n][m] = sums[n][m].plus_product(left, right[n]);
                    }
                }
                a = a.wrapping_add(a_step);
                offset += b_step;
            }
        }
        sums
    }
}

/// Whether a tile's sums, one row of B and one value of A fit in the registers.
const fn fits<S: Isa>(rows: usize, columns: usize) -> bool {
    (rows + 1) * columns < S::REGISTER_COUNT - if S::REGISTER_COUNT >= 32 { 1 } else { 0 }
}

fn most_columns<S: Isa>(rows: usize) -> usize {
    [8, 4, 3].into_iter().find(|&columns| fits::<S>(rows, columns)).unwrap_or(2)
}

/// The size of the fewest equal parts of at most `most` that cover `total`.
#[inline(always)]
pub(super) fn even_share(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most))
}

/// Appends a run, or lengthens the last one if this continues it.
pub(super) fn extend_runs(runs: &mut Vec<Run>, run: Run, a_step: usize, b_step: usize) {
    match runs.last_mut() {
        Some(last) if (last.a + last.len * a_step, last.b + last.len * b_step) == (run.a, run.b) => {
            last.len += run.len
        }
        _ => runs.push(run),
    }
}

/// `count` evenly spaced columns.
pub(super) fn spaced_columns(count: usize, b: usize, out: usize) -> Vec<Column> {
    (0..count).map(|index| Column { b: index * b, out: index * out }).collect()
}
