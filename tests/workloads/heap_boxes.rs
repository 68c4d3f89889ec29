// Allocates through Box, Vec and String.

static mut SINK: usize = 0;

// Keeps the compiler from leaving an allocation out.
#[inline(never)]
fn black_box<T>(value: T) -> T {
    unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SINK), &value as *const T as usize) };
    value
}

#[no_mangle]
#[inline(never)]
fn boxes() {
    for i in 0..30u64 {
        let block = black_box(Box::new([i; 8]));
        if i % 3 == 0 {
            std::mem::forget(block);
        }
    }
}

#[no_mangle]
#[inline(never)]
fn vectors() {
    let mut numbers = Vec::new();
    for i in 0..10000u32 {
        black_box(&mut numbers).push(i);
    }
    std::mem::forget(numbers);
    black_box(vec![0u8; 5000]);
}

#[no_mangle]
#[inline(never)]
fn strings() {
    let names: Vec<String> = (0..50).map(|i| format!("name number {i}")).collect();
    std::mem::forget(black_box(names));
}

fn main() {
    boxes();
    vectors();
    strings();
    black_box(0);
}
