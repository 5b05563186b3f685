//! What a process keeps for each GPU. None of it is ever destroyed: that would synchronise the whole GPU,
//! which stalls the other streams and spoils their captures.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use candle_core::cuda::cudarc::driver::sys::{CUmemPool_attribute, CUmemoryPool};
use candle_core::cuda::cudarc::driver::{
    CudaContext, CudaFunction, CudaModule, CudaStream, DriverError, result,
};
use candle_core::cuda::cudarc::nvrtc::Ptx;

use super::convolution::Cudnn;
use super::{EXCLUSIVE, compile, failed, locked};
use crate::Result;

pub(super) struct Card {
    context: Arc<CudaContext>,
    module: Arc<CudaModule>,
    idle: Mutex<Vec<Arc<Mutex<Session>>>>,
}

/// What only one driver at a time may use. It is slow to make, so it passes from network to network.
pub(super) struct Session {
    pub cudnn: Cudnn,
    pub capture_stream: Arc<CudaStream>,
    functions: HashMap<&'static str, CudaFunction>,
}

impl Card {
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static CARDS: Mutex<BTreeMap<usize, &'static Card>> = Mutex::new(BTreeMap::new());
        let mut cards = locked(&CARDS);
        if let Some(card) = cards.get(&ordinal) {
            return Ok(card);
        }
        let card = Box::leak(Box::new(Self::new(ordinal)?));
        Ok(*cards.entry(ordinal).or_insert(card))
    }

    fn new(ordinal: usize) -> Result<Self> {
        let (_alone, failure) = (locked(&EXCLUSIVE), failed("its kernels"));
        // This is the primary context, which candle's devices use too.
        let context = CudaContext::new(ordinal).map_err(&failure)?;
        let binary = compile::for_capability(context.compute_capability().map_err(&failure)?)?;
        let module = context.load_module(Ptx::from_binary(binary)).map_err(&failure)?;
        let card = Self { context, module, idle: Mutex::default() };
        card.keep_freed_memory().map_err(&failure)?;
        Ok(card)
    }

    /// The pool that candle allocates from, on GPUs that have one.
    fn pool(&self) -> Result<Option<CUmemoryPool>, DriverError> {
        // SAFETY: the device is the context's.
        let pool = || unsafe { result::device::get_mem_pool(self.context.cu_device()) };
        self.context.has_async_alloc().then(pool).transpose()
    }

    /// By default the pool returns its free memory at every wait, and then has to map it again.
    fn keep_freed_memory(&self) -> Result<(), DriverError> {
        let (Some(pool), mut bytes) = (self.pool()?, u64::MAX) else { return Ok(()) };
        let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: this attribute is a 64-bit number.
        unsafe { result::mem_pool::set_attribute(pool, threshold, (&raw mut bytes).cast()) }
    }

    /// What the driver calls free, and what lies unused in the pool.
    pub fn free_bytes(&self) -> Result<usize> {
        let failure = failed("a query of its memory");
        let (free, _) = self.context.mem_get_info().map_err(&failure)?;
        let Some(pool) = self.pool().map_err(&failure)? else { return Ok(free) };
        let read = |attribute| {
            let mut bytes = 0u64;
            // SAFETY: both attributes below are 64-bit numbers.
            unsafe { result::mem_pool::get_attribute(pool, attribute, (&raw mut bytes).cast()) }
                .map_err(&failure)?;
            Result::<usize>::Ok(bytes as usize)
        };
        let reserved = read(CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        Ok(free + reserved.saturating_sub(read(CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?))
    }

    pub fn lend_session(&self) -> Result<Arc<Mutex<Session>>> {
        if let Some(session) = locked(&self.idle).pop() {
            return Ok(session);
        }
        let _alone = locked(&EXCLUSIVE);
        let capture_stream = self.context.new_stream().map_err(failed("another stream"))?;
        let cudnn = Cudnn::new(&capture_stream)?;
        Ok(Arc::new(Mutex::new(Session { cudnn, capture_stream, functions: HashMap::new() })))
    }

    pub fn take_back(&self, session: Arc<Mutex<Session>>) {
        locked(&self.idle).push(session);
    }
}

impl Session {
    pub fn function(&mut self, card: &Card, kernel: &'static str) -> Result<&CudaFunction> {
        Ok(match self.functions.entry(kernel) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                card.context.bind_to_thread().map_err(failed(kernel))?;
                slot.insert(card.module.load_function(kernel).map_err(failed(kernel))?)
            }
        })
    }
}
