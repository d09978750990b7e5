//! The programs of bench/live/programs.hpp.

use crate::links::{self, Socket};
use crate::tally::{now, report_once, until, Role, Tally};
use crate::work::{compute, Arrays, Random, WorkingSet};
use crate::Job;
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::{mpsc::channel, oneshot, Semaphore};
use tokio::task::{yield_now, JoinHandle};

type Actor = Pin<Box<dyn Future<Output = ()> + Send>>;

pub struct Stage {
    job: &'static Job,
    seeds: u64,
    pub tally: Tally,
    pub actors: Vec<Actor>,
    pub once: Option<Actor>,
}

const BATCH: u64 = 256;
const ONE_BYTE: [(usize, usize); 2] = [(1, 1), (1, 1)];
const FILE_SERVER: [(usize, usize); 2] = [(59, 59 + 16384), (59 + 16384, 55)];

async fn sleep_until(time: u64) {
    tokio::time::sleep(until(time)).await;
}

/// Runs `$step` for ever, and counts each as `$operations`.
macro_rules! add_loop {
    ($stage:ident, $role:expr, $operations:expr, $step:block) => {{
        let client = $stage.tally.add($role);
        $stage.add(async move {
            let mut began = now();
            loop {
                $step
                let at = now();
                client.answered(std::mem::replace(&mut began, at), at, $operations);
            }
        })
    }};
}

/// Makes each `$call` when it is due, and then computes for the job's work.
macro_rules! add_caller {
    ($stage:ident, $call:block) => {{
        let (job, client, mut random) = ($stage.job, $stage.tally.add(Role::Foreground), $stage.random());
        $stage.add(async move {
            let mut due = now();
            loop {
                $call
                let mut at = now();
                client.answered(due, at, 1);
                if job.work != 0 {
                    compute(job.work, job.steps_per_ms);
                    at = now();
                }
                due = if job.interval == 0 { at } else { due + random.exponential(job.interval) };
                if due > at {
                    sleep_until(due).await;
                }
            }
        })
    }};
}

impl Stage {
    pub fn new(job: &'static Job) -> Self {
        Self { job, seeds: 0, tally: Tally::default(), actors: Vec::new(), once: None }
    }

    pub fn prepare(&mut self) {
        let job = self.job;
        let each: fn(&mut Self) = match job.program.as_str() {
            "handlers" => return self.handlers(),
            "mixed" => return self.mixed(),
            "service" => return self.service(),
            "schbench" => return self.schbench(),
            "spawn" => return self.spawn(),
            "skynet" => return self.skynet(),
            "parked" => return self.parked(),
            "tcp-rr" => |s| s.pair(links::open_tcp(), ONE_BYTE, s.job.state),
            "udp-rr" => |s| s.pair(links::open_udp(), ONE_BYTE, s.job.state),
            "tbench" => |s| s.pair(links::open_tcp(), FILE_SERVER, s.job.state),
            "hackbench" => Self::hackbench_on_channels,
            "hackbench-pipes" => |s| s.hackbench_on_descriptors(true),
            "hackbench-sockets" => |s| s.hackbench_on_descriptors(false),
            "producer-consumer" => Self::producer_consumer,
            "stream" => Self::stream,
            "build" => Self::build,
            "staged" => Self::staged,
            "yield" => Self::yielder,
            "ping-pong" => Self::ping_pong,
            "sleep" => Self::sleeper,
            other => panic!("there is no program {other}"),
        };
        (0..job.count).for_each(|_| each(self));
    }

    fn add(&mut self, actor: impl Future<Output = ()> + Send + 'static) {
        self.actors.push(Box::pin(actor));
    }

    fn random(&mut self) -> Random {
        self.seeds += 1;
        Random((self.job.seed << 32) + self.seeds)
    }

    fn state(&mut self, bytes: u64) -> WorkingSet {
        WorkingSet::new(bytes, self.random())
    }

    fn staged(&mut self) {
        const WAITS: u64 = 4;
        let (job, client) = (self.job, self.tally.add(Role::Foreground));
        let (mut random, mut state) = (self.random(), self.state(job.state));
        self.add(async move {
            loop {
                let began = now();
                for _ in 0..WAITS {
                    sleep_until(now() + random.exponential(job.work / WAITS)).await;
                }
                state.walk();
                client.answered(began, now(), 1);
            }
        });
    }

