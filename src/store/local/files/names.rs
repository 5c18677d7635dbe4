//! The names of a ledger's files.

pub const IDENTITY: &str = "onceledger.id";
pub const JOURNAL: [&str; 4] = ["journal-0", "journal-1", "journal-2", "journal-3"];
pub const ARCHIVE: &str = "records.redb";
pub const BALLAST: &str = "ballast";

pub fn is_ours(name: &str) -> bool {
    [IDENTITY, ARCHIVE, BALLAST].contains(&name) || JOURNAL.contains(&name)
}
