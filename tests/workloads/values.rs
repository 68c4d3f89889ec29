//! The parameters of Rust, with values that tests/e2e/test_values.py knows.
use std::ptr::read_volatile;

#[derive(Clone, Copy)]
pub enum State {
    Open,
    Closed,
}

pub struct Order {
    pub id: u32,
    pub owner: String,
    pub size: (i16, i64),
    pub state: State,
}

fn opaque<T: Copy>(value: T) -> T {
    unsafe { read_volatile(&value) }
}

#[inline(never)]
#[no_mangle]
pub fn add(item: &str, amount: i32, order: &Order, urgent: bool) -> i64 {
    let order = opaque(order);
    opaque(item).len() as i64 + amount as i64 + order.id as i64 + urgent as i64
}

#[inline(never)]
fn tail(text: &str) -> &str {
    &opaque(text)[3..]
}

#[inline(never)]
fn ignored(number: u64) -> u64 {
    opaque(number) * 2 + 1
}

fn main() {
    let order = Order {
        id: 12,
        owner: String::from("ann"),
        size: (-4, 5),
        state: opaque([State::Open, State::Closed])[1],
    };
    let item = String::from("teapot");
    let add = opaque(add as fn(&str, i32, &Order, bool) -> i64);
    assert_eq!(add(&item[..3], -30, &order, true), -14);
    assert_eq!(opaque(tail(&item)), "pot");
    ignored(opaque(10));
}
