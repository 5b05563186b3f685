//! An operator type of your own: the second difference on a line, beside its known eigenvalues.

use lip_estimators::nalgebra::DVector;
use lip_estimators::{
    BoxError, IterationOptions, SamplingOptions, Shifted, Space, SymmetricOperator, Which,
    conjugate_gradients, hutchinson, lanczos,
};

/// The tridiagonal matrix (−1, 2, −1) of this order. It is never stored.
struct Laplacian(usize);

impl SymmetricOperator for Laplacian {
    type Vector = DVector<f64>;

    fn space(&self) -> Space<DVector<f64>> {
        Space::host(self.0)
    }

    fn apply(&mut self, block: &[DVector<f64>]) -> Result<Vec<DVector<f64>>, BoxError> {
        let product = |v: &DVector<f64>| {
            let at = |index: usize| v.get(index).copied().unwrap_or(0.0);
            DVector::from_fn(self.0, |i, _| 2.0 * v[i] - at(i.wrapping_sub(1)) - at(i + 1))
        };
        Ok(block.iter().map(product).collect())
    }
}

fn main() -> Result<(), lip_estimators::Error> {
    const ORDER: usize = 50;
    let options = IterationOptions::with_tolerance(1e-6);
    let found = lanczos(Laplacian(ORDER), Which::Largest(3), &options)?;
    for (rank, pair) in found.pairs.iter().enumerate() {
        let exact = 2.0 + 2.0 * (std::f64::consts::PI * (rank + 1) as f64 / (ORDER + 1) as f64).cos();
        println!("eigenvalue {:.6} ± {:.0e}, exactly {exact:.6}", pair.value, pair.residual);
    }

    let trace = hutchinson(Laplacian(100_000), &SamplingOptions::with_relative_error(1e-3))?;
    println!(
        "trace {:.0} ± {:.0} from {} products, exactly 200000",
        trace.value, trace.std_error, trace.products
    );

    let ones = DVector::repeat(100_000, 1.0);
    let solution = conjugate_gradients(Shifted(Laplacian(100_000), 0.5), &ones, &options)?;
    println!("(A + I/2)⁻¹·1 is {:.5} far from the ends, exactly 2", solution.vector[50_000]);
    Ok(())
}
