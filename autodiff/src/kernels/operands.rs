//! What the kernels are told about their work.

use super::Kernels;
use crate::{Masks, Shape};

/// Where a kernel's result r goes: to ← gate(r), or gate(to + r) with `add`.
pub(crate) struct Sink<'a, B> {
    pub to: &'a mut B,
    pub add: bool,
    pub gate: Gate<&'a B>,
}

#[derive(Clone, Copy)]
pub(crate) enum Gate<R> {
    Open,
    /// max(r, 0). NaN stays NaN, so that divergence shows.
    Relu,
    /// The ReLU's derivative: zero wherever this activation is.
    Where(R),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Convolution {
    /// W ⋆ x + b.
    Affine(Masks),
    /// W ⋆ x.
    Linear,
    /// The adjoint of `Linear`.
    Transposed,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    Forward,
    /// The adjoint.
    Back,
}

/// A layer y = γ·x̂ + β, whose input is first mapped to x̂ = s·x + m if s and m are `frozen`.
pub(crate) struct Scaling<'a, K: Kernels> {
    pub plan: &'a K::Affine,
    pub frozen: Option<&'a K::Weights>,
    /// False leaves out β and m.
    pub is_value: bool,
}

/// The network's input, in which some kernels find token numbers.
pub(crate) struct Tokens<'a, B> {
    pub buffer: &'a B,
    pub shape: Shape,
}

/// to[p + by] = factor·from[p], and zero where there is no such p.
#[derive(Clone, Copy)]
pub(crate) struct Shift {
    pub by: isize,
    pub factor: f64,
    pub from: Shape,
    pub to: Shape,
}

impl Shift {
    /// The pixels of `to` that come from somewhere.
    pub fn targets(self) -> std::ops::Range<usize> {
        let within = |pixel: usize| pixel.saturating_add_signed(self.by).min(self.to.pixels());
        within(0)..within(self.from.pixels())
    }
}

/// The sizes in the form Σ P[i][h, j]·A[i][h, e]·B[j][h, e] over queries i, keys j, heads h and channels e.
#[derive(Clone, Copy)]
pub(crate) struct Heads {
    pub count: usize,
    pub width: usize,
    pub queries: usize,
    pub keys: usize,
}

/// That form's P, A and B.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Side {
    Pairs,
    Queries,
    Keys,
}

impl Heads {
    pub fn shape(self, side: Side) -> Shape {
        match side {
            Side::Pairs => Shape::new(self.count * self.keys, 1, self.queries),
            Side::Queries => Shape::new(self.count * self.width, 1, self.queries),
            Side::Keys => Shape::new(self.count * self.width, 1, self.keys),
        }
    }
}

/// What is asked of a smooth function y(x) with Jacobian J. ⟨·⟩ is a mean over the channels, and Σ a sum.
///
/// | Function | J·v | Curvature, with ẏ = J·t |
/// |---|---|---|
/// | activation f | f′(x)·v | f″(x)·t·c |
/// | normalise | (v − ⟨v⟩ − y⟨yv⟩)/σ | −(ẏ⟨yc⟩ + y⟨ẏc⟩ + Jc⟨yt⟩)/σ |
/// | softmax of s·x | s·y(v − Σyv) | s·(ẏ(c − Σyc) − yΣẏc) |
/// | token scores, p = exp(x − y₀) | [Σpv, v at the label, ⟨v⟩, 0] | c₀·p(t − Σpt) |
///
/// All but the last Jacobian are symmetric.
#[derive(Clone, Copy)]
pub(crate) enum Step<B> {
    Value,
    /// J·t.
    Tangent {
        y: B,
        t: B,
    },
    /// Jᵀ·c.
    Pullback {
        y: B,
        c: B,
    },
    /// The change of Jᵀ·c as x moves along t.
    Curvature {
        y: B,
        t: B,
        c: B,
    },
}

impl<B> Step<B> {
    pub fn map<T>(self, map: impl Fn(B) -> T) -> Step<T> {
        let Ok(step) = self.try_map(|operand| Ok::<_, std::convert::Infallible>(map(operand)));
        step
    }

    pub fn try_map<T, E>(self, map: impl Fn(B) -> Result<T, E>) -> Result<Step<T>, E> {
        Ok(match self {
            Self::Value => Step::Value,
            Self::Tangent { y, t } => Step::Tangent { y: map(y)?, t: map(t)? },
            Self::Pullback { y, c } => Step::Pullback { y: map(y)?, c: map(c)? },
            Self::Curvature { y, t, c } => Step::Curvature { y: map(y)?, t: map(t)?, c: map(c)? },
        })
    }
}
