//! What the retries of a resolved key get.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Response};
use onceledger::Payload;

use crate::exit::{Exit, Result};
use crate::stored::encode_json;

#[derive(Args)]
#[group(conflicts_with = "did_not_happen")]
pub struct Answer {
    /// What retries get, as JSON
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    result: Option<String>,
    /// What retries get, as the exact bytes of a file
    #[arg(long, value_name = "FILE", conflicts_with = "result")]
    result_file: Option<PathBuf>,
    /// For an HTTP key, the status of the response whose body is the result
    #[arg(long, value_name = "CODE", value_parser = clap::value_parser!(u16).range(200..600))]
    status: Option<u16>,
    /// A header of that response; can be repeated
    #[arg(long = "header", value_name = "NAME: VALUE", requires = "status")]
    #[arg(value_parser = parse_header)]
    headers: Vec<(HeaderName, HeaderValue)>,
}

fn parse_header(text: &str) -> std::result::Result<(HeaderName, HeaderValue), &'static str> {
    let header = text
        .split_once(':')
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)));
    header.ok_or("expected one line such as 'content-type: text/html'")
}

impl Answer {
    /// It fails for a result that could not be saved, which would settle the key without one.
    pub fn payload(&self, limit: usize) -> Result<Payload> {
        let file = self.result_file.as_ref().map(|path| {
            read(path, limit).map_err(|error| Exit::USAGE.because(error).about(path.display()))
        });
        let payload = match (self.status, &self.result, file.transpose()?) {
            (Some(status), _, file) => self.response(status, file)?,
            (_, Some(text), _) => encode_json(text).map_err(|error| error.about("--result"))?,
            (_, _, Some(bytes)) => Payload::raw(bytes),
            _ => return Ok(Payload::unavailable()),
        };
        if payload.bytes()?.len() > limit {
            let message = format!("the result is over the limit of {limit} bytes");
            return Err(Exit::USAGE.because(message));
        }
        Ok(payload)
    }

    fn response(&self, status: u16, file: Option<Vec<u8>>) -> Result<Payload> {
        let body = file.or_else(|| self.result.clone().map(String::into_bytes)).unwrap_or_default();
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&body).is_ok();
        if self.result.is_some() && !is_json {
            return Err(Exit::USAGE.because("--result: it is not JSON; put text in double quotes"));
        }
        let mut response = Response::builder().status(status);
        for (name, value) in &self.headers {
            response = response.header(name, value);
        }
        if is_json && !self.headers.iter().any(|(name, _)| name == CONTENT_TYPE) {
            response = response.header(CONTENT_TYPE, "application/json");
        }
        let response = response.body(body).map_err(|error| Exit::USAGE.because(error))?;
        Ok(onceledger::http::encode_response(&response))
    }
}

fn read(path: &Path, limit: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
