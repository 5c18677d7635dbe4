//! A handle that nobody uses does not follow another's writes. It lets go of its replica, and
//! looks in now and then, in case the writer has left upkeep undone.

use super::schedule::LONGEST_REST;
use crate::proto::Millis;
use crate::store::local::files::Published;
use crate::store::local::replica::Replica;

/// How far behind an idle handle may be, in bytes of journal, and still catch up.
const NEAR: u64 = 256 << 10;

pub struct Dormancy {
    last_look: Millis,
    /// The head as of the last look, and when upkeep was next due then.
    seen: Option<(Published, Millis)>,
}

impl Dormancy {
    /// `None` unless the replica is far behind the head.
    pub fn begin(replica: &Replica, head: Published, now: Millis) -> Option<Self> {
        let (ours, theirs) = (replica.tail()?.position, head.tail?.position);
        let is_far = theirs.segment > ours.segment || theirs.offset > ours.offset + NEAR;
        is_far.then_some(Self { last_look: now, seen: None })
    }

    /// The time until it should look in.
    pub fn rest(&self, head: Published, now: Millis) -> Millis {
        let due = self.seen.filter(|&(seen, _)| seen == head).map_or(0, |(_, due)| due);
        due.max(self.last_look.saturating_add(LONGEST_REST)).saturating_sub(now)
    }

    pub fn looked_in(head: Published, now: Millis, due: Millis) -> Self {
        Self { last_look: now, seen: Some((head, due)) }
    }
}
