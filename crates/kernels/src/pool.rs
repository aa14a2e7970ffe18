//! A thread pool for jobs of a few microseconds: workers spin before they park, and the caller works too.
//!
//! The caller waits only for workers that have joined a job, so a worker that is asleep or preempted delays nothing.

use core::panic::AssertUnwindSafe;
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::vec::Vec;

use crate::Workers;

/// Long enough to bridge the gap between two kernels, at some tens of nanoseconds each.
const SPINS: usize = 4000;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
struct State {
    /// The address of the [`Job`] that workers may join, or null.
    job: AtomicPtr<()>,
    /// Counts the jobs posted.
    generation: AtomicUsize,
    /// Counts the workers that may be using the job.
    joined: AtomicUsize,
    in_use: AtomicBool,
    panicked: AtomicBool,
    closing: AtomicBool,
}

/// Threads that live as long as the pool does.
pub struct ThreadPool {
    state: Arc<State>,
    helpers: Vec<JoinHandle<()>>,
}

impl ThreadPool {
    /// A pool of `threads` threads, the caller among them, or of fewer if the system will not start that many.
    pub fn new(threads: usize) -> ThreadPool {
        let state = Arc::new(State::default());
        let spawn = |number| {
            let state = Arc::clone(&state);
            thread::Builder::new().name("tensmith-worker".into()).spawn(move || state.serve(number)).ok()
        };
        ThreadPool { helpers: (1..threads).map_while(spawn).collect(), state }
    }

    fn wake_helpers(&self) {
        self.state.generation.fetch_add(1, SeqCst);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
    }
}

impl State {
    fn serve(&self, number: usize) {
        let mut seen = 0;
        loop {
            spin_until(|| self.generation.load(SeqCst) != seen, thread::park);
            seen = self.generation.load(SeqCst);
            if self.closing.load(SeqCst) {
                return;
            }
            self.joined.fetch_add(1, SeqCst);
            // SAFETY: `broadcast` withdraws the job and then waits for `joined` to be zero. So a job that is still
            // posted after the increment above lives until the decrement below.
            if let Some(job) = unsafe { self.job.load(SeqCst).cast::<Job>().as_ref() }
                && std::panic::catch_unwind(AssertUnwindSafe(|| job(number))).is_err()
            {
                self.panicked.store(true, SeqCst);
            }
            self.joined.fetch_sub(1, SeqCst);
        }
    }
}

fn spin_until(is_ready: impl Fn() -> bool, rest: fn()) {
    let mut spins = 0..SPINS;
    while !is_ready() {
        if spins.next().is_some() { core::hint::spin_loop() } else { rest() }
    }
}

impl Workers for ThreadPool {
    fn count(&self) -> usize {
        self.helpers.len() + 1
    }

    fn broadcast(&self, job: Job) {
        let state = &*self.state;
        if self.helpers.is_empty() || state.in_use.swap(true, SeqCst) {
            return job(0);
        }
        state.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        self.wake_helpers();
        let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| job(0)));
        state.job.store(ptr::null_mut(), SeqCst);
        spin_until(|| state.joined.load(SeqCst) == 0, thread::yield_now);
        let helper_panicked = state.panicked.swap(false, SeqCst);
        state.in_use.store(false, SeqCst);
        if let Err(payload) = outcome {
            std::panic::resume_unwind(payload);
        }
        assert!(!helper_panicked, "a worker thread panicked");
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.state.closing.store(true, SeqCst);
        self.wake_helpers();
        for helper in self.helpers.drain(..) {
            helper.join().expect("workers catch their jobs' panics");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::{Context, Isa};

    #[test]
    fn every_task_runs_once() {
        let cx = Context { isa: Isa::best(), workers: &ThreadPool::new(3) };
        for count in (0..2000).map(|round| round % 150) {
            let runs: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            cx.for_each_task(count, &|index| _ = runs[index].fetch_add(1, SeqCst));
            assert!(runs.iter().all(|runs| runs.load(SeqCst) == 1));
        }
    }

    #[test]
    #[should_panic = "a worker thread panicked"]
    fn a_panic_in_a_worker_reaches_the_caller() {
        let both_joined = Barrier::new(2);
        ThreadPool::new(2).broadcast(&|number| {
            both_joined.wait();
            assert_eq!(number, 0);
        });
    }
}
