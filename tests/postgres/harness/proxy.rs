//! A relay to a server on loopback, which loses, delays and withholds what it is told to.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};

/// What happens to a request, and then to its connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    LoseRequest,
    LoseReply,
    /// The client is cut off, and the request arrives on [`Proxy::deliver_late`].
    DelayRequest,
    /// The request arrives, and the client neither hears nor is heard again.
    FallSilent,
}

#[derive(Default)]
struct Plan {
    /// For the next request that has these bytes in it.
    trap: Option<(Vec<u8>, Mishap)>,
    is_silent: bool,
    is_closed: bool,
    /// Once sprung, a trap leaves the network silent.
    is_last_word: bool,
    late: Vec<(TcpStream, Vec<u8>)>,
    requests: Vec<Vec<u8>>,
    streams: Vec<TcpStream>,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<(Mutex<Plan>, Condvar)>,
}

impl Proxy {
    pub fn new(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.0.lock().is_closed) {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) {
                    let shared = shared.clone();
                    thread::spawn(move || relay(&shared, &client, &server));
                }
            }
        });
        proxy
    }

    pub fn trap(&self, marker: &str, mishap: Mishap) {
        self.shared.0.lock().trap = Some((marker.into(), mishap));
    }

    pub fn trap_then_silence(&self, marker: &str, mishap: Mishap) {
        self.shared.0.lock().is_last_word = true;
        self.trap(marker, mishap);
    }

    pub fn has_sprung(&self) -> bool {
        self.shared.0.lock().trap.is_none()
    }

    /// While it is silent, requests wait in the network.
    pub fn set_silent(&self, is_silent: bool) {
        self.shared.0.lock().is_silent = is_silent;
        self.shared.1.notify_all();
    }

    /// Returns once the server has dealt with them.
    pub fn deliver_late(&self) {
        let late = std::mem::take(&mut self.shared.0.lock().late);
        assert!(!late.is_empty());
        for (server, request) in late {
            let _ = (&server).write_all(&request).and_then(|()| server.shutdown(Shutdown::Write));
            let _ = (&server).read_to_end(&mut Vec::new());
        }
    }

    pub fn cut_all(&self) {
        for stream in self.shared.0.lock().streams.drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn requests_with(&self, marker: &str) -> usize {
        let plan = self.shared.0.lock();
        plan.requests.iter().filter(|request| contains(request, marker.as_bytes())).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.0.lock().is_closed = true;
        self.set_silent(false);
        self.cut_all();
        // Wakes the listener.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn contains(bytes: &[u8], marker: &[u8]) -> bool {
    memchr::memmem::find(bytes, marker).is_some()
}

fn receive(mut stream: &TcpStream) -> Option<Vec<u8>> {
    let mut buffer = [0; 16 << 10];
    let read = stream.read(&mut buffer).ok().filter(|&read| read > 0)?;
    Some(buffer[..read].to_vec())
}

fn relay((plan, resumed): &(Mutex<Plan>, Condvar), client: &TcpStream, server: &TcpStream) {
    for stream in [client, server] {
        stream.set_nodelay(true).unwrap();
        plan.lock().streams.push(stream.try_clone().unwrap());
    }
    let sprung = Mutex::new(None);
    let hang_up = |stream: &TcpStream| drop(stream.shutdown(Shutdown::Both));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = client;
            while let Some(reply) = receive(server) {
                match *sprung.lock() {
                    Some(Mishap::LoseReply) => return hang_up(client),
                    Some(_) => {}
                    None => drop(client.write_all(&reply)),
                }
            }
            if sprung.lock().is_none() {
                hang_up(client);
            }
        });
        let mut server = server;
        while let Some(request) = receive(client) {
            let mut plan = plan.lock();
            resumed.wait_while(&mut plan, |plan| plan.is_silent);
            plan.requests.push(request.clone());
            let mishap =
                plan.trap.take_if(|(marker, _)| contains(&request, marker)).map(|trap| trap.1);
            if mishap.is_some() {
                *sprung.lock() = mishap;
                plan.is_silent = std::mem::take(&mut plan.is_last_word);
            }
            if mishap == Some(Mishap::DelayRequest) {
                plan.late.push((server.try_clone().unwrap(), request));
                return hang_up(client);
            }
            drop(plan);
            if mishap == Some(Mishap::LoseRequest) || server.write_all(&request).is_err() {
                break;
            }
            if mishap == Some(Mishap::FallSilent) {
                return;
            }
        }
        hang_up(client);
        hang_up(server);
    });
}
