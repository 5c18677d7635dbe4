//! Reads a connection URL into named parameters, as libpq does.
//!
//! No error quotes a value, since a password can be mistyped anywhere.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

const ESCAPES: &str = "in a password, write @ as %40, / as %2F, ? as %3F and & as %26";

/// Parameters that tune another client, or a kind of login that is not in use.
const HARMLESS: &str = "client_encoding connection_limit gssdelegation gsslib keepalives \
    keepalives_count keepalives_idle keepalives_interval keepalives_retries krbsrvname \
    load_balance_hosts pool_max_conns pool_min_conns pool_timeout socket_timeout sslcompression \
    statement_cache_size supa tcp_user_timeout uselibpqcompat workaround";

pub(super) fn invalid(why: impl Into<String>) -> Error {
    Error::InvalidUrl(why.into())
}

/// The parameters that are yet to be taken. A later one replaces an earlier one of its name.
#[derive(Default)]
pub(super) struct Parameters {
    values: BTreeMap<String, Vec<u8>>,
    /// Names that may really be part of a password, and so are never shown.
    concealed: Vec<String>,
}

impl Parameters {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
        let rest = rest.ok_or_else(|| invalid("it does not start with postgres://"))?;
        let (login, rest) =
            rest.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        // Otherwise part of a password could be taken for a host or a database, and be sent there.
        if rest.contains('@') || login.split_once('?').is_some_and(|(_, tail)| tail.contains('=')) {
            return Err(invalid(ESCAPES));
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();

        let mut parameters = Self::default();
        parameters.set("user", user);
        parameters.set("password", password);
        parameters.set("host", &hosts.join(","));
        parameters.set("port", &ports.join(","));
        parameters.set("dbname", database);
        let mut may_be_password = query.contains('@');
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair
                .split_once('=')
                .ok_or_else(|| invalid(format!("a parameter has no value; {ESCAPES}")))?;
            let name = percent_decode_str(name).decode_utf8_lossy();
            match (&*name, value) {
                ("ssl", "true") | ("requiressl", "1") => parameters.set("sslmode", "require"),
                _ => parameters.set(&name, value),
            }
            if may_be_password {
                parameters.concealed.push(name.to_string());
            }
            may_be_password |= name.ends_with("password");
        }
        Ok(parameters)
    }

    fn set(&mut self, name: &str, encoded: &str) {
        self.values.insert(name.to_owned(), percent_decode_str(encoded).collect());
    }

    /// An empty value counts as none.
    pub(super) fn bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.values.remove(name).filter(|value| !value.is_empty())
    }

    pub(super) fn text(&mut self, name: &str) -> Option<String> {
        self.bytes(name).map(|value| String::from_utf8_lossy(&value).into_owned())
    }

    pub(super) fn list(&mut self, name: &str) -> Vec<String> {
        self.text(name).iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    pub(super) fn choice<'a>(&mut self, name: &str, among: &[&'a str]) -> Result<Option<&'a str>> {
        let refusal = || invalid(format!("`{name}` must be one of: {}", among.join(", ")));
        let find = |value| among.iter().copied().find(|&known| known == value).ok_or_else(refusal);
        self.text(name).map(find).transpose()
    }

    /// Refuses any parameter that nobody took, unless it can make no difference.
    pub(super) fn finish(self) -> Result<()> {
        match self.values.keys().find(|&name| !HARMLESS.split(' ').any(|known| known == name)) {
            None => Ok(()),
            Some(name) if self.concealed.contains(name) => {
                Err(invalid(format!("a parameter is unknown, or is part of a password; {ESCAPES}")))
            }
            Some(name) => {
                Err(invalid(format!("the parameter `{}` is not supported", name.escape_debug())))
            }
        }
    }
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|server| server.split_once(']')) {
        Some((ipv6, rest)) => (ipv6, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// The password on the first line of a password file whose host, port, database and user match.
pub(super) fn look_up_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.trim_start_matches('\u{FEFF}').lines().find_map(|line| {
        let (mut fields, mut characters) = (vec![String::new()], line.chars());
        while let Some(character) = characters.next() {
            match character {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.extend(characters.next()),
                _ => fields.last_mut()?.push(character),
            }
        }
        let matches = fields.iter().zip(wanted).all(|(field, want)| field == "*" || field == want);
        fields.into_iter().nth(4).filter(|_| matches)
    })
}
