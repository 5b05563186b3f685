//! The smooth functions and their derivatives. [`Step`] has the formulas.

use super::Scratch;
use super::buffer::Image;
use super::maths::{Row, reduce, sum};
use super::simd::{Isa, Lanes, Vector, vectorised};
use super::writer::Writer;
use crate::kernels::{Sink, Step, Tokens};
use crate::tokens::PADDING;
use crate::{Mask, Shape, Smooth};

/// Writes `$value` for each `$index` below `$count`, from vector `$start` on.
macro_rules! put {
    ($writer:ident[$start:expr], $index:ident < $count:expr, $value:expr) => {
        for $index in 0..$count {
            $writer.put($start + $index, [$value]);
        }
    };
}

/// A function of one number.
trait Activation {
    /// f, f′ and f″. The compiler drops those that are not used.
    fn at<S: Isa>(x: Lanes<S>) -> [Lanes<S>; 3];
}

struct Gelu;
struct Tanh;
struct Silu;

impl Activation for Gelu {
    #[inline(always)]
    fn at<S: Isa>(x: Lanes<S>) -> [Lanes<S>; 3] {
        let [distribution, density] = x.normal();
        [x * distribution, distribution.plus_product(x, density), density * (x.of(2.0) - x * x)]
    }
}

impl Activation for Tanh {
    #[inline(always)]
    fn at<S: Isa>(x: Lanes<S>) -> [Lanes<S>; 3] {
        let [up, down] = (x * 2.0).sigmoids();
        let (value, slope) = (x.tanh([up, down]), up * down * 4.0);
        [value, slope, value * slope * -2.0]
    }
}

impl Activation for Silu {
    #[inline(always)]
    fn at<S: Isa>(x: Lanes<S>) -> [Lanes<S>; 3] {
        let [up, down] = x.sigmoids();
        [x * up, up.plus_product(x, up * down), up * down * x.of(2.0).plus_product(x, down - up)]
    }
}

pub(super) struct Operands<'a, S: Isa> {
    pub simd: S,
    pub x: &'a [Vector<S>],
    pub shape: Shape,
    pub step: Step<&'a [Vector<S>]>,
    pub tokens: Tokens<'a, Image<S>>,
}

impl<'a, S: Isa> Operands<'a, S> {
    pub fn apply(&self, function: Smooth, sink: Sink<'_, Image<S>>, scratch: &mut Scratch<S>) {
        let len = match (function, self.step) {
            (Smooth::TokenScores { .. }, Step::Value | Step::Tangent { .. }) => {
                Smooth::TOKEN_SCORES * self.shape.pixels()
            }
            _ => self.x.len(),
        };
        let writer = Writer::new(self.simd, sink, len);
        match function {
            Smooth::Gelu => self.activate::<Gelu>(writer),
            Smooth::Tanh => self.activate::<Tanh>(writer),
            Smooth::Silu => self.activate::<Silu>(writer),
            Smooth::Normalise { epsilon } => self.normalise(epsilon as f32, writer),
            Smooth::Softmax { heads, scale, mask } => {
                self.softmax(heads, scale as f32, mask, writer, scratch)
            }
            Smooth::TokenScores { labels } => self.token_scores(labels, writer),
        }
    }

