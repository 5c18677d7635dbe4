use axum::body::Body;
use axum::extract::State;
use axum::http::{Request, Response, StatusCode};
use axum::{Extension, Router, routing::post};
use onceledger::Ctx;
use onceledger::http::encode_response;
use tower::ServiceExt;

use super::Rig;
use super::gateway::{MockGateway, Trouble};
use crate::support::{HOUR, WEEK};

include!("book/webhook.rs");

async fn charge(
    State(gateway): State<MockGateway>,
    Extension(ctx): Extension<Ctx>,
) -> Result<String, StatusCode> {
    let receipt = gateway.charge(ctx.downstream_key(), 450).or(Err(StatusCode::BAD_GATEWAY))?;
    receipt.ok_or(StatusCode::PAYMENT_REQUIRED)
}

async fn send(rig: &Rig, layer: &IdempotencyLayer, body: &'static str) -> u16 {
    let app = Router::new().route("/", post(charge)).layer(layer.clone());
    let request = Request::post("/").header("idempotency-key", "k").body(Body::from(body));
    let response = app.with_state(rig.gateway.clone()).oneshot(request.unwrap()).await;
    response.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_handler_that_times_out_leaves_a_doubt_whose_502_lasts_until_it_is_resolved() {
    let rig = Rig::new();
    let api = rig.ledger.scope("api");
    let layer = IdempotencyLayer::single_tenant(api.clone());
    rig.gateway.next(Trouble::TimesOutAfterCharging);
    for _ in 0..3 {
        assert_eq!(send(&rig, &layer, "").await, 502);
        rig.wait(2 * WEEK);
    }
    let listed = api.doubts().next().unwrap().unwrap();
    let receipt = rig.gateway.find(&listed.downstream_key()).unwrap();
    let doubt = api.take_doubt(listed.key()).unwrap().unwrap();
    doubt.complete(encode_response(&Response::new(receipt))).unwrap();
    assert_eq!((send(&rig, &layer, "").await, rig.gateway.charged()), (200, vec![450]));
}

#[tokio::test]
async fn a_webhook_that_failed_once_is_handled_once_by_its_resends() {
    let troubles = [Trouble::TimesOutBeforeCharging, Trouble::TimesOutAfterCharging];
    for (trouble, delay, status) in
        [(troubles[0], HOUR, 200), (troubles[1], HOUR, 200), (troubles[1], 25 * HOUR, 502)]
    {
        let rig = Rig::new();
        let layer = webhook_layer(&rig.ledger);
        rig.gateway.next(trouble);
        assert_eq!(send(&rig, &layer, r#"{"id":"e","attempts":[]}"#).await, 502);
        for _ in 0..3 {
            rig.wait(delay);
            assert_eq!(send(&rig, &layer, r#"{"id":"e","attempts":[1]}"#).await, status);
        }
        assert_eq!(rig.gateway.charged(), [450]);
        assert_eq!(rig.ledger.scope("webhooks").doubts().count(), usize::from(status == 502));
    }
}
