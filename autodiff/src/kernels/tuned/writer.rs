//! The last step of every kernel: add to what is there, apply the gate, store.

#![allow(unsafe_code, reason = "inner loops write without bounds checks, after one check of their own")]

use std::marker::PhantomData;

use super::buffer::Image;
use super::simd::{Isa, Lanes, Vector};
use crate::kernels::{Gate, Sink};

/// Copies share the memory, as references to cells do, so that a loop can keep its own in registers.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a, S: Isa> {
    pub simd: S,
    to: *mut Vector<S>,
    /// As long as `to`, if there is a ReLU. It is written only to record one.
    off: *mut u16,
    len: usize,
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

impl<'a, S: Isa> Writer<'a, S> {
    pub fn new(simd: S, sink: Sink<'a, Image<S>>, len: usize) -> Self {
        Self::stacked(simd, sink, len, 1)
    }

    /// For so many sheets of `size` vectors.
    pub fn stacked(simd: S, sink: Sink<'a, Image<S>>, size: usize, sheets: usize) -> Self {
        let len = sink.to.stacked(size, sheets).len();
        let Image { values, off, .. } = sink.to;
        let plain = Self::plain(simd, &mut values[..len], sink.add);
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
        Self { simd, to, off, len, add, relu: Relu::None, borrow: PhantomData }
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
        let Self { simd, to, off, .. } = self;
        macro_rules! each {
            (|$at:ident, $value:ident| $body:expr) => {
                for n in 0..N {
                    for m in 0..M {
                        let ($at, $value) = (places[n] + m, &mut values[n][m].1);
                        // SAFETY: the caller keeps within `len`, which `to` and a ReLU's `off` both have.
                        unsafe { $body }
                    }
                }
            };
        }
        if self.add {
            each!(|at, value| *value = simd.add_f32s(*value, *to.add(at)));
        }
        match self.relu {
            Relu::None => {}
            Relu::Record => each!(|at, value| {
                let zero = simd.splat_f32s(0.0);
                *off.add(at) = simd.off_bits(*value);
                *value = simd.select_f32s(simd.less_than_or_equal_f32s(*value, zero), zero, *value);
            }),
            Relu::Replay => each!(|at, value| *value = simd.zero_lanes(*value, *off.add(at))),
        }
        each!(|at, value| *to.add(at) = *value);
    }
}
