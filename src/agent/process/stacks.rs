//! The stacks of all threads that glibc has made, those of libraries included.
//!
//! Each stack has its thread's descriptor at the top, with the stack's start and size in it. The descriptors
//! are linked in a ring. Where those fields are differs between versions and processors, so the calling
//! thread learns that from its own descriptor.

use std::ops::Range;

use crate::hotspot::{checked_word, checked_words};

/// No descriptor is larger.
const DESCRIPTOR_WORDS: usize = 384;
const MOST_THREADS: usize = 1 << 20;
/// A ring is followed again if a thread has left it just as it was passed.
const ATTEMPTS: usize = 5;

/// Offsets in a descriptor.
struct Layout {
    /// Of the links to the next and the previous one.
    links: usize,
    /// Of the stack's start, which its size follows.
    stack: usize,
}

/// Without the stack of the process's first thread, which must not be the caller.
pub fn all() -> Option<Vec<Range<usize>>> {
    // SAFETY: it has no arguments, and cannot fail.
    let own = unsafe { libc::pthread_self() } as usize;
    let layout = Layout::of(own)?;
    let (mut stacks, head) = (0..ATTEMPTS).find_map(|_| layout.ring(own + layout.links))?;
    // The head of the ring of stacks that are kept for later threads comes a little after that one.
    let others = head.into_iter().flat_map(|head| [head + 16, head + 32]);
    stacks.extend(others.filter_map(|head| layout.ring(head)).flat_map(|ring| ring.0));
    Some(stacks)
}

impl Layout {
    fn of(descriptor: usize) -> Option<Self> {
        let words = checked_words(descriptor, DESCRIPTOR_WORDS);
        let local = &raw const words as usize;
        let is_stack =
            |pair: &[usize]| stack(pair, descriptor).is_some_and(|stack| stack.contains(&local));
        let stack = words.windows(2).position(is_stack)? * 8;
        let is_link = |&offset: &usize| {
            let next = checked_word(descriptor + offset);
            next.and_then(|next| checked_word(next.checked_add(8)?)) == Some(descriptor + offset)
        };
        let links = (0..ATTEMPTS).find_map(|_| (0..stack).step_by(8).find(is_link))?;
        Some(Self { links, stack })
    }

    /// The stacks in the ring that has the links at `first`, and its head, which is no descriptor.
    fn ring(&self, first: usize) -> Option<(Vec<Range<usize>>, Option<usize>)> {
        let (mut stacks, mut head, mut node) = (Vec::new(), None, first);
        while stacks.len() < MOST_THREADS {
            let descriptor = node.checked_sub(self.links)?;
            match stack(&checked_words(descriptor + self.stack, 2), descriptor) {
                Some(stack) => stacks.push(stack),
                None if head.is_none() => head = Some(node),
                None => return None,
            }
            let next = checked_word(node)?;
            if checked_word(next.checked_add(8)?)? != node {
                return None;
            } else if next == first {
                return Some((stacks, head));
            }
            node = next;
        }
        None
    }
}

/// The range that `pair` describes, if it can be the stack under that descriptor.
fn stack(pair: &[usize], descriptor: usize) -> Option<Range<usize>> {
    let &[start, size] = pair else { return None };
    let range = start..start.checked_add(size)?;
    (start != 0
        && start % 4096 == 0
        && range.contains(&descriptor)
        && range.end - descriptor < 1 << 20)
        .then_some(range)
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};
    use std::thread;

    #[test]
    fn every_live_thread_has_a_stack_while_others_come_and_go() {
        let (end, (sender, locals)) = (Barrier::new(11), mpsc::channel());
        let (locals, found) = thread::scope(|scope| {
            for _ in 0..10 {
                scope.spawn(|| {
                    let local = 0;
                    sender.send(&raw const local as usize).unwrap();
                    end.wait();
                });
            }
            let locals = Vec::from_iter(locals.iter().take(10));
            let brief = scope.spawn(|| (0..200).for_each(|_| thread::spawn(|| ()).join().unwrap()));
            let mut found = vec![super::all()];
            while !brief.is_finished() {
                found.push(super::all());
            }
            end.wait();
            (locals, found)
        });
        for stacks in found.into_iter().map(Option::unwrap) {
            assert!(locals.iter().all(|local| stacks.iter().any(|stack| stack.contains(local))));
        }
    }
}
