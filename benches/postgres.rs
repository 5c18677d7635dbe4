//! The ledger on PostgreSQL against the usual hand-written table, on one private server.
//!
//! `cargo bench --features postgres --bench postgres` prints cycles a second, and their ratios.

#[path = "../tests/postgres/harness/server.rs"]
mod server;
mod support;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use onceledger::{Claim, Fingerprint, Ledger, Scope};
use sha2::{Digest, Sha256};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, Config, NoTls, Statement};

use self::server::{PASSWORD, Server};
use self::support::{Fresh, RESULT, key};

const STORED: u64 = 100_000;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(700);

const TABLE: &str = "
    CREATE TABLE idempotency (
        scope text, key text, fingerprint bytea NOT NULL, state text NOT NULL, result bytea,
        created_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (scope, key));
    CREATE INDEX ON idempotency (created_at)";

/// A connection with its two statements prepared.
struct ByHand(Client, Statement, Statement);

impl ByHand {
    async fn connect(port: u16) -> Self {
        let socket = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let mut config = Config::new();
        config.user("ledger").password(PASSWORD).dbname("postgres");
        let (client, traffic) = config.connect_raw(socket, NoTls).await.unwrap();
        tokio::spawn(traffic);
        let claim = "INSERT INTO idempotency (scope, key, fingerprint, state)
            VALUES ('charges', $1, $2, 'in progress') ON CONFLICT DO NOTHING";
        let complete = "UPDATE idempotency SET state = 'completed', result = $2
            WHERE scope = 'charges' AND key = $1";
        let (claim, complete) = (client.prepare(claim).await, client.prepare(complete).await);
        Self(client, claim.unwrap(), complete.unwrap())
    }

    async fn cycle(&self, n: u64) {
        let (Self(client, claim, complete), key) = (self, key(n));
        let (key, fingerprint) = (str::from_utf8(&key).unwrap(), Sha256::digest(key));
        assert_eq!(client.execute(claim, &[&key, &&fingerprint[..]]).await.unwrap(), 1);
        assert_eq!(client.execute(complete, &[&key, &RESULT.as_bytes()]).await.unwrap(), 1);
    }
}

async fn cycle_async(scope: &Scope, n: u64) {
    let key = key(n);
    let Ok(Claim::Granted(attempt)) = scope.claim_async(key, Fingerprint::of_bytes(key)).await
    else {
        panic!("a new key was not granted");
    };
    attempt.complete_async(RESULT).await.unwrap();
}

/// The cycles a second that `callers` get through in one round. Each is given the round's end.
fn rate(callers: impl FnOnce(Instant) -> u32) -> f64 {
    let started = Instant::now();
    f64::from(callers(started + ROUND)) / started.elapsed().as_secs_f64()
}

