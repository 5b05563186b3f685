//! A network's programs, and which of them takes a pass.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::Runner;
use crate::{Result, Tensor};

/// Each program keeps the weights in a form of its own, which is made only for those that are being used.
pub(crate) struct Runners {
    usual: OnDemand,
    /// Takes the passes of at most so many samples.
    for_few: Option<(usize, OnDemand)>,
}

impl Runners {
    pub fn new(usual: impl Runner + 'static) -> Self {
        Self { usual: OnDemand::new(usual), for_few: None }
    }

    pub fn with_few(self, most_samples: usize, runner: impl Runner + 'static) -> Self {
        Self { for_few: Some((most_samples, OnDemand::new(runner))), ..self }
    }

    /// `parameters` must be those that were last announced.
    pub fn for_samples(&self, count: usize, parameters: &Tensor) -> Result<&dyn Runner> {
        let Some((most, few)) = &self.for_few else { return self.usual.get(parameters) };
        let (chosen, other) = if count <= *most { (few, &self.usual) } else { (&self.usual, few) };
        // Else one short batch would double the sums, each of the parameters' size, for the rest of a run.
        other.free_idle_memory();
        chosen.get(parameters)
    }

    pub fn announce(&mut self, parameters: &Tensor, threads: usize) -> Result<()> {
        let for_few =
            self.for_few.as_mut().map_or(Ok(()), |(_, runner)| runner.announce(parameters, threads));
        self.usual.announce(parameters, threads).and(for_few)
    }
}

/// The program is in one of two places, by whether it has the current parameters.
struct OnDemand {
    current: OnceLock<Box<dyn Runner>>,
    outdated: Mutex<Option<Box<dyn Runner>>>,
    was_used: AtomicBool,
}

impl OnDemand {
    fn new(runner: impl Runner + 'static) -> Self {
        Self {
            current: OnceLock::new(),
            outdated: Mutex::new(Some(Box::new(runner))),
            was_used: false.into(),
        }
    }

    fn get(&self, parameters: &Tensor) -> Result<&dyn Runner> {
        self.was_used.store(true, Ordering::Relaxed);
        if let Some(runner) = self.current.get() {
            return Ok(&**runner);
        }
        // On one thread: while rayon waits for others, it might start a job that asks for this lock.
        self.make_current(&mut self.outdated.lock().unwrap_or_else(PoisonError::into_inner), parameters, 1)?;
        Ok(&**self.current.get().expect("a program that is not outdated is current"))
    }

    fn free_idle_memory(&self) {
        let outdated = self.outdated.lock().unwrap_or_else(PoisonError::into_inner);
        outdated.iter().chain(self.current.get()).for_each(|runner| runner.free_idle_memory());
    }

    /// A program that took a pass with the last parameters is likely to take the next one too.
    fn announce(&mut self, parameters: &Tensor, threads: usize) -> Result<()> {
        let mut outdated = self.outdated.lock().unwrap_or_else(PoisonError::into_inner);
        *outdated = outdated.take().or(self.current.take());
        match std::mem::take(self.was_used.get_mut()) {
            true => self.make_current(&mut outdated, parameters, threads),
            false => Ok(()),
        }
    }

    fn make_current(
        &self,
        outdated: &mut Option<Box<dyn Runner>>,
        parameters: &Tensor,
        threads: usize,
    ) -> Result<()> {
        outdated.as_mut().map_or(Ok(()), |runner| runner.load(parameters, threads))?;
        if let Some(runner) = outdated.take() {
            self.current.get_or_init(|| runner);
        }
        Ok(())
    }
}
