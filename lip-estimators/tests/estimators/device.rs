//! A vector type of the user's own, on a device with little memory.

use std::assert_matches;
use std::rc::Rc;

use lip_estimators::*;

use crate::support::*;

/// The number of vectors that fit. Each vector holds a reference, which counts them.
type Memory = Rc<usize>;

#[derive(Debug)]
struct DeviceVector(Host, Memory);

fn allocate(entries: Host, memory: &Memory) -> Result<DeviceVector, BoxError> {
    if Rc::strong_count(memory) > **memory {
        return Err("out of memory".into());
    }
    Ok(DeviceVector(entries, memory.clone()))
}

impl Vector for DeviceVector {
    type Device = Memory;

    fn epsilon(_: &Memory) -> f64 {
        f64::EPSILON
    }

    fn from_host(values: &[f64], memory: &Memory) -> Result<Self, BoxError> {
        allocate(Host::from_column_slice(values), memory)
    }

    fn to_host(&self) -> Result<Vec<f64>, BoxError> {
        self.0.to_host()
    }

    fn dimension(&self) -> usize {
        self.0.len()
    }

    fn dot(&self, other: &Self) -> Result<f64, BoxError> {
        Ok(self.0.dot(&other.0))
    }

    fn scaled(&self, factor: f64) -> Result<Self, BoxError> {
        allocate(&self.0 * factor, &self.1)
    }

    fn add_scaled(&mut self, factor: f64, other: &Self) -> Result<(), BoxError> {
        self.0.add_scaled(factor, &other.0)
    }
}

/// diag(1, …, 2000) on a device with room for `vectors`, the copies of its space included.
fn operator(vectors: usize) -> impl SymmetricOperator<Vector = DeviceVector> {
    let entries = Host::from_fn(2000, |i, _| (i + 1) as f64);
    from_fn(Space::new(2000, Rc::new(vectors)), move |block: &[DeviceVector]| {
        block.iter().map(|vector| allocate(vector.0.component_mul(&entries), &vector.1)).collect()
    })
}

#[test]
fn memory_stays_within_the_stated_bounds() {
    let options = IterationOptions { basis_size: Some(20), ..IterationOptions::with_tolerance(1e-6) };
    let ends = spectrum_ends(operator(30 + 6), &options).unwrap();
    assert!(ends.stop.is_converged() && ends.products > 200);
    assert_all_close(&[ends.smallest.value, ends.largest.value], &[1.0, 2000.0], 2e-3);

    let options = SamplingOptions { max_rank: 10, block_size: 1, ..SamplingOptions::fixed(300) };
    let trace = xtrace(operator(20 + 8), &options).unwrap();
    assert_close(trace.value, 2001.0 * 1000.0, 4.0 * trace.std_error);

    let options = DensityOptions { basis_size: 2, ..DensityOptions::default() };
    let density = spectral_density(operator(2 + 8), &options).unwrap();
    assert_close(density.pooled().integrate(|node| node), 1000.5, 1e-9);
}

#[test]
fn a_failure_of_the_device_is_an_error() {
    let result = spectrum_ends(operator(12), &IterationOptions::default());
    assert_matches!(result, Err(Error::Vector(source)) if source.to_string() == "out of memory");
}
