//! What optimisers do to each value of a long vector.

use candle_core::{CpuStorage, InplaceOp3, Layout, Storage};

use crate::engine::schedule::share;
use crate::tensors::is_plain_f32;
use crate::{Error, Result, Tensor};

/// The values that are worth waking a thread for.
const SHARE: usize = 1 << 17;

/// Each method works in place as [`scale_and_add`](crate::tensors::scale_and_add) does.
#[derive(Clone, Copy, Debug)]
pub struct Updates {
    /// The most threads. Results do not depend on it.
    pub threads: usize,
}

impl Updates {
    /// y ← keep·y + scale·x.
    pub fn scale_and_add(self, y: &mut Tensor, keep: f64, scale: f64, x: &Tensor) -> Result<()> {
        let (a, b) = (keep as f32, scale as f32);
        self.apply(y, [x, x], move |y, x, _| a * y + b * x, |y| (y * keep)? + (x * scale)?)
    }

    /// y ← keep·y + scale·x².
    pub fn scale_and_add_square(self, y: &mut Tensor, keep: f64, scale: f64, x: &Tensor) -> Result<()> {
        let (a, b) = (keep as f32, scale as f32);
        self.apply(y, [x, x], move |y, x, _| a * y + b * x * x, |y| (y * keep)? + (x.sqr()? * scale)?)
    }

    /// y ← start + scale·x.
    pub fn set_moved(self, y: &mut Tensor, start: &Tensor, scale: f64, x: &Tensor) -> Result<()> {
        let a = scale as f32;
        self.apply(y, [start, x], move |_, start, x| start + a * x, |_| start + (x * scale)?)
    }

    /// y ← scale·x / (√squares + ε).
    pub fn set_normalised(
        self,
        y: &mut Tensor,
        scale: f64,
        [x, squares]: [&Tensor; 2],
        epsilon: f64,
    ) -> Result<()> {
        let (a, b) = (scale as f32, epsilon as f32);
        let whole = |_: &Tensor| (x * scale)? / (squares.sqrt()? + epsilon)?;
        self.apply(y, [x, squares], move |_, x, square| a * x / (square.sqrt() + b), whole)
    }

    /// Applies `each` in place to float32 on the CPU, or else replaces y by what `whole` makes of it.
    fn apply(
        self,
        y: &mut Tensor,
        operands: [&Tensor; 2],
        each: impl Fn(f32, f32, f32) -> f32 + Copy + Sync,
        whole: impl FnOnce(&Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<()> {
        operands.iter().try_for_each(|x| Error::check_dimensions("the addend", y.dims(), x.dims()))?;
        if is_plain_f32(y) && operands.iter().all(|x| is_plain_f32(x) && !share_storage(y, x)) {
            y.inplace_op3(operands[0], operands[1], &Update { each, threads: self.threads.max(1) })?;
        } else {
            *y = whole(y)?;
        }
        Ok(())
    }
}

fn share_storage(a: &Tensor, b: &Tensor) -> bool {
    let address = |tensor: &Tensor| std::ptr::from_ref::<Storage>(&tensor.storage_and_layout().0);
    address(a) == address(b)
}

struct Update<F> {
    each: F,
    threads: usize,
}

impl<F: Fn(f32, f32, f32) -> f32 + Copy + Sync> InplaceOp3 for Update<F> {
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
        share(&mut vec![(); self.threads], y.chunks_mut(SHARE), |(), index, y| {
            let (a, b, each) = (&a[index * SHARE..], &b[index * SHARE..], self.each);
            pulp::Arch::new().dispatch(
                #[inline(always)]
                move || {
                    for ((y, &a), &b) in y.iter_mut().zip(a).zip(b) {
                        let value = each(*y, a, b);
                        *y = if value.abs() < f32::MIN_POSITIVE { 0.0 } else { value };
                    }
                },
            );
        });
        Ok(())
    }
}
