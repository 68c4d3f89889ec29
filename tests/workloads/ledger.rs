// Two functions that spend their time in the standard library's inlined and generic code.

#[inline(never)]
fn checksum(entries: &[u64]) -> u64 {
    (0..8).fold(0, |sum, _| {
        entries.iter().fold(sum, |sum: u64, entry| sum.rotate_left(5).wrapping_mul(31) ^ entry)
    })
}

#[inline(never)]
fn rank(entries: &mut [u64], round: u64) {
    entries.iter_mut().for_each(|entry| *entry = entry.wrapping_mul(0x9e3779b97f4a7c15) ^ round);
    entries.sort_unstable();
}

fn main() {
    let mut entries: Vec<u64> = (0..10_000).collect();

    for round in 0..1000 {
        rank(&mut entries, round);
        entries[0] = checksum(&entries);
    }
    println!("{}", entries[0]);
}
