//! The transforms of a few rows of tiles, one axis at a time, so that every loop runs along memory.
//!
//! Down the columns, an image becomes six *strips*, each `[tile row][pixel][channel]`. Along the rows, a strip
//! becomes six *positions*, each `[tile][channel]`. The results go back the same way.

#![allow(unsafe_code, reason = "the loops index without bounds checks, after one check per pass")]

use std::ops::Range;

use super::transforms::{Output, Transform};
use crate::Shape;
use crate::kernels::tuned::buffer::{spread, staggered};
use crate::kernels::tuned::halved::{Source, WINDOW};
use crate::kernels::tuned::simd::{Isa, Lanes, Vector, vectorised};
use crate::kernels::tuned::writer::Writer;

/// Rows of tiles on an image, each tile `SIDE` pixels square and 4 from the next.
#[derive(Clone, Copy)]
pub(super) struct Band<const SIDE: usize> {
    pub image: Shape,
    /// How far the first tile of the image starts outside it.
    pub padding: usize,
    /// Rows of tiles on a sheet.
    pub down: usize,
    /// Rows of pixels that were cut from the start of the vectors.
    pub cut: usize,
    /// The first row of tiles, counted through all sheets.
    pub first_row: usize,
    pub rows: usize,
    /// Tiles in a row.
    pub across: usize,
    /// Strips are at least this long, so that another band's can take their place.
    pub least_strip: usize,
    /// The adjoint convolves with the kernel turned half round. Turning its tiles does the same.
    pub turned: bool,
}

impl<const SIDE: usize> Band<SIDE> {
    pub fn tiles(self) -> usize {
        self.rows * self.across
    }

    /// Vectors in one tile row of a strip.
    #[inline(always)]
    fn row_len(self) -> usize {
        (4 * self.across + SIDE - 4) * self.image.channels
    }

    /// Vectors in a strip.
    #[inline(always)]
    pub fn strip_len(self) -> usize {
        staggered(self.rows * self.row_len()).max(self.least_strip)
    }

    /// Vectors from one position to the next.
    #[inline(always)]
    pub fn position_len(self) -> usize {
        staggered(self.rows * self.across * spread(self.image.channels))
    }

    /// Which of a tile's rows or columns a transform takes as its `index`th.
    #[inline(always)]
    fn place(self, index: usize) -> usize {
        if self.turned { SIDE - 1 - index } else { index }
    }

    /// The vectors at which a tile row's rows start in the image, but for those that are padding.
    #[inline(always)]
    fn image_rows(self, tile_row: usize) -> [Option<usize>; SIDE] {
        let (sheet, tile_row) =
            ((self.first_row + tile_row) / self.down, (self.first_row + tile_row) % self.down);
        let (Shape { channels, height, width }, mut starts) = (self.image, [None; SIDE]);
        for (index, start) in starts.iter_mut().enumerate() {
            let row = (4 * tile_row + self.place(index)).wrapping_sub(self.padding);
            *start = (row < height).then(|| (sheet * height + row - self.cut) * width * channels);
        }
        starts
    }

    /// `zeros` stands in for a row of padding.
    pub fn to_strips<S: Isa, T: Transform<SIDE, 6>>(
        self,
        simd: S,
        image: Source<'_, S>,
        zeros: &[Vector<S>],
        strips: &mut [Vector<S>],
    ) {
        vectorised!(simd, {
            let (band, channels) = (self, self.image.channels);
            let (len, left) = (band.image.width * channels, band.padding * channels);
            let (row_len, strip_len) = (band.row_len(), band.strip_len());
            assert!(left + len <= row_len && 6 * strip_len <= strips.len());
            assert!(image.off.is_none() || band.image.width.is_multiple_of(2));
            for row in 0..band.rows {
                let mut from = [zeros[..len].as_ptr(); SIDE];
                let mut masks = [image.off.map_or(std::ptr::null(), |off| off[..len].as_ptr()); SIDE];
                for (index, start) in band.image_rows(row).into_iter().enumerate() {
                    match (start, image.off) {
                        (None, _) => {}
                        (Some(start), None) => from[index] = image.values[start..][..len].as_ptr(),
                        (Some(start), Some(off)) => {
                            from[index] = image.values[start / (2 * len) * (len / 2)..][..len / 2].as_ptr();
                            masks[index] = off[start..][..len].as_ptr();
                        }
                    }
                }
                let to = strips[row * row_len..].as_mut_ptr();
                // SAFETY: `from` and `masks` have slices of one row, and each of the six strips has this row, as
                // asserted.
                unsafe {
                    for margin in [0..left, left + len..row_len] {
                        margin.for_each(
                            #[inline(always)]
                            |at| store(spaced::<_, 6>(to, strip_len), at, [Lanes::zero(simd); 6]),
                        );
                    }
                    let to = spaced(to.add(left), strip_len);
                    if image.off.is_none() {
                        for at in 0..len {
                            store(to, at, T::line(load(simd, from, at)));
                        }
                        continue;
                    }
                    for window in (0..len / 2).step_by(channels) {
                        for channel in 0..channels {
                            let shared = load(simd, from, window + channel);
                            for at in [2 * window + channel, 2 * window + channels + channel] {
                                let mut line = shared;
                                for (value, mask) in line.iter_mut().zip(masks) {
                                    value.1 = simd.zero_lanes(value.1, *mask.add(at));
                                }
                                store(to, at, T::line(line));
                            }
                        }
                    }
                }
            }
        });
    }

