//! The objects that a traversal has found and is yet to read.

use std::collections::VecDeque;

use super::stop::Stop;
use crate::arch;

/// Up to so many tasks wait in line, which gives their objects time to come into the cache. Beyond that
/// the newest goes first, so that a tree needs no more than its depth.
const IN_LINE: usize = 512;
const CAPACITY: usize = 1 << 18;
/// After so many tasks the line goes back to the start of its ring, whose other pages so stay untouched.
const LAP: usize = 16 * IN_LINE;

pub struct Queue<T> {
    tasks: VecDeque<T>,
    /// How many tasks at the front are of objects whose making this thread is sure to see.
    visible: usize,
    /// How many have left the front in this lap, and room for the line between two laps.
    served: usize,
    aside: Vec<T>,
}

impl<T> Queue<T> {
    pub fn new() -> Result<Self, Stop> {
        let (mut tasks, mut aside) = (VecDeque::new(), Vec::new());
        aside.try_reserve_exact(IN_LINE).or(Err(Stop::NoMemory))?;
        tasks.try_reserve_exact(CAPACITY + 1).or(Err(Stop::NoMemory))?;
        Ok(Self { tasks, visible: 0, served: 0, aside })
    }

    /// How many tasks wait.
    #[inline(always)]
    pub fn waiting(&self) -> usize {
        self.tasks.len()
    }

    #[inline(always)]
    pub fn is_half_full(&self) -> bool {
        self.tasks.len() >= CAPACITY / 2
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.tasks.len() >= CAPACITY
    }

    /// It must not be full.
    #[inline(always)]
    pub fn push(&mut self, task: T) {
        self.tasks.push_back(task);
    }

    /// For the next slice of an array. It goes behind the tasks that were `waiting` before the last was
    /// read, and so comes after the elements of that whenever the line is long.
    pub fn go_on_with(&mut self, task: T, waiting: usize) {
        self.tasks.insert(waiting, task);
    }

    /// The next task. If its object `may_be_new`, this thread first makes sure to see how that was made.
    #[inline(always)]
    pub fn next(&mut self, may_be_new: impl FnOnce(&T) -> bool) -> Option<T> {
        let is_in_line = self.tasks.len() <= IN_LINE;
        let task = if is_in_line { self.tasks.pop_front() } else { self.tasks.pop_back() }?;
        if if is_in_line { self.visible > 0 } else { self.visible > self.tasks.len() } {
            self.visible -= 1;
        } else {
            arch::await_stores(|| {
                let waits = may_be_new(&task);
                self.visible = if waits { self.tasks.len() } else { self.visible };
                waits
            });
        }
        self.served += usize::from(is_in_line);
        if self.served == LAP {
            self.rewind();
        }
        Some(task)
    }

    #[cold]
    fn rewind(&mut self) {
        self.aside.extend(self.tasks.drain(..));
        self.tasks.clear();
        self.tasks.extend(self.aside.drain(..));
        self.served = 0;
    }
}