fn on_threads<C: Sync>(callers: &[C], fresh: &Fresh, cycle: impl Fn(&C, u64) + Sync) -> f64 {
    rate(|end| {
        let call = |caller| {
            let turns = std::iter::repeat(1).take_while(|_| Instant::now() < end);
            turns.inspect(|_| cycle(caller, fresh.take(1).start)).sum::<u32>()
        };
        std::thread::scope(|threads| {
            let threads: Vec<_> =
                callers.iter().map(|caller| threads.spawn(|| call(caller))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        })
    })
}

#[derive(Clone)]
enum Task {
    ByHand(Arc<ByHand>),
    Ledger(Scope),
}

fn on_tasks(runtime: &Runtime, tasks: &[Task], fresh: &Arc<Fresh>) -> f64 {
    rate(|end| {
        let call = |task: Task, fresh: Arc<Fresh>| async move {
            let mut cycles = 0;
            while Instant::now() < end {
                match &task {
                    Task::ByHand(by_hand) => by_hand.cycle(fresh.take(1).start).await,
                    Task::Ledger(scope) => cycle_async(scope, fresh.take(1).start).await,
                }
                cycles += 1;
            }
            cycles
        };
        let tasks: Vec<_> =
            tasks.iter().map(|task| runtime.spawn(call(task.clone(), fresh.clone()))).collect();
        tasks.into_iter().map(|task| runtime.block_on(task).unwrap()).sum()
    })
}

/// The two take turns, so that both meet the same noise. The first round only warms up.
fn compare(callers: &str, by_hand: impl Fn() -> f64, ledger: impl Fn() -> f64) {
    let rounds: Vec<_> = (0..=ROUNDS).map(|_| (by_hand(), ledger())).collect();
    let median = |pick: fn(&(f64, f64)) -> f64| {
        let mut figures: Vec<_> = rounds[1..].iter().map(pick).collect();
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    };
    let (by_hand, ledger, ratio) = (median(|r| r.0), median(|r| r.1), median(|r| r.1 / r.0));
    println!("| {callers} | {by_hand:.0} | {ledger:.0} | {ratio:.2} |");
}

fn main() {
    // `cargo test --all-targets` runs this too, and must not need a server.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let (server, fresh) = (Server::new(), Arc::new(Fresh::default()));
    let scope = Ledger::connect(server.url("onceledger")).unwrap().scope("charges");
    (0..STORED / 500).for_each(|_| support::batch_cycle(&scope, fresh.take(500)));
    server.sql(&format!(
        "{TABLE}; INSERT INTO idempotency SELECT 'charges', gen_random_uuid(), sha256(''),
            'completed', '{RESULT}' FROM generate_series(1, {STORED})"
    ));
    server.sql("VACUUM ANALYZE");
    server.sql("CHECKPOINT");

    println!("PostgreSQL {}\n", server.sql("SHOW server_version"));
    println!("| callers | by hand | onceledger | ratio |\n|---|---|---|---|");
    for (label, callers) in [("1 thread", 1), ("64 threads", 64)] {
        // A runtime to a connection, as in the blocking `postgres` crate.
        let connect = |_| {
            let runtime = Builder::new_current_thread().enable_io().build().unwrap();
            (runtime.block_on(ByHand::connect(server.port)), runtime)
        };
        let connections: Vec<_> = (0..callers).map(connect).collect();
        compare(
            label,
            || {
                on_threads(&connections, &fresh, |(by_hand, runtime), n| {
                    runtime.block_on(by_hand.cycle(n));
                })
            },
            || on_threads(&vec![scope.clone(); callers], &fresh, support::cycle),
        );
    }

    let runtime = Runtime::new().unwrap();
    for (label, port) in
        [("64 tasks", server.port), ("64 tasks, 1 ms each way", far_from(server.port))]
    {
        let connect = |_| Task::ByHand(Arc::new(runtime.block_on(ByHand::connect(port))));
        let scope = Ledger::connect(server::url_at(port, "onceledger")).unwrap().scope("charges");
        let (by_hand, ledger): (Vec<_>, _) =
            ((0..64).map(connect).collect(), vec![Task::Ledger(scope); 64]);
        compare(
            label,
            || on_tasks(&runtime, &by_hand, &fresh),
            || on_tasks(&runtime, &ledger, &fresh),
        );
    }
}

/// A port that leads to `port`, with a delay of 1 ms in each direction.
fn far_from(port: u16) -> u16 {
    fn carry(mut from: TcpStream, mut to: TcpStream) -> std::io::Result<()> {
        to.set_nodelay(true)?;
        let mut bytes = vec![0; 1 << 18];
        while let length @ 1.. = from.read(&mut bytes)? {
            std::thread::sleep(Duration::from_millis(1));
            to.write_all(&bytes[..length])?;
        }
        to.shutdown(Shutdown::Write)
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let back = (server.try_clone().unwrap(), client.try_clone().unwrap());
            for (from, to) in [(client, server), back] {
                std::thread::spawn(move || carry(from, to));
            }
        }
    });
    near
}
