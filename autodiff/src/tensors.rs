//! The few operations on whole tensors that candle lacks.

use std::cell::Cell;

use candle_core::{CpuStorage, InplaceOp1, Layout, Storage};

#[doc(hidden)]
pub use crate::updates::Updates;
use crate::{DType, Device, Error, Result, Tensor};

/// The values as float64 on the host, in row-major order.
pub fn to_host(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(tensor.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?)
}

/// A vector of `values` with the number type and device of `model`.
pub fn from_host(values: &[f64], model: &Tensor) -> Result<Tensor> {
    like(&Tensor::from_slice(values, values.len(), &Device::Cpu)?, model)
}

/// `tensor`, contiguous and with the number type and device of `model`. Copies only if it must.
pub fn like(tensor: &Tensor, model: &Tensor) -> Result<Tensor> {
    convert(tensor, model.dtype(), model.device())
}

/// `tensor`, contiguous and with this number type and device. Copies only if it must.
pub fn convert(tensor: &Tensor, dtype: DType, device: &Device) -> Result<Tensor> {
    Ok(tensor.detach().to_dtype(dtype)?.to_device(device)?.contiguous()?)
}

/// Σ aᵢ·bᵢ, summed in float64.
pub fn dot(a: &Tensor, b: &Tensor) -> Result<f64> {
    Error::check_dimensions("the second factor", a.dims(), b.dims())?;
    if !(is_plain_f32(a) && is_plain_f32(b)) {
        return sum(&(a.to_dtype(DType::F64)? * b.to_dtype(DType::F64)?)?);
    }
    with_f32(a, |a| {
        with_f32(b, |b| {
            pulp::Arch::new().dispatch(
                #[inline(always)]
                || dot_f32(a, b),
            )
        })
    })?
}

/// In two rounds, since on a GPU candle gives each sum only one block of threads.
fn sum(tensor: &Tensor) -> Result<f64> {
    const ROW: usize = 4096;
    let (values, rows) = (tensor.flatten_all()?, tensor.elem_count() / ROW);
    if rows < 2 {
        return Ok(to_host(&values)?.iter().sum());
    }
    let sums = values.narrow(0, 0, rows * ROW)?.reshape((rows, ROW))?.sum(1)?;
    let rest = values.narrow(0, rows * ROW, values.elem_count() % ROW)?;
    Ok(to_host(&Tensor::cat(&[sums, rest], 0)?)?.iter().sum())
}

#[inline(always)]
fn dot_f32(a: &[f32], b: &[f32]) -> f64 {
    // Independent partial sums let the loop vectorise.
    let mut sums = [0.0; 16];
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut add = |a: &[f32], b: &[f32]| {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (&a, &b))| *sum += f64::from(a) * f64::from(b));
    };
    for (a, b) in a.iter().zip(b) {
        add(a, b);
    }
    add(a_rest, b_rest);
    sums.iter().sum()
}

/// The row-major index of the first NaN or infinity.
pub fn first_non_finite(tensor: &Tensor) -> Result<Option<usize>> {
    // Whole chunks are tested without branches, which vectorises.
    const CHUNK: usize = 4096;
    // A finite sum rules them out, and spares a GPU the transfer.
    if tensor.device().is_cuda() && sum(tensor)?.is_finite() {
        return Ok(None);
    }
    if !is_host_f32(tensor) {
        return Ok(to_host(tensor)?.iter().position(|value| !value.is_finite()));
    }
    with_f32(&tensor.contiguous()?, |values| {
        let chunk =
            values.chunks(CHUNK).position(|chunk| chunk.iter().fold(false, |bad, v| bad | !v.is_finite()))?;
        Some(chunk * CHUNK + values[chunk * CHUNK..].iter().position(|value| !value.is_finite())?)
    })
}

/// y ← keep·y + scale·x, in place where it can be: clones of `y` may change with it.
///
/// Float32 results too small to be normal numbers become zero, since they slow many processors down.
pub fn scale_and_add(y: &mut Tensor, keep: f64, scale: f64, x: &Tensor) -> Result<()> {
    Updates { threads: 1 }.scale_and_add(y, keep, scale, x)
}

pub(crate) fn is_host_f32(tensor: &Tensor) -> bool {
    tensor.dtype() == DType::F32 && tensor.device().is_cpu()
}

pub(crate) fn is_plain_f32(tensor: &Tensor) -> bool {
    is_host_f32(tensor) && tensor.is_contiguous()
}

/// Lends the values of a contiguous float32 tensor on the CPU.
pub(crate) fn with_f32<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let (storage, layout) = tensor.storage_and_layout();
    match (&*storage, layout.contiguous_offsets()) {
        (Storage::Cpu(CpuStorage::F32(values)), Some((start, end))) => Ok(read(&values[start..end])),
        _ => Err(Error::NotTunable),
    }
}

/// The same, to change them in place.
pub(crate) fn with_f32_mut(tensor: &Tensor, write: impl FnOnce(&mut [f32])) -> Result<()> {
    struct Write<F>(Cell<Option<F>>);

    impl<F: FnOnce(&mut [f32])> InplaceOp1 for Write<F> {
        fn name(&self) -> &'static str {
            "write"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> candle_core::Result<()> {
            let (CpuStorage::F32(values), Some((start, end)), Some(write)) =
                (storage, layout.contiguous_offsets(), self.0.take())
            else {
                candle_core::bail!("writing in place needs contiguous f32")
            };
            write(&mut values[start..end]);
            Ok(())
        }
    }

    Ok(tensor.inplace_op1(&Write(Cell::new(Some(write))))?)
}
