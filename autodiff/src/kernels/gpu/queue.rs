//! Device memory, and the work that is queued on it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use candle_core::WithDType;

use super::driver::{Address, Command, Driver, Operands, Problem, Recording};
use crate::{DType, Device, Error, Result, Tensor};

/// Values of a tensor that kernels may write. candle frees them in stream order, so a drop never races a launch.
#[derive(Clone)]
pub(crate) struct Memory {
    tensor: Tensor,
    address: Address,
    count: usize,
}

impl Memory {
    /// The address of the first `count` values, if there are that many.
    pub fn first(&self, count: usize) -> Result<Address> {
        Ok(self.part(0, count)?.address)
    }

    pub fn part(&self, start: usize, count: usize) -> Result<Self> {
        if start + count > self.count {
            return Err(Error::gpu("a kernel", "its buffer is too short"));
        }
        let address = self.address + (start * self.tensor.dtype().size_in_bytes()) as u64;
        Ok(Self { tensor: self.tensor.clone(), address, count })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn into_tensor(self) -> Tensor {
        self.tensor
    }
}

pub(super) struct Queue {
    driver: Box<dyn Driver>,
    device: Device,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    /// The commands so far, while a graph is being recorded.
    commands: Option<Vec<Command>>,
    /// From the first recording on: memory that nobody else holds any more, but that a graph may refer to.
    kept: Option<Vec<Memory>>,
}

impl Queue {
    pub fn new(driver: Box<dyn Driver>, device: &Device) -> Self {
        Self { driver, device: device.clone(), log: Mutex::default() }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The memory of a contiguous tensor on this queue's device.
    pub fn borrow(&self, tensor: &Tensor, dtype: DType) -> Result<Memory> {
        if !(tensor.is_contiguous() && tensor.dtype() == dtype && tensor.device().same_device(&self.device)) {
            return Err(Error::gpu("a kernel", "its tensor has the wrong layout, number type or device"));
        }
        let memory = Memory {
            tensor: tensor.clone(),
            address: self.driver.address(tensor)?,
            count: tensor.elem_count(),
        };
        if let Log { commands: Some(_), kept: Some(kept) } = &mut *self.log() {
            kept.push(memory.clone());
        }
        Ok(memory)
    }

    pub fn zeros(&self, count: usize, dtype: DType) -> Result<Memory> {
        self.borrow(&Tensor::zeros(count, dtype, &self.device)?, dtype)
    }

    pub fn upload<T: WithDType>(&self, values: Vec<T>) -> Result<Memory> {
        let count = values.len();
        self.borrow(&Tensor::from_vec(values, count, &self.device)?, T::DTYPE)
    }

    /// All the values of a memory's tensor.
    pub fn download<T: WithDType>(&self, memory: Memory) -> Result<Vec<T>> {
        if self.log().commands.is_some() {
            return Err(Error::gpu("a step as a graph", "the step reads from the device"));
        }
        self.wait()?;
        Ok(memory.tensor.to_vec1()?)
    }

    /// Makes `slot` hold at least `count` float32 values. What it held may be lost.
    pub fn reserve<'a>(&self, slot: &'a mut Option<Memory>, count: usize) -> Result<&'a Memory> {
        if let Some(outgrown) = slot.take_if(|memory| memory.count < count) {
            self.log().kept.iter_mut().for_each(|kept| kept.push(outgrown.clone()));
        }
        let memory = slot.take().map_or_else(|| self.zeros(count.max(1), DType::F32), Ok)?;
        Ok(slot.insert(memory))
    }

    pub fn wait(&self) -> Result<()> {
        Ok(self.device.synchronize()?)
    }

    /// # Safety
    /// The joined `fields` must be the kernel's argument struct, and all that its threads touch must be allocated.
    pub unsafe fn launch(&self, kernel: &'static str, threads: usize, fields: &[&[u64]]) -> Result<()> {
        let threads = i32::try_from(threads).map_err(|_| Error::gpu(kernel, "it needs over 2³¹ threads"))?;
        if threads == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.submit(Command::Launch { kernel, threads, words: fields.concat() }) }
    }

    /// # Safety
    /// The input, weights and output, in that order, must have the problem's sizes.
    pub unsafe fn convolve(
        &self,
        problem: &Problem,
        [input, weights, output]: [Address; 3],
        add: bool,
        workspace: &mut Option<Memory>,
    ) -> Result<()> {
        let count = self.driver.workspace_bytes(problem)?.div_ceil(size_of::<f32>());
        let workspace = self.reserve(workspace, count)?.first(count)?;
        // SAFETY: the caller's promise, and the workspace was just reserved.
        unsafe {
            self.submit(Command::Convolve(*problem, Operands { input, weights, output, workspace, add }))
        }
    }

    /// # Safety
    /// As for [`Driver::submit`].
    unsafe fn submit(&self, command: Command) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.submit(&command)? };
        if let Some(commands) = &mut self.log().commands {
            commands.push(command);
        }
        Ok(())
    }

    /// Runs `work`, and makes a graph of its launches and convolutions. A replay repeats those alone, so
    /// memory that the work allocates is not zeroed again.
    ///
    /// CUDA forbids much during a capture. Capturing a list afterwards means that none of it can happen.
    pub fn record(&self, work: impl FnOnce() -> Result<()>) -> Result<Box<dyn Recording>> {
        self.log().kept.get_or_insert_default();
        self.log().commands = Some(Vec::new());
        let outcome = work();
        let commands = self.log().commands.take().unwrap_or_default();
        outcome.and_then(|()| self.driver.record(&commands))
    }
}
