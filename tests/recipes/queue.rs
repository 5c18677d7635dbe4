use std::cell::RefCell;

use redb::{ReadableDatabase, ReadableTableMetadata};

use super::Rig;
use crate::support::{Scratch, granted};

include!("book/queue.rs");

/// Gives one batch, and notes what it is told about each message.
struct Notes(RefCell<Option<Vec<Message>>>, RefCell<Vec<String>>);

impl Broker for Notes {
    fn poll(&self) -> Option<Vec<Message>> {
        self.0.take()
    }

    fn acknowledge(&self, message: Message) {
        self.1.borrow_mut().push(format!("ack {}", message.id));
    }

    fn redeliver(&self, message: Message, _: Duration) {
        self.1.borrow_mut().push(format!("again {}", message.id));
    }

    fn dead_letter(&self, message: Message, _: String) {
        self.1.borrow_mut().push(format!("dead {}", message.id));
    }
}

#[test]
fn duplicates_and_a_crashed_consumer_leave_one_row_for_each_order() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    let database = redb::Database::create(scratch.join("shop")).unwrap();
    let orders = Receipts::new(&rig.ledger.scope("orders"), database.into());
    drop(granted(orders.scope().claim("b", Fingerprint::of_bytes("cake"))));

    let message =
        |(id, body): (&str, &str)| Message { id: id.into(), body: body.into(), deliveries: 1 };
    let batch = [("a", "tea"), ("b", "cake"), ("a", "tea"), ("a", "gin")].map(message);
    let broker = Notes(Some(batch.into()).into(), RefCell::default());
    consume(&orders, &broker).unwrap();
    assert_eq!(broker.1.take(), ["ack a", "ack b", "ack a", "dead a"]);
    assert_eq!(
        orders.database().begin_read().unwrap().open_table(ORDERS).unwrap().len().unwrap(),
        2
    );
}
