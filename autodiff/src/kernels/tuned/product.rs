//! The register-blocked matrix product behind every convolution and weight gradient.
//!
//! out[column.out + m] = Σ over runs, and over k within each, of A(m, k)·B(column, k).
//! The runs say which stretches of the operands meet, so borders, strides and padding are only tables.

#![allow(unsafe_code, reason = "the inner loop reads without bounds checks, after one check per tile")]

use std::ops::Range;

use super::simd::{Isa, Lanes, Vector, vectorised};
use super::writer::Writer;

/// A stretch of the summation. `a` counts floats, and `b` the values of B.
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

/// How the operands lie in memory.
pub(super) trait Form: Copy {
    /// Whether rows lie side by side in panels of one vector's width. Otherwise they are consecutive vectors.
    const IN_PANELS: bool = false;
    /// Whether A(m, k) is a whole vector. Otherwise it is one float for all lanes.
    const WHOLE_VECTORS: bool = false;
    /// Whether a value of B is one float for all lanes. Otherwise it is a vector.
    const SCALARS_OF_B: bool = false;
    /// The most rows of a tile.
    const TALLEST: usize = TILE_ROWS;

    /// From one k to the next: floats of A, and values of B.
    fn steps(self, lanes: usize) -> (usize, usize);

    /// The float at which a row starts.
    #[inline(always)]
    fn row_start(self, row: usize, lanes: usize) -> usize {
        row * lanes
    }

    /// Where, in floats from a row's start, the value lies that its sums begin with.
    #[inline(always)]
    fn bias(self) -> Option<usize> {
        None
    }
}

/// Packed weights, in panels of `len` vectors.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub len: usize,
    pub bias: Option<usize>,
}

impl Form for Packed {
    const IN_PANELS: bool = true;

    #[inline(always)]
    fn steps(self, lanes: usize) -> (usize, usize) {
        (lanes, 1)
    }

    #[inline(always)]
    fn row_start(self, row: usize, lanes: usize) -> usize {
        row / lanes * self.len.max(1) * lanes + row % lanes
    }

    #[inline(always)]
    fn bias(self) -> Option<usize> {
        self.bias
    }
}

/// The sum runs across the lanes of A's vectors: over the samples, or over the units of packed weights.
#[derive(Clone, Copy)]
pub(super) struct AcrossLanes;

impl Form for AcrossLanes {
    #[inline(always)]
    fn steps(self, _: usize) -> (usize, usize) {
        (1, 1)
    }
}

/// Each lane has a product of its own. The steps count vectors.
#[derive(Clone, Copy)]
pub(super) struct ByLane {
    pub a_step: usize,
    pub b_step: usize,
}

impl Form for ByLane {
    const WHOLE_VECTORS: bool = true;

    #[inline(always)]
    fn steps(self, lanes: usize) -> (usize, usize) {
        (self.a_step * lanes, self.b_step)
    }
}

/// Vectors of A meet single floats of B. A's steps count vectors, and B's floats.
#[derive(Clone, Copy)]
pub(super) struct ScalarsOfB {
    pub row_step: usize,
    pub a_step: usize,
    pub b_step: usize,
    pub bias: Option<usize>,
}

impl ScalarsOfB {
    /// Each row is a stream of its own, and takes a register for its address.
    pub const MOST_ROWS: usize = 4;
}

impl Form for ScalarsOfB {
    const WHOLE_VECTORS: bool = true;
    const SCALARS_OF_B: bool = true;
    const TALLEST: usize = Self::MOST_ROWS;

    #[inline(always)]
    fn steps(self, lanes: usize) -> (usize, usize) {
        (self.a_step * lanes, self.b_step)
    }

    #[inline(always)]
    fn row_start(self, row: usize, lanes: usize) -> usize {
        row * self.row_step * lanes
    }

    #[inline(always)]
    fn bias(self) -> Option<usize> {
        self.bias
    }
}

/// How many vectors ahead A is prefetched, since wide layers stream their weights from main memory. Across the
/// lanes every run is a stream of its own, and together they would flood the first cache.
const AHEAD_IN_PANEL: usize = 128;
const AHEAD_ACROSS_LANES: usize = 16;
/// The most rows in a tile.
const TILE_ROWS: usize = 8;
/// With more rows, each repetition is finished before the next begins, while its operands are in cache.
const FEW_ROWS: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Product<'a, S: Isa, F> {
    pub form: F,
    pub a: &'a [Vector<S>],
    pub rows: usize,
    pub b: &'a [Vector<S>],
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

