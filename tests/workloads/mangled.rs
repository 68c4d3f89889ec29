// Spends its time in a method.
mod shapes {
    pub struct Grid(pub u64);

    impl Grid {
        #[inline(never)]
        pub fn fill(&mut self) {
            for _ in 0..100_000_000 {
                self.0 = (self.0.wrapping_mul(6364136223846793005) + 1) ^ self.0 >> 29;
            }
        }
    }
}

fn main() {
    let mut grid = shapes::Grid(std::env::args().count() as u64);
    grid.fill();
    println!("{}", grid.0);
}
