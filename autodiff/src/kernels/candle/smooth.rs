//! The smooth functions and their derivatives. [`Step`] has the formulas.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use candle_core::{D, Result};

use super::windows::first_maxima;
use crate::kernels::Step;
use crate::tokens::PADDING;
use crate::{DType, Mask, Smooth, Tensor};

/// `x` is N×pixels×channels, as are `tokens`, the network's input.
pub(super) fn apply(
    function: Smooth,
    x: &Tensor,
    step: Step<&Tensor>,
    tokens: &Tensor,
) -> crate::Result<Tensor> {
    let activate = |derivative: fn(&Tensor, usize) -> Result<Tensor>| match step {
        Step::Value => derivative(x, 0),
        Step::Tangent { t: v, .. } | Step::Pullback { c: v, .. } => derivative(x, 1)? * v,
        Step::Curvature { t, c, .. } => (derivative(x, 2)? * t)? * c,
    };
    Ok(match function {
        Smooth::Gelu => activate(gelu)?,
        Smooth::Tanh => activate(tanh)?,
        Smooth::Silu => activate(silu)?,
        Smooth::Normalise { epsilon } => normalise(x, epsilon, step)?,
        Smooth::Softmax { heads, scale, mask } => {
            let by_head = |tensor: &Tensor| tensor.reshape((x.dim(0)?, x.dim(1)?, heads, ()));
            let step = step.try_map(by_head)?;
            softmax(&by_head(x)?, scale, mask, step, tokens)?.reshape(x.shape())?
        }
        Smooth::TokenScores { labels } => token_scores(x, &tokens.narrow(2, labels, 1)?, step)?,
    })
}

fn gelu(x: &Tensor, order: usize) -> Result<Tensor> {
    let distribution = || (x * FRAC_1_SQRT_2)?.erf()?.affine(0.5, 0.5);
    let density = || (x.sqr()? * -0.5)?.exp()? * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0);
    match order {
        0 => x * distribution()?,
        1 => distribution()? + (x * density()?)?,
        _ => density()? * x.sqr()?.affine(-1.0, 2.0)?,
    }
}

fn tanh(x: &Tensor, order: usize) -> Result<Tensor> {
    let slope = || (sigmoid(x, 2.0)? * sigmoid(x, -2.0)?)? * 4.0;
    match order {
        0 => x.tanh(),
        1 => slope(),
        _ => (x.tanh()? * slope()?)? * -2.0,
    }
}

fn silu(x: &Tensor, order: usize) -> Result<Tensor> {
    let (up, down) = (sigmoid(x, 1.0)?, sigmoid(x, -1.0)?);
    match order {
        0 => x * up,
        1 => ((x * down)? + 1.0)? * up,
        _ => (&up * &down)? * ((x * (down - up)?)? + 2.0)?,
    }
}

/// σ(factor·x).
fn sigmoid(x: &Tensor, factor: f64) -> Result<Tensor> {
    ((x * -factor)?.exp()? + 1.0)?.recip()
}

fn mean(values: &Tensor) -> Result<Tensor> {
    values.mean_keepdim(D::Minus1)
}

fn dot(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    (a * b)?.sum_keepdim(D::Minus1)
}

fn normalise(x: &Tensor, epsilon: f64, step: Step<&Tensor>) -> Result<Tensor> {
    let centred = x.broadcast_sub(&mean(x)?)?;
    let deviation = (mean(&centred.sqr()?)? + epsilon)?.sqrt()?;
    // a·⟨bc⟩.
    let weighted = |a: &Tensor, b: &Tensor, c: &Tensor| a.broadcast_mul(&mean(&(b * c)?)?);
    let linear =
        |y, v: &Tensor| (v.broadcast_sub(&mean(v)?)? - weighted(y, y, v)?)?.broadcast_div(&deviation);
    match step {
        Step::Value => centred.broadcast_div(&deviation),
        Step::Tangent { y, t: v } | Step::Pullback { y, c: v } => linear(y, v),
        Step::Curvature { y, t, c } => {
            let moved = linear(y, t)?;
            let sum =
                ((weighted(&moved, y, c)? + weighted(y, &moved, c)?)? + weighted(&linear(y, c)?, y, t)?)?;
            sum.broadcast_div(&deviation.neg()?)
        }
    }
}