/// A product whose A has been found to be large enough.
struct Checked<'a, S: Isa, F> {
    product: &'a Product<'a, S, F>,
    repeat: Repeat,
    /// The repetitions that are being made.
    rounds: Range<usize>,
    /// A column is in bounds if it is below this one in both fields.
    limit: Column,
    writer: Writer<'a, S>,
}

impl<S: Isa, F: Form> Product<'_, S, F> {
    /// Panics if it would reach outside the operands, which would be a fault in a plan.
    pub fn write(&self, repeat: Repeat, writer: Writer<'_, S>) {
        if self.rows == 0 || self.columns.is_empty() || repeat.count == 0 {
            return;
        }
        let ((a_step, b_step), last) = (self.form.steps(S::LANES), repeat.count - 1);
        let width = if F::WHOLE_VECTORS { S::LANES } else { 1 };
        let (mut a_end, mut b_end) = (self.form.bias().map_or(0, |bias| bias + width), 0);
        for run in self.runs.iter().filter(|run| run.len > 0) {
            a_end = a_end.max(run.a + (run.len - 1) * a_step + width);
            b_end = b_end.max(run.b + (run.len - 1) * b_step + 1);
        }
        let last_row = last * repeat.a * S::LANES + self.form.row_start(self.rows - 1, S::LANES);
        assert!(a_end == 0 || last_row + a_end <= self.a.len() * S::LANES);
        let limit = Column {
            b: (self.b.len() * S::LANES / floats_of_b::<S, F>() + 1).saturating_sub(last * repeat.b + b_end),
            out: (writer.room() + 1).saturating_sub(last * repeat.out + self.rows),
        };
        let together = if self.rows <= FEW_ROWS { repeat.count } else { 1 };
        let mut checked = Checked { product: self, repeat, rounds: 0..together, limit, writer };
        while checked.rounds.end <= repeat.count {
            checked.cover(0..self.rows, self.columns);
            checked.rounds = checked.rounds.end..checked.rounds.end + together;
        }
    }
}

impl<S: Isa, F: Form> Checked<'_, S, F> {
    /// Takes the largest tiles that suit, and then what they leave over.
    fn cover(&self, rows: Range<usize>, mut columns: &[Column]) {
        while !columns.is_empty() {
            macro_rules! shapes {
                ($($height:literal: $($width:literal)*;)*) => {
                    match Self::tile_shape(rows.len(), columns.len()) {
                        $($(($height, $width) if const { $height <= S::LANES && $height <= F::TALLEST && $width <= widest::<S>($height) } => {
                            self.tiles::<$height, $width>(rows.clone(), columns)
                        })*)*
                        (height, width) => unreachable!("no kernel for a {height}×{width} tile"),
                    }
                };
            }
            let (spare_rows, spare_columns) = shapes! { 1: 1 2 3 4 8; 2: 1 2 3 4 8; 3: 1 2 3 4; 4: 1 2 3 4; 5: 1 2 3 4; 6: 1 2 3 4; 7: 1 2 3; 8: 1 2 3; };
            let (done, rest) = columns.split_at(columns.len() - spare_columns);
            if spare_rows > 0 {
                self.cover(rows.end - spare_rows..rows.end, done);
            }
            columns = rest;
        }
    }

    /// A tile that does not take all the rows has a height that divides the panels, if there are any.
    #[inline(always)]
    fn tile_shape(rows: usize, columns: usize) -> (usize, usize) {
        let tallest = TILE_ROWS.min(S::LANES);
        let height = match columns {
            _ if S::REGISTER_COUNT >= 32 || S::LANES < TILE_ROWS => rows.min(tallest),
            1 => rows.min(tallest),
            _ if rows <= 6 => rows,
            2 | 4 if !F::IN_PANELS && rows > tallest => 6,
            _ => 4,
        };
        let width = match (widest::<S>(height), columns) {
            (8, ..8) => columns.min(4),
            // One column alone would take more loads than products.
            (3, 4) => 2,
            (widest, _) => columns.min(widest),
        };
        (height, width)
    }

    /// Every whole M×N tile of these rows and columns. Returns how many of each are left over.
    #[inline(never)]
    #[allow(clippy::needless_range_loop, reason = "indexing unrolls into registers")]
    fn tiles<const M: usize, const N: usize>(
        &self,
        rows: Range<usize>,
        columns: &[Column],
    ) -> (usize, usize) {
        let spare = (rows.len() % M, columns.len() % N);
        vectorised!(self.writer.simd, {
            // Copies stay in registers, where captured values would be read again after every store.
            let Self { product: &product, repeat, limit, writer, .. } = *self;
            let (columns, Range { start, end }) = (columns.as_chunks::<N>().0, rows);
            for round in self.rounds.clone() {
                let a = product.a.as_ptr().wrapping_add(round * repeat.a).cast::<f32>();
                for columns in columns {
                    let (mut b, mut out) = ([product.b.as_ptr().cast::<f32>(); N], [0; N]);
                    for n in 0..N {
                        assert!(columns[n].b < limit.b && columns[n].out < limit.out);
                        b[n] = b[n].wrapping_add((round * repeat.b + columns[n].b) * floats_of_b::<S, F>());
                        out[n] = round * repeat.out + columns[n].out + start;
                    }
                    let mut row = start;
                    while row + M <= end {
                        let a = a.wrapping_add(product.form.row_start(row, S::LANES));
                        // SAFETY: `write` found the last row inside A, and rows ascend. The limit keeps the
                        // columns' runs inside B, and their results within the room.
                        unsafe {
                            writer.put_tile(
                                out,
                                tile::<S, F, M, N>(writer.simd, product.form, a, b, product.runs),
                            );
                        }
                        row += M;
                        out.iter_mut().for_each(|out| *out += M);
                    }
                }
            }
        });
        spare
    }
}

