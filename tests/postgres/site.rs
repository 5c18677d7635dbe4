//! Where a test keeps a ledger: a schema of its own, on a server that the tests share.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use onceledger::{Builder, Ledger};

use crate::harness::proxy::Proxy;
use crate::harness::server::{Server, url_at};

pub static SERVER: LazyLock<Server> = LazyLock::new(Server::new);

pub struct Site {
    pub schema: String,
}

impl Site {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self { schema: format!("site_{}", NEXT.fetch_add(1, Ordering::Relaxed)) }
    }

    pub fn url(&self) -> String {
        SERVER.url(&self.schema)
    }

    /// Another handle on the same ledger. The Unix socket takes no password, and hashing one is
    /// slow in a debug build.
    pub fn open(&self, builder: Builder) -> Ledger {
        let (host, port, schema) = (SERVER.home.display(), SERVER.port, &self.schema);
        let url = format!("postgres://ledger@/postgres?host={host}&port={port}&schema={schema}");
        builder.connect(url).unwrap()
    }

    /// A handle whose network can be made to fail.
    pub fn open_remote(&self, builder: Builder) -> (Proxy, Ledger) {
        let proxy = Proxy::new(SERVER.port);
        let ledger = builder.connect(url_at(proxy.port, &self.schema)).unwrap();
        (proxy, ledger)
    }

    /// Holds up an actor's writes after their guesses are checked, and before they lock a row.
    pub fn stall_inserts_by(&self, actor: &str) {
        self.sql(&format!(
            "CREATE SEQUENCE @.go;
            CREATE FUNCTION @.stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                WHILE position('{actor}' IN NEW.record) > 0 AND NOT (SELECT is_called FROM @.go) LOOP
                    PERFORM pg_sleep(0.01);
                END LOOP;
                RETURN NEW;
            END $$;
            CREATE TRIGGER stall BEFORE INSERT ON @.keys FOR EACH ROW EXECUTE FUNCTION @.stall()"
        ));
    }

    pub fn end_stall(&self) {
        self.sql("SELECT nextval('@.go')");
    }

    /// An at sign stands for the schema.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        SERVER.sql(&sql.replace('@', &self.schema))
    }
}
