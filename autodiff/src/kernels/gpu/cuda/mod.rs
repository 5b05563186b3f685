//! The [`Driver`] on CUDA, through the cudarc that candle uses.

mod card;
mod compile;
mod convolution;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use candle_core::Storage;
use candle_core::cuda::cudarc::driver::{
    CudaContext, CudaGraph, CudaStream, DevicePtr, LaunchConfig, PushKernelArg, result, sys,
};
use card::{Card, Session};

use super::driver::{Address, Command, Driver, Problem, Recording};
use crate::{DType, Device, Error, Result, Tensor};

const BLOCK_THREADS: u32 = 256;
/// The longest argument struct.
const MOST_WORDS: usize = 64;
/// Another thread can spoil a capture by synchronising the whole GPU, as candle does when it drops a device.
const CAPTURE_ATTEMPTS: usize = 20;
const CAPTURE_PAUSE: Duration = Duration::from_millis(50);

/// Held during a capture, and during whatever here may synchronise a whole GPU.
static EXCLUSIVE: Mutex<()> = Mutex::new(());

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn failed<E: ToString>(what: &str) -> impl Fn(E) -> Error {
    move |cause| Error::gpu(what, cause)
}

fn stream_of(device: &Device) -> Result<Arc<CudaStream>> {
    Ok(device.as_cuda_device()?.cuda_stream())
}

pub(crate) fn count() -> Result<usize> {
    match CudaContext::device_count() {
        Ok(count @ 1..) => Ok(count as usize),
        Ok(_) => Err(Error::NoGpu("the driver sees none".into())),
        Err(cause) => Err(Error::NoGpu(format!("the driver answers {:?}", cause.0))),
    }
}

pub(crate) fn open(ordinal: usize) -> Result<Device> {
    let _alone = locked(&EXCLUSIVE);
    Ok(Device::new_cuda_with_stream(ordinal)?)
}

pub(crate) fn name(device: &Device) -> Result<String> {
    let context = stream_of(device)?.context().clone();
    Ok(format!("cuda:{} ({})", context.ordinal(), context.name().map_err(failed("a query of its name"))?))
}

pub(crate) fn free_bytes(device: &Device) -> Result<usize> {
    Card::get(stream_of(device)?.context().ordinal())?.free_bytes()
}

pub(super) fn connect(device: &Device) -> Result<Box<dyn Driver>> {
    let stream = stream_of(device)?;
    let card = Card::get(stream.context().ordinal())?;
    Ok(Box::new(Cuda { session: card.lend_session()?, card, stream }))
}

struct Cuda {
    card: &'static Card,
    /// candle's stream for the device.
    stream: Arc<CudaStream>,
    session: Arc<Mutex<Session>>,
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // The session's next user may be on another stream. An error here shows at the stream's next use.
        self.stream.context().record_err(self.stream.synchronize());
        self.card.take_back(self.session.clone());
    }
}

impl Cuda {
    /// # Safety
    /// As for [`Driver::submit`], unless the stream is capturing.
    unsafe fn submit_to(&self, stream: &CudaStream, command: &Command) -> Result<()> {
        let mut session = locked(&self.session);
        match *command {
            // SAFETY: the caller's promise.
            Command::Convolve(ref problem, operands) => unsafe {
                session.cudnn.convolve(stream, problem, operands)
            },
            Command::Launch { kernel, threads, ref words } => {
                // CUDA copies as much as the kernel declares, so it is given room for any struct.
                let mut arguments = [0; MOST_WORDS];
                let used = arguments.get_mut(..words.len());
                used.ok_or_else(|| Error::gpu(kernel, "it has too many arguments"))?.copy_from_slice(words);
                let bytes = size_of_val(&words[..]) as i32;
                let shape = LaunchConfig {
                    grid_dim: (threads.unsigned_abs().div_ceil(BLOCK_THREADS), 1, 1),
                    block_dim: (BLOCK_THREADS, 1, 1),
                    shared_mem_bytes: 0,
                };
                let mut launch = stream.launch_builder(session.function(self.card, kernel)?);
                launch.arg(&threads).arg(&bytes).arg(&arguments);
                // SAFETY: these are the parameters of `ENTRY`, and the caller answers for the addresses.
                unsafe { launch.launch(shape) }.map(drop).map_err(failed(kernel))
            }
        }
    }

    /// Captures on the session's own stream, where no other thread's work can stray into the graph.
    fn capture(&self, commands: &[Command]) -> Result<Box<dyn Recording>> {
        let (stream, failure) = (locked(&self.session).capture_stream.clone(), failed("a step as a graph"));
        let _alone = locked(&EXCLUSIVE);
        stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).map_err(&failure)?;
        // SAFETY: the stream is capturing, so nothing runs.
        let captured = commands.iter().try_for_each(|command| unsafe { self.submit_to(&stream, command) });
        // Even a spoilt capture must be ended, or the stream stays unusable.
        let graph = stream.end_capture(sys::CUgraphInstantiate_flags(0));
        captured?;
        let graph = graph.map_err(&failure)?.ok_or_else(|| Error::gpu("a step as a graph", "it is empty"))?;
        Ok(Box::new(Graph { graph, stream: self.stream.clone() }))
    }
}

impl Driver for Cuda {
    fn address(&self, tensor: &Tensor) -> Result<Address> {
        let (storage, layout) = tensor.storage_and_layout();
        let Storage::Cuda(storage) = &*storage else {
            return Err(Error::gpu("a kernel", "its tensor is not on the GPU"));
        };
        // `device_ptr` also makes the stream wait for candle's last write to the tensor.
        let start = match tensor.dtype() {
            DType::F32 => storage.as_cuda_slice::<f32>()?.device_ptr(&self.stream).0,
            DType::F64 => storage.as_cuda_slice::<f64>()?.device_ptr(&self.stream).0,
            _ => storage.as_cuda_slice::<i64>()?.device_ptr(&self.stream).0,
        };
        Ok(start + (layout.start_offset() * tensor.dtype().size_in_bytes()) as u64)
    }

    fn workspace_bytes(&self, problem: &Problem) -> Result<usize> {
        locked(&self.session).cudnn.workspace_bytes(&self.stream, problem)
    }

    unsafe fn submit(&self, command: &Command) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.submit_to(&self.stream, command) }
    }

    fn record(&self, commands: &[Command]) -> Result<Box<dyn Recording>> {
        (1..CAPTURE_ATTEMPTS).fold(self.capture(commands), |outcome, _| {
            outcome.or_else(|_| {
                std::thread::sleep(CAPTURE_PAUSE);
                self.capture(commands)
            })
        })
    }
}

struct Graph {
    graph: CudaGraph,
    /// Where it is replayed.
    stream: Arc<CudaStream>,
}

// SAFETY: any thread may use a graph, one at a time, and every use here takes `&mut self`.
unsafe impl Send for Graph {}
// SAFETY: a shared reference gives no access.
unsafe impl Sync for Graph {}

impl Recording for Graph {
    unsafe fn replay(&mut self) -> Result<()> {
        self.stream.context().bind_to_thread().map_err(failed("a step"))?;
        // SAFETY: both handles are alive and of one context, and the caller answers for the memory.
        unsafe { result::graph::launch(self.graph.cu_graph_exec(), self.stream.cu_stream()) }
            .map_err(failed("a step"))
    }
}