    fn handlers(&mut self) {
        let job = self.job;
        for &h in &job.handlers {
            let client =
                self.tally.add(if h.is_client { Role::Foreground } else { Role::Background });
            let (mut random, mut state) = (self.random(), self.state(h.state));
            self.add(async move {
                let (mut due, mut has_state) = (now(), true);
                loop {
                    let mut think = random.exponential(h.think);
                    if h.instead_of_walk != 0 {
                        has_state ^= random.below(200) == 0;
                        think += if random.below(50) == 0 { 1_000_000 } else { 0 };
                    }
                    if has_state {
                        state.walk();
                    }
                    compute(
                        if has_state { h.compute } else { h.instead_of_walk },
                        job.steps_per_ms,
                    );
                    let done = now();
                    client.answered(due, done, 1);
                    let is_paced = h.is_client && job.interval != 0;
                    due = if is_paced {
                        due + random.exponential(job.interval)
                    } else {
                        done + think
                    };
                    if due > now() {
                        sleep_until(due).await;
                    } else {
                        yield_now().await;
                    }
                }
            });
        }
    }

    fn pair(
        &mut self,
        ends: std::io::Result<[Socket; 2]>,
        script: [(usize, usize); 2],
        bytes: u64,
    ) {
        let [mut near, mut far] = ends.expect("another connection");
        let (mut ours, mut theirs) = (vec![0; script[0].1 + 63], vec![0; script[0].1 + 63]);
        let (mut state, mut turn) = (self.state(bytes), 0);
        add_caller!(self, {
            near.write_all(&ours[..script[turn].0]).await;
            near.take(&mut ours, script[turn].1).await;
            turn = 1 - turn;
        });
        self.add(async move {
            for (request, response) in script.into_iter().cycle() {
                far.take(&mut theirs, request).await;
                state.walk();
                far.write_all(&theirs[..response]).await;
            }
        });
    }

    fn mixed(&mut self) {
        for _ in 0..self.job.hogs {
            let mut state = self.state(self.job.state);
            add_loop!(self, Role::Background, 1, {
                state.walk();
                yield_now().await;
            });
        }
        (0..self.job.count).for_each(|_| self.pair(links::open_tcp(), ONE_BYTE, 0));
    }

    fn hackbench_on_channels(&mut self) {
        let mut outlets = Vec::new();
        for _ in 0..20 {
            let (outlet, mut inlet) = channel::<(u64, [u8; 92])>(64);
            outlets.push(outlet);
            let client = self.tally.add(Role::Foreground);
            self.add(async move {
                while let Some((sent, _)) = inlet.recv().await {
                    client.answered(sent, now(), 1);
                }
            });
        }
        for outlets in vec![outlets; 20] {
            self.add(async move {
                for outlet in outlets.iter().cycle() {
                    outlet.send((now(), [0; 92])).await.ok();
                }
            });
        }
    }

    fn hackbench_on_descriptors(&mut self, pipes: bool) {
        let wires: Vec<_> = (0..20).map(|_| links::open_shared(pipes)).collect();
        for &[inlet, _] in &wires {
            let (client, mut message) = (self.tally.add(Role::Foreground), [0; 100]);
            self.add(async move {
                loop {
                    inlet.read_exact(&mut message).await;
                    let sent = u64::from_le_bytes(message[..8].try_into().expect("8 bytes"));
                    client.answered(sent, now(), 1);
                }
            });
        }
        for wires in vec![wires; 20] {
            self.add(async move {
                let mut message = [0; 100];
                for [_, outlet] in wires.iter().cycle() {
                    message[..8].copy_from_slice(&now().to_le_bytes());
                    outlet.write_all(&message).await;
                }
            });
        }
    }

    fn service(&mut self) {
        let (requests, mut inbox) = channel::<oneshot::Sender<()>>(self.job.count as usize);
        let mut state = self.state(self.job.state);
        self.add(async move {
            while let Some(reply) = inbox.recv().await {
                state.walk();
                reply.send(()).ok();
            }
        });
        for requests in vec![requests; self.job.count as usize] {
            add_caller!(self, {
                let (reply, answer) = oneshot::channel();
                requests.send(reply).await.ok();
                answer.await.ok();
            });
        }
    }

