// Keeps the compiler busy for a second or more, on the standard library's generic code.
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::fmt::Debug;
use std::hash::Hash;

fn tally<T: Clone + Debug + Hash + Ord>(mut items: Vec<T>) {
    let mut counts = HashMap::new();

    items.sort();
    for item in &items {
        *counts.entry(item.clone()).or_insert(0) += 1;
    }
    let ordered: BTreeMap<T, u32> = counts.into_iter().collect();
    let heap: BinaryHeap<T> = items.into_iter().collect();
    println!("{ordered:?} {:?}", heap.into_sorted_vec());
}

fn main() {
    tally(std::env::args().collect());
    tally(std::env::args().map(|word| word.len()).collect());
    tally(std::env::args().map(String::into_bytes).collect());
    tally(std::env::args().enumerate().collect());
}
