//! Redis with `appendfsync always`, on a Unix socket. A commit is one pipeline.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::{Peer, Row, Table};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Redis(redis::Connection);

pub(super) fn redis(path: &Path, serves: bool) -> Peer {
    // A socket's path must be short, so it is not beside the data.
    let owner = if serves { std::process::id() } else { std::os::unix::process::parent_id() };
    let socket = std::env::temp_dir().join(format!("onceledger-peers-{owner}.sock"));
    let server = serves.then(|| {
        let mut command = Command::new("redis-server");
        command.args("--port 0 --appendonly yes --appendfsync always".split(' '));
        // Snapshots and rewrites would slow it, and run on into the next store's turn.
        command.args(["--save", "", "--auto-aof-rewrite-percentage", "0", "--unixsocket"]);
        Server(command.arg(&socket).arg("--dir").arg(path).stdout(Stdio::null()).spawn().unwrap())
    });
    let client = redis::Client::open(format!("unix://{}", socket.display())).unwrap();
    Peer::new(move || {
        let _running = &server;
        for _ in 0..6_000 {
            if let Ok(mut connection) = client.get_connection()
                && redis::cmd("DBSIZE").query::<u64>(&mut connection).is_ok()
            {
                return Redis(connection);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("Redis did not start");
    })
}

impl Table for Redis {
    fn write(&mut self, done: &[Row], new: &[Row]) {
        let mut pipeline = redis::pipe();
        for (condition, rows) in [("XX", done), ("NX", new)] {
            for (key, row) in rows {
                pipeline.cmd("SET").arg(&key[..]).arg(&row[..]).arg(condition);
            }
        }
        assert!(pipeline.query::<Vec<bool>>(&mut self.0).unwrap().into_iter().all(|is_set| is_set));
    }

    fn read(&mut self, key: &[u8], check: &mut dyn FnMut(&[u8])) {
        check(&redis::cmd("GET").arg(key).query::<Vec<u8>>(&mut self.0).unwrap());
    }
}
