//! cuDNN's convolution in its three directions.
//!
//! This uses cudarc's thin bindings. Its safe ones take no raw addresses, are tied to one stream and one
//! thread, and offer only cuDNN's first choice of algorithm, which may be Winograd's or not repeatable.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr::null_mut;

use candle_core::cuda::cudarc::cudnn::result::{self, CudnnError};
use candle_core::cuda::cudarc::cudnn::sys::{
    self, cudnnConvolutionBwdDataAlgo_t as InputAlgorithm,
    cudnnConvolutionBwdFilterAlgo_t as WeightsAlgorithm, cudnnConvolutionFwdAlgo_t as OutputAlgorithm,
};
use candle_core::cuda::cudarc::driver::CudaStream;

use super::super::algorithm;
use super::super::driver::{Operands, Problem, Rounding, Unknown};
use super::failed;
use crate::{Error, Geometry, Result, Shape};

const WHAT: &str = "cuDNN";
/// The longest ranking that is asked for. cuDNN lists some algorithms once for each kind of arithmetic.
const RANKED: usize = 16;

/// A handle, with the plans that it has made.
pub(super) struct Cudnn {
    handle: sys::cudnnHandle_t,
    plans: HashMap<Problem, Plan>,
}

// SAFETY: any thread may use a handle and its descriptors, one at a time, and every use takes `&mut self`.
unsafe impl Send for Cudnn {}

struct Plan {
    descriptors: Descriptors,
    /// One that `algorithm::choose` gave for the problem.
    algorithm: i32,
    workspace_bytes: usize,
}

impl Cudnn {
    /// A handle for the stream's GPU.
    pub fn new(stream: &CudaStream) -> Result<Self> {
        stream.context().bind_to_thread().map_err(failed(WHAT))?;
        Ok(Self { handle: result::create_handle().map_err(failed(WHAT))?, plans: HashMap::new() })
    }

    pub fn workspace_bytes(&mut self, stream: &CudaStream, problem: &Problem) -> Result<usize> {
        Ok(self.plan(stream, problem)?.workspace_bytes)
    }

    /// # Safety
    /// Each operand must have the problem's size, and the workspace that of [`Self::workspace_bytes`].
    pub unsafe fn convolve(
        &mut self,
        stream: &CudaStream,
        problem: &Problem,
        operands: Operands,
    ) -> Result<()> {
        let handle = self.handle;
        let &Plan {
            descriptors: Descriptors { input, weights, output, convolution },
            algorithm,
            workspace_bytes,
        } = self.plan(stream, problem)?;
        let [x, w, y, space] = [operands.input, operands.weights, operands.output, operands.workspace]
            .map(|address| address as *mut c_void);
        // The result is alpha·convolution + beta·earlier. With beta = 0, what was there is not read.
        let factors = [1.0, if operands.add { 1.0 } else { 0.0f32 }];
        let [alpha, beta] = factors.each_ref().map(|factor| std::ptr::from_ref(factor).cast::<c_void>());
        // SAFETY: the caller's promise. The algorithm's number is one of this direction's enum.
        #[rustfmt::skip]
        let outcome = unsafe {
            result::set_stream(handle, stream.cu_stream().cast()).and_then(|()| match problem.unknown {
                Unknown::Output => result::convolution_forward(
                    handle, alpha, input, x, weights, w, convolution,
                    transmute::<i32, OutputAlgorithm>(algorithm), space, workspace_bytes, beta, output, y,
                ),
                Unknown::Input => result::convolution_backward_data(
                    handle, alpha, weights, w, output, y, convolution,
                    transmute::<i32, InputAlgorithm>(algorithm), space, workspace_bytes, beta, input, x,
                ),
                Unknown::Weights => result::convolution_backward_filter(
                    handle, alpha, input, x, output, y, convolution,
                    transmute::<i32, WeightsAlgorithm>(algorithm), space, workspace_bytes, beta, weights, w,
                ),
            })
        };
        outcome.map_err(|cause| Error::gpu(&format!("{problem:?} by algorithm {algorithm}"), cause))
    }

    /// Also makes the handle's GPU the thread's current one, as cuDNN requires.
    fn plan(&mut self, stream: &CudaStream, problem: &Problem) -> Result<&Plan> {
        stream.context().bind_to_thread().map_err(failed(WHAT))?;
        if !self.plans.contains_key(problem) {
            let refused = |reason: String| Error::gpu(&format!("{problem:?}"), reason);
            let descriptors = Descriptors::new(problem).map_err(|cause| refused(cause.to_string()))?;
            // Without a ranking, the algorithms are tried in a fixed order.
            let ranking = self.ranking(&descriptors, problem.unknown).unwrap_or_default();
            let workspace = |algorithm| self.workspace(&descriptors, problem.unknown, algorithm);
            let (algorithm, workspace_bytes) = algorithm::choose(problem, &ranking, workspace)
                .ok_or_else(|| refused("cuDNN has no algorithm for it".into()))?;
            self.plans.insert(*problem, Plan { descriptors, algorithm, workspace_bytes });
        }
        Ok(&self.plans[problem])
    }