/// Its tensors are N×queries×heads×keys.
fn softmax(x: &Tensor, scale: f64, mask: Mask, step: Step<Tensor>, tokens: &Tensor) -> Result<Tensor> {
    let centred = |y: &Tensor, v: &Tensor| v.broadcast_sub(&dot(y, v)?);
    match &step {
        Step::Value => {
            let (rows, queries, _, keys) = x.dims4()?;
            let mut scores = (x * scale)?;
            let positions = |count: usize| Tensor::arange(0, count as u32, x.device());
            let later = || positions(keys)?.broadcast_gt(&positions(queries)?.reshape((1, queries, 1, 1))?);
            let padded =
                |channel| tokens.narrow(2, channel, 1)?.eq(f64::from(PADDING))?.reshape((rows, 1, 1, keys));
            for hidden in mask.causal.then(later).into_iter().chain(mask.padding.map(padded)) {
                let nothing = (scores.zeros_like()? + f64::NEG_INFINITY)?;
                scores = hidden?.broadcast_as(x.shape())?.where_cond(&nothing, &scores)?;
            }
            let powers =
                scores.broadcast_sub(&scores.max_keepdim(3)?.maximum(f64::from(f32::MIN))?)?.exp()?;
            // The total is at least 1, unless every key is hidden.
            powers.broadcast_div(&powers.sum_keepdim(3)?.maximum(1.0)?)
        }
        Step::Tangent { y, t: v } | Step::Pullback { y, c: v } => (y * centred(y, v)?)? * scale,
        Step::Curvature { y, t, c } => {
            let moved = ((y * centred(y, t)?)? * scale)?;
            ((&moved * centred(y, c)?)? - y.broadcast_mul(&dot(&moved, c)?)?)? * scale
        }
    }
}

fn token_scores(x: &Tensor, labels: &Tensor, step: Step<&Tensor>) -> crate::Result<Tensor> {
    let places = Tensor::arange(0, x.dim(2)? as u32, x.device())?;
    let one_hot = labels.to_dtype(DType::U32)?.broadcast_eq(&places)?.to_dtype(x.dtype())?;
    let score = |scores: &Tensor, index| scores.narrow(2, index, 1);
    let probabilities = |y| x.broadcast_sub(&score(y, 0)?)?.exp();
    let scores = |first, v, last| Tensor::cat(&[first, dot(v, &one_hot)?, mean(v)?, last], 2);
    Ok(match step {
        Step::Value => {
            let top = x.max_keepdim(2)?;
            let log_total = (x.broadcast_sub(&top)?.exp()?.sum_keepdim(2)?.log()? + top)?;
            scores(
                log_total,
                x,
                first_maxima(x, 2)?.broadcast_mul(&places.to_dtype(x.dtype())?)?.sum_keepdim(2)?,
            )?
        }
        Step::Tangent { y, t } => scores(dot(&probabilities(y)?, t)?, t, labels.zeros_like()?)?,
        Step::Pullback { y, c } => {
            let sum =
                (probabilities(y)?.broadcast_mul(&score(c, 0)?)? + one_hot.broadcast_mul(&score(c, 1)?)?)?;
            sum.broadcast_add(&(score(c, 2)? / x.dim(2)? as f64)?)?
        }
        Step::Curvature { y, t, c } => {
            let p = probabilities(y)?;
            (t.broadcast_sub(&dot(&p, t)?)? * p)?.broadcast_mul(&score(c, 0)?)?
        }
    })
}
