//! The last step of every kernel: add to what is there, apply the gate, store.

use super::buffer::Image;
use super::simd::{Isa, Lanes, Vector};
use crate::kernels::{Gate, Sink};

pub(super) struct Writer<'a, S: Isa> {
    pub simd: S,
    to: &'a mut [Vector<S>],
    add: bool,
    relu: Relu<'a>,
}

enum Relu<'a> {
    None,
    Record(&'a mut [u16]),
    Replay(&'a [u16]),
}

impl<'a, S: Isa> Writer<'a, S> {
    pub fn new(simd: S, sink: Sink<'a, Image<S>>, len: usize) -> Self {
        let Image { values, off } = sink.to;
        let relu = match sink.gate {
            Gate::Open => Relu::None,
            Gate::Relu => {
                off.resize(len, 0);
                Relu::Record(off)
            }
            Gate::Where(activation) => Relu::Replay(&activation.off),
        };
        Self { simd, to: values.sized(len), add: sink.add, relu }
    }

    pub fn plain(simd: S, to: &'a mut [Vector<S>], add: bool) -> Self {
        Self { simd, to, add, relu: Relu::None }
    }

    /// A copy that a loop can keep in registers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> Writer<'_, S> {
        let relu = match &mut self.relu {
            Relu::None => Relu::None,
            Relu::Record(off) => Relu::Record(off),
            Relu::Replay(off) => Relu::Replay(off),
        };
        Writer { simd: self.simd, to: self.to, add: self.add, relu }
    }

    /// Writes N consecutive vectors.
    #[inline(always)]
    pub fn put<const N: usize>(&mut self, at: usize, mut values: [Lanes<S>; N]) {
        let to = &mut self.to[at..][..N];
        if self.add {
            for (value, &old) in values.iter_mut().zip(&*to) {
                *value = *value + Lanes(self.simd, old);
            }
        }
        match &mut self.relu {
            Relu::None => {}
            Relu::Record(off) => {
                for (value, off) in values.iter_mut().zip(&mut off[at..][..N]) {
                    *off = self.simd.off_bits(value.1);
                    value.1 = self.simd.zero_lanes(value.1, *off);
                }
            }
            Relu::Replay(off) => {
                for (value, &off) in values.iter_mut().zip(&off[at..][..N]) {
                    value.1 = self.simd.zero_lanes(value.1, off);
                }
            }
        }
        for (to, value) in to.iter_mut().zip(&values) {
            *to = value.1;
        }
    }
}