/// # Safety
/// The bias and every run must lie inside A for M rows from `a`, and every run inside B from each of `b`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "indexing unrolls into registers")]
unsafe fn tile<S: Isa, F: Form, const M: usize, const N: usize>(
    simd: S,
    form: F,
    a: *const f32,
    b: [*const f32; N],
    runs: &[Run],
) -> [[Lanes<S>; M]; N] {
    let ((a_step, b_step), row_step) =
        (form.steps(S::LANES), if F::IN_PANELS { 1 } else { form.row_start(1, S::LANES) });
    let mut sums = [[Lanes::zero(simd); M]; N];
    if let Some(bias) = form.bias() {
        for m in 0..M {
            // SAFETY: as the caller promises.
            let bias = unsafe { read(simd, a.add(bias + m * row_step), F::WHOLE_VECTORS) };
            for n in 0..N {
                sums[n][m] = bias;
            }
        }
    }
    for run in runs {
        let (mut a, mut offset) = (a.wrapping_add(run.a), run.b);
        for k in 0..run.len {
            // Unrolling this loop, or moving this out of it, makes the compiler spill a sum of AVX2's 4×3 tile.
            if !F::WHOLE_VECTORS && M >= 4 {
                simd.prefetch(a.wrapping_add(
                    (if F::IN_PANELS { AHEAD_IN_PANEL } else { AHEAD_ACROSS_LANES + k }) * S::LANES,
                ));
            }
            let (mut left, mut right) = ([Lanes::zero(simd); M], [Lanes::zero(simd); N]);
            // The shorter side stays in registers while the longer one passes through.
            for outer in 0..M.max(N) {
                for inner in 0..M.min(N) {
                    let (m, n) = if M >= N { (outer, inner) } else { (inner, outer) };
                    // SAFETY: as the caller promises.
                    unsafe {
                        if m == 0 {
                            right[n] = read(simd, b[n].add(offset * floats_of_b::<S, F>()), !F::SCALARS_OF_B);
                        }
                        if n == 0 {
                            left[m] = read(simd, a.add(m * row_step), F::WHOLE_VECTORS);
                        }
                    }
                    sums[n][m] = sums[n][m].plus_product(left[m], right[n]);
                }
            }
            a = a.wrapping_add(a_step);
            offset += b_step;
        }
    }
    sums
}

/// A whole vector, or one float in all lanes.
///
/// # Safety
/// That many floats must be there.
#[inline(always)]
unsafe fn read<S: Isa>(simd: S, from: *const f32, whole: bool) -> Lanes<S> {
    // SAFETY: as the caller promises.
    unsafe {
        if whole { Lanes(simd, from.cast::<Vector<S>>().read_unaligned()) } else { Lanes::splat(simd, *from) }
    }
}

/// The floats in one value of B.
#[inline(always)]
const fn floats_of_b<S: Isa, F: Form>() -> usize {
    if F::SCALARS_OF_B { 1 } else { S::LANES }
}

/// The most columns with which a tile's sums, its shorter side and one more value fit in the registers.
#[inline(always)]
const fn widest<S: Isa>(rows: usize) -> usize {
    match (rows, S::REGISTER_COUNT >= 32) {
        (1, _) | (2, true) => 8,
        (2..=3, _) | (4..=6, true) => 4,
        (4, _) | (_, true) => 3,
        (5..=6, _) => 2,
        _ => 1,
    }
}

/// The size of the fewest equal parts of at most `most` that cover `total`.
pub(super) fn even_share(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most))
}

/// `0..total` in pieces of `size`.
pub(super) fn pieces(total: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..total).step_by(size).map(move |start| start..total.min(start + size))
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
