//! The walk of this process's own heap, while other threads allocate and free.

use std::collections::HashSet;
use std::hint::black_box;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use hookspot::malloc::{Heap, State};

const SIZES: [usize; 6] = [24, 100, 200, 1000, 3000, 20_000];

fn blocks_in_use() -> HashSet<usize> {
    let mut found = HashSet::with_capacity(200_000);
    let walked = Heap::find(&[], usize::MAX).unwrap().walk(|chunk, _| {
        found.extend((chunk.state == State::InUse).then(|| chunk.block().start));
        ControlFlow::Continue(())
    });
    walked.map(|_| found).unwrap()
}

fn address(block: &[u8]) -> usize {
    block.as_ptr() as usize
}

#[test]
fn blocks_in_use_are_found_and_freed_ones_are_not() {
    // The last has a mapping of its own, whatever has been freed before.
    let sizes = SIZES.into_iter().cycle().take(12_000).chain([40 << 20]);
    let (mut kept, mut freed) = (Vec::new(), Vec::new());
    for size in sizes {
        freed.push(black_box(Vec::<u8>::with_capacity(size.min(20_000))));
        kept.push(black_box(Vec::<u8>::with_capacity(size)));
    }
    let freed = Vec::from_iter(freed.drain(..).map(|it| address(&it)));
    let found = blocks_in_use();
    // Other tests share the heap. Their changes may hide a few blocks, and they may take some of the freed ones.
    assert!(kept.iter().filter(|it| !found.contains(&address(it))).count() < 12);
    assert!(found.contains(&address(&kept[12_000])));
    assert!(freed.iter().filter(|it| found.contains(it)).count() < 1200);
}

#[test]
fn a_heap_that_keeps_changing_hides_hardly_any() {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let (sender, receiver) = std::sync::mpsc::channel();
        let is_done = &is_done;
        scope.spawn(move || {
            let mut changing = vec![Vec::new(); 5000];
            let mut change = |step: usize| {
                let random = step.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
                changing[random % 5000] = black_box(vec![step as u8; 300 + random % 4099]);
            };
            let between = (0..20_000).map(|step| (change(step), black_box(vec![1u8; 100])).1);
            sender.send(Vec::from_iter(between)).unwrap();
            (0..).take_while(|_| !is_done.load(Relaxed)).for_each(change);
        });
        let kept = receiver.recv().unwrap();
        let walks = std::panic::catch_unwind(|| [(); 10].map(|()| blocks_in_use()));
        is_done.store(true, Relaxed);
        for found in walks.unwrap() {
            assert!(kept.iter().filter(|it| !found.contains(&address(it))).count() < 200);
        }
    });
}