    /// Six positions for each of the `chosen` strips.
    pub fn to_positions<S: Isa, T: Transform<SIDE, 6>>(
        self,
        simd: S,
        strips: &[Vector<S>],
        chosen: Range<usize>,
        positions: &mut [Vector<S>],
    ) {
        vectorised!(simd, {
            let (band, channels, position_len) = (self, self.image.channels, self.position_len());
            assert!(chosen.end * band.strip_len() <= strips.len());
            assert!(6 * chosen.len() * position_len <= positions.len());
            let (strips, positions) = (strips.as_ptr(), positions.as_mut_ptr());
            for (slot, strip) in chosen.enumerate() {
                let mut to = positions.wrapping_add(6 * slot * position_len);
                for row in 0..band.rows {
                    let mut from = strips.wrapping_add(strip * band.strip_len() + row * band.row_len());
                    for _ in 0..band.across {
                        for at in 0..channels {
                            // SAFETY: a strip's row has all of its tiles' pixels, a position has all tiles, and
                            // there are enough of both, as asserted.
                            unsafe {
                                let pixels = band.pixels(from.cast_mut()).map(<*mut _>::cast_const);
                                store(spaced(to, position_len), at, T::line(load(simd, pixels, at)));
                            }
                        }
                        (from, to) = (from.wrapping_add(4 * channels), to.wrapping_add(spread(channels)));
                    }
                }
            }
        });
    }

    /// The pixels of the tile that starts at `start` in a strip.
    #[inline(always)]
    fn pixels<V>(self, start: *mut V) -> [*mut V; SIDE] {
        let mut pixels = [start; SIDE];
        for (index, pixel) in pixels.iter_mut().enumerate() {
            *pixel = start.wrapping_add(self.place(index) * self.image.channels);
        }
        pixels
    }
}

impl Band<4> {
    /// Aᵀ along the rows: the `chosen` strips, each from six positions.
    pub fn gather_strips<S: Isa>(
        self,
        simd: S,
        positions: &[Vector<S>],
        chosen: Range<usize>,
        strips: &mut [Vector<S>],
    ) {
        vectorised!(simd, {
            let (band, channels, position_len) = (self, self.image.channels, self.position_len());
            assert!(chosen.end * band.strip_len() <= strips.len());
            assert!(6 * chosen.len() * position_len <= positions.len());
            let (strips, positions) = (strips.as_mut_ptr(), positions.as_ptr().cast_mut());
            for (slot, strip) in chosen.enumerate() {
                let mut from = positions.wrapping_add(6 * slot * position_len);
                let mut to = strips.wrapping_add(strip * band.strip_len());
                for _ in 0..band.tiles() {
                    for at in 0..channels {
                        // SAFETY: as in `to_positions`.
                        unsafe {
                            let line = load(simd, spaced(from, position_len).map(<*mut _>::cast_const), at);
                            store(band.pixels(to), at, Output::line(line));
                        }
                    }
                    (from, to) = (from.wrapping_add(spread(channels)), to.wrapping_add(4 * channels));
                }
            }
        });
    }

