//! The last step of every kernel: add to what is there, apply the gate, store.

#![allow(unsafe_code, reason = "inner loops write without bounds checks, after one check of their own")]

use std::marker::PhantomData;

use super::buffer::Image;
use super::halved::WINDOW;
use super::simd::{Isa, Lanes, Vector};
use crate::kernels::{Gate, Sink};

/// Copies share the memory, as references to cells do, so that a loop can keep its own in registers.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a, S: Isa> {
    pub simd: S,
    to: *mut Vector<S>,
    /// If there is a ReLU, one for each vector of the whole image. It is written only to record one.
    off: *mut u16,
    len: usize,
    /// Whether `to` is a [halved](super::halved) image.
    pub halves: bool,
    add: bool,
    relu: Relu,
    borrow: PhantomData<&'a mut [Vector<S>]>,
}

#[derive(Clone, Copy)]
enum Relu {
    None,
    Record,
    Replay,
}

/// Runs the body on each vector of an M×N tile, with its place.
macro_rules! each {
    ($places:ident, $values:ident, |$at:ident, $value:ident| $body:expr) => {
        for n in 0..N {
            for m in 0..M {
                let ($at, $value) = ($places[n] + m, &mut $values[n][m].1);
                // SAFETY: the function's caller keeps the places within `to`, and within a ReLU's `off`.
                unsafe { $body }
            }
        }
    };
}

impl<'a, S: Isa> Writer<'a, S> {
    pub fn new(simd: S, sink: Sink<'a, Image<S>>, len: usize) -> Self {
        Self::stacked(simd, sink, len, 1)
    }

    /// For so many sheets of `size` vectors.
    pub fn stacked(simd: S, sink: Sink<'a, Image<S>>, size: usize, sheets: usize) -> Self {
        Self::halving(simd, sink, size, sheets, false)
    }

    /// The same, but if it `halves` them, only [`put_average`](Self::put_average) can gate.
    pub fn halving(simd: S, sink: Sink<'a, Image<S>>, size: usize, sheets: usize, halves: bool) -> Self {
        let (len, stored) = (size * sheets, if halves { size / WINDOW } else { size });
        sink.to.stacked(stored, sheets);
        let Image { values, off, is_halved, .. } = sink.to;
        *is_halved = halves;
        let plain = Self { halves, ..Self::plain(simd, &mut values[..stored * sheets], sink.add) };
        match sink.gate {
            Gate::Open => plain,
            Gate::Relu => {
                off.resize(len, 0);
                Self { relu: Relu::Record, off: off.as_mut_ptr(), ..plain }
            }
            Gate::Where(activation) => {
                Self { relu: Relu::Replay, off: activation.off[..len].as_ptr().cast_mut(), ..plain }
            }
        }
    }

    #[inline(always)]
    pub fn plain(simd: S, to: &'a mut [Vector<S>], add: bool) -> Self {
        let (len, to, off) = (to.len(), to.as_mut_ptr(), std::ptr::null_mut());
        Self { simd, to, off, len, halves: false, add, relu: Relu::None, borrow: PhantomData }
    }

    /// The number of vectors that there is room for.
    #[inline(always)]
    pub fn room(self) -> usize {
        self.len
    }

    /// The writer whose room starts so many vectors later.
    pub fn after(self, skipped: usize) -> Self {
        assert!(skipped <= self.len);
        Self {
            to: self.to.wrapping_add(skipped),
            off: self.off.wrapping_add(skipped),
            len: self.len - skipped,
            ..self
        }
    }

    /// Compiles `body` once for each way of writing, so that its loops test none.
    #[inline(always)]
    pub fn specialised(self, body: impl FnOnce(Self)) {
        match (self.add, self.relu) {
            (false, Relu::None) => body(Self { add: false, relu: Relu::None, ..self }),
            (false, Relu::Record) => body(Self { add: false, relu: Relu::Record, ..self }),
            (false, Relu::Replay) => body(Self { add: false, relu: Relu::Replay, ..self }),
            (true, Relu::None) => body(Self { add: true, relu: Relu::None, ..self }),
            (true, Relu::Record) => body(Self { add: true, relu: Relu::Record, ..self }),
            (true, Relu::Replay) => body(Self { add: true, relu: Relu::Replay, ..self }),
        }
    }

    /// Writes N consecutive vectors.
    #[inline(always)]
    pub fn put<const N: usize>(self, at: usize, values: [Lanes<S>; N]) {
        assert!(at < self.len && N <= self.len - at);
        // SAFETY: as asserted.
        unsafe { self.put_tile([at], [values]) }
    }

    /// Writes M consecutive vectors at each of N places.
    ///
    /// # Safety
    /// All of them must lie within the [room](Self::room).
    #[inline(always)]
    pub unsafe fn put_tile<const M: usize, const N: usize>(
        self,
        places: [usize; N],
        mut values: [[Lanes<S>; M]; N],
    ) {
        let Self { simd, to, .. } = self;
        if self.add {
            each!(places, values, |at, value| *value = simd.add_f32s(*value, *to.add(at)));
        }
        // SAFETY: as the caller promises.
        unsafe { self.gate(places, &mut values) };
        each!(places, values, |at, value| *to.add(at) = *value);
    }

    /// Gates a window's pixels, which lie at `places` in the whole image, and writes their average at `at`.
    ///
    /// # Safety
    /// The writer must halve, `at` must lie within its room, and the places within four times that.
    #[inline(always)]
    pub unsafe fn put_average(self, at: usize, places: [usize; WINDOW], mut pixels: [[Lanes<S>; 1]; WINDOW]) {
        // SAFETY: as the caller promises.
        unsafe {
            self.gate(places, &mut pixels);
            let [[a], [b], [c], [d]] = pixels;
            Self { relu: Relu::None, ..self }.put_tile([at], [[(a + b + c + d) * (1.0 / WINDOW as f32)]]);
        }
    }

    /// # Safety
    /// The places must lie within the whole image.
    #[inline(always)]
    unsafe fn gate<const M: usize, const N: usize>(
        self,
        places: [usize; N],
        values: &mut [[Lanes<S>; M]; N],
    ) {
        let Self { simd, off, .. } = self;
        match self.relu {
            Relu::None => {}
            Relu::Record => each!(places, values, |at, value| {
                let zero = simd.splat_f32s(0.0);
                *off.add(at) = simd.off_bits(*value);
                *value = simd.select_f32s(simd.less_than_or_equal_f32s(*value, zero), zero, *value);
            }),
            Relu::Replay => each!(places, values, |at, value| *value = simd.zero_lanes(*value, *off.add(at))),
        }
    }
}