    /// The algorithms that cuDNN's heuristic expects to work, fastest first. It runs none of them.
    fn ranking(&self, descriptors: &Descriptors, unknown: Unknown) -> Result<Vec<i32>, CudnnError> {
        let &Descriptors { input, weights, output, convolution } = descriptors;
        macro_rules! ranked {
            ($query:ident, $first:expr, $second:expr, $result:expr) => {{
                // SAFETY: the descriptors are alive, there is room for `RANKED` entries, and zeros are a valid entry.
                let (entries, count) = unsafe {
                    let (mut entries, mut count): ([_; RANKED], c_int) = (zeroed(), 0);
                    let (room, first) = (RANKED as c_int, entries.as_mut_ptr());
                    result::$query(self.handle, $first, $second, convolution, $result, room, &mut count, first)?;
                    (entries, count as usize)
                };
                let working = entries.iter().take(count).filter(|entry| entry.status.result().is_ok());
                working.map(|entry| entry.algo as i32).collect()
            }};
        }
        Ok(match unknown {
            Unknown::Output => ranked!(get_convolution_forward_algorithm, input, weights, output),
            Unknown::Input => ranked!(get_convolution_backward_data_algorithm, weights, output, input),
            Unknown::Weights => ranked!(get_convolution_backward_filter_algorithm, input, output, weights),
        })
    }

    /// `None` if the algorithm, one that `algorithm::choose` knows for this direction, cannot do the problem.
    fn workspace(&self, descriptors: &Descriptors, unknown: Unknown, algorithm: i32) -> Option<usize> {
        let &Descriptors { input, weights, output, convolution } = descriptors;
        // SAFETY: the descriptors are alive, and the algorithm's number is one of this direction's enum.
        #[rustfmt::skip]
        let bytes = unsafe {
            match unknown {
                Unknown::Output => result::get_convolution_forward_workspace_size(
                    self.handle, input, weights, convolution, output, transmute::<i32, OutputAlgorithm>(algorithm),
                ),
                Unknown::Input => result::get_convolution_backward_data_workspace_size(
                    self.handle, weights, output, convolution, input, transmute::<i32, InputAlgorithm>(algorithm),
                ),
                Unknown::Weights => result::get_convolution_backward_filter_workspace_size(
                    self.handle, input, output, convolution, weights, transmute::<i32, WeightsAlgorithm>(algorithm),
                ),
            }
        };
        bytes.ok()
    }
}

struct Descriptors {
    input: sys::cudnnTensorDescriptor_t,
    weights: sys::cudnnFilterDescriptor_t,
    output: sys::cudnnTensorDescriptor_t,
    convolution: sys::cudnnConvolutionDescriptor_t,
}

impl Descriptors {
    fn new(problem: &Problem) -> Result<Self, CudnnError> {
        let Geometry { input, output, window } = problem.geometry;
        // A size beyond 32 bits becomes one that cuDNN refuses.
        let int = |size: usize| c_int::try_from(size).unwrap_or(-1);
        // cuDNN takes sizes in the order N, C, H, W, whatever the layout.
        let batch = |shape: Shape| [problem.rows, shape.channels, shape.height, shape.width].map(int);
        let filter = [output.channels, input.channels, window.height, window.width].map(int);
        let (padding, stride) = (int(window.padding), int(window.stride));
        let (layout, float) =
            (sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC, sys::cudnnDataType_t::CUDNN_DATA_FLOAT);
        let mode = sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
        // The default allows TF32 but never float16. Only FMA_MATH keeps float32 off the tensor cores.
        let arithmetic = match problem.rounding {
            Rounding::Tf32 => sys::cudnnMathType_t::CUDNN_DEFAULT_MATH,
            Rounding::Direct | Rounding::Float32 => sys::cudnnMathType_t::CUDNN_FMA_MATH,
        };
        let mut made =
            Self { input: null_mut(), weights: null_mut(), output: null_mut(), convolution: null_mut() };
        made.input = result::create_tensor_descriptor()?;
        made.weights = result::create_filter_descriptor()?;
        made.output = result::create_tensor_descriptor()?;
        made.convolution = result::create_convolution_descriptor()?;
        // SAFETY: all four were just made.
        unsafe {
            result::set_tensor4d_descriptor(made.input, layout, float, batch(input))?;
            result::set_filter4d_descriptor(made.weights, float, layout, filter)?;
            result::set_tensor4d_descriptor(made.output, layout, float, batch(output))?;
            result::set_convolution2d_descriptor(
                made.convolution,
                padding,
                padding,
                stride,
                stride,
                1,
                1,
                mode,
                float,
            )?;
            result::set_convolution_math_type(made.convolution, arithmetic)?;
        }
        Ok(made)
    }
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        // SAFETY: each is its own, or null, which cuDNN ignores.
        unsafe {
            _ = result::destroy_tensor_descriptor(self.input);
            _ = result::destroy_filter_descriptor(self.weights);
            _ = result::destroy_tensor_descriptor(self.output);
            _ = result::destroy_convolution_descriptor(self.convolution);
        }
    }
}
