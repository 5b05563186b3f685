//! The few operations on whole tensors that candle lacks.

use candle_core::{CpuStorage, InplaceOp3, Layout, Storage};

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
        return Ok((a.to_dtype(DType::F64)? * b.to_dtype(DType::F64)?)?.sum_all()?.to_scalar()?);
    }
    let sum = |a: &[f32], b: &[f32]| {
        // Independent partial sums let the loop vectorise.
        let mut sums = [0.0; 16];
        for (a, b) in a.chunks(16).zip(b.chunks(16)) {
            sums.iter_mut()
                .zip(a.iter().zip(b))
                .for_each(|(sum, (&a, &b))| *sum += f64::from(a) * f64::from(b));
        }
        sums.iter().sum()
    };
    with_f32(a, |a| with_f32(b, |b| sum(a, b)))?
}

/// The row-major index of the first NaN or infinity.
pub fn first_non_finite(tensor: &Tensor) -> Result<Option<usize>> {
    // Whole chunks are tested without branches, which vectorises.
    const CHUNK: usize = 4096;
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
    let (a, b) = (keep as f32, scale as f32);
    update(y, [x, x], move |y, x, _| a * y + b * x, |y| (y * keep)? + (x * scale)?)
}

/// y ← keep·y + scale·x², in place as [`scale_and_add`] is.
#[doc(hidden)]
pub fn scale_and_add_square(y: &mut Tensor, keep: f64, scale: f64, x: &Tensor) -> Result<()> {
    let (a, b) = (keep as f32, scale as f32);
    update(y, [x, x], move |y, x, _| a * y + b * x * x, |y| (y * keep)? + (x.sqr()? * scale)?)
}

/// y ← y + scale·x / (√squares + ε), in place as [`scale_and_add`] is.
#[doc(hidden)]
pub fn add_normalised(y: &mut Tensor, scale: f64, [x, squares]: [&Tensor; 2], epsilon: f64) -> Result<()> {
    let (a, b) = (scale as f32, epsilon as f32);
    let whole = |y: &Tensor| y + ((x * scale)? / (squares.sqrt()? + epsilon)?)?;
    update(y, [x, squares], move |y, x, square| y + a * x / (square.sqrt() + b), whole)
}

/// Applies `each` in place to float32 on the CPU, or else replaces y by what `whole` makes of it.
fn update(
    y: &mut Tensor,
    operands: [&Tensor; 2],
    each: impl Fn(f32, f32, f32) -> f32,
    whole: impl FnOnce(&Tensor) -> candle_core::Result<Tensor>,
) -> Result<()> {
    operands.iter().try_for_each(|x| Error::check_dimensions("the addend", y.dims(), x.dims()))?;
    if is_plain_f32(y) && operands.iter().all(|x| is_plain_f32(x) && !share_storage(y, x)) {
        y.inplace_op3(operands[0], operands[1], &Update(each))?;
    } else {
        *y = whole(y)?;
    }
    Ok(())
}

pub(crate) fn is_host_f32(tensor: &Tensor) -> bool {
    tensor.dtype() == DType::F32 && tensor.device().is_cpu()
}

fn is_plain_f32(tensor: &Tensor) -> bool {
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

fn share_storage(a: &Tensor, b: &Tensor) -> bool {
    let address = |tensor: &Tensor| std::ptr::from_ref::<Storage>(&tensor.storage_and_layout().0);
    address(a) == address(b)
}

struct Update<F>(F);

impl<F: Fn(f32, f32, f32) -> f32> InplaceOp3 for Update<F> {
    fn name(&self) -> &'static str {
        "update"
    }

    fn cpu_fwd(
        &self,
        y: &mut CpuStorage,
        y_at: &Layout,
        a: &CpuStorage,
        a_at: &Layout,
        b: &CpuStorage,
        b_at: &Layout,
    ) -> candle_core::Result<()> {
        let (CpuStorage::F32(y), CpuStorage::F32(a), CpuStorage::F32(b)) = (y, a, b) else {
            candle_core::bail!("an update in place needs f32")
        };
        let y = &mut y[y_at.start_offset()..][..y_at.shape().elem_count()];
        let (a, b) = (&a[a_at.start_offset()..], &b[b_at.start_offset()..]);
        pulp::Arch::new().dispatch(
            #[inline(always)]
            move || {
                for ((y, &a), &b) in y.iter_mut().zip(a).zip(b) {
                    let value = self.0(*y, a, b);
                    *y = if value.abs() < f32::MIN_POSITIVE { 0.0 } else { value };
                }
            },
        );
        Ok(())
    }
}
