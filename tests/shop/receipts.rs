//! Receipts in sqlx transactions.

use std::assert_matches;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode};
use axum::{Extension, Router, routing::post};
use onceledger::http::IdempotencyLayer;
use onceledger::receipt::{Error, PgReceipts};
use onceledger::{Ctx, Ledger, ManualClock, Outcome, RunError};
use sqlx::{PgConnection, PgPool};
use tower::ServiceExt;

use crate::server::Server;
use crate::support::{ANY, HOUR, WEEK, granted};

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let server = Server::new();
    server.sql("CREATE TABLE rows (scope text)");
    server
});

struct Rig {
    receipts: PgReceipts,
    clock: ManualClock,
    name: &'static str,
}

impl Rig {
    async fn new(name: &'static str) -> Self {
        let clock = ManualClock::new();
        Self::on(&Ledger::builder().clock(clock.clone()).temporary().unwrap(), clock, name).await
    }

    async fn on(ledger: &Ledger, clock: ManualClock, name: &'static str) -> Self {
        let pool = PgPool::connect(&crate::database_url(&SERVER)).await.unwrap();
        let scope = ledger.scope(name).deadline(HOUR);
        Self { receipts: PgReceipts::new(&scope, pool).await.unwrap(), clock, name }
    }

    async fn order(&self, key: &str) -> i64 {
        let work = async |db: &mut PgConnection, _| add_row(db, self.name).await.map(Outcome::Done);
        self.receipts.run(key, ANY, work).await.unwrap().value
    }

    async fn transact(&self, ctx: &Ctx) -> Outcome<i64, anyhow::Error> {
        self.receipts
            .transact(ctx, async |db| add_row(db, self.name).await.map(Outcome::Done))
            .await
            .unwrap()
    }

    fn rows(&self) -> String {
        SERVER.sql(&format!("SELECT count(*) FROM rows WHERE scope = '{}'", self.name))
    }
}

async fn add_row(db: &mut PgConnection, scope: &str) -> anyhow::Result<i64> {
    sqlx::query("INSERT INTO rows VALUES ($1)").bind(scope).execute(&mut *db).await?;
    let count = sqlx::query_scalar("SELECT count(*) FROM rows WHERE scope = $1");
    Ok(count.bind(scope).fetch_one(db).await?)
}

async fn a_crash_before_or_after_the_commit_leaves_one_row(rig: Rig) {
    let scope = rig.receipts.scope();
    drop(granted(scope.claim_async("before", ANY).await));
    rig.transact(&granted(scope.claim_async("after", ANY).await)).await;
    assert_eq!(
        [rig.order("after").await, rig.order("before").await, rig.order("before").await],
        [1, 2, 2]
    );
    assert_eq!(rig.rows(), "2");
}

#[tokio::test]
async fn a_crash_resolves_itself_on_either_store_and_the_calls_can_be_spawned() {
    let rig = Rig::new("directory").await;
    tokio::spawn(a_crash_before_or_after_the_commit_leaves_one_row(rig)).await.unwrap();
    #[cfg(feature = "postgres")]
    {
        let ledger = Ledger::connect_async(SERVER.url("keys")).await.unwrap();
        let rig = Rig::on(&ledger, ManualClock::new(), "schema").await;
        a_crash_before_or_after_the_commit_leaves_one_row(rig).await;
    }
}

#[tokio::test]
async fn work_that_fails_or_ignores_a_failed_query_commits_nothing_and_can_run_again() {
    let rig = Rig::new("failures").await;
    for is_ignored in [false, true] {
        let work = async |db: &mut PgConnection, _| {
            add_row(db, rig.name).await?;
            let failed = sqlx::query("SELECT 1 / 0").execute(db).await;
            if !is_ignored {
                failed?;
            }
            anyhow::Ok(Outcome::Done(0))
        };
        assert_matches!(rig.receipts.run("k", ANY, work).await, Err(RunError::NotDone(_)));
    }
    assert_eq!(rig.order("k").await, 1);
}

