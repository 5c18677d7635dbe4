//! Receipts that hold an HTTP response.

use axum::body::{Body, Bytes, to_bytes};
use axum::http::Response;
use axum::response::IntoResponse;
use sqlx::PgConnection;

use super::PgReceipts;
use crate::http::{decode_response, encode_response};
use crate::receipt::error::Error;
use crate::receipt::transact::Codec;
use crate::{Ctx, Outcome};

const RESPONSE: Codec<Response<Bytes>> = Codec {
    encode: |response| Ok(encode_response(response)),
    decode: |payload| decode_response(&payload).ok_or(crate::Error::ResultUnavailable),
};

/// Why a handler's transaction did not commit.
enum Uncommitted<E> {
    Response(Response<Body>),
    Error(E),
}

impl<E: From<Error>> From<Error> for Uncommitted<E> {
    fn from(error: Error) -> Self {
        Self::Error(error.into())
    }
}

impl PgReceipts {
    /// [`transact`](Self::transact) for a handler behind the [HTTP layer](crate::http). The receipt
    /// holds the response, so a retry gets it even if the service dies just after the commit.
    ///
    /// The transaction commits unless `work` fails, or responds with a 4xx or a 5xx.
    ///
    /// # Errors
    ///
    /// The work's, the database's or the ledger's. Answer with a 5xx, which leaves the key to the hook.
    pub async fn respond<R: IntoResponse, E: From<Error>>(
        &self,
        ctx: &Ctx,
        work: impl AsyncFnOnce(&mut PgConnection) -> Result<R, E>,
    ) -> Result<Response<Body>, E> {
        let limit = ctx.scope().ledger().max_payload();
        let work = async move |db: &mut PgConnection| {
            let response = work(db).await.map_err(Uncommitted::Error)?.into_response();
            if response.status().as_u16() >= 400 {
                return Err(Uncommitted::Response(response));
            }
            let (head, body) = response.into_parts();
            let unread = |error| Error::from(crate::Error::from(std::io::Error::other(error)));
            Ok(Outcome::Done(Response::from_parts(
                head,
                to_bytes(body, limit).await.map_err(unread)?,
            )))
        };
        match RESPONSE.outcome(ctx, self.attempt(ctx, work, RESPONSE).await) {
            Ok(Outcome::Done(response)) => Ok(response.map(Body::from)),
            Ok(Outcome::NotDone(why)) | Err(why) => match why {
                Uncommitted::Response(response) => Ok(response),
                Uncommitted::Error(error) => Err(error),
            },
            Ok(_) => {
                Err(Error::from(crate::Error::Internal("a response had no such outcome")).into())
            }
        }
    }
}
