//! candle's pullback through one batch, and its check against finite differences.

use lip_autodiff::candle::{Module, Var};
use lip_autodiff::{random, tensors};
use rand::RngExt;

use crate::{DType, Error, Result, Tensor};

/// Random directions in each check.
const PROBES: usize = 3;
/// Each value moves by about these shares of the inputs' size, until one agrees. Large steps cross a ReLU's kinks,
/// and small ones drown in rounding.
const STEPS: [f64; 7] = [1e-4, 1e-3, 1e-5, 3e-4, 1e-2, 1e-7, 1e-1];
/// The mismatch allowed along the gradient, which shows a wrong scale, and along random directions, which show a
/// missing part. A part of that size changes a norm by only half of its square.
const TOLERANCES: [f64; 2] = [0.005, 0.05];

/// A forward pass that candle has recorded.
pub(super) struct Batch {
    pub inputs: Var,
    pub outputs: Tensor,
}

impl Batch {
    /// Jᵀc for each sample, as rows of float64.
    pub fn pullback(&self, cotangents: &[f64]) -> Result<Tensor> {
        let cotangents = tensors::from_host(cotangents, &self.outputs)?.reshape(self.outputs.shape())?;
        let gradients = (&self.outputs * cotangents)?.sum_all()?.backward().map_err(Error::NoGradient)?;
        let gradient = gradients
            .get(&self.inputs)
            .map_or_else(|| self.inputs.zeros_like(), |found| Ok(found.detach()))?;
        Ok(gradient.flatten_from(1)?.to_dtype(DType::F64)?)
    }

    /// Compares the gradient of a random mix of the outputs with central differences.
    pub fn check(&self, module: &(impl Module + ?Sized), first: usize) -> Result<()> {
        let mut stream = random::stream(0, "gradient check", first as u64);
        let x = self.inputs.as_detached_tensor().flatten_from(1)?.to_dtype(DType::F64)?;
        let mut draw = |like: &Tensor| {
            let values: Vec<f64> = (0..like.elem_count()).map(|_| stream.random_range(-1.0..1.0)).collect();
            Ok::<_, Error>(tensors::from_host(&values, &x)?.reshape(like.shape())?)
        };
        let mix = draw(&self.outputs)?;
        let gradient = self.pullback(&tensors::to_host(&mix)?)?;
        let norm = |values: &Tensor| Ok::<_, Error>(tensors::dot(values, values)?.sqrt());
        let size = Some(norm(&x)?).filter(|&size| size > 0.0).unwrap_or(1.0);

        // The mismatch along a direction, relative to the change that such a direction usually makes.
        let mismatch = |direction: &Tensor, step: f64| -> Result<f64> {
            let moved = |sign: f64| {
                let point =
                    (&x + (direction * (sign * step * size / norm(direction)?.max(f64::MIN_POSITIVE)))?)?;
                let point = point.to_dtype(self.inputs.dtype())?.reshape(self.inputs.shape())?;
                let outputs = module.forward(&point)?.detach().reshape(mix.shape())?.to_dtype(DType::F64)?;
                Ok::<_, Error>(((outputs * &mix)?.sum(1)?, point.flatten_from(1)?.to_dtype(DType::F64)?))
            };
            let ((ahead, to), (behind, from)) = (moved(1.0)?, moved(-1.0)?);
            let terms = ((to - from)? * &gradient)?;
            let (found, claimed) = ((ahead - behind)?, terms.sum(1)?);
            let (error, usual) =
                (norm(&(&found - &claimed)?)?, norm(&found)?.max(norm(&claimed)?).max(norm(&terms)?));
            Ok(if error == 0.0 { 0.0 } else { error / usual })
        };
        let mut probes = vec![(gradient.clone(), TOLERANCES[0])];
        for _ in 0..PROBES {
            probes.push((draw(&x)?, TOLERANCES[1]));
        }
        for (direction, tolerance) in probes {
            let mut least = f64::INFINITY;
            for step in STEPS {
                least = least.min(mismatch(&direction, step)?);
                if least <= tolerance {
                    break;
                }
            }
            if least > tolerance {
                let cause = match norm(&gradient)? {
                    0.0 => {
                        "no gradient reaches the input, as happens behind candle_nn's LayerNorm, RmsNorm and softmax_last_dim"
                    }
                    _ => {
                        "max_pool2d scales its gradient wrongly, and candle_nn's LayerNorm, RmsNorm and softmax_last_dim cut theirs"
                    }
                };
                return Err(Error::WrongGradient { mismatch: least, cause });
            }
        }
        Ok(())
    }
}