    fn schbench(&mut self) {
        let job = self.job;
        let (idle, mut inbox) = channel::<oneshot::Sender<u64>>(job.count as usize);
        self.add(async move {
            while let Some(worker) = inbox.recv().await {
                worker.send(now()).ok();
            }
        });
        for idle in vec![idle; job.count as usize] {
            let (client, wakeups) =
                (self.tally.add(Role::Foreground), self.tally.add(Role::Wakeups));
            let mut matrices = Arrays::new(job.state);
            self.add(async move {
                loop {
                    let (wake, wakeup) = oneshot::channel();
                    idle.send(wake).await.ok();
                    let woken = wakeup.await.expect("a wakeup");
                    let at = now();
                    sleep_until(at + job.work).await;
                    wakeups.answered(woken, at, 1);
                    matrices.multiply();
                    client.answered(woken, now(), 1);
                }
            });
        }
    }

    fn producer_consumer(&mut self) {
        let job = self.job;
        let (fill, mut full) = channel::<WorkingSet>(1);
        let (drain, mut empty) = channel(1);
        let mut lines = self.state(job.state);
        add_loop!(self, Role::Foreground, 1, {
            compute(job.work, job.steps_per_ms);
            lines.walk();
            fill.send(lines).await.ok();
            lines = empty.recv().await.expect("the lines back");
        });
        self.add(async move {
            while let Some(lines) = full.recv().await {
                lines.read();
                drain.send(lines).await.ok();
            }
        });
    }

    fn stepwise(&mut self, mut piece: impl FnMut() + Send + 'static) {
        let mut done = 0u64;
        add_loop!(self, Role::Foreground, 1, {
            piece();
            done += 1;
            if done % 20 == 0 {
                sleep_until(now() + 20_000).await;
            } else {
                yield_now().await;
            }
        });
    }

    fn stream(&mut self) {
        let mut arrays = Arrays::new(self.job.state);
        self.stepwise(move || arrays.stream());
    }

    fn build(&mut self) {
        let (job, mut state) = (self.job, self.state(self.job.state));
        self.stepwise(move || {
            state.walk();
            compute(job.work, job.steps_per_ms);
        });
    }

    fn yielder(&mut self) {
        add_loop!(self, Role::Foreground, BATCH, {
            for _ in 0..BATCH {
                yield_now().await;
            }
        });
    }

    fn ping_pong(&mut self) {
        let (ping, mut pinged) = channel(1);
        let (pong, mut ponged) = channel(1);
        add_loop!(self, Role::Foreground, BATCH, {
            for _ in 0..BATCH {
                ping.send(1i64).await.ok();
                ponged.recv().await;
            }
        });
        self.add(async move {
            while let Some(number) = pinged.recv().await {
                pong.send(number).await.ok();
            }
        });
    }

    fn spawn(&mut self) {
        let at_once = self.job.count;
        let (repeats, mut tasks) = ((BATCH / at_once).max(1), Vec::new());
        add_loop!(self, Role::Foreground, repeats * at_once, {
            for _ in 0..repeats {
                tasks.extend((0..at_once).map(|_| tokio::spawn(async {})));
                for task in tasks.drain(..) {
                    task.await.ok();
                }
            }
        });
    }

    fn skynet(&mut self) {
        fn sum_of(first: u64, size: u64) -> JoinHandle<u64> {
            if size <= 1 {
                return tokio::spawn(async move { first * size });
            }
            tokio::spawn(async move {
                let child =
                    |i: u64| sum_of(first + size * i / 10, size * (i + 1) / 10 - size * i / 10);
                let mut sum = 0;
                for task in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(child) {
                    sum += task.await.expect("a sum");
                }
                sum
            })
        }
        let leaves = self.job.count;
        self.once = Some(Box::pin(report_once(leaves, false, async move {
            assert_eq!(sum_of(0, leaves).await.ok(), Some(leaves * (leaves - 1) / 2));
        })));
    }

    fn sleeper(&mut self) {
        let (length, client) = (self.job.work, self.tally.add(Role::Foreground));
        self.add(async move {
            loop {
                let due = now() + length;
                sleep_until(due).await;
                client.answered(due, now(), 1);
            }
        });
    }

    fn parked(&mut self) {
        static GATE: Semaphore = Semaphore::const_new(0);
        static ARRIVED: AtomicU64 = AtomicU64::new(0);
        let count = self.job.count;
        self.once = Some(Box::pin(report_once(count, true, async move {
            let wait = || async {
                ARRIVED.fetch_add(1, Relaxed);
                GATE.acquire().await.ok();
            };
            let tasks: Vec<_> = (0..count).map(|_| tokio::spawn(wait())).collect();
            while ARRIVED.load(Relaxed) < count {
                sleep_until(now() + 1_000_000).await;
            }
            tasks
        })));
    }
}
