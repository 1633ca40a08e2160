//! Fills maps on four threads.

use std::collections::BTreeMap;

#[inline(never)]
fn work() -> usize {
    let words = (0..400_000_u64).map(|n| ((n * 7919 % 100_003).to_string(), n));
    words.fold(BTreeMap::new(), |mut map, (word, n)| {
        map.insert(word, n);
        map
    })
    .len()
}

fn main() {
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| std::hint::black_box(work()));
        }
    });
}
