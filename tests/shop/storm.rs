//! 2,000 orders with duplicates, through a failing gateway, 50 kills and a database restart.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use onceledger::{Ledger, State};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::server::Server;
use crate::support::{MILLI, Peer, Scratch, eventually, peer_argument, say};
use crate::{database_url, shop, world};

const ORDERS: u32 = 2_000;
const KILLS: u32 = 50;
/// How many clients may be left waiting from earlier lives. Many more would only swamp the shop.
const BACKLOG: u32 = 100;

fn is_declined(order: u32) -> bool {
    order % 100 == 99
}

/// Asks under one key until the answer is final.
async fn place(http: reqwest::Client, shop: String, order: u32) -> (u16, String) {
    let cents = if is_declined(order) { 999_999 } else { 100 + order };
    let body = json!({ "order": format!("o{order}"), "cents": cents });
    for _ in 0..600 {
        let request =
            http.post(format!("{shop}/orders")).header("idempotency-key", order).json(&body);
        if let Ok(response) = request.send().await
            && let status @ (201 | 402) = response.status().as_u16()
            && let Ok(text) = response.text().await
        {
            return (status, text);
        }
        tokio::time::sleep(500 * MILLI).await;
    }
    panic!("order {order} never got an answer");
}

async fn be_the_shop(arguments: &str) {
    let [ledger, database, world, address]: [String; 4] = serde_json::from_str(arguments).unwrap();
    let ledger = Ledger::open_async(ledger).await.unwrap();
    let listener = TcpListener::bind(address).await.unwrap();
    say("listening");
    std::thread::spawn(|| crate::support::linger());
    shop::run(&ledger, &database, &world, listener, std::future::pending()).await.unwrap();
}

#[test]
fn every_order_is_charged_once_and_nobody_intervenes() {
    let runtime = Runtime::new().unwrap();
    if let Some(arguments) = peer_argument() {
        return runtime.block_on(be_the_shop(&arguments));
    }
    let (database, scratch) = (Server::new(), Scratch::new());
    // Below the ephemeral ports, so that no client takes it while the shop is down.
    let mut addresses = (20_000..20_100).map(|port| format!("127.0.0.1:{port}"));
    let address = addresses.find(|address| std::net::TcpListener::bind(address).is_ok()).unwrap();
    let shop = format!("http://{address}");
    let (books, world) = world::app(&shop, 7);
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let world_url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, world).into_future());
    let arguments =
        json!([scratch.ledger(), database_url(&database), world_url, address]).to_string();

    let (http, answered) = (reqwest::Client::new(), Arc::new(AtomicU32::new(0)));
    let (mut clients, mut dice) = (Vec::new(), fastrand::Rng::with_seed(7));
    let mut service = None;
    // Each life of the shop gets its share of new orders, and dies when a few have been answered.
    for life in 0..=KILLS {
        drop(service.take());
        assert_eq!(service.insert(Peer::start(&arguments)).hear().unwrap(), "listening");
        let backlog = u32::try_from(clients.len()).unwrap().saturating_sub(BACKLOG);
        let enough = backlog.max(answered.load(Ordering::SeqCst) + dice.u32(5..30));
        for order in (0..ORDERS).filter(|order| order % KILLS == life) {
            for _ in 0..=u32::from(dice.u8(..5) == 0) {
                let (placing, answered) =
                    (place(http.clone(), shop.clone(), order), answered.clone());
                let client =
                    async move { (placing.await, answered.fetch_add(1, Ordering::SeqCst)).0 };
                clients.push((order, runtime.spawn(client)));
            }
        }
        if life < KILLS {
            eventually("some are answered", || answered.load(Ordering::SeqCst) >= enough);
        }
        if life == KILLS / 2 {
            database.crash();
            std::thread::sleep(Duration::from_secs(1));
            database.start();
            let enough =
                (answered.load(Ordering::SeqCst) + 1).min(clients.len().try_into().unwrap());
            eventually("the shop recovers", || answered.load(Ordering::SeqCst) >= enough);
        }
    }
    let mut answers = BTreeMap::new();
    for (order, client) in clients {
        let answer = runtime.block_on(client).unwrap();
        assert_eq!(answer.0, if is_declined(order) { 402 } else { 201 });
        assert_eq!(*answers.entry(order).or_insert_with(|| answer.clone()), answer);
    }

    let paid: Vec<_> = answers.into_values().filter(|answer| answer.0 == 201).collect();
    assert_eq!(paid.len(), 1_980);
    let ledger = Ledger::open_existing(scratch.ledger()).unwrap();
    let unsettled = [State::Accepted, State::InProgress, State::InDoubt, State::Paused];
    eventually("all is settled", || {
        books.lock().events.len() >= 2 * paid.len()
            && ledger.list().in_states(unsettled).count() == 0
    });

    let books = books.lock();
    let line =
        |it: &Value| format!("{}|{}|{}|t", it["order"], it["cents"], it["id"]).replace('"', "");
    let told = sorted(paid.iter().map(|(_, body)| line(&serde_json::from_str(body).unwrap())));
    assert_eq!(sorted(books.charges.iter().map(|(charge, ..)| line(charge))), told);
    assert_eq!(sorted(database.sql("SELECT * FROM orders").lines().map(str::to_owned)), told);

    let mut events = BTreeMap::<_, Vec<_>>::new();
    for event in &books.events {
        events.entry(event["order"].as_str()).or_default().push(&event["kind"]);
    }
    assert_eq!(events.len(), paid.len());
    assert!(events.values().all(|kinds| *kinds == ["paid", "settled"]));
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}
