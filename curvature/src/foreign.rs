//! Any candle `Module` or closure, through candle's own autograd.
//!
//! That autograd silently cuts or mis-scales some gradients, so every batch is first checked against finite
//! differences, and a mismatch is an error. A [`Network`](crate::Network) is exact, far faster, and has curvature too.
//!
//! ```
//! use lip_curvature::{Device, Error, Tensor, foreign};
//!
//! let inputs = Tensor::randn(0f32, 1., (5, 1, 2, 2), &Device::Cpu)?;
//! let doubled = |x: &Tensor| x.flatten_from(1)? * 2.0;
//! assert!((foreign::lipschitz(&doubled, &inputs)?.max() - 2.0).abs() < 1e-6);
//!
//! let pooled = |x: &Tensor| x.max_pool2d(2);
//! assert!(matches!(foreign::lipschitz(&pooled, &inputs), Err(Error::WrongGradient { .. })));
//! # Ok::<(), Error>(())
//! ```

use lip_autodiff::candle::{Module, Var};
use lip_autodiff::{random, tensors};
use rand::Rng;

use crate::lipschitz::{MOST_JACOBIAN_ENTRIES, check_jacobian_size, largest_eigenvalue, one_hot};
use crate::{DType, Error, Examples, Loss, PerSample, Result, Tensor};

/// The most samples that go through together.
const BATCH: usize = 16;
/// Random directions in each check.
const PROBES: usize = 3;
/// Each value moves by about these shares of the inputs' size, until one agrees. Large steps cross a ReLU's kinks,
/// and small ones drown in rounding.
const STEPS: [f64; 7] = [1e-4, 1e-3, 1e-5, 3e-4, 1e-2, 1e-7, 1e-1];
/// The mismatch allowed along the gradient, which shows a wrong scale, and along random directions, which show a
/// missing part. A part of that size changes a norm by only half of its square.
const TOLERANCES: [f64; 2] = [0.005, 0.05];

/// ‖∂f/∂x‖₂ at each input, from one backward pass for each output. The module must treat samples separately.
pub fn lipschitz(module: &(impl Module + ?Sized), inputs: &Tensor) -> Result<PerSample> {
    let entries = inputs
        .narrow(0, 0, 1)
        .and_then(|one| Ok(one.elem_count().saturating_mul(module.forward(&one)?.elem_count())))?;
    check_jacobian_size(entries)?;
    let size = (MOST_JACOBIAN_ENTRIES / 8 / entries.max(1)).clamp(1, BATCH);
    let norms = each_batch(module, inputs, size, |batch, _| {
        let (rows, classes) = batch.outputs.dims2()?;
        let row =
            |class| batch.pullback(&(0..rows).flat_map(|_| one_hot(class, classes)).collect::<Vec<_>>());
        let jacobians =
            Tensor::stack(&(0..classes).map(row).collect::<Result<Vec<_>>>()?, 1)?.contiguous()?;
        let grams = tensors::to_host(&jacobians.matmul(&jacobians.t()?)?)?;
        Ok(grams.chunks(classes * classes).map(|gram| largest_eigenvalue(gram, classes).sqrt()).collect())
    })?;
    PerSample::new("the Jacobian", norms)
}

/// ‖∂ℓₙ/∂x‖₂ at each example.
pub fn loss_jacobian(module: &(impl Module + ?Sized), examples: &Examples, loss: Loss) -> Result<PerSample> {
    let norms = each_batch(module, examples.inputs(), BATCH, |batch, first| {
        let classes = batch.outputs.dim(1)?;
        examples.check_loss(loss, classes)?;
        let logits = tensors::to_host(&batch.outputs)?;
        let rows = logits.chunks(classes).zip(first..examples.count());
        let gradients = batch.pullback(
            &rows
                .flat_map(|(logits, sample)| loss.gradient(logits, examples.target(sample)))
                .collect::<Vec<_>>(),
        )?;
        Ok(tensors::to_host(&gradients.sqr()?.sum(1)?.sqrt()?)?)
    })?;
    PerSample::new("the loss's Jacobian", norms)
}

/// Joins what `measure` makes of each checked batch and the index of its first sample.
fn each_batch(
    module: &(impl Module + ?Sized),
    inputs: &Tensor,
    size: usize,
    measure: impl Fn(&Batch, usize) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    if !matches!(inputs.dtype(), DType::F32 | DType::F64) {
        return Err(lip_autodiff::Error::DType(inputs.dtype()).into());
    }
    Examples::check_inputs(&inputs.flatten_from(1)?)?;
    let (count, mut found) = (inputs.dim(0)?, Vec::new());
    for first in (0..count).step_by(size) {
        let inputs = Var::from_tensor(&inputs.narrow(0, first, size.min(count - first))?.detach())?;
        let outputs = module.forward(&inputs)?.reshape((inputs.dim(0)?, ()))?;
        if let Some(at) = tensors::first_non_finite(&outputs.detach())? {
            return Err(Error::NonFiniteSample {
                quantity: "the output",
                sample: first + at / outputs.dim(1)?,
            });
        }
        let batch = Batch { inputs, outputs };
        batch.check(module, first)?;
        found.extend(measure(&batch, first)?);
    }
    Ok(found)
}

/// A forward pass that candle has recorded.
struct Batch {
    inputs: Var,
    outputs: Tensor,
}

impl Batch {
    /// Jᵀc for each sample, as rows of float64.
    fn pullback(&self, cotangents: &[f64]) -> Result<Tensor> {
        let cotangents = tensors::from_host(cotangents, &self.outputs)?.reshape(self.outputs.shape())?;
        let gradients = (&self.outputs * cotangents)?.sum_all()?.backward().map_err(Error::NoGradient)?;
        let gradient = gradients
            .get(&self.inputs)
            .map_or_else(|| self.inputs.zeros_like(), |found| Ok(found.detach()))?;
        Ok(gradient.flatten_from(1)?.to_dtype(DType::F64)?)
    }

    /// Compares the gradient of a random mix of the outputs with central differences.
    fn check(&self, module: &(impl Module + ?Sized), first: usize) -> Result<()> {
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
        let random = (0..PROBES).map(|_| Ok((draw(&x)?, TOLERANCES[1])));
        for probe in
            [Ok((gradient.clone(), TOLERANCES[0]))].into_iter().chain(random.collect::<Vec<Result<_>>>())
        {
            let ((direction, tolerance), mut least) = (probe?, f64::INFINITY);
            for step in STEPS {
                least = if least <= tolerance { break } else { least.min(mismatch(&direction, step)?) };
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