    /// The `len` vectors of x and of the step's operands from `start` on, but y's and c's where they are `scores`.
    #[inline(always)]
    fn rows(&self, start: usize, len: usize, scores: Option<usize>) -> (Row<'a, S>, Step<Row<'a, S>>) {
        let row = |all: &'a [Vector<S>]| Row(self.simd, &all[start..][..len]);
        let output = |all: &'a [Vector<S>]| match scores {
            Some(pixel) => Row(self.simd, &all[pixel * Smooth::TOKEN_SCORES..][..Smooth::TOKEN_SCORES]),
            None => row(all),
        };
        let step = match self.step {
            Step::Value => Step::Value,
            Step::Tangent { y, t } => Step::Tangent { y: output(y), t: row(t) },
            Step::Pullback { y, c } => Step::Pullback { y: output(y), c: output(c) },
            Step::Curvature { y, t, c } => Step::Curvature { y: output(y), t: row(t), c: output(c) },
        };
        (row(self.x), step)
    }

    #[inline(always)]
    fn token(&self, pixel: usize, channel: usize) -> Lanes<S> {
        Lanes(self.simd, self.tokens.buffer.values[pixel * self.tokens.shape.channels + channel])
    }

    fn activate<F: Activation>(&self, writer: Writer<'_, S>) {
        vectorised!(self.simd, {
            let (out, len) = (writer, self.x.len());
            match self.rows(0, len, None) {
                (x, Step::Value) => put!(out[0], i < len, F::at(x.at(i))[0]),
                (x, Step::Tangent { t: v, .. } | Step::Pullback { c: v, .. }) => {
                    put!(out[0], i < len, F::at(x.at(i))[1] * v.at(i))
                }
                (x, Step::Curvature { t, c, .. }) => {
                    put!(out[0], i < len, F::at(x.at(i))[2] * t.at(i) * c.at(i))
                }
            }
        });
    }

    fn normalise(&self, epsilon: f32, writer: Writer<'_, S>) {
        let (simd, len) = (self.simd, self.shape.channels);
        let share = 1.0 / len as f32;
        vectorised!(simd, {
            let out = writer;
            for start in (0..self.x.len()).step_by(len) {
                let (x, step) = self.rows(start, len, None);
                let mean = x.sum() * share;
                let variance = sum!(simd, i < len, (x.at(i) - mean) * (x.at(i) - mean)) * share;
                let inverse = (variance + mean.of(epsilon)).sqrt().recip();
                match step {
                    Step::Value => put!(out[start], i < len, (x.at(i) - mean) * inverse),
                    Step::Tangent { y, t: v } | Step::Pullback { y, c: v } => {
                        let (mean_v, yv) = (v.sum() * share, y.dot(v) * share);
                        put!(out[start], i < len, (v.at(i) - mean_v.plus_product(y.at(i), yv)) * inverse);
                    }
                    Step::Curvature { y, t, c } => {
                        let [mean_t, mean_c, yt, yc] =
                            [t.sum() * share, c.sum() * share, y.dot(t) * share, y.dot(c) * share];
                        // With ẏ, Jc and ⟨ẏc⟩ written out, the formula is −(⟨yc⟩t + ⟨yt⟩c + a·y − b)/σ².
                        let a = t.dot(c) * share - mean_t * mean_c - yt * yc * 3.0;
                        let (b, factor) = (yc * mean_t + yt * mean_c, inverse * inverse);
                        put!(out[start], i < len, (b - (yc * t.at(i) + yt * c.at(i) + a * y.at(i))) * factor);
                    }
                }
            }
        });
    }

    fn softmax(&self, heads: usize, scale: f32, mask: Mask, writer: Writer<'_, S>, scratch: &mut Scratch<S>) {
        let (simd, len) = (self.simd, self.shape.channels / heads);
        let (hidden, powers) = (scratch.inputs.sized(len), scratch.sums.sized(len));
        vectorised!(simd, {
            let (out, zero) = (writer, Lanes::zero(simd));
            for (key, hidden) in hidden.iter_mut().enumerate() {
                *hidden = match mask.padding {
                    Some(channel) => {
                        self.token(key, channel)
                            .if_equal(zero.of(PADDING as f32), zero.of(f32::NEG_INFINITY))
                            .1
                    }
                    None => zero.1,
                };
            }
            for (row, start) in (0..self.x.len()).step_by(len).enumerate() {
                match self.rows(start, len, None) {
                    (x, Step::Value) => {
                        let seen = if mask.causal { len.min(row / heads + 1) } else { len };
                        let (x, hidden, powers) =
                            (Row(simd, &x.1[..seen]), Row(simd, &hidden[..seen]), &mut powers[..seen]);
                        let top = reduce(
                            zero.of(f32::MIN),
                            seen,
                            #[inline(always)]
                            |i| hidden.at(i) + x.at(i),
                            #[inline(always)]
                            |a, b| a.max(b),
                        );
                        let mut total = zero;
                        for (i, power) in powers.iter_mut().enumerate() {
                            *power = hidden.at(i).plus_times(scale, x.at(i) - top).exp().1;
                            total = total + Lanes(simd, *power);
                        }
                        // The total is at least 1, unless every key is hidden.
                        let (inverse, powers) = (total.max(zero.of(1.0)).recip(), Row(simd, powers));
                        put!(out[start], i < seen, powers.at(i) * inverse);
                        put!(out[start + seen], i < len - seen, zero);
                    }
                    (_, Step::Tangent { y, t: v } | Step::Pullback { y, c: v }) => {
                        let offset = y.dot(v) * -scale;
                        put!(out[start], i < len, y.at(i) * offset.plus_times(scale, v.at(i)));
                    }
                    (_, Step::Curvature { y, t, c }) => {
                        let (yt, yc) = (y.dot(t), y.dot(c));
                        let covariance = sum!(simd, i < len, y.at(i) * (t.at(i) - yt) * (c.at(i) - yc));
                        put!(
                            out[start],
                            i < len,
                            y.at(i) * ((t.at(i) - yt) * (c.at(i) - yc) - covariance) * (scale * scale)
                        );
                    }
                }
            }
        });
    }

    fn token_scores(&self, labels: usize, writer: Writer<'_, S>) {
        let (simd, len) = (self.simd, self.shape.channels);
        let share = 1.0 / len as f32;
        vectorised!(simd, {
            let (out, zero) = (writer, Lanes::zero(simd));
            for pixel in 0..self.shape.pixels() {
                let (start, scores, label) =
                    (pixel * len, pixel * Smooth::TOKEN_SCORES, self.token(pixel, labels));
                match self.rows(start, len, Some(pixel)) {
                    (x, Step::Value) => {
                        let (mut top, mut place) = (x.at(0), zero);
                        for i in 1..len {
                            (place, top) =
                                (top.if_below(x.at(i), zero.of(i as f32), place), top.max(x.at(i)));
                        }
                        let total = sum!(simd, i < len, (x.at(i) - top).exp());
                        out.put(
                            scores,
                            [top + total.map(f32::ln), at_label(x, label), x.sum() * share, place],
                        );
                    }
                    (x, Step::Tangent { y, t }) => {
                        let pt = sum!(simd, i < len, (x.at(i) - y.at(0)).exp() * t.at(i));
                        out.put(scores, [pt, at_label(t, label), t.sum() * share, zero]);
                    }
                    (x, Step::Pullback { y, c }) => {
                        let (log_total, [by_total, by_label, by_mean]) =
                            (y.at(0), [c.at(0), c.at(1), c.at(2) * share]);
                        put!(out[start], i < len, {
                            let linear = by_mean + label.if_equal(zero.of(i as i32 as f32), by_label);
                            linear.plus_product(by_total, (x.at(i) - log_total).exp())
                        });
                    }
                    (x, Step::Curvature { y, t, c }) => {
                        let pt = sum!(simd, i < len, (x.at(i) - y.at(0)).exp() * t.at(i));
                        put!(out[start], i < len, c.at(0) * (x.at(i) - y.at(0)).exp() * (t.at(i) - pt));
                    }
                }
            }
        });
    }
}

/// Each lane's value at its own label.
#[inline(always)]
fn at_label<S: Isa>(row: Row<'_, S>, label: Lanes<S>) -> Lanes<S> {
    let mut picked = label;
    for (lane, value) in
        bytemuck::cast_slice_mut::<_, f32>(std::slice::from_mut(&mut picked.1)).iter_mut().enumerate()
    {
        *value = row.at(*value as usize).values()[lane];
    }
    picked
}
