//! The Tokio peer. bench/common/job.hpp describes its input and output.

mod links;
mod programs;
mod serve;
mod tally;
mod work;

use std::io::Read;

#[derive(Clone, Copy)]
pub struct Handler {
    pub state: u64,
    pub compute: u64,
    pub think: u64,
    pub is_client: bool,
    pub instead_of_walk: u64,
}

pub struct Job {
    pub program: String,
    pub workers: u64,
    pub count: u64,
    pub hogs: u64,
    pub state: u64,
    pub work: u64,
    pub interval: u64,
    pub seed: u64,
    pub steps_per_ms: u64,
    pub warm_up: u64,
    pub measured: u64,
    pub handlers: Vec<Handler>,
}

fn read_job() -> Job {
    let mut text = String::new();
    std::io::stdin().read_to_string(&mut text).expect("a job");
    let mut words = text.split_whitespace();
    let program = words.next().expect("a program").to_owned();
    let n: Vec<u64> = words.map(|word| word.parse().expect("a number")).collect();
    let handler = |h: &[u64]| Handler {
        state: h[0],
        compute: h[1],
        think: h[2],
        is_client: h[3] != 0,
        instead_of_walk: h[4],
    };
    Job {
        program,
        workers: n[0],
        count: n[1],
        hogs: n[2],
        state: n[3],
        work: n[4],
        interval: n[5],
        seed: n[6],
        steps_per_ms: n[7],
        warm_up: n[8],
        measured: n[9],
        handlers: n[10..].chunks(5).map(handler).collect(),
    }
}

fn tokio_version() -> Option<&'static str> {
    let (_, rest) = include_str!("../Cargo.lock").split_once("name = \"tokio\"\nversion = \"")?;
    rest.split('"').next()
}

fn main() {
    if std::env::args().nth(1).as_deref() == Some("--version") {
        return println!("Tokio {}", tokio_version().expect("Tokio in the lock file"));
    }
    if std::env::args().nth(1).as_deref() == Some("serve-as") {
        serve::serve(std::env::args().nth(3).expect("a way of reading"));
    }
    let job: &'static Job = Box::leak(Box::new(read_job()));
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1) };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(job.workers as usize)
        .enable_all()
        .build()
        .expect("a runtime");
    let _inside = runtime.enter();
    let mut stage = programs::Stage::new(job);
    stage.prepare();
    if let Some(once) = stage.once {
        runtime.block_on(runtime.spawn(once)).expect("it to finish");
    } else {
        let actors = stage.actors;
        stage.tally.measure(job, || {
            runtime.spawn(async { actors.into_iter().map(tokio::spawn).for_each(drop) });
        });
    }
    std::process::exit(0);
}
