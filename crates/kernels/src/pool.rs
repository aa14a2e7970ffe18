//! A thread pool for jobs of a few microseconds: workers spin before they park, and the caller works too.
//!
//! Each worker is offered its own part of a job, in a cache line of its own: every line that crosses between cores costs
//! as much as a small kernel. The caller takes back a part that has not been started, so a worker that is asleep or
//! preempted delays nothing.

use core::panic::AssertUnwindSafe;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::vec::Vec;

use crate::Workers;

/// Long enough to bridge the gap between two kernels, at some tens of nanoseconds each.
const SPINS: usize = 4000;

/// The states of a [`Mailbox`]. Just the worker leaves `RUNNING`, and just the caller enters `OFFERED` and `CLOSED`.
const IDLE: u8 = 0;
const OFFERED: u8 = 1;
const RUNNING: u8 = 2;
const PANICKED: u8 = 3;
const CLOSED: u8 = 4;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    state: AtomicU8,
    /// The address of the [`Job`] that was last offered.
    job: AtomicPtr<()>,
}

/// Threads that live as long as the pool does.
pub struct ThreadPool {
    helpers: Vec<(Arc<Mailbox>, JoinHandle<()>)>,
    in_use: AtomicBool,
}

impl ThreadPool {
    /// A pool of `threads` threads, the caller among them, or of fewer if the system will not start that many.
    pub fn new(threads: usize) -> ThreadPool {
        let spawn = |number| {
            let mailbox = Arc::new(Mailbox::default());
            let (own, builder) = (Arc::clone(&mailbox), thread::Builder::new().name("tensmith-worker".into()));
            Some((mailbox, builder.spawn(move || own.serve(number)).ok()?))
        };
        ThreadPool { helpers: (1..threads).map_while(spawn).collect(), in_use: AtomicBool::new(false) }
    }
}

impl Mailbox {
    fn serve(&self, number: usize) {
        loop {
            spin_until(|| matches!(self.state.load(Relaxed), OFFERED | CLOSED), thread::park);
            match self.state.compare_exchange(OFFERED, RUNNING, Acquire, Relaxed) {
                Ok(_) => {
                    // SAFETY: The job was stored ahead of the offer, and `run_each` does not return while it is running.
                    let job = unsafe { *self.job.load(Relaxed).cast::<Job>() };
                    let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| job(number)));
                    self.state.store(if outcome.is_ok() { IDLE } else { PANICKED }, Release);
                }
                Err(CLOSED) => return,
                Err(_) => {}
            }
        }
    }

    /// Takes the offer back, unless the worker has started on it.
    fn withdraw(&self) -> bool {
        self.state.load(Relaxed) == OFFERED && self.state.compare_exchange(OFFERED, IDLE, Relaxed, Relaxed).is_ok()
    }

    /// Returns once the worker has no more use for the job, and says whether that has panicked.
    fn finish(&self) -> bool {
        self.withdraw();
        spin_until(|| self.state.load(Acquire) != RUNNING, thread::yield_now);
        self.state.load(Relaxed) == PANICKED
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

    fn run_each(&self, parts: usize, job: Job) {
        let Some(helpers) = self.helpers.get(..parts.wrapping_sub(1)).filter(|_| !self.in_use.swap(true, Acquire))
        else {
            return (0..parts).for_each(job);
        };
        for (mailbox, helper) in helpers {
            mailbox.job.store(ptr::from_ref(&job).cast_mut().cast(), Relaxed);
            mailbox.state.store(OFFERED, Release);
            helper.thread().unpark();
        }
        let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| {
            job(0);
            (1..).zip(helpers).filter(|(_, (mailbox, _))| mailbox.withdraw()).for_each(|(number, _)| job(number));
        }));
        let panics = helpers.iter().filter(|(mailbox, _)| mailbox.finish()).count();
        self.in_use.store(false, Release);
        if let Err(payload) = outcome {
            std::panic::resume_unwind(payload);
        }
        assert_eq!(panics, 0, "a worker thread panicked");
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        for (mailbox, helper) in &self.helpers {
            mailbox.state.store(CLOSED, Release);
            helper.thread().unpark();
        }
        for (_, helper) in self.helpers.drain(..) {
            helper.join().expect("workers catch their jobs' panics");
        }
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::AtomicUsize;
    use core::sync::atomic::Ordering::SeqCst;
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
        ThreadPool::new(2).run_each(2, &|number| {
            both_joined.wait();
            assert_eq!(number, 0);
        });
    }
}
