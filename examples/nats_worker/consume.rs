//! One worker process.

use std::path::Path;
use std::sync::Arc;

use async_nats::jetstream::{AckKind, Message};
use futures_lite::{StreamExt, stream};
use onceledger::receipt::{Receipts, Sqlite};
use onceledger::worker::{Delivery, Disposition, Worker};
use onceledger::{Ctx, Fingerprint, Ledger, Outcome};

use super::broker::{Broker, KEY_HEADER};

/// Nothing in the table prevents a second row for an order.
pub fn open_shop(directory: &Path) -> anyhow::Result<Sqlite> {
    std::fs::create_dir_all(directory)?;
    let connection = rusqlite::Connection::open(directory.join("shop.db"))?;
    connection
        .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS orders (id, body)")?;
    Ok(Sqlite::new(connection)?)
}

pub async fn consume(
    server: &str,
    directory: &Path,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let ledger = Ledger::open_async(directory.join("ledger")).await?;
    let orders = Receipts::new(&ledger.scope("orders"), Arc::new(open_shop(directory)?));
    let broker = Broker::connect(server).await?;

    let messages = broker.consumer.stream().max_messages_per_batch(20).messages().await?;
    let deliveries = messages
        .filter_map(|next| next.inspect_err(|error| eprintln!("cannot receive: {error}")).ok())
        .map(delivery);

    let handle = async |message: &Message, ctx: Ctx| {
        let row = (String::from_utf8_lossy(ctx.key()).into_owned(), message.payload.to_vec());
        let insert = move |transaction: &rusqlite::Transaction<'_>| {
            transaction.execute("INSERT INTO orders VALUES (?1, ?2)", row)?;
            anyhow::Ok(Outcome::Done(transaction.last_insert_rowid()))
        };
        orders.transact_async(&ctx, insert).await
    };
    let answer = async |message, disposition| {
        // The broker delivers again what it hears nothing of, and the ledger knows the key.
        if let Err(error) = tell(&broker, &message, disposition).await {
            eprintln!("cannot answer: {error}");
        }
    };

    // Ending the stream lets the message in hand be settled and acknowledged.
    let deliveries = stream::stop_after_future(deliveries, shutdown);
    Worker::new(orders.scope()).run_async(deliveries, handle, answer).await?;
    Ok(broker.jetstream.client().flush().await?)
}

fn delivery(message: Message) -> Delivery<Message> {
    // A message without a key gets the empty one, and is set aside.
    let key = message.headers.as_ref().and_then(|headers| headers.get(KEY_HEADER));
    let key = key.map_or_default(ToString::to_string);
    let number = message.info().map_or(1, |info| info.delivered.try_into().unwrap_or(u32::MAX));
    Delivery::new(key, Fingerprint::of_bytes(&message.payload), message).number(number)
}

async fn tell(
    broker: &Broker,
    message: &Message,
    disposition: Disposition<anyhow::Error>,
) -> anyhow::Result<()> {
    let reply = match disposition {
        Disposition::Acknowledge(_) => AckKind::Ack,
        Disposition::Redeliver { after, .. } => AckKind::Nak(Some(after)),
        Disposition::SetAside(why) => {
            broker.dead_letter(message, why.to_string()).await?;
            AckKind::Term
        }
    };
    message.ack_with(reply).await.map_err(anyhow::Error::from_boxed)
}

/// Ends at SIGTERM, or where there is no such thing, at Ctrl-C.
pub fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut signal = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        signal.recv().await;
    })
}
