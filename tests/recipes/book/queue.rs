use std::time::Duration;
use onceledger::receipt::Receipts;
use onceledger::worker::{Delivery, Disposition, Worker};
use onceledger::{Fingerprint, Outcome};

const ORDERS: redb::TableDefinition<&str, &[u8]> = redb::TableDefinition::new("orders");

struct Message { id: String, body: Vec<u8>, deliveries: u32 }

trait Broker {
    /// Waits for messages. `None` at shutdown.
    fn poll(&self) -> Option<Vec<Message>>;
    fn acknowledge(&self, message: Message);
    fn redeliver(&self, message: Message, after: Duration);
    fn dead_letter(&self, message: Message, why: String);
}

fn delivery(message: Message) -> Delivery<Message> {
    let (key, number) = (message.id.clone(), message.deliveries);
    Delivery::new(key, Fingerprint::of_bytes(&message.body), message).number(number)
}

fn consume(orders: &Receipts<redb::Database>, broker: &impl Broker) -> onceledger::Result<()> {
    Worker::new(orders.scope()).run(
        std::iter::from_fn(|| broker.poll()).map(|batch| batch.into_iter().map(delivery)),
        |message, ctx| orders.transact(&ctx, |transaction| {
            transaction.open_table(ORDERS)?.insert(&*message.id, &*message.body)?;
            anyhow::Ok(Outcome::Done(()))
        }),
        |message, disposition| match disposition {
            Disposition::Acknowledge(_) => broker.acknowledge(message),
            Disposition::Redeliver { after, .. } => broker.redeliver(message, after),
            Disposition::SetAside(why) => broker.dead_letter(message, why.to_string()),
        },
    )
}
