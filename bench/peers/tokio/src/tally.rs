//! Counting requests, as bench/common/tally.hpp does. Times are nanoseconds on the steady clock.

use crate::Job;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

fn cpu_time() -> u64 {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn until(time: u64) -> Duration {
    Duration::from_nanos(time.saturating_sub(now()))
}

static BEGIN: AtomicU64 = AtomicU64::new(0);
static END: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Foreground,
    Background,
    Wakeups,
}

/// Written by one task, so its atomics are plain loads and stores.
#[repr(align(128))]
pub struct Client {
    role: Role,
    last: AtomicU64,
    longest_pause: AtomicU64,
    counts: Vec<AtomicU64>,
}

impl Client {
    pub fn answered(&self, due: u64, at: u64, batch: u64) {
        if at < BEGIN.load(Relaxed) || at >= END.load(Relaxed) {
            return;
        }
        self.longest_pause.store(self.pause_by(at), Relaxed);
        self.last.store(at, Relaxed);
        let value = (at.saturating_sub(due) / batch).min((1 << 36) - 1);
        let shift = 64 - (value / 64).leading_zeros() as u64;
        let count = &self.counts[(shift * 32 + (value >> shift)) as usize];
        count.store(count.load(Relaxed) + batch, Relaxed);
    }

    fn pause_by(&self, at: u64) -> u64 {
        let pause = at - self.last.load(Relaxed).max(BEGIN.load(Relaxed));
        pause.max(self.longest_pause.load(Relaxed))
    }
}

fn quantile(counts: &[u64], share: f64) -> u64 {
    let rank = ((share * counts.iter().sum::<u64>() as f64).ceil() as u64).max(1);
    let mut seen = 0;
    for (i, count) in (0u64..).zip(counts) {
        seen += count;
        if seen >= rank {
            let shift = (i / 32).max(1) - 1;
            return ((i - shift * 32) << shift) + (1 << shift) / 2;
        }
    }
    0
}

#[derive(Default)]
pub struct Tally(Vec<&'static Client>);

impl Tally {
    pub fn add(&mut self, role: Role) -> &'static Client {
        let counts = (0..32 * 32).map(|_| AtomicU64::new(0)).collect();
        let client = Client { role, last: 0.into(), longest_pause: 0.into(), counts };
        self.0.push(Box::leak(Box::new(client)));
        self.0[self.0.len() - 1]
    }

    pub fn measure(&self, job: &Job, start: impl FnOnce()) {
        let begin = now() + job.warm_up;
        let end = begin + job.measured;
        BEGIN.store(begin, Relaxed);
        END.store(end, Relaxed);
        start();
        let [first, last] = [begin, end].map(|time| {
            std::thread::sleep(until(time));
            (cpu_time(), now())
        });
        std::thread::sleep(Duration::from_millis(1)); // for the last counts to land

        let of = |role: Role| self.0.iter().filter(move |client| client.role == role);
        let [all, background, woken] =
            [Role::Foreground, Role::Background, Role::Wakeups].map(|role| {
                let bucket = |i: usize| of(role).map(|client| client.counts[i].load(Relaxed)).sum();
                (0..32 * 32).map(bucket).collect::<Vec<u64>>()
            });
        let rate = |counts: &[u64]| counts.iter().sum::<u64>() as f64 * 1e9 / job.measured as f64;
        let [p50, p90, p99, p999] = [0.5, 0.9, 0.99, 0.999].map(|share| quantile(&all, share));
        let pause = of(Role::Foreground).map(|client| client.pause_by(end)).max().unwrap_or(0);
        let cpus = (last.0 - first.0) as f64 / (last.1 - first.1) as f64;
        print!("{} {} {p50} {p90} {p99} {p999} {pause} {cpus} 0 ", rate(&all), rate(&background));
        println!("{} {}", quantile(&woken, 0.5), quantile(&woken, 0.99));
    }
}

fn resident_bytes() -> f64 {
    let text = std::fs::read_to_string("/proc/self/statm").expect("statm");
    let pages: f64 = text.split(' ').nth(1).and_then(|word| word.parse().ok()).expect("pages");
    pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as f64
}

/// Measures `work`, which does `count` operations, and prints the figures.
pub async fn report_once(count: u64, with_memory: bool, work: impl std::future::Future) {
    let (resident, cpu, began) = (resident_bytes(), cpu_time(), now());
    let _kept = work.await;
    let took = now() - began;
    let cpus = (cpu_time() - cpu) as f64 / took as f64;
    let bytes = if with_memory { (resident_bytes() - resident) / count as f64 } else { 0.0 };
    let rate = count as f64 * 1e9 / took as f64;
    println!("{rate} 0 {took} {took} {took} {took} {took} {cpus} {bytes} 0 0");
}
