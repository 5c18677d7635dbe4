//! Reads a connection URL. No error quotes any of it, since a password can be mistyped anywhere.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Check, Files};
use super::wire::Socket;
use crate::error::{Error, Result};

/// The parameters that tokio-postgres does not know, or knows only some values of.
const OURS: [&str; 5] = ["schema", "sslmode", "sslrootcert", "sslcert", "sslkey"];

pub(crate) struct Address {
    pub(super) config: Config,
    pub(in super::super) endpoints: Vec<Endpoint>,
    pub(in super::super) schema: String,
}

/// One of the servers to try.
pub(crate) struct Endpoint {
    host: Host,
    port: u16,
    /// What its certificate should say.
    pub(super) name: String,
    pub(super) ssl_mode: SslMode,
    pub(super) tls: MakeRustlsConnect,
}

pub(super) fn invalid(why: impl Into<String>) -> Error {
    Error::InvalidUrl(why.into())
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let (theirs, mut ours) = split(url)?;
        let mut config: Config = theirs
            .parse()
            .map_err(|_| invalid("it has a bad port, an unknown parameter, or a bad value"))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("onceledger");
        }

        let schema = ours.remove("schema").unwrap_or_else(|| "onceledger".to_owned());
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if !(1..=63).contains(&schema.len()) || !schema.bytes().all(is_plain) {
            return Err(invalid(
                "`schema` takes 1 to 63 lowercase letters, digits and underscores",
            ));
        }

        let files = Files {
            roots: ours.remove("sslrootcert"),
            certificate: ours.remove("sslcert"),
            key: ours.remove("sslkey"),
        };
        let endpoints = endpoints(&config, ours.get("sslmode").map(String::as_str), &files)?;
        Ok(Self { config, endpoints, schema })
    }

    pub(in super::super) fn quoted_schema(&self) -> String {
        format!("\"{}\"", self.schema)
    }
}

/// The URL without our parameters, and those.
fn split(url: &str) -> Result<(String, HashMap<&str, String>)> {
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
    let rest = rest.ok_or_else(|| invalid("it does not start with postgres://"))?;
    // Otherwise part of a password could be taken for a host or a database, and be sent or shown.
    if rest.rsplit_once('@').is_some_and(|(login, _)| login.contains(['@', '/', '?'])) {
        return Err(invalid("in a password or a value, write @ as %40, / as %2F and ? as %3F"));
    }

    let (base, parameters) = url.split_once('?').unwrap_or((url, ""));
    let (mut theirs, mut ours) = (Vec::new(), HashMap::new());
    for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=').filter(|(name, _)| OURS.contains(name)) {
            Some((name, value)) => {
                ours.insert(name, percent_decode_str(value).decode_utf8_lossy().into_owned());
            }
            None => theirs.push(parameter),
        }
    }
    Ok((format!("{base}?{}", theirs.join("&")), ours))
}

fn endpoints(config: &Config, mode: Option<&str>, files: &Files) -> Result<Vec<Endpoint>> {
    let (hosts, addresses, ports) =
        (config.get_hosts(), config.get_hostaddrs(), config.get_ports());
    let endpoint = |index: usize| {
        let address = addresses.get(index).map(|address| Host::Tcp(address.to_string()));
        let host = address.or_else(|| hosts.get(index).cloned());
        let host = host.ok_or_else(|| invalid("it names no host"))?;
        let name = match hosts.get(index).unwrap_or(&host) {
            Host::Tcp(name) => name.clone(),
            #[cfg(unix)]
            Host::Unix(_) => String::new(),
        };
        let (ssl_mode, check) = security(&host, mode, files.roots.is_some())?;
        let port = ports.get(index).or(ports.first()).copied().unwrap_or(5432);
        Ok(Endpoint { host, port, name, ssl_mode, tls: tls::connector(check, files)? })
    };
    (0..hosts.len().max(addresses.len()).max(1)).map(endpoint).collect()
}

/// The modes are libpq's. The default is stricter: traffic that leaves the host is verified.
fn security(host: &Host, mode: Option<&str>, has_roots: bool) -> Result<(SslMode, Check)> {
    let is_loopback = match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => return Ok((SslMode::Disable, Check::Nothing)),
    };
    let if_able = if has_roots { Check::Issuer } else { Check::Nothing };
    Ok(match mode {
        None if is_loopback && !has_roots => (SslMode::Prefer, Check::Nothing),
        None | Some("verify-full") => (SslMode::Require, Check::IssuerAndName),
        Some("verify-ca") => (SslMode::Require, Check::Issuer),
        Some("require") => (SslMode::Require, if_able),
        Some("prefer" | "allow") => (SslMode::Prefer, if_able),
        Some("disable") => (SslMode::Disable, Check::Nothing),
        Some(_) => {
            return Err(invalid("`sslmode` is disable, prefer, require, verify-ca or verify-full"));
        }
    })
}

impl Endpoint {
    pub(super) fn dial(&self, patience: Duration) -> io::Result<Socket> {
        match &self.host {
            Host::Tcp(host) => Socket::tcp(host, self.port, patience),
            #[cfg(unix)]
            Host::Unix(directory) => {
                let path = directory.join(format!(".s.PGSQL.{}", self.port));
                std::os::unix::net::UnixStream::connect(path).map(Socket::Unix)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traffic_that_leaves_the_host_is_verified_by_default() {
        let default = |name: &str| security(&Host::Tcp(name.into()), None, false).unwrap();
        for remote in ["db.example", "192.0.2.1", "localhost.example"] {
            assert_eq!(default(remote), (SslMode::Require, Check::IssuerAndName));
        }
        for local in ["localhost", "127.0.0.1", "::1"] {
            assert_eq!(default(local), (SslMode::Prefer, Check::Nothing));
        }
    }
}
