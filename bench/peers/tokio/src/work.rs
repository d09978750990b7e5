//! What a request does, as in bench/live/work.hpp.

use std::arch::asm;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.next() % bound
    }

    pub fn exponential(&mut self, mean: u64) -> u64 {
        let unit = (self.next() >> 11) as f64 / (1u64 << 53) as f64;
        (-(mean as f64) * (-unit).ln_1p()) as u64
    }
}

#[repr(align(64))]
struct Line {
    next: usize,
    visits: u64,
}

pub struct WorkingSet(Vec<Line>);

impl WorkingSet {
    pub fn new(bytes: u64, mut random: Random) -> Self {
        let mut order: Vec<usize> = (0..bytes as usize / 64).collect();
        for i in (1..order.len()).rev() {
            order.swap(i, random.below(i as u64) as usize);
        }
        Self(order.into_iter().map(|next| Line { next, visits: 0 }).collect())
    }

    pub fn walk(&mut self) {
        let mut at = 0;
        for _ in 0..self.0.len() {
            self.0[at].visits += 1;
            at = self.0[at].next;
        }
        keep(self.0.as_ptr() as usize);
    }

    pub fn read(&self) {
        keep(self.0.iter().fold(0, |at, _| self.0[at].next));
    }
}

/// The compiler must produce `value`, and all writes so far.
fn keep(mut value: usize) -> usize {
    unsafe { asm!("/* {0} */", inout(reg) value, options(nostack)) };
    value
}

#[inline(never)]
pub fn compute(nanos: u64, steps_per_ms: u64) {
    let steps = (nanos as f64 * steps_per_ms as f64 / 1e6) as u64;
    (0..steps).fold(3usize, |value, _| keep(value.wrapping_mul(value).wrapping_add(1)));
}

pub struct Arrays {
    a: Vec<u64>,
    b: Vec<u64>,
    c: Vec<u64>,
    at: usize,
}

impl Arrays {
    pub fn new(bytes: u64) -> Self {
        let ones = vec![1; (bytes as usize / 24).max(1)];
        Self { a: ones.clone(), b: ones.clone(), c: ones, at: 0 }
    }

    pub fn multiply(&mut self) {
        let side = (self.a.len() as f64).sqrt() as usize;
        for row in 0..side {
            for column in 0..side {
                let terms = self.a[row * side..][..side].iter().enumerate();
                self.c[row * side + column] =
                    terms.map(|(k, a)| a * self.b[k * side + column]).sum();
            }
        }
        keep(self.c.as_ptr() as usize);
    }

    pub fn stream(&mut self) {
        let part = self.at..self.a.len().min(self.at + 10_922);
        let sources = self.b[part.clone()].iter().zip(&self.c[part.clone()]);
        self.a[part.clone()].iter_mut().zip(sources).for_each(|(a, (b, c))| *a = b + 3 * c);
        self.at = part.end % self.a.len();
        keep(self.a.as_ptr() as usize);
    }
}
