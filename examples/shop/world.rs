//! Stands in for a payment gateway and a subscriber to events. One call in eight goes wrong.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

/// A real gateway remembers a key for a day. This one's short memory lets a late repeat show.
const REMEMBERS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Books {
    /// Each charge, with its key and its time.
    pub charges: Vec<(Value, String, Instant)>,
    pub events: Vec<Value>,
    event_keys: HashSet<String>,
}

#[derive(Clone)]
struct World {
    books: Arc<Mutex<Books>>,
    dice: Arc<Mutex<fastrand::Rng>>,
    http: reqwest::Client,
    shop: String,
}

pub fn app(shop: &str, seed: u64) -> (Arc<Mutex<Books>>, Router) {
    let dice = Arc::new(Mutex::new(fastrand::Rng::with_seed(seed)));
    let world =
        World { books: Arc::default(), dice, http: reqwest::Client::new(), shop: shop.to_owned() };
    let app = Router::new()
        .route("/charges", post(charge))
        .route("/charges/{key}", get(search))
        .route("/events", post(hear))
        .layer(from_fn_with_state(world.clone(), trouble));
    (world.books.clone(), app.with_state(world))
}

async fn trouble(State(world): State<World>, request: Request, next: Next) -> Response {
    let roll = world.dice.lock().u8(..32);
    match roll {
        0 => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        1 => return (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1")]).into_response(),
        _ => {}
    }
    let response = next.run(request).await;
    match roll {
        2 => StatusCode::BAD_GATEWAY.into_response(),
        3 => std::future::pending().await,
        _ => response,
    }
}

fn key_of(headers: &HeaderMap) -> String {
    headers.get("idempotency-key").and_then(|key| key.to_str().ok()).unwrap_or_default().to_owned()
}

async fn charge(
    State(world): State<World>,
    headers: HeaderMap,
    Json(order): Json<Value>,
) -> Response {
    if order["cents"].as_u64() > Some(100_000) {
        return StatusCode::PAYMENT_REQUIRED.into_response();
    }
    let (key, charges) = (key_of(&headers), &mut world.books.lock().charges);
    let mut recent = charges.iter().rev().take_while(|(.., at)| at.elapsed() < REMEMBERS);
    if let Some((charge, ..)) = recent.find(|(_, known, _)| *known == key) {
        return Json(charge).into_response();
    }
    let id = format!("ch_{}", charges.len() + 1);
    let charge = json!({ "id": id, "order": order["order"], "cents": order["cents"] });
    println!("charged {charge}");
    charges.push((charge.clone(), key, Instant::now()));
    tokio::spawn(tell_shop(world.clone(), charge.clone()));
    Json(charge).into_response()
}

/// Delivers the settlement twice, as webhooks sometimes are, trying for ten minutes at most.
async fn tell_shop(world: World, settlement: Value) {
    let mut delivered = 0;
    for _ in 0..600 {
        let request =
            world.http.post(format!("{}/webhooks", world.shop)).header("signature", "demo");
        let sent = request.json(&settlement).send().await;
        delivered += u8::from(sent.is_ok_and(|response| response.status().is_success()));
        if delivered == 2 {
            return;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn search(State(world): State<World>, Path(key): Path<String>) -> Json<Option<Value>> {
    let charges = &world.books.lock().charges;
    Json(charges.iter().find(|(_, known, _)| *known == key).map(|(charge, ..)| charge.clone()))
}

async fn hear(State(world): State<World>, headers: HeaderMap, Json(event): Json<Value>) {
    let mut books = world.books.lock();
    if books.event_keys.insert(key_of(&headers)) {
        println!("heard {event}");
        books.events.push(event);
    }
}
