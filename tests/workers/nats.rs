//! The NATS example's workers, against a real server.

#[path = "../../examples/nats_worker/broker.rs"]
mod broker;
#[path = "../../examples/nats_worker/consume.rs"]
mod consume;

use std::path::Path;
use std::process::{Child, Command, Stdio};

use async_nats::jetstream::message::PublishMessage;
use onceledger::{Ledger, State};
use rustix::process::{Pid, Signal, kill_process};

use self::broker::{Broker, KEY_HEADER};
use crate::support::{Peer, Scratch, eventually, peer_argument, say};

const ORDERS: u32 = 10_000;

/// A server on a free port of the loopback interface. It is killed on drop.
struct Server(Child);

impl Server {
    fn start(directory: &Path) -> Self {
        // Debian puts it where only root's PATH looks.
        let started = ["nats-server", "/usr/sbin/nats-server"].into_iter().find_map(|program| {
            let mut command = Command::new(program);
            command.args(["--jetstream", "--addr", "127.0.0.1", "--port", "-1"]);
            command.arg("--store_dir").arg(directory).arg("--ports_file_dir").arg(directory);
            command.stderr(Stdio::null()).spawn().ok()
        });
        Self(started.expect("this test needs nats-server"))
    }

    fn address(&self, directory: &Path) -> String {
        let file = directory.join(format!("nats-server_{}.ports", self.0.id()));
        let read = || {
            let ports: serde_json::Value =
                serde_json::from_slice(&std::fs::read(&file).ok()?).ok()?;
            Some(ports["nats"][0].as_str()?.to_owned())
        };
        eventually("the server listens", || read().is_some());
        read().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn terminate(worker: &mut Peer) {
    kill_process(Pid::from_child(&worker.child), Signal::TERM).unwrap();
    assert_eq!(worker.hear().as_deref(), Some("drained"));
}

/// Every tenth order twice, then a reused key and a message without one.
async fn publish(broker: &Broker) -> anyhow::Result<()> {
    broker.publish((0..ORDERS).flat_map(|n| vec![n; 1 + usize::from(n % 10 == 0)])).await?;
    let reused = PublishMessage::build().header(KEY_HEADER, "order-0").payload("coffee".into());
    // The broker drops a second message with this id, which a dead letter must not be.
    let reused = reused.message_id("from-the-producer");
    for message in [reused, PublishMessage::build()] {
        broker.jetstream.send_publish("orders.new", message).await?.await?;
    }
    Ok(())
}

#[test]
#[ignore = "needs nats-server"]
fn ten_thousand_messages_take_effect_once_through_kills_and_a_drain() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    if let Some((server, directory)) = peer_argument().as_deref().and_then(|to| to.split_once(' '))
    {
        return runtime.block_on(async {
            let shutdown = consume::shutdown_signal().unwrap();
            say("ready");
            consume::consume(server, Path::new(directory), shutdown).await.unwrap();
            say("drained");
        });
    }
    let scratch = Scratch::new();
    let directory = scratch.join("");
    let server = Server::start(&directory);
    let address = server.address(&directory);
    let connect = || runtime.block_on(Broker::connect(&address)).unwrap();
    runtime.block_on(publish(&connect())).unwrap();

    let shop = consume::open_shop(&directory).unwrap();
    let count = |what: &str| {
        let query = format!("SELECT count({what}) FROM orders");
        shop.connection().query_row(&query, (), |row| row.get::<_, u32>(0)).unwrap()
    };
    let orders = Ledger::open(scratch.ledger()).unwrap().scope("orders");
    let start = || {
        let mut worker = Peer::start(format!("{address} {}", directory.display()));
        worker.hear().unwrap();
        worker
    };

    let mut workers = [(); 4].map(|()| start());
    eventually("the work is under way", || count("*") >= 500);
    workers.iter_mut().for_each(terminate);
    assert_eq!(orders.doubts().count(), 0, "a drain leaves no doubt");

    let (mut workers, mut rng) = ([(); 4].map(|()| start()), fastrand::Rng::with_seed(5));
    let mut doubts_seen = 0;
    for rows in (1000..ORDERS).step_by(450) {
        eventually("the work goes on", || count("*") >= rows);
        let worker = &mut workers[rng.usize(..4)];
        worker.kill();
        doubts_seen += orders.doubts().count();
        *worker = start();
    }
    assert!(doubts_seen > 0, "no kill came in mid-work");

    let mut broker = connect();
    eventually("every message is answered", || {
        let info = runtime.block_on(broker.consumer.info()).unwrap();
        info.num_pending == 0 && info.num_ack_pending == 0
    });
    workers.iter_mut().for_each(terminate);

    assert_eq!((count("*"), count("DISTINCT id")), (ORDERS, ORDERS));
    let states: Vec<_> = orders.list().map(|entry| entry.unwrap().state).collect();
    assert!(states == vec![State::Completed; ORDERS as usize], "not every order is completed");

    let published = u64::from(ORDERS + ORDERS / 10 + 2);
    let deliveries = broker.consumer.cached_info().delivered.consumer_sequence;
    assert!(deliveries > published, "nothing was redelivered");
    // A kill between the copy and the answer makes a second copy.
    let stream = runtime.block_on(broker.jetstream.get_stream("orders")).unwrap();
    let dead_letters = (published + 1..=stream.cached_info().state.last_sequence)
        .map(|sequence| runtime.block_on(stream.get_raw_message(sequence)).unwrap().payload);
    let bodies: std::collections::BTreeSet<_> = dead_letters.collect();
    assert_eq!(Vec::from_iter(bodies), ["", "coffee"]);
    println!("{published} messages, {deliveries} deliveries");
}
