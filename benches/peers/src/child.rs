//! Work that needs a process of its own.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use crate::load::{Subject, cpu_time};
use crate::slow_disk;
use crate::stores::{self, Shape};
use crate::support::memory;

pub struct Child(std::process::Child, Lines<BufReader<ChildStdout>>);

impl Child {
    /// Starts a process that opens the store and does one cycle on the key `first`.
    pub fn start(subject: &Subject, first: u64) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["child", subject.name]).arg(&subject.path).arg(first.to_string());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self(process, lines)
    }

    /// The first is the seconds that opening and a first claim took.
    pub fn answer(&mut self) -> f64 {
        self.1.next().unwrap().unwrap().parse().unwrap()
    }

    /// `cycles SECONDS BATCH` is answered with a rate, and `memory KEYS` with the peak bytes after
    /// replaying some of that many keys. `cpu` gives its processor time, and `slow` slows its disk.
    pub fn tell(&mut self, order: impl std::fmt::Display) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{order}").unwrap();
    }

    /// As `kill -9` does.
    pub fn kill(mut self) {
        self.0.kill().unwrap();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

pub fn main(arguments: &[String]) {
    let [name, path, first] = arguments else { panic!("a child takes three arguments") };
    let (started, mut next) = (Instant::now(), first.parse::<u64>().unwrap());
    let store = stores::open(name, path.as_ref(), 1, false);
    let mut caller = store.connect(&Shape::default());
    caller.commit(&[], &[next]);
    println!("{}", started.elapsed().as_secs_f64());
    caller.commit(&[next], &[]);

    for order in std::io::stdin().lines().map(Result::unwrap) {
        match order.split(' ').collect::<Vec<_>>()[..] {
            ["cycles", seconds, batch] => {
                let (time, batch) = (
                    Duration::from_secs_f64(seconds.parse().unwrap()),
                    batch.parse::<u64>().unwrap(),
                );
                let (started, first) = (Instant::now(), next);
                while started.elapsed() < time {
                    caller.cycle(&(next + 1..=next + batch).collect::<Vec<_>>());
                    next += batch;
                }
                println!("{}", (next - first) as f64 / started.elapsed().as_secs_f64());
            }
            ["slow"] => slow_disk::begin(path.as_ref()),
            ["cpu"] => println!("{}", cpu_time().as_secs_f64()),
            ["memory", keys] => {
                let keys: u64 = keys.parse().unwrap();
                (0..200_000).for_each(|_| caller.replay(fastrand::u64(..keys)));
                println!("{}", memory("VmHWM").unwrap());
            }
            _ => panic!("no such order: {order}"),
        }
    }
}

/// A range of keys that nothing else uses.
pub fn own_keys() -> u64 {
    static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed) << 40
}

impl Subject {
    /// Their rate together, and how many cores they keep busy.
    pub fn processes(&mut self, count: usize, is_slow: bool, time: Duration) -> (f64, f64) {
        drop(self.store(0).connect(&self.shape));
        let mut children: Vec<_> = (0..count).map(|_| Child::start(self, own_keys())).collect();
        for child in &mut children {
            child.answer();
        }
        let mut ask_all = |order: &str| {
            children.iter_mut().for_each(|child| child.tell(order));
            children.iter_mut().map(Child::answer).sum::<f64>()
        };
        // Each has to load what it needs of the store first.
        ask_all("cycles 0.3 1");
        let before = ask_all(if is_slow { "slow\ncpu" } else { "cpu" });
        let rate = ask_all(&format!("cycles {} 1", time.as_secs_f64()));
        (rate, (ask_all("cpu") - before) / time.as_secs_f64())
    }
}
