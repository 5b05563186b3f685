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

mod batch;

use batch::Batch;
use lip_autodiff::candle::{Module, Var};
use lip_autodiff::tensors;

use crate::jacobian::{MOST_JACOBIAN_ENTRIES, check_jacobian_size, largest_eigenvalue, one_hot};
use crate::{DType, Error, Examples, Loss, PerSample, Result, Tensor};

/// The most samples that go through together.
const BATCH: usize = 16;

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
