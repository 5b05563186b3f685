//! The losses of one sample and their derivatives in the logits.
//!
//! These run in float64 on the host. An interpolating network has 1 − p far below float32's epsilon,
//! and its gradient and curvature are made of exactly that remainder.

use serde::{Deserialize, Serialize};

use crate::Error;

/// The loss ℓ(f, y) of logits f and label y.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// −ln softmax(f)ᵧ.
    #[default]
    CrossEntropy,
    /// ½‖f − onehot(y)‖², summed over the outputs.
    Squared,
}

impl Loss {
    /// ℓ(f, y). NaN if there is no such class.
    pub fn value(self, logits: &[f64], label: u32) -> f64 {
        let Some(at_label) = logits.get(label as usize) else { return f64::NAN };
        match self {
            Self::CrossEntropy => {
                let top = arg_max(logits);
                let rest: f64 = others(logits, top).map(|logit| (logit - logits[top]).exp()).sum();
                logits[top] - at_label + rest.ln_1p()
            }
            Self::Squared => {
                self.gradient(logits, label).iter().map(|residual| residual * residual / 2.0).sum()
            }
        }
    }

    /// ∂ℓ/∂f.
    pub fn gradient(self, logits: &[f64], label: u32) -> Vec<f64> {
        let minus_one_hot = |mut values: Vec<f64>| {
            if let Some(value) = values.get_mut(label as usize) {
                *value -= 1.0;
            }
            values
        };
        match self {
            Self::CrossEntropy => balanced(minus_one_hot(softmax(logits)), logits),
            Self::Squared => minus_one_hot(logits.to_vec()),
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
