//! The losses of one sample and their derivatives in the logits.
//!
//! These run in float64 on the host. An interpolating network has 1 − p far below float32's epsilon,
//! and its gradient and curvature are made of exactly that remainder.

use serde::{Deserialize, Serialize};

use crate::Error;

/// The loss ℓ(f, y) of logits f and a [`Target`] y.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// −ln softmax(f)ᵧ.
    #[default]
    CrossEntropy,
    /// ½‖f − y‖², summed over the outputs. A label stands for its one-hot vector.
    Squared,
}

/// What one sample's outputs should be. A label converts into it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target<'a> {
    /// A class label. The squared loss takes its one-hot vector.
    Class(u32),
    /// A real number for each output. Only the squared loss is defined on these.
    Values(&'a [f64]),
}

impl From<u32> for Target<'_> {
    fn from(label: u32) -> Self {
        Self::Class(label)
    }
}

impl Target<'_> {
    /// 1 for a wrong prediction and 0 for a right one. Real targets have no such error.
    pub fn error(self, logits: &[f64]) -> Option<f64> {
        match self {
            Self::Class(label) => Some(f64::from(!predicts(logits, label))),
            Self::Values(_) => None,
        }
    }

    /// values − y.
    fn subtract_from(self, mut values: Vec<f64>) -> Vec<f64> {
        match self {
            Self::Class(label) => values.get_mut(label as usize).into_iter().for_each(|value| *value -= 1.0),
            Self::Values(targets) => values.iter_mut().zip(targets).for_each(|(value, y)| *value -= y),
        }
        values
    }
}

impl Loss {
    /// ℓ(f, y). NaN if the target does not fit the logits or this loss.
    pub fn value<'a>(self, logits: &[f64], target: impl Into<Target<'a>>) -> f64 {
        match (self, target.into()) {
            (Self::CrossEntropy, target @ Target::Class(label)) if self.fits(logits, target) => {
                let top = arg_max(logits);
                let rest: f64 = others(logits, top).map(|logit| (logit - logits[top]).exp()).sum();
                logits[top] - logits[label as usize] + rest.ln_1p()
            }
            (Self::Squared, target) if self.fits(logits, target) => {
                self.gradient(logits, target).iter().map(|residual| residual * residual / 2.0).sum()
            }
            _ => f64::NAN,
        }
    }

    /// ∂ℓ/∂f. NaN where the value is.
    pub fn gradient<'a>(self, logits: &[f64], target: impl Into<Target<'a>>) -> Vec<f64> {
        let target = target.into();
        match self {
            _ if !self.fits(logits, target) => vec![f64::NAN; logits.len()],
            Self::CrossEntropy => balanced(target.subtract_from(softmax(logits)), logits),
            Self::Squared => target.subtract_from(logits.to_vec()),
        }
    }

    fn fits(self, logits: &[f64], target: Target<'_>) -> bool {
        match target {
            Target::Class(label) => (label as usize) < logits.len(),
            Target::Values(values) => self == Self::Squared && values.len() == logits.len(),
        }
    }

    /// (∂²ℓ/∂f²)·t: for cross-entropy, (diag p − ppᵀ)·t.
    pub fn curvature(self, logits: &[f64], tangent: &[f64]) -> Vec<f64> {
        self.centred(logits, tangent, |probability| probability)
    }

    /// S·z for the factor with SSᵀ = ∂²ℓ/∂f²: for cross-entropy, S = diag √p − p√pᵀ.
    pub fn curvature_factor(self, logits: &[f64], probe: &[f64]) -> Vec<f64> {
        self.centred(logits, probe, f64::sqrt)
    }

    /// w − p·Σw for w = weight(p) ⊙ vector.
    fn centred(self, logits: &[f64], vector: &[f64], weight: fn(f64) -> f64) -> Vec<f64> {
        if self == Self::Squared {
            return vector.to_vec();
        }
        let probabilities = softmax(logits);
        let mut weighted: Vec<f64> = probabilities.iter().zip(vector).map(|(&p, v)| weight(p) * v).collect();
        let total: f64 = weighted.iter().sum();
        weighted.iter_mut().zip(&probabilities).for_each(|(w, p)| *w -= p * total);
        balanced(weighted, logits)
    }
}

impl std::str::FromStr for Loss {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "cross-entropy" => Ok(Self::CrossEntropy),
            "squared" => Ok(Self::Squared),
            _ => Err(Error::UnknownLoss(name.into())),
        }
    }
}

/// The class probabilities.
pub fn softmax(logits: &[f64]) -> Vec<f64> {
    let top = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut probabilities: Vec<f64> = logits.iter().map(|logit| (logit - top).exp()).collect();
    let total: f64 = probabilities.iter().sum();
    probabilities.iter_mut().for_each(|p| *p /= total);
    probabilities
}

/// Whether `label` has the largest logit. The first of equal logits wins.
pub fn predicts(logits: &[f64], label: u32) -> bool {
    arg_max(logits) == label as usize
}

fn arg_max(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

fn others(values: &[f64], skipped: usize) -> impl Iterator<Item = f64> {
    values.iter().enumerate().filter(move |&(index, _)| index != skipped).map(|(_, &value)| value)
}

/// Cross-entropy's derivatives sum to zero, which gives the likeliest class's entry without cancellation.
fn balanced(mut values: Vec<f64>, logits: &[f64]) -> Vec<f64> {
    let top = arg_max(logits);
    if top < values.len() {
        values[top] = -others(&values, top).sum::<f64>();
    }
    values
}