    /// Aᵀ down the columns, plus each channel's bias.
    pub fn write<S: Isa>(self, strips: &[Vector<S>], biases: &[f32], writer: Writer<'_, S>) {
        let (simd, channels) = (writer.simd, self.image.channels);
        assert!(6 * self.strip_len() <= strips.len() && self.image.width <= 4 * self.across);
        vectorised!(simd, {
            let (band, width, biases) = (self, self.image.width, &biases[..channels]);
            for row in 0..band.rows {
                let from = spaced(strips[row * band.row_len()..].as_ptr().cast_mut(), band.strip_len());
                let from = from.map(<*mut _>::cast_const);
                let rows = band.image_rows(row);
                if writer.halves {
                    // SAFETY: each strip has this row, as asserted.
                    unsafe { write_averages(from, rows, (width, biases), writer) };
                    continue;
                }
                for start in rows {
                    assert!(start.is_none_or(|start| start + width * channels <= writer.room()));
                }
                macro_rules! each_line {
                    (|$at:ident, $line:ident| $body:expr) => {{
                        let mut $at = 0;
                        for _ in 0..width {
                            for &bias in biases {
                                let bias = Lanes::splat(simd, bias);
                                // SAFETY: each strip has this row, and the writer its rows, as asserted.
                                unsafe {
                                    let [a, b, c, d] = Output::line(load(simd, from, $at));
                                    let $line = [[a + bias], [b + bias], [c + bias], [d + bias]];
                                    $body
                                }
                                $at += 1;
                            }
                        }
                    }};
                }
                if let [Some(a), Some(b), Some(c), Some(d)] = rows {
                    writer.specialised(
                        #[inline(always)]
                        |writer| {
                            each_line!(|at, line| writer.put_tile([a + at, b + at, c + at, d + at], line))
                        },
                    );
                } else {
                    each_line!(|at, line| for (start, value) in rows.into_iter().zip(line) {
                        if let Some(start) = start {
                            writer.put_tile([start + at], [value]);
                        }
                    });
                }
            }
        });
    }
}

/// Aᵀ down the columns of one row of whole tiles, for a writer that halves.
///
/// # Safety
/// Each strip must have a row of `width` pixels.
#[inline(always)]
unsafe fn write_averages<S: Isa>(
    strips: [*const Vector<S>; 6],
    rows: [Option<usize>; 4],
    (width, biases): (usize, &[f32]),
    writer: Writer<'_, S>,
) {
    let (simd, channels, len) = (writer.simd, biases.len(), width * biases.len());
    let [Some(first), .., Some(last)] = rows else { unreachable!("a halved image has whole tiles") };
    assert!(last == first + 3 * len && last + len <= WINDOW * writer.room() && width.is_multiple_of(2));
    writer.specialised(
        #[inline(always)]
        |writer| {
            for window in (0..len / 2).step_by(channels) {
                for (channel, &bias) in biases.iter().enumerate() {
                    let (at, bias) = (2 * window + channel, Lanes::splat(simd, bias));
                    // SAFETY: the caller promises the strips, and the writer has these rows, as asserted.
                    unsafe {
                        let left = Output::line(load(simd, strips, at));
                        let right = Output::line(load(simd, strips, at + channels));
                        for row in [0, 2] {
                            let (start, at) = (first + row * len, first + row * len + at);
                            let pixels = [
                                [left[row] + bias],
                                [right[row] + bias],
                                [left[row + 1] + bias],
                                [right[row + 1] + bias],
                            ];
                            let places = [at, at + channels, at + len, at + len + channels];
                            writer.put_average(start / WINDOW + window + channel, places, pixels);
                        }
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn spaced<V, const N: usize>(first: *mut V, step: usize) -> [*mut V; N] {
    let mut streams = [first; N];
    for (index, stream) in streams.iter_mut().enumerate() {
        *stream = first.wrapping_add(index * step);
    }
    streams
}

/// # Safety
/// Every stream must have a vector `at`.
#[inline(always)]
unsafe fn load<S: Isa, const N: usize>(simd: S, streams: [*const Vector<S>; N], at: usize) -> [Lanes<S>; N] {
    let mut line = [Lanes::zero(simd); N];
    for (value, stream) in line.iter_mut().zip(streams) {
        // SAFETY: as the caller promises.
        value.1 = unsafe { *stream.add(at) };
    }
    line
}

/// # Safety
/// Every stream must have a vector `at`.
#[inline(always)]
unsafe fn store<S: Isa, const N: usize>(streams: [*mut Vector<S>; N], at: usize, line: [Lanes<S>; N]) {
    for (value, stream) in line.iter().zip(streams) {
        // SAFETY: as the caller promises.
        unsafe { *stream.add(at) = value.1 };
    }
}
