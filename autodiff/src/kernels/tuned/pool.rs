//! Pooling and its adjoint. Both gather, so that each result is written once, whatever the overlap.

use super::buffer::{Image, Vectors};
use super::simd::{Isa, Lanes, Vector, vectorised};
use super::writer::Writer;
use crate::kernels::{Flow, Sink};
use crate::{Geometry, Link};

pub(super) struct PoolPlan {
    geometry: Geometry,
    by_output: Vec<Vec<Link>>,
    by_input: Vec<Vec<Link>>,
}

impl PoolPlan {
    pub fn new(geometry: Geometry) -> Self {
        let mut by_output = vec![Vec::new(); geometry.output.pixels()];
        let mut by_input = vec![Vec::new(); geometry.input.pixels()];
        for link in geometry.links() {
            by_output[link.output].push(link);
            by_input[link.input].push(link);
        }
        Self { geometry, by_output, by_input }
    }

    /// For each output, the tap of its first maximum, or of a NaN. The lanes hold integers.
    pub fn winners<'a, S: Isa>(
        &self,
        simd: S,
        activation: &[Vector<S>],
        to: &'a mut Vectors<S>,
    ) -> &'a [Vector<S>] {
        let channels = self.geometry.input.channels;
        let winners = to.sized(self.geometry.output.size());
        vectorised!(simd, {
            for (links, winners) in self.by_output.iter().zip(winners.chunks_mut(channels)) {
                for (channel, winner) in winners.iter_mut().enumerate() {
                    let mut best = simd.splat_f32s(f32::NEG_INFINITY);
                    let mut tap = simd.splat_u32s(links[0].tap as u32);
                    for link in links {
                        let value = activation[link.input * channels + channel];
                        let is_nan = simd.not_m32s(simd.equal_f32s(value, value));
                        let wins = simd.or_m32s(simd.greater_than_f32s(value, best), is_nan);
                        best = simd.select_f32s(wins, value, best);
                        tap = simd.select_u32s(wins, simd.splat_u32s(link.tap as u32), tap);
                    }
                    *winner = simd.transmute_f32s_u32s(tap);
                }
            }
        });
        winners
    }

    pub fn apply<S: Isa>(
        &self,
        simd: S,
        winners: Option<&[Vector<S>]>,
        flow: Flow,
        from: &[Vector<S>],
        sink: Sink<'_, Image<S>>,
    ) {
        let channels = self.geometry.input.channels;
        let share = 1.0 / self.geometry.window.taps() as f32;
        let by_pixel = if flow == Flow::Forward { &self.by_output } else { &self.by_input };
        let source = |link: &Link| channels * if flow == Flow::Forward { link.input } else { link.output };
        let mut writer = Writer::new(simd, sink, by_pixel.len() * channels);
        vectorised!(simd, {
            let mut writer = writer.reborrow();
            let zero = Lanes::zero(simd);
            for (pixel, links) in by_pixel.iter().enumerate() {
                let at = pixel * channels;
                match (winners, &links[..]) {
                    (None, [only]) => {
                        for (channel, &value) in from[source(only)..][..channels].iter().enumerate() {
                            writer.put(at + channel, [Lanes(simd, value) * share]);
                        }
                    }
                    (None, _) => {
                        for channel in 0..channels {
                            let mut sum = zero;
                            for link in links {
                                sum = sum + Lanes(simd, from[source(link) + channel]);
                            }
                            writer.put(at + channel, [sum * share]);
                        }
                    }
                    (Some(winners), _) => {
                        for channel in 0..channels {
                            let mut sum = zero;
                            for link in links {
                                let winner =
                                    simd.transmute_u32s_f32s(winners[link.output * channels + channel]);
                                let won = simd.equal_u32s(winner, simd.splat_u32s(link.tap as u32));
                                sum = sum
                                    + Lanes(
                                        simd,
                                        simd.select_f32s(won, from[source(link) + channel], zero.1),
                                    );
                            }
                            writer.put(at + channel, [sum]);
                        }
                    }
                }
            }
        });
    }
}
