//! What a URL's parameters come to: the servers to try, and how to log in to each.

use std::net::IpAddr;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{Check, Tls};
use super::url::{Parameters, invalid, look_up_password};
use crate::error::Result;

pub(super) struct Address {
    pub endpoints: Vec<Endpoint>,
    pub schema: String,
    pub connect_timeout: Option<Duration>,
    /// Whether the URL says that a pooler in between loses prepared statements.
    pub is_pooled: bool,
}

/// One of the servers to try.
pub(super) struct Endpoint {
    /// A name, an IP address, or the directory of a Unix socket.
    pub host: String,
    pub port: u16,
    /// What its certificate should say.
    pub name: String,
    pub login: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let mut url = Parameters::parse(url.trim())?;
        let schema = url.text("schema").unwrap_or_else(|| "onceledger".to_owned());
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if schema.len() > 63 || !schema.bytes().all(is_plain) {
            return Err(invalid(
                "`schema` takes up to 63 lowercase letters, digits and underscores",
            ));
        }
        let seconds = url.text("connect_timeout").map_or(Ok(0), |seconds| seconds.parse::<i64>());
        let seconds = seconds.map_err(|_| invalid("`connect_timeout` is a number of seconds"))?;
        let connect_timeout = (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs()));
        let is_pooled = url.choice("pgbouncer", &["true", "false"])? == Some("true");

        // These values ask for no more than a handle does anyway.
        url.choice("target_session_attrs", &["any", "primary", "read-write"])?;
        url.choice("gssencmode", &["disable", "prefer"])?;
        url.choice("sslcertmode", &["allow"])?;
        url.choice("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"])?;

        let endpoints = endpoints(&mut url)?;
        url.finish()?;
        Ok(Self { endpoints, schema, connect_timeout, is_pooled })
    }
}

fn login(url: &mut Parameters) -> Result<Config> {
    let mut login = Config::new();
    url.text("user").map(|user| login.user(user));
    url.text("dbname").map(|database| login.dbname(database));
    url.text("options").map(|options| login.options(options));
    let from_environment = || std::env::var("PGPASSWORD").ok().map(String::into_bytes);
    url.bytes("password").or_else(from_environment).map(|password| login.password(password));
    let application = url.text("application_name").or(url.text("fallback_application_name"));
    login.application_name(application.as_deref().unwrap_or("onceledger"));
    login.channel_binding(
        match url.choice("channel_binding", &["disable", "prefer", "require"])? {
            Some("disable") => ChannelBinding::Disable,
            Some("require") => ChannelBinding::Require,
            _ => ChannelBinding::Prefer,
        },
    );
    if url.choice("sslnegotiation", &["postgres", "direct"])? == Some("direct") {
        login.ssl_negotiation(SslNegotiation::Direct);
    }
    Ok(login)
}

fn endpoints(url: &mut Parameters) -> Result<Vec<Endpoint>> {
    let (names, addresses, ports) = (url.list("host"), url.list("hostaddr"), url.list("port"));
    let count = names.len().max(addresses.len()).max(1);
    if [names.len(), addresses.len()].iter().any(|&len| len != 0 && len != count)
        || ports.len() > 1 && ports.len() != count
    {
        return Err(invalid("`host`, `hostaddr` and `port` list different numbers of servers"));
    }
    let modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
    let (mode, tls, login) = (url.choice("sslmode", &modes)?, Tls::from_url(url)?, login(url)?);
    let passwords = url.text("passfile").filter(|_| login.get_password().is_none());
    let passwords = passwords.map(std::fs::read_to_string).transpose();
    let passwords = passwords.map_err(|error| invalid(format!("`passfile`: {error}")))?;

    let endpoint = |index: usize| {
        let pick = |list: &[String]| list.get(index).filter(|item| !item.is_empty()).cloned();
        let host = pick(&addresses).or_else(|| pick(&names)).ok_or_else(|| {
            invalid(
                "it names no host; for a Unix socket, add `host=/var/run/postgresql` or the like",
            )
        })?;
        let name = pick(&names).unwrap_or_else(|| host.clone());
        let port = ports.get(index).or(ports.first()).filter(|port| !port.is_empty());
        let port = port.map_or(Ok(5432), |port| port.parse::<u16>());
        let port = port.map_err(|_| invalid("`port` is a number up to 65535"))?;

        let (mut login, (ssl_mode, check)) =
            (login.clone(), security(&host, mode, tls.has_roots()));
        login.ssl_mode(ssl_mode);
        if let Some(passwords) = &passwords {
            let user = login.get_user().unwrap_or_default();
            let wanted = [&name, &port.to_string(), login.get_dbname().unwrap_or(user), user];
            look_up_password(passwords, wanted).map(|password| login.password(password));
        }
        Ok(Endpoint { host, port, name, login, tls: tls.connector(check)? })
    };
    (0..count).map(endpoint).collect()
}

/// The modes are libpq's. The default is stricter: traffic that leaves the host is verified.
fn security(host: &str, mode: Option<&str>, has_roots: bool) -> (SslMode, Check) {
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let if_able = if has_roots { Check::Issuer } else { Check::Nothing };
    match mode {
        _ if host.starts_with('/') => (SslMode::Disable, Check::Nothing),
        None if is_loopback && !has_roots => (SslMode::Prefer, Check::Nothing),
        Some("disable") => (SslMode::Disable, Check::Nothing),
        Some("prefer" | "allow") => (SslMode::Prefer, if_able),
        Some("require") => (SslMode::Require, if_able),
        Some("verify-ca") => (SslMode::Require, Check::Issuer),
        _ => (SslMode::Require, Check::IssuerAndName),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traffic_that_leaves_the_host_is_verified_by_default() {
        for remote in ["db.example", "192.0.2.1", "localhost.example"] {
            assert_eq!(security(remote, None, false), (SslMode::Require, Check::IssuerAndName));
        }
        for local in ["localhost", "127.0.0.1", "::1"] {
            assert_eq!(security(local, None, false), (SslMode::Prefer, Check::Nothing));
        }
    }

    #[test]
    fn parameters_replace_the_hosts_and_ports_before_them() {
        for (servers, expected) in [
            ("a/db", "a 5432"),
            ("a/db?port=6543", "a 6543"),
            ("a:1/db?host=b", "b 1"),
            ("a:1,b,[::1]:3", "a 1,b 5432,::1 3"),
            ("a,b?port=7", "a 7,b 7"),
            (":7?host=a,b", "a 7,b 7"),
            ("a/db?hostaddr=192.0.2.1", "192.0.2.1 5432"),
            ("%2Ftmp:7/db", "/tmp 7"),
        ] {
            let address = Address::parse(&format!("postgres://u@{servers}")).unwrap();
            let found = address.endpoints.iter().map(|to| format!("{} {}", to.host, to.port));
            assert_eq!(found.collect::<Vec<_>>().join(","), expected);
        }
    }
}