#[tokio::test]
async fn a_stale_holder_does_nothing_and_a_hook_finishes_the_writes_once() {
    let rig = Rig::new("hooks").await;
    let scope = rig.receipts.scope();
    let stale = granted(scope.claim_async("k", ANY).await);
    rig.clock.advance(HOUR);
    let Outcome::NotDone(why) = rig.transact(&stale).await else { panic!("it ran") };
    assert_matches!(why.downcast_ref(), Some(Error::NotHolder));

    for _ in 0..2 {
        let doubt = scope.take_doubt_async("k").await.unwrap().unwrap();
        assert_matches!(rig.transact(&doubt).await, Outcome::Done(1));
    }
    assert_eq!((rig.order("k").await, rig.rows()), (1, "1".into()));
    assert_eq!(rig.receipts.prune().await.unwrap(), 0);
    rig.clock.advance(WEEK);
    assert_eq!(rig.receipts.prune().await.unwrap(), 1);
}

#[tokio::test]
async fn after_a_crash_between_commit_and_settle_a_retry_gets_the_handlers_response() {
    let rig = Rig::new("http").await;
    let receipts = rig.receipts.clone();
    let handler = move |Extension(ctx): Extension<Ctx>| async move {
        let status =
            if ctx.key() == b"refused" { StatusCode::CONFLICT } else { StatusCode::CREATED };
        let work = async |db: &mut PgConnection| {
            anyhow::Ok((
                status,
                [("location", "/orders/7")],
                add_row(db, "http").await?.to_string(),
            ))
        };
        let response = receipts.respond(&ctx, work).await.unwrap();
        assert!(ctx.key() != b"crashes", "after the commit");
        response
    };
    let layer = IdempotencyLayer::single_tenant(rig.receipts.scope().clone());
    let app = Router::new().route("/", post(handler)).layer(layer);
    let send = async |key| {
        let request = Request::post("/").header("idempotency-key", key).body(Body::empty());
        app.clone().oneshot(request.unwrap()).await.unwrap()
    };
    assert_eq!([send("refused").await.status(), send("crashes").await.status()], [409, 500]);
    let (head, body) = send("crashes").await.into_parts();
    assert_eq!(
        (head.status.as_u16(), head.headers["location"].as_bytes()),
        (201, &b"/orders/7"[..])
    );
    assert_eq!((to_bytes(body, 9).await.unwrap(), rig.rows()), ("1".into(), "1".into()));
}

#[tokio::test]
async fn after_a_gateway_call_no_failed_transaction_frees_the_key() {
    let rig = Rig::new("gateway").await;
    let (receipts, tries) = (rig.receipts.clone(), Arc::new(AtomicU32::new(0)));
    let scope = rig.receipts.scope().reconcile_with_async(HOUR, move |ctx| {
        let (receipts, turn) = (receipts.clone(), tries.fetch_add(1, Ordering::SeqCst));
        async move {
            let finish = async |db: &mut PgConnection| match turn {
                0 => anyhow::bail!("deadlock"),
                1 => Ok(Outcome::not_done(anyhow::anyhow!("locked"))),
                _ => add_row(db, "gateway").await.map(Outcome::Done),
            };
            receipts.transact(&ctx, finish).await?;
            anyhow::Ok(receipts.resolve(&ctx).await?)
        }
    });
    let fail = async |_: &mut PgConnection| anyhow::bail!("after the charge");
    let ran = scope.run_async("k", ANY, async |ctx| rig.receipts.transact(&ctx, fail).await).await;
    assert_matches!(ran, Err(RunError::<i64, _>::Unknown(_)));

    rig.clock.advance(HOUR);
    for expected in [(1, 0, 0), (0, 1, 0), (0, 0, 1)] {
        let pass = scope.reconcile_async().await.unwrap();
        assert_eq!((pass.failed, pass.held, pass.completed), expected);
    }
}
